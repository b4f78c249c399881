"""The attack of SenSR and SenSeI. A few rows take all of their steps at once, so that they never leave the cache."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairbench.models.kernel.losses import hinge, softmax
from fairbench.models.kernel.passes import Ending, backward, finish, forward, multiply
from fairbench.models.kernel.vectors import WIDE, compiled, entry, load, multiply_add, root, store, zeros
from fairbench.models.kernel.workspace import Array, Workspace, aligned, clear, padded, transfer, workspace

# What the attack maximises: a loss against one-hot targets [classes, rows], or the scores' squared distance from them.
CROSS_ENTROPY, HINGE, CHANGE = range(3)


class Attack(NamedTuple):
    """Maximise `harm` − `penalties` × fair distance, by `steps` steps of Adam at `rate`."""

    row_terms: Array  # [runs, width, rows]: the first layer before any move
    basis: Array  # [runs, inputs, directions]: the moves that cost nothing
    targets: Array  # [runs, classes, rows]
    penalties: Array  # [runs]
    harm: int
    steps: int
    rate: float


class _Scratch(NamedTuple):
    """`rows` are one wide vector's."""

    both: Array  # [inputs, width + directions]: one product each way serves the first layer and the projection
    along: Array  # [width + directions, rows]
    targets: Array  # [classes, rows]
    moves: Array  # [inputs, rows], as are the rest
    gradient: Array
    mean: Array
    square: Array


def climb(widths: Sequence[int], flats: Array, attack: Attack, moves: Array) -> None:
    """Take `moves` [runs, inputs, rows] from their start to the attack's end. `flats` is [runs, size]."""
    space, inputs = workspace(widths, rows=WIDE), padded(widths[0], 4)
    outputs = len(space.row_terms) + padded(attack.basis.shape[2], 4)
    shapes = [(inputs, outputs), (outputs, WIDE), (widths[-1], WIDE), *[(inputs, WIDE)] * 4]
    _climb(space, _Scratch(*(aligned(*shape) for shape in shapes)), flats, attack, moves)


@entry
def _climb(space: Workspace, scratch: _Scratch, flats: Array, attack: Attack, moves: Array) -> None:
    inputs, width = moves.shape[1], len(space.row_terms)
    for run in range(len(flats)):
        transfer(space.layers, flats[run], space.weights, back=False)
        _copy(space.weights.first[:inputs], 0, scratch.both, 0, width)
        _copy(attack.basis[run], 0, scratch.both, width, attack.basis.shape[2])
        for start in range(0, moves.shape[2], WIDE):
            rows = min(WIDE, moves.shape[2] - start)
            _copy(attack.row_terms[run], start, space.row_terms, 0, rows)
            _copy(attack.targets[run], start, scratch.targets, 0, rows)
            _copy(moves[run], start, scratch.moves, 0, rows)
            clear(scratch.mean)
            clear(scratch.square)
            for step in range(1, attack.steps + 1):
                _find_gradient(space, scratch, inputs, attack.harm, np.float32(2) * attack.penalties[run])
                _step(scratch, inputs, step, attack.rate)
            _copy(scratch.moves[:inputs], 0, moves[run], start, rows)


@compiled
def _copy(source: Array, start: int, target: Array, place: int, count: int) -> None:
    """target[:, place : place + count] = source[:, start : start + count], for the rows that `source` has."""
    for index in range(len(source)):
        read, written = source[index][start:], target[index][place:]
        for column in range(count):
            written[column] = read[column]


@compiled
def _find_gradient(space: Workspace, scratch: _Scratch, inputs: int, harm: int, twice: np.float32) -> None:
    """Fill `gradient` at `moves`. `twice` is twice the penalty."""
    along, width = scratch.along, len(space.row_terms)
    multiply(scratch.both, scratch.moves[:inputs], along, WIDE, Ending.PLAIN)
    ending = Ending.RELU if len(space.layers) > 1 else Ending.PLAIN
    for unit in range(width):
        finish(space.active, unit, 0, load(along, unit, 0) + load(space.row_terms, unit, 0), ending)
    forward(space, WIDE)
    _harm_slopes(space.scores, scratch.targets, harm)
    backward(space, WIDE, None)
    for unit in range(len(along)):
        store(along, unit, 0, load(space.active, unit, 0) if unit < width else twice * load(along, unit, 0))
    multiply(scratch.both.T, along, scratch.gradient, WIDE, Ending.PLAIN)
    for slot in range(inputs):
        move, gradient = load(scratch.moves, slot, 0), load(scratch.gradient, slot, 0)
        store(scratch.gradient, slot, 0, gradient - twice * move)


@compiled
def _harm_slopes(scores: Array, targets: Array, harm: int) -> None:
    if harm == HINGE:
        hinge(scores, targets, 0, zeros(WIDE), zeros(WIDE) + 1)
        return
    if harm == CROSS_ENTROPY:
        softmax(scores, 0)
    for label in range(len(scores)):
        gap = load(scores, label, 0) - load(targets, label, 0)
        store(scores, label, 0, 2 * gap if harm == CHANGE else gap)


@compiled
def _step(scratch: _Scratch, inputs: int, step: int, rate: float) -> None:
    """Adam's step number `step`, uphill."""
    correction = math.sqrt(1 - 0.999**step)
    length = rate * correction / (1 - 0.9**step)
    for slot in range(inputs):
        gradient, mean = load(scratch.gradient, slot, 0), load(scratch.mean, slot, 0)
        mean = multiply_add(0.1, gradient - mean, mean)
        square = multiply_add(0.001 * gradient, gradient, 0.999 * load(scratch.square, slot, 0))
        direction = mean / (root(square) + 1e-8 * correction)
        store(scratch.mean, slot, 0, mean)
        store(scratch.square, slot, 0, square)
        store(scratch.moves, slot, 0, multiply_add(length, direction, load(scratch.moves, slot, 0)))
