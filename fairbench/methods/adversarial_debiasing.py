"""Adversarial debiasing (Zhang, Lemoine and Mitchell 2018)."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np

from fairbench.methods import Mitigator, Parameters, Positive, Range, Weight, label_losses, option

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Batch, Network, Predictor, Task


@dataclass(frozen=True)
class AdversarialDebiasing(Mitigator):
    """A group-fairness reference: trains so that an adversary cannot tell a row's groups from its scores."""

    constraint: Literal["demographic_parity", "equalized_odds"] = option(
        "demographic_parity", "demographic_parity; or equalized_odds, where the adversary is told the label too"
    )
    adversary_weight: Weight = option(1.0, "α, on the adversary's loss")
    adversary_rate: Positive = option(0.1, "the learning rate of the adversary's Adam")
    projection: bool = option(True, "remove from each step the part that would help the adversary")
    blind: bool = option(False, "keep the attributes from the model, so that deciding needs none")

    fairness_weight = "adversary_weight"
    search_space = {"adversary_weight": Range(0.1, 30, log=True), "adversary_rate": Range(0.01, 0.3, log=True)}
    step_cost = 8

    def fit(self, task: Task) -> Predictor:
        seen = task.without_sensitive() if self.blind else task
        model = seen.new_model()
        seen.train(model, Contest(self, task))
        return model


class Contest:
    """A model's loss against its adversary. Each `gradient` is one step, and moves the adversary too.

    The adversary sharpens the model's probabilities by a learned factor, and is then linear, with a softmax for each
    attribute. Its parts are `sharpness` [runs, 1, 1], a weight [runs, inputs, groups] and a bias [runs, 1, groups].
    """

    def __init__(self, method: AdversarialDebiasing, task: Task) -> None:
        from fairbench.methods import Adam

        self.method, self.hinge = method, task.settings.hinge
        self.classes = task.tensor(np.arange(task.classes))
        groups = task.groups().astype(np.int64)
        self.groups = task.tensor(groups)
        counts = [len(attribute.group_names) for attribute in task.counterparts.attributes]
        self.spans = list(pairwise(accumulate(counts, initial=0)))
        inputs, runs = task.classes ** (2 if method.constraint == "equalized_odds" else 1), len(task.seeds)
        # Starting from the groups' shares, it spends no steps on learning them through the scores.
        sizes = [
            np.concatenate(
                [np.bincount(own + 1, rows, count + 1)[1:] for own, count in zip(run.T, counts, strict=True)]
            )
            for run, rows in zip(groups, task.training_table.weights, strict=True)
        ]
        parts = np.ones((runs, 1, 1)), np.zeros((runs, inputs, sum(counts))), np.log1p(sizes)[:, None]
        self.adversary = Parameters([task.tensor(part) for part in parts])
        self.adam = Adam(self.adversary.flat)

    def __call__(self, model: Network, batch: Batch) -> Tensor:
        """The model's own loss [runs]."""
        return batch.mean(label_losses(model(batch.features), batch.labels, self.hinge))

    def adversary_loss(self, scores: Tensor, batch: Batch) -> Tensor:
        """Its cross-entropy [runs], averaged over attributes. A row whose group is unknown adds nothing."""
        sharpness, weight, bias = self.adversary.parts()
        seen = ((1 + sharpness.abs()) * scores.mT).softmax(1)  # rows last, where torch's softmax is fastest
        if self.method.constraint == "equalized_odds":
            seen = (seen[:, None] * (batch.labels[:, None] == self.classes[:, None])[:, :, None]).flatten(1, 2)
        guesses = bias.mT.baddbmm(weight.mT, seen)
        groups = self.groups.take_along_dim(batch.rows[:, :, None], dim=1).mT
        losses = [
            -guesses[:, start:end].log_softmax(1).gather(1, own[:, None].clamp(min=0))[:, 0] * (own >= 0)
            for (start, end), own in zip(self.spans, groups.unbind(1), strict=True)
        ]
        return batch.mean(sum(losses[1:], losses[0])) / len(losses)

    def gradient(self, model: Network, batch: Batch) -> Tensor:
        """∇L − its projection on ∇A − α ∇A, [runs, size], where L is the model's loss and A the adversary's."""
        import torch

        trained = [model.flat.requires_grad_(True), self.adversary.flat.requires_grad_(True)]
        try:
            with torch.enable_grad():
                scores = model(batch.features)
                loss = batch.mean(label_losses(scores, batch.labels, self.hinge))
                (own,) = torch.autograd.grad(loss.sum(), model.flat, retain_graph=True)
                helping, adversarys = torch.autograd.grad(self.adversary_loss(scores, batch).sum(), trained)
        finally:
            for each in trained:
                each.requires_grad_(False)
        self.adam.step(adversarys, self.method.adversary_rate)
        if self.method.projection:
            direction = helping / helping.norm(dim=1, keepdim=True).clamp(min=1e-12)
            own = own - (own * direction).sum(1, keepdim=True) * direction
        return own - self.method.adversary_weight * helping
