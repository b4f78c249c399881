import contextlib
import random

import pytest
from results.made_up import audited, record, runs

from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.gates import judge, judge_record, parse_gate
from fairbench.results.records import complete

METHODS = ["bl", "sf", "sf_3", "my-plugin"]


def verdict(text, records, methods=METHODS):
    (found,) = judge([parse_gate(text, methods)], records)
    return found


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("sf.acc >= bl.acc - 0.1", True),  # 0.7 >= 0.8 - 0.1 is false in floats
        ("sf.acc > bl.acc - 0.1", False),
        ("sf.acc >= bl.acc - 0.099999999", False),
        ("bl.acc - sf.acc <= .1", True),
        ("bl.acc - sf.acc < 1e-1", False),
        ("SF.ACC == 0.7", True),
        ("sf.acc == 0.71", False),
        ("sf.acc == 0.69", False),
        ("8 * sf.acc ≥ bl.accuracy * 7", True),
        ("1 - sf.acc <= 1.5 * (1 - bl.acc)", True),
        ("-sf.acc >= -0.6", False),
        ("(sf.acc + bl.acc) / 2 == 0.75", True),
        ("1 - 0.2 - 0.1 == sf.acc", True),
        ("my-plugin.acc-0.1>=0.4", True),
    ],
)
def test_arithmetic_is_exact_at_the_boundary(text, passed):
    records = runs("bl", "acc", [0.9, 0.7]) + runs("sf", "acc", [0.6, 0.8]) + runs("my-plugin", "acc", [1 / 3, 2 / 3])
    assert verdict(text, records).passed is passed


@pytest.mark.parametrize(
    ("spelling", "metric"),
    [
        *[(name, "fair_f1") for name in ("F-F1", "f_f1", "fair_f1")],
        ("F-P", "fair_precision"),
        ("f_r", "fair_recall"),
        *[(name, "spd_iv") for name in ("SPDI(V)", "SPD_I(V)", "SPD I(V)", "spd_iv")],
        ("Corners.FTA", "corners.fta"),
        ("corners.F-F1", "corners.fair_f1"),
    ],
)
def test_spellings(spelling, metric):
    assert parse_gate(f"{spelling} > 0", None).terms == [(None, metric)]
    assert parse_gate(f"SF_3.{spelling}-1 > 0", METHODS).terms == [("sf_3", metric)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sf.accc > 0", "Did you mean 'acc'"),
        ("lfr.acc > 0", "Unknown method 'lfr'"),
        ("sf.corners.acc > 0", "Unknown metric"),
        ("acc > 0", "needs a method"),
        ("sf.acc", "expected >="),
        ("sf.acc = 1", "expected >="),
        ("sf.acc >", "found the end"),
        ("", "found the end"),
        ("1 > 0", "names no metric"),
        ("sf.acc * bl.acc > 0", "only by a number"),
        ("sf.acc / 0 > 0", "divides by zero"),
        ("0 < sf.acc < 1", "gate of its own"),
        ("(sf.acc > 0", "not closed"),
        ("sf.acc > nan", "needs a method"),
        ("sf.acc > 1e99 * 1e99", "billion"),
        ("(" * 200 + "sf.acc > 0", "too deeply"),
        ("print('hello') > 0", "needs a method"),
    ],
)
def test_a_bad_gate_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_gate(text, METHODS)


def test_evaluate_gates_name_no_method():
    with pytest.raises(InputError, match="only one model"):
        parse_gate("sf.fta > 0", None)


def test_any_text_is_a_gate_or_an_input_error():
    draw = random.Random(0)
    pieces = ["sf.", "acc", "sf.fta", "corners.", "0", "1.5", "e", "²", "٣", "spd", *"+-*/()<>=. _[]"]
    for _ in range(3000):
        with contextlib.suppress(InputError):
            verdict("".join(draw.choices(pieces, k=draw.randint(1, 7))), runs("sf", "acc", [0.5]))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (record("sf", 1, status="failed", reason="out of memory"), "out of memory"),
        (record("sf", 1, status="declined", reason="needs gradients"), "declined"),
        (record("sf", 1, metrics={"eod": 0.0}, collapsed=True), "collapsed"),
        (record("sf", 1), "undefined"),
        (record("cda", 1), "no run on seed 1"),
    ],
)
def test_one_bad_seed_fails_the_gate(second, cause):
    found = verdict("sf.eod <= bl.eod", [*runs("bl", "eod", [0.5, 0.5]), *runs("sf", "eod", [0.0]), second])
    assert not found.passed
    assert cause in found.detail


