"""Group fairness from decisions alone: a table for each attribute and each intersection."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from fairbench.audit.intervals import Estimates, wilson
from fairbench.audit.parity import Figures, Minimum, Parity, effective_sizes, fisher, highest, ratio, widest
from fairbench.audit.people import apart, evidence
from fairbench.audit.rates import Rates, number, sums, true_classes
from fairbench.data.dataset import Dataset
from fairbench.data.grouping import EMPTY, Grouping, audited_together
from fairbench.data.repeats import people
from fairbench.notes import Note
from fairbench.results.metrics import FOUR_FIFTHS, FPR, IMPACT_RATIO, REFERENCE_RATIO, SELECTION, TPR, labelled_metrics
from fairbench.results.names import listed
from fairbench.results.records import Fields

MAX_CELLS = 200

Favorable = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Decided:
    """`decisions`, `labels` and `weights` are [rows]. The first two index `classes`, and a label of -1 is none.

    For a model that decides by chance, `decisions` are its chances [rows, classes], and every sum is an expectation.
    """

    decisions: np.ndarray
    labels: np.ndarray
    classes: Sequence[str]
    favorable: Favorable = None
    weights: np.ndarray | None = None
    minimum: Minimum = Minimum()
    by_person: np.ndarray | None = None  # the weights as `evidence` has them, where rows are not one person each
    counts: np.ndarray | None = None  # [rows]: the people in each

    @classmethod
    def of(cls, rows: Dataset, decisions: np.ndarray) -> "Decided":
        minimum = Minimum.of(rows.description.min_group, rows.size)
        answers = [decisions if decisions.ndim == 1 else decisions[:, -1]]
        if rows.units is not None and (rows.labels >= 0).any():
            answers += [rows.labels] if decisions.ndim == 2 else [decisions == rows.labels]
        schema, by_person = rows.schema, evidence(rows, *answers)
        return cls(
            decisions, rows.labels, schema.classes, schema.favorable, rows.weights, minimum, by_person, rows.counts
        )

    @property
    def evidence(self) -> np.ndarray | None:
        """What sums are taken with."""
        return self.weights if self.by_person is None else self.by_person

    @cached_property
    def plain(self) -> "Decided":
        """The same decisions, where everyone counts once."""
        by_person = apart(self.counts, self.counts)
        alike = self.evidence is None or (by_person is not None and np.array_equal(self.evidence, by_person))
        return self if alike else replace(self, weights=self.counts, by_person=by_person)

    @cached_property
    def totals(self) -> np.ndarray:
        """The `cells` of all rows together, [2, true class or none, decided class]."""
        return self.cells(np.zeros_like(self.labels), 1)[:, 0]

    @cached_property
    def targets(self) -> np.ndarray:
        return target_matrix(len(self.classes), self.favorable)

    @cached_property
    def _truths(self) -> np.ndarray:
        return true_classes(self.labels, len(self.classes))

    def cells(self, codes: np.ndarray, groups: int) -> np.ndarray:
        """Sums [2, groups, true class or none, decided class] of the rows by `codes` [rows]."""
        classes, weights = len(self.classes), self.evidence
        places, count = codes.astype(np.intp) * (classes + 1) + self._truths, groups * (classes + 1)
        if self.decisions.ndim == 2:
            found = np.stack([sums(places, count, weights, chances) for chances in self.decisions.T], axis=2)
        else:
            found = sums(places * classes + self.decisions.astype(np.intp), count * classes, weights)
        return found.reshape(2, groups, classes + 1, classes)


class GroupTable:
    """One attribute's groups, or an intersection's. Nothing is worked out until it is asked for.

    `groups` are those that occur, and `values` gives each one's name under every attribute.
    """

    def __init__(self, members: Sequence[Grouping], decided: Decided) -> None:
        self.members, self.decided, self.minimum = members, decided, decided.minimum
        self.groups = Grouping.cross(*members, weights=decided.weights)
        self.values = self.groups.parts

    @cached_property
    def cells(self) -> np.ndarray:
        return self.decided.cells(self.groups.codes, len(self.values))

    @cached_property
    def rows(self) -> np.ndarray:
        """Unweighted counts [groups, decided class]. Expected ones are rounded, so as to keep each group's total."""
        plain = self.decided.plain
        cells = self.cells if plain is self.decided else plain.cells(self.groups.codes, len(self.values))
        counts = cells[0].sum(axis=1)
        return np.diff(counts.cumsum(axis=1).round().astype(np.int64), axis=1, prepend=0)

    @cached_property
    def small(self) -> np.ndarray:
        return self.minimum.small(self.groups, self.decided.evidence, self.decided.plain.evidence)

    @cached_property
    def every(self) -> Parity:
        return replace(Parity.of(self.cells, self.decided.targets), reference=self.reference)

    @cached_property
    def counted(self) -> Parity:
        """The rates that may set a figure."""
        return self.every.chosen(lambda rate: self.minimum.counted(self.every[rate], self.small))

    @cached_property
    def shown(self) -> int:
        """The target that the rows describe: with no favorable class, the one with the widest gap in selection."""
        gaps = np.nan_to_num(widest(self.counted[SELECTION].value)).tolist()
        # Two classes always tie, up to rounding; the later one is by custom the positive one.
        return max(range(len(gaps)), key=lambda index: (round(gaps[index], 12), index))

    @property
    def selecting(self) -> np.ndarray:
        """[classes]: those of that target."""
        return self.decided.targets[:, self.shown] > 0

    @cached_property
    def figures(self) -> Figures:
        return self.figures_of(self.counted)

    def figures_of(self, parity: Parity) -> Figures:
        """The figures that these rates would give the table."""
        return parity.figures(self.shown) | dict.fromkeys(labelled_metrics("groups") if self.unmeasured else ())

    @cached_property
    def unmeasured(self) -> str | None:
        """Why the rows with no label leave the gaps in error rates unknown, if they do."""
        labelled, unlabelled = self.cells[0, :, :-1].sum(axis=1), self.cells[0, :, -1]
        if not (labelled.any() and unlabelled.any()):
            return None
        for side, who in ((~self.selecting, "was not selected"), (self.selecting, "was selected")):
            if unlabelled[:, side].any() and not labelled[:, side].any():
                return f"nobody who {who} has an outcome, so every group's error rates are alike by construction"
        lacking = self.named(~labelled.any(axis=1) & ~self.small)
        return f"no row of {quoted(lacking)} has an outcome" if lacking else None

    def named(self, groups: np.ndarray) -> list[str]:
        """The names of the groups that a mask [groups] picks."""
        return list(map(", ".join, compress(self.values, groups)))

    def evidence(self, tables: int = 1, parity: Parity | None = None) -> Fields:
        """Each figure's `intervals`, and the figure among the pairs that are `significant`ly apart.

        Both are more cautious where it competes with other `tables` to be the headline. `parity` may count others.
        """
        parity, pairs = parity or self.counted, tables * math.comb(len(self.values), 2)
        figures, intervals, significant = self.figures_of(parity), {}, {}
        for metric in parity.rates:
            if figures[metric.name] is not None:
                intervals[metric.name], significant[metric.name] = parity.evidence(metric, self.shown, pairs)
        return {"intervals": intervals, "significant": significant}

    @cached_property
    def yardstick(self) -> int:
        """The counted group with the highest rate."""
        return int(highest(self.counted[SELECTION])[self.shown])

    def within(self, grouping: Grouping | None) -> "GroupTable | None":
        """The table of other groups of this one attribute, if any occur."""
        if len(self.members) > 1 or grouping is None or not self.values or (grouping.codes < 0).all():
            return None
        table = GroupTable([grouping], self.decided)
        return table if table.values else None

    @cached_property
    def unknown(self) -> "GroupTable | None":
        """The rows in no group, by what their cell says."""
        first = self.members[0]
        return self.within(first.unknown or Grouping(first.attribute, (EMPTY,), np.where(first.codes < 0, 0, -1)))

    @cached_property
    def reference(self) -> int | None:
        wanted = [member.reference for member in self.members]
        return next((index for index, names in enumerate(self.values) if names == wanted), None)

    @cached_property
    def fields(self) -> Fields:
        """The table's entry in a record. Its `doubts` are for `add_doubts` to fill in."""
        classes, selection = self.decided.classes, self.counted[SELECTION][:, self.shown]
        given = self.cells.sum(axis=2)
        by_class = Rates.of(given, given @ (1 - np.eye(len(classes))))
        by_class = by_class.only(self.minimum.counted(by_class, self.small))
        rated = self.figures[IMPACT_RATIO.name] is not None
        return {
            "attributes": [member.attribute for member in self.members],
            "unknown": people(self.decided.counts, np.any([member.codes < 0 for member in self.members], axis=0)),
            "class": " or ".join(compress(classes, self.selecting)),
            **self.figures,
            "spd_by_class": dict(zip(classes, map(number, widest(by_class.value)), strict=True)),
            **self.evidence(),
            "highest": self.values[self.yardstick] if rated else None,
            "lowest": self.values[np.lexsort((-selection.size, selection.value))[0]] if rated else None,
            "reference": None if self.reference is None else self.values[self.reference],
            "minimum": {"rows": math.ceil(self.minimum.rows - 1e-9), "stated": self.minimum.stated},
            "left_out": int(self.rows[selection.whole == 0].sum()),
            "groups": self._groups() if self.values else [],
            "unknown_groups": self._unknown_groups(self.unknown) if self.unknown else [],
            "doubts": [],
        }

    def _groups(self) -> list[Fields]:
        rates, counted = self.every[SELECTION][:, self.shown], self.counted[SELECTION].whole[:, self.shown] > 0
        compared = (counted | (not self.minimum.stated)) & (len(self.values) > 1)
        estimates, significant = {}, {}
        for metric, own in self.every.rates.items():
            if metric.is_ratio and (metric == IMPACT_RATIO or self.figures[metric.name] is not None):
                own = own[0, :, self.shown]
                found, significant[metric.name] = self.counted.ratios(metric, own, self.shown, len(self.values) - 1)
                estimates[metric.name] = replace(found, value=np.where(compared, found.value, np.nan))
        below = estimates[IMPACT_RATIO.name].value < FOUR_FIFTHS - 1e-12
        facts = {
            "below_four_fifths": np.ma.array(below, mask=self.minimum.stated & ~counted),
            "p_value": _chances(rates, self.yardstick),
            "small": self.small,
            "counted": counted,
        }
        if self.decided.plain is not self.decided:
            facts["effective_rows"] = effective_sizes(self.groups, self.decided.evidence)
        if self.reference is not None:
            versus = wilson(rates) / wilson(rates[self.reference])
            versus.low[self.reference] = np.nan  # it has no interval against itself
            estimates[REFERENCE_RATIO.name] = replace(versus, value=ratio(rates, rates[self.reference]))
            facts["reference_p_value"] = _chances(rates, self.reference)
        groups = self._described(self, estimates, facts)
        for index, group in enumerate(groups):
            group["significant"] = {name: float(each[index]) for name, each in significant.items()}
        return groups

    def _unknown_groups(self, unknown: "GroupTable") -> list[Fields]:
        rates, top = unknown.every[SELECTION][:, self.shown], self.counted[SELECTION][self.yardstick, self.shown]
        estimates = {IMPACT_RATIO.name: wilson(rates) / wilson(top)}
        return self._described(unknown, estimates, {"p_value": np.array(fisher(rates, top))})

    def _described(
        self, table: "GroupTable", estimates: dict[str, Estimates], facts: dict[str, np.ndarray]
    ) -> list[Fields]:
        """An entry for each group of `table`, with its rates and these further `estimates` and `facts` [groups]."""
        rates = {"rate": SELECTION, "tpr": TPR, "fpr": FPR}
        estimates = {name: wilson(table.every[rate][:, self.shown]) for name, rate in rates.items()} | estimates
        arrays = {"rows": table.rows.sum(axis=1), "selected": table.rows @ self.selecting}
        arrays |= {name: each.value for name, each in estimates.items()} | facts
        columns = {name: np.ma.masked_invalid(each).tolist() for name, each in arrays.items()}
        intervals = {name: each.intervals for name, each in estimates.items()}
        return [
            {
                "values": names,
                **{name: column[index] for name, column in columns.items()},
                "intervals": {name: ends[index] for name, ends in intervals.items() if ends[index]},
            }
            for index, names in enumerate(table.values)
        ]


def _chances(rates: Rates, other: int) -> np.ndarray:
    """Each group's p-value [groups] against the group `other`, which has none."""
    return np.insert(fisher(rates[np.arange(len(rates.whole)) != other], rates[other]), other, np.nan)


def quoted(names: Iterable[str]) -> str:
    """The first few of some groups' names, for a sentence."""
    return listed(map(repr, names), 6)


def tabulate(groupings: Sequence[Grouping], decided: Decided) -> tuple[list[GroupTable], list[Note]]:
    """A table for each attribute and then each intersection; and a note on any that has too many groups for one."""
    tables, skipped = [], []
    for members in audited_together(groupings):
        table = GroupTable(members, decided)
        if len(members) > 1 and len(table.values) > MAX_CELLS:
            text = f"{table.groups.attribute}: not tabulated, as it has more than {MAX_CELLS} groups."
            skipped.append(Note("not_tabulated", text, ()))
        else:
            tables.append(table)
    return tables, skipped


def target_matrix(classes: int, favorable: Favorable) -> np.ndarray:
    """[classes, targets] of 0 and 1: the favorable classes together, or each class in turn if none is named."""
    return np.eye(classes) if favorable is None else np.isin(np.arange(classes), favorable)[:, None].astype(np.float64)
