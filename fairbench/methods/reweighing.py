"""Reweighing (Kamiran and Calders 2012), through AIF360."""

from __future__ import annotations

import logging
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.methods import Mitigator

if TYPE_CHECKING:
    from fairbench.methods import Predictor, Task


@dataclass(frozen=True)
class Reweighing(Mitigator):
    """The group-fairness reference: weighs rows so that group and label are independent."""

    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        table = task.training_table
        weights = np.ones(table.real.shape)
        for run, (groups, labels, real) in enumerate(zip(task.groups(), table.labels, table.weights > 0, strict=True)):
            weights[run, real] = row_weights(groups[real], labels[real], table.weights[run, real])
        return task.weighted(weights).fit_classifier()


def row_weights(groups: np.ndarray, labels: np.ndarray, given: np.ndarray) -> np.ndarray:
    """A factor for each row's `given` weight. Each combination in `groups` [rows, attributes] is one group."""
    index = pd.Index(np.unique(groups, axis=0, return_inverse=True)[1].ravel(), name="group")
    features, target = pd.DataFrame({"unused": 0.0}, index=index), pd.Series(labels, index=index)
    return np.asarray(_aif360_reweighing()("group").fit_transform(features, target, given.astype(float))[1]) / given


def _aif360_reweighing() -> Any:
    """AIF360's class. Importing it warns and logs about extras that we do not use, and configures the root logger."""
    root = logging.getLogger()
    handlers, disabled = root.handlers[:], root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            from aif360.sklearn.preprocessing import Reweighing
    finally:
        logging.disable(disabled)
        root.handlers[:] = handlers
    return Reweighing
