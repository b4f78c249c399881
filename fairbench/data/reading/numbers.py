"""Numbers as people write them: decimal commas, thousands marks, currencies, percentages, accountants' negatives."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.cells import FULL_WIDTH, Cells, beyond_ascii, mask, matches
from fairbench.data.reading.report import Report, quote, some
from fairbench.errors import InputError

_EXPONENT = r"(?:[eE][+-]?\d+)?"
PLAIN = rf"[+-]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[RACS])?\$|[€£¥₹₽₩₺₪₫₴₦฿￥円元]|zł|Kč|kr\.?|Rs\.?|руб\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|ZAR"
)
_DRESSED = (
    rf"^(?P<open>[(+-]?) *(?P<before>{CURRENCY})? *(?P<sign>[(+-]?) *"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?{_EXPONENT})"
    rf" *(?P<close>\)?) *(?P<after>%|{CURRENCY})? *(?P<end>[)-]?)$"
)
_SIGNS = "|[+-]|\\(\\)"
_SIMILAR = FULL_WIDTH | str.maketrans("−–\xa0\u202f\u2009’", "--   '") | {ord("∞"): "inf"}
_MARK_PAIRS = ((".", ","), (",", "."))
_POINT_CURRENCIES = {"$", "US$", "£", "¥", "₹"}  # whose users write a comma only between thousands
_MARK_NAMES = {".": "point", ",": "comma"}


def _grammar(decimal: str, thousands: str) -> str:
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in (thousands, " ", "'"))
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return rf"(?:(?:\d+|{grouped}{indian})(?:[{decimal}]\d+)?|[{decimal}]\d+){_EXPONENT}"


_GRAMMARS = {decimal: _grammar(decimal, thousands) for decimal, thousands in _MARK_PAIRS}


@dataclass(frozen=True)
class Numbers:
    """A column's values under each decimal mark: NaN where a value cannot be read that way."""

    cells: Cells
    readings: dict[str, np.ndarray]
    units: np.ndarray  # each value's currency or percent sign, or ""
    plain: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return ~(np.isnan(self.readings["."]) & np.isnan(self.readings[","]))

    @property
    def evidence(self) -> set[str]:
        """The decimal marks without which some value cannot be read."""
        needs = {mark: np.isnan(self.readings[other]) & self.valid for mark, other in _MARK_PAIRS}
        return {mark for mark, needed in needs.items() if (needed & ~self.cells.native).any()}


def parse_numbers(cells: Cells) -> Numbers:
    values = beyond_ascii(cells.values, lambda value: value.translate(_SIMILAR))
    plain = matches(values, PLAIN)
    point, comma = np.full((2, len(values)), np.nan)
    units = np.full(len(values), "", object)
    point[plain] = comma[plain] = pc.cast(values.filter(plain), pa.float64()).to_numpy()
    dotted = plain & ~cells.native & mask(pc.match_substring(values, "."))
    if dotted.any():
        could_be_thousands = matches(values, r"[+-]?[1-9]\d{0,2}\.\d{3}")
        comma[dotted] = np.where(could_be_thousands[dotted], np.round(point[dotted] * 1000), np.nan)
    if not plain.all():
        dressed = ~plain & ~cells.native & mask(pc.match_substring_regex(values, _DRESSED))
        if dressed.any():
            point[dressed], comma[dressed], units[dressed] = _undress(values.filter(dressed))
    return Numbers(cells, {".": point, ",": comma}, units, plain)


