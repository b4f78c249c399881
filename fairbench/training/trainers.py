"""The models that --model names, and what trains each. Listing them loads no torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairbench.errors import unknown
from fairbench.models.predictor import Predictor
from fairbench.models.settings import Settings
from fairbench.options import Training
from fairbench.training import boosting, networks

if TYPE_CHECKING:
    from fairbench.training.populations import Constraint, Population
    from fairbench.training.stack import Learner, Stack


@dataclass(frozen=True)
class Trainer:
    """How one kind of model is trained. An entry in `TRAINERS` is all that adds a model to --model."""

    options: set[str]  # the training options that apply to it
    # The user's options with its defaults, given the model's name, and a table's training rows and inputs.
    settings: Callable[[str, Training, int, int], Settings]
    # A model for each of a stack's seeds, trained on its rows or on their counterparts in a population.
    fit: Callable[[Stack, Population | None, Constraint], Predictor]
    learner: Callable[[Stack], Learner] | None = None  # a quicker way than `fit` to fit one run many times over
    gradients: bool = False  # whether a method can train it with an objective of its own
    most_copies: int = 0  # of a row, one for each counterpart, that it multiplies out into a one-hot table
    # Roughly how many other numbers one seed's training holds, by the remedy that makes them fewer.
    floats: Callable[[Settings, int, int, int], dict[str, float]] = lambda settings, inputs, classes, pairs: {}


_SHARED = {"encoding", "epochs", "learning_rate"}
_LINEAR = Trainer(
    _SHARED | {"batch_size", "weight_decay", "schedule"},
    networks.settings,
    networks.fit,
    gradients=True,
    floats=networks.floats,
)
_LAYERED = replace(_LINEAR, options=_LINEAR.options | {"hidden"})
TRAINERS = {
    "fcnn3": _LAYERED,
    "fcnn5": _LAYERED,
    "lr": _LINEAR,
    "svm": _LINEAR,
    "gbdt": Trainer(
        _SHARED | {"leaves"}, boosting.settings, boosting.fit, boosting.learner, most_copies=boosting.MOST_COPIES
    ),
}


def model_names(gradients: bool = False) -> list[str]:
    """What --model takes; with `gradients`, only the models that have them."""
    return [name for name, trainer in TRAINERS.items() if trainer.gradients or not gradients]


def find_model(name: str) -> str:
    found = name.strip().lower()
    if found not in TRAINERS:
        raise unknown("model", name, model_names())
    return found


def trainer_of(model: str) -> Trainer:
    """A network that began as an ONNX file keeps that name, and trains like any."""
    return _LAYERED if model == "onnx" else TRAINERS[find_model(model)]
