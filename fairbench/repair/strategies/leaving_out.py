"""Leaving columns out: one at a time, and then the best pairs.

Each candidate is a new model, fitted to the old one's scores without those columns. It seldom gains much, but it is
the search that a regulator expects to find on record. It sees no label and no group, so it needs no folds.
"""

from itertools import combinations

from fairbench.repair.growing import Inputs, grown
from fairbench.repair.search import Candidate, Search
from fairbench.repair.starts import Starts
from fairbench.results.names import listed

KIND = "leaving out"
MOST_COLUMNS = 12
_PAIRED, _ROUNDS = 3, 40


def propose(search: Search, starts: Starts, inputs: Inputs) -> None:
    if not starts.rule.is_binary:  # new trees give one score, which cannot rank the classes on either side
        return

    def without(*positions: int) -> Candidate | None:
        if not (rest := inputs.without(positions)).vary:
            return None
        booster = rest.fit(starts.guide, _ROUNDS, objective="cross_entropy", learning_rate=0.3)
        scores, family = rest.scored(booster), f"a new model without {listed(starts.names[at] for at in positions)}"
        return search.add(KIND, family, starts.nothing(positions), scores, scores, lambda: grown(booster))

    columns = sorted(inputs.fed, key=lambda at: -starts.moving[at])[:MOST_COLUMNS]
    singles = {at: found for at in columns if (found := without(at))}
    best = sorted(singles, key=lambda at: (sum(singles[at].missed.values()), -singles[at].merit))
    for pair in combinations(best[:_PAIRED], 2):
        without(*pair)
