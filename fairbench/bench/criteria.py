"""How a search chooses: the best value of one metric, among the candidates that meet some conditions."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fairbench.errors import InputError, unknown
from fairbench.results.expressions import Term, parse
from fairbench.results.gates import Gate
from fairbench.results.names import direction, metric_name, metric_of
from fairbench.results.readings import Reading, lacking, read
from fairbench.results.records import Record

_OUTSIDE_BRACKETS = r"(?![^\[]*\])"  # an attribute's name may hold any word
_EXAMPLE = "A selection looks like 'fta where acc >= bl.acc - 0.01'."


@dataclass(frozen=True)
class Criterion:
    metric: str
    conditions: tuple[Gate, ...] = ()

    @classmethod
    def of(cls, text: str, where: Sequence[str], methods: Collection[str]) -> "Criterion":
        """Read 'fta where acc >= bl.acc - 0.01 and spd <= 0.1', with more conditions in `where`."""
        metric, *rest = re.split(rf"\bwhere\b{_OUTSIDE_BRACKETS}", text, maxsplit=1, flags=re.IGNORECASE)
        texts = [part for each in (*rest, *where) for part in re.split(rf"(?i)(?:\band\b|;){_OUTSIDE_BRACKETS}", each)]
        try:
            if not direction(metric := metric_name(metric)):
                raise InputError("That metric has no better or worse direction.")
            conditions = tuple(Gate(" ".join(each.split()), *parse(each, methods, True)) for each in texts)
            for condition in conditions:
                if all(method for method, _ in condition.terms):
                    raise InputError(f"{condition.text!r} says nothing of the candidate, whose metrics stand alone.")
        except InputError as error:
            raise InputError(f"Cannot select by {text[:200]!r}: {error} {_EXAMPLE}") from None
        return cls(metric, conditions)

    @property
    def where(self) -> list[str]:
        return [condition.text for condition in self.conditions]

    @property
    def terms(self) -> list[Term]:
        return list(dict.fromkeys([(None, self.metric), *(term for each in self.conditions for term in each.terms)]))

    @property
    def moves_proxies(self) -> bool:
        return any(metric_of(name).needs == "proxies" for _, name in self.terms)

    @property
    def references(self) -> list[str]:
        """The methods that its conditions name."""
        return list(dict.fromkeys(method for method, _ in self.terms if method))

    def check_attributes(self, attributes: Sequence[str]) -> None:
        for _, metric in self.terms:
            for name in lacking([metric], attributes):
                raise InputError(f"Cannot select by {metric}: {unknown('sensitive attribute', name, attributes)}")

    def bars(self, references: Mapping[str, Sequence[Record]]) -> dict[Term, Reading | None]:
        """What each term such as bl.acc stands for: the best figure among that method's candidates.

        Its chosen candidate would set a lower bar, having itself given up accuracy under the same conditions.
        """
        found: dict[Term, Reading | None] = {}
        for method, metric in self.terms:
            if method:
                sound = [record for record in references[method] if not record.collapsed]
                readings = [reading for record in sound if (reading := read(record, metric))]
                found[method, metric] = max(readings, key=lambda each: direction(metric) * each.value, default=None)
        return found

    def shortfall(self, record: Record, bars: Mapping[Term, Reading | None]) -> float:
        """By how much `record` misses the conditions, summed: 0 if it meets them, infinite if one cannot be judged."""
        total = 0.0
        for side in (side for condition in self.conditions for side in condition.inequalities):
            values = {}
            for term in side.terms:
                reading = bars[term] if term[0] else read(record, term[1])
                if reading is None:
                    return math.inf
                # As in a gate, an inexact figure counts at its less favourable bound, where it has one.
                bound = reading.side(-side.coefficients.get(term, 0))
                values[term] = reading.value if bound is None else bound
            total += max(0.0, -side.slack(values))
        return total
