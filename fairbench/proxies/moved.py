"""Some rows' learned counterparts in one attribute, and the check of them against a model's decisions."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fairbench.notes import Note
from fairbench.proxies.mover import Mover
from fairbench.proxies.telling import tell_apart

_MOST_COMPARED = 48_000
_GAP_LEFT = 0.01, 0.03  # in the rate of a decision: the level at which to doubt, and that at which to withhold
_EVIDENCE = 3.0


class Moved:
    """The `moves` of `coded` [rows, columns] to each of a mover's groups. They can judge any number of models.

    `order` is a shuffle of the rows that follows their content. `groups` [rows] index `mover.names`, and are -1 for a
    row that cannot move.
    """

    def __init__(self, mover: Mover, coded: np.ndarray, order: np.ndarray, draw: str) -> None:
        name, groups = mover.attribute.name, mover.groups(coded)
        self.mover, self.coded, self.order, self.groups = mover, coded, order, groups
        self.moves, self.notes = mover.moves(coded, order, draw), list(mover.notes)
        self._compared = order[groups[order] >= 0][:_MOST_COMPARED]
        if self.moves and (left_out := (groups < 0).sum()):
            text = f"{left_out:,} of {len(coded):,} rows are left out: their {name!r} is unknown, or is rare."
            self.notes += mover.graded(left_out / len(coded), text, (0, 0.5))

    def check_decisions(self, own: np.ndarray, decisions: np.ndarray) -> list[Note]:
        """Whether the model treats rows moved to a group, `decisions` [groups, rows], as it treats its real rows.

        If a part of the old gap is left, the model sees the group through something that did not move: a proxy that
        screening missed, or a column that cannot be moved. The estimate is then too kind by about that much.
        """
        classes = np.unique(own[self._compared])
        worst = {True: (0.0, ""), False: (0.0, "")}  # by whether the gap that is left flatters the model
        for target, move in enumerate(self.moves):
            for outcome in classes[1:] if len(classes) == 2 else classes:
                left, error = self._gap(target, decisions[target] == outcome)
                excess = abs(left) - _EVIDENCE * error
                if excess > _GAP_LEFT[0]:
                    flatters = bool(left * self._gap(target, own == outcome)[0] > 0)
                    cause = "something that did not move still shows the group" if flatters else "they may move too far"
                    text = (
                        f"The model treats rows moved to {move.group!r} of {move.attribute!r} unlike that group's real "
                        f"rows, by {abs(left) * 100:.0f} points of its rate, so {cause}."
                    )
                    worst[flatters] = max(worst[flatters], (excess, text))
        # Moving too far can only overstate the bias, so it earns a warning at most.
        too_far = self.mover.graded(*worst[False], (0, np.inf))
        return self.mover.graded(*worst[True], _GAP_LEFT, "Audit more rows, or gate impact_ratio instead.") + too_far

    @cached_property
    def _peers(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The compared rows' chances [rows, groups] given their fixed columns, and those columns' levels, one-hot."""
        rows, fixed = self._compared, self.mover.fixed
        neutral, groups = self.mover.neutral(self.coded[rows]), self.groups[rows]
        expected, _ = tell_apart(fixed, neutral, groups, len(self.moves))
        blocks = [sparse.eye_array(each.count, format="csr")[each(each.cells(neutral))] for each in fixed]
        return expected, sparse.hstack([sparse.csr_array(np.ones((len(rows), 1))), *blocks]).tocsr()

    def _gap(self, target: int, outcomes: np.ndarray) -> tuple[float, float]:
        """How much oftener group `target` has the outcome [all rows] than its peers do, with its standard error."""
        rows, (expected, design) = self._compared, self._peers
        outcomes, chances = outcomes[rows] - outcomes[rows].mean(), expected[:, target]
        outcomes -= design @ sparse.linalg.lsqr(design, outcomes, damp=3, iter_lim=30)[0]
        residuals = (self.groups[rows] == target) - chances
        scale = residuals @ residuals
        spread = max(np.square(residuals * outcomes).sum(), chances * (1 - chances) @ outcomes**2)
        return residuals @ outcomes / scale, np.sqrt(spread) / scale
