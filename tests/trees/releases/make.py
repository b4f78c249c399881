"""Writes small models with whichever XGBoost and LightGBM are installed, and each writer's own answers beside them.

Run it once for each release, in an environment that holds that release, pandas and scikit-learn:

    python make.py xgboost lightgbm

It imports nothing from fairbench, so the answers are an independent oracle.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
REGIONS = ["west", "north", "south", "east"]  # not sorted, so that a guessed order gives other answers
NUMBERS = ["income", "age", "debt"]
MISSING = -999


def applicants(rows, seed):
    generator = np.random.RandomState(seed)  # unlike default_rng, it draws alike under every NumPy
    income, debt = generator.normal(50, 15, rows).round(1), generator.gamma(2, 4, rows).round(1)
    age, region = generator.randint(20, 70, rows), generator.randint(4, size=rows)
    unknown = generator.rand(rows) < 0.2
    # An unknown income counts as a high one, so reading -999 as a number changes the answers.
    merit = np.where(unknown, 2, (income - 50) / 10) - (debt - 8) / 5 + (age - 45) / 15
    merit += np.take([2, -2, 1, -1], region)
    merit += generator.normal(0, 1, rows)
    columns = {"income": np.where(unknown, np.nan, income), "age": age, "debt": debt}
    return pd.DataFrame(columns | {"region": pd.Categorical.from_codes(region, REGIONS)}), merit


def inputs(case, table):
    if case == "categories":
        return table
    return table[NUMBERS].fillna(MISSING) if case == "missing" else table[NUMBERS]


def labels(case, merit):
    return np.digitize(merit, [-1, 1.5] if case == "multiclass" else [0.5])


def xgboost_models(xgboost):
    common = {"n_estimators": 3, "max_depth": 2, "learning_rate": 0.6, "tree_method": "hist", "n_jobs": 1}
    cases = {
        "plain": {},
        "multiclass": {"n_estimators": 2},
        "dart": {"booster": "dart", "rate_drop": 0.5, "one_drop": 1},
        "forest": {"n_estimators": 2, "num_parallel_tree": 2, "subsample": 0.6},
        "stopped": {"n_estimators": 20, "early_stopping_rounds": 2},
        "missing": {"missing": MISSING},
        "logitraw": {"objective": "binary:logitraw"},
        "categories": {"enable_categorical": True, "max_cat_to_onehot": 1},
    }
    for case, options in cases.items():
        model = xgboost.XGBClassifier(**common | options, random_state=0)
        model.fit(*training(case), **({"eval_set": [held_out(case)], "verbose": False} if case == "stopped" else {}))
        if case == "stopped":
            assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
        for suffix in (".json", ".ubj") if case in ("plain", "dart", "categories") else (".json",):
            yield case, suffix, model, model.save_model


def lightgbm_models(lightgbm):
    common = {"n_estimators": 3, "num_leaves": 4, "learning_rate": 0.6, "n_jobs": 1, "verbose": -1}
    cases = {
        "plain": {},
        "multiclass": {"n_estimators": 2},
        "dart": {"boosting_type": "dart", "drop_rate": 0.9, "skip_drop": 0},
        "forest": {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        "stopped": {"n_estimators": 20},
        "zeros": {"zero_as_missing": True},
        "categories": {"max_cat_to_onehot": 1, "min_data_per_group": 10},
    }
    for case, options in cases.items():
        model = lightgbm.LGBMClassifier(**common | options, random_state=0)
        stopping = {"eval_set": [held_out(case)], "callbacks": [lightgbm.early_stopping(2, verbose=False)]}
        model.fit(*training(case), **(stopping if case == "stopped" else {}))
        yield case, ".txt", model, model.booster_.save_model


def training(case):
    table, merit = applicants(400, seed=0)
    return inputs(case, table), labels(case, merit)


def held_out(case):
    """Rows with a third of their labels wrong, so that training stops within a few rounds."""
    table, merit = applicants(150, seed=1)
    return inputs(case, table), labels(case, np.where(np.arange(150) % 3, merit, -merit))


def main(libraries):
    rows = applicants(40, seed=2)[0]
    rows.to_csv(HERE / "rows.csv", index=False)
    for name in libraries:
        library, answers = import_module(name), {}
        (folder := HERE / f"{name}-{library.__version__}").mkdir(exist_ok=True)
        for case, suffix, model, save in {"xgboost": xgboost_models, "lightgbm": lightgbm_models}[name](library):
            save(str(folder / (case + suffix)))
            given = inputs(case, rows)
            scores = model.predict_proba(given).astype(float).round(7)
            answers[case] = {"predict": model.predict(given).tolist(), "predict_proba": scores.tolist()}
        lines = (f"{json.dumps(case)}:{json.dumps(each, separators=(',', ':'))}" for case, each in answers.items())
        (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
