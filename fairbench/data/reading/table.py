"""A table, read and typed, from a file or from a DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairbench.data.reading.arff import is_arff, read_arff
from fairbench.data.reading.column_types import type_columns
from fairbench.data.reading.context import EDITION, Kind, ReadContext, check_shape
from fairbench.data.reading.delimited import read_delimited
from fairbench.data.reading.header import name_columns
from fairbench.data.reading.typed_files import STATISTICS, read_parquet, read_statistics
from fairbench.data.reading.unpacking import damage_reported, to_utf8, unpack
from fairbench.errors import InputError
from fairbench.options import ReadOptions
from fairbench.spelling import fold

_DETECT = ReadOptions()
_TYPED = ("DataFrame", "Parquet", *STATISTICS)
_BINARY_SUFFIXES = {".xlsx", ".xls", ".parquet", ".dta", ".sav", ".zip", ".gz", ".bz2", ".xz", ".zst"}


@dataclass(frozen=True)
class Table:
    """A table's typed values, its cells as they were, and how one became the other."""

    frame: pd.DataFrame  # each column is int64, float64, naive datetime64 or str
    raw: pd.DataFrame  # the same shape and names
    notices: tuple[str, ...]
    layout: dict[str, str]
    options: ReadOptions  # as given, plus what was detected
    faults: dict[str, str]  # by column: why it is text, where that was a last resort
    origins: np.ndarray  # [rows]: each one's position in the user's table, whose rows --counts repeats
    from_index: tuple[str, ...] = ()  # the columns that were levels of a DataFrame's index
    excused: frozenset[str] = frozenset()  # the folded names of the columns whose missing cells --missing names

    @property
    def has_types(self) -> bool:
        """Whether the source stores each column's type, which `raw` then keeps."""
        return self.layout["format"] in _TYPED

    def require(self, names: Iterable[str]) -> None:
        """Stop at the first of these columns that has a fault."""
        for name in filter(self.faults.__contains__, names):
            raise InputError(self.faults[name])


def read_table(
    origin: Path | pd.DataFrame,
    options: ReadOptions = _DETECT,
    *,
    expected: Sequence[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    needs_all: bool = True,
    edition: int = EDITION,
) -> Table:
    """Read a file, or type a DataFrame alike: `read_table(path, expected=["sex", "hired"], kinds={"zip": "text"})`.

    `expected` names the columns that the job uses, which shows the sheet and the header row. `kinds` forces columns'
    types. Both ignore case and padding, and names that the table lacks. Without `needs_all`, a fault in any other
    column goes to `Table.faults`. `edition` selects the rules that a stored model was trained under.
    A level of a DataFrame's index is a column only if the job names it.
    """
    kinds = dict(kinds or {})
    context = ReadContext(options, set(map(fold, [*expected, *kinds])), kinds, needs_all, edition)
    if isinstance(origin, pd.DataFrame):
        context.layout["format"] = "DataFrame"
        absent = context.expected - set(map(fold, origin.columns))
        levels = [name for name in origin.index.names if name is not None and fold(name) in absent]
        table = _typed(_numbered(origin.reset_index(levels) if levels else origin, context), context)
        return replace(table, from_index=tuple(table.raw.columns[: len(levels)]))
    try:
        table = _typed(_read_cells(origin, context), context)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error.__cause__
    except MemoryError:
        raise InputError(f"{origin}: The table does not fit in memory. Save a sample of the rows.") from None
    return replace(table, faults={name: f"{origin}: {fault}" for name, fault in table.faults.items()})


def _read_cells(path: Path, context: ReadContext) -> pd.DataFrame:
    """The table's cells under their names. The index has each row's number, for messages."""
    content, found = unpack(path, context)
    if found in _TYPED:
        read = read_parquet if found == "Parquet" else read_statistics
        with damage_reported(f"{found} file"):
            return _numbered(read(content, context), context)
    if found != "text":
        from fairbench.data.reading.workbook import read_workbook

        return read_workbook(content, context)
    content = to_utf8(content, context)
    cells = read_arff(content, context) if is_arff(content) else read_delimited(content, context)
    # Many programs export text under a workbook's extension, but one column of it is more likely an error page.
    if cells.shape[1] == 1 and path.suffix.lower() in _BINARY_SUFFIXES and "compression" not in context.layout:
        raise InputError(f"This is not a {path.suffix} file, or it is damaged. Get a fresh copy.")
    return cells


def _numbered(frame: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    if frame.empty:
        raise InputError(f"The table is empty: it has no {'rows' if len(frame.columns) else 'columns'}.")
    check_shape(*frame.shape)
    numbered = frame.set_axis(range(1, len(frame) + 1)).set_axis(range(frame.shape[1]), axis=1)
    return name_columns(numbered, list(frame.columns), context)


def _typed(cells: pd.DataFrame, context: ReadContext) -> Table:
    frame = type_columns(cells, context)
    options = context.options.replaced(**context.detected | context.options.given())
    raw, origins = cells.reset_index(drop=True), np.arange(len(frame))
    return Table(frame, raw, tuple(context.notices), context.layout, options, context.faults, origins)
