"""Made-up applicants whose groups differ in what a model reads."""

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit

TABLE = {"label": "repaid", "favorable": 1, "sensitive": "sex,race"}
FEATURES = ["income", "hours", "debt", "job"]


def applicants(rows=6000, seed=0):
    generator = np.random.default_rng(seed)
    woman = generator.random(rows) < 0.45
    race = generator.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2])
    hours = generator.normal(-1.5 * woman, 1).round(1)
    job = np.where(generator.random(rows) < 0.6, np.char.add("job ", race), generator.choice(["job a", "job d"], rows))
    income, debt = generator.normal(0, 1, rows).round(2), generator.normal(0, 1, rows).round(2)
    odds = 1.5 * income + 0.7 * hours - 0.7 * debt - 1.0 * (job == "job c") - 0.5 * woman + 0.5
    table = pd.DataFrame({"income": income, "hours": hours, "debt": debt, "job": pd.Categorical(job)})
    table.loc[generator.random(rows) < 0.1, "hours"] = np.nan
    table["sex"], table["race"] = pd.Categorical(np.where(woman, "F", "M")), pd.Categorical(race)
    return table.assign(repaid=(generator.random(rows) < expit(odds)).astype(int))


def ratio(selected, groups):
    rates = pd.Series(np.asarray(selected, dtype=float)).groupby(np.asarray(groups)).mean()
    return rates.min() / rates.max()


def booster(library, table, columns=FEATURES, **settings):
    settings = {"n_estimators": 25, "max_depth": 3, "learning_rate": 0.3, "n_jobs": 1} | settings
    if library == "lightgbm":
        return lightgbm.LGBMClassifier(verbose=-1, **settings).fit(table[columns], table.repaid)
    model = xgboost.XGBClassifier(**{"enable_categorical": True} | settings)
    held = [(table[columns][-300:], table.repaid[-300:])]
    return model.fit(table[columns][:-300], table.repaid[:-300], eval_set=held, verbose=False)
