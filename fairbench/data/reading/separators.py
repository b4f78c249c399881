"""Finding what separates a text file's fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from fairbench.data.reading.header import HEAD_ROWS, look
from fairbench.data.reading.report import quote
from fairbench.data.spelling import fold
from fairbench.errors import InputError

NO_SEPARATOR = "\x1f"
NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space", NO_SEPARATOR: "none"}
_LIKELIEST_LAST = ",|;\t"  # a comma also turns up inside numbers and names, so it loses a tie


def named_separator(option: str) -> str:
    separator = ({name: mark for mark, name in NAMES.items()} | {"\\t": "\t"}).get(option.lower(), option)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(
            f"--separator is {quote(option)}. Give one character, or tab, space, comma, semicolon or pipe."
        )
    return separator


def find_separator(start: str, expected: Sequence[str]) -> str:
    """The separator that cuts the start of a file into rows of one length."""
    wanted = set(map(fold, expected))
    lines = [line.strip() for line in start.splitlines()[:HEAD_ROWS] if line.strip()]
    if not lines or (len(wanted) == 1 and fold(lines[0].strip('"')) in wanted):
        return NO_SEPARATOR
    scores = {mark: score for mark in _LIKELIEST_LAST if mark in start and (score := _score(start, mark, wanted))}
    # One column of decimal commas under its name is not two columns under a title.
    if "," not in lines[0] and all(look(line) != "word" and line.count(",") < 2 for line in lines[1:]):
        scores.pop(",", None)
    if scores:
        return max(scores, key=lambda mark: (scores[mark], _LIKELIEST_LAST.index(mark)))
    rows = _split("\n".join(lines), " ")
    widths = {len(row) for row in rows}
    has_numbers = any(look(cell) == "number" for cell in rows[-1]) and look(lines[-1]) != "date" if rows else False
    return " " if len(rows) > 1 and len(widths) == 1 and min(widths) > 1 and has_numbers else NO_SEPARATOR


def _split(start: str, mark: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # the parser proper reports it
        for row in islice(csv.reader(io.StringIO(start, newline=""), delimiter=mark, skipinitialspace=True), HEAD_ROWS):
            if len(row) > 1 or "".join(row).strip():
                rows.append(row)
    return rows


def _score(start: str, mark: str, wanted: set[str]) -> tuple[int, float] | None:
    rows = _split(start, mark)
    widths = [len(row) for row in rows]
    split = Counter(width for width in widths if width > 1)
    if not split:
        return None
    width, agreeing = split.most_common(1)[0]
    below = len(widths) - widths.index(width)
    if widths[0] == 1 and (agreeing < 2 or agreeing < 0.6 * below):
        return None
    hits = max((len(wanted.intersection(map(fold, row))) for row in rows[:30] if wanted and len(row) > 1), default=0)
    return hits, agreeing / len(widths)


def declared_separator(content: bytes) -> tuple[str | None, int]:
    """The separator that a first line such as `sep=;` gives for Excel, and that line's length."""
    match = re.match(rb'"?sep=([\t -~])"?[,;\t]*(?=[\r\n])', content, re.IGNORECASE)
    return (match[1].decode(), match.end()) if match else (None, 0)
