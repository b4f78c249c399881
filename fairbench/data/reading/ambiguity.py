"""Values that two conventions read differently, such as 1,234 and 01/02/2024."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import pandas as pd

from fairbench.data.reading.context import ReadContext, quote
from fairbench.data.reading.distinct import Cells
from fairbench.errors import InputError


@dataclass(frozen=True)
class Parsed:
    """A column's values under each convention: `readings` is [values, conventions], empty where one does not fit."""

    noun: ClassVar[str]
    option: ClassVar[str]  # the field of ReadOptions that names a convention
    title: ClassVar[str]

    cells: Cells
    readings: pd.DataFrame

    @cached_property
    def valid(self) -> pd.Series:
        return self.readings.notna().any(axis=1)

    @cached_property
    def fitting(self) -> list[str]:
        """The conventions that read every value."""
        return [name for name, reading in self.readings.items() if not reading.hasnans]

    def assume(self, doubtful: pd.Series, shown: set[str], context: ReadContext) -> str | None:
        """The convention for `doubtful` values, given those that the other columns show."""
        return next(iter(shown)) if len(shown) == 1 and shown <= set(self.fitting) else None

    def settle(self, shown: set[str], context: ReadContext) -> tuple[pd.Series, str | None]:
        """The values, and the convention if it mattered. The column decides, then the flag, then other columns."""
        given, flag = getattr(context.options, self.option), "--" + self.option.replace("_", "-")
        if given in self.fitting:
            return self.readings[given], given
        name = quote(self.cells.name)
        if len(self.fitting) == 1:
            if given:
                context.notices.append(f"Column {name} can only be read with {flag} {self.fitting[0]}, so it was.")
            return self.readings[self.fitting[0]], self.fitting[0]
        if not self.fitting:
            context.notices.append(f"Column {name} has more than one {self.title}; each value was read by its own.")
        one, other = self.fitting[:2] or self.readings.columns[:2]
        values = self.readings[one].fillna(self.readings[other])
        doubtful = self.readings[other].notna() & (values != self.readings[other])
        if not doubtful.any():
            return values, None
        chosen = given or (self.assume(doubtful, shown, context) if self.fitting else None)
        if chosen is None:
            first, second = (self.show(self.readings[each][doubtful].iloc[0]) for each in (one, other))
            raise InputError(
                f"{self.cells.first(doubtful)} could be {first} or {second}. "
                f"Pass {flag} {one} for the first or {flag} {other} for the second."
            )
        return self.readings[chosen].fillna(values), chosen

    @staticmethod
    def show(value: float | pd.Timestamp) -> str:
        return f"{value:%d %B %Y}" if isinstance(value, pd.Timestamp) else f"{value:.10g}"
