"""`--probabilities`: both estimators against statsmodels, their range against a known truth, and gates on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fairbench
from fairbench.results.faults import verified

GATE = "impact_ratio >= 0.8"


def world(seed, rows, race=0.0, place=0.0):
    """The chances are right, and follow from a place. A gap may work through the race itself, or through the place."""
    generator = np.random.default_rng(seed)
    chance = generator.beta(0.5, 1.2, rows)
    black = generator.random(rows) < chance
    rate, luck = 0.65 - race * black - place * chance, generator.random(rows)
    cells = {"p_black": chance, "p_white": 1 - chance, "luck": luck, "approved": (luck < rate).astype(int)}
    return pd.DataFrame(cells), black


def audit(table, **more):
    return fairbench.evaluate(dataset=table, **{"predictions": "approved", "probabilities": "race=p_*"} | more)


def estimators(result, metric="impact_ratio"):
    return result["groups"][0]["estimators"][metric]


@pytest.mark.parametrize("weighted", [False, True])
def test_both_estimators_equal_a_hand_calculation_and_statsmodels(weighted):
    table, _ = world(0, 5000, 0.2, 0.1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 5000) if weighted else np.ones(5000)
    result = audit(table.assign(w=weights), weights="w")
    black, white = (np.average(table.approved, weights=table[name] * weights) for name in ("p_black", "p_white"))
    fit = sm.WLS(table.approved, table[["p_black", "p_white"]], weights).fit(cov_type="HC0")
    regressed = fit.params.p_black / fit.params.p_white
    assert result["groups"][0]["bounds"]["impact_ratio"] == pytest.approx([regressed, black / white])
    assert result["metrics"]["impact_ratio"] == pytest.approx(regressed)
    gap = fit.t_test([-1, 1])
    assert estimators(result, "spd")["regressed"] == pytest.approx([gap.effect[0], *gap.conf_int()[0]], abs=1e-4)
    assert verified(dict(result), "record.json").sensitive == ["race"]
    assert result.group_tables["race"].group.tolist() == ["black", "white"]


@pytest.mark.parametrize(("race", "place"), [(0.2, 0), (0, 0.3), (0.1, 0.2), (0, 0)])
def test_the_range_holds_the_truth(race, place):
    table, black = world(1, 60_000, race, place)
    truth = min(1, table.approved[black].mean() / table.approved[~black].mean())
    result = audit(table.drop(columns="luck"), gates=GATE)
    low, high = result["groups"][0]["bounds"]["impact_ratio"]
    assert low - 0.015 <= truth <= high + 0.015
    assert result.passed == (race == place == 0)


def test_each_interval_covers_its_own_estimators_limit():
    from fairbench.audit.adjusting import Compared
    from fairbench.audit.estimated_groups import _estimates, _pairs
    from fairbench.opening.any_model import open_case
    from fairbench.results.metrics import IMPACT_RATIO

    case = open_case(None, world(0, 1500)[0], {"predictions": "approved", "probabilities": "race=p_*"})

    def draw(seed, count):
        table, _ = world(seed, count, 0.2, 0.1)
        return table[["p_black", "p_white"]].to_numpy(), table.approved.to_numpy(float)

    def ratios(chances, approved):
        groups = replace(case.dataset.all_groupings["race"], chances=chances)
        return [_pairs(IMPACT_RATIO, *each)[:, 0, 1] for each in _estimates(Compared(case, [groups], approved))]

    chances, approved = draw(0, 1_000_000)
    rates = approved @ chances / chances.sum(axis=0), np.linalg.lstsq(chances, approved)[0]
    limits = [black / white for black, white in rates]
    found = np.array([ratios(*draw(seed, 1500)) for seed in range(1, 801)])
    covered = ((found[..., 1] <= limits) & (limits <= found[..., 2])).mean(axis=0)
    assert ((covered >= 0.93) & (covered <= 0.97)).all()


def test_a_gate_passes_only_if_both_do():
    table, _ = world(0, 30_000, 0.2)
    result = audit(table, gates=[GATE, "impact_ratio[race=black] >= 0.8", "impact_ratio >= 0.95", "eod <= 1"])
    assert estimators(result)["weighted"][0] > 0.8 > estimators(result)["regressed"][0]
    assert [each.outcome for each in result.verdicts] == ["INCONCLUSIVE", "INCONCLUSIVE", "FAIL", "FAIL"]
    assert "the other estimator gives" in result.verdicts[0].detail
    report = " ".join(result.report().split())
    assert "By estimated race, “black” is selected at 0.7" in report and "point the same way" in report
    assert "Some groups fare worse" in audit(world(0, 9000, 0.5)[0]).report("html")


def test_certain_chances_give_the_recorded_groups_figures():
    table, black = world(2, 3000, 0.2)
    table = table.assign(p_black=black * 1, p_white=1 - black, job=np.arange(3000) % 7)
    known = audit(table.assign(race=np.where(black, "black", "white")), probabilities=None, sensitive="race")
    for stated in ("race=p_*", "race=p_black"):
        result = audit(table, probabilities=stated)
        assert result["groups"][0]["bounds"]["impact_ratio"] == pytest.approx([known["metrics"]["impact_ratio"]] * 2)


def test_beside_a_recorded_attribute_a_reference_and_periods():
    table, _ = world(0, 9000, 0.45)
    table = table.assign(sex=np.tile(["F", "M"], 4500), day=np.repeat(["2024-01", "2024-02", "2024-03"], 3000))
    gates = ["impact_ratio[sex] >= 0.8", GATE, "reference_ratio[race=black] >= 0.8"]
    result = audit(table, sensitive="sex", reference="race=White", over="day", gates=gates)
    assert result["sensitive"] == ["sex", "race"]
    assert [each.outcome for each in result.verdicts] == ["PASS", "FAIL", "FAIL"]
    assert "Ratio by race" in result.report("markdown")


def test_a_gap_that_strata_hide_does_not_pass():
    table, black = world(0, 20_000)
    easy = np.random.default_rng(5).random(20_000) < table.p_black
    table = table.assign(job=easy * 1, approved=(table.luck < 0.35 + 0.3 * easy - 0.3 * black) * 1)
    assert audit(table, gates=GATE).passed
    result = audit(table, within="job", gates=GATE)
    fit = sm.OLS(table.approved, table[["p_black", "p_white", "job"]]).fit().params
    level = fit.job * table.job.mean()
    regressed = (fit.p_black + level) / (fit.p_white + level)
    assert estimators(result, "impact_ratio_within")["regressed"][0] == pytest.approx(regressed)
    assert not result.passed


def test_a_model_and_its_baseline():
    table, _ = world(0, 9000)
    table = table.assign(place=table.p_black.round(1))

    def old(rows):
        return (rows.luck < 0.6).astype(int)

    def new(rows):
        return (rows.luck < 0.7 - 0.4 * rows.place).astype(int)

    flags = {"label": "approved", "probabilities": "race=p_*", "tolerance": 0.1}
    result = fairbench.evaluate(new, table, baseline=old, **flags)
    assert {each.name: each.outcome for each in result.verdicts}["no regression in Impact ratio [race]"] == "FAIL"
    assert result["metrics"]["fta"] is None and result.report("html")
    assert fairbench.evaluate(old, table, baseline=new, **flags).passed


def test_percentages_and_rounding_are_read_as_chances():
    table, _ = world(0, 4000, 0.2)
    expected = audit(table)["metrics"]["impact_ratio"]
    rounded = table.assign(p_black=(100 * table.p_black).round(), p_white=(100 * table.p_white).round())
    assert audit(rounded)["metrics"]["impact_ratio"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"p_white": 0.5}, "do not hold chances from 0 to 1 that add up to 1. Row"),
        ({"p_black": -0.5, "p_white": 1.5}, "from 0 to 1"),
        ({"p_white": "high"}, "does not hold numbers"),
    ],
)
def test_chances_that_are_none_get_a_message(cells, message):
    with pytest.raises(fairbench.InputError, match=message):
        audit(world(0, 300)[0].assign(**cells))


@pytest.mark.parametrize("chance", [0.3, 0, np.nan])
def test_chances_that_never_vary_never_pass(chance):
    result = audit(world(0, 3000, 0.4)[0].assign(p_black=chance, p_white=1 - chance), gates=GATE)
    assert result["metrics"]["impact_ratio"] is None and not result.passed
    assert "no ratio can be estimated" in " ".join(result.report().split())


def test_refused_people_with_no_chances_withhold_a_pass():
    table, _ = world(0, 9000)
    table.loc[:500, ["p_black", "p_white", "approved"]] = np.nan, np.nan, 0
    assert audit(table, gates=GATE).verdicts[0].inconclusive


def test_rows_with_no_decision_withhold_a_pass_only_if_they_are_one_group_s():
    table, black = world(0, 9000)
    lacking, flags = table.index % 2 == 0, {"gates": GATE, "favorable": "1"}
    assert audit(table.assign(approved=table.approved.mask(lacking)), **flags).passed
    assert audit(table.assign(approved=table.approved.mask(lacking & black)), **flags).verdicts[0].inconclusive


def test_rows_with_no_chances_count_by_their_weights_and_only_where_a_gate_would_notice():
    table, _ = world(0, 40_000)
    table.loc[:9999, ["p_black", "p_white"]] = np.nan
    refused = table.p_black.isna() & (table.approved == 0)
    outcomes = [
        audit(table.assign(w=np.where(refused, weight, 1)), weights="w", gates=GATE, favorable="1").verdicts[0].outcome
        for weight in (1.2, 4)
    ]
    assert outcomes == ["PASS", "INCONCLUSIVE"]


def test_a_gap_in_one_stratum_withholds_a_pass_of_any_gap():
    table, black = world(0, 20_000)
    table["job"] = table.index % 8
    flags = {"within": "job", "gates": [GATE, "spd <= 0.15"], "favorable": "1"}
    assert audit(table, **flags).passed
    table.loc[black & (table.job == 0), "approved"] = 0
    assert all(each.inconclusive for each in audit(table, **flags).verdicts)


def test_estimated_groups_do_not_hide_a_doubt_about_a_recorded_attribute():
    table, _ = world(0, 20_000)
    table["sex"] = np.array(["F", "M", "F", "M", None])[table.index % 5]
    table.loc[table.sex.isna(), "approved"] = (table.luck < 0.5).astype(int)
    assert audit(table, sensitive="sex", gates=GATE, favorable="1").verdicts[0].inconclusive


def test_a_lone_column_of_percentages_a_weightless_group_and_a_period_without_the_reference():
    table, _ = world(0, 3000)
    expected = audit(table)["metrics"]["impact_ratio"]
    percent = audit(table.assign(p_black=100 * table.p_black), probabilities="race=p_black")
    others = table.assign(p_black=0.0, p_white=0.0, p_other=1.0, w=0, year=2023)
    joined = pd.concat([others, table.assign(p_other=0.0, w=1, year=2024)])
    for result in (percent, audit(joined, weights="w")):
        assert result["metrics"]["impact_ratio"] == pytest.approx(expected)
    periods = audit(joined, over="year", reference="race=white")["periods"]
    assert [each["metrics"]["impact_ratio"] for each in periods] == [None, pytest.approx(expected)]


def test_a_group_that_the_chances_hardly_show_sets_no_ratio_and_is_named():
    table, _ = world(0, 9000)
    rare = np.random.default_rng(3).uniform(0, 0.01, 9000)
    table = table.assign(p_rare=rare, p_black=table.p_black * (1 - rare), p_white=table.p_white * (1 - rare))
    result = audit(table, gates=GATE)
    assert result["metrics"]["impact_ratio"] > 0.9
    assert result.verdicts[0].inconclusive and "too little about 'rare'" in result.verdicts[0].detail
    assert audit(table, gates=GATE, min_group=result.verdicts[0].detail.split()[-1]).passed
