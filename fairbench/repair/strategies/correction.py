"""The correction: the old model, plus a weighted sum of estimates of each person's group.

That is the form of the best model under limits on its groups' rates (Menon and Williamson, 2018), and it leaves only a
handful of weights to find. With each decision softened to a sigmoid, the cost and the rates are smooth in them, and
SLSQP solves for the weights and their multipliers together.
"""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from fairbench.repair.forms.nodes import Node
from fairbench.repair.growing import FOLDS, Inputs, grown
from fairbench.repair.limits import Aim
from fairbench.repair.problem import Problem, StartingModel
from fairbench.repair.search import Candidate, Search
from fairbench.repair.starts import Starts

KIND = "correction"
_ROUNDS, _RATE = 30, 0.2
_OWN_STRENGTH = 0.6  # the most for the validation rows themselves, whose figures are not left to chance
_SOFTNESS = 0.04  # the width of the sigmoid, as a share of the margins' spread
_LARGEST_WEIGHT = 20  # likewise
_COST_SCALE = 20  # makes the cost's curvature about 1, as SLSQP first assumes
_RATE_ROOM = 0.002


@dataclass(frozen=True)
class Basis:
    """One LightGBM booster for each target. `held_out` is what boosters that never saw a row make of it.

    It and `fitted` are [rows, 1 + targets], and begin with a column of ones, for a constant.

    The weights are chosen on `held_out`. A booster knows the groups of its own training rows too well, so weights
    chosen on its own estimates would do less for new rows than they promise. Those estimates are `fitted`: they are
    what the new model adds on these very rows.
    """

    boosters: list[Any]
    held_out: np.ndarray
    fitted: np.ndarray
    one_way: bool = False  # whether the boosters keep some directions, which a negative weight would reverse

    def trees(self, weights: np.ndarray) -> list[Node]:
        """The trees that add up to `fitted @ weights`."""
        trees = [Node(float(weights[0]))]
        for booster, weight in zip(self.boosters, weights[1:], strict=True):
            if abs(weight) > 1e-9:
                trees += grown(booster, float(weight))
        return trees


def propose(search: Search, starts: Starts, inputs: Inputs) -> None:
    if search.limits:
        basis = fit_basis(inputs, memberships(search.problem))
        # A fold's booster had fewer rows than the final one, and alone would make the search aim too far.
        basis = replace(basis, held_out=basis.held_out + (basis.fitted - basis.held_out) / FOLDS)
        for start in starts.usable:
            correct(search, start, basis)


def memberships(problem: Problem) -> list[np.ndarray]:
    """For each group but an attribute's largest, which is the rest: 1 for its rows and 0 for others, standardised."""
    targets = []
    for grouping in problem.groupings:
        members = grouping.codes == np.arange(len(grouping.names))[:, None]
        shares = np.average(members, axis=1, weights=problem.weights)
        for group, share in enumerate(shares):
            if group != shares.argmax() and share > 0:
                targets.append((members[group] - share) / np.sqrt(share * (1 - share)))
    return targets


def fit_basis(inputs: Inputs, targets: list[np.ndarray]) -> Basis:
    """Estimate each of `targets` [rows] with as many trees as held-out rows gain from.

    Any more would only memorise these rows, and treat them otherwise than new ones. A target that the inputs say
    nothing about is left out. Where there are directions to keep, each target's negation gets an estimate of its own.
    """
    ones, one_way = np.ones(len(inputs.values)), bool(inputs.directions.any())
    boosters, held_out = [], [ones]
    for target in targets if inputs.vary else ():
        for signed in (target, -target) if one_way else (target,):
            estimates = _held_out(inputs, signed)
            if rounds := int(((estimates - signed) ** 2 @ inputs.weights).argmin()):
                # With squared error an estimate is a plain sum of leaves, so a weighted sum of them is a list of trees.
                boosters.append(inputs.fit(signed, rounds, objective="regression", learning_rate=_RATE))
                held_out.append(estimates[rounds].copy())
    return Basis(boosters, np.transpose(held_out), np.transpose([ones, *map(inputs.scored, boosters)]), one_way)


