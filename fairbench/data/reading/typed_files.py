"""Files that store each column's type: Parquet, and those of Stata, SAS and SPSS. Each is measured first."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.context import MAX_BYTES, ReadContext, check_bytes, check_shape
from fairbench.data.reading.header import numbered

STATISTICS = {"Stata": "dta", "SAS": "sas7bdat", "SAS transport": "xport", "SPSS": "sav", "SPSS portable": "por"}
_RUN_ROWS = 2**20
_FEW_ROWS = 2**13  # in a batch that may hold long text


def read_parquet(content: bytes, context: ReadContext) -> pd.DataFrame:
    source = pa.BufferReader(content)
    _check_parquet_size(source)
    return _as_frame(_open(source, context).read())


def row_groups(path: Path) -> list[list[int]]:
    """A Parquet file's row groups, in runs of about a million rows."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)
    check_shape(0, metadata.num_columns)
    runs: dict[int, list[int]] = {0: []}
    start = 0
    for group in range(metadata.num_row_groups):
        runs.setdefault(start // _RUN_ROWS, []).append(group)
        start += metadata.row_group(group).num_rows
    return list(runs.values())


def parquet_batches(
    path: Path, groups: list[int], context: ReadContext, rows: np.ndarray | None
) -> Iterator[pd.DataFrame]:
    """Of some row `groups`: the columns that `context` needs, in batches; or every column of some `rows`."""
    file = _open(path, context)
    context.layout["format"] = "Parquet"
    written = _as_frame(file.schema_arrow.empty_table())
    nothing = numbered(written, context)
    context.names = list(nothing)
    if rows is not None:
        start, taken = 0, []
        for batch in file.iter_batches(_FEW_ROWS, groups):
            taken.append(batch.take(rows[(start <= rows) & (rows < start + len(batch))] - start))
            start += len(batch)
            if start > rows[-1]:
                break
        yield numbered(_as_frame(pa.Table.from_batches(taken)), context)
        return
    yield nothing
    texts, deltas = _text_columns(file.metadata, groups)
    is_tidied = context.names != list(written)
    columns = None if is_tidied else context.needed_among(written, *context.inputs)
    file = _open(path, context, read_dictionary=list(texts - deltas))
    left = sum(file.metadata.row_group(group).num_rows for group in groups)
    for batch in file.iter_batches(_FEW_ROWS if deltas & {*(columns or deltas)} else _RUN_ROWS, groups, columns):
        left -= len(batch)
        yield numbered(_as_frame(batch), context)
    if left:
        raise OSError("it does not hold the rows that it states")


def _open(source: Path | pa.BufferReader, context: ReadContext, **options: Any) -> Any:
    import pyarrow.parquet as pq

    # Nanoseconds since 1970 overflow in 2262, and edition 1 took what they wrap round to.
    options["coerce_int96_timestamp_unit"] = "us" if context.edition > 1 else "ns"
    return pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True, **options)


def _as_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    table.validate(full=True)
    # pandas saves an index that has no name as a column; it is not the user's data.
    table = table.drop_columns([name for name in table.column_names if re.fullmatch(r"__index_level_\d+__", name)])
    # Arrow restores categories of text, but not of whole numbers.
    saved = (table.schema.pandas_metadata or {}).get("columns", ())
    coded = {column["field_name"] for column in saved if column["pandas_type"] == "categorical"}
    columns = [_series(column, name in coded) for name, column in zip(table.column_names, table.columns, strict=True)]
    return pd.DataFrame(dict(enumerate(columns)), range(len(table))).set_axis(table.column_names, axis=1)


def _series(column: pa.ChunkedArray, coded: bool) -> pd.Series:
    if coded and pa.types.is_integer(column.type):
        return pd.Series(pd.Categorical(_series(column, False), np.unique(column.drop_null())))
    # As floats, long identifiers with gaps would lose digits.
    nullable = pa.types.is_signed_integer(column.type) and column.null_count
    return column.to_pandas(types_mapper=(lambda _: pd.Int64Dtype()) if nullable else None)


def _check_parquet_size(source: pa.BufferReader) -> None:
    """Repeated values take almost no room in the file, so count them at the size that they will have."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(source)
    rows, groups = metadata.num_rows, range(metadata.num_row_groups)
    check_shape(0, metadata.num_columns)
    chunks = _chunks(metadata, groups)
    size = sum(chunk.num_values * max(8, leaf.length) for chunk, leaf in chunks)
    check_bytes(max(size, sum(chunk.total_uncompressed_size for chunk, _ in chunks)), rows)
    texts, deltas = _text_columns(metadata, groups)
    file = pq.ParquetFile(source, read_dictionary=list(texts - deltas))
    for batch in file.iter_batches(1024 if deltas else _RUN_ROWS, columns=list(texts)) if texts else ():
        size += sum(map(_unpacked_bytes, batch.columns))
        check_bytes(size, rows)


def _chunks(metadata: Any, groups: Iterable[int]) -> list[tuple[Any, Any]]:
    """Each column of each of some row `groups`, with its type."""
    found = map(metadata.row_group, groups)
    return [(group.column(place), leaf) for group in found for place, leaf in enumerate(metadata.schema)]


def _text_columns(metadata: Any, groups: Iterable[int]) -> tuple[set[str], set[str]]:
    """The columns of text, and those that have no dictionary."""
    texts = [(chunk, leaf.path) for chunk, leaf in _chunks(metadata, groups) if leaf.physical_type == "BYTE_ARRAY"]
    return {name for _, name in texts}, {name for chunk, name in texts if "DELTA" in "".join(chunk.encodings)}


def _unpacked_bytes(array: pa.Array) -> int:
    if not pa.types.is_dictionary(array.type):
        return array.nbytes
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def read_statistics(content: bytes, context: ReadContext) -> pd.DataFrame:
    """Codes become their value labels, and the file's own missing values are missing."""
    import pyreadstat

    encoding = context.options.text_encoding
    context.layout["text encoding"] = encoding or "the file's own"
    reader = getattr(pyreadstat, f"read_{STATISTICS[context.layout['format']]}")
    read = partial(reader, encoding=encoding) if encoding else reader
    metadata = read(io.BytesIO(content), metadataonly=True)[1]
    row_bytes = sum(max(8, width) for width in metadata.variable_storage_width.values())
    rows = metadata.number_rows or 0  # some formats do not state their rows, but those are not compressed either
    check_shape(rows, metadata.number_columns)
    check_bytes(rows * row_bytes, rows)
    frame, metadata = read(io.BytesIO(content), row_limit=MAX_BYTES // row_bytes + 1)
    check_bytes(len(frame) * row_bytes)
    return pyreadstat.set_value_labels(frame, metadata)
