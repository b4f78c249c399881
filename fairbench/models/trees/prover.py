"""Prove that a row's decision by trees holds over all its counterparts, or find one that changes it.

The splits cut even an interval into finitely many cells, so the proof is exact. A few thousand cells are simply
listed. More are settled by branch and bound, after a sample of them has caught the rows that flip easily.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream
from fairbench.models.interface import Proof, Sample
from fairbench.models.provers.relu import BUDGET
from fairbench.models.trees.cells import interval_values
from fairbench.models.trees.classifier import Variation, WalkedTrees
from fairbench.models.trees.kernel import BIASED, BLOCK, UNDECIDED

MOST_MARGINS = 1 << 15  # of one row, across the cells of a grid that is listed
_SAMPLED_CELLS = 128
_PAIRS_AT_ONCE, _ROWS_AT_ONCE = 1 << 24, 256


def prove(
    model: WalkedTrees,
    counterparts: Counterparts,
    sample: Sample,
    own: np.ndarray,
    budget: int | None,
    advance: Callable[[float], None],
) -> Proof:
    """Whether each of the `own` decisions [rows] holds for every counterpart, within `budget` boxes a row."""
    axes = []
    for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
        if (values := attribute.values) is None:
            table = partial(model.table, sample, [position])
            values = interval_values(model.trees, model.slots([position]), table, attribute.low, attribute.high)
        axes.append(([position], values[:, None]))
    variation = Variation(model, sample, axes)
    inputs = model.trees.prepared(model.inputs(sample))
    if variation.grid.size * len(model.trees.base) <= MOST_MARGINS:
        biased, cells = _list(variation, sample, inputs, own, advance)
        undecided = np.zeros_like(biased)
    else:
        biased, cells = _search(variation, sample, own)
        advance(int(biased.sum()))
        undecided = _bound(variation, sample, inputs, own, budget or BUDGET, advance, biased, cells)
    witnesses = np.stack(list(variation.changes(cells).values()), axis=1)
    return Proof(~biased & ~undecided, biased, np.where(biased[:, None], witnesses, np.nan))


def _list(
    variation: Variation, sample: Sample, inputs: np.ndarray, own: np.ndarray, advance: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows some cell flips, and the first such cell [rows, axes]."""
    biased, firsts = np.zeros(len(own), dtype=bool), np.zeros(len(own), dtype=np.int64)
    step = max(BLOCK, _PAIRS_AT_ONCE // variation.grid.size // BLOCK * BLOCK)
    for rows in np.split(np.arange(len(own)), range(step, len(own), step)):
        differs = variation.decisions(sample.take(rows), inputs[rows]) != own[rows].astype(np.int8)
        flipped = differs.any(axis=0)
        biased[rows], firsts[rows[flipped]] = flipped, differs[:, flipped].argmax(axis=0)
        advance(len(rows))
    return biased, variation.coordinates(firsts)


def _search(variation: Variation, sample: Sample, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same from a sample of the cells, which is far cheaper than a bound."""
    shape = variation.grid.shape
    cells = stream(0, "search").integers(shape, size=(_SAMPLED_CELLS, len(shape)))
    changes = variation.changes(cells)
    sweep = variation.model.sweeper(sample, list(changes))
    differs = sweep(np.stack(list(changes.values()), axis=1)) != own.astype(np.int8)
    return differs.any(axis=0), cells[differs.argmax(axis=0)]


def _bound(
    variation: Variation,
    sample: Sample,
    inputs: np.ndarray,
    own: np.ndarray,
    budget: int,
    advance: Callable[[float], None],
    biased: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    """Settle the rows that are not yet `biased`, adding to that and to `cells` in place. Returns the undecided."""
    model, undecided, pending = variation.model, np.zeros_like(biased), np.flatnonzero(~biased)
    outputs = np.full(len(model.schema.classes), -1)
    outputs[list(model.order)] = range(len(model.order))
    for rows in np.split(pending, range(_ROWS_AT_ONCE, len(pending), _ROWS_AT_ONCE)):
        outcomes, cells[rows], ties = variation.grid.bound(inputs[rows], model.rule, outputs[own[rows]], budget)
        biased[rows], undecided[rows] = outcomes == BIASED, outcomes == UNDECIDED
        ties = ties[~biased[rows[ties[:, 0]]]]
        tied, places = rows[ties[:, 0]], ties[:, 1:]
        flips = variation.judged(sample, tied, places) != own[tied]
        biased[tied[flips]], cells[tied[flips]] = True, places[flips]
        advance(len(rows))
    return undecided
