"""Flags, keywords and keys are one set of options, and nothing that is given or asked for is silently dropped."""

import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import typer.main
from commands.checks import COMMAND, refused
from examples import PEOPLE, people

import fairbench
from fairbench.bench.recipe import DatasetEntry
from fairbench.cli.commands import make_app
from fairbench.data.description import Description
from fairbench.options import TableOptions

PART = 'methods = "bl"\nruns = 1\n[training]\nepochs = 2\n[[datasets]]\n'
OWN_PART = PART + 'dataset = "people.csv"\nlabel = "decision"\nsensitive = "sex"'


def test_a_table_option_is_a_flag_a_description_key_and_a_recipe_key():
    commands = typer.main.get_command(make_app()).commands
    for name in TableOptions.flags():
        assert name in Description.flags()
        assert name in DatasetEntry.flags()
        for command in ("train", "compare", "evaluate", "explain", "mitigate", "inspect", "augment"):
            assert f"--{name.replace('_', '-')}" in [flag for each in commands[command].params for flag in each.opts]


def test_flags_add_to_lists_of_columns_and_replace_the_rest():
    described = Description(sensitive=("a",), drop=("b",), favorable=("x",), read={"sheet": "2"})
    updated = described.updated({"sensitive": "c", "drop": ["d"], "favorable": [1.0, True], "decimal": ","})
    assert updated.to_document() == {
        **{"format": 1, "sensitive": ["c"], "drop": ["b", "d"], "favorable": ["1", "True"]},
        "read": {"sheet": "2", "decimal": ","},
    }


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--reference", "sex"), ["--reference", "race=White"]),
        (("--reference", "sex=Male", "--reference", "sex=Female"), ["'Male'", "'Female'"]),
        (("--min-group", "few"), ["--min-group", "2%"]),
        (("--min-group", "150%"), ["--min-group"]),
    ],
)
def test_malformed_values_name_their_flag(cli, table, flags, words):
    refused(cli("train", "--method", "bl", *table, *flags), *words)


@pytest.mark.parametrize("command", [(), ("compare",), ("evaluate",), ("explain",), ("augment",)])
def test_a_switch_shows_no_type(cli, command):
    shown = cli(*command, "--help").out
    assert "--help" in shown
    assert "bool" not in shown.lower()


def test_a_repeated_flag_loses_no_value_silently(cli, table):
    result = cli("compare", *table, "--method", "bl", "--method", "unaware", "--runs", 3, "--runs", 1, "--json")
    assert [record["method"] for record in result.records] == ["bl", "unaware"]
    assert "--runs takes one value and was given several. Using the last: 1." in result.err
    shown = cli("report", "--method", "bl", "--method", "unaware", "--format", "csv").out
    assert {"bl", "unaware"} <= {line.split(",")[4] for line in shown.splitlines()}
    refused(cli("report", "results", "--results", "other"), "not both")


@pytest.mark.parametrize("place", ["the included recipe", "a recipe between", "the first recipe", "a flag"])
def test_a_gate_whose_data_is_absent_fails(cli, table, place):
    def gates(where):
        return 'gates = "bl.acc >= 0"\n' * (place == where)

    Path("own.toml").write_text(OWN_PART)
    Path("absent.toml").write_text(gates("the included recipe") + PART + 'dataset = "ctrip"')
    Path("between.toml").write_text(gates("a recipe between") + 'include = "absent.toml"')
    Path("all.toml").write_text(gates("the first recipe") + 'include = ["own.toml", "between.toml"]')
    result = cli("compare", "all.toml", "--junit", "j.xml", *("--gate", "bl.acc >= 0") * (place == "a flag"))
    assert result.code == 1
    failures = [each.get("message") for each in ElementTree.parse("j.xml").iter("failure")]
    assert any("never ran" in message and "ctrip" in message for message in failures)


def test_a_recipe_that_only_includes_has_its_gates_judged(cli, table):
    Path("own.toml").write_text(OWN_PART)
    Path("between.toml").write_text('gates = "bl.acc >= 2"\ninclude = "own.toml"')
    Path("all.toml").write_text('include = "between.toml"')
    assert cli("compare", "all.toml").code == 1


def test_a_dry_run_passes_no_gate():
    assert not fairbench.compare(dataset=people(), **PEOPLE, method="bl", gates="bl.acc >= 0", dry_run=True).passed


@pytest.mark.skipif(os.name != "posix", reason="needs a pipe that can be closed")
def test_a_closed_pipe_still_leaves_the_files():
    people().to_csv("people.csv", index=False)
    reading, writing = os.pipe()
    os.close(reading)
    line = "evaluate --predictions decision --dataset people.csv --sensitive sex --gate spd<=0 --junit j.xml --to r.md"
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    ended = subprocess.run([*COMMAND, *line.split()], stdout=writing, stderr=writing, env=environment)
    os.close(writing)
    assert ended.returncode != 0
    assert ElementTree.parse("j.xml").getroot().get("failures") == "1"
    assert "Female" in Path("r.md").read_text()


def test_report_in_python_is_the_commands(cli, record):
    assert str(fairbench.report(method="BL")) == cli("report").out == fairbench.report([record]).report()
    assert fairbench.report().save("table.tex")[0].read_text() == cli("report", "--format", "latex").out
    with pytest.raises(fairbench.InputError, match="'sf'"):
        fairbench.report(method="sf")


def test_inspect_in_python_is_the_commands(cli, table):
    found = fairbench.inspect("people.csv", label="decision", sensitive=["sex", "age"])
    assert str(found) + "\n" == cli("inspect", *table[1:-2]).out
    assert found.columns.set_index("column").role["decision"] == "label"
    assert fairbench.inspect(found.save("people.toml")).columns.equals(found.columns)
    with pytest.raises(fairbench.InputError, match="DataFrame"):
        fairbench.inspect(people()).save("frame.toml")


def test_augment_in_python_returns_what_the_command_writes(cli, table):
    rows = fairbench.augment(people(), sensitive="sex")
    assert cli("augment", "--dataset", "people.csv", "--sensitive", "sex", "--to", "copies.csv").code == 0
    assert len(rows) == 600
    pd.testing.assert_frame_equal(rows, pd.read_csv("copies.csv"), check_dtype=False)


def test_download_in_python_verifies_its_source():
    assert fairbench.catalogue().set_index("name").state["german"] == "bundled"
    Path("german.data").write_text("not the published file")
    with pytest.raises(fairbench.InputError, match="checksum"):
        fairbench.download("german", source="german.data")
