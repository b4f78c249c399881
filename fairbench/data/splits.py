"""Each seed's training, validation and test rows."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.data.randomness import stream
from fairbench.errors import InputError


@dataclass(frozen=True)
class Split:
    """Row positions. `capacity` bounds the training rows of every seed, so stacked runs pad to the same length."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    capacity: int
    held_out: bool = True  # if not, the validation rows are training rows too

    @property
    def sizes(self) -> dict[str, int]:
        validation = len(self.validation) if self.held_out else 0
        return {"train": len(self.training), "validation": validation, "test": len(self.test)}


def split_rows(
    labels: np.ndarray, seed: int, fixed_test: int = 0, units: np.ndarray | None = None, train_on_all: bool = False
) -> Split:
    """A stratified 70/10/20 split. With `fixed_test`, that many last rows are the test set and the rest split 7 to 1.

    Rows with the same value in `units` stay together, stratified by the label of their first row.
    """
    count = len(labels) - fixed_test
    test_size = 0 if fixed_test else math.ceil(count / 5)
    validation_size = max(1, round(count / (8 if fixed_test else 10)))
    capacity = count - test_size - validation_size
    owners = np.arange(count) if units is None else units[:count]
    _, first, owners, sizes = np.unique(owners, return_index=True, return_inverse=True, return_counts=True)
    order = _interleave(labels[first], stream(seed, "split"))
    ends = np.empty(len(order), dtype=np.int64)
    ends[order] = np.cumsum(sizes[order])
    parts = np.searchsorted([capacity, capacity + validation_size], ends[owners])
    training, validation, test = (np.flatnonzero(parts == part) for part in range(3))
    if fixed_test:
        test = np.arange(count, len(labels))
    if not (len(training) and len(validation) and len(test)):
        raise InputError("The column named by 'split_by' has too few distinct values to split the rows three ways.")
    if train_on_all:
        return Split(np.union1d(training, validation), validation, test, capacity + validation_size, held_out=False)
    return Split(training, validation, test, capacity)


def _interleave(labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A random order in which every stretch holds each class in proportion."""
    shuffled = generator.permutation(len(labels))
    classes = pd.Series(shuffled).groupby(labels[shuffled])
    progress = (classes.cumcount() + 0.5) / classes.transform("size")
    return shuffled[np.argsort(progress, kind="stable")]
