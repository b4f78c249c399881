"""What the methods that run through Fairlearn share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from fairbench.methods import Count, Declined, Mitigator, option

if TYPE_CHECKING:
    from fairbench.methods import Task


@dataclass(frozen=True)
class FairlearnMethod(Mitigator):
    """The base for a method that hands Fairlearn two classes, unweighted rows, and groups of a usable size.

    Example:
        self.check(task)
        pools = self.pools(groups, usable=np.ones(groups.max() + 1, dtype=bool))[groups]
    """

    constraint: Literal["demographic_parity", "equalized_odds"] = option(
        "demographic_parity", "what the groups must share: demographic_parity or equalized_odds"
    )
    pool_below: Count = option(30, "groups with fewer training rows are treated as one")

    needs_gradients = False
    continues = False
    fairness_weight = "slack"

    @staticmethod
    def check(task: Task) -> None:
        """Decline what Fairlearn cannot do."""
        if task.classes != 2:
            raise Declined(f"Fairlearn's constraints are for two classes, and the label has {task.classes}")
        table = task.training_table
        if np.ptp(table.weights[table.real]) > 1e-6:
            raise Declined("Fairlearn's constraints take no row weights; leave out --weights")

    def pools(self, groups: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """The pool [groups] of each group that `groups` [rows] numbers from 0. Pools are numbered from 0 too.

        A large enough group that is `usable` [groups] is a pool of its own, and all others share the last. If that is
        still too small, it joins the smallest, so long as two pools are left.
        """
        sizes = np.bincount(groups)
        alone = usable & (sizes >= self.pool_below)
        if alone.sum() < 2:
            alone = usable.copy()  # pooling would leave nothing to compare
        elif alone.sum() > 2 and 0 < sizes[~alone].sum() < self.pool_below:
            alone[np.flatnonzero(alone)[sizes[alone].argmin()]] = False
        return np.where(alone, np.cumsum(alone) - 1, alone.sum())
