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


class Workspace(NamedTuple):
    """Everything that the kernel writes to. One thread uses it at a time.

    `layers` has a record for each: its real `inputs` and `outputs`, where its parameters `start` in a run's flat ones,
    and its units in `active`, from `first` up to the constant one at `end`.
    """

    layers: Array
    first: Array  # [inputs + 1, width]: the first layer's weights, with its biases last
    later: Array  # [units, outputs]: the weights from each unit to those of the next layer
    slots: Array  # [columns, rows]: the one input that each of the rows' cells sets
    values: Array  # [columns, rows]: its value, or 0 for an input that the counterparts shift
    shifted: Array  # [slots, rows]: the rows' own values of those
    by_row: Array  # [rows, width]: `row_terms`, or their gradient, on the way from or to the first layer's weights
    row_terms: Array  # [width, rows]: what each row gives the first layer, whatever the counterpart
    active: Array  # [units, rows]
    scores: Array  # [classes, rows]: the last layer's part of `active`


def workspace(widths: Sequence[int], rows: int = ROWS_AT_ONCE) -> Workspace:
    """For a network of these `widths`, which begin with the number of inputs, and `rows` at a time."""
    inputs, outputs = np.array([widths[:-1], widths[1:]])
    sizes, units = (inputs + 1) * outputs, padded(outputs, 4)
    first = np.cumsum(units + 2) - (units + 2)
    records = [inputs, outputs, np.cumsum(sizes) - sizes, first, first + units]
    layers = np.rec.fromarrays(records, formats=None, names="inputs, outputs, start, first, end")
    stride = rows + LANES  # at a power of two, all of a row's units would share a few sets of the cache
    active, width, cells = aligned(layers.end[-1] + 2, stride), padded(widths[1], WIDE), (widths[0] + 2, stride)
    active[layers.end] = 1
    return Workspace(
        np.asarray(layers),
        aligned(widths[0] + 1, width),
        aligned(first[-1], units[1:].max(initial=0)),
        np.zeros(cells, np.int32),
        aligned(*cells),
        aligned(*cells),
        aligned(rows, width),
        aligned(units[0], stride),
        active,
        active[first[-1] :][: widths[-1]],
    )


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
def transfer(space: Workspace, flat: Array, back: bool) -> None:
    """Fill the weights from one run's `flat` parameters, or on the way `back`, add them to those.

    `flat` has each layer's weights [in, out], and then its biases, as if they led from one more input.
    """
    for index in range(len(space.layers)):
        layer, before = space.layers[index], space.layers[index - 1]
        matrix = space.later[before.first : before.end + 1] if index else space.first
        for source in range(layer.inputs + 1):
            ours, theirs = matrix[source if source < layer.inputs else -1], flat[layer.start + source * layer.outputs :]
            if back:
                for output in range(layer.outputs):
                    theirs[output] += ours[output]
            else:
                for output in range(layer.outputs):
                    ours[output] = theirs[output]
