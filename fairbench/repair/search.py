"""The search: candidates of rising strength from each start, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbench.repair.correction import Basis
from fairbench.repair.estimates import DRAWS, Estimator, Figures
from fairbench.repair.problem import Problem, StartingModel
from fairbench.repair.steering import find_limits, steering
from fairbench.results.gates import Gate

# Below 0, a strength is the share of the way from the requirement back to the start. Above, it is the number of
# standard errors by which to aim past the requirement.
STRENGTHS = (-0.75, -0.5, -0.25, 0.0, 0.6, 1.2, 1.8, 2.4, 3.2)
_OWN_STRENGTH = 0.6  # the most for the validation rows themselves, whose figures are not left to chance
_REFINEMENTS = 2
# A candidate is passed over when it keeps no more than this share of either of the old model's decisions. That is
# well before an audit would call it collapsed, since such a candidate meets a limit on a gap only by erasing it.
_NEARLY_CONSTANT = 0.1


@dataclass(frozen=True, eq=False)
class Candidate:
    """`start` plus a correction. `weights` [1 + targets] are a constant's and the basis's; all 0 is no correction."""

    start: StartingModel
    strength: float  # minus infinity for the start as it is
    weights: np.ndarray
    figures: dict[str, float]  # those that its file gives on the validation rows
    worth: float  # its accuracy, with errors weighed as the threshold weighs them
    shortfall: float  # summed over the requirements that it misses there, as its file or with held-out estimates
    chance: float  # that test rows will pass it
    collapsed: bool

    @property
    def meets(self) -> bool:
        return self.shortfall == 0 and not self.collapsed


class Search:
    """The search for the most accurate candidate that test rows will pass with a chance of at least `confidence`.

    It is `chosen` from all the `candidates`. Where none meets the requirements, it is the nearest.
    `before` has the old model's figures, and `unaimed` the requirements on figures that the search cannot estimate.
    """

    def __init__(
        self,
        problem: Problem,
        old: StartingModel,
        requirements: Sequence[Gate],
        starts: Sequence[StartingModel],
        basis: Basis,
        confidence: float,
    ) -> None:
        self.estimator, self.basis, self.confidence = Estimator(problem, old), basis, confidence
        self.before = self.estimator.figures(old, 0)
        self.requirements = [each for each in requirements if self.before.keys() >= set(each.names)]
        self.unaimed = list(dict.fromkeys(each.text for each in requirements if each not in self.requirements))
        self.limits = find_limits(self.requirements, self.estimator, self.before)
        self.candidates = [candidate for start in starts for candidate in self._from(start)]
        self.chosen = self._choose(self.candidates)

    def _choose(self, candidates: Sequence[Candidate]) -> Candidate:
        """Where few rows leave every candidate short of `confidence`, those about as sure as the surest will do."""
        if not (meeting := [each for each in candidates if each.meets]):
            return min(candidates, key=lambda each: (each.collapsed, round(each.shortfall, 3), -each.worth))
        surest = max(each.chance for each in meeting)
        enough = self.confidence if surest >= self.confidence else 0.95 * surest
        return max((each for each in meeting if each.chance >= enough), key=lambda each: each.worth)

    def _from(self, start: StartingModel) -> list[Candidate]:
        solve = steering(self.estimator, start, self.basis)

        def rates_with(corrections: np.ndarray | float) -> np.ndarray:
            return np.nan_to_num(self.estimator.rates(start.margins + corrections > 0).value.T)

        def next_from(latest: Candidate, strength: float) -> Candidate:
            rates = rates_with(self.basis.held_out @ latest.weights)
            aims = [
                [limit.aim(each, first, rates) for limit in self.limits]
                for each in (strength, min(strength, _OWN_STRENGTH))
            ]
            return self._score(start, strength, solve(aims, latest.weights))

        first = rates_with(0)[0]
        found = [self._score(start, -np.inf, np.zeros_like(self.basis.held_out[0]))]
        will_do = not self.limits or (found[0].meets and found[0].chance >= self.confidence)
        if will_do and start.guide is None:
            return found
        for strength in STRENGTHS if self.limits else [0.0]:
            found.append(next_from(found[-1], strength))
        # The cheapest strength that will do lies between the best one so far and the one before it.
        for _ in range(_REFINEMENTS):
            best = self._choose(found)
            weaker = [each.strength for each in found[1:] if each.strength < best.strength]
            if weaker:
                found.append(next_from(best, (best.strength + max(weaker)) / 2))
        return sorted(found, key=lambda each: each.strength)

    def _slack(self, requirement: Gate, after: Figures) -> np.ndarray:
        """[1 + draws]: at least 0 where it holds, in the units of the figure that counts most in it."""
        values = {(model, name): (self.before if model else after)[name] for model, name in requirement.terms}
        unit = max(map(abs, requirement.coefficients.values()), default=1)
        return np.broadcast_to(requirement.slack(values) / unit, 1 + DRAWS)

    def _score(self, start: StartingModel, strength: float, weights: np.ndarray) -> Candidate:
        # Held-out estimates say how new people will fare, and fitted ones how the people of these rows will.
        figures = self.estimator.figures(start, self.basis.held_out @ weights)
        own = self.estimator.figures(start, self.basis.fitted @ weights)
        slacks = np.reshape(  # [2, requirements, 1 + draws]
            [self._slack(each, after) for after in (figures, own) for each in self.requirements],
            (2, -1, 1 + DRAWS),
        )
        rate, old_rate = figures["positive_rate"][0], self.before["positive_rate"][0]
        return Candidate(
            start,
            strength,
            weights,
            {name: values[0] for name, values in own.items()},
            figures["worth"][0],
            shortfall=float(np.nan_to_num(np.maximum(-slacks[:, :, 0].min(axis=0), 0), nan=1).sum()),
            chance=float((slacks[0, :, 1:] >= 0).all(axis=0).mean()),
            collapsed=bool(rate <= _NEARLY_CONSTANT * old_rate or 1 - rate <= _NEARLY_CONSTANT * (1 - old_rate)),
        )
