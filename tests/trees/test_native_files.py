"""XGBoost's and LightGBM's own files and objects, against each library's predict."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import xgboost
from forests import ROLES, applicants, brute_force, counts, fitted, saved, typed

import fairbench
from fairbench.models.formats import open_outside

FILES = [("xgboost", "model.json"), ("xgboost", "model.ubj"), ("lightgbm", "model.txt")]
NUMBERS = ["income", "age", "debt"]
FLAGS = ["--label", "y", "--favorable", "1", "--sensitive", "sex,race,age"]


@pytest.mark.parametrize(("classes", "threshold"), [(2, 0.3), (3, 0.3), (3, None)])
@pytest.mark.parametrize(("library", "name"), FILES)
def test_a_file_gets_the_counts_of_brute_force(library, name, classes, threshold, cli, walks):
    model, table = fitted(library, classes), applicants(150, classes=classes)
    table[table.columns[::-1]].to_csv("rows.csv", index=False)
    cut = ["--threshold", threshold] if threshold else []
    (record,) = cli("evaluate", saved(model, name), "--dataset", "rows.csv", *FLAGS, *cut, "--json").records
    expected = brute_force(lambda rows: model.predict_proba(typed(rows)), table, threshold)
    assert counts(record) == expected and min(expected) > 0
    assert record["model"] == library and max(walks) > 20


@pytest.mark.parametrize(("library", "name"), FILES)
def test_predict_gives_the_librarys_scores(library, name):
    model, table = fitted(library), applicants()
    predicted = fairbench.predict(saved(model, name), table, scores=True)
    assert predicted.prediction.tolist() == model.predict(typed(table)).tolist()
    assert np.array_equal(predicted.score_1, model.predict_proba(typed(table))[:, 1])


def walked_scores(path, table):
    """The probabilities that the arrays alone give, with no help from the library."""
    booster = open_outside(path, trust=False).given
    return booster.ensemble.probabilities(booster.inputs(table[booster.feature_names_in_]))


@pytest.mark.parametrize(
    ("library", "classes", "options"),
    [
        ("xgboost", 2, {"base_score": 0.2, "max_cat_to_onehot": 1}),
        ("xgboost", 2, {"booster": "dart", "rate_drop": 0.3}),
        ("xgboost", 2, {"tree_method": "approx", "gamma": 3, "max_cat_to_onehot": 9}),
        ("xgboost", 3, {"num_parallel_tree": 2, "subsample": 0.5, "objective": "multi:softmax"}),
        ("lightgbm", 2, {"zero_as_missing": True}),
        ("lightgbm", 2, {"use_missing": False, "sigmoid": 2.0}),
        ("lightgbm", 2, {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("lightgbm", 2, {"min_child_samples": 1000}),
        ("lightgbm", 3, {"boosting_type": "dart"}),
        ("lightgbm", 3, {"objective": "multiclassova"}),
    ],
)
def test_the_arrays_score_as_the_library_does(library, classes, options):
    model, table = fitted(library, classes, **options), applicants()
    table.loc[:20, "age"] = np.nan  # never missing in training
    path = saved(model, "model.ubj" if library == "xgboost" else "model.txt")
    assert np.allclose(walked_scores(path, table), model.predict_proba(typed(table)), rtol=0, atol=2e-6)


def test_early_stopping_follows_the_class_that_saved_the_file(caplog):
    training, table = applicants(300, 1), applicants()
    model = xgboost.XGBClassifier(early_stopping_rounds=5, enable_categorical=True, n_jobs=1)
    model.fit(typed(training), training.y, eval_set=[(typed(table), table.y)], verbose=False)
    best, whole = model.predict_proba(typed(table))[:, 1], model.get_booster().inplace_predict(typed(table))
    assert not np.allclose(best, whole)
    for given, scores, notice in ((model, best, "its best"), (model.get_booster(), whole, "with all")):
        assert np.array_equal(fairbench.predict(saved(given, "model.json"), table, scores=True).score_1, scores)
        assert np.allclose(walked_scores("model.json", table)[:, 1], scores, atol=1e-6) and notice in caplog.text


@pytest.mark.parametrize(("library", "name"), FILES[1:])
def test_categories_that_are_numbers_ordered_or_accented_survive_a_csv_file(library, name):
    table = applicants(600)
    table["job"] = table.job.map({"clerk": 70, "nurse": 3, "cook": 12, "pilot": 5, "miner": 9}).fillna(8).astype(int)
    table["race"] = table.race.replace({"asian": "asiático", "black": "afrodescendiente", "other": "otro ñ"})
    features = table.drop(columns="y").astype(dict.fromkeys(["sex", "job", "race"], "category"))
    features["sex"] = features.sex.cat.reorder_categories(["Male", "Female"], ordered=True)
    model = type(fitted(library))(**fitted(library).get_params()).fit(features, table.y)
    table.to_csv("rows.csv", index=False)
    scores = fairbench.predict(saved(model, name), "rows.csv", scores=True).score_1
    assert np.array_equal(scores, model.predict_proba(features)[:, 1])


def test_a_score_right_on_the_threshold_is_decided_as_the_library_does():
    model, table = fitted("xgboost", n_estimators=2), applicants(150)

    def predict_proba(rows):
        return model.predict_proba(typed(rows)).astype(np.float64)

    values, ties = np.unique(predict_proba(table)[:, 1], return_counts=True)
    for threshold in (values[ties.argmax()], np.nextafter(values[ties.argmax()], 1)):
        record = fairbench.evaluate(saved(model, "model.json"), table, **ROLES, threshold=float(threshold))
        assert counts(record) == brute_force(predict_proba, table, threshold)


def test_linear_trees_are_audited_through_lightgbm(walks):
    model, table = fitted("lightgbm", linear_tree=True), applicants(150)
    record = fairbench.evaluate(saved(model, "model.txt"), table, **ROLES)
    assert counts(record) == brute_force(lambda rows: model.predict_proba(typed(rows)), table) and not walks


@pytest.mark.parametrize(("library", "name"), FILES)
def test_bad_input_gets_a_clear_error(library, name, cli):
    table = applicants(150)
    table.to_csv("rows.csv", index=False)
    table.drop(columns="debt").to_csv("short.csv", index=False)
    table.assign(sex=table.sex.str[0]).to_csv("respelt.csv", index=False)
    table.assign(debt=table.job).to_csv("text.csv", index=False)

    def error(model, rows="rows.csv"):
        result = cli("evaluate", model, "--dataset", rows, *FLAGS)
        assert result.code == 2 and "damaged" not in result.err and "elete" not in result.err
        return result.err

    whole = Path(saved(fitted(library), name)).read_bytes()
    for share in (0.01, 0.5, 0.999):
        Path(f"cut-{name}").write_bytes(whole[: int(share * len(whole))])
        assert "cut short" in error(f"cut-{name}")
    assert "lacks: 'debt'" in error(name, "short.csv")
    assert "'Female', 'Male'" in error(name, "respelt.csv")
    assert "'debt' as numbers" in error(name, "text.csv")
    regressor = xgboost.XGBRegressor if library == "xgboost" else partial(lightgbm.LGBMRegressor, verbose=-1)
    assert "regression" in error(saved(regressor(n_estimators=2, n_jobs=1).fit(table[NUMBERS], table.y), name))
    assert "3" in error(saved(fitted(library, 3), name))


def test_explain_gives_changes_that_flip_the_librarys_decision():
    model, table = fitted("lightgbm"), applicants(150)
    found = fairbench.explain(saved(model, "model.txt"), table, **ROLES)
    rows = [flip["row"] - 1 for flip in found.diagnosis["flips"]]
    assert len(rows) == sum(brute_force(lambda rows: model.predict_proba(typed(rows)), table)[1::2])
    assert (model.predict(typed(found.counterexamples)) != model.predict(typed(table))[rows]).all()


def test_a_file_needs_neither_torch_nor_xgboost():
    model, table = fitted("xgboost"), applicants(150)
    table.to_csv("rows.csv", index=False)
    program = "import sys; sys.modules.update(torch=None, xgboost=None); from fairbench.cli.main import main; main()"
    command = ["evaluate", saved(model, "model.ubj"), "--dataset", "rows.csv", *FLAGS, "--threshold", "0.3", "--json"]
    done = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert counts(json.loads(done.stdout)[0]) == brute_force(lambda rows: model.predict_proba(typed(rows)), table, 0.3)


@pytest.mark.parametrize(("library", "name"), FILES[::2])
def test_a_file_is_known_by_its_content_however_it_was_copied(library, name):
    model, table = fitted(library), applicants()
    content = Path(saved(model, name)).read_text()
    content = json.dumps(json.loads(content), indent=2) if library == "xgboost" else content
    Path("seed-0.json").write_text(content, encoding="utf-8-sig", newline="\r\n")  # named as fairbench's records are
    assert fairbench.predict("seed-0.json", table).prediction.tolist() == model.predict(typed(table)).tolist()


@pytest.mark.parametrize(("library", "name"), FILES[::2])
@pytest.mark.parametrize("field", ["left_child", "split_(feature|indices)"])
def test_a_wrong_index_in_a_file_is_refused_before_any_library_follows_it(library, name, field):
    content = Path(saved(fitted(library), name)).read_text()
    Path(name).write_text(re.sub(rf'({field}(ren)?(=|":\[))\d+', r"\g<1>99999", content, count=1))
    with pytest.raises(fairbench.InputError, match="cannot be read"):
        fairbench.predict(name, applicants())
