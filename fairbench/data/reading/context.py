"""The terms of a reading: what the caller asks, how large a table may be, and what the user is told."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np
import pandas as pd

from fairbench.errors import InputError, TooLarge
from fairbench.options import ReadOptions
from fairbench.spelling import fold

Kind = Literal["number", "text", "date"]

# A model finds its test rows by a digest of its table, so it must go on reading that table as it did in training.
# A correction that changes what a readable file gives therefore needs a new edition. Release 0.N.0 is edition N.
EDITION = 3

# Each limit is checked before the memory that it guards is taken.
MAX_BYTES = 512 * 2**20
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 20_000_000  # a workbook's cells pass through Python objects, which cost far more
_REMEDY = (
    "Save a sample of the rows, or fewer columns. Only evaluate, without --baseline or --amounts, reads larger tables "
    "of CSV or Parquet."
)


@dataclass
class ReadContext:
    """One reading of one table. `read_table` explains the first eight fields; the steps fill in the others."""

    options: ReadOptions
    expected: set[str]  # folded
    kinds: dict[str, Kind]
    needs_all: bool
    edition: int
    needed: Sequence[str] = ()
    answer: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    inputs: Sequence[str] = ()
    names: list[str] = field(default_factory=list)  # of all the columns
    counts: np.ndarray | None = None  # [rows]: how many of the source's rows each stands for
    notices: list[str] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)
    detected: dict[str, str | int | None] = field(default_factory=dict)  # values for the fields of ReadOptions
    shown: dict[str, set[str]] = field(default_factory=dict)  # by option: conventions that a column leaves no doubt of
    faults: dict[str, str] = field(default_factory=dict)

    def fresh(self) -> "ReadContext":
        """The same terms, for one part of the table."""
        return replace(self, names=[], notices=[], layout=dict(self.layout), detected=dict(self.detected), faults={})

    def needed_among(self, columns: Iterable[str], *more: str) -> list[str]:
        patterns = [fold(name).replace("[", "[[]") for name in (*self.needed, *more)]
        return [name for name in columns if any(fnmatchcase(fold(name), each) for each in patterns)]

    def tell(self, notice: str) -> None:
        self.notices.append(notice)

    def fault(self, name: str, message: str) -> None:
        """Stop, unless the job can do without this column."""
        if self.needs_all or fold(name) in self.expected:
            raise InputError(message)
        self.faults[name] = message


def quote(value: object) -> str:
    """A cell or a name, short enough for a message and with its control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "…")


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few of the distinct `values`, quoted."""
    items = list(dict.fromkeys(values))
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + more


def check_bytes(count: int, rows: int = 0) -> None:
    """`rows` are those that take `count` bytes, if that is known."""
    if count > MAX_BYTES:
        fit = f" At most {int(rows * (MAX_BYTES / count)):,} of its rows would fit." if rows else ""
        raise TooLarge(f"The data takes more than {MAX_BYTES >> 20} MiB unpacked, which is the limit.{fit} {_REMEDY}")


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns or more, and the limit is {MAX_COLUMNS:,}. Save fewer.")
    if rows * columns > MAX_CELLS:
        raise TooLarge(
            f"The table has {rows:,} rows or more of {columns:,} columns, and the limit is {MAX_CELLS:,} cells. At "
            f"most {MAX_CELLS // columns:,} of its rows would fit. {_REMEDY}"
        )


def check_sheet(rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet spans at least {rows:,} rows of {columns:,} columns, and the limit is {MAX_SHEET_CELLS:,} cells. "
            "Delete any stray cells far from the table, or save it as CSV."
        )
