"""GLIF, label-bias correction, `transport`, `drop_found` and `twins`, each against an answer from elsewhere."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from stacks import dataset_of, fit, task_of

from fairbench.methods import Mixture, Smoothed, Task, registry
from fairbench.methods.relabelling import Twins


@pytest.fixture(scope="module")
def task():
    """Women's `score` is a point too low, and nothing else depends on sex."""
    generator = np.random.default_rng(0)
    skill, hours, woman = *generator.normal(size=(2, 1500)), generator.random(1500) < 0.4
    good = generator.random(1500) < expit(3 * skill + hours)
    table = pd.DataFrame({"score": skill - woman, "hours": hours, "sex": np.where(woman, "Female", "Male")})
    table["decision"] = np.where(good, "approved", "refused")
    return task_of(dataset_of(table, sensitive=["sex"], proxies=["score", "hours"]), model="lr", epochs=3)


def test_glif_solves_what_infairness_solves_and_scores_a_new_row_by_its_coordinate_step(task):
    with warnings.catch_warnings(action="ignore"):
        from inFairness.utils.postprocessing import build_graph_from_dists, get_laplacian, laplacian_solve

    model, rows = task.fit_classifier(), task.first_rows(61).double()
    smoothed = Smoothed.solve(model, rows[:, :60], torch.eye(3)[:, 2:], weight=0.3, scale=0.5, neighbours=6)
    links, _ = build_graph_from_dists(torch.cdist(*[rows[0, :, :2]] * 2) ** 2, 0.5, smoothed.terms[2] ** 0.5)
    logits = model(rows)[0].detach()
    solved = laplacian_solve(get_laplacian(links[:60, :60]), logits[:60], 0.3)
    np.testing.assert_allclose(smoothed.solved, solved, atol=1e-5)
    assert ((links[:60, :60] > 0).sum() - 60) / 60 == pytest.approx(6, abs=0.1) and links[60, :60].any()
    step = (logits[60] + 0.3 * links[60, :60] @ solved) / (1 + 0.3 * links[60, :60].sum())
    np.testing.assert_allclose(smoothed(rows[:, 60:])[0, 0], step, atol=1e-5)


def test_label_bias_takes_the_authors_steps_and_evens_the_rates(task, monkeypatch):
    real = task.training_table.real[0]
    labels, groups, rows = task.training_table.labels[0, real], task.groups()[0, real, 0], task.first_rows(real.sum())
    calls, learn = [], task.without_sensitive().learner()

    def watched(*gains):
        calls.append((gains[0][0, real], model := learn(*gains)))
        return model

    def shortfalls(model):
        selected = Mixture.lead(model, rows) > 0
        return np.array([selected.mean() - selected[groups == group].mean() for group in (0, 1)])

    with monkeypatch.context() as patch:
        patch.setattr(Task, "learner", lambda task: watched)
        fit(registry.configure("label_bias", {"fits": 3}), task)
    multipliers = np.zeros(2)
    for gains, model in calls:
        own = multipliers[groups]
        weights = np.exp(np.where(labels, own, -own)) / (np.exp(own) + np.exp(-own))
        np.testing.assert_allclose(np.abs(gains), 2 * weights, atol=1e-6)
        multipliers += shortfalls(model)
    assert len(calls) == 3 and np.abs(shortfalls(calls[2][1])).max() < np.abs(shortfalls(calls[0][1])).max()


def test_only_the_column_that_depends_on_the_group_is_dropped_or_moved_back(task):
    schema, (encoder,) = task.counterparts.schema, task.encoders
    assert fit(registry.configure("drop_found"), task).classifier(schema, encoder, False).columns == ["hours"]
    women = np.column_stack([np.linspace(-2, 0, 9), np.ones(9), np.zeros(9)])
    men = women + np.array([1, 0, 1])
    for name in ("transport", "twins"):
        model = fit(registry.configure(name), task).run(0)
        moved = model.drawn(torch.from_numpy(encoder.encode(women))[None])[0]
        np.testing.assert_allclose(moved[:, :2], encoder.encode(men)[:, :2], atol=0.2)
        assert "sex" in model.columns_read(schema, encoder)
        assert "sex" not in replace(model, steps=model.steps[:0]).columns_read(schema, encoder)


@pytest.mark.parametrize(("up", "down"), [(0, 0), (0.3, 0), (0, 0.25), (0.2, 0.35)])
def test_twins_finds_how_the_labels_were_bent_though_the_groups_truly_differ(up, down):
    generator = np.random.default_rng(1)
    second = generator.random(20_000) < 0.5
    features = generator.normal(size=(20_000, 2)) + 0.5 * second[:, None]
    good, luck = generator.random(20_000) < expit(features @ [2, 1]), generator.random(20_000)
    labels = np.where(second, good & (luck > down), good | (luck < up)).astype(int)
    bends = Twins().bends(features, labels, np.ones(20_000), np.eye(2)[1 * second])
    np.testing.assert_allclose(bends, [[up, 0], [0, down]], atol=0.03)
