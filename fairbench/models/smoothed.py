"""A model whose scores are smoothed over a graph of like people, as GLIF's are."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fairbench.models.interface import blocks
from fairbench.models.predictor import Predictor
from fairbench.models.randomised import Composite

_ROWS_A_BLOCK = 512


@dataclass(frozen=True, eq=False)
class Smoothed(Composite):
    """One run. The graph joins some `anchors` [anchors, inputs], whose smoothed logits are `solved` [anchors, classes].

    Distances are squared, and leave out the directions in `basis` [inputs, directions]. `terms` are λ, θ and τ: two
    rows at a distance d of at most τ are joined with the weight λ exp(−θ d).

    A new row is scored as if it joined the graph, and the anchors kept their scores.

    Example:
        Smoothed.solve(model, task.first_rows(1000), basis, weight=0.1, scale=1e-4, neighbours=10)
    """

    basis: np.ndarray
    anchors: np.ndarray
    solved: np.ndarray
    terms: np.ndarray

    kind = "smoothed"
    description = "scores that are smoothed over a graph"

    @classmethod
    def solve(cls, model: Predictor, rows: Tensor, basis: Tensor, weight: float, scale: float, neighbours: int) -> Self:
        """f = (I + λL)⁻¹ ŷ on `rows` [1, anchors, inputs]. τ is such that an anchor has `neighbours` on average."""
        anchors, empty = rows[0].numpy(), np.zeros(0)
        graph = cls([model], basis.double().numpy(force=True), anchors, empty, empty)
        distances = graph._distances(anchors)
        # Halfway to the next distance, so that rounding cannot move a pair across it.
        nearest = np.quantile(distances, min(1, (neighbours + 1) / len(anchors)), method="lower") + 1e-6
        reach = (nearest + distances.min(initial=2 * nearest, where=distances > nearest)) / 2
        graph = replace(graph, terms=np.array([weight, scale, reach]))
        links = graph._links(distances)
        return replace(graph, solved=np.linalg.solve(np.diag(1 + links.sum(axis=1)) - links, graph._logits(rows)))

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        """[rows, anchors]."""
        own, theirs = (each - each @ self.basis @ self.basis.T for each in (rows, self.anchors))
        return np.square(own).sum(axis=1)[:, None] + np.square(theirs).sum(axis=1) - 2 * own @ theirs.T

    def _links(self, distances: np.ndarray) -> np.ndarray:
        weight, scale, reach = self.terms
        near, links = distances <= reach, np.zeros_like(distances)
        links[near] = weight * np.exp(-scale * distances[near])
        return links

    @torch.no_grad()
    def _logits(self, features: Tensor) -> np.ndarray:
        scores = self.members[0](features.double())[0].numpy()
        return np.log(scores.clip(min=1e-12)) if self.members[0].is_normalised(features.shape[2]) else scores

    def __call__(self, features: Tensor) -> Tensor:
        rows = features.detach().cpu()
        scores = self._logits(rows)
        for block in blocks(len(scores), _ROWS_A_BLOCK):
            links = self._links(self._distances(rows[0, block].numpy()))
            scores[block] = (scores[block] + links @ self.solved) / (1 + links.sum(axis=1, keepdims=True))
        return features.new_tensor(scores)[None]

    def own_inputs(self, read: np.ndarray) -> np.ndarray:
        return np.square(self.basis).sum(axis=1) < 1 - 1e-6
