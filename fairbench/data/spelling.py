"""When two cells are the same value, spelt differently."""

import math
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


def truth(value: object) -> bool | None:
    """The truth value that a cell could spell. Trust it only where a whole column is such words."""
    key = fold(value)
    return True if key in _TRUE else False if key in _FALSE else None
