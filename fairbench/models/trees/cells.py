"""The cells into which an ensemble's splits cut the sensitive values.

Within a cell every split goes one way, so one value speaks for it. A set of cells along an axis is written as its
*toggles*: the cells at which it starts and stops, so that (0, 3, 7) is cells 0 to 2, and 7 onwards.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from fairbench.models.interface import Classifier, Sample, blocks
from fairbench.models.trees.bisection import first_change
from fairbench.models.trees.ensemble import LEAF, NEARLY_ZERO, Ensemble
from fairbench.models.trees.rule import UNSURE, Rule, verdict

Toggles = tuple[int, ...]
_TESTS_AT_ONCE, _TIES_AT_ONCE = 1 << 22, 1 << 16
_PROBABILITY_ROUNDING = 1e-6  # several times what a sigmoid or a softmax in float32 can be off by


@dataclass(frozen=True)
class Axis:
    """Some columns that vary together: those at `positions` take each line of the coded `values` [values, positions].

    The ensemble's inputs `slots` then take each line of `table` [values, slots].
    """

    positions: list[int]
    values: np.ndarray
    slots: np.ndarray
    table: np.ndarray


class Grid:
    """The product of some axes' cells, and what an ensemble decides in them.

    `cell_of[axis]` is each value's cell, and `firsts[axis]` each cell's first value. `axis_of` [inputs] is -1 for an
    input that no axis feeds. For each split on any other, `lefts` has the cells that it sends left.

    `order` has the class position of each of the ensemble's classes. `judge` is the model itself, whose `threshold` is
    the decision rule. It settles the near ties, which rounding could move.
    """

    def __init__(self, ensemble: Ensemble, axes: Sequence[Axis], order: tuple[int, ...], judge: Classifier) -> None:
        self.ensemble, self.axes, self.order, self.judge = ensemble, axes, order, judge
        self.axis_of = np.full(ensemble.inputs + 1, -1)  # the last is a leaf's
        self.lefts: list[Toggles] = [()] * (ensemble.split_of.max(initial=0) + 1)
        self.firsts, self.cell_of = [], []
        for number, axis in enumerate(axes):
            self.axis_of[axis.slots] = number
            nodes = np.flatnonzero(self.axis_of[ensemble.input] == number)
            splits, distinct = np.unique(ensemble.split_of[nodes], return_index=True)
            toggles = self._toggles(nodes[distinct], axis)
            firsts = np.unique(np.concatenate([[0], *toggles]))
            for split, places in zip(splits, toggles, strict=True):
                self.lefts[split] = tuple(firsts.searchsorted(places).tolist())
            self.firsts.append(firsts)
            self.cell_of.append(np.searchsorted(firsts, np.arange(len(axis.table)), side="right") - 1)
        self.shape = tuple(map(len, self.firsts))
        self.size = math.prod(self.shape)
        self._axes = self.axis_of[ensemble.input]  # [nodes]

    def _toggles(self, nodes: np.ndarray, axis: Axis) -> list[np.ndarray]:
        """For each of `nodes`, the values at which it changes side, starting from the right."""
        table, columns = self.ensemble.compared(axis.table), axis.slots.searchsorted(self.ensemble.input[nodes])
        found = []
        for part in blocks(len(nodes), _TESTS_AT_ONCE // len(table)):
            sides = self.ensemble.goes_left(nodes[part, None], table.T[columns[part]])
            found += [changed.nonzero()[0] for changed in np.diff(sides, prepend=False)]
        return found

    def changes(self, cells: np.ndarray) -> dict[int, np.ndarray]:
        """The coded values that stand for `cells` [rows, axes]."""
        changes: dict[int, np.ndarray] = {}
        for axis, firsts, chosen in zip(self.axes, self.firsts, cells.T, strict=True):
            changes.update(zip(axis.positions, axis.values[firsts[chosen]].T, strict=True))
        return changes

    def coordinates(self, cells: np.ndarray) -> np.ndarray:
        """Places in the list of all cells, as a cell on each axis [cells, axes]."""
        return np.stack(np.unravel_index(cells, (1, *self.shape)), axis=1)[:, 1:]

    def judged(self, sample: Sample, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The judge's decision for each of `rows` in its line of `cells` [rows, axes]."""
        decisions = np.empty(len(rows), dtype=np.int8)
        for part in blocks(len(rows), _TIES_AT_ONCE):
            decisions[part] = self.judge.decide(sample.take(rows[part]).changed(self.changes(cells[part])))
        return decisions

    def decisions(self, sample: Sample, inputs: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The class [cells, rows] of each row of `sample`, with its `inputs`, in some of the `cells`.

        One walk of each tree gives them all. A leaf adds its value at the corners of its region in a difference array,
        whose running sum along each axis is every cell's margin.
        """
        base, verdicts = self.ensemble.base, []
        wanted, which = np.unique(cells, return_inverse=True)
        for sums in self.ensemble.sums(
            inputs, self._axes >= 0, self._additions(), np.kron(base, np.eye(1, self.size)[0])
        ):
            margins = sums.reshape(len(base), *self.shape, -1)
            for axis in range(len(self.shape)):
                # This is many times faster than `cumsum`, which takes one row at a time.
                for before, after in pairwise(np.moveaxis(margins, axis + 1, 0)):
                    after += before
            verdicts.append(verdict(margins, margins, self.rule).reshape(self.size, -1)[wanted])
        return self.settled(sample, np.hstack(verdicts), wanted)[which]

    def settled(self, sample: Sample, verdicts: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The classes for `verdicts` [cells, rows]. The judge decides where they are unsure."""
        places, rows = np.divmod(np.flatnonzero(verdicts == UNSURE), len(sample))
        order = np.array(self.order, dtype=np.int8)
        decisions = verdicts if (order == np.arange(len(order))).all() else order[verdicts]
        decisions[places, rows] = self.judged(sample, rows, self.coordinates(cells[places]))
        return decisions

    @cached_property
    def rule(self) -> Rule:
        """The judge's threshold. What rounding could move is left to the judge."""
        trees, threshold = self.ensemble, self.judge.threshold
        chosen, value = (self.order.index(threshold.position), threshold.value) if threshold else (-1, 0.5)
        if len(trees.base) == 1:
            chosen, value = 0, 1 - value if chosen == 0 else value
        cuts = value + _PROBABILITY_ROUNDING * np.array([-1, 1])
        if trees.link != "identity":
            cuts = logit(cuts.clip(0, 1))
        below, above = (np.inf, np.inf) if chosen < 0 else cuts
        is_softmax = trees.link == "softmax" and len(trees.base) > 1 and chosen >= 0
        return Rule(chosen, below, above, trees.rounding + _PROBABILITY_ROUNDING, is_softmax)

    def regions(self) -> tuple[list[tuple[Toggles, ...]], np.ndarray]:
        """The distinct *regions*, and each node's [nodes]: the cells along each axis that can reach it in some row."""
        trees = self.ensemble
        regions: list[tuple[Toggles, ...]] = [((0,),) * len(self.shape)]
        numbers = {regions[0]: 0}

        @cache
        def parted(region: int, split: int, axis: int) -> list[int]:
            whole, found = regions[region], []
            for cells in _parted(whole[axis], self.lefts[split]):
                part = (*whole[:axis], cells, *whole[axis + 1 :])
                if numbers.setdefault(part, len(regions)) == len(regions):
                    regions.append(part)
                found.append(numbers[part])
            return found

        region_of, level = np.zeros(len(trees.input), dtype=np.int64), trees.roots
        while len(level):
            level = level[trees.input[level] != LEAF]
            varied, children = self._axes[level] >= 0, trees.children.T[level]
            region_of[children] = region_of[level, None]
            if varied.any():
                questions = (each[level[varied]].tolist() for each in (region_of, trees.split_of, self._axes))
                region_of[children[varied]] = list(map(parted, *questions))
            level = children.ravel()
        return regions, region_of

    def _additions(self) -> csr_array:
        """[nodes, outputs × cells]: each leaf's values, at the corners and with the signs whose running sum is 1 in its
        region."""
        regions, region_of = self.regions()
        values = self.ensemble.additions.tocoo()
        nodes, places, amounts = values.row, values.col, values.data
        for axis, size in enumerate(self.shape):
            starts, toggles = end_to_end([region[axis] for region in regions])
            signs = (-1) ** (np.arange(len(toggles)) - np.repeat(starts[:-1], np.diff(starts)))
            corners = csr_array((signs, toggles, starts), (len(regions), size))[region_of[nodes]].tocoo()
            nodes, amounts = nodes[corners.row], amounts[corners.row] * corners.data
            places = places[corners.row] * size + corners.col
        return csr_array((amounts, (nodes, places)), (len(region_of), values.shape[1] * self.size))


def _parted(cells: Toggles, left: Toggles) -> tuple[Toggles, Toggles]:
    """Those of `cells` that are in `left`, and the others."""
    # What two sets share starts or stops where one of them toggles inside the other.
    own = {cell for cell in cells if bisect_right(left, cell) % 2}
    shared = own ^ {cell for cell in left if bisect_left(cells, cell) % 2}
    return tuple(sorted(shared)), tuple(sorted(shared ^ set(cells)))


def end_to_end(lists: Sequence[Toggles]) -> tuple[np.ndarray, np.ndarray]:
    """Where each list starts [lists + 1], and all of their items."""
    return np.cumsum([0, *map(len, lists)]), np.array([item for each in lists for item in each], dtype=np.int64)


def interval_values(ensemble: Ensemble, axis_of: Callable[[np.ndarray], Axis], low: float, high: float) -> np.ndarray:
    """One value from each cell of the interval from `low` to `high`.

    `axis_of` gives the inputs for some values, each of which must only rise or only fall. The cells' edges are found by
    bisection through that function itself, down to neighbouring floats, so a scaler's rounding is exact.
    """
    ends = axis_of(np.array([low, high]))
    found = [limits_of(ensemble, slot) for slot in ends.slots]
    columns, limits = np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate([[], *found])
    at_low, at_high = ensemble.rounded(ends.table)[:, columns] <= limits
    columns, limits, at_low = (each[at_low != at_high] for each in (columns, limits, at_low))

    def as_at_low(values: np.ndarray) -> np.ndarray:
        return (ensemble.rounded(axis_of(values).table)[np.arange(len(limits)), columns] <= limits) == at_low

    edges = np.unique(first_change(as_at_low, low, high, len(limits)))
    return _simplest(np.append(low, edges), np.append(np.nextafter(edges, -np.inf), high))


def limits_of(ensemble: Ensemble, slot: int) -> np.ndarray:
    """Every t such that some split can tell an input of t from the next float up."""
    nodes, codes = ensemble.input == slot, ensemble.categories(slot)
    zero = NEARLY_ZERO if ensemble.zero_missing[nodes].any() else np.nan
    starts = np.concatenate([codes, codes + 1, [-zero, ensemble.missing]])
    limits = np.concatenate([ensemble.threshold[nodes], np.nextafter(starts, -np.inf), [zero, ensemble.missing]])
    return np.unique(limits[~np.isnan(limits)])


def _simplest(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """A number with few digits near the middle of each interval, so that a counterexample is easy to read and type."""
    middles = np.clip(lows / 2 + highs / 2, lows, highs)
    values, reach = middles.copy(), highs / 4 - lows / 4
    for digits in range(15, -10, -1):
        short = np.round(middles, digits) + 0.0
        values = np.where((np.abs(short - middles) <= reach) & (lows <= short) & (short <= highs), short, values)
    return values
