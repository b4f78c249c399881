"""A fairbench model, which comes back as one. Importing this loads torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.data.encoding import Encoder
from fairbench.models.corrected.own_model import Corrected
from fairbench.models.fitted import Fitted
from fairbench.models.interface import Classifier, Sample
from fairbench.models.predictor import Predictor
from fairbench.models.trees.ensemble import Ensemble
from fairbench.models.trees.gbdt import Trees
from fairbench.repair.forms.form import Form, Plan, check_own_file
from fairbench.repair.forms.nodes import trees_of
from fairbench.results.records import Fields


@dataclass
class PredictorForm(Form):
    """One run of a `predictor`. The added trees read the encoder's inputs."""

    model: Classifier
    predictor: Predictor
    encoder: Encoder

    def inputs(self, sample: Sample) -> np.ndarray:
        return self.encoder.encode(self.model.own_rows(sample).coded, dtype=np.float64)

    def categorical(self) -> np.ndarray:
        return np.zeros(self.encoder.width, dtype=bool)

    def check_file(self, path: Path) -> None:
        check_own_file(path)

    def build(self, plan: Plan, sample: Sample) -> Any:
        """A predictor. Trees stay trees, so that their audit stays exact."""
        if type(self.predictor) is Trees:
            old, labels = self.predictor.ensemble, self.predictor.labels
            trees = trees_of(self.rewritten(old, labels.tolist(), plan, sample))
            return Trees(Ensemble.of(trees, old.base, old.link, old.inputs), labels, self.predictor.classes)
        parts = [self.stand_ins(part, sample) for part in plan.parts]
        fixed = np.concatenate([np.broadcast_to(mask, values.shape) for mask, values in parts])
        values = np.concatenate([values for _, values in parts]) * fixed
        shares = np.concatenate([part.shares for part in plan.parts])
        return Corrected(self.predictor, fixed, values, shares, plan.ensemble(self.encoder.width))


class FittedForm(PredictorForm):
    """The content of a model file. `provenance` has the fields by which the new one's differs."""

    def __init__(self, model: Classifier, fitted: Fitted, provenance: Fields) -> None:
        super().__init__(model, fitted.predictor, fitted.encoder)
        self.fitted, self.provenance = fitted, replace(fitted.provenance, **provenance)

    def build(self, plan: Plan, sample: Sample) -> Fitted:
        predictor = super().build(plan, sample) if plan.trees or plan.averages else self.predictor
        return replace(self.fitted, predictor=predictor, provenance=self.provenance)

    def to_bytes(self, built: Fitted, path: Path) -> bytes:
        return built.to_bytes()
