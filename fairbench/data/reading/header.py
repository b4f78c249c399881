"""Finding the row of names among titles, export details, group names and units, and naming the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from fairbench.data.reading.column_types import MISSING_AMONG_VALUES
from fairbench.data.reading.context import ReadContext, quote
from fairbench.data.reading.dates import DATE
from fairbench.data.reading.distinct import PADDING, as_written, spell
from fairbench.data.reading.numbers import CURRENCY
from fairbench.errors import InputError
from fairbench.results.names import counted
from fairbench.spelling import fold

HEAD_ROWS = 120  # how much of a table the search looks at
_MOST_DETAILS = 20
_NUMBER = rf"[(+−-]? ?(?:{CURRENCY})? ?[(+−-]?[.,]?\d[\d.,'’\s]*(?:e[+-]?\d+)?\)? ?(?:%|{CURRENCY})?[)-]?|[+-]?inf"
_GENERIC = re.compile(r"[a-z]|(?:[a-z]|var|col|column|field|unnamed:)[ _]?\d+", re.IGNORECASE)
_UNIT = re.compile(
    rf"[(\[].*[)\]]|:?[-–—=]+:?|%|#|°[cf]?|{CURRENCY}|years?|yrs?|months?|weeks?|days?|hours?|hrs?|min|sec|ms|[kcm]m|[km]g"
    r"|lbs?|count|points?|percent|units?|text|string|number|numeric|int|integer|float|bool|boolean|yyyy-mm-dd",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def look(cell: str) -> str:
    """What a trimmed cell looks like: "", "number", "date" or "word"."""
    if not cell or cell.lower() in MISSING_AMONG_VALUES:
        return ""
    if len(cell) > 60:
        return "word"
    if re.fullmatch(DATE, cell, re.IGNORECASE):
        return "date"
    return "number" if re.fullmatch(_NUMBER, cell, re.IGNORECASE) else "word"


class _Head:
    """The first rows that are not blank, and what they look like. Each array is [rows] or [rows, columns]."""

    def __init__(self, text: pd.DataFrame, lengths: np.ndarray, expected: set[str]) -> None:
        self.numbers, self.cells, self.lengths = text.index.to_numpy(), text.to_numpy(object), lengths
        self.expected = expected
        self.looks = np.vectorize(look, [object])(self.cells)
        present = self.cells != ""
        self.filled = present.sum(axis=1)
        # Names over an unnamed index start to the right of the next row, and a title does not.
        indented = np.append(np.diff(present.argmax(axis=1)) < 0, False) & self.adjoins(+1)
        # One overlong ragged row must not make every other row look like a title.
        usual = np.sort(self.filled)[-2 if len(text) > 2 and self.filled[0] > 1 else -1]
        self.wide = np.flatnonzero(2 * self.filled + indented > usual)
        self.used = present[self.wide].any(axis=0)
        below = self.looks[self.wide[0] + 1 :] if self.wide[0] + 1 < len(text) else self.looks
        lower = below[len(below) // 3 :][-30:]
        holds = [(lower == kind).sum(axis=0) >= (lower == "word").sum(axis=0).clip(1) for kind in ("date", "number")]
        kinds = np.select(holds, ["date", "number"], "text")
        self.typed = (kinds != "text") & self.used  # [columns]
        self.words_over_values = (self.looks[:, self.typed] == "word").sum(axis=1)
        self.is_data = (self.looks == kinds)[:, self.typed].sum(axis=1) >= self.words_over_values.clip(1)

    def adjoins(self, side: int) -> np.ndarray:
        """Whether the row below (+1) or above (-1) each row is not blank."""
        return np.isin(self.numbers + side, self.numbers)

    def start(self, index: int) -> str:
        return quote(next(filter(None, self.cells[index])))

    def hits(self, index: int) -> int:
        return len(self.expected.intersection(map(fold, self.names(index))))

    def recurs(self, index: int) -> bool:
        """Whether a word of this row comes again further down its column, as categories do and names do not."""
        same = self.cells[index + 1 :] == self.cells[index]
        could_be_data = ~same.all(axis=1) & (self.words_over_values[index + 1 :] < max(self.typed.sum(), 1))
        return bool(same[could_be_data][:, self.looks[index] == "word"].any())

    def could_name(self, index: int) -> bool:
        evidence = self.words_over_values[index] and index + 1 < len(self.cells)
        return bool(evidence or self.hits(index)) and not self.is_data[index] and not self.recurs(index)

    def is_units(self, index: int) -> bool:
        if not self.typed.any() or {"number", "date"} & set(self.looks[index]):
            return False
        return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in self.cells[index]) > self.filled[index]

    def names(self, index: int) -> list[str]:
        """The row's cells, with its gaps and repeats settled by a row of group names above it."""
        names = list(self.cells[index, : self.lengths[index]])
        if not self.adjoins(-1)[index] or self.filled[index - 1] < 2 or self.lengths[index - 1] < len(names):
            return names
        times, group = Counter(names), ""
        for column, (name, above) in enumerate(zip(names, self.cells[index - 1], strict=False)):
            group = above or group
            if name and times[name] > 1:
                names[column] = f"{group} {name}".strip()
            elif not name and self.used[column]:
                names[column] = above
        return names

    def merit(self, index: int) -> tuple[int, ...]:
        """Of several rows that could be the header, the one with the most wins."""
        names = set(self.names(index)) - {""}
        generic = len(names) > 2 and all(map(_GENERIC.fullmatch, names)) and max(map(len, names)) > 1
        units = index != self.wide[0] and self.is_units(index)
        return self.hits(index), not units, not generic, len(names), self.adjoins(+1)[index]


