"""A trainer is one entry in a table, and its models then go everywhere that the built-in ones do."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from examples import PEOPLE, people

import fairbench
from fairbench.methods import registry
from fairbench.models.formats import FORMATS, Format
from fairbench.models.settings import Settings
from fairbench.training.trainers import TRAINERS, Trainer


class Centroids(fairbench.Predictor):
    """Each class's mean row, [runs, classes, features]."""

    def __init__(self, means):
        self.means = means

    def __call__(self, features):
        return -torch.cdist(features, self.means.to(features.dtype))

    def tensors(self):
        return {"means": self.means}

    @classmethod
    def from_tensors(cls, tensors):
        return cls(tensors["means"])


@pytest.fixture
def toy(monkeypatch):
    def fit(stack, population, constraint):
        rows = stack.training
        members = torch.nn.functional.one_hot(rows.labels, stack.classes) * rows.weights[:, :, None]
        return Centroids(members.mT @ rows.features / members.sum(1)[:, :, None])

    trainer = Trainer({"encoding"}, lambda model, training, rows, inputs: Settings(model, training.encoding), fit)
    monkeypatch.setitem(TRAINERS, "centroid", trainer)


def test_a_toy_trainer_trains_audits_saves_and_loads(toy, caplog):
    table = people()
    table.to_csv("people.csv", index=False)
    (record,) = fairbench.train("bl", "people.csv", **PEOPLE, model="centroid", batch_size=8)
    assert record["model"] == "centroid" and record["metrics"]["acc"] > 0.75
    assert "centroid is trained without --batch-size" in caplog.text

    model = fairbench.load(record["model_file"])
    assert fairbench.evaluate(model)["metrics"] == record["metrics"]
    grid = [model.predict(table.assign(sex=sex)) for sex in ("Female", "Male")]
    fta = fairbench.evaluate(model, table, sensitive="sex")["metrics"]["fta"]
    assert fta == pytest.approx((grid[0] == grid[1]).mean()) and fta < 1
    with pytest.raises(fairbench.Declined, match="centroid has none"):
        fairbench.train("sensr", table, **PEOPLE, model="centroid")


def test_a_format_is_one_entry_in_the_table(monkeypatch):
    def load(path, content, trust):
        return lambda rows: rows.income < float(content.split()[1])

    monkeypatch.setitem(FORMATS, "rule", Format(rb"cut-off ", load))
    table = people()
    Path("rule.txt").write_text("cut-off 52")
    record = fairbench.evaluate("rule.txt", table, **PEOPLE, drop="sex,age")
    assert record["metrics"]["acc"] == pytest.approx(((table.income < 52) == (table.decision == "refused")).mean())


def test_an_option_that_does_not_apply_to_trees_gets_a_notice_and_the_same_key(caplog):
    plain, batched = (
        fairbench.train("bl", people(), **PEOPLE, model="gbdt", epochs=2, batch_size=size)[0] for size in (None, 8)
    )
    assert plain["key"] == batched["key"] and caplog.text.count("--batch-size") == 1


class Cautious(fairbench.Network):
    def __call__(self, features):
        return super().__call__(features) + torch.tensor([-2.0, 0.0], dtype=features.dtype)


class Noisy(fairbench.Network):
    def __call__(self, features):
        return torch.nn.functional.dropout(super().__call__(features), 0.3)


class Renamed(fairbench.Network):
    def describe(self):
        return "a network"


@pytest.fixture
def train_as(monkeypatch):
    def train(kind):
        @dataclass(frozen=True)
        class Method(fairbench.Mitigator):
            """The baseline's weights, in a subclass."""

            def fit(self, task):
                return kind(task.fit_classifier().layers())

        monkeypatch.setattr(registry, "load", lambda name: Method)
        return fairbench.train("bl", people(), **PEOPLE, epochs=10)[0]

    return train


def test_a_subclass_that_changes_the_decision_is_audited_by_its_own_decisions(train_as):
    table, model = people(), fairbench.load(train_as(Cautious)["model_file"])
    decisions = model.predict(table)
    grid = np.array([model.predict(table.assign(sex=sex)) for sex in ("Female", "Male")])
    metrics = fairbench.evaluate(model, table, sensitive="sex")["metrics"]
    assert metrics["acc"] == pytest.approx((decisions == table.decision).mean())
    assert metrics["fta"] == pytest.approx((grid == decisions).all(0).mean())
    assert fairbench.evaluate(model, table, continuous="age")["audit"]["kind"] == "sampled"
    with pytest.raises(fairbench.Declined, match="plugin"):
        model.export("model.onnx")


def test_a_subclass_that_only_adds_to_a_network_keeps_its_proofs(train_as):
    model = fairbench.load(train_as(Renamed)["model_file"])
    assert fairbench.evaluate(model, people(), continuous="age")["audit"]["kind"] == "bounded"


def test_a_random_plugin_has_no_fta_in_its_record(train_as):
    record = train_as(Noisy)
    assert record["metrics"]["fta"] is None and "call to call" in record["undefined"]["fta"]
