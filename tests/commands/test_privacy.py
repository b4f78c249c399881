"""Values planted in one person's row must reach no file that is passed around."""

from pathlib import Path

import joblib
import numpy as np
import pytest
from examples import people
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench

WILD, RARE, NAME = "918273645", "Zanzibar", "Quentin"
TABLE = {"label": "decision", "favorable": "approved", "sensitive": "sex"}


def fitted(rows):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["region", "sex"]), ("passthrough", ["income", "debt"]))
    return make_pipeline(columns, LogisticRegression()).fit(rows.drop(columns="decision"), rows.decision)


def canaries(content):
    return [each for each in (WILD, "9.18273", "918,273", RARE, NAME) if each.encode() in content]


@pytest.mark.parametrize("column", ["income", "age"])
def test_no_report_summary_or_record_quotes_a_cell(cli, column):
    rows = people()
    joblib.dump(fitted(rows), "old.joblib")
    rows.loc[3, column], rows.loc[5, "region"] = int(WILD), RARE
    rows.to_csv("people.csv", index=False)
    rows[:40].assign(region=f"{RARE} Town").to_csv("test.csv", index=False)
    table = "--dataset people.csv --label decision --sensitive sex,age --results out/results"
    for number, line in enumerate(
        (
            "evaluate old.joblib --trust --gate con>0 --groups out/groups.csv --to out/audit.html",
            "mitigate old.joblib --trust --require acc>0 --report out/repair.md",
            "compare --method bl --runs 1 --epochs 1 --test-data test.csv --gate bl.acc>0 --to out/compared.json",
        )
    ):
        result = cli(*f"{line} {table} --junit out/{number}.xml --summary out/summary.md".split())
        assert result.code == 0 and not canaries(result.out.encode())
        assert WILD in result.err and RARE in result.err
    written = [path for path in Path("out").rglob("*.*") if path.suffix != ".safetensors"]
    assert len(written) > 10 and not {path: found for path in written if (found := canaries(path.read_bytes()))}
    assert "1 wild value" in Path("out/audit.html").read_text()


def test_a_command_that_stops_at_a_cell_does_not_quote_it_in_junit(cli):
    people().to_csv("people.csv", index=False)
    line = "evaluate --predictions decision --dataset people.csv --sensitive sex --weights income --junit j.xml"
    assert cli(*line.split()).code == 0
    Path("people.csv").write_text(Path("people.csv").read_text() + f"{NAME},1,north,Male,30,approved\n")
    assert NAME in cli(*line.split()).err
    assert not canaries(Path("j.xml").read_bytes())


@pytest.mark.parametrize("kind", ["str", "category"])
@pytest.mark.parametrize("require", ["impact_ratio >= 0.95", "fta >= 1"])
def test_a_repaired_wrapper_holds_no_rare_value(kind, require):
    rows = people(2_000, bias=0.5).assign(name="someone", town="here", savings=0.0)
    # Men live in the north more often, so that the correction reads the region.
    rows.loc[(rows.sex == "Male") & (rows.index % 2 == 0), "region"] = "north"
    old = fitted(rows)
    rows["name"] = [f"{NAME} {number}" for number in rows.index]
    rows["savings"] = np.arange(2_000.0)
    for column in ("region", "town"):
        rows.loc[::20, column] = [f"{RARE} {number}" for number in rows.index[::20]]
    rows = rows.astype(dict.fromkeys(["name", "town", "region"], kind))
    result = fairbench.mitigate(old, dataset=rows, **TABLE, require=require)
    joblib.dump(result.nearest, "new.joblib")
    assert not canaries(Path("new.joblib").read_bytes())
    new = joblib.load("new.joblib")
    assert ("region" in new.correction.coding.categories) or require == "fta >= 1"
    assert (new.predict(rows) == old.predict(rows)).mean() > 0.7
    assert all(900 < fixed.savings.item() < 1_100 for fixed, _ in new.correction.stand_ins)
