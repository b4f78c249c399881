"""Parquet files, measured before they are unpacked."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairbench.data.reading import limits
from fairbench.errors import InputError, first_line


def read_parquet(content: bytes) -> pd.DataFrame:
    try:
        metadata = pq.read_metadata(pa.BufferReader(content))
        limits.check_shape(metadata.num_rows, metadata.num_columns)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        limits.check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks))
        # Repeated values take almost no room in the file, so count them at the size that they will have.
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        widths = [max(8, leaf.length) for leaf in leaves] * len(groups)
        size = sum(chunk.num_values * width for chunk, width in zip(chunks, widths, strict=True))
        limits.check_bytes(size)
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=texts).read()
        limits.check_bytes(size + sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks))
        # pandas saves an index that has no name as a column; it is not the user's data.
        kept = [
            place for place, name in enumerate(table.column_names) if not re.fullmatch(r"__index_level_\d+__", name)
        ]
        frame = pd.DataFrame({place: _series(table.column(place)) for place in kept})
        return frame.set_axis([table.column_names[place] for place in kept], axis=1)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"The Parquet file is damaged or cut short ({first_line(error)}). Get a fresh copy."
        ) from error


def _text_bytes(array: pa.Array) -> int:
    if not pa.types.is_dictionary(array.type) or pa.types.is_primitive(array.type.value_type):
        return 0
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    column.validate(full=True)
    # As floats, long identifiers with gaps would lose digits.
    nullable = pa.types.is_signed_integer(column.type) and column.null_count
    return column.to_pandas(types_mapper=(lambda _: pd.Int64Dtype()) if nullable else None)
