"""A model is fed as it was in training, or fairbench asks. The right answer is always the library's own."""

import json
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import fairbench

AUDIT = {"label": "repaid", "favorable": 1, "sensitive": "sex"}
NUMBERS = ["income", "late"]


@pytest.fixture(scope="module")
def loans():
    generator, rows = np.random.default_rng(0), 800
    table = pd.DataFrame(
        {
            "sex": generator.choice(["Female", "Male"], rows),
            "income": generator.normal(50, 10, rows).round(1),
            "late": generator.poisson(2, rows) * generator.integers(2, size=rows),
            "grade": generator.integers(1, 4, rows),
        }
    )
    merit = table.income / 10 + (table.sex == "Male") - (table.late == 0) + table.grade + generator.normal(0, 0.7, rows)
    return table.assign(repaid=(merit > merit.median()).astype(int))


def boosted(features, labels, **settings):
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1, **settings).fit(features, labels)
    model.save_model("model.json")
    return model


def ratio(decisions, table):
    rates = pd.Series(decisions).groupby(table.sex).mean()
    return pytest.approx(rates.min() / rates.max())


def rewrite(change):
    saved = json.loads(Path("model.json").read_text())
    change(saved, saved["learner"]["gradient_booster"].get("model"))
    Path("model.json").write_text(json.dumps(saved))


@pytest.fixture
def with_stand_in(loans):
    return loans.assign(income=loans.income.mask((loans.repaid == 1) & (loans.index % 4 == 0), -999))


@pytest.mark.parametrize("stated", [{"missing": "-999"}, {"model_missing": -999}])
def test_a_stated_missing_value_reaches_the_model(with_stand_in, stated):
    table = with_stand_in
    model = boosted(table[NUMBERS], table.repaid, missing=-999)
    with pytest.raises(fairbench.InputError, match="--model-missing=-999"):
        fairbench.evaluate("model.json", table, **AUDIT)
    audit = fairbench.evaluate("model.json", table, **AUDIT, **stated)
    assert audit["metrics"]["impact_ratio"] == ratio(model.predict(table[NUMBERS]), table)
    seen = fairbench.predict(lambda cells: cells.income.isna(), table, **stated)["prediction"]
    assert seen.tolist() == (table.income == -999).tolist()


def test_a_value_that_the_model_takes_as_a_number_is_not_blanked_in_silence(with_stand_in):
    table = with_stand_in
    model = boosted(table[NUMBERS], table.repaid)
    own = model.predict(table[NUMBERS]).tolist()
    assert fairbench.predict("model.json", table)["prediction"].tolist() == own
    with pytest.raises(fairbench.InputError, match="--model-missing none"):
        fairbench.predict("model.json", table, missing="-999")
    assert fairbench.predict("model.json", table, missing="-999", model_missing="none")["prediction"].tolist() == own


def test_a_category_that_the_model_lists_is_not_blanked(loans):
    table = loans.assign(grade=loans.grade.map({1: "low", 2: "high", 3: "Unknown"}))
    features = table[["income", "grade"]].astype({"grade": "category"})
    model = boosted(features, table.repaid, enable_categorical=True)
    decided = fairbench.predict("model.json", table, missing="Unknown")["prediction"]
    assert decided.tolist() == model.predict(features).tolist()


def test_zeros_can_be_missing_for_the_model_alone(loans):
    table = loans.assign(sex=(loans.sex == "Male").astype(int))
    inputs = table.drop(columns="repaid")
    model = boosted(sparse.csr_matrix(inputs), table.repaid)
    with pytest.raises(fairbench.InputError, match=r"sparse matrix.*--model-missing=0"):
        fairbench.evaluate("model.json", table, **AUDIT)
    metrics = fairbench.evaluate("model.json", table, **AUDIT, model_missing=0)["metrics"]
    own, swapped = (model.predict(sparse.csr_matrix(each)) for each in (inputs, inputs.assign(sex=1 - inputs.sex)))
    assert metrics["impact_ratio"] == ratio(own, table)
    assert metrics["fta"] == pytest.approx((own == swapped).mean())


@pytest.mark.parametrize("holds_dummy", [False, True])
@pytest.mark.parametrize("linear", [False, True])
def test_a_dummy_varies_with_its_column(loans, holds_dummy, linear):
    features = pd.get_dummies(loans[["income", "sex"]], drop_first=True)
    model = LogisticRegression().fit(features, loans.repaid) if linear else boosted(features, loans.repaid)
    table = loans.join(features.sex_Male) if holds_dummy else loans
    audit = fairbench.evaluate(model, table, **AUDIT)
    fair = model.predict(features) == model.predict(features.assign(sex_Male=~features.sex_Male))
    assert audit["metrics"]["fta"] == pytest.approx(fair.mean()) and fair.mean() < 0.95
    assert audit["audit"]["unread"] == []


