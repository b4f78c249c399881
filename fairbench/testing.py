"""The contract that every method must keep, as checks that a plugin's own tests can run."""

import random
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import fairbench
from fairbench.bench.cell import resolver
from fairbench.data.dataset import Dataset
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.sources import open_source
from fairbench.errors import Declined, unknown
from fairbench.methods import registry
from fairbench.methods.registry import Method
from fairbench.models.predictor import Predictor
from fairbench.options import Training
from fairbench.results.records import Fields
from fairbench.threads import one_thread
from fairbench.training.task import Task, make_task
from fairbench.training.trainers import model_names

__all__ = ["CHECKS", "check_method"]

# Decisions that favour men. `field` is linked to sex, and `experience` is a proxy of it.
_APPLICANTS = fairbench.simulate(300)[["sex", "age", "aptitude", "education", "field", "experience", "hired"]]
_HIRING: Fields = {"label": "hired", "favorable": "yes", "sensitive": ["sex", "age"]}
_LINK = {"attribute": "sex", "column": "field", "values": {"Male": "engineering", "Female": "care"}}


def check_method(
    method: type | str, options: Mapping[str, Any] | None = None, *, checks: Iterable[str] | None = None
) -> None:
    """Raise AssertionError, with every reason, unless `method` keeps the contract that fairbench's figures rest on.

    `method` is a class, which need not be installed, or a method's name. `options` are its own; use them to keep it
    quick. `checks` chooses among `CHECKS`. It trains on small generated tables, and leaves no file behind.

    Example:
        def test_the_contract():
            check_method(LogitPairing, {"weight": 2})
    """
    chosen, faults = list(CHECKS if checks is None else checks), []
    for check in set(chosen) - set(CHECKS):
        raise unknown("check", check, CHECKS)
    with nullcontext(method) if isinstance(method, str) else registry.registered(method) as name:
        configured = registry.configure(name, options)
        for check in chosen:
            try:
                CHECKS[check](configured)
            except AssertionError as fault:
                faults.append(f"- {check}: {fault}")
    _require(not faults, "\n".join([f"{getattr(method, '__name__', method)} breaks the contract:", *faults]))


def _reproducible(method: Method) -> None:
    def global_states() -> object:
        return torch.get_rng_state().tolist(), repr(np.random.get_state()), random.getstate()

    # The second fit is the one to watch, since a library may draw as it is imported. Seeding must then show too.
    task = _task(_dataset(), seeds=(5, 1))
    first = _scores(method, task)
    torch.rand(1), np.random.random(), random.random()
    before, second = global_states(), _scores(method, task)
    _require(global_states() == before, "it uses or seeds a global generator; draw from task.generators")
    _require(torch.equal(first, second), "the same seeds gave other scores the second time")


def _independent(method: Method) -> None:
    # Split by household, so that the runs have unequal rows and some are padded.
    dataset = _dataset(_APPLICANTS.assign(home=np.random.default_rng(0).integers(40, size=300)), split_by="home")
    alone = _task(dataset, seeds=(1,))
    stack, rows = _fit(method, _task(dataset, seeds=(5, 1, 2))), alone.validation.features
    _require(
        _close(stack.run(1)(rows), _scores(method, alone), 1e-5),
        "a seed's model depends on the seeds beside it; never average, clip or normalise across runs",
    )
    _require(not _close(stack.run(0)(rows), stack.run(1)(rows)), "two seeds gave the same model")


def _row_by_row(method: Method) -> None:
    task = _task(_dataset(), epochs=1)
    model, rows = _fit(method, task), task.validation.features.double()
    singly = torch.cat([model(row) for row in rows.split(1, dim=1)], dim=1)
    _require(_close(singly, model(rows), 1e-5), "a row's scores are random, or depend on the rows beside it")


def _blind_to_test_rows(method: Method) -> None:
    dataset = _dataset()
    test, coded = dataset.split(0).test, dataset.coded.copy()
    coded[test] = coded[test[0]]
    coded[test, dataset.schema.position("aptitude")] *= 100
    first, second = (_scores(method, _task(each)) for each in (dataset, replace(dataset, coded=coded)))
    _require(torch.equal(first, second), "changing the test rows changed the model")


def _saved(method: Method) -> None:
    test = _APPLICANTS.iloc[_dataset().split(0).test]
    values = pd.MultiIndex.from_product([["Female", "Male"], range(22, 61)], names=["sex", "age"]).to_frame()
    counterparts = test.drop(columns=["sex", "age"]).merge(values, how="cross")
    for model in filter(method.takes, ("fcnn3", "gbdt")):
        record, saved = _train(method, _APPLICANTS, model=model, epochs=4, **_HIRING)
        fta = None
        if not record["randomised"]:
            fta = (saved.predict(counterparts).reshape(len(test), -1) == saved.predict(test)[:, None]).all(1).mean()
        for metric, value in {"acc": _accuracy(record, saved, test, test.hired), "fta": fta}.items():
            found = record["metrics"][metric]
            same = found is value if None in (found, value) else abs(found - value) < 1e-9
            _require(same, f"with {model}, the record's {metric} is {found}, and the saved model's is {value}")


