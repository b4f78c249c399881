"""Which columns tell groups apart, and how well. A classifier is judged on rows that it was not fitted on."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, softmax

from fairbench.data.randomness import stream
from fairbench.proxies.levels import Levels

FEWEST_ROWS, FEWEST_IN_A_GROUP, MOST_GROUPS = 500, 100, 24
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
_EVIDENCE = 3.0  # standard errors


def sample_groups(
    groups: np.ndarray, order: np.ndarray, most: int, fewest: int = FEWEST_IN_A_GROUP
) -> tuple[np.ndarray, pd.Index]:
    """The rows to learn from, and the groups with enough rows, largest first. Only the largest groups lose rows."""
    sizes = np.bincount(groups[groups >= 0])
    usable = sorted(np.flatnonzero(sizes >= fewest), key=lambda group: -sizes[group])[:MOST_GROUPS]
    taken, room = np.zeros(len(groups), dtype=bool), most
    for index, group in enumerate(reversed(usable)):
        kept = order[groups[order] == group][: room // (len(usable) - index)]
        taken[kept], room = True, room - len(kept)
    return stream(0, "sampled groups").permutation(order[taken[order]]), pd.Index(usable)


def tell_apart(
    levels: list[Levels], coded: np.ndarray, groups: np.ndarray, count: int = 2, start: np.ndarray | None = None
) -> tuple[np.ndarray, dict[str, float]]:
    """Each row's chances [rows, groups] of being in each of `count` groups, and how much each column helped.

    Boosting on the columns in `levels` improves upon the chances in `start`, or else upon the groups' sizes. Each half
    of the rows is predicted from the other, so they must be in a random order. The column of most help comes first.
    """
    if start is None:
        start = np.tile((np.bincount(groups, minlength=count) + 0.5) / (len(groups) + count / 2), (len(groups), 1))
    varied = [each for each in levels if len(np.unique(each.cells(coded))) > 1]
    if not varied or len(groups) < 4 * _FEWEST_IN_A_LEAF:
        return start, {}
    import lightgbm

    features = np.stack([each.comparable(coded) for each in varied], axis=1)
    categories = [index for index, each in enumerate(varied) if not each.ordered]
    options = _BOOSTING | ({"objective": "binary"} if count == 2 else {"objective": "multiclass", "num_class": count})
    scores, gains = np.log(start), pd.Series(0.0, [each.name for each in varied])
    first = scores[:, 1] - scores[:, 0] if count == 2 else scores.copy()
    for half in (0, 1):
        fitted, judged = np.arange(half, len(groups), 2)[:_MOST_FITTED], slice(1 - half, None, 2)
        stopping, fitted = np.split(fitted, [len(fitted) // 5])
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
        scores[judged, int(count == 2) :] += added.reshape(len(added), -1)
        gains += booster.feature_importance("gain")
    return softmax(scores, axis=1).clip(1e-6, 1 - 1e-6), gains.nlargest(len(gains)).to_dict()


def tell_by_column(levels: Levels, coded: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The chances that `tell_apart` gives, from one column alone, by counting."""
    found, halves = levels(levels.cells(coded)), np.arange(len(groups)) % 2
    counts = np.tile(5 * np.bincount(groups) / len(groups), (2, levels.count, 1))
    np.add.at(counts, (halves, found, groups), 1)
    others = counts[1 - halves, found]
    return others / others.sum(axis=1, keepdims=True)


def losses(chances: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return -np.log(chances[np.arange(len(groups)), groups])


def group_aucs(chances: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The AUC [groups] of telling each group from all the others. Below 0.5 is chance, and counts as 0.5."""
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(groups[:, None] == np.arange(chances.shape[1]), chances, average=None).clip(min=0.5)


def find_proxies(
    candidates: list[Levels], fixed: list[Levels], coded: np.ndarray, groups: np.ndarray, expected: np.ndarray
) -> list[Levels]:
    """The `candidates` that say more of the group than `fixed`, which gave `expected`, do.

    Each is tested alone. Those that pass for innocent are then tested together, which finds columns that tell only
    in combination, or only a little each.
    """
    found = [each for each in candidates if innocence(each, each.cells(coded), groups, expected) < ndtr(-_EVIDENCE)]
    while rest := [each for each in candidates if each not in found]:
        chances, helped = tell_apart(fixed + rest, coded, groups, expected.shape[1], expected)
        gains = losses(expected, groups) - losses(chances, groups)
        strongest = max(rest, key=lambda each: helped.get(each.name, 0))
        if gains.mean() <= _EVIDENCE * gains.std() / np.sqrt(len(gains)) or not helped.get(strongest.name):
            break
        found.append(strongest)
    return found


def innocence(levels: Levels, cells: np.ndarray, groups: np.ndarray, expected: np.ndarray) -> float:
    """The p-value of each group's members lying where `expected` [rows, groups] puts them along this column.

    Each group is tested by itself, so that a small one is not drowned. A number is also tested for a trend, which
    finds a small shift sooner than its bins do.
    """
    found, scores, tests = levels(cells), levels.scores(cells), []
    for group in range(1 if expected.shape[1] == 2 else expected.shape[1]):
        residuals, variances = (groups == group) - expected[:, group], expected[:, group] * (1 - expected[:, group])
        sums, spreads, tails = (
            np.bincount(found, each) for each in (residuals, variances, variances * (1 - 6 * variances))
        )
        # A chi-square with its mean and variance matched, which stays valid where levels hold a few rows each.
        weights = 1 / (spreads + 2)
        mean, variance = weights @ spreads, weights**2 @ (2 * spreads**2 + tails.clip(min=0))
        tests.append(chdtrc(2 * mean**2 / variance, 2 * mean / variance * (weights @ sums**2)))
        if levels.ordered:
            centred = scores - scores.mean()
            tests.append(chdtrc(1, (centred @ residuals) ** 2 / (centred**2 @ variances + 1e-12)))
    return float(min(tests) * len(tests))