def _held_out(inputs: Inputs, target: np.ndarray) -> np.ndarray:
    """[1 + rounds, rows]: the estimates of `target` after each number of trees, by those that never saw the row."""
    estimates = []

    def objective(scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        estimates.append(scores[inputs.unseen])
        return inputs.seen * (scores - target[:, None]), inputs.seen

    inputs.fit(target, 1 + _ROUNDS, objective=objective, num_class=FOLDS, learning_rate=_RATE)
    return np.array(estimates)


def correct(search: Search, start: StartingModel, basis: Basis) -> None:
    """Add the corrections of `start` to the search."""
    safeguards, weights = search.safeguards, np.zeros(basis.held_out.shape[1])

    def at(strength: float, like: Candidate) -> Candidate:
        nonlocal weights
        coefficients, floors = search.aim(strength, like)
        if safeguards.holds_rate:
            signs = np.array([1, -1])
            pick = search.estimator.picks[search.estimator.overall["positive_rate"]]
            coefficients = np.vstack([coefficients, np.outer(signs, pick)])
            floors = np.append(floors, signs * safeguards.rate - _RATE_ROOM)
        own = search.aim(min(strength, _OWN_STRENGTH), like, holding=False)
        weights = _solve(search, start, basis, [(coefficients, floors), own], weights)
        added = basis.held_out @ weights, basis.fitted @ weights, partial(basis.trees, weights)
        return search.add(KIND, f"a correction of {start.name}", start, *added, strength, safeguards.holds_rate)

    search.trace(at)


def _solve(search: Search, start: StartingModel, basis: Basis, aims: list[Aim], guess: np.ndarray) -> np.ndarray:
    """The weights of a correction of `start`, from two `aims`.

    The correction is the basis's `held_out` @ its weights; or on these very rows, `fitted` @ them. Every row and
    every subset is here twice, once for each, and each copy has its own aim. Only the first counts in the cost. The
    weights may miss aims that cannot be met, so the caller must check them.
    """
    problem, spread = search.problem, float(np.clip(start.margins.std(), 0.1, 3))
    softness, largest = _SOFTNESS * spread, _LARGEST_WEIGHT * spread
    lowest = np.append(-largest, np.full(len(guess) - 1, 0 if basis.one_way else -largest))  # the first is a constant
    margins, parts = np.tile(start.margins, 2), np.vstack([basis.held_out, basis.fitted])
    shares = sparse.block_diag([search.estimator.shares] * 2, format="csr")
    costs = -_COST_SCALE * start.rule.gains(start.logits) * problem.weights / problem.weights.sum()

    coefficients, floors = block_diag(*(rows for rows, _ in aims)), np.concatenate([some for _, some in aims])
    used = np.flatnonzero(coefficients.any(axis=0))
    coefficients = coefficients[:, used]
    # Row 0 gives the cost, and the others the rates, from the soft decisions.
    readings = np.vstack([np.pad(costs, (0, len(costs))), shares[used].toarray()])

    @lru_cache(1)  # SLSQP asks four times a point
    def read(*weights: float) -> tuple[np.ndarray, np.ndarray]:
        """The readings [1 + subsets] and their slopes [1 + subsets, weights]."""
        soft = expit((margins + parts @ weights) / softness)
        near = np.flatnonzero((soft > 1e-5) & (soft < 1 - 1e-5))
        slopes = parts[near] * (soft[near] * (1 - soft[near]) / softness)[:, None]
        return readings @ soft, readings[:, near] @ slopes

    constraint = {
        "type": "ineq",
        "fun": lambda weights: coefficients @ read(*weights)[0][1:] - floors,
        "jac": lambda weights: coefficients @ read(*weights)[1][1:],
    }
    found = minimize(
        lambda weights: read(*weights)[0][0],
        guess,
        jac=lambda weights: read(*weights)[1][0].copy(),
        method="SLSQP",
        bounds=Bounds(lowest, largest),
        constraints=[constraint],
        options={"maxiter": 30, "ftol": 1e-4},
    )
    return np.clip(found.x, lowest, largest)
