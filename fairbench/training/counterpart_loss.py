"""The paper's loss over a row's similar sub-population, with or without Algorithm 1's multipliers."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fairbench.models.network import Network
from fairbench.training.loop import Batch, Rows, autograd_gradient
from fairbench.training.packing import held, packed_alike
from fairbench.training.populations import Population

if TYPE_CHECKING:
    from fairbench.models.kernel.training import Gradient


def paper_losses(scores: Tensor, labels: Tensor, hinge: bool) -> tuple[Tensor, Tensor]:
    """L and D, each [...], from `scores` [..., classes] and `labels` [...].

    L is squared error on probabilities, or the hinge loss of each class against the rest. D is mean absolute error.

    Example:
        losses, errors = paper_losses(model(batch.features), batch.labels, task.settings.hinge)
    """
    targets = (labels[..., None] == torch.arange(scores.shape[-1], device=scores.device)).to(scores.dtype)
    if hinge:
        margins = (2 * targets - 1) * scores
        return (1 - margins).relu().mean(-1), (1 - margins.clamp(-1, 1)).mean(-1)
    gaps = scores.softmax(-1) - targets
    return gaps.square().mean(-1), (gaps * (1 - 2 * targets)).mean(-1)


class CounterpartLoss:
    """The mean over rows and counterparts of L + λ (D − K d). Each call is one step, and moves λ.

    `multipliers` is [runs, rows, counterparts], or [runs, rows, 1] where the counterparts are drawn afresh. At a
    `rate` of 0 they would stay 0, so there are none.
    """

    def __init__(
        self,
        population: Population,
        rows: Rows,
        hinge: bool,
        rate: float = 0,
        lipschitz: float = 1,
        gap_weight: float = 0,
    ) -> None:
        self.population, self.hinge, self.rate, self.lipschitz = population, hinge, rate, lipschitz
        self.gap_weight = gap_weight
        runs, stored = rows.labels.shape
        columns = (population.size if population.fixed else 1) if rate else 0
        # NumPy asks for huge pages, which matters when a gigabyte is read at random.
        self.multipliers = torch.from_numpy(np.zeros((runs, stored, columns), np.float32)).to(rows.weights)
        self._starts = torch.arange(runs, device=rows.labels.device)[:, None] * stored
        self._kernel: Gradient | None = None

    def __call__(self, model: Network, batch: Batch) -> Tensor:
        blocks = self.population.blocks(batch)
        scores = torch.cat([model.counterpart_scores(block.base, block.shifts, block.slots) for block in blocks], dim=2)
        losses, errors = paper_losses(scores, batch.labels[:, :, None], self.hinge)
        if self.rate:
            violations = errors - self.lipschitz * torch.cat(
                [block.distances(batch.features) for block in blocks], dim=2
            )
            multipliers = self._read(batch)
            losses = losses + multipliers * violations
            self._ascend(batch, multipliers.clone(), violations.detach())
        if self.gap_weight:
            losses = losses + self.gap_weight * _gaps(scores).square().sum(3)
        return batch.mean(losses.mean(2))

    def gradient(self, model: Network, batch: Batch) -> Tensor:
        """The same step's gradient [runs, size], by the kernel where there is one."""
        if self.gap_weight or not model.has_kernel:
            return autograd_gradient(self, model, batch)
        from fairbench.models.kernel import training as kernel

        if self._kernel is None:
            self._kernel = kernel.Gradient(model.widths.tolist(), self.hinge)
        flat, scales = model.flat.numpy(), batch.weights.numpy() / np.float32(self.population.size)
        gradient, violations, column = np.zeros(flat.shape, np.float32), np.zeros(scales.shape, np.float32), 0
        labels, stored, positions = batch.labels.numpy(), self.multipliers.numpy(), batch.rows.numpy()
        for block in self.population.blocks(batch):
            own, base = packed_alike(held(batch), held(block, "base"))
            pairs = kernel.Pairs(
                cells=own.cells,
                base=base.cells,
                edges=base.edges,
                shifts=np.ascontiguousarray(block.shifts.numpy()),
                slots=block.slots.numpy(),
                labels=labels,
                scales=scales,
            )
            multipliers = kernel.Multipliers(
                stored=stored,
                positions=positions,
                listed=self.population.fixed,
                first=column,
                rate=float(self.rate),
                lipschitz=float(self.lipschitz),
            )
            self._kernel.add(flat, pairs, multipliers, gradient, violations)
            column += block.shifts.shape[1]
        if self.rate and not self.population.fixed:
            # As `_ascend`. The kernel sees one block at a time, and the shared multiplier moves by the mean of all.
            shared, places = stored.reshape(-1), positions + self._starts.numpy()
            shared[places] = np.maximum(shared[places] + violations * np.float32(self.rate / column), 0)
        return torch.from_numpy(gradient)

    def _read(self, batch: Batch) -> Tensor:
        self._places = (batch.rows + self._starts).flatten()
        return self.multipliers.flatten(0, 1).index_select(0, self._places).unflatten(0, batch.rows.shape)

    def _ascend(self, batch: Batch, multipliers: Tensor, violations: Tensor) -> None:
        """λ ← max(0, λ + η (D − K d)). Padding's multipliers move too, but weigh nothing."""
        if not self.population.fixed:
            violations = violations.mean(2, keepdim=True)
        multipliers.add_(violations, alpha=self.rate).clamp_(min=0)
        self.multipliers.flatten(0, 1).index_copy_(0, self._places, multipliers.flatten(0, 1))


def _gaps(scores: Tensor) -> Tensor:
    """How far each of `scores` [runs, rows, counterparts, classes] lies from the mean of its row's counterparts."""
    # Adding the same to every class changes no decision, so it is no gap.
    leads = scores - scores.mean(3, keepdim=True)
    return leads - leads.mean(2, keepdim=True)
