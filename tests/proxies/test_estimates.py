"""The estimates against worlds where the truth is known, and the checks that withhold them."""

import numpy as np
import pandas as pd
import pytest
from worlds import WORLDS

import fairbench

WORLD = {"label": "y", "favorable": "1", "sensitive": "group"}


def model_of(decide):
    return lambda table: np.asarray(decide(table)).astype(int)


def audit(decide, table, **keywords):
    return fairbench.evaluate(model_of(decide), table, **WORLD | {"proxies": "auto"} | keywords)


def strong(rows=4_000):
    return WORLDS["strong"].decide, WORLDS["strong"].draw(rows)[0]


@pytest.mark.parametrize("name", WORLDS)
def test_the_estimate_is_near_the_true_fta(name):
    table, truth = WORLDS[name].draw(20_000)
    assert audit(WORLDS[name].decide, table)["metrics"]["fta_proxy"] == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("name", ["lumpy", "chained", "three groups", "codes"])
def test_a_shuffled_attribute_has_no_proxy(name):
    table = WORLDS[name].draw(20_000)[0]
    table["group"] = np.random.default_rng(0).permutation(table["group"])
    assert audit(WORLDS[name].decide, table)["metrics"]["fta_proxy"] >= 0.99


def test_one_proxy_carries_the_whole_gap():
    decide, table = strong()
    record = audit(decide, table)
    (proxy,), (check,), metrics = record["proxies"], record["proxy_checks"], record["metrics"]
    rates = decide(table).groupby(table["group"]).mean()
    assert (proxy["attribute"], proxy["column"]) == ("group", "x")
    # Two normal distributions of variance 1.36 that lie 1.5 apart.
    assert proxy["reveals"] == pytest.approx(0.818, abs=0.02)
    assert proxy["changes"] == pytest.approx(1 - metrics["fta_proxy"])
    assert proxy["gap_share"] == pytest.approx(1, abs=0.08)
    assert check["gap"]["size"] == pytest.approx(rates["b"] - rates["a"])
    assert metrics["tfr_proxy"] == pytest.approx(0.9 * metrics["fta_proxy"], abs=0.015)  # a tenth of labels are noise
    assert record["intervals"]["fta_proxy"][0] < metrics["fta_proxy"] < record["intervals"]["fta_proxy"][1]
    assert "fta_proxy" in record["audit"]["estimated"]


def test_effects_measured_on_a_sample_stand_for_every_row():
    table = WORLDS["strong"].draw(60_000)[0]
    table = table[(table["group"] == "a") | (table.index % 4 == 0)]
    record = audit(WORLDS["strong"].decide, table)
    assert record["proxies"][0]["changes"] == pytest.approx(1 - record["metrics"]["fta_proxy"], abs=0.012)


def test_the_order_of_rows_and_columns_changes_nothing():
    decide, table = WORLDS["lumpy"].decide, WORLDS["lumpy"].draw(2_000)[0]
    first, second = audit(decide, table), audit(decide, table.sample(frac=1, random_state=0).iloc[:, ::-1])
    assert first["metrics"]["fta_proxy"] == second["metrics"]["fta_proxy"] < 0.9
    assert first["proxies"] == [pytest.approx(proxy) for proxy in second["proxies"]]


def test_weights_count_as_repeated_rows():
    decide, table = strong()
    flipped = [flip["row"] - 1 for flip in fairbench.explain(model_of(decide), table, **WORLD).diagnosis["proxy_flips"]]
    table["w"] = np.where(table["x"] > 1, 5, 1)
    expected = 1 - table["w"].iloc[flipped].sum() / table["w"].sum()
    assert audit(decide, table, weights="w")["metrics"]["fta_proxy"] == pytest.approx(expected)


def test_a_binned_number_moves_between_its_bins():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"group": generator.uniform(20, 60, 4_000), "y": generator.integers(2, size=4_000)})
    table["tenure"] = (table["group"] - 20) / 10 + (noise := generator.normal(size=4_000))
    record = audit(lambda rows: rows["tenure"] > 2, table)
    # Each person keeps their place within a quartile of age, which is ten years wide.
    others = ((table["group"] - 20) % 10 / 10 + noise).to_numpy()[:, None] + np.arange(4) > 2
    assert record["metrics"]["fta_proxy"] == pytest.approx((others.all(1) | ~others.any(1)).mean(), abs=0.03)


