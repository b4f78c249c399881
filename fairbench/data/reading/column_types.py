"""Typing a table's columns. All are parsed before any is settled, because one column can explain another."""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pandas as pd

from fairbench.data.reading.ambiguity import Parsed
from fairbench.data.reading.category_names import name_categories
from fairbench.data.reading.column_names import find_column
from fairbench.data.reading.context import Kind, ReadContext, count, quote
from fairbench.data.reading.distinct import Cells, matches
from fairbench.data.reading.kinds import classify
from fairbench.errors import InputError

_EXACT = 2.0**53  # floats hold every whole number below this
_DATE_NAME = re.compile(
    r"(?:^|[\W_])(?:date|datum|dob|born|joined|applied|created|timestamp|at|on)(?:$|[\W_])", re.IGNORECASE
)


def type_columns(cells: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    """`cells` as numbers, dates and text. Their index numbers the rows for messages."""
    forced: dict[str, Kind] = {}
    for name, kind in context.kinds.items():
        with suppress(InputError):
            forced[find_column(name, cells.columns)] = kind
    columns: dict[str, Parsed | Cells | pd.Series] = {}
    for name, column in cells.items():
        try:
            columns[name] = _parse(column, forced.get(name), context)
        except InputError as error:
            columns[name] = _excused(column, error, context)
    parsed = {name: column for name, column in columns.items() if isinstance(column, Parsed)}
    # The conventions of each kind: those that some column leaves no doubt of, and those that mattered.
    shown: dict[type[Parsed], set[str]] = defaultdict(set)
    used: dict[type[Parsed], set[str]] = defaultdict(set)
    for column in parsed.values():
        if len(column.fitting) == 1:
            shown[type(column)].update(column.fitting)
    for name, column in parsed.items():
        try:
            values, convention = column.settle(shown[type(column)], context)
        except InputError as error:
            columns[name] = _excused(cells[name], error, context)
        else:
            columns[name] = _spread(column.cells, values, context)
            if convention:
                used[type(column)].add(convention)
    for each, conventions in used.items():
        context.layout[each.title] = " and ".join(sorted(conventions))
        context.detected[each.option] = min(conventions) if len(conventions) == 1 else None
    for name, column in columns.items():
        if isinstance(column, Cells):
            columns[name] = _text(column, name in forced, context)
        elif name not in forced and _holds_day_numbers(name, column):
            context.notices.append(
                f"Column {quote(name)} may hold a spreadsheet's day numbers. It was read as numbers; "
                "format it as dates in the spreadsheet if that is what they are."
            )
    return pd.DataFrame(columns)


def _excused(column: pd.Series, error: InputError, context: ReadContext) -> Parsed | Cells:
    """A faulty column as text, if the job can do without its values."""
    context.fault(str(column.name), str(error))
    context.notices.append(f"Column {quote(column.name)} was read as text, and training would stop at it. {error}")
    return classify(Cells.of(column), "text", context)


def _parse(column: pd.Series, kind: Kind | None, context: ReadContext) -> Parsed | Cells | pd.Series:
    """A finished Series where the source's own type settles it."""
    name, numeric = column.name, kind in (None, "number")
    if pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float"):
        column = column.infer_objects()
    stored = "" if context.options.missing else column.dtype.kind
    if stored in ("i", "u") and numeric and not column.hasnans and column.max() < 2**63:
        return pd.Series(column.to_numpy("int64", copy=True))
    if (stored in ("i", "u", "f") and numeric) or (column.dtype.kind, kind) == ("b", "number"):
        return _finish(name, column.to_numpy("float64", na_value=np.nan), context)
    if stored == "M" and kind in (None, "date") and column.notna().any():
        if str(getattr(column.dtype, "tz", "UTC")) != "UTC":
            context.notices.append(f"Column {quote(name)} has time zones; its times were converted to UTC.")
        return pd.Series(pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]", copy=True))
    cells = Cells.of(column)
    if stored and numeric and matches(cells.values, r"0|-?[1-9]\d{0,14}").all():
        return _spread(cells, cells.values.astype("float64"), context)  # the commonest column, and beyond doubt
    return classify(cells, kind, context)


def _holds_day_numbers(name: str, column: pd.Series) -> bool:
    return bool(_DATE_NAME.search(name) and column.dtype.kind in "if" and 1e4 < column.min() <= column.max() < 6e4)


def _spread(cells: Cells, values: pd.Series, context: ReadContext) -> pd.Series:
    rows = cells.spread(values)
    if rows.dtype.kind == "M":
        return rows
    if (values.abs() >= _EXACT).any() and not rows.hasnans and matches(cells.values, r"-?\d{1,18}").all():
        return cells.spread(cells.values.astype("int64"))
    return _finish(cells.name, rows.to_numpy(), context)


def _finish(name: object, values: np.ndarray, context: ReadContext) -> pd.Series:
    if infinite := np.isinf(values).sum():
        context.notices.append(f"In column {quote(name)}, treated {count(infinite, 'infinite value')} as missing.")
        values = np.where(np.isinf(values), np.nan, values)
    whole = (values == np.floor(values)).all() and (np.abs(values) < 2.0**63).all()
    return pd.Series(values.astype("int64" if whole else "float64"))


def _text(cells: Cells, forced: bool, context: ReadContext) -> pd.Series:
    decimal_comma = "," in (context.options.decimal, context.detected.get("decimal"))
    names = name_categories(cells, forced, decimal_comma, context)
    if not forced and len(names) and names.isin(["0", "1"]).all():
        # Booleans whose commonest spellings are 0 and 1 come out as in a clean file.
        return _spread(cells, names.astype("float64"), context)
    return cells.spread(names)
