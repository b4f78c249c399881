"""Plugins that bring a module or an estimator, and the contract suite's own verdicts."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from examples import PEOPLE, people
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from stacks import dataset_of, task_of
from torch import nn

import fairbench
from fairbench import methods
from fairbench.methods import Constraint, EstimatorMethod, Mitigator, ModuleMethod, Run, label_losses, registry
from fairbench.testing import CHECKS, check_method

PAGE = (Path(__file__).resolve().parents[2] / "docs/methods.md").read_text(encoding="utf-8")
PAIRING, RESIDUAL, FOREST, FOREST_TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def manual(site):
    site.install(
        {"pairing": "pairing:LogitPairing", "residual": "residual:ResidualPairing", "forest": "forest:Forest"},
        {"pairing.py": PAIRING, "residual.py": RESIDUAL, "forest.py": FOREST},
    )
    return site


def train(kind, table=None, **arguments):
    """A record of a method that no package declares."""
    with registry.registered(kind) as name:
        return fairbench.train(name, people() if table is None else table, **PEOPLE | {"epochs": 5} | arguments)[0]


def method(base, **members):
    return dataclass(frozen=True)(type("Trial", (base,), members | {"__module__": __name__}))


def test_the_manuals_plugins_keep_the_contract(manual):
    assert len(RESIDUAL.splitlines()) <= 40
    check_method("pairing")
    check_method("residual")
    exec(FOREST_TEST, names := {"Forest": registry.load("forest")})
    names["test_the_contract"]()


def test_a_deep_module_learns_under_the_linear_models_settings(manual):
    plain, linear = (
        fairbench.train("residual", people(), **PEOPLE, model=model, epochs=10)[0] for model in ("fcnn3", "lr")
    )
    assert linear["status"] == "ok" and linear["metrics"]["acc"] > plain["metrics"]["acc"] - 0.05


def test_the_manual_names_the_whole_toolkit_and_every_check():
    assert [name for name in (*methods.__all__, *CHECKS) if f"`{name}`" not in PAGE] == []


def test_they_are_tabled_as_what_they_are_beside_the_baseline_and_load_in_a_new_command(manual, cli):
    people().to_csv("people.csv", index=False)
    table = ("--dataset", "people.csv", "--label", "decision", "--sensitive", "sex,age", "--epochs", 6)
    compare = ("compare", *table, "--method", "bl,residual,forest", "--model", "svm", "--set", "forest.trees=5")
    baseline, _, first, second, forest, _ = cli(*compare, "--runs", 2, "--json").records
    assert [each["model"] for each in (baseline, first, forest)] == ["svm", "Residual", "RandomForestClassifier"]
    gated = cli(*compare, "--runs", 2, "--gate", "forest.fta >= bl.fta", "--to", "table.md")
    assert gated.code == 0 and "0 models to train" in gated.err
    assert re.search(r"BL.*forest \(RandomForestClassifier\)", Path("table.md").read_text(encoding="utf-8"))

    losses = first["curves"]["training_loss"]
    assert len(losses) == 6 and losses[-1] < losses[0] and losses != second["curves"]["training_loss"]
    for record in (first, forest):
        manual.restart()
        (again,) = cli("evaluate", record["model_file"], "--json").records
        assert (again["model"], again["metrics"]) == (record["model"], record["metrics"])
    assert forest["metrics"]["fta"] == 1 and forest["metrics"]["auc"] > 0.7


class Guess(fairbench.Predictor):
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, features):
        return features @ self.weight.to(features.dtype)

    def tensors(self):
        return {"weight": self.weight}

    @classmethod
    def from_tensors(cls, tensors):
        return cls(tensors["weight"])


def with_settings(**changes):
    return lambda self, task: replace(task, settings=replace(task.settings, **changes)).fit_classifier()


@pytest.mark.parametrize(
    ("fit", "name"),
    [
        (with_settings(), "svm"),
        (with_settings(model="gbdt"), "gbdt"),
        (with_settings(hidden=(7, 3)), "network 7,3"),
        (lambda self, task: Guess(torch.eye(task.inputs, 2)[None]), "Guess"),
    ],
)
def test_a_model_is_named_for_what_it_is(fit, name):
    record = train(method(Mitigator, fit=fit), model="svm")
    assert (record["model"], record["requested_model"]) == (name, None if name == "svm" else "svm")


def test_a_module_with_batch_normalisation_keeps_its_statistics_and_its_ignored_inputs():
    def build(self, inputs, classes):
        return nn.Sequential(nn.BatchNorm1d(inputs), nn.Dropout(0.2), nn.Linear(inputs, classes))

    blind = method(ModuleMethod, build=build, fit=lambda self, task: ModuleMethod.fit(self, task.without_sensitive()))
    record = train(blind, batch_size=209, epochs=60)  # a plain loop would end on a batch of one row
    assert record["metrics"]["fta"] == 1 and record["metrics"]["acc"] > 0.7
    check_method(blind, checks=["reproducible", "independent", "row_by_row"])


class Forgetful(nn.Linear):
    shift, noise = 0.0, 0.0

    def forward(self, features):
        return super().forward(nn.functional.dropout(features, self.noise) + self.shift)


@pytest.mark.parametrize(
    "members",
    [
        {"build": lambda self, *sizes: Forgetful(*sizes), "train": lambda _, module, run: setattr(module, "shift", 1)},
        {"build": lambda self, *sizes: type("Noisy", (Forgetful,), {"noise": 0.5})(*sizes)},
    ],
)
def test_a_module_that_would_not_be_the_same_when_loaded_fails(members):
    assert "once saved and loaded" in train(method(ModuleMethod, **members))["reason"]


def test_a_module_gives_probabilities_even_under_the_hinge_loss():
    record = train(method(ModuleMethod, build=lambda self, *sizes: nn.Linear(*sizes)), model="svm", epochs=1)
    np.testing.assert_allclose(fairbench.load(record["model_file"]).scores(people()).sum(axis=1), 1)


def test_a_stack_of_one_is_saved_as_a_member_of_another_predictor():
    def fit(self, task):
        return methods.Mixture([methods.Apart([task.fit_classifier()])], np.ones(1), np.zeros(1))

    mixed, (plain,) = train(method(Mitigator, fit=fit)), fairbench.train("bl", people(), **PEOPLE, epochs=5)
    first, second = (fairbench.load(each["model_file"]).predict(people()) for each in (mixed, plain))
    assert (first == second).all()


def test_a_module_with_one_output_is_told_how_many_it_needs():
    single = method(ModuleMethod, build=lambda self, inputs, _: nn.Linear(inputs, 1), train=lambda *given: None)
    assert "2 scores a row" in train(single)["reason"]


def test_an_epoch_of_a_run_holds_each_row_once_with_its_weight_group_and_counterparts():
    dataset = dataset_of(sensitive=["sex"])
    task = task_of(replace(dataset, weights=1.0 + dataset.labels), (0, 1), batch_size=64).only(1)
    run, rows = Run(task), people().iloc[dataset.split(1).training]
    batches = list(run.epoch())
    assert sorted(torch.cat([batch.rows for batch in batches]).tolist()) == list(range(210))
    for batch in batches:
        own, (slot,) = rows.iloc[batch.rows.tolist()], task.sensitive_slots
        weights = 1.0 + (rows.decision == "refused")
        np.testing.assert_allclose(batch.weights * len(own), weights[own.index] / weights.mean(), rtol=1e-5)
        assert run.groups(batch)[:, 0].tolist() == (own.sex == "Male").tolist()
        assert run.counterparts(batch)[:, :, slot].tolist() == [[0, 1]] * len(own)


@pytest.mark.parametrize(
    "estimator",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9),
        make_pipeline(StandardScaler(), LinearSVC()),
        KNeighborsClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_saved_estimator_decides_as_its_own_predict_does(estimator):
    record, dataset = train(method(EstimatorMethod, build=lambda self: estimator)), dataset_of()
    task = task_of(dataset)
    estimator.fit(task.training.features[0, :-1].numpy(), task.training.labels[0, :-1].numpy())
    expected = estimator.predict(task.encoders[0].encode(dataset.coded))
    assert fairbench.load(record["model_file"]).predict(people()).tolist() == [
        dataset.schema.classes[each] for each in expected
    ]
    assert (record["metrics"].get("auc") is not None) == hasattr(estimator, "predict_proba")


def test_an_estimator_gets_the_row_weights_or_declines():
    check_method(method(EstimatorMethod, build=lambda self: make_pipeline(LogisticRegression())), checks=["weighted"])
    neighbours = method(EstimatorMethod, build=lambda self: KNeighborsClassifier())
    with pytest.raises(fairbench.Declined, match="no row weights"):
        train(neighbours, people().assign(share=np.arange(300) + 1.0), weights="share")


class Cut:
    pass


class Stump(ClassifierMixin, BaseEstimator):
    def fit(self, features, labels):
        self.cut_ = Cut()
        return self

    def predict(self, features):
        return (features[:, 0] < 0).astype(int)


def test_an_unknown_type_is_loaded_only_once_the_method_names_it():
    name = f"{Cut.__module__}.Cut"
    assert name in train(method(EstimatorMethod, build=lambda self: Stump()))["reason"]
    assert train(method(EstimatorMethod, build=lambda self: Stump(), trusted=(name,)))["status"] == "ok"


def trained_on(loss):
    def fit(self, task):
        model = task.new_model()
        task.train(model, lambda model, batch: loss(label_losses(model(batch.features), batch.labels, False), batch))
        return model

    return {"fit": fit}


def test_a_stack_logs_a_curve_for_each_seed():
    def fit(self, task):
        for step in (0, float("inf")):
            task.log("seed", torch.tensor(task.seeds) + step)
        return task.fit_classifier()

    with registry.registered(method(Mitigator, fit=fit)) as name:
        records = fairbench.train(name, people(), runs=2, epochs=1, **PEOPLE)
    assert [record["curves"] for record in records] == [{"seed": [0, None]}, {"seed": [1, None]}]


@pytest.mark.parametrize(
    ("check", "members"),
    [
        ("reproducible", trained_on(lambda losses, batch: batch.mean(losses * torch.rand_like(losses)))),
        ("independent", trained_on(lambda losses, batch: batch.mean(losses / losses.mean(0).detach()))),
        ("weighted", trained_on(lambda losses, batch: losses.mean(1))),
        ("learns", {"fit": lambda self, task: task.new_model()}),
        ("true_attributes", {"fit": lambda _, task: task.without_sensitive().new_model(), "reads_sensitive": False}),
    ],
)
def test_check_method_finds_a_fault(check, members):
    with pytest.raises(AssertionError, match=f"Trial breaks the contract:\n- {check}: "):
        check_method(method(Mitigator, **members), checks=[check])


def test_a_price_on_gaps_brings_counterparts_together():
    def priced(weight):
        return lambda self, task: task.fit_classifier(task.populations.up_to(8), Constraint(gap_weight=weight))

    def gap(weight):
        task = task_of(dataset_of(sensitive=["sex"]), epochs=5)
        model, rows, slots = priced(weight)(None, task), task.validation.features, torch.tensor(task.sensitive_slots)
        return (model(rows.index_fill(2, slots, 0)).softmax(2) - model(rows.index_fill(2, slots, 1)).softmax(2)).abs()

    assert gap(20).mean() < gap(0).mean() / 2


def test_a_search_passes_over_a_nearly_constant_model(site):
    source = """from dataclasses import dataclass
import fairbench

@dataclass(frozen=True)
class Lenient(fairbench.Mitigator):
    share: float = 0.0

    def fit(self, task):
        model = task.fit_classifier()
        if self.share:
            leads = model(task.validation.features[:, :-1]).diff(dim=2)[0, :, 0]
            model.layers()[-1][1][0, 0, 1] -= leads.quantile(self.share)
        return model
"""
    site.install({"lenient": "lenient:Lenient"}, {"lenient.py": source})
    Path("search.toml").write_text(
        'datasets = ["german"]\nmethods = ["lenient"]\nruns = 1\n'
        '[search.lenient]\nshare = [0.0, 0.97]\n[selection]\nmetric = "spd"'
    )
    (record,) = fairbench.compare("search.toml").records
    plain, lenient = record["search"]["trials"]
    assert lenient["value"] < plain["value"] and lenient["collapsed"] and not plain["collapsed"]
    assert record["options"] == {"share": 0.0}
