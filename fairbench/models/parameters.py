"""A stack's trainable tensors, held in one buffer so that an optimiser step is a handful of operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

# Each run starts on a vector boundary, so its arithmetic is the same to the bit wherever it stands in a stack.
_ALIGNMENT = 64


class Parameters:
    """Any tensors, made trainable by `task.train`. They are packed into `flat` [runs, size].

    Example:
        model = Parameters([centres, logits])
        task.train(model, lambda model, batch: batch.mean(losses(*model.parts(), batch)))
    """

    constrain: Callable[[], object] | None = None  # if it is set, training calls it after each step

    def __init__(self, parts: Sequence[Tensor | np.ndarray]) -> None:
        """`parts` are each [runs, ...]. Arrays stay as they are, and torch unloaded, until `flat` is first needed."""
        self._shapes, self._loose = [part.shape for part in parts], list(parts)
        self._sizes = [math.prod(shape[1:]) for shape in self._shapes]
        self._sizes.append(-sum(self._sizes) % _ALIGNMENT)
        if not isinstance(parts[0], np.ndarray):
            self.parts()  # the caller may go on to change its own tensors

    @cached_property
    def flat(self) -> Tensor:
        import torch

        parts, self._loose = [torch.as_tensor(part).detach().flatten(1) for part in self._loose], []
        return torch.cat([*parts, parts[0].new_zeros(len(parts[0]), self._sizes[-1])], dim=1)

    def parts(self) -> list[Tensor]:
        """Views of `flat`, in their first shapes."""
        return [
            part.view(shape) for part, shape in zip(self.flat.split(self._sizes, dim=1), self._shapes, strict=False)
        ]
