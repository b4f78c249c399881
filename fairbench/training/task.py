"""What a method is given: a `Task` for a stack of seeds, or a `Run` for one of them.

A task is a stack that can also fit the user's model, find proxies and add to the records.
"""

import math
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.dataset import Dataset
from fairbench.data.description import ProxyChoice
from fairbench.data.encoding import Encoder, fit_encoder
from fairbench.data.randomness import stream
from fairbench.errors import Declined
from fairbench.models.apart import Apart
from fairbench.models.predictor import Predictor, as_tensor
from fairbench.models.settings import Settings
from fairbench.notes import Note
from fairbench.training.populations import Constraint, Population
from fairbench.training.rows import Batch, Rows, encoded
from fairbench.training.stack import CodedRows, Learner, Stack
from fairbench.training.trainers import trainer_of

if TYPE_CHECKING:
    from fairbench.models.transported import Transported
    from fairbench.proxies.learning import Learned

# The global generators belong to the whole process, and a cluster's worker may run several jobs on threads.
_GLOBAL_GENERATORS = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class Task(Stack):
    """What a method is given: the rows to learn from, for several seeds at once, and the means to train on them.

    Each seed is a *run*, with its own split and scaling, and the runs together are a *stack*. So every tensor leads
    with `runs`. There are no test rows. `training` and `validation` are on `device`; `training_table` and
    `validation_table` are the same rows before encoding. A task never changes: `weighted`, `mapped`, `without` and
    `only` return new ones.

    Example:
        model = task.new_model()
        task.train(model, lambda model, batch: batch.mean(label_losses(model(batch.features), batch.labels, False)))
    """

    grouped: Counterparts  # the attributes, in the groups that the audit moves people between
    proxies: ProxyChoice | None  # None for a method that does not say that it uses them
    warnings: list[str] = field(default_factory=list)  # what its records should say: notes, or a plugin's plain text
    curves: dict[int, dict[str, list[SupportsFloat]]] = field(default_factory=dict)  # by seed; `log` adds to them
    fitted_with: list[Settings] = field(default_factory=list)  # at each `fit_classifier`, as a method may replace them

    def warn(self, code: str, text: str) -> None:
        """Have the records say `text`, as a note of the kind `code`."""
        self.warnings.append(Note(code, text))

    def learn_proxies(self, coded: np.ndarray) -> "Learned":
        """How the proxies in some `coded` rows [rows, columns] depend on the attributes."""
        from fairbench.proxies.learning import learn

        learned = learn(self.grouped, coded, self._proxy_choice())
        for mover in learned.movers:
            if not mover.steps:
                self.warn("no_proxy", f"Training found no proxy of {mover.attribute.name!r}, so the method uses none.")
        return learned

    def proxy_slots(self, shown: bool = False) -> list[np.ndarray]:
        """For each run, the inputs that encode proxies: those that --proxies names, or else those found in its rows.

        With `shown`, a column that is named counts only if the rows show that it depends on an attribute.
        """
        choice = self._proxy_choice()
        named = [place for place, name in enumerate(self.grouped.schema.names) if choice.may_move(name)]
        tables = self.training_table.by_run()
        found = [named if choice.named and not shown else self.learn_proxies(coded).proxies for coded in tables]
        return [self.encoders[0].slots(columns) for columns in found]

    def learned_counterparts(self, count: int) -> Population:
        """`count` counterparts of each row, in its other groups with the proxies moved to match.

        Each run learns them from its own training rows, and draws them apart from those that audit it.
        """
        table = self.training_table
        counterparts: list[Changes] = [{} for _ in range(count)]
        for run, (coded, seed) in enumerate(zip(table.by_run(), self.seeds, strict=True)):
            drawn = draw_counterparts(self.learn_proxies(coded), self.grouped, coded, count, seed)
            for changes, own in zip(counterparts, drawn, strict=True):
                for place, cells in own.items():
                    changes.setdefault(place, table.coded[:, :, place].copy())[run, table.real[run]] = cells
        return self.populations.changed([dict(sorted(changes.items())) for changes in counterparts])

    def transport(self) -> "Transported":
        """For a stack of one: how to move any row to the largest group, as its learned counterpart would be."""
        from fairbench.models.transported import Transported

        (coded,) = self.training_table.by_run()
        return Transported.learn(self.learn_proxies(coded), self.counterparts, self.encoders[0], coded)

    def _proxy_choice(self) -> ProxyChoice:
        if self.proxies is None:
            raise TypeError("a method that asks for proxies must set uses_proxies = True")
        return self.proxies

    def log(self, name: str, values: Tensor | Sequence[float] | np.ndarray) -> None:
        """Add a point to each run's curve `name`, which its record keeps. `values` is [runs].

        A tensor is read only when training ends, so logging at every step does not hold a GPU up.
        """
        if np.shape(values) != (len(self.seeds),):
            raise ValueError(
                f"the curve {name!r} takes one number for each run, not the shape {tuple(np.shape(values))}"
            )
        points = values.detach().clone() if isinstance(values, Tensor) else values
        for seed, point in zip(self.seeds, points, strict=True):
            self.curves.setdefault(seed, {}).setdefault(str(name), []).append(point)

    def fit_classifier(self, population: Population | None = None, constraint: Constraint | None = None) -> Predictor:
        """Fit the model that the user chose, network or trees, on `population` under `constraint`.

        With no population, this is the baseline's training on the task's rows.
        """
        self.fitted_with.append(self.settings)
        return trainer_of(self.settings.model).fit(self, population, constraint or Constraint())

    def fit_without(self, inputs: Sequence[np.ndarray]) -> Predictor:
        """As `fit_classifier`, with each run kept from its own `inputs`."""
        if all(np.array_equal(each, inputs[0]) for each in inputs):
            return self.without(inputs[0]).fit_classifier()
        return Apart([self.only(run).without(each).fit_classifier() for run, each in enumerate(inputs)])

    def learner(self) -> Learner:
        """A function of two arrays of gains that fits the user's model to them, as `retargeted` reads them.

        It is for a stack of one that is fitted many times. Trees then take fewer, longer steps.
        """
        if quick := trainer_of(self.settings.model).learner:
            return quick(self)
        return lambda training, validation: self.retargeted(training, validation).fit_classifier()