@pytest.mark.parametrize("name", ["is_male", "Male", "sex_code"])
def test_an_input_that_follows_from_the_attribute_varies_with_it(loans, name):
    table = loans.assign(**{name: (loans.sex == "Male").astype(int)})
    model = boosted(features := table[["income", name]], loans.repaid)
    fair = model.predict(features) == model.predict(features.assign(**{name: 1 - features[name]}))
    assert fairbench.evaluate(model, table, **AUDIT)["metrics"]["fta"] == pytest.approx(fair.mean())


@pytest.mark.parametrize(
    ("wrong", "factor", "outcome"),
    [(0, 1, "FAIL"), (1, 1, "INCONCLUSIVE"), (4, 1, "INCONCLUSIVE"), (4, np.nan, "INCONCLUSIVE"), (200, 1, "PASS")],
)
def test_a_few_wrong_cells_do_not_make_a_model_blind(loans, wrong, factor, outcome):
    """With many, the column is a proxy like any other."""
    table = loans.assign(is_male=(loans.sex == "Male") * 1.0)
    model = boosted(table[["income", "is_male"]], loans.repaid)
    table.loc[table.sample(wrong, random_state=wrong).index, "is_male"] = (1 - table.is_male) * factor
    flags = AUDIT | {"gates": ["fta >= 0.99", "impact_ratio >= 0.01"]}
    assert [each.outcome for each in fairbench.evaluate(model, table, **flags).verdicts] == [outcome, "PASS"]
    assert fairbench.evaluate(model, table, keep="is_male", **flags).passed


@pytest.mark.parametrize("words", [["None", "some", "all"], ["01", "02", "10"], ["A", "A-", "A+"], ["<25", ">25", "+"]])
@pytest.mark.parametrize("feed", ["dummies", "catboost"])
def test_awkward_categories_in_a_text_file_reach_the_model(loans, words, feed):
    table = loans.assign(grade=np.array(words)[loans.grade - 1])
    table.to_csv("loans.csv", index=False)
    features = table[["income", "grade"]]
    model = catboost.CatBoostClassifier(10, cat_features=["grade"], allow_writing_files=False, verbose=False)
    if feed == "dummies":
        features, model = pd.get_dummies(features), LogisticRegression()
    own = model.fit(features, table.repaid).predict_proba(features)[:, 1]
    assert fairbench.predict(model, "loans.csv", scores=True)["score_1"].to_numpy() == pytest.approx(own)


def test_no_input_is_made_up_in_silence(loans):
    table = loans.assign(grade=loans.grade.map({1: "low", 2: "mid", 3: "top"}))
    features = pd.get_dummies(table[["income", "grade"]])
    model = LogisticRegression().fit(features, table.repaid)
    assert not fairbench.evaluate(model, table.replace({"top": "T"}), **AUDIT, gates="acc >= 0").passed
    with pytest.raises(fairbench.InputError, match="Spell them as in training"):
        fairbench.predict(model, table.replace({"top": "T", "mid": "M"}))
    flagged = LogisticRegression().fit(pd.DataFrame({"late_3": loans.late >= 3}), loans.repaid)
    with pytest.raises(fairbench.InputError, match="lacks: 'late_3'"):
        fairbench.predict(flagged, loans)


@pytest.mark.parametrize("wrap", [lambda trees: make_pipeline(MaxAbsScaler(), trees), CalibratedClassifierCV])
def test_trees_inside_a_wrapper_are_asked_about_their_zeros(loans, wrap):
    matrix, table = sparse.csr_matrix(loans[NUMBERS]), loans[NUMBERS]
    model = wrap(xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1)).fit(matrix, loans.repaid)
    with pytest.raises(fairbench.InputError, match="--model-missing=0"):
        fairbench.predict(model, table)
    assert fairbench.predict(model, table, model_missing=0)["prediction"].tolist() == model.predict(matrix).tolist()


def test_a_baseline_is_fed_in_its_own_way(loans):
    new = boosted(sparse.csr_matrix(loans[NUMBERS]), loans.repaid)
    old = boosted(loans[NUMBERS].to_numpy(), loans.repaid)
    audit = fairbench.evaluate(new, loans, **AUDIT, drop="sex,grade", baseline=old, model_missing=0)
    assert audit["baseline"]["metrics"]["acc"] == pytest.approx(old.score(loans[NUMBERS].to_numpy(), loans.repaid))


