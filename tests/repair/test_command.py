"""`mitigate --require`: what it promises, what it reports, and when it must refuse."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from fairlearn.metrics import demographic_parity_difference, demographic_parity_ratio, equal_opportunity_difference
from repair.worlds import FEATURES, TABLE, applicants, booster, ratio
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier

import fairbench
from fairbench.repair.strategies import correction

PAST, GIVEN, FRESH = applicants(3000, 1), applicants(5000, 2), applicants(20_000, 3)
BY_SEX = TABLE | {"sensitive": "sex"}
FLAGS = ["--dataset", "given.csv", "--label", "repaid", "--favorable", "1", "--sensitive", "sex"]
RATIO = "impact_ratio >= 0.8"


@pytest.fixture(scope="module")
def old():
    return booster("xgboost", PAST)


@pytest.fixture
def quick(only):
    only(correction)


@pytest.fixture
def mitigate(cli, old):
    old.save_model("old.json")
    GIVEN.to_csv("given.csv", index=False)
    return lambda *arguments: cli("mitigate", "old.json", *FLAGS, *arguments)


def search(model, require=RATIO, table=GIVEN, **more):
    return fairbench.mitigate(model, dataset=table, require=require, **BY_SEX | more)


def test_the_record_of_the_search(mitigate, old):
    GIVEN[:3000].to_csv("given.csv", index=False)
    (test := FRESH[:5000]).to_csv("test.csv", index=False)
    outputs = ["--to", "new.json", "--report", "search.html", "--junit", "checks.xml", "--json"]
    before, after = mitigate("--require", RATIO, "--test-data", "test.csv", *outputs).records
    was = old.predict(test[FEATURES]) == 1
    new = xgboost.Booster(model_file="new.json").inplace_predict(test[FEATURES])
    now = new > 0.5
    assert before["metrics"]["impact_ratio"] == pytest.approx(ratio(was, test.sex))
    low, high = after["intervals"]["impact_ratio"]
    assert low < ratio(now, test.sex) < high and after["verdicts"][0]["outcome"] == "PASS"
    for group in after["repair"]["groups"]:
        old_own, new_own = was[test.sex == group["group"]], now[test.sex == group["group"]]
        assert (group["before"], group["after"]) == pytest.approx((old_own.mean(), new_own.mean()))
        assert (group["gain"], group["lose"]) == ((new_own > old_own).sum(), (new_own < old_own).sum())
    page = Path("search.html").read_text(encoding="utf-8")
    top, rest = page.split("<h2>Checks</h2>")
    named = ("old.json", "new.json", "given", "own, 0.5", after["repair"]["date"], "Each candidate&#39;s AUC")
    assert all(text in top for text in (*named, "AUC goes from", "Calibration error", "EOD [sex]", "sex: F"))
    assert all(text in rest for text in ("Every candidate, on 3,000 validation rows", "gained and lost weight"))
    candidates, chosen = after["repair"]["candidates"], after["repair"]["chosen"]
    assert {each["kind"] for each in candidates} == {"old model", "leaving out", "multipliers", "correction"}
    assert [not each["reason"] for each in candidates] == [place == chosen for place in range(len(candidates))]
    margins = [logit(each) for each in (old.predict_proba(test[FEATURES])[:, 1], new)]
    told = roc_auc_score(test.sex == "F", margins[1] - margins[0])
    assert after["repair"]["revealed"] == [{"attribute": "sex", "group": "F", "auc": pytest.approx(told, abs=1e-3)}]
    assert "selected less" not in page and RATIO[:12] in Path("checks.xml").read_text()


def test_the_test_rows_play_no_part_in_the_choice(old):
    test = GIVEN[3000:]
    spoilt = test.assign(repaid=1 - test.repaid, income=-test.income, hours=0.0)
    first, second = (search(old, table=GIVEN[:3000], test_data=rows) for rows in (test, spoilt))
    assert first.after["repair"]["candidates"] == second.after["repair"]["candidates"]
    assert first.nearest.get_booster().save_raw() == second.nearest.get_booster().save_raw()


def test_when_nothing_meets_the_requirements_it_shows_the_nearest_and_writes_nothing(quick, mitigate):
    Path("new.json").write_text("mine")
    result = mitigate("--require", RATIO, "--require", "acc >= before.acc + 0.05", "--to", "new.json")
    assert result.code == 1 and Path("new.json").read_text() == "mine"
    assert (
        "No better alternative was found" in result.out and "nearest" in result.out and "was not written" in result.err
    )


def test_a_choice_that_fails_on_the_test_rows_is_no_repair(quick, old):
    # Among these people, women earn less as well.
    test = GIVEN[3000:].assign(income=lambda rows: rows.income - 0.8 * (rows.sex == "F"))
    result = search(old, table=GIVEN[:3000], test_data=test, to="new.json")
    assert result.after["repair"]["found"] and not result.passed and not Path("new.json").exists()
    assert "did not pass" in result.report() and result.after["model_file"] is None
    for use in (lambda: result.model, lambda: result.save_model("new.json")):
        with pytest.raises(fairbench.InputError, match="did not pass"):
            use()


def test_levelling_down_is_named(quick, old):
    result = search(old, [RATIO, "positive_rate <= before.positive_rate - 0.15"])
    assert any("because a group is selected less" in text for text in result.verdicts[0].caveats)
    assert "'M' falls from" in result.report("markdown").replace("\\", "")


@pytest.mark.parametrize(
    ("require", "measure", "low", "high"),
    [
        ("spd[sex] <= 0.1", demographic_parity_difference, 0, 0.1),
        ("eod[sex] <= 0.08", equal_opportunity_difference, 0, 0.08),
        ("impact_ratio[SEX] >= before.impact_ratio[sex] + 0.15", demographic_parity_ratio, 0.72, 1),
    ],
)
def test_each_kind_of_gap_holds_on_other_people_for_the_one_attribute_named(quick, old, require, measure, low, high):
    result = search(old, require, sensitive="sex,race")
    was, now = (model.predict(FRESH[FEATURES]) for model in (old, result.model))
    figures = [measure(FRESH.repaid, each, sensitive_features=FRESH.sex) for each in (was, now)]
    assert [low <= each <= high for each in figures] == [False, True]
    assert ratio(now, FRESH.race) > ratio(was, FRESH.race) - 0.04


def test_the_report_has_the_figure_of_a_group_that_two_attributes_name(old):
    rows, require = GIVEN[:1500], "impact_ratio[race='B', sex=F] >= 0.1"
    result = search(old, require, rows, sensitive="sex,race", test_data=GIVEN[-1000:])
    rates = rows.assign(selected=old.predict(rows[FEATURES])).groupby(["sex", "race"], observed=True).selected.mean()
    own = result.after["repair"]["candidates"][0]["metrics"]
    assert own["impact_ratio[sex=F × race='B']"] == pytest.approx(rates["F", "b"] / rates.max())
    assert "Impact ratio [sex=F × race='B'] |" in " ".join(result.report("markdown").replace("\\", "").split())


def test_weights_and_unlabelled_rows_count(quick, old):
    def hard(table):
        """Women with low incomes have no outcome, and a large weight."""
        poor = (table.sex == "F") & (table.income < -0.5)
        return table.assign(weight=1 + 0.7 * poor, repaid=table.repaid.mask(poor).astype("Int64"))

    fresh = hard(FRESH)
    weighted = {"sensitive_features": fresh.sex, "sample_weight": fresh.weight}
    aware, plain = (
        search(old, "impact_ratio >= 0.65", hard(GIVEN), weights="weight"),
        search(old, "impact_ratio >= 0.65"),
    )
    decisions = [each.model.predict(FRESH[FEATURES]) for each in (aware, plain)]
    assert [demographic_parity_ratio(each, each, **weighted) >= 0.65 for each in decisions] == [True, False]


def test_a_table_with_no_outcomes_and_a_threshold_on_the_bad_class(quick, old):
    result = search(old, table=GIVEN.drop(columns="repaid"), label=None, threshold="0=0.35")
    assert ratio(result.model.predict_proba(FRESH[FEATURES])[:, 0] < 0.35, FRESH.sex) >= 0.8
    assert result.after["metrics"]["acc"] is None and "deploy it with that one" in result.report("markdown")


def test_fta_with_the_proxies_moved(old):
    result = search(old, "fta_proxy >= 0.93", proxies="hours")
    assert result.before["metrics"]["fta_proxy"] < 0.9 and result.after["metrics"]["fta_proxy"] >= 0.93
    # The true counterpart works 1.5 hours more as a man.
    moved = FRESH.assign(hours=FRESH.hours + np.where(FRESH.sex == "F", 1.5, -1.5))
    assert (result.model.predict(FRESH[FEATURES]) == result.model.predict(moved[FEATURES])).mean() >= 0.93


def test_groups_too_small_to_judge_are_named_and_cannot_pass_unseen(quick, old):
    table = GIVEN.assign(race=np.where(np.arange(len(GIVEN)) < 25, "rare", np.where(GIVEN.race == "c", "c", "a")))
    table.loc[:24, "income"] = -9
    result = search(old, table=table, sensitive="race")
    assert "too small to judge on the test rows: 'rare'" in " ".join(result.after["repair"]["cautions"])
    assert not result.passed
    assert search(old, table=table, sensitive="race", min_group=30).passed


def test_a_stated_minimum_is_about_the_whole_table_and_not_its_test_rows(quick, old):
    table = GIVEN.assign(race=np.where(np.arange(len(GIVEN)) < 260, "few", np.where(GIVEN.sex == "F", "a", "b")))
    table.loc[:259, "income"] -= 2
    result = search(old, table=table, sensitive="race", min_group=200)
    (few,) = [group for group in result.after["groups"][0]["groups"] if group["values"] == ["few"]]
    assert few["rows"] < 200 and few["counted"] and result.after["repair"]["min_group"] == 200


def test_a_model_that_has_memorised_the_table_is_doubted(quick):
    columns, table = ["income", "debt"], GIVEN[:1500]
    forest = RandomForestClassifier(15, random_state=0).fit(table[columns], table.repaid)
    assert "memorised" in search(forest, "spd <= 0.5", table).verdicts[0].caveats[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Say what the new model must meet"),
        (["--require", "impact_ratio[age] >= 0.8"], "Unknown sensitive attribute 'age'"),
        (["--require", "fairness >= 1"], "Cannot use the gate"),
        (["--require", RATIO, "--to", "old.json"], "a file that this command reads"),
        (["--require", RATIO, "--report", "given.csv"], "a file that this command reads"),
        (["--require", RATIO, "--to", "new.json", "--report", "new.json"], "both name"),
        (["--require", RATIO, "--to", "new.onnx"], "end it in .json or .ubj"),
        (["--require", RATIO, "--epochs", "3"], "The search does not"),
        (["--require", RATIO, "--threshold", "1"], "between 0 and 1"),
        (["--require", RATIO, "--set", "confidence=2"], "confidence"),
    ],
)
def test_bad_usage_names_its_cause_and_changes_nothing(mitigate, arguments, message):
    files = {path: path.read_bytes() for path in Path().iterdir()}
    result = mitigate(*arguments)
    assert result.code == 2 and message in " ".join(result.err.split())
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == files


def test_models_that_a_correction_would_misread_are_refused():
    columns, generator = ["income", "debt"], np.random.default_rng(0)
    tuned = FixedThresholdClassifier(LogisticRegression(), threshold=0.7).fit(PAST[columns], PAST.repaid)
    for model, message in [
        (lambda rows: (rows.income > 0).astype(int), "gives only decisions"),
        (lambda rows: generator.random(len(rows)), "differently from call to call"),
        (tuned, "a rule of its own"),
    ]:
        with pytest.raises(fairbench.InputError, match=message):
            search(model, table=GIVEN[:500])


def test_outputs_that_seem_to_mean_other_classes_stop_the_repair(quick, old):
    # The model's 1 is "approved", which sorts first.
    table = GIVEN.assign(repaid=np.where(GIVEN.repaid, "approved", "refused"))
    with pytest.raises(fairbench.InputError, match="add --classes refused,approved"):
        search(old.get_booster(), table=table, favorable="approved")
    new = search(old.get_booster(), table=table, favorable="approved", classes="refused,approved").model
    assert ratio(new.inplace_predict(FRESH[FEATURES]) > 0.5, FRESH.sex) >= 0.8


def test_a_method_is_judged_by_the_requirements_too(cli):
    GIVEN[:1000].to_csv("given.csv", index=False)
    (record,) = fairbench.train("bl", "given.csv", model="lr", epochs=10, **BY_SEX)
    common = ["mitigate", record["model_file"], "--method", "unaware", "--to", "new.safetensors", "--threshold", "0.6"]
    assert cli(*common, "--require", "acc >= 0.99").code == 1 and not Path("new.safetensors").exists()
    before, after = cli(*common, "--require", "fta >= 1", "--json").records
    assert before["threshold"] == after["threshold"] and before["metrics"]["fta"] < 1
    assert fairbench.evaluate("new.safetensors", threshold=0.6)["metrics"] == pytest.approx(after["metrics"])


def test_the_pages_python_example_runs(old):
    page = (Path(__file__).parents[2] / "docs" / "repair.md").read_text(encoding="utf-8")
    names = {"fairbench": fairbench, "model": old, "applicants": GIVEN}
    exec(page.split("```python")[1].split("```")[0], names)
    assert ratio(names["decisions"], GIVEN.sex) >= 0.8


def test_the_search_is_a_method_of_compare(cli):
    GIVEN.to_csv("given.csv", index=False)
    arguments = ["--method", "bl,repair", "--model", "lr", "--runs", 2, "--epochs", 10, "--json"]
    result = cli("compare", *FLAGS, *arguments, "--set", "repair.require=impact_ratio >= 0.7; fta >= 1")
    metrics = pd.DataFrame([each["metrics"] for each in result.records], [each["method"] for each in result.records])
    assert metrics.impact_ratio["bl"].max() < 0.7 <= metrics.impact_ratio["repair"].min()
    assert metrics.fta["repair"].min() == 1
