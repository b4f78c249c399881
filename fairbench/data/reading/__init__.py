"""Reading tables as people really save them."""

from fairbench.data.reading.table import Table, find_column, read_table, tidy_frame

__all__ = ["Table", "find_column", "read_table", "tidy_frame"]
