"""One seed's share of a task, for learners that know nothing of stacks."""

import math
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import SupportsFloat

import numpy as np
import torch
from torch import Tensor

from fairbench.data.randomness import stream
from fairbench.training.loop import Batch, Rows
from fairbench.training.task import Task

# The global generators belong to the whole process, and a cluster's worker may run several jobs on threads.
_GLOBAL_GENERATORS = threading.RLock()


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
