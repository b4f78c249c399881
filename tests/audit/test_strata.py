"""`--within`: the Mantel-Haenszel ratio against statsmodels, its interval in simulation, and the gates that use it."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

import fairbench
from fairbench.audit.mantel_haenszel import pooled_ratios
from fairbench.audit.rates import Rates
from fairbench.audit.strata import lowest_strata
from fairbench.data.grouping import Grouping
from tests.examples import BERKELEY

GATE = "impact_ratio >= 0.8"


def counts(strata):
    rows = [(job, sex, *own[start : start + 2]) for job, own in strata.items() for sex, start in (("M", 0), ("F", 2))]
    return pd.DataFrame(rows, columns=["job", "sex", "applied", "hired"])


def audit_counts(strata, **more):
    flags = {"counts": "applied", "selected": "hired", "sensitive": "sex", "within": "job"}
    return fairbench.evaluate(dataset=counts(strata), **flags | more)


def audit(table, **more):
    return fairbench.evaluate(dataset=table, **{"predictions": "hired", "sensitive": "sex", "within": "job"} | more)


def world(seed, rows, jobs, ratio=1.0, groups="FM"):
    """Women apply to the easier jobs, which hides any gap."""
    generator = np.random.default_rng(seed)
    job = generator.integers(jobs, size=rows)
    ease = np.linspace(0.1, 0.8, jobs)[job]
    sex = np.where(generator.random(rows) < ease, "F", generator.choice(list(groups[1:]), rows))
    hired = generator.random(rows) < ease * np.where(sex == "F", ratio, 1)
    return pd.DataFrame({"job": job, "sex": sex, "hired": hired.astype(int)})


def oracle(table, low, high):
    crossed = table.groupby(["job", "sex", "hired"]).size()
    cells = [
        [[crossed.get((job, sex, hired), 0) for hired in (1, 0)] for sex in (low, high)] for job in table.job.unique()
    ]
    return StratifiedTable([np.array(each, float) for each in cells if np.sum(each) > 1])


def test_berkeley_equals_statsmodels_and_the_raw_gap_still_fails():
    result = audit_counts(BERKELEY, gates=[GATE, "impact_ratio_within >= 0.8"])
    peer = StratifiedTable([[[a, m - a], [b, f - b]] for m, a, f, b in BERKELEY.values()])
    within = result["groups"][0]["within"]
    assert result["metrics"]["impact_ratio_within"] == pytest.approx(peer.riskratio_pooled)
    assert within["p_value"] == pytest.approx(peer.test_null_odds().pvalue)
    assert within["strata_differ_p_value"] == pytest.approx(peer.test_equal_odds().pvalue)
    assert result["metrics"]["impact_ratio"] == pytest.approx(557 / 1835 / (1198 / 2691))
    assert [each.outcome for each in result.verdicts] == ["FAIL", "PASS"]
    assert [(each["stratum"], each["groups"][0]["selected"]) for each in result["strata"]][:2] == [("A", 89), ("B", 17)]


@pytest.mark.parametrize(("seed", "rows", "jobs"), [(0, 900, 3), (1, 2000, 40), (2, 1500, 600)])
def test_the_worst_pair_of_three_groups_equals_statsmodels(seed, rows, jobs):
    table = world(seed, rows, jobs, 0.7, "FMX")
    result = audit(table)
    ratios = {(a, b): oracle(table, a, b).riskratio_pooled for a in "FMX" for b in "FMX" if a != b}
    assert result["metrics"]["impact_ratio_within"] == pytest.approx(min(ratios.values()))
    for group in result["groups"][0]["groups"]:
        own = [ratio for (low, _), ratio in ratios.items() if [low] == group["values"]]
        assert group["impact_ratio_within"] == pytest.approx(min(1, *own))
    alone = table.groupby("job").sex.transform("nunique") == 1
    assert result["groups"][0]["within"]["rows_alone"] == alone.sum()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("jobs", "size", "ratio"), [(2, 300, 0.7), (20, 30, 0.5), (400, 3, 0.8), (400, 3, 1)])
def test_the_interval_covers_the_truth_in_95_of_100_tables(jobs, size, ratio, weighted):
    generator, covered = np.random.default_rng(0), []
    ease = np.linspace(0.1, 0.8, jobs)[:, None]
    for _ in range(1500):
        woman = generator.random((jobs, size)) < ease
        hired = generator.random((jobs, size)) < ease * np.where(woman, ratio, 1)
        weights = generator.uniform(0.2, 1, (jobs, size)) if weighted else np.ones((jobs, size))
        sums = [
            [(weights**power * side * np.array([woman, ~woman])).sum(2) for power in (1, 2)] for side in (hired, ~hired)
        ]
        rates = Rates.of(*np.array(sums))
        _, low, high, _ = pooled_ratios(rates[0], rates, 1)
        covered.append(low[1] <= ratio <= high[1])
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize(("jobs", "sizes", "rate"), [(20, (5, 200), 0.2), (500, (3, 100), 0.05), (50, (3, 100), 0.9)])
def test_a_fair_table_seldom_has_a_stratum_with_a_sure_gap(jobs, sizes, rate):
    generator, strata = np.random.default_rng(0), Grouping("job", ("any",) * jobs, np.zeros(1))
    rows = generator.poisson(np.array(sizes)[:, None], (200, 2, jobs))
    hits = generator.binomial(rows, rate)
    tables = (Rates.of(*np.array([[own] * 2, [every - own] * 2], float)) for own, every in zip(hits, rows, strict=True))
    assert np.mean([lowest_strata(each, 1, ("F", "M"), strata)[0]["at_most"] < 1 for each in tables]) <= 0.05


def test_a_gap_in_each_of_twenty_jobs_fails_and_leads_the_report():
    table = world(0, 6000, 20, 0.6)
    assert audit(table, within=None, gates=GATE).passed
    result = audit(table, gates=[GATE, "impact_ratio[sex=F] >= 0.8", "spd <= 0.2"])
    assert [each.outcome for each in result.verdicts] == ["FAIL", "FAIL", "INCONCLUSIVE"]
    report = " ".join(result.report().split())
    assert report.index("Among people with the same job, “F” is selected at 0.") < report.index("Over all rows")
    assert "Every group" not in report
    assert "A plot of the table below" in result.report("html")


def test_a_fair_table_passes_within_many_small_strata():
    table = world(3, 4000, 800).assign(sex=np.tile(["F", "M"], 2000))
    assert audit(table, gates=GATE).passed


def test_gaps_that_point_opposite_ways_do_not_cancel_into_a_pass():
    result = audit_counts({"cook": (500, 300, 500, 100), "clerk": (500, 100, 500, 300)}, gates=GATE)
    assert result["metrics"]["impact_ratio_within"] == pytest.approx(1)
    assert result.verdicts[0].outcome == "INCONCLUSIVE"
    assert "Where job is" in result.report()


def test_a_small_stratum_in_which_nobody_of_one_group_is_selected_withholds_a_pass():
    result = audit_counts({"cook": (4000, 2000, 4000, 1800), "clerk": (800, 350, 12, 0)}, gates=GATE)
    assert result.verdicts[0].inconclusive and "in the stratum 'clerk'" in result.verdicts[0].detail


def test_nobody_of_one_group_selected_has_an_interval_and_fails():
    result = audit_counts({"a": (80, 40, 20, 0), "b": (50, 20, 50, 0)}, gates="impact_ratio_within >= 0.8")
    low, high = result["intervals"]["impact_ratio_within"]
    assert low == 0 < high < 0.3
    assert result.verdicts[0].outcome == "FAIL"


@pytest.mark.parametrize("within", ["person", "hired_again"])
def test_strata_that_can_show_nothing_never_pass(within):
    table = world(0, 600, 1).assign(person=np.arange(600), hired_again=lambda rows: rows.hired)
    result = audit(table, within=within, gates="impact_ratio_within >= 0.1")
    assert result["metrics"]["impact_ratio_within"] is None
    assert "needs a stratum that holds two groups" in result.verdicts[0].detail
    assert not result.passed


def test_a_group_that_shares_no_stratum_withholds_a_pass():
    table = world(0, 3000, 4).assign(sex=np.tile(["F", "M"], 1500))
    table.loc[table.job == 2, "sex"] = "X"
    (verdict,) = audit(table, gates="impact_ratio_within >= 0.7").verdicts
    assert verdict.inconclusive and "'X' shares no stratum" in verdict.detail


def test_an_empty_cell_is_a_stratum_and_whole_weights_are_repeats():
    table = world(1, 900, 5, 0.7).assign(k=np.arange(900) % 3 + 1)
    blanked = table.assign(job=table.job.where(table.job > 0))
    repeated = oracle(table.loc[table.index.repeat(table.k)], "F", "M").riskratio_pooled
    assert audit(blanked, weights="k")["metrics"]["impact_ratio_within"] == pytest.approx(repeated)


def test_a_json_report_is_not_called_a_damaged_record():
    audit(world(0, 200, 2)).save("report.json")
    with pytest.raises(fairbench.InputError, match="is a report, and no record"):
        fairbench.report("report.json")


def test_explain_writes_the_strata_as_plain_columns():
    flags = {"counts": "applied", "selected": "hired", "sensitive": "sex", "within": "job"}
    fairbench.explain(dataset=counts(BERKELEY), **flags).write("found.csv")
    pooled = pd.read_csv("found-m-against-f-within-job.csv").set_index("job").loc["Within each"]
    assert pooled["Ratio low"] < pooled["Ratio"] == pytest.approx(0.9449, abs=1e-4)


def test_an_attribute_is_no_stratum():
    with pytest.raises(fairbench.InputError, match="both sensitive and --within"):
        audit(world(0, 200, 2), within="sex")


def scored(seed):
    table = world(seed, 900, 30).drop(columns="hired")
    return table.assign(merit=np.random.default_rng(seed).random(900) + table.job / 10)


def model(rows):
    return (rows.merit + 0.2 * (rows.sex == "M")) / 5


@pytest.mark.parametrize("seed", range(2))
def test_the_top_share_is_taken_in_each_stratum(seed):
    table = scored(seed).assign(score=model)
    jobs = table.groupby("job").score
    top = jobs.rank(ascending=False) <= np.ceil(jobs.transform("size") * 0.2 - 1e-9)
    flags = {"sensitive": "sex", "within": "job", "threshold": "20%", "favorable": "1"}
    rows = table.drop(columns="score")
    by_model = fairbench.evaluate(model, rows, **flags)
    for result in (fairbench.evaluate(dataset=table, scores="score", **flags), by_model):
        assert [each["selected"] for each in result["groups"][0]["groups"]] == top.groupby(table.sex).sum().tolist()
        assert "the top 20% within each job" in result.report()
    predicted = fairbench.predict(model, rows, within="job", threshold="20%", favorable="1")
    assert (predicted.prediction == top).all()
    # A counterpart meets the cut of the row's own stratum.
    cut = (jobs.transform(lambda each: each[top].min()) + jobs.transform(lambda each: each[~top].max())) / 2
    swapped = model(table.assign(sex=table.sex.map({"F": "M", "M": "F"}))) >= cut
    assert by_model["metrics"]["fta"] == pytest.approx((swapped == top).mean())


def test_ties_within_strata_withhold_a_pass():
    table = scored(0).assign(score=np.arange(900) % 3, sex=np.tile(["F", "M"], 450))
    result = audit(table, predictions=None, scores="score", threshold="20%", gates="impact_ratio >= 0.5")
    assert result.verdicts[0].inconclusive and "tie at the cut" in result.verdicts[0].detail


def test_a_new_model_that_opens_a_gap_within_strata_is_a_regression():
    table = world(0, 8000, 2).assign(luck=np.random.default_rng(1).random(8000), repaid=np.arange(8000) % 2)

    def old(rows):
        return (rows.luck < 0.5).astype(int)

    def new(rows):  # about as many women as before, but only because they seek the easy job
        return (rows.luck < np.where(rows.job == 1, 0.9, 0.4) * np.where(rows.sex == "F", 0.6, 1)).astype(int)

    flags = {"label": "repaid", "sensitive": "sex", "within": "job", "drop": "hired"}
    verdicts = {each.name: each.outcome for each in fairbench.evaluate(new, table, baseline=old, **flags).verdicts}
    assert verdicts["no regression in Impact ratio within [sex]"] == "FAIL"
    assert verdicts["no regression in Impact ratio [sex]"] == "PASS"


@pytest.mark.parametrize("flag", [{"within": "job"}, {"over": "job"}, {"probabilities": "race=job"}])
def test_a_repair_and_a_benchmark_decline(flag):
    table = world(0, 200, 2)
    flags = {"dataset": table, "label": "hired", "sensitive": "sex"} | flag
    with pytest.raises(fairbench.InputError, match="cannot steer a repair"):
        fairbench.mitigate(model, require=GATE, **flags)
    with pytest.raises(fairbench.InputError, match="applies to evaluate"):
        fairbench.train("bl", **flags)


def even(rows=9000):
    """Everyone has the same chance in each of six jobs. `luck` picks the rows that a test then changes."""
    generator = np.random.default_rng(0)
    cells = {"job": range(6), "sex": ["F", "M"], "race": list("ABC"), "age": range(20, 66), "hired": [0.0, 1.0]}
    table = pd.DataFrame({name: generator.choice(list(values), rows) for name, values in cells.items()})
    return table, generator.random(rows)


@pytest.mark.parametrize("jobs", [range(6), [0]])
def test_rows_with_no_decision_withhold_a_pass_only_if_they_are_one_group_s(jobs):
    table, luck = even()
    lacking, flags = table.job.isin(jobs) & (luck < 0.7), {"gates": "impact_ratio_within >= 0.8", "favorable": "1"}
    assert audit(table.assign(hired=table.hired.mask(lacking)), **flags).passed
    result = audit(table.assign(hired=table.hired.mask(lacking & (table.sex == "F"))), **flags)
    assert result.verdicts[0].inconclusive and "no decision" in result.verdicts[0].detail


def test_the_ratio_within_does_not_pass_over_unknown_groups_or_the_old():
    (table, luck), flags = even(), {"gates": "impact_ratio_within >= 0.8", "favorable": "1"}
    declined = table.assign(sex=table.sex.mask(luck < 0.1, "Declined"))
    assert audit(declined, **flags).passed and audit(table, sensitive="age", **flags).passed
    assert audit(declined.assign(hired=table.hired.mask(luck < 0.05, 0)), **flags).verdicts[0].inconclusive
    aged = table.assign(hired=table.hired.mask((table.age >= 62) & (luck < 0.45), 0))
    assert audit(aged, sensitive="age", **flags).verdicts[0].outcome == "FAIL"


def test_a_named_group_s_stratum_counts_though_another_group_has_a_worse_one():
    table, luck = even()
    table.loc[
        ((table.race == "A") & (table.job == 0)) | ((table.race == "B") & (table.job == 1) & (luck < 0.7)), "hired"
    ] = 0
    gates = [f"impact_ratio[race={group}] >= 0.8" for group in "bC"]
    verdicts = audit(table, sensitive="race", favorable="1", gates=gates).verdicts
    assert [each.outcome for each in verdicts] == ["INCONCLUSIVE", "PASS"]


def test_a_new_model_whose_gaps_cancel_out_does_not_pass_against_the_old():
    table, luck = even()

    def model(shift):
        return lambda rows: rows.luck > 0.5 + shift * np.where((rows.sex == "F") == (rows.job < 3), 1, -1)

    flags = {"sensitive": "sex", "within": "job", "label": "hired", "favorable": "1", "baseline": model(0)}
    verdicts = fairbench.evaluate(model(0.2), table.assign(luck=luck), **flags).verdicts
    assert [each.outcome for each in verdicts if "within" in each.name] == ["INCONCLUSIVE"]