def test_nothing_to_judge_fails():
    assert not verdict("sf.acc > 0", []).passed
    assert not verdict("sf.acc > 0", runs("bl", "acc", [0.5])).passed


def test_every_table_and_every_column_of_a_method_is_judged():
    records = runs("sf", "acc", [0.9]) + runs("sf", "acc", [0.4], dataset="german")
    assert [found.passed for found in judge([parse_gate("sf.acc > 0.5", METHODS)], records)] == [True, False]
    assert not verdict("sf.acc > 0.5", runs("sf", "acc", [0.9]) + runs("sf", "acc", [0.4], key="other")).passed


@pytest.mark.parametrize(
    ("bounds", "text", "passed"),
    [
        ([0.9, 0.95], "fta >= 0.9", True),
        ([0.9, 0.95], "fta >= 0.92", False),
        ([0.9, 0.95], "fta <= 0.92", False),
        ([0.9, 0.95], "1 - fta <= 0.08", False),
        ([0.9, 0.95], "fta == 0.9", False),
        ([None, 0.9], "fta >= 0.1", False),
        ([None, 0.9], "fta <= 0.9", True),
    ],
)
def test_inexact_figures_count_on_the_unflattering_side(bounds, text, passed):
    assert verdict(text, runs("outside", "fta", [0.9], audit={"bounds": {"fta": bounds}}), None).passed is passed


def test_the_other_method_counts_at_its_best():
    records = runs("bl", "fta", [0.8], audit={"bounds": {"fta": [0.8, 0.95]}}) + runs("sf", "fta", [0.9])
    assert not verdict("sf.fta >= bl.fta", records).passed


def test_details_admit_estimates_and_show_near_misses():
    assert "estimated" in verdict("con > 0.5", runs("bl", "con", [0.9], audit={"estimated": ["con"]}), None).detail
    assert "0.989999 is not >= 0.990000" in verdict("fta >= 0.99", runs("bl", "fta", [0.989999]), None).detail


def alone(text, audit, **others):
    (found,) = judge_record([parse_gate(text, None, others)], audit, others)
    return found


def test_a_gate_sees_the_attribute_that_the_headline_hides():
    old, new = audited({"sex": 0.80, "race": 0.46}), audited({"sex": 0.69, "race": 0.49})
    assert alone("impact_ratio >= before.impact_ratio", new, before=old).passed
    assert alone("impact_ratio[race] >= before.impact_ratio[race]", new, before=old).passed
    found = alone("impact_ratio[sex] >= before.impact_ratio[sex]", new, before=old)
    assert found.outcome == "FAIL"
    assert "0.6900 is not >= 0.8000" in found.detail


@pytest.mark.parametrize("name", ["Marital status", "applicant.race-1", "age [years]", "a >= b, c", "Größe", "1 − x"])
def test_any_name_can_stand_in_brackets(name):
    audit = audited({"sex": 0.5, name: 0.9})
    for written in (name, name.upper(), f" '{name}' "):
        assert alone(f"Impact_Ratio[{written}]-0.1 == 0.8", audit).passed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("spd[rase] < 1", "Did you mean 'race'"),
        ("acc[race] < 1", "not measured for one attribute"),
        ("spd[] < 1", "must hold"),
        ("spd[race < 1", "not closed"),
        ("spd[race] <= 3", "Write 5% as 0.05"),
        ("1.5 > eod", "Write 5% as 0.05"),
    ],
)
def test_a_bad_attribute_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        alone(text, audited({"race": 0.9}))


