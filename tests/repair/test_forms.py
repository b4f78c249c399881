"""Each kind of model comes back in its own form, and does there what the search and the record say."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from repair.worlds import FEATURES, TABLE, applicants, booster, ratio
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench
from fairbench.repair.strategies import correction, leaving_out, multipliers

PAST, GIVEN, FRESH = applicants(3000, 1), applicants(4000, 2), applicants(20_000, 3)
BY_SEX = TABLE | {"sensitive": "sex"}
RATIO = "impact_ratio >= 0.75"
LIBRARIES = pytest.mark.parametrize("library", ["xgboost", "lightgbm"])


@pytest.fixture(autouse=True)
def added_trees(only, monkeypatch):
    """This strategy keeps the old model, and adds to it. In test_saved.py it is rewritten. It can do little for a
    linear model, whose every direction it must keep.
    """
    only(correction)
    monkeypatch.setattr(multipliers, "_SHARES", dict.fromkeys([True, False], (0.0,)))


def repair(model, require=RATIO, table=GIVEN, **more):
    """The last 2,000 rows are also the test rows, so that the record can be checked, and chance withholds no file."""
    arguments = BY_SEX | {"test_data": table[-2000:]} | more
    return fairbench.mitigate(model, dataset=table, require=require, **arguments)


def check(result, decide, floor=0.75):
    """`decide` gives the decisions that the record describes, and they hold up on other people."""
    assert result.passed, result.report()
    test, selected = GIVEN[-2000:], decide(GIVEN[-2000:])
    assert result.after["metrics"]["impact_ratio"] == pytest.approx(ratio(selected, test.sex))
    assert result.after["metrics"]["acc"] == pytest.approx((selected == test.repaid).mean())
    assert result.before["metrics"]["impact_ratio"] < floor <= ratio(decide(FRESH), FRESH.sex)


def pipeline(columns=FEATURES, last=None):
    numbers, words = columns[:3], columns[3:]
    steps = make_column_transformer((SimpleImputer(), numbers), (OneHotEncoder(drop="first"), words))
    return make_pipeline(steps, last or LogisticRegression()).fit(PAST.drop(columns="repaid"), PAST.repaid)


def native(library, path):
    if library == "xgboost":
        return xgboost.Booster(model_file=path).inplace_predict
    return lightgbm.Booster(model_file=path).predict


@pytest.mark.parametrize(("library", "suffix"), [("xgboost", ".ubj"), ("lightgbm", ".txt")])
def test_a_boosters_file_comes_back_as_one_that_its_library_loads(library, suffix):
    old, new, model = Path("old" + suffix), Path("new" + suffix), booster(library, PAST)
    getattr(model, "booster_", model).save_model(old)
    content = old.read_bytes()
    result = repair(old, to=new, threshold=0.6)
    check(result, lambda rows: native(library, new)(rows[FEATURES]) >= 0.6)
    assert old.read_bytes() == content and result.after["model_file"] == str(new.absolute())
    assert type(result.model).__name__ == "Booster" and result.after["model_columns"] == FEATURES


def test_the_files_predict_where_fairbench_is_never_imported():
    repair(booster("xgboost", PAST), to="new.json")
    result = repair(booster("lightgbm", PAST), to="new.txt")
    FRESH[FEATURES][:50].to_pickle("rows.pkl")
    script = """
