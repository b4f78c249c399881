"""Which columns depend on an attribute, once the columns that are held fixed are allowed for."""

import numpy as np
from scipy.special import chdtrc, ndtr

from fairbench.proxies.levels import Levels
from fairbench.proxies.telling import losses, tell_apart

_EVIDENCE = 3.0  # standard errors


def find_proxies(
    candidates: dict[int, Levels], fixed: dict[int, Levels], coded: np.ndarray, groups: np.ndarray, expected: np.ndarray
) -> list[int]:
    """The positions of the `candidates` that say more of the group than `fixed`, which gave `expected`, do.

    Each is tested alone. Those that pass for innocent are then tested together, which finds columns that tell only
    in combination, or only a little each.
    """
    found = [
        place
        for place, levels in candidates.items()
        if innocence(levels, coded[:, place], groups, expected) < ndtr(-_EVIDENCE)
    ]
    while rest := {place: levels for place, levels in candidates.items() if place not in found}:
        chances, helped = tell_apart(fixed | rest, coded, groups, expected)
        gains = losses(expected, groups) - losses(chances, groups)
        strongest = max(rest, key=helped.__getitem__)
        if gains.mean() <= _EVIDENCE * gains.std() / np.sqrt(len(gains)) or not helped[strongest]:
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
