"""One column of a schema: its type, its values, and the numbers that stand for them.

A *coded* cell is a float64: a number itself, a category's position, or a date's days since 1970. NaN is missing.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from fairbench.data.description import Description
from fairbench.data.repeats import levels, quantiles
from fairbench.errors import InputError, unknown
from fairbench.spelling import as_text, bare, fold, truth

MOST_LISTED_NUMBERS = 10
WIDEST_LISTED_SPAN = 1_000
_EPOCH = pd.Timestamp("1970-01-01")
_MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True)
class Column:
    """A column, with the values that its counterparts take if it is a sensitive attribute.

    Example:
        names = [attribute.name for attribute in task.counterparts.attributes]
    """

    name: str
    kind: Literal["number", "category", "date"]
    categories: tuple[str, ...] = ()
    domain: Literal["choice", "integer", "interval"] = "choice"
    choices: tuple[float, ...] = ()  # coded
    low: float = 0.0
    high: float = 0.0
    bins: tuple[float, ...] = ()  # each edge starts a new group

    @property
    def values(self) -> np.ndarray | None:
        """Every coded value, in order; None for an interval."""
        if self.domain == "interval":
            return None
        return np.array(self.choices) if self.domain == "choice" else np.arange(self.low, self.high + 1)

    def only(self, values: Iterable[float]) -> "Column":
        """This column, limited to some coded values."""
        choices = tuple(map(float, values))
        return replace(self, domain="choice", choices=choices, low=min(choices), high=max(choices))

    def commonest_first(self, coded: np.ndarray) -> "Column":
        """This column with its choices in an order that does not depend on their names: by their count in `coded`."""
        if self.domain != "choice":
            return self
        return self.only(sorted(self.choices, key=lambda value: -np.count_nonzero(coded == value)))

    def code(self, cells: pd.Series) -> np.ndarray:
        """Typed cells as coded values. An unseen category is missing."""
        if self.kind == "category":
            return code_categories(cells, self.categories)
        if self.kind == "date" and cells.dtype.kind == "M":
            cells = (cells - _EPOCH) / pd.Timedelta(days=1)
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)

    def parse(self, text: str, key: str) -> float:
        """The coded value that the description's `key` writes as `text`."""
        try:
            value = self.code(pd.Series([pd.Timestamp(text) if self.kind == "date" else text]))[0]
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            known = f" Its values: {', '.join(self.categories[:40])}." if self.categories else ""
            raise InputError(f"The description's {key!r} gives {text!r}, which is no value of {self.name!r}.{known}")
        return float(value)

    def decode(self, coded: np.ndarray) -> pd.Series:
        """Coded values as typed cells."""
        if self.kind == "category":
            codes = np.nan_to_num(coded, nan=-1).astype(np.int64)
            return pd.Series(pd.Categorical.from_codes(codes, self.categories)).astype("str")
        if self.kind == "date":
            return pd.Series((coded * _MILLISECONDS_A_DAY).round().astype("datetime64[ms]"))
        whole = self.domain != "interval" and (coded == coded.round()).all()
        return pd.Series(coded.astype(np.int64) if whole else coded)

    def show(self, value: float) -> str:
        """One coded value, as the user would write it."""
        if math.isnan(value):
            return ""
        return as_text(self.decode(np.array([value]))[0]).removesuffix(" 00:00:00")

    @property
    def members(self) -> Sequence[float]:
        """The coded value of each group, where there are no bins."""
        return range(len(self.categories)) or self.choices

    @property
    def group_names(self) -> tuple[str, ...]:
        """The groups that group metrics compare: bins where there are any, else the values."""
        if not self.bins:
            return tuple(self.categories[int(value)] if self.categories else self.show(value) for value in self.members)
        edges = [self.show(edge) if self.kind == "date" else as_text(float(f"{edge:.10g}")) for edge in self.bins]
        return (
            f"under {edges[0]}",
            *(f"{low} to under {high}" for low, high in pairwise(edges)),
            f"{edges[-1]} or more",
        )

    def group(self, coded: np.ndarray) -> np.ndarray:
        """Each coded value's position in `group_names`; -1 where it is unknown."""
        if self.bins:
            return np.where(np.isnan(coded), -1, np.searchsorted(self.bins, coded, side="right"))
        return pd.Index(self.members, dtype=np.float64).get_indexer(coded)


