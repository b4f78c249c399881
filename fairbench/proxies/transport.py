"""Carrying one column's cells from their own group's distribution to another's.

`own` and `other` are each row's chances [rows, levels] as it is and as its counterpart. `draws` [rows, 2] are uniform,
and are the same whatever the other group is.
"""

import numpy as np

from fairbench.proxies.levels import Levels

_FEWEST_IN_A_BIN = 20


def move_category(
    levels: Levels, cells: np.ndarray, own: np.ndarray, other: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """A value stays with probability min(1, other / own). If not, it goes where the other group has more.

    Of all the pairings that give the other group's distribution, this one moves the fewest people.
    """
    rows, found = np.arange(len(cells)), levels(cells)
    unseen = (found == levels.missing) & ~np.isnan(cells)
    leaving = np.flatnonzero((draws[:, 0] * own[rows, found] > other[rows, found]) & ~unseen)
    surplus = (other[leaving] - own[leaving]).clip(min=0).cumsum(axis=1)
    landed = (surplus < draws[leaving, 1:] * surplus[:, -1:]).sum(axis=1)
    moved = cells.copy()
    values = np.append(levels.values[np.argsort(levels.of_value)], np.nan)
    moved[leaving] = np.where(surplus[:, -1] > 1e-6, values[landed], cells[leaving])
    return moved


class Spread:
    """Where some numbers lie within their bins: `cells` rise, and bin b has `sizes[b]` of them from `starts[b]`."""

    def __init__(self, cells: np.ndarray, bins: np.ndarray) -> None:
        """The `bins` [rows] are numbered in any order, and none is empty."""
        order = np.argsort(cells)
        self.cells = cells[order]
        _, self.starts, self.sizes = np.unique(bins[order], return_index=True, return_counts=True)

    @classmethod
    def within(cls, levels: Levels, cells: np.ndarray, members: np.ndarray) -> "Spread":
        """The spread of `members`, a mask, within levels. In one where they are few, it is everybody's."""
        found = levels(cells)
        few = np.bincount(found[members], minlength=levels.count) < _FEWEST_IN_A_BIN
        kept = (members | few[found]) & (found != levels.missing)
        return cls(cells[kept], found[kept])

    def share_below(self, cells: np.ndarray, bins: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """How far through its bin each cell is, from 0 to 1. `draws` put equal cells in an order."""
        low, high = (np.searchsorted(self.cells, cells, side=side) for side in ("left", "right"))
        return ((low + draws * (high - low) - self.starts[bins]) / self.sizes[bins]).clip(0, 1)

    def at(self, bins: np.ndarray | int, shares: np.ndarray) -> np.ndarray:
        sizes = self.sizes[bins]
        return self.cells[self.starts[bins] + (shares * sizes).astype(np.int64).clip(0, sizes - 1)]


def rank_numbers(
    levels: Levels, cells: np.ndarray, groups: np.ndarray, spreads: list[Spread], own: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Each cell's rank, from 0 to 1, among like people of its own group. A missing cell gets one at random."""
    ranks, found = draws[:, 1].copy(), levels(cells)
    below = own[:, :-1].cumsum(axis=1, dtype=np.float64)
    for group, spread in enumerate(spreads):
        rows = np.flatnonzero((groups == group) & (found != levels.missing))
        bins = found[rows]
        above = 1 - spread.share_below(cells[rows], bins, draws[rows, 1])
        ranks[rows] = (below[rows, bins] - above * own[rows, bins]) / below[rows, -1]
    return ranks


def move_number(
    cells: np.ndarray, ranks: np.ndarray, spread: Spread, own: np.ndarray, other: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """A number keeps its rank. Whether it is missing is a category, and moves as one."""
    rows, below = np.arange(len(cells)), other[:, :-1].cumsum(axis=1, dtype=np.float64)
    wanted = ranks * below[:, -1]
    bins = (below < wanted[:, None]).sum(axis=1).clip(max=below.shape[1] - 1)
    moved = spread.at(bins, 1 - (below[rows, bins] - wanted) / other[rows, bins])
    was_missing = np.isnan(cells)
    before, after = (np.where(was_missing, each[:, -1], 1 - each[:, -1]) for each in (own, other))
    turns = draws[:, 0] * before > after + 1e-6
    return np.where(was_missing != turns, np.nan, moved)
