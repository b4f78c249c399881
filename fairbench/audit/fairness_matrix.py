"""The fairness confusion matrix and its metrics: the paper's Definition 3.

FTA needs no label, so it uses every row. The matrix and its ratios use the labelled rows.
"""

from dataclasses import dataclass

import numpy as np

from fairbench.audit.intervals import Interval, wilson
from fairbench.audit.rates import Rates, number, sums
from fairbench.data.repeats import people
from fairbench.results.metrics import CONFUSION_METRICS, METRICS


@dataclass(frozen=True)
class Outcomes:
    """Which decisions are `right` and which `wrong`, as [rows]. A row with no label is neither.

    `fair` [rows] is whether the row keeps its decision for every counterpart.

    >>> Outcomes.of(np.array([1, 1, 0]), labels=np.array([1, 0, -1])).metrics(np.array([True, False, True]))["tfr"]
    0.5
    """

    right: np.ndarray
    wrong: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, decisions: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> "Outcomes":
        return cls(decisions == labels, (decisions != labels) & (labels >= 0), weights)

    def counts(self, states: dict[str, np.ndarray], sizes: np.ndarray | None = None) -> dict[str, int]:
        """How many right and wrong decisions are in each of the `states` [rows], as "true_fair" and so on.

        `sizes` [rows] are the people in each row, if not one.
        """
        return {
            f"{truth}_{state}": people(sizes, side & rows)
            for truth, side in (("true", self.right), ("false", self.wrong))
            for state, rows in states.items()
        }

    def metrics(self, fair: np.ndarray) -> dict[str, float | None]:
        found = zip(CONFUSION_METRICS, self._rates(fair).value, strict=True)
        return {name: _reported(name, rate) for name, rate in found}

    def intervals(self, fair: np.ndarray) -> dict[str, Interval]:
        found = zip(CONFUSION_METRICS, wilson(self._rates(fair)).intervals, strict=True)
        return {name: [_reported(name, end) or 0.0 for end in ends] for name, ends in found if ends}

    def bounds(self, proved: np.ndarray, biased: np.ndarray) -> dict[str, list[float | None]]:
        """Each metric's lowest and highest value over every way of settling the undecided rows.

        Each is monotone in the right, and in the wrong, undecided rows that are fair, so four cases hold the ends.
        """
        cases = [self.metrics(proved | ~biased & chosen) for chosen in (False, self.right, self.wrong, True)]
        values = {name: [value for case in cases if (value := case[name]) is not None] for name in cases[0]}
        return {name: [min(each, default=None), max(each, default=None)] for name, each in values.items()}

    def _rates(self, fair: np.ndarray) -> Rates:
        """[metrics]. F-F1 is defined only where both its parts are."""
        marks = [METRICS[name].rates[0] for name in CONFUSION_METRICS]
        cells = np.select([self.right, self.wrong], [0, 2], 4) + ~fair  # each row's place among a rate's six marks
        rates = Rates.marked(marks, sums(cells, 6, self.weights))
        *others, recall, precision, _ = rates.whole > 0
        return rates.only(np.array([*others, recall, precision, recall and precision]))


def _reported(name: str, rate: np.ndarray | float) -> float | None:
    """F-F1 is no share of rows, but it is a function of one: those both right and fair, among those that are either."""
    return number(2 * rate / (1 + rate) if name == "fair_f1" else rate)
