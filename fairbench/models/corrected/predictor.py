"""A fairbench model after repair: another predictor, perhaps with some inputs averaged out, plus added trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.interface import SMALLEST_CHANCE, Classifier
from fairbench.models.network import Network
from fairbench.models.predictor import KINDS, Encoded, Predictor, decide_in_blocks
from fairbench.models.trees.ensemble import Ensemble

if TYPE_CHECKING:
    from fairbench.models.export import Graph


@dataclass(frozen=True, eq=False)
class Corrected(Predictor):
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
    format = 2

    @property
    def model_name(self) -> str | None:
        return self.base.model_name

    @cached_property
    def _base_gives_probabilities(self) -> bool:
        return self.base.is_normalised(self.trees.inputs)

    def __call__(self, features: Tensor) -> Tensor:
        rows = features.detach().cpu()
        total = torch.from_numpy(self.trees.margins(rows[0].numpy())).to(rows.dtype)[None]
        for fixed, values, share in zip(self.fixed, self.values, self.shares, strict=True):
            scores = self.base(torch.where(torch.tensor(fixed), torch.tensor(values).to(rows), rows))
            logits = scores.clamp(min=SMALLEST_CHANCE).log() if self._base_gives_probabilities else scores
            total = total + float(share) * logits
        return total.to(features.device)

    def sweep(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        network = self.base
        if type(network) is not Network or np.isin(slots.numpy(), self.trees.used).any():
            return super().sweep(base, shifts, slots)
        # The added trees, and each average over all that changes, are the same for every counterpart of a row.
        constant, varying = torch.from_numpy(self.trees.margins(base.numpy())).to(base), []
        for fixed, values, share in zip(self.fixed, self.values, self.shares, strict=True):
            own = torch.where(torch.tensor(fixed), torch.tensor(values).to(base), base)
            if (free := ~torch.tensor(fixed)[slots]).any():
                varying.append((own, shifts * free, float(share)))
            else:
                constant += float(share) * network(own[None])[0]

        def scores(rows: slice, counterparts: slice) -> Tensor:
            total = constant[rows, None].repeat(1, len(shifts[counterparts]), 1)
            for own, moves, share in varying:
                distinct, which = moves[counterparts].unique(dim=0, return_inverse=True)
                total += share * network.counterpart_scores(own[None, rows], distinct[None], slots)[0][:, which]
            return total.transpose(0, 1)

        return decide_in_blocks(scores, base, len(shifts), int(network.widths[1:].max()))

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        free = {schema.names[column] for column in encoder.source[~self.fixed.all(axis=0)]}
        read = set(self.base.classifier(schema, encoder, margins).columns) & free
        read |= {schema.names[column] for column in encoder.source[self.trees.used]}
        return _Reading(self, schema, encoder, margins, [name for name in schema.names if name in read])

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

    def run(self, index: int) -> Self:
        return self

    def to(self, device: torch.device | str) -> Self:
        return replace(self, base=self.base.to("cpu"))

    def is_finite(self) -> bool:
        return self.base.is_finite()

    def tensors(self) -> dict[str, Tensor]:
        """Named part|name, where the part is "average", "added" or the base's kind."""
        average = {"fixed": self.fixed, "values": self.values, "shares": self.shares}
        parts = {"average": average, "added": self.trees.arrays()}
        own = {f"{part}|{name}": torch.tensor(each) for part in parts for name, each in parts[part].items()}
        return own | {f"{self.base.kind}|{name}": each for name, each in self.base.tensors().items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, each in tensors.items():
            part, _, name = key.partition("|")
            parts.setdefault(part, {})[name] = each
        average, trees = ({k: v.cpu().numpy() for k, v in parts.pop(part).items()} for part in ("average", "added"))
        ((kind, base),) = parts.items()
        return cls(KINDS[kind].from_tensors(base), **average, trees=Ensemble.from_arrays(trees))


class _Reading(Encoded):
    """It knows which columns it reads, so an audit need not try the others."""

    def __init__(self, predictor: Predictor, schema: Schema, encoder: Encoder, margins: bool, read: list[str]) -> None:
        super().__init__(predictor, schema, encoder, margins, "cpu")
        self._read = read

    @property
    def columns(self) -> list[str]:
        return self._read
