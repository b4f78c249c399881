"""Who counts as a group, and which groups may set a figure."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairbench
from fairbench.reporting.formats.exports import group_frame, group_frames
from fairbench.results.records import complete

GATE = "impact_ratio >= 0.8"


def decided(counts, name="group"):
    """A table from each group's (selected, rows)."""
    rows = [(group, int(index < selected)) for group, (selected, total) in counts.items() for index in range(total)]
    return pd.DataFrame(rows, columns=[name, "p"])


def audit(counts, name="group", **keywords):
    return fairbench.evaluate(dataset=decided(counts, name), predictions="p", sensitive=name, favorable=1, **keywords)


def by_group(record, key):
    return {group["values"][0]: group[key] for group in record["groups"][0]["groups"]}


@pytest.fixture
def gate(cli):
    def call(counts, *flags, name="group", gate=GATE):
        decided(counts, name).to_csv("made.csv", index=False)
        return cli(
            "evaluate",
            "--predictions",
            "p",
            "--favorable",
            1,
            "--dataset",
            "made.csv",
            "--sensitive",
            name,
            "--gate",
            gate,
            *flags,
        )

    return call


TINY = {"A": (500, 1000), "B": (135, 300), "C": (2, 2)}


def test_a_tiny_group_is_shown_but_is_no_yardstick(gate):
    record = audit(TINY)
    assert record["metrics"]["impact_ratio"] == 0.9 and record["metrics"]["spd"] == pytest.approx(0.05)
    assert by_group(record, "impact_ratio") == {"A": 1, "B": 0.9, "C": 2}
    assert not any(by_group(record, "below_four_fifths").values())
    result = gate(TINY)
    assert result.code == 1 and "INCONCLUSIVE" in result.out and "--min-group" in result.out


@pytest.mark.parametrize(("small", "ratio"), [((0, 25), 0), ((25, 25), 0.45)])
def test_a_significant_small_group_counts_in_either_direction(small, ratio):
    assert audit(TINY | {"C": small})["metrics"]["impact_ratio"] == ratio


def test_holms_correction_is_over_the_small_groups():
    # 0 of 6 against half has p = 0.031: enough alone, but not as one of three.
    assert audit(TINY | {"C": (0, 6)})["metrics"]["impact_ratio"] == 0
    assert audit(TINY | {"C": (0, 6), "D": (3, 6), "E": (3, 6)})["metrics"]["impact_ratio"] == 0.9


def test_two_rows_do_not_set_eod():
    table = decided({"A": (60, 100), "B": (50, 100), "C": (0, 2)}).assign(y=1)
    table.loc[[0, 100], "y"] = 0
    record = fairbench.evaluate(dataset=table, predictions="p", sensitive="group", label="y")
    assert record["metrics"]["eod"] == pytest.approx(10 / 99)
    assert record["groups"][0]["doubts"][0]["figures"]["eod"] == pytest.approx(59 / 99)


@pytest.mark.parametrize("minimum", [26, "2%"])
def test_a_stated_minimum_excludes_outright_and_counts_who_is_left_out(gate, minimum):
    counts = TINY | {"C": (0, 25)}
    record = audit(counts, min_group=minimum)
    assert record["metrics"]["impact_ratio"] == 0.9 and record["groups"][0]["left_out"] == 25
    assert (by_group(record, "rate")["C"], by_group(record, "impact_ratio")["C"]) == (0, None)
    assert record["context"] != audit(counts)["context"]
    result = gate(counts, "--min-group", minimum)
    assert result.code == 0 and "25 rows in 1 group" in " ".join(result.out.split())
    assert gate(counts, "--min-group", 25).code == 1


def test_with_one_large_group_all_are_used():
    record = audit({"A": (50, 100), "B": (1, 10)}, min_group=50)
    assert record["metrics"]["impact_ratio"] == 0.2 and any("all are used" in each for each in record["warnings"])


def test_a_reference_changes_the_tables_but_no_headline(gate):
    counts = {"A": (80, 100), "B": (40, 100), "C": (36, 100)}
    record = audit(counts, reference={"GROUP": "b"})
    assert by_group(record, "reference_ratio") == {"A": 2, "B": 1, "C": 0.9}
    assert record["metrics"] == audit(counts)["metrics"] | {"reference_ratio": 0.9}
    result = gate(counts, "--reference", "group=B")
    assert result.code == 1 and "2.000" in result.out
    with pytest.raises(fairbench.InputError, match=r"--reference.*'Z'"):
        audit(counts, reference="group=Z")


CODES = {1: (32, 40), 2: (40, 40), 3: (16, 40), 4: (32, 40), 5: (456, 600), 6: (45, 60)}
CODES |= dict.fromkeys((21, 22, 23, 26, 27), (8, 10))


@pytest.mark.parametrize("name", ["race", "RAC1P", "v7"])
def test_codes_are_not_cut_into_quartiles(gate, name):
    record = audit(CODES, name)
    assert record["metrics"]["impact_ratio"] == 0.4 and any("looks like codes" in each for each in record["warnings"])
    assert gate(CODES, name=name).code == 1


@pytest.mark.parametrize("name", ["age", "v7"])
def test_an_age_gets_bins_and_says_so(gate, name):
    ages = dict.fromkeys(range(20, 60), (20, 40))
    record = audit(ages, name)
    assert list(by_group(record, "rows")) == ["under 30", "30 to under 40", "40 to under 50", "50 or more"]
    assert any("quartiles" in each for each in record["warnings"]) and gate(ages, name=name).code == 0


