"""The rows below a header, without blank rows, blank columns, repeated headers, totals and footnotes."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fairbench.data.reading import limits
from fairbench.data.reading.cells import PADDING, distinct_cells, mask, spell, strings
from fairbench.data.reading.header import look
from fairbench.data.reading.names import column_names
from fairbench.data.reading.numbers import parse_numbers
from fairbench.data.reading.report import Report, count, quote
from fairbench.errors import InputError

MOST_FOOTER_ROWS = 20
_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|gesamtergebnis"
    r"|totale|totaal|suma|razem|итого|всего|合计|总计|合計)\b.{0,20}",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"(?:average|avg|mean|median|count|min|max|minimum|maximum|std|mittelwert):?", re.IGNORECASE)
_NOTE = re.compile(
    r"[*#©†]+ ?\w|```|--|\(?\d+ (?:rows?|records?)\b|page \d"
    r"|(?:sources?|notes?|quelle|generated|exported|printed|created|confidential|copyright|end of)\b",
    re.IGNORECASE,
)


@dataclass
class Grid:
    """Cells in rows and columns, as a parser found them."""

    names: list[str]
    columns: list[pd.Series]
    rows: np.ndarray  # each row's number in the file
    short: dict[int, int] = field(default_factory=dict)  # the length of each row that was padded, by its number
    keep_blank: bool = False


def ragged(row: int, found: int, wanted: int) -> InputError:
    remedy = "Put quotes around values that contain the separator" if found > wanted else "Complete or delete that row"
    return InputError(
        f"Ragged rows: row {row} has {count(found, 'field')}, and the header has {wanted}. "
        f"{remedy}, or pass --separator or --header-row if either was misjudged."
    )


def extract_body(grid: Grid, report: Report) -> tuple[pd.DataFrame, np.ndarray]:
    """The table's own cells under their names, and the number of each row."""
    kept = np.ones(len(grid.rows), bool) if grid.keep_blank else ~_rows_equal_to(grid, [""] * len(grid.columns))
    repeats = kept & _rows_equal_to(grid, [name.strip(PADDING) for name in grid.names]) & (len(grid.columns) > 1)
    places = np.flatnonzero(kept & ~repeats)
    if len(grid.columns) > 1:
        places = _without_footer(grid, places, report)
    if not len(places):
        raise InputError("The table has a header but no rows. If that one row is data, pass --header-row 0.")
    rows = grid.rows[places]
    for row in rows[np.isin(rows, list(grid.short))][:1]:
        raise ragged(row, grid.short[row], len(grid.names))
    repeated = int(repeats.sum())
    if repeated:
        report.notices.append(f"Skipped {count(repeated, 'row')} where the header is repeated.")
    if blank := int(rows[-1] - rows[0]) + 1 - len(rows) - int(repeats[places[0] : places[-1]].sum()):
        report.notices.append(f"Skipped {count(blank, 'blank row')}.")
    columns = grid.columns if len(places) == len(grid.rows) else [column.iloc[places] for column in grid.columns]
    positions = [
        place for place, name in enumerate(grid.names) if name.strip(PADDING) or not _is(columns[place], "").all()
    ]
    if len(positions) < len(columns):
        report.notices.append(f"Skipped {count(len(columns) - len(positions), 'blank column')}.")
    limits.check_shape(len(rows), len(positions))
    names = column_names([grid.names[place] for place in positions], report, positions)
    frame = pd.DataFrame({name: columns[place] for name, place in zip(names, positions, strict=True)})
    return frame.reset_index(drop=True), rows


def _is(column: pd.Series, text: str) -> np.ndarray:
    if column.dtype == object:
        return np.array(
            [(cell.strip(PADDING) if isinstance(cell, str) else spell(cell)) == text for cell in column], bool
        )
    return mask(pc.equal(pc.utf8_trim(strings(column), PADDING), text))


