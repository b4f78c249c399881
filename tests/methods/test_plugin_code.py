"""A change to any code that a run used is noticed, and a plugin's fault is pointed at."""

import shutil
from pathlib import Path

import pytest
import torch
from examples import PEOPLE, people

import fairbench
from fairbench.methods import registry
from fairbench.results import keys
from fairbench.training.device import find_device

ENTRY = """from dataclasses import dataclass
import fairbench

@dataclass(frozen=True)
class Ours(fairbench.Mitigator):
    def fit(self, task):
        {}
"""
TRAIN = "def train(task):\n    return task.fit_classifier()\n"
LAYOUTS = {
    "a module beside it": ("entry", "from helper import train", {}, "helper.py"),
    "a relative import": ("ours.entry", "from .helper import train", {"ours/__init__.py": ""}, "ours/helper.py"),
    "an import's import": ("entry", "from near import train", {"near.py": "from far.away import *"}, "far/away.py"),
}


@pytest.fixture
def table():
    people().to_csv("people.csv", index=False)
    return ("--dataset", "people.csv", "--label", "decision", "--sensitive", "sex", "--epochs", 20)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cached_gate_fails_once_a_helper_of_the_plugin_is_broken(cli, table, site, layout):
    module, line, others, helper = LAYOUTS[layout]
    entry = {f"{module.replace('.', '/')}.py": ENTRY.format(f"{line}; return train(task)")}
    site.install({"ours": f"{module}:Ours"}, entry | others | {helper: TRAIN, "unrelated.py": ""})
    gated = ("compare", *table, "--method", "ours", "--runs", 1, "--gate", "ours.acc >= 0.75")
    assert cli(*gated).code == 0
    site.write({"unrelated.py": "x = 1"})
    site.restart()
    assert "0 models to train" in cli(*gated).err
    site.write({helper: TRAIN.replace("fit_classifier", "new_model")})
    site.restart()
    assert cli(*gated).code == 1


def test_runs_made_after_an_edit_and_before_a_restart_pass_for_neither_version(site, caplog):
    site.install({"ours": "entry:Ours"}, {"entry.py": ENTRY.format("return 1")})
    before = registry.configure("ours").fingerprint
    site.write({"entry.py": ENTRY.format("return 2")})
    between = registry.configure("ours").fingerprint
    assert "Restart Python" in caplog.text
    site.restart()
    assert len({before, between, registry.configure("ours").fingerprint}) == 3


@pytest.mark.parametrize("library", ["numpy", "scikit-learn", "torch", "statsmodels"])
def test_a_library_of_another_version_changes_the_fingerprint(site, monkeypatch, library):
    site.install({"ours": "entry:Ours"}, {"entry.py": ENTRY.format("import statsmodels.api")})
    monkeypatch.setattr(keys, "source_fingerprint", keys.source_fingerprint.__wrapped__)
    before, version = registry.configure("ours").fingerprint, keys.version
    monkeypatch.setattr(keys, "version", lambda name: "0.0" if name == library else version(name))
    site.restart()
    assert registry.configure("ours").fingerprint != before


def test_our_fingerprint_covers_all_but_the_commands_and_the_reports():
    covered = keys.own_source()
    assert {"data/dataset.py", "models/outside/onnx_model.py", "bench/cell.py", "options.py"} <= covered.keys()
    assert not {"cli/main.py", "reporting/formats/html.py"} & covered.keys()


@pytest.mark.parametrize(
    ("line", "cause", "place"),
    [
        ("return task.training.features @ task.training.labels", "RuntimeError", "entry.py, line 7"),
        ("import helper; helper.train(task)", "ZeroDivisionError", "helper.py, line 2"),
        ("raise SystemExit(0)", "SystemExit", "entry.py, line 7"),
    ],
)
def test_a_failure_names_the_plugins_file_and_line(cli, table, site, line, cause, place):
    files = {"entry.py": ENTRY.format(line), "helper.py": "def train(task):\n    1 / 0\n"}
    site.install({"ours": "entry:Ours"}, files)
    result = cli("train", "--method", "ours", *table)
    assert (result.code, cause in result.err, place in result.err) == (3, True, True)


def test_a_plugin_that_cannot_be_imported_names_its_line(site):
    site.install({"ours": "entry:Ours"}, {"entry.py": "import os\nos.no_such_thing\n"})
    with pytest.raises(fairbench.InputError, match=r"entry\.py, line 2"):
        registry.load("ours")


@pytest.mark.parametrize("suffixes", [[".safetensors"], [".safetensors", ".json"]])
@pytest.mark.parametrize("other", [{"seed": 0}, {"seed": 1, "epochs": 1}])
def test_another_runs_model_in_a_slot_is_trained_again(suffixes, other, caplog):
    def train(**given):
        return fairbench.train("bl", people(), **PEOPLE, **{"epochs": 3} | given)[0]

    own, foreign = train(seed=1), train(**other)
    expected = fairbench.load(own["model_file"]).predict(people())
    for suffix in suffixes:
        shutil.copy(*(Path(each["model_file"]).with_suffix(suffix) for each in (foreign, own)))
    again = train(seed=1)
    assert "belongs to another run" in caplog.text
    assert again["metrics"] == own["metrics"]
    assert (fairbench.load(again["model_file"]).predict(people()) == expected).all()


def test_a_gpu_too_old_for_torch_gives_way_to_the_cpu(cli, table, monkeypatch):
    def ones(*shape, device=None, real=torch.ones, **others):
        if device is not None and torch.device(device).type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return real(*shape, device=device, **others)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    result = cli("train", "--method", "bl", *table, "--device", "auto", "--json")
    assert (result.records[0]["device"], result.err.count("too old")) == ("cpu", 1)
    with pytest.raises(fairbench.InputError, match=r"no kernel image.*--device cpu"):
        find_device("cuda")
