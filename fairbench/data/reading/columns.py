"""Typing a table's columns. All are parsed before any is settled, because one column can explain another."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.description import ReadOptions
from fairbench.data.reading.categories import number_names, unify
from fairbench.data.reading.cells import Cells, distinct_cells, matches
from fairbench.data.reading.dates import NO_DATE, DateOrders, Dates
from fairbench.data.reading.kinds import classify
from fairbench.data.reading.names import find_column
from fairbench.data.reading.numbers import PLAIN, DecimalMarks, Numbers
from fairbench.data.reading.report import Kind, Report, count, quote
from fairbench.errors import InputError

_EXACT = 2.0**53  # floats hold every whole number below this
_UNIFORM = {"string": "str", "integer": "Int64", "floating": "float64", "mixed-integer-float": "float64"}
_DATE_NAME = re.compile(r"(?:^|[\W_])(?:date|datum|dob|born|joined)(?:$|[\W_])", re.IGNORECASE)


def type_columns(
    raw: pd.DataFrame, rows: np.ndarray, options: ReadOptions, kinds: Mapping[str, Kind], report: Report
) -> pd.DataFrame:
    """`raw` as numbers, dates and text. `rows` numbers its rows for messages."""
    forced: dict[str, Kind] = {}
    names = list(raw.columns)
    for name, kind in kinds.items():
        with suppress(InputError):
            forced[find_column(name, names)] = kind
    parsed = {name: _parse(name, raw[name], rows, forced.get(name), options, report) for name in names}
    numbers = [column for column in parsed.values() if isinstance(column, Numbers)]
    marks = DecimalMarks(options.decimal, report.resolved.get("separator"), numbers)
    orders = DateOrders(options.date_order, [column for column in parsed.values() if isinstance(column, Dates)])
    typed = {}
    for name, column in parsed.items():
        if isinstance(column, Numbers):
            typed[name] = _numbers(column, marks, report)
        elif isinstance(column, Dates):
            typed[name] = pd.Series(column.cells.spread(orders.read(column, report), NO_DATE))
        elif isinstance(column, Cells):
            typed[name] = _text(column, name in forced, marks.used == {","} or options.decimal == ",", report)
        else:
            typed[name] = column
        if name not in forced and _holds_day_numbers(name, typed[name]):
            report.notices.append(
                f"Column {quote(name)} may hold a spreadsheet's day numbers. It was read as numbers; "
                "format it as dates in the spreadsheet if that is what they are."
            )
    for option, title, used in (("decimal", "decimal mark", marks.used), ("date_order", "date order", orders.used)):
        if used:
            report.layout[title] = " and ".join(sorted(used))
        if len(used) == 1:
            report.resolved[option] = next(iter(used))
    return pd.DataFrame(typed)


def _parse(
    name: str, column: pd.Series, rows: np.ndarray, kind: Kind | None, options: ReadOptions, report: Report
) -> Numbers | Dates | Cells | pd.Series:
    """A finished Series where the source's own type settles it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object and (dtype := _UNIFORM.get(pd.api.types.infer_dtype(column))):
        with suppress(OverflowError, TypeError, ValueError):
            column = column.where(column.notna(), np.nan).astype(dtype)
    if not options.missing:
        if column.dtype.kind in "iuf" and kind in (None, "number"):
            if column.dtype.kind != "f" and not column.hasnans and column.max() < 2**63:
                return pd.Series(column.to_numpy("int64", copy=True))
            return _finish(name, column.to_numpy("float64", na_value=np.nan), report)
        if pd.api.types.is_datetime64_any_dtype(column) and kind in (None, "date") and column.notna().any():
            dates = pd.to_datetime(column, utc=True).dt.tz_localize(None)
            if str(getattr(column.dtype, "tz", "UTC")) != "UTC":
                report.notices.append(f"Column {quote(name)} has time zones; its times were converted to UTC.")
            return pd.Series(dates.to_numpy("datetime64[us]", copy=True))
    if column.dtype.kind == "b" and kind == "number":
        return _finish(name, column.to_numpy("float64", na_value=np.nan), report)
    return classify(distinct_cells(name, column, rows), kind, options.missing, report)


def _holds_day_numbers(name: str, column: pd.Series) -> bool:
    return bool(
        _DATE_NAME.search(name) and column.dtype.kind in "if" and 10_000 < column.min() <= column.max() < 60_000
    )


def _numbers(numbers: Numbers, marks: DecimalMarks, report: Report) -> pd.Series:
    cells = numbers.cells
    values = marks.read(numbers, report)
    if (np.abs(values) >= _EXACT).any() and (cells.codes >= 0).all() and matches(cells.values, r"-?\d{1,18}").all():
        return pd.Series(pc.cast(cells.values, pa.int64()).to_numpy()[cells.codes])
    return _finish(cells.name, cells.spread(values, np.nan), report)


def _finish(name: str, values: np.ndarray, report: Report) -> pd.Series:
    infinite = np.isinf(values)
    if infinite.any():
        report.notices.append(f"In column {quote(name)}, treated {count(infinite.sum(), 'infinite value')} as missing.")
        values = np.where(infinite, np.nan, values)
    whole = (values == np.floor(values)).all() and (np.abs(values) < 2.0**63).all()
    return pd.Series(values.astype("int64" if whole else "float64"))


def _text(cells: Cells, forced: bool, decimal_comma: bool, report: Report) -> pd.Series:
    if forced:
        values = pc.replace_substring(cells.values, ",", ".") if decimal_comma else cells.values
        if matches(values, PLAIN).all():
            cells = replace(cells, values=number_names(values))
    values = unify(cells, report)
    if not forced and len(values) and matches(values, "[01]").all():
        # Booleans whose commonest spellings are 0 and 1 come out as in a clean file.
        return _finish(cells.name, cells.spread(pc.cast(values, pa.float64()).to_numpy(), np.nan), report)
    return pd.Series(pd.array(values.take(pa.array(cells.codes, mask=cells.codes < 0)), "str"))
