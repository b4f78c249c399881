"""A candidate's figures on the validation rows, and how far they could be from those that test rows will give.

Every figure here is an array [1 + draws]: its value, and then its value in each of many reweightings of the rows.
They are spread as the difference between these rows and a fresh test set is. All candidates share the draws, so a
figure such as the loss of accuracy against the old model is paired.
"""

import re

import numpy as np
from scipy import sparse

from fairbench.audit.parity import worst_pair
from fairbench.audit.rates import Rates, rows_of
from fairbench.data.randomness import stream
from fairbench.repair.problem import BLOCKS, Problem, StartingModel
from fairbench.results.metrics import needing
from fairbench.results.names import metric_of

DRAWS = 1000

Figures = dict[str, np.ndarray]


class Estimator:
    """Figures from decisions, by way of the selection rates of some *subsets* of the rows.

    The first subset is all rows. The others are, for each rate of a group metric, the rows of each group that it is
    taken among. For a figure such as 'eod[sex]', `subsets` [rates, groups] says which they are.
    """

    def __init__(self, problem: Problem, old: StartingModel) -> None:
        self.problem, self.old, count = problem, old, len(problem.labels)
        self.singles = [each.attribute for each in problem.groupings if not each.parts]
        # The search steers selection rates, so it cannot estimate a rate such as precision, whose rows it would change.
        self.metrics = [
            each for each in needing("groups").values() if re.fullmatch(r"(\+-|\.\.)+", "".join(each.rates))
        ]
        members = [np.ones(count, dtype=bool)]
        self.subsets = {}
        for grouping in problem.groupings:
            groups, places = np.arange(len(grouping.names)), {}
            for rate in dict.fromkeys(rate for metric in self.metrics for rate in metric.rates):
                places[rate] = len(members) + groups
                among = rows_of(rate, problem.labels, old.rule.favorable)
                members.extend((grouping.codes == groups[:, None]) & among)
            for metric in self.metrics:
                self.subsets[metric.of(grouping.attribute)] = np.array([places[rate] for rate in metric.rates])
        self.members = sparse.csr_array(np.array(members)).multiply(problem.weights).tocsr()  # [subsets, rows]
        self.sizes = self.members.sum(axis=1)

        # The noise of these rows, plus that of the test rows, which is larger as they are fewer.
        variance = 1 + count / problem.test_rows
        draws = stream(problem.seed, "repair draws").gamma(1 / variance, variance, (DRAWS, BLOCKS))
        self._draws = np.vstack([np.ones(BLOCKS), draws])
        self._blocks = sparse.eye_array(BLOCKS, format="csr")[problem.blocks]  # [rows, blocks]
        self._totals = self._sums(self.members)

    def rates(self, selected: np.ndarray) -> Rates:
        """Each subset's selection rate, [subsets, 1 + draws]."""
        return Rates(self._sums(self.members.multiply(selected)), self._totals, self._totals)

    def figures(self, start: StartingModel, corrections: np.ndarray | float) -> Figures:
        """What can be told of `start` with `corrections` [rows] added to its margins. NaN is undefined.

        Beside the metrics is "worth": accuracy with errors weighed as the threshold weighs them; or, where no row has
        a label, what the old model expects of these decisions.
        """
        rule, labels, selected = start.rule, self.problem.labels, start.margins + corrections > 0
        rates, labelled = self.rates(selected), labels >= 0
        right = rule.decide(start.logits, selected) == labels
        figures = {"positive_rate": rates[0].value, "acc": self._mean(right, labelled)}
        if self.problem.weights[labelled].any():
            classes = np.unique(labels[labelled])
            figures["balanced_acc"] = np.mean([self._mean(right, labels == each) for each in classes], axis=0)
            figures["worth"] = self._mean(right * rule.worth(labels), labelled)
        else:
            figures["worth"] = self._mean(selected * rule.gains(self.old.logits))
        figures |= {name: worst_pair(metric_of(name), rates[subsets]) for name, subsets in self.subsets.items()}
        for metric in self.metrics:
            worst = np.min if metric.is_ratio else np.max
            figures[metric.name] = worst([figures[metric.of(each)] for each in self.singles], axis=0)
        for name, extremes in start.extremes.items():
            fair = ((extremes + corrections > 0) == selected).all(axis=0)
            figures[name] = self._mean(fair)
            figures[name.replace("fta", "tfr")] = self._mean(fair & right, labelled)
        return figures

    def _sums(self, weights: sparse.csr_array) -> np.ndarray:
        """[subsets, 1 + draws], of `weights` [subsets, rows]."""
        return (self._draws @ (weights @ self._blocks).toarray().T).T

    def _mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        weights = self.problem.weights * among
        part, whole = (self._draws @ (each @ self._blocks) for each in (weights * values, weights))
        return Rates(part, whole, whole).value
