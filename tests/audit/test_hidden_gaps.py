"""Gates that a true figure would pass, while it answers another question than the user's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from audit.test_group_rules import GATE, decided
from audit.test_outcomes_as_they_are import lender

import fairbench

# The 1s are at 0.9 of each other, and the 0s at 10% against 19%.
ONES = {"F": (900, 1000), "M": (810, 1000)}


def verdict(table, gate=GATE, **keywords):
    return fairbench.evaluate(dataset=table, gates=gate, **keywords).verdicts[0]


@pytest.mark.parametrize("name", ["default", "default payment next month", "IsFraud", "loan_rejected", "not_hired"])
def test_a_guess_that_the_columns_name_contradicts_passes_no_gate(name):
    table = decided(ONES).rename(columns={"p": name})
    found = verdict(table, predictions=name, sensitive="group")
    assert found.outcome == "INCONCLUSIVE" and "0.5263" in found.detail and "--favorable" in found.detail
    outcomes = [verdict(table, predictions=name, sensitive="group", favorable=each).outcome for each in (0, 1)]
    assert outcomes == ["FAIL", "PASS"]


def test_a_model_of_default_is_judged_the_same_way_and_its_report_says_so():
    table = decided(ONES).assign(default=lambda rows: rows.p.where(rows.index % 7 > 0, 1 - rows.p))
    result = fairbench.evaluate(lambda rows: rows.p, table, label="default", sensitive="group", gates=GATE)
    assert result.verdicts[0].outcome == "INCONCLUSIVE"
    assert "may really be 0.53" in " ".join(result.report().split())


def test_a_guess_under_a_name_that_says_nothing_passes_no_gate_either():
    found = verdict(decided(ONES), predictions="p", sensitive="group")
    assert found.inconclusive and "0.5263" in found.detail
    assert not verdict(decided(ONES).rename(columns={"p": "hired"}), predictions="hired", sensitive="group").caveats


@pytest.mark.parametrize("gate", ["eod <= 0.01", "avod <= 0.01", "eod[group] <= 0.01"])
def test_error_rates_are_undefined_where_only_the_approved_have_outcomes(gate):
    result = fairbench.evaluate(lambda rows: rows.x, lender(), label="y", sensitive="group", gates=gate)
    assert not result.passed and "nobody who was not selected has an outcome" in result.verdicts[0].detail
    assert result["metrics"]["eod"] is None and "eod" not in result["intervals"]


def test_error_rates_that_rest_on_a_few_of_the_refused_pass_no_gate():
    table = lender(5)
    table.loc[table.index[table.x == 0][::25], "y"] = 0
    found = verdict(table, "eod <= 0.01", predictions="x", label="y", sensitive="group")
    assert found.inconclusive and "Only 4% of those who were not selected" in found.detail


def test_a_group_with_no_outcomes_is_not_left_out_of_a_gate_on_error_rates():
    table = decided({"A": (50, 100), "B": (50, 100), "C": (10, 100)})
    table["y"] = np.where(table.group == "C", np.nan, table.index % 2)
    found = verdict(table, "eod <= 0.1", predictions="p", label="y", sensitive="group")
    assert found.outcome == "FAIL" and "no row of 'C' has an outcome" in found.detail


def ages(oldest):
    """100 people of each age to 61, of whom 60 are approved; and 6 of each from 62 to 85."""
    return decided({age: (60, 100) if age < 62 else (oldest[age % 2], 6) for age in range(22, 86)}, "age")


def test_quartiles_do_not_hide_the_oldest():
    found = verdict(ages((2, 2)), predictions="p", sensitive="age", favorable=1)
    assert found.outcome == "FAIL" and "62 or more" in found.detail
    assert verdict(ages((3, 4)), predictions="p", sensitive="age", favorable=1).passed


@pytest.mark.parametrize(("name", "outcome"), [("age", "FAIL"), ("tenure", "INCONCLUSIVE")])
def test_nor_do_they_against_an_older_model(name, outcome):
    """Those of 62 or more are a group in their own right. The top of another amount is a doubt."""
    table = ages((2, 2)).assign(old=ages((3, 4)).p).rename(columns={"age": name})
    result = fairbench.evaluate(
        lambda rows: rows.p, table, sensitive=name, favorable=1, baseline=lambda rows: rows.old, tolerance=0.1
    )
    assert [each.outcome for each in result.verdicts if "impact" in each.name.lower()] == [outcome]


def test_a_failing_intersection_stands_beside_a_pass():
    table = decided({"F A": (60, 100), "F B": (30, 100), "M A": (30, 100), "M B": (60, 100)})
    table = pd.concat([table.group.str.split(expand=True).set_axis(["sex", "race"], axis=1), table.p], axis=1)
    found = verdict(table, predictions="p", sensitive="sex,race", favorable=1)
    assert found.passed and any("impact_ratio[sex, race] is 0.500" in each for each in found.caveats)


def test_a_group_under_a_stated_minimum_is_not_said_to_meet_the_rule():
    table = decided({"A": (50, 100), "B": (50, 100), "C": (0, 3)})
    record = fairbench.evaluate(dataset=table, predictions="p", sensitive="group", min_group=10)
    assert [each["below_four_fifths"] for each in record["groups"][0]["groups"]] == [False, False, None]


def test_a_command_that_stops_leaves_no_passing_junit_file(cli):
    decided(ONES).to_csv("made.csv", index=False)
    flags = "--predictions", "p", "--favorable", 1, "--sensitive", "group", "--gate", GATE, "--junit"
    assert cli("evaluate", "--dataset", "made.csv", *flags, "gate.xml").code == 0
    assert cli("evaluate", "--dataset", "gone.csv", *flags, "gate.xml").code == 2
    assert 'failures="1"' in Path("gate.xml").read_text()
    before = Path("made.csv").read_bytes()
    assert cli("evaluate", "--dataset", "made.csv", *flags, "made.csv").code == 2
    assert Path("made.csv").read_bytes() == before
