"""A candidate's figures on the validation rows, and how far they could be from those that test rows will give.

Every figure here is an array [1 + draws]: its value, and then its value in each of many reweightings of the rows.
They are spread as the difference between these rows and a fresh test set is. All candidates share the draws, so a
figure such as the loss of accuracy against the old model is paired.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairbench.audit.parity import worst_pair
from fairbench.audit.rates import Rates, rows_of
from fairbench.data.grouping import CROSS, Grouping
from fairbench.data.randomness import stream
from fairbench.repair.problem import BLOCKS, Problem, StartingModel
from fairbench.results.metrics import FPR, IMPACT_RATIO, REFERENCE_RATIO, SELECTION, TPR, Metric
from fairbench.results.names import metric_of
from fairbench.results.readings import named_groups, unquoted
from fairbench.spelling import fold

DRAWS = 500

Figures = dict[str, np.ndarray]


class Contrast(NamedTuple):
    """What a `metric` compares in one `grouping`: the rates of its `lower` groups with those of its `upper` ones.

    Both are masks [groups]. `subsets` [rates, groups] says where the estimator has each rate.
    """

    metric: Metric
    grouping: Grouping
    subsets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def figure(self, rates: Rates) -> np.ndarray:
        """[1 + draws], from every subset's `rates`."""
        if not self.metric.is_ratio:
            return worst_pair(self.metric, rates[self.subsets])
        values = rates.value[self.subsets[0]]
        lowest = np.fmin.reduce(values[self.lower], initial=np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            return lowest / np.fmax.reduce(values[self.upper], initial=np.nan)


class Estimator:
    """Figures from decisions, by way of the selection rates of some *subsets* of the rows.

    There is a subset for each group and each set of rows that a rate is taken among. `overall` has the subset of each
    figure that is one rate over all rows, and `contrasts` those of each figure that compares groups. They cover the
    problem's figures, and those that the safeguards read. `groups` has the subset of all of a group's rows, by its
    attribute and its name. `before` has the `old` model's figures.
    """

    def __init__(self, problem: Problem, old: StartingModel) -> None:
        self.problem, self.old, self.labels, self.weights = problem, old, problem.labels, problem.weights
        self.gains = old.rule.gains(old.logits)
        self._members: list[np.ndarray] = []
        self._places: dict[tuple[str, str], np.ndarray] = {}
        self.overall = {}
        self.contrasts = {
            IMPACT_RATIO.of(each.attribute): [self._contrast(IMPACT_RATIO, each)] for each in problem.audited
        }
        everyone = Grouping("", ("",), np.zeros(len(problem.labels), dtype=int))
        for name in ("positive_rate", *problem.figures):
            metric = metric_of(name)
            # The search steers selection rates, so it has no subset for a rate such as precision, whose rows it moves.
            if not re.fullmatch(r"(\+-|\.\.)+", "".join(metric.rates)):
                continue
            if metric.needs == "nothing":
                self.overall[name] = self.subsets(everyone, metric.rates[0])[0]
            elif metric.needs == "groups":
                named = named_groups(name, problem.counterparts.names)
                attributes = [CROSS.join(named)] if "[" in name else named
                group = CROSS.join(unquoted(each) for each in named.values() if each)
                if compared := [each for each in problem.audited if each.attribute in attributes]:
                    self.contrasts[name] = [self._contrast(metric, each, group) for each in compared]
        self.groups = {
            (each.attribute, name): subset
            for each in problem.audited
            for name, subset in zip(each.names, self.subsets(each), strict=True)
        }
        self.members = sparse.vstack(self._members).multiply(problem.weights).tocsr()  # [subsets, rows]
        self.sizes = self.members.sum(axis=1)
        self.picks = np.eye(len(self.sizes))  # a row of it takes one subset's rate from them all
        self.shares = self.members.multiply(1 / np.maximum(self.sizes, 1e-300)[:, None]).tocsr()

        # The noise of these rows, plus that of the test rows, which is larger as they are fewer.
        self._variance = variance = 1 + len(problem.labels) / problem.test_rows
        draws = stream(problem.seed, "repair draws").gamma(1 / variance, variance, (DRAWS, BLOCKS))
        self._draws = np.vstack([np.ones(BLOCKS), draws])
        self._blocks = sparse.eye_array(BLOCKS, format="csr")[problem.blocks]  # [rows, blocks]
        self._totals = self._sums(self.members)
        self.before = self.figures(old)

    def subsets(self, grouping: Grouping, rate: str = SELECTION) -> np.ndarray:
        """The subset [groups] that each group's `rate` is taken among."""
        if (grouping.attribute, rate) not in self._places:
            groups, first = np.arange(len(grouping.names)), sum(each.shape[0] for each in self._members)
            among = rows_of(rate, self.labels, self.old.rule.favorable)
            self._members.append(sparse.csr_array((grouping.codes == groups[:, None]) & among))
            self._places[grouping.attribute, rate] = first + groups
        return self._places[grouping.attribute, rate]

    def _contrast(self, metric: Metric, grouping: Grouping, group: str = "") -> Contrast:
        """Of every group with every other, unless the figure is one `group`'s, or is against the reference."""
        lower = np.isin(list(map(fold, grouping.names)), fold(group)) | (not group)
        upper = np.array([metric != REFERENCE_RATIO or each == grouping.reference for each in grouping.names], bool)
        subsets = np.array([self.subsets(grouping, rate) for rate in metric.rates])
        return Contrast(metric, grouping, subsets, lower, upper)

    def figures(self, start: StartingModel, corrections: np.ndarray | float = 0) -> Figures:
        """What can be told of `start` with `corrections` [rows] added to its margins. NaN is undefined.

        Beside the metrics are "rates" [subsets, 1 + draws], and "worth": accuracy with errors weighed as the threshold
        weighs them; or, where no row has a label, what the old model expects of these decisions.
        """
        rule, labels, margins = start.rule, self.labels, start.margins + corrections
        selected, labelled = margins > 0, labels >= 0
        rates = Rates(self._sums(self.members.multiply(selected)), self._totals, self._totals)
        right = rule.decide(start.logits, selected) == labels
        figures = {name: rates.value[subset] for name, subset in self.overall.items()}
        figures |= {"rates": rates.value, "acc": self.mean(right, labelled), "auc": self._auc(margins)}
        if self.weights[labelled].any():
            classes = np.unique(labels[labelled])
            figures["balanced_acc"] = np.mean([self.mean(right, labels == each) for each in classes], axis=0)
            figures["worth"] = self.mean(right * rule.worth(labels), labelled)
        else:
            figures["worth"] = self.mean(selected * self.gains)
        for name, contrasts in self.contrasts.items():
            worst = np.min if metric_of(name).is_ratio else np.max
            figures[name] = worst([each.figure(rates) for each in contrasts], axis=0)
        for name, swings in start.swings.items():
            steady = ((margins + swings > 0) == selected).all(axis=0)
            figures[name] = self.mean(steady)
            if name.startswith("fta"):
                figures[name.replace("fta", "tfr")] = self.mean(steady & right, labelled)
        return figures

    def error(self, figure: np.ndarray) -> float:
        """The standard error of a `figure` [1 + draws] on these rows."""
        return float(np.nan_to_num(figure[1:] - figure[0], posinf=0, neginf=0).std() / np.sqrt(self._variance))

    def mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """[1 + draws], of `values` [rows] in the rows that `among` marks."""
        weights = self.weights * among
        part, whole = (self._draws @ (each @ self._blocks) for each in (weights * values, weights))
        return Rates(part, whole, whole).value

    def _sums(self, weights: sparse.csr_array) -> np.ndarray:
        """[subsets, 1 + draws], of `weights` [subsets, rows]."""
        return (self._draws @ (weights @ self._blocks).toarray().T).T

    def _auc(self, margins: np.ndarray) -> np.ndarray:
        """Each draw moves it as it moves the rows' places among those with the other outcome (DeLong and others)."""
        places = np.unique(margins, return_inverse=True)[1]
        good, bad = (rows_of(rate, self.labels, self.old.rule.favorable) for rate in (TPR, FPR))

        def share_below(rows: np.ndarray) -> np.ndarray:
            totals = np.bincount(places, self.weights * rows)
            return (np.cumsum(totals) - totals / 2)[places] / (totals.sum() or 1)

        outranks, outranked = self.mean(share_below(bad), good), self.mean(1 - share_below(good), bad)
        return outranks + outranked - outranks[0]
