"""Whether a new model is worse than an old one on the same rows: overall, or for any one group.

Both models decide the same people, so only the rows on which they differ carry noise. Each row is in one of four cells,
by what the old model and the new one say of it, and every test follows from those cells' sums.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fairbench.audit.intervals import normal_quantile, wilson
from fairbench.audit.parity import SMALL_GROUP
from fairbench.audit.rates import Rates, rows_of, sums
from fairbench.data.grouping import Grouping
from fairbench.results.metrics import FPR, SELECTION, TPR
from fairbench.results.regressions import LARGE_FALL, crosses_four_fifths
from fairbench.results.statistics import ALPHA, TIE
from fairbench.results.verdicts import FAIL, INCONCLUSIVE, PASS

_ANSWERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # [cells, old and new]
_RATE_NAMES = {SELECTION: "selection rate", TPR: "TPR", FPR: "FPR"}
_SURE_LEAD = 50  # a leader is judged by an interval this strict, so that luck seldom makes a small group one


@dataclass(frozen=True)
class Loss:
    """How much worse a figure got, and by how many standard `errors`. It is the worst of so many `tests`."""

    size: float = 0
    errors: float = 0
    tests: int = 0  # none where the two models agree on every row, as chance can then find nothing
    story: str = ""
    crosses: bool = False  # whether a group's ratio fell far, and to under four fifths

    @property
    def p_value(self) -> float:
        return min(1.0, NormalDist().cdf(-self.errors) * max(self.tests, 1))

    @property
    def likely(self) -> bool:
        """Whether chance alone would give so bad a worst case less than half the time."""
        return self.size > 0 and self.p_value < 0.5

    @property
    def notable(self) -> bool:
        """Whether to speak of it. Among many groups, one nearly always slips a little."""
        return self.likely and (self.p_value <= ALPHA or self.size > LARGE_FALL or self.crosses or not self.story)

    def outcome(self, level: float) -> str:
        if self.size > 0 and self.p_value <= level:
            return FAIL
        return INCONCLUSIVE if self.crosses else PASS

    def growth_needed(self, level: float) -> float:
        """How many times the rows would make the same loss significant at `level`."""
        return (NormalDist().inv_cdf(level / self.tests) / self.errors) ** 2


def worst(losses: Sequence[Loss]) -> Loss:
    """The surest of `losses`, corrected for all of them."""
    corrected = [replace(loss, tests=sum(each.tests for each in losses)) for loss in losses]
    surest = max(corrected, key=lambda loss: (loss.size > 0, loss.errors), default=Loss())
    return replace(surest, crosses=any(loss.crosses and loss.likely for loss in corrected))


def shared_level(losses: Iterable[Loss]) -> float:
    """The p-value that each of one command's checks must reach, for all together to err in 5% of tables."""
    return ALPHA / max(sum(loss.tests > 0 for loss in losses), 1)


@dataclass(frozen=True)
class _Cells:
    """Some groups' `sums` [2, groups, cells]."""

    sums: np.ndarray

    @cached_property
    def rates(self) -> Rates:
        """[groups, old and new]."""
        return Rates.of(self.sums @ _ANSWERS, self.sums @ (1 - _ANSWERS))

    @property
    def refusals(self) -> "_Cells":
        """The same rows, with every answer reversed."""
        return _Cells(self.sums[..., ::-1])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Effective rows [groups]."""
        total, squares = self.sums.sum(axis=2)
        return total**2 / squares

    def variance(self, factors: np.ndarray) -> np.ndarray:
        """Of each group's old and new rate, times `factors` [groups, old and new] and summed.

        Each cell gains half a row, since one that happens to be empty would make a few rows look certain.
        """
        total, squares = self.sums.sum(axis=2, keepdims=True)
        deviations = ((_ANSWERS - self.rates.value[:, None]) * factors[:, None]).sum(axis=2)
        return ((self.sums[1] + (squares / total) ** 2 / 2) * (deviations / total) ** 2).sum(axis=1)

    @property
    def fall(self) -> tuple[float, float]:
        """How far the first group's rate fell, and by how many standard errors."""
        size = float(self.rates.value[0] @ [1, -1])
        return size, size / float(self.variance(np.array([[1, -1]]))[0]) ** 0.5

    def leader(self, model: int) -> int:
        """The group whose rate is most surely high. A small one leads only if all are small."""
        return int(np.argmax(wilson(self.rates[:, model], _SURE_LEAD).low + (self.sizes >= SMALL_GROUP)))

    def lost_to(self, leader: "_Cells", as_ratio: bool) -> tuple[np.ndarray, np.ndarray]:
        """What each group lost against one `leader`, as a ratio or in points; and its standard error: [groups]."""
        rates, lead = self.rates.value, leader.rates.value
        units = np.fmax(lead, TIE) if as_ratio else np.ones_like(lead)
        factors = np.array([1, -1]) / units
        lead_factors = factors * (rates / units)[:, ::-1] if as_ratio else factors
        size = ((rates if as_ratio else rates - lead) * factors).sum(axis=1)
        own = self.variance(factors)
        apart = own + leader.variance(lead_factors)
        # Had both groups moved alike, a small one would be as noisy by the row as the other, whatever it shows.
        pooled = own * self.sizes**2 + leader.variance(factors) * leader.sizes**2
        return size, np.sqrt(np.fmax(apart, pooled / (self.sizes * leader.sizes)))


