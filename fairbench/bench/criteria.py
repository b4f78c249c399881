"""How a search chooses: the best value of one metric, among the candidates that meet some conditions."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

from fairbench.errors import InputError, unknown
from fairbench.results.expressions import Term, parse
from fairbench.results.gates import Gate
from fairbench.results.names import direction, metric_name
from fairbench.results.readings import Reading, lacking, read
from fairbench.results.records import Record

_OUTSIDE_BRACKETS = r"(?![^\[]*\])"  # an attribute's name may hold any word
_EXAMPLE = "A selection looks like 'fta where acc >= bl.acc - 0.01'."


class Criterion:
    """Read from 'fta where acc >= bl.acc - 0.01 and spd <= 0.1', with more conditions in `where`.

    `terms` are the figures that it reads: the candidate's own, and those of any of `methods` that a condition names.
    """

    def __init__(self, text: str, where: Sequence[str], methods: Collection[str]) -> None:
        metric, *rest = re.split(rf"\bwhere\b{_OUTSIDE_BRACKETS}", text, maxsplit=1, flags=re.IGNORECASE)
        texts = [part for each in (*rest, *where) for part in re.split(rf"(?i)(?:\band\b|;){_OUTSIDE_BRACKETS}", each)]
        try:
            self.metric = metric_name(metric)
            if not direction(self.metric):
                raise InputError("That metric has no better or worse direction.")
            self.conditions = [Gate(" ".join(each.split()), *parse(each, methods, True)) for each in texts]
            for condition in self.conditions:
                if all(method for method, _ in condition.terms):
                    raise InputError(f"{condition.text!r} says nothing of the candidate, whose metrics stand alone.")
        except InputError as error:
            raise InputError(f"Cannot select by {text[:200]!r}: {error} {_EXAMPLE}") from None
        self.where = [condition.text for condition in self.conditions]
        self.terms: list[Term] = [(None, self.metric), *(term for each in self.conditions for term in each.terms)]
        if any(name == "regret" for _, name in self.terms):
            raise InputError("Cannot select by regret: it is measured on the clean labels, which no search may see.")

    def check_attributes(self, attributes: Sequence[str]) -> None:
        for _, metric in self.terms:
            for name in lacking([metric], attributes):
                raise InputError(f"Cannot select by {metric}: {unknown('sensitive attribute', name, attributes)}")

    def bars(self, references: Mapping[str, Sequence[Record | None]]) -> dict[Term, Reading | None]:
        """What each term such as bl.acc stands for: the best figure among that method's candidates.

        Its chosen candidate would set a lower bar, having itself given up accuracy under the same conditions.
        """
        found: dict[Term, Reading | None] = {}
        for method, metric in self.terms:
            if method:
                sound = [record for record in references[method] if record and not record.collapsed]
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
