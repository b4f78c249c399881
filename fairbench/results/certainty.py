"""Whether one audit's rows are evidence enough for a gate's verdict. docs/gates.md has the rule and its error rates.

A pass needs the estimate to meet the limit, and its one-sided 95% bound to miss it by no more than the *margin*. Asking
the whole interval to clear the limit would refuse most fair models. A failure of a gap between groups needs that gap to
be significant, or the worst of many fair groups would nearly always fail.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from statistics import NormalDist
from typing import Any

from fairbench.errors import InputError
from fairbench.results.exhibits import decimals
from fairbench.results.expressions import Gate, Term
from fairbench.results.metrics import ADJUSTED_GAP, RATIO_WITHIN, UNSETTLED
from fairbench.results.names import metric_label, metric_of
from fairbench.results.readings import interval, named_groups, names_group, read, significant, unquoted, whose
from fairbench.results.records import Record

Runs = Mapping[str | None, Record]  # the audited model under None, and any other under its name in a gate

RATIO_MARGIN, OTHER_MARGIN = 0.1, 0.05
_ONE_SIDED = 1.6449 / 1.96  # how much of a two-sided 95% interval's reach a one-sided bound takes
_IN_STRATA = {RATIO_WITHIN: "lowest", ADJUSTED_GAP: "widest"}  # where a table lists each group's worst stratum
_MULTIPLES = [1.1**step for step in range(4, 150)]  # of the rows, that are tried for how many would settle a gate


def with_margin(gates: Sequence[Gate], margin: float | None) -> list[Gate]:
    """The `gates` under the user's --margin, if there is one."""
    if margin is not None and not 0 <= margin <= 1:
        raise InputError(f"--margin must be from 0 to 1, such as {RATIO_MARGIN}, not {margin}.")
    if margin is not None and not gates:
        raise InputError("--margin applies only to a --gate, or to what you --require.")
    return [replace(gate, margin=margin) for gate in gates]


def allowed_by(gate: Gate) -> float:
    """The margin, in the units of the gate's slack."""
    margins = [0.0]
    for (_, name), coefficient in gate.coefficients.items():
        usual = RATIO_MARGIN if metric_of(name).is_ratio else OTHER_MARGIN
        margins.append(abs(coefficient) * (usual if gate.margin is None else gate.margin))
    return max(margins)


def is_sampled(record: Record, name: str) -> bool:
    """Whether a figure comes from a sample of a long table."""
    return "sample" in record.rows and metric_of(name).name in record.audit.estimated