@dataclass(frozen=True)
class Pairing:
    """What the old model said of each row (`before`) and what the new one says (`after`), as [rows] of true or false.

    `weights` are as `sums` takes them. A loss within the `tolerance` is none.

    >>> right = np.arange(100) < 80
    >>> loss = Pairing(right, right & (np.arange(100) > 9), None, 0.005).overall(np.ones(100, bool))
    >>> round(loss.size, 2), loss.p_value < 0.05
    (0.1, True)
    """

    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray | None
    tolerance: float

    def overall(self, rows: np.ndarray) -> Loss:
        """The loss in the share of `rows` [rows] that are true."""
        size, errors = _Cells(self._sums(np.where(rows, 0, -1), 1)).fall
        return Loss(size * (size > self.tolerance + TIE), errors, int((self.before != self.after)[rows].any()))

    def in_selection(self, *groupings: Grouping) -> Loss:
        """The surest loss of a group's selection rate, as a ratio. The groups of all `groupings` are compared."""
        found = np.hstack([self._sums(each.codes, len(each.names)) for each in groupings])
        return self._worst_group(SELECTION, [name for each in groupings for name in each.names], found, found)

    def in_errors(self, groups: Grouping, good: np.ndarray) -> Loss:
        """The surest loss of a group's TPR or FPR, in points. `good` [rows] is 1, 0, or -1 with no outcome."""
        selection = _Cells(self._sums(groups.codes, len(groups.names)))
        before = selection.rates.value[:, 0]
        lagged = before < (1 - LARGE_FALL) * before[selection.leader(0)]
        losses = []
        for rate in (TPR, FPR):
            among = rows_of(rate, good, np.array([False, True]))
            found = self._sums(np.where(among, groups.codes, -1), len(groups.names))
            # Selecting more of a group that lagged raises both of its error rates, and harms nobody else.
            gained = lagged & (found[0, :, 1] > found[0, :, 2])
            unchanged = found @ np.eye(4)[[0, 0, 3, 3]]
            losses.append(self._worst_group(rate, groups.names, found, np.where(gained[:, None], unchanged, found)))
        return worst(losses)

    def _sums(self, codes: np.ndarray, groups: int) -> np.ndarray:
        cells = codes.astype(np.intp) * 4 + self.before * 2 + self.after
        return sums(cells, groups * 4, self.weights).reshape(2, groups, 4)

    def _worst_group(self, rate: str, names: Sequence[str], found: np.ndarray, as_leaders: np.ndarray) -> Loss:
        """A group must have lost ground to the old leader and to the new one, and be behind the new one.

        So neither a gain for a group that lagged nor a loss for one that led counts, until it opens a new gap.
        """
        present = np.flatnonzero(found[0].any(axis=1))
        if len(present) < 2 or not found[0, :, 1:3].any():
            return Loss()
        groups, leaders, as_ratio = _Cells(found[:, present]), _Cells(as_leaders[:, present]), rate == SELECTION
        old, new = leaders.leader(0), leaders.leader(1)
        gaps = wilson(leaders.rates[new, 1]) - wilson(groups.rates[:, 1])
        errors = gaps.value / np.fmax(gaps.value - gaps.low, TIE) * normal_quantile()
        ratios = groups.rates.value / np.fmax(leaders.rates.value[[old, new], [0, 1]], TIE)
        sizes = 1 - ratios[:, 1] if as_ratio else gaps.value
        for leader in {old, new}:
            cells = _Cells(leaders.sums[:, [leader]])
            size, error = groups.lost_to(cells, as_ratio)
            sure = size / error
            if abs(cells.fall[1]) > normal_quantile():
                # Moving all groups alike, by points, by a factor or in odds, worsens only one of these two ratios.
                selected = np.divide(*groups.lost_to(cells, as_ratio=True))
                refused = -np.divide(*groups.refusals.lost_to(cells.refusals, as_ratio=True))
                sure = np.fmax(np.fmin(selected, refused), (size - LARGE_FALL) / error)
            size[leader] = sure[leader] = np.inf
            sizes, errors = np.fmin(sizes, size), np.fmin(errors, sure)
        lost = sizes > self.tolerance + TIE
        crossed = lost & as_ratio & crosses_four_fifths(*ratios.T)
        losses = []
        for index, name in enumerate(present.tolist()):
            own, lead = groups.rates.value[[index, new]]
            story = (
                f"{names[name]!r} lost ground in {_RATE_NAMES[rate]}, from {own[0]:.1%} to {own[1]:.1%}, while "
                f"{names[present[new]]!r} went from {lead[0]:.1%} to {lead[1]:.1%}"
            )
            losses.append(Loss(float(sizes[index] * lost[index]), float(errors[index]), 1, story, bool(crossed[index])))
        return worst(losses[:new] + losses[new + 1 :])
