"""The similar individuals that a batch trains with, as encoded tensors that are never multiplied out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.encoding import Encoder, Packed
from fairbench.models.predictor import as_tensor
from fairbench.training.rows import Batch, Features, Rows, dense, encoded, held, picker, unpack_on_use, zeroed

_STEPS_DRAWN_AT_ONCE = 32


@dataclass(frozen=True)
class Constraint:
    """What training asks of a row's counterparts, beyond predicting the row's label for each of them.

    `multiplier_rate` (η) and `lipschitz` (K) are those of Siamese fairness: a counterpart whose error exceeds K times
    its distance from the row gains weight, at the rate η. `gap_weight` is the price of the variance of the scores
    among a row's counterparts. The default asks nothing more, which is plain augmentation.

    Example:
        task.fit_classifier(task.populations.up_to(8), Constraint(gap_weight=1.0))
    """

    multiplier_rate: float = 0.0
    lipschitz: float = 1.0
    gap_weight: float = 0.0


@dataclass(frozen=True)
class Block:
    """Some counterparts of each row of a batch, as a part that belongs to the row and a part that all rows share.

    Counterpart j of a row is the row's `base` [runs, rows, inputs] with `shifts[:, j]` written into the inputs
    `slots`, where `base` is zero. `shifts` is [runs, counterparts, slots].

    Example:
        (block,) = task.populations.up_to(8).blocks(batch)
        scores = model.counterpart_scores(block.base, block.shifts, block.slots)
    """

    base: Tensor
    shifts: Tensor
    slots: Tensor

    def features(self) -> Tensor:
        """The pairs themselves, [runs, rows, counterparts, features]."""
        features = self.base[:, :, None].repeat(1, 1, self.shifts.shape[1], 1)
        features[..., self.slots] = self.shifts[:, None]
        return features

    def distances(self, features: Tensor) -> Tensor:
        """d [runs, rows, counterparts]: the mean absolute difference between rows' `features` and each counterpart."""
        elsewhere = (features - self.base).abs().index_fill(2, self.slots, 0).sum(2, keepdim=True)
        within = (features[:, :, None, self.slots] - self.shifts[:, None]).abs().sum(3)
        return (elsewhere + within) / features.shape[2]


# The kernel passes over the slots by itself, so they are zeroed only for other code.
unpack_on_use(Block, "base", lambda block, base: dense(base).index_fill(-1, block.slots, 0))


@dataclass(frozen=True)
class Augmented:
    """A population multiplied out, for a learner that needs a table.

    `features` is [runs, rows, counterparts, inputs] and `distances` [runs, rows, counterparts]. `labels`, `weights` and
    `rows` are [runs, rows]; `rows` are positions in `task.training`, shuffled. Padding has weight 0.

    Example:
        table = task.augmented(task.populations.up_to(4)).as_rows()
    """

    features: Tensor
    distances: Tensor
    labels: Tensor
    weights: Tensor
    rows: Tensor

    def as_rows(self) -> Rows:
        """Each counterpart as a row of its own, with its row's label and weight."""
        labels, weights = (each.repeat_interleave(self.features.shape[2], 1) for each in (self.labels, self.weights))
        return Rows(self.features.flatten(1, 2), labels, weights)


@dataclass(frozen=True)
class Population:
    """The counterparts to train on: `size` for each row. If `fixed`, they are the same ones at every step.

    `blocks(batch)` gives them for a batch. Populations add up.

    Example:
        task.fit_classifier(task.populations.own() + task.populations.corners())
    """

    size: int
    fixed: bool
    blocks: Callable[[Batch], list[Block]]
    _limited: "Callable[[int], Population] | None" = None

    def at_most(self, limit: int) -> "Population":
        """This population, with each part that `up_to` made cut to a sample of `limit`. Other parts stay whole."""
        return self._limited(limit) if self._limited and self.size > limit else self

    def __add__(self, other: "Population") -> "Population":
        return Population(
            size=self.size + other.size,
            fixed=self.fixed and other.fixed,
            blocks=lambda batch: self.blocks(batch) + other.blocks(batch),
            _limited=lambda limit: self.at_most(limit) + other.at_most(limit),
        )


