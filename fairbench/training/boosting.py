"""How boosted trees are trained: by scikit-learn, or by LightGBM under a constraint and where speed matters most."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_softmax, softmax

from fairbench.models.predictor import Predictor
from fairbench.models.settings import LEAVES, Settings
from fairbench.models.trees import histogram
from fairbench.models.trees.gbdt import Trees
from fairbench.models.trees.lightgbm_text import read_trees
from fairbench.options import Training

if TYPE_CHECKING:
    from fairbench.training.populations import Augmented, Constraint, Population
    from fairbench.training.rows import Rows
    from fairbench.training.stack import Learner, Stack

MOST_COPIES = 6  # of a row: trees need the augmented table itself
PATIENCE = 10  # rounds without a better validation loss, as in scikit-learn


@dataclass(frozen=True)
class RunRows:
    """One run's rows that carry weight, which `kept` marks among all of its rows.

    `labels` and `weights` are [rows], and `features` [rows, ..., inputs].
    """

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    kept: np.ndarray


def settings(model: str, training: Training, rows: int, inputs: int) -> Settings:
    return Settings(
        model,
        training.encoding,
        epochs=training.epochs or 300,
        batch_size=rows,
        learning_rate=training.learning_rate or 0.1,
        optimizer="boosting",
        leaves=training.leaves or LEAVES,
    )


def fit(stack: Stack, population: Population | None, constraint: Constraint) -> Predictor:
    """Boost on a few counterparts of each row, or on the rows alone, stopping when the validation loss does."""
    from fairbench.models.apart import stacked

    runs, few = range(len(stack.seeds)), population and population.at_most(MOST_COPIES)
    if constraint.multiplier_rate or constraint.gap_weight:
        table = stack.augmented(few or stack.populations.own())
        return stacked([_constrained(stack, run, table, constraint) for run in runs])
    rows = stack.augmented(few).as_rows() if few else stack.training
    return stacked([_plain(stack, run, _real(rows, run)) for run in runs])


def learner(stack: Stack) -> Learner:
    """Quick fits of one run: LightGBM bins the rows once, and takes a tenth of the rounds at thrice the rate."""
    import lightgbm

    rows, held = _real(stack.training, 0), _real(stack.validation, 0)
    rate, rounds = stack.settings.learning_rate, max(10, stack.settings.epochs // 10)
    parameters = _lightgbm_parameters(stack, 0, _leaf_size(rows)) | {
        "objective": "binary",
        "metric": "binary_logloss",
        "learning_rate": min(3 * rate, max(rate, 0.5)),
        "early_stopping_round": 3 if held.kept.any() else 0,
    }
    binned = lightgbm.Dataset(rows.features, rows.labels, params=parameters).construct()
    checks = [binned.create_valid(held.features, held.labels, params=parameters).construct()] if held.kept.any() else []

    def learn(*gains: np.ndarray) -> Trees:
        for table, part, padded in zip([binned, *checks], (rows, held), gains, strict=False):
            own = padded[0, part.kept]
            table.set_label(own > 0)
            table.set_field("weight", part.weights * np.abs(own).astype(np.float32))  # set_weight skips a list of ones
        booster = lightgbm.train(parameters, binned, rounds, checks)
        return Trees(read_trees(booster.model_to_string()), np.arange(2), 2)

    return learn


def _plain(stack: Stack, run: int, rows: RunRows) -> Trees:
    from sklearn.ensemble import HistGradientBoostingClassifier

    held, stopping = _real(stack.validation, run), {}
    known = np.isin(held.labels, rows.labels)
    if known.any():
        weights = _unless_even(held.weights[known])
        stopping = {"X_val": held.features[known], "y_val": held.labels[known], "sample_weight_val": weights}
    estimator = HistGradientBoostingClassifier(
        learning_rate=stack.settings.learning_rate,
        max_iter=stack.settings.epochs,
        max_leaf_nodes=stack.settings.leaves,
        min_samples_leaf=_leaf_size(rows),
        early_stopping=bool(stopping),
        random_state=_state(stack, run),
    ).fit(rows.features, rows.labels, _unless_even(rows.weights), **stopping)
    return Trees(histogram.from_estimator(estimator), estimator.classes_, stack.classes)


def _constrained(stack: Stack, run: int, table: Augmented, constraint: Constraint) -> Trees:
    """LightGBM grows the trees, on the gradients of a `SiameseObjective`."""
    import lightgbm

    rows, held = _real(table, run), _real(stack.validation, run)
    distances = table.distances[run].cpu().numpy()[rows.kept]
    objective = SiameseObjective(rows, distances, stack.classes, constraint, stack.settings.learning_rate)

    def loss(margins: np.ndarray, _: object) -> tuple[str, float, bool]:
        losses = -log_softmax(objective.logits(margins), axis=1)[np.arange(len(margins)), held.labels]
        return "log loss", float(np.average(losses, weights=held.weights)), False

    _, pairs, inputs = rows.features.shape
    training = lightgbm.Dataset(rows.features.reshape(-1, inputs), rows.labels.repeat(pairs))
    checks = [training.create_valid(held.features, held.labels)] if held.kept.any() else []
    parameters = _lightgbm_parameters(stack, run, _leaf_size(rows) * pairs) | {
        "objective": lambda margins, _: objective(margins),  # LightGBM would copy the object, rows and all
        "num_class": len(objective.base),
        "metric": "none",
        "early_stopping_round": PATIENCE if checks else 0,
    }
    booster = lightgbm.train(parameters, training, stack.settings.epochs, checks, feval=loss)
    ensemble = replace(read_trees(booster.model_to_string()), base=objective.base)
    return Trees(ensemble, np.arange(stack.classes), stack.classes)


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


def _lightgbm_parameters(stack: Stack, run: int, least: int) -> dict[str, Any]:
    """For repeatable trees on one thread, with `least` rows in a leaf."""
    return {
        "learning_rate": stack.settings.learning_rate,
        "num_leaves": stack.settings.leaves,
        "min_data_in_leaf": least,
        "min_data_in_bin": 1,
        "seed": _state(stack, run),
        "num_threads": 1,
        "deterministic": True,
        "force_row_wise": True,
        "verbosity": -1,
    }


def _state(stack: Stack, run: int) -> int:
    return int(stack.generators("trees")[run].integers(2**31))


def _real(rows: Rows | Augmented, run: int) -> RunRows:
    features, labels, weights = (each[run].cpu().numpy() for each in (rows.features, rows.labels, rows.weights))
    kept = weights > 0
    return RunRows(features[kept], labels[kept], weights[kept], kept)


def _leaf_size(rows: RunRows) -> int:
    return min(20, max(1, len(rows.labels) // 20))


def _unless_even(weights: np.ndarray) -> np.ndarray | None:
    return None if (weights == 1).all() else weights
