"""Writing users' rows back out as CSV."""

import csv
import gzip
import sys
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import pandas as pd

from fairbench.errors import InputError
from fairbench.files import replacing
from fairbench.text import printable, spreadsheet_safe

_OTHER_FORMATS = {".arff", ".bz2", ".json", ".parquet", ".tsv", ".xls", ".xlsx", ".xz", ".zip", ".zst"}


def write_csv(chunks: Iterable[pd.DataFrame], path: Path | None) -> int:
    """Stream `chunks`, which share their columns, to `path` or to stdout, and count the rows.

    No cell can run as a formula.
    """
    if path is None:
        return _write(chunks, sys.stdout)
    check_csv_name(path)
    with replacing(path) as stream:
        is_packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 4, stream, mtime=0) if is_packed else nullcontext(stream) as target:
            return _write(chunks, target)


def check_csv_name(path: Path | None) -> None:
    if path and path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"Cannot write {path}: rows are written as CSV. End the name in .csv or .csv.gz.")


def free_name(name: str, taken: Collection[str]) -> str:
    """`name`, or if a column has it already, the first of name_2, name_3, … that none has."""
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def _write(chunks: Iterable[pd.DataFrame], stream: IO[Any] | gzip.GzipFile) -> int:
    def inert(text: str) -> str:
        return spreadsheet_safe(printable(text) if terminal else text)

    terminal, rows = stream.isatty(), 0
    for index, chunk in enumerate(chunks):
        safe, names = chunk.copy(deep=False), [inert(str(name)) for name in chunk.columns]
        written = list(names)
        for name, cells in chunk.items():
            if cells.dtype.kind in "OU":
                text = cells if cells.dtype == "str" else cells.astype(object).map(str, na_action="ignore")
                changes = {cell: inert(cell) for cell in text.dropna().unique()}
                written += changes.values()
                safe[name] = text if list(changes) == list(changes.values()) else text.map(changes)
        # Left to itself, the csv module does not quote a carriage return, which a spreadsheet takes for a new row.
        whole = "".join(written)
        quoting = csv.QUOTE_MINIMAL if whole == printable(whole) else csv.QUOTE_NONNUMERIC
        safe.to_csv(stream, header=index == 0 and names, index=False, lineterminator="\n", quoting=quoting)
        rows += len(chunk)
    return rows
