"""The search: candidates of rising strength from each start, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbench.repair.correction import Basis
from fairbench.repair.estimates import DRAWS, Estimator, Figures
from fairbench.repair.problem import Problem, StartingModel
from fairbench.repair.requirements import Limit, Requirement, find_limits
from fairbench.repair.steering import Aims, Steering

CONFIDENCE = 0.95
# Below 0, a strength is the share of the way from the requirement back to the start. Above, it is the number of
# standard errors by which to aim past the requirement.
STRENGTHS = (-0.75, -0.5, -0.25, 0.0, 0.6, 1.2, 1.8, 2.4, 3.2)
_OWN_STRENGTH = 0.6  # the most for the validation rows themselves, whose figures are not left to chance
_REFINEMENTS = 2
_NEAREST_TO_IDEAL = 0.85  # of the way. Exact parity among many groups can be had only by selecting everyone.
_NEARLY_CONSTANT = 0.1  # of the old model's rarer decision


@dataclass(frozen=True)
class Candidate:
    """`start` plus a correction. `weights` [1 + targets] are a constant's and the basis's; all 0 is no correction."""

    start: StartingModel
    strength: float | None
    weights: np.ndarray
    figures: dict[str, float]  # those that its file gives on the validation rows
    worth: float  # its accuracy, with errors weighed as the threshold weighs them
    shortfall: float  # summed over the requirements that it misses there, as its file or with held-out estimates
    chance: float  # that test rows will pass it
    collapsed: bool

    @property
    def meets(self) -> bool:
        return self.shortfall == 0 and not self.collapsed


@dataclass(frozen=True)
class SearchResult:
    """If `chosen` does not meet the requirements, nothing does and it is the nearest."""

    candidates: list[Candidate]
    chosen: Candidate
    before: Candidate
    unaimed: list[str]  # the requirements on figures that the search cannot estimate


def search(
    problem: Problem,
    requirements: Sequence[Requirement],
    starts: Sequence[StartingModel],
    basis: Basis,
    confidence: float = CONFIDENCE,
) -> SearchResult:
    """The most accurate candidate that test rows will pass with a chance of at least `confidence`."""
    searcher = _Searcher(problem, requirements, basis, confidence)
    candidates = [candidate for start in starts for candidate in searcher.candidates(start)]
    unaimed = list(dict.fromkeys(each.text for each in requirements if each not in searcher.requirements))
    before = searcher.score(problem.old, None, searcher.nothing)
    return SearchResult(candidates, choose(candidates, confidence), before, unaimed)


def choose(candidates: Sequence[Candidate], confidence: float) -> Candidate:
    """Where few rows leave every candidate short of `confidence`, those about as sure as the surest will do."""
    if not (meeting := [each for each in candidates if each.meets]):
        return min(candidates, key=lambda each: (each.collapsed, round(each.shortfall, 3), -each.worth))
    surest = max(each.chance for each in meeting)
    enough = confidence if surest >= confidence else 0.95 * surest
    return max((each for each in meeting if each.chance >= enough), key=lambda each: each.worth)


class _Searcher:
    def __init__(self, problem: Problem, requirements: Sequence[Requirement], basis: Basis, confidence: float) -> None:
        self.problem, self.estimator, self.confidence = problem, Estimator(problem), confidence
        self.parts = np.column_stack([np.ones(len(problem.labels)), basis.held_out])
        self.fitted_parts = np.column_stack([np.ones(len(problem.labels)), basis.fitted])
        self.nothing = np.zeros(self.parts.shape[1])
        self.before: Figures = self.estimator.figures(problem.old, self.parts @ self.nothing)
        self.requirements = [each for each in requirements if each.is_known(self.before)]
        self.limits = find_limits(self.requirements, self.estimator, self.before)
        self.gains = problem.rule.gains(problem.old.logits)

    def candidates(self, start: StartingModel) -> list[Candidate]:
        steering = Steering(self.estimator, start, self.parts, self.fitted_parts)
        margins = self.problem.rule.margins(start.logits)
        first = self.estimator.rates(margins > 0)[0]

        def next_from(latest: Candidate, strength: float) -> Candidate:
            rates = self.estimator.rates(margins + self.parts @ latest.weights > 0)
            aims, own = (_aims(self.limits, each, first, rates) for each in (strength, min(strength, _OWN_STRENGTH)))
            return self.score(start, strength, steering.solve(aims.beside(own), latest.weights))

        found = [self.score(start, None, self.nothing)]
        will_do = not self.limits or (found[0].meets and found[0].chance >= self.confidence)
        if will_do and start.guide is None:
            return found
        for strength in STRENGTHS if self.limits else [0.0]:
            found.append(next_from(found[-1], strength))
        # The cheapest strength that will do lies between the best one so far and the one before it.
        for _ in range(_REFINEMENTS):
            best = choose(found, self.confidence)
            weaker = [
                each.strength for each in found if each.strength is not None and each.strength < (best.strength or 0)
            ]
            if best.strength is not None and weaker:
                found.append(next_from(best, (best.strength + max(weaker)) / 2))
        return sorted(found, key=lambda each: -np.inf if each.strength is None else each.strength)

    def slacks(self, figures: Figures) -> np.ndarray:
        """[requirements, 1 + draws]."""
        return np.array([each.slack(figures, self.before) for each in self.requirements]).reshape(-1, 1 + DRAWS)

    def score(self, start: StartingModel, strength: float | None, weights: np.ndarray) -> Candidate:
        problem, corrections = self.problem, self.parts @ weights
        # Held-out estimates say how new people will fare, and fitted ones how the people of these rows will.
        figures, own = (self.estimator.figures(start, each) for each in (corrections, self.fitted_parts @ weights))
        slacks, own_slacks = self.slacks(figures), self.slacks(own)
        selected = problem.rule.margins(start.logits) + corrections > 0
        if (labelled := problem.weights * (problem.labels >= 0)).any():
            right = problem.rule.decide(start.logits, selected) == problem.labels
            worth = np.average(right * problem.rule.worth(problem.labels), weights=labelled)
        else:
            worth = np.average(selected * self.gains, weights=problem.weights)
        rate, old_rate = figures["positive_rate"][0], self.before["positive_rate"][0]
        return Candidate(
            start,
            strength,
            weights,
            {name: float(values[0]) for name, values in own.items()},
            float(worth),
            shortfall=float(np.nan_to_num(np.maximum(-np.minimum(slacks, own_slacks)[:, 0], 0), nan=1).sum()),
            chance=float((slacks[:, 1:] >= 0).all(axis=0).mean()),
            collapsed=bool(rate <= _NEARLY_CONSTANT * old_rate or 1 - rate <= _NEARLY_CONSTANT * (1 - old_rate)),
        )


def _aims(limits: Sequence[Limit], strength: float, first: np.ndarray, rates: np.ndarray) -> Aims:
    """`first` [subsets] are the start's rates, and `rates` [1 + draws, subsets] those of a similar candidate."""
    coefficients, floors = [np.zeros((0, len(first)))], [np.zeros(0)]
    for limit in limits:
        pairs, bound = limit.pairs, limit.bound[0]
        if strength < 0:
            aim = bound + strength * max(bound - np.fmin.reduce(pairs.values(first), initial=bound), 0)
            aims = np.full(len(pairs.above), aim)
        else:
            # Each pair has its own error, so a small group is not made to cost the large ones as much.
            gaps = np.nan_to_num(pairs.values(rates) - limit.bound[:, None], nan=0, posinf=1)
            errors = np.subtract(*np.quantile(gaps[1:], [0.84, 0.16], axis=0)) / 2
            aims = bound + np.minimum(strength * errors, _NEAREST_TO_IDEAL * max(limit.ideal - bound, 0))
        if pairs.below is None:
            coefficients.append(pairs.above)
            floors.append(aims)
        else:
            coefficients.append(pairs.above - aims[:, None] * pairs.below)
            floors.append(np.zeros(len(aims)))
    return Aims(np.vstack(coefficients), np.concatenate(floors))
