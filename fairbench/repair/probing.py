"""What a model does with each column, found by asking it; and which columns stand in for an attribute."""

from collections.abc import Iterable, Sequence

import numpy as np

from fairbench.data.grouping import Grouping
from fairbench.data.randomness import stream
from fairbench.models.interface import Classifier, Sample, as_logits
from fairbench.repair.problem import Problem, Rule

_ROWS_SHUFFLED, _COLUMNS_A_CALL = 400, 32
_ROWS_PROBED, _STEPS = 100, 24
_NOISE, _SUREST = 1e-3, 8  # in log-odds: what float32 probabilities cannot show, until they are that far out
_COMMON_SHARE, _COMMON_ROWS = 0.02, 30
_SETTLED = 0.05  # the most that a telling value leaves of the chance of being in another group
_FEW_VALUES, _MOST_TELLING = 50, 4


def reliance(model: Classifier, sample: Sample, seed: int) -> dict[int, float]:
    """By position: how far shuffling a column moves a score, on average. Columns that move none are left out."""
    taken = np.flatnonzero([name in model.columns for name in model.schema.names])
    order = stream(seed, "repair columns").permutation(len(sample))
    rows, others = sample.take(order[:_ROWS_SHUFFLED]), sample.coded[order[::-1][:_ROWS_SHUFFLED]]
    found = {}
    for some in np.array_split(taken, 1 + len(taken) // _COLUMNS_A_CALL):
        copies = rows.take(np.tile(np.arange(len(rows)), 1 + len(some)))
        for index, at in enumerate(some, 1):
            copies.coded[index * len(rows) : (index + 1) * len(rows), at] = others[:, at]
        own, *shuffled = model.scores(copies).reshape(1 + len(some), -1)
        for at, scores in zip(some, shuffled, strict=True):
            if not np.allclose(scores, own, 1e-9, 0):
                found[int(at)] = float(np.abs(scores - own).mean())
    return found


def rungs(cells: np.ndarray) -> np.ndarray:
    """Some of a numeric column's values, in rising order from its lowest to its highest."""
    known = cells[~np.isnan(cells)]
    return np.unique(np.quantile(known, np.linspace(0, 1, _STEPS), method="nearest")) if len(known) else known


def slopes(model: Classifier, rule: Rule, sample: Sample, position: int, values: np.ndarray) -> set[int]:
    """Which ways, of 1 and -1, anyone's margin goes as one column rises through `values` and the others stay."""
    rows = sample.at_most(_ROWS_PROBED)
    copies = rows.take(np.repeat(np.arange(len(rows)), len(values))).changed({position: np.tile(values, len(rows))})
    margins = rule.margins(as_logits(model.scores(copies), model.gives)).reshape(len(rows), -1).clip(-_SUREST, _SUREST)
    return {sign for sign in (1, -1) if (sign * margins - np.minimum.accumulate(sign * margins, axis=1) > _NOISE).any()}


def stand_ins(problem: Problem, positions: Iterable[int]) -> dict[int, np.ndarray]:
    """Those of the columns with a common value that all but settles an attribute, each with the values to swap.

    They are its commonest such values; or its only one, and the commonest of the rest.
    """
    found = {}
    for position in positions:
        is_category = bool(problem.counterparts.schema.columns[position].categories)
        values, places = np.unique(_levels(problem.sample.coded[:, position], is_category), return_inverse=True)
        counts = np.bincount(places)
        common = counts >= max(_COMMON_ROWS, _COMMON_SHARE * len(places))
        telling = common & _settles(places, problem.audited[: len(problem.counterparts.names)])
        if telling.any():
            order = np.lexsort((-counts, ~telling))
            found[position] = values[order[: np.clip(telling.sum(), 2, _MOST_TELLING)]]
    return found


def holders(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows whose `cells` [rows] are among a stand-in's `values`; or all, where those are points on a scale."""
    holding = np.isin(cells, values) | (np.isnan(cells) & np.isnan(values).any())
    return np.flatnonzero(holding | (holding.mean() < _COMMON_SHARE / 2))


def _levels(cells: np.ndarray, is_category: bool) -> np.ndarray:
    """`cells` [rows], where a number that few rows share becomes the middle of its fifth of the column."""
    values, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if is_category or len(values) <= _FEW_VALUES:
        return cells
    marks = np.nanquantile(cells, np.arange(1, 10) / 10, method="nearest")
    middles = marks[::2][np.searchsorted(marks[1::2], cells)]
    return np.where(np.isnan(cells) | (counts[places] >= _COMMON_SHARE * len(cells)), cells, middles)


def _settles(places: np.ndarray, groupings: Sequence[Grouping]) -> np.ndarray:
    """Whether nearly all the rows of each value [values] are in one group, when many of all the rows are not."""
    settles = np.zeros(places.max() + 1, dtype=bool)
    for grouping in groupings:
        known = grouping.codes >= 0
        table = np.zeros((len(settles), len(grouping.names)))
        np.add.at(table, (places[known], grouping.codes[known]), 1)
        rows = table.sum(axis=1, keepdims=True)
        others = (rows - table + 0.5) / (rows + 0.5)  # half a row more, so that a few rows settle nothing
        settles |= (others <= _SETTLED * (1 - table.sum(axis=0) / max(rows.sum(), 1))).any(axis=1)
    return settles
