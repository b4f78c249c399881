"""Whether one audit's rows are evidence enough for a gate's verdict. docs/gates.md has the rule and its error rates.

A pass needs the estimate to meet the limit, and its one-sided 95% bound to miss it by no more than the *margin*. Asking
the whole interval to clear the limit would refuse most fair models. A failure of a gap between groups needs that gap to
be significant, or the worst of many fair groups would nearly always fail.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import NormalDist

from fairbench.errors import InputError
from fairbench.results.exhibits import decimals
from fairbench.results.expressions import Gate, Term
from fairbench.results.metrics import ADJUSTED_GAP, RATIO_WITHIN, UNSETTLED
from fairbench.results.names import metric_label, metric_of, split_attribute
from fairbench.results.readings import interval, named_groups, names_group, read, significant, whose
from fairbench.results.records import Record
from fairbench.spelling import fold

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


@dataclass(frozen=True)
class Weighing:
    """One inequality, the `values` of its figures, and the `records` that they came from, by model."""

    gate: Gate
    values: dict[Term, float]
    records: Runs

    def doubts(self) -> Iterator[str]:
        """Why the verdict of the estimates alone cannot stand, with what would settle it."""
        yield from self._unsettled()
        if self.gate.margin == 1:
            return
        if self.gate.slack(self.values) < 0:
            readings = {term: read(self.records[term[0]], term[1]) for term in self._gaps}
            kindest = {term: each.side(self.gate.coefficients[term]) for term, each in readings.items() if each}
            if self.gate.slack(self.values | kindest) >= 0:
                figures = ", ".join(decimals(each or 0) for each in kindest.values())
                yield f"the other estimator gives {figures}, and the truth may lie on either side of the limit"
                return
            shown = {term: significant(self.records[term[0]], term[1], self.values[term]) for term in self._gaps}
            if self.gate.slack(self.values | shown) >= 0:
                multiple = next(filter(self._would_show_gap, _MULTIPLES), None)
                yield f"that gap could be chance. {self._rows_wanted(multiple)}"
        elif not self._would_pass(1):
            bounds = map(self._bound_in_words, self.gate.coefficients)
            multiple = next(filter(self._would_pass, _MULTIPLES), None)
            yield f"on so few rows {' and '.join(bounds)}. {self._rows_wanted(multiple)}"
        else:
            yield from self._intersections()
            yield from self._strata()

    def _unsettled(self) -> Iterator[str]:
        """An adjusted gap has no verdict if another figure, which is as credible, would get the other."""
        for owner, name in self.gate.coefficients:
            if name.startswith(ADJUSTED_GAP.name):
                ends = interval(self.records[owner], name.replace(ADJUSTED_GAP.name, UNSETTLED, 1))
                if ends and len({self.gate.slack({**self.values, (owner, name): end}) < 0 for end in ends}) > 1:
                    yield f"it could be anywhere from {decimals(ends[0])} to {decimals(ends[1])}"

    @property
    def _record(self) -> Record:
        """The audited model's. Any other has the same rows."""
        return self.records[None]

    @property
    def _allowed(self) -> float:
        """The margin. Beside amounts that vary by less than 1, such as interest rates, it shrinks with them."""
        return allowed_by(self.gate) * min(1, (self._record.amounts or {}).get("scale", 1))

    @property
    def _groups(self) -> list[int]:
        """How many each attribute has."""
        return [len(table["groups"]) for table in self._record.attribute_tables]

    @property
    def _gaps(self) -> list[Term]:
        """The figures that compare groups, where a wider gap takes the gate further from holding."""
        return [
            term
            for term, coefficient in self.gate.coefficients.items()
            if metric_of(term[1]).between_groups and metric_of(term[1]).direction * coefficient > 0
        ]

    def _toward(self, term: Term, sign: float, share: float) -> float:
        """The figure, moved a `share` of the way to the high end of its interval; or for a negative `sign`, the low."""
        value, ends = self.values[term], interval(self.records[term[0]], term[1])
        end = ends[sign > 0] if ends else value
        if metric_of(term[1]).is_ratio and value and end:
            return float(value * (end / value) ** share)
        return value + (end - value) * share

    def _worst(self, term: Term, multiple: float) -> float:
        """The figure's one-sided bound, if there were that `multiple` of the rows."""
        return self._toward(term, -self.gate.coefficients[term], _ONE_SIDED / math.sqrt(multiple))

    def _bound_in_words(self, term: Term) -> str:
        group = whose(self.records[term[0]], term[1], self._toward(term, -self.gate.coefficients[term], 1))
        return f"{metric_label(term[1])} could be {decimals(self._worst(term, 1), 3)}{group}"

    def _would_pass(self, multiple: float) -> bool:
        # Two models err alike on the same rows, so their errors at most add in squares. Two metrics' may add in full.
        reaches: dict[str, float] = {}
        for term, coefficient in self.gate.coefficients.items():
            reach = coefficient * (self.values[term] - self._worst(term, multiple))
            reaches[term[1]] = math.hypot(reaches.get(term[1], 0), reach)
        return bool(sum(reaches.values()) <= self.gate.slack(self.values) + self._allowed)

    def _would_show_gap(self, multiple: float) -> bool:
        """Whether, with that `multiple` of the rows, each gap's interval would leave out parity."""
        pairs = max(1, sum(math.comb(count, 2) for count in self._groups))
        share = NormalDist().inv_cdf(1 - 0.025 / pairs) / 1.96 / math.sqrt(multiple)
        for term in self._gaps:
            metric = metric_of(term[1])
            # The interval stops at parity, so its other end shows its reach too, by reflection.
            for end in (self._toward(term, metric.direction, share), self._toward(term, -metric.direction, -share)):
                if (end - metric.parity) * metric.direction >= 0:
                    return False
        return True

    def _rows_wanted(self, multiple: float | None) -> str:
        if multiple is None:
            return "No number of rows like these would settle it: change the limit, or --margin"
        rows = self._record.rows.get("test", 0) * multiple
        wanted = f"About {float(f'{rows:.2g}'):,.0f} rows would settle it"
        several = max(self._groups) > 2 and any(not names_group(name, self._record.sensitive) for _, name in self._gaps)
        return wanted + (", or perhaps a --min-group that leaves out the smallest groups" if several else "")

    def _strata(self) -> Iterator[str]:
        """Gaps that point opposite ways cancel out. So nothing passes over a stratum's sure gap beyond the margin."""
        for term, table in product(self._gaps, self._record.attribute_tables):
            metric, named = metric_of(term[1]), named_groups(term[1], self._record.sensitive)
            group = named.get(table["attributes"][0], "")
            for worst in table.get("within", {}).get(_IN_STRATA.get(metric), ()):
                own, other = worst["pair"]
                concerned = [own] if metric.is_ratio else [own, other]  # a gap's size is the reference's too
                is_covered = group is None or fold(group).strip("'\"") in map(fold, concerned)
                is_sure = is_covered and worst["significant"]
                if is_sure and self.gate.slack(self.values | {term: worst["figure"]}) < -self._allowed:
                    yield (
                        f"in the stratum {worst['stratum']!r}, it is {decimals(worst['figure'], 3)} for {own!r} "
                        f"against {other!r}, which is beyond chance. Audit those rows apart"
                    )

    def _intersections(self) -> Iterator[str]:
        """A gate that names no attribute cannot pass over an intersection that is surely beyond the margin."""
        unnamed = [term for term in self.gate.coefficients if metric_of(term[1]).between_groups]
        if not unnamed or any(split_attribute(name)[1] for _, name in unnamed):
            return
        for table in self._record.groups[len(self._groups) :]:
            named, kindest = ", ".join(table["attributes"]), dict(self.values)
            for term in unnamed:
                if ends := interval(self.records[term[0]], f"{term[1]}[{named}]"):
                    kindest[term] = ends[self.gate.coefficients[term] > 0]
            if self.gate.slack(kindest) < -self._allowed:
                name, first = unnamed[0][1], table["attributes"][0]
                yield (
                    f"together the attributes surely fare worse: {name}[{named}] is {decimals(table[name], 3)}. "
                    f"Gate that; or to judge each attribute alone, name it, as in {name}[{first}]"
                )
