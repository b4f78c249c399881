"""Inputs that would give a confident answer to the wrong question."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import PEOPLE, people

import fairbench
from fairbench.data.labels import find_favorable
from fairbench.reporting.render import View, render
from fairbench.results.records import complete


def markdown_of(record):
    return render([complete(record)], "markdown", View(groups=True))


def warnings_of(record):
    return " ".join(record["warnings"])


@pytest.mark.parametrize("scores", [np.linspace(0, 1, 300).round(1), np.arange(300) % 50])
def test_scores_are_not_taken_for_decisions(scores):
    with pytest.raises(fairbench.InputError, match=r"scores.*threshold"):
        fairbench.evaluate(dataset=people().assign(p=scores), predictions="p", sensitive="sex")


def test_decisions_and_labels_in_different_codes_are_refused():
    table = pd.DataFrame({"s": list("aabb"), "p": [0, 1, 0, 1], "y": [1, 2, 1, 2]})
    with pytest.raises(fairbench.InputError, match="same values"):
        fairbench.evaluate(dataset=table, predictions="p", label="y", sensitive="s")


def test_the_label_as_the_decisions_has_no_accuracy():
    metrics = fairbench.evaluate(dataset=people(), predictions="decision", **PEOPLE)["metrics"]
    assert metrics["acc"] is None and metrics["positive_rate"] == (people().decision == "approved").mean()


def test_no_four_fifths_claim_is_made_without_a_favorable_class():
    table = pd.DataFrame({"s": list("ab") * 60, "p": ["hired", "left", "rejected", "hired"] * 30})
    text = markdown_of(fairbench.evaluate(dataset=table, predictions="p", sensitive="s"))
    assert "which outcome is the good one" in text and "is selected at a rate" not in text


def test_a_model_that_knows_other_spellings_gets_no_silent_all_clear():
    def model(rows):
        return np.where(rows.income + 20 * (rows.sex == "Male") > 60, "approved", "refused")

    shouted = people().assign(sex=lambda rows: rows.sex.str.upper())
    assert "values (FEMALE, MALE)" in warnings_of(fairbench.evaluate(model, shouted, **PEOPLE))
    assert "no value moves" not in warnings_of(fairbench.evaluate(model, people(), **PEOPLE, drop="age"))


def test_swapped_classes_open_the_verdict():
    record = fairbench.evaluate(lambda rows: rows.income > 50, people(), **PEOPLE)
    assert "probably swapped" in markdown_of(record)


def test_one_hot_attributes_outliers_and_typos_are_warned_of():
    table = pd.get_dummies(people(), columns=["region"])
    table.loc[0, ["age", "decision"]] = 999, "aproved"
    (record,) = fairbench.train("bl", table, label="decision", sensitive=["region_north", "age"], epochs=1)
    assert all(
        words in warnings_of(record)
        for words in ("'region_south'", "one-hot", "Most of the range of 'age'", "'aproved'")
    )
    assert fairbench.train("bl", people(600), **PEOPLE | {"sensitive": "sex"}, epochs=1)[0]["warnings"] == []


def test_a_column_name_may_hold_a_comma(cli):
    people().rename(columns={"region": "Region, given"}).to_csv("t.csv", index=False)
    flags = "--dataset", "t.csv", "--label", "decision", "--sensitive", "sex,Region, given", "--epochs", 1, "--json"
    (record,) = cli("train", "--method", "bl", *flags).records
    assert record["sensitive"] == ["Region, given", "sex"]
    assert cli("report", "--sensitive", "sex", "--sensitive", "Region, given").code == 0
    unread = cli("evaluate", record["model_file"], "--sensitive", "decision")
    assert unread.code == 2 and "both the label" in unread.err


@pytest.mark.parametrize(("classes", "position"), [(("Ja", "Nein"), 0), (("offer", "rejected"), 0), (("no", "yes"), 1)])
def test_the_assumed_favorable_class(classes, position):
    assert find_favorable(None, classes)[0] == position


def test_training_on_all_keeps_the_test_rows_and_cannot_search(cli):
    people().to_csv("t.csv", index=False)
    usual, whole = (fairbench.train("bl", "t.csv", **PEOPLE, epochs=2, train_on_all=each)[0] for each in (None, True))
    assert whole["rows"] == {"train": 240, "validation": 0, "test": 60} and whole["key"] != usual["key"]
    assert [group["rows"] for group in whole["groups"][1]["groups"]] == [
        group["rows"] for group in usual["groups"][1]["groups"]
    ]
    assert fairbench.evaluate(whole["model_file"])["metrics"] == whole["metrics"]
    Path("r.toml").write_text('datasets = ["german"]\nmethods = ["sf"]\n[search.sf]\nlipschitz = [1, 2]\n')
    refused = cli("compare", "r.toml", "--train-on-all")
    assert refused.code == 2 and "validation rows" in refused.err