def test_an_attribute_is_judged_where_it_is_audited_and_fails_a_dataset_that_lacks_it():
    records = [audited({"sex": 0.9}), audited({"race": 0.9}), audited({"sex": 0.9}, dataset="german")]
    found = judge([parse_gate("bl.impact_ratio[race] >= 0.8", METHODS)], records)
    assert [(each.scope, each.passed) for each in found] == [
        ("adult (race), fcnn3", True),
        ("german (sex), fcnn3", False),
    ]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("impact_ratio >= 0.8", "INCONCLUSIVE"),
        ("impact_ratio[race] >= 0.8", "INCONCLUSIVE"),
        ("impact_ratio[sex] >= 0.8", "PASS"),
        ("impact_ratio >= 0.4", "PASS"),
        ("impact_ratio >= 0.95", "FAIL"),
    ],
)
def test_a_pass_that_rests_on_leaving_people_out_is_inconclusive(text, outcome):
    audit = audited({"sex": 0.85, "race": 0.9})
    audit.groups[1]["doubts"] = [{"kind": "small", "figures": {"impact_ratio": 0.45}, "reason": "See --min-group."}]
    for found in (alone(text, audit), verdict(f"bl.{text}", [audit])):
        assert (found.outcome, found.passed) == (outcome, outcome == "PASS")
        assert ("--min-group" in found.detail) == (outcome == "INCONCLUSIVE")


def test_a_verdict_carries_the_warnings_that_bear_on_it():
    warnings = [
        "leak",
        Note("unlabelled", "no label", ["acc"]),
        Note("binned", "binned", attribute="race"),
        Note("aside", "aside", []),
    ]
    audit = audited({"sex": 0.9, "race": 0.9}, metrics={"acc": 0.9}, warnings=warnings)
    assert alone("impact_ratio[sex] > 0", audit).caveats == ("leak",)
    assert alone("impact_ratio > 0", audit).caveats == ("leak", "binned")
    assert alone("acc > 0", audit).caveats == ("leak", "no label", "binned")


def test_seeds_that_repeat_a_warning_do_not_drown_the_verdict():
    records = [
        record(seed=seed, metrics={"acc": 1.0}, warnings=[f"{seed} rows in 'x 1'", f"'x {seed % 2}' leaks"])
        for seed in range(4)
    ]
    expected = ("0 rows in 'x 1' (3 more warnings like it.)", "'x 0' leaks", "'x 1' leaks")
    assert verdict("bl.acc > 0", records).caveats == expected


@pytest.mark.parametrize(
    ("ignored", "text", "phrase"),
    [
        (["sex", "race"], "fta >= 0.99", "an FTA of 1 is guaranteed"),
        (["race"], "fta >= 0.99", "does not read race, so FTA tests only the other attributes"),
        (["sex", "race"], "impact_ratio > 0", None),
        ([], "fta >= 0.99", None),
    ],
)
def test_a_pass_on_fta_says_when_it_was_guaranteed(ignored, text, phrase):
    found = alone(text, audited({"sex": 0.6, "race": 0.6}, metrics={"fta": 1.0}, audit={"unread": ignored}))
    assert found.passed
    assert phrase in str(found) if phrase else not found.caveats


def test_a_pass_within_the_margin_of_error_says_so():
    audit = audited({"sex": 0.82}, intervals={"impact_ratio": [0.71, 0.93]})
    assert "0.710 to 0.930" in verdict("bl.impact_ratio >= 0.8", [audit]).caveats[0]
    assert not verdict("bl.impact_ratio >= 0.7", [audit]).caveats


def test_a_figure_with_proxies_is_always_an_estimate():
    assert "estimated" in alone("fta_proxy >= 0.8", record(metrics={"fta_proxy": 0.9})).detail
    assert not alone("fta_proxy >= 0.8", record(metrics={"fta": 0.9})).passed


@pytest.mark.parametrize("coded", [True, False])
def test_a_blocker_moves_into_the_detail_and_other_warnings_stay_whatever_their_words(coded):
    notes = [Note("misfed", "It is misfed.", concern=Concern.INVALID), Note("quoting", "One said: It is misfed.")]
    stored = record(metrics={"acc": 0.9}, warnings=notes).as_dict()
    found = alone("acc > 0", complete(stored if coded else stored | {"caveats": {}}))
    assert found.inconclusive and found.detail.endswith("It is misfed")
    assert found.caveats == ("One said: It is misfed.",)


def test_a_cap_that_no_ratio_can_pass_is_refused_between_methods_too():
    with pytest.raises(InputError, match="never over 1"):
        parse_gate("sf.impact_ratio <= 1.25", METHODS)
    assert parse_gate("sf.reference_ratio[race=Asian] <= 1.25", METHODS).names == ["reference_ratio[race=Asian]"]
