"""Each group's gap against a reference group, among people who are alike in some *controls*."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, stdtr, stdtrit

from fairbench.audit.case import Case
from fairbench.audit.flexible import boost_away
from fairbench.audit.intervals import normal_quantile
from fairbench.audit.linear_fit import Design, LeastSquares, Logistic
from fairbench.audit.parity import Minimum
from fairbench.audit.people import evidence
from fairbench.data.columns import Column
from fairbench.data.grouping import CROSS, Grouping
from fairbench.results.metrics import UNSETTLED
from fairbench.results.records import Fields
from fairbench.results.statistics import ALPHA

MOST_TERMS = 2_000
_NO_OVERLAP, _COPY = 1e-5, 0.99
_STRICTER = 5  # a stratum stands out in one fair table of a hundred
_MANY_TERMS, _ROWS_A_TERM = 50, 20  # with more terms, and fewer rows for each, a logistic fit overstates every slope


class Compared:
    """The `rows` of a case that are in some group of one attribute, or of an intersection. Arrays are over those.

    The `outcome` is an amount, or the chance of a good decision, unless other `outcomes` are given. The `reference` is
    the user's, or else the best off of the groups that are at least half as large as the largest. Where it is not known
    which amounts are better, it is the largest of several.

    Where the groups are only estimated, `chances` is [rows, groups], and their means are the regressed ones.
    """

    def __init__(self, case: Case, members: Sequence[Grouping], outcomes: np.ndarray | None = None) -> None:
        dataset, outcomes = case.dataset, case.outcomes if outcomes is None else outcomes
        self.case, self.attributes, chances = case, [member.attribute for member in members], members[0].chances
        # Estimated groups have no intersections, and count even if no row suggests them.
        self.groups = Grouping.cross(*members, weights=dataset.weights) if chances is None else members[0]
        self.rows = np.flatnonzero(self.groups.codes >= 0)
        self.codes, self.outcome = self.groups.codes[self.rows], outcomes[self.rows]
        weights = np.ones(len(self.rows)) if dataset.weights is None else dataset.weights[self.rows]
        self.weights = weights * len(weights) / weights.sum()
        self.minimum = Minimum.of(dataset.description.min_group, len(dataset.labels))
        self.chances = None if chances is None else chances[self.rows]
        if self.chances is None:
            self.sizes, self.totals = np.bincount(self.codes), np.bincount(self.codes, self.weights)
            self.small = self.minimum.small(self.groups, evidence(dataset, outcomes))
        else:
            self.sizes, self.totals = self.chances.sum(axis=0), self.weights @ self.chances
            self.small = self.sizes < self.minimum.rows * self.minimum.stated
            self.inverse = np.linalg.pinv(self.chances.T * self.weights @ self.chances)
        self.means = self.mean_of(self.outcome)
        self.lower_is_better = case.has_amounts and case.provenance["amounts"]["lower_is_better"]
        standing = -self.means if self.lower_is_better else self.means
        if self.lower_is_better is None and len(self.sizes) > 2:  # a guess could change the worst gap
            standing = self.sizes
        large = np.flatnonzero(2 * self.sizes >= self.sizes.max(initial=0)).tolist()
        self.reference: int = max(large, key=standing.__getitem__, default=0)
        stated = CROSS.join(member.reference or "" for member in members)
        self.is_stated = stated in self.groups.names
        if self.is_stated:
            self.reference = self.groups.names.index(stated)
        self.others = [group for group in range(len(self.sizes)) if group != self.reference]
        self.comparisons = len(self.others) * len(dataset.all_groupings)

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        """[rows] to [groups]."""
        if self.chances is None:
            return np.bincount(self.codes, self.weights * values) / self.totals
        return self.inverse @ (self.weights * values @ self.chances)

    def blur(self, group: int) -> float:
        """How many times more a group's raw gap varies than it would if the groups were recorded."""
        if self.chances is None:
            return 1
        pair = [group, self.reference]
        return float([1, -1] @ self.inverse[np.ix_(pair, pair)] @ [1, -1] / (1 / self.totals[pair]).sum())


