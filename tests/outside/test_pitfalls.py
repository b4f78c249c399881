"""Ways in which an outside model could be fed or read wrongly, and so look fairer than it is."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench
from fairbench import InputError

BY_SEX = {"label": "decision", "favorable": "approved", "sensitive": "sex"}


@pytest.fixture
def numbers(table):
    return table.drop(columns="region").assign(
        sex=(table.sex == "Male") * 1, decision=(table.decision == "approved") * 1
    )


def warned(record, text):
    return any(text in each for each in record["warnings"])


def pipeline(table, *columns, remainder="passthrough"):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), list(columns)), remainder=remainder)
    return make_pipeline(encoder, LogisticRegression(max_iter=500)).fit(table.drop(columns="decision"), table.decision)


@pytest.mark.parametrize("library", ["lightgbm", "statsmodels", "formula", "catboost"])
def test_a_model_that_records_names_gets_its_columns_by_name(numbers, brute_force, library):
    features = numbers[["sex", "age", "debt", "income"]]
    if library == "lightgbm":
        import lightgbm

        options = {"objective": "binary", "verbose": -1, "num_threads": 1}
        model = predict = lightgbm.train(options, lightgbm.Dataset(features, numbers.decision), 20).predict
    elif library == "catboost":
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(20, verbose=0, thread_count=1, allow_writing_files=False)
        model = pickle.loads(pickle.dumps(model.fit(features, numbers.decision)))
        predict = model.predict
    elif library == "formula":
        from statsmodels.formula.api import logit

        model = logit("decision ~ C(sex) + np.log(age) + debt + income", numbers).fit(disp=0)
        predict = model.predict
    else:
        from statsmodels.api import Logit

        model = Logit(numbers.decision, features.assign(const=1.0)).fit(disp=0)
        predict = lambda rows: model.predict(rows.assign(const=1.0))  # noqa: E731
    record = fairbench.evaluate(model, numbers, label="decision", sensitive="sex")
    expected = brute_force(lambda rows: np.asarray(predict(rows)) > 0.5, features, ["sex"])
    assert expected < 0.95 and record["metrics"]["fta"] == pytest.approx(expected)
    assert record["model_columns"] != list(numbers.columns[:-1]) or library == "formula"
    assert not warned(record, "no column names")


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_wrapped_booster_with_native_categories_is_audited_from_a_file(table, brute_force, library):
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from xgboost import XGBClassifier

    features = table.drop(columns="decision").astype({"region": pd.CategoricalDtype(["west", "north", "south"])})
    features = features.astype({"sex": "category"})
    booster = LGBMClassifier(verbose=-1) if library == "lightgbm" else XGBClassifier(enable_categorical=True)
    model = CalibratedClassifierCV(booster.set_params(n_estimators=10, n_jobs=1), cv=2)
    model.fit(features, table.decision == "refused")
    expected = brute_force(lambda rows: model.predict(rows.astype(features.dtypes)), features, ["sex"])
    features.assign(decision=table.decision).to_parquet("people.parquet")
    for path in ("people.csv", "people.parquet"):
        record = fairbench.evaluate(model, path, **BY_SEX)
        assert record["metrics"]["fta"] == pytest.approx(expected) and expected < 1
        assert record["metrics"]["acc"] == pytest.approx(model.score(features, table.decision == "refused"))
        assert warned(record, "pandas categories") == path.endswith("csv")


def test_a_model_without_names_is_told_the_order(numbers):
    model = LogisticRegression().fit(numbers.iloc[:, :-1].to_numpy(), numbers.decision)
    assert warned(fairbench.evaluate(model, numbers, label="decision", sensitive="sex"), "income, debt, sex, age")


def test_an_output_in_another_order_is_aligned_on_its_index(table):
    table = table.assign(decision=np.where(table.income > 50, "approved", "refused"))

    def model(rows):
        return (rows.sort_values("debt").income > 50).map({True: "approved", False: "refused"})

    assert fairbench.evaluate(model, table, **BY_SEX, drop="sex")["metrics"]["acc"] == 1


@pytest.mark.parametrize(
    "encode", [lambda cells: pd.get_dummies(cells).iloc[:, 1:].sum(axis=1), lambda cells: pd.factorize(cells)[0]]
)
def test_a_function_that_encodes_its_batch_gives_each_counterpart_the_right_code(encode):
    # In so many rows, one counterpart fills a whole call.
    table = pd.DataFrame({"x": np.linspace(-2, 2, 50_002), "sex": ["f", "m"] * 25_001})
    record = fairbench.evaluate(
        lambda rows: rows.x + encode(rows.sex) > 0, table.assign(y=table.x > 0), label="y", sensitive="sex"
    )
    assert record["metrics"]["fta"] == pytest.approx(0.75, abs=1e-4)


def test_known_categories_that_the_table_spells_otherwise_are_an_error(table):
    model = pipeline(table.assign(sex=table.sex.str[0]), "region", "sex")
    with pytest.raises(InputError, match=r"'sex' holds .*'Male'.* knows 'F', 'M'"):
        fairbench.evaluate(model, table, **BY_SEX)
    newcomer = table.assign(sex=table.sex.str[0].mask(table.index == 0, "X"))
    assert warned(fairbench.evaluate(model, newcomer, **BY_SEX), "the 'sex' of 1 row")


def test_an_onnx_encoder_that_knows_other_spellings_is_an_error(table):
    from skl2onnx import to_onnx

    short = table.assign(sex=table.sex.str[0]).astype(
        {"region": object, "sex": object} | dict.fromkeys(["income", "debt", "age"], "float32")
    )
    exported = to_onnx(pipeline(short, "region", "sex"), short.drop(columns="decision")[:1])
    Path("model.onnx").write_bytes(exported.SerializeToString())
    with pytest.raises(InputError, match="knows 'F', 'M'"):
        fairbench.evaluate("model.onnx", table, **BY_SEX)


def test_an_attribute_that_moves_no_score_leaves_fta_undefined(cli, table, described):
    model = pipeline(table.assign(sex=table.sex.str[0]), "region", "sex")
    hidden = lambda rows: model.predict_proba(rows)  # noqa: E731
    record = fairbench.evaluate(hidden, table, **BY_SEX)
    assert record["metrics"]["fta"] is None and warned(record, "--drop sex") and record["metrics"]["spd"] is not None
    explanation = fairbench.explain(hidden, table, **BY_SEX)
    assert explanation.diagnosis["fair"] == 0 and "No bias" not in explanation.verdict


def test_an_attribute_that_is_provably_unread_or_dropped_gives_an_fta_of_one(table):
    discarding = pipeline(table, "region", remainder="drop")
    record = fairbench.evaluate(discarding, table, **BY_SEX | {"sensitive": "sex,age"}, continuous="age")
    assert record["audit"]["unread"] == ["sex", "age"] and record["audit"]["fta_lower"] == 1
    record = fairbench.evaluate(lambda rows: rows.income < 50, table, **BY_SEX, drop="sex")
    assert record["metrics"]["fta"] == 1 and record["audit"]["unread"] == ["sex"]


def test_dropping_an_attribute_that_the_model_does_read_hides_nothing(table):
    model = pipeline(table, "region", "sex")
    plain, dropped = (fairbench.evaluate(model, table, **BY_SEX, drop=drop) for drop in (None, "sex"))
    assert dropped["metrics"]["fta"] == plain["metrics"]["fta"] < 1 and dropped["audit"]["unread"] == []


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_classes_says_what_the_numbers_mean(cli, numbers, method):
    features = numbers.drop(columns="decision")
    model = LogisticRegression().fit(features, numbers.decision)
    named = numbers.assign(decision=numbers.decision.map({1: "Approved", 0: "Refused"}))
    right, arguments = model.score(features, numbers.decision), {"label": "decision", "sensitive": "sex"}
    guessed = fairbench.evaluate(getattr(model, method), named, **arguments)
    assert guessed["metrics"]["acc"] == pytest.approx(1 - right) and warned(guessed, "--classes Refused,Approved")
    stated = fairbench.evaluate(getattr(model, method), named, **arguments, classes=["Refused", "Approved"])
    assert stated["metrics"]["acc"] == pytest.approx(right) and not warned(stated, "--classes")
    assert stated["metrics"]["auc"] == pytest.approx(1 - guessed["metrics"]["auc"]) and stated["key"] != guessed["key"]
    with pytest.raises(InputError, match="each of the label's classes once"):
        fairbench.evaluate(model, named, **arguments, classes="No,Approved")


@pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
@pytest.mark.parametrize("kind", ["dropout", "batch", "reduction", "optimizer"])
def test_a_random_model_has_no_fta(numbers, kind):
    from fairlearn.postprocessing import ThresholdOptimizer
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    features, generator = numbers.drop(columns="decision"), np.random.default_rng(0)
    model = {
        "dropout": lambda: lambda rows: (rows.income / 100 + rows.sex * 0.01 * generator.random(len(rows))).clip(0, 1),
        "batch": lambda: lambda rows: rows.income + rows.sex > rows.income.iloc[:20].median(),
        "reduction": lambda: ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=4).fit(
            features, numbers.decision, sensitive_features=numbers.sex
        ),
        "optimizer": lambda: ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds").fit(
            features[["debt", "income"]], numbers.decision, sensitive_features=numbers.sex
        ),
    }[kind]()
    record = fairbench.evaluate(model, numbers, label="decision", sensitive="age,sex")
    assert record["metrics"]["fta"] is None and warned(record, "call to call") and record["metrics"]["acc"] > 0.6
    explanation = fairbench.explain(model, numbers, label="decision", sensitive="sex")
    assert explanation.diagnosis["undecided"] == len(numbers) and "call to call" in explanation.verdict
    if kind == "optimizer":
        with pytest.raises(InputError, match="knows these groups"):
            fairbench.evaluate(model, numbers.assign(sex=numbers.sex + 1), label="decision", sensitive="sex")


@pytest.mark.parametrize("content", ['{"weights": [1, 2]}', "tree\nnot really", "\x02\0\0\0\0\0\0\0{}"])
@pytest.mark.parametrize("command", ["evaluate", "explain", "predict"])
def test_someone_elses_file_is_never_called_damaged(cli, described, content, command):
    Path("model.json").write_text(content)
    result = cli(command, "model.json", *(described[:2] if command == "predict" else described))
    assert result.code == 2 and "model.json" in result.err
    assert not any(word in result.err.lower() for word in ("damaged", "delete", "train it again"))


def test_a_model_is_audited_on_rows_with_no_label_and_with_no_label_at_all():
    # Only selected people have an outcome: 40 of 50 men, and 10 of 50 women.
    selected = np.r_[np.arange(50) < 40, np.arange(50) < 10] * 1
    table = pd.DataFrame(
        {"x": selected, "sex": ["m"] * 50 + ["f"] * 50, "y": np.where(selected, np.arange(100) % 2, np.nan)}
    )
    for rows, label in ((table, "y"), (table.drop(columns="y"), None)):
        arguments = {"label": label, "sensitive": "sex", "drop": "sex"}
        record = fairbench.evaluate(lambda cells: cells.x, rows, **arguments)
        assert record["metrics"]["impact_ratio"] == pytest.approx(0.25) and record["metrics"]["fta"] == 1
        diagnosis = fairbench.explain(lambda cells: cells.x, rows, **arguments).diagnosis
        assert diagnosis["rows"] == 100 and diagnosis["unread"] == ["sex"]


def test_an_outside_model_is_audited_without_torch(table):
    script = (
        "import sys, fairbench; fairbench.explain(lambda rows: rows.income + (rows.sex == 'Male') < 50, 'people.csv',"
        " label='decision', sensitive='sex').record; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
