"""A candidate's figures on the validation rows, and how far they could be from those that test rows will give.

Every figure here is an array [1 + draws]: its value, and then its value in each of many reweightings of the rows.
They are spread as the difference between these rows and a fresh test set is. All candidates share the draws, so a
figure such as the loss of accuracy against the old model is paired.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import sparse

from fairbench.data.randomness import stream
from fairbench.repair.problem import BLOCKS, Attribute, Problem, StartingModel

DRAWS = 1000
GROUP_METRICS = ("impact_ratio", "spd", "eod", "avod")

Figures = dict[str, np.ndarray]


@dataclass(frozen=True)
class GroupPairs:
    """One group metric, for each ordered pair of one attribute's groups, as a function of the subsets' rates.

    A pair's value is `above @ rates`, divided by `below @ rates` for a ratio; both are [pairs, subsets]. Gaps are
    negated, so the lowest value is always the worst.
    """

    above: np.ndarray
    below: np.ndarray | None = None

    def values(self, rates: np.ndarray) -> np.ndarray:
        """[..., pairs] from `rates` [..., subsets]. A ratio is NaN where neither group is selected."""
        if self.below is None:
            return rates @ self.above.T
        with np.errstate(divide="ignore", invalid="ignore"):
            return (rates @ self.above.T) / (rates @ self.below.T)


class Estimator:
    """Figures from decisions. Its *subsets* are all rows, and then each group's rows, good rows and bad rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem, labelled = problem, problem.labels >= 0
        good = labelled & problem.rule.favorable[problem.labels]
        members = [np.ones(len(labelled), dtype=bool)]
        self._first_subset = {}
        for attribute in problem.attributes:
            self._first_subset[attribute.name] = len(members)
            for among in (True, good, labelled & ~good):
                members += [(attribute.codes == group) & among for group in range(len(attribute.groups))]
        self.members = sparse.csr_array(np.array(members)).multiply(problem.weights).tocsr()  # [subsets, rows]
        self.sizes = self.members.sum(axis=1)

        # The noise of these rows, plus that of the test rows, which is larger as they are fewer.
        variance = 1 + len(labelled) / problem.test_rows
        draws = stream(problem.seed, "repair draws").gamma(1 / variance, variance, (DRAWS, BLOCKS))
        self._draws = np.vstack([np.ones(BLOCKS), draws])
        rows = np.arange(len(labelled))
        self._blocks = sparse.csr_array((np.ones(len(rows)), (rows, problem.blocks)), shape=(len(rows), BLOCKS))
        self._totals = self._draws @ (self.members @ self._blocks).toarray().T
        self.pairs = {
            (metric, attribute.name): self._pairs(metric, attribute)
            for metric in GROUP_METRICS
            for attribute in problem.attributes
        }

    def rates(self, selected: np.ndarray) -> np.ndarray:
        """Each subset's selection rate, [1 + draws, subsets]; 0 for an empty one."""
        sums = self._draws @ (self.members.multiply(selected) @ self._blocks).toarray().T
        return np.divide(sums, self._totals, out=np.zeros_like(sums), where=self._totals > 0)

    def figures(self, start: StartingModel, corrections: np.ndarray) -> Figures:
        """What can be told of `start` with `corrections` [rows] added to its margins. NaN is undefined."""
        rule, labels = self.problem.rule, self.problem.labels
        selected = rule.margins(start.logits) + corrections > 0
        rates, labelled = self.rates(selected), labels >= 0
        right = rule.decide(start.logits, selected) == labels
        figures = {"positive_rate": rates[:, 0], "acc": self._mean(right, labelled)}
        if labelled.any():
            classes = np.unique(labels[labelled])
            figures["balanced_acc"] = np.mean([self._mean(right, labels == each) for each in classes], axis=0)
        for metric in GROUP_METRICS:
            sign, worst = 1 if metric == "impact_ratio" else -1, []
            for attribute in self.problem.attributes:
                values = self.pairs[metric, attribute.name].values(rates)
                lowest = np.fmin.reduce(values, axis=1, initial=np.nan)
                figures[f"{metric}[{attribute.name}]"] = sign * lowest + 0.0
                worst += [] if attribute.intersection else [lowest]
            figures[metric] = sign * np.min(worst, axis=0) + 0.0
        for name, extremes in start.extremes.items():
            fair = ((extremes + corrections > 0) == selected).all(axis=0)
            figures[name] = self._mean(fair, np.ones_like(fair))
            figures[name.replace("fta", "tfr")] = self._mean(fair & right, labelled)
        return figures

    def _mean(self, values: np.ndarray, among: np.ndarray) -> np.ndarray:
        weights = self.problem.weights * among
        part, whole = (self._draws @ (each @ self._blocks) for each in (weights * values, weights))
        return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 0)

    def _pairs(self, metric: str, attribute: Attribute) -> GroupPairs:
        count = len(attribute.groups)
        # [groups, subsets]: each picks one group's selection rate, true positive rate or false positive rate.
        picks = np.eye(len(self.sizes))[self._first_subset[attribute.name] :][: 3 * count]
        rate, true_rate, false_rate = picks.reshape(3, count, len(self.sizes))
        needed = {"eod": [true_rate], "avod": [true_rate, false_rate]}.get(metric, [rate])
        defined = np.flatnonzero(np.all([pick @ self.sizes > 0 for pick in needed], axis=0))
        first, second = np.array(list(permutations(defined, 2)), dtype=int).reshape(-1, 2).T
        if metric == "impact_ratio":
            return GroupPairs(rate[first], rate[second])
        gaps = [pick[first] - pick[second] for pick in needed]
        # |a| + |b| is the largest of ±a ± b, and the pairs come in both orders.
        return GroupPairs(np.vstack([gaps[0] + gaps[1], gaps[0] - gaps[1]]) / 2 if metric == "avod" else gaps[0])
