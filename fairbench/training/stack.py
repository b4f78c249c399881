"""A stack's training and validation rows, and the means to train on them. Trainers take one; a `Task` is one."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from fairbench import progress
from fairbench.data.counterparts import Counterparts
from fairbench.data.encoding import Encoder
from fairbench.data.randomness import stream
from fairbench.models.network import Network, suits_kernel
from fairbench.models.predictor import Predictor, as_tensor
from fairbench.models.settings import Settings
from fairbench.training.populations import Augmented, Population, Populations
from fairbench.training.rows import Batch, Rows, batches, dense, held, zeroed

_ROWS_A_DRAW = 16  # of an augmented table share one draw of counterparts

# A model of two classes, from each training and each validation row's gain [runs, rows]: see `Task.retargeted`.
Learner = Callable[[np.ndarray, np.ndarray], Predictor]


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


@dataclass(frozen=True)
class CodedRows:
    """A task's rows before encoding, on the CPU: one number for each of the table's cells.

    `coded` is [runs, rows, columns], with a category as its position and a missing cell as NaN. `labels`, `weights`
    and `real`, which is False for padding, are [runs, rows].

    Example:
        own_rows = task.training_table.by_run()[0]
    """

    coded: np.ndarray
    labels: np.ndarray
    real: np.ndarray
    weights: np.ndarray

    def by_run(self) -> list[np.ndarray]:
        """Each run's coded rows [rows, columns], without the padding."""
        return [coded[real] for coded, real in zip(self.coded, self.real, strict=True)]


