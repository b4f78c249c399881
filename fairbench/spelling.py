"""When two cells, or two columns' names, are the same thing, spelt differently."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from fairbench.errors import unknown

_TRUE = frozenset({"true", "t", "yes", "y", "on", "1"})
_FALSE = frozenset({"false", "f", "no", "n", "off", "0"})


def as_text(value: object) -> str:
    """A cell as a category's name: 1.0 and 1 are both "1"."""
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return str(value)


def fold(value: object) -> str:
    """A key that is equal for spellings that differ only in case, padding or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", as_text(value)).casefold().split())


def bare(value: object) -> str:
    """A looser key than `fold`, which also ignores letters' widths and a stray ending, as in ">50K."."""
    return fold(unicodedata.normalize("NFKC", as_text(value))).rstrip(".;").strip("\"'")


def words(name: str) -> str:
    """A column's name as lower-case words: "CustomerID" is "customer id"."""
    return " ".join(re.findall(r"[^\s_.:#()-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def truth(value: object) -> bool | None:
    """The truth value that a cell could spell. Trust it only where a whole column is such words."""
    key = fold(value)
    return True if key in _TRUE else False if key in _FALSE else None


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column called `name`, or else the only one whose name differs from it just in case or padding."""
    names = list(columns)
    if name in names:
        return name
    matches = [column for column in names if fold(column) == fold(name)]
    if len(matches) != 1:
        raise unknown("column", name, names)
    return matches[0]


def find_columns(names: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    """The columns that `names` mean. An entry that is no column's name may be several, separated by commas."""
    known, found = {fold(column) for column in columns}, []
    for name in names:
        parts = name.split(",")
        while parts:
            # A column's own name may hold commas, so the longest run of parts that names one is taken.
            count = next((n for n in range(len(parts), 1, -1) if fold(",".join(parts[:n])) in known), 1)
            part, parts = ",".join(parts[:count]), parts[count:]
            if part.strip() or "," not in name:
                found.append(find_column(part, columns))
    return tuple(dict.fromkeys(found))
