"""Adversarial debiasing (Zhang, Lemoine and Mitchell 2018)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from fairbench.methods import Mitigator, Parameters, Positive, Range, Weight, label_losses, option

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.methods import Batch, Network, Objective, Predictor, Task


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
        seen.train(model, self.objective(task))
        return model

    def objective(self, task: Task) -> Objective:
        """A model's contest with its adversary. Each call is one step, and moves the adversary too.

        The step is ∇L − its projection on ∇A − α ∇A, where L is the model's loss and A the adversary's. No real loss
        has that gradient, so what a call returns is a stand-in that does.
        """
        from torch.autograd import grad

        from fairbench.methods import Adam

        counts = [len(attribute.group_names) for attribute in task.counterparts.attributes]
        classes, groups = task.tensor(np.arange(task.classes)), task.tensor(task.groups().astype(np.int64))
        told_label = self.constraint == "equalized_odds"
        adversary = _new_adversary(task, task.classes**2 if told_label else task.classes, counts)
        adam = Adam(adversary.flat.requires_grad_().detach())

        def adversary_loss(scores: Tensor, batch: Batch) -> Tensor:
            """Its cross-entropy [runs], averaged over attributes. A row whose group is unknown adds nothing."""
            sharpness, weight, bias = adversary.parts()
            seen = ((1 + sharpness.abs()) * scores.mT).softmax(1)  # rows last, where torch's softmax is fastest
            if told_label:
                seen = (seen[:, None] * (batch.labels[:, None] == classes[:, None])[:, :, None]).flatten(1, 2)
            guesses = bias.mT.baddbmm(weight.mT, seen).split(counts, 1)
            truths = groups.take_along_dim(batch.rows[:, :, None], dim=1).unbind(2)
            losses = [
                label_losses(guess.mT, truth.clamp(min=0), hinge=False) * (truth >= 0)
                for guess, truth in zip(guesses, truths, strict=True)
            ]
            return batch.mean(sum(losses[1:], losses[0])) / len(counts)

        def contest(model: Network, batch: Batch) -> Tensor:
            scores = model(batch.features)
            loss = batch.mean(label_losses(scores, batch.labels, task.settings.hinge))
            (own,) = grad(loss.sum(), model.flat, retain_graph=True)
            helping, adversarys = grad(adversary_loss(scores, batch).sum(), [model.flat, adversary.flat])
            adam.step(adversarys, self.adversary_rate)
            if self.projection:
                direction = helping / helping.norm(dim=1, keepdim=True).clamp(min=1e-12)
                own = own - (own * direction).sum(1, keepdim=True) * direction
            return (model.flat * (own - self.adversary_weight * helping)).sum(1)

        return contest


def _new_adversary(task: Task, inputs: int, counts: list[int]) -> Parameters:
    """One that sharpens the model's probabilities by a learned factor, and is then linear.

    It has a softmax for each attribute, over that one's `counts` of groups. Its parts are the sharpness [runs, 1, 1], a
    weight [runs, inputs, groups] and a bias [runs, 1, groups].
    """
    # Starting from the groups' shares, it spends no steps on learning them through the scores.
    sizes = [
        np.concatenate([np.bincount(own + 1, rows, count + 1)[1:] for own, count in zip(run.T, counts, strict=True)])
        for run, rows in zip(task.groups(), task.training_table.weights, strict=True)
    ]
    parts = np.ones((len(sizes), 1, 1)), np.zeros((len(sizes), inputs, sum(counts))), np.log1p(sizes)[:, None]
    return Parameters(list(map(task.tensor, parts)))
