"""A model that decides each row as its counterpart in the largest group, with the proxies moved to match."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from fairbench.data.counterparts import Counterparts
from fairbench.data.encoding import Encoder
from fairbench.data.randomness import stream
from fairbench.models.randomised import Composite, GroupThresholds

if TYPE_CHECKING:
    from fairbench.proxies.learning import Learned

_PAIRS, _DRAWS = 1_024, 5


@dataclass(frozen=True, eq=False)
class Transported(Composite):
    """One run whose one member scores the moved rows. A cell may have several images, and then scores are averaged.

    Each of `steps` [steps, 4] is an attribute, one of its groups, a column, and whether that has an order. The group's
    cells `before` [steps, pairs], rising, become those `after`. Cells are as `Packed` has them, under `edges`.

    Example:
        route = task.transport()
        replace(route, members=[task.mapped(route.drawn).without_sensitive().fit_classifier()])
    """

    ruler: np.ndarray
    cuts: np.ndarray
    edges: np.ndarray
    steps: np.ndarray
    before: np.ndarray
    after: np.ndarray

    kind = "transported"
    description = "a model that moves the proxies first"

    @classmethod
    def learn(cls, learned: "Learned", attributes: Counterparts, encoder: Encoder, coded: np.ndarray) -> Self:
        """With no member yet. It pairs the cells of `coded` [rows, columns] with their learned counterparts'."""
        packed, (ruler, cuts) = encoder.pack(coded), GroupThresholds.scales(attributes, encoder)
        groups = GroupThresholds.groups(torch.from_numpy(packed.unpack())[None], ruler, cuts)
        steps, pairs = [], []
        for attribute, moved in enumerate(learned.move(coded, draw="transport")):
            for step in moved.mover.steps:
                move, column, ordered = moved.moves[0], step.proxy.position, step.proxy.ordered
                images = encoder.pack(move.changes[column][:, None], [column]).cells[:, 0]
                for group in np.unique(groups[move.rows, attribute]):
                    members = groups[move.rows, attribute] == group
                    cells = np.stack([packed.cells[move.rows[members], column], images[members]])
                    cells = np.sort(cells) if ordered else cells[:, np.lexsort(cells[::-1])]
                    steps.append((attribute, group, column, ordered))
                    pairs.append(cells[:, ((np.arange(_PAIRS) + 0.5) / _PAIRS * members.sum()).astype(np.int64)])
        before, after = np.array(pairs, np.float32).reshape(-1, 2, _PAIRS).transpose(1, 0, 2)
        return cls([], ruler, cuts, packed.edges, np.array(steps, np.int64).reshape(-1, 4), before, after)

    def _moved(self, features: Tensor, shares: np.ndarray) -> Tensor:
        """`features` [1, rows, inputs], moved. `shares` [steps, rows], from 0 to 1, choose among a cell's images."""
        inputs = features[0].numpy(force=True).copy()
        groups = GroupThresholds.groups(features.cpu(), self.ruler, self.cuts)
        for step, (attribute, group, column, ordered) in enumerate(self.steps):
            rows, slots = np.flatnonzero(groups[:, attribute] == group), slice(*self.edges[column : column + 2])
            places = np.arange(1, 1 + slots.stop - slots.start)
            cells = (inputs[rows, slots] @ places).astype(np.float32)
            low, high = (np.searchsorted(self.before[step], cells, side) for side in ("left", "right"))
            images = self.after[step].take((low + shares[step, rows] * (high - low)).astype(np.int64), mode="clip")
            # A category that too few people hold to be among the pairs stays as it is.
            images = np.where((high > low) | bool(ordered), images, cells)[:, None]
            inputs[rows, slots] = images == places if len(places) > 1 else images
        return torch.from_numpy(inputs)[None].to(features)

    def drawn(self, features: Tensor) -> Tensor:
        """To train on: one image of each row, at random, so that nothing in a row shows whether it was moved."""
        return self._moved(features, stream(0, "images").random((len(self.steps), features.shape[1])))

    def mean(self, function: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        """Of `function` over a few evenly spread images of each row, which do not depend on the rows beside it."""
        spread = np.tile((np.arange(_DRAWS) + 0.5) / _DRAWS, (len(self.steps), 1))
        first, *others = stream(0, "images").permuted(spread, axis=1).T[:, :, None].repeat(features.shape[1], 2)
        image = self._moved(features, first)
        own = function(image)
        total = own.clone()
        for shares in others:
            other = self._moved(features, shares)
            if (differs := (other != image).any(2)[0]).any():
                total[:, differs] += (function(other[:, differs]) - own[:, differs]) / _DRAWS
        return total

    def __call__(self, features: Tensor) -> Tensor:
        return self.mean(self.members[0], features.cpu()).to(features)

    def own_inputs(self, read: np.ndarray) -> np.ndarray:
        moving = [attribute for attribute, _, column, _ in self.steps if read[column]]
        return np.count_nonzero(self.ruler[:, moving], axis=1) > 0
