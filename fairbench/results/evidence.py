"""Each method against the reference column, seed by seed."""

from dataclasses import dataclass
from statistics import fmean

from fairbench.results.comparison import ResultColumn, ResultTable
from fairbench.results.constant import merit_metric
from fairbench.results.names import direction
from fairbench.results.readings import Reading
from fairbench.results.statistics import ALPHA, confidence_interval, holm, paired_test, sign_flip_greater

BETTER, WORSE, UNCLEAR = "better", "worse", "no evidence"
DOMINATED, NEAR_CONSTANT = "dominated", "near constant"


@dataclass(frozen=True)
class Difference:
    """A column minus the reference, over the seeds they share."""

    mean: float
    interval: tuple[float, float] | None
    n: int
    exact: bool
    certain: list[float] | None  # each seed's gap, as `certain_gaps` has it


@dataclass(frozen=True)
class Contrast:
    """The test of one column on the primary metric."""

    column: ResultColumn
    difference: Difference
    p_value: float
    p_holm: float
    outcome: str


def _pairs(column: ResultColumn, reference: ResultColumn, metric: str) -> list[tuple[Reading, Reading]]:
    theirs = reference.readings(metric)
    return [(reading, theirs[seed]) for seed, reading in column.readings(metric).items() if seed in theirs]


def difference(column: ResultColumn, reference: ResultColumn, metric: str, overlap: float = 0) -> Difference | None:
    pairs = _pairs(column, reference, metric)
    if not pairs:
        return None
    gaps = [ours.value - theirs.value for ours, theirs in pairs]
    exact = all(reading.kind == "exact" for pair in pairs for reading in pair)
    return Difference(fmean(gaps), confidence_interval(gaps, overlap), len(gaps), exact, certain_gaps(pairs))


def certain_gaps(pairs: list[tuple[Reading, Reading]]) -> list[float] | None:
    """The smallest gaps that the bounds allow, in the direction of their mean. None where a bound is unknown.

    They are all 0 if the bounds leave even that direction open.
    """
    sign = 1 if fmean(ours.value - theirs.value for ours, theirs in pairs) > 0 else -1
    gaps = []
    for ours, theirs in pairs:
        near, far = ours.side(-sign), theirs.side(sign)
        if near is None or far is None:
            return None
        gaps.append(near - far)
    return gaps if sign * fmean(gaps) > 0 else [0] * len(gaps)


def _near_constant(column: ResultColumn, metric: str) -> bool:
    """Whether the seeds do not even agree that `column` is above the constant model."""
    pairs = _pairs(column, column.constant, merit_metric(metric)) if column.constant else []
    return bool(pairs) and sign_flip_greater([ours.value - theirs.value for ours, theirs in pairs]) > ALPHA


def contrasts(table: ResultTable, metric: str) -> list[Contrast]:
    """Every column that shares a seed with the reference, with Holm's correction over them."""
    reference = table.reference
    if reference is None:
        return []
    others = [column for column in table.columns if column is not reference]
    gaps = {column: gap for column in others if (gap := difference(column, reference, metric, table.overlap))}
    p_values = [paired_test(gap.certain or [], table.overlap) for gap in gaps.values()]
    found = []
    for (column, gap), p_value, adjusted in zip(gaps.items(), p_values, holm(p_values), strict=True):
        if column.collapsed:
            outcome = "collapsed"
        elif gap.certain is None:
            outcome = "not proved"
        elif adjusted > ALPHA:
            outcome = UNCLEAR
        elif not direction(metric):
            outcome = "higher" if gap.mean > 0 else "lower"
        elif gap.mean * direction(metric) < 0:
            outcome = WORSE
        elif column.dominated(metric):
            outcome = DOMINATED
        elif _near_constant(column, metric):
            outcome = NEAR_CONSTANT
        else:
            outcome = BETTER if column.sound(metric) else "incomplete"
        found.append(Contrast(column, gap, p_value, adjusted, outcome))
    return found
