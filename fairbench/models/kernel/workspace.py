"""How the kernel holds one run of a network, and a block of rows on their way through it.

All layers' activations share one array `active` [units, rows], so every inner loop works on a vector of rows, however
narrow the layers are. Each layer is padded with dead units to a multiple of four, so that no loop has a remainder.
After those come a unit that is always 1, whose weights are the next layer's biases, and one that is always 0.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fairbench.models.kernel.vectors import LANES, WIDE, compiled

Array = np.ndarray
ROWS_AT_ONCE = 256  # enough to spread the cost of adding up a vector, and few enough to stay in the cache
_CACHE_LINE = 64
_LAYER = np.dtype([(name, np.int64) for name in ("inputs", "outputs", "start", "first", "end")])


class Weights(NamedTuple):
    """One run's parameters, or their gradient."""

    first: Array  # [inputs + 1, width]: the first layer's, with its biases last
    later: Array  # [units, outputs]: from each unit to those of the next layer


class Inputs(NamedTuple):
    """A block's rows as the first layer takes them. Each cell sets one input."""

    slots: Array  # [columns, rows]
    values: Array  # [columns, rows]; 0 for an input that the counterparts shift
    shifted: Array  # [slots, rows]: the row's own values of those


class Workspace(NamedTuple):
    """Everything that the kernel writes to. One thread uses it at a time.

    `layers` has a record for each: its real `inputs` and `outputs`, where its parameters `start` in a run's flat ones,
    and its units in `active`, from `first` up to the constant one at `end`.
    """

    layers: Array
    weights: Weights
    inputs: Inputs
    active: Array  # [units, rows]
    scores: Array  # [classes, rows]: the last layer's part of `active`
    row_terms: Array  # [width, rows]: what each row gives the first layer, whatever the counterpart
    by_row: Array  # [rows, width]: the same, or its gradient, on the way from or to the first layer's weights


def workspace(widths: Sequence[int], rows: int = ROWS_AT_ONCE) -> Workspace:
    """For a network of these `widths`, which begin with the number of inputs, and `rows` at a time."""
    inputs, outputs = np.array(widths[:-1], np.int64), np.array(widths[1:], np.int64)
    sizes, units = (inputs + 1) * outputs, padded(outputs, 4)
    first = np.cumsum(units + 2) - (units + 2)
    layers = np.stack([inputs, outputs, np.cumsum(sizes) - sizes, first, first + units], axis=1).view(_LAYER).ravel()
    active, width = aligned(layers["end"][-1] + 2, rows), padded(outputs[0], WIDE)
    active[layers["end"]] = 1
    weights = Weights(aligned(inputs[0] + 1, width), aligned(first[-1], units[1:].max(initial=0)))
    scores = active[first[-1] :][: outputs[-1]]
    shape = inputs[0] + 2, rows + LANES  # at a stride that is a power of two, a row's cells would share a set of the cache
    read = Inputs(np.zeros(shape, np.int32), aligned(*shape), aligned(*shape))
    return Workspace(layers, weights, read, active, scores, aligned(units[0], rows), aligned(rows, width))


def padded(count: Any, multiple: int) -> Any:
    """A count, or an array of them, rounded up."""
    return count + -count % multiple


def aligned(*shape: int) -> Array:
    """Zeros that begin on a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[start : start + size].reshape(shape)


@compiled
def transfer(layers: Array, flat: Array, weights: Weights, back: bool) -> None:
    """Fill `weights` from one run's `flat` parameters, or on the way `back`, add them to those.

    `flat` has each layer's weights [in, out], and then its biases, as if they led from one more input.
    """
    for index in range(len(layers)):
        layer, before = layers[index], layers[index - 1]
        matrix = weights.later[before.first : before.end + 1] if index else weights.first
        for source in range(layer.inputs + 1):
            ours, theirs = matrix[source if source < layer.inputs else -1], flat[layer.start + source * layer.outputs :]
            if back:
                for output in range(layer.outputs):
                    theirs[output] += ours[output]
            else:
                for output in range(layer.outputs):
                    ours[output] = theirs[output]


@compiled
def clear(matrix: Array) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] = 0
