"""Group fairness from decisions alone: a table for each attribute and each intersection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Any

import numpy as np

from fairbench.audit.doubts import doubts, undefined_reasons
from fairbench.audit.intervals import Estimates, Interval, ratios_to_highest, wilson
from fairbench.audit.parity import Figures, Minimum, Parity, fisher, highest, ratio, widest
from fairbench.audit.rates import Rates, sums, true_classes
from fairbench.data.grouping import EMPTY, Grouping as Grouping
from fairbench.notes import Note
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.names import listed

MAX_CELLS = 200

Fields = dict[str, Any]
Favorable = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Decided:
    """`decisions`, `labels` and `weights` are [rows]. The first two index `classes`, and a label of -1 is none.

    For a model that decides by chance, `decisions` are its chances [rows, classes], and every sum is an expectation.
    """

    decisions: np.ndarray
    labels: np.ndarray | None
    classes: Sequence[str]
    favorable: Favorable
    weights: np.ndarray | None = None

    @cached_property
    def targets(self) -> np.ndarray:
        return target_matrix(len(self.classes), self.favorable)

    @cached_property
    def _truths(self) -> np.ndarray:
        return true_classes(np.full(len(self.decisions), -1) if self.labels is None else self.labels, len(self.classes))

    @cached_property
    def _outcomes(self) -> np.ndarray:
        return self._truths * len(self.classes) + self.decisions.astype(np.intp)

    def cells(self, codes: np.ndarray, groups: int, weighted: bool = True) -> np.ndarray:
        """Sums [2, groups, true class or none, decided class] of the rows by `codes` [rows]."""
        shape = (groups, len(self.classes) + 1, len(self.classes))
        weights = self.weights if weighted else None
        if self.decisions.ndim == 2:
            places = codes.astype(np.intp) * shape[1] + self._truths
            by_class = [sums(places, groups * shape[1], weights, chances) for chances in self.decisions.T]
            return np.stack(by_class, axis=2).reshape(2, *shape)
        places = codes.astype(np.intp) * shape[1] * shape[2] + self._outcomes
        return sums(places, math.prod(shape), weights).reshape(2, *shape)


class GroupTable:
    """One attribute's groups, or an intersection's. Nothing is worked out until it is asked for.

    `codes` [rows] gives each row's place in `values`, the groups that occur.
    """

    def __init__(self, members: Sequence[Grouping], decided: Decided, minimum: Minimum) -> None:
        self.members, self.decided, self.minimum = members, decided, minimum
        self.attributes = [member.attribute for member in members]
        self.codes, self.values = _cross(members, decided.weights)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.decided.cells(self.codes, len(self.values))

    @cached_property
    def rows(self) -> np.ndarray:
        """Unweighted counts [groups, decided class]. Expected ones are rounded, so as to keep each group's total."""
        counts = self.decided.cells(self.codes, len(self.values), weighted=False)[0].sum(axis=1)
        return np.diff(counts.cumsum(axis=1).round().astype(np.int64), axis=1, prepend=0)

    @cached_property
    def effective_rows(self) -> np.ndarray:
        total, squares = self.cells.sum(axis=(2, 3))
        return total**2 / squares

    @cached_property
    def small(self) -> np.ndarray:
        return self.minimum.small(self.rows.sum(axis=1), self.effective_rows)

    @cached_property
    def every(self) -> Parity:
        return Parity.of(self.cells, self.decided.targets)

    @cached_property
    def counted(self) -> Parity:
        """The rates that may set a figure."""
        return self.every.chosen(lambda rates, _: self.minimum.counted(rates, self.small))

    @cached_property
    def shown(self) -> int:
        """The target that the rows describe: with no favorable class, the one with the widest gap in selection."""
        gaps = [widest(rates[:, None]) or 0.0 for rates in self.counted.selection.value.T]
        # Two classes always tie, up to rounding; the later one is by custom the positive one.
        return max(range(len(gaps)), key=lambda index: (round(gaps[index], 12), index))

    @cached_property
    def figures(self) -> Figures:
        return self.figures_of(self.counted)

    def figures_of(self, parity: Parity) -> Figures:
        """The figures that these rates would give the table."""
        return parity.figures(self.shown) | dict.fromkeys(("eod", "avod") if self.unmeasured else ())

    @cached_property
    def unmeasured(self) -> str | None:
        """Why the rows with no label leave the gaps in error rates unknown, if they do."""
        labelled, unlabelled = self.cells[0, :, :-1].sum(axis=1), self.cells[0, :, -1]
        if not (labelled.any() and unlabelled.any()):
            return None
        chosen = self.decided.targets[:, self.shown] > 0
        for side, who in ((~chosen, "was not selected"), (chosen, "was selected")):
            if unlabelled[:, side].any() and not labelled[:, side].any():
                return f"nobody who {who} has an outcome, so every group's error rates are alike by construction"
        lacking = np.flatnonzero(~labelled.any(axis=1) & ~self.small)
        names = listed((repr(", ".join(self.values[index])) for index in lacking), 6)
        return f"no row of {names} has an outcome" if len(lacking) else None

    def of_other_outcome(self) -> "GroupTable":
        """The same groups, with the other of two classes as the favorable one."""
        other = int(self.decided.targets[:, self.shown].argmin())
        return GroupTable(self.members, replace(self.decided, favorable=other), self.minimum)

    def intervals(self, tables: int = 1) -> dict[str, Interval]:
        """Each figure's interval; wider where it competes with other `tables` to be the headline."""
        found = self.counted.intervals(self.shown, tables * math.comb(len(self.values), 2))
        return {name: ends for name, ends in found.items() if self.figures[name] is not None}

    @property
    def yardstick(self) -> int:
        """The counted group with the highest rate."""
        return int(highest(self.counted.selection)[self.shown])

    def within(self, grouping: Grouping | None) -> "GroupTable | None":
        """The table of other groups of this one attribute, if any occur."""
        if len(self.members) > 1 or grouping is None or not self.values or (grouping.codes < 0).all():
            return None
        table = GroupTable([grouping], self.decided, self.minimum)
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
        """The table's entry in a record."""
        classes, selection = self.decided.classes, self.counted.selection[:, self.shown]
        by_class = Rates.of(
            *(self.cells.sum(axis=2) @ each for each in (np.eye(len(classes)), 1 - np.eye(len(classes))))
        )
        by_class = by_class.only(self.minimum.counted(by_class, self.small))
        rated = self.figures["impact_ratio"] is not None
        return {
            "attributes": self.attributes,
            "unknown": int(np.logical_or.reduce([member.codes < 0 for member in self.members]).sum()),
            "class": " or ".join(compress(classes, self.decided.targets[:, self.shown])),
            **self.figures,
            "spd_by_class": {name: widest(by_class.value[:, [index]]) for index, name in enumerate(classes)},
            "intervals": self.intervals(),
            "highest": self.values[self.yardstick] if rated else None,
            "lowest": self.values[np.lexsort((-selection.size, selection.value))[0]] if rated else None,
            "reference": None if self.reference is None else self.values[self.reference],
            "minimum": {"rows": math.ceil(self.minimum.rows - 1e-9), "stated": self.minimum.stated},
            "left_out": int(self.rows[selection.whole == 0].sum()),
            "groups": self._groups() if self.values else [],
            "unknown_groups": self._unknown_groups(self.unknown) if self.unknown else [],
            "doubts": doubts(self),
        }

    def _groups(self) -> list[Fields]:
        rates, counted = self.every.selection[:, self.shown], self.counted.selection.whole[:, self.shown] > 0
        compared = (counted | (not self.minimum.stated)) & (len(self.values) > 1)
        ratios = np.where(compared, ratio(rates, rates[self.yardstick]), np.nan)
        estimates = {"impact_ratio": replace(ratios_to_highest(rates, counted, len(self.values) - 1), value=ratios)}
        facts = {
            "below_four_fifths": np.ma.array(ratios < FOUR_FIFTHS - 1e-12, mask=self.minimum.stated & ~counted),
            "p_value": _chances(rates, self.yardstick),
            "small": self.small,
            "counted": counted,
        }
        if self.decided.weights is not None:
            facts["effective_rows"] = self.effective_rows
        if self.reference is not None:
            versus, itself = wilson(rates) / wilson(rates[self.reference]), np.arange(len(ratios)) == self.reference
            ends = (np.where(itself, np.nan, each) for each in (versus.low, versus.high))
            estimates["reference_ratio"] = Estimates(ratio(rates, rates[self.reference]), *ends)
            facts["reference_p_value"] = _chances(rates, self.reference)
        return self._described(self, estimates, facts)

    def _unknown_groups(self, unknown: "GroupTable") -> list[Fields]:
        rates, top = unknown.every.selection[:, self.shown], self.counted.selection[self.yardstick, self.shown]
        return self._described(unknown, {"impact_ratio": wilson(rates) / wilson(top)}, {"p_value": fisher(rates, top)})

    def _described(
        self, table: "GroupTable", estimates: dict[str, Estimates], facts: dict[str, np.ndarray]
    ) -> list[Fields]:
        """An entry for each group of `table`, with its rates and these further `estimates` and `facts` [groups]."""
        rates = {"rate": table.every.selection, "tpr": table.every.true, "fpr": table.every.odds_false}
        estimates = {name: wilson(each[:, self.shown]) for name, each in rates.items()} | estimates
        selected = table.rows @ self.decided.targets[:, self.shown].astype(np.int64)
        arrays = {"rows": table.rows.sum(axis=1), "selected": selected}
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
    tested, chances = np.arange(len(rates.whole)) != other, np.full(len(rates.whole), np.nan)
    chances[tested] = fisher(rates[tested], rates[other])
    return chances


