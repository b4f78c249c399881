"""`python -m benchmarks [--only WORK] [--network paper|default] [--repeats N] [--commands] [--scale ACS.parquet]`"""

import argparse
import multiprocessing
import os
import statistics
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.commands import scaling, whole_commands
from benchmarks.problem import NETWORKS, Problem
from benchmarks.sides import Measure, measure

SEEDS = 10
SEX, AGE, ALL = ("sex",), ("age",), ("age", "race", "sex")


@dataclass(frozen=True)
class Row:
    title: str
    work: str
    sensitive: tuple[str, ...]
    peer: str
    target: int
    steps: dict[str, int]  # by network; few enough that the peer ends within a minute or so
    peer_seeds: int = SEEDS  # where fewer, the peer's time is scaled up to ten


ROWS = [
    Row("BL", "bl", SEX, "plain PyTorch", 10, {"paper": 2480, "default": 620}),
    Row("SF_3 on sex", "sf_3", SEX, "plain PyTorch", 10, {"paper": 2480, "default": 620}),
    Row("SF on sex", "sf", SEX, "plain PyTorch", 10, {"paper": 2480, "default": 620}),
    Row("SF on 74 ages", "sf", AGE, "plain PyTorch", 15, {"paper": 744, "default": 124}),
    Row("SF on 740", "sf", ALL, "plain PyTorch", 15, {"paper": 248, "default": 16}),
    Row("SenSR", "sensr", SEX, "inFairness", 10, {"paper": 496, "default": 124}),
    Row("SenSeI", "sensei", SEX, "inFairness", 10, {"paper": 496, "default": 124}),
    Row("LFR", "lfr classic", SEX, "AIF360 classic", 30, {"paper": 0}, peer_seeds=1),
    Row("LFR", "lfr", SEX, "AIF360 scikit-learn", 3, {"paper": 0}),
    Row("Audit of 740", "audit", ALL, "a pass a counterpart", 5, {"paper": 2480, "default": 620}),
]


def apart(work: str, peer: bool, problem: Problem) -> Measure:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, work, peer, problem).result()


def against_peers(network: str, only: list[str] | None, repeats: int) -> Iterator[list[str]]:
    for row in ROWS:
        if network not in row.steps or (only and row.work not in only):
            continue
        problem = Problem(network, row.sensitive, row.steps[network], SEEDS)
        # The sides take turns, so that a machine whose speed drifts slows both.
        shortened = replace(problem, seeds=row.peer_seeds)
        turns = [(apart(row.work, False, problem), apart(row.work, True, shortened)) for _ in range(repeats)]
        ours, peer = (
            replace(side[0], seconds=statistics.median(each.seconds for each in side))
            for side in zip(*turns, strict=True)
        )
        seconds = peer.seconds * SEEDS / row.peer_seeds
        name = row.peer + (f" ({row.peer_seeds} seed, scaled)" if row.peer_seeds < SEEDS else "")
        steps = "–" if row.work in ("lfr", "lfr classic", "audit") else str(problem.steps)
        ratio = f"{seconds / ours.seconds:.1f}×" + (f" (≥ {row.target}×)" if network == "paper" else "")
        sides = f"{ours.seconds:.2f} / {seconds:.1f}", f"{ours.megabytes:.0f} / {peer.megabytes:.0f}"
        yield [row.title, name, steps, sides[0], ratio, sides[1], f"{ours.quality} / {peer.quality}"]


def show(title: str, headers: list[str], rows: Iterable[list[str]]) -> None:
    """A Markdown table, a row at a time, since each takes a while."""
    print(f"\n{title}\n\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="With no flag: both networks against the peers, then whole commands.")
    parser.add_argument("--only", action="append", choices=sorted({row.work for row in ROWS}))
    parser.add_argument("--network", choices=NETWORKS)
    parser.add_argument("--repeats", type=int, default=1, choices=range(1, 10), help="show each side's median time")
    parser.add_argument("--commands", action="store_true", help="only the whole commands")
    parser.add_argument("--scale", type=Path, help="only the growth from 33,000 to 330,000 rows of this ACS table")
    flags = parser.parse_args()
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    if flags.scale:
        show(
            "33,000 → 330,000 rows, one seed",
            ["Method", "Command, s", "Training, s", "Audit, s", "Peak MB"],
            scaling(flags.scale),
        )
        return
    for network in [] if flags.commands else [flags.network] if flags.network else NETWORKS:
        headers = ["Work", "Peer", "Steps", "Seconds", "Ratio", "Peak MB", "Quality"]
        rows = against_peers(network, flags.only, flags.repeats)
        show(f"Adult, ten seeds, the {network} network (ours / peer)", headers, rows)
    if flags.commands or not (flags.only or flags.network):
        show(
            "Whole commands: Adult, ten seeds, defaults",
            ["Method", "Sensitive", "Seconds", "Peak MB"],
            whole_commands(),
        )


if __name__ == "__main__":
    main()
