import random

import pytest
from results.made_up import benchmark, record, runs

from fairbench.errors import InputError
from fairbench.results.comparison import tables
from fairbench.results.evidence import contrasts
from fairbench.results.pooling import pool
from fairbench.results.records import complete

SAMPLED = {"kind": "sampled"}


def labels(records):
    (table,) = tables(records)
    return [column.label for column in table.columns]


def outcomes(records, metric="tfr"):
    return {test.column.label: test.outcome for test in contrasts(tables(records)[0], metric)}


def best(records, metric):
    return [column.label for column in tables(records)[0].best(metric)]


def test_columns_follow_the_paper_whatever_the_order_of_records():
    records = benchmark()
    random.Random(0).shuffle(records)
    assert labels(records)[:8] == ["BL", "iFair", "LFR", "SenSeI", "SenSR", "SF", "SF_3", "cda"]


def test_keys_of_one_method_are_labelled_by_what_differs():
    records = [record("sf", key=str(rate), options={"rate": rate, "same": 1}) for rate in (10, 2)]
    assert labels(records) == ["SF (rate=2)", "SF (rate=10)"]
    assert labels([record("sf", key="a"), record("sf", key="b")]) == ["SF (key=a)", "SF (key=b)"]


def test_a_search_is_one_column():
    assert labels([record("sf", seed, options={"rate": seed}, search={}) for seed in range(3)]) == ["SF"]


def test_mitigated_models_stay_apart_from_runs_from_scratch():
    parent = {"origin": "mitigated", "parent": {"method": "bl"}}
    records = [record("sf", 0, key="x", **parent), record("sf", 1, key="y", **parent), record("sf"), record()]
    assert labels(records) == ["BL", "SF", "SF from BL (seed=0)", "SF from BL (seed=1)"]


def test_a_mitigated_model_is_compared_with_its_parent():
    first = record("sf", key="z", origin="mitigated", parent={"method": "bl"})
    second = record("sf", key="a", origin="mitigated", parent={"method": "sf"})
    assert tables([second, first])[0].reference.label == "SF from BL"


def test_unlike_tables_say_what_differs():
    records = [record(training={"epochs": epochs, "batch": 8}) for epochs in (5, 9)]
    assert [table.variant for table in tables(records)] == ["epochs=5", "epochs=9"]
    assert len({table.heading for table in tables([record(context="a"), record(context="b")])}) == 2


def test_a_repeated_seed_counts_once_and_the_good_run_wins():
    (column,) = tables([record(metrics={"acc": 0.5}), record(status="failed")])[0].columns
    assert [run.status for run in column.records] == ["ok"]


def test_best_follows_the_metrics_direction_and_marks_ties():
    records = [
        record(name, metrics={"acc": value, "spd": value})
        for name, value in zip("abc", (0.1, 0.3, 0.3001), strict=True)
    ]
    assert best(records, "acc") == ["b", "c"]
    assert best(records, "spd") == ["a"]


def test_collapsed_incomplete_and_upper_bound_columns_are_never_best():
    base = runs("bl", "fta", [0.7, 0.7]) + runs("cda", "fta", [0.8, 0.8])
    assert best(base + runs("lfr", "fta", [1.0, 1.0], collapsed=True), "fta") == ["cda"]
    assert best([*base, *runs("sf", "fta", [0.9]), record("sf", 1, status="failed")], "fta") == ["cda"]
    assert best(base + runs("lfr", "fta", [1.0, 1.0], audit=SAMPLED), "fta") == []


def test_no_winner_without_evidence():
    assert outcomes(runs("bl", "tfr", [0.5] * 4) + runs("sf", "tfr", [0.6, 0.4, 0.6, 0.4])) == {"SF": "no evidence"}


def test_pairs_are_by_seed_and_holm_counts_the_methods():
    base = [0.1 * seed for seed in range(6)]
    records = runs("bl", "tfr", base) + runs("sf", "tfr", [value + 0.01 for value in base])[::-1]
    assert outcomes(records) == {"SF": "better"}  # p = 2 / 64
    assert outcomes(records + runs("cda", "tfr", base))["SF"] == "no evidence"  # p = 4 / 64


def test_only_sound_exact_gains_are_better():
    bounded = {"kind": "bounded", "bounds": {"tfr": [0.5, 0.65]}}
    records = runs("bl", "tfr", [0.5] * 12, audit=bounded)
    records += runs("within", "tfr", [0.6] * 12) + runs("above", "tfr", [0.7] * 12) + runs("below", "tfr", [0.4] * 12)
    records += runs("flat", "tfr", [0.7] * 12, collapsed=True) + runs("searched", "tfr", [0.7] * 12, audit=SAMPLED)
    records += [*runs("flaky", "tfr", [0.7] * 11), record("flaky", 11, status="failed")]
    assert outcomes(records) == {
        "within": "no evidence",
        "above": "better",
        "below": "worse",
        "flat": "collapsed",
        "searched": "not proved",
        "flaky": "incomplete",
    }


def pooled(records, attribute="sex"):
    return pool(tables(records), [attribute])


def study(method="bl", seed=0):
    cells = [("adult", ["sex"], 0.9), ("adult", ["age"], 0.7), ("adult", ["age", "sex"], 0.5), ("german", ["sex"], 0.3)]
    return [
        record(method, seed, dataset=name, sensitive=setting, metrics={"fta": x, "spd": x}, corners={"fta": x + 0.1})
        for name, setting, x in cells
    ]


def test_pooling_averages_settings_then_datasets():
    (column,) = pooled(study())[0].columns
    assert column.mean("fta").value == pytest.approx((0.7 + 0.3) / 2)
    assert column.mean("corners.fta").value == pytest.approx(0.6)
    assert column.mean("spd").value == pytest.approx((0.9 + 0.3) / 2)


def test_a_missing_or_collapsed_cell_cannot_flatter_a_pooled_column():
    collapsed = study("lfr")
    collapsed[1].collapsed = True
    (table,) = pooled(study() + study("sf")[:3] + collapsed)
    _, lfr, sf = table.columns
    assert (sf.status, sf.mean("fta")) == ("missing", None)
    assert "german (sex)" in sf.records[0].reason
    assert lfr.collapsed
    assert any("LFR collapsed on adult (age)" in note for note in table.notes)


def test_pooling_keeps_unknown_bounds_unknown():
    records = study()
    records[0] = complete(records[0], {"audit": {"bounds": {"fta": [None, 0.9]}}})
    assert pooled(records)[0].columns[0].mean("fta").kind == "upper bound"


def test_two_studies_are_pooled_apart_or_refused():
    assert len(pooled(study() + [run.replaced(training={"epochs": 1}) for run in study()])) == 2
    with pytest.raises(InputError, match="Cannot pool unlike"):
        pooled(study() + [run.replaced(context="other") for run in study()])


def test_any_attribute_can_give_the_pooled_group_metrics():
    by_age, german = pooled(study(), "AGE")
    assert by_age.columns[0].mean("spd").value == pytest.approx(0.7)
    assert german.dataset == "german"


def test_a_mean_has_the_sample_standard_deviation():
    records = [record("bl", seed, metrics={"acc": value}) for seed, value in enumerate([0.1, 0.2, 0.3])]
    assert tables(records)[0].columns[0].mean("acc").std == pytest.approx(0.1)
    assert tables(records[:1])[0].columns[0].mean("acc").std is None