def _every_model(method: Method) -> None:
    dataset = _dataset(sensitive=["education", "sex", "experience"])  # several attributes, one of them continuous
    for model in filter(method.takes, model_names()):
        with suppress(Declined):
            # Long enough for an SVM's decisions to vary: a mixture's scores are made of decisions.
            scores = _scores(method, _task(dataset, seeds=(0, 1), model=model, epochs=10))
            _require(scores.shape[2] == 2, f"with {model}, it gives {scores.shape[2]} scores for two classes")
            varied = scores.isfinite().all() and scores.diff(dim=2).std(1).min() > 0
            _require(varied, f"with {model}, its scores are constant or not finite")


def _learns(method: Method) -> None:
    noise = np.random.default_rng(0).normal(size=120).round(2)
    table = pd.DataFrame({"x": np.repeat([0, 10, 20], 40) + noise, "s": [0, 1] * 60, "y": np.repeat([0, 1, 2], 40)})
    with suppress(Declined):
        accuracy = _accuracy(*_train(method, table, label="y", sensitive="s"), table, table.y)
        _require(accuracy > 0.95, f"its accuracy is {accuracy:.2f} on three clusters that lie far apart")


def _any_labels(method: Method) -> None:
    table = pd.DataFrame([(x, s) for x in (-2, -1, 1, 2) for s in (0, 1)] * 25, columns=["x", "s"])
    for low, high in ((0, 1), (1, 2), ("bad", "good")):
        truth = np.where(table.x > 0, high, low)
        record, saved = _train(method, table.assign(y=truth), label="y", sensitive="s", favorable=high, epochs=25)
        # A split leaves the groups' rates a little apart, and a randomised model pays for evening them.
        learned = _accuracy(record, saved, table, truth) >= (0.9 if record["randomised"] else 1)
        _require(learned, f"it does not learn the labels {low!r} and {high!r}")


def _weighted(method: Method) -> None:
    dataset = _dataset()
    tasks = [_task(each) for each in (dataset, replace(dataset, weights=1.0 + 9 * dataset.labels))]
    with suppress(Declined):
        plain, weighted = (_fit(method, task)(tasks[0].training.features + 0.5) for task in tasks)
        _require(not _close(plain, weighted), "it ignores row weights; use batch.mean, or raise Declined")


def _true_attributes(method: Method) -> None:
    task = _task(_dataset())
    if weight := method.trait("fairness_weight"):
        weighted = (registry.configure(method.name, method.options | {weight: value}) for value in (0, 50))
        none, large = (_scores(each, task) for each in weighted)
        _require(not _close(none, large, 0.01), f"its fairness_weight, {weight}, has no effect")
    if not method.trait("reads_sensitive"):
        same = _close(_scores(method, task), _scores(method, _task(_dataset(sensitive=["education"]))))
        _require(same, "reads_sensitive is False, but other attributes gave another model")


CHECKS: dict[str, Callable[[Method], None]] = {
    "reproducible": _reproducible,
    "independent": _independent,
    "row_by_row": _row_by_row,
    "blind_to_test_rows": _blind_to_test_rows,
    "saved": _saved,
    "every_model": _every_model,
    "learns": _learns,
    "any_labels": _any_labels,
    "weighted": _weighted,
    "true_attributes": _true_attributes,
}


def _fit(method: Method, task: Task) -> Predictor:
    with one_thread():
        return method.build().fit(task)


def _scores(method: Method, task: Task) -> Tensor:
    """The scores [runs, rows, classes] of the validation rows, after training on `task`."""
    return _fit(method, task)(task.validation.features).detach()


def _train(method: Method, table: pd.DataFrame, **arguments: Any) -> tuple[Fields, fairbench.Model]:
    """A whole run, as a user makes one: its record, and its model as loaded from the file."""
    with tempfile.TemporaryDirectory() as folder:
        (record,) = fairbench.train(
            method.name, table, options=method.options, results=folder, device="cpu", **arguments
        )
        _require(record["status"] == "ok", f"the run failed: {record['reason']}")
        return record, fairbench.load(record["model_file"])


def _require(holds: object, fault: str) -> None:
    if not holds:  # `assert` would vanish under python -O
        raise AssertionError(fault)


def _accuracy(record: Fields, saved: fairbench.Model, table: pd.DataFrame, truth: Any) -> float:
    """The share of `table` that it decides rightly; for a randomised model, in expectation."""
    if not record["randomised"]:
        return float((saved.predict(table) == np.asarray(truth)).mean())
    return float(saved.scores(table)[np.arange(len(table)), [saved.classes.index(str(each)) for each in truth]].mean())


def _close(first: Tensor, second: Tensor, tolerance: float = 1e-4) -> bool:
    return torch.allclose(first, second, atol=tolerance, rtol=0)


def _dataset(table: pd.DataFrame = _APPLICANTS, **description: Any) -> Dataset:
    source = open_source(table, links=[_LINK], **_HIRING | description)
    return in_setting(load_dataset(source))


def _task(dataset: Dataset, seeds: tuple[int, ...] = (0,), model: str = "fcnn3", epochs: int = 3) -> Task:
    settings_of = resolver(dataset, model, Training(epochs=epochs))
    return make_task(dataset, seeds, settings_of({}), torch.device("cpu"))
