"""The parts that a correction is made of: small boosted estimates, from a row's other columns, of its group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fairbench.repair.problem import Problem

if TYPE_CHECKING:
    import lightgbm

FOLDS = 3
ROUNDS = 30
_SETTINGS = {
    # With squared error an estimate is a plain sum of leaves, so any weighted sum of estimates is a list of trees.
    "objective": "regression",
    "learning_rate": 0.2,
    "num_leaves": 16,
    "lambda_l2": 10,
    "max_cat_to_onehot": 8,
    "feature_pre_filter": False,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Basis:
    """One booster for each target. `held_out` [rows, targets] is what boosters that never saw a row make of it.

    The weights are chosen on `held_out`. A booster knows the groups of its own training rows too well, so weights
    chosen on its own estimates would do less for new rows than they promise. Those estimates are `fitted`: they are
    what the new model adds on these very rows.
    """

    boosters: list["lightgbm.Booster"]
    held_out: np.ndarray
    fitted: np.ndarray


def memberships(problem: Problem) -> list[np.ndarray]:
    """For each group but an attribute's largest, which is the rest: 1 for its rows and 0 for others, standardised."""
    targets = []
    for grouping in problem.groupings:
        members = [grouping.codes == group for group in range(len(grouping.names))]
        shares = [np.average(member, weights=problem.weights) for member in members]
        for group, (member, share) in enumerate(zip(members, shares, strict=True)):
            if group != np.argmax(shares) and share > 0:
                targets.append((member - share) / np.sqrt(share * (1 - share)))
    return targets


def fit_basis(problem: Problem, values: np.ndarray, categorical: np.ndarray, targets: Sequence[np.ndarray]) -> Basis:
    """Estimate each of `targets` [rows] with as many trees as held-out rows gain from.

    Any more would only memorise these rows, and treat them otherwise than new ones. A target that the inputs say
    nothing about is left out. The inputs' `values` [rows, inputs] have NaN for a missing cell, and `categorical`
    [inputs] is a mask.
    """
    import lightgbm

    # XGBoost and ONNX compare in float32, so no split may fall between two values that it cannot tell apart.
    values = values.astype(np.float32)
    if not targets or not (values != values[0]).any():
        return Basis([], *np.zeros((2, len(values), 0)))
    settings = _SETTINGS | {"min_data_in_leaf": int(np.clip(len(values) // 100, 5, 50))}
    columns = np.flatnonzero(categorical).tolist()
    table = lightgbm.Dataset(
        values, targets[0], weight=problem.weights, categorical_feature=columns, params=settings
    ).construct()

    folds = [problem.blocks % FOLDS == fold for fold in np.unique(problem.blocks % FOLDS)]
    parts = [(inside, table.subset(np.flatnonzero(~inside).tolist()).construct()) for inside in folds]
    boosters, held_out = [], []
    for target in targets:
        estimates = np.zeros((1 + ROUNDS, len(values)))  # after each number of trees
        for inside, others in parts:
            booster = lightgbm.train(settings, others.set_label(target[~inside]), ROUNDS, keep_training_booster=True)
            estimates[0, inside] = np.average(target[~inside], weights=problem.weights[~inside])
            unseen = values[inside]
            steps = [booster.predict(unseen, start, 1, num_threads=1) for start in range(ROUNDS)]
            estimates[1:, inside] = np.cumsum(steps, axis=0)
        if rounds := int(((estimates - target) ** 2 @ problem.weights).argmin()):
            boosters.append(lightgbm.train(settings, table.set_label(target), rounds))
            held_out.append(estimates[rounds].copy())
    fitted = [booster.predict(values, num_threads=1) for booster in boosters]
    return Basis(boosters, *(np.reshape(each, (-1, len(values))).T for each in (held_out, fitted)))
