"""The families of models. Each module of this package defines one, and defining it is all that registers it.

These modules are imported for every audit, so each imports torch and other heavy libraries inside its methods.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from fairbench.errors import unknown
from fairbench.models.settings import Settings
from fairbench.options import Training

if TYPE_CHECKING:
    from fairbench.models.predictor import Predictor
    from fairbench.training.populations import Constraint, Population
    from fairbench.training.task import Learner, Task

FAMILIES: list["Family"] = []


class Family:
    """A kind of model: how to train it. A family overrides what it offers."""

    models: ClassVar[tuple[str, ...]] = ()  # the names that --model takes
    gradients: ClassVar[bool] = False  # whether a method can train it with an objective of its own

    def __init_subclass__(cls) -> None:
        FAMILIES.append(cls())

    def options(self, model: str) -> set[str]:
        """The training options that apply to `model`."""
        return set()

    def settings(self, model: str, training: Training, rows: int, inputs: int) -> Settings:
        """`training` with this family's defaults, for a table of `rows` training rows that encode to `inputs`."""
        raise NotImplementedError

    def copies(self, pairs: int) -> int:
        """How many one-hot copies of the training table it holds, to train on `pairs` counterparts of each row."""
        return 1

    def floats(self, settings: Settings, inputs: int, classes: int, pairs: int) -> dict[str, float]:
        """Roughly how many other numbers one seed's training holds, by the remedy that makes them fewer."""
        return {}

    def fit(self, task: "Task", population: "Population | None", constraint: "Constraint") -> "Predictor":
        """A model for each of the task's seeds, trained on its rows or on their counterparts in `population`."""
        raise NotImplementedError

    def learner(self, task: "Task") -> "Learner":
        """What fits one run many times over, to other labels and weights. A family may have a quicker way."""
        return lambda training, validation: task.retargeted(training, validation).fit_classifier()

    def predictors(self) -> list[type["Predictor"]]:
        """The classes that its model files hold."""
        return []


@cache
def _import_families() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")


def families() -> list[Family]:
    _import_families()
    return list(FAMILIES)


def model_names(gradients: bool = False) -> list[str]:
    """What --model takes; with `gradients`, only the models that have them."""
    return [name for family in families() if family.gradients or not gradients for name in family.models]


def find_model(name: str) -> str:
    if name.strip().lower() not in model_names():
        raise unknown("model", name, model_names())
    return name.strip().lower()


def family_of(model: str) -> Family:
    """The family that trains `model`. A network that began as an ONNX file keeps that name, and trains like any."""
    name = find_model("fcnn3" if model == "onnx" else model)
    return next(family for family in families() if name in family.models)
