"""--amounts: a column of pay, and regression models, against statsmodels and brute force."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fairbench
from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.data.strata import strata_of
from fairbench.errors import InputError
from fairbench.opening.any_model import open_case
from fairbench.results.faults import verified
from fairbench.results.metrics import METRICS

WOMAN = "I(sex == 'F')[T.True]"


def staff(rows=1_500, effect=-2_000, seed=0):
    generator = np.random.default_rng(seed)
    woman = generator.random(rows) < 0.45
    table = pd.DataFrame({"sex": np.where(woman, "F", "M"), "age": generator.uniform(20, 65, rows)})
    table["grade"] = generator.integers(1, 6, rows) + (~woman & (generator.random(rows) < 0.5))
    table["job"] = generator.choice(["clerk", "cook", "nurse"], rows)
    noise = generator.normal(0, 800 * table.grade)
    pay = 30_000 + 6_000 * table.grade + 100 * table.age + 3_000 * (table.job == "nurse") + effect * woman + noise
    return table.assign(pay=pay.round())


def audit(table, **more):
    return fairbench.evaluate(dataset=table, **{"amounts": "pay", "sensitive": "sex"} | more)


def assert_gap(entry, fit):
    assert [entry["gap"], *entry["intervals"]["gap"]] == pytest.approx([fit.params[WOMAN], *fit.conf_int().loc[WOMAN]])
    assert entry["p_value"] == pytest.approx(fit.pvalues[WOMAN], rel=1e-3)


@pytest.mark.parametrize(
    "flags", [{}, {"within": "job", "legitimate": ["grade", "age"]}, {"weights": "w"}, {"split_by": "person"}]
)
def test_pay_equals_statsmodels(flags):
    table = staff().assign(w=lambda each: each.age / 10 if "weights" in flags else 1, person=np.arange(1_500) // 3)
    result = audit(table, **{"legitimate": ["grade", "age", "job"]} | flags)
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": table.person}} if "split_by" in flags else {"cov_type": "HC1"}
    )
    raw, adjusted = (
        smf.wls(f"pay ~ I(sex == 'F') {controls}", table, weights=table.w).fit(use_t=True, **errors)
        for controls in ("", "+ grade + age + job")
    )
    (entry,) = result["adjusted"]
    assert_gap(entry, adjusted)
    assert_gap(entry["raw"], raw)
    assert result["metrics"]["adjusted_gap"] == -entry["gap"] and entry["odds_ratio"] is None
    for name in ("grade", "age"):
        difference = smf.wls(f"{name} ~ I(sex == 'F')", table, weights=table.w).fit().params[WOMAN]
        assert entry["parts"][name] == pytest.approx(difference * adjusted.params[name], rel=1e-4)


def test_each_groups_figures_and_every_report():
    table = staff(400)
    result = audit(table, legitimate="grade", gates="adjusted_gap <= 500")
    women, men = (table.pay[table.sex == sex] for sex in "FM")
    gap, pooled = women.mean() - men.mean(), np.sqrt(smf.ols("pay ~ sex", table).fit().scale)
    expected = {"rows": len(women), "mean": women.mean(), "median": women.median(), "spread": women.std(), "gap": gap}
    expected |= {"percent": 100 * gap / men.mean(), "standardised": gap / pooled}
    found = result.group_tables["sex"].set_index("group")
    assert (
        found.loc["F", list(expected)].to_dict() == pytest.approx(expected) and found.loc["M", "median"] == men.median()
    )
    for format in ("terminal", "markdown", "html"):
        report = " ".join(result.report(format).split())
        assert f"is {-gap:,.0f} below that of" in report and "With grade held equal" in report
        assert "selected" not in report.lower() and "four-fifths" not in report
    assert all(result.report(format) for format in ("json", "csv", "latex"))
    assert verified(json.loads(json.dumps(result, allow_nan=False)), Path("audit.json")).amounts["name"] == "pay"


def test_strata_alone_are_held_equal():
    table = staff(400)
    fit = smf.ols("pay ~ I(sex == 'F') + C(grade)", table).fit(cov_type="HC1", use_t=True)
    assert_gap(audit(table, within="grade")["adjusted"][0], fit)


def test_counts_are_people():
    table = staff(100).assign(people=np.resize([1, 2, 5], 100))
    counted, listed = audit(table, counts="people"), audit(table.loc[table.index.repeat(table.people)], drop="people")
    assert counted["adjusted"] == listed["adjusted"]


@pytest.mark.parametrize("world", ["plain", "weighted", "repeated", "small strata"])
def test_intervals_cover_the_truth(world):
    table, generator = staff(400), np.random.default_rng(1)
    table["w"], table["team"] = generator.uniform(0.3, 3, 400), np.arange(400) // 4
    flags = {"weighted": {"weights": "w"}, "repeated": {"split_by": "team"}, "small strata": {"within": "team"}}
    keywords = {"amounts": "pay", "sensitive": "sex", "legitimate": "grade", "reference": "sex=M"}
    case = open_case(None, table, keywords | flags.get(world, {}))
    strata, covered = strata_of(case.dataset), []
    woman = (table.sex == "F").to_numpy()
    for _ in range(1_000):
        noise = generator.normal(0, table.grade * (1 + woman))
        noise += generator.normal(0, 4, 100)[table.team] * woman if world == "repeated" else 0
        again = replace(case, column_scores=replace(case.column_scores, values=table.grade.to_numpy() - woman + noise))
        low, high = Adjustment(Compared(again, case.dataset.groupings), strata).gap(0)["intervals"]["gap"]
        covered.append(low <= -1 <= high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_the_gate_is_in_the_amounts_units_and_no_other_can_pass():
    flags = {"legitimate": ["grade", "age", "job"], "gates": "adjusted_gap <= 1000"}
    assert audit(staff(effect=0), **flags).passed and audit(staff(), **flags).verdicts[0].outcome == "FAIL"
    assert audit(staff(effect=0), gates="adjusted_gap <= 1000").verdicts[0].outcome == "FAIL"  # the raw gap
    gates = [
        f"{name}{of} >= 0"
        for name in METRICS
        if name != "adjusted_gap"
        for of in ("", "[sex]")[: 1 + ("ratio" in name)]
    ]
    for model in (None, lambda rows: rows.grade * 1.5):
        verdicts = fairbench.evaluate(model, staff(200), amounts="pay", sensitive="sex", gates=gates).verdicts
        assert all(not each.passed and "these are amounts" in each.detail for each in verdicts)


def test_small_units_widen_no_margin():
    """The estimate meets the limit, and these few rows cannot show that the truth does."""
    table = pd.DataFrame({"sex": np.resize(["F", "F", "M", "M"], 80), "pay": np.resize([0.04, 0.08], 80)})
    assert audit(table, gates="adjusted_gap <= 0.001").verdicts[0].outcome == "INCONCLUSIVE"


def test_lower_is_better_makes_the_cheapest_group_the_reference():
    table = staff(400)
    assert [audit(table, lower_is_better=each)["adjusted"][0]["reference"] for each in (None, True)] == ["M", "F"]
    largest = table.job.value_counts().index[0]
    assert {entry["reference"] for entry in audit(table, sensitive="job")["adjusted"]} == {largest}


@pytest.mark.parametrize("written", ["${:,.2f}", "{:,.0f} EUR", "£{:.0f}"])
def test_currency_signs_are_read(written, tmp_path):
    table = staff(200)
    table.assign(pay=table.pay.map(written.format)).to_csv(tmp_path / "pay.csv", index=False)
    assert audit(tmp_path / "pay.csv")["adjusted"] == audit(table)["adjusted"]


@pytest.mark.parametrize(("cell", "words"), [("€50,000", "mixes"), ("about 50k", "about 50k")])
def test_a_cell_that_is_no_amount_is_named(cell, words, tmp_path):
    table = staff(200).assign(pay=lambda each: each.pay.map("${:,.0f}".format))
    table.loc[7, "pay"] = cell
    table.to_csv(tmp_path / "pay.csv", index=False)
    with pytest.raises(InputError, match=words):
        audit(tmp_path / "pay.csv")


def test_amounts_that_one_group_lacks_let_no_gate_pass():
    table = staff(effect=0)
    flags = {"legitimate": ["grade", "age", "job"], "gates": "adjusted_gap <= 1000"}
    assert audit(table.assign(pay=table.pay.mask(table.index % 9 == 0)), **flags).passed
    lacking = audit(table.assign(pay=table.pay.mask((table.sex == "F") & (table.index % 3 == 0))), **flags)
    assert lacking.verdicts[0].outcome == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"threshold": 0.5}, "not to --amounts"),
        ({"predictions": "job"}, "not to --amounts"),
        ({"legitimate": "pay"}, "holds the amounts"),
        ({"amounts": "job"}, "job"),
        ({"amounts": "wage"}, "wage"),
        ({"amounts": "empty"}, "no amounts"),
        ({"amounts": "of_men"}, "Fewer than two groups"),
    ],
)
def test_what_has_no_meaning_is_refused(flags, words):
    table = staff(100).assign(empty=np.nan, of_men=lambda each: each.pay.where(each.sex == "M"))
    with pytest.raises(InputError, match=words):
        audit(table, **flags)


def test_equal_amounts_have_no_gap():
    result = audit(staff(200).assign(pay=lambda each: 1e4 * each.grade), legitimate="grade", gates="adjusted_gap <= 1")
    assert result.passed and not result["adjusted"][0]["significant"]
    assert audit(staff(200).assign(pay=5.0), legitimate="grade", gates="adjusted_gap <= 1").passed


def typed(table):
    return table[["sex", "age", "grade", "job"]].astype({"sex": "category", "job": "category"})


def pipeline(last):
    encoding = make_column_transformer((OneHotEncoder(), ["sex", "job"]), (StandardScaler(), ["age", "grade"]))
    return make_pipeline(encoding, last)


SMALL = {"n_estimators": 8, "max_depth": 4}
TREES = {
    "xgboost": lambda: xgboost.XGBRegressor(**SMALL, enable_categorical=True, n_jobs=1),
    "xgboost gamma": lambda: xgboost.XGBRegressor(**SMALL, enable_categorical=True, n_jobs=1, objective="reg:gamma"),
    "lightgbm": lambda: lightgbm.LGBMRegressor(**SMALL, learning_rate=0.5, verbose=-1, n_jobs=1),
    "lightgbm tweedie": lambda: lightgbm.LGBMRegressor(
        **SMALL, learning_rate=0.5, verbose=-1, n_jobs=1, objective="tweedie"
    ),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(max_iter=8, max_depth=4, learning_rate=0.5),
    "boosting": lambda: pipeline(ensemble.GradientBoostingRegressor(**SMALL, learning_rate=0.5)),
    "forest": lambda: pipeline(ensemble.RandomForestRegressor(**SMALL)),
    "tree": lambda: pipeline(DecisionTreeRegressor(max_depth=6)),
    "booster in a pipeline": lambda: pipeline(xgboost.XGBRegressor(**SMALL, n_jobs=1)),
}


@pytest.mark.parametrize("kind", TREES)
def test_the_largest_change_of_trees_is_exact_over_a_continuous_attribute(kind):
    table = staff(300)
    model, rows = TREES[kind]().fit(typed(table), table.pay), typed(table)
    result = fairbench.evaluate(model, rows.assign(pay=table.pay), amounts="pay", sensitive=["sex", "age"])
    # Every split lies between two ages of the training rows, or on one.
    grid = list(product("FM", table.age))
    copies = rows[:12].loc[np.repeat(range(12), len(grid))]
    copies = copies.assign(sex=pd.Categorical([sex for sex, _ in grid] * 12), age=[age for _, age in grid] * 12)
    own = model.predict(rows)
    largest = np.abs(model.predict(copies).reshape(12, -1) - own[:12, None]).max(axis=1)
    assert result["amounts"]["exact"] and largest.min() > 0
    found = np.abs(result["amounts"]["changes"][:12])
    # Two splits may lie between the same two ages, and only the walk finds the cell between them.
    assert (found >= largest - 0.02).all() and np.median(found - largest) == pytest.approx(0, abs=0.02)
    assert result["groups"][0]["groups"][0]["mean"] == pytest.approx(own[table.sex == "F"].mean())


@pytest.mark.parametrize("kind", ["xgboost gamma", "lightgbm"])
@pytest.mark.parametrize("flags", [["--amounts", "pay"], ["--label", "pay"], ["--drop", "pay"]])
def test_a_regression_file_is_audited_from_the_command_line(kind, flags, cli):
    table = staff(300)
    model = TREES[kind]().fit(typed(table), table.pay)
    (model.booster_ if kind == "lightgbm" else model).save_model("model.json")
    table.to_csv("pay.csv", index=False)
    (result,) = cli("evaluate", "model.json", "--dataset", "pay.csv", "--sensitive", "sex", *flags, "--json").records
    other = typed(table).assign(sex=pd.Categorical(np.where(table.sex == "F", "M", "F")))
    assert result["amounts"]["changes"] == pytest.approx(model.predict(other) - model.predict(typed(table)), abs=0.02)


def test_xgboosts_file_gives_its_amounts_without_the_library(monkeypatch):
    table = staff(300)
    model = TREES["xgboost gamma"]().fit(typed(table), table.pay)
    model.save_model("model.json")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    result = fairbench.evaluate("model.json", table, amounts="pay", sensitive="sex")
    assert result["groups"][0]["groups"][0]["mean"] == pytest.approx(
        model.predict(typed(table))[table.sex == "F"].mean()
    )


def test_changes_that_cancel_in_the_mean_lead_the_report():
    def price(rows):
        assert "pay" not in rows
        return 100 + np.where(rows.sex == "F", 1, -1) * np.where(rows.job == "cook", 20, -10)

    result = fairbench.evaluate(price, staff(), amounts="pay", sensitive="sex")
    assert set(np.abs(result["amounts"]["changes"])) == {20, 40} and result["amounts"]["exact"]
    assert "Changing only sex moves an amount by up to 40" in result.report("terminal").split("\n\n")[1]


def test_a_search_is_not_called_exact():
    table = staff(200)
    model = pipeline(LinearRegression()).fit(typed(table), table.pay)
    result = fairbench.evaluate(model, table, label="pay", sensitive="age")
    slope = model[-1].coef_[-2] / table.age.std(ddof=0)
    farthest = np.maximum(table.age - table.age.min(), table.age.max() - table.age)
    assert np.abs(result["amounts"]["changes"]) == pytest.approx(abs(slope) * farthest)
    assert not result["amounts"]["exact"] and "may be larger" in result.report("markdown")


def test_a_model_that_is_blind_or_random_is_not_called_fair():
    table, generator = staff(200), np.random.default_rng(2)
    blind = fairbench.evaluate(LinearRegression().fit(table[["grade"]], table.pay), table, label="pay", sensitive="sex")
    assert not any(blind["amounts"]["changes"]) and "no sign of fairness" in blind.report("markdown")
    for model in (lambda rows: generator.random(len(rows)), lambda rows: rows.grade + (rows.sex == "Female")):
        result = fairbench.evaluate(model, table, amounts="pay", sensitive="sex")
        assert "changes" not in result["amounts"] and "could not be tested" in result.report("markdown")


def test_only_evaluate_takes_a_regression_and_amounts_take_no_classifier():
    table = staff(200).assign(high=lambda each: (each.pay > 55_000).astype(int))
    booster = TREES["lightgbm"]().fit(typed(table), table.pay).booster_
    flags = {"amounts": "pay", "sensitive": "sex"}
    for words, call in {
        "is a classifier": lambda: fairbench.evaluate(
            LogisticRegression().fit(table[["grade"]], table.high), table, **flags
        ),
        "one finite number": lambda: fairbench.evaluate(lambda rows: rows.job, table, **flags),
        "not to --amounts": lambda: fairbench.evaluate(booster, table, baseline=booster, **flags),
        "use `evaluate`": lambda: fairbench.explain(booster, table, **flags),
        "is a regression": lambda: fairbench.mitigate(
            booster, dataset=table, label="high", sensitive="sex", require="spd <= 0.1"
        ),
    }.items():
        with pytest.raises(InputError, match=words):
            call()


@pytest.mark.parametrize(("unit", "gate"), [(1, "adjusted_gap[sex=F] >= -1000"), (1_000, "adjusted_gap <= 1000")])
def test_a_gate_that_cannot_fail_is_refused(unit, gate):
    """A gap has no sign, and 52.000 is read as 52."""
    with pytest.raises(InputError, match="cannot fail"):
        audit(staff(200).assign(pay=lambda each: each.pay / unit), gates=gate)


@pytest.mark.parametrize("code", ["copy", "wider_pair", "small_gap", "binned_gap"])
def test_a_gap_that_no_figure_shows_lets_no_gate_pass(code):
    table = staff(effect=0).assign(pay=lambda each: 30_000 + 6_000 * each.grade + 100 * (each.index % 7))
    few = table.assign(sex=table.sex.mask(table.index < 1, "X"), pay=table.pay + 3_000 * (table.index % 5 - 1))
    changed, flags, remedy = {
        "copy": (
            staff().assign(monthly=lambda each: each.pay // 12),
            {"legitimate": ["grade", "monthly"]},
            {"gates": "adjusted_gap <= 9000"},
        ),
        "wider_pair": (
            table.assign(
                pay=table.pay + (pd.factorize(table.job.map(table.job.value_counts()), sort=True)[0] + 2) % 3 * 700
            ),
            {"sensitive": "job"},
            {"reference": f"job={table.job.mode()[0]}"},
        ),
        "small_gap": (few, {}, {"min_group": 30}),
        "binned_gap": (
            table.assign(pay=table.pay - 4_000 * (table.age > 63)),
            {"sensitive": "age"},
            {"gates": "adjusted_gap <= 5000"},
        ),
    }[code]
    flags = {"legitimate": "grade", "gates": "adjusted_gap <= 1000"} | flags
    result = audit(changed, **flags)
    assert result["metrics"]["adjusted_gap"] < 1_000 and result.verdicts[0].outcome == "INCONCLUSIVE"
    assert code in [note.code for note in result.completed[0].notes]
    assert audit(changed, **flags | remedy).passed


def test_the_headline_has_an_intersection_and_a_group_without_amounts():
    table = staff(effect=0).assign(old=lambda each: np.where(each.age > 42, "yes", "no"))
    crossed = table.assign(pay=table.pay + 5_000 * ((table.sex == "F") ^ (table.old == "yes")))
    assert "×" in audit(crossed, sensitive=["sex", "old"], legitimate="grade").report().split("pay by sex")[0]
    lacking = audit(table.assign(pay=table.pay.mask(table.job == "cook")), sensitive="job")
    assert "empty outcome" in " ".join(lacking.report().split("pay by job")[0].split())


@pytest.mark.parametrize("held", [{"within": "job"}, {"legitimate": ["grade", "age", "job"]}])
def test_opposite_gaps_in_two_jobs_do_not_cancel_into_a_pass(held):
    table = staff(3_000, effect=0)
    table["sex"] = table.sex.mask(table.index % 5 == 0, "X")
    rise = (table.sex == "F") * table.job.map({"clerk": -0.1, "cook": 0.1, "nurse": 0})
    gates = [f"adjusted_gap{each} <= 1000" for each in ("", "[sex=F]", "[sex=M]", "[sex=X]")] + ["adjusted_gap <= 8000"]
    flags = {"legitimate": ["grade", "age"], "reference": "sex=M", "gates": gates} | held
    assert audit(table, **flags).passed
    table["pay"] *= 1 + rise
    result = audit(table, **flags)
    assert result["metrics"]["adjusted_gap"] < 1_000
    assert [each.outcome for each in result.verdicts] == ["INCONCLUSIVE"] * 3 + ["PASS"] * 2
    (widest,) = result["groups"][0]["within"]["widest"]
    fit = smf.ols(
        "pay ~ I(sex == 'F') + grade + age", table[(table.job == widest["stratum"]) & (table.sex != "X")]
    ).fit()
    assert widest["figure"] == pytest.approx(abs(fit.params[WOMAN]), rel=0.1)
    assert "Other strata hide that" in " ".join(result.report().split("pay by sex")[0].split())


@pytest.mark.parametrize("held", [{"within": "job"}, {"legitimate": ["grade", "job"], "categorical": "job"}])
@pytest.mark.parametrize("jobs", [3, 40, 400])
def test_no_job_stands_out_where_each_has_its_own_scale_and_the_same_gap(jobs, held):
    """Pay is skewed, a grade is worth more in some jobs, and women have lower grades."""
    alarms = 0
    for seed in range(8):
        table, generator = staff(2_000, seed=seed), np.random.default_rng(seed + 100)
        job = generator.integers(jobs, size=2_000)
        pay = (1 + job % 3) * (2_000 * table.grade + generator.lognormal(7, 1, 2_000)) - 500 * (table.sex == "F")
        result = audit(table.assign(job=job, pay=pay), **{"legitimate": "grade"} | held)
        alarms += bool(result["groups"][0]["within"]["widest"])
    assert alarms == 0


@pytest.mark.parametrize("held", [{"within": "job"}, {"legitimate": "skill,team,site,job"}])
def test_no_job_stands_out_where_pay_is_fair_and_the_fit_is_poor(held):
    """Women have less of a skill, whose worth depends on the job. Each control multiplies pay, so a sum fits badly."""
    alarms, rows = 0, 6_000
    for seed in range(12):
        generator = np.random.default_rng(seed)
        woman = generator.random(rows) < 0.4
        table = pd.DataFrame({"sex": np.where(woman, "F", "M"), "skill": generator.normal(-0.8 * woman)})
        merit = table.skill + generator.normal(size=rows)
        for name, count in {"job": 3, "team": 12, "site": 80}.items():
            table[name] = (generator.integers(count, size=rows) + woman * (generator.random(rows) < 0.3)) % count
            merit += generator.normal(0, 0.7, count)[table[name]] * (1 + table.skill / 2 * (name == "job"))
        flags = {"legitimate": "skill,team,site", "categorical": "job,team,site"} | held
        alarms += bool(audit(table.assign(pay=np.exp(10 + merit / 5)), **flags)["groups"][0]["within"]["widest"])
    assert alarms == 0
