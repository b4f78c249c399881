"""95% intervals over rows, for rates and for the gaps and ratios between independent groups.

A rate gets Wilson's interval. Gaps and ratios combine two such intervals by recovering each side's variance (Newcombe,
1998; Donner and Zou, 2012), which stays sound at rates of 0 and 1.

The worst of many pairs looks worse than it is, by chance alone. So the end of its interval that asserts a disparity is
widened for the number of pairs (Bonferroni). The other end needs no widening: the truly worst pair is among them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np

from fairbench.audit.rates import Rates
from fairbench.results.metrics import signed_means

LEVEL = 0.95

Interval = list[float]


@dataclass(frozen=True)
class Estimates:
    """Values with the ends of their intervals, as arrays of one shape. NaN is undefined."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __getitem__(self, index: Any) -> "Estimates":
        return Estimates(self.value[index], self.low[index], self.high[index])

    def __add__(self, other: "Estimates") -> "Estimates":
        """The sum of two independent estimates."""
        value = self.value + other.value
        below = np.hypot(self.value - self.low, other.value - other.low)
        above = np.hypot(self.high - self.value, other.high - other.value)
        return Estimates(value, value - below, value + above)

    def __sub__(self, other: "Estimates") -> "Estimates":
        return self + other * -1

    def __mul__(self, factor: float) -> "Estimates":
        low, high = (self.low, self.high) if factor > 0 else (self.high, self.low)
        return Estimates(self.value * factor, low * factor, high * factor)

    def __truediv__(self, other: "Estimates") -> "Estimates":
        """The ratio of two independent rates."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return Estimates(self.value / other.value, _least_ratio(self, other), 1 / _least_ratio(other, self))

    @property
    def intervals(self) -> list[Interval | None]:
        """Each estimate's ends, as a record holds them."""
        rows = np.column_stack([self.value, self.low, self.high]).tolist()
        return [row[1:] if math.isfinite(sum(row)) else None for row in rows]

    @property
    def interval(self) -> Interval | None:
        """The same, of a single estimate."""
        return self.intervals[0]


@cache
def normal_quantile(comparisons: int = 1) -> float:
    """How many standard errors an interval reaches, when `comparisons` of them must all hold."""
    return NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / max(comparisons, 1))


def wilson(rates: Rates, comparisons: int = 1) -> Estimates:
    """Each rate with its interval.

    >>> [round(end, 3) for end in wilson(Rates.among(np.arange(100) < 50)).interval]
    [0.404, 0.596]
    """
    value, square = rates.value, normal_quantile(comparisons) ** 2
    centre = (value * rates.size + square / 2) / (rates.size + square)
    reach = np.sqrt(square * (value * (1 - value) * rates.size + square / 4)) / (rates.size + square)
    return Estimates(value, (centre - reach).clip(0, value), (centre + reach).clip(value, 1))


def clopper_pearson(rates: Rates, comparisons: int) -> Estimates:
    """Exact intervals, for the surest of many tiny cells. Wilson's would make one lucky row look certain."""
    from scipy.special import betaincinv

    tail, hits = (1 - LEVEL) / 2 / max(comparisons, 1), rates.value * rates.size
    misses = rates.size - hits
    low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, tail))
    return Estimates(rates.value, low, np.where(misses == 0, 1, betaincinv(hits + 1, misses, 1 - tail)))


def widest_gap(rates: Rates, comparisons: int) -> tuple[Interval, float]:
    """The interval of the widest gap between two groups, in any column of `rates` [rates, groups, columns]; and the
    widest gap that is significant, or 0."""
    others = ~np.eye(rates.whole.shape[1], dtype=bool)

    def differences(count: int) -> Iterator[Estimates]:
        for mean in signed_means(wilson(each, count) for each in rates):
            for column in range(rates.whole.shape[2]):
                yield mean[:, None, column] - mean[:, column]

    low = high = shown = 0.0
    for plain, widened in zip(differences(1), differences(comparisons), strict=True):
        low, high = np.fmax.reduce(widened.low[others], initial=low), np.fmax.reduce(plain.high[others], initial=high)
        shown = plain.value[widened.low > 0].max(initial=shown)
    return [float(low), min(1.0, float(high))], float(shown)


def paired_gap(gap: float, changing: Rates, comparisons: int) -> Interval:
    """The interval of a gap between the same rows' counterparts, to which only the `changing` rows can add."""

    def reach(count: int) -> float:
        variance = max(float(wilson(changing).high) - gap**2, 1 / float(changing.size))
        return normal_quantile(count) * float(np.sqrt(variance / changing.size))

    return [max(0.0, gap - reach(comparisons)), min(1.0, gap + reach(1))]


def _least_ratio(above: Estimates, below: Estimates) -> np.ndarray:
    """The low end of a ratio: Donner and Zou's root, in a form that never divides by a vanishing difference."""
    product = above.value * below.value
    first, second = above.low * (2 * above.value - above.low), below.high * (2 * below.value - below.high)
    return np.where(above.value == 0, 0.0, first / (product + np.sqrt(np.maximum(product**2 - first * second, 0))))
