"""Finding the row of names among titles, export details, group names and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from fairbench.data.reading.cells import PADDING
from fairbench.data.reading.dates import DATE
from fairbench.data.reading.missing import AMONG_VALUES
from fairbench.data.reading.names import numbered_name
from fairbench.data.reading.numbers import CURRENCY
from fairbench.data.reading.report import Report, count, quote
from fairbench.data.spelling import fold
from fairbench.errors import InputError

HEAD_ROWS = 120  # how much of a table the search looks at
_NUMBER = re.compile(
    rf"[(+−-]? ?(?:{CURRENCY})? ?[(+−-]?[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?\)? ?(?:%|{CURRENCY})?[)-]?|[+-]?(?i:inf)"
)
_DATE = re.compile(DATE, re.IGNORECASE)
_GENERIC = re.compile(r"[a-z]|(?:[a-z]|var|col|column|field|unnamed:)[ _]?\d+", re.IGNORECASE)
_UNIT = re.compile(
    rf"[(\[].*[)\]]|:?[-–—=]+:?|%|#|°[cf]?|{CURRENCY}|years?|yrs?|months?|weeks?|days?|hours?|hrs?|min|sec|ms|[kcm]m|[km]g"
    r"|lbs?|count|points?|percent|units?|text|string|number|numeric|int|integer|float|bool|boolean|yyyy-mm-dd",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Header:
    names: list[str]
    row: int  # counted from 1; 0 if there is none
    body: int  # how many rows come before the data
    hits: int  # how many of the expected names it has
    notices: tuple[str, ...]

    def tell(self, report: Report) -> None:
        report.layout["header row"] = str(self.row or "none")
        report.resolved["header_row"] = self.row
        report.notices.extend(self.notices)


@lru_cache(maxsize=4096)
def look(cell: str) -> str:
    """What a trimmed cell looks like: "", "number", "date" or "word"."""
    if not cell or cell.lower() in AMONG_VALUES:
        return ""
    if len(cell) > 60:
        return "word"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "word"


class _Head:
    """The first rows of a table, and what each of them looks like."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.lengths = [len(row) for row in rows]
        width = max(self.lengths, default=0)
        self.rows = [[cell.strip(PADDING) for cell in row] + [""] * (width - len(row)) for row in rows]
        self.filled = [sum(map(bool, row)) for row in self.rows]
        self.present = [index for index, filled in enumerate(self.filled) if filled]
        # One overlong ragged row must not make every other row look like a title.
        fullest = sorted(self.filled, reverse=True)
        usual = fullest[1] if len(self.present) > 2 and self.filled[self.present[0]] > 1 else max(fullest, default=0)
        self.wide = [index for index in self.present if 2 * self.filled[index] + self._indented(index) > usual]
        self.used = [column for column in range(width) if any(self.rows[index][column] for index in self.wide)]
        start = self.wide[0] if self.wide else 0
        below = [index for index in self.present if index > start] or self.present
        lower = below[len(below) // 3 :][-30:]
        self.typed: dict[int, str] = {}  # the columns that hold numbers or dates
        for column in self.used:
            looks = Counter(filter(None, (look(self.rows[index][column]) for index in lower)))
            for kind in ("number", "date"):
                if looks[kind] and looks[kind] >= looks["word"]:
                    self.typed[column] = kind

    def _indented(self, index: int) -> bool:
        """Whether a row starts to the right of the next. Names over an unnamed index do, and a title does not."""
        starts = [list(map(bool, row)).index(True) for row in self.rows[index : index + 2] if any(row)]
        return starts[0] > starts[-1]

    def words_over_values(self, index: int) -> int:
        return sum(look(self.rows[index][column]) == "word" for column in self.typed)

    def is_data(self, index: int) -> bool:
        fitting = sum(look(self.rows[index][column]) == kind for column, kind in self.typed.items())
        return fitting > 0 and fitting >= self.words_over_values(index)

    def recurs(self, index: int) -> bool:
        """Whether a word of this row comes again further down its column, as categories do and names do not."""
        row = self.rows[index]
        words = [column for column in self.used if look(row[column]) == "word"]
        later = [other for other in self.rows[index + 1 :] if other != row and not self._all_words(other)]
        return any(other[column] == row[column] for other in later for column in words)

    def _all_words(self, row: list[str]) -> bool:
        return bool(self.typed) and all(look(row[column]) == "word" for column in self.typed)

    def is_units(self, index: int) -> bool:
        cells = {column: cell for column, cell in enumerate(self.rows[index]) if cell}
        if not self.typed or any(look(cell) in ("number", "date") for cell in cells.values()):
            return False
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells.values())
        return index != self.present[-1] and 2 * units > len(cells) and (len(cells) > 1 or len(self.used) > 1)

    def could_name(self, index: int) -> bool:
        return self.words_over_values(index) > 0 and not self.is_data(index) and not self.recurs(index)

    def names(self, index: int) -> list[str]:
        """The row's cells, with its gaps and repeats settled by a row of group names above it."""
        names = self.rows[index][: self.lengths[index]]
        if index == 0 or self.filled[index - 1] < 2 or self.lengths[index - 1] < len(names):
            return names
        repeated = {name for name, times in Counter(names).items() if name and times > 1}
        group, result = "", []
        for column, (name, above) in enumerate(zip(names, self.rows[index - 1], strict=False)):
            group = above or group
            alone = not name and column in self.used
            result.append(f"{group} {name}".strip() if name in repeated else above if alone else name)
        return result


