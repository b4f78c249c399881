"""Deciding whether each column holds numbers, dates or text, and which of its cells mean that there is no value.

All are parsed before any is settled, because one column can explain another.
"""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pandas as pd

from fairbench.data.reading.category_names import are_truths, name_categories
from fairbench.data.reading.context import Kind, ReadContext, quote, some
from fairbench.data.reading.dates import Dates
from fairbench.data.reading.distinct import Cells, Parsed, matches
from fairbench.data.reading.numbers import Numbers
from fairbench.data.repeats import people
from fairbench.errors import InputError
from fairbench.results.names import counted
from fairbench.spelling import find_column, fold

_EXACT = 2.0**53  # floats hold every whole number below this
_DATE_NAME = re.compile(
    r"(?:^|[\W_])(?:date|datum|dob|born|joined|applied|created|timestamp|at|on)(?:$|[\W_])", re.IGNORECASE
)
_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#NV", "#WERT!"}
# Case matters here: Null and Nan are people's names, and Na is sodium.
_MISSING_AMONG_WORDS = {"?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *_SPREADSHEET_ERRORS}
_BRACKETED = {
    f"{left}{word}{right}"
    for left, right in ("()", "[]", "<>")
    for word in ("null", "blank", "empty", "missing", "na", "n/a", "nan", "nil")
}
MISSING_AMONG_VALUES = {
    *map(str.lower, _MISSING_AMONG_WORDS),
    *_BRACKETED,
    *("-", "--", "---", "–", "—", ".", "..", "...", "??"),
    *("none", "nil", "nat", "missing", "unknown", "n.a.", "n.a", "n/d", "k.a.", "not available"),
}
_REGIONS = {"EU", "EMEA", "APAC", "LATAM"}
_MOSTLY = 0.75
_MOST_LEVELS = 12  # up to here, numbers beside words read as a scale: 0, 1, 2, 3+
_MOST_STRAYS = 20
_CODE = r"[A-Za-z]{1,4}[-/]?\d[\w./-]*"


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
    used: dict[type[Parsed], set[str]] = defaultdict(set)  # the conventions of each kind that mattered
    for name, column in columns.items():
        if isinstance(column, Parsed):
            try:
                columns[name] = _spread(column.cells, column.settle())
                if column.convention:
                    used[type(column)].add(column.convention)
            except InputError as error:
                columns[name] = _excused(cells[name], error, context)
    for each, conventions in used.items():
        context.layout[each.title] = " and ".join(sorted(conventions))
        context.detected[each.option] = min(conventions) if len(conventions) == 1 else None
    for name, column in columns.items():
        if isinstance(column, Cells):
            columns[name] = _text(column, name in forced)
        elif name not in forced and _holds_day_numbers(name, column):
            context.tell(
                f"Column {quote(name)} may hold a spreadsheet's day numbers. It was read as numbers; "
                "format it as dates in the spreadsheet if that is what they are."
            )
    return pd.DataFrame(columns, range(len(cells)), copy=False)


def _excused(column: pd.Series, error: InputError, context: ReadContext) -> Parsed | Cells:
    """A faulty column as text, if the job can do without its values."""
    context.fault(str(column.name), str(error))
    context.tell(f"Column {quote(column.name)} was read as text, and training would stop at it. {error}")
    return _classify(Cells.of(column, context), "text")


def _parse(column: pd.Series, kind: Kind | None, context: ReadContext) -> Parsed | Cells | pd.Series:
    """A finished Series where the source's own type settles it."""
    name, numeric = column.name, kind in (None, "number")
    if pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float"):
        column = column.infer_objects()
    stored = "" if context.options.missing else column.dtype.kind
    if stored in ("i", "u") and numeric and not column.hasnans and column.max() < 2**63:
        return column.astype("int64").reset_index(drop=True)
    if (stored in ("i", "u", "f") and numeric) or (column.dtype.kind, kind) == ("b", "number"):
        return _finish(name, column.to_numpy("float64", na_value=np.nan), context)
    if stored == "M" and kind in (None, "date") and column.notna().any():
        if str(getattr(column.dtype, "tz", "UTC")) != "UTC":
            context.tell(f"Column {quote(name)} has time zones; its times were converted to UTC.")
        return pd.Series(pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]", copy=True))
    cells = Cells.of(column, context)
    if stored and numeric and matches(cells.values, r"0|-?[1-9]\d{0,14}").all():
        return _spread(cells, cells.values.astype("float64"))  # the commonest column, and beyond doubt
    return _classify(cells, kind)


def _holds_day_numbers(name: str, column: pd.Series) -> bool:
    return bool(_DATE_NAME.search(name) and column.dtype.kind in "if" and 1e4 < column.min() <= column.max() < 6e4)


def _spread(cells: Cells, values: pd.Series) -> pd.Series:
    rows = cells.spread(values)
    if rows.dtype.kind == "M":
        return rows
    if (values.abs() >= _EXACT).any() and not rows.hasnans and matches(cells.values, r"-?\d{1,18}").all():
        return cells.spread(cells.values.astype("int64"))
    return _finish(cells.name, rows.to_numpy(), cells.context)


def _finish(name: object, values: np.ndarray, context: ReadContext) -> pd.Series:
    if infinite := people(context.counts, np.isinf(values)):
        context.tell(f"In column {quote(name)}, treated {counted(infinite, 'infinite value')} as missing.")
        values = np.where(np.isinf(values), np.nan, values)
    whole = (values == np.floor(values)).all() and (np.abs(values) < 2.0**63).all()
    return pd.Series(values.astype("int64" if whole else "float64"))


def _text(cells: Cells, forced: bool) -> pd.Series:
    names = name_categories(cells, forced)
    if not forced and len(names) and names.isin(["0", "1"]).all():
        # Booleans whose commonest spellings are 0 and 1 come out as in a clean file.
        return _spread(cells, names.astype("float64"))
    return cells.spread(names)


def _classify(cells: Cells, kind: Kind | None) -> Parsed | Cells:
    """The column parsed as its kind, without its missing values. Text stays as `Cells`."""
    among_values, among_words = _missing(cells.values, kind, cells.context)
    present = cells.without(among_values)
    parsed = None
    # Words such as "None" with no number beside them are categories.
    if kind != "text" and (kind or len(present.values) or among_words.all()):
        parsed = _parse_values(present, kind, list(cells.values[among_values]))
    if parsed and len(parsed.fitting) == 1:
        parsed.shown.update(parsed.fitting)
    missing = among_values if parsed else among_words
    if missing.any():
        cells.context.tell(
            f"In column {quote(cells.name)}, treated {counted(cells.counts[missing].sum(), 'cell')} as missing: "
            f"{some(cells.values[missing])}."
        )
    return parsed or cells.without(missing)


def _missing(values: pd.Series, kind: Kind | None, context: ReadContext) -> tuple[pd.Series, pd.Series]:
    """The values that are missing if the others are numbers or dates, and those that are if the others are words."""
    if context.options.missing is not None:
        words = {fold(word).removesuffix(".0") for word in context.options.missing}  # -999 also stands for -999.0
        named = values.map(fold).astype("str").str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).isin(words)
        return named, named
    lower = values.str.lower()
    among_values = lower.isin(MISSING_AMONG_VALUES)
    if not among_values.any():
        return among_values, among_values
    among_words = values.isin(_MISSING_AMONG_WORDS) | (lower.isin(_BRACKETED) & (context.edition > 1))
    others = values[~among_words]
    codes = matches(others, "[A-Z]{2}").mean() > 0.7 or others.isin(_REGIONS).any()
    if codes or (others.empty and kind == "text"):
        among_words &= values != "NA"  # Namibia, or North America
    return among_values, among_words


