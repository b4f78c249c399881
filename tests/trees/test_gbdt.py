"""`--model gbdt`: its training, its file and its export."""

import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import torch
from forests import ROLES, applicants, brute_force, counts
from scipy.special import log_softmax

import fairbench
from fairbench.training.boosting import RunRows, SiameseObjective
from fairbench.training.populations import Constraint


def train(method, table, **keywords):
    (record,) = fairbench.train(method, table, **ROLES | {"model": "gbdt", "epochs": 30} | keywords)
    return record, fairbench.load(record["model_file"])


@pytest.mark.parametrize(("method", "classes"), [("bl", 2), ("sf_3", 3)])
def test_its_audit_and_its_export_agree_with_its_predictions(method, classes, walks):
    model, table = train(method, applicants(1000, 1, classes))[1], applicants(classes=classes)
    expected = brute_force(model.scores, table, 0.3)
    assert counts(fairbench.evaluate(model, table, threshold=0.3)) == expected and max(walks) > 5
    exported = model.export("model.onnx")
    predicted = fairbench.predict(exported, table, scores=True)
    assert np.allclose(predicted.drop(columns="prediction"), model.scores(table), atol=1e-5)
    assert predicted.prediction.tolist() == model.predict(table).tolist()
    record = fairbench.evaluate(exported, table, **ROLES, threshold=0.3, continuous="age")
    assert record["audit"]["kind"] == "bounded" and counts(record) == expected


def test_its_arrays_score_as_scikit_learn_does():
    from sklearn.ensemble import HistGradientBoostingClassifier

    from fairbench.models.trees.gbdt import Trees
    from fairbench.models.trees.histogram import from_estimator

    table = applicants(classes=3)
    features = table[["income", "age", "debt"]].to_numpy(np.float32)
    estimator = HistGradientBoostingClassifier(max_iter=5).fit(features, table.y)
    trees = Trees.from_tensors(Trees(from_estimator(estimator), np.arange(3), 3).tensors())
    assert np.allclose(trees(torch.tensor(features[None]).double())[0], estimator.predict_proba(features), atol=1e-12)


def test_sf_makes_trees_fair_and_keeps_them_accurate():
    before, after = (train(method, applicants(1500, 1))[0]["metrics"] for method in ("bl", "sf"))
    assert before["fta"] < 0.6 and after["fta"] > 0.95 and after["acc"] > before["acc"] - 0.08


def test_sf_counts_rows_by_their_weights():
    table = applicants(600, 1)
    table["weight"] = np.where(table.y == 1, 10, 1)
    even, weighted = (train("sf", table, **each)[1] for each in ({"drop": "weight"}, {"weights": "weight"}))
    assert weighted.predict(table).mean() > even.predict(table).mean() + 0.15


def test_sf_linked_reads_no_attribute():
    table = applicants(600, 1)
    model = train("sf_linked", table)[1]
    assert len(set(model.predict(table.drop(columns=["sex", "race", "age"])))) == 2


@pytest.mark.parametrize("classes", [2, 3])
def test_the_objective_is_algorithm_1s(classes):
    generator, outputs = np.random.default_rng(0), 1 if classes == 2 else classes
    rows = RunRows(np.zeros((4, 3, 1)), np.arange(4) % classes, generator.random(4) + 0.5, np.ones(4, bool))
    distances, margins = generator.random((4, 3)) / 2, generator.normal(size=(12, outputs))
    objective = SiameseObjective(rows, distances, classes, Constraint(0.5, 0.8, 0.7), 0.1)
    objective.multipliers = multipliers = generator.random((4, 3)) / 10

    def parts(margins):
        logits = objective.logits(margins).reshape(4, 3, classes)
        logs, leads = log_softmax(logits, axis=2), logits - logits.mean(2, keepdims=True)
        violations = np.abs(np.exp(logs) - np.eye(classes)[rows.labels, None]).mean(2) - 0.8 * distances
        gaps = np.square(leads - leads.mean(1, keepdims=True)).sum(2)
        losses = -logs[range(4), :, rows.labels] + multipliers * violations + 0.7 * gaps
        return rows.weights @ losses.sum(1), violations

    steps = 1e-6 * np.eye(margins.size).reshape(-1, *margins.shape)
    slopes = [(parts(margins + step)[0] - parts(margins - step)[0]) / 2e-6 for step in steps]
    assert np.allclose(objective(margins)[0].ravel(), slopes, atol=1e-6)
    assert np.allclose(objective.multipliers, (multipliers + 0.5 * parts(margins)[1]).clip(min=0))


def test_a_file_holds_plain_arrays_and_states_its_format():
    with safetensors.safe_open(train("bl", applicants(), epochs=2)[1].path, "numpy") as file:
        assert json.loads(file.metadata()["fairbench"])["format"] == 2
        assert "predictor.0.threshold" in file.keys() and "predictor.skops" not in file.keys()  # noqa: SIM118


@pytest.mark.parametrize("kind", ["gbdt", "fcnn3", "svm"])
def test_a_saved_model_is_audited_and_used_without_torch(kind):
    applicants().to_csv("rows.csv", index=False)
    record, model = train("bl", "rows.csv", model=kind, epochs=2)
    commands = [
        ["evaluate", str(model.path), "--json"],
        ["evaluate", str(model.path), "--dataset", "rows.csv", "--continuous", "age", "--threshold", "0.4"],
        ["predict", str(model.path), "--dataset", "rows.csv", "--scores"],
        ["explain", str(model.path)],
    ]
    program = (
        "import sys; from fairbench.cli.main import run; "
        f"assert not any(map(run, {commands!r})) and 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.JSONDecoder().raw_decode(done.stdout)[0][0]["metrics"] == record["metrics"]


@pytest.mark.parametrize("method", ["bl", "sf"])
def test_leaves_limits_each_tree(method):
    record, model = train(method, applicants(), leaves=2)
    trees = model.fitted.predictor.ensemble
    assert record["training"]["leaves"] == 2 and np.diff(trees.roots).max() == 3
