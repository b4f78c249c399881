"""Encoded rows and their batches, which keep each category as one code until something asks for the one-hot tensor.

On the CPU, the features of `Rows`, a `Batch` and a `Block` start out packed. The kernel reads them so. To any other
code they are ordinary tensors, which are built on first use and from then on replace the codes.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairbench.data.encoding import Encoder, Packed
from fairbench.models.predictor import as_tensor

Features = Any  # a `Packed`, or the tensor [..., inputs] that it stands for


class Picked(Packed):
    """The rows `picks` [runs, rows] of a `table` of cells [stored rows, columns], which are copied out only on use."""

    def __init__(self, table: np.ndarray, edges: np.ndarray, picks: np.ndarray) -> None:
        self.table, self.picks, vars(self)["edges"] = table, picks, edges

    @cached_property
    def cells(self) -> np.ndarray:
        return self.table.take(self.picks, axis=0)


def unpack_on_use(kind: type, name: str, unpack: Callable[[Any, Features], Tensor]) -> None:
    """Let a dataclass's field `name` be given packed, and read as the tensor that `unpack(holder, given)` makes."""

    def read(holder: object) -> Tensor:
        vars(holder)[name] = features = unpack(holder, vars(holder)[name])
        return features

    setattr(kind, name, property(read, lambda holder, features: vars(holder).update({name: features})))


@dataclass(frozen=True)
class Rows:
    """Encoded rows, as a model takes them. `features` is [runs, rows, inputs]; `labels` and `weights` [runs, rows].

    The weights are those of --weights, scaled to a mean of 1, or else all 1. Runs are padded to one length with rows
    of weight 0. The last row of every run is padding, and short batches are filled with it.

    Example:
        right = model(task.validation.features).argmax(2) == task.validation.labels
        accuracy = (right * task.validation.weights).sum(1) / task.validation.weights.sum(1)
    """

    features: Tensor
    labels: Tensor
    weights: Tensor


unpack_on_use(Rows, "features", lambda rows, features: dense(features))


@dataclass(frozen=True)
class Batch(Rows):
    """The rows of one training step, which an objective turns into a loss.

    `features` is [runs, rows, inputs]. `labels`, `weights` and `rows`, the positions in `task.training`, are [runs,
    rows]. Some rows are padding, so reduce losses with `mean`, which also applies the rows' weights. A batch from a
    `Run` is one seed's: it has no `runs` and no padding.

    Example:
        loss = batch.mean(cross_entropy(model(batch.features).mT, batch.labels, reduction="none"))
    """

    rows: Tensor

    def mean(self, losses: Tensor) -> Tensor:
        """The weighted mean [runs] of a loss for each row [runs, rows]."""
        return (losses * self.weights).sum(-1)


def batches(
    rows: Rows, size: int, generators: Sequence[np.random.Generator], epochs: int = sys.maxsize
) -> Iterator[Batch]:
    """Shuffled batches. Each epoch sends one array of positions to the device, and nothing comes back."""
    runs, stored = rows.labels.shape
    steps = math.ceil((stored - 1) / size)
    pick = picker(held(rows))
    for _ in range(epochs):
        order = np.full((runs, steps * size), stored - 1)
        for own, generator in zip(order, generators, strict=True):
            own[: stored - 1] = generator.permutation(stored - 1)
        drawn = as_tensor(order, rows.labels.device)
        labels, weights, positions = (
            each.view(runs, steps, size).transpose(0, 1).contiguous()
            for each in (rows.labels.gather(1, drawn), rows.weights.gather(1, drawn), drawn)
        )
        weights /= (weights > 0).sum(2, keepdim=True).clamp(min=1)
        yield from map(Batch, map(pick, positions), labels, weights, positions)


def held(holder: object, name: str = "features") -> Features:
    """That field as it is, without unpacking it."""
    return vars(holder)[name]


def dense(features: Features) -> Tensor:
    return torch.from_numpy(features.unpack()) if isinstance(features, Packed) else features


def encoded(
    encoders: Sequence[Encoder], coded: Sequence[np.ndarray] | np.ndarray, columns: Sequence[int], device: torch.device
) -> Features:
    """Each run's `coded` cells [rows, columns] as its model's inputs, [runs, rows, slots]."""
    runs = [encoder.pack(each, columns) for encoder, each in zip(encoders, coded, strict=True)]
    packed = Packed(np.stack([run.cells for run in runs]), runs[0].edges)
    return packed if device.type == "cpu" else dense(packed).to(device, non_blocking=True)


def zeroed(features: Features, slots: Tensor) -> Features:
    """A copy with these inputs at zero. It stays packed if they are whole columns."""
    if isinstance(features, Packed):
        counts = np.add.reduceat(np.isin(np.arange(features.edges[-1]), slots), features.edges[:-1], dtype=int)
        if not (counts % np.diff(features.edges)).any():
            return Packed(np.where(counts, 0, features.cells), features.edges)
    return dense(features).index_fill(-1, slots, 0)


def picker(features: Features) -> Callable[[Tensor], Features]:
    """What picks each run's rows at some positions [runs, count] out of `features` [runs, rows, inputs]."""
    if isinstance(features, Packed):
        runs, rows, columns = features.cells.shape
        cells, starts = features.cells.reshape(-1, columns), rows * np.arange(runs)[:, None]
        return lambda places: Picked(cells, features.edges, starts + places.numpy())
    inputs, firsts = features.flatten(0, 1), features.shape[1] * torch.arange(len(features), device=features.device)
    return lambda places: inputs.index_select(0, (firsts[:, None] + places).flatten()).unflatten(0, places.shape)


def picked_alike(*several: Features) -> Iterator[Picked]:
    """Features of the same inputs, with the same columns. A tensor's inputs are each a column of numbers."""
    if not all(isinstance(each, Packed) for each in several):
        several = tuple(Packed.of_numbers(dense(each).contiguous().numpy()) for each in several)
    for each in several:
        if not isinstance(each, Picked):
            runs, rows, columns = each.cells.shape
            each = Picked(each.cells.reshape(-1, columns), each.edges, np.arange(runs * rows).reshape(runs, rows))
        yield each
