"""Dates as people write them. General parsers guess the order cell by cell; here a whole column has one order."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.cells import Cells, mask, matches
from fairbench.data.reading.report import Report, quote
from fairbench.errors import InputError

NO_DATE = np.datetime64("NaT", "us")
_ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_MONTH = rf"(?:{'|'.join(_MONTHS)})\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_SPELLINGS = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    rf"\d{{1,2}}[-/]\d{{1,2}}[-/]{_YEAR}",
    r"\d{1,2}\. ?\d{1,2}\. ?\d{4}|\d\d\.\d\d\.\d\d",  # but not a version such as 1.2.10
    rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}}",
    r"\d{4}年\d{1,2}月\d{1,2}日",
)
DATE = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{'|'.join(_SPELLINGS)})"
    r"(?:(?:t|,? +)(?P<time>\d{1,2}:\d\d(?::\d\d)?)(?P<fraction>\.\d+)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


@dataclass(frozen=True)
class Dates:
    """A column's values under each order of day, month and year: NaT where a value cannot be read that way."""

    cells: Cells
    readings: dict[str, np.ndarray]
    zoned: bool = False
    short_years: bool = False

    @property
    def valid(self) -> np.ndarray:
        return ~np.all([np.isnat(reading) for reading in self.readings.values()], axis=0)

    @property
    def orders(self) -> list[str]:
        """The orders that read every date."""
        valid = self.valid
        orders = [order for order in _ORDERS if not np.isnat(self.readings[order][valid]).any()]
        # Hardly anyone writes 24/01/31, so year-first is a guess only when nothing else fits.
        return [order for order in orders if order != "ymd"] or orders


def parse_dates(cells: Cells, known_dates: bool = False) -> Dates:
    """With `known_dates`, 20240131 and a spreadsheet's day number 45322 count too."""
    values = pc.ascii_lower(cells.values)
    if known_dates:
        values = pc.replace_substring_regex(values, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    readings = {order: np.full(len(values), NO_DATE) for order in _ORDERS}
    zoned = short_years = False
    if (found := matches(values, DATE)).any():
        parts = pc.extract_regex(values.filter(found), f"^{DATE}$")
        days = parts.field("day").dictionary_encode()
        spellings = days.dictionary.to_pylist()
        times = _times(parts)
        for order, reading in readings.items():
            dates = np.array([_day(spelling, order) for spelling in spellings], "datetime64[us]")
            reading[found] = dates[days.indices.to_numpy()] + times
        zoned = bool(matches(parts.field("zone"), r"[+-].*[1-9].*").any())
        short_years = not mask(pc.match_substring_regex(days.dictionary, r"\d{4}")).all()
    if known_dates and (serial := matches(values, r"\d{5}(?:\.\d+)?")).any():
        seconds = np.round(pc.cast(values.filter(serial), pa.float64()).to_numpy() * 86400)
        for reading in readings.values():
            reading[serial] = _SPREADSHEET_EPOCH + seconds.astype("timedelta64[s]")
    return Dates(cells, readings, zoned, short_years)


def _day(spelling: str, order: str) -> datetime.date | None:
    numbers = re.findall(r"\d+", spelling)
    if len(numbers) == 2:
        month = next(_MONTHS[word] for word in re.findall("[a-z]{3}", re.sub(r"\d(st|nd|rd|th)", "", spelling)))
        numbers.insert(1, str(month))
        order = "dmy"
    if len(numbers[0]) == 4:
        order = "ymd"
    fields = dict(zip(order, numbers, strict=True))
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError):
        return datetime.date(year, int(fields["m"]), int(fields["d"])) if len(fields["y"]) > 1 else None
    return None


def _times(parts: pa.StructArray) -> np.ndarray:
    """Each value's time since midnight in UTC."""
    clocks = pc.binary_join_element_wise(
        *(parts.field(name).cast(pa.string()) for name in ("time", "half", "zone")), "|"
    )
    clocks = clocks.dictionary_encode()
    seconds = np.array([_seconds(*clock.split("|")) for clock in clocks.dictionary.to_pylist()], "timedelta64[s]")
    fractions = pc.cast(pc.utf8_replace_slice(parts.field("fraction"), 0, 0, "0"), pa.float64()).to_numpy()
    return seconds[clocks.indices.to_numpy()] + np.round(fractions * 1e6).astype("timedelta64[us]")


def _seconds(time: str, half: str, zone: str) -> int | None:
    hour, minute, second = [*map(int, (time or "0").split(":")), 0, 0][:3]
    if hour > (12 if half else 24) or minute > 59 or second > 60:
        return None
    if half:
        hour = hour % 12 + 12 * (half == "pm")
    if zone.startswith(("+", "-")):
        minute -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0))
    return 3600 * hour + 60 * minute + second


class DateOrders:
    """Settles values such as 01/02/2024 by the other values in their column, then the option, then other columns."""

    def __init__(self, option: str | None, columns: list[Dates]) -> None:
        self._option = option
        self._shown = {orders[0] for dates in columns if len(orders := dates.orders) == 1}
        self.used: set[str] = set()

    def read(self, dates: Dates, report: Report) -> np.ndarray:
        """One date for each of the column's values."""
        name = quote(dates.cells.name)
        if dates.zoned:
            report.notices.append(f"Column {name} has time zones; its times were converted to UTC.")
        if dates.short_years:
            report.notices.append(f"Column {name} has two-digit years, read as 1969 to 2068.")
        if all(np.array_equal(reading, dates.readings["ymd"]) for reading in dates.readings.values()):
            return dates.readings["ymd"]
        order = self._settle(dates, report)
        self.used.add(order)
        return dates.readings[order]

    def _settle(self, dates: Dates, report: Report) -> str:
        cells, readings, orders = dates.cells, dates.readings, dates.orders
        if self._option and not np.isnat(readings[self._option]).any():
            return self._option
        if not orders:
            raise InputError(
                f"{cells.first(np.isnat(readings['mdy']))} cannot have the month first, and other dates there cannot "
                "have the day first. Write them one way, or pass the column to --drop."
            )
        if len(orders) == 1:
            if self._option:
                report.notices.append(f"Column {quote(cells.name)} can only be read as {orders[0]}, so it was.")
            return orders[0]
        doubtful = readings["dmy"] != readings["mdy"]
        if not doubtful.any():
            return min(self._shown & set(orders), default="dmy")
        if len(self._shown) == 1 and self._shown <= set(orders):
            return next(iter(self._shown))
        if matches(cells.values.filter(doubtful), r"\d+\..*").all():
            return "dmy"  # no country writes month.day.year
        raise InputError(
            f"{cells.first(doubtful)} could have the day or the month first. Pass --date-order dmy or --date-order mdy."
        )
