"""What a tree model remembers of its training rows, held against the rows of a table.

Each node keeps its *cover*: how much of the training table reached it. So the trees show when a table's rows take other
paths than those did, because a column is blank, on another scale or in other codes, or writes "missing" as a number.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairbench.data.randomness import stream
from fairbench.models.trees.ensemble import Ensemble

_MOST_ROWS, _MOST_TREES = 1_000, 200
_FEWEST_EXPECTED = 8  # rows; chance empties a side that should hold this many once in 3,000 times
_STARVED = 50  # times fewer rows than in training. Class weights and a new population can account for less.
_LEANS = 0.02  # of the margins' spread


def some_rows(count: int) -> np.ndarray:
    """The positions of enough of `count` rows to compare with the covers."""
    return stream(0, "training rows").permutation(count)[:_MOST_ROWS]


@dataclass(frozen=True)
class Paths:
    """The ways that some rows take through `trees`. `inputs` [rows, inputs] are as `Ensemble.compared` gives them."""

    trees: Ensemble
    inputs: np.ndarray

    @cached_property
    def covers(self) -> np.ndarray:
        """[nodes], as shares of the training table."""
        return np.resize(self.trees.covers / (np.max(self.trees.covers) or 1), len(self.trees.input))

    @cached_property
    def blank(self) -> np.ndarray:
        return np.isnan(self.inputs)

    def splits(self, slots: Any) -> np.ndarray:
        """The nodes that test these inputs."""
        return np.flatnonzero(np.isin(self.trees.input, slots))

    @cached_property
    def counts(self) -> np.ndarray:
        """[nodes]: how many of the rows reach each, in the first trees."""
        count = len(self.trees.input)
        nodes, _ = self.trees.visits(self.inputs, self.trees.roots[:_MOST_TREES], np.zeros(count, bool))
        return np.bincount(nodes, minlength=count)

    def expected(self, nodes: np.ndarray, children: np.ndarray) -> np.ndarray:
        """How many of the rows at `nodes` would go on to `children`, if they divided as the training rows did."""
        return self.counts[nodes] * self.covers[children] / np.maximum(self.covers[nodes], 1e-12)

    def misfit(self, nodes: np.ndarray) -> float:
        """Pearson's statistic for how the rows divide at `nodes`."""
        children = self.trees.children[:, nodes]
        expected = self.expected(nodes, children)
        return float(((self.counts[children] - expected) ** 2 / (expected + 1)).sum())

    def is_starved(self, slot: int, least: float) -> bool:
        """Whether a side of a split on this input held `least` of the training rows or more, and has next to none."""
        nodes, cells = self.splits(slot), self.inputs[:, slot]
        if not self.trees.has_covers:  # as in ONNX, where all that is known is that both sides held some
            left = self.trees.goes_left(nodes[:100, None], cells)
            return len(nodes) > 2 and len(cells) > _STARVED and bool((left == left[:, :1]).all())
        held = self.covers[self.trees.children[:, nodes]]
        held[held < max(least, _FEWEST_EXPECTED / len(cells))] = 0
        large = np.argsort(-held.max(axis=0))[:100]
        distinct, counts = np.unique(cells, return_counts=True)
        left = np.average(self.trees.goes_left(nodes[large, None], distinct), axis=1, weights=counts)
        return bool((np.stack([left, 1 - left]) * _STARVED < held[:, large]).any())

    def known_share(self, slots: list[int], blank_row: int) -> float:
        """The rows that part from a row with a blank at the splits on these inputs, as a share of those expected to."""
        nodes = self.splits(slots)
        with_blank = self.trees.goes_left(nodes, self.inputs[blank_row, self.trees.input[nodes]])
        others = np.where(~with_blank, *self.trees.children[:, nodes])
        # A few rows on either side of the ratio keep it near 1 where there is little to go by.
        return float((self.counts[others].sum() + 2) / (self.expected(nodes, others).sum() + 2))

    def leans_on(self, slot: int) -> bool:
        """Whether other values of this input would move the margins by more than a trifle."""
        cuts = np.quantile(self.trees.threshold[self.splits(slot)], [0, 0.5, 1], method="nearest")
        changed, own = self.inputs.copy(), self.trees.margins(self.inputs)
        for value in (*(cuts - 1e-3), cuts[-1] + abs(cuts[-1]) + 1e-3, np.nan, *self.trees.categories(slot)[:16]):
            changed[:, slot] = value
            if np.abs(self.trees.margins(changed) - own).mean() > _LEANS * own.std(axis=0).mean():
                return True
        return False

    def changes_paths(self, lost: np.ndarray) -> bool:
        """Whether some split sends a missing value another way than the cells that are `lost` [rows, inputs]."""
        nodes = self.splits(np.flatnonzero(lost.any(axis=0)))
        slots = self.trees.input[nodes]
        cells = self.inputs[lost.argmax(axis=0)[slots], slots]
        return bool((self.trees.goes_left(nodes, cells) != self.trees.missing_left[nodes]).any())

    def sets_apart(self, lost: np.ndarray) -> bool:
        """Whether some split parts those cells from all the other values of their input, and from its missing ones."""
        for slot in np.flatnonzero(lost.any(axis=0)):
            cells, nodes = self.inputs[:, slot], self.splits(slot)[:, None]
            others = np.unique(cells[~lost[:, slot] & ~self.blank[:, slot]])
            if len(others):
                rest = others if slot in self.trees.categorical else others[[0, -1]]
                own = self.trees.goes_left(nodes, cells[lost[:, slot]][0])
                if (self.trees.goes_left(nodes, np.append(rest, np.nan)) != own).all(axis=1).any():
                    return True
        return False

    def is_likelier(self, inputs: np.ndarray) -> bool:
        """Whether the same rows, read as these other `inputs`, divide far more as the training rows did."""
        nodes = self.splits(np.flatnonzero((np.isnan(inputs) != self.blank).any(axis=0)))
        return 2 * Paths(self.trees, inputs).misfit(nodes) < self.misfit(nodes) - 10

    def was_filled(self, slot: int) -> bool:
        """Whether an input's blanks fit far better as its median or as a number under all others, such as -999."""
        if not 0.02 < self.blank[:, slot].mean() <= 0.2 or slot in self.trees.categorical:
            return False
        # Trees that learned where this input's missing values go were given some. Only XGBoost's directions show it.
        if self.trees.rounds_sums and self.saw_missing(slot):
            return False
        filled = self.blank & (np.arange(self.trees.inputs) == slot)
        fills = -1e9, np.nanmedian(self.inputs[:, slot])
        return any(self.is_likelier(np.where(filled, fill, self.inputs)) for fill in fills)

    def saw_missing(self, slot: int) -> bool:
        """Whether the splits on this input send missing values both ways, which they learn only from having some."""
        nodes = self.splits(slot)
        return len(set(self.trees.missing_left[nodes[~self.trees.is_set[nodes]]])) == 2
