"""The group-fairness references.

Reweighing (Kamiran and Calders 2012) runs through AIF360. Threshold post-processing (Hardt, Price and Srebro 2016) uses
Fairlearn's ThresholdOptimizer, and the reductions approach (Agarwal et al. 2018) its ExponentiatedGradient. Adversarial
debiasing (Zhang, Lemoine and Mitchell 2018) is written out here.
"""

from __future__ import annotations

import copy
import logging
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fairbench.methods import (
    Count,
    Declined,
    Mitigator,
    Parameters,
    Positive,
    Range,
    Weight,
    label_losses,
    option,
    run_by_run,
)

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Batch, Network, Predictor, Task

_ALIKE = 0.02  # the mean difference in the rows' gains below which two of a reduction's problems share a fit


@dataclass(frozen=True)
class Reweighing(Mitigator):
    """The group-fairness reference: weighs rows so that group and label are independent."""

    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        table, groups = task.training_table, task.groups()
        weights = np.ones(table.real.shape)
        for run, real in enumerate(table.weights > 0):
            weights[run, real] = row_weights(groups[run, real], table.labels[run, real], table.weights[run, real])
        return task.weighted(weights).fit_classifier()


def row_weights(groups: np.ndarray, labels: np.ndarray, given: np.ndarray) -> np.ndarray:
    """A factor for each row's `given` weight. Each combination in `groups` [rows, attributes] is one group."""
    # AIF360 warns and logs about extras that we do not use, and configures the root logger if that has no handler.
    handlers, logging.root.handlers = logging.root.handlers, [logging.NullHandler()]
    try:
        with warnings.catch_warnings(action="ignore"):
            from aif360.sklearn.preprocessing import Reweighing
    finally:
        logging.root.handlers = handlers
    combinations = np.unique(groups, axis=0, return_inverse=True)[1].ravel()
    return Reweighing(combinations).fit_transform(groups, labels, given.astype(float))[1] / given


@dataclass(frozen=True)
class AdversarialDebiasing(Mitigator):
    """A group-fairness reference: trains so that an adversary cannot tell a row's groups from its scores."""

    constraint: Literal["demographic_parity", "equalized_odds"] = option(
        "demographic_parity", "demographic_parity; or equalized_odds, where the adversary is told the label too"
    )
    adversary_weight: Weight = option(1.0, "α, on the adversary's loss")
    adversary_rate: Positive = option(0.1, "the learning rate of the adversary's Adam")
    projection: bool = option(True, "remove from each step the part that would help the adversary")
    blind: bool = option(False, "keep the attributes from the model, so that deciding needs none")

    fairness_weight = "adversary_weight"
    search_space = {"adversary_weight": Range(0.1, 30, log=True), "adversary_rate": Range(0.01, 0.3, log=True)}
    step_cost = 8

    def fit(self, task: Task) -> Predictor:
        """Train a model in a contest with its adversary, which moves at each step too.

        The step is ∇L − its projection on ∇A − α ∇A, where L is the model's loss and A the adversary's. No real loss
        has that gradient, so `contest` returns a stand-in that does.
        """
        from torch.autograd import grad

        from fairbench.methods import Adam

        counts = task.group_counts
        classes, groups = task.tensor(np.arange(task.classes)), task.tensor(task.groups().astype(np.int64))
        told_label = self.constraint == "equalized_odds"
        adversary = _new_adversary(task, task.classes**2 if told_label else task.classes, counts)
        adam = Adam(adversary.flat.requires_grad_().detach())

        def adversary_loss(scores: Tensor, batch: Batch) -> Tensor:
            """Its cross-entropy [runs], averaged over attributes. A row whose group is unknown adds nothing."""
            sharpness, weight, bias = adversary.parts()
            seen = ((1 + sharpness.abs()) * scores.mT).softmax(1)  # rows last, where torch's softmax is fastest
            if told_label:
                seen = (seen[:, None] * (batch.labels[:, None] == classes[:, None])[:, :, None]).flatten(1, 2)
            guesses = bias.mT.baddbmm(weight.mT, seen).split(counts, 1)
            truths = groups.take_along_dim(batch.rows[:, :, None], dim=1).unbind(2)
            losses = [
                label_losses(guess.mT, truth.clamp(min=0), hinge=False) * (truth >= 0)
                for guess, truth in zip(guesses, truths, strict=True)
            ]
            return batch.mean(sum(losses[1:], losses[0])) / len(counts)

        def contest(model: Network, batch: Batch) -> Tensor:
            scores = model(batch.features)
            loss = batch.mean(label_losses(scores, batch.labels, task.settings.hinge))
            (own,) = grad(loss.sum(), model.flat, retain_graph=True)
            helping, adversarys = grad(adversary_loss(scores, batch).sum(), [model.flat, adversary.flat])
            adam.step(adversarys, self.adversary_rate)
            if self.projection:
                direction = helping / helping.norm(dim=1, keepdim=True).clamp(min=1e-12)
                own = own - (own * direction).sum(1, keepdim=True) * direction
            return (model.flat * (own - self.adversary_weight * helping)).sum(1)

        trained_on = task.without_sensitive() if self.blind else task
        model = trained_on.new_model()
        trained_on.train(model, contest)
        return model


