"""Labels as people really have them: missing, several of them good, misspelt, or not classes at all."""

import numpy as np
import pandas as pd
import pytest
from examples import PEOPLE, people

import fairbench
from fairbench.results.collapse import nearly_constant
from fairbench.results.records import complete


def lender(copies=1):
    """80% of A and 20% of B were approved, and only those have an outcome."""
    rows = [("A", 0, None)] * 20 + [("A", 1, 0)] * 12 + [("A", 1, 1)] * 68
    rows += [("B", 0, None)] * 80 + [("B", 1, 0)] * 7 + [("B", 1, 1)] * 13
    return pd.DataFrame(rows * copies, columns=["group", "x", "y"])


def test_refused_applicants_count_wherever_no_label_is_needed():
    record = fairbench.evaluate(lambda rows: rows.x, lender(), label="y", sensitive="group")
    metrics = record["metrics"]
    assert (metrics["impact_ratio"], metrics["positive_rate"], metrics["acc"]) == (0.25, 0.5, 0.81)
    assert record["rows"]["unlabelled"] == 100 and any("confusion matrix" in each for each in record["warnings"])


def test_fta_sees_bias_among_unlabelled_rows_and_the_matrix_does_not():
    def model(rows):
        return ((rows.x == 1) | (rows.group == "A")).astype(int)

    explanation = fairbench.explain(model, lender(), label="y", sensitive="group")
    metrics = explanation.record["metrics"]
    assert (metrics["fta"], metrics["tfr"], metrics["ffr"], metrics["fair_recall"]) == (0.5, 0.81, 0.19, 0.81)
    assert (metrics["spd_iv"], metrics["eod_iv"]) == (0.5, 0)
    assert (explanation.diagnosis["biased"], explanation.diagnosis["rows"]) == (100, 200)
    assert sum(explanation.diagnosis["counts"].values()) == 100


def test_a_model_is_audited_with_no_label_at_all():
    table = lender().drop(columns="y")
    explanation = fairbench.explain(lambda rows: ((rows.x == 1) | (rows.group == "A")) * 1, table, sensitive="group")
    record = explanation.record
    assert [record["metrics"][name] for name in ("impact_ratio", "fta", "acc", "tfr")] == [0.2, 0.5, None, None]
    assert "--label" in record["undefined"]["tfr"]
    assert all("100" in explanation.render(each) for each in ("terminal", "markdown", "html"))


@pytest.mark.parametrize(("outcomes", "accuracy"), [({0: None, 1: None}, None), ({0: 1}, 1)])
def test_a_label_that_is_empty_or_has_one_class_so_far(outcomes, accuracy):
    table = lender().assign(y=lambda rows: rows.y.replace(outcomes).astype(float))
    metrics = fairbench.evaluate(lambda rows: rows.x, table, label="y", sensitive="group")["metrics"]
    assert (metrics["impact_ratio"], metrics["acc"]) == (0.25, accuracy)


def test_an_own_model_meets_every_row_of_another_table_and_its_new_groups():
    (trained,) = fairbench.train("bl", people(), **PEOPLE, epochs=5)
    model, other = fairbench.load(trained["model_file"]), people(400, seed=1)
    other.loc[:59, "sex"] = "Nonbinary"
    rates = pd.Series(model.predict(other) == "approved").groupby(other.sex).mean()
    for table in (other.drop(columns="decision"), other.assign(decision=other.decision.where(other.income > 50))):
        groups = fairbench.evaluate(model, table)["groups"][0]["groups"]
        assert {group["values"][0]: group["rate"] for group in groups} == pytest.approx(rates.to_dict())


def test_a_trained_models_record_counts_a_fifth_of_the_unlabelled_rows():
    table = people(1500, bias=0)
    table.loc[table.sex == "Female", "income"] -= 25
    table["decision"] = np.where(table.income > 45, "approved", "refused")
    partial = table.assign(decision=table.decision.where((table.income > 45) | (table.sex == "Male")))
    keywords = PEOPLE | {"sensitive": "sex", "epochs": 30}
    (record,) = fairbench.train("unaware", partial, **keywords)
    (dropped,) = fairbench.train("unaware", partial.dropna(), **keywords)
    assert record["key"][:12] == dropped["key"][:12] and record["context"] != dropped["context"]
    assert record["metrics"]["acc"] == dropped["metrics"]["acc"]
    assert record["metrics"]["impact_ratio"] < 0.35 < 0.55 < dropped["metrics"]["impact_ratio"]
    assert sum(group["rows"] for group in record["groups"][0]["groups"]) == pytest.approx(300, abs=2)


