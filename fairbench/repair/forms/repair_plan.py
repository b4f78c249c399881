"""What a repair does to a model: which columns it averages out, and which trees it adds.

To average a column out, each row is scored with some *stand-ins'* values in place of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairbench.models.interface import Sample
from fairbench.models.trees.ensemble import Ensemble
from fairbench.repair.forms.nodes import Forest, Node, trees_of

MOST_STAND_INS = 16


@dataclass(frozen=True)
class StandIns:
    """Coded `values` [stand-ins, columns] for the columns at `positions`, and the `shares` in which they count."""

    positions: tuple[int, ...]
    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, coded: np.ndarray, positions: Sequence[int], weights: np.ndarray) -> Self:
        """Each combination that occurs in `coded` [rows, columns] with its share; if many, an even sample."""
        cells = np.nan_to_num(coded[:, list(positions)], nan=np.inf)
        values, which = np.unique(cells, axis=0, return_inverse=True)
        shares = np.bincount(which.ravel(), weights) / weights.sum()
        if len(values) > MOST_STAND_INS:
            marks = (np.arange(MOST_STAND_INS) + 0.5) / MOST_STAND_INS
            chosen, counts = np.unique(np.searchsorted(np.cumsum(shares), marks), return_counts=True)
            values, shares = values[chosen], counts / MOST_STAND_INS
        return cls(tuple(positions), np.where(np.isinf(values), np.nan, values), shares)

    def times(self, share: float) -> Self:
        return replace(self, shares=self.shares * share)

    def logits(self, logits_of: Callable[[Sample], np.ndarray], sample: Sample) -> np.ndarray:
        """Σ share × log-odds, [rows, classes]."""
        changes = [dict(zip(self.positions, values, strict=True)) for values in self.values]
        parts = (share * logits_of(sample.changed(each)) for share, each in zip(self.shares, changes, strict=True))
        return np.asarray(sum(parts))


# The model as it is.
ITSELF = StandIns((), np.zeros((1, 0)), np.ones(1))


@dataclass(frozen=True)
class Plan:
    """The new log-odds are the sum of the `parts`' averages of the old, plus `trees` for each `favorable` class."""

    parts: tuple[StandIns, ...]
    trees: list[Node]
    favorable: np.ndarray  # [classes]

    @property
    def averages(self) -> bool:
        return any(part.positions for part in self.parts)

    def forest(self, classes: Sequence[int], outputs: int) -> Forest:
        """Its trees for a model whose outputs score `classes`. One output is the second class's lead."""
        if outputs == 1:
            return [[tree.mapped(1 if self.favorable[classes[1]] else -1) for tree in self.trees]]
        return [self.trees if self.favorable[each] else [] for each in classes]

    def ensemble(self, inputs: int) -> Ensemble:
        """Its trees, with one output for each class."""
        forest = [self.trees if favorable and self.trees else [Node()] for favorable in self.favorable]
        return Ensemble.of(trees_of(forest), np.zeros(len(forest)), "softmax", inputs, rounds_inputs=True)
