"""One step of `CounterpartLoss`: both passes and the multipliers' ascent, fused over a batch's counterparts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fairbench.compiling import worth_compiling
from fairbench.models.kernel.inputs import Pairs, check, read, rows_back, set_counterpart, set_rows
from fairbench.models.kernel.losses import hinge, squared_error
from fairbench.models.kernel.passes import backward, forward
from fairbench.models.kernel.vectors import (
    LANES,
    WIDE,
    Vector,
    compiled,
    entry,
    load,
    load_four,
    load_register,
    multiply_add,
    prefetch,
    store,
    sums,
    where,
    zeros,
)
from fairbench.models.kernel.workspace import ROWS_AT_ONCE, Array, Workspace, aligned, transfer, workspace

worth_compiling("networks", np.inf)  # once training has loaded the kernel, even a small sweep gains by it

# What is kept for each of a block's rows. APART is its distance from its counterparts in the inputs that none shifts.
SCALE, PULL, APART, VIOLATION, TARGETS = range(5)


class Step(NamedTuple):
    """A batch's labels, Algorithm 1's multipliers λ, and what the kernel adds to.

    If `listed`, the λ of counterpart j is `multipliers[run, position, first + j]`, and the kernel moves it. If not, all
    of a row's counterparts share `multipliers[run, position, 0]`, which it only reads. At a `rate` of 0 there are none.
    """

    flats: Array  # [runs, size], the parameters
    labels: Array  # [runs, rows]
    scales: Array  # [runs, rows], the weight of each of a row's pairs in the loss
    hinged: bool
    multipliers: Array  # [runs, training rows, columns]
    positions: Array  # [runs, rows], the batch's rows among the training rows
    listed: bool
    rate: float
    lipschitz: float
    gradients: Array  # [runs, size] gains the gradient of Σ scales × (L + λ D)
    violations: Array  # [runs, rows] gains Σ (D − K d) over counterparts


def gradient_adder(widths: Sequence[int]) -> Callable[..., None]:
    """`_add_gradients` for networks of these `widths`, with the memory that it works in."""
    return partial(_add_gradients, workspace(widths), workspace(widths), aligned(TARGETS + widths[-1], ROWS_AT_ONCE))


@entry
def _add_gradients(
    space: Workspace,
    back: Workspace,
    facts: Array,
    step: Step,
    pairs: Pairs,
    cells: Array,
    picks: Array,
    moved: bool,
    first: int,
) -> None:
    """`cells[picks]` are the rows themselves. If they have `moved`, then `pairs` has them with some cells changed.

    `back` has the gradient as its weights, the slopes of the rows' terms as those terms, and unmoved rows as its own.
    """
    check(space, pairs)
    columns, constrained = pairs.cells.shape[1], step.rate > 0
    reach, targets, pulls = step.lipschitz / space.layers[0].inputs, facts[TARGETS:], facts[PULL]
    own = back.shifted if moved else space.shifted
    for run in range(len(step.flats)):
        transfer(space, step.flats[run], back=False)
        back.first[:] = back.later[:] = 0
        stored = step.multipliers[run]
        for start in range(0, pairs.picks.shape[1], ROWS_AT_ONCE):
            block = slice(start, start + ROWS_AT_ONCE)
            positions, labels, scales = step.positions[run][block], step.labels[run][block], step.scales[run][block]
            if constrained:
                for position in positions:
                    prefetch(stored, position, first * step.listed)
            rows = set_rows(space, pairs, run, start)
            back.row_terms[:] = facts[:] = 0
            # The rows that only fill the last vector keep a scale of 0.
            for label in range(len(targets)):
                for row in range(len(labels)):
                    facts[SCALE, row], targets[label, row] = scales[row], labels[row] == label
            if constrained and moved:
                read(pairs, cells, picks[run][block], back)
                _measure(space, back, columns, facts[APART])

            for counterpart in range(pairs.shifts.shape[1]):
                shift, column = pairs.shifts[run, counterpart], first + counterpart if step.listed else 0
                if constrained and (step.listed or counterpart == 0):
                    for row in range(len(positions)):
                        pulls[row] = stored[np.uint64(positions[row]), column]
                set_counterpart(space, pairs.slots, shift, rows)
                forward(space, rows)
                for row in range(0, rows, WIDE):
                    pull, scale = load(facts, PULL, row), load(facts, SCALE, row)
                    if step.hinged:
                        error = hinge(space.scores, targets, row, pull, scale)
                    else:
                        error = squared_error(space.scores, targets, row, pull, scale)
                    if constrained:
                        distance = load(facts, APART, row)
                        for index in range(len(shift)):
                            distance = distance + abs(load(own, index, row) - shift[index])
                        violation = error - reach * distance
                        store(facts, VIOLATION, row, load(facts, VIOLATION, row) + violation)
                        if step.listed:
                            raised = pull + step.rate * violation
                            store(facts, PULL, row, where(raised < 0, 0, raised))
                if constrained and step.listed:
                    for row in range(len(positions)):
                        stored[np.uint64(positions[row]), column] = pulls[row]
                backward(space, rows, back.later)
                _counterpart_back(space.active, back, pairs.slots, shift, rows)

            # Pass on what the block's rows have gathered over all their counterparts.
            violations = step.violations[run][block]
            for row in range(len(violations)):
                violations[row] += facts[VIOLATION, row]
            rows_back(space, back, columns, len(positions))
        transfer(back, step.gradients[run], back=True)


@compiled
def _measure(ours: Workspace, theirs: Workspace, columns: int, apart: Array) -> None:
    """Add the summed absolute difference between two blocks' inputs to `apart` [rows]."""
    for column in range(columns):
        for row in range(len(apart)):
            value, other = ours.values[column, row], theirs.values[column, row]
            apart[row] += abs(value - other) if ours.slots[column, row] == theirs.slots[column, row] else value + other


@compiled
def _counterpart_back(slopes: Array, back: Workspace, slots: Array, shift: Array, rows: int) -> None:
    """Add the first layer's `slopes` to each row's, and their sum over the rows to the biases' and the shift's."""
    gradient, row_slopes, biases = back.first, back.row_terms, back.layers[0].inputs
    for unit in range(0, len(row_slopes), 4):
        totals = sums(
            _add_unit(slopes, row_slopes, unit, rows),
            _add_unit(slopes, row_slopes, unit + 1, rows),
            _add_unit(slopes, row_slopes, unit + 2, rows),
            _add_unit(slopes, row_slopes, unit + 3, rows),
        )
        store(gradient, biases, unit, load_four(gradient, biases, unit) + totals)
        for index, slot in enumerate(slots):
            store(gradient, slot, unit, multiply_add(shift[index], totals, load_four(gradient, slot, unit)))


@compiled
def _add_unit(slopes: Array, row_slopes: Array, unit: int, rows: int) -> Vector:
    total = zeros(LANES)
    for row in range(0, rows, LANES):
        slope = load_register(slopes, unit, row)
        store(row_slopes, unit, row, load_register(row_slopes, unit, row) + slope)
        total = total + slope
    return total