def make_task(
    dataset: Dataset,
    seeds: Sequence[int],
    settings: Settings,
    device: torch.device,
    start: tuple[Encoder, Any] | None = None,
) -> Task:
    """The task for these seeds. `start` is a saved model's encoder and network, for one seed."""
    splits = [dataset.split(seed) for seed in seeds]
    encoders = tuple(
        start[0] if start else fit_encoder(dataset.schema.columns, dataset.coded[split.training], settings.encoding)
        for split in splits
    )
    training = _pad(dataset, [split.training for split in splits], splits[0].capacity)
    validation = _pad(dataset, [split.validation for split in splits], max(len(split.validation) for split in splits))
    if not training.weights.any(axis=1).all():
        raise Declined("every training row has a weight of 0; check the column that --weights names")
    return Task(
        seeds=tuple(seeds),
        settings=settings,
        device=device,
        counterparts=dataset.counterparts,
        encoders=encoders,
        training=_encode(training, encoders, device),
        validation=_encode(validation, encoders, device),
        training_table=training,
        validation_table=validation,
        start=start[1] if start else None,
        grouped=dataset.grouped,
        proxies=dataset.with_proxies().proxy_choice or ProxyChoice(),
    )


def _pad(dataset: Dataset, members: Sequence[np.ndarray], capacity: int) -> CodedRows:
    """Each run's rows, padded with copies of its first to one more than `capacity`."""
    positions = np.stack([np.pad(rows, (0, capacity + 1 - len(rows)), constant_values=rows[0]) for rows in members])
    real = np.arange(capacity + 1) < np.array([len(rows) for rows in members])[:, None]
    weights = real * (1.0 if dataset.weights is None else dataset.weights[positions])
    # The rows that count weigh 1 on average, so the weights' unit cannot act as a learning rate.
    totals, counts = weights.sum(1, keepdims=True), (weights > 0).sum(1, keepdims=True)
    weights = weights / np.where(counts, totals, 1) * counts.clip(min=1)
    return CodedRows(dataset.coded.take(positions, axis=0), dataset.labels[positions], real, weights.astype(np.float32))


def _encode(table: CodedRows, encoders: Sequence[Encoder], device: torch.device) -> Rows:
    features = encoded(encoders, table.coded, range(table.coded.shape[2]), device)
    return Rows(features, as_tensor(table.labels, device), as_tensor(table.weights, device))


