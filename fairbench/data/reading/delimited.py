"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairbench.data.reading.body import extract_body
from fairbench.data.reading.context import ReadContext, check_shape, quote
from fairbench.data.reading.distinct import trimmed
from fairbench.data.reading.header import HEAD_ROWS, look
from fairbench.errors import InputError
from fairbench.spelling import fold

_NO_SEPARATOR = "\x1f"
_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space", _NO_SEPARATOR: "none"}
_LIKELIEST_FIRST = "\t;|,"  # a comma also turns up inside numbers and names, so it loses a tie
_SAMPLE = 2**18
_LONGEST_ROW = 2**22


def read_delimited(content: bytes, context: ReadContext) -> pd.DataFrame:
    """`content` is UTF-8."""
    declared = re.match(rb'"?sep=([\t -~])"?[,;\t]*(?=[\r\n])', content, re.IGNORECASE)  # a first line for Excel
    content = content[declared.end() :] if declared else content
    given = context.options.separator or (declared and declared[1].decode())
    separator = _named(given) if given else _find_separator(content, context.expected)
    context.layout |= {"format": "TSV" if separator == "\t" else "CSV", "separator": _NAMES.get(separator, separator)}
    context.detected["separator"] = None if separator == _NO_SEPARATOR else separator
    if separator == " ":
        content = re.sub(rb'(?m)("[^"]*")|^[ \t]+|[ \t]+(?=\r?$)|( ) +', rb"\1\2", content)
    elif f'{separator} "'.encode() in content:
        content = re.sub(rb'("[^"]*")|(%s) +' % re.escape(separator.encode()), rb"\1\2", content)
    cells = extract_body(_parse(content, separator), context)
    for name, column in cells.items():
        bare = trimmed(column)
        # Padding on every cell of a column is layout, as with a space after each comma. On a few, it may be data.
        if (padded := bare != column).any() and (padded | (bare == "")).all():
            cells[name], context.layout["padding"] = bare, "trimmed"
    return cells


def _named(option: str) -> str:
    separator = ({name: mark for mark, name in _NAMES.items()} | {"\\t": "\t"}).get(option.lower(), option)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"--separator is {quote(option)}. Give a character, or tab, space, comma, semicolon or pipe.")
    return separator


def _first_rows(content: bytes, separator: str) -> list[list[str]]:
    lines = (line.strip(" \r\n") for line in io.StringIO(content[:_SAMPLE].decode(errors="ignore"), newline=""))
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the parser proper reports it
        rows.extend(islice(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)), HEAD_ROWS))
    return rows


def _find_separator(content: bytes, expected: set[str]) -> str:
    """The separator that shows the most expected names, and then cuts the most rows to one length."""
    lines = list(filter(None, map(str.strip, content[:_SAMPLE].decode(errors="ignore").splitlines()[:HEAD_ROWS])))
    if not lines or expected == {fold(lines[0].strip('"'))}:
        return _NO_SEPARATOR
    scores = {}
    for mark in _LIKELIEST_FIRST:
        rows = _first_rows(content, mark)
        widths = [len(row) for row in rows]
        for width, agreeing in Counter(width for width in widths if width > 1).most_common(1):
            if widths[0] > 1 or agreeing >= max(2, 0.6 * (len(rows) - widths.index(width))):
                hits = max(len(expected.intersection(map(fold, row))) for row in rows[:30]) if expected else 0
                scores[mark] = hits, agreeing / len(rows)
    # One column of decimal commas under its name is not two columns under a title.
    if "," not in lines[0] and all(look(line) != "word" and line.count(",") < 2 for line in lines[1:]):
        scores.pop(",", None)
    if scores:
        return max(scores, key=scores.__getitem__)
    rows = _first_rows(content, " ")
    aligned = len(rows) > 1 and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    return " " if aligned and "number" in map(look, rows[-1]) and look(lines[-1]) != "date" else _NO_SEPARATOR


def _quoting(content: bytes, separator: str) -> tuple[str | None, str | None]:
    """The quote and escape characters under which every quote closes. An open one would swallow rows without a word."""
    if b'"' not in content or not (b'\\"' in content or any(line.count(b'"') % 2 for line in content.splitlines())):
        return '"', None
    closed: Counter[str | None] = Counter()
    for escape in (None, "\\"):
        lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
        with suppress(csv.Error):
            for _ in csv.reader(lines, delimiter=separator, strict=True, escapechar=escape):
                closed[escape] += 1
            return '"', escape
    if separator == "\t":
        return None, None
    raise InputError(
        f"Row {closed[None] + 1} opens a quote that is not closed, or has a cell of more than "
        f"{csv.field_size_limit():,} characters. Close the quote, and double any quote inside a value."
    )


def _parse(content: bytes, separator: str) -> pd.DataFrame:
    """Every row of the file, by its number. A field that a row lacks is NaN; pandas' parser would hide that."""
    widths = Counter(map(len, _first_rows(content, separator))) or {1: 1}
    check_shape(max(content.count(b"\n"), content.count(b"\r")), max(widths))
    keys = [str(place) for place in range(max(widths, key=widths.__getitem__))]
    mark, escape = _quoting(content, separator)
    uneven: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        uneven[row.number] = next(csv.reader([row.text], delimiter=separator, quotechar=mark, escapechar=escape))
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(content if content.endswith((b"\n", b"\r")) else content + b"\n"),
            arrow_csv.ReadOptions(column_names=keys, block_size=_LONGEST_ROW, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator,
                quote_char=mark or False,
                escape_char=escape or False,
                newlines_in_values=True,
                ignore_empty_lines=separator == _NO_SEPARATOR,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"A row is longer than the limit of {_LONGEST_ROW:,} bytes. Shorten it.") from error
    numbers = pd.RangeIndex(1, table.num_rows + len(uneven) + 1)
    grid = table.to_pandas().astype("str")  # pyarrow 18 gives objects
    grid.index, grid.columns = numbers.drop(list(uneven)), range(len(keys))
    if not uneven:
        return grid
    width = max(map(len, uneven.values()))
    check_shape(len(numbers), width)
    padded = [row + [None] * (width - len(row)) for row in uneven.values()]
    return pd.concat([grid, pd.DataFrame(padded, list(uneven), dtype="str")]).sort_index()
