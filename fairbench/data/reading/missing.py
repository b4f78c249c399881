"""Which cells mean that there is no value. A word can be missing among numbers and a category among words."""

import numpy as np
import pyarrow.compute as pc

from fairbench.data.reading.cells import Cells, among, beyond_ascii, matches
from fairbench.data.spelling import fold

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#NV", "#WERT!"}
# Case matters here: Null and Nan are people's names, and Na is sodium.
_AMONG_WORDS = frozenset({"?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N"} | _SPREADSHEET_ERRORS)
_DASHES = {"-", "--", "---", "–", "—", ".", "..", "...", "??"}
_PHRASES = {
    "none",
    "nil",
    "nat",
    "missing",
    "unknown",
    "n.a.",
    "n.a",
    "n/d",
    "k.a.",
    "not available",
    "(null)",
    "(blank)",
}
AMONG_VALUES = frozenset({word.lower() for word in _AMONG_WORDS} | _DASHES | _PHRASES)
_REGIONS = frozenset({"EU", "EMEA", "APAC", "LATAM"})


def declared(cells: Cells, spellings: tuple[str, ...]) -> np.ndarray:
    """The values that --missing names. -999 also stands for -999.0."""
    keys = pc.replace_substring_regex(pc.ascii_lower(beyond_ascii(cells.values, fold)), r"^(-?\d+)\.0+$", r"\1")
    words = frozenset(map(fold, spellings))
    return among(keys, words | {word.removesuffix(".0") for word in words})


def among_values(cells: Cells) -> np.ndarray:
    """The values that are missing if the others are numbers or dates."""
    return among(pc.ascii_lower(cells.values), AMONG_VALUES)


def among_words(cells: Cells, known_text: bool) -> np.ndarray:
    """The values that are missing if the others are categories."""
    missing = among(cells.values, _AMONG_WORDS)
    if missing.any():
        others = cells.values.filter(~missing)
        is_code = (
            matches(others, "[A-Z]{2}").mean() > 0.7 or among(others, _REGIONS).any() if len(others) else known_text
        )
        if is_code:  # Namibia, or North America
            missing &= ~matches(cells.values, "NA")
    return missing
