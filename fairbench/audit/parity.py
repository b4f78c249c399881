"""Gaps between groups' rates, and which groups are large enough, or far enough off, to set one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fairbench.audit.intervals import Estimates, Interval, widest_gap, wilson
from fairbench.audit.rates import Rates, number, sums
from fairbench.data.grouping import Grouping
from fairbench.results.metrics import REFERENCE_RATIO, Metric, Needs, needing, signed_means
from fairbench.results.statistics import ALPHA, fisher_test, holm

SMALL_GROUP = 30

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Minimum:
    """The rows that a group needs. One that the user `stated` leaves smaller groups out, whatever their gap."""

    rows: float = SMALL_GROUP
    stated: bool = False

    @classmethod
    def of(cls, min_group: int | str | None, rows: int) -> "Minimum":
        """From `--min-group`: a number of rows, a share of all `rows` such as "2%", or None for the default."""
        if min_group is None:
            return cls()
        return cls(float(min_group[:-1]) * rows / 100 if isinstance(min_group, str) else min_group, stated=True)

    def small(self, grouping: Grouping, weights: np.ndarray | None, plain: np.ndarray | None = None) -> np.ndarray:
        """Which groups fall short. By default, so does one whose weight lies on a few of its rows.

        The `plain` weights count everyone once.
        """
        return effective_sizes(grouping, plain if self.stated else weights) < self.rows - 1e-9

    def counted(self, rates: Rates, small: np.ndarray) -> np.ndarray:
        """Which of `rates` [groups, columns] may set a figure, given which groups are `small` [groups]."""
        large = np.broadcast_to(~small[:, None], rates.whole.shape)
        if (~small).sum() < 2:
            return np.ones_like(large)
        if self.stated or not small.any():
            return large
        counted = large | ((large & (rates.whole > 0)).sum(axis=0) < 2)
        counted[small] |= stand_out(rates[small], rates[~small])
        return counted


@dataclass(frozen=True)
class Parity:
    """Each group metric's `rates` [rates, groups, targets]. A *target* is a class, or several, set against the rest.

    A rate that is undefined, or left out, takes no part in any figure. Metrics that share a rate have a copy each, as
    they may count different groups.
    """

    rates: dict[Metric, Rates]
    reference: int | None = None  # the --reference group

    @classmethod
    def of(cls, cells: np.ndarray, targets: np.ndarray, needs: Needs = "groups") -> "Parity":
        """From sums [2, groups, true class or none, decided class], and `targets` [classes, targets] of 0 and 1."""
        sides = np.stack([targets, 1 - targets], axis=-1)  # [classes, targets, in or out]
        decided = np.tensordot(cells, sides, 1)
        labelled = np.einsum("sgctd,cto->sgtod", decided[:, :, :-1], sides)
        six = np.concatenate([labelled[..., 0, :], labelled[..., 1, :], decided[:, :, -1]], axis=-1)
        return cls({metric: Rates.marked(metric.rates, six) for metric in needing(needs).values()})

    def __getitem__(self, rate: str) -> Rates:
        """[groups, targets], as the first metric with that rate counts them."""
        return next(own[metric.rates.index(rate)] for metric, own in self.rates.items() if rate in metric.rates)

    @property
    def present(self) -> np.ndarray:
        """Which take part, [every metric's rates, groups, targets]."""
        return np.vstack([own.whole for own in self.rates.values()]) > 0

    def chosen(self, choose: Callable[[str], np.ndarray]) -> "Parity":
        """Only the groups [groups, targets] that `choose` keeps for some rate of each metric."""
        kept = cache(choose)
        rates = {metric: own.only(np.any(list(map(kept, metric.rates)), axis=0)) for metric, own in self.rates.items()}
        return replace(self, rates=rates)

    def with_outliers(self, others: "Parity", level: float) -> "Parity":
        """These groups, and those of `others` that stand out from them."""
        outliers = others.chosen(lambda rate: stand_out(others[rate], self[rate], level))
        return replace(self, rates={metric: own.joined(outliers.rates[metric]) for metric, own in self.rates.items()})

    def figures(self, shown: int = 0) -> Figures:
        """Each gap for its own worst target, and each ratio for the target `shown`."""
        found = {metric: worst_pair(metric, own, self.reference) for metric, own in self.rates.items()}
        return {
            metric.name: number(values[shown] if metric.is_ratio else np.fmax.reduce(values))
            for metric, values in found.items()
        }

    def ratios(self, metric: Metric, rates: Rates, shown: int, comparisons: int) -> tuple[Estimates, np.ndarray]:
        """Each of `rates` [groups] over the highest true rate among the groups that may set a ratio `metric`'s
        yardstick, and infinite if it has none; and over the highest that is significantly above it, or 1."""
        yardsticks = self.rates[metric].whole[0, :, shown] > 0
        if metric == REFERENCE_RATIO:
            yardsticks &= np.arange(len(yardsticks)) == self.reference
        values = ratio(rates[:, None], rates[yardsticks])  # [groups, yardsticks]
        plain, widened = (each[:, None] / each[yardsticks] for each in (wilson(rates), wilson(rates, comparisons)))
        itself = np.eye(len(yardsticks), dtype=bool)[:, yardsticks]
        plain.low[itself] = widened.high[itself] = 1
        lowest = np.fmin.reduce([values, plain.low, widened.high], axis=2, initial=np.inf)
        return Estimates(*lowest), np.where(widened.high < 1, values, 1).min(axis=1, initial=1)

    def evidence(self, metric: Metric, shown: int, pairs: int) -> tuple[Interval, float]:
        """The interval of a figure that is defined, and the figure among only the pairs that differ significantly.

        Both allow for the worst having been picked among `pairs` of groups.
        """
        rates = self.rates[metric]
        count, _, targets = rates.whole.shape
        mirrored = targets == 2 and not metric.labelled  # who is not given one class is given the other
        comparisons = pairs * count * (1 if mirrored else targets)
        if not metric.is_ratio:
            return widest_gap(rates, comparisons)
        ratios, significant = self.ratios(metric, rates[0, :, shown], shown, comparisons)
        return [float(ratios.low.min()), float(ratios.high.min())], float(significant.min())


def worst_pair(metric: Metric, rates: Rates, reference: int | None = None) -> np.ndarray:
    """A group metric's figure [columns] from its `rates` [rates, groups, columns]; NaN where it is undefined.

    The columns may be targets, thresholds or resamplings, so an audit and a repair measure by this one function.
    """
    if metric == REFERENCE_RATIO:
        if reference is None:
            return np.full(rates.whole.shape[2], np.nan)
        return np.fmin.reduce(ratio(rates[0], rates[0, reference]), axis=0)
    if metric.is_ratio:
        return lowest_ratio(rates[0])
    return np.fmax.reduce([widest(mean) for mean in signed_means(rates.value)])


def widest(values: np.ndarray) -> np.ndarray:
    """The widest gap [columns] in `values` [groups, columns]; NaN where fewer than two are defined."""
    gaps = np.fmax.reduce(values, initial=np.nan) - np.fmin.reduce(values, initial=np.nan)
    return np.where(np.isfinite(values).sum(axis=0) >= 2, gaps, np.nan)


def effective_sizes(grouping: Grouping, weights: np.ndarray | None) -> np.ndarray:
    """How many rows [groups] of equal weight would be as precise. No group may be empty."""
    total, squares = sums(grouping.codes, len(grouping.names), weights)
    return total**2 / squares


def highest(rates: Rates) -> np.ndarray:
    """The group with the highest rate in each column of `rates` [groups, columns]; of equals, the largest."""
    return np.lexsort((-rates.size, -np.fmax(rates.value, -1)), axis=0)[0]


def ratio(rates: Rates, yardstick: Rates) -> np.ndarray:
    """One rate over another. It rounds only once, so that exactly four fifths comes out as 0.8."""
    above, below = rates.part * yardstick.whole, rates.whole * yardstick.part
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def lowest_ratio(rates: Rates) -> np.ndarray:
    """The lowest rate over the highest [columns] in `rates` [groups, columns]; NaN where it is undefined."""
    columns = np.arange(rates.whole.shape[1])
    if not len(rates.whole):
        return np.full(len(columns), np.nan)
    lowest = np.fmin.reduce(ratio(rates, rates[highest(rates), columns]), axis=0)
    return np.where((rates.whole > 0).sum(axis=0) >= 2, lowest, np.nan)


def stand_out(rates: Rates, yardsticks: Rates, level: float = ALPHA, lower_only: bool = False) -> np.ndarray:
    """Which of `rates` [groups, columns] differ from the highest of `yardsticks`, after Holm's correction by column."""
    found = np.zeros(rates.whole.shape, dtype=bool)
    if not found.size or not len(yardsticks.whole):
        return found
    for column, group in enumerate(highest(yardsticks)):
        top, tested = yardsticks[group, column], np.flatnonzero(rates.whole[:, column] > 0)
        if top.whole > 0:
            found[tested, column] = np.less(holm(fisher(rates[tested, column], top)), level)
            found[:, column] &= (rates.value[:, column] < top.value) | (not lower_only)
    return found


def fisher(rates: Rates, yardstick: Rates) -> list[float]:
    """The p-value of each of `rates` [groups] against one `yardstick`, at their effective sizes."""
    rows = np.round(np.append(rates.size, yardstick.size))
    selected = np.round(np.append(rates.value, yardstick.value) * rows)
    *counts, other = np.column_stack([selected, rows]).astype(int).tolist()
    return [fisher_test(*own, *other) for own in counts]