@dataclass(frozen=True)
class Populations:
    """The ways to choose a row's counterparts. A method gets it as `task.populations`.

    `coded` is each run's training rows [runs, rows, columns], padding included.

    Example:
        population = task.populations.up_to(100, linked=True)
    """

    counterparts: Counterparts
    encoders: Sequence[Encoder]
    coded: np.ndarray
    generators: Callable[[str], list[np.random.Generator]]
    device: torch.device
    ignored: Tensor | None = None  # the inputs that the model is kept from seeing

    def own(self) -> Population:
        """Each row alone."""
        return self.changed([{}])

    def corners(self) -> Population:
        """Two counterparts: every attribute at its first value, and every attribute at its last."""
        return self._listed(self.counterparts.corners(), {})

    def up_to(self, limit: int | None, linked: bool = False) -> Population:
        """Every counterpart if there are at most `limit`, else that many, evenly spread and new at each step.

        With `linked`, linked columns change together with their attributes.
        """
        count = self.counterparts.count
        listed = count is not None and (limit is None or count <= limit)
        parts = [(self.counterparts, {})]  # type: ignore[var-annotated]
        if linked and self.counterparts.links:
            parts = list(self.counterparts.linked_parts(self.coded.reshape(-1, self.coded.shape[2])))
        populations = []
        for index, (part, changes) in enumerate(parts):
            if listed:
                populations.append(self._listed(part.listed(), changes))
            else:
                size = max(1, (limit or 0) // len(parts))
                populations.append(self._population(size, False, self._draws(part, size, index), changes))
        return replace(sum(populations[1:], populations[0]), _limited=lambda fewer: self.up_to(fewer, linked))

    def changed(self, counterparts: Sequence[Changes]) -> Population:
        """Counterparts that the method made itself: for each, {column position: coded cells [runs, rows]}."""
        shifts, slots = torch.zeros(len(self.encoders), 1, 0, device=self.device), self._slots([])
        movers = list(map(self._mover, counterparts))
        return Population(
            len(movers), True, lambda batch: [Block(move(held(batch), batch.rows), shifts, slots) for move in movers]
        )

    def _listed(self, values: np.ndarray, changes: Changes) -> Population:
        return self._population(len(values), True, repeat(self._shifts([values] * len(self.encoders))), changes)

    def _population(self, size: int, fixed: bool, shifts: Iterator[Tensor], changes: Changes) -> Population:
        slots = self._slots(self.counterparts.positions)
        move = self._mover(changes)
        return Population(size, fixed, lambda batch: [Block(move(held(batch), batch.rows), next(shifts), slots)])

    def _mover(self, changes: Changes) -> Callable[[Features, Tensor], Features]:
        """What makes `changes` to the features [runs, rows, inputs] of the training rows at positions [runs, rows]."""
        if not changes:
            return lambda features, rows: features
        columns = list(changes)
        cells = np.stack(list(changes.values()), axis=-1).reshape(*self.coded.shape[:2], -1)
        slots, pick = self._slots(columns), picker(self._encoded(list(cells), columns))

        def move(features: Features, rows: Tensor) -> Features:
            moved = pick(rows)
            if not (isinstance(features, Packed) and isinstance(moved, Packed)):
                return dense(features).index_copy(2, slots, dense(moved))
            changed = features.cells.copy()
            changed[..., columns] = moved.cells
            return Packed(changed, features.edges)

        return move

    def _shifts(self, values: Sequence[np.ndarray]) -> Tensor:
        """Each run's coded values of the attributes, as [runs, counterparts, slots]."""
        return dense(self._encoded(values, self.counterparts.positions))

    def _encoded(self, cells: Sequence[np.ndarray], columns: Sequence[int]) -> Features:
        """Each run's coded `cells` [count, columns] as the model sees them, [runs, count, slots]."""
        features = encoded(self.encoders, cells, columns, self.device)
        if self.ignored is None:
            return features
        hidden = (self._slots(columns)[:, None] == self.ignored).any(1)
        return zeroed(features, hidden.nonzero()[:, 0]) if isinstance(features, Packed) else features * ~hidden

    def _draws(self, part: Counterparts, size: int, index: int) -> Iterator[Tensor]:
        generators = self.generators(f"counterparts {index}")
        while True:
            shifts = self._shifts([part.draw_evenly(each, _STEPS_DRAWN_AT_ONCE, size) for each in generators])
            yield from shifts.unflatten(1, (_STEPS_DRAWN_AT_ONCE, size)).transpose(0, 1).contiguous()

    def _slots(self, columns: Sequence[int]) -> Tensor:
        return as_tensor(self.encoders[0].slots(columns), self.device)
