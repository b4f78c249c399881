"""Fairea's regions (Hort et al. 2021) and the Pareto front, in the plane of FTA and accuracy."""

from collections.abc import Sequence

import numpy as np

from fairbench.results.comparison import ResultColumn, ResultTable, constant_mean
from fairbench.results.evidence import DOMINATED, UNCLEAR, certain_gaps
from fairbench.results.statistics import TIE, shown_signs

# By whether a method is shown to be fairer (1), less fair (-1) or neither (0), and likewise more accurate.
_REGIONS = {(1, 1): "win-win", (-1, 1): "inverted", (-1, -1): "lose-lose"}
_TRADE_OFFS = {1: "good trade-off", -1: "poor trade-off", 0: "fairer, trade-off unclear"}


Point = tuple[float, float]  # FTA and accuracy
Line = tuple[Point, Point]


def fairea(table: ResultTable, fta_metric: str) -> Line | None:
    """The ends of Fairea's baseline: the reference model, and the constant model, whose FTA is 1.

    None where the regions are undefined: the reference has no bias, or is no better than a constant.
    """
    reference = table.reference
    if reference is None or reference.dominated():
        return None
    fta, acc, constant = reference.mean(fta_metric), reference.mean("acc"), constant_mean(reference, "acc")
    if fta is None or acc is None or constant is None or fta.value >= 1 - TIE:
        return None
    return (fta.value, acc.value), (1, constant.value)


def region_names(table: ResultTable, fta_metric: str) -> dict[ResultColumn, str]:
    """Each method's region, where the seeds show that it lies on that side of every border, after Holm's correction."""
    reference = table.reference
    others = [column for column in table.columns if column is not reference and column.sound(fta_metric)]
    names = {column: DOMINATED for column in others if column.dominated()}
    if reference is None or fairea(table, fta_metric) is None:
        return names
    gaps = {column: found for column in others if (found := _gaps(column, reference, fta_metric)) is not None}
    signs = [shown_signs([found[border].tolist() for found in gaps.values()], table.overlap) for border in range(3)]
    for column, fairer, more_accurate, above_baseline in zip(gaps, *signs, strict=True):
        fallback = _TRADE_OFFS[above_baseline] if fairer > 0 else UNCLEAR
        names.setdefault(column, _REGIONS.get((fairer, more_accurate), fallback))
    return names


def _gaps(column: ResultColumn, reference: ResultColumn, fta_metric: str) -> np.ndarray | None:
    """[3, seeds]: the gain in FTA, the gain in accuracy, and the height above Fairea's baseline."""
    readings = [side.readings(metric) for metric in (fta_metric, "acc") for side in (column, reference)]
    runs = [run for run in reference.ok if all(run.seed in each for each in readings)]
    if not runs:
        return None
    paired = [[each[run.seed] for run in runs] for each in readings]
    values = np.array([[reading.value for reading in each] for each in paired])
    # Bias, and accuracy above the constant model's; each [2, seeds], the method's and then the reference's.
    bias, skill = 1 - values[:2], values[2:] - [run.majority_rate or 0 for run in runs]
    if bias[1].mean() <= TIE:
        return None
    # An inexact FTA counts at the bound that makes the gap smallest. An unknown bound shows nothing.
    fairer = certain_gaps(list(zip(*paired[:2], strict=True))) or [0] * len(runs)
    # The baseline moves with the reference's own figures, so each seed's height is linearised in those too.
    kept, slope = bias[0].mean() / bias[1].mean(), skill[1].mean() / bias[1].mean()
    height = skill[0] - kept * skill[1] - slope * (bias[0] - kept * bias[1])
    return np.array([fairer, skill[0] - skill[1], height])


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """The points that no other matches on both axes and beats on one, from left to right."""
    front: list[Point] = []
    for point in sorted(set(points), reverse=True):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    return front[::-1]