class Adjustment:
    """The regression of an outcome on the groups, and if `controlled`, on the --legitimate columns and the `strata`.

    Each row has one term for its group and one for each control, so `values` and `places` are [rows, 1 + controls].
    Chances take the place of the groups' terms, which gives the *regressed* estimate.
    """

    def __init__(self, compared: Compared, strata: Grouping | None = None, controlled: bool = True) -> None:
        dataset, rows, count = compared.case.dataset, compared.rows, len(compared.sizes)
        controls = [name for name in dataset.description.legitimate if controlled and name not in compared.attributes]
        self.compared, self.controls, self.categorical = compared, controls, []
        self.held = [*controls, strata.attribute] if strata else controls
        self.values = np.empty((len(rows), 1 + len(controls)))
        self.places = np.empty(self.values.shape, dtype=np.int32)
        self.values[:, 0], self.places[:, 0] = compared.codes != compared.reference, compared.codes
        self.starts = [0, count]  # each one's first term, and the end of the last
        for slot, name in enumerate(controls, 1):
            cells = dataset.table.frame[name].iloc[dataset.positions[rows]]
            self.values[:, slot], levels = _coded(cells)
            self.places[:, slot] = self.starts[-1] + levels
            self.starts.append(self.starts[-1] + int(levels.max()) + 1)
            self.categorical.append(cells.dtype == "str")
        ends = np.arange(len(rows) + 1, dtype=np.int32) * self.values.shape[1]
        terms = sparse.csr_array((self.values.ravel(), self.places.ravel(), ends), (len(rows), self.starts[-1]))
        if compared.chances is not None:
            terms.data[:: self.values.shape[1]] = 0  # each row's term for its group
            members = sparse.csr_array(compared.chances * (np.arange(count) != compared.reference))
            members.resize(terms.shape)
            terms += members
        layers = np.zeros_like(rows) if strata is None else pd.factorize(strata.codes[rows])[0]
        people = np.arange(len(rows)) if dataset.units is None else pd.factorize(dataset.units[rows])[0]
        # The reference has no slope, and nor has the commonest value of each category.
        size = int(self.starts[-1] - sum(self.categorical) + layers.max())
        self.design = Design(terms, layers.astype(np.int32), people, compared.weights, size)
        self.freedom = min(len(rows) - size, int(people.max()))
        self.is_crowded = size > max(_MANY_TERMS, len(rows) / _ROWS_A_TERM)

    @property
    def obstacle(self) -> str | None:
        """Why nothing can be fitted."""
        if self.starts[-1] > MOST_TERMS:
            return f"its controls make over {MOST_TERMS:,} terms. Give the column with the most values to --within"
        return "there are too few rows for so many groups, controls and strata" if self.freedom < 1 else None

    @cached_property
    def raw(self) -> "Adjustment":
        """The same regression with nothing held equal."""
        return Adjustment(self.compared, controlled=False)

    @cached_property
    def linear(self) -> LeastSquares:
        return LeastSquares(self.design, self.compared.outcome)

    @cached_property
    def logistic(self) -> Logistic | None:
        """Amounts have none. Nor have chances; nor an intersection, whose small groups would often be separated."""
        compared = self.compared
        if compared.case.has_amounts or self.is_crowded or len(compared.attributes) > 1 or compared.chances is not None:
            return None
        return Logistic(self.design, compared.outcome)

    def _left_by_controls(self) -> tuple[np.ndarray, np.ndarray]:
        """What least squares on the controls alone would leave of the groups' terms [groups, rows] and the outcome.

        It follows from the full fit (Frisch, Waugh and Lovell).
        """
        linear, count = self.linear, self.starts[1]
        members = np.linalg.solve(linear.inverse[:count, :count], [linear.leverage(group) for group in range(count)])
        return members, linear.residuals + linear.slopes[:count] @ members

    @cached_property
    def weighted(self) -> tuple[np.ndarray, np.ndarray]:
        """The gaps [groups] of least squares in which each row counts in each group by its chance; and how far each
        row moves them [groups, rows]."""
        compared, (members, outcome) = self.compared, self._left_by_controls()
        weights, chances = compared.weights, self.design.terms[:, : len(members)].toarray().T
        # A row's own group varies about its chances, which adds to the squares and to nothing else.
        squares = members * weights @ members.T + np.diag(chances @ weights) - chances * weights @ chances.T
        inverse = np.linalg.pinv(squares)
        gaps = inverse @ (members @ (weights * outcome))
        pulls = members * (outcome - gaps @ members) - chances * (gaps[:, None] - gaps @ chances)
        return gaps, inverse @ pulls * weights

    @cached_property
    def flexible(self) -> LeastSquares:
        """The regression of what boosted trees leave of the outcome on what they leave of each group's indicator."""
        features, (members, outcome) = self.values.astype(np.float32), self._left_by_controls()
        features[:, 0] = self.design.strata
        for slot, is_category in enumerate(self.categorical, 1):
            levels = self.places[:, slot] - self.starts[slot]
            features[:, slot] = levels if is_category else np.where(levels, np.nan, features[:, slot])
        for residuals in (outcome, *members):
            boost_away(residuals, features, [True, *self.categorical], self.design)
        return LeastSquares(replace(self.design, terms=sparse.csr_array(members.T)), outcome)

    @property
    def tied(self) -> list[str]:
        """The controls that follow from the other controls, the strata or the groups."""
        tied = np.logical_or.reduceat(self.linear.tied, self.starts[:-1])
        return [name for name, is_tied in zip(self.controls, tied[1:], strict=True) if is_tied]

    @cached_property
    def copies(self) -> list[str]:
        """The controls that put recorded amounts in their very order, as monthly pay does. A short scale may."""
        case, numbers = self.compared.case, pd.DataFrame(self.values[:, 1:], columns=self.controls)
        if case.has_model or not case.has_amounts:
            return []
        numbers = numbers.mask(self.places[:, 1:] != self.starts[1:-1])  # where a cell is empty
        fine = numbers.loc[:, numbers.nunique() > _MANY_TERMS]
        return list(fine.columns[fine.corrwith(pd.Series(self.compared.outcome), method="spearman").abs() > _COPY])

    def overlap(self, fit: LeastSquares, group: int) -> float:
        """The share of the rows' evidence on a group's gap that is left among people who are alike."""
        compared = self.compared
        return float(
            compared.blur(group) * (1 / compared.totals[[group, compared.reference]]).sum() / fit.variances[group]
        )

    def entry(self, group: int, fit: LeastSquares | None = None) -> Fields:
        """A group's entry in a record's `adjusted`. As in any table, a small one is `counted` if its gap is sure."""
        compared, found = self.compared, self.gap(group, fit)
        names, small = compared.groups.names, compared.small
        significant = found["gap"] is not None and found["p_value"] * compared.comparisons < ALPHA
        counted = not small[group] or (~small).sum() < 2 or (significant and not compared.minimum.stated)
        named = {"attribute": compared.groups.attribute, "group": names[group], "reference": names[compared.reference]}
        if found["gap"] is not None:
            found[UNSETTLED] = sorted(abs(each["gap"]) for each in (found, found.get("weighted", found)))
        return named | found | {"significant": significant, "counted": bool(counted)}

    def gap(self, group: int, fit: LeastSquares | None = None) -> Fields:
        """A group's `gap`, `odds_ratio`, their `intervals` and the `p_value`; None where one does not exist.

        Where the odds ratio is not finite, or a `fit` is given, the gap is that of least squares. Chances also give
        a `weighted` one.
        """
        compared = self.compared
        found: Fields = {"gap": None, "odds_ratio": None, "intervals": {}, "p_value": None}
        if self.obstacle or self.overlap(self.linear, group) < _NO_OVERLAP:
            return found
        if not fit and (logistic := self._logistic_for(group)):
            gap, error = logistic.average_gap(group, compared.codes)
            slope, slope_error = logistic.slopes[group], logistic.error(logistic.equations.leverage(group))
            odds, p_value = _estimate(slope, slope_error, np.inf)
            ratio, *ends = np.exp(np.clip(odds, -700, 700)).tolist()
            intervals = {"gap": _estimate(gap, error, np.inf)[0][1:], "odds_ratio": ends}
            return {"gap": gap, "odds_ratio": ratio, "intervals": intervals, "p_value": p_value}
        if not fit and compared.chances is not None:
            gaps, influences = self.weighted
            found["weighted"] = self._linear_gap(gaps[group], self.design.error(influences[group]))
        fit, cautious = fit or self.linear, any(compared.small[[group, compared.reference]])
        return found | self._linear_gap(fit.slopes[group], fit.error(group, cautious or not compared.case.has_amounts))

    @np.errstate(divide="ignore", invalid="ignore")
    def widest_stratum(self, group: int, strata: Grouping, ways: int) -> Fields:
        """Of the strata in which the size of a group's gap surely exceeds the average, that with the widest; or a 0.

        It is the flexible estimate plus the gap in its residuals, so a control may act otherwise in each stratum.
        The test allows for so many `ways` of making strata.
        """
        compared, fit, codes = self.compared, self.flexible, strata.codes[self.compared.rows]
        by_stratum = partial(np.bincount, codes)

        def member(each: int) -> np.ndarray:
            return compared.codes == each if compared.chances is None else compared.chances[:, each]

        def variances(errors: np.ndarray) -> np.ndarray:
            """[strata]. The `errors` [rows] of one person add up first."""
            return sparse.csr_array((errors, (codes, self.design.people))).power(2).sum(axis=1)

        own, other, average = member(group), member(compared.reference), fit.slopes[group]
        left, meet = fit.design.terms[:, group].toarray(), by_stratum(own) * by_stratum(other) > 0
        # A row counts by how likely its controls make the other group. What the fit missed of them then cancels out.
        contrast = compared.weights * (other * left + own * fit.design.terms.sum(axis=1)) * meet[codes]
        # The residuals show only as much of a gap as the controls leave of the groups' difference.
        shown = by_stratum(contrast * left)
        sizes = abs(average + by_stratum(contrast * fit.residuals) / shown)
        spread = max(fit.residuals.std(), self._rounding)  # for a few rows, which show little of their own
        errors = np.sqrt(np.maximum(variances(contrast * fit.residuals), variances(contrast * spread))) / abs(shown)
        reach = normal_quantile(_STRICTER * compared.comparisons * ways * len(sizes)) * errors
        sure = np.where(sizes - reach > abs(average), sizes, 0)
        return {"stratum": strata.names[sure.argmax()], "figure": float(sure.max()), "significant": bool(sure.any())}

    @property
    def _rounding(self) -> float:
        """The least error. Where the controls settle the outcome exactly, rounding must not pass for a gap."""
        return float(1e-6 * (self.compared.outcome.std() or 1))

    def _linear_gap(self, slope: float, error: float) -> Fields:
        (gap, *ends), p_value = _estimate(slope, max(error, self._rounding), self.freedom)
        return {"gap": gap, "intervals": {"gap": ends}, "p_value": p_value}

    def _logistic_for(self, group: int) -> Logistic | None:
        return self.logistic if self.logistic and self.logistic.is_finite(group, self.linear) else None

    def parts(self, group: int, explained: float) -> dict[str, float]:
        """How much of the `explained` gap is due to each thing that is `held` equal.

        It is the difference between the groups in what each adds to the outcome (Gelbach, 2016). Log-odds become
        chances along the line from the average person to each row. The little that is left is shared in proportion.
        """
        compared, logistic = self.compared, self._logistic_for(group)
        fit, rate = logistic or self.linear, np.ones(1)
        rest = fit.fitted - self.design.terms[:, : self.starts[1]] @ fit.slopes[: self.starts[1]]
        if logistic:
            rate = np.ones(len(rest)) / 4
            moves, rises = rest - rest.mean(), expit(rest) - expit(rest.mean())
            np.divide(rises, moves, out=rate, where=moves != 0)
        parts = []
        for slot in range(1, len(self.held) + 1):
            is_strata = slot > len(self.controls)
            added = rest if is_strata else self.values[:, slot] * fit.slopes[self.places[:, slot]]
            means = compared.mean_of((added - added.mean()) * rate)
            parts.append(means[group] - means[compared.reference])
            rest = rest - added
        sizes = np.abs(parts)
        shared = (explained - sum(parts)) * sizes / (sizes.sum() or 1)
        return dict(zip(self.held, (parts + shared).tolist(), strict=True))


def _coded(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value, and which of its column's terms takes it: a category's own, or for a number 1 if missing."""
    if cells.dtype == "str":
        levels = pd.factorize(cells, use_na_sentinel=False)[0]
        return levels != np.bincount(levels).argmax(), levels
    numbers = pd.Series(Column("", "date").code(cells))
    return ((numbers - numbers.mean()) / numbers.std()).fillna(1).to_numpy(), numbers.isna().to_numpy()


def _estimate(value: float, error: float, freedom: float) -> tuple[list[float], float]:
    """A figure with the ends of its 95% interval, and its p-value against 0."""
    reach = stdtrit(freedom, 0.975) * error
    return (value + np.array([0, -reach, reach])).tolist(), float(2 * stdtr(freedom, -abs(value) / error))
