"""How often `evaluate --baseline` is wrong: `PYTHONPATH=.:tests python tests/results/baseline_worlds.py [TABLES]`."""

import sys
from collections import Counter
from dataclasses import dataclass
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np
import pandas as pd

from fairbench.audit.people import evidence
from fairbench.audit.regression import Pairing, shared_level, worst
from fairbench.data.grouping import Grouping

TOLERANCE = 0.005
quantile = np.vectorize(NormalDist().inv_cdf)


@dataclass(frozen=True)
class World:
    """The groups' `shares` of the rows, and the best one's selection rate. Group 0 is the one that changes."""

    rows: int
    shares: tuple[float, ...] = (0.5, 0.5)
    top: float = 0.5
    crossed: bool = False  # with a second attribute, which no model heeds
    weighted: bool = False
    repeats: int = 1  # rows a person


FIVE, EIGHT = (0.12, 0.02, 0.06, 0.2, 0.6), (0.125,) * 8
WORLDS = {
    "Two groups, 100 rows": World(100),
    "Two groups, 1,000 rows": World(1000),
    "Two groups, 30,000 rows": World(30_000),
    "A minority of 15%, 300 rows": World(300, (0.15, 0.85), 0.3),
    "A minority of 15%, 1,000 rows": World(1000, (0.15, 0.85), 0.3),
    "A minority of 3%, 10,000 rows": World(10_000, (0.03, 0.97)),
    "5% selected, 3,000 rows": World(3000, top=0.05),
    "Eight groups, 300 rows": World(300, EIGHT),
    "Eight groups, 10,000 rows": World(10_000, EIGHT),
    "Five groups × two, 3,000 rows": World(3000, FIVE, crossed=True),
    "Five groups × two, 30,000 rows": World(30_000, FIVE, crossed=True),
    "Weights, 3,000 rows": World(3000, (0.3, 0.7), weighted=True),
    "Six rows a person, 6,000 rows": World(6000, (0.3, 0.7), repeats=6),
}


@dataclass(frozen=True)
class Change:
    """Group 0's true ratio before and after. Every rate is also multiplied by `factor`, and raised by `points`."""

    before: float
    after: float
    likeness: float = 0.9  # the correlation of the two models' errors
    factor: float = 1
    points: float = 0


HARMLESS = {
    "Retrained, ratio 1": Change(1, 1),
    "Retrained, ratio 0.85": Change(0.85, 0.85),
    "Retrained, ratio 0.6": Change(0.6, 0.6),
    "Unrelated, ratio 0.91": Change(0.91, 0.91, likeness=0),
    "Threshold, by a factor": Change(0.7, 0.7, likeness=1, factor=0.8),
    "Threshold, by points": Change(0.7, 0.7, likeness=1, points=0.1),
    "Gain, 0.7 to 1": Change(0.7, 1, likeness=1),
}
HARMFUL = {
    "0.91 to 0.76, one model": Change(0.91, 0.76, likeness=1),
    "0.91 to 0.76, retrained": Change(0.91, 0.76),
    "0.91 to 0.76, unrelated": Change(0.91, 0.76, likeness=0),
    "0.7 to 0.55, retrained": Change(0.7, 0.55),
}


def draw(world, change, generator):
    """A table in which each model sees a person's merit through noise of its own, and cuts it at the group's rate."""
    people = world.rows // world.repeats
    person = np.repeat(np.arange(people), world.repeats)

    def normal():
        return 0.9 * generator.normal(size=people)[person] + 0.19**0.5 * generator.normal(size=len(person))

    group = generator.choice(len(world.shares), people, p=world.shares)[person]
    merit, noise = normal(), normal()
    noises = noise, change.likeness * noise + (1 - change.likeness**2) ** 0.5 * normal()
    others = [1] * (len(world.shares) - 1)
    old_rates = world.top * np.array([change.before, *others])
    new_rates = world.top * (np.array([change.after, *others]) * change.factor + change.points)
    old, new = (
        (merit + each) / 2**0.5 < quantile(rates)[group]
        for each, rates in zip(noises, (old_rates, new_rates), strict=True)
    )
    # Outcomes are as common as the mean of the two models' selections, so a new threshold is about as accurate.
    good = merit < quantile((old_rates + new_rates) / 2)[group]
    table = {"group": group, "other": generator.integers(2, size=people)[person], "person": person}
    table |= {"old": old, "new": new, "y": good, "weight": generator.lognormal(0, 0.8, len(person))}
    return table


def outcomes(world, table):
    """Those of the command's checks, by the tests that it calls. FTA cannot move, as no model reads an attribute."""
    old, new, good = table["old"], table["new"], table["y"]
    rows = SimpleNamespace(
        units=table["person"] if world.repeats > 1 else None, weights=table["weight"] if world.weighted else None
    )

    def pairing(before, after):
        return Pairing(before, after, evidence(rows, before, after, before != after), TOLERANCE)

    names = ["group", "other"] if world.crossed else ["group"]
    groupings = [Grouping(name, tuple(map(str, range(8))), table[name]).cross() for name in names]
    selected = pairing(old, new)
    losses = [pairing(old == good, new == good).overall(np.ones(len(good), bool))]
    losses += map(selected.in_selection, groupings)
    losses.append(worst([selected.in_errors(each, good.astype(int)) for each in groupings]))
    if world.crossed:
        losses.append(selected.in_selection(groupings[0].cross(groupings[1])))
    level, ratios = shared_level(losses), range(1, 1 + len(names))
    return [
        "FAIL"
        if loss.size and loss.p_value <= level
        else "INCONCLUSIVE"
        if loss.crosses and loss.likely and index in ratios
        else "PASS"
        for index, loss in enumerate(losses)
    ]


def shares(world, change, tables):
    """The share of tables in which some check fails, and that in which some check does not pass."""
    generator, found = np.random.default_rng(0), Counter()
    for _ in range(tables):
        each = outcomes(world, draw(world, change, generator))
        if change.factor < 1 or change.points or change.before != change.after:
            each = each[1:]  # such a change truly moves ACC
        found.update(fails="FAIL" in each, stops=set(each) != {"PASS"})
    return found["fails"] / tables, found["stops"] / tables


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for changes in (HARMLESS, HARMFUL):
        cells = {
            title: {name: "{:.1%} / {:.1%}".format(*shares(world, change, count)) for name, change in changes.items()}
            for title, world in WORLDS.items()
        }
        print(pd.DataFrame(cells).T.to_markdown(), "\n", flush=True)