def tabulate(
    groupings: Sequence[Grouping], decided: Decided, min_group: int | str | None = None
) -> tuple[list[GroupTable], list[str]]:
    """A table for each attribute, then for every pair and for all together; and the reasons for what is missing."""
    minimum, tables = Minimum.of(min_group, len(decided.decisions)), []
    reasons: list[str] = []
    for size in sorted({1, 2, max(len(groupings), 1)}):
        for members in combinations(groupings, size):
            table = GroupTable(members, decided, minimum)
            if size > 1 and len(table.values) > MAX_CELLS:
                name = " × ".join(table.attributes)
                reasons.append(
                    Note("not_tabulated", f"{name}: not tabulated, as it has more than {MAX_CELLS} groups.", ())
                )
                continue
            tables.append(table)
            reasons += undefined_reasons(table) if size == 1 else []
    return tables, reasons


def group_tables(
    groupings: Sequence[Grouping],
    decisions: np.ndarray,
    labels: np.ndarray | None,
    classes: Sequence[str],
    favorable: Favorable,
    min_group: int | str | None = None,
    weights: np.ndarray | None = None,
) -> tuple[list[dict[str, Any]], list[str]]:
    """A record's `groups` from plain arrays [rows], and the reasons for what is missing.

    >>> sex = Grouping("sex", ("F", "M"), np.array([0, 0, 1, 1]))
    >>> group_tables([sex], np.array([1, 0, 1, 1]), None, ("no", "yes"), 1)[0][0]["impact_ratio"]
    0.5
    """
    tables, reasons = tabulate(groupings, Decided(decisions, labels, classes, favorable, weights), min_group)
    if groupings and (labels is None or (labels < 0).all()):
        reasons.insert(0, "EOD and AVOD are undefined: the rows have no labels.")
    return [table.fields for table in tables], reasons


