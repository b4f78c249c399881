"""Reading tables as people really save them."""

from fairbench.data.reading.context import EDITION, Kind
from fairbench.data.reading.table import Table, read_table
from fairbench.spelling import find_column, find_columns

__all__ = ["EDITION", "Kind", "Table", "find_column", "find_columns", "read_table"]
