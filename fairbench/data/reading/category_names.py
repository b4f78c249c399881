"""Giving each category one spelling."""

import pandas as pd

from fairbench.data.reading.context import quote
from fairbench.data.reading.distinct import FULL_WIDTH, Cells, matches, translated
from fairbench.data.reading.numbers import PLAIN
from fairbench.results.names import listed
from fairbench.spelling import as_text, fold, truth

# Credit ratings and genotypes, in which Aa is not AA.
_GRADE = r"[a-c]{1,3}[0-9+-]?|(?:([a-z])\1+)+"


def are_truths(values: pd.Series) -> bool:
    """Whether the whole column is boolean words."""
    if values.nunique() > 100:
        return False
    words = {fold(value.translate(FULL_WIDTH)) for value in values.unique()}
    # Lone letters such as f, n and t may be codes of their own.
    letters = all(len(word) == 1 and word.isalpha() for word in words) and words != set("tfyn")
    return not (None in map(truth, words) or letters or words <= {"0", "1"})


def name_categories(cells: Cells, forced: bool) -> pd.Series:
    """Each value's category. A column that is `forced` to be text keeps its spellings apart."""
    names, context = cells.values, cells.context
    decimal_comma = "," in (context.options.decimal, context.detected.get("decimal"))
    if not names.str.isascii().all():
        names = names.str.replace("[\xa0\u202f]", " ", regex=True).str.normalize("NFC")
    if forced and matches(numbers := names.str.replace(",", ".") if decimal_comma else names, PLAIN).all():
        # 1.0 is "1". Runs of digits stay, with their zeros and all their length.
        names = numbers.where(matches(numbers, r"-?\d+"), numbers.map(float).map(as_text)).astype("str")
    return names if forced and context.edition > 1 else _merged(names, cells)


def _merged(names: pd.Series, cells: Cells) -> pd.Series:
    """Each name as the commonest of those that differ from it only in case, spacing or a full stop."""
    keys = translated(names, FULL_WIDTH)
    keys = keys.str.lower() if keys.str.isascii().all() else keys.map(fold)
    if are_truths(names):
        keys = keys.map(truth)
    else:
        keys = keys.str.replace(r"\s\s+|[\t\r\n]", " ", regex=True)
        keys = keys.str.replace(r"([^\x00-@\[-`{-¿])\.$", r"\1", regex=True)  # a typed "Male." or Adult's ">50K."
    if keys.nunique() == names.nunique():
        return names
    if cells.context.edition > 1 and keys.dtype == "str" and _are_grades(keys):
        cells.tell("looks like grades, so Aa and AA would be two categories.")
        return names
    # Ties go by the alphabet, so that the order of the rows cannot change a category's name.
    totals = cells.counts.groupby([keys, names]).sum()
    winners = totals.groupby(level=0).idxmax()  # pairs of a key and a name
    merged = keys.map(dict(winners.array))
    changes = {f"{quote(old)} as {quote(new)}" for old, new in zip(names, merged, strict=True) if old != new}
    cells.context.tell(
        f"In column {quote(cells.name)}, read {listed(sorted(changes), 3)}. "
        "Pass it to --categorical to keep them apart."
    )
    return merged


def _are_grades(keys: pd.Series) -> bool:
    grades = keys[keys.astype(object).str.fullmatch(_GRADE)]  # pandas 3.0 gives Arrow a pattern that it cannot run
    return 2 * len(grades) > len(keys) and bool(grades[grades.duplicated()].str.match("[a-z]{2}").any())
