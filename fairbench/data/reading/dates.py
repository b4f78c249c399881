"""Dates as people write them. General parsers guess the order cell by cell; here a whole column has one order."""

import re

import pandas as pd

from fairbench.data.reading.distinct import Cells, Parsed, matches, parts
from fairbench.errors import InputError

_USUAL_CENTURY = 1969
_MONTHS = "january february march april may june july august september october november december"
_MONTH = rf"(?:{'|'.join(name[:length] for name in _MONTHS.split() for length in (9, 4, 3))})\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_SPELLINGS = (
    r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}日?",
    rf"\d{{1,2}}[-/]\d{{1,2}}[-/]{_YEAR}",
    r"\d{1,2}\. ?\d{1,2}\. ?\d{4}|\d\d\.\d\d\.\d\d",  # but not a version such as 1.2.10
    rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}}",
)
DATE = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{'|'.join(_SPELLINGS)})"
    r"(?:(?:t|,? +)(?P<time>(?P<hour>\d{1,2}):\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[+-]\d\d(?::?\d\d)?))?)?"
)


class Dates(Parsed):
    """The conventions are the orders of day, month and year."""

    noun, option, title, style = "date", "date_order", "date order", "%d %B %Y"

    def __init__(self, cells: Cells, known_dates: bool = False) -> None:
        """With `known_dates`, 20240131 and a spreadsheet's day number 45322 count too."""
        text, options = cells.values.str.lower(), cells.context.options
        if known_dates:
            text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
            seconds = (text[matches(text, r"\d{5}(?:\.\d+)?")].astype("float64") * 86400).round()
            text = (pd.Timestamp("1899-12-30") + seconds.astype("timedelta64[s]")).astype("str").combine_first(text)
        self.found, self.century = parts(text, DATE), options.century or _USUAL_CENTURY
        if self.found.empty:
            super().__init__(cells, pd.DataFrame({"ymd": pd.NaT}, text.index, dtype="datetime64[us]"))
            return
        day, times = self.found["day"], _times(self.found)
        readings = pd.DataFrame(index=text.index)
        for order in ("dmy", "mdy", "ymd"):
            iso = day.map({each: _iso(each, order, self.century) for each in day.unique()})
            readings[order] = (pd.to_datetime(iso, format="%Y-%m-%d", errors="coerce") + times).astype("datetime64[us]")
        # Hardly anyone writes 24/01/31, so year-first is a guess only when nothing else fits.
        if options.date_order != "ymd" and not (readings["dmy"].hasnans and readings["mdy"].hasnans):
            del readings["ymd"]
        super().__init__(cells, readings)

    def assume(self, doubtful: pd.Series) -> str | None:
        dotted = self.cells.values[doubtful].str.match(r"\d+\.").all()  # no country writes month.day.year
        return super().assume(doubtful) or ("dmy" if dotted else None)

    def settle(self) -> pd.Series:
        if not self.fitting:
            raise InputError(
                f"{self.cells.first(self.readings['mdy'].isna())} cannot have the month first, and other dates there "
                "cannot have the day first. Write them one way, or pass the column to --drop."
            )
        if self.found["zone"].str.contains("[1-9]").any():
            self.cells.tell("has time zones; its times were converted to UTC.")
        if not self.found["day"].str.contains(r"\d{4}").all():
            self.cells.tell(
                f"has two-digit years, read as {self.century} to {self.century + 99}. "
                "To start elsewhere, pass the first year: --century 1930."
            )
        return super().settle()


def _iso(day: str, order: str, century: int) -> str:
    """`day` as year-month-day. It may be no real date in this order."""
    numbers = re.findall(r"\d+", day)
    if len(numbers) == 2:
        numbers.insert(1, next(str(month) for month, name in enumerate(_MONTHS.split(), 1) if name[:3] in day))
        order = "dmy"
    fields = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    year = century + (int(fields["y"]) - century) % 100 if len(fields["y"]) == 2 else fields["y"]
    return f"{year}-{fields['m']}-{fields['d']}"


def _times(found: pd.DataFrame) -> pd.Series:
    """Each value's time since midnight in UTC."""
    written = "2000-01-01 " + found["time"].replace("", "0:00") + found["zone"]
    times = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce") - pd.Timestamp("2000-01-01", tz="UTC")
    hour, half = ("0" + found["hour"]).astype("int64"), found["half"]
    shift = (12 * (half == "pm") - 12 * (hour == 12)).where(hour <= 12).where(half != "", 0)
    return (times + shift * pd.Timedelta(hours=1)).dt.round("us").dt.as_unit("us")
