"""What LFR and iFair share: learn prototypes, then train the classifier on the rows that they rebuild."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fairbench.methods import Count, Mitigator, Positive, option

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Objective, Predictor, Prototypes, Task, Trainable


@dataclass(frozen=True)
class Representation(Mitigator):
    """The base for a method of two stages: `learn` prototypes, then `classify` the rows that they rebuild.

    The options are the first stage's. The second uses the training settings.

    Example:
        model = Parameters([self.first_centres(task)])
        self.learn(task, model, objective, batch_size=512)
        return self.classify(task, Prototypes(model.parts()[0], importance, rooted=True))
    """

    prototypes: Count = option(10, "k, the number of prototypes")
    steps: Count = option(500, "Adam steps that learn the representation")
    step_size: Positive = option(0.1, "their learning rate")

    needs_gradients = False
    continues = False
    step_cost = 2

    def floats(self, rows: int, inputs: int) -> float:
        # The centres with Adam's state; a batch's distances and their gradients; the rows, as they are and rebuilt.
        return self.prototypes * (8 * inputs + 10 * 512 + rows) + 3 * rows * inputs

    def first_centres(self, task: Task) -> Tensor:
        """Training rows, each moved a little so that no two coincide: [runs, prototypes, features]."""
        centres = []
        table = task.training_table
        for generator, encoder, coded, real in zip(
            task.generators("centres"), task.encoders, table.coded, table.real, strict=True
        ):
            rows = generator.choice(real.sum(), self.prototypes, replace=self.prototypes > real.sum())
            centres.append(encoder.encode(coded[rows]) + generator.normal(0, 0.01, (self.prototypes, task.inputs)))
        return task.tensor(np.stack(centres))

    def learn(self, task: Task, model: Trainable, objective: Objective, batch_size: int) -> None:
        rows = task.training.labels.shape[1] - 1
        # Equal batches: a short last one would give noisy group means and few pairs.
        size = 16 * -(-rows // (16 * -(-rows // batch_size)))
        task.train(
            model,
            objective,
            self.steps,
            batch_size=size,
            learning_rate=self.step_size,
            weight_decay=0.0,
            schedule="cosine",
            optimizer="adam",
        )

    @staticmethod
    def classify(task: Task, prototypes: Prototypes) -> Predictor:
        from fairbench.methods import Represented

        return Represented(prototypes, task.mapped(prototypes).fit_classifier())
