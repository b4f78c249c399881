"""A representation that rebuilds each row from prototypes, as LFR's and iFair's do, and a classifier on top of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from fairbench.models.network import Network, finish
from fairbench.models.predictor import KINDS, Predictor, as_double, by_prefix, decide_in_blocks, prefixed

if TYPE_CHECKING:
    from fairbench.models.graph import Graph

SMALLEST_SQUARE = 1e-8  # keeps the square root's gradient finite on top of a prototype
_MOST_SQUARES = 1 << 22  # of one run at a time


@dataclass(frozen=True)
class Prototypes:
    """`centres` is [runs, prototypes, features] and `importance` [runs, 1, features].

    A row belongs to each prototype by the softmax of minus its weighted squared distance, or if `rooted` its distance.

    Example:
        rebuilt = Prototypes(centres, importance, rooted=True)(batch.features)
    """

    centres: Tensor
    importance: Tensor
    rooted: bool

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Prototypes":
        """With `change` applied to each of its tensors."""
        return Prototypes(change(self.centres), change(self.importance), self.rooted)

    def squares(self, features: Tensor) -> Tensor:
        """Weighted squared distances [runs, prototypes, rows]. Rows come last, where torch's softmax is fastest."""
        centres, importance = self.centres.to(features.dtype), self.importance.to(features.dtype)
        weighted = centres * importance
        lengths = (weighted * centres).sum(2, keepdim=True) + torch.bmm(importance, features.square().mT)
        return torch.baddbmm(lengths, weighted, features.mT, alpha=-2)

    def memberships(self, squares: Tensor) -> Tensor:
        """[..., prototypes, rows], summing to 1 over the prototypes."""
        return (-(squares.clamp(min=SMALLEST_SQUARE).sqrt() if self.rooted else squares)).softmax(-2)

    def __call__(self, features: Tensor) -> Tensor:
        """The rebuilt rows [runs, rows, features]."""
        centres, blocks = self.centres.to(features.dtype), features.split(-(-_MOST_SQUARES // self.centres.shape[1]), 1)
        return torch.cat([torch.bmm(self.memberships(self.squares(block)).mT, centres) for block in blocks], dim=1)

    def export(self, graph: "Graph", features: str) -> str:
        """The first run's rebuilt rows [rows, features], as nodes of an ONNX graph."""
        centres, importance = as_double(self.centres), as_double(self.importance)
        weighted = centres * importance
        lengths = graph.add("MatMul", graph.add("Mul", features, features), importance.T)
        squares = graph.add("Add", lengths, graph.add("MatMul", features, -2 * weighted.T))
        distances = graph.add("Add", squares, (weighted * centres).sum(axis=1))
        if self.rooted:
            distances = graph.add("Sqrt", graph.add("Max", distances, np.array(SMALLEST_SQUARE)))
        return graph.add("MatMul", graph.add("Softmax", graph.add("Neg", distances), axis=1), centres)


class Represented(Predictor):
    """The representation is part of the model, so an audit changes an attribute before it.

    Example:
        return Represented(prototypes, task.mapped(prototypes).fit_classifier())
    """

    kind = "represented"
    description = "a learned representation"

    def __init__(self, prototypes: Prototypes, head: Predictor) -> None:
        self.prototypes, self.head, self.stays_on_cpu = prototypes, head, head.stays_on_cpu

    def __call__(self, features: Tensor) -> Tensor:
        return self.head(self.prototypes(features))

    def sweep(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        if not isinstance(self.head, Network) or type(self.head).sweep is not Network.sweep:
            return super().sweep(base, shifts, slots)
        # A squared distance is a term for the row plus a term for the counterpart, and the rebuilt row is only
        # ever multiplied by the first layer, so neither needs building.
        centres, importance = self.prototypes.centres[0], self.prototypes.importance[0]
        row_terms = self.prototypes.squares(base[None])
        shift_terms = (importance[:, slots] * shifts[:, None] * (shifts[:, None] - 2 * centres[:, slots])).sum(2)
        (weight, bias), *rest = self.head.layers()
        folded = centres @ weight[0]

        def scores(rows: slice, counterparts: slice) -> Tensor:
            memberships = self.prototypes.memberships(row_terms[:, :, rows] + shift_terms[counterparts, :, None])
            first = (memberships.mT @ folded).add_(bias)
            return finish(first.flatten(0, 1)[None], rest).view(*first.shape[:2], -1)

        return decide_in_blocks(scores, base, len(shifts), 2 * max(folded.shape))

    def export(self, graph: "Graph", features: str) -> str:
        return self.head.export(graph, self.prototypes.export(graph, features))

    def run(self, index: int) -> Self:
        return type(self)(self.prototypes.mapped(lambda each: each[index : index + 1].clone()), self.head.run(index))

    def to(self, device: torch.device | str) -> Self:
        return type(self)(self.prototypes.mapped(lambda each: each.to(device)), self.head.to(device))

    def is_finite(self) -> bool:
        own = self.prototypes.centres.isfinite().all() & self.prototypes.importance.isfinite().all()
        return bool(own) and self.head.is_finite()

    def tensors(self) -> dict[str, Tensor]:
        own = {"centres": self.prototypes.centres, "importance": self.prototypes.importance}
        inner = prefixed(f"{self.head.kind}/", self.head.tensors())
        return own | inner | {"rooted": torch.tensor([self.prototypes.rooted])}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        ((kind, inner),) = by_prefix(tensors, "/").items()
        prototypes = Prototypes(tensors["centres"], tensors["importance"], bool(tensors["rooted"]))
        return cls(prototypes, KINDS[kind].from_tensors(inner))
