"""`mitigate` on models that fairbench trained."""

from pathlib import Path

import pytest

import fairbench


@pytest.fixture
def train(cli, described):
    return lambda *flags: cli("train", *described, "--epochs", 10, *flags, "--json").records[0]


def stored():
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path("results").rglob("seed-*")}


def test_it_saves_a_fairer_model_apart_and_only_once(cli, train):
    original = train("--method", "bl", "--seed", 3)
    files, command = stored(), ["mitigate", original["model_file"], "--method", "sf", "--epochs", 30]
    before, after = cli(*command, "--json").records
    assert before["metrics"] == original["metrics"] and after["metrics"]["fta"] > before["metrics"]["fta"]
    assert (after["origin"], after["seed"], after["parent"]["method"]) == ("mitigated", 3, "bl")
    assert files.items() < stored().items() and "mitigated" in Path(after["model_file"]).parts
    assert cli("evaluate", after["model_file"], "--json").records[0]["metrics"] == after["metrics"]

    files, shown = stored(), cli(*command).out
    assert stored() == files
    (table,) = (block for block in shown.split("\n\n") if "SPD" in block and "FTA" in block)
    assert all(f"{record['metrics']['fta']:.3f}" in table for record in (before, after))
    assert train("--method", "sf", "--seed", 3, "--epochs", 30)["key"] != after["key"]


@pytest.mark.parametrize(
    ("training", "flags", "reason"),
    [
        (["--method", "bl"], ["--method", "lfr"], "cannot start from a saved model"),
        (["--method", "bl"], ["--method", "ifair"], "cannot start from a saved model"),
        (["--method", "lfr", "--set", "steps=20"], ["--method", "sf"], "representation"),
        (["--method", "bl", "--model", "gbdt"], ["--method", "sf"], "trees"),
        (["--method", "bl"], ["--method", "sf", "--hidden", "4"], "--hidden"),
        (["--method", "bl"], ["--method", "sf", "--seed", "1"], "its own split"),
    ],
)
def test_what_it_cannot_do_is_said(cli, train, training, flags, reason):
    result = cli("mitigate", train(*training)["model_file"], *flags)
    assert result.code == 2 and reason in result.err


def test_a_table_that_has_moved_is_given_with_dataset(cli, train):
    command = ["mitigate", train("--method", "bl")["model_file"], "--method", "sf", "--epochs", 1]
    Path("people.csv").rename("moved.csv")
    assert "--dataset" in cli(*command).err
    before, after = cli(*command, "--dataset", "moved.csv", "--sensitive", "sex", "--json").records
    assert before["sensitive"] == after["sensitive"] == ["sex"]
    assert cli("evaluate", after["model_file"], "--json").records[0]["metrics"] == after["metrics"]


@pytest.mark.parametrize("flags", [["reweighing"], ["sf"], ["sensr", "--sensitive", "age"]])
def test_a_model_that_did_not_read_an_attribute_still_does_not(cli, train, flags):
    blind = train("--method", "unaware")["model_file"]
    _, after = cli("mitigate", blind, "--epochs", 3, "--json", "--method", *flags).records
    (record,) = cli("evaluate", after["model_file"], "--sensitive", "sex,age", "--json").records
    assert record["metrics"]["fta"] == 1 and fairbench.load(after["model_file"]).fitted.classifier().columns == [
        "income",
        "debt",
        "region",
    ]
