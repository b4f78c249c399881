"""A stack's trainable tensors, held in one buffer so that an optimiser step is a handful of operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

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

    def __init__(self, parts: Sequence[Tensor]) -> None:
        """`parts` are each [runs, ...]."""
        import torch

        self._shapes = [part.shape for part in parts]
        self._sizes = [math.prod(shape[1:]) for shape in self._shapes]
        self._sizes.append(-sum(self._sizes) % _ALIGNMENT)
        padding = parts[0].new_zeros(len(parts[0]), self._sizes[-1])
        self.flat = torch.cat([*(part.detach().flatten(1) for part in parts), padding], dim=1)

    def parts(self) -> list[Tensor]:
        """Views of `flat`, in their first shapes."""
        return [
            part.view(shape) for part, shape in zip(self.flat.split(self._sizes, dim=1), self._shapes, strict=False)
        ]
