"""Adam's step in one pass over the values, where torch makes six."""

import numpy as np

from fairbench.models.kernel.vectors import entry
from fairbench.models.kernel.workspace import Array


@entry
def adam_step(values: Array, gradient: Array, mean: Array, square: Array, step: int, rate: float) -> None:
    """As `Adam.step`, on flat arrays. Steps count from 1."""
    correction = np.sqrt(1 - 0.999**step)
    length, floor = np.float32(rate * correction / (1 - 0.9**step)), np.float32(1e-8 * correction)
    for index in range(len(values)):
        slope = gradient[index]
        new_mean = mean[index] + np.float32(0.1) * (slope - mean[index])
        new_square = np.float32(0.999) * square[index] + np.float32(0.001) * slope * slope
        mean[index], square[index] = new_mean, new_square
        values[index] -= length * new_mean / (np.sqrt(new_square) + floor)