def _undress(values: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    parts = pc.extract_regex(values.cast(pa.string()), _DRESSED)
    signs = pc.binary_join_element_wise(*(parts.field(name) for name in ("open", "sign", "close", "end")), "")
    units = pc.binary_join_element_wise(parts.field("before"), parts.field("after"), "")
    digits = parts.field("digits")
    # Shifting the exponent gives exactly the float that 0.07 does; dividing 7.0 by 100 need not.
    percent = mask(pc.equal(units, "%"))
    scientific = mask(pc.match_substring(digits, "e", ignore_case=True))
    shift = pa.array(np.where(percent & ~scientific, "e-2", ""), pa.string())
    scale = np.where(matches(signs, r"-|\(\)"), -1.0, 1.0) * np.where(percent & scientific, 0.01, 1.0)
    readings = np.full((2, len(values)), np.nan)
    for reading, (decimal, thousands) in zip(readings, _MARK_PAIRS, strict=True):
        valid = matches(signs, _SIGNS) & matches(digits, _GRAMMARS[decimal])
        bare = pc.replace_substring_regex(digits.filter(valid), f"[{thousands} ']", "")
        bare = pc.binary_join_element_wise(pc.replace_substring(bare, decimal, "."), shift.filter(valid), "")
        reading[valid] = pc.cast(bare, pa.float64()).to_numpy() * scale[valid]
    return readings[0], readings[1], units.to_numpy(zero_copy_only=False)


class DecimalMarks:
    """Settles values such as 1,234 by the other values in their column, then the option, then the other columns."""

    def __init__(self, option: str | None, separator: str | None, columns: list[Numbers]) -> None:
        self._option, self._separator = option, separator
        self._shown = {mark for numbers in columns for mark in numbers.evidence}
        self.used: set[str] = set()

    def read(self, numbers: Numbers, report: Report) -> np.ndarray:
        """One float for each of the column's values."""
        point, comma = numbers.readings["."], numbers.readings[","]
        result = np.where(np.isnan(point), comma, point)
        doubtful = (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
        marks = numbers.evidence
        name = quote(numbers.cells.name)
        if doubtful.any():
            mark = next(iter(marks)) if len(marks) == 1 else self._settle(numbers, doubtful, report)
            result[doubtful] = numbers.readings[mark][doubtful]
            marks = marks | {mark}
        if len(marks) == 2:
            report.notices.append(f"Column {name} has both decimal points and decimal commas; both were read.")
        elif self._option and marks - {self._option}:
            report.notices.append(
                f"Column {name} can only be read with a decimal {_MARK_NAMES[min(marks)]}, so it was."
            )
        self.used |= marks
        _check_units(numbers, result, report)
        return result

    def _settle(self, numbers: Numbers, doubtful: np.ndarray, report: Report) -> str:
        if self._option:
            return self._option
        cells = numbers.cells
        only_points = not mask(pc.match_substring(cells.values.filter(doubtful), ",")).any()
        if not numbers.evidence:
            if only_points and (self._separator == "," or (not self._shown and self._separator != ";")):
                return "."
            if len(self._shown) == 1:
                return next(iter(self._shown))
            in_dollars = not only_points and set(numbers.units[doubtful]) <= _POINT_CURRENCIES
            if not self._shown and (self._separator == "," or in_dollars):
                report.notices.append(
                    f"{cells.first(doubtful)} and its like were read with a thousands comma; "
                    "pass --decimal , if it is a decimal comma."
                )
                return "."
        point, comma = (numbers.readings[mark][doubtful][0] for mark in ".,")
        raise InputError(
            f"{cells.first(doubtful)} could be {point:.10g} or {comma:.10g}. "
            "Pass --decimal . for the first or --decimal , for the second."
        )


def _check_units(numbers: Numbers, result: np.ndarray, report: Report) -> None:
    cells, units = numbers.cells, numbers.units
    if numbers.plain.all():
        return
    found = [unit for unit in dict.fromkeys(units) if unit]
    remedy = "Give the column one unit, or pass it to --categorical or --drop."
    if len({{"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}.get(unit, unit) for unit in found}) > 1:
        raise InputError(f"{cells.first(units == found[1])} is in a column that mixes {some(found)}. {remedy}")
    if found == ["%"]:
        bare = (units == "") & (result != 0) & ~cells.native
        if bare.any():
            raise InputError(f"{cells.first(bare)} has no percent sign, and other cells there do. {remedy}")
        report.notices.append(f"Column {quote(cells.name)} holds percentages, read as fractions: 50% is 0.5.")
    elif found:
        report.notices.append(f"Column {quote(cells.name)} was read as numbers, without the {quote(found[0])}.")
