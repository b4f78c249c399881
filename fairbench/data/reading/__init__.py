"""Reading tables as people really save them."""

from fairbench.data.reading.column_names import find_column
from fairbench.data.reading.context import EDITION, Kind
from fairbench.data.reading.table import Table, read_table, tidy_frame

__all__ = ["EDITION", "Kind", "Table", "find_column", "read_table", "tidy_frame"]
