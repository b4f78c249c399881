"""From scores to their slopes, in place. `scores` and the one-hot `targets` are [classes, rows].

Each function works on the wide vector of rows that begins at `row`.
"""

import math

from fairbench.models.kernel.vectors import (
    WIDE,
    Vector,
    compiled,
    load,
    multiply_add,
    store,
    where,
    zeros,
)
from fairbench.models.kernel.workspace import Array

_SERIES = tuple(1 / math.factorial(order) for order in range(11, -1, -1))


@compiled
def _exponential(x: Vector) -> Vector:
    """exp(x) for x ≤ 0, as exp(x / 16) ** 16 by its series, because the library's exp takes one number at a time."""
    x = where(x < -24, -24, x) * (1 / 16)
    power = zeros(WIDE)
    for coefficient in _SERIES:
        power = multiply_add(power, x, coefficient)
    for _ in range(4):
        power = power * power
    return power


@compiled
def softmax(scores: Array, row: int) -> None:
    highest, total = load(scores, 0, row), zeros(WIDE)
    for label in range(1, len(scores)):
        score = load(scores, label, row)
        highest = where(score > highest, score, highest)
    for label in range(len(scores)):
        power = _exponential(load(scores, label, row) - highest)
        store(scores, label, row, power)
        total = total + power
    share = 1 / total
    for label in range(len(scores)):
        store(scores, label, row, load(scores, label, row) * share)


@compiled
def squared_error(scores: Array, targets: Array, row: int, pull: Vector, scale: Vector) -> Vector:
    """The slopes of scale × (L + pull × D), where L is the squared error of the probabilities. Returns D."""
    softmax(scores, row)
    share, error, mean_slope = 1 / len(scores), zeros(WIDE), zeros(WIDE)
    for label in range(len(scores)):
        chance, target = load(scores, label, row), load(targets, label, row)
        error = error + abs(chance - target)
        mean_slope = multiply_add(_chance_slope(chance, target, pull), chance, mean_slope)
    for label in range(len(scores)):
        chance, target = load(scores, label, row), load(targets, label, row)
        store(scores, label, row, chance * (_chance_slope(chance, target, pull) - mean_slope) * (scale * share))
    return error * share


@compiled
def _chance_slope(chance: Vector, target: Vector, pull: Vector) -> Vector:
    return multiply_add(pull, 1 - 2 * target, 2 * (chance - target))


@compiled
def hinge(scores: Array, targets: Array, row: int, pull: Vector, scale: Vector) -> Vector:
    """As `squared_error`, for the hinge loss of margins against targets of -1 and 1."""
    share, error = 1 / len(scores), zeros(WIDE)
    for label in range(len(scores)):
        sign = 2 * load(targets, label, row) - 1
        margin = sign * load(scores, label, row)
        error = error + (1 - where(margin < -1, -1, where(margin > 1, 1, margin)))
        slope = where(margin < 1, 1, 0) + where(abs(margin) < 1, pull, 0)
        store(scores, label, row, sign * slope * (scale * -share))
    return error * share
