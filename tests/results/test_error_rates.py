"""How often a gate on one audit is wrong, in simulated tables whose truth is known.

Run as a script, it prints the table of docs/gates.md.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import fairbench
from fairbench.audit.analyses import record_of
from fairbench.audit.subjects import Subject
from fairbench.audit.untestable import Recorded
from fairbench.opening.any_model import open_case
from fairbench.results.gates import judge_record, parse_gate

# Each gate, and from the others' rate, that of a last group which misses the limit by exactly the margin.
GATES = {"impact_ratio >= 0.8": lambda rate: 0.7 * rate, "spd <= 0.05": lambda rate: rate - 0.1}


@dataclass(frozen=True)
class World:
    rows: int
    shares: tuple[float, ...]
    rate: float
    weighted: bool = False
    repeats: int = 1  # rows a person, each of which keeps the person's decision four times in five

    def table(self, generator):
        people = self.rows // self.repeats
        groups = np.searchsorted(np.cumsum(self.shares) / sum(self.shares), (np.arange(people) + 0.5) / people)
        table = pd.DataFrame({"race": [f"g{each}" for each in groups], "who": np.arange(people), "hired": 0})
        table = table.loc[table.index.repeat(self.repeats)].reset_index(drop=True)
        table.loc[0, "hired"] = 1
        return table.assign(w=generator.lognormal(0, 0.8, len(table))) if self.weighted else table

    @property
    def flags(self):
        people = {"split_by": "who"} if self.repeats > 1 else {"drop": "who"}
        return {"predictions": "hired", "sensitive": "race", "weights": "w" if self.weighted else None, **people}

    def decisions(self, table, last_rate, generator):
        rates = np.where(table.race == f"g{len(self.shares) - 1}", last_rate, self.rate)
        luck = generator.random(len(table))
        if self.repeats > 1:
            luck = np.where(generator.random(len(table)) < 0.8, luck[:: self.repeats].repeat(self.repeats), luck)
        return (luck < rates).astype(np.int64)

    def outcomes(self, gate, fair, tables):
        """The share of each outcome. The table is read once, and only its decisions are drawn again."""
        generator = np.random.default_rng([self.rows, len(self.shares), fair])
        table = self.table(generator)
        case = replace(open_case(None, table, self.flags), features=None)
        found, gates = Counter(), [parse_gate(gate, None)]
        for _ in range(tables):
            decisions = self.decisions(table, self.rate if fair else GATES[gate](self.rate), generator)
            subject = Subject.of(Recorded(case.dataset.schema, decisions, []), case.dataset)
            found[judge_record(gates, record_of(replace(case, subject=subject)))[0].outcome] += 1
        return Counter({outcome: count / tables for outcome, count in found.items()})


WORLDS = {
    "Two equal groups, 100 rows": World(100, (1, 1), 0.5),
    "Two equal groups, 300 rows": World(300, (1, 1), 0.5),
    "Two equal groups, 1,000 rows": World(1_000, (1, 1), 0.5),
    "Two equal groups, 30,000 rows": World(30_000, (1, 1), 0.5),
    "A minority of 15%, 20% selected, 1,000 rows": World(1_000, (85, 15), 0.2),
    "A minority of 15%, 20% selected, 3,000 rows": World(3_000, (85, 15), 0.2),
    "A minority of 10%, 90% selected, 100 rows": World(100, (90, 10), 0.9),
    "A minority of 2% beside two groups, 1,000 rows": World(1_000, (60, 38, 2), 0.6),
    "A minority of 1%, 10,000 rows": World(10_000, (99, 1), 0.5),
    "3% selected, 10,000 rows": World(10_000, (70, 30), 0.03),
    "3% selected, four groups, 300 rows": World(300, (5, 3, 1, 1), 0.03),
    "Eight equal groups, 1,000 rows": World(1_000, (1,) * 8, 0.5),
    "Eight equal groups, 10,000 rows": World(10_000, (1,) * 8, 0.5),
    "Eight groups from 50% to 1%, 20% selected, 1,000 rows": World(1_000, (50, 20, 12, 8, 4, 3, 2, 1), 0.2),
    "Log-normal weights, 3,000 rows": World(3_000, (70, 30), 0.4, weighted=True),
    "Log-normal weights, five groups, 1,000 rows": World(1_000, (5, 2, 1, 1, 1), 0.3, weighted=True),
    "Twelve rows a person, 2,400 rows": World(2_400, (70, 30), 0.5, repeats=12),
    "Twelve rows a person, 24,000 rows": World(24_000, (70, 30), 0.5, repeats=12),
}


def within(share, limit, tables):
    """Whether a measured `share` is no further over the `limit` than chance explains."""
    return share <= limit + 2 * np.sqrt(limit * (1 - limit) / tables)


@pytest.mark.parametrize("name", [*WORLDS][4::3])
def test_a_biased_model_seldom_passes_and_a_fair_one_seldom_fails(name):
    world, gate = WORLDS[name], "impact_ratio >= 0.8"
    assert within(world.outcomes(gate, False, 60)["PASS"], 0.07, 60)
    assert within(world.outcomes(gate, True, 60)["FAIL"], 0.06, 60)


def test_a_fair_pair_passes_and_a_biased_one_fails_at_a_thousand_rows():
    world, gate = WORLDS["Two equal groups, 1,000 rows"], "impact_ratio >= 0.8"
    assert world.outcomes(gate, True, 40)["PASS"] >= 0.95 and world.outcomes(gate, False, 40)["FAIL"] >= 0.9


def test_the_simulation_judges_as_evaluate_does():
    world, gate = WORLDS["Twelve rows a person, 2,400 rows"], "impact_ratio >= 0.8"
    generator = np.random.default_rng([world.rows, len(world.shares), True])
    table = world.table(generator)
    tables = [table.assign(hired=world.decisions(table, world.rate, generator)) for _ in range(8)]
    outcomes = Counter(fairbench.evaluate(None, each, gates=gate, **world.flags).verdicts[0].outcome for each in tables)
    assert len(outcomes) > 1 and {name: count / 8 for name, count in outcomes.items()} == world.outcomes(gate, True, 8)


if __name__ == "__main__":
    count, text = int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "impact_ratio >= 0.8"
    for label, each in WORLDS.items():
        if GATES[text](each.rate) > 0:
            biased, fair = (each.outcomes(text, truth, count) for truth in (False, True))
            shares = biased["PASS"], biased["FAIL"], fair["PASS"], fair["FAIL"]
            print(f"| {label} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |", flush=True)
