"""Writing users' rows back out as CSV."""

import gzip
import io
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO

import pandas as pd

from fairbench.errors import InputError
from fairbench.files import replacing
from fairbench.text import printable, spreadsheet_safe

_OTHER_FORMATS = {".arff", ".bz2", ".json", ".parquet", ".tsv", ".xls", ".xlsx", ".xz", ".zip", ".zst"}


def write_csv(chunks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Stream `chunks`, which share their columns, to `path` or to stdout. No cell can run as a formula."""
    if path is None:
        _write(chunks, sys.stdout)
        return
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"Cannot write {path}: rows are written as CSV. End the name in .csv or .csv.gz.")
    with replacing(path) as stream:
        packed = gzip.GzipFile("", "wb", 4, stream, mtime=0) if path.suffix.lower() == ".gz" else None
        text = io.TextIOWrapper(packed or stream, encoding="utf-8", newline="")
        _write(chunks, text)
        text.detach()
        if packed:
            packed.close()


def free_name(name: str, taken: Collection[str]) -> str:
    """`name`, or if a column has it already, the first of name_2, name_3, … that none has."""
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def _write(chunks: Iterable[pd.DataFrame], stream: IO[str]) -> None:
    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return spreadsheet_safe(printable(cell) if terminal else cell)

    terminal = stream.isatty()
    for index, chunk in enumerate(chunks):
        safe = chunk.copy(deep=False)
        for name, cells in chunk.items():
            if cells.dtype.kind == "O" and (
                changes := {c: inert(c) for c in cells.dropna().unique() if inert(c) is not c and inert(c) != c}
            ):
                safe[name] = cells.astype(object).map(lambda cell, changes=changes: changes.get(cell, cell))
        safe.columns = pd.Index([inert(name) for name in chunk.columns])
        safe.to_csv(stream, header=index == 0, index=False, lineterminator="\n")
