"""How large a table may be. Each limit is checked before the memory that it guards is taken."""

from fairbench.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 20_000_000  # a workbook's cells pass through Python objects, which cost far more


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(
            f"The data takes more than {MAX_BYTES // 2**20:,} MiB after decompression, which is the limit. "
            "Save a sample of the rows, or fewer columns."
        )


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Save only the columns you need."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The table has {rows:,} rows of {columns:,} columns, and the limit is {MAX_CELLS:,} cells. "
            "Save a sample of the rows, or fewer columns."
        )
