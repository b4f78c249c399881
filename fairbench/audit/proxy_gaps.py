"""The gaps between one attribute's groups, and how much of each the proxies and the legitimate columns account for."""

import math
from dataclasses import dataclass
from itertools import permutations
from operator import attrgetter

import numpy as np
from scipy.special import ndtri

from fairbench.audit.case import Case
from fairbench.audit.group_tables import Decided, GroupTable
from fairbench.audit.parity import fisher
from fairbench.data.grouping import Grouping
from fairbench.notes import Concern, Note
from fairbench.proxies.levels import Levels
from fairbench.proxies.moved import Moved
from fairbench.proxies.telling import FEWEST_IN_A_GROUP, tell_apart
from fairbench.results.metrics import PROXY_METRICS, SELECTION
from fairbench.results.statistics import ALPHA

_NEGLIGIBLE = 0.02  # of the higher rate
_LEARNING_ERROR, _MOST = 0.1, 0.75  # shares of a gap: so much left is always excused, and more than so much never
_SURE = 0.025  # the level of the test for what is left of a gap


@dataclass(frozen=True)
class Gap:
    """Two groups, the less selected first: their `names`, `rows` (positions) and selection `rates`.

    `moves` are their places among the groups that people are moved between, or empty if either is too small for that.
    """

    names: list[str]
    rows: list[np.ndarray]
    rates: np.ndarray
    moves: list[int]
    to_yardstick: bool

    @property
    def size(self) -> float:
        return float(self.rates[1] - self.rates[0])


class Gaps:
    """The gaps between one attribute's groups that are beyond chance, allowing for every pair and every attribute.

    Among the `significant` gaps, those that harm most people come first. Those `harmed` are against the yardstick: the
    reference, or else the highest group among those that people can be moved to. The `widest` is of groups that move.
    """

    def __init__(self, case: Case, moved: Moved, grouping: Grouping) -> None:
        self.rows, self.moved, self.own = case.dataset, moved, case.decisions
        self.weights = np.ones(len(self.own)) if self.rows.weights is None else self.rows.weights
        table = GroupTable([grouping], Decided.of(self.rows, self.own))
        self.selecting = table.selecting.astype(np.int64)  # [classes]
        rates, names, known = table.counted[SELECTION][:, table.shown], table.groups.names, moved.mover.names
        counted = np.flatnonzero(rates.whole > 0).tolist()
        members = {group: np.flatnonzero(table.groups.codes == group) for group in counted}
        movable = {group: known.index(names[group]) for group in counted if names[group] in known}
        highest = max(movable or counted, key=rates.value.__getitem__, default=None)
        yardstick = table.reference if table.reference in counted else highest
        self.significant = []
        for low, high in permutations(counted, 2):
            # The highest group may be too small to show a gap, and no choice of a reference may hide one.
            anchored = {low, high} & {yardstick, table.yardstick, rates.size.argmax()}
            if not anchored or rates.value[low] >= rates.value[high]:
                continue
            pairs = len(counted) - 1 if high == table.reference else math.comb(len(counted), 2)
            if fisher(rates[[low]], rates[high])[0] * pairs * len(self.rows.sensitive) <= ALPHA:
                rows = [members[low], members[high]]
                moves = [movable[low], movable[high]] if {low, high} <= movable.keys() else []
                gap = Gap([names[low], names[high]], rows, rates.value[[low, high]], moves, high == yardstick)
                self.significant.append(gap)
        self.significant.sort(key=lambda gap: -gap.size * self.weights[gap.rows[0]].sum())
        self.harmed = [gap for gap in self.significant if gap.to_yardstick]
        self.widest = max((gap for gap in self.significant if gap.moves), key=attrgetter("size"), default=None)

    def closed(self, gap: Gap, decisions: np.ndarray, stands_for: np.ndarray | float = 1) -> float:
        """How far `decisions` [groups, rows] narrow a gap when either group moves to the other: the two ways' mean."""
        weights, gains = self.weights * stands_for, []
        for rows, target in zip(gap.rows, reversed(gap.moves), strict=True):
            gained = self.selecting[decisions[target, rows]] - self.selecting[self.own[rows]]
            gains.append(gained @ weights[rows] / self.weights[rows].sum())
        return float(gains[0] - gains[1]) / 2

    def unexplained(self, decisions: np.ndarray) -> list[Note]:
        """A doubt about the first gap that outlasts the moves, among people alike in the legitimate columns.

        Such a gap has a cause that did not move, so the figures count as fair the people whom it harms. The other
        attributes have their own moves, so they may account for a gap too. They may not where nobody moves, or two
        attributes that share a small group would excuse each other.
        """
        for gap in self.significant:
            selected = self.selecting[decisions[gap.moves[1]] if gap.moves else self.own]
            held = self.rows.description.legitimate + (self.rows.sensitive if gap.moves else ())
            controls = [each for each in self.moved.mover.fixed if each.name in held]
            least = max(_NEGLIGIBLE * gap.rates[1], _LEARNING_ERROR * gap.size)
            # A test of what is left has less power, so it cannot clear a gap of which most is left.
            sure = -ndtri(_SURE / len(self.significant))
            for each in ([], controls):
                left, error = self._left(gap, selected, each)
                is_excused = left <= max(least, min(sure * error, _MOST * gap.size))
                if is_excused:
                    break
            if is_excused:
                continue
            if not gap.moves:
                remedy = f"audit {FEWEST_IN_A_GROUP} rows of each group, so that they can be moved"
            elif self.rows.proxy_choice and self.rows.proxy_choice.named:
                remedy = "let the others move too, with --proxies auto"
            else:
                remedy = "audit more rows, which weak proxies take to be found"
            name = self.moved.mover.attribute.name
            text = (
                f"By {name!r}, {gap.names[0]!r} is selected {100 * gap.size:.1f} points less often than "
                f"{gap.names[1]!r}, and {100 * min(left, gap.size):.1f} of them are explained by no column that "
                "moved or is legitimate. So fta_proxy and tfr_proxy may be too high. Name the columns that justify "
                f"the gap in --legitimate, or {remedy}."
            )
            return [Note("unexplained_gap", text, PROXY_METRICS, name, Concern.DOUBT)]
        return []

    def _left(self, gap: Gap, selected: np.ndarray, controls: list[Levels]) -> tuple[float, float]:
        """The gap in `selected` [rows] between people alike in `controls`, and its standard error.

        The group and the outcome are each predicted from the controls, and what is left of one is regressed on what is
        left of the other. Boosting stops short of a trend, so a linear fit takes out the rest.
        """
        order = self.moved.order
        rows = order[np.isin(order, np.concatenate(gap.rows))]
        coded = self.moved.mover.neutral(self.moved.coded[rows])
        targets = np.stack([np.isin(rows, gap.rows[1]), selected[rows]])
        chances = [tell_apart(controls, coded, each)[0] for each in targets]
        scores = [each.scores(each.cells(coded)) for each in controls]
        root = np.sqrt(self.weights[rows, None] / self.weights[rows].mean())
        design, observed = root * np.column_stack(chances + scores), root * targets.T
        side, outcome = (observed - design @ np.linalg.lstsq(design, observed)[0]).T
        terms = side * outcome / max(side @ side, 1)  # the controls may give the group away entirely
        return float(terms.sum()), float(np.linalg.norm(terms))
