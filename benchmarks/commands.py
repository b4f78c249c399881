"""Whole commands, timed from outside. Seconds are CPU time from start to exit, in one process on one thread."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from fairbench.results.store import read_folder

ROLES = "--label", "income", "--favorable", ">50K", "--sensitive", "age,race,sex"
TRAINED = [
    ("bl", "sex"),
    ("sf", "sex"),
    ("sf", "age,race,sex"),
    ("sf_3", "sex"),
    ("sensr", "sex"),
    ("lfr", "sex"),
    ("ifair", "sex"),
]
SIZES = 33_000, 330_000
SCALED = {  # what each row runs: its flags, and whether its table keeps the wide column
    "bl": (("--method", "bl"), False),
    "sf": (("--method", "sf"), False),
    "sf, with a column of 990 categories": (("--method", "sf"), True),
    "sensr": (("--method", "sensr"), False),
    "lfr": (("--method", "lfr"), False),
    "bl on trees": (("--method", "bl", "--model", "gbdt"), False),
    "sf_proxy": (("--method", "sf_proxy"), False),
    "repair on trees": (("--method", "repair", "--model", "gbdt"), False),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.megabytes:.0f}"]


def run_command(*arguments: str | Path) -> Cost:
    command = [sys.executable, "-m", "fairbench", *map(str, arguments)]
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{output.read().decode()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def train(results: Path, *flags: str | Path) -> Cost:
    return run_command("train", *flags, "--jobs", "1", "--device", "cpu", "--results", results)


def compile_everything(results: Path) -> None:
    """So that no command that is timed has to."""
    for flags in ("sf",), ("sensr",), ("bl", "--model", "gbdt"):
        train(results, "--dataset", "german", "--method", *flags)


def adult() -> pd.DataFrame:
    with files("fairbench.datasets").joinpath("adult.csv.gz").open("rb") as stream:
        return pd.read_csv(stream, compression="gzip")


def whole_commands() -> Iterator[list[str]]:
    """On Adult, at the defaults."""
    with tempfile.TemporaryDirectory() as name:
        compile_everything((folder := Path(name)) / "first")
        for index, (method, sensitive) in enumerate(TRAINED):
            flags = "--method", method, "--sensitive", sensitive, "--dataset", "adult", "--runs", "10"
            yield [f"`train {' '.join(flags[:4])}`", *train(folder / str(index), *flags).cells()]
        yield ["The last again, from the store", *train(folder / str(index), *flags).cells()]
        table = adult()
        table.assign(decided=np.where(table.education_num > 12, ">50K", "<=50K")).to_csv(folder / "a.csv", index=False)
        cost = run_command("evaluate", "--predictions", "decided", "--dataset", folder / "a.csv", *ROLES)
        yield ["`evaluate --predictions`, on all 45,222 rows", *cost.cells()]


def proofs() -> Iterator[list[str]]:
    """One seed on Adult, with three attributes as intervals. The seconds are the audit's."""
    attributes = "age,hours_per_week,education_num"
    flags = "--dataset", "adult", "--sensitive", attributes, "--continuous", attributes
    for method in "bl", "sf":
        with tempfile.TemporaryDirectory() as name:
            train(Path(name), "--method", method, *flags)
            (record,) = read_folder(Path(name), skip_damaged=False)
        rows, undecided, seconds = record.rows["test"], record.audit.undecided, record.timings["audit"]
        yield [method, f"{rows:,}", str(undecided), f"{seconds:.1f}"]


def scaling(only: list[str] | None) -> Iterator[list[str]]:
    """One seed on each of `SIZES` rows, drawn from Adult's. Noise in the hours worked keeps them distinct."""
    generator = np.random.default_rng(0)
    table = adult().sample(max(SIZES), replace=True, random_state=generator)
    table["hours_per_week"] += generator.normal(0, 2, len(table)).round(2)
    table["branch"] = np.char.add("b", generator.integers(990, size=len(table)).astype(str))
    with tempfile.TemporaryDirectory() as name:
        compile_everything((folder := Path(name)) / "first")
        for index, (title, (flags, wide)) in enumerate(SCALED.items()):
            if only and flags[1] not in only:
                continue
            figures = []
            for rows in SIZES:
                file, results = folder / "rows.parquet", folder / f"{index}-{rows}"
                table.head(rows).drop(columns=[] if wide else "branch").to_parquet(file, index=False)
                cost = train(results, *flags, "--dataset", file, *ROLES)
                (record,) = read_folder(results, skip_damaged=False)
                figures.append([cost.seconds, record.timings["train"], record.timings["audit"], cost.megabytes])
            columns = zip(*figures, (1, 1, 1, 0), strict=True)
            yield [title, *(f"{a:.{places}f} → {b:.{places}f} ({b / a:.1f}×)" for a, b, places in columns)]
