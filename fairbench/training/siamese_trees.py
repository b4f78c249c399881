"""Boosting under a `Constraint`: LightGBM grows the trees, and the gradients are ours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

if TYPE_CHECKING:
    from fairbench.training.populations import Constraint


@dataclass(frozen=True)
class RunRows:
    """One run's rows that carry weight. `labels` and `weights` are [rows], and `features` [rows, ..., inputs]."""

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class SiameseObjective:
    """The sum over rows and counterparts of log loss + λ (D − K d) + the price of the gaps between their margins.

    Each call is one boosting round, and moves λ. `distances` and `multipliers` are [rows, counterparts]. Margins are
    [rows × counterparts, outputs] and start from `base`; two classes have one output, that of the second.
    """

    def __init__(self, rows: RunRows, distances: np.ndarray, classes: int, constraint: Constraint, rate: float) -> None:
        self.rows, self.distances, self.classes, self.constraint, self.rate = rows, distances, classes, constraint, rate
        self.multipliers = np.zeros(distances.shape)
        self.targets = np.eye(classes)[rows.labels][:, None]
        priors = np.log(np.bincount(rows.labels, rows.weights, classes).clip(min=1e-9))
        self.base = priors[1:] - priors[0] if classes == 2 else priors - priors.max()

    def logits(self, margins: np.ndarray) -> np.ndarray:
        """[pairs, classes]."""
        margins = margins.reshape(-1, len(self.base)) + self.base
        return np.hstack([np.zeros_like(margins), margins]) if self.classes == 2 else margins

    def __call__(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature, each shaped like `margins`."""
        logits = self.logits(margins).reshape(*self.distances.shape, self.classes)
        chances, constraint = softmax(logits, axis=2), self.constraint
        # D is 2 (1 - p) / classes for the label's probability p, so λ D only adds to the log loss's own weight.
        share = 2 / self.classes * (chances * self.targets).sum(axis=2)
        emphasis = (1 + self.multipliers * share)[:, :, None]
        gradient, curvature = emphasis * (chances - self.targets), emphasis * chances * (1 - chances)
        violations = 2 / self.classes - share - constraint.lipschitz * self.distances
        self.multipliers = (self.multipliers + constraint.multiplier_rate * violations).clip(min=0)
        if constraint.gap_weight:
            leads = logits - logits.mean(axis=2, keepdims=True)
            gradient += 2 * constraint.gap_weight * (leads - leads.mean(axis=1, keepdims=True))
            # Most leaves hold all of a row's counterparts, and feel no curvature from the gaps. Counting it in full
            # would slow them all; this share is enough to keep the other leaves from overshooting.
            curvature += self.rate * 2 * constraint.gap_weight
        parts = (self.rows.weights[:, None, None] * each[:, :, -len(self.base) :] for each in (gradient, curvature))
        gradient, curvature = (each.reshape(margins.shape) for each in parts)
        return gradient, curvature
