"""Seeded worlds in which one column is spoilt after training. No spoilt table may pass, and no sound one be stopped."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairbench

AUDIT = {"label": "repaid", "favorable": 1, "sensitive": "sex", "gates": "acc >= 0"}
INPUTS = ["income", "arrears", "district"]
KINDS = ["xgboost", "lightgbm", "catboost", "forest", "linear", "own"]


def people(seed, rows=600, shift=0.0):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "sex": generator.choice(["F", "M"], rows),
            "income": (40_000 * np.exp(0.4 * generator.normal(shift, 1, rows))).round(),
            "arrears": generator.poisson(1.5, rows),
            "district": generator.choice(["east", "north", "south", "west"], rows),
        }
    )
    merit = 3 * np.log(table.income) - 0.6 * table.arrears + 1.5 * table.district.isin(["east", "west"])
    return table.assign(repaid=(merit + generator.normal(0, 0.8, rows) > 31.6).astype(int))


def fitted(kind, table):
    features, typed = table[INPUTS], table[INPUTS].astype({"district": "category"})
    if kind == "own":
        (record,) = fairbench.train("unaware", table, label="repaid", sensitive="sex", model="lr", epochs=5)
        return record["model_file"]
    if kind == "xgboost":
        return xgboost.XGBClassifier(n_estimators=15, max_depth=3, enable_categorical=True).fit(typed, table.repaid)
    if kind == "lightgbm":
        return lightgbm.LGBMClassifier(n_estimators=15, min_data_per_group=10, verbose=-1).fit(typed, table.repaid)
    if kind == "catboost":
        model = catboost.CatBoostClassifier(20, cat_features=["district"], allow_writing_files=False, verbose=False)
        return model.fit(features, table.repaid)
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), INPUTS[:2]
    steps = make_column_transformer(numbers, (OneHotEncoder(handle_unknown="ignore"), INPUTS[2:]))
    last = RandomForestClassifier(10, max_depth=5, random_state=0) if kind == "forest" else LogisticRegression()
    return make_pipeline(steps, last).fit(features, table.repaid)


def spoilt(table):
    mostly = table.index % 10 < 7
    yield "income", table.assign(income=np.nan)
    yield "income", table.assign(income=table.income.mask(mostly))
    yield "income", table.assign(income=table.income / 1000)
    yield "income", table.assign(income=table.income * 12)
    yield "income", table.assign(income=table.income.mask(table.sex == "F"))
    yield "arrears", table.assign(arrears=0)
    yield "district", table.assign(district="east")


@pytest.mark.parametrize("kind", KINDS)
def test_a_spoilt_column_blocks_a_pass_until_it_is_confirmed(kind):
    model = fitted(kind, people(KINDS.index(kind)))
    for column, table in spoilt(people(10)):
        audit = fairbench.evaluate(model, table, **AUDIT)
        assert audit.verdicts[0].outcome == ("FAIL" if audit["collapsed"] else "INCONCLUSIVE")
        assert [f"--keep {column!r}" in text for text in audit["blockers"]] == [True]
    assert fairbench.evaluate(model, table, **AUDIT, keep=column).passed


@pytest.mark.parametrize("kind", KINDS)
def test_new_people_raise_no_alarm(kind):
    model = fitted(kind, people(KINDS.index(kind)))
    for seed, (rows, shift) in enumerate([(40, 0), (600, 0), (600, 0.7), (3000, -0.7)]):
        assert fairbench.evaluate(model, people(20 + seed, rows, shift), **AUDIT).passed


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm"])
def test_a_column_that_was_as_empty_in_training_raises_no_alarm(kind):
    training, later = (each.assign(income=each.income.mask(each.index % 10 < 7)) for each in map(people, (0, 1)))
    assert fairbench.evaluate(fitted(kind, training), later, **AUDIT).passed


@pytest.mark.parametrize("kind", ["xgboost", "catboost", "linear"])
def test_other_codes_block_a_pass(kind):
    table = people(1)
    renamed = table.district.str.upper() if kind == "catboost" else table.district.replace({"east": "E"})
    audit = fairbench.evaluate(fitted(kind, people(0)), table.assign(district=renamed), **AUDIT)
    assert not audit.passed and "'district'" in audit["blockers"][0]


def test_the_training_file_is_checked_once_it_has_changed():
    people(0).to_csv("people.csv", index=False)
    (record,) = fairbench.train("unaware", "people.csv", label="repaid", sensitive="sex", model="lr", epochs=5)
    assert fairbench.evaluate(record["model_file"], "people.csv", gates="positive_rate >= 0").passed
    people(0).assign(district="east").to_csv("people.csv", index=False)
    assert not fairbench.evaluate(record["model_file"], "people.csv", gates="positive_rate >= 0").passed


def test_a_function_is_doubted_only_for_a_column_that_it_reads():
    table = people(0).assign(bonus=np.nan)
    assert fairbench.evaluate(lambda cells: cells.income > 40_000, table, **AUDIT).passed
    assert not fairbench.evaluate(lambda cells: cells.income + cells.bonus.fillna(0) > 40_000, table, **AUDIT).passed


def test_nothing_else_reassures_about_a_spoilt_table():
    model, table = fitted("xgboost", people(0)), people(1).assign(district=None)
    setting = {name: value for name, value in AUDIT.items() if name != "gates"}
    audit = fairbench.evaluate(model, table, **setting, baseline=model)
    assert {verdict.outcome for verdict in audit.verdicts} == {"INCONCLUSIVE"}
    report = " ".join(audit.report().split())
    assert report.index("'district' is missing") < report.index("selected")
    assert fairbench.explain(model, table, **setting, proxies="none").verdict.startswith("Column 'district'")
    with pytest.raises(fairbench.InputError, match="--keep 'district'"):
        fairbench.mitigate(model, dataset=table, **setting, require="impact_ratio >= 0.8")
