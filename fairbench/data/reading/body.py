"""The rows below a header, without blank rows, blank columns, repeated headers, totals and footnotes."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd

from fairbench.data.reading.context import ReadContext, check_shape, quote
from fairbench.data.reading.distinct import Cells, as_written, trimmed
from fairbench.data.reading.header import find_header, look, name_columns
from fairbench.data.reading.numbers import Numbers
from fairbench.errors import InputError
from fairbench.results.names import counted

_MOST_FOOTER_ROWS = 20
# Each label of a summary row, by the pandas function that gives its figures.
_SUMMARIES = {
    "sum": r"(grand |sub-?)?(totals?|sum|summe|gesamt|gesamtergebnis|totale|totaal|suma|razem"
    r"|итого|всего|合计|总计|合計)\b.{0,20}",
    "mean": "average|avg|mean|mittelwert",
    "min": "min|minimum",
    "max": "max|maximum",
    **{name: name for name in ("median", "count", "std")},
}
_NOTE = re.compile(
    r"[*#©†]+ ?\w|```|--|\(?\d+ (?:rows?|records?)\b|page \d"
    r"|(?:sources?|notes?|quelle|generated|exported|printed|created|confidential|copyright|end of)\b",
    re.IGNORECASE,
)


def extract_body(grid: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    """The table's own cells under their names. The index of `grid`, which has the rows' numbers, is kept."""
    names, grid = find_header(grid, context)
    width = len(names)
    blank, repeats = _rows_equal_to(grid, [""] * grid.shape[1]), _rows_equal_to(grid, names)
    if grid.shape[1] == 1:  # an empty cell is then a whole row, and a value may equal the name
        blank, repeats = blank[grid.loc[blank, 0] != ""], repeats[:0]
    cells = grid.drop(blank.union(repeats)) if len(blank) + len(repeats) else grid
    for place in range(width, grid.shape[1]):
        _refuse_ragged(grid, trimmed(cells[place]) != "", width)
    cells = _without_footer(cells.iloc[:, :width], context)
    if cells.empty:
        raise InputError("The table has a header but no rows. If that one row is data, pass --header-row 0.")
    _refuse_ragged(grid, cells[max(place for place, name in enumerate(names) if name)].isna(), width)
    places = [place for place, name in enumerate(names) if name or (trimmed(cells[place]) != "").any()]
    check_shape(len(cells), len(places))
    skipped = {
        "repeated header": len(repeats),
        "blank row": ((cells.index[0] < blank) & (blank < cells.index[-1])).sum(),
        "blank column": width - len(places),
    }
    context.notices += [f"Skipped {counted(number, what)}." for what, number in skipped.items() if number]
    return name_columns(cells[places].fillna(""), names, context)


def _rows_equal_to(grid: pd.DataFrame, cells: list[str]) -> pd.Index:
    """Each column is compared only on the rows that still match, which after the first is usually none."""
    for place, cell in enumerate(cells):
        if len(grid):
            grid = grid[trimmed(grid[place]) == cell]
    return grid.index


def _refuse_ragged(grid: pd.DataFrame, ragged: pd.Series, width: int) -> None:
    if ragged.any():
        found = grid.loc[ragged.idxmax()].count()
        remedy = (
            "Put quotes around values that contain the separator" if found > width else "Complete or delete that row"
        )
        raise InputError(
            f"Ragged rows: row {ragged.idxmax()} has {counted(found, 'field')}, and the header has {width}. "
            f"{remedy}, or pass --separator or --header-row if either was misjudged."
        )


def _without_footer(cells: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    first = as_written(cells.iloc[:-1].head(50)).to_numpy().T
    usual = pd.Series([max(("", "word", "number", "date"), key=list(map(look, column)).count) for column in first])
    notices: list[str] = []
    while min(cells.shape) > 1 and len(notices) < _MOST_FOOTER_ROWS:
        recent = as_written(cells.tail(_MOST_FOOTER_ROWS))
        if _is_total(cells, recent, usual, context):
            what = "a total"
        elif _is_note(cells, recent, usual):
            what = "a note"
        else:
            break
        start = next(filter(None, recent.iloc[-1]))
        notices.insert(0, f"Skipped row {cells.index[-1]}, {what} below the table: {quote(start)}.")
        cells = cells.iloc[:-1]
    context.notices += notices
    return cells


def _summary(row: pd.Series) -> str | None:
    """The statistic that a row of one label and some numbers says that it holds."""
    words = [cell for cell in row if look(cell) in ("word", "date")]
    label = words[0].lower().removesuffix(":") if len(words) == 1 and "number" in map(look, row) else ""
    return next((name for name, pattern in _SUMMARIES.items() if re.fullmatch(pattern, label)), None)


def _is_total(cells: pd.DataFrame, recent: pd.DataFrame, usual: pd.Series, context: ReadContext) -> bool:
    """Whether the last row sums up the others. Its label is not enough: Max is a name, and Total a firm."""
    row, above = recent.iloc[-1], cells.iloc[:-1]
    looks = row.map(look)
    numbers, gaps = row.index[looks == "number"], usual[looks == ""]
    if looks.isin(["number", ""]).all():
        set_apart = len(above) > 2 and len(numbers) > 1 and (gaps != "").any()
        return set_apart and all(_follows(above[place], row[place], "sum", context) for place in numbers)
    label, statistic = (looks == "word").idxmax(), _summary(row)
    if statistic is None or (trimmed(above[label]) == row[label]).any():
        return False
    empty_words = gaps.isin(["word", "date"]).sum()
    if usual[label] != "word" or (empty_words and context.edition == 1 and context.needs_all):
        return True
    summaries = takewhile(lambda number: _summary(recent.loc[number]), recent.index[-2:0:-1])
    above = above.drop(list(summaries))
    set_apart = row.name - above.index[-1] > 1  # by a blank row or another summary
    follow = [_follows(above[place], row[place], statistic, context) for place in numbers]
    if statistic == "sum":
        is_total = any(follow) or empty_words + set_apart > 1
    else:  # whoever is called Max may also be the oldest
        is_total = empty_words and all(follow) and (set_apart or statistic not in ("min", "max"))
    if empty_words and not is_total:
        context.tell(f"Kept row {row.name}, {quote(row[label])}, as data. Delete it if it sums up the table.")
    return bool(is_total)


def _follows(column: pd.Series, cell: str, statistic: str, context: ReadContext) -> bool:
    """Whether `cell` is that statistic of `column`, as a spreadsheet might round it."""
    cells = Cells.of(pd.concat([column, pd.Series([cell])]), context)
    for _, reading in Numbers(cells).readings.items():
        values = cells.spread(reading[np.isfinite(reading)])
        found, stated = values.iloc[:-1].agg(statistic), values.iloc[-1]
        enough = np.count_nonzero(values.iloc[:-1].dropna()) > 1
        if enough and np.isclose(found, stated, rtol=0.02 if statistic in ("mean", "std") else 1e-4):
            return True
    return False


def _is_note(cells: pd.DataFrame, recent: pd.DataFrame, usual: pd.Series) -> bool:
    filled, width = recent.iloc[-1][recent.iloc[-1] != ""], cells.shape[1]
    if not 0 < len(filled) <= min(2, width - 1):
        return False
    place, start = filled.index[0], filled.iloc[0]
    if look(start) != "word" or (trimmed(cells[place]) == start).sum() > 1:
        return False
    # Without a telling start, it must stand below a gap that only other notes follow, or be prose among numbers.
    gaps = np.flatnonzero(np.diff(recent.index) > 1)
    apart = 0 < len(gaps) <= max(len(recent) // 2, 1) and (recent.iloc[gaps[-1] + 1 :] != "").sum(axis=1).max() <= 2
    prose = len(filled) == 1 and " " in start and usual[place] in ("number", "date")
    return bool(_NOTE.match(start) or (apart and 2 * len(filled) <= width) or prose)
