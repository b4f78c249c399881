"""Runs that could not train as one stack."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from fairbench.models.predictor import Predictor
from fairbench.models.randomised import Composite


class Apart(Composite):
    """A stack whose members are its runs.

    Example:
        Apart([task.only(run).fit_classifier() for run in range(len(task.seeds))])
    """

    kind = "apart"
    stays_on_cpu = False

    def __call__(self, features: Tensor) -> Tensor:
        return torch.cat([run(rows) for run, rows in zip(self.members, features.split(1), strict=True)])

    def run(self, index: int) -> Any:
        return self.members[index].run(0)

    def ignoring(self, slots: Tensor) -> Self:
        return type(self)([run.ignoring(slots) for run in self.members])


def stacked(runs: Sequence[Predictor]) -> Predictor:
    """These runs as a stack. One alone is a stack already, and can then be a member of another predictor."""
    return Apart(runs) if len(runs) > 1 else runs[0]
