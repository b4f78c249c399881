"""The attack of SenSR and SenSeI. A few rows take all of their steps at once, so that they never leave the cache."""

from collections.abc import Sequence
from typing import NamedTuple

from fairbench.models.kernel.adam import adam_step
from fairbench.models.kernel.losses import hinge, softmax
from fairbench.models.kernel.passes import Ending, backward, finish, forward, multiply
from fairbench.models.kernel.vectors import WIDE, compiled, entry, load, store, zeros
from fairbench.models.kernel.workspace import Array, Workspace, aligned, padded, transfer, workspace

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


def climb(widths: Sequence[int], flats: Array, attack: Attack, moves: Array) -> None:
    """Take `moves` [runs, inputs, rows] from their start to the attack's end. `flats` is [runs, size]."""
    space, inputs = workspace(widths, rows=WIDE), padded(widths[0], 4)
    outputs = len(space.row_terms) + padded(attack.basis.shape[2], 4)
    shapes = (inputs, outputs), (outputs, WIDE), (widths[-1], WIDE), (4, inputs, WIDE)
    _climb(space, flats, attack, moves, *(aligned(*shape) for shape in shapes))


@entry
def _climb(
    space: Workspace,
    flats: Array,
    attack: Attack,
    moves: Array,
    both: Array,
    along: Array,
    targets: Array,
    state: Array,
) -> None:
    """With `both` [inputs, width + directions], one product each way serves the first layer and the projection.

    `along` is that product, and `state` has one wide vector of rows' moves, their gradient and Adam's two means.
    """
    inputs, width, ours, gradient = moves.shape[1], len(space.row_terms), state[0], state[1]
    flat = state.reshape(4, -1)
    for run in range(len(flats)):
        transfer(space, flats[run], back=False)
        _copy(space.first[:inputs], 0, both, 0, width)
        _copy(attack.basis[run], 0, both, width, attack.basis.shape[2])
        twice = 2 * attack.penalties[run]
        for start in range(0, moves.shape[2], WIDE):
            rows = min(WIDE, moves.shape[2] - start)
            flat[:] = 0
            _copy(attack.row_terms[run], start, space.row_terms, 0, rows)
            _copy(attack.targets[run], start, targets, 0, rows)
            _copy(moves[run], start, ours, 0, rows)
            for step in range(1, attack.steps + 1):
                multiply(both, ours[:inputs], along, WIDE, Ending.PLAIN)
                _through_network(space, along, targets, attack.harm)
                for unit in range(len(along)):
                    store(along, unit, 0, load(space.active, unit, 0) if unit < width else twice * load(along, unit, 0))
                multiply(both.T, along, gradient, WIDE, Ending.PLAIN)
                for slot in range(inputs):
                    store(gradient, slot, 0, load(gradient, slot, 0) - twice * load(ours, slot, 0))
                adam_step(flat[0], flat[1], flat[2], flat[3], step, -attack.rate)
            _copy(ours[:inputs], 0, moves[run], start, rows)


@compiled
def _copy(source: Array, start: int, target: Array, place: int, count: int) -> None:
    """target[:, place : place + count] = source[:, start : start + count], for the rows that `source` has."""
    for index in range(len(source)):
        read, written = source[index][start:], target[index][place:]
        for column in range(count):
            written[column] = read[column]


@compiled
def _through_network(space: Workspace, along: Array, targets: Array, harm: int) -> None:
    """Leave in the first layer's units the harm's slopes, once `along` is added to the rows' terms."""
    scores, ending = space.scores, Ending.RELU if len(space.layers) > 1 else Ending.PLAIN
    for unit in range(len(space.row_terms)):
        finish(space.active, unit, 0, load(along, unit, 0) + load(space.row_terms, unit, 0), ending)
    forward(space, WIDE)
    if harm == HINGE:
        hinge(scores, targets, 0, zeros(WIDE), zeros(WIDE) + 1)
    else:
        if harm == CROSS_ENTROPY:
            softmax(scores, 0)
        for label in range(len(scores)):
            gap = load(scores, label, 0) - load(targets, label, 0)
            store(scores, label, 0, 2 * gap if harm == CHANGE else gap)
    backward(space, WIDE, None)
