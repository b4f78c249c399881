"""The paper's loss over a row's similar sub-population, with or without Algorithm 1's multipliers."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairbench.models.network import Network
from fairbench.models.predictor import as_tensor
from fairbench.training.populations import Constraint, Population
from fairbench.training.rows import Batch, Rows, held, picked_alike
from fairbench.training.stack import autograd_gradient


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
    `multiplier_rate` of 0 they would stay 0, so there are none.
    """

    def __init__(self, population: Population, rows: Rows, hinge: bool, constraint: Constraint) -> None:
        self.population, self.hinge, self.constraint = population, hinge, constraint
        self.rate = float(constraint.multiplier_rate)
        columns = (population.size if population.fixed else 1) if self.rate else 0
        # NumPy asks the system for large pages, which are ready ten times as soon as torch's.
        self.multipliers = as_tensor(np.zeros((*rows.labels.shape, columns), np.float32), rows.labels.device)
        self._runs = torch.arange(len(rows.labels), device=rows.labels.device)[:, None]
        self._kernel: Callable[..., None] | None = None

    def __call__(self, model: Network, batch: Batch) -> Tensor:
        blocks = self.population.blocks(batch)
        scores = torch.cat([model.counterpart_scores(block.base, block.shifts, block.slots) for block in blocks], dim=2)
        losses, errors = paper_losses(scores, batch.labels[:, :, None], self.hinge)
        if self.rate:
            distances = torch.cat([block.distances(batch.features) for block in blocks], dim=2)
            violations = errors - self.constraint.lipschitz * distances
            multipliers = self.multipliers[self._runs, batch.rows]
            losses = losses + multipliers * violations
            # λ ← max(0, λ + η (D − K d)). Padding's multipliers move too, but weigh nothing.
            ascent = violations if self.population.fixed else violations.mean(2, keepdim=True)
            self.multipliers[self._runs, batch.rows] = multipliers.add(ascent.detach(), alpha=self.rate).clamp(min=0)
        if self.constraint.gap_weight:
            # Adding the same to every class changes no decision, so it is no gap.
            leads = scores - scores.mean(3, keepdim=True)
            gaps = leads - leads.mean(2, keepdim=True)
            losses = losses + self.constraint.gap_weight * gaps.square().sum(3)
        return batch.mean(losses.mean(2))

    def gradient(self, model: Network, batch: Batch) -> Tensor:
        """The same step's gradient [runs, size], by the kernel where there is one."""
        if self.constraint.gap_weight or not model.has_kernel:
            return autograd_gradient(self, model, batch)
        from fairbench.models.kernel import training as kernel

        if self._kernel is None:
            self._kernel = kernel.gradient_adder(model.widths.tolist())
        flat, scales = model.flat.numpy(), batch.weights.numpy() / np.float32(self.population.size)
        gradient, violations, column = np.zeros(flat.shape, np.float32), np.zeros(scales.shape, np.float32), 0
        labels, stored, positions = batch.labels.numpy(), self.multipliers.numpy(), batch.rows.numpy()
        step = kernel.Step(
            flats=flat,
            labels=labels,
            scales=scales,
            hinged=self.hinge,
            multipliers=stored,
            positions=positions,
            listed=self.population.fixed,
            rate=self.rate,
            lipschitz=float(self.constraint.lipschitz),
            gradients=gradient,
            violations=violations,
        )
        for block in self.population.blocks(batch):
            own, base = picked_alike(held(batch), held(block, "base"))
            if not (own.picks.shape == base.picks.shape == labels.shape and own.table.shape[1] == base.table.shape[1]):
                raise ValueError("a block must have the shape of its batch")
            shifts = block.shifts.contiguous().numpy()
            pairs = kernel.Pairs(base.table, base.edges, base.picks, shifts, block.slots.numpy())
            self._kernel(step, pairs, own.table, own.picks, held(batch) is not held(block, "base"), column)
            column += shifts.shape[1]
        if self.rate and not self.population.fixed:
            # The kernel sees one block at a time, and a row's one multiplier moves by the mean of all.
            places = self._runs.numpy() * stored.shape[1] + positions
            stored.put(places, np.maximum(stored.take(places) + violations * np.float32(self.rate / column), 0))
        return torch.from_numpy(gradient)