class Weighing:
    """One inequality, the `values` of its figures, and the `runs` that they came from."""

    def __init__(self, gate: Gate, values: dict[Term, float], runs: Runs) -> None:
        self.gate, self.values, self.factors = gate, values, gate.coefficients
        self.record = runs[None]  # any other has the same rows
        self.sources = {(owner, name): (runs[owner], name) for owner, name in self.factors}
        # Beside amounts that vary by less than 1, such as interest rates, the margin shrinks with them.
        self.allowed = allowed_by(gate) * min(1, (self.record.amounts or {}).get("scale", 1))
        self.group_counts = [len(table["groups"]) for table in self.record.attribute_tables]
        self.of_groups = {term: metric for term in self.factors if (metric := metric_of(term[1])).between_groups}
        # Those in which a wider gap takes the gate further from holding.
        self.gaps = {
            term: metric for term, metric in self.of_groups.items() if metric.direction * self.factors[term] > 0
        }

    def doubts(self) -> Iterator[str]:
        """Why the verdict of the estimates alone cannot stand, with what would settle it."""
        yield from self._unsettled()
        if not self._holds({}) and self._holds(self._kindest_of_sample()):
            yield "that figure is a sample's, and all the rows could meet the limit. Audit a table that can be held"
        if self.gate.margin == 1:
            return
        if not self._holds({}):
            readings = {term: read(*self.sources[term]) for term in self.gaps}
            kindest = {term: each.side(self.factors[term]) for term, each in readings.items() if each}
            if self._holds(kindest):
                figures = ", ".join(decimals(each or 0) for each in kindest.values())
                yield f"the other estimator gives {figures}, and the truth may lie on either side of the limit"
            elif self._holds({term: significant(*self.sources[term], self.values[term]) for term in self.gaps}):
                yield f"that gap could be chance. {self._rows_wanted(self._would_show_gap)}"
        elif not self._would_pass(1):
            bounds = " and ".join(map(self._bound_in_words, self.factors))
            yield f"on so few rows {bounds}. {self._rows_wanted(self._would_pass)}"
        else:
            yield from self._intersections()
            yield from self._strata()

    def _holds(self, others: dict[Term, Any], margin: float = 0) -> bool:
        """Whether the gate would, to within a `margin`, if some figures had `others` for their values."""
        return bool(self.gate.slack(self.values | others) >= -margin)

    def _kindest_of_sample(self) -> dict[Term, float]:
        """The better end of each figure's interval, where it comes from a sample of a long table. Some have none."""
        return {
            term: (interval(record, name) or (0, 1))[self.factors[term] > 0]
            for term, (record, name) in self.sources.items()
            if is_sampled(record, name)
        }

    def _unsettled(self) -> Iterator[str]:
        """An adjusted gap has no verdict if another figure, which is as credible, would get the other."""
        for term, (record, name) in self.sources.items():
            if name.startswith(ADJUSTED_GAP.name):
                ends = interval(record, name.replace(ADJUSTED_GAP.name, UNSETTLED, 1))
                if ends and len({self._holds({term: end}) for end in ends}) > 1:
                    yield f"it could be anywhere from {decimals(ends[0])} to {decimals(ends[1])}"

    def _toward(self, term: Term, sign: float, share: float) -> float:
        """The figure, moved a `share` of the way to the high end of its interval; or for a negative `sign`, the low."""
        value, ends = self.values[term], interval(*self.sources[term])
        end = ends[sign > 0] if ends else value
        if metric_of(term[1]).is_ratio and value and end:
            return float(value * (end / value) ** share)
        return value + (end - value) * share

    def _worst(self, term: Term, multiple: float) -> float:
        """The figure's one-sided bound, if there were that `multiple` of the rows."""
        return self._toward(term, -self.factors[term], _ONE_SIDED / math.sqrt(multiple))

    def _bound_in_words(self, term: Term) -> str:
        group = whose(*self.sources[term], self._toward(term, -self.factors[term], 1))
        return f"{metric_label(term[1])} could be {decimals(self._worst(term, 1), 3)}{group}"

    def _would_pass(self, multiple: float) -> bool:
        # Two models err alike on the same rows, so their errors at most add in squares. Two metrics' may add in full.
        reaches: dict[str, float] = {}
        for term, coefficient in self.factors.items():
            reach = coefficient * (self.values[term] - self._worst(term, multiple))
            reaches[term[1]] = math.hypot(reaches.get(term[1], 0), reach)
        return self._holds({}, self.allowed - sum(reaches.values()))

    def _would_show_gap(self, multiple: float) -> bool:
        """Whether, with that `multiple` of the rows, each gap's interval would leave out parity."""
        pairs = max(1, sum(math.comb(count, 2) for count in self.group_counts))
        share = NormalDist().inv_cdf(1 - 0.025 / pairs) / 1.96 / math.sqrt(multiple)
        # The interval stops at parity, so its other end shows its reach too, by reflection.
        return all(
            (self._toward(term, side * metric.direction, side * share) - metric.parity) * metric.direction < 0
            for term, metric in self.gaps.items()
            for side in (1, -1)
        )

    def _rows_wanted(self, would_settle: Callable[[float], bool]) -> str:
        multiple = next(filter(would_settle, _MULTIPLES), None)
        if multiple is None:
            return "No number of rows like these would settle it: change the limit, or --margin"
        rows = self.record.rows.get("test", 0) * multiple
        wanted = f"About {float(f'{rows:.2g}'):,.0f} rows would settle it"
        of_all = any(not names_group(name, self.record.sensitive) for _, name in self.gaps)
        if of_all and max(self.group_counts) > 2:
            wanted += ", or perhaps a --min-group that leaves out the smallest groups"
        return wanted

    def _strata(self) -> Iterator[str]:
        """Gaps that point opposite ways cancel out. So nothing passes over a stratum's sure gap beyond the margin."""
        for (term, metric), table in product(self.gaps.items(), self.record.attribute_tables):
            group = named_groups(term[1], self.record.sensitive).get(table["attributes"][0], "")
            for worst in table.get("within", {}).get(_IN_STRATA.get(metric), ()):
                own, other = worst["pair"]
                concerned = [own] if metric.is_ratio else [own, other]  # a gap's size is the reference's too
                is_covered = group is None or unquoted(group) in map(unquoted, concerned)
                if is_covered and worst["significant"] and not self._holds({term: worst["figure"]}, self.allowed):
                    yield (
                        f"in the stratum {worst['stratum']!r}, it is {decimals(worst['figure'], 3)} for {own!r} "
                        f"against {other!r}, which is beyond chance. Audit those rows apart"
                    )

    def _intersections(self) -> Iterator[str]:
        """A gate that names no attribute cannot pass over an intersection that is surely beyond the margin."""
        names = [name for _, name in self.of_groups]
        if not names or any("[" in name for name in names):
            return
        for table in self.record.groups[len(self.group_counts) :]:
            named, kindest = ", ".join(table["attributes"]), {}
            for term, metric in self.of_groups.items():
                if ends := interval(self.sources[term][0], metric.of(named)):
                    kindest[term] = ends[self.factors[term] > 0]
            if not self._holds(kindest, self.allowed):
                name, first = names[0], table["attributes"][0]
                yield (
                    f"together the attributes surely fare worse: {name}[{named}] is {decimals(table[name], 3)}. "
                    f"Gate that; or to judge each attribute alone, name it, as in {name}[{first}]"
                )
