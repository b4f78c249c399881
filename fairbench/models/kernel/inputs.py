"""The first layer, as a term for the row plus a term for the counterpart. A category costs one row of weights."""

from typing import NamedTuple

import numpy as np

from fairbench.models.kernel.passes import Ending, finish
from fairbench.models.kernel.vectors import (
    WIDE,
    compiled,
    load,
    load_four,
    multiply_add,
    prefetch,
    store,
    transposed,
    zeros,
)
from fairbench.models.kernel.workspace import ROWS_AT_ONCE, Array, Workspace


class Pairs(NamedTuple):
    """Some rows and their counterparts. Counterpart j of a row has `shifts[run, j]` in place of its inputs `slots`.

    The rows are read where they are stored, since copying a batch out would take a fifth of a step.
    """

    cells: Array  # [stored rows, columns], as `Encoder.pack` gives them
    edges: Array
    picks: Array  # [runs, rows] among the stored ones
    shifts: Array  # [runs, counterparts, slots]
    slots: Array


@compiled
def check(space: Workspace, pairs: Pairs) -> None:
    """Nothing else checks an index, so what does not fit the network must get no further."""
    inputs = space.layers[0].inputs
    fits = pairs.edges[-1] == inputs and pairs.cells.shape[1] == len(pairs.edges) - 1
    for slot in pairs.slots:
        fits &= 0 <= slot < inputs
    if not (fits and pairs.shifts.shape[2] == len(pairs.slots) <= inputs):
        raise ValueError("the rows, their shifts or their slots do not fit the network's inputs")


@compiled
def read(pairs: Pairs, cells: Array, picks: Array, space: Workspace) -> None:
    """Fill `slots`, `values` and `shifted` for the rows `cells[picks]`."""
    for column in range(pairs.cells.shape[1]):
        first, end = pairs.edges[column], pairs.edges[column + 1]
        slots, values = space.slots[column], space.values[column]
        for row in range(len(picks)):
            values[row] = cells[np.uint64(picks[row]), column]  # unsigned needs no test for a negative index
        for row in range(len(picks)):
            slot = first + np.int32(values[row]) - 1
            slots[row] = min(max(slot, first), end - 1)
            if end - first > 1:
                values[row] = first <= slot < end
        for index, slot in enumerate(pairs.slots):
            if first <= slot < end:
                own = space.shifted[index]
                for row in range(len(picks)):
                    own[row] = values[row] if slots[row] == slot else 0
                    values[row] -= own[row]


@compiled
def set_rows(space: Workspace, pairs: Pairs, run: int, start: int) -> int:
    """Fill `row_terms` for a run's block of rows from `start`. Returns their number, rounded up to whole vectors."""
    picks = pairs.picks[run][start : start + ROWS_AT_ONCE]
    read(pairs, pairs.cells, picks, space)
    rows, columns = len(picks) + -len(picks) % WIDE, pairs.cells.shape[1]
    following = run * pairs.picks.shape[1] + start + len(picks)
    for unit in range(0, space.by_row.shape[1], WIDE):
        for row in range(len(picks)):
            coming = pairs.picks.flat[min(following + row, pairs.picks.size - 1)]
            prefetch(pairs.cells, coming, 0)
            prefetch(pairs.cells, coming, columns - 1)
            total = load(space.first, space.layers[0].inputs, unit)
            for column in range(columns):
                weights = load(space.first, space.slots[column, row], unit)
                total = multiply_add(space.values[column, row], weights, total)
            store(space.by_row, row, unit, total)
    space.by_row[len(picks) : rows] = 0
    _transpose(space.by_row, space.row_terms, rows, len(space.row_terms))
    return rows


@compiled
def rows_back(space: Workspace, back: Workspace, columns: int, rows: int) -> None:
    """Add to `back` the gradient of the weights that `set_rows` used, but for the biases, from its terms' slopes."""
    _transpose(back.row_terms, space.by_row, len(back.row_terms), rows)
    slots, values, gradient = space.slots, space.values, back.first
    for unit in range(0, gradient.shape[1], WIDE):
        # Row by row. Down a column, each sum would wait for the last, since most rows share a category.
        for row in range(rows):
            slope, second, third = load(space.by_row, row, unit), slots[0, row], slots[1, row]
            for column in range(columns):
                # Reading the slots ahead of the stores keeps each from waiting for the last.
                slot, second, third = second, third, slots[column + 2, row]
                store(gradient, slot, unit, multiply_add(values[column, row], slope, load(gradient, slot, unit)))


@compiled
def set_counterpart(space: Workspace, slots: Array, shift: Array, rows: int) -> None:
    """Fill the first layer's units for the counterpart that has `shift` in its `slots`."""
    ending = Ending.RELU if len(space.layers) > 1 else Ending.PLAIN
    for unit in range(0, space.by_row.shape[1], WIDE):
        total = zeros(WIDE)
        for index, slot in enumerate(slots):
            total = multiply_add(shift[index], load(space.first, slot, unit), total)
        store(space.by_row, 0, unit, total)
    for unit in range(len(space.row_terms)):
        term = space.by_row[0, unit]
        for row in range(0, rows, WIDE):
            finish(space.active, unit, row, load(space.row_terms, unit, row) + term, ending)


@compiled
def _transpose(source: Array, target: Array, rows: int, columns: int) -> None:
    """target[:columns, :rows] = source[:rows, :columns].T, in squares of four by four."""
    for row in range(0, rows, 4):
        for column in range(0, columns, 4):
            square = transposed(
                load_four(source, row, column),
                load_four(source, row + 1, column),
                load_four(source, row + 2, column),
                load_four(source, row + 3, column),
            )
            for offset in range(4):
                store(target, column + offset, row, square[offset])
