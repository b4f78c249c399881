"""When two cells are the same value, spelt differently."""

import math
import re
import unicodedata

import numpy as np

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
