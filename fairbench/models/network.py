"""Stacked dense ReLU networks. With one layer, this is the linear model. A saved one is scored without torch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fairbench.compiling import kernel_is_on
from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.dense import Dense, Layer
from fairbench.models.interface import Accelerated, Classifier
from fairbench.models.parameters import Parameters
from fairbench.models.predictor import Arrays, Predictor, as_double, as_tensor, as_tensors, decide_in_blocks

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from fairbench.models.graph import Graph

Layers = Sequence[tuple[Any, Any]]  # tensors, or the arrays of a saved model


class Network(Parameters, Predictor):
    """A stack of dense ReLU networks, one for each run. `task.new_model()` gives one with fresh weights.

    Each layer is a weight [runs, in, out] and a bias [runs, 1, out]. Calling it scores every run at once:

        model = task.new_model()
        logits = model(task.training.features)  # [runs, rows, classes]
    """

    kind = "network"
    trainable = True

    def __init__(self, layers: Layers) -> None:
        super().__init__([part for layer in layers for part in layer])
        self.widths = np.array([layers[0][0].shape[1], *(weight.shape[2] for weight, _ in layers)])
        for (weight, bias), (inputs, outputs) in zip(layers, pairwise(self.widths), strict=True):
            if weight.shape[1] != inputs or bias.shape[1:] != (1, outputs):
                raise ValueError("the layers' shapes do not fit together")

    @classmethod
    def glorot(cls, widths: Sequence[int], generators: Sequence[np.random.Generator], device: torch.device) -> Self:
        layers = []
        for inputs, outputs in pairwise(widths):
            limit = math.sqrt(6 / (inputs + outputs))
            weight = np.stack([generator.uniform(-limit, limit, (inputs, outputs)) for generator in generators])
            weights = as_tensor(weight.astype(np.float32), device)
            layers.append((weights, weights.new_zeros(len(generators), 1, outputs)))
        return cls(layers)

    @classmethod
    def from_arrays(cls, layers: Sequence[Layer]) -> Self:
        """One run, in float32, from weights [in, out] and biases [out]."""
        return cls([(np.array([weight], np.float32), np.array([[bias]], np.float32)) for weight, bias in layers])

    def arrays(self) -> list[Layer]:
        """The first run's weights [in, out] and biases [out], in float64."""
        parts = [as_double(part) for part in self._loose or self.parts()]
        return [(weight, bias) for weight, (bias,) in zip(parts[::2], parts[1::2], strict=True)]

    def wake(self, features: Tensor) -> Self:
        """Negate the fresh weights that would let a narrow layer die. The negated weights are as likely a draw.

        A unit that under a tenth of `features` switch on hardly learns. And where every last hidden unit speaks for
        the same class, the first steps can switch them all off.
        """
        *hidden, (last, _) = self.layers()
        for weight, _ in hidden:
            active = (features @ weight > 0).float().mean(1, keepdim=True)
            features = features.bmm(weight.mul_(1 - 2 * (active < 0.1))).relu()
        if hidden:
            favoured = last.argmax(2)
            last[:, 0].mul_(1 - 2 * (favoured == favoured[:, :1]).all(1, keepdim=True))
        return self

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        parts = self.parts()
        return list(zip(parts[::2], parts[1::2], strict=True))

    def __call__(self, features: Tensor) -> Tensor:
        (weight, bias), *rest = ((weight.to(features.dtype), bias.to(features.dtype)) for weight, bias in self.layers())
        return finish(bias.baddbmm(features, weight), rest)

    def counterpart_scores(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        """Scores [runs, rows, counterparts, classes] for `base` [runs, rows, features] plus `shifts` in `slots`.

        The first layer is a term for the row plus a term for the counterpart, so the pairs are never built.
        """
        (weight, bias), *rest = self.layers()
        first = bias.baddbmm(base, weight)[:, :, None] + shifts.bmm(weight[:, slots])[:, None]
        return finish(first.flatten(1, 2), rest).unflatten(1, first.shape[1:3])

    def sweep(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        def scores(rows: slice, counterparts: slice) -> Tensor:
            return self.counterpart_scores(base[None, rows], shifts[None, counterparts], slots)[0].transpose(0, 1)

        return decide_in_blocks(scores, base, len(shifts), int(self.widths[1:].max()))

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        dense = Dense(schema, encoder, self.arrays(), "margins" if margins else "probabilities")
        if device == "cpu" and kernel_is_on():
            return dense
        # `sweep` is for a GPU, and is the kernel's reference.
        plain = super().classifier(schema, encoder, margins, device)
        return Accelerated(plain, dense, sweeping=plain)

    def is_normalised(self, inputs: int, device: str = "cpu") -> bool:
        return False

    def export(self, graph: Graph, features: str) -> str:
        for index, (weight, bias) in enumerate(self.arrays()):
            features = graph.add("Relu", features) if index else features
            features = graph.add("Add", graph.add("MatMul", features, weight), bias)
        return features

    @property
    def has_kernel(self) -> bool:
        """Whether the compiled CPU kernel can stand in for torch."""
        return suits_kernel(self.flat)

    def ignoring(self, slots: Tensor) -> Self:
        """A copy that gives these inputs no weight."""
        (weight, bias), *rest = self.layers()
        return type(self)([(weight.index_fill(1, slots, 0), bias), *rest])

    def tensors(self) -> dict[str, Tensor]:
        return {f"{'bias' if index % 2 else 'weight'}{index // 2}": part for index, part in enumerate(self.parts())}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls([(tensors[f"weight{index}"], tensors[f"bias{index}"]) for index in range(len(tensors) // 2)])

    @classmethod
    def from_saved_arrays(cls, arrays: Arrays) -> Self:
        # A plugin's own `from_tensors` expects tensors.
        return cls.from_tensors(arrays if cls is Network else as_tensors(arrays))  # type: ignore[arg-type]


def suits_kernel(values: Tensor) -> bool:
    """Whether the compiled CPU kernel can stand in for torch on `values`."""
    import torch

    return values.is_cpu and values.dtype == torch.float32 and kernel_is_on()


def finish(first: Tensor, rest: Layers) -> Tensor:
    """Class scores from the first layer's pre-activation [runs, rows, width]."""
    for weight, bias in rest:
        first = bias.baddbmm(first.relu(), weight)
    return first