def test_a_column_that_the_model_does_not_read_cannot_hold_the_proxies_still():
    decide, table = strong()
    with_score = audit(decide, table.assign(score=table["skill"] + table["x"]), proxies="x")
    assert with_score["metrics"]["fta_proxy"] == audit(decide, table, proxies="x")["metrics"]["fta_proxy"] < 0.75


def test_a_legitimate_proxy_never_moves_and_the_gate_says_so():
    result = audit(*strong(), legitimate="x", gates="fta_proxy >= 0.9")
    assert "x" not in [proxy["column"] for proxy in result["proxies"]]
    assert any("'x' most of all, still tell" in caveat for caveat in result.verdicts[0].caveats)


def withheld(result, cause):
    (verdict,) = result.verdicts
    assert result["metrics"]["fta_proxy"] is None and result["metrics"]["tfr_proxy"] is None
    assert not verdict.passed and cause in verdict.detail


def test_too_few_rows_fail_any_gate():
    withheld(audit(*strong(300), gates="fta_proxy >= 0"), "too few rows")


def test_finding_no_proxy_in_few_rows_is_no_acquittal():
    none = WORLDS["none"]
    withheld(audit(none.decide, none.draw(700)[0], gates="fta_proxy >= 0"), "too few rows to rule one out")


def test_groups_that_do_not_overlap_fail_any_gate():
    decide, table = strong()
    table["skill"] += 10 * (table["group"] == "b")
    withheld(audit(decide, table, legitimate="skill", gates="fta_proxy >= 0"), "overlap too little")


def test_bias_through_a_column_that_cannot_move_fails_any_gate():
    table = WORLDS["weak"].draw(4_000)[0]
    table["code"] = [f"{group}{row}" for row, group in enumerate(table["group"])]  # too many values to model
    result = audit(lambda rows: rows["x"] + 2 * rows["code"].str.startswith("b") > 1, table, gates="fta_proxy >= 0")
    withheld(result, "something that did not move")


def test_moved_rows_that_are_easy_to_tell_fail_any_gate(monkeypatch):
    monkeypatch.setattr("fairbench.proxies.mover.move_number", lambda cells, *_: cells)
    withheld(audit(*strong(3_001), gates="tfr_proxy >= 0"), "still easy to tell")


def test_a_random_model_has_no_estimate():
    generator = np.random.default_rng(0)
    withheld(audit(lambda rows: generator.random(len(rows)) < 0.5, strong()[1], gates="fta_proxy >= 0"), "random")


def test_a_rare_group_is_left_out_and_named():
    decide, table = strong()
    table.loc[:49, "group"] = "c"
    result = audit(decide, table, gates="fta_proxy[group] >= 0.5")
    assert result["proxy_checks"][0]["rows"] == 3_950
    assert any("'c'" in caveat and "too small" in caveat for caveat in result.verdicts[0].caveats)


def test_a_gate_without_proxies_fails_and_names_the_flag():
    (verdict,) = audit(*strong(300), proxies=None, gates="fta_proxy >= 0").verdicts
    assert not verdict.passed and "--proxies auto" in verdict.detail


def test_decisions_alone_have_no_counterparts():
    with pytest.raises(fairbench.InputError, match="--proxies needs a model"):
        fairbench.evaluate(dataset=strong(300)[1].assign(made=1), predictions="made", proxies="auto", **WORLD)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"proxies": "skil"}, "Did you mean 'skill'"),
        ({"legitimate": "skil"}, "Did you mean 'skill'"),
        ({"proxies": "x,y"}, "is the label"),
        ({"proxies": "known"}, "known_proxies"),
        ({"proxies": ","}, "is empty"),
    ],
)
def test_a_mistaken_choice_is_refused(keywords, message):
    with pytest.raises(fairbench.InputError, match=message):
        audit(*strong(300), **keywords)
