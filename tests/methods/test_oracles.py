"""Each method against an answer that was reached another way."""

import copy
import warnings
from itertools import repeat

import numpy as np
import pytest
import torch
from examples import people
from scipy.spatial.distance import cdist
from scipy.special import softmax
from stacks import LINK, brief, dataset_of, fit, married, task_of
from torch import nn

from fairbench.methods import registry
from fairbench.methods.adversary import FairMetric, learn_fair_metric
from fairbench.methods.references import row_weights
from fairbench.models.network import Network
from fairbench.models.represented import Prototypes
from fairbench.training.rows import Batch
from fairbench.training.stack import autograd_gradient


def batch_of(features, labels):
    features, rows = torch.as_tensor(features), len(labels)
    return Batch(
        features[None], torch.as_tensor(labels)[None], features.new_full((1, rows), 1 / rows), torch.arange(rows)[None]
    )


def algorithm_1(weights, features, labels, slots, values, multipliers, rate, lipschitz, hinge):
    """The paper's loops, one pair at a time. Returns the gradient and the next multipliers."""
    total, ascended = 0, multipliers.copy()
    for i, (row, label) in enumerate(zip(features, labels, strict=True)):
        for j, value in enumerate(values):
            counterpart = row.clone()
            if value is not None:
                counterpart[slots] = value
            hidden = counterpart
            for depth, (weight, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
                hidden = (hidden.relu() if depth else hidden) @ weight + bias[0]
            target = torch.eye(len(hidden), dtype=torch.float64)[label]
            if hinge:
                loss, error = (
                    (1 - (2 * target - 1) * hidden).relu().mean(),
                    (hidden.clamp(-1, 1) - (2 * target - 1)).abs().mean(),
                )
            else:
                loss, error = ((hidden.softmax(0) - target) ** 2).mean(), (hidden.softmax(0) - target).abs().mean()
            violation = error - lipschitz * (counterpart - row).abs().mean()
            total = total + (loss + multipliers[i, j] * violation) / (len(values) * len(features))
            ascended[i, j] = max(0, multipliers[i, j] + rate * violation.item())
    return torch.autograd.grad(total, weights), ascended


@pytest.mark.parametrize("kernel", ["on", "off"])
@pytest.mark.parametrize(("name", "model"), [("sf", "fcnn3"), ("sf", "lr"), ("sf", "svm"), ("sf_3", "fcnn5")])
def test_sf_steps_equal_a_plain_loop_from_algorithm_1(name, model, kernel, monkeypatch):
    monkeypatch.setenv("FAIRBENCH_KERNEL", kernel)
    dataset = dataset_of(people(30), sensitive=["region", "sex"])
    settings = {"epochs": 3, "batch_size": 32, "learning_rate": 0.05, "weight_decay": 0, "schedule": "constant"}
    task = task_of(dataset, (3,), model, **settings)
    objectives, train = [], type(task).train
    monkeypatch.setattr(type(task), "train", lambda self, net, loss: (objectives.append(loss), train(self, net, loss)))
    trained = fit(registry.configure(name, {"multiplier_rate": 0.7, "lipschitz": 2}), task)

    # Inputs: income, debt, region as north/south/west, sex, age.
    values = [torch.tensor([*region, sex], dtype=torch.float64) for region in np.eye(3) for sex in (0, 1)]
    values = values if name == "sf" else [None, values[0], values[-1]]
    weights = [part[0].double().requires_grad_() for part in task.new_model().parts()]
    optimizer = (torch.optim.SGD if model == "lr" else torch.optim.Adam)(weights, lr=0.05)
    features, labels = task.training.features[0, :-1].double(), task.training.labels[0, :-1]
    multipliers = np.zeros((len(labels), len(values)))
    for _ in range(3):
        terms = slice(2, 6), values, multipliers, 0.7, 2, model == "svm"
        gradients, multipliers = algorithm_1(weights, features, labels, *terms)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        optimizer.step()

    assert (multipliers > 0).any() and (multipliers == 0).any()
    np.testing.assert_allclose(objectives[0].multipliers[0, :-1], multipliers, atol=1e-4)
    for ours, expected in zip(trained.parts(), weights, strict=True):
        np.testing.assert_allclose(ours[0], expected.detach(), atol=2e-4)


def test_the_lfr_objective_equals_aif360s():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from aif360.algorithms.preprocessing.lfr_helpers.helpers import LFR_optim_objective

    generator = np.random.default_rng(0)
    rows, labels, group = generator.normal(size=(50, 6)), generator.integers(2, size=50), generator.random(50) < 0.3
    chances, centres = generator.random(4), generator.normal(size=(4, 6))
    LFR_optim_objective.steps = 0
    parts = rows[group], rows[~group], labels[group], labels[~group]
    expected = LFR_optim_objective(np.r_[chances, centres.ravel()], *parts, 4, 0.3, 1.5, 7.0, verbose=0)

    method = registry.configure("lfr", {"reconstruction_weight": 0.3, "label_weight": 1.5, "parity_weight": 7}).build()
    members = [torch.tensor(np.array([[group, ~group]]), dtype=torch.float64)]
    both = torch.tensor(np.c_[1 - chances, chances])[None]
    assert method.loss(torch.tensor(centres)[None], both, batch_of(rows, labels), members).item() == pytest.approx(
        expected
    )


def test_the_ifair_objective_equals_its_formula_and_ignores_padding():
    generator = np.random.default_rng(0)
    rows, centres, importance = generator.normal(size=(20, 5)), generator.normal(size=(3, 5)), generator.random(5)
    rebuilt = softmax(-(importance * (rows[:, None] - centres) ** 2).sum(2), axis=1) @ centres
    distances = cdist(rows[:, :3], rows[:, :3]) - cdist(rebuilt, rebuilt)
    expected = 0.4 * np.linalg.norm(rows - rebuilt) + 2 * np.linalg.norm(distances)

    batch = batch_of(np.r_[rows, generator.normal(size=(4, 5))], np.zeros(24, dtype=int))
    batch.weights[0, 20:] = 0
    method = registry.configure("ifair", {"reconstruction_weight": 0.4, "distance_weight": 2}).build()
    prototypes = Prototypes(torch.tensor(centres)[None], torch.tensor(importance)[None, None], rooted=False)
    assert method.loss(prototypes, batch, torch.tensor([3, 4]), (batch.weights > 0).double()).item() == pytest.approx(
        expected
    )


@pytest.mark.filterwarnings("ignore:.*functorch.*", "ignore:.*torch.jit.*")
@pytest.mark.parametrize("name", ["sensr", "sensei"])
@pytest.mark.parametrize("widths", [(6, 8, 5, 2), (6, 3)])
def test_adversarial_steps_equal_infairness(name, widths):
    from inFairness import distances, fairalgo

    generator = np.random.default_rng(1)
    features, labels = (
        torch.tensor(generator.normal(size=(40, 6))).float(),
        torch.tensor(generator.integers(widths[-1], size=40)),
    )
    basis = torch.linalg.qr(torch.tensor(generator.normal(size=(6, 2))).float())[0]
    network = Network.glorot(widths, [generator], torch.device("cpu"))
    layers = []
    for weight, bias in network.layers():
        layers += [nn.Linear(*weight.shape[1:]), nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight[0].T, "bias": bias[0, 0]})
    module, between_inputs = nn.Sequential(*layers[:-1]), distances.MahalanobisDistances()
    between_inputs.fit(torch.eye(6) - basis @ basis.T)
    if name == "sensr":
        peer = fairalgo.SenSR(module, between_inputs, nn.functional.cross_entropy, 0.001, 10.0, 1.0, 10, 0.1)
        method = registry.configure(name, {"budget": 0.001, "penalty_rate": 10, "attack_steps": 10, "attack_rate": 0.1})
    else:
        between_scores = distances.SquaredEuclideanDistance()
        between_scores.fit(widths[-1])
        peer = fairalgo.SenSeI(module, between_inputs, between_scores, nn.functional.cross_entropy, 3.0, 0.01, 10, 0.1)
        method = registry.configure(
            name, {"budget": 0.01, "invariance_weight": 3, "attack_steps": 10, "attack_rate": 0.1}
        )
    peer.auditor.min_noise = peer.auditor.max_noise = 0.05

    def objective():
        return method.build().objective(FairMetric(basis[None]), repeat(torch.full((1, 6, 40), 0.05)), hinge=False)

    for_loss, for_gradient, batch = objective(), objective(), batch_of(features, labels)
    # The second step's attack uses the λ that the first left.
    for _ in range(2):
        module.zero_grad()
        expected = peer.forward_train(features, labels).loss
        expected.backward()
        assert for_loss(network, batch).item() == pytest.approx(expected.item(), rel=1e-3)
        gradient = copy.copy(network)
        gradient.flat = autograd_gradient(for_gradient, network, batch)
        torch.testing.assert_close(gradient.layers()[0][0][0], module[0].weight.grad.T, atol=2e-3, rtol=1e-2)