def find_header(rows: Sequence[Sequence[str]], header_row: int | None, expected: Sequence[str]) -> Header:
    """The header of a table that starts with `rows`."""
    head = _Head(rows)
    if not head.present:
        raise InputError("The file is empty. Save the table again, with a header and its rows.")
    wanted = set(map(fold, expected))
    if header_row is not None and header_row > 0 and header_row - 1 not in head.present:
        raise InputError(f"--header-row is {header_row}, but that row is empty or past the end. Rows count from 1.")
    index = _choose(head, wanted) if header_row is None else header_row - 1
    body = _first_data(head, index) if index >= 0 else head.wide[0]
    notices = []
    if skipped := [above for above in head.present if above < (index if index >= 0 else body)]:
        first = quote(next(filter(None, head.rows[skipped[0]])))
        notices.append(f"Skipped {count(len(skipped), 'row')} above the table, starting with {first}.")
    if index < 0:
        names = [numbered_name(column) for column in range(head.lengths[body])]
        names = [name if column in head.used else "" for column, name in enumerate(names)]
        if header_row is None:
            notices.append(
                f"Row {body + 1} looks like data, so the columns are called column_1, column_2 and so on. "
                f"Pass --header-row {body + 1} if it holds the names."
            )
        return Header(names, 0, body, 0, tuple(notices))
    if header_row is not None:
        notices.clear()
    elif notices:
        notices[0] += f" The names are in row {index + 1}; pass --header-row to change that."
    for below in head.present:
        if index < below < body:
            first = quote(next(filter(None, head.rows[below])))
            notices.append(f"Skipped row {below + 1}, which holds units or a second header, starting with {first}.")
    names = head.names(index)
    return Header(names, index + 1, body, _hits(names, wanted), tuple(notices))


def _hits(names: list[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(fold, names)))


def _choose(head: _Head, wanted: set[str]) -> int:
    """The header's index, or -1 if there is none."""
    first = head.wide[0]
    # Export details such as "Rows,120" can pass for data in a narrow table, but they come before a gap or are shorter.
    data = (index for index in head.wide if head.is_data(index) and not _is_detail(head, index))
    end = next(data, len(head.rows)) if head.typed else min(first + 10, len(head.rows))
    candidates = [
        index for index in head.wide if index < end and (index == first or _is_candidate(head, index, wanted))
    ]
    if candidates:
        return max(candidates, key=lambda index: _merit(head, index, wanted))
    above = [index for index in head.present if index < first]
    if above and not _hits(head.rows[first], wanted):
        index = above[-1]
        if head.could_name(index) and (head.filled[index] > 1 or len(head.used) <= 2 <= head.lengths[index]):
            return index
    return first if _hits(head.rows[first], wanted) or _names_are_numbers(head, first) else -1


def _is_detail(head: _Head, index: int) -> bool:
    following = [other for other in head.wide if index < other <= index + 10]
    return any(
        head.could_name(other)
        and other != head.present[-1]
        and head.words_over_values(other) == len(head.typed)
        and (not head.filled[other - 1] or head.filled[other] > max(head.filled[:other]))
        and not any(head.filled[above] >= head.filled[other] > 2 for above in range(other))
        for other in following
    )


def _is_candidate(head: _Head, index: int, wanted: set[str]) -> bool:
    if index == head.present[-1] and not _hits(head.rows[index], wanted):
        return False
    if head.typed:
        return head.could_name(index)
    # With only words to go by, a later row needs evidence: a wanted name, or details above it that end in a gap.
    apart = not head.filled[index - 1] and head.filled[index] > max(head.filled[:index]) and index > 2
    return (apart or _hits(head.rows[index], wanted) > 0) and not head.recurs(index)


def _merit(head: _Head, index: int, wanted: set[str]) -> tuple[float, ...]:
    names = head.names(index)
    given = [name for name in names if name]
    generic = len(given) > 2 and all(map(_GENERIC.fullmatch, given)) and any(len(name) > 1 for name in given)
    gap_follows = index + 1 < len(head.rows) and not head.filled[index + 1]
    units = index != head.wide[0] and head.is_units(index)
    return (
        _hits(names, wanted),
        not head.is_data(index),
        not units,
        not generic,
        len(set(given)),
        not gap_follows,
        -index,
    )


def _names_are_numbers(head: _Head, index: int) -> bool:
    """Whether a first row that holds numbers or dates is a header all the same: name, 2023, 2024."""
    row = head.rows[index]
    given = [cell for cell in row if cell]
    if len(set(given)) < len(given) or head.recurs(index):
        return False
    values = [cell for cell in given if look(cell) != "word"]
    if all(cell.isdecimal() for cell in values) and len(values) > 1:
        numbers = list(map(int, values))
        if numbers == list(range(numbers[0], numbers[0] + len(numbers))) and (numbers[0] == 0 or numbers[0] > 1800):
            return True
    return head.words_over_values(index) > 0 or (len(values) < len(given) and all(_is_year(cell) for cell in values))


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(?:19|20)\d\d", cell))


def _first_data(head: _Head, index: int) -> int:
    """The index of the first row after the header and any units or second header below it."""
    body = index + 1
    for below in [other for other in head.present if index < other < head.present[-1]][:3]:
        # One word over one column of numbers may be a bad cell, which must be reported and not skipped.
        sure = head.words_over_values(below) > 1 and not any(
            look(head.rows[below][column]) == "number" for column in head.typed
        )
        if not (head.is_units(below) or (sure and head.could_name(below))):
            break
        body = below + 1
    return body
