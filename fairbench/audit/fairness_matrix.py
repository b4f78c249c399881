"""The fairness confusion matrix and its metrics: the paper's Definition 3.

FTA needs no label, so it uses every row. The matrix and its ratios use the labelled rows.
"""

from dataclasses import dataclass

import numpy as np

from fairbench.audit.intervals import Interval, wilson
from fairbench.audit.rates import Rates, number, sums

_CELLS = ("true_fair", "true_biased", "false_fair", "false_biased", "unlabelled_fair", "unlabelled_biased")
# For each metric, the cells that count towards it (+), against it (-) and not at all (.).
_SHARES = {
    "fta": "+-+-+-",
    "tfr": "+---..",
    "tbr": "-+--..",
    "ffr": "--+-..",
    "fbr": "---+..",
    "fair_recall": "+.-...",
    "fair_precision": "+-....",
    "fair_f1": "+--...",
}
_HITS, _MISSES = (mark == np.array([list(marks) for marks in _SHARES.values()]).T for mark in "+-")


@dataclass(frozen=True)
class Outcomes:
    """Which decisions are `right` and which `wrong`, as [rows]. A row with no label is neither.

    Each method takes `fair` [rows]: whether the row keeps its decision for every counterpart.

    >>> Outcomes.of(np.array([1, 1, 0]), labels=np.array([1, 0, -1])).metrics(np.array([True, False, True]))["tfr"]
    0.5
    """

    right: np.ndarray
    wrong: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, decisions: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> "Outcomes":
        return cls(decisions == labels, (decisions != labels) & (labels >= 0), weights)

    def counts(self, fair: np.ndarray) -> dict[str, int]:
        """The rows in each of the four cells."""
        return dict(zip(_CELLS[:4], np.bincount(self._cells(fair), minlength=4).tolist(), strict=False))

    def metrics(self, fair: np.ndarray) -> dict[str, float | None]:
        return {name: _reported(name, rate) for name, rate in zip(_SHARES, self._rates(fair).value, strict=True)}

    def intervals(self, fair: np.ndarray) -> dict[str, Interval]:
        found = dict(zip(_SHARES, wilson(self._rates(fair)).intervals, strict=True))
        return {name: [_reported(name, end) or 0.0 for end in ends] for name, ends in found.items() if ends}

    def bounds(self, proved: np.ndarray, biased: np.ndarray) -> dict[str, list[float | None]]:
        """Each metric's lowest and highest value over every way of settling the undecided rows.

        Each is monotone in the right, and in the wrong, undecided rows that are fair, so four cases hold the ends.
        """
        undecided = ~proved & ~biased
        cases = [self.metrics(proved | undecided & chosen) for chosen in (False, self.right, self.wrong, True)]
        values = {name: [value for case in cases if (value := case[name]) is not None] for name in cases[0]}
        return {name: [min(each, default=None), max(each, default=None)] for name, each in values.items()}

    def _cells(self, fair: np.ndarray) -> np.ndarray:
        """Each row's place in `_CELLS`."""
        return np.select([self.right, self.wrong], [0, 2], 4) + ~fair

    def _rates(self, fair: np.ndarray) -> Rates:
        """The rates [metrics] in `_SHARES`."""
        cells = sums(self._cells(fair), len(_CELLS), self.weights)
        rates = Rates.of(cells @ _HITS, cells @ _MISSES)
        defined = dict(zip(_SHARES, rates.whole > 0, strict=True))
        defined["fair_f1"] = defined["fair_recall"] and defined["fair_precision"]
        return rates.only(np.array(list(defined.values())))


def _reported(name: str, rate: np.ndarray | float) -> float | None:
    """F-F1 is no share of rows, but it is a function of one: those both right and fair, among those that are either."""
    return number(2 * rate / (1 + rate) if name == "fair_f1" else rate)
