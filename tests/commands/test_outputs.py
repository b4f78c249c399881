"""An output never takes an input's place, is checked before the work, and holds no earlier command's pass."""

import errno
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commands.checks import beside, contents, process, refused
from examples import PEOPLE, people

import fairbench

TUTORIAL = Path(__file__).resolve().parents[2] / "docs" / "tutorial"
TABLE = "--dataset rows.csv --label repaid --sensitive sex"
COLUMNS = {"dataset": "rows.csv", "label": "repaid", "sensitive": "sex"}
AUDIT = f"evaluate model.json {TABLE} --gate acc>0"
REPAIR = f"mitigate model.json {TABLE} --require acc>0"
STOPPED_IN_AN_IMPORT = """
import os, runpy, sys

class Stop:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in (*sys.stdlib_module_names, "fairbench", "org"):
            os._exit(9)

sys.meta_path.insert(0, Stop())
runpy.run_module("fairbench", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def inputs(apart_from_the_user):
    shutil.copy(TUTORIAL / "model.json", "model.json")
    Path("rows.csv").write_text("".join((TUTORIAL / "applicants.csv").read_text().splitlines(keepends=True)[:400]))


@pytest.fixture(params=["missing folder", "link", "linked folder", "hard link"])
def alias(request):
    """Gives another name for a file."""

    def other_name(name):
        other = Path(f"other-{name}")
        if request.param == "missing folder":
            return f"out/../{name}"
        if request.param == "linked folder":
            other.symlink_to(".")
            return f"{other}/new/../{name}"
        other.symlink_to(name) if request.param == "link" else other.hardlink_to(name)
        return str(other)

    return other_name


@pytest.fixture
def passed(cli):
    assert cli(*AUDIT.split(), "--junit", "j.xml").code == 0
    assert failures() == 0


def failures():
    return int(ElementTree.parse("j.xml").getroot().get("failures"))


def test_an_input_is_refused_as_an_output_under_any_name(cli, alias):
    model, rows, before = alias("model.json"), alias("rows.csv"), contents(".")
    for line in (
        *(f"{AUDIT} {flag} {rows}" for flag in ("--to", "--groups", "--junit", "--summary")),
        *(f"{REPAIR} {flag} {model}" for flag in ("--to", "--report", "--junit", "--summary")),
        *(f"compare {TABLE} --method bl {flag} {rows}" for flag in ("--to", "--junit", "--summary")),
        f"explain model.json {TABLE} --to {model}",
        f"predict model.json --dataset rows.csv --to {rows}",
        f"augment {TABLE} --to {rows}",
    ):
        refused(cli(*line.split()), "this command reads")
    assert contents(".") == before


def test_two_outputs_cannot_be_one_file(cli):
    for first, second in (("--to", "--groups"), ("--junit", "--summary"), ("--to", "--junit")):
        refused(cli(*AUDIT.split(), first, "a.csv", second, "new/../a.csv"), "Two outputs")
    with pytest.raises(fairbench.InputError, match="Two outputs"):
        fairbench.mitigate("model.json", **COLUMNS, require="acc>0", to="a.json", report="new/../a.json")
    assert cli(*AUDIT.split(), "--junit", os.devnull, "--summary", os.devnull).code == 0


def test_a_derived_name_spares_an_input(cli):
    before = Path("rows.csv").rename("flips-proxies.csv").read_bytes()
    line = f"explain model.json {TABLE} --proxies hours --to flips.csv".replace("rows.csv", "flips-proxies.csv")
    result = cli(*line.split())
    assert result.code == 2 and "this command reads" in result.err
    assert Path("flips-proxies.csv").read_bytes() == before


def test_a_stored_record_is_an_input(cli, table, record):
    before = contents()
    for command in (("report",), ("compare", *table, "--method", "bl", "--runs", 1)):
        refused(cli(*command, "--to", beside(record)), "this command reads")
    assert contents() == before


def test_a_result_is_never_saved_over_what_it_was_made_from():
    people().to_csv("people.csv", index=False)
    Path("people.toml").write_text('file = "people.csv"\nlabel = "decision"\nsensitive = "sex"')
    compared = fairbench.compare(dataset="people.csv", method="bl", runs=1, epochs=1, **PEOPLE)
    saved = Path(compared.records[0]["model_file"])
    Path("model.onnx").symlink_to(saved)
    audit = fairbench.evaluate("model.json", **COLUMNS)
    repaired = fairbench.mitigate("model.json", **COLUMNS, require="acc>0")
    before = contents(".")
    for save, name in (
        (audit.save, "out/../model.json"),
        (repaired.save, "rows.csv"),
        (repaired.after.save, "model.json"),
        (repaired.save_model, "out/../model.json"),
        (fairbench.explain("model.json", **COLUMNS).write, "rows.csv"),
        (fairbench.inspect("people.toml").save, "people.toml"),
        (compared.save, "people.csv"),
        (fairbench.report("results").save, saved.with_suffix(".json")),
        (fairbench.load(saved).export, "model.onnx"),
    ):
        with pytest.raises(fairbench.InputError, match="this command reads"):
            save(name)
    assert contents(".") == before
    # What another call has read is no input of this one.
    fairbench.evaluate(repaired.save_model("new.json"), **COLUMNS)
    assert repaired.save_model("new.json") == Path("new.json")


@pytest.mark.parametrize(
    "mistake",
    ["--junit j.xml --groups g.xlsx", "--junit=j.xml --gtae x", "--junti j.xml", "--junit j.xml --summary j.xml"],
)
def test_a_mistake_leaves_no_earlier_pass(cli, passed, mistake):
    assert cli(*AUDIT.split(), *mistake.split()).code == 2
    assert failures() == 1


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupt_or_a_full_disk_leaves_no_earlier_pass(cli, passed, monkeypatch, stop):
    def stopped(descriptor):
        raise stop

    monkeypatch.setattr(os, "fsync", stopped)
    assert cli(*AUDIT.split(), "--junit", "j.xml").code != 0
    assert failures() == 1


def test_a_kill_during_the_first_import_leaves_no_earlier_pass(passed):
    assert process(sys.executable, "-c", STOPPED_IN_AN_IMPORT, *AUDIT.split(), "--junit", "j.xml").returncode == 9
    assert failures() == 1


def test_a_command_that_stops_leaves_another_programs_file_alone(cli):
    Path("j.xml").write_text(theirs := '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="pytest" />')
    assert cli(*AUDIT.split(), "--junit", "j.xml", "--gtae").code == 2
    assert Path("j.xml").read_text() == theirs


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (f"{AUDIT} --results rows.csv/results", "--results"),
        (f"{REPAIR} --results rows.csv", "--results"),
        (f"{REPAIR} --report r.docx", "End it in one of"),
        (f"{REPAIR} --report .", "a file's name"),
        (f"{AUDIT} --to {'long' * 100}.md", "Cannot write"),
        ("predict model.json --dataset rows.csv --to p.xlsx", "End the name in .csv"),
        ("predict model.json --dataset rows.csv --to rows.csv/p.csv", "Cannot write"),
        (f"augment {TABLE} --to a.parquet", "End the name in .csv"),
        (f"compare {TABLE} --save-entries e.json", "end the name in"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_output_is_refused_before_the_table_is_read(cli, line, remedy):
    Path("rows.csv").write_bytes(b"%PDF-")
    result = cli(*line.split())
    refused(result, remedy)
    assert "--format" not in result.err
