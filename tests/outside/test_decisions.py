"""`evaluate --predictions`, on tables small enough to work out by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairbench

COMMAND = ["evaluate", "--predictions", "p", "--dataset", "made.csv"]


@pytest.fixture
def score(cli):
    def call(*flags, sensitive="s", **columns):
        pd.DataFrame({name: list(cells) for name, cells in columns.items()}).to_csv("made.csv", index=False)
        label = ["--label", "y"] if "y" in columns else []
        return cli(*COMMAND, "--sensitive", sensitive, *label, *flags, "--json").records[0]

    return call


def groups(record, key):
    return {"+".join(group["values"]): group[key] for group in record["groups"][0]["groups"]}


def test_parity_over_classes(score):
    assert score(s="AAAABBBB", p="01220112")["groups"][0]["spd_by_class"] == {"0": 0, "1": 0.25, "2": 0.25}


def test_signs_do_not_cancel(score):
    assert score(s="AABB", y="1010", p="1001")["metrics"]["avod"] == 1


def test_a_group_with_no_positives_fails_a_gate(score, cli):
    record = score(s="AABB", y="1000", p="1000")
    assert record["metrics"]["eod"] is None and any("EOD" in each for each in record["warnings"])
    assert cli(*COMMAND, "--sensitive", "s", "--label", "y", "--gate", "eod <= 1").code == 1


@pytest.mark.parametrize("label", [{}, {"y": "1010"}, {"y": "0000"}])
def test_nobody_selected(score, label):
    record = score(s="AABB", p="0000", **label)
    assert (record["metrics"]["spd"], record["metrics"]["impact_ratio"], record["collapsed"]) == (0, None, True)
    assert record["metrics"]["positive_rate"] == 0


def test_a_missing_group_is_counted_as_unknown(score):
    record = score(s=["a", "a", "b", "b", None], p="10101")
    assert groups(record, "rows") == {"a": 2, "b": 2} and record["groups"][0]["unknown"] == 1


@pytest.mark.parametrize(("favorable", "ratios"), [(1, {"A": 1, "B": 1 / 3}), (0, {"A": 1 / 3, "B": 1})])
def test_the_favorable_class_decides_who_is_lower(score, favorable, ratios):
    assert groups(score("--favorable", favorable, s="AAAABBBB", p="11101000"), "impact_ratio") == ratios


def test_exactly_four_fifths_is_not_flagged(score, cli):
    record = score(s="AAABBBBBB", p="110111110")
    assert record["metrics"]["impact_ratio"] == 0.8 and not any(groups(record, "below_four_fifths").values())
    flags = "--sensitive", "s", "--favorable", 1, "--margin", 1, "--gate"
    assert cli(*COMMAND, *flags, "impact_ratio >= 0.8").code == 0
    assert cli(*COMMAND, *flags, "impact_ratio >= 0.81").code == 1


def test_too_little_evidence(score):
    record = score(s="AABB", p="1100")
    assert record["metrics"]["spd"] == 1 and groups(record, "p_value")["B"] == pytest.approx(1 / 3)
    assert all(groups(record, "small").values())


def test_intersections(score):
    record = score(sensitive="sex,race", sex="FFMM", race="ABAB", p="0110")
    assert [table["spd"] for table in record["groups"]] == [0, 0, 1]
    table = pd.read_csv("made.csv")
    exclusive = lambda rows: (rows.sex == "M") ^ (rows.race == "B")  # noqa: E731
    assert fairbench.evaluate(exclusive, table, label="p", sensitive="sex,race")["metrics"]["fta"] == 0


def test_units_and_order_do_not_move_con(score):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: generator.integers(top, size=60) for name, top in {"x": 6, "z": 4, "s": 2, "p": 2}.items()}
    )
    moved = table.assign(x=table.x * 1000).sample(frac=1, random_state=0)
    assert score(**moved)["metrics"]["con"] == pytest.approx(score(**table)["metrics"]["con"])


def test_two_rows_and_no_label(score):
    metrics = score(s="AB", p=["hired", "rejected"])["metrics"]
    assert (metrics["spd"], metrics["impact_ratio"], metrics["acc"], metrics["fta"]) == (1, 0, None, None)


def test_rows_without_a_decision_or_a_label_are_counted(score):
    record = score(s="AAABBB", y=["yes", "no", None, "yes", "no", "no"], p=["Yes", "no", "yes", "no", "no", None])
    assert record["rows"] == {"test": 5, "undecided": 1, "unlabelled": 1} and record["metrics"]["acc"] == 0.75


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--predictions", "q", "--sensitive", "s"], "'q'"),
        (["--predictions", "p", "--sensitive", "p"], "both the audited column and"),
        (["--predictions", "p", "--sensitive", "s", "--label", "y"], "are not the values of the label"),
        (["--predictions", "p"], "--sensitive"),
    ],
)
def test_bad_usage_names_the_cause(cli, flags, cause):
    Path("made.csv").write_text("s,y,p\nA,good,1\nB,bad,0\n")
    result = cli("evaluate", "--dataset", "made.csv", *flags)
    assert result.code == 2 and cause in result.err


def test_the_terminal_and_the_page_show_each_group(cli, table):
    flags = ["--predictions", "decision", "--dataset", "people.csv", "--sensitive", "sex,region", "--to", "report.html"]
    result = cli("evaluate", *flags)
    rate = (table[table.sex == "Female"].decision == "approved").mean()
    for text in (result.out, Path("report.html").read_text()):
        assert "Female" in text and "north" in text and (f"{rate:.3f}" in text or f"{rate:.1%}" in text)
