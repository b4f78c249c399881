"""`fairbench explain` on trained models."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from examples import people
from rich.cells import cell_len

import fairbench

HOSTILE = "<b>[red]\x1b[2J"
TRAINING = {"epochs": 40, "batch_size": 64, "learning_rate": 0.01, "hidden": "8,4", "weight_decay": 0.0}


def train(folder, table, method="bl", **keywords):
    keywords = {"label": "decision", "favorable": "approved", **TRAINING, **keywords}
    (record,) = fairbench.train(method=method, dataset=table, results=folder / "results", **keywords)
    return record["model_file"]


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    """A table with bias planted against one region and none by sex or age, and two models of it."""
    folder, table = tmp_path_factory.mktemp("loans"), people(1000, bias=0)
    table["region"] = np.random.default_rng(1).choice(["north", HOSTILE, "west"], len(table))
    table.loc[(table.region == HOSTILE) & (table.income < 65), "decision"] = "refused"
    table.to_csv(path := folder / "loans.csv", index=False)
    return path, *(train(folder, path, method, sensitive="sex,age,region") for method in ("bl", "unaware"))


def assert_predict_agrees(cli, model, path):
    result = cli("predict", model, "--dataset", path)
    assert result.code == 0, result.err
    table = pd.read_csv(io.StringIO(result.out))
    assert len(table) > 10
    assert (table.prediction == table.changed_decision).all() and (table.prediction != table.model_decision).all()
    return table


def test_planted_bias_is_named_and_matches_evaluate(loans):
    explanation = fairbench.explain(loans[1])
    diagnosis = explanation.diagnosis
    assert "Alone, region changes the most" in explanation.verdict
    assert f"By region, “{HOSTILE}” loses most" in explanation.verdict
    assert explanation.record["audit"]["counts"].items() <= diagnosis["counts"].items()
    alone = fairbench.evaluate(loans[1], sensitive="region")
    assert alone["audit"]["counts"].items() <= diagnosis["attributes"][0]["counts"].items()


@pytest.mark.parametrize("flags", [(), ("--dataset", "FILE", "--continuous", "age")])
def test_an_unaware_model_has_nothing_to_find(cli, loans, flags, tmp_path):
    flags = [loans[0] if flag == "FILE" else flag for flag in flags]
    result = cli("explain", loans[2], *flags, "--to", "none.csv")
    assert result.code == 0 and "No bias found" not in result.out and "Row " not in result.out
    assert "an FTA of 1 is guaranteed" in " ".join(result.out.split())
    assert len(pd.read_csv(tmp_path / "none.csv")) == 0


@pytest.mark.parametrize("sensitive", ["sex,age,region", "income,debt,sex", "debt"])
def test_predict_confirms_every_counterexample(cli, loans, sensitive):
    path, model, _ = loans
    result = cli("explain", model, "--sensitive", sensitive, "--to", "flips.csv")
    assert result.code == 0, result.err
    table = assert_predict_agrees(cli, model, "flips.csv")
    own = pd.read_csv(path).iloc[table.row - 1].reset_index(drop=True)
    for name in own:
        assert (table.get(f"original_{name}", table[name]) == own[name]).all()
    assert (fairbench.load(model).predict(own) == table.model_decision).all()
    assert table.debt.astype(str).str.len().median() <= 5


def test_proofs_for_one_attribute_match_evaluate(loans):
    diagnosis = fairbench.explain(loans[1], sensitive="debt,sex").diagnosis
    debt = next(each for each in diagnosis["attributes"] if each["attribute"] == "debt")
    assert diagnosis["kind"] == "bounded" and debt["fair"] > 0
    assert fairbench.evaluate(loans[1], sensitive="debt")["audit"]["counts"].items() <= debt["counts"].items()


def test_local_spellings_dates_and_gaps_survive_the_round_trip(cli, tmp_path):
    table = people(400).assign(born=lambda each: pd.Timestamp("1960-01-01") + pd.to_timedelta(each.debt * 400, "D"))
    table = table.drop(columns="debt").assign(born=table.born.dt.strftime("%d.%m.%Y"))
    table.loc[::9, "income"], table.loc[::7, "sex"] = np.nan, None
    table.to_csv(path := tmp_path / "local.csv", sep=";", decimal=",", index=False)
    model = train(tmp_path, path, sensitive="sex,born", keep="born")
    assert cli("explain", model, "--to", "flips.csv").code == 0
    assert (
        assert_predict_agrees(cli, model, "flips.csv")
        .change.str.contains(r"born were \d{4}-\d\d-\d\d instead of")
        .any()
    )


def test_a_data_frame_comes_back_typed(loans):
    table = pd.read_csv(loans[0]).iloc[300:500].set_axis([f"id{n}" for n in range(200)])
    found = fairbench.explain(loans[1], table).counterexamples
    assert found.age.dtype.kind == "i" and list(found.income) == list(table.income.iloc[found.row - 1])
    assert (fairbench.load(loans[1]).predict(found) == found.changed_decision).all()


def test_every_format_keeps_text_inert(cli, loans, tmp_path):
    result = cli("explain", loans[1], "--limit", 3, "--to", "report.html")
    assert "\x1b" not in result.out and "<b>[red]\\x1b[2J" in result.out
    assert max(map(cell_len, result.out.splitlines())) <= 80 and result.out.count("\nRow ") == 3
    diagnosis = json.loads(cli("explain", loans[1], "--json").out)
    page = (tmp_path / "report.html").read_text()
    assert "<b>[red]" not in page and "&lt;b&gt;[red]" in page and "<script" not in page
    assert page.count("<li>Row ") == diagnosis["biased"] == len(diagnosis["flips"]) and "Fisher" in page
    assert "<b>" not in cli("explain", loans[1], "--format", "markdown").out
    assert len(pd.read_csv(io.StringIO(cli("explain", loans[1], "--format", "csv").out))) == diagnosis["biased"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--linked",), "[[links]]"), (("--format", "png"), "cannot be written as png"), (("--to", "FILE"), "reads")],
)
def test_bad_usage_is_refused(cli, loans, flags, message):
    result = cli("explain", loans[1], *(loans[0] if flag == "FILE" else flag for flag in flags))
    assert result.code == 2 and message in result.err


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from fairbench.cli.main import run; run(['explain', '--help']); "
        "sys.exit(bool({'torch', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_an_outside_model_is_explained_in_its_own_values():
    def rule(table):
        return np.where(table.income + 8 * (table.sex == "Male") > 55, "approved", "refused")

    table = people()
    found = fairbench.explain(rule, table, label="decision", favorable="approved", sensitive="sex,age")
    assert "By sex, “Female” loses most" in found.verdict
    assert list(found.counterexamples.row - 1) == list(table.index[(table.income > 47) & (table.income <= 55)])
    assert set(found.counterexamples.change.str.replace(r"^Row \d+ ", "", regex=True)) == {
        "is not selected, but would be if sex were Male instead of Female.",
        "is selected, but would not be if sex were Female instead of Male.",
    }
    assert found.verdict.startswith("Changing only") and "Fisher" not in str(found)
