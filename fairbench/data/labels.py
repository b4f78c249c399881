"""The label's classes, and which of them is the favorable outcome."""

import re

import numpy as np
import pandas as pd

from fairbench.data.columns import code_categories, find_category, sorted_names
from fairbench.errors import InputError
from fairbench.spelling import fold, truth, words

MOST_CLASSES = 100
CUT_OFF = "Choose a cut-off, and add a column that says whether each row reaches it."
_WELCOME = re.compile(
    "(accept|grant|pass|select)(ed)?|(approve|hire|promote)d?|admit(ted)?|eligible|good|success|ja|oui|s[ií]|sim|да"
)
_UNWELCOME = re.compile("(reject|fail)(ed)?|(refuse|decline)d?|denied|bad")
# This is for a column's name. A word that could be turned round, as in "no default", settles nothing.
_GOOD_NAME = re.compile(rf"(is )?({_WELCOME.pattern}|repaid|paid|qualified|offer(ed)?)")


def find_classes(cells: pd.Series, name: str, least: int = 2) -> tuple[str, ...]:
    """The distinct values of column `name`, in the order in which scikit-learn and ONNX models score them."""
    distinct = cells.dropna().unique()
    if len(distinct) > MOST_CLASSES:
        raise InputError(
            f"Column {name!r} has {len(distinct):,} distinct values, and the limit is {MOST_CLASSES} classes. "
            f"If it holds amounts, `evaluate` audits them with --amounts. Training needs decisions. {CUT_OFF}"
        )
    classes = sorted_names(distinct, ignoring_case=False)
    if len(classes) < least:
        found = f"only one class, {classes[0]!r}" if classes else "no values"
        raise InputError(f"Column {name!r} has {found}. At least two classes are needed.")
    return classes


def code_classes(cells: pd.Series, classes: tuple[str, ...], name: str) -> np.ndarray:
    """Each cell's position in `classes`; -1 where it is empty."""
    coded = code_categories(cells, classes)
    for stranger in cells[np.isnan(coded)].dropna():
        raise InputError(f"{name} holds {str(stranger)!r}, which is not one of the classes: {', '.join(classes)}.")
    return np.nan_to_num(coded, nan=-1).astype(np.int64)


def is_guessed(stated: tuple[str, ...] | None, classes: tuple[str, ...], column: str) -> bool:
    """Whether nothing but their order says which of the two classes of `column` is the good one.

    A plainly good name, such as "hired", settles only 0 and 1, or no and yes.
    """
    worded = any(_WELCOME.fullmatch(name) or _UNWELCOME.fullmatch(name) for name in map(fold, classes))
    named = _GOOD_NAME.fullmatch(words(column)) and list(map(truth, classes)) == [False, True]
    return stated is None and len(classes) == 2 and not (worded or named)


def sounds_bad(column: str) -> bool:
    return any(map(_UNWELCOME.fullmatch, words(column).split()))


def find_favorable(
    stated: tuple[str, ...] | None, classes: tuple[str, ...]
) -> tuple[int | tuple[int, ...] | None, list[str]]:
    """The favorable class's position, or those of several; and a notice if it had to be assumed."""
    if stated is not None:
        positions = tuple(sorted({find_category(name, classes, "--favorable class") for name in stated}))
        if len(positions) == len(classes) > 1:
            raise InputError(
                f"--favorable names every class ({', '.join(classes)}), so no outcome could be worse than another. "
                "Leave out the bad ones."
            )
        return positions if len(positions) > 1 else positions[0], []
    if not classes:
        return None, []
    if len(classes) > 2:
        return None, ["No class is named favorable, so group metrics show the worst class. Name one with --favorable."]
    assumed = 0 if _WELCOME.fullmatch(fold(classes[0])) or _UNWELCOME.fullmatch(fold(classes[-1])) else len(classes) - 1
    return assumed, [f"Taking {classes[assumed]!r} as the favorable outcome. Name another with --favorable."]
