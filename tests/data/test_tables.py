"""Tables as users bring them, through the command line."""

import csv
import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from commands.checks import refused, same_runs
from examples import people

from fairbench.data.loading import load_dataset
from fairbench.data.sources import open_source

TRAIN = ("train", "--method", "bl", "--epochs", 2, "--proof-budget", 20, "--json")
NAMED = ("--label", "decision", "--sensitive", "sex")


@pytest.fixture
def train(cli):
    def call(rows, *flags):
        rows.to_csv("table.csv", index=False)
        return cli(*TRAIN, "--dataset", "table.csv", *NAMED, *flags)

    return call


@pytest.mark.parametrize(
    ("name", "label", "sensitive", "rows"),
    [
        ("student_dropout.csv", "Target", "Gender,Age at enrollment", 4424),
        ("credit_default_two_headers.csv", "default payment next month", "SEX,AGE", 30000),
        ("turnover.csv", "event", "gender,age", 1129),
        ("Bank_Personal_Loan_Modelling.xlsx", "Personal Loan", "Age", 5000),
        ("law_dataset.arff", "pass_bar", "racetxt,male", 18692),
    ],
)
def test_messy_files_train_with_all_their_rows(cli, shared, name, label, sensitive, rows):
    flags = ("--dataset", shared / "data/messy" / name, "--label", label, "--sensitive", sensitive)
    (record,) = cli(*TRAIN, *flags).records
    assert sum(record["rows"].values()) == rows
    assert "unlabelled" not in record["rows"]
    assert set(record["left_out"]) <= {"ID"}


@pytest.mark.parametrize(
    ("name", "file", "rows"),
    [
        ("bank", "bank+marketing.zip", 45211),
        ("student", "student+performance.zip", 649),
        ("diabetes", "diabetes+130.zip", 101766),
    ],
)
def test_downloaded_datasets_train(cli, shared, name, file, rows):
    if name == "diabetes":  # the others are bundled
        refused(cli(*TRAIN, "--dataset", name), f"fairbench download {name}")
    assert cli("download", name, "--from", shared / "data" / file).code == 0
    (record,) = cli(*TRAIN, "--dataset", name).records
    assert sum(record["rows"].values()) == rows
    if name == "diabetes":
        loaded = load_dataset(open_source(name))
        split, patients = loaded.split(0), loaded.table.raw["patient_nbr"].to_numpy()
        assert split.sizes == record["rows"]
        assert sum(len(set(patients[part])) for part in (split.training, split.validation, split.test)) == 71518
        assert "patient_nbr" not in loaded.schema.names


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[:0], ["table.csv"]),
        (lambda rows: rows[:6], ["at least 10"]),
        (lambda rows: rows.assign(decision="approved"), ["only one class"]),
        (lambda rows: rows.assign(decision=None), ["'decision'"]),
        (lambda rows: rows.assign(decision=rows.income), ["100 classes"]),
        (lambda rows: rows.assign(sex="Male"), ["'sex' is constant"]),
        (lambda rows: rows.assign(sex=None), ["'sex'", "no values"]),
        (lambda rows: people(4400).assign(sex=[f"t{n % 1100}" for n in range(4400)]), ["1,100 categories", "--drop"]),
    ],
)
def test_an_unusable_table_names_the_cause(train, change, words):
    refused(train(change(people())), *words)


def test_an_empty_file_and_missing_flags(cli):
    Path("table.csv").touch()
    refused(cli(*TRAIN, "--dataset", "table.csv", *NAMED), "empty")
    people().to_csv("table.csv", index=False)
    refused(cli(*TRAIN, "--dataset", "table.csv"), "--label", "decision")
    refused(cli(*TRAIN, "--dataset", "table.csv", "--label", "decision"), "--sensitive", "sex")


def test_missing_features_are_imputed_and_missing_labels_counted(train):
    rows = people()
    rows.loc[:6, "decision"] = rows.loc[10:14, "debt"] = rows.loc[20:22, "sex"] = None
    result = train(rows)
    sizes = result.records[0]["rows"]
    assert (sizes.pop("unlabelled"), sum(sizes.values())) == (7, 293)
    assert result.err.count("7 of 300 rows have no label") == result.err.count("'debt' (5), 'sex' (3)") == 1


