"""The peers, each used as its users would: one seed at a time."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.problem import Problem
from fairbench.methods.adversary import SenSeI, SenSR
from fairbench.methods.representation import LearnedFairRepresentation
from fairbench.methods.siamese import SiameseFairness
from fairbench.models.network import Network


def as_module(network: Network, run: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for weight, bias in network.layers():
        linear = nn.Linear(*weight.shape[1:])
        linear.load_state_dict({"weight": weight[run].T, "bias": bias[run, 0]})
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def as_network(module: nn.Sequential) -> Network:
    return Network([(layer.weight.T[None], layer.bias[None, None]) for layer in module[::2]])


def shuffled(problem: Problem, run: int) -> Iterator[Tensor]:
    def endless() -> Iterator[Tensor]:
        generator = torch.Generator().manual_seed(run)
        while True:
            yield from torch.randperm(len(problem.rows(run)[1]), generator=generator).split(
                problem.task.settings.batch_size
            )

    return islice(endless(), problem.steps)


def plain_pytorch(problem: Problem, method: str, run: int, start: Network) -> Network:
    """BL, SF_3 or SF in ordinary PyTorch, with counterparts built for each batch."""
    features, labels = problem.rows(run)
    targets, module = nn.functional.one_hot(labels).float(), as_module(start, run)
    optimizer = torch.optim.Adam(module.parameters(), problem.task.settings.learning_rate, fused=True)
    counterparts, slots, options = (
        problem.dataset.counterparts,
        torch.from_numpy(problem.task.sensitive_slots),
        SiameseFairness(),
    )
    values = problem.encoded(run, counterparts.corners() if method == "sf_3" else counterparts.listed())
    own = int(method == "sf_3")
    multipliers = torch.zeros(len(labels), 0 if method == "bl" else own + len(values))
    for rows in shuffled(problem, run):
        batch = features[rows]
        if method == "bl":
            loss = nn.functional.mse_loss(module(batch).softmax(1), targets[rows])
        else:
            similar = batch[:, None].repeat(1, own + len(values), 1)
            similar[:, own:, slots] = values
            gaps = module(similar).softmax(2) - targets[rows, None]
            distances = nn.functional.pad(torch.cdist(batch[:, slots], values, p=1), (own, 0)) / batch.shape[1]
            violations, current = gaps.abs().mean(2) - options.lipschitz * distances, multipliers[rows]
            loss = gaps.square().mean() + (current * violations).mean()
            multipliers[rows] = (current + options.multiplier_rate * violations.detach()).clamp(min=0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return as_network(module)


def in_fairness(problem: Problem, method: str, run: int, start: Network, basis: Tensor) -> Network:
    """inFairness's SenSR or SenSeI, with our fair metric and our options."""
    from inFairness import distances, fairalgo

    features, labels = problem.rows(run)
    module, metric = as_module(start, run), distances.MahalanobisDistances()
    metric.fit(torch.eye(len(basis)) - basis @ basis.T)
    if method == "sensr":
        ours = SenSR()
        terms = ours.budget, ours.penalty_rate, 1.0, ours.attack_steps, ours.attack_rate
        trainer = fairalgo.SenSR(module, metric, nn.functional.cross_entropy, *terms)
    else:
        other, on_scores = SenSeI(), distances.SquaredEuclideanDistance()
        on_scores.fit(2)
        weights = other.invariance_weight, other.budget, other.attack_steps, other.attack_rate
        trainer = fairalgo.SenSeI(module, metric, on_scores, nn.functional.cross_entropy, *weights)
    optimizer = torch.optim.Adam(module.parameters(), problem.task.settings.learning_rate, fused=True)
    for rows in shuffled(problem, run):
        optimizer.zero_grad()
        trainer(features[rows], labels[rows]).loss.backward()
        optimizer.step()
    return as_network(module)


def aif360_lfr(problem: Problem, run: int) -> np.ndarray:
    """The faster of AIF360's two LFRs, at our weights and its own stopping rule. Returns w, then the prototypes."""
    from aif360.sklearn.preprocessing import LearnedFairRepresentations

    ours, (features, labels) = LearnedFairRepresentation(), problem.rows(run)
    sex = f"x{problem.task.sensitive_slots[0]}"
    frame = pd.DataFrame(features.double().numpy()).add_prefix("x")
    # It takes one mean over all rows where its classic class, and ours, add two groups' means.
    terms = 2 * ours.reconstruction_weight, ours.label_weight, ours.parity_weight
    frame.index = pd.Index(frame[sex], name="group")
    fitted = LearnedFairRepresentations("group", ours.prototypes, *terms, random_state=run)
    fitted.fit(frame, pd.Series(labels.numpy(), index=frame.index))
    return np.concatenate([fitted.coef_.ravel(), fitted.prototypes_.ravel()])


def lfr_objective(problem: Problem, run: int, parameters: np.ndarray) -> float:
    """AIF360's own objective on all training rows, which judges every side."""
    from aif360.algorithms.preprocessing.lfr_helpers.helpers import LFR_optim_objective

    ours = LearnedFairRepresentation()
    features, labels = (each.double().numpy() for each in problem.rows(run))
    men = features[:, problem.task.sensitive_slots[0]] == 1
    weights = ours.reconstruction_weight, ours.label_weight, ours.parity_weight
    LFR_optim_objective.steps = 0
    groups = features[~men], features[men], labels[~men], labels[men]
    return float(LFR_optim_objective(parameters, *groups, ours.prototypes, *weights, verbose=0))


def pass_a_counterpart(problem: Problem, run: int, model: Network, coded: np.ndarray) -> float:
    """FTA by one batched forward pass for each counterpart."""
    module, features = as_module(model, 0), torch.from_numpy(problem.task.encoders[run].encode(coded))
    slots = torch.from_numpy(problem.task.sensitive_slots)
    with torch.inference_mode():
        own = module(features).argmax(1)
        fair = torch.ones_like(own, dtype=torch.bool)
        for values in problem.encoded(run, problem.dataset.counterparts.listed()):
            features[:, slots] = values
            fair &= module(features).argmax(1) == own
    return float(fair.float().mean())