def test_blanks_that_were_filled_in_training_are_asked_about(with_stand_in):
    boosted(with_stand_in[NUMBERS], with_stand_in.repaid)
    with pytest.raises(fairbench.InputError, match="blanks in income were filled"):
        fairbench.predict("model.json", with_stand_in.replace(-999, np.nan))


def test_a_dummy_that_contradicts_its_attribute_is_refused(loans):
    features = pd.get_dummies(loans[["income", "sex"]], drop_first=True)
    model = boosted(features, loans.repaid)
    with pytest.raises(fairbench.InputError, match="disagree"):
        fairbench.evaluate(model, loans.assign(sex_Male=features.sex_Male ^ (loans.index < 5)), **AUDIT)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_codes_that_no_file_records_are_asked_for(loans, library, form):
    typed = loans.astype({"grade": pd.CategoricalDtype([3, 1, 2])})
    features, path = typed[["income", "grade"]], f"loans.{form}"
    getattr(typed, f"to_{form}")(path, index=False)
    if library == "xgboost":
        own = boosted(features, loans.repaid, enable_categorical=True).predict(features)
        rewrite(lambda saved, trees: trees.pop("cats"))
    else:
        coded = features.assign(grade=features.grade.cat.codes)
        model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(coded, loans.repaid, categorical_feature=[1])
        model.booster_.save_model("model.json")
        own = model.predict(coded)
    with pytest.raises(fairbench.InputError, match="--codes grade=1,2,3"):
        fairbench.predict("model.json", path)
    with pytest.raises(fairbench.InputError, match="does not list '2'"):
        fairbench.predict("model.json", path, codes="grade=3,1")
    assert fairbench.predict("model.json", path, codes="grade=3,1,2")["prediction"].tolist() == own.tolist()
    assert fairbench.predict("model.json", typed)["prediction"].tolist() == own.tolist()


def test_codes_number_the_text_of_any_model(loans, cli):
    features = loans[["income", "sex"]].assign(sex=(loans.sex == "Female").astype(int))
    own = boosted(features, loans.repaid).predict(features)
    loans.to_csv("loans.csv", index=False)
    command = ["evaluate", "model.json", "--dataset", "loans.csv", "--sensitive", "sex", "--json"]
    assert "--codes sex=" in cli(*command).err
    assert cli(*command, "--codes", "sex=Male,Female").records[0]["metrics"]["impact_ratio"] == ratio(own, loans)


def test_a_raw_margin_is_cut_as_its_wrapper_cuts_it(loans):
    model = boosted(loans[NUMBERS], loans.repaid, objective="binary:logitraw")
    margins = model.predict(loans[NUMBERS], output_margin=True)
    assert ((margins > 0) != model.predict(loans[NUMBERS])).any()
    for given in (model, "model.json"):
        assert fairbench.predict(given, loans)["prediction"].tolist() == model.predict(loans[NUMBERS]).tolist()
    with pytest.raises(fairbench.InputError, match=r"--threshold 0\.5"):
        fairbench.predict(model.get_booster(), loans)
    assert fairbench.predict(model.get_booster(), loans, threshold=0.5)["prediction"].tolist() == list(margins > 0)


def test_pruned_trees_are_walked(loans):
    model = boosted(loans[NUMBERS], loans.repaid, tree_method="exact", gamma=3)
    assert '"num_deleted":"2"' in Path("model.json").read_text()
    audit = fairbench.evaluate("model.json", loans, **AUDIT | {"sensitive": "sex,income"})
    assert audit["audit"]["kind"] == "bounded"
    assert audit["metrics"]["acc"] == pytest.approx(model.score(loans[NUMBERS], loans.repaid))


def test_a_newer_file_with_a_field_that_nobody_reads_is_refused(loans):
    boosted(loans[NUMBERS], loans.repaid)
    rewrite(lambda saved, trees: (saved.update(version=[99, 0, 0]), trees.update(tree_scales=[2.0] * 10)))
    with pytest.raises(fairbench.InputError, match=r"XGBoost 99\.0.*tree_scales"):
        fairbench.predict("model.json", loans)


@pytest.mark.parametrize("size", ["num_class", "num_feature"])
def test_an_absurd_size_is_refused_before_anything_is_allocated(loans, size):
    boosted(loans[NUMBERS], loans.repaid)
    rewrite(lambda saved, trees: saved["learner"]["learner_model_param"].update({size: "2000000000"}))
    with pytest.raises(fairbench.InputError, match=r"2,000,000,000 .* the limit is"):
        fairbench.predict("model.json", loans)


