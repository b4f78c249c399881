"""How large a table may be. Each limit is checked before the memory that it guards is taken."""

import io
from collections.abc import Iterator
from typing import IO

from fairbench.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 20_000_000  # a workbook's cells pass through Python objects, which cost far more
_REMEDY = "Save a sample of the rows, or fewer columns."


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"The data takes more than {MAX_BYTES >> 20} MiB unpacked, which is the limit. {_REMEDY}")


def blocks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    """A stream of unknown length in pieces, up to the limit."""
    size = 0
    while block := stream.read(2**22):
        size += len(block)
        check_bytes(size)
        yield block


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns or more, and the limit is {MAX_COLUMNS:,}. Save fewer.")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The table has {rows:,} rows of {columns:,} columns, and the limit is {MAX_CELLS:,} cells. {_REMEDY}"
        )


def check_sheet(rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet spans at least {rows:,} rows of {columns:,} columns, and the limit is {MAX_SHEET_CELLS:,} cells. "
            "Delete any stray cells far from the table, or save it as CSV."
        )
