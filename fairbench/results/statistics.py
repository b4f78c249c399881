"""Confidence intervals, paired tests, Holm's correction and the test of mean ranks, on plain numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, stdev

import numpy as np

ALPHA = 0.05
# Metrics are ratios of row counts, so two that are closer than this differ only by float rounding.
TIE = 1e-12

_LISTED = 32  # up to this many pairs, every sign pattern is counted
_GRID = 1 << 16


def standard_error(values: Sequence[float], overlap: float) -> float:
    """Of a mean over seeds, corrected for the rows that their splits share (Nadeau and Bengio, 2003).

    `overlap` is test rows over training rows. However many seeds there are, they all draw on one table.
    """
    return stdev(values) * math.sqrt(1 / len(values) + overlap)


def confidence_interval(values: Sequence[float], overlap: float = 0) -> tuple[float, float] | None:
    """Student's 95% interval for the mean."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    margin = float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * standard_error(values, overlap)
    return fmean(values) - margin, fmean(values) + margin


def paired_test_greater(differences: Sequence[float], overlap: float) -> float:
    """The one-sided p-value that the mean difference is above 0: the larger of two tests'.

    The corrected t-test allows for overlapping splits. The sign-flip test keeps it from finding certainty in a few
    seeds that happen to agree.
    """
    exact = sign_flip_greater(differences)
    if not overlap or len(differences) < 2 or not (error := standard_error(differences, overlap)):
        return exact
    from scipy.special import stdtr

    return max(exact, float(stdtr(len(differences) - 1, -fmean(differences) / error)))


def paired_test(differences: Sequence[float], overlap: float = 0) -> float:
    """The two-sided p-value."""
    sign = 1 if math.fsum(differences) >= 0 else -1
    return min(1.0, 2 * paired_test_greater([sign * difference for difference in differences], overlap))


def sign_flip_greater(differences: Sequence[float]) -> float:
    """The share of all sign patterns whose sum is at least the observed one: a one-sided p-value."""
    moved = np.array([difference for difference in differences if abs(difference) > TIE])
    # A pattern's sum is at least the observed one when its negative terms weigh no more than the observed ones.
    weights, limit = np.abs(moved), float(-moved[moved < 0].sum()) + TIE
    if len(weights) <= _LISTED:
        left, right = _subset_sums(weights[::2]), np.sort(_subset_sums(weights[1::2]))
        return float(np.searchsorted(right, limit - left, side="right").sum() / 2 ** len(weights))
    # Rounding the weights down can only admit more patterns, so this p-value is never too small.
    chances = np.zeros(_GRID + 1)
    chances[0] = 1
    for steps in np.minimum(weights / limit * _GRID, _GRID + 1).astype(int):
        chances[steps:] += chances[: _GRID + 1 - steps].copy()
        chances /= 2
    return min(1.0, float(chances.sum()))


def _subset_sums(weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(1)
    for weight in weights:
        sums = np.concatenate([sums, sums + weight])
    return sums


# SciPy's fisher_exact is not used: importing scipy.stats takes longer than a whole audit of a column of decisions.
@lru_cache(maxsize=4096)
def fisher_test(selected: int, rows: int, other_selected: int, other_rows: int) -> float:
    """Two-sided Fisher test: the chance, given the margins, of a table no likelier than the one seen."""
    total = selected + other_selected
    # Further from the mean, chances are under exp(-800) by Hoeffding's bound, which no float holds.
    mean, reach = total * rows // max(rows + other_rows, 1), 20 * math.isqrt(min(rows, other_rows, total)) + 20
    if abs(selected - mean) > reach:
        return 0.0
    least = max(0, total - other_rows, mean - reach)
    steps = np.arange(least, min(rows, total, mean + reach), dtype=np.float64)
    # Each table's chance follows from the one before it.
    factors = (rows - steps) * (total - steps) / ((steps + 1) * (other_rows - total + steps + 1))
    logs = np.concatenate([[0.0], np.cumsum(np.log(factors))])
    chances = np.exp(logs - logs.max())
    # The allowance keeps tables that are exactly as likely, which rounding would otherwise split.
    return min(1.0, float(chances[logs <= logs[selected - least] + 1e-7].sum() / chances.sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(rising[order.argsort()], 1).tolist()


def shown_signs(differences: Sequence[Sequence[float]], overlap: float = 0) -> list[int]:
    """The sign of each one's mean, where a paired test shows it after Holm's correction over them all; otherwise 0."""
    p_values = holm([paired_test(each, overlap) for each in differences])
    return [int(np.sign(fmean(each))) * (p_value <= ALPHA) for each, p_value in zip(differences, p_values, strict=True)]


def seeds_needed(tests: int, sides: int) -> int:
    """The fewest pairs with which one of `tests` can be significant by itself after Holm's correction."""
    return math.ceil(math.log2(max(tests, 1) * sides / ALPHA))


# Tests of ranks are approximations for many datasets. With fewer, one method wins them all by luck too often.
FEWEST_DATASETS = seeds_needed(1, 2)


@dataclass(frozen=True)
class RankTest:
    """Whether mean ranks over datasets differ by more than chance: Friedman's test, then Nemenyi's (Demšar, 2006)."""

    datasets: int
    statistic: float
    p_value: float
    critical_difference: float

    @property
    def significant(self) -> bool:
        """Whether any two methods may be told apart."""
        return self.datasets >= FEWEST_DATASETS and self.p_value <= ALPHA

    def separates(self, first: float, second: float) -> bool:
        """Whether two mean ranks are shown to differ."""
        return self.significant and abs(first - second) > self.critical_difference

    def cliques(self, means: list[float]) -> list[tuple[int, int]]:
        """The first and last position of each longest run of the sorted `means` in which no two are shown to differ."""
        runs: list[tuple[int, int]] = []
        for first, mean in enumerate(means):
            last = max(index for index in range(first, len(means)) if not self.separates(mean, means[index]))
            if last > (runs[-1][1] if runs else 0) and last > first:
                runs.append((first, last))
        return runs


def rank_test(ranks: np.ndarray) -> RankTest:
    """`ranks` is [datasets, methods], with at least two methods. Those that tie share the mean of their places."""
    from scipy.stats import chi2, studentized_range

    datasets, methods = ranks.shape
    centred = ranks - (methods + 1) / 2
    # Dividing by the ranks' own spread is the correction for ties.
    total = float(np.square(centred).sum())
    statistic = (methods - 1) * float(np.square(centred.sum(0)).sum()) / total if total else 0.0
    # For two methods it is the sign test, which can be exact.
    p_value = paired_test(centred[:, 0].tolist()) if methods == 2 else float(chi2.sf(statistic, methods - 1))
    quantile = float(studentized_range.ppf(1 - ALPHA, methods, np.inf))
    return RankTest(datasets, statistic, p_value, quantile * math.sqrt(methods * (methods + 1) / (12 * datasets)))
