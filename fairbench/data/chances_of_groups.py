"""Reading `--probabilities`: each row's chance of being in each group of an attribute."""

from itertools import compress

import numpy as np

from fairbench.data.columns import find_category
from fairbench.data.description import Description
from fairbench.data.grouping import Grouping
from fairbench.data.one_hot import OneHot
from fairbench.data.reading import Table
from fairbench.errors import InputError

_ROUNDING = 0.005  # of each chance, if it was saved with two decimals
_MOST_CODES = 5  # a few numbers above 1, such as 99 for a missing chance, do not make percentages


def estimated_groups(
    attribute: str, description: Description, table: Table, positions: np.ndarray, weights: np.ndarray | None
) -> Grouping:
    """Those that the rows at `positions` may be in. A row's chances add up to 1; or to 0, if it has none or no weight.

    A lone column is set against the rest.
    """
    columns, flag = description.probabilities[attribute], f"--probabilities {attribute}"
    table.require(columns)
    frame = table.frame[list(columns)].iloc[positions]
    for name in frame.select_dtypes(exclude="number"):
        raise InputError(f"{flag}: column {name!r} does not hold numbers.")
    chances = frame.to_numpy(np.float64, copy=True)
    known = ~np.isnan(chances).all(axis=1)
    if len(columns) == 1:
        is_percent = len(np.unique(chances[chances > 1])) > _MOST_CODES
        chances = np.hstack([chances, (100 if is_percent else 1) - chances])
    totals = np.nansum(chances, axis=1)
    whole = 100 if known.any() and np.median(totals[known]) > 50 else 1  # percentages
    faulty = (np.abs(totals / whole - 1) > _ROUNDING * len(columns) + 1e-9) | (chances < 0).any(axis=1)
    for row in np.flatnonzero(known & faulty)[:1]:
        raise InputError(
            f"{flag}: {(known & faulty).sum():,} rows do not hold chances from 0 to 1 that add up to 1. Row "
            f"{table.origins[positions[row]] + 1:,} has {', '.join(f'{each:g}' for each in frame.iloc[row])}. "
            "Name a column for every group, with one for all others if need be."
        )
    names = tuple(OneHot(attribute, columns).values[: chances.shape[1]])
    if (reference := description.reference.get(attribute)) is not None:
        reference = names[find_category(reference, names, f"--reference group of {attribute!r}")]
    weighed = weights is None or weights > 0
    chances = np.nan_to_num(chances / np.where(known & weighed, totals, np.nan)[:, None])
    occurs = chances.any(axis=0)
    chances = chances[:, occurs]
    # Against each group's mean chance, so that a small group is suggested too. The first column is for no group.
    codes = np.c_[np.zeros(len(known)), chances / chances.sum(axis=0)].argmax(axis=1) - 1
    unknown = Grouping(attribute, ("no chances",), np.where(known, -1, 0))
    return Grouping(attribute, tuple(compress(names, occurs)), codes, reference, unknown, chances=chances)