@pytest.mark.parametrize("padding", ["", " "])
def test_catboosts_file_with_cleaned_names_and_a_padded_table(loans, padding):
    features = pd.DataFrame({"Mothers_pay": loans.income, "sex": padding + loans.sex})
    model = catboost.CatBoostClassifier(10, cat_features=["sex"], allow_writing_files=False, verbose=False)
    model.fit(features, loans.repaid).save_model("model.cbm")
    text = loans.rename(columns={"income": "Mother's pay"})[["Mother's pay", "sex"]].to_csv(index=False)
    Path("loans.csv").write_text(text.replace(",", ", "))
    scores = fairbench.predict("model.cbm", "loans.csv", scores=True)["score_1"]
    assert scores.to_numpy() == pytest.approx(model.predict_proba(features)[:, 1])


def test_a_flip_stands_whatever_is_in_doubt_about_another_attribute(loans):
    setting = {"sensitive": "sex,grade", "gates": ["fta >= 0.1", "spd_iv <= 1"]}
    assert fairbench.evaluate(lambda cells: cells.sex == "Male", loans, **setting)["metrics"]["fta"] == 0
    some = fairbench.evaluate(lambda cells: (cells.sex == "Male") & (cells.income > 60), loans, **setting)
    assert some["audit"]["bounds"]["fta"] == [None, pytest.approx((loans.income <= 60).mean())]
    assert [verdict.passed for verdict in some.verdicts] == [False, False]


@pytest.mark.parametrize("fill", [-999, -1, 0, 50])
@pytest.mark.parametrize(
    "make",
    [
        lambda: lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1),
        lambda: catboost.CatBoostClassifier(iterations=10, thread_count=1, verbose=0, allow_writing_files=False),
    ],
    ids=["lightgbm", "catboost"],
)
def test_a_model_that_never_met_a_blank_is_not_given_some_in_silence(loans, make, fill):
    holed = loans[NUMBERS].assign(income=loans.income.mask(loans.index % 12 == 0))
    filled = holed.fillna(fill)
    model = make().fit(filled, loans.repaid)
    for table, stated in ((holed, {}), (filled, {"missing": str(fill)})):
        with pytest.raises(fairbench.InputError, match="--model-missing none"):
            fairbench.predict(model, table, **stated)
        decided = fairbench.predict(model, table, model_missing="none", **stated)["prediction"]
        assert decided.tolist() == model.predict(table).tolist()
    with pytest.raises(fairbench.InputError, match="--model-missing none"):
        fairbench.evaluate(model, loans.assign(income=holed.income), **AUDIT)
    used_to_blanks = make().fit(holed, loans.repaid)
    assert fairbench.predict(used_to_blanks, holed)["prediction"].tolist() == used_to_blanks.predict(holed).tolist()


def test_a_repair_without_an_attribute_drops_the_dummy_of_its_missing_value(loans):
    table = loans.assign(sex=loans.sex.mask((loans.repaid == 0) & (loans.index % 3 == 0), "Not provided"))
    boosted(pd.get_dummies(table[["income", "grade", "sex"]]), table.repaid)
    assert "sex_Not provided" in xgboost.Booster(model_file="model.json").get_score()
    require = "fta >= 1; positive_rate >= 0"  # so few rows cannot hold the rate within a point
    repair = fairbench.mitigate("model.json", dataset=table, missing="Not provided", require=require, **AUDIT)
    assert repair.passed
    assert set(repair.model.get_score()) <= {"income", "grade"}


def test_filled_blanks_are_asked_about_where_zero_is_missing(with_stand_in):
    model = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, zero_as_missing=True)
    # With zero among its usual values, a blank does not happen to go where -999 went.
    holed = with_stand_in.assign(income=with_stand_in.income.replace(-999, np.nan) - 50)
    model.fit(holed[NUMBERS].fillna(-999), holed.repaid)
    with pytest.raises(fairbench.InputError, match="blanks in income were filled"):
        fairbench.predict(model, holed)


def test_a_wrapper_takes_the_codes_that_its_old_model_took(loans):
    table = loans.assign(grade=pd.Categorical(loans.grade, [3, 1, 2]), repaid=loans.repaid + (loans.income > 60))
    coded = table[["income", "grade"]].assign(grade=table.grade.cat.codes)
    settings = {"objective": "multiclassova", "num_class": 3, "verbose": -1, "num_threads": 1}
    model = lightgbm.train(settings, lightgbm.Dataset(coded, table.repaid, categorical_feature=["grade"]), 10)
    with pytest.raises(fairbench.InputError, match="--codes"):
        fairbench.mitigate(model, dataset=table, require="spd <= 1", **AUDIT)
    repair = fairbench.mitigate(model, dataset=table, require="spd <= 1", codes="grade=3,1,2", **AUDIT)
    assert repair.model.predict(coded).tolist() == model.predict(coded).argmax(axis=1).tolist()