import sys, lightgbm, pandas, xgboost
rows, model = pandas.read_pickle("rows.pkl"), xgboost.XGBClassifier()
model.load_model("new.json")
print(model.predict(rows).sum(), lightgbm.Booster(model_file="new.txt").predict(rows).sum(), "fairbench" in sys.modules)
"""
    selected, total, imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert 10 < int(selected) < 40 and imported == "False"
    assert float(total) == pytest.approx(result.model.predict_proba(FRESH[FEATURES][:50])[:, 1].sum())


@LIBRARIES
def test_an_estimator_comes_back_as_a_new_one_of_its_class(library):
    old = booster(library, PAST)
    chances = old.predict_proba(FRESH[FEATURES])
    result = repair(old)
    assert type(result.model) is type(old) and (old.predict_proba(FRESH[FEATURES]) == chances).all()
    check(result, lambda rows: pickle.loads(pickle.dumps(result.model)).predict(rows[FEATURES]))


@LIBRARIES
def test_averaging_an_attribute_out_of_trees_gives_the_mean_of_their_margins(library):
    columns = [*FEATURES, "sex", "race"]
    old = booster(library, PAST, columns)
    result = repair(old, "fta >= 1")
    raw = {"output_margin" if library == "xgboost" else "raw_score": True}
    shares, rows = GIVEN.sex.value_counts(normalize=True), FRESH[columns][:500]
    mean = sum(
        share * old.predict(rows.assign(sex=pd.Categorical([sex] * 500, ["F", "M"])), **raw)
        for sex, share in shares.items()
    )
    assert result.before["metrics"]["fta"] < 0.99 and result.after["audit"]["unread"] == ["sex"]
    # A constant holds the selection rate.
    assert np.ptp(result.model.predict(rows, **raw) - mean) < 1e-4


@LIBRARIES
def test_the_correction_reads_no_attribute_and_no_column_that_the_old_model_ignored(library):
    # `hint` is constant in training, so no tree splits on it; now it tells the sexes apart.
    columns = [*FEATURES, "sex", "hint"]
    old = booster(library, PAST.assign(sex=PAST.sex[0], hint=0.0).astype({"sex": PAST.sex.dtype}), columns)
    table = GIVEN.assign(hint=(GIVEN.sex == "F") * 1.0)
    new, rows = repair(old, table=table).model, table[columns]
    changed = rows.assign(hint=1 - rows.hint, sex=rows.sex[::-1].array)
    assert (new.predict_proba(rows) == new.predict_proba(changed)).all()


@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("xgboost", {"early_stopping_rounds": 2, "learning_rate": 1}),
        ("xgboost", {"num_parallel_tree": 2, "subsample": 0.8}),
        ("lightgbm", {"sigmoid": 2}),
        ("lightgbm", {"zero_as_missing": True}),
        ("lightgbm", {"linear_tree": True}),
    ],
    ids=str,
)
def test_a_booster_of_any_kind_does_what_its_candidate_did(library, settings):
    result = repair(booster(library, PAST, **settings))
    check(result, lambda rows: result.model.predict(rows[FEATURES]))
    account, rows = result.after["repair"], GIVEN
    estimate = account["candidates"][account["chosen"]]["metrics"]["positive_rate"]
    assert result.model.predict(rows[FEATURES]).mean() == pytest.approx(estimate, abs=0.015)


@LIBRARIES
@pytest.mark.parametrize("classes", [2, 3])
def test_the_good_outcome_may_be_any_class(library, classes):
    def graded(table):
        return table.assign(repaid=(1 - table.repaid) * (1 + (classes == 3) * (table.debt > 0)))

    result = repair(booster(library, graded(PAST)), table=graded(GIVEN), favorable=0)
    assert result.before["metrics"]["impact_ratio"] < 0.7
    assert ratio(result.model.predict(FRESH[FEATURES]) == 0, FRESH.sex) >= 0.75


@LIBRARIES
def test_a_model_of_new_trees_alone_is_what_its_candidate_was(library, only):
    only(leaving_out)
    result = repair(booster(library, PAST), threshold=0.4)
    account, chances = result.after["repair"], result.model.predict_proba(GIVEN[FEATURES])[:, 1]
    chosen = account["candidates"][account["chosen"]]
    assert chosen["family"].startswith("a new model without hours") and account["columns"][0]["after"] == 0
    assert chosen["metrics"]["impact_ratio[sex]"] == pytest.approx(ratio(chances >= 0.4, GIVEN.sex))
    assert result.after["calibration"]["error"] < 0.04


def test_a_pipeline_comes_back_in_a_wrapper_that_is_saved_without_the_table(only):
    only(multipliers)
    named = GIVEN.assign(name=[f"Person {index}" for index in range(len(GIVEN))])
    old = pipeline()
    weights = copy.deepcopy(old[-1].coef_)
    result = repair(old, table=named, to="new.joblib", threshold=0.4)
    new, content = joblib.load("new.joblib"), Path("new.joblib").read_bytes()
    check(result, lambda rows: new.predict(rows[FEATURES]))
    assert (pickle.loads(content).predict_proba(FRESH) == new.predict_proba(FRESH)).all()
    assert isinstance(new, fairbench.RepairedClassifier) and (old[-1].coef_ == weights).all()
    assert b"Person" not in content and GIVEN.income[:20].to_numpy().tobytes() not in content
    assert (new.predict(FRESH) == (new.predict_proba(FRESH)[:, 1] >= 0.4)).all()
    assert clone(new).score(FRESH, FRESH.repaid) > 0.7 and result.after["metrics"]["fta"] == 1


def test_a_wrapper_that_averages_an_attribute_out_does_not_ask_for_it(only):
    only(multipliers)
    result = repair(pipeline([*FEATURES, "sex"]), [RATIO, "fta >= 1"])
    assert result.before["metrics"]["fta"] < 1
    check(result, lambda rows: result.model.predict(rows[FEATURES]))


@pytest.mark.parametrize("threshold", [None, 0.1])
def test_a_model_that_gives_margins(threshold, only):
    only(multipliers)
    result = repair(pipeline(last=RidgeClassifier()), threshold=threshold)
    check(result, result.model.predict)
    assert not hasattr(result.model, "predict_proba")


def test_a_function_can_be_repaired_and_says_why_it_cannot_be_saved(only):
    only(multipliers)

    def function(rows):
        return 1 / (1 + np.exp(-1.5 * rows.income - 0.8 * rows.hours.fillna(-0.7) - 0.5))

    result = repair(function)
    check(result, result.model.predict)
    with pytest.raises(fairbench.InputError, match="cannot be pickled"):
        repair(function, to="new.pkl")


def test_an_attribute_in_one_hot_columns_is_averaged_out():
    def spread(table):
        return pd.get_dummies(table, columns=["race"], dtype=int)

    columns = [*FEATURES, "race_a", "race_b", "race_c"]
    old = booster("xgboost", spread(PAST), columns)
    new = repair(old, "fta >= 1", spread(GIVEN), sensitive="race", one_hot="race=race_a,race_b,race_c").model
    rows = spread(FRESH)[columns]
    assert (old.predict(rows) != old.predict(rows.assign(race_a=1, race_b=0, race_c=0))).any()
    assert (new.predict_proba(rows) == new.predict_proba(rows.assign(race_a=1, race_b=0, race_c=0))).all()


def onnx_decisions(path, rows):
    session = onnxruntime.InferenceSession(path)
    kinds = {each.name: object if "string" in each.type else np.float32 for each in session.get_inputs()}
    return session.run(None, {name: rows[[name]].to_numpy(kind) for name, kind in kinds.items()})[0]


@pytest.mark.parametrize("model", ["fcnn3", "svm", "gbdt"])
def test_a_fairbench_model_comes_back_as_one_that_exports(model, only):
    only(correction if model == "gbdt" else multipliers)
    applicants(6000).to_csv("applicants.csv", index=False)
    (record,) = fairbench.train("bl", "applicants.csv", model=model, epochs=15, **BY_SEX)
    result = fairbench.mitigate(record["model_file"], require=[RATIO, "fta >= 1"], to="new.safetensors")
    assert result.passed and result.before["metrics"] == pytest.approx(record["metrics"])
    assert fairbench.evaluate("new.safetensors")["metrics"] == pytest.approx(result.after["metrics"])
    rows = FRESH.drop(columns="sex")
    selected = fairbench.load("new.safetensors").predict(rows)
    assert ratio(selected, FRESH.sex) >= 0.75 > record["metrics"]["impact_ratio"]
    result.model.export("new.onnx")
    assert (onnx_decisions("new.onnx", rows) == selected).mean() > 0.9995


def test_a_fairbench_model_on_another_table_and_its_onnx_file(only):
    only(multipliers)
    (record,) = fairbench.train("unaware", PAST, model="lr", epochs=15, **BY_SEX)
    old = fairbench.load(record["model_file"])
    result = fairbench.mitigate(old, dataset=GIVEN, require=RATIO)
    assert sum(result.after["rows"].values()) == len(GIVEN) and result.after["parent"]["method"] == "unaware"
    assert ratio(result.model.predict(FRESH), FRESH.sex) >= 0.75
    assert fairbench.evaluate(result.model, FRESH)["model_file"] is None
    check(repair(old.export("old.onnx"), to="new.pkl"), joblib.load("new.pkl").predict)


@pytest.mark.parametrize("require", [f"{RATIO}; fta <= 0.995", "fta >= 1"])
def test_the_audit_of_a_repaired_network_equals_brute_force(require, only, monkeypatch):
    monkeypatch.setattr(multipliers, "_SHARES", {True: (0.5,)})
    only(multipliers)
    table, test = TABLE | {"sensitive": "sex,race"}, FRESH[:1500]
    (record,) = fairbench.train("repair", GIVEN, **table, test_data=test, epochs=5, options={"require": require})
    model = fairbench.load(record["model_file"])
    others = [model.predict(test.assign(sex=sex, race=race)) for sex in set(test.sex) for race in set(test.race)]
    fair = (np.array(others) == model.predict(test)).all(axis=0).mean()
    assert record["metrics"]["fta"] == pytest.approx(fair) and (fair < 1) == (RATIO in require)