def test_several_favorable_values_count_together(cli):
    stages = ["hire"] * 10 + ["shortlist"] * 30 + ["reject"] * 10 + ["hire"] * 10 + ["shortlist"] * 5 + ["reject"] * 35
    table = pd.DataFrame({"s": ["A"] * 50 + ["B"] * 50, "p": stages})
    table.assign(y="hire").to_csv("made.csv", index=False)
    flags = ["evaluate", "--predictions", "p", "--dataset", "made.csv", "--sensitive", "s", "--label", "y", "--json"]
    (record,) = cli(*flags, "--favorable", "shortlist", "--favorable", "hire").records
    assert [record["metrics"][name] for name in ("spd", "eod", "positive_rate")] == pytest.approx([0.5, 0.5, 0.55])
    assert (record["favorable"], record["favorable_classes"]) == ("hire or shortlist", ["hire", "shortlist"])
    with pytest.raises(fairbench.InputError, match="every class"):
        fairbench.evaluate(dataset=table, predictions="p", sensitive="s", favorable=["hire", "shortlist", "reject"])


def test_giving_everyone_one_of_the_good_outcomes_is_collapsed():
    table = pd.DataFrame({"s": list("AB" * 30), "p": ["hire", "shortlist"] * 30, "y": ["hire", "shortlist", "no"] * 20})
    keywords = {"predictions": "p", "sensitive": "s", "label": "y"}
    assert fairbench.evaluate(dataset=table, favorable=["hire", "shortlist"], **keywords)["collapsed"]


def test_a_stored_model_keeps_several_favorable_values():
    table = people()
    table.loc[(table.decision == "approved") & (table.debt > 8), "decision"] = "referred"
    table.to_csv("people.csv", index=False)
    (record,) = fairbench.train("bl", "people.csv", **PEOPLE | {"favorable": ["approved", "referred"]}, epochs=20)
    assert fairbench.evaluate(record["model_file"])["metrics"] == record["metrics"]
    explanation = fairbench.explain(record["model_file"], table)
    selected = (fairbench.load(record["model_file"]).predict(table) != "refused").mean()
    assert explanation.record["metrics"]["positive_rate"] == pytest.approx(selected)
    assert explanation.diagnosis["favorable"] == "approved or referred"


def test_test_data_is_matched_with_the_training_classes_or_refused():
    test = people(100, seed=1)
    keywords = PEOPLE | {"epochs": 3}
    (plain,) = fairbench.train("bl", people(), test_data=test, **keywords)
    (dotted,) = fairbench.train("bl", people(), test_data=test.assign(decision=test.decision + "."), **keywords)
    assert dotted["classes"] == ["approved", "refused"] and dotted["metrics"] == plain["metrics"]
    with pytest.raises(fairbench.InputError, match="cannot be matched"):
        fairbench.train("bl", people(), test_data=test.replace("refused", "declined"), **keywords)
    (record,) = fairbench.train("bl", people(), test_data=test.assign(sex=test.sex.str[0]), **keywords)
    assert any("training data lacks" in each for each in record["warnings"])


@pytest.mark.parametrize("scores", [np.arange(100) % 10 + 1, np.linspace(0, 1, 100), np.arange(100) * 7])
@pytest.mark.parametrize("label", ["y", None])
def test_scores_are_not_taken_for_decisions(scores, label):
    table = pd.DataFrame({"s": ["A", "B"] * 50, "y": np.arange(100) // 50, "p": scores})
    with pytest.raises(fairbench.InputError, match="--scores"):
        fairbench.evaluate(dataset=table, predictions="p", sensitive="s", label=label)


def test_a_measurement_as_the_label_asks_for_a_cut_off():
    table = people().assign(decision=np.arange(300) % 60 / 100)
    (record,) = fairbench.train("bl", table, label="decision", sensitive="sex", epochs=1)
    assert any("cut-off" in each for each in record["warnings"])


def test_one_wild_value_is_named_and_a_long_tail_is_not(caplog):
    table = people().assign(savings=np.random.default_rng(0).lognormal(5, 1.5, 300).round() * (np.arange(300) % 3 == 0))
    table.loc[3, "income"] = 999999999
    (record,) = fairbench.train("bl", table, **PEOPLE, epochs=1)
    (warning,) = (each for each in record["warnings"] if "wild value" in each)
    assert warning.startswith("Column 'income' holds 1 wild value.")
    assert "Row 4 of column 'income' holds 999999999," in caplog.text


@pytest.mark.parametrize(
    ("others", "majority", "balanced", "collapsed"),
    [(0.03, 0.7, 0.52, True), (0.06, 0.7, 0.59, False), (0.25, 0.7, 0.5, False), (0.02, 0.97, 0.54, False)],
)
def test_nearly_constant_and_useless_is_collapsed(others, majority, balanced, collapsed):
    assert nearly_constant(others, majority, balanced, 2) is collapsed
    stored = {"method": "bl", "dataset": "d", "model": "m", "seed": 0, "sensitive": [], "classes": ["bad", "good"]}
    stored |= {"metrics": {"positive_rate": 1 - others, "balanced_acc": balanced}, "majority_rate": majority}
    assert complete(stored).collapsed is collapsed


def test_a_model_that_approves_nearly_everyone_is_flagged():
    table = pd.DataFrame({"s": ["A", "B"] * 500, "y": np.arange(1000) >= 300, "p": True})
    table.loc[[*range(18), *range(300, 312)], "p"] = False
    assert fairbench.evaluate(dataset=table, predictions="p", sensitive="s", label="y")["collapsed"]
