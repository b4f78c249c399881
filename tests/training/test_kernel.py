"""The compiled kernel, and the other short cuts, against the plain torch path."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from stacks import CPU, LINK, dataset_of, married, task_of

from fairbench.data.encoding import Packed
from fairbench.models.dense import Dense
from fairbench.models.interface import Classifier, Sample, Threshold
from fairbench.models.kernel import sweeping
from fairbench.models.kernel.sweeping import decide
from fairbench.models.network import Network
from fairbench.models.predictor import Predictor
from fairbench.models.represented import Prototypes, Represented
from fairbench.training.counterpart_loss import CounterpartLoss
from fairbench.training.harm import Harm
from fairbench.training.populations import Constraint
from fairbench.training.rows import batches
from fairbench.training.stack import Adam, autograd_gradient

POPULATIONS = {
    "own": lambda each: each.own(),
    "corners": lambda each: each.own() + each.corners(),
    "listed": lambda each: each.up_to(None),
    "drawn": lambda each: each.up_to(7),
    "linked": lambda each: each.up_to(None, linked=True),
    "linked and drawn": lambda each: each.up_to(10, linked=True),
}


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize(
    ("model", "hidden", "classes"),
    [
        ("fcnn3", "13,2", 2),
        ("fcnn3", "6,5", 2),
        ("fcnn5", "7,1,18,5", 3),
        ("fcnn5", "5,2,4,3", 3),
        ("lr", None, 2),
        ("lr", None, 5),
        ("svm", None, 3),
    ],
)
@pytest.mark.parametrize("rate", [0, 0.5])
def test_the_kernels_gradient_and_multipliers_equal_autograds(population, model, hidden, classes, rate):
    table = married(120)
    table["decision"] = pd.qcut(table.income, classes, labels=False)
    dataset = dataset_of(table, links=(LINK,), favorable=None, sensitive=["age", "region", "sex"])
    task = task_of(dataset, (0, 1), model, hidden=hidden, batch_size=50)
    network = task.new_model()
    network.flat.mul_(2).add_(0.05)
    kernel, reference = (
        CounterpartLoss(POPULATIONS[population](task.populations), task.training, model == "svm", Constraint(rate))
        for _ in range(2)
    )
    assert network.has_kernel
    for _, batch in zip(range(4), batches(task.training, 50, task.generators("batches")), strict=False):
        # The kernel goes first, since torch's path turns the batch's codes into one-hot inputs.
        found, expected = kernel.gradient(network, batch), autograd_gradient(reference, network, batch)
        torch.testing.assert_close(found, expected, atol=2e-6, rtol=1e-4)
    torch.testing.assert_close(kernel.multipliers[:, :-1], reference.multipliers[:, :-1], atol=1e-5, rtol=0)
    assert expected.abs().max() > 1e-4


@pytest.mark.parametrize("score", [float("inf"), float("nan")])
def test_a_score_that_overflows_spoils_its_own_runs_gradient_only(score):
    task = task_of(dataset_of(married(120)), (0, 1), "lr", batch_size=50)
    network, loss = task.new_model(), CounterpartLoss(task.populations.own(), task.training, False, Constraint())
    network.layers()[-1][1][0, 0, 1] = score
    batch = next(batches(task.training, 50, task.generators("batches")))
    gradient = loss.gradient(network, batch)
    assert gradient.isnan().any(1).tolist() == [True, False]
    torch.testing.assert_close(gradient, autograd_gradient(loss, network, batch), equal_nan=True)


def compiled_sweep(model, base, shifts, slots):
    return decide(model.arrays(), Packed.of_numbers(base.numpy()), shifts.numpy(), slots.numpy())


@pytest.mark.parametrize("widths", [(9, 3), (9, 13, 2, 2), (9, 32, 16, 7, 5)])
@pytest.mark.parametrize("rooted", [None, True, False])
def test_a_sweep_equals_a_forward_pass_for_each_counterpart(widths, rooted):
    generator, slots = np.random.default_rng(4), torch.tensor([7, 1, 2])
    base, shifts, centres = (
        torch.tensor(generator.normal(size=shape)).float() for shape in ((300, 9), (11, 3), (1, 6, 9))
    )
    base[:, slots] = 0
    model = Network.glorot(widths, [generator], CPU)
    if rooted is not None:
        model = Represented(Prototypes(centres * 2, torch.tensor(generator.random((1, 1, 9))).float(), rooted), model)
    scores = model(base[None])[0]
    (model if rooted is None else model.head).layers()[-1][1].sub_(scores.mean(0))  # so that classes compete
    expected = torch.stack(
        [model(base.index_copy(1, slots, shift.expand(300, 3))[None].double())[0].argmax(1) for shift in shifts]
    )
    assert len(expected.unique()) > 1
    assert (model.sweep(base, shifts, slots) == expected).all() and (
        Predictor.sweep(model, base, shifts, slots) == expected
    ).all()
    if rooted is None:
        found = compiled_sweep(model, base, shifts, slots)
        assert ((found == expected.numpy()) | (found < 0)).all() and (found < 0).mean() < 0.005


@pytest.mark.parametrize("seed", range(12))
def test_a_compiled_sweep_decides_as_numpy_does_where_bounds_spare_rows_and_at_ties(seed, monkeypatch):
    generator, dataset = np.random.default_rng(seed), dataset_of(sensitive=["age", "region", "sex"])
    (encoder,), positions, sample = task_of(dataset).encoders, dataset.counterparts.positions, Sample.of(dataset.coded)
    widths = encoder.width, *generator.integers(4, 40, size=1 + seed % 3), 2
    layers = [(generator.normal(size=shape), generator.normal(size=shape[1])) for shape in pairwise(widths)]
    layers[0][0][encoder.slots(positions)] *= 0.003
    model, values = Dense(dataset.schema, encoder, layers, "margins"), dataset.counterparts.listed()
    # The threshold lies a hair from one counterpart's score, far closer than float32 can tell.
    scores = model.scores(sample.changed(dict(zip(positions, values[seed], strict=True))))[:, seed % 2]
    model = model.at(Threshold(seed % 2, np.sort(scores)[150] + generator.choice([-1e-9, 1e-9])))
    tried, try_all = [], sweeping._try_all
    monkeypatch.setattr(sweeping, "_try_all", lambda *given: tried.append(given[1].picks.size) or try_all(*given))
    expected = Classifier.sweeper(model, sample, positions)(values)
    assert np.array_equal(model.sweeper(sample, positions)(values), expected)
    assert 0 < np.ptp(expected, axis=0).sum() <= tried[1] < tried[0]


@pytest.mark.parametrize("harm", ["cross-entropy", "hinge", "change"])
@pytest.mark.parametrize("widths", [(9, 3), (9, 13, 2, 2), (10, 37, 16, 7, 5)])
def test_the_compiled_attack_equals_torchs(widths, harm):
    generator = np.random.default_rng(5)
    model, inputs = Network.glorot(widths, [generator, generator], CPU), widths[0]
    features, start, basis = (
        torch.tensor(generator.normal(size=shape)).float()
        for shape in ((2, 45, inputs), (2, inputs, 45), (2, inputs, 3))
    )
    labels = torch.tensor(generator.integers(widths[-1], size=(2, 45)))
    compiled = (
        Harm.of_change(model(features)) if harm == "change" else Harm.of_labels(labels, widths[-1], harm == "hinge")
    )
    ours, expected = start / 10, start / 10
    for each, moves in ((compiled, ours), (Harm(compiled.slope), expected)):
        each.climb(model, features, moves, torch.linalg.qr(basis).Q, torch.tensor([0.3, 2.0]), steps=4, rate=0.1)
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)
    assert (ours - start / 10).abs().mean() > 0.05


def test_rows_that_do_not_fit_the_network_never_reach_compiled_code():
    model = Network.glorot((9, 2), [np.random.default_rng(0)], CPU)
    for inputs, slot in ((8, 0), (9, 9), (9, -1)):
        with pytest.raises(ValueError, match="do not fit the network's inputs"):
            compiled_sweep(model, torch.zeros(5, inputs), torch.zeros(2, 1), torch.tensor([slot]))


@pytest.mark.parametrize("kernel", ["on", "off"])
def test_our_adam_is_torchs(kernel, monkeypatch):
    monkeypatch.setenv("FAIRBENCH_KERNEL", kernel)
    generator = torch.Generator().manual_seed(0)
    ours, theirs = torch.zeros(20), torch.zeros(20, requires_grad=True)
    adam, reference = Adam(ours), torch.optim.Adam([theirs], lr=0.03)
    for _ in range(30):
        theirs.grad = torch.randn(20, generator=generator) * torch.logspace(-9, 1, 20)
        adam.step(theirs.grad, 0.03)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


def test_an_epoch_holds_each_row_once_and_each_batch_is_a_mean():
    task = task_of(dataset_of(), (0, 1))
    epoch = [batch for _, batch in zip(range(4), batches(task.training, 64, task.generators("batches")), strict=False)]
    for run in range(2):
        seen = torch.cat([batch.rows[run][batch.weights[run] > 0] for batch in epoch])
        assert sorted(seen.tolist()) == list(range(210))
    for batch in epoch:
        torch.testing.assert_close(batch.weights.sum(1), torch.ones(2))
        assert torch.equal(batch.features[1], task.training.features[1, batch.rows[1]])


def test_no_hidden_unit_starts_dead():
    task = task_of(dataset_of(), range(30), hidden="d,2", encoding="ordinal")
    features = task.training.features
    for weight, bias in task.new_model().layers()[:-1]:
        features = torch.baddbmm(bias, features, weight).relu()
        assert (features > 0).float().mean(1).min() >= 0.1
    assert (task.new_model().layers()[-1][0].argmax(2).sum(1) == 1).all()
