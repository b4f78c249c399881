"""The limits that requirements put on groups' rates, and the weights of the least costly correction that meets them.

The best model under limits on its groups' rates adds to the old margin a weighted sum of estimates of each group's
probability (Menon and Williamson, 2018). That leaves a handful of weights to find. With each decision softened to a
sigmoid, the cost and the rates are smooth in them, and SLSQP solves for the weights and their multipliers together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit

from fairbench.repair.correction import Basis
from fairbench.repair.estimates import Estimator, Figures
from fairbench.repair.problem import StartingModel
from fairbench.results.gates import Gate
from fairbench.results.metrics import signed_means
from fairbench.results.names import metric_of

_SOFTNESS = 0.04  # the width of the sigmoid, as a share of the margins' spread
_LARGEST_WEIGHT = 20  # likewise
_COST_SCALE = 20  # makes the cost's curvature about 1, as SLSQP first assumes
_NEAREST_TO_IDEAL = 0.85  # of the way. Exact parity among many groups can be had only by selecting everyone.

# Coefficients [values, subsets] and floors [values]: the subsets' rates must make `coefficients @ rates >= floors`.
Aim = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Limit:
    """Each of some values must reach `bound` [1 + draws]. No aim may pass `ideal`: parity, or another limit.

    The values are `above @ rates`, divided by `below @ rates` for a ratio; both are [values, subsets]. A group metric
    has one for each ordered pair of groups, so the lowest is its ratio, or its gap negated.
    """

    bound: np.ndarray
    ideal: float
    above: np.ndarray
    below: np.ndarray | None = None

    def values(self, rates: np.ndarray) -> np.ndarray:
        """[..., values] from `rates` [..., subsets]. A ratio is NaN where neither group is selected."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return (rates @ self.above.T) / (1 if self.below is None else rates @ self.below.T)

    def aim(self, strength: float, first: np.ndarray, rates: np.ndarray) -> Aim:
        """What to steer for at one of the search's strengths.

        `first` [subsets] are the start's rates, and `rates` [1 + draws, subsets] those of a similar candidate.
        """
        bound = self.bound[0]
        if strength < 0:
            aims = np.full(
                len(self.above), bound + strength * (bound - np.fmin.reduce(self.values(first), initial=bound))
            )
        else:
            # Each pair has its own error, so a small group is not made to cost the large ones as much.
            gaps = np.nan_to_num(self.values(rates) - self.bound[:, None], posinf=1)
            errors = np.subtract(*np.quantile(gaps[1:], [0.84, 0.16], axis=0)) / 2
            aims = bound + np.minimum(strength * errors, _NEAREST_TO_IDEAL * max(self.ideal - bound, 0))
        if self.below is None:
            return self.above, aims
        return self.above - aims[:, None] * self.below, np.zeros_like(aims)


def find_limits(requirements: Sequence[Gate], estimator: Estimator, before: Figures) -> list[Limit]:
    """What the correction must do. Accuracy needs no limit, as the search gives up as little of it as it can."""
    bounds = [bound for requirement in requirements for bound in _bounds(requirement, before)]
    picks = np.eye(len(estimator.sizes))  # each row picks one subset's rate
    lowest = max((bound[0] for name, sign, bound in bounds if name == "positive_rate" and sign > 0), default=0.0)
    highest = min((-bound[0] for name, sign, bound in bounds if name == "positive_rate" and sign < 0), default=1.0)
    limits = []
    for name, sign, bound in bounds:
        metric = metric_of(name)
        if name == "positive_rate":
            limits.append(Limit(bound, sign * (lowest + highest) / 2, sign * picks[:1]))
        elif metric.needs == "groups" and sign == metric.direction:
            for figure in map(metric.of, estimator.singles) if name == metric.name else [name]:
                subsets = estimator.subsets[figure]
                defined = np.flatnonzero(estimator.sizes[subsets].all(axis=0))
                pairs = np.array(list(permutations(defined, 2)), dtype=int).reshape(-1, 2)
                first, second = (picks[subsets[:, groups]] for groups in pairs.T)  # [rates, pairs, subsets]
                if metric.is_ratio:
                    limits.append(Limit(bound, 1, first[0], second[0]))
                else:
                    limits.append(Limit(bound, 0, np.vstack(signed_means(first - second))))
    return [limit for limit in limits if len(limit.above)]


def _bounds(requirement: Gate, before: Figures) -> Iterator[tuple[str, float, np.ndarray]]:
    """For each of the new model's figures, `sign × figure >= bound`, were the others to stay as they are."""
    values = {term: before[term[1]] for term in requirement.terms}
    for (model, name), coefficient in requirement.coefficients.items():
        bound = -requirement.slack(values | {(model, name): np.zeros_like(before[name])}) / abs(coefficient)
        if model is None and np.isfinite(bound[0]):
            yield name, np.sign(coefficient), bound


def steering(
    estimator: Estimator, start: StartingModel, basis: Basis
) -> Callable[[list[list[Aim]], np.ndarray], np.ndarray]:
    """A function that finds the weights of a correction of `start`, from two lists of aims and a guess.

    The correction is the basis's `held_out` @ its weights; or on these very rows, `fitted` @ them. Every row and
    every subset is here twice, once for each, and each copy has its own aims. Only the first counts in the cost. The
    weights may miss aims that cannot be met, so the caller must check them.
    """
    problem, guide = estimator.problem, start.logits if start.guide is None else start.guide
    spread = float(np.clip(start.margins.std(), 0.1, 3))
    softness, largest = _SOFTNESS * spread, _LARGEST_WEIGHT * spread
    margins, parts = np.tile(start.margins, 2), np.vstack([basis.held_out, basis.fitted])
    shares = estimator.members.multiply(1 / np.maximum(estimator.sizes, 1e-300)[:, None])
    shares = sparse.block_diag([shares, shares], format="csr")
    costs = -_COST_SCALE * start.rule.gains(guide) * problem.weights / problem.weights.sum()

    def solve(aims: list[list[Aim]], guess: np.ndarray) -> np.ndarray:
        coefficients = block_diag(*(np.array([row for rows, _ in side for row in rows]) for side in aims))
        floors = np.array([floor for side in aims for _, some in side for floor in some])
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
        return minimize(
            lambda weights: read(*weights)[0][0],
            guess,
            jac=lambda weights: read(*weights)[1][0].copy(),
            method="SLSQP",
            bounds=[(-largest, largest)] * len(guess),
            constraints=[constraint] if len(floors) else [],
            options={"maxiter": 30, "ftol": 1e-4},
        ).x

    return solve
