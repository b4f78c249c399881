"""How well some columns tell groups apart, always judged on rows that the classifier was not fitted on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairbench.proxies.levels import Levels

_MOST_FITTED = 20_000
_ROUNDS, _FEWEST_IN_A_LEAF = 40, 30
_BOOSTING = {
    "learning_rate": 0.25,
    "num_leaves": 15,
    "min_data_in_leaf": _FEWEST_IN_A_LEAF,
    "lambda_l2": 5,
    "max_delta_step": 2,
    "max_bin": 63,
    "min_data_per_group": 20,
    "max_cat_threshold": 256,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Told:
    """Each row's `chances` [rows, groups] of being in each group, and how much each column helped, by position."""

    chances: np.ndarray
    gains: dict[int, float]

    def losses(self, groups: np.ndarray) -> np.ndarray:
        return -np.log(self.chances[np.arange(len(groups)), groups])


def tell_apart(
    levels: dict[int, Levels], coded: np.ndarray, groups: np.ndarray, start: np.ndarray | None = None
) -> Told:
    """Predict `groups` [rows] from the columns in `levels`, by boosting. The rows must be in a random order.

    Each half of the rows is predicted from the other. `start` [rows, groups] are chances to improve upon.
    """
    count = int(groups.max()) + 1 if start is None else start.shape[1]
    if start is None:
        start = np.tile((np.bincount(groups) + 0.5) / (len(groups) + count / 2), (len(groups), 1))
    varied = {place: each for place, each in levels.items() if len(np.unique(coded[:, place])) > 1}
    gains = dict.fromkeys(levels, 0.0)
    if not varied or len(groups) < 4 * _FEWEST_IN_A_LEAF:
        return Told(start, gains)
    import lightgbm

    features = np.stack([each.comparable(coded[:, place]) for place, each in varied.items()], axis=1)
    categories = [index for index, each in enumerate(varied.values()) if not each.ordered]
    options = _BOOSTING | ({"objective": "binary"} if count == 2 else {"objective": "multiclass", "num_class": count})
    scores = np.log(start)
    first = scores[:, 1] - scores[:, 0] if count == 2 else scores.copy()
    halves = np.arange(0, len(groups), 2), np.arange(1, len(groups), 2)
    for fitted, judged in (halves, halves[::-1]):
        fitted = fitted[:_MOST_FITTED]
        stopping, fitted = fitted[: len(fitted) // 5], fitted[len(fitted) // 5 :]
        rows = lightgbm.Dataset(
            features[fitted], groups[fitted], init_score=first[fitted], categorical_feature=categories
        )
        booster = lightgbm.train(
            options,
            rows,
            _ROUNDS,
            valid_sets=[rows.create_valid(features[stopping], groups[stopping], init_score=first[stopping])],
            callbacks=[lightgbm.early_stopping(4, verbose=False)],
        )
        added = np.asarray(booster.predict(features[judged], raw_score=True, num_threads=1))
        scores[judged, int(count == 2) :] += added.reshape(len(judged), -1)
        for place, gain in zip(varied, booster.feature_importance("gain"), strict=True):
            gains[place] += float(gain)
    return Told(softmax(scores, axis=1).clip(1e-6, 1 - 1e-6), gains)


def tell_by_column(found: np.ndarray, groups: np.ndarray) -> Told:
    """As `tell_apart`, from one column's levels [rows] alone, by counting."""
    count, chances = int(groups.max()) + 1, np.empty((len(groups), int(groups.max()) + 1))
    shares = np.bincount(groups) / len(groups)
    for fitted, judged in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
        table = np.bincount(found[fitted] * count + groups[fitted], minlength=(found.max() + 1) * count)
        smoothed = table.reshape(-1, count) + 5 * shares
        chances[judged] = (smoothed / smoothed.sum(axis=1, keepdims=True))[found[judged]]
    return Told(chances, {})


def auc(scores: np.ndarray, members: np.ndarray) -> float:
    """The chance that a member, by the mask, scores above a row that is not: 0.5 is a guess, and 1 is certainty."""
    inside, outside = int(members.sum()), int((~members).sum())
    return float((pd.Series(scores).rank()[members].sum() - inside * (inside + 1) / 2) / (inside * outside))


def group_aucs(told: Told, groups: np.ndarray) -> np.ndarray:
    """The AUC [groups] of telling each group from all the others. Below 0.5 is chance, and counts as 0.5."""
    return np.array([max(0.5, auc(chances, groups == group)) for group, chances in enumerate(told.chances.T)])
