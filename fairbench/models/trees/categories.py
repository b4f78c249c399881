"""From a table's cells to the numbers that a booster takes, in which a category is its place in a list."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.errors import InputError
from fairbench.models.outside.feeding import codes_of
from fairbench.spelling import as_text

TYPED_TABLE = "Give the table as Parquet or a DataFrame, with the category types that the model was trained on."


def numbers_of(cells: pd.Series) -> np.ndarray:
    """A column that the model takes as numbers."""
    if cells.dtype.kind not in "biuf":
        numbers = pd.to_numeric(cells.astype(object), errors="coerce")
        strangers = cells[numbers.isna() & cells.notna()]
        if len(strangers):
            raise InputError(
                f"The model takes {cells.name!r} as numbers, but that column holds values such as "
                f"{str(strangers.iloc[0])!r}. Give the table as it was encoded for the model, or list the values "
                f"that it numbers 0, 1, … with --codes {cells.name}=A,B."
            )
        cells = numbers
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)


def is_text(cells: pd.Series) -> bool:
    """Whether a library could only have taken this column as categories."""
    if cells.dtype == "category":
        return True
    distinct = pd.Series(cells.dropna().unique(), dtype=object)
    return cells.dtype.kind not in "biuf" and bool(pd.to_numeric(distinct, errors="coerce").isna().any())


def are_codes(cells: pd.Series, known: np.ndarray) -> bool:
    """Whether a column's numbers can be taken for the codes of a model that splits on the `known` ones.

    pandas numbers its categories from 0, whatever they are. So where the model's codes could be such places, and the
    column holds other numbers, the model may never have seen those.
    """
    if is_text(cells.astype(object)):
        return False
    values = np.unique(numbers_of(cells.dropna()))
    if not len(values) or np.array_equal(values, np.arange(len(values))):
        return True
    return bool(known.min() >= values[0] and known.max() >= len(values))


def unknown_codes(cells: pd.DataFrame) -> InputError:
    """The error for columns whose categories a model numbers, but does not list."""
    orders = {name: ",".join(map(as_text, sorted(column.dropna().unique())[:200])) for name, column in cells.items()}
    flags = " ".join(f"--codes {shlex.quote(f'{name}={order}')}" for name, order in orders.items())
    return InputError(
        f"The model numbers the categories of {', '.join(map(repr, orders))} but does not list them, and the table "
        f"does not show their order. List the values that it numbers 0, 1, …. In sorted order, which is what pandas "
        f"chooses, that is: {flags}. If a column holds the model's own numbers already, name it in --keep."
    )


def assign_lists(
    lists: Sequence[Sequence[Any]], cells: pd.DataFrame, ranges: Sequence[str], declared: frozenset[int]
) -> list[int]:
    """The input that each of LightGBM's category lists belongs to.

    The file lists them in column order but names no column, and an ordered category is not `declared` as one. So the
    best fit is found from the table's cells and from `ranges`, the file's note of what each input held in training.
    """
    columns = [pd.Series(column.dropna().unique()) for _, column in cells.items()]
    texts = [is_text(column) for column in columns]

    def fit(place: int, index: int) -> float:
        seen = [float(each) for each in ranges[index].strip("[]").split(":") if each != "none"]
        if any(code % 1 or not -1 <= code < len(lists[place]) for code in seen):
            return -np.inf
        known = ~np.isnan(codes_of(columns[index], lists[place]))
        return 8 * texts[index] + 2 * (index in declared) + 3 * known.any() + (len(known) and known.all())

    # For each place, the best score for the lists from there on among the inputs from `start` on, and two ways to it.
    best: list[tuple[float, list[tuple[int, ...]]]] = [(-np.inf, [])] * len(lists) + [(0, [()])]
    for start in reversed(range(len(columns))):
        for place in range(len(lists)):
            (skipped, others), (taken, rest) = best[place : place + 2]
            taken += fit(place, start)
            ways = [(start, *each) for each in rest if taken >= skipped] + [each for each in others if skipped >= taken]
            best[place] = max(taken, skipped), ways[:2]
    score, ways = best[0]

    def changes(way: tuple[int, ...]) -> frozenset[tuple[int, int]]:
        # A list such as 0, 1, 2 leaves its column as it is, so its owner does not matter.
        return frozenset(pair for pair in enumerate(way) if list(lists[pair[0]]) != list(range(len(lists[pair[0]]))))

    if not np.isfinite(score) or len(set(map(changes, ways))) > 1:
        raise InputError(
            "LightGBM does not record which columns its lists of categories belong to, and this table does not show "
            f"it. {TYPED_TABLE}"
        )
    return list(ways[0])