def draw_counterparts(
    learned: "Learned", grouped: Counterparts, coded: np.ndarray, count: int, seed: int
) -> list[Changes]:
    """`count` counterparts of each row of `coded` [rows, columns], which go round its other groups in turn.

    They are drawn apart from the audit's. A row that cannot move stands for its own counterparts. Where no proxy
    was found, as in a small table, the linked columns still move.
    """
    generator, drawn = stream(seed, "proxy turns"), []
    if not learned.proxies:
        others = (grouped.changes(grouped.draw(generator, len(coded))) for _ in range(count))
        return [grouped.linked_changes(coded, changes) for changes in others]
    start = generator.integers(2**30, size=len(coded))
    a_round = sum(len(mover.usable) - 1 for mover in learned.movers if mover.steps)
    for turn in range(count):
        if turn % a_round == 0:
            moved = learned.move(coded, draw=f"training {seed} {turn}")
            moves = [move for each in moved if each.mover.steps for move in each.moves]
            choices = np.zeros(len(coded), dtype=np.int64)
            for move in moves:
                choices[move.rows] += 1
        wait = (start + turn) % choices.clip(min=1)
        changes = {place: coded[:, place].copy() for move in moves for place in move.changes}
        for move in moves:
            now = wait[move.rows] == 0
            for place, cells in move.changes.items():
                changes[place][move.rows[now]] = cells[now]
            wait[move.rows] -= 1
        drawn.append(changes)
    return drawn


class Run:
    """One seed's rows, in ordinary shapes: `features` is [rows, inputs], with no padding.

    `ModuleMethod` and `EstimatorMethod` give one to their `train`. `training` and `validation` hold all the rows that
    have a weight, and `epoch()` gives `steps` shuffled batches. There are no test rows.

    Example:
        for batch in run.epoch():
            loss = batch.mean(cross_entropy(module(batch.features), batch.labels, reduction="none"))
            run.log("loss", loss)
    """

    def __init__(self, task: Task) -> None:
        """`task` is a stack of one."""
        self.task, (self.seed,), self.settings = task, task.seeds, task.settings
        self.training, self.validation = _whole(task.training), _whole(task.validation)
        self.steps = math.ceil(len(self.training.rows) / self.settings.batch_size)
        (self._order,), self._groups = task.generators("batches"), task.tensor(task.groups()[0])
        self._population = cache(task.populations.up_to)  # each is made once, so that its draws go on

    def epoch(self) -> Iterator[Batch]:
        """Each training row once, in a new order. The batches are of equal size, as batch normalisation needs."""
        whole = self.training
        for chosen in self.task.tensor(self._order.permutation(len(whole.rows))).tensor_split(self.steps):
            weights = whole.weights[chosen] * (len(whole.rows) / len(chosen))
            yield Batch(whole.features[chosen], whole.labels[chosen], weights, whole.rows[chosen])

    def counterparts(self, batch: Batch, limit: int = 8, linked: bool = False) -> Tensor:
        """Features [rows, counterparts, inputs] for training rows: all their counterparts, or `limit` drawn afresh."""
        stacked = Batch(*(each[None] for each in vars(batch).values()))
        return torch.cat([block.features()[0] for block in self._population(limit, linked).blocks(stacked)], dim=1)

    def groups(self, batch: Batch) -> Tensor:
        """The groups [rows, attributes] of training rows; -1 where one is unknown."""
        return self._groups[batch.rows]

    def log(self, name: str, value: SupportsFloat) -> None:
        """Add a point to this seed's curve `name`, which its record keeps."""
        self.task.log(name, value.reshape(1) if isinstance(value, Tensor) else [float(value)])


def _whole(rows: Rows) -> Batch:
    positions = rows.weights[0].nonzero()[:, 0]
    features, labels, weights = (each[0, positions] for each in (rows.features, rows.labels, rows.weights))
    return Batch(features, labels, weights / len(positions), positions)


@contextmanager
def own_randomness(seed: int, device: torch.device) -> Iterator[None]:
    """Inside this block the global generators of torch, NumPy and Python follow `seed`. They are put back after it.

    Ordinary modules draw their first weights and their dropout from those, and cannot be handed another.
    """
    for_torch, for_numpy, for_python = map(int, stream(seed, "global generators").integers(2**32, size=3))
    gpus = [device] if device.type == "cuda" else []
    with _GLOBAL_GENERATORS, torch.random.fork_rng(gpus), ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        torch.default_generator.manual_seed(for_torch)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(for_torch)
        np.random.seed(for_numpy)
        random.seed(for_python)
        yield
