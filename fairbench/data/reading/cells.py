"""A column as its distinct values, so that typing costs by the value and not by the row."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.report import quote
from fairbench.data.spelling import as_text

PADDING = " \t\r\n\v\f\x00\x1a\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Cells:
    name: str
    values: pa.Array  # trimmed strings, in order of first appearance
    native: np.ndarray  # for each value: the source stored a number or a date, so its spelling is ours
    codes: np.ndarray  # for each row: an index into `values`, or -1 for missing
    rows: np.ndarray  # for each row: its number in the source

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def without(self, missing: np.ndarray) -> Self:
        """The same column with the values marked in `missing` gone."""
        if not missing.any():
            return self
        renumbered = np.append(np.where(missing, -1, np.cumsum(~missing) - 1), -1)
        kept = ~missing
        return replace(self, values=self.values.filter(kept), native=self.native[kept], codes=renumbered[self.codes])

    def spread(self, results: np.ndarray, missing: Any) -> np.ndarray:
        """One result a row, from one a value."""
        return np.append(results, missing)[self.codes]

    def first(self, marked: np.ndarray) -> str:
        """The start of a message about the first cell whose value is marked."""
        row = int(np.argmax(self.spread(marked, False)))
        return f"Row {self.rows[row]}, column {quote(self.name)}: {quote(self.values[self.codes[row]].as_py())}"


def distinct_cells(name: str, column: pd.Series, rows: np.ndarray) -> Cells:
    if isinstance(column.dtype, pd.StringDtype):
        codes, distinct = pd.factorize(column)
        values, native = strings(distinct), np.zeros(len(distinct), bool)
    else:
        # Hashing the cells themselves would merge True with 1, and fail on a list.
        present = column.notna().to_numpy()
        objects = column.astype(object).to_numpy()[present]
        texts, spellings = pd.factorize(np.array([spell(cell) for cell in objects], object))
        stored = np.array([not isinstance(cell, str | bytes) for cell in objects], bool)
        codes = np.full(len(column), -1)
        codes[present], pairs = pd.factorize(2 * texts + stored)
        values, native = strings(spellings[pairs // 2]), pairs % 2 == 1
    values = pc.utf8_trim(values, PADDING)
    return Cells(name, values, native, codes, rows).without(mask(pc.equal(values, "")))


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


def strings(values: Any) -> pa.Array:
    array = pa.array(values, pa.large_string(), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def mask(flags: pa.Array) -> np.ndarray:
    return np.array(flags.fill_null(False), bool)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    """Which values are wholly `pattern`, in RE2's syntax."""
    return mask(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def among(values: pa.Array, words: frozenset[str]) -> np.ndarray:
    return mask(pc.is_in(values, pa.array(words, values.type)))


def beyond_ascii(values: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """`values` with `change` applied to those that are not ASCII, which are usually few."""
    foreign = ~mask(pc.string_is_ascii(values))
    if not foreign.any():
        return values
    changed = pa.array([change(value) for value in values.filter(foreign).to_pylist()], values.type)
    return pc.replace_with_mask(values, pa.array(foreign), changed)
