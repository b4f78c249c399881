"""Threshold post-processing (Hardt, Price and Srebro 2016), through Fairlearn's ThresholdOptimizer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbench.methods import Declined, FairlearnMethod, Range, Weight, option

if TYPE_CHECKING:
    from fairbench.methods import Predictor, Task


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
        features = task.first_rows(len(labels)).cpu()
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
