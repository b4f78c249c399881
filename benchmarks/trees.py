"""`python -m benchmarks.trees`: auditing 300 trees on Adult, against scoring every counterpart with their library.

Each model is audited in a fresh process, on one thread. Seconds are CPU time.
"""

import argparse
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

import fairbench

TREES, SAMPLED_ROWS = 300, 300  # the library scores the counterparts of that many rows, and its time is scaled up
MANY_ROWS = 1_000_000
SENSITIVE = ["age", "race", "sex"]
ROLES: dict[str, Any] = {"label": "income", "favorable": "1", "sensitive": SENSITIVE}
MODELS = {  # each one's file, and the form of its table
    "XGBoost": ("native.json", "native"),
    "XGBoost, categories as numbers": ("numbered.json", "numbered"),
    "LightGBM": ("native.txt", "native"),
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def prepare(folder: Path) -> None:
    """Write the models, Adult's test rows, and a table of MANY_ROWS."""
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    from fairbench.data.loading import load_dataset
    from fairbench.data.sources import open_source

    adult = load_dataset(open_source("adult"), "outside")
    table = pd.DataFrame(
        {each.name: each.decode(cells) for each, cells in zip(adult.schema.columns, adult.coded.T, strict=True)}
    )
    table = table.astype({each.name: "category" for each in adult.schema.columns if each.categories})
    split = adult.split(0)
    # The test rows lack a few of the oldest ages, so the last rows take one each, for all 740 counterparts.
    ages = np.setdiff1d(table.age, table.age.iloc[split.test])
    table.loc[split.test[len(split.test) - len(ages) :], "age"] = ages
    for file, form in MODELS.values():
        rows = table if form == "native" else numbered(table)
        training = rows.iloc[split.training], adult.labels[split.training]
        if file.endswith(".json"):
            model = XGBClassifier(n_estimators=TREES, max_depth=6, learning_rate=0.1, enable_categorical=True)
            model.fit(*training).save_model(folder / file)
        else:
            LGBMClassifier(n_estimators=TREES, verbose=-1).fit(*training).booster_.save_model(folder / file)
        rows = rows.assign(income=adult.labels)
        rows.iloc[split.test].to_parquet(folder / f"{form}.parquet", index=False)
        # A real book's rows nearly all differ, so the copies get amounts of their own.
        longer = rows.sample(MANY_ROWS, replace=True, random_state=0)
        longer["capital_gain"] += np.random.default_rng(0).uniform(0, 1_000, MANY_ROWS).round(2)
        longer.to_parquet(folder / f"{form}-longer.parquet", index=False)


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.apply(lambda cells: cells.cat.codes if cells.dtype == "category" else cells)


def whole_audit(model: Path, table: Path, **keywords: Any) -> tuple[float, float, dict[str, Any]]:
    """Seconds from the two files to the record, after imports and compiling; the peak megabytes; and the record."""
    logging.disable(logging.WARNING)
    fairbench.evaluate(model, pd.read_parquet(table).head(8_000), **ROLES | keywords)
    seconds, record = timed(lambda: fairbench.evaluate(model, table, **ROLES | keywords))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, peak, dict(record)


def library_predict(model: Path) -> Callable[[Any], np.ndarray]:
    if model.suffix == ".json":
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=model).inplace_predict
    import lightgbm

    return lightgbm.Booster(model_file=model).predict


def predicting(model: Path, table: Path) -> float:
    """Seconds for the library to score a table that is already in memory."""
    predict, rows = library_predict(model), pd.read_parquet(table).drop(columns="income")
    return timed(lambda: predict(rows))[0]


def walk_and_library(model: Path, table: Path) -> tuple[float, float, int]:
    """Seconds to decide every counterpart by the walk and by the library, and how many sampled pairs differ."""
    from fairbench.opening.any_model import open_model

    case = open_model(model, ROLES).load(table).case()
    counterparts = case.dataset.counterparts
    values = counterparts.listed()
    case.subject.sweeper()(values[:2])  # loads the compiled code
    walk, decisions = timed(lambda: case.subject.sweeper()(values))

    # The library gets its best case: a finished array of numbers, whose making is not timed.
    rows = pd.read_parquet(table).drop(columns="income")
    others = pd.DataFrame(
        {each.name: each.decode(cells) for each, cells in zip(counterparts.attributes, values.T, strict=True)}
    )
    pairs = others.merge(rows.head(SAMPLED_ROWS).drop(columns=SENSITIVE), how="cross")[rows.columns].astype(rows.dtypes)
    inputs = np.ascontiguousarray(numbered(pairs), dtype=np.float32)
    predict = library_predict(model)
    seconds, scores = timed(lambda: predict(inputs))
    differences = int(((scores > 0.5).reshape(len(values), -1) != decisions[:, :SAMPLED_ROWS]).sum())
    return walk, seconds * len(rows) / SAMPLED_ROWS, differences


def apart(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **keywords).result()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    speeds, sizes = [], []
    with tempfile.TemporaryDirectory() as name:
        apart(prepare, folder := Path(name))
        for title, (file, form) in MODELS.items():
            model, test = folder / file, folder / f"{form}.parquet"
            walk, library, differences = apart(walk_and_library, model, test)
            audit, peak, record = apart(whole_audit, model, test)
            proved, _, _ = apart(whole_audit, model, test, continuous="age")
            ratios = (f"{seconds:.2f} ({library / seconds:.0f}×)" for seconds in (walk, audit))
            speeds.append([title, f"{library:.1f}", *ratios, f"{peak:.0f}", differences, f"{proved:.2f}"])
            longer = folder / f"{form}-longer.parquet"
            once = apart(predicting, model, longer)
            audits = [apart(whole_audit, model, longer, sensitive=each) for each in (SENSITIVE[1:], SENSITIVE)]
            costs = (f"{seconds:.1f} s ({seconds / once:.1f}×), {megabytes:.0f} MB" for seconds, megabytes, _ in audits)
            sizes.append([title, f"{once:.1f}", *costs])
    print(f"\nAdult, {record['rows']['test']:,} rows × {record['audit']['counterparts']} counterparts, {TREES} trees\n")
    headers = ["Model", "Library, s", "Walk, s", "Whole audit, s", "Peak MB", "Differences", "Age as an interval, s"]
    print(tabulate(speeds, headers, "github"), end="\n\n")
    print(tabulate(sizes, [f"{MANY_ROWS:,} rows", "predict, s", "Audit of race and sex", "With age too"], "github"))


if __name__ == "__main__":
    main()
