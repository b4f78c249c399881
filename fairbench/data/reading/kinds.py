"""Deciding whether a column holds numbers, dates or text."""

import numpy as np

from fairbench.data.reading import missing
from fairbench.data.reading.categories import truths
from fairbench.data.reading.cells import Cells, matches
from fairbench.data.reading.dates import Dates, parse_dates
from fairbench.data.reading.numbers import Numbers, parse_numbers
from fairbench.data.reading.report import Kind, Report, count, quote, some
from fairbench.errors import InputError

_MOSTLY = 0.75
_MOST_LEVELS = 12  # up to here, numbers beside words read as a scale: 0, 1, 2, 3+
_MOST_STRAYS = 20
_CODE = r"[A-Za-z]{1,4}[-/]?\d[\w./-]*"


def classify(
    cells: Cells, kind: Kind | None, spellings: tuple[str, ...] | None, report: Report
) -> Numbers | Dates | Cells:
    """The column parsed as its kind, without its missing values. Text stays as `Cells`."""
    if spellings is None:
        absent = missing.among_values(cells)
        absent_from_text = missing.among_words(cells, kind == "text") if absent.any() else absent
    else:
        absent = absent_from_text = missing.declared(cells, spellings)
    present = cells.without(absent)
    parsed: Numbers | Dates | None = None
    # Words such as "None" with no number beside them are categories.
    if kind != "text" and (kind or len(present.values) or absent_from_text.all()):
        parsed = _parse(present, kind, cells.values.filter(absent).to_pylist(), report)
    if parsed is None:
        absent = absent_from_text
    if absent.any():
        words = some(dict.fromkeys(cells.values.filter(absent).to_pylist()))
        report.notices.append(
            f"In column {quote(cells.name)}, treated {count(cells.counts[absent].sum(), 'cell')} as missing: {words}."
        )
    return parsed or cells.without(absent)


def _parse(cells: Cells, kind: Kind | None, absent: list[str], report: Report) -> Numbers | Dates | None:
    if kind:
        parsed = parse_numbers(cells) if kind == "number" else parse_dates(cells, known_dates=True)
        if not parsed.valid.all():
            raise InputError(f"{cells.first(~parsed.valid)} is not a {kind}. Correct it, or {_hint(parsed, absent)}.")
        return parsed
    numbers = parse_numbers(cells)
    if numbers.valid.any() and _holds_codes(cells):
        return None
    if numbers.valid.all():
        return numbers
    if truths(cells) is not None:
        return None
    dates = parse_dates(cells)
    if dates.valid.all():
        return dates
    _judge_mixture(numbers, "number", absent, report)
    _judge_mixture(dates, "date", absent, report)
    return None


def _holds_codes(cells: Cells) -> bool:
    """Whether a number would lose something: a leading zero, or digits beyond what its type can hold."""
    digits = 16 if (cells.codes < 0).any() else 19
    return (
        bool(matches(cells.values, rf"0\d+|\d{{{digits},}}").any()) and not matches(cells.values, r"-?\d*[.,]\d+").any()
    )


def _judge_mixture(parsed: Numbers | Dates, noun: str, absent: list[str], report: Report) -> None:
    """Refuse measurements with a few strays, which as categories would be silently useless. Codes and scales pass."""
    cells, valid = parsed.cells, parsed.valid
    counts = cells.counts
    share = counts[valid].sum() / counts.sum()
    if share < 0.5:
        return
    measured = valid.sum() > min(_MOST_LEVELS, counts[valid].sum() / 2)
    strays = cells.values.filter(~valid)
    codes = matches(strays, _CODE).all() or (len(strays) > _MOST_STRAYS and share < 0.95)
    if share >= _MOSTLY and measured and not codes:
        raise InputError(
            f"{cells.first(~valid)} is not a {noun}, though {int(share * 100)}% of that column's values are. "
            f"Correct it, {_hint(parsed, absent)}, or pass the column to --categorical or --drop."
        )
    report.notices.append(
        f"Column {quote(cells.name)} mixes {noun}s with {some(strays.to_pylist(), 3)}, so it was read as text."
    )


def _hint(parsed: Numbers | Dates, absent: list[str]) -> str:
    stray = parsed.cells.values[int(np.argmin(parsed.valid))].as_py()
    return f"name it in --missing ({some([*dict.fromkeys(absent), stray])})" if absent else "name it in --missing"
