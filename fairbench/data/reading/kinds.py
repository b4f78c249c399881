"""Deciding whether a column holds numbers, dates or text, and which of its cells mean that there is no value."""

import pandas as pd

from fairbench.data.reading.ambiguity import Parsed
from fairbench.data.reading.category_names import are_truths
from fairbench.data.reading.context import Kind, ReadContext, count, quote, some
from fairbench.data.reading.dates import parse_dates
from fairbench.data.reading.distinct import Cells, matches
from fairbench.data.reading.numbers import parse_numbers
from fairbench.errors import InputError
from fairbench.spelling import fold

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


def classify(cells: Cells, kind: Kind | None, context: ReadContext) -> Parsed | Cells:
    """The column parsed as its kind, without its missing values. Text stays as `Cells`."""
    among_values, among_words = _missing(cells.values, kind, context)
    present = cells.without(among_values)
    parsed = None
    # Words such as "None" with no number beside them are categories.
    if kind != "text" and (kind or len(present.values) or among_words.all()):
        parsed = _parse(present, kind, list(cells.values[among_values]), context)
    missing = among_values if parsed else among_words
    if missing.any():
        context.notices.append(
            f"In column {quote(cells.name)}, treated {count(cells.counts[missing].sum(), 'cell')} as missing: "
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


def _parse(cells: Cells, kind: Kind | None, missing: list[str], context: ReadContext) -> Parsed | None:
    if not kind and len(cells.values) and not matches(cells.values, r"(?s).*(?:\pN|∞|(?i:inf)).*").any():
        return None
    numbers = parse_dates(cells, context, known_dates=True) if kind == "date" else parse_numbers(cells)
    if kind and not numbers.valid.all():
        raise InputError(f"{cells.first(~numbers.valid)} is not a {kind}. Correct it, or {_hint(numbers, missing)}.")
    if not kind and numbers.valid.any() and _holds_codes(cells):
        return None
    if numbers.valid.all():
        return numbers
    if are_truths(cells.values):
        return None
    dates = parse_dates(cells, context)
    if dates.valid.all():
        return dates
    for parsed in (numbers, dates):
        _judge_mixture(parsed, missing, context)
    return None


def _holds_codes(cells: Cells) -> bool:
    """Whether a number would lose something: a leading zero, or digits beyond what its type can hold."""
    digits = 16 if cells.counts.sum() < len(cells.codes) else 19
    return bool(
        matches(cells.values, rf"0\d+|\d{{{digits},}}").any() and not matches(cells.values, r"-?\d*[.,]\d+").any()
    )


def _judge_mixture(parsed: Parsed, missing: list[str], context: ReadContext) -> None:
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
    context.notices.append(
        f"Column {quote(cells.name)} mixes {parsed.noun}s with {some(strays, 3)}, so it was read as text."
    )


def _hint(parsed: Parsed, missing: list[str]) -> str:
    stray = parsed.cells.values[~parsed.valid].iloc[0]
    return f"name it in --missing ({some([*missing, stray])})" if missing else "name it in --missing"
