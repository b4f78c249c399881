"""iFair (Lahoti, Gummadi and Weikum 2019). Unlike its authors, we keep the inputs' importance from 0 to 1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fairbench.methods import Count, Parameters, Positive, Range, Representation, Weight, option

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Batch, Predictor, Prototypes, Task


@dataclass(frozen=True)
class IFair(Representation):
    """iFair: prototypes that keep the distances between rows, as measured without the sensitive columns."""

    prototypes: Count = option(40, "k, the number of prototypes")
    step_size: Positive = option(0.03, "their learning rate")
    reconstruction_weight: Weight = option(0.01, "Ax, on rebuilding the rows")
    distance_weight: Weight = option(1.0, "Az, on keeping the distances")

    fairness_weight = "distance_weight"
    search_space = {
        "distance_weight": Range(0.01, 10, log=True),
        "reconstruction_weight": Range(0.001, 1, log=True),
        "prototypes": Range(10, 80, log=True),
    }

    def fit(self, task: Task) -> Predictor:
        from fairbench.methods import Prototypes

        importance = np.stack([generator.uniform(size=(1, task.inputs)) for generator in task.generators("importance")])
        importance[:, :, task.sensitive_slots] = 1e-4
        model = Parameters([self.first_centres(task), task.tensor(importance)])
        model.constrain = lambda: model.parts()[1].clamp_(0, 1)
        slots = task.tensor(task.sensitive_slots)

        def prototypes() -> Prototypes:
            centres, importance = model.parts()
            return Prototypes(centres, importance, rooted=False)

        def objective(model: Parameters, batch: Batch) -> Tensor:
            return self.loss(prototypes(), batch, slots, task.training.weights.gather(1, batch.rows))

        self.learn(task, model, objective, batch_size=64)
        return self.classify(task, prototypes())

    def loss(self, prototypes: Prototypes, batch: Batch, sensitive_slots: Tensor, weights: Tensor) -> Tensor:
        """The objective [runs] over a batch's rows and its pairs of rows, which count by `weights` [runs, rows]."""
        roots = weights.sqrt()[:, :, None]  # the norms square them
        rebuilt = prototypes(batch.features)
        gaps = _distances(batch.features.index_fill(2, sensitive_slots, 0)) - _distances(rebuilt)
        reconstruction = ((batch.features - rebuilt) * roots).norm(dim=(1, 2))
        distortion = (gaps * (roots * roots.mT)).norm(dim=(1, 2))
        return self.reconstruction_weight * reconstruction + self.distance_weight * distortion


def _distances(rows: Tensor) -> Tensor:
    """Euclidean distances [runs, rows, rows]."""
    from fairbench.methods import SMALLEST_SQUARE

    products = rows.bmm(rows.mT)
    lengths = products.diagonal(dim1=1, dim2=2)
    return (lengths[:, :, None] + lengths[:, None]).sub(products, alpha=2).clamp(min=SMALLEST_SQUARE).sqrt()
