"""CSV and its relatives. Arrow parses a regular file; Python's parser, which can say where it is, takes the rest."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fairbench.data.description import ReadOptions
from fairbench.data.reading import limits
from fairbench.data.reading.body import MOST_FOOTER_ROWS, Grid, ragged
from fairbench.data.reading.cells import PADDING
from fairbench.data.reading.header import HEAD_ROWS, Header, find_header
from fairbench.data.reading.report import Report
from fairbench.data.reading.separators import NAMES, NO_SEPARATOR, declared_separator, find_separator, named_separator
from fairbench.data.reading.unpacking import not_a_table
from fairbench.errors import InputError

_SAMPLE = 2**18
_LONGEST_LINE = 2**22
_CHUNK_CELLS = 2**18


def read_delimited(content: bytes, options: ReadOptions, expected: Sequence[str], report: Report) -> Grid:
    """`content` is UTF-8."""
    declared, length = declared_separator(content)
    content = content[length:]  # its line end stays, so that rows keep their numbers
    start = content[:_SAMPLE].decode(errors="ignore")
    if re.match(r"\s*<(?:!doctype|html|\?xml|table)", start, re.IGNORECASE):
        raise not_a_table("a web page or XML")
    if re.match(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:', start):
        raise not_a_table("JSON")
    if start.startswith("version https://git-lfs"):
        raise InputError("This is a Git LFS pointer, not the table. Run `git lfs pull` first.")
    if options.separator is not None:
        separator = named_separator(options.separator)
    else:
        separator = declared or find_separator(start, expected)
    report.layout["format"] = "TSV" if separator == "\t" else "CSV"
    report.layout["separator"] = NAMES.get(separator, separator)
    if separator != NO_SEPARATOR:
        report.resolved["separator"] = separator
    failures = []
    for dialect in _dialects(content, separator):
        try:
            grid, header = _parse(content, dialect, options.header_row, expected)
        except InputError as error:
            failures.append(error)
        else:
            header.tell(report)
            return grid
    raise failures[0]


def _dialects(content: bytes, separator: str) -> Iterator[dict[str, Any]]:
    """The usual quoting, then the kinds worth a try when that fails."""
    usual = {"delimiter": separator, "skipinitialspace": separator == " " or f'{separator} "'.encode() in content}
    yield usual
    if b'\\"' in content:
        yield usual | {"escapechar": "\\"}
    if separator == "\t" and b'"' in content:
        yield usual | {"quoting": csv.QUOTE_NONE}


class _Records:
    """A file's rows, checked for quotes that never close. `offset` is where the next one starts."""

    def __init__(self, content: bytes, dialect: dict[str, Any]) -> None:
        self.offset = self.number = 0
        self._dialect = dialect
        self._text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
        self._lines: list[str] = []
        self._ended = False
        self._reader = csv.reader(self._feed(), **dialect)

    def _feed(self) -> Iterator[str]:
        while line := self._text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                limits.check_shape(1, line.count(self._dialect["delimiter"]))
                raise InputError(f"Row {self.number + 1} is longer than the limit of {_LONGEST_LINE:,} characters.")
            self._lines.append(line)
            self.offset += len(line) if line.isascii() else len(line.encode())
            yield line.strip() if self._dialect["delimiter"] == " " else line
        self._ended = True

    def __iter__(self) -> "_Records":
        return self

    def __next__(self) -> list[str]:
        self._lines.clear()
        try:
            row = next(self._reader)
            if len(self._lines) > 1 or self._ended:
                # A stray quote swallows the rows up to the next one, and only a strict parser notices.
                list(csv.reader(self._lines, strict=True, **self._dialect))
        except csv.Error:
            raise InputError(
                f"Row {self.number + 1} opens a quote that is not closed, or has a cell of more than "
                f"{csv.field_size_limit():,} characters. Close the quote, and double any quote inside a value."
            ) from None
        self.number += 1
        return row


def _parse(
    content: bytes, dialect: dict[str, Any], header_row: int | None, expected: Sequence[str]
) -> tuple[Grid, Header]:
    lines = max(content.count(b"\n"), content.count(b"\r"))
    limits.check_shape(lines, 1)
    head = []
    for row in islice(_Records(content, dialect), HEAD_ROWS + min(header_row or 0, 10_000)):
        limits.check_shape(1, len(row))
        head.append(row)
    header = find_header(head, header_row, expected)
    limits.check_shape(lines - header.body, len(header.names))
    records = _Records(content, dialect)
    for _ in range(header.body):
        next(records)
    regular = None
    if dialect == {"delimiter": dialect["delimiter"], "skipinitialspace": False} and len(header.names) > 1:
        # The last lines go to the slower parser, so that a footnote does not send the whole file there.
        end = len(content)
        for _ in range(MOST_FOOTER_ROWS):
            end = content.rfind(b"\n", 0, max(end - 1, 0)) + 1
        regular = _parse_regular(content, records.offset, end, dialect["delimiter"], len(header.names))
        if regular is not None:
            records = _Records(content[end:], dialect)
            records.number = header.body + regular.num_rows
    return _parse_rest(records, header, regular), header


def _parse_regular(content: bytes, start: int, end: int, separator: str, width: int) -> pa.Table | None:
    """None unless every line is one full row, which rules out a quote that swallowed some."""
    quotes = content.count(b'"', start, end)
    if end <= start or quotes % 2:
        return None
    keys = [str(place) for place in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content).slice(start, end - start),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=_LONGEST_LINE, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if quotes:
        feeds, returns, both = (content.count(mark, start, end) for mark in (b"\n", b"\r", b"\r\n"))
        last_line = content[content.rfind(b"\n", 0, end - 1) + 1 : end]
        if table.num_rows != feeds + returns - both or last_line.count(b'"') % 2:
            return None
    return table


def _parse_rest(records: _Records, header: Header, regular: pa.Table | None) -> Grid:
    """The rows that Arrow parsed, if any, and then those left in `records`."""
    width = len(header.names)
    named = max(place for place, name in enumerate(header.names) if name) + 1
    chunks: list[list[pa.Array]] = [[] if regular is None else regular[place].chunks for place in range(width)]
    done = np.arange(header.body, records.number) + 1
    numbers, short = [], {}
    pending: list[list[str]] = []

    def flush() -> None:
        for chunk, cells in zip(chunks, zip(*pending, strict=True), strict=False):
            chunk.append(pa.array(cells, pa.large_string()))
        pending.clear()

    for row in records:
        if len(row) != width or width == 1:
            if row != [""] and not "".join(row).strip(PADDING):
                continue
            if "".join(row[width:]).strip(PADDING):
                raise ragged(records.number, len(row), width)
            if len(row) < named:
                short[records.number] = len(row)
                if len(short) > MOST_FOOTER_ROWS:
                    raise ragged(min(short), short[min(short)], width)
            row = (row + [""] * width)[:width]
        numbers.append(records.number)
        pending.append(row)
        if len(pending) * width > _CHUNK_CELLS:
            flush()
    flush()
    columns = [pd.Series(pd.array(pa.chunked_array(chunk, pa.large_string()), "str")) for chunk in chunks]
    return Grid(header.names, columns, np.append(done, np.array(numbers, int)), short, keep_blank=width == 1)
