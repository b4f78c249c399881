"""Small boosted estimates from a row's columns, held out by folds.

Those of its group are the parts of a correction. One of its label shows whether the old model memorised it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbench.models.trees.lightgbm_text import read_trees
from fairbench.notes import Note
from fairbench.repair.forms.nodes import Node, forest_of, with_constants_folded
from fairbench.repair.problem import Problem, StartingModel

FOLDS = 3
ROUNDS = 30
_FEWEST_ROWS, _MOST_ROWS = 200, 6_000  # to tell memorising by
_SMALLEST_LEAD = 0.05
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
    """One LightGBM booster for each target. `held_out` is what boosters that never saw a row make of it.

    It and `fitted` are [rows, 1 + targets], and begin with a column of ones, for a constant.

    The weights are chosen on `held_out`. A booster knows the groups of its own training rows too well, so weights
    chosen on its own estimates would do less for new rows than they promise. Those estimates are `fitted`: they are
    what the new model adds on these very rows.
    """

    boosters: list[Any]
    held_out: np.ndarray
    fitted: np.ndarray

    def trees(self, weights: np.ndarray) -> list[Node]:
        """The trees that add up to `fitted @ weights`."""
        trees = [Node(float(weights[0]))]
        for booster, weight in zip(self.boosters, weights[1:], strict=True):
            trees += [tree.mapped(float(weight)) for tree in forest_of(read_trees(booster.model_to_string()))[0]]
        return with_constants_folded(trees) if weights.any() else []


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


def fit_basis(
    values: np.ndarray, categorical: np.ndarray, targets: list[np.ndarray], weights: np.ndarray, blocks: np.ndarray
) -> Basis:
    """Estimate each of `targets` [rows] with as many trees as held-out rows gain from.

    Any more would only memorise these rows, and treat them otherwise than new ones. A target that the inputs say
    nothing about is left out. The inputs' `values` [rows, inputs] have NaN for a missing cell, and `categorical`
    [inputs] is a mask. `weights` and `blocks` are [rows].
    """
    import lightgbm

    # XGBoost and ONNX compare in float32, so no split may fall between two values that it cannot tell apart.
    values, ones = values.astype(np.float32), np.ones(len(values))
    if not targets or not (values != values[0]).any():
        return Basis([], ones[:, None], ones[:, None])
    settings = _SETTINGS | {"min_data_in_leaf": int(np.clip(len(values) // 100, 5, 50))}
    columns = np.flatnonzero(categorical).tolist()
    table = lightgbm.Dataset(
        values, targets[0], weight=weights, categorical_feature=columns, params=settings
    ).construct()

    folds = [blocks % FOLDS == fold for fold in np.unique(blocks % FOLDS)]
    parts = [(inside, table.subset(np.flatnonzero(~inside).tolist()).construct()) for inside in folds]
    boosters, held_out = [], [ones]
    for target in targets:
        estimates = np.zeros((1 + ROUNDS, len(values)))  # after each number of trees
        for inside, others in parts:
            booster = lightgbm.train(settings, others.set_label(target[~inside]), ROUNDS, keep_training_booster=True)
            estimates[0, inside] = np.average(target[~inside], weights=weights[~inside])
            unseen = values[inside]
            steps = [booster.predict(unseen, start, 1, num_threads=1) for start in range(ROUNDS)]
            estimates[1:, inside] = np.cumsum(steps, axis=0)
        if rounds := int(((estimates - target) ** 2 @ weights).argmin()):
            boosters.append(lightgbm.train(settings, table.set_label(target), rounds))
            held_out.append(estimates[rounds].copy())
    fitted = [booster.predict(values, num_threads=1) for booster in boosters]
    return Basis(boosters, np.transpose(held_out), np.transpose([ones, *fitted]))


def memorised(problem: Problem, old: StartingModel) -> list[Note]:
    """A warning if the `old` model errs less than half as often as a fresh one does on rows held out from it.

    A forest or a deep booster all but repeats the labels of its training rows. Its rates there say little about new
    people, and test rows from the same table would not show it.
    """
    rows = np.flatnonzero(problem.labels >= 0)
    if len(rows) < _FEWEST_ROWS:
        return []
    favorable, rows = old.rule.favorable, rows[:: 1 + len(rows) // _MOST_ROWS]
    good = favorable[problem.labels[rows]]
    own = np.mean(favorable[old.logits[rows].argmax(axis=1)] != good)
    categorical = np.array([bool(each.categories) for each in problem.counterparts.schema.columns])
    basis = fit_basis(
        problem.sample.coded[rows], categorical, [good - good.mean()], problem.weights[rows], problem.blocks[rows]
    )
    fresh = np.mean((good.mean() + basis.held_out[:, 1:].sum(axis=1) > 0.5) != good)
    text = (
        f"The old model errs on {own:.1%} of the validation rows, where a fresh model errs on {fresh:.1%}, so it may "
        "have memorised them. The repair may then not hold for new people. Repair it on rows that it has not seen."
    )
    return [Note("memorised", text)] if own < min(fresh / 2, fresh - _SMALLEST_LEAD) else []
