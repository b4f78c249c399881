"""The weights of the least costly correction that meets some aims.

The best model under limits on its groups' rates adds to the old margin a weighted sum of estimates of each group's
probability (Menon and Williamson, 2018). That leaves a handful of weights to find. With each decision softened to a
sigmoid, the cost and the rates are smooth in them, and SLSQP solves for the weights and their multipliers together.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit

from fairbench.repair.correction import Basis
from fairbench.repair.estimates import Estimator
from fairbench.repair.problem import StartingModel
from fairbench.repair.requirements import Aim

_SOFTNESS = 0.04  # the width of the sigmoid, as a share of the margins' spread
_LARGEST_WEIGHT = 20  # likewise
_COST_SCALE = 20  # makes the cost's curvature about 1, as SLSQP first assumes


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
