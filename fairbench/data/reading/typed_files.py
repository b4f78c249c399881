"""Files that store each column's type: Parquet, and those of Stata, SAS and SPSS. Each is measured first."""

import io
import re
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.context import MAX_BYTES, ReadContext, check_bytes, check_shape

STATISTICS = {"Stata": "dta", "SAS": "sas7bdat", "SAS transport": "xport", "SPSS": "sav", "SPSS portable": "por"}


def read_parquet(content: bytes, context: ReadContext) -> pd.DataFrame:
    import pyarrow.parquet as pq

    source = pa.BufferReader(content)
    _check_parquet_size(source)
    # Nanoseconds since 1970 overflow in 2262, and edition 1 took what they wrap round to.
    unit = "us" if context.edition > 1 else "ns"
    table = pq.ParquetFile(source, coerce_int96_timestamp_unit=unit).read()
    table.validate(full=True)
    # pandas saves an index that has no name as a column; it is not the user's data.
    table = table.drop_columns([name for name in table.column_names if re.fullmatch(r"__index_level_\d+__", name)])
    # Arrow restores categories of text, but not of whole numbers.
    saved = (table.schema.pandas_metadata or {}).get("columns", ())
    coded = {column["field_name"] for column in saved if column["pandas_type"] == "categorical"}
    columns = [_series(column, name in coded) for name, column in zip(table.column_names, table.columns, strict=True)]
    return pd.DataFrame(dict(enumerate(columns))).set_axis(table.column_names, axis=1)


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
    check_shape(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [(group.column(place), leaf) for group in groups for place, leaf in enumerate(metadata.schema)]
    check_bytes(sum(chunk.total_uncompressed_size for chunk, _ in chunks))
    size = sum(chunk.num_values * max(8, leaf.length) for chunk, leaf in chunks)
    check_bytes(size)
    texts = {leaf.path for _, leaf in chunks if leaf.physical_type == "BYTE_ARRAY"}
    deltas = {leaf.path for chunk, leaf in chunks if "DELTA" in "".join(chunk.encodings)}  # these have no dictionary
    file = pq.ParquetFile(source, read_dictionary=list(texts - deltas))
    for batch in file.iter_batches(1024 if texts & deltas else 2**20, columns=list(texts)) if texts else ():
        size += sum(map(_unpacked_bytes, batch.columns))
        check_bytes(size)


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
    check_bytes(rows * row_bytes)
    frame, metadata = read(io.BytesIO(content), row_limit=MAX_BYTES // row_bytes + 1)
    check_bytes(len(frame) * row_bytes)
    return pyreadstat.set_value_labels(frame, metadata)