def _parse_values(cells: Cells, kind: Kind | None, missing: list[str]) -> Parsed | None:
    if not kind and len(cells.values) and not matches(cells.values, r"(?s).*(?:\pN|∞|(?i:inf)).*").any():
        return None
    numbers = Dates(cells, known_dates=True) if kind == "date" else Numbers(cells)
    if kind and not numbers.valid.all():
        raise InputError(f"{cells.first(~numbers.valid)} is not a {kind}. Correct it, or {_hint(numbers, missing)}.")
    if not kind and numbers.valid.any() and _holds_codes(cells):
        return None
    if numbers.valid.all():
        return numbers
    if are_truths(cells.values):
        return None
    dates = Dates(cells)
    if dates.valid.all():
        return dates
    for parsed in (numbers, dates):
        _judge_mixture(parsed, missing)
    return None


def _holds_codes(cells: Cells) -> bool:
    """Whether a number would lose something: a leading zero, or digits beyond what its type can hold."""
    digits = 19 if cells.codes.isin(cells.values.index).all() else 16
    return bool(
        matches(cells.values, rf"0\d+|\d{{{digits},}}").any() and not matches(cells.values, r"-?\d*[.,]\d+").any()
    )


def _judge_mixture(parsed: Parsed, missing: list[str]) -> None:
    """Refuse measurements with a few strays, which as categories would be silently useless. Codes and scales pass."""
    cells, valid, counts = parsed.cells, parsed.valid, parsed.cells.counts
    share = counts[valid].sum() / counts.sum()
    if share < 0.5:
        return
    measured = cells.values[valid].nunique() > min(_MOST_LEVELS, counts[valid].sum() / 2)
    strays = cells.values[~valid]
    codes = matches(strays, _CODE).all() or (strays.nunique() > _MOST_STRAYS and share < 0.95)
    if share >= _MOSTLY and measured and not codes:
        raise InputError(
            f"{cells.first(~valid)} is not a {parsed.noun}, though {int(share * 100)}% of that column's values are. "
            f"Correct it, {_hint(parsed, missing)}, or pass the column to --categorical or --drop."
        )
    cells.tell(f"mixes {parsed.noun}s with {some(strays, 3)}, so it was read as text.")


def _hint(parsed: Parsed, missing: list[str]) -> str:
    stray = parsed.cells.values[~parsed.valid].iloc[0]
    return f"name it in --missing ({some([*missing, stray])})" if missing else "name it in --missing"
