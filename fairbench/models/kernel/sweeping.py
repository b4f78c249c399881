"""The audit's forward passes: one run's decision for every row and counterpart."""

import numpy as np

from fairbench.data.encoding import Packed
from fairbench.models.kernel.inputs import Pairs, check, set_counterpart, set_rows
from fairbench.models.kernel.passes import forward
from fairbench.models.kernel.vectors import WIDE, compiled, entry, load, store, where, zeros
from fairbench.models.kernel.workspace import ROWS_AT_ONCE, Array, Workspace, transfer, workspace

Layers = list[tuple[Array, Array]]  # each a weight [in, out] and a bias [out]
_CLOSE = 1e-4  # a lead of less than this, in proportion to the score, might be float32's rounding
_BOUND_ABOVE = 16  # counterparts; bounding a row costs about as much as trying five


def decide(layers: Layers, base: Packed, shifts: Array, slots: Array) -> Array:
    """Decisions [counterparts, rows], as `Predictor.sweep` defines them; -1 where the lead is too close to call.

    Most rows are too far from the boundary for any counterpart to cross it. Bounds show which, and spare them.
    """
    pairs = Pairs(base.cells, base.edges, np.arange(len(base.cells))[None], shifts[None], slots)
    if len(shifts) <= _BOUND_ABOVE or len(layers) == 1 or len(layers[-1][1]) > 2:
        return _try_all(layers, pairs)
    bounds = _bounding(layers, shifts @ layers[0][0][slots])
    bounded = _try_all(bounds, pairs._replace(shifts=shifts[None, :1] * 0)) - 1
    decisions, unsettled = bounded.repeat(len(shifts), axis=0), np.flatnonzero(bounded < 0)
    decisions[:, unsettled] = _try_all(layers, pairs._replace(picks=unsettled[None]))
    return decisions


def _bounding(layers: Layers, terms: Array) -> Layers:
    """A network whose units are the lower bounds of those of `layers`, and then the upper, whichever of `terms`
    [counterparts, width] is added to the first layer. It decides 1 or 2 for a row that keeps its class, or else 0.
    """
    (weight, bias), *hidden, (last, last_bias) = layers
    bounds = [(np.tile(weight, 2), np.append(bias + terms.min(axis=0), bias + terms.max(axis=0)))]
    for weight, bias in [*hidden, (np.diff(last), np.diff(last_bias))]:
        rising, falling = weight.clip(min=0), weight.clip(max=0)
        bounds.append((np.block([[rising, falling], [falling, rising]]), np.tile(bias, 2)))
    # From the bounds on the second class's lead: 0, and the least lead of each class.
    weight, bias = (part @ [[0, 0, 1], [0, -1, 0]] for part in bounds.pop())
    return [*bounds, (weight, bias)]


def _try_all(layers: Layers, pairs: Pairs) -> Array:
    space = workspace([len(layers[0][0]), *(len(bias) for _, bias in layers)])
    flat = np.concatenate([part.ravel() for layer in layers for part in layer], dtype=np.float32)
    decisions = np.empty((pairs.shifts.shape[1], pairs.picks.size), np.int8)
    _decide(space, flat, pairs, decisions)
    return decisions


@entry
def _decide(space: Workspace, flat: Array, pairs: Pairs, decisions: Array) -> None:
    check(space, pairs)
    transfer(space, flat, back=False)
    for start in range(0, pairs.picks.size, ROWS_AT_ONCE):
        rows = set_rows(space, pairs, 0, start)
        for counterpart in range(len(decisions)):
            set_counterpart(space, pairs.slots, pairs.shifts[0, counterpart], rows)
            forward(space, rows)
            _choose(space.scores, rows)
            written = decisions[counterpart][start : start + rows]
            for row in range(len(written)):
                written[row] = np.int32(space.scores[0, row])


@compiled
def _choose(scores: Array, rows: int) -> None:
    """Replace the first class's scores by the class that scores highest, or by -1 if another is too close."""
    for row in range(0, rows, WIDE):
        best, chosen = load(scores, 0, row), zeros(WIDE)
        for label in range(1, len(scores)):
            score = load(scores, label, row)
            clear = abs(score - best) > _CLOSE * (1 + abs(best))
            best, chosen = where(score > best, score, best), where(clear, where(score > best, label, chosen), -1)
        store(scores, 0, row, chosen)
