"""BL: the model with no mitigation."""

from dataclasses import dataclass

from fairbench.engine.predictor import Predictor
from fairbench.engine.task import Task
from fairbench.mitigators.base import Mitigator


@dataclass(frozen=True)
class Baseline(Mitigator):
    """The baseline: every column, and no mitigation."""

    reads_sensitive = False
    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        return task.fit_classifier()
