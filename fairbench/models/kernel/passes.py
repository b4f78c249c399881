"""The forward and backward passes over a block of rows. `rows` is always a whole number of wide vectors."""

from enum import IntEnum

from fairbench.models.kernel.vectors import (
    LANES,
    WIDE,
    Vector,
    compiled,
    load,
    load_four,
    load_register,
    multiply_add,
    store,
    sums,
    where,
    zeros,
)
from fairbench.models.kernel.workspace import Array, Workspace


class Ending(IntEnum):
    """What happens to a sum before it is stored."""

    PLAIN = 0
    RELU = 1
    RELU_BACKWARD = 2  # it is a slope, and replaces its unit's activation; 0 where that unit was off


@compiled
def finish(target: Array, unit: int, row: int, total: Vector, ending: Ending) -> None:
    if ending == Ending.RELU:
        total = where(total < 0, 0, total)  # NaN passes, so that a run that diverges is seen to
    elif ending == Ending.RELU_BACKWARD:
        total = where(load(target, unit, row) > 0, total, 0)
    store(target, unit, row, total)


@compiled
def multiply(matrix: Array, source: Array, target: Array, rows: int, ending: Ending) -> None:
    """target[j] = Σᵢ matrix[i, j] × source[i], for four units of `target` at a time."""
    for unit in range(0, len(target), 4):
        for row in range(0, rows, WIDE):
            first = second = third = fourth = zeros(WIDE)
            for index in range(len(source)):
                values = load(source, index, row)
                first = multiply_add(matrix[index, unit], values, first)
                second = multiply_add(matrix[index, unit + 1], values, second)
                third = multiply_add(matrix[index, unit + 2], values, third)
                fourth = multiply_add(matrix[index, unit + 3], values, fourth)
            finish(target, unit, row, first, ending)
            finish(target, unit + 1, row, second, ending)
            finish(target, unit + 2, row, third, ending)
            finish(target, unit + 3, row, fourth, ending)


@compiled
def _correlate(source: Array, slopes: Array, gradient: Array, rows: int) -> None:
    """gradient[i, j] += source[i] · slopes[j], for an upper and a lower i and four j at a time."""
    for index in range(0, len(source), 2):
        for unit in range(0, len(slopes), 4):
            upper_1 = upper_2 = upper_3 = upper_4 = lower_1 = lower_2 = lower_3 = lower_4 = zeros(LANES)
            for row in range(0, rows, LANES):
                upper, lower = load_register(source, index, row), load_register(source, index + 1, row)
                slope = load_register(slopes, unit, row)
                upper_1, lower_1 = multiply_add(upper, slope, upper_1), multiply_add(lower, slope, lower_1)
                slope = load_register(slopes, unit + 1, row)
                upper_2, lower_2 = multiply_add(upper, slope, upper_2), multiply_add(lower, slope, lower_2)
                slope = load_register(slopes, unit + 2, row)
                upper_3, lower_3 = multiply_add(upper, slope, upper_3), multiply_add(lower, slope, lower_3)
                slope = load_register(slopes, unit + 3, row)
                upper_4, lower_4 = multiply_add(upper, slope, upper_4), multiply_add(lower, slope, lower_4)
            store(gradient, index, unit, load_four(gradient, index, unit) + sums(upper_1, upper_2, upper_3, upper_4))
            below = index + 1
            store(gradient, below, unit, load_four(gradient, below, unit) + sums(lower_1, lower_2, lower_3, lower_4))


@compiled
def forward(space: Workspace, rows: int) -> None:
    """Fill the units after the first layer's, up to the scores."""
    layers, active, last = space.layers, space.active, len(space.layers) - 1
    for index in range(1, last + 1):
        before, layer = layers[index - 1], layers[index]
        source, target = active[before.first : before.end + 1], active[layer.first : layer.end]
        ending = Ending.RELU if index < last else Ending.PLAIN
        multiply(space.later[before.first :], source, target, rows, ending)


@compiled
def backward(space: Workspace, rows: int, gradient: Array | None) -> None:
    """Once the scores have been replaced by their slopes, replace every activation by its own.

    A `gradient`, shaped as `later`, is added to on the way.
    """
    layers, active = space.layers, space.active
    for index in range(len(layers) - 1, 0, -1):
        before, layer = layers[index - 1], layers[index]
        slopes = active[layer.first : layer.end]
        if gradient is not None:
            _correlate(active[before.first : before.end + 2], slopes, gradient[before.first :], rows)
        matrix, target = space.later[before.first :].T, active[before.first : before.end]
        multiply(matrix, slopes[: layer.outputs], target, rows, Ending.RELU_BACKWARD)