@dataclass(frozen=True)
class Stack:
    """The rows to learn from, for several seeds at once. It is all of a `Task` that knows no particular model."""

    seeds: tuple[int, ...]
    settings: Settings
    device: torch.device
    counterparts: Counterparts
    encoders: tuple[Encoder, ...]
    training: Rows
    validation: Rows
    training_table: CodedRows
    validation_table: CodedRows
    start: Network | None = None  # the saved model that `mitigate` continues from
    ignored: Tensor | None = None  # the inputs that `without` has zeroed

    @property
    def classes(self) -> int:
        """How many values the label has. Labels are numbered from 0."""
        return len(self.counterparts.schema.classes)

    @property
    def inputs(self) -> int:
        """How many numbers a row encodes to. A category of more than two values takes one for each."""
        return self.encoders[0].width

    @property
    def group_counts(self) -> list[int]:
        """How many groups each attribute has. `groups` numbers them from 0."""
        return [len(attribute.group_names) for attribute in self.counterparts.attributes]

    @property
    def sensitive_slots(self) -> np.ndarray:
        """The positions of the inputs that encode the sensitive attributes."""
        return self.encoders[0].slots(self.counterparts.positions)

    @property
    def populations(self) -> Populations:
        """The ways to choose the counterparts to train on."""
        coded = self.training_table.coded
        return Populations(self.counterparts, self.encoders, coded, self.generators, self.device, self.ignored)

    def groups(self) -> np.ndarray:
        """Each training row's group [runs, rows, attributes]; -1 where it is unknown, and for padding."""
        table = self.training_table
        return np.where(table.real[:, :, None], list(map(self.groups_of, table.coded)), -1)

    def groups_of(self, coded: np.ndarray) -> np.ndarray:
        """The groups [rows, attributes] of any `coded` rows [rows, columns]."""
        attributes = zip(self.counterparts.attributes, self.counterparts.positions, strict=True)
        return np.stack([attribute.group(coded[:, position]) for attribute, position in attributes], axis=1)

    def first_rows(self, count: int) -> Tensor:
        """`training.features[:, :count]` on the CPU, without the memory that the other rows take as one-hot."""
        return dense(held(self.training)[:, :count]).cpu()

    def generators(self, purpose: str) -> list[np.random.Generator]:
        """A fresh random stream for each run. Draw on the CPU, and move the result with `tensor`."""
        return [stream(seed, purpose) for seed in self.seeds]

    def tensor(self, array: np.ndarray) -> Tensor:
        """`array` on the device, with floats as float32. The copy does not wait for the device's work."""
        return as_tensor(array.astype(np.float32) if array.dtype == np.float64 else array, self.device)

    def new_model(self) -> Network:
        """Fresh weights, from the same draw for every method; or a copy of the model to continue from."""
        if self.start:
            model = self.start.to(self.device)
        else:
            widths = (self.inputs, *self.settings.hidden, self.classes)
            sample = dense(held(self.training)[:, :: 1 + self.training.labels.shape[1] // 1024]).contiguous()
            model = Network.glorot(widths, self.generators("weights"), self.device).wake(sample)
        return model if self.ignored is None else model.ignoring(self.ignored)

    def train(self, model: Trainable, objective: Objective, steps: int | None = None, **settings: Any) -> None:
        """Minimise `objective(model, batch)` in place, for the settings' epochs or else for exactly `steps` steps.

        This is the one training loop, and in it no run can affect another. Keywords override the task's settings.
        """
        chosen = replace(self.settings, **settings)
        steps = steps or chosen.epochs * math.ceil((self.training.labels.shape[1] - 1) / chosen.batch_size)
        adam = Adam(model.flat) if chosen.optimizer == "adam" else None
        gradient_of = getattr(objective, "gradient", partial(autograd_gradient, objective))
        constrain = getattr(model, "constrain", None)
        shuffled = batches(self.training, chosen.batch_size, self.generators("batches"))
        with progress.bar("Training", steps) as advance, flushing_denormals():
            for step in range(steps):
                gradient, rate = gradient_of(model, next(shuffled)), learning_rate(chosen, step, steps)
                if chosen.weight_decay:
                    model.flat.mul_(1 - rate * chosen.weight_decay)
                if adam:
                    adam.step(gradient, rate)
                else:
                    model.flat.sub_(gradient, alpha=rate)
                if constrain:
                    constrain()
                advance(1)

    def augmented(self, population: Population) -> Augmented:
        """`population` for every training row at once. It takes `population.size` times the rows' memory."""
        parts = []
        for batch in batches(self.training, _ROWS_A_DRAW, self.generators("copies"), epochs=1):
            blocks = population.blocks(batch)
            features = torch.cat([block.features() for block in blocks], dim=2)
            distances = torch.cat([block.distances(batch.features) for block in blocks], dim=2)
            parts.append((features, distances, batch.labels, self.training.weights.gather(1, batch.rows), batch.rows))
        return Augmented(*(torch.cat(each, dim=1) for each in zip(*parts, strict=True)))

    def mapped(self, transform: Callable[[Tensor], Tensor]) -> Self:
        """This task with `transform` applied to the features of its rows."""
        training, validation = (
            replace(rows, features=transform(rows.features)) for rows in (self.training, self.validation)
        )
        return replace(self, training=training, validation=validation)

    def weighted(self, weights: np.ndarray) -> Self:
        """This task with the training rows' weights multiplied by `weights` [runs, rows]."""
        rows = self.training
        return replace(self, training=Rows(held(rows), rows.labels, rows.weights * self.tensor(weights)))

    def retargeted(self, training: np.ndarray, validation: np.ndarray) -> Self:
        """This task with each row's label and weight set by its *gain* [runs, rows] from deciding the second class.

        A positive gain makes that the label, and a negative one the first class. Its size multiplies the row's weight.
        """
        first, second = (
            Rows(held(rows), self.tensor((gains > 0).astype(np.int64)), rows.weights * self.tensor(np.abs(gains)))
            for rows, gains in ((self.training, training), (self.validation, validation))
        )
        return replace(self, training=first, validation=second)

    def without_sensitive(self) -> Self:
        """This task with the sensitive inputs at zero. Their weights start at zero and get no gradient."""
        return self.without(self.sensitive_slots)

    def without(self, inputs: np.ndarray) -> Self:
        """This task with these inputs at zero, besides those that it ignores already."""
        slots = self.tensor(inputs) if self.ignored is None else torch.cat([self.ignored, self.tensor(inputs)])
        training, validation = (
            replace(rows, features=zeroed(held(rows), slots)) for rows in (self.training, self.validation)
        )
        return replace(self, training=training, validation=validation, ignored=slots)

    def only(self, run: int) -> Self:
        """One run of this task, as a stack of one. It shares a task's warnings and curves."""
        own = slice(run, run + 1)
        parts: Any = {
            name: type(rows)(*(each[own] for each in vars(rows).values()))
            for name, rows in vars(self).items()
            if isinstance(rows, Rows | CodedRows)
        }
        return replace(self, seeds=self.seeds[own], encoders=self.encoders[own], **parts)


class Adam:
    """Adam on one tensor, in place. `torch.optim` takes over a second to import, which a shell loop pays every seed.

    Example:
        adam = Adam(moves)
        adam.step(gradient, rate=0.1)  # a negative rate climbs
    """

    def __init__(self, values: Tensor) -> None:
        self.values, self.steps = values, 0
        self.mean, self.square = torch.zeros_like(values), torch.zeros_like(values)
        self._arrays = None
        if suits_kernel(values) and type(values) is Tensor and values.is_contiguous() and not values.requires_grad:
            self._arrays = [each.numpy().reshape(-1) for each in (values, self.mean, self.square)]

    def step(self, gradient: Tensor, rate: float) -> None:
        self.steps += 1
        if self._arrays and gradient.shape == self.values.shape and gradient.dtype == self.values.dtype:
            from fairbench.models.kernel.adam import adam_step

            values, mean, square = self._arrays
            adam_step(values, gradient.numpy(force=True).ravel(), mean, square, self.steps, float(rate))
            return
        self.mean.lerp_(gradient, 0.1)
        self.square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        correction = math.sqrt(1 - 0.999**self.steps)
        spread = self.square.sqrt().add_(1e-8 * correction)
        self.values.addcdiv_(self.mean, spread, value=-rate * correction / (1 - 0.9**self.steps))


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


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Dead units decay into denormal floats, on which some processors are a hundred times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
