"""Training on the nearby inputs, in the fair metric, on which the model does worst.

SenSR is sensitive subspace robustness (Yurochkin, Bower and Sun 2020), and SenSeI is sensitive set invariance
(Yurochkin and Sun 2021). Their fair distance is squared length, once the sensitive subspace is projected out.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import NonNegativeInt

from fairbench.methods import Count, Mitigator, Positive, Range, Weight, option

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Batch, Column, Harm, Network, Objective, Predictor, Task

_NOISE = 0.1
LEAST_AUC, LEAST_R_SQUARED = 0.8, 0.5
_MOST_ROWS = 5_000  # plenty for a linear direction
_FEWEST_HELD_ROWS = 10  # on each side; with fewer, a high AUC may be luck
_MOST_VALUES = 10  # an attribute's commonest values, each of which may add a direction


@dataclass(frozen=True)
class Adversarial(Mitigator):
    """The base for a method that trains on the worst inputs near each row. `attack` finds them.

    Steps × rate should be about 1, or the attack never reaches a real change of attribute.

    Example:
        worst, distance = self.attack(model, batch, metric, penalty, next(starts), Harm.of_change(scores))
    """

    attack_steps: Count = option(10, "Adam steps of the attack, for each batch")
    attack_rate: Positive = option(0.1, "their learning rate")

    step_cost = 15

    def attack(
        self, model: Network, batch: Batch, metric: FairMetric, penalty: Tensor, start: Tensor, harm: Harm
    ) -> tuple[Tensor, Tensor]:
        """Maximise `harm` − `penalty` × fair distance, from the moves `start` [runs, features, rows].

        Returns the worst inputs [runs, rows, features] and their mean distance [runs].
        """
        moves = start.contiguous().clone()
        harm.climb(model, batch.features, moves, metric.basis, penalty, self.attack_steps, self.attack_rate)
        return batch.features + moves.mT, batch.mean(metric(moves))


def starting_moves(task: Task) -> Iterator[Tensor]:
    """Small uniform noise [runs, features, rows] for each step, from which an attack sets out.

    Example:
        starts = starting_moves(task)  # then next(starts) in each step
    """
    generators, shape = task.generators("attack"), (task.inputs, task.settings.batch_size)
    while True:
        noise = np.stack([generator.random(shape, np.float32) for generator in generators])
        yield task.tensor(noise).sub(0.5).mul_(2 * _NOISE)


def label_losses(scores: Tensor, labels: Tensor, hinge: bool) -> Tensor:
    """Cross-entropy [runs, rows] of `scores` [runs, rows, classes]; with `hinge`, the SVM's loss.

    Example:
        batch.mean(label_losses(model(batch.features), batch.labels, task.settings.hinge))
    """
    from fairbench.methods import paper_losses

    if hinge:
        return paper_losses(scores, labels, hinge)[0]
    return -scores.mT.log_softmax(1).gather(1, labels[:, None])[:, 0]


@dataclass(frozen=True)
class SenSR(Adversarial):
    """SenSR: trains on the worst inputs that are close in the fair metric."""

    budget: Weight = option(0.001, "ε, the mean fair distance that the attack may use")
    penalty_rate: Weight = option(10.0, "the step size of λ, the attack's price of distance")
    warm_up: NonNegativeInt = option(100, "ordinary steps before the first attack")

    fairness_weight = "budget"
    search_space = {"budget": Range(0.00001, 0.1, log=True), "penalty_rate": Range(1, 100, log=True)}

    def fit(self, task: Task) -> Predictor:
        model = task.new_model()
        hinge = task.settings.hinge
        if self.warm_up:
            # Attacked from its first step, a network can find it easiest to switch off and predict one class.
            task.train(
                model,
                lambda model, batch: batch.mean(label_losses(model(batch.features), batch.labels, hinge)),
                self.warm_up,
            )
        task.train(model, self.objective(learn_fair_metric(task), starting_moves(task), hinge))
        return model

    def objective(self, metric: FairMetric, starts: Iterator[Tensor], hinge: bool) -> Objective:
        from fairbench.methods import Harm

        penalty = metric.basis.new_ones(len(metric.basis))

        def loss(model: Network, batch: Batch) -> Tensor:
            harm = Harm.of_labels(batch.labels, int(model.widths[-1]), hinge)
            worst, distance = self.attack(model, batch, metric, penalty, next(starts), harm)
            penalty.add_(distance - self.budget, alpha=self.penalty_rate).clamp_(min=0)
            return batch.mean(label_losses(model(worst), batch.labels, hinge))

        return loss


@dataclass(frozen=True)
class SenSeI(Adversarial):
    """SenSeI: penalises a change of scores between inputs that are close in the fair metric."""

    budget: Positive = option(0.01, "ε, the mean fair distance that the attack may use")
    invariance_weight: Weight = option(1.0, "ρ, on the change of scores")

    fairness_weight = "invariance_weight"
    search_space = {"invariance_weight": Range(0.03, 30, log=True), "budget": Range(0.001, 0.1, log=True)}

    def fit(self, task: Task) -> Predictor:
        model = task.new_model()
        task.train(model, self.objective(learn_fair_metric(task), starting_moves(task), task.settings.hinge))
        return model

    def objective(self, metric: FairMetric, starts: Iterator[Tensor], hinge: bool) -> Objective:
        from fairbench.methods import Harm

        penalty = metric.basis.new_ones(len(metric.basis))

        def loss(model: Network, batch: Batch) -> Tensor:
            scores = model(batch.features)
            worst, distance = self.attack(model, batch, metric, penalty, next(starts), Harm.of_change(scores))
            # The floor keeps the ratio finite when the attack stays inside the sensitive subspace.
            ratio = distance.clamp(min=self.budget) / distance.clamp(min=self.budget * 1e-6, max=self.budget)
            penalty.add_((distance - self.budget) * ratio).clamp_(min=1e-5)
            change = (scores - model(worst)).square().sum(2)
            return batch.mean(label_losses(scores, batch.labels, hinge) + self.invariance_weight * change)

        return loss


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
