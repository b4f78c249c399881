"""Estimated groups with controls and with amounts, and amounts over time: against statsmodels and a known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fairbench
from fairbench.results.faults import verified

RATE = {"amounts": "rate", "lower_is_better": True}
APPROVED = {"predictions": "approved"}
CHANCES = ["p_asian", "p_black", "p_white"]


def book(seed=0, rows=6000, race=0.0, place=0.0, credit_by_race=0.0, credit_by_place=0.0):
    """Right chances. Black applicants, or their places, may have lower credit, and a higher rate at equal credit."""
    generator = np.random.default_rng(seed)
    chances = generator.dirichlet([0.15, 0.3, 0.8], rows)
    group = (generator.random((rows, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    black, credit = group == 1, generator.normal(size=rows)
    credit -= credit_by_race * black + credit_by_place * chances[:, 1]
    rate = 6 - 0.5 * credit + race * black + place * chances[:, 1] + generator.normal(0, 0.3, rows)
    table = pd.DataFrame(chances, columns=CHANCES).assign(credit=credit, rate=rate, approved=(rate < 6.2) * 1)
    return table, np.eye(3)[group]


def audit(table, subject=RATE, **more):
    flags = {"probabilities": "race=p_*", "legitimate": "credit", "reference": "race=white"}
    return fairbench.evaluate(dataset=table, **subject | flags | more)


def outcomes(result):
    return [each.outcome for each in result.verdicts]


def black_of(result):
    (entry,) = (each for each in result["adjusted"] if each["group"] == "black")
    return entry


def fitted(outcome, members, controls, weights=1.0):
    """The second term is the gap of black against white."""
    return sm.WLS(np.asarray(outcome), np.c_[members[:, :2], controls, np.ones(len(members))], weights).fit(
        cov_type="HC1"
    )


def said(result):
    return " ".join(result.report().split())


@pytest.mark.parametrize("subject", [RATE, APPROVED])
def test_both_estimates_equal_statsmodels_raw_and_adjusted(subject):
    table, _ = book(rows=2000, race=0.3, credit_by_place=0.5)
    table = table.assign(w=np.random.default_rng(1).uniform(0.5, 2, 2000), job=np.arange(2000) % 3)
    result = audit(table, subject, weights="w", within="job")
    outcome, chances, entry = (
        table["rate" if subject is RATE else "approved"],
        table[CHANCES].to_numpy(),
        black_of(result),
    )
    controls = np.c_[table.credit, table.job == 1, table.job == 2]
    for found, held in ((entry, controls), (entry["raw"], controls[:, :0])):
        fit = fitted(outcome, chances, held, table.w)
        assert found["gap"] == pytest.approx(fit.params[1])
        if subject is RATE:
            assert found["intervals"]["gap"] == pytest.approx(fit.conf_int()[1], abs=1e-4)
        # Each row once in each group, weighted by its chance.
        weights = (chances * table[["w"]].to_numpy()).ravel()
        spread = fitted(outcome.repeat(3), np.tile(np.eye(3), (2000, 1)), held.repeat(3, axis=0), weights)
        assert found["weighted"]["gap"] == pytest.approx(spread.params[1], rel=1e-5)
    bounds = [abs(entry["weighted"]["gap"]), abs(entry["gap"])]
    assert result["audit"]["bounds"]["adjusted_gap"] == pytest.approx(bounds)
    assert entry["gap"] + sum(entry["parts"].values()) == pytest.approx(entry["raw"]["gap"])
    assert verified(dict(result), "record.json").sensitive == ["race"]
    assert "with nothing held equal" in said(result) and "the weighted one is" in result.report("html")
    assert result.group_tables["race"].group.tolist() == ["asian", "black", "white"]


@pytest.mark.parametrize("credit", [{"credit_by_place": 0.8}, {"credit_by_race": 0.8}, {"credit_by_race": 2}])
@pytest.mark.parametrize(("race", "place"), [(0.4, 0), (0, 0.4), (0.2, 0.2), (0, 0)])
def test_the_range_holds_the_truth(race, place, credit):
    table, members = book(1, 20_000, race, place, **credit)
    truth = abs(fitted(table.rate, members, table.credit).params[1])
    result = audit(table, gates=f"adjusted_gap <= {max(0.05, truth - 0.03):.3f}")
    low, high = result["intervals"]["adjusted_gap_unsettled"]
    assert low - 0.025 <= truth <= high + 0.025
    assert result.passed == (race == place == 0)


def test_each_interval_covers_its_own_estimators_limit():
    from fairbench.audit.adjusting import Adjustment, Compared
    from fairbench.opening.any_model import open_case

    flags = RATE | {"probabilities": "race=p_*", "legitimate": "credit", "reference": "race=white"}
    case = open_case(None, book(0, 240_000, 0.6, 0.2, 0.5)[0], flags)

    def gaps(part):
        found = Adjustment(Compared(part, [part.dataset.all_groupings["race"]])).gap(1)
        return [[each["gap"], *each["intervals"]["gap"]] for each in (found, found["weighted"])]

    limits = np.array(gaps(case))[:, 0]
    found = np.array([gaps(case.take(rows)) for rows in np.arange(240_000).reshape(400, -1)])
    covered = ((found[..., 1] <= limits) & (limits <= found[..., 2])).mean(axis=0)
    assert ((covered >= 0.925) & (covered <= 0.975)).all()


def test_certain_chances_give_the_recorded_gap():
    table, members = book(rows=2000, race=0.3, credit_by_race=0.5)
    table[CHANCES] = members
    recorded = fitted(table.rate, members, table.credit).params[1]
    assert audit(table)["audit"]["bounds"]["adjusted_gap"] == pytest.approx([recorded] * 2)


@pytest.mark.parametrize("legitimate", ["credit", None])
def test_a_gate_passes_only_if_both_do_and_names_the_group(legitimate):
    table, _ = book(race=0.4)
    result = audit(table, legitimate=legitimate, gates=[f"adjusted_gap <= {limit}" for limit in (0.1, 0.3, 0.6)])
    assert outcomes(result) == ["FAIL", "INCONCLUSIVE", "PASS"]
    assert "for 'black'" in result.verdicts[0].detail and "against 'white'" in result.verdicts[0].detail


def test_a_fair_recorded_attribute_does_not_speak_for_an_estimated_one():
    table = book(race=0.5)[0].assign(sex=np.tile(["F", "M"], 3000), age=np.repeat(["old", "young"], 3000))
    for subject in (RATE, APPROVED):
        result = audit(table, subject, sensitive="sex,age", gates=["adjusted_gap <= 0.05", "adjusted_gap[sex] <= 0.05"])
        assert outcomes(result) == ["FAIL", "PASS"]


@pytest.mark.parametrize("subject", [RATE, APPROVED])
@pytest.mark.parametrize("telling", ["the chances", "a curve of them", "the group"])
def test_controls_that_give_the_chances_or_the_group_away_do_not_pass(subject, telling):
    table, members = book(race=0.4)
    tell = {"the chances": table.p_black, "a curve of them": np.log(table.p_black), "the group": members[:, 1]}[telling]
    result = audit(table.assign(tell=tell), subject, legitimate="credit,tell", gates="adjusted_gap <= 0.1")
    assert outcomes(result) == ["INCONCLUSIVE"] and "tell" in result.verdicts[0].detail + str(result["warnings"])


def test_rows_that_are_left_out_and_chances_that_never_vary_do_not_pass():
    table, members = book()
    gate, some = "adjusted_gap <= 0.1", np.arange(6000) % 10 == 0
    assert audit(table, gates=gate).passed
    unknown = table.assign(rate=table.rate + some)
    unknown.loc[some, CHANCES] = np.nan
    unpriced = table.assign(rate=table.rate.mask((members[:, 1] == 1) & (table.credit < 0)))
    for changed in (unknown, unpriced, table.assign(p_asian=0.1, p_black=0.3, p_white=0.6)):
        assert outcomes(audit(changed, gates=gate)) == ["INCONCLUSIVE"]


def test_a_models_amounts_and_a_baselines_decisions():
    table = book()[0].assign(place=lambda rows: rows.p_black.round(1))
    result = audit(table, model=lambda rows: 6 - rows.credit / 2 + rows.place, gates="adjusted_gap <= 0.2")
    assert outcomes(result) == ["FAIL"] and black_of(result)["gap"] == pytest.approx(1, abs=0.03)
    models = {"model": lambda rows: (rows.credit > rows.place) * 1, "baseline": lambda rows: (rows.credit > 0) * 1}
    verdicts = audit(table, models, label="approved").verdicts
    assert [each.outcome for each in verdicts if "djusted" in each.name] == ["FAIL"]


def payroll(gaps):
    generator, month = np.random.default_rng(0), np.repeat(np.arange(len(gaps)), 600)
    woman = generator.random(len(month)) < 0.4
    grade = generator.integers(5, size=len(month)) + ~woman
    pay = 40_000 + 3_000 * grade - np.array(gaps)[month] * woman + generator.normal(0, 1_000, len(month))
    days = [f"2024-{each + 1:02}" for each in month]
    return pd.DataFrame({"sex": np.where(woman, "F", "M"), "grade": grade, "pay": pay, "month": days})


def over_time(table, **more):
    flags = {"amounts": "pay", "sensitive": "sex", "legitimate": "grade", "gates": "adjusted_gap <= 1000"}
    return fairbench.evaluate(dataset=table, **flags | {"over": "month"} | more)


def test_each_periods_gap_equals_statsmodels_and_the_latest_is_gated():
    table = payroll([0, 0, 0, 2_000])
    assert over_time(table, over=None).passed
    result = over_time(table)
    (shown,) = (each for each in result["tables"] if each["title"] == "Over month")
    for line, (_, rows) in zip(shown["rows"], table.groupby("month"), strict=True):
        gap = sm.OLS(rows.pay, np.c_[rows.sex == "F", rows.grade, np.ones(600)]).fit().params.iloc[0]
        means = rows.groupby("sex").pay.mean()
        assert [line["Gap by sex"][0], line["Raw gap by sex"][0]] == pytest.approx([gap, means.F - means.M])
    assert outcomes(result) == ["FAIL"]
    assert f"in 2024-04, {-gap:,.0f} is not <= 1,000 (Adjusted gap {-gap:,.0f}) for 'F'" in result.verdicts[0].detail
    assert "In 2024-04: With grade held equal" in said(result) and "Over month" in result.report("html")
    assert verified(dict(result), "record.json").latest["2024-04"].period == "2024-04"


def test_the_headline_does_not_say_that_amounts_were_steady():
    result = over_time(payroll([0, 2_000, 0, 0]))
    assert result.passed and "was not tested" in said(result) and "No period" not in said(result)


def test_a_latest_period_that_lacks_a_group_or_leaves_it_out_does_not_pass():
    table = payroll([0, 0, 0, 0])
    is_last, is_woman = table.month == "2024-04", table.sex == "F"
    assert outcomes(over_time(table[~(is_last & is_woman)])) == ["INCONCLUSIVE"]
    few = table.index % 10 == 0
    table = table.assign(sex=table.sex.mask(few, "X"), pay=table.pay - 2_000 * (few & is_last))
    result = over_time(table, min_group=100)
    assert outcomes(result) == ["INCONCLUSIVE"] and "leaves out 'X' in this period" in result.verdicts[0].detail


def test_estimated_amounts_over_time():
    table = pd.concat([book(0)[0].assign(day="2024-01"), book(1, 3000, race=0.5)[0].assign(day="2024-02")])
    assert audit(table, gates="adjusted_gap <= 0.22").passed
    assert not audit(table, over="day", gates="adjusted_gap <= 0.22").passed


def test_an_interval_is_worded_as_its_gap_is():
    result = over_time(payroll([2_000]), over=None)
    low, high = result["adjusted"][0]["intervals"]["gap"]
    assert f"interval is from {-low:,.0f} below to {-high:,.0f} below" in said(result)


def test_opposite_gaps_of_an_estimated_group_in_two_strata_do_not_pass():
    (table, members), flags = book(), {"within": "branch", "gates": "adjusted_gap <= 0.1"}
    table["branch"] = np.resize([-1, 1], 6000)
    assert audit(table, **flags).passed
    result = audit(table.assign(rate=table.rate + 0.5 * table.branch * members[:, 1]), **flags)
    assert outcomes(result) == ["INCONCLUSIVE"] and "in the stratum" in result.verdicts[0].detail
    assert result["groups"][0]["within"]["widest"][0]["figure"] == pytest.approx(0.5, abs=0.08)
