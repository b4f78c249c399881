"""Whether a new model is worse than an old one on the same rows, by a paired bootstrap.

Each draw counts every row a Poisson number of times. Rows that both models treat alike are interchangeable, so only
their total is drawn, and the cost does not grow with the table. With weights, a total is drawn from its effective size.

A figure here is an array [2, 1 + draws]: the old model's and the new one's, as observed and then in each draw.
"""

from collections.abc import Sequence

import numpy as np

from fairbench.audit.rates import sums
from fairbench.data.randomness import stream

DRAWS = 10_000


def share_change(old: np.ndarray, new: np.ndarray, rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Of the share of `rows` that are true in `old`, and in `new`. All four are [rows].

    >>> right = np.arange(100) < 80
    >>> change = share_change(right, right & (np.arange(100) > 9), np.ones(100, bool), None)
    >>> change[:, 0].tolist(), p_value(change) < 0.05
    ([0.8, 0.7], True)
    """
    return _rates(old, new, np.where(rows, 0, -1), weights)[..., 0]


def ratio_change(
    old: np.ndarray, new: np.ndarray, groupings: Sequence[np.ndarray], weights: np.ndarray | None
) -> np.ndarray:
    """Of the lowest group's selection rate over the highest's. `old` and `new` [rows] say who is selected.

    Each of `groupings` [rows] numbers some groups, with -1 for a row in none. All their groups are compared.
    """
    rates = np.dstack([_rates(old, new, codes, weights, index) for index, codes in enumerate(groupings)])
    with np.errstate(invalid="ignore"):
        return np.fmin.reduce(rates, axis=-1) / np.fmax.reduce(rates, axis=-1)


def p_value(change: np.ndarray) -> float:
    """The share of draws in which the new model is no worse, on a figure where higher is better."""
    before, after = change[:, 1:]
    return (DRAWS - int((after < before - 1e-12).sum()) + 1) / (DRAWS + 1)


def _rates(
    old: np.ndarray, new: np.ndarray, codes: np.ndarray, weights: np.ndarray | None, part: int = 0
) -> np.ndarray:
    """Each group's rate, [2, 1 + draws, groups]. NaN where a draw leaves a group empty."""
    cells = np.where(codes < 0, -1, codes.astype(np.intp) * 4 + old * 2 + new)
    totals, squares = sums(cells, 4 * (int(codes.max()) + 1), weights).reshape(2, -1, 2, 2)
    totals, squares = (each[totals.any(axis=(1, 2))] for each in (totals, squares))
    unit = np.divide(squares, totals, out=np.ones_like(totals), where=totals > 0)
    drawn = stream(part, "paired bootstrap").poisson(totals / unit, (DRAWS, *totals.shape)) * unit
    totals = np.concatenate([totals[None], drawn])  # [1 + draws, groups, old, new]
    with np.errstate(invalid="ignore"):
        return np.stack([totals[:, :, 1].sum(axis=-1), totals[..., 1].sum(axis=-1)]) / totals.sum(axis=(2, 3))
