"""How each input of someone else's model is made from a table's column.

A model file seldom holds the steps that came before it in training. The usual ones are made again here: a dummy for one
value of a column, a number for each category, and a value that stands for a missing one.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number
from fairbench.data.reading import Table
from fairbench.data.spelling import as_text, fold, truth
from fairbench.errors import InputError
from fairbench.models.outside.cells import codes_of, find_name, letters, native_cells

_MOST_DUMMIES = 1_000  # of one column
_FOR_MISSING = "nan"  # the value in the name of the dummy that `get_dummies(dummy_na=True)` adds


@dataclass(frozen=True)
class Feeder:
    """The input `name`, which is the table's `column` unless one of the other fields says otherwise.

    A dummy is True where the column holds one of `on`. With `codes`, a cell becomes its place in that list. The values
    in `missing` then become NaN.
    """

    name: str
    column: str
    on: tuple[Any, ...] | None = None
    codes: tuple[str, ...] | None = None
    missing: tuple[Any, ...] = ()

    @property
    def is_plain(self) -> bool:
        return self.on is None and self.codes is None and not self.missing

    def made(self, table: pd.DataFrame) -> pd.Series:
        cells = table[self.column]
        if self.on is not None:
            cells = cells.astype(object).fillna(_FOR_MISSING).isin(self.on)
        if self.codes is not None:
            cells = pd.to_numeric(pd.Series(codes_of(cells, self.codes), cells.index), downcast="integer")
        if self.missing:
            cells = cells.astype(np.float64) if cells.dtype.kind == "b" else cells
            cells = cells.mask(cells.isin(self.missing))
        return cells

    def with_codes(self, codes: tuple[str, ...], table: pd.DataFrame) -> Self:
        cells = table[self.column].dropna()
        if len(others := cells[np.isnan(codes_of(cells, codes))]):
            raise InputError(
                f"--codes {self.column} does not list {as_text(others.iloc[0])!r}, which the column holds. List every "
                "value, in the order in which the model numbers them."
            )
        return replace(self, codes=codes)

    def with_missing(self, stated: Sequence[str]) -> Self:
        """`stated` are the user's --model-missing. A text column may spell them, and a numeric one hold them."""
        numbers = [number for number in map(as_number, stated) if number is not None]
        words = [word for word in stated if fold(word) not in ("none", "nan")]
        return replace(self, missing=(*numbers, *words))

    def with_table_missing(self, table: Table, known: Collection[Any]) -> Self:
        """The cells that --missing names are missing for the model too, unless it `known`s them as a category."""
        if self.on is not None or table.options.missing is None:
            return self
        cells = native_cells(table, [self.column], needed=False)[self.column]
        named = cells[table.frame[self.column].isna()].dropna().unique()
        return replace(self, missing=tuple(value for value in named if value not in known))


def find_dummies(names: Sequence[str], table: Table, columns: Sequence[str]) -> dict[str, Feeder]:
    """Those of `names` that are named for one of `columns` and a value of it, as sex_Male is.

    A dummy for a value that no row has is known by its siblings, and is never on.
    """
    found: dict[str, Feeder] = {}
    keys = {name: letters(name) for name in names}
    for column in sorted(columns, key=len, reverse=True):
        start = letters(column)
        candidates = [name for name in names if name not in found and name != column and keys[name].startswith(start)]
        if not candidates or table.raw[column].nunique() > _MOST_DUMMIES:
            continue
        values = [*native_cells(table, [column], needed=False)[column].dropna().unique(), _FOR_MISSING]
        spellings = {f"{column}_{text}": value for value in values for text in _spellings(value)}
        for name in candidates:
            if spelling := find_name(name, list(spellings)):
                found[name] = Feeder(name, column, (spellings[spelling],))
        if any(name in found for name in candidates):
            absent = (name for name in candidates if name not in found and name not in table.raw.columns)
            found |= {name: Feeder(name, column, ()) for name in absent if _starts_with(name, column)}
    return found


def agrees(dummy: Feeder, table: Table) -> bool:
    """Whether the table's own column of that name is this dummy, in every row where it is filled."""
    cells = native_cells(table, [dummy.name, dummy.column], needed=False).dropna(subset=dummy.name)
    return bool(len(cells)) and bool((cells[dummy.name].astype(object).map(truth) == dummy.made(cells)).all())


def _spellings(value: Any) -> set[str]:
    """A number is named as 1 or as 1.0, by the type that its column had in training."""
    number = as_number(value)
    return {str(value), as_text(value), str(value if number is None else float(number))}


def _starts_with(name: str, column: str) -> bool:
    """Whether `name` is `column`, a separator and something more."""
    return any(letters(name[:end]) == letters(column) for end, mark in enumerate(name) if mark in "_=")
