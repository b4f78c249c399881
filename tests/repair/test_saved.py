"""The saved file is what was judged: on its own table, and however it is loaded."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from repair.worlds import FEATURES, TABLE, applicants, booster, ratio
from scipy.special import expit, softmax

import fairbench
from fairbench.repair.strategies import correction, multipliers

PAST, GIVEN = applicants(2000, 1), applicants(1800, 2)
TEST = GIVEN[300:]
BY_SEX = TABLE | {"sensitive": "sex"}
RATIO = "impact_ratio >= 0.7"


@pytest.fixture(autouse=True)
def scaled_trees(only, monkeypatch):
    """This strategy scales the old trees, so each kind of booster is rewritten. In test_forms.py they are kept."""
    only(multipliers)
    monkeypatch.setattr(multipliers, "_SHARES", dict.fromkeys([True, False], (0.5,)))
    monkeypatch.setattr(multipliers, "_ROUNDS", 20)


def repair(model, require=RATIO, table=GIVEN, **more):
    """It is tested on rows that it searched, so that chance cannot withhold the file that these tests are about."""
    return fairbench.mitigate(model, dataset=table, test_data=table[300:], require=require, **BY_SEX | more)


def check(result, decide, table=GIVEN):
    """The record's figures are those of the library's own decisions, on the test rows and on the others."""
    assert result.passed, result.report()
    account, selected = result.after["repair"], np.asarray(decide(table))
    chosen, searched = account["candidates"][account["chosen"]], ratio(selected, table.sex)
    assert chosen["changed"] and chosen["metrics"]["impact_ratio[sex]"] == pytest.approx(searched)
    assert account["table"]["metrics"]["impact_ratio"] == pytest.approx(searched)
    assert result.after["metrics"]["impact_ratio"] == pytest.approx(ratio(selected[300:], table.sex[300:]))


def graded(table, classes):
    return table.assign(repaid=table.repaid + 2 * (classes == 3) * (1 - table.repaid) * (table.debt > 0))


def loaded(path, **settings):
    model = xgboost.XGBClassifier(enable_categorical=True, **settings)
    model.load_model(path)
    return model


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, {"num_parallel_tree": 7, "n_estimators": 1, "learning_rate": 1, "max_depth": 5, "subsample": 0.8}),
        (3, {"num_parallel_tree": 7, "n_estimators": 5, "subsample": 0.8}),
        (2, {"early_stopping_rounds": 2, "learning_rate": 1, "num_parallel_tree": 3}),
        (2, {"booster": "dart", "rate_drop": 0.3, "n_estimators": 6}),
    ],
    ids=["forest", "three classes", "stopped", "dart"],
)
def test_a_repaired_xgboost_file_has_nothing_that_some_reader_skips(classes, settings):
    booster("xgboost", graded(PAST, classes), **settings).save_model("old.json")
    table = graded(GIVEN, classes)
    result = repair("old.json", table=table, to="new.json")
    check(result, lambda rows: loaded("new.json").predict(rows[FEATURES]) == 1, table)

    # Older releases count rounds by division, and take one intercept. SHAP knows no weights.
    learner = json.loads(Path("new.json").read_bytes())["learner"]
    trees = learner["gradient_booster"]
    model = trees.get("gbtree", trees)["model"]
    parallel, new = settings.get("num_parallel_tree", 1), xgboost.Booster(model_file="new.json")
    one_round = np.repeat(range(3 if classes == 3 else 1), parallel).tolist()
    assert model["tree_info"] == one_round * new.num_boosted_rounds()
    assert set(trees.get("weight_drop", [1])) == {1} and "best_iteration" not in learner["attributes"]
    assert 0 <= float(learner["learner_model_param"]["base_score"]) < 1

    parts = new.predict(xgboost.DMatrix(table[FEATURES][:50], enable_categorical=True), pred_contribs=True)
    chances = softmax(parts.sum(axis=2), axis=1) if classes == 3 else expit(parts.sum(axis=1))
    np.testing.assert_allclose(chances, new.inplace_predict(table[FEATURES][:50]), atol=1e-4)


def test_dart_in_its_newer_layout_is_repaired_as_in_the_older(only):
    only(correction)
    booster("xgboost", PAST, booster="dart", rate_drop=0.3, n_estimators=6).save_model("older.json")
    document = json.loads(Path("older.json").read_bytes())
    dart = document["learner"]["gradient_booster"]
    dart["gbtree"]["model"]["weight_drop"] = dart["weight_drop"]
    document["learner"]["gradient_booster"] = dart["gbtree"]
    Path("newer.json").write_text(json.dumps(document))
    for layout in ("older", "newer"):
        assert repair(f"{layout}.json", to=f"from-{layout}.json").passed
    older, newer = (loaded(f"from-{layout}.json").predict_proba(TEST[FEATURES]) for layout in ("older", "newer"))
    assert (older == newer).all()


def test_trees_that_score_every_class_at_once():
    columns, table = ["income", "hours", "debt"], graded(GIVEN, 3)
    old = booster("xgboost", graded(PAST, 3), columns, multi_strategy="multi_output_tree", n_estimators=10)
    check(repair(old, table=table, to="new.json"), lambda rows: loaded("new.json").predict(rows[columns]) == 1, table)


@pytest.mark.parametrize("require", [RATIO, [RATIO, "fta >= 1"]], ids=["kept", "rewritten"])
def test_pruned_trees(require):
    columns = ["income", "hours", "debt", "sex"]
    past, table = (each.assign(sex=each.sex.cat.codes) for each in (PAST, GIVEN))
    pruning = {"tree_method": "exact", "gamma": 1, "max_depth": 5, "enable_categorical": False}
    booster("xgboost", past, columns, **pruning).save_model("old.json")
    trees = json.loads(Path("old.json").read_bytes())["learner"]["gradient_booster"]["model"]["trees"]
    assert any(int(tree["tree_param"]["num_deleted"]) for tree in trees)
    result = repair("old.json", require, table, to="new.json")
    check(result, lambda rows: loaded("new.json").predict(rows[columns]), table)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_raw_margin_is_repaired_at_the_estimators_own_cut(as_file):
    old = booster("xgboost", PAST, objective="binary:logitraw")
    old.save_model("old.json")
    result = repair("old.json" if as_file else old, to="new.json")
    check(result, lambda rows: loaded("new.json").predict(rows[FEATURES]))
    assert result.before["metrics"]["positive_rate"] == pytest.approx(old.predict(TEST[FEATURES]).mean())


@pytest.mark.parametrize(
    "settings",
    [{"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}, {"boosting_type": "dart"}],
    ids=["forest", "dart"],
)
def test_a_repaired_lightgbm_file_agrees_with_its_estimator_and_its_contributions(settings):
    result = repair(booster("lightgbm", PAST, **settings), to="new.txt")
    new, rows = lightgbm.Booster(model_file="new.txt"), GIVEN[FEATURES][:50]
    check(result, lambda rows: new.predict(rows[FEATURES]) > 0.5)
    np.testing.assert_allclose(expit(new.predict(rows, pred_contrib=True).sum(axis=1)), new.predict(rows))
    np.testing.assert_allclose(result.model.predict_proba(rows)[:, 1], new.predict(rows))


def test_zero_stays_missing_in_the_added_trees():
    columns = [*FEATURES, "sex"]
    past, table = (each.fillna({"hours": 0}) for each in (PAST, GIVEN))
    old = booster("lightgbm", past, columns, zero_as_missing=True)
    result = repair(old, [RATIO, "fta >= 1"], table, to="new.txt")
    new = lightgbm.Booster(model_file="new.txt")
    check(result, lambda rows: new.predict(rows[columns]) > 0.5, table)
    assert result.after["metrics"]["fta"] == 1 and (new.predict(table[columns]) == new.predict(GIVEN[columns])).all()


@pytest.mark.parametrize(("missing", "as_file"), [(-999, False), (0, True)])
def test_a_stated_missing_value_is_missing_in_the_added_trees(missing, as_file):
    past, table = (each.fillna({"hours": missing}) for each in (PAST, GIVEN))
    columns = ["income", "hours", "debt"]
    old = booster("xgboost", past, columns, missing=missing)
    old.save_model("old.ubj")
    stated = {"model_missing": str(missing)} if as_file else {}
    result = repair("old.ubj" if as_file else old, table=table, to="new.ubj", **stated)
    check(result, lambda rows: loaded("new.ubj", missing=missing).predict(rows[columns]), table)
    result.save_model("new.json")
    blank, stand_in = (loaded(name, missing=missing) for name in ("new.json", "new.ubj"))
    assert (blank.predict_proba(GIVEN[columns]) == stand_in.predict_proba(table[columns])).all()


def test_a_gate_on_the_same_table_agrees_where_the_columns_hardly_tell_the_groups_apart(only):
    only(correction)
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(1500, 3)).round(2), columns=["income", "debt", "years"])
    table["sex"] = generator.integers(2, size=1500)
    table["income"] += 0.6 * table.sex
    table["repaid"] = (generator.random(1500) < expit(2 * table.income - table.debt - 0.6)).astype(int)
    columns = ["income", "debt", "years"]
    old = booster("xgboost", table, columns)
    result = fairbench.mitigate(old, dataset=table, test_data=table, require="impact_ratio >= 0.65", **BY_SEX)
    own, account = ratio(result.nearest.predict(table[columns]), table.sex), result.after["repair"]
    assert account["candidates"][account["chosen"]]["metrics"]["impact_ratio[sex]"] == pytest.approx(own)
    assert result.passed == (own >= 0.65 and account["found"])


def test_a_file_that_passes_the_test_rows_and_fails_its_table_is_not_written():
    # The test rows are many, and the table has too few to settle anything.
    old, table = booster("xgboost", PAST), GIVEN.assign(income=GIVEN.income + 0.4 * (GIVEN.sex == "F"))
    tested = pd.concat([table] * 5)
    result = fairbench.mitigate(old, dataset=GIVEN[:70], test_data=tested, require=RATIO, to="new.json", **BY_SEX)
    assert [(each.name, each.passed) for each in result.verdicts] == [
        (RATIO, True),
        (f"{RATIO} on all 70 rows", False),
    ]
    assert not Path("new.json").exists()


class Forgetful:
    """Its cut is lost in pickling."""

    cut = -9.0
    feature_names_in_ = ("income", "hours")

    def __deepcopy__(self, memo):
        return self

    def __getstate__(self):
        return {}

    def predict_proba(self, rows):
        chances = expit(1.5 * rows.income + 0.8 * rows.hours.fillna(-0.7) - self.cut)
        return np.column_stack([1 - chances, chances])


def test_a_pickle_is_judged_as_it_will_be_loaded():
    old = Forgetful()
    old.cut = -0.5
    assert repair(old).passed
    result = repair(old, [RATIO, "acc >= 0.65"], to="new.pkl")
    assert result.after["metrics"]["positive_rate"] > 0.95 and not Path("new.pkl").exists()