def find_header(grid: pd.DataFrame, context: ReadContext) -> tuple[list[str], pd.DataFrame]:
    """The columns' names in a file or a sheet, and the rows below them. The index of `grid` has the rows' numbers."""
    given = context.options.header_row
    text = as_written(grid.loc[max((given or 0) - HEAD_ROWS, 0) :].head(2 * HEAD_ROWS if given else HEAD_ROWS))
    text = text[(text != "").any(axis=1)]
    if given and given not in text.index:
        raise InputError(f"--header-row is {given}, but that row is empty or past the end. Rows count from 1.")
    if text.empty:
        raise InputError("The file is empty. Save the table again, with a header and its rows.")
    head = _Head(text, pd.notna(grid.loc[text.index].to_numpy(object)).sum(axis=1), context.expected)
    index = _choose(head) if given is None else text.index.get_loc(given) if given else None
    first = head.wide[0] if index is None else index
    row = int(head.numbers[first])
    header_row = context.detected["header_row"] = 0 if index is None else row
    context.layout["header row"] = str(header_row or "none")
    if first and not given:
        where = "" if index is None else f" The names are in row {row}; pass --header-row to change that."
        context.tell(f"Skipped {counted(first, 'row')} above the table, starting with {head.start(0)}.{where}")
    if index is None:
        if given is None:
            context.tell(
                f"Row {row} looks like data, so the columns are called column_1, column_2 and so on. "
                f"Pass --header-row {row} if it holds the names."
            )
        names = [f"column_{place + 1}" if used else "" for place, used in enumerate(head.used[: head.lengths[first]])]
        return names, grid.loc[row:]
    for below in range(index + 1, min(index + 4, len(text) - 1)):
        # One word over one column of numbers may be a bad cell, which must be reported and not skipped.
        sure = head.words_over_values[below] > 1 and "number" not in head.looks[below, head.typed]
        if not (head.is_units(below) or (sure and head.could_name(below))):
            break
        row = int(head.numbers[below])
        context.tell(f"Skipped row {row}, which holds units or a second header, starting with {head.start(below)}.")
    return head.names(index), grid.loc[row + 1 :]


def _choose(head: _Head) -> int | None:
    """The header's place in `head`, if there is one."""
    first, *others = head.wide[:_MOST_DETAILS].tolist()
    data = next((index for index in head.wide if head.is_data[index]), len(head.cells))
    named = [index for index in others if head.could_name(index)]
    candidates = [index for index in (first, *named) if index < data]
    # In a narrow table, export details such as "Rows,120" pass for data. A gap or an expected name gives them away.
    most = max(map(head.hits, candidates or [first]))
    candidates += [
        index
        for index in named
        if head.hits(index) > most or (not candidates and not most and not head.adjoins(-1)[index])
    ]
    if candidates:
        return max(candidates, key=head.merit)
    if first and not most and head.filled[first - 1] > 1 and head.could_name(first - 1):
        return first - 1
    return first if most or _names_are_numbers(head, first) else None


def _names_are_numbers(head: _Head, index: int) -> bool:
    """Whether a first row that holds numbers or dates is a header all the same: name, 2023, 2024."""
    names = [cell for cell in head.cells[index] if cell]
    values = [name for name in names if look(name) != "word"]
    if len(set(names)) < len(names) or head.recurs(index):
        return False
    years = all(re.fullmatch(r"(19|20)\d\d", value) for value in values)
    start = int(values[0]) if values and years else 0
    counting = len(values) > 1 and values == [str(start + step) for step in range(len(values))]
    return bool(counting or head.words_over_values[index] or (years and len(values) < len(names)))


def numbered(frame: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    """The cells of a source that stores its columns' names. The index has each row's number."""
    cells = frame.set_axis(range(1, len(frame) + 1)).set_axis(range(frame.shape[1]), axis=1)
    return name_columns(cells, list(frame.columns), context)


def name_columns(cells: pd.DataFrame, labels: Sequence[object], context: ReadContext) -> pd.DataFrame:
    """`cells`, whose columns are numbered by their places among the source's `labels`, under unique, trimmed names."""
    written = [" ".join(map(spell, label)) if isinstance(label, tuple) else spell(label) for label in labels]
    names = [re.sub(r" *[\r\n\t]+ *", " ", unicodedata.normalize("NFC", name).strip(PADDING)) for name in written]
    places: dict[str, int] = {}
    for place in cells.columns:
        name = names[place]
        if name in places:
            both = f"columns {places[name] + 1} and {place + 1} are both named {quote(name)}"
            if cells[place].equals(cells[places[name]]):
                context.tell(f"Skipped column {place + 1}: {both}, and hold the same values.")
                continue
            context.fault(
                name, f"Duplicate header: {both}. Rename one, or pass --header-row if the names are in another row."
            )
        if not name or name in places:
            name = f"{name}.1" if name else f"column_{place + 1}"
            while name in names or name in places:
                name += "_"
            context.tell(f"Column {place + 1} has no name of its own, so it is called {quote(name)}.")
        places[name] = place
    return cells[list(places.values())].set_axis(list(places), axis=1)
