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


@dataclass
class Difference:
    """A column minus the reference on one metric, over the seeds they share."""

    column: ResultColumn
    gaps: list[float]  # one a seed
    n: int
    mean: float
    interval: tuple[float, float] | None
    exact: bool
    certain: list[float] | None  # each seed's gap, as `certain_gaps` has it
    # It shows nothing until `contrasts` has tested it.
    p_value: float = 1
    p_holm: float = 1
    outcome: str = UNCLEAR


def difference(column: ResultColumn, reference: ResultColumn, metric: str, overlap: float = 0) -> Difference | None:
    others = reference.readings(metric)
    pairs = [(reading, others[seed]) for seed, reading in column.readings(metric).items() if seed in others]
    if not pairs:
        return None
    gaps = [ours.value - theirs.value for ours, theirs in pairs]
    exact = all(reading.kind == "exact" for pair in pairs for reading in pair)
    return Difference(
        column, gaps, len(gaps), fmean(gaps), confidence_interval(gaps, overlap), exact, certain_gaps(pairs)
    )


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


def contrasts(table: ResultTable, metric: str) -> list[Difference]:
    """The test of every column that shares a seed with the reference, with Holm's correction over them."""
    reference = table.reference
    tests = [
        test
        for column in table.columns
        if reference and column is not reference and (test := difference(column, reference, metric, table.overlap))
    ]
    p_values = [paired_test(test.certain or [], table.overlap) for test in tests]
    for test, p_value, adjusted in zip(tests, p_values, holm(p_values), strict=True):
        test.p_value, test.p_holm = p_value, adjusted
        test.outcome = _outcome(test, metric)
    return tests


def _outcome(test: Difference, metric: str) -> str:
    column = test.column
    if column.collapsed:
        return "collapsed"
    if test.certain is None:
        return "not proved"
    if test.p_holm > ALPHA:
        return UNCLEAR
    if not direction(metric):
        return "higher" if test.mean > 0 else "lower"
    if test.mean * direction(metric) < 0:
        return WORSE
    if column.dominated(metric):
        return DOMINATED
    # The seeds may not even agree that it is above the constant model.
    lead = column.constant and difference(column, column.constant, merit_metric(metric))
    if lead and sign_flip_greater(lead.gaps) > ALPHA:
        return NEAR_CONSTANT
    return BETTER if column.sound(metric) else "incomplete"
