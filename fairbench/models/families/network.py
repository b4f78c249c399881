"""Dense ReLU networks, and the linear models that are networks of one layer."""

import math
from itertools import pairwise
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fairbench.models.families import Family
from fairbench.models.settings import Settings
from fairbench.options import Training

if TYPE_CHECKING:
    from fairbench.models.predictor import Predictor
    from fairbench.training.populations import Constraint, Population
    from fairbench.training.task import Task

HIDDEN = {"fcnn3": (32, 16), "fcnn5": (32, 32, 16, 16), "lr": (), "svm": ()}


class Networks(Family):
    models = tuple(HIDDEN)
    gradients = True

    def options(self, model: str) -> set[str]:
        shared = {"encoding", "epochs", "batch_size", "learning_rate", "weight_decay", "schedule"}
        return shared | {"hidden"} if HIDDEN[model] else shared

    def settings(self, model: str, training: Training, rows: int, inputs: int) -> Settings:
        """The defaults keep the number of steps near what these networks need."""
        hidden = (training.hidden or HIDDEN[model]) if HIDDEN[model] else ()
        batch_size = training.batch_size or min(max(2 ** round(math.log2(rows / 128)), 32), 1_024)
        batch_size = min(batch_size, 32 * math.ceil(rows / 32))
        steps = min(max(rows / 26, 400), 1_250)
        # Like a prior, the decay matters less the more rows there are.
        decay = min(2.0, 3_000 / rows) * {"lr": 0.005, "svm": 0.05}.get(model, 1.0)
        return Settings(
            model,
            training.encoding,
            hidden=tuple(inputs if width == "d" else int(width) for width in hidden),
            epochs=training.epochs or max(5, math.ceil(steps / math.ceil(rows / batch_size))),
            batch_size=batch_size,
            learning_rate=training.learning_rate or (1.0 if model == "lr" else 0.01),
            weight_decay=float(f"{decay:.2g}") if training.weight_decay is None else training.weight_decay,
            schedule=training.schedule,
            optimizer="sgd" if model == "lr" else "adam",
        )

    def copies(self, pairs: int) -> int:
        return 0

    def floats(self, settings: Settings, inputs: int, classes: int, pairs: int) -> dict[str, float]:
        widths = (inputs, *settings.hidden, classes)
        # Each weight has a gradient and three numbers in Adam, and is copied to be saved.
        weights = 8 * sum((before + 1) * after for before, after in pairwise(widths))
        step = settings.batch_size * pairs * 4 * (sum(settings.hidden) + 2 * classes)
        fewer = ", or set the method's counterparts lower" if pairs > 1 else ""
        return {"Use fewer or narrower layers in --hidden": weights, f"Use a smaller --batch-size{fewer}": step}

    def fit(self, task: "Task", population: "Population | None", constraint: "Constraint") -> "Predictor":
        return resolve_name("fairbench.training.networks:fit")(task, population, constraint)

    def predictors(self) -> list[type["Predictor"]]:
        from fairbench.models.network import Network
        from fairbench.models.represented import Represented

        return [Network, Represented]
