"""A fairbench model, which comes back as one. Importing this loads torch."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairbench.data.encoding import Encoder
from fairbench.models.corrected.own_model import Corrected
from fairbench.models.fitted import Fitted
from fairbench.models.interface import Classifier, Sample
from fairbench.models.predictor import Predictor
from fairbench.models.trees.ensemble import Ensemble
from fairbench.models.trees.gbdt import Trees
from fairbench.repair.forms.form import Form, Plan
from fairbench.repair.forms.nodes import trees_of


class PredictorForm(Form):
    """One run of a `predictor`. The added trees read the encoder's inputs."""

    def __init__(self, model: Classifier, predictor: Predictor, encoder: Encoder) -> None:
        self.model, self.predictor, self.encoder = model, predictor, encoder
        self.categorical = np.zeros(encoder.width, dtype=bool)

    def inputs(self, sample: Sample) -> np.ndarray:
        return self.encoder.encode(self.model.own_rows(sample).coded, dtype=np.float64)

    def build(self, plan: Plan) -> Any:
        """A predictor. Trees stay trees, so that their audit stays exact."""
        if type(self.predictor) is Trees:
            old, labels = self.predictor.ensemble, self.predictor.labels
            trees = trees_of(self.rewritten(old, labels.tolist(), plan))
            return Trees(Ensemble.of(trees, old.base, old.link, old.inputs), labels, self.predictor.classes)
        fixed = np.array([part.fixed for part in plan.parts for _ in part.shares])
        values = np.concatenate([self.inputs(part.rows) for part in plan.parts]) * fixed
        shares = np.concatenate([part.shares for part in plan.parts])
        return Corrected(self.predictor, fixed, values, shares, plan.ensemble(self.encoder.width))


class FittedForm(PredictorForm):
    """The content of a model file. `fitted` has the old predictor, and the new model's provenance."""

    def __init__(self, model: Classifier, fitted: Fitted) -> None:
        super().__init__(model, fitted.predictor, fitted.encoder)
        self.fitted = fitted

    def build(self, plan: Plan) -> Fitted:
        return replace(self.fitted, predictor=super().build(plan)) if plan.trees or plan.rewrites else self.fitted
