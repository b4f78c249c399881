"""A job's size decides how it is split, how many processes share it, and whether it starts at all."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from commands.checks import contents, process, refused, same_runs
from examples import PEOPLE, people

import fairbench
from fairbench import memory
from fairbench.bench import runs, sizing
from fairbench.bench.execution import Plan


@pytest.fixture
def machine(monkeypatch):
    """Eight cores, and as many gigabytes free as a test says."""
    monkeypatch.setattr(sizing, "cores", lambda: 8)
    return lambda gigabytes: monkeypatch.setattr(sizing, "free_bytes", lambda: gigabytes * 1e9)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (("--method", "bl", "--hidden", ",".join(["4096"] * 100)), "--hidden"),
        (("--method", "lfr", "--set", "prototypes=1000000"), "prototypes=1000000"),
        (("--method", "ifair", "--set", "prototypes=1000000", "--model", "gbdt"), "prototypes=1000000"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_anything_trains(cli, machine, trained, flags, remedy):
    machine(8)
    refused(cli("train", "--dataset", "german", *flags), "GB of memory", "8.0 GB is free", remedy)
    assert not trained and not Path("results").exists()


def test_wide_columns_are_named_and_the_remedy_works(machine):
    generator = np.random.default_rng(0)
    table = people(9000).assign(
        **{name: [f"{name} {each}" for each in generator.integers(300, size=9000)] for name in "abcd"}
    )
    arguments = {"epochs": 1, "model": "gbdt", "categorical": list("abcd"), "keep": list("abcd"), **PEOPLE}
    machine(0.03)
    with pytest.raises(fairbench.InputError, match=r"--encoding ordinal.*a \(300\), b \(300\), c \(300\), d \(300\)"):
        fairbench.train("bl", table, **arguments)
    assert fairbench.train("bl", table, encoding="ordinal", **arguments)[0]["status"] == "ok"


def test_a_stored_run_needs_no_memory_and_little_memory_splits_the_seeds(cli, table, machine, monkeypatch):
    command, sizes, fit_stack = ("train", "--method", "bl", *table, "--runs", 4, "--json"), [], runs.fit_stack
    whole = cli(*command).records
    machine(0)
    same_runs(cli(*command).records, whole)
    machine(0.0003)
    monkeypatch.setattr(runs, "fit_stack", lambda *given: sizes.append(len(given[1])) or fit_stack(*given))
    same_runs(cli(*command, "--results", "split").records, whole)
    assert sizes == [1] * 4


def test_free_memory_is_no_more_than_a_container_leaves(monkeypatch):
    assert 0 < memory.free_bytes() <= psutil.virtual_memory().total
    Path("none").write_text("max\n")
    Path("limit").write_text(f"{psutil.Process().memory_info().rss + 10**8}\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", ("absent", "none", "limit"))
    assert memory.free_bytes() == pytest.approx(1e8, rel=0.2)


def jobs_of(monkeypatch, **arguments):
    jobs = []
    with monkeypatch.context() as patch:
        patch.setattr(Plan, "rows", lambda plan: jobs.extend(plan.jobs))
        fairbench.compare(dry_run=True, device="cpu", **arguments)
    return jobs


def test_by_default_processes_start_only_for_long_work_that_fits(machine, monkeypatch, caplog):
    machine(64)
    small = jobs_of(monkeypatch, dataset="german", method="bl,sf")
    large = jobs_of(monkeypatch, dataset="german", method="bl,sf,sensr", runs=30, epochs=1000)
    assert (sizing.worker_count(small, None), sizing.worker_count(small, 3)) == (1, 3)
    assert (sizing.worker_count(large, None), sizing.worker_count(large, 1)) == (8, 1)
    assert sizing.worker_count([replace(job, device="cuda") for job in large], None) == 1
    machine(1.8)
    assert (sizing.worker_count(large, None), sizing.worker_count(large, -1)) == (2, 2)
    assert caplog.text.count("Using --jobs 2") == 1

    shares = sizing.share_out(large, 8)
    made = sorted((share.cell.method.name, seed) for share in shares for seed in share.wanted)
    assert made == [(name, seed) for name in ("bl", "sensr", "sf") for seed in range(30)]
    assert [share.cell.method.name for share in shares].count("bl") == 1


UNGUARDED = """
import dataclasses, json, logging
import fairbench
from fairbench.bench import sizing
from fairbench.methods import registry

sizing.WORKER_SECONDS, sizing.cores = 1e-9, lambda: 2
logging.basicConfig()
logging.getLogger("fairbench").setLevel("DEBUG")
print("started", flush=True)


@dataclasses.dataclass(frozen=True)
class Mine(fairbench.Mitigator):
    def fit(self, task):
        return task.fit_classifier()


with registry.registered(Mine) as name:
    records = fairbench.compare(dataset="german", method=["bl", name], runs=1, epochs=1).records
print(json.dumps([[each["status"], each["metrics"]["acc"]] for each in records]))
"""


def test_a_script_with_no_main_guard_and_a_method_of_its_own_runs_once_on_workers():
    Path("script.py").write_text(UNGUARDED)
    result = process(sys.executable, "script.py")
    accuracy = fairbench.train("bl", "german", epochs=1, results="here")[0]["metrics"]["acc"]
    assert result.stdout.splitlines() == ["started", f'[["ok", {accuracy}], ["ok", {accuracy}]]'], result.stderr
    assert "A worker cannot" not in result.stderr


def test_a_job_whose_code_the_workers_lack_runs_in_the_command_itself(monkeypatch, trained):
    monkeypatch.setattr("fairbench.results.keys.source_fingerprint", lambda: "edited")
    records = fairbench.train("bl", "german", epochs=1, runs=2, jobs=2)
    assert [record["status"] for record in records] == ["ok", "ok"] and trained


@pytest.mark.parametrize("stale", [False, True])
def test_an_interrupt_during_an_audit_keeps_the_trained_models(cli, table, trained, monkeypatch, stale):
    def interrupted(*given):
        raise KeyboardInterrupt

    command = "train", "--method", "sf", *table, "--runs", 3, "--json", "--refresh"
    if stale:
        cli(*command)
        monkeypatch.setattr("fairbench.results.keys.source_fingerprint", lambda: "edited")
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(runs, "fitted_case", interrupted)
        result = cli(*command)
    assert result.code == 130 and "again to continue" in result.err
    assert before.items() <= contents().items()
    trained.clear()
    resumed = cli(*command).records
    assert not trained and len(contents()) == 6
    same_runs(resumed, cli(*command, "--results", "plain").records)


@pytest.mark.parametrize("method", ["bl", "lfr"])
def test_trees_stay_on_the_cpu_beside_a_gpu(cli, table, monkeypatch, method):
    # With no real GPU, any tensor sent there would raise.
    for module in ("bench.execution", "bench.runs", "training.device"):
        monkeypatch.setattr(
            f"fairbench.{module}.find_device", lambda name: torch.device("cpu" if name == "cpu" else "cuda:7")
        )
    (record,) = cli("train", "--method", method, "--model", "gbdt", *table, "--json").records
    assert record["device"] == "cpu"
    assert cli("evaluate", record["model_file"], "--json").records[0]["metrics"] == record["metrics"]