def known(coded: np.ndarray) -> np.ndarray:
    """The cells that are not missing."""
    return coded[~np.isnan(coded)]


def code_categories(cells: pd.Series, categories: tuple[str, ...]) -> np.ndarray:
    """Each cell's position in `categories`, or NaN.

    The exact spelling comes first. Failing that, case, padding, a stray full stop, and the way of writing a number or
    a yes do not matter.
    """
    positions: dict[object, int] = {}
    yes_or_no = len(categories) == 2 and set(map(truth, categories)) == {False, True}
    for position, category in enumerate(categories):
        for key in _spellings(category, yes_or_no):
            positions.setdefault(key, position)
    codes, distinct = pd.factorize(cells)
    found = [
        next((positions[key] for key in _spellings(value, yes_or_no) if key in positions), np.nan) for value in distinct
    ]
    return np.array([*found, np.nan], dtype=np.float64)[codes]


def find_category(name: str, categories: tuple[str, ...], role: str) -> int:
    """The position of the category that a user means by `name`. An error calls it an unknown `role`."""
    (position,) = code_categories(pd.Series([name]), categories)
    if np.isnan(position):
        raise unknown(role, name, categories)
    return int(position)


def _spellings(value: object, yes_or_no: bool) -> list[object]:
    """The keys under which a value may be known, the most exact first."""
    keys = [
        ("exact", as_text(value)),
        fold(value),
        fold(as_text(value).removeprefix("'")),  # as our own CSV writes a value that a spreadsheet would run
        as_number(value),
        ("truth", truth(value)) if yes_or_no else None,
        ("bare", bare(value)),
    ]
    return [key for key in keys if key is not None]


def as_number(value: object) -> float | None:
    """The finite number that a category's name spells, if any."""
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in str(value) else None


def sorted_names(values: Iterable[object], *, ignoring_case: bool = True) -> tuple[str, ...]:
    """Distinct values as text: numbers in numeric order, anything else alphabetically."""
    names = sorted(set(map(as_text, values)))  # which settles ties
    if None not in map(as_number, names):
        return tuple(sorted(names, key=float))
    return tuple(sorted(names, key=fold if ignoring_case else str))


def describe_column(name: str, cells: pd.Series, description: Description, counts: np.ndarray | None = None) -> Column:
    """The column that `cells` hold, with what the description states in place of what they show."""
    stated = description.values.get(name, ())
    if cells.dtype.kind in "biufM":
        column = Column(name, "date" if cells.dtype.kind == "M" else "number")
        column = _describe_numbers(column, column.code(cells), description, counts)
    else:
        for key in ("continuous", "ranges", "bins"):
            if name in getattr(description, key):
                raise InputError(f"Column {name!r} holds categories, so {key!r} cannot apply to it.")
        found = cells.dropna().unique()
        seen = set(map(fold, found))
        categories = sorted_names([*found, *(text for text in stated if fold(text) not in seen)])
        column = Column(name, "category", categories).only(range(max(len(categories), 1)))
    if not stated:
        return column
    column = column.only(dict.fromkeys(column.parse(text, "values") for text in stated))
    few = len(column.choices) <= MOST_LISTED_NUMBERS and name not in description.bins
    return replace(column, bins=()) if few else column


def _describe_numbers(column: Column, coded: np.ndarray, description: Description, counts: np.ndarray | None) -> Column:
    distinct, sizes = levels(counts, coded)
    if not len(distinct):
        return column.only([0])
    span = description.ranges.get(column.name)
    low, high = (span.low, span.high) if span else (float(distinct[0]), float(distinct[-1]))
    bins = description.bins.get(column.name, ())
    continuous = column.name in description.continuous
    if len(distinct) <= MOST_LISTED_NUMBERS and not continuous and not span:
        return replace(column.only(distinct), bins=bins)
    whole = not (distinct % 1).any() and low % 1 == high % 1 == 0
    if not bins:
        quartiles = np.unique(quantiles(sizes, distinct, [0.25, 0.5, 0.75]))
        # Where most rows share the lowest value, every quartile is that value; set those rows against the rest.
        bins = tuple(quartiles[quartiles > distinct[0]].tolist()) or (float(distinct[:2][-1]),)
    listed = whole and not continuous and high - low <= WIDEST_LISTED_SPAN
    return replace(column, domain="integer" if listed else "interval", low=low, high=high, bins=bins)