def test_the_fair_metric_holds_the_attribute_and_its_proxy_but_not_what_cannot_predict_it():
    table = people(1000)
    table["height"] = (165 + 14 * (table.sex == "Male") + np.random.default_rng(0).normal(0, 3, 1000)).round(1)
    task = task_of(dataset_of(table))
    distance = learn_fair_metric(task)(torch.eye(task.inputs)[None])[0]
    by_column = {
        name: float(distance[task.encoders[0].slots([index])].mean())
        for index, name in enumerate(task.counterparts.schema.names)
    }
    assert by_column["sex"] == by_column["age"] == 0
    assert by_column["height"] < 0.15 and min(by_column["income"], by_column["debt"], by_column["region"]) > 0.9


def test_reweighing_gives_the_weights_worked_out_by_hand():
    groups, labels = np.array([[0], [0], [0], [0], [1], [1]]), np.array([1, 1, 1, 0, 1, 0])
    np.testing.assert_allclose(row_weights(groups, labels, np.ones(6)), [8 / 9, 8 / 9, 8 / 9, 4 / 3, 4 / 3, 2 / 3])


def test_cda_is_sf_with_no_multipliers():
    task = task_of(dataset_of(), epochs=2)
    assert torch.equal(fit(brief("cda"), task).flat, fit(brief("sf", multiplier_rate=0), task).flat)


def test_linked_counterparts_change_the_role_with_the_sex():
    dataset = dataset_of(married(40), links=(LINK,), sensitive=["sex"])
    task = task_of(dataset)
    rows = torch.arange(28)[None]
    batch = Batch(task.training.features[:, :28], task.training.labels[:, :28], task.training.weights[:, :28], rows)
    as_women, as_men = (block.features()[0, :, 0] for block in task.populations.up_to(None, linked=True).blocks(batch))
    table = married(40).iloc[dataset.split(0).training]
    for features, sex, role in ((as_women, "Female", "Wife"), (as_men, "Male", "Husband")):
        expected = table.assign(sex=sex, role=table.role.where(table.role == "Single", role))
        np.testing.assert_array_equal(features, task.encoders[0].encode(dataset.schema.code(expected, "The table")[0]))
