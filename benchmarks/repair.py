"""Repair against its peers: `python -m benchmarks.repair [--acs ACSIncome.parquet] [--seeds N] [--peer-seeds N]`

Each seed draws the rows that everyone is given, and fits the old model on them. Every figure is from the other rows.
"""

import argparse
import importlib.util
import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from fairlearn.reductions import DemographicParity, ExponentiatedGradient

import fairbench
from benchmarks.commands import run_command
from fairbench.threads import one_thread

PEER_RATIO = 0.8
MOST_BEHIND, MOST_SECONDS, MOST_MEGABYTES = 0.003, 20, 1024
LEARNERS = {
    "XGBoost": partial(xgboost.XGBClassifier, enable_categorical=True, n_jobs=1),
    "LightGBM": partial(lightgbm.LGBMClassifier, verbose=-1, n_jobs=1),
}
HOLDING = ["Table", "Library", "Required", "Exit 0", "Holds", "Worst ratio, before → after", "Range", "ACC", "CPU s"]
PEERS = [
    "Table",
    "Library",
    "Peer",
    "Its ratio",
    "Its ACC",
    "Ours there",
    "Its CPU s",
    "Our CPU s",
    f"Within {MOST_BEHIND}",
]
_LEVELS = (0.65, 0.75, 0.88)  # requirements whose results trace our frontier


@dataclass(frozen=True)
class Table:
    name: str
    rows: pd.DataFrame  # with the label as "label"
    sensitive: list[str]
    given: int
    required: float


@dataclass(frozen=True)
class Point:
    ratio: float  # the worst over the attributes
    accuracy: float
    seconds: float = 0.0
    passed: bool = True


def adult() -> Table:
    rows = pd.read_csv(files("fairbench.datasets") / "adult.csv.gz").drop(columns="race")  # type: ignore[call-overload]
    rows["label"] = (rows.pop("income") == ">50K").astype(int)
    return Table("Adult", rows.astype(dict.fromkeys(rows.select_dtypes("str"), "category")), ["sex"], 20_000, 0.7)


def acs_income(path: Path) -> Table:
    rows = pd.read_parquet(path).reset_index(drop=True).rename(columns={"PINCP": "label"})
    rows["RAC1P"] = rows["RAC1P"].map({0: "White", 1: "Black", 5: "Asian"}).fillna("other")
    return Table("ACS income", rows.astype({"RAC1P": "category"}), ["SEX", "RAC1P"], 50_000, 0.7)


class Trial:
    """One table, library and seed."""

    def __init__(self, table: Table, library: str, seed: int, folder: Path) -> None:
        shuffled = table.rows.sample(frac=1, random_state=seed).reset_index(drop=True)
        self.table, self.library, self.seed = table, library, seed
        self.given, self.unused = shuffled[: table.given], shuffled[table.given :]
        self.old = LEARNERS[library]().fit(self.features(self.given), self.given["label"])
        self.path = folder / ("old.json" if library == "XGBoost" else "old.txt")
        (self.old if library == "XGBoost" else self.old.booster_).save_model(self.path)

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=["label", *self.table.sensitive])

    def measured(self, fit: Callable[[], Callable[[pd.DataFrame], Any]]) -> Point:
        """Time `fit`, and score the function that it returns on the unused rows."""
        began = time.process_time()
        predict = fit()
        seconds, selected = time.process_time() - began, np.asarray(predict(self.features(self.unused))) > 0.5
        rates = [pd.Series(selected).groupby(self.unused[name].to_numpy()).mean() for name in self.table.sensitive]
        accuracy = float((selected == self.unused["label"]).mean())
        return Point(min(each.min() / each.max() for each in rates), accuracy, seconds)

    def ours(self, level: float, free: bool = False) -> Point:
        """The whole call, with its audits. The file that it writes is scored by its own library.

        If `free`, it may do all that the peers do: select more or fewer, lean on stand-ins, and reverse a direction.
        """
        target, repairs, columns = self.path.with_stem("new"), [], list(self.features(self.given))
        asked: dict[str, Any] = {"require": [f"impact_ratio >= {level}"]}
        if free:
            asked["require"] += ["positive_rate >= 0", "acc >= 0"]
            asked |= {"keep": columns, "options": {"reversible": ",".join(columns), "confidence": 0.5}}

        def predict(features: pd.DataFrame) -> np.ndarray:
            library = xgboost if self.library == "XGBoost" else lightgbm
            model = library.Booster(model_file=target) if repairs[0].passed else repairs[0].nearest
            return model.inplace_predict(features) if library is xgboost else model.predict(features)

        def fit() -> Callable[[pd.DataFrame], Any]:
            table = {"dataset": self.given, "label": "label", "favorable": 1, "sensitive": self.table.sensitive}
            repairs.append(fairbench.mitigate(self.path, to=target, **table, **asked))
            return predict

        return replace(self.measured(fit), passed=repairs[0].passed)

    def command(self) -> list[str]:
        """A line of what the command costs, from its start to its exit."""
        self.given.to_parquet(rows := self.path.with_name("given.parquet"))
        roles = ["--label", "label", "--favorable", "1", "--sensitive", ",".join(self.table.sensitive)]
        require = ["--require", f"impact_ratio >= {self.table.required}", "--to", self.path.with_stem("new")]
        cost = run_command("mitigate", self.path, "--dataset", rows, *roles, *require)
        is_met = cost.seconds <= MOST_SECONDS and cost.megabytes <= MOST_MEGABYTES
        return [self.library, *cost.cells(), "met" if is_met else "MISSED"]

    def fairlearn(self) -> Callable[[pd.DataFrame], Any]:
        reduction = ExponentiatedGradient(LEARNERS[self.library](), DemographicParity(difference_bound=0.02))
        groups = self.given[self.table.sensitive].astype(str)
        reduction.fit(self.features(self.given), self.given["label"], sensitive_features=groups)
        return partial(reduction.predict, random_state=self.seed)

    def oxonfair(self) -> Callable[[pd.DataFrame], Any]:
        """With inferred groups, so that it too needs no attribute to decide. Half of the rows fit its model of them.

        It takes one attribute, so it gets the last. For the eight groups of sex by race, its grid asks for over 10 GB.
        """
        import oxonfair

        groups = self.given.groupby(self.table.sensitive[-1], observed=True).ngroup().to_numpy()
        features, half = self.features(self.given), len(groups) // 2
        inferred = LEARNERS[self.library]().fit(features[:half], groups[:half])
        validation = oxonfair.DataDict(self.given["label"][half:], features[half:], groups[half:])
        predictor = oxonfair.FairPredictor(self.old, validation, inferred_groups=inferred, threshold=0)
        metrics = oxonfair.group_metrics
        predictor.fit(metrics.accuracy, metrics.pos_pred_rate.min_ratio, PEER_RATIO)
        return lambda rows: predictor.predict({"data": rows})


