"""Row weights in training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import PEOPLE, people
from stacks import CPU, LINK, brief, dataset_of, fit, married, task_of

import fairbench
from fairbench.data.splits import Split
from fairbench.methods import Representation, learn_fair_metric, registry
from fairbench.training.task import make_task

ROWS = 60
COUNTS = np.random.default_rng(0).integers(0, 4, ROWS)


def twin_tasks(monkeypatch, model):
    """A task whose rows have whole weights, and one that repeats each row that often. Both step on all their rows."""
    dataset = dataset_of(married(100), links=(LINK,), sensitive=["sex"])
    first, held = task_of(dataset, model=model, epochs=5, batch_size=128), np.arange(ROWS, 100)
    settings, start = replace(first.settings, batch_size=128), (first.encoders[0], first.new_model())
    weighted = replace(dataset, weights=np.r_[COUNTS, np.ones(len(held))] * 1000.0)
    for rows, members in ((weighted, np.arange(ROWS)), (dataset, np.repeat(np.arange(ROWS), COUNTS))):
        monkeypatch.setattr(type(dataset), "split", lambda *_, own=members: Split(own, held, held, len(own)))
        yield make_task(rows, [0], settings, CPU, start)


@pytest.mark.parametrize("model", ["fcnn3", "lr", "svm"])
@pytest.mark.parametrize("name", ["bl", "unaware", "cda", "sf", "sf_3", "sf_linked", "reweighing"])
def test_a_weight_of_2_trains_as_a_repeated_row(name, model, monkeypatch):
    weighted, repeated = twin_tasks(monkeypatch, model)
    method = brief(name, **{"multiplier_rate": 0.5} if name.startswith("sf") else {})
    torch.testing.assert_close(fit(method, weighted).flat, fit(method, repeated).flat, atol=1e-4, rtol=0)
    unweighted = replace(weighted, training=replace(weighted.training, weights=weighted.training.weights.sign()))
    assert (fit(method, unweighted).flat - fit(method, repeated).flat).abs().max() > 1e-3


@pytest.mark.parametrize("name", ["sensr", "sensei"])
def test_it_does_so_under_attack_too_from_the_same_noise_and_metric(name, monkeypatch):
    tasks = list(twin_tasks(monkeypatch, "fcnn3"))
    metric, noise = learn_fair_metric(tasks[0]), torch.full((1, tasks[0].inputs, 128), 0.05)
    monkeypatch.setattr("fairbench.methods.adversary.learn_fair_metric", lambda task: metric)
    monkeypatch.setattr("fairbench.methods.adversary.starting_moves", lambda task: iter(lambda: noise, None))
    torch.testing.assert_close(*(fit(brief(name), task).flat for task in tasks), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["lfr", "ifair"])
def test_it_does_so_for_a_representation_from_the_same_prototypes(name, monkeypatch):
    tasks, learn = list(twin_tasks(monkeypatch, "lr")), Representation.learn
    method = registry.configure(name, {"steps": 5, "prototypes": 4})
    method = brief(name, **method.options | {"reconstruction_weight": 0} if name == "ifair" else method.options)
    centres = method.build().first_centres(tasks[0])
    monkeypatch.setattr(Representation, "first_centres", lambda self, task: centres)
    monkeypatch.setattr(Representation, "learn", lambda *given, batch_size: learn(*given, batch_size=128))
    torch.testing.assert_close(*(fit(method, task).prototypes.centres for task in tasks), atol=1e-3, rtol=0)


@pytest.mark.parametrize("model", ["fcnn3", "gbdt"])
def test_the_flag_reaches_training_and_the_key(model):
    table = people()
    table["share"] = np.where(table.decision == "approved", 20.0, 1.0)
    (plain,) = fairbench.train("bl", table.drop(columns="share"), model=model, **PEOPLE)
    (weighted,) = fairbench.train("bl", table, model=model, weights="share", **PEOPLE)
    fresh = people(1000, seed=1)
    rates = [(fairbench.load(each["model_file"]).predict(fresh) == "approved").mean() for each in (plain, weighted)]
    assert rates[1] > rates[0] + 0.03
    assert plain["key"][:12] != weighted["key"][:12]
