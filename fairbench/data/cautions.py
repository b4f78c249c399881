"""Things in a table that make its fairness figures mean less than they seem to.

A warning goes into records and reports, which are passed around, so only a notice may quote a cell.
"""

import re
from collections.abc import Iterator

import numpy as np

from fairbench.data.columns import known
from fairbench.data.counterparts import Counterparts
from fairbench.data.schema import Schema
from fairbench.notes import Note
from fairbench.progress import log
from fairbench.results.names import counted

_WILD_JUMP = 20  # times as far from the median as any ordinary value
_WILD_SPREAD = 3  # times the standard deviation that the column would have without it


def counterpart_warnings(counterparts: Counterparts, coded: np.ndarray) -> Iterator[Note]:
    """Warnings for attributes whose counterparts would be people who cannot exist. `coded` is [rows, columns]."""
    for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
        if family := _one_hot_family(counterparts, coded, position):
            yield Note(
                "one_hot_columns",
                f"Columns {', '.join(map(repr, family))} look like one attribute in one-hot form. Changing them one by "
                "one makes people who cannot exist, so FTA is not that attribute's. Declare them as one, with "
                f"--one-hot NAME={','.join(family)} --sensitive NAME.",
            )
        elif attribute.domain != "choice":
            distinct = np.unique(known(coded[:, position]))
            if len(distinct) > 2 and np.diff(distinct).max() > np.ptp(distinct) * 0.75:
                low, high = map(attribute.show, distinct[[0, -1]])
                log.warning(f"{attribute.name!r} runs from {low} to {high}.")
                yield Note(
                    "empty_range",
                    f"Most of the range of {attribute.name!r} holds no row, and counterparts cover it all. If an end "
                    "means missing, give it to --missing; or state the range in a description.",
                )


def _one_hot_family(counterparts: Counterparts, coded: np.ndarray, position: int) -> list[str]:
    """The two-valued columns that share this one's prefix, as in race_A and race_B, if no row has two of them set."""
    columns = counterparts.schema.columns
    prefix = re.match(r".+?[_=.]", columns[position].name)
    family = [
        index
        for index, column in enumerate(columns)
        if prefix and column.name.startswith(prefix[0]) and column.choices == (0, 1)
    ]
    exclusive = position in family and len(family) > 1 and np.nansum(coded[:, family], axis=1).max() == 1
    return [columns[index].name for index in family] if exclusive else []


def wild_value_warnings(schema: Schema, coded: np.ndarray, positions: np.ndarray) -> list[str]:
    """A warning for each column whose scale a few far cells set. `positions` [rows] are places in the table."""
    warnings = []
    for column, cells in zip(schema.columns, coded.T, strict=True):
        if column.kind != "category" and len(wild := _wild_rows(cells)):
            others = f" (and {len(wild) - 1:,} more like it)" if len(wild) > 1 else ""
            ordinary = np.delete(cells, wild)
            log.warning(
                f"Row {positions[wild[0]] + 1:,} of column {column.name!r} holds {column.show(cells[wild[0]])}"
                f"{others}, where the rest run from {column.show(np.nanmin(ordinary))} to "
                f"{column.show(np.nanmax(ordinary))}."
            )
            warnings.append(
                f"Column {column.name!r} holds {counted(len(wild), 'wild value')}. Once scaled, the rest look alike. "
                "`fairbench inspect` shows where. Correct it, or give it to --missing if it means no value."
            )
    return warnings


def _wild_rows(cells: np.ndarray) -> np.ndarray:
    """The rows, at most one in twenty, that lie beyond a wide empty stretch from all the others."""
    count = len(known(cells))
    if count < 20:
        return np.zeros(0, dtype=np.intp)
    distances = np.abs(cells - np.nanmedian(cells))
    far = np.sort(distances)[count - count // 20 - 1 : count]
    jumps = np.flatnonzero((far[:-1] > 0) & (far[1:] > _WILD_JUMP * far[:-1]))
    ordinary = distances <= (far[jumps[0]] if len(jumps) else np.inf)
    # Comparing mean squares of relative distances cannot overflow, whatever the wild value is.
    squares = (distances / (far[-1] or 1.0)) ** 2
    spreads = np.nanmean(squares) > _WILD_SPREAD**2 * squares[ordinary].mean()
    return np.flatnonzero(spreads & ~ordinary & ~np.isnan(cells))
