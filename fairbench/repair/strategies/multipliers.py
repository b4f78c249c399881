"""Boosting under multipliers: new trees that learn the old model and the labels, while a price rises on each gap.

At each round the scores are cut where they select as many people as before. Each limit that those decisions miss
raises its multiplier, and the multipliers push on the rows near the cut. The push is centred, so that it changes who
is selected and not how many.

One model is grown for each fold, and the gaps are read from the rows that each has not seen. Otherwise the trees would
close the gaps by memorising who is in which group. The result is their mean. It aims at the highest strength, and
weaker candidates are blends of it with the old model.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairbench.repair.growing import FOLDS, Inputs, grown
from fairbench.repair.problem import StartingModel
from fairbench.repair.search import Candidate, Search
from fairbench.repair.starts import Starts

KIND = "multipliers"
_ROUNDS, _RATE = 60, 0.2
_LABEL_SHARE = 0.5  # of the target; the rest is the old model's probability
_WIDTH = 0.35  # of the sigmoid that softens a decision, in log-odds
_STEP, _LEAD = 1.3, 4  # a multiplier is this step times the misses so far, with the latest counted this much more
_AIM = 4  # a strength
# Of the old model's log-odds, by whether it has two classes. With more, some of it must stay to rank them.
_SHARES = {True: (0.5, 0.0), False: (0.5,)}
_BLENDS = np.linspace(0, 1.5, 37)[1:]  # how much of the new trees to take; over 1 where they fell short


def propose(search: Search, starts: Starts, inputs: Inputs) -> None:
    if inputs.vary:
        for share in _SHARES[starts.rule.is_binary]:
            _grow(search, starts, inputs, share)


def _grow(search: Search, starts: Starts, inputs: Inputs, share: float) -> None:
    """Add the blends of one model, which is grown from a `share` of the old one's log-odds."""
    name = f"trees grown from {share:.0%} of its score" if share else "trees grown from nothing"
    booster = _boost(search, starts.usable[-1].scaled(share), starts.guide, inputs)
    scores = inputs.scored(booster)
    held_out, fitted = scores[inputs.unseen], scores.mean(axis=1)  # what it adds to a stranger, and to these rows
    parts = _BLENDS[_BLENDS * (1 - share) <= 1]

    def blend(start: StartingModel, part: float, strength: float = -np.inf) -> Candidate:
        kept = start.scaled(1 - part * (1 - share)) if share or part < 1 else starts.nothing()
        family, trees = f"a blend of {start.name} and {name}", partial(grown, booster, part / FOLDS)
        return search.add(KIND, family, kept, part * held_out, part * fitted, trees, strength)

    def at(start: StartingModel, rates: np.ndarray, strength: float, like: Candidate) -> Candidate:
        """The least of the `rates` [blends, subsets] that meets the aim, or else the nearest."""
        coefficients, floors = search.aim(strength, like, holding=False)
        misses = np.maximum(floors - rates @ coefficients.T, 0).sum(axis=1)
        return blend(start, parts[misses.argmin()], strength)

    for start in starts.usable:
        if search.limits:
            margins = (start.scaled(1 - part * (1 - share)).margins + part * held_out for part in parts)
            rates = np.array([search.estimator.shares @ (each > search.cut(each)) for each in margins])
            search.trace(partial(at, start, rates))
        else:
            blend(start, 1)


def _boost(search: Search, start: StartingModel, chances: np.ndarray, inputs: Inputs) -> Any:
    """A booster with one output for each fold."""
    estimator, labels, weights = search.estimator, search.problem.labels, inputs.weights
    seen, unseen, good = inputs.seen, inputs.unseen, start.rule.favorable[labels]
    target = np.where(labels >= 0, chances + _LABEL_SHARE * (good - chances), chances)
    first = start.margins - start.margins.mean() + logit(np.average(target, weights=weights))

    coefficients, floors = search.aim(_AIM, search.old)
    # A multiplier moves a small group's rate more than a large one's, so each limit takes steps of its own size.
    sizes = np.maximum(estimator.sizes / len(weights), 1e-9)
    steps = _STEP / (coefficients**2 @ (1 / sizes))
    members = (estimator.members != 0).T.tocsr()  # [rows, subsets]
    totals = np.zeros(len(floors))

    def objective(scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        odds = first[:, None] + scores
        held = odds[unseen]
        cut = search.cut(held)
        misses = floors - coefficients @ (estimator.shares @ (held > cut))
        totals[:] = np.maximum(totals + misses, 0)
        push = members @ (steps * np.maximum(totals + _LEAD * misses, 0) @ coefficients / sizes)

        soft, predicted = expit((odds - cut) / _WIDTH), expit(odds)
        nearness = soft * (1 - soft) / _WIDTH
        push = (push[:, None] - np.average(push, weights=weights * nearness[unseen] + 1e-12)) * nearness
        return seen * (predicted - target[:, None] - push), seen * (predicted * (1 - predicted) + 0.25 * np.abs(push))

    return inputs.fit(target, _ROUNDS, objective=objective, num_class=FOLDS, learning_rate=_RATE, lambda_l2=1)
