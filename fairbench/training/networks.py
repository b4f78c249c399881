"""How dense ReLU networks are trained, and the linear models that are networks of one layer."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

from fairbench.models.predictor import Predictor
from fairbench.models.settings import Settings
from fairbench.options import Training

if TYPE_CHECKING:
    from fairbench.training.populations import Constraint, Population
    from fairbench.training.stack import Stack

HIDDEN = {"fcnn3": (32, 16), "fcnn5": (32, 32, 16, 16)}


def settings(model: str, training: Training, rows: int, inputs: int) -> Settings:
    """The defaults keep the number of steps near what these networks need."""
    hidden = (training.hidden or HIDDEN[model]) if model in HIDDEN else ()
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


def floats(settings: Settings, inputs: int, classes: int, pairs: int) -> dict[str, float]:
    """The numbers that one seed holds in its weights, and in a step over `pairs` counterparts of each row."""
    widths = (inputs, *settings.hidden, classes)
    # Each weight has a gradient and three numbers in Adam, and is copied to be saved.
    weights = 8 * sum((before + 1) * after for before, after in pairwise(widths))
    step = settings.batch_size * pairs * 4 * (sum(settings.hidden) + 2 * classes)
    fewer = ", or set the method's counterparts lower" if pairs > 1 else ""
    return {"Use fewer or narrower layers in --hidden": weights, f"Use a smaller --batch-size{fewer}": step}


def fit(stack: Stack, population: Population | None, constraint: Constraint) -> Predictor:
    """Train on the paper's loss over `population`, or over the rows alone."""
    from fairbench.training.counterpart_loss import CounterpartLoss

    loss = CounterpartLoss(population or stack.populations.own(), stack.training, stack.settings.hinge, constraint)
    model = stack.new_model()
    stack.train(model, loss)
    return model