def _new_adversary(task: Task, inputs: int, counts: list[int]) -> Parameters:
    """One that sharpens the model's probabilities by a learned factor, and is then linear.

    It has a softmax for each attribute, over that one's `counts` of groups. Its parts are the sharpness [runs, 1, 1], a
    weight [runs, inputs, groups] and a bias [runs, 1, groups].
    """
    # Starting from the groups' shares, it spends no steps on learning them through the scores.
    sizes = [
        np.concatenate([np.bincount(own + 1, rows, count + 1)[1:] for own, count in zip(run.T, counts, strict=True)])
        for run, rows in zip(task.groups(), task.training_table.weights, strict=True)
    ]
    parts = np.ones((len(sizes), 1, 1)), np.zeros((len(sizes), inputs, sum(counts))), np.log1p(sizes)[:, None]
    return Parameters(list(map(task.tensor, parts)))


@dataclass(frozen=True)
class FairlearnMethod(Mitigator):
    """The base for a method that hands Fairlearn two classes, unweighted rows, and groups of a usable size.

    Example:
        self.check(task)
        pools = self.pools(groups, usable=np.ones(groups.max() + 1, dtype=bool))[groups]
    """

    constraint: Literal["demographic_parity", "equalized_odds"] = option(
        "demographic_parity", "what the groups must share: demographic_parity or equalized_odds"
    )
    pool_below: Count = option(30, "groups with fewer training rows are treated as one")

    needs_gradients = False
    continues = False
    fairness_weight = "slack"

    @staticmethod
    def check(task: Task) -> None:
        """Decline what Fairlearn cannot do."""
        if task.classes != 2:
            raise Declined(f"Fairlearn's constraints are for two classes, and the label has {task.classes}")
        table = task.training_table
        if np.ptp(table.weights[table.real]) > 1e-6:
            raise Declined("Fairlearn's constraints take no row weights; leave out --weights")

    def pools(self, groups: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """The pool [groups] of each group that `groups` [rows] numbers from 0. Pools are numbered from 0 too.

        A large enough group that is `usable` [groups] is a pool of its own, and all others share the last. If that is
        still too small, it joins the smallest, so long as two pools are left.
        """
        sizes = np.bincount(groups)
        alone = usable & (sizes >= self.pool_below)
        if alone.sum() < 2:
            alone = usable.copy()  # pooling would leave nothing to compare
        elif alone.sum() > 2 and 0 < sizes[~alone].sum() < self.pool_below:
            alone[np.flatnonzero(alone)[sizes[alone].argmin()]] = False
        return np.where(alone, np.cumsum(alone) - 1, alone.sum())


@dataclass(frozen=True)
class Thresholds(FairlearnMethod):
    """A group-fairness reference: the baseline, with Fairlearn's random thresholds for each group."""

    slack: Weight = option(0.0, "the gap in selection rates that two groups may keep on the training rows")

    search_space = {"slack": Range(0.0, 0.2)}

    def __post_init__(self) -> None:
        if self.slack and self.constraint == "equalized_odds":
            raise ValueError("Fairlearn's thresholds meet equalized_odds only exactly, so slack must be 0")

    def fit(self, task: Task) -> Predictor:
        from fairbench.methods import Apart

        self.check(task)
        stack = task.fit_classifier()
        return Apart([self._fit_run(task.only(run), stack.run(run).to("cpu")) for run in range(len(task.seeds))])

    def _fit_run(self, task: Task, model: Predictor) -> Predictor:
        from fairbench.methods import GroupThresholds

        labels = task.training_table.labels[task.training_table.real]
        features = task.first_rows(len(labels))
        leads = GroupThresholds.lead(model, features)
        if not np.isfinite(leads).all():
            return model  # it diverged, which the run reports
        ruler, cuts = GroupThresholds.scales(task.counterparts, task.encoders[0])
        combinations, groups = np.unique(GroupThresholds.groups(features, ruler, cuts), axis=0, return_inverse=True)
        groups = groups.ravel()
        pools = self._pools_of_both_outcomes(groups, labels)
        rules = self._optimise(leads, labels, pools[groups])
        # Under equalized odds, a rule ignores the score with some chance, and then tosses a coin.
        ignoring = np.array([rule.get("p_ignore", 0.0) for rule in rules])
        return GroupThresholds(
            [model],
            ruler,
            cuts,
            combinations,
            rules=np.append(pools, pools[np.bincount(groups).argmin()]),  # one never met goes with the rarest
            thresholds=np.array([[rule.operation0.threshold, rule.operation1.threshold] for rule in rules]),
            shares=(1 - ignoring[:, None]) * [[rule.p0, rule.p1] for rule in rules],
            constant=ignoring * [rule.get("prediction_constant", 0.0) for rule in rules],
        )

    def _pools_of_both_outcomes(self, groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each group's pool [groups]. Fairlearn refuses one whose rows all have the same label."""
        pools = self.pools(groups, _have_both(groups, labels))
        if not _have_both(pools[groups], labels).all():
            last = pools.max()
            if last < 2:
                raise Declined("Fairlearn's thresholds need two groups whose training rows have both outcomes")
            pools[pools == last] = np.bincount(pools[groups])[:last].argmin()
        return pools

    def _optimise(self, leads: np.ndarray, labels: np.ndarray, pools: np.ndarray) -> list[Any]:
        """Fairlearn's rule for each pool. All three are [rows]."""
        from fairlearn.postprocessing import ThresholdOptimizer
        from sklearn.linear_model import LinearRegression

        # Fairlearn wants a fitted estimator, and this one gives each lead back as it is.
        unchanged = LinearRegression()
        unchanged.coef_, unchanged.intercept_ = np.ones(1), 0.0
        optimizer = ThresholdOptimizer(
            estimator=unchanged,
            constraints=self.constraint,
            prefit=True,
            predict_method="predict",
            tol=min(self.slack, 1.0) or None,
        ).fit(leads[:, None], labels, sensitive_features=pools)
        return [optimizer.interpolated_thresholder_.interpolation_dict[pool] for pool in range(pools.max() + 1)]


def _have_both(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which groups [groups] have rows of both classes."""
    seconds = np.bincount(groups, labels)
    return (seconds > 0) & (seconds < np.bincount(groups))


@dataclass(frozen=True)
class Reductions(FairlearnMethod):
    """A group-fairness reference: Fairlearn's random mixture of models, each fitted to reweighted rows."""

    slack: Weight = option(0.01, "how far a group's rate may lie from everyone's on the training rows")
    fits: Count = option(15, "the most models to fit")
    bound: Positive = option(2.0, "B, the most error that a unit of broken constraint can cost")
    step_size: Positive = option(2.0, "η, of the multipliers")
    blind: bool = option(False, "keep the attributes from the models, so that deciding needs none")

    search_space = {"slack": Range(0.002, 0.2, log=True)}
    step_cost = 20

    @run_by_run
    def fit(self, task: Task) -> Predictor:
        from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient

        from fairbench.methods import Mixture

        self.check(task)
        real = task.training_table.real
        labels, pools = task.training_table.labels[real], []
        for groups in task.groups()[real].T:
            found, groups = np.unique(groups, return_inverse=True)
            if len(found) > 1:
                pools.append(self.pools(groups, np.ones(len(found), dtype=bool))[groups])
        if not pools:
            raise Declined("the training rows hold only one group, so there is no constraint to meet")
        # Fairlearn would cross several attributes. With a copy of the rows for each, as a stratum, it holds them apart.
        positions = np.tile(np.arange(len(labels)), len(pools))[:, None]
        strata = {"control_features": np.repeat(np.arange(len(pools)), len(labels))} if len(pools) > 1 else {}
        moment = DemographicParity if self.constraint == "demographic_parity" else EqualizedOdds
        search = ExponentiatedGradient(
            _Oracle(task.without_sensitive() if self.blind else task, self.fits),
            moment(difference_bound=self.slack),
            eps=1 / self.bound,
            eta0=self.step_size,
        ).fit(positions, labels[positions[:, 0]], sensitive_features=np.concatenate(pools), **strata)

        members, shares, constant = [], [], np.zeros(1)
        for place, share in search.weights_[search.weights_ > 0].sort_index().items():
            answer = search.predictors_[place]
            if (model := getattr(answer, "model", None)) is None:
                constant += share * answer.predict(positions[:1])
            else:
                members.append(model)
                shares.append(share)
        return Mixture(members, np.array(shares), constant)


class _Oracle:
    """Answers one run's cost-sensitive problems with the user's model, fitting at most `fits` of them.

    Fairlearn takes it for an estimator, whose rows [rows, 1] are positions among the training rows, and may repeat. It
    fits a copy for each problem. The copies share all that has been learned, and each keeps its own answer.
    """

    def __init__(self, task: Task, fits: int) -> None:
        self.fits, self.learn = fits, task.learner()
        rows = int(task.training_table.real.sum())
        self.features = task.first_rows(rows).double()
        self.problems: list[np.ndarray] = []
        self.answers: list[tuple[Predictor | None, np.ndarray]] = [(None, np.full(rows, each)) for each in (0, 1)]
        # A gain follows from a row's label and groups, so any row has that of a training row of its kind.
        self.kinds = [
            list(map(tuple, np.column_stack([table.labels[0], task.groups_of(table.coded[0])]).tolist()))
            for table in (task.training_table, task.validation_table)
        ]

    def __sklearn_clone__(self) -> _Oracle:
        return copy.copy(self)

    def fit(self, positions: np.ndarray, labels: Any, sample_weight: Any) -> None:
        """Keep the `model` that gains most, and its `decisions` [rows]. It is None where no fit beats a constant."""
        from fairbench.methods import Mixture

        # Each row's gain from deciding the second class.
        gains = np.bincount(positions[:, 0], (2 * np.asarray(labels) - 1) * np.asarray(sample_weight))
        gains = gains / (np.abs(gains).mean() or 1)
        new = all(np.abs(gains - each).mean() > _ALIKE for each in self.problems)
        if new and len(self.problems) < self.fits and gains.min() < 0 < gains.max():
            by_kind = dict(zip(self.kinds[0], gains, strict=False))
            spread = (np.array([[by_kind.get(kind, 2.0 * kind[0] - 1) for kind in kinds]]) for kinds in self.kinds)
            model = self.learn(*spread).to("cpu")
            self.problems.append(gains)
            self.answers.append((model, (Mixture.lead(model, self.features) > 0).astype(np.int64)))
        self.model, self.decisions = max(self.answers, key=lambda answer: gains @ answer[1])

    def predict(self, positions: np.ndarray) -> np.ndarray:
        return self.decisions[positions[:, 0]]
