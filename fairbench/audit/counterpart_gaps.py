"""Group gaps over I(V): every row's counterparts, each with its row's label."""

import math

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.check import try_values
from fairbench.audit.group_tables import target_matrix
from fairbench.audit.intervals import Interval, paired_gap
from fairbench.audit.parity import Figures, Parity
from fairbench.audit.people import evidence
from fairbench.audit.rates import Rates, rows_of
from fairbench.audit.subjects import Subject
from fairbench.data.columns import Column
from fairbench.data.randomness import stream
from fairbench.results.metrics import METRICS

_DRAWS_A_GROUP, _MOST_DRAWS = 32, 512


def counterpart_gaps(case: Case, index: int) -> Figures:
    """`spd_iv`, `eod_iv` and `avod_iv` of attribute `index`; from a sample, unless the counterparts were listed."""
    rows, counterparts, tallies = case.dataset, case.subject.counterparts, case.findings.tallies
    attribute = counterparts.attributes[index]
    if tallies is not None:
        values = counterparts.listed()
    elif len(values := _draw_by_group(case.subject, index)):
        tallies = try_values(case.subject, values, case.tally).tallies
    classes, groups = len(rows.schema.classes), attribute.group(values[:, index])
    counts = np.zeros((len(attribute.group_names) + 1, classes + 1, classes))  # the last holds the unknown group, -1
    np.add.at(counts, groups, 0 if tallies is None else tallies)
    targets = target_matrix(classes, rows.schema.favorable)
    return Parity.of(np.stack([counts[:-1]] * 2), targets, "gaps over counterparts").figures()


def counterpart_intervals(gaps: Figures, case: Case, groups: int) -> dict[str, Interval]:
    """The intervals of `gaps` among that many `groups`. A fair row adds nothing to any of them."""
    rows = case.dataset
    targets = target_matrix(len(rows.schema.classes), rows.schema.favorable).T > 0
    intervals, weights = {}, evidence(rows, case.findings.fair)
    for name, gap in gaps.items():
        if gap is not None:
            among = (rows_of(rate, rows.labels, target) for rate in METRICS[name].rates for target in targets)
            changing = (Rates.among(~case.findings.fair, each, weights) for each in among)
            ends = [paired_gap(gap, each, math.comb(groups, 2) * len(targets)) for each in changing if each.whole]
            intervals[name] = [min(low for low, _ in ends), max(high for _, high in ends)]
    return intervals


def _draw_by_group(subject: Subject, index: int) -> np.ndarray:
    """As many counterparts [counterparts, attributes] from each group of one attribute, alike in the others."""
    attributes = subject.counterparts.attributes
    attribute = attributes[index]
    draws = max(2, min(_DRAWS_A_GROUP, _MOST_DRAWS // max(len(attribute.group_names), 1)))
    listed = np.asarray(attribute.members if attribute.values is None else attribute.values)
    if not len(listed):  # an interval in bins
        edges = np.unique(np.clip([attribute.low, *attribute.bins, attribute.high], attribute.low, attribute.high))
        own = (edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(draws) + 0.5) / draws).ravel()
    else:
        groups = attribute.group(listed)
        own = np.ravel([_evenly(listed[groups == group], draws) for group in np.unique(groups[groups >= 0])])
    others = [_spread(each, cells, draws) for each, cells in zip(attributes, subject.values.T, strict=True)]
    values = np.tile(np.stack(others, axis=1), (len(own) // draws, 1))
    values[:, index] = own
    return values


def _spread(attribute: Column, cells: np.ndarray, count: int) -> np.ndarray:
    """`count` values that cover `attribute` evenly, in an order that neither its place nor its spellings affect."""
    if (values := attribute.commonest_first(cells).values) is None:
        values = np.linspace(attribute.low, attribute.high, 2 * count + 1)[1::2]
    return stream(0, f"group sample of {attribute.name}").permutation(_evenly(values, count))


def _evenly(values: np.ndarray, count: int) -> np.ndarray:
    return values[(2 * np.arange(count) + 1) * len(values) // (2 * count)]
