"""The search: every strategy's candidates, each judged in one way, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairbench.notes import Note
from fairbench.repair.estimates import DRAWS, Estimator, Figures
from fairbench.repair.forms.nodes import Node
from fairbench.repair.limits import MOST_PAST, Aim, find_bounds, find_limits
from fairbench.repair.problem import Problem, StartingModel
from fairbench.repair.safeguards import ONE_SIDED, SEARCHING, Safeguards
from fairbench.results.certainty import allowed_by
from fairbench.results.gates import Gate
from fairbench.results.names import metric_of

# Below 0, a strength is the share of the way from the requirement back to the old model. Above, it is the number of
# standard errors by which to aim past the requirement.
STRENGTHS = (-0.5, 0.0, 0.9, 1.3, 1.8, 2.6)
_OVERSHOOT = MOST_PAST + 0.005  # no strategy lands just where it aims
# The last points of a chance cost the most. Those past _LIKELY are bought only at this price, in merit.
_LIKELY, _PRICE = 0.8, 0.05
_HIGHEST_PRICE = 0.12  # of any chance. A small group's noise could otherwise cost a ruinous amount.


@dataclass(eq=False)
class Candidate:
    """`start`, plus some `trees` and a constant `shift`. It is one of a `family`, whose members differ in `strength`.

    `figures` are estimates for new people, by trees that were fitted without each row. `own` are its file's, on the
    validation rows. `margins` [rows] are those behind `figures`.
    """

    kind: str  # the strategy that proposed it
    family: str
    strength: float  # minus infinity where it aims at nothing
    start: StartingModel
    trees: Callable[[], list[Node]]
    shift: float
    margins: np.ndarray
    figures: Figures
    own: Figures
    missed: dict[str, float]  # by how much it misses each requirement that it does, in `figures` or in `own`
    broken: list[Note]  # the safeguards that it does not keep
    chance: float  # that test rows will pass it
    surplus: float  # how far it is past the nearest requirement on a ratio

    @property
    def meets(self) -> bool:
        return not (self.missed or self.broken)

    @property
    def merit(self) -> float:
        """Its decisions and its ranking count alike."""
        return float(self.figures["worth"][0] + np.nan_to_num(self.figures["auc"][0]))


class Search:
    """The search for the best candidate that keeps every safeguard, and passes with a chance of `confidence`.

    The first of the `candidates` is the `old` model, whose figures are `before`. `unaimed` has the requirements on
    figures that only an audit can give.
    """

    def __init__(self, problem: Problem, old: StartingModel, confidence: float) -> None:
        self.problem, self.confidence = problem, confidence
        self.estimator = Estimator(problem, old)
        self.before = self.estimator.before
        self.requirements = [each for each in problem.requirements if self.before.keys() >= set(each.names)]
        self.unaimed = list(dict.fromkeys(each.text for each in problem.requirements if each not in self.requirements))
        bounds = list(find_bounds(self.requirements, self.before))
        self.limits = find_limits(bounds, self.estimator)
        self.safeguards = Safeguards(self.estimator, bounds, self.limits)
        self.candidates: list[Candidate] = []
        self.old = self.add("old model", old.name, old, recut=False)

    @property
    def chosen(self) -> Candidate:
        """The best that will do; or where none meets the requirements, the nearest."""
        if not (meeting := [each for each in self.candidates if each.meets]):
            return min(
                self.candidates, key=lambda each: (bool(each.broken), round(sum(each.missed.values()), 2), -each.merit)
            )
        cheapest = max(meeting, key=lambda each: each.merit)
        meeting = [
            each for each in meeting if cheapest.merit - each.merit <= _HIGHEST_PRICE * (each.chance - cheapest.chance)
        ]
        # One that overshoots sets no standard: where rows are few, the remedy is more of them and not a worse model.
        most = max(_OVERSHOOT, min(each.surplus for each in meeting))
        surest = min(self.confidence, max(each.chance for each in meeting if each.surplus <= most))
        sure = [each for each in meeting if each.chance >= min(_LIKELY, 0.97 * surest)]
        return max(sure, key=lambda each: each.merit + _PRICE * min(each.chance, surest))

    def aim(self, strength: float, like: Candidate, holding: bool = True) -> Aim:
        """What to steer for at a `strength`, with the errors of a candidate `like` it. `holding` protects others."""
        first, rates = (np.nan_to_num(each.figures["rates"].T) for each in (self.old, like))
        limits = self.limits + self.safeguards.holds if holding else self.limits
        aims = [limit.aim(strength, first[0], rates) for limit in limits]
        coefficients = np.vstack([np.zeros((0, first.shape[1])), *(rows for rows, _ in aims)])
        return coefficients, np.array([floor for _, floors in aims for floor in floors])

    def trace(self, propose: Callable[[float, Candidate], Candidate]) -> None:
        """Have one family's candidates at rising strengths. `propose` also gets the one before, or the old model."""
        latest = self.old
        for strength in STRENGTHS:
            latest = propose(strength, latest)
            if latest.meets and latest.chance >= self.confidence:
                return

    def cut(self, margins: np.ndarray) -> float:
        """The margin above which as many rows lie as should be selected. It is halfway between two of `margins`."""
        values, places = np.unique(margins, return_inverse=True)
        above = 1 - np.cumsum(np.bincount(places, self.problem.weights))[:-1] / self.problem.weights.sum()
        if not len(above):
            return 0.0
        nearest = np.abs(above - self.safeguards.rate).argmin()
        return float(values[nearest : nearest + 2].mean())

    def add(
        self,
        kind: str,
        family: str,
        start: StartingModel,
        held_out: np.ndarray | float = 0.0,
        fitted: np.ndarray | float = 0.0,
        trees: Callable[[], list[Node]] = list,
        strength: float = -np.inf,
        recut: bool = True,
    ) -> Candidate:
        """Judge `start` plus some `trees`, which add `fitted` [rows] to its margins, and `held_out` to a stranger's.

        To `recut` it is to shift its scores so that it selects the number of people that it should.
        """
        shift = -self.cut(start.margins + fitted) if recut else 0.0
        held_out = held_out - self.cut(start.margins + held_out) if recut else held_out
        margins = start.margins + held_out
        for twin in self.candidates:
            if twin.family == family and np.allclose(twin.margins, margins, atol=0.01):
                return twin
        figures, own = (self.estimator.figures(start, each) for each in (held_out, fitted + shift))

        missed, passes, surpluses = {}, np.ones(DRAWS, dtype=bool), []
        for requirement in self.requirements:
            slack = self._slack(requirement, figures)
            if not (least := np.minimum(slack[0], self._slack(requirement, own)[0])) >= 0:
                missed[requirement.text] = float(np.nan_to_num(-least, nan=1))
            # A verdict also asks that the test rows' bound miss by no more than the margin.
            error = self.estimator.error(slack) * np.sqrt(len(margins) / self.problem.test_rows)
            passes &= slack[1:] >= max(ONE_SIDED * error - allowed_by(requirement) / _unit(requirement), 0)
            if any(metric_of(name).is_ratio for name in requirement.names):
                surpluses.append(slack[0])
        broken = list(self.safeguards.broken(self.estimator, figures, SEARCHING))
        if not np.ptp(margins):  # where the old model has no lead to keep
            broken.append(Note("worth", "It gives everyone the same score."))
        chance, surplus = float(passes.mean()), min(surpluses, default=0)
        candidate = Candidate(
            kind, family, strength, start, trees, shift, margins, figures, own, missed, broken, chance, surplus
        )
        self.candidates.append(candidate)
        return candidate

    def _slack(self, requirement: Gate, after: Figures) -> np.ndarray:
        """[1 + draws]: at least 0 where it holds, in the units of the figure that counts most in it."""
        values = {(model, name): (self.before if model else after)[name] for model, name in requirement.terms}
        return np.broadcast_to(requirement.slack(values) / _unit(requirement), 1 + DRAWS)


def _unit(requirement: Gate) -> float:
    return max(map(abs, requirement.coefficients.values()), default=1)
