"""A control: fairness through unawareness."""

from dataclasses import dataclass

from fairbench.engine.predictor import Predictor
from fairbench.engine.task import Task
from fairbench.mitigators.base import Mitigator


@dataclass(frozen=True)
class Unaware(Mitigator):
    """A control that ignores the sensitive columns."""

    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        return task.without_sensitive().fit_classifier()
