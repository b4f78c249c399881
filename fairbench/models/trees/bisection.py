"""Finding where a function's answer changes, down to neighbouring floats."""

from collections.abc import Callable

import numpy as np


def first_change(holds: Callable[[np.ndarray], np.ndarray], low: float, high: float, count: int) -> np.ndarray:
    """For each of `count` searches, the least number over `low` at which `holds` is false; `high` if there is none.

    `holds` maps a number for each search [count] to a truth for each, and must not turn true again further up.
    """
    before, after = (_reordered(np.full(count, float(end)).view(np.int64)) for end in (low, high))
    while (pending := before + 1 < after).any():
        middle = (before >> 1) + (after >> 1) + (before & after & 1)
        held = holds(_reordered(middle).view(np.float64))
        before, after = np.where(held, middle, before), np.where(pending & ~held, middle, after)
    return _reordered(after).view(np.float64)


def _reordered(bits: np.ndarray) -> np.ndarray:
    """From the bits of floats to integers in the floats' order, with neighbours differing by one; and back again."""
    return np.where(bits < 0, bits ^ (2**63 - 1), bits)
