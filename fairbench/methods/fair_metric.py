"""The fair distance of SenSR and SenSeI: squared length, once the sensitive subspace is projected out."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Column, Task

LEAST_AUC, LEAST_R_SQUARED = 0.8, 0.5
_MOST_ROWS = 5_000  # plenty for a linear direction
_FEWEST_HELD_ROWS = 10  # on each side; with fewer, a high AUC may be luck
_MOST_VALUES = 10  # an attribute's commonest values, each of which may add a direction


@dataclass(frozen=True)
class FairMetric:
    """A distance in which moves that only change a sensitive attribute, or what gives it away, cost nothing.

    `basis` [runs, features, directions] spans those moves. Its columns are orthonormal, or zero where a run has fewer.

    Example:
        distances = learn_fair_metric(task)((moved - batch.features).mT)
    """

    basis: Tensor

    def __call__(self, moves: Tensor) -> Tensor:
        """δᵀ(I − P)δ [runs, rows], for `moves` [runs, features, rows]."""
        return moves.baddbmm(self.basis, self.basis.mT.bmm(moves), alpha=-1).square().sum(1)


def learn_fair_metric(task: Task) -> FairMetric:
    """The sensitive inputs' own axes, and the directions that predict an attribute well on validation rows.

    Example:
        metric = learn_fair_metric(task)
    """
    slots, counterparts = task.sensitive_slots, task.counterparts
    others = np.setdiff1d(np.arange(task.inputs), slots)
    # The width depends on the schema alone, so that a run is the same in any stack.
    most = sum(len(_targets(attribute, np.zeros(1))) for attribute in counterparts.attributes)
    basis = np.zeros((len(task.seeds), task.inputs, len(slots) + min(most, len(others))))
    basis[:, slots, np.arange(len(slots))] = 1
    for run, (encoder, generator) in enumerate(zip(task.encoders, task.generators("fair metric"), strict=True)):
        training, validation = (
            table.coded[run, generator.permutation(table.real[run].sum())[:_MOST_ROWS]]
            for table in (task.training_table, task.validation_table)
        )
        features, held = (encoder.encode(rows, dtype=np.float64)[:, others] for rows in (training, validation))
        directions = []
        for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
            for value in _targets(attribute, training[:, position]) if len(others) else []:
                directions += _direction(features, training[:, position], held, validation[:, position], value)
        if directions:
            vectors, lengths, _ = np.linalg.svd(np.stack(directions, axis=1), full_matrices=False)
            vectors = vectors[:, lengths > 1e-6 * lengths[0]]
            basis[run, others, len(slots) : len(slots) + vectors.shape[1]] = vectors
    return FairMetric(task.tensor(basis))


def _targets(attribute: Column, cells: np.ndarray) -> Sequence[float | None]:
    """The values to tell from the rest; or None, which stands for the number itself."""
    if attribute.domain != "choice":
        return [None]
    if len(attribute.choices) == 2:
        return [attribute.choices[1]]
    return sorted(attribute.choices, key=lambda value: -(cells == value).sum())[:_MOST_VALUES]


def _direction(
    features: np.ndarray, cells: np.ndarray, held: np.ndarray, held_cells: np.ndarray, value: float | None
) -> list[np.ndarray]:
    """The unit direction of a linear model of one attribute, alone in a list; none if it predicts poorly."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.metrics import get_scorer

    known, held_known = ~np.isnan(cells), ~np.isnan(held_cells)
    targets, held_targets = (
        each if value is None else each == value for each in (cells[known], held_cells[held_known])
    )
    if len(np.unique(targets)) < 2 or len(np.unique(held_targets)) < 2:
        return []
    if value is None:
        model, score, least = Ridge(), "r2", LEAST_R_SQUARED
    elif np.bincount(held_targets).min() < _FEWEST_HELD_ROWS:
        return []
    else:
        model, score, least = LogisticRegression(C=0.1, tol=1e-3), "roc_auc", LEAST_AUC
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        slopes = model.fit(features[known], targets).coef_.ravel()
    predicts = get_scorer(score)(model, held[held_known], held_targets) >= least
    return [slopes / np.linalg.norm(slopes)] if predicts else []
