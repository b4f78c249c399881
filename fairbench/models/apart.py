"""Runs that could not train as one stack."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from fairbench.models.predictor import Predictor


class Apart(Predictor):
    """A stack of predictors of one run each. Only those are ever saved, so it needs no tensors of its own.

    Example:
        Apart([task.only(run).fit_classifier() for run in range(len(task.seeds))])
    """

    def __init__(self, runs: Sequence[Predictor]) -> None:
        self.runs = list(runs)

    def __call__(self, features: Tensor) -> Tensor:
        return torch.cat([run(rows) for run, rows in zip(self.runs, features.split(1), strict=True)])

    def run(self, index: int) -> Any:
        return self.runs[index].run(0)

    def to(self, device: torch.device | str) -> Self:
        return type(self)([run.to(device) for run in self.runs])

    def is_finite(self) -> bool:
        return all(run.is_finite() for run in self.runs)

    def ignoring(self, slots: Tensor) -> Self:
        return type(self)([run.ignoring(slots) for run in self.runs])

    def tensors(self) -> dict[str, Tensor]:
        raise TypeError("save one run at a time")

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        raise TypeError("load one run at a time")


def stacked(runs: Sequence[Predictor]) -> Predictor:
    """These runs as a stack. One alone is a stack already, and can then be a member of another predictor."""
    return Apart(runs) if len(runs) > 1 else runs[0]
