"""What a repair does to a model: which columns it averages out, and which trees it adds.

To average a column out, each row is scored with some *stand-ins'* values in place of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairbench.models.interface import Sample
from fairbench.repair.forms.nodes import Node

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

    def rows(self, sample: Sample) -> Sample:
        """The first row of `sample`, once with each stand-in's values."""
        copies = sample.take(np.zeros(len(self.shares), dtype=np.intp))
        return copies.changed(dict(zip(self.positions, self.values.T, strict=True)))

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