def _rows_equal_to(grid: Grid, cells: list[str]) -> np.ndarray:
    """Each column is compared only on the rows that still match, which after the first is usually none."""
    places = np.arange(len(grid.rows))
    for column, cell in zip(grid.columns, cells, strict=True):
        if len(places):
            places = places[_is(column if len(places) == len(column) else column.iloc[places], cell)]
    equal = np.zeros(len(grid.rows), bool)
    equal[places] = True
    return equal


def _without_footer(grid: Grid, places: np.ndarray, report: Report) -> np.ndarray:
    notices: list[str] = []
    while len(places) > 1 and len(notices) < MOST_FOOTER_ROWS:
        cells = {place: cell for place, cell in enumerate(_row(grid, places[-1])) if cell}
        if _is_total(grid, cells, places):
            what = "a total"
        elif _is_note(grid, cells, places):
            what = "a note"
        else:
            break
        notices.append(f"Skipped row {grid.rows[places[-1]]}, {what} below the table: {quote(cells[min(cells)])}.")
        places = places[:-1]
    report.notices.extend(reversed(notices))
    return places


def _row(grid: Grid, place: int) -> list[str]:
    return [spell(column.iloc[place]).strip(PADDING) for column in grid.columns]


def _usual_look(column: pd.Series, places: np.ndarray) -> str:
    looks = [look(spell(cell).strip(PADDING)) for cell in column.iloc[places[:-1][:50]]]
    return max(("", "word", "number", "date"), key=looks.count)


def _is_new(column: pd.Series, cell: str, places: np.ndarray) -> bool:
    return not _is(column.iloc[places[:-1]], cell).any()


def _is_total(grid: Grid, cells: dict[int, str], places: np.ndarray) -> bool:
    """A label such as Total is not enough, since it can be a category: something else must set the row apart."""
    words = [place for place, cell in cells.items() if look(cell) in ("word", "date")]
    numbers = [place for place, cell in cells.items() if look(cell) == "number"]
    if len(words) > 1 or not numbers:
        return False
    gaps = (column for place, column in enumerate(grid.columns) if place not in numbers + words)
    if not words:
        sums = (_is_sum(grid.columns[place], places) for place in numbers)
        return len(places) > 3 and len(numbers) > 1 and all(sums) and any(_usual_look(gap, places) for gap in gaps)
    label, column = cells[words[0]], grid.columns[words[0]]
    total = _TOTAL.fullmatch(label)
    if not (total or _STATISTIC.fullmatch(label)) or not _is_new(column, label, places):
        return False
    if _usual_look(column, places) != "word" or any(_usual_look(gap, places) in ("word", "date") for gap in gaps):
        return True
    return bool(total) and len(places) > 2 and any(_is_sum(grid.columns[place], places) for place in numbers)


def _is_sum(column: pd.Series, places: np.ndarray) -> bool:
    cells = distinct_cells("", column.iloc[places], places)
    for reading in parse_numbers(cells).readings.values():
        values = cells.spread(np.where(np.isfinite(reading), reading, np.nan), np.nan)
        if np.count_nonzero(np.nan_to_num(values[:-1])) > 1 and np.isclose(
            np.nansum(values[:-1]), values[-1], rtol=1e-4
        ):
            return True
    return False


def _is_note(grid: Grid, cells: dict[int, str], places: np.ndarray) -> bool:
    place = min(cells)
    text, column = cells[place], grid.columns[place]
    if len(cells) > min(2, len(grid.columns) - 1) or look(text) != "word" or not _is_new(column, text, places):
        return False
    if _NOTE.match(text):
        return True
    # Otherwise it must stand below a gap that only other notes follow, or be prose where numbers belong.
    recent = places[-MOST_FOOTER_ROWS:]
    gaps = np.flatnonzero(np.diff(grid.rows[recent]) > 1)
    spaced = len(gaps) > len(recent) // 2 > 1
    apart = len(gaps) > 0 and not spaced and all(sum(map(bool, _row(grid, row))) <= 2 for row in recent[gaps[-1] + 1 :])
    if apart and len(cells) <= len(grid.columns) // 2:
        return True
    return len(cells) == 1 and " " in text and _usual_look(column, places) in ("number", "date")
