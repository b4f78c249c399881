"""The reductions approach (Agarwal et al. 2018), through Fairlearn's ExponentiatedGradient."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbench.methods import Count, Declined, FairlearnMethod, Positive, Range, Weight, option

if TYPE_CHECKING:
    from fairbench.methods import Predictor, Task

_ALIKE = 0.02  # the mean difference in the rows' gains below which two problems share a fit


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

    def fit(self, task: Task) -> Predictor:
        from fairbench.methods import Apart

        self.check(task)
        seen = task.without_sensitive() if self.blind else task
        return Apart([self._fit_run(seen.only(run)) for run in range(len(task.seeds))])

    def _fit_run(self, task: Task) -> Predictor:
        from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient

        from fairbench.methods import Mixture

        real = task.training_table.real[0]
        labels, pools = task.training_table.labels[0, real], []
        for groups in task.groups()[0, real].T:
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
            _Oracle(task, self.fits),
            moment(difference_bound=self.slack),
            eps=1 / self.bound,
            eta0=self.step_size,
        ).fit(positions, labels[positions[:, 0]], sensitive_features=np.concatenate(pools), **strata)

        members, shares, constant = [], [], np.zeros(1)
        for place, share in search.weights_[search.weights_ > 0].sort_index().items():
            if (model := getattr(search.predictors_[place], "model", None)) is None:
                constant += share * search.predictors_[place].predict(positions[:1])
            else:
                members.append(model)
                shares.append(share)
        return Mixture(members, np.array(shares, dtype=np.float64), constant)


class _Oracle:
    """Answers one run's cost-sensitive problems with the user's model, fitting at most `fits` of them.

    Fairlearn takes it for an estimator, whose rows [rows, 1] are positions among the training rows, and may repeat. It
    fits a copy for each problem. The copies share all that has been learned, and each keeps its own answer.
    """

    def __init__(self, task: Task, fits: int) -> None:
        self.task, self.fits, self.learn = task, fits, task.learner()
        self.rows = int(task.training_table.real.sum())
        self.features = task.first_rows(self.rows).cpu().double()
        self.problems: list[np.ndarray] = []
        self.answers: list[tuple[Predictor | None, np.ndarray]] = [(None, np.full(self.rows, each)) for each in (0, 1)]
        # A gain follows from a row's label and groups, so a validation row has that of a training row like it.
        training, validation = (
            np.column_stack([table.labels[0], task.groups_of(table.coded[0])]).tolist()
            for table in (task.training_table, task.validation_table)
        )
        example = {tuple(kind): row for row, kind in enumerate(training[: self.rows])}
        self.twins = np.array([example.get(tuple(kind), -1) for kind in validation])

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
            training = np.pad(gains, (0, self.task.training_table.real.shape[1] - self.rows))
            plain = 2.0 * self.task.validation_table.labels[0] - 1
            model = self.learn(training[None], np.where(self.twins < 0, plain, gains[self.twins])[None]).to("cpu")
            self.problems.append(gains)
            self.answers.append((model, (Mixture.lead(model, self.features) > 0).astype(np.int64)))
        self.model, self.decisions = max(self.answers, key=lambda answer: gains @ answer[1])

    def predict(self, positions: np.ndarray) -> np.ndarray:
        return self.decisions[positions[:, 0]]