def parity_gaps(counts: np.ndarray, favorable: Favorable) -> Figures:
    """SPD, EOD and AVOD over every group, from `counts` [groups, true class, decided class].

    A last, extra true class holds any rows with no label.
    """
    classes = counts.shape[2]
    cells = np.pad(counts.astype(np.float64), ((0, 0), (0, classes + 1 - counts.shape[1]), (0, 0)))
    return Parity.of(np.stack([cells, cells]), target_matrix(classes, favorable)).gaps()


def target_matrix(classes: int, favorable: Favorable) -> np.ndarray:
    """[classes, targets] of 0 and 1: the favorable classes together, or each class in turn if none is named."""
    return np.eye(classes) if favorable is None else np.isin(np.arange(classes), favorable)[:, None].astype(np.float64)


def _cross(members: Sequence[Grouping], weights: np.ndarray | None) -> tuple[np.ndarray, list[list[str]]]:
    """Each row's combination of groups [rows], or -1; and the names of the combinations that occur."""
    present = [member.codes >= 0 for member in members] + ([] if weights is None else [weights > 0])
    known = np.flatnonzero(np.logical_and.reduce(present))
    cells = np.zeros(len(known), dtype=np.intp)
    for member in members:
        # Renumbering after each attribute keeps the codes small however many attributes there are.
        cells = cells * len(member.names) + member.codes[known]
        cells = (np.cumsum(np.bincount(cells) > 0) - 1)[cells]
    codes, examples = np.full(len(members[0].codes), -1), np.empty(cells.max(initial=-1) + 1, dtype=np.intp)
    codes[known], examples[cells] = cells, known
    return codes, [[member.names[member.codes[row]] for member in members] for row in examples]