def test_identifiers_and_free_text_are_left_out_with_one_notice(train):
    plain = train(people())
    rows = people().assign(customer_id=range(300), remark=[f"spoke with client {n} about a loan" for n in range(300)])
    result = train(rows, "--runs", 2)
    same_runs(result.records[:1], plain.records)
    assert result.err.count("'customer_id' is left out") == result.err.count("'remark' is left out") == 1
    assert list(train(rows, "--keep", "customer_id").records[0]["left_out"]) == ["remark"]


def test_a_column_with_too_many_categories_is_left_out_with_a_notice(train):
    result = train(people(4400).assign(town=[f"t{n % 1100}" for n in range(4400)]))
    assert "1,100 categories" in result.records[0]["left_out"]["town"] and "'town' is left out" in result.err


def test_leaks_and_proxies_are_warned_of(train):
    rows = people(600)
    assert train(rows, "--favorable", "approved").err.count("Note:") == 0
    rows = rows.assign(paid=rows.decision == "approved", title=np.where(rows.sex == "Male", "Mr", "Ms"))
    result = train(rows, "--runs", 2)
    for column in ("'paid'", "'title'"):
        assert result.err.count(column) == 1
        assert any(column in warning for warning in result.records[1]["warnings"])
    assert "'paid'" not in train(rows, "--drop", "paid").err


def test_test_data_that_is_not_held_out_is_warned_of(train):
    assert "training table itself" in train(people(), "--test-data", "table.csv").err
    people(40, seed=1).assign(client=range(145, 185)).to_csv("held.csv", index=False)
    result = train(people().assign(client=np.arange(300) // 2), "--test-data", "held.csv", "--split-by", "client")
    assert "5 test rows share" in result.err


def test_a_description_from_inspect_trains_to_the_same_result(cli):
    rows = people().assign(id=range(300), branch=np.arange(300) % 4 * 10)
    Path("table.csv").write_text("Loans, 2024\n\n" + rows.to_csv(index=False, sep=";", decimal=","), "cp1252")
    flags = (*NAMED, "--categorical", "branch", "--drop", "region")
    shown = cli("inspect", "table.csv", *flags, "--to", "described/loans.toml")
    lines = {line.split()[0]: line.split()[1:3] for line in shown.out.splitlines() if line}
    assert (lines["rows:"], lines["separator:"]) == (["300"], ["semicolon"])
    assert (lines["income"], lines["branch"]) == (["number", "feature"], ["text", "feature"])
    assert [lines[name][1] for name in ("sex", "decision", "region", "id")] == ["sensitive", "label", "dropped", "left"]
    direct = cli(*TRAIN, "--dataset", "table.csv", *flags).records
    same_runs(cli(*TRAIN, "--dataset", "described/loans.toml", "--results", "other").records, direct)
    refused(cli("inspect", "table.csv", "--to", "loans.txt"), ".toml")


def test_hostile_names_stay_text(cli):
    attribute, formula = "[bold]<i>\x1b[31msex", "=1+1"
    rows = people().replace({"sex": {"Male": "@SUM(1)", "Female": "<script>\x1b[2J"}, "decision": {"refused": formula}})
    rows.rename(columns={"sex": attribute, "debt": "+debt"}).to_csv("table.csv", index=False)
    Path("odd.toml").write_text('name = "../../=[red]<b>\\u001b[0m"\nfile = "table.csv"\nlabel = "decision"')
    flags = ("--dataset", "odd.toml", "--sensitive", attribute)
    (record,) = cli(*TRAIN, *flags).records
    model = Path(record["model_file"])
    assert model.resolve().parents[3] == Path("results").resolve()

    compare = ("compare", *flags, "--method", "bl", "--runs", 1, "--epochs", 2)
    for result in (
        cli(*compare, "--gate", "bl.acc > 1", "--junit", "junit.xml", "--to", "report.html"),
        cli(*compare, "--dry-run"),
        cli("evaluate", model),
        cli("inspect", *flags[1:]),
        cli(*TRAIN, *flags, "--drop", "absent"),
    ):
        assert "\x1b" not in result.out + result.err
        assert "[bold]" in result.out + result.err
    ElementTree.parse("junit.xml")
    assert "<script>" not in Path("report.html").read_text()

    cli("augment", *flags, "--to", "augmented.csv")
    predicted = cli("predict", model, "--dataset", "table.csv").out
    for text in (Path("augmented.csv").read_text(), predicted, cli("report", "--format", "csv").out):
        assert text
        assert not [cell for row in csv.reader(io.StringIO(text)) for cell in row if cell.startswith(("=", "@", "+d"))]
    assert set(pd.read_csv(io.StringIO(predicted)).prediction) == {"approved", "'" + formula}
