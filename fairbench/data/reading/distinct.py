"""A column as its distinct values, so that typing costs by the value and not by the row.

Some values, such as 1,234 and 01/02/2024, read differently under two conventions. `Parsed` holds both readings until
the column, a flag or the other columns settle it.
"""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.context import ReadContext, quote
from fairbench.errors import InputError
from fairbench.spelling import as_text

PADDING = " \t\r\n\v\f\x00\x1a\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Cells:
    """`values` and `native` are indexed by code. A row whose code is not there is missing."""

    name: str
    context: ReadContext
    values: pd.Series  # trimmed text, in order of first appearance
    native: pd.Series  # the source stored a number or a date, so the spelling is ours
    codes: pd.Series  # by each row's number in the source

    @classmethod
    def of(cls, column: pd.Series, context: ReadContext) -> Self:
        if is_mixed(column):
            codes, distinct = np.arange(len(column)), column.reset_index(drop=True).dropna()
        else:
            codes, found = pd.factorize(column)
            distinct = pd.Series(found, dtype=found.dtype)
        native = pd.Series(False, distinct.index)
        if distinct.dtype != "str":
            distinct = distinct.astype(object)
            native = distinct.map(lambda cell: not isinstance(cell, str | bytes)).astype(bool)
        cells = cls(str(column.name), context, trimmed(distinct), native, pd.Series(codes, column.index))
        return cells.without(cells.values == "")

    @property
    def counts(self) -> pd.Series:
        return pd.Series(
            np.bincount(self.codes + 1, self.context.counts)[self.values.index + 1], self.values.index, int
        )

    def without(self, missing: pd.Series) -> Self:
        return replace(self, values=self.values[~missing], native=self.native[~missing]) if missing.any() else self

    def spread(self, results: pd.Series) -> pd.Series:
        """One result a row, from one a value."""
        return results.reindex(self.codes.to_numpy()).reset_index(drop=True)

    def tell(self, finding: str) -> None:
        """Give a notice whose subject is this column."""
        self.context.tell(f"Column {quote(self.name)} {finding}")

    def first(self, marked: pd.Series) -> str:
        """The start of a message about the first cell whose value is marked."""
        code = marked.idxmax()
        return f"Row {(self.codes == code).idxmax()}, column {quote(self.name)}: {quote(self.values[code])}"


def is_mixed(column: pd.Series) -> bool:
    """Whether hashing its cells might merge True with 1, or fail on a list."""
    return pd.api.types.infer_dtype(column).startswith(("mixed", "unknown"))


def trimmed(cells: pd.Series) -> pd.Series:
    """Each cell as text with no padding. An absent one is empty."""
    text = cells if cells.dtype == "str" else pd.Series([spell(cell) for cell in cells], cells.index, "str")
    return (text.fillna("") if text.hasnans else text).str.strip(PADDING)


def as_written(rows: pd.DataFrame) -> pd.DataFrame:
    """`trimmed` for every cell of a few rows."""
    cells = [[spell(cell).strip(PADDING) for cell in row] for row in rows.to_numpy(object, na_value=None)]
    return pd.DataFrame(cells, rows.index, rows.columns, object)


def matches(values: pd.Series, pattern: str) -> pd.Series:
    """Which values are wholly `pattern`. Arrow is called directly, since pandas parses a pattern anew on each use."""
    found = pc.match_substring_regex(pa.array(values.array), f"^(?:{pattern})$")
    return pd.Series(found.to_numpy(zero_copy_only=False), values.index)


def parts(values: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of the values that are wholly `pattern`. A group that took no part is empty."""
    found = pc.extract_regex(pa.array(values.array), f"^(?:{pattern})$")
    # `Table.from_struct_array` fails on no rows before pyarrow 26.
    table = pa.table(found.drop_null().flatten(), names=[field.name for field in found.type])
    return table.to_pandas().set_axis(values.index[np.array(found.is_valid())])


def translated(values: pd.Series, table: Mapping[int, int | str]) -> pd.Series:
    """`str.translate`, which is slow, on the few values that are not ASCII."""
    foreign = ~values.str.isascii()
    return values.mask(foreign, values[foreign].str.translate(table)) if foreign.any() else values


def spell(cell: object) -> str:
    """Any cell as text."""
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if cell is None:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, Decimal) and cell.is_finite():
        return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", f"{cell:f}")
    if isinstance(cell, float) and abs(cell) >= 1e15:
        return repr(float(cell))
    return as_text(cell)


class Parsed:
    """A column's values under each convention: `readings` is [values, conventions], empty where one does not fit."""

    noun: str
    option: str  # the field of ReadOptions that names a convention
    title: str
    style: str  # the format of a value in a message
    convention: str | None = None  # `settle` sets it, if it matters

    def __init__(self, cells: Cells, readings: pd.DataFrame) -> None:
        self.cells, self.readings = cells, readings
        self.valid = readings.notna().any(axis=1)
        self.fitting = [name for name, reading in readings.items() if not reading.hasnans]  # these read every value
        self.shown = cells.context.shown.setdefault(self.option, set())  # shared by all columns of this kind

    def assume(self, doubtful: pd.Series) -> str | None:
        """The convention for `doubtful` values, given those that the other columns show."""
        return next((each for each in self.fitting if self.shown == {each}), None)

    def settle(self) -> pd.Series:
        """The values under one convention. The column decides, then the flag, then other columns."""
        cells, readings = self.cells, self.readings
        given, flag = getattr(cells.context.options, self.option), "--" + self.option.replace("_", "-")
        fitting = [given] if given in self.fitting else self.fitting
        if len(fitting) == 1:
            self.convention = fitting[0]
            if given and given not in fitting:
                cells.tell(f"can only be read with {flag} {self.convention}, so it was.")
            return readings[self.convention]
        if not fitting:
            cells.tell(f"has more than one {self.title}; each value was read by its own.")
        one, other = fitting[:2] or readings.columns[:2]
        values = readings[one].fillna(readings[other])
        doubtful = readings[other].notna() & (values != readings[other])
        if not doubtful.any():
            return values
        self.convention = given or (self.assume(doubtful) if fitting else None)
        if self.convention is None:
            first, second = readings.loc[doubtful.idxmax(), [one, other]]
            raise InputError(
                f"{cells.first(doubtful)} could be {first:{self.style}} or {second:{self.style}}. "
                f"Pass {flag} {one} for the first or {flag} {other} for the second."
            )
        return readings[self.convention].fillna(values)
