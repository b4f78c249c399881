"""What `Stack.train` loops over: batches, gradients and steps, each for every seed of a stack at once."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from fairbench.models.network import suits_kernel
from fairbench.models.settings import Settings
from fairbench.training.packing import held, picker, unpacking


@unpacking("features")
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


class Trainable(Protocol):
    """What `task.train` can train: anything whose parameters are all in `flat` [runs, size], as `Parameters` has.

    Example:
        task.train(SimpleNamespace(flat=weights), lambda model, batch: batch.mean(losses(model.flat, batch)))
    """

    @property
    def flat(self) -> Tensor: ...


# An objective returns one loss a run. It may also have `gradient(model, batch)`, which then replaces autograd, and a
# model may have `constrain()`, which runs after each step.
Objective = Callable[[Any, Batch], Tensor]


class Adam:
    """Adam on one tensor, in place. `torch.optim` takes over a second to import, which a shell loop pays every seed.

    Example:
        adam = Adam(moves)
        adam.step(gradient, rate=0.1)  # a negative rate climbs
    """

    def __init__(self, values: Tensor) -> None:
        self.values, self.steps = values, 0
        self.mean, self.square = torch.zeros_like(values), torch.zeros_like(values)
        self._spread = torch.empty_like(values)
        self._arrays = None
        if suits_kernel(values) and type(values) is Tensor and values.is_contiguous() and not values.requires_grad:
            self._arrays = [each.numpy().reshape(-1) for each in (values, self.mean, self.square)]

    def step(self, gradient: Tensor, rate: float) -> None:
        self.steps += 1
        correction = math.sqrt(1 - 0.999**self.steps)
        length, epsilon = rate * correction / (1 - 0.9**self.steps), 1e-8 * correction
        if self._arrays and gradient.shape == self.values.shape and gradient.dtype == self.values.dtype:
            from fairbench.models.kernel.training import adam_step

            values, mean, square = self._arrays
            adam_step(values, gradient.detach().numpy().ravel(), mean, square, length, epsilon)
            return
        self.mean.lerp_(gradient, 0.1)
        self.square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        torch.sqrt(self.square, out=self._spread).add_(epsilon)
        self.values.addcdiv_(self.mean, self._spread, value=-length)


def batches(
    rows: Rows, size: int, generators: Sequence[np.random.Generator], epochs: int = sys.maxsize
) -> Iterator[Batch]:
    """Shuffled batches. Each epoch sends one array of positions to the device, and nothing comes back."""
    runs, stored = rows.labels.shape
    steps = math.ceil((stored - 1) / size)
    pick = picker(held(rows))
    for _ in range(epochs):
        order = np.full((runs, steps * size), stored - 1)
        order[:, : stored - 1] = [generator.permutation(stored - 1) for generator in generators]
        shuffled = torch.from_numpy(order).to(rows.labels.device)
        positions, labels, weights = (
            each.view(runs, steps, size).transpose(0, 1).contiguous()
            for each in (shuffled, rows.labels.gather(1, shuffled), rows.weights.gather(1, shuffled))
        )
        weights /= (weights > 0).sum(2, keepdim=True).clamp(min=1)
        yield from map(Batch, map(pick, positions), labels, weights, positions)


def autograd_gradient(objective: Objective, model: Trainable, batch: Batch) -> Tensor:
    """The gradient [runs, size] of each run's own loss: summed, since a mean would shrink it with the stack."""
    model.flat.requires_grad_(True)
    try:
        with torch.enable_grad():
            return torch.autograd.grad(objective(model, batch).sum(), model.flat)[0]
    finally:
        model.flat.requires_grad_(False)


def learning_rate(settings: Settings, step: int, steps: int) -> float:
    """The rate that the schedule gives at `step` of `steps`."""
    return settings.learning_rate * ((1 + math.cos(math.pi * step / steps)) / 2 if settings.schedule == "cosine" else 1)
