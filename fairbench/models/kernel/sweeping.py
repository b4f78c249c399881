"""The audit's forward passes: one run's decision for every row and counterpart."""

from collections.abc import Sequence

import numpy as np

from fairbench.models.kernel.inputs import Columns, checked_columns, project, set_rows
from fairbench.models.kernel.passes import forward, start_counterpart
from fairbench.models.kernel.vectors import WIDE, compiled, entry, load, store, where, zeros
from fairbench.models.kernel.workspace import Array, Workspace, aligned, transfer, workspace


def decide(widths: Sequence[int], flat: Array, edges: Array, base: Array, shifts: Array, slots: Array) -> Array:
    """Decisions [counterparts, rows], as `Predictor.sweep` defines them.

    `base` [rows, columns] and `edges` are as an `Encoder` packs them. A row's arithmetic is the same in any block.
    """
    columns, shifted = checked_columns(widths[0], edges, slots)
    if base.shape[1] != len(edges) - 1 or shifts.shape[1] != len(slots):
        raise ValueError("the rows must have a cell for each column, and the counterparts a shift for each slot")
    space, decisions = workspace(widths), np.empty((len(shifts), len(base)), np.int8)
    terms = aligned(len(shifts), space.by_row.shape[1])
    _decide(space, flat, base, columns, shifts, shifted, terms, decisions)
    return decisions


@entry
def _decide(
    space: Workspace,
    flat: Array,
    base: Array,
    columns: Columns,
    shifts: Array,
    shifted: Columns,
    shift_terms: Array,
    decisions: Array,
) -> None:
    transfer(space.layers, flat, space.weights, back=False)
    project(shifts, shifted, space.weights.first, shift_terms)
    at_once = len(space.by_row)
    for start in range(0, len(base), at_once):
        rows = set_rows(space, base[start : start + at_once], columns)
        for counterpart in range(len(shifts)):
            start_counterpart(space, shift_terms[counterpart], rows)
            forward(space, rows)
            _choose(space.scores, rows)
            written = decisions[counterpart][start : start + at_once]
            for row in range(len(written)):
                written[row] = np.int32(space.scores[0, row])


@compiled
def _choose(scores: Array, rows: int) -> None:
    """Replace the first class's scores by the class that scores highest. The first wins a tie."""
    for row in range(0, rows, WIDE):
        best, chosen = load(scores, 0, row), zeros(WIDE)
        for label in range(1, len(scores)):
            score = load(scores, label, row)
            best, chosen = where(score > best, score, best), where(score > best, label, chosen)
        store(scores, 0, row, chosen)
