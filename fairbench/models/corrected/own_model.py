"""A fairbench model after repair: another predictor, perhaps with some inputs averaged out, plus added trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.interface import SMALLEST_CHANCE
from fairbench.models.network import Network
from fairbench.models.predictor import KINDS, Arrays, Predictor, SingleRun, by_prefix, decide_in_blocks, prefixed
from fairbench.models.trees.ensemble import Ensemble

if TYPE_CHECKING:
    from fairbench.models.graph import Graph


@dataclass(frozen=True, eq=False)
class Corrected(SingleRun):
    """One run. Its log-odds are `trees`' margins, plus Σ share × `base`'s with the `fixed` inputs at a stand-in's.

    `fixed` and `values` are [stand-ins, features], and `shares` [stand-ins]. `trees` has one output for each class.
    Trees run on the CPU, so all of it does.
    """

    base: Predictor
    fixed: np.ndarray
    values: np.ndarray
    shares: np.ndarray
    trees: Ensemble

    kind = "corrected"
    description = "a repaired model"

    @property
    def model_name(self) -> str | None:
        return self.base.model_name

    @cached_property
    def _base_gives_probabilities(self) -> bool:
        return self.base.is_normalised(self.trees.inputs)

    def _stand_ins(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor, float]]:
        """For each stand-in: `rows` [..., features] with its values, which inputs those are, and its share."""
        for fixed, values, share in zip(
            torch.tensor(self.fixed), rows.new_tensor(self.values), self.shares.tolist(), strict=True
        ):
            yield values.where(fixed, rows), fixed, share

    def __call__(self, features: Tensor) -> Tensor:
        rows = features.detach().cpu()
        total = rows.new_tensor(self.trees.margins(rows[0].numpy()))[None]
        for own, _, share in self._stand_ins(rows):
            scores = self.base(own)
            logits = scores.clamp(min=SMALLEST_CHANCE).log() if self._base_gives_probabilities else scores
            total = total + share * logits
        return total.to(features.device)

    def sweep(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        network = self.base
        if type(network) is not Network or np.isin(slots.numpy(), self.trees.used).any():
            return super().sweep(base, shifts, slots)
        # The added trees, and each average over all that changes, are the same for every counterpart of a row.
        constant, varying = base.new_tensor(self.trees.margins(base.numpy())), []
        for own, fixed, share in self._stand_ins(base):
            free = ~fixed[slots]
            if free.any():
                varying.append((own, shifts * free, share))
            else:
                constant += share * network(own[None])[0]

        def scores(rows: slice, counterparts: slice) -> Tensor:
            total = constant[rows, None].repeat(1, len(shifts[counterparts]), 1)
            for own, moves, share in varying:
                distinct, which = moves[counterparts].unique(dim=0, return_inverse=True)
                total += share * network.counterpart_scores(own[None, rows], distinct[None], slots)[0][:, which]
            return total.transpose(0, 1)

        return decide_in_blocks(scores, base, len(shifts), int(network.widths[1:].max()))

    def columns_read(self, schema: Schema, encoder: Encoder) -> set[str]:
        free, split = (
            {schema.names[column] for column in encoder.source[slots]}
            for slots in (~self.fixed.all(axis=0), self.trees.used)
        )
        return free.intersection(self.base.classifier(schema, encoder, False).columns) | split

    def export(self, graph: "Graph", features: str) -> str:
        from fairbench.models.trees.onnx_writing import add_logits

        classes = len(self.trees.base)
        total = add_logits(graph, self.trees, features, np.arange(classes), classes)
        for fixed, values, share in zip(self.fixed, self.values, self.shares, strict=True):
            scores = self.base.export(graph, graph.add("Where", fixed, values, features))
            if self._base_gives_probabilities:
                scores = graph.add("Log", graph.add("Max", scores, np.array(SMALLEST_CHANCE)))
            total = graph.add("Add", total, graph.add("Mul", scores, np.array(share)))
        return total

    def is_finite(self) -> bool:
        return self.base.is_finite()

    def saved_arrays(self) -> Arrays:
        """Named part|name, where the part is "average", "added" or the base's kind."""
        average = prefixed("average|", {"fixed": self.fixed, "values": self.values, "shares": self.shares})
        added = prefixed("added|", self.trees.arrays())
        return average | added | prefixed(f"{self.base.kind}|", self.base.saved_arrays())

    @classmethod
    def from_saved_arrays(cls, arrays: Arrays) -> Self:
        parts = by_prefix(arrays, "|")
        average, trees = parts.pop("average"), Ensemble.from_arrays(parts.pop("added"))
        ((kind, base),) = parts.items()
        return cls(KINDS[kind].from_saved_arrays(base), **average, trees=trees)
