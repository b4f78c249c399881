"""Each seed's training, validation and test rows."""

import math
from dataclasses import dataclass

import numpy as np

from fairbench.data.randomness import stream
from fairbench.errors import InputError
from fairbench.notes import Note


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
        return {"train": len(self.training), "validation": len(self.validation) * self.held_out, "test": len(self.test)}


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


def overlap_warnings(coded: np.ndarray, fixed_test: int, units: np.ndarray | None) -> list[Note]:
    """What makes a fixed test set, the last rows of `coded`, no test of unseen people."""
    own = len(coded) - fixed_test
    if np.array_equal(coded[:own], coded[own:], equal_nan=True):
        text = "The test data is the training table itself, so every score is inflated. Leave out --test-data."
        return [Note("test_is_training", text)]
    if units is not None and (shared := np.isin(units[own:], units[:own]).sum()):
        text = f"{shared:,} test rows share their --split-by value with the training table, which inflates scores."
        return [Note("shared_units", text)]
    return []


def _interleave(labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A random order in which every stretch holds each class in proportion."""
    shuffled = generator.permutation(len(labels))
    progress = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[shuffled] == label)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    return shuffled[np.argsort(progress, kind="stable")]