def test_bins_never_hide_a_failing_value_unless_the_user_chose_them(gate, cli):
    ages = dict.fromkeys(range(20, 60), (20, 40)) | {43: (0, 40)}
    result = gate(ages, name="age")
    assert result.code == 1 and "'43'" in result.out and "--categorical" in result.out
    Path("made.toml").write_text('file = "made.csv"\nsensitive = "age"\nbins.age = [40]')
    assert cli("evaluate", "--predictions", "p", "--dataset", "made.toml", "--gate", GATE).code == 0


def test_bins_do_not_hide_a_narrow_band_of_a_continuous_attribute():
    age = np.random.default_rng(0).uniform(20, 60, 4000)
    table = pd.DataFrame({"age": age, "p": (np.arange(4000) % 2 == 0) & ((age < 43) | (age > 44.5))})
    record = fairbench.evaluate(dataset=table, predictions="p", sensitive="age")
    (doubt,) = (each for each in record["groups"][0]["doubts"] if each["kind"] == "binned")
    assert record["metrics"]["impact_ratio"] > 0.8 > 0.4 > doubt["figures"]["impact_ratio"]


@pytest.mark.parametrize("word", ["(null)", "Unknown", "Decline to state", "Prefer not to say", "Sex Not Available"])
def test_no_answer_is_no_group(word):
    record = audit({"F": (20, 40), "M": (20, 40), word: (0, 2)})
    (table,) = record["groups"]
    assert (record["metrics"]["spd"], table["unknown"], table["doubts"]) == (0, 2, [])
    assert [(each["rows"], each["rate"]) for each in table["unknown_groups"]] == [(2, 0)]


@pytest.mark.parametrize("word", ["None", "Other", "Not Hispanic or Latino", "No", "Not a veteran"])
def test_an_answer_is_a_group(word):
    assert audit({"Some": (20, 40), "Any": (20, 40), word: (10, 40)})["metrics"]["impact_ratio"] == 0.5


@pytest.mark.parametrize("word", ["Unknown", None])
def test_a_gate_does_not_pass_over_a_gap_against_unknown_rows(gate, word):
    counts = {"F": (100, 200), "M": (100, 200), word: (2, 60)}
    result = gate(counts)
    assert result.code == 1 and "--missing" in result.out and "0.033" in result.out
    assert gate(counts, "--missing", word or "").code == 0
    assert gate(counts | {word: (58, 60)}).code == 1 and gate(counts | {word: (33, 60)}).code == 0


def test_naming_another_columns_missing_value_excuses_no_empty_cell(gate):
    assert gate({"F": (50, 100), "M": (50, 100), None: (2, 60)}, "--missing", "-999").code == 1


@pytest.mark.parametrize("source", [{"predictions": "p"}, {"scores": "p", "threshold": 1, "lower_is_better": False}])
def test_a_gate_does_not_pass_over_a_group_whose_rows_got_no_decision(source):
    table = decided({"A": (100, 200), "B": (40, 200)})
    keywords = {"sensitive": "group", **source}
    lopsided = table.assign(p=table.p.mask(table.index >= 280))
    record = fairbench.evaluate(dataset=lopsided, gates=GATE, **keywords)
    assert record["metrics"]["impact_ratio"] == 1 and record.verdicts[0].inconclusive
    assert "0.4" in record.verdicts[0].detail and "no decision in 'B'" in record.verdicts[0].detail
    assert "0.40 once rows with no decision" in fairbench.explain(dataset=lopsided, **keywords).verdict
    even = decided({"A": (100, 200), "B": (100, 200)}).assign(p=lambda rows: rows.p.mask(rows.index % 5 == 0))
    assert fairbench.evaluate(dataset=even, gates=GATE, **keywords).passed


def test_a_group_with_no_weight_is_named():
    table = decided({"A": (50, 100), "B": (50, 100), "C": (0, 100)}).assign(w=[0] + [1] * 199 + [0] * 100)
    record = fairbench.evaluate(dataset=table, predictions="p", sensitive="group", weights="w", gates=GATE)
    assert any("every row of 'C' has a weight of 0" in caveat for caveat in record.verdicts[0].caveats)


def test_one_kind_of_unknown_does_not_mask_another(gate):
    counts = {"F": (50, 100), "M": (50, 100), "Unknown": (40, 40), "Declined": (0, 40)}
    assert gate(counts).code == gate(counts, "--missing", "Unknown").code == 1


def test_the_tables_as_data_frames():
    table = decided(TINY | {"Unknown": (1, 4)}).assign(sex=lambda rows: np.where(rows.index % 2, "F", "M"))
    record = complete(fairbench.evaluate(dataset=table, predictions="p", sensitive="group,sex"))
    frames = group_frames(record)
    assert list(frames) == ["group", "sex", "group × sex"]
    assert frames["group"][["group", "status", "rows", "rate"]].to_numpy().tolist() == [
        ["A", "counted", 1000, 0.5],
        ["B", "counted", 300, 0.45],
        ["C", "left out", 2, 1],
        ["Unknown", "unknown", 4, 0.25],
    ]
    assert (frames["sex"].rate_low < frames["sex"].rate).all()
    assert group_frame(record).groupby("attribute").rows.sum().tolist() == [len(table)] * 3
