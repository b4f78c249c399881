"""Stacked dense ReLU networks. With one layer, this is the linear model."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.dense import Dense, Layer
from fairbench.models.interface import Accelerated, Classifier
from fairbench.models.parameters import Parameters
from fairbench.models.predictor import Predictor, as_double, as_tensor, decide_in_blocks

if TYPE_CHECKING:
    from fairbench.models.graph import Graph

Layers = Sequence[tuple[Tensor, Tensor]]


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
            bias = torch.zeros(len(generators), 1, outputs, device=device)
            layers.append((as_tensor(weight.astype(np.float32), device), bias))
        return cls(layers)

    @classmethod
    def from_arrays(cls, layers: Sequence[Layer]) -> Self:
        """One run, in float32, from weights [in, out] and biases [out]."""
        return cls(
            [(torch.tensor(weight[None]).float(), torch.tensor(bias[None, None]).float()) for weight, bias in layers]
        )

    def arrays(self) -> list[Layer]:
        """The first run's weights [in, out] and biases [out], in float64."""
        return [(as_double(weight), as_double(bias)[0]) for weight, bias in self.layers()]

    def wake(self, features: Tensor) -> Self:
        """Negate the fresh weights that would let a narrow layer die. The negated weights are as likely a draw.

        A unit that under a tenth of `features` switch on hardly learns. And where every last hidden unit speaks for
        the same class, the first steps can switch them all off.
        """
        *hidden, (last, _) = self.layers()
        for weight, _ in hidden:
            active = (torch.bmm(features, weight) > 0).float().mean(1, keepdim=True)
            features = torch.bmm(features, weight.mul_(1 - 2 * (active < 0.1))).relu()
        if hidden:
            favoured = last.argmax(2)
            last[:, 0].mul_(1 - 2 * (favoured == favoured[:, :1]).all(1, keepdim=True))
        return self

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        parts = self.parts()
        return list(zip(parts[::2], parts[1::2], strict=True))

    def __call__(self, features: Tensor) -> Tensor:
        (weight, bias), *rest = ((weight.to(features.dtype), bias.to(features.dtype)) for weight, bias in self.layers())
        return finish(torch.baddbmm(bias, features, weight), rest)

    def counterpart_scores(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        """Scores [runs, rows, counterparts, classes] for `base` [runs, rows, features] plus `shifts` in `slots`.

        The first layer is a term for the row plus a term for the counterpart, so the pairs are never built.
        """
        (weight, bias), *rest = self.layers()
        first = torch.baddbmm(bias, base, weight)[:, :, None] + torch.bmm(shifts, weight[:, slots])[:, None]
        return finish(first.flatten(1, 2), rest).unflatten(1, first.shape[1:3])

    def sweep(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        def scores(rows: slice, counterparts: slice) -> Tensor:
            return self.counterpart_scores(base[None, rows], shifts[None, counterparts], slots)[0].transpose(0, 1)

        return decide_in_blocks(scores, base, len(shifts), int(self.widths[1:].max()))

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        plain = super().classifier(schema, encoder, margins, device)
        structure = Dense(schema, encoder, self.arrays(), plain.gives)
        # The structure sweeps in the compiled kernel; `sweep` is for a GPU, and is the kernel's reference.
        return Accelerated(plain, structure, sweeping=structure if device == "cpu" and self.has_kernel else plain)

    def export(self, graph: "Graph", features: str) -> str:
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


def suits_kernel(values: Tensor) -> bool:
    """Whether the compiled CPU kernel can stand in for torch on `values`."""
    return values.is_cpu and values.dtype == torch.float32 and os.environ.get("FAIRBENCH_KERNEL") != "off"


def finish(first: Tensor, rest: Layers) -> Tensor:
    """Class scores from the first layer's pre-activation [runs, rows, width]."""
    for weight, bias in rest:
        first = torch.baddbmm(bias, first.relu(), weight)
    return first
