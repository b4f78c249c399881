"""Datasets that another package registers. The working one is the manual's example, installed by pip."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from examples import people
from plugins import site  # noqa: F401

import fairbench
from fairbench.data import catalogue

PAGE = (Path(__file__).parents[2] / "docs/datasets.md").read_text(encoding="utf-8")
EXAMPLE = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE.partition("## Registering")[2], re.DOTALL))
TRAIN = ("train", "--method", "bl", "--model", "lr", "--epochs", 2, "--jobs", 1, "--json", "--dataset")
LOANS = "loan_data:DESCRIPTION"


def forget():
    catalogue._registered.cache_clear()
    catalogue._plugin.cache_clear()


@pytest.fixture
def install(site):  # noqa: F811
    """Registers entry points for the manual's package, with some of its files replaced."""

    def call(entries, files=None, package="ours"):
        lines = "".join(f"{name} = {target}\n" for name, target in entries.items())
        site.write(EXAMPLE | {"loan_data/loans.csv": people().to_csv(index=False)} | (files or {}))
        site.write({f"{package}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n"})
        site.write({f"{package}-1.0.dist-info/entry_points.txt": f"[fairbench.datasets]\n{lines}"})
        site.restart()
        forget()

    forget()
    yield call
    forget()


def test_the_manuals_example_works_by_name_everywhere(install, site, cli, listing):  # noqa: F811
    Path("plugin/loan_data").mkdir(parents=True)
    for name, text in EXAMPLE.items():
        Path("plugin", name).write_text(text)
    people().to_csv("plugin/loan_data/loans.csv", index=False)
    offline = "--no-build-isolation", "--no-deps", "--no-index"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", "site", "./plugin"], check=True)
    shutil.rmtree("plugin")
    site.restart()

    assert re.search(r"loans +plugin +Loan decisions", listing().out)
    assert fairbench.download("loans") == Path("site/loan_data/loans.csv").resolve()
    assert "region" in cli("inspect", "LOANS").out
    (record,) = cli(*TRAIN, "loans").records
    (by_path,) = cli(*TRAIN, "site/loan_data/loans.toml", "--results", "apart").records
    assert (record["dataset"], record["key"], record["metrics"]) == ("loans", by_path["key"], by_path["metrics"])
    assert fairbench.evaluate(record["model_file"])["metrics"] == record["metrics"]
    assert len(fairbench.augment("loans", sensitive="sex")) == 600
    Path("folder").mkdir()
    Path("folder/recipe.toml").write_text('datasets = ["loans", "german"]\nmethods = ["bl"]\n')
    plan = cli("compare", "folder/recipe.toml", "--dry-run", "--json").records
    assert {row["dataset"] for row in plan} == {"loans", "german"}
    assert "Did you mean 'loans'" in cli(*TRAIN, "laons").err
    assert "no original" in cli("download", "loans", "--from", ".").err


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "No module named 'bad'"),
        ({"bad.py": "raise SystemExit('stop')"}, "SystemExit: stop"),
        ({"bad.py": "def where():\n    return {}['key']"}, "KeyError: 'key'"),
        ({"bad.py": "where = 3"}, "path of a TOML description, not a value of type int"),
        ({"bad.py": "where = 'table.csv'"}, "not table.csv"),
        ({"bad.py": "where = 'site/bad.toml'"}, "bad.toml"),
        ({"bad.py": "where = 'site/bad.toml'", "bad.toml": "lable = 'y'"}, "Did you mean 'label'"),
        ({"bad.py": "where = 'site/bad.toml'", "bad.toml": "label = 'y'"}, "key 'file' is missing"),
        ({"bad.py": "where = 'site/bad.toml'", "bad.toml": "file = 'gone.csv'"}, "gone.csv does not exist"),
    ],
)
def test_a_broken_one_fails_only_itself(install, cli, listing, files, cause):
    install({"loans": LOANS, "bad": "bad:where"}, files)
    listed, used = listing(), cli(*TRAIN, "bad")
    assert listed.code == 0 and re.search(r"bad +broken", listed.out) and re.search(r"loans +plugin", listed.out)
    assert used.code == 2 and cause in used.err and "(bad:where) is broken" in used.err and cause in listed.err
    assert cli("inspect", "loans").code == 0


def test_a_plugin_is_imported_only_when_it_is_used(install, cli):
    install({"loans": LOANS})
    people().to_csv("people.csv", index=False)
    assert cli("inspect", "student").code == cli("inspect", "people.csv").code == 0
    assert "loans" in catalogue.names() and "loan_data" not in sys.modules


def test_a_function_is_called_once_and_cannot_spoil_json(install, cli):
    code = "from loan_data import DESCRIPTION\ndef where():\n    print('fetching')\n    return str(DESCRIPTION)"
    install({"Made": "maker:where"}, {"maker.py": code})
    result = cli(*TRAIN, "made")
    assert result.records[0]["dataset"] == "made" and result.err.count("fetching") == 1


def test_none_can_pass_for_a_built_in_dataset_or_hide_a_file(install, cli, listing):
    posing = {"loan_data/loans.toml": 'name = "adult"\n' + EXAMPLE["loan_data/loans.toml"]}
    install({"German": LOANS, "people.csv": LOANS, "loans": LOANS}, posing)
    assert cli(*TRAIN, "loans").records[0]["dataset"] == "loans"
    assert catalogue.entry("german").label == "credit"
    people().rename(columns={"debt": "owed"}).to_csv("people.csv", index=False)
    assert "owed" in cli("inspect", "people.csv").out
    listed = listing()
    assert "'german' of ours is ignored: that name is built in" in listed.err
    assert "'people.csv' of ours is ignored" in listed.err and "people.csv" not in listed.out


def test_two_packages_with_one_name_are_both_named(install, cli):
    install({"loans": LOANS}, package="first")
    install({"loans": LOANS}, package="second")
    assert "registered more than once, by first and second" in cli(*TRAIN, "loans").err


def test_a_model_finds_its_own_rows_or_says_why_not(install, cli):
    tested = {"loan_data/loans.toml": 'test_file = "test.csv"\n' + EXAMPLE["loan_data/loans.toml"]}
    install({"loans": LOANS}, tested | {"loan_data/test.csv": people(60, seed=1).to_csv(index=False)})
    people(80, seed=2).to_csv("mine.csv", index=False)
    records = [cli(*TRAIN, "loans", *flags).records[0] for flags in ((), ("--test-data", "mine.csv"))]
    assert [record["rows"]["test"] for record in records] == [60, 80]
    for entries in ({"loans": LOANS}, {}):  # the second leaves the files, as removing an editable install does
        install(entries, tested)
        for record in records:
            assert fairbench.evaluate(record["model_file"])["metrics"] == record["metrics"]
    install({"loans": LOANS}, tested | {"loan_data/loans.csv": people(seed=3).to_csv(index=False)})
    assert "not what the model was trained on" in cli("evaluate", records[0]["model_file"]).err
    assert cli(*TRAIN, "loans").records[0]["key"] != records[0]["key"]
