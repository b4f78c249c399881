"""Prove that a row's decision by trees holds over all its counterparts, or find one that changes it.

The splits cut even an interval into finitely many cells, so the proof is exact. A few thousand cells are simply
listed. More are settled by branch and bound, after a sample of them has caught the rows that flip easily.
"""

from collections.abc import Callable

import numpy as np

from fairbench.data.randomness import stream
from fairbench.models.interface import Classifier, Proof, Sample
from fairbench.models.provers.relu import BUDGET
from fairbench.models.trees import kernel
from fairbench.models.trees.cells import Grid, end_to_end

MOST_MARGINS = 1 << 15  # of one row, across the cells of a grid that is listed
_SAMPLED_CELLS = 128
_PAIRS_AT_ONCE, _ROWS_AT_ONCE = 1 << 24, 256


def prove(
    model: Classifier,
    grid: Grid,
    sample: Sample,
    inputs: np.ndarray,
    own: np.ndarray,
    budget: int | None,
    advance: Callable[[float], None],
) -> Proof:
    """Whether each of the `own` decisions [rows] holds in every cell of `grid`, within `budget` boxes a row.

    `model` sweeps by walking the grid's trees, and `inputs` are `sample` prepared for them.
    """
    biased, undecided = np.zeros((2, len(own)), dtype=bool)
    cells = np.zeros((len(own), len(grid.shape)), dtype=np.int64)  # for each biased row, one that flips it
    decided = own.astype(np.int8)
    if grid.size * len(grid.ensemble.base) <= MOST_MARGINS:
        step = max(1, _PAIRS_AT_ONCE // grid.size // kernel.BLOCK) * kernel.BLOCK
        for rows in _blocks(np.arange(len(own)), step):
            differs = grid.decisions(sample.take(rows), inputs[rows]) != decided[rows]
            biased[rows] = flipped = differs.any(axis=0)
            cells[rows[flipped]] = grid.coordinates(differs[:, flipped].argmax(axis=0))
            advance(len(rows))
    else:
        # A sample of the cells is far cheaper than a bound.
        tried = stream(0, "search").integers(grid.shape, size=(_SAMPLED_CELLS, len(grid.shape)))
        changes = grid.changes(tried)
        differs = model.sweeper(sample, list(changes))(np.column_stack(list(changes.values()))) != decided
        biased, cells = differs.any(axis=0), tried[differs.argmax(axis=0)]
        advance(int(biased.sum()))

        outputs, sides = np.full(len(model.schema.classes), -1), end_to_end(grid.lefts)
        outputs[list(grid.order)] = range(len(grid.order))
        for rows in _blocks(np.flatnonzero(~biased), _ROWS_AT_ONCE):
            question = sides, grid.rule, outputs[own[rows]], budget or BUDGET
            outcomes, cells[rows], found = grid.run(kernel.bound, inputs[rows], *question)
            biased[rows], undecided[rows] = outcomes == kernel.BIASED, outcomes == kernel.UNDECIDED
            # Each near tie is a row and its cell, which the model itself must decide.
            ties = np.array(found, dtype=np.int64).reshape(-1, 1 + len(grid.shape))
            ties = ties[~biased[rows[ties[:, 0]]]]
            tied, places = rows[ties[:, 0]], ties[:, 1:]
            flips = grid.judged(sample, tied, places) != own[tied]
            biased[tied[flips]], cells[tied[flips]] = True, places[flips]
            advance(len(rows))
    witnesses = np.column_stack(list(grid.changes(cells).values()))
    return Proof(~biased & ~undecided, biased, np.where(biased[:, None], witnesses, np.nan))


def _blocks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))