def measure(tables: list[Table], seeds: range, peer_seeds: int) -> Iterator[tuple[list[str], list[list[str]]]]:
    """For each table and library: a line of HOLDING, and a line of PEERS for each peer."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    peers = {"ExponentiatedGradient": Trial.fairlearn}
    peers |= {"OxonFair": Trial.oxonfair} if importlib.util.find_spec("oxonfair") else {}
    for table, library in ((table, library) for table in tables for library in LEARNERS):
        before, after, compared = [], [], {name: [] for name in peers}
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder, one_thread():
                if seed == seeds[0]:
                    Trial(replace(table, rows=table.rows[:4000], given=2000), library, 0, Path(folder)).ours(
                        table.required
                    )  # imports and compiled code are outside everyone's time
                trial = Trial(table, library, seed, Path(folder))
                before.append(trial.measured(lambda trial=trial: trial.old.predict))
                after.append(trial.ours(table.required))
                if seed not in seeds[:peer_seeds]:
                    continue
                curve = [before[-1], *(trial.ours(level, free=True) for level in _LEVELS)]
                ratios, accuracies = zip(*sorted((each.ratio, each.accuracy) for each in curve), strict=True)
                for name, fit in peers.items():
                    peer = trial.measured(partial(fit, trial))
                    matched = float(np.interp(peer.ratio, ratios, accuracies, right=np.nan))
                    compared[name].append((peer.ratio, peer.accuracy, matched, peer.seconds, curve[-1].seconds))
        lines = [[table.name, library, name, *_peer_cells(runs)] for name, runs in compared.items() if runs]
        yield [table.name, library, str(table.required), *_holding_cells(before, after, table.required)], lines


def _holding_cells(before: list[Point], after: list[Point], required: float) -> list[str]:
    """A requirement holds only where a file was written, and meets it on the unused rows."""

    def change(name: str) -> str:
        return " → ".join(f"{statistics.fmean(getattr(each, name) for each in side):.3f}" for side in (before, after))

    passed, held = sum(each.passed for each in after), sum(each.passed and each.ratio >= required for each in after)
    seconds = statistics.median(each.seconds for each in after)
    counts = [f"{count} of {len(after)}" for count in (passed, held)]
    ends = " to ".join(f"{end(each.ratio for each in after):.3f}" for end in (min, max))
    return [*counts, change("ratio"), ends, change("accuracy"), f"{seconds:.1f}"]


def _peer_cells(runs: list[tuple[float, ...]]) -> list[str]:
    ratio, accuracy, matched, seconds, ours = np.mean(runs, axis=0)
    outcome = "met" if matched >= accuracy - MOST_BEHIND else "MISSED"
    return [f"{ratio:.3f}", f"{accuracy:.4f}", f"{matched:.4f}", f"{seconds:.1f}", f"{ours:.1f}", outcome]


def report(tables: list[Table], seeds: range = range(10), peer_seeds: int = 2) -> None:
    from benchmarks.__main__ import show

    peer_lines: list[list[str]] = []

    def holding() -> Iterator[list[str]]:
        for line, peers in measure(tables, seeds, peer_seeds):
            peer_lines.extend(peers)
            yield line

    def commands() -> Iterator[list[str]]:
        for library in LEARNERS:
            with tempfile.TemporaryDirectory() as folder:
                yield Trial(adult(), library, 0, Path(folder)).command()

    show("Repair under its defaults, on unused rows", HOLDING, holding())
    show(f"Repair with its peers' freedoms, over the first {peer_seeds} seeds", PEERS, peer_lines)
    target = f"{MOST_SECONDS} s and {MOST_MEGABYTES} MB"
    show("The command, on 20,000 rows of Adult", ["Library", "CPU s", "Peak MB", target], commands())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acs", type=Path, help="Aequitas's ACSIncome table as Parquet; without it, only Adult")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--peer-seeds", type=int, default=2)
    flags = parser.parse_args()
    chosen = [adult(), *([acs_income(flags.acs)] if flags.acs else [])]
    report(chosen, range(flags.first_seed, flags.first_seed + flags.seeds), flags.peer_seeds)
