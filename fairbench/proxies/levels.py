"""A column cut into *levels*: the classes that the small models of learned counterparts predict and read."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairbench.data.columns import Column, known
from fairbench.data.randomness import stream
from fairbench.data.screening import names_a_measurement

_MOST_BINS = 40
_MOST_CODES = 1_000
_ROWS_A_CODE = 20
_ROUGH = 0.3  # 0 for a smooth relation, and 1 where a value says nothing of its neighbours


class Levels:
    """The levels of the column `name`, which is at `position` in coded rows [rows, columns].

    `values` are the distinct coded values of the fitted rows, rising, and `of_value` is the level of each.

    A number's levels are rising bins, in which a common value, such as 40 hours, stands alone. A category's are its
    values, commonest first, so that renaming one changes nothing. The last level is for missing cells.
    """

    def __init__(self, name: str, position: int, ordered: bool, coded: np.ndarray) -> None:
        self.name, self.position = name, position
        values, counts = np.unique(known(self.cells(coded)), return_counts=True)
        if not len(values):
            values, counts = np.zeros(1), np.ones(1, dtype=np.intp)
        self.ordered, self.values = ordered, values
        self.ranks = (counts.cumsum() - counts / 2) / counts.sum()  # the share of rows below each, with half of its own
        if ordered:
            bins = int(np.clip(1.3 * counts.sum() ** (1 / 3), 8, _MOST_BINS))
            alone = (counts * bins >= counts.sum()) | (len(values) <= bins)
            starts = (np.diff((self.ranks * bins).astype(int)) > 0) | alone[1:] | alone[:-1]
            self.of_value = np.concatenate([[0], starts.cumsum()])
        else:
            self.of_value = np.argsort(np.argsort(-counts, kind="stable"))
        self.missing = int(self.of_value.max()) + 1
        self.count = self.missing + 1

    def cells(self, coded: np.ndarray) -> np.ndarray:
        return coded[:, self.position]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's level. A category that the fitted rows lack counts as missing."""
        places = np.searchsorted(self.values, cells).clip(max=len(self.values) - 1)
        seen = ~np.isnan(cells) if self.ordered else self.values[places] == cells
        return np.where(seen, self.of_value[places], self.missing)

    def scores(self, cells: np.ndarray) -> np.ndarray:
        """Numbers as normal scores of their ranks, which no wild value can stretch. Anything else is 0."""
        return np.nan_to_num(ndtri(np.interp(cells, self.values, self.ranks))) if self.ordered else np.zeros(len(cells))

    def comparable(self, coded: np.ndarray) -> np.ndarray:
        """Its cells as numbers that do not depend on what the categories are called."""
        cells = self.cells(coded)
        return cells if self.ordered else self(cells).astype(np.float64)


def find_levels(columns: dict[int, Column], coded: np.ndarray) -> list[Levels]:
    """The levels of `columns`, which are by position, in order of name. Whole numbers may turn out to be codes."""
    levels = [Levels(column.name, place, column.kind != "category", coded) for place, column in columns.items()]
    levels.sort(key=lambda each: each.name)
    summaries = {each: _summaries(each, each.cells(coded)) for each in levels}
    for index, own in enumerate(levels):
        cells, others = own.cells(coded), (part for each in summaries if each is not own for part in summaries[each])
        if _may_be_codes(columns[own.position], own.values, cells) and roughness(cells, list(others)) > _ROUGH:
            levels[index] = Levels(own.name, own.position, False, coded)
    return levels


def _may_be_codes(column: Column, values: np.ndarray, cells: np.ndarray) -> bool:
    if column.kind != "number" or not 4 < len(values) <= _MOST_CODES or (values % 1).any():
        return False
    # People round an amount, such as their hours, to a multiple of five. That makes it rough, yet it has an order.
    heaped = (cells % 5 == 0).mean() > 0.7 and (values % 5 == 0).mean() < 0.4
    return not (heaped or names_a_measurement(column.name))


def _summaries(levels: Levels, cells: np.ndarray) -> list[np.ndarray]:
    """A column as a few standardised numbers [rows]."""
    found = levels(cells)
    parts = [levels.scores(cells)] if levels.ordered else [found == level for level in range(min(levels.missing, 3))]
    return [(part - part.mean()) / part.std() for part in parts if part.std() > 0]


def roughness(cells: np.ndarray, others: list[np.ndarray]) -> float:
    """How little the rows at one value resemble those at the next, in the `others` columns, beyond chance.

    People of 40 are between those of 39 and 41 in most respects. Occupation 40 is not between 39 and 41.
    """
    codes = pd.factorize(cells, sort=True)[0] + 1  # 0 is missing
    counts = np.bincount(codes)[1:]
    common = counts >= _ROWS_A_CODE
    if common.sum() < 4 or not others:
        return 0.0
    counts = counts[common]
    means = np.array([np.bincount(codes, other)[1:][common] for other in others]) / counts
    means = means[means**2 @ counts < 0.9 * counts.sum()]  # a copy of the column says nothing about its order
    bends = means[:, 1:-1] - (means[:, :-2] + means[:, 2:]) / 2
    chance = 1 / counts[1:-1] + (1 / counts[:-2] + 1 / counts[2:]) / 4
    excess = bends**2 / chance - 1
    if excess.sum() <= 6 * np.sqrt(2 * excess.size):
        return 0.0
    bent = excess.sum() / (1 / chance).sum() / 1.5
    spread = (means**2 * counts - 1).sum() / counts.sum()
    return float(bent / max(spread, bent))


def random_order(levels: list[Levels], coded: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """A shuffle of the rows that depends on their content alone. `levels` must be in the order of their names."""
    keys = [each.comparable(coded) for each in levels]
    return stream(0, "proxy rows").permutation(np.lexsort(keys if labels is None else [labels, *keys]))
