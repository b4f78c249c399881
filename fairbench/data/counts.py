"""A table of counts, in which each row stands for several people who were observed."""

import math
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fairbench.data.description import Description
from fairbench.data.reading import Table, find_column
from fairbench.data.reading.context import MAX_CELLS
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.spelling import words

MOST_PEOPLE = 10_000_000
_FEW_ROWS, _MOST_CROSSED = 200, 20_000
_NAME = re.compile(
    "n|n rows|(head ?)?counts?|freq(uency)?|(n |num |number of |total )?(people|persons|applica(nt|tion)s|candidates)"
)


def one_row_each(table: Table, counts: str, selected: str | None) -> Table:
    """`table` with each row repeated by its count, so that no later step can take people for rows.

    The result is still a true table of counts: each count is 1, and `selected` is 1 or 0.
    """
    counts = find_column(counts, table.frame.columns)
    people = _read_counts(table.frame[counts], "--counts")
    limit = min(MOST_PEOPLE, MAX_CELLS // table.frame.shape[1])
    if not 0 < people.sum() <= limit:
        raise InputError(
            f"--counts: column {counts!r} adds up to {people.sum():,.0f} people, and a table this wide may hold from 1 "
            f"to {limit:,}. Audit a part of it; or if the numbers are a survey's estimates, give them to --weights."
        )
    rows = np.repeat(table.origins, people.astype(int))
    written = {counts: np.ones_like(rows)}
    if selected:
        selected = find_column(selected, table.frame.columns)
        chosen = _read_counts(table.frame[selected], "--selected")
        for row in np.flatnonzero(chosen > people):
            raise InputError(
                f"Row {row + 1:,} has {chosen[row]:,.0f} in --selected {selected!r}, and only {people[row]:,.0f} in "
                f"--counts {counts!r}. The counts must include those who were selected."
            )
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)  # of each person among their row's
        written[selected] = (places < chosen[rows]).astype(int)
    frame, raw = (cells.take(rows).reset_index(drop=True).assign(**written) for cells in (table.frame, table.raw))
    layout = table.layout | {"counts": f"{len(people):,} rows, each repeated by {counts!r}, which is then 1"}
    return replace(table, frame=frame, raw=raw, origins=rows, layout=layout)


def _read_counts(cells: pd.Series, flag: str) -> np.ndarray:
    """[rows], as floats, whose sum cannot wrap round."""
    numbers = cells.to_numpy(float)
    for row in np.flatnonzero((numbers < 0) | (numbers % 1 != 0)):
        found = "no value" if np.isnan(numbers[row]) else numbers[row]
        raise InputError(
            f"{flag}: row {row + 1:,} of column {cells.name!r} has {found}, and needs a whole number of people, 0 or "
            "more. If a point marks thousands, add --decimal ','. For a survey's weights, use --weights."
        )
    return numbers


def counts_warnings(frame: pd.DataFrame, description: Description, used: Collection[str]) -> list[Note]:
    """Where a column may hold counts that the user did not declare. The model or the decisions are `used`."""
    if description.counts:
        return []
    taken = {*used, *description.sensitive, *description.drop, *description.keep, description.label}
    for name, cells in frame.select_dtypes("integer").items():
        if name in taken or cells.min() < 0 or cells.max() <= 2 or cells.to_numpy(float).sum() > MOST_PEOPLE:
            continue
        remedy = f"If each row stands for that many people who were observed, give it to --counts {name!r}"
        is_small, may_cross = len(frame) <= _FEW_ROWS, len(frame) <= _MOST_CROSSED
        looks_so = _NAME.fullmatch(words(name)) or (may_cross and _is_cross_table(frame.drop(columns=name)))
        if name != description.weights and looks_so:
            text = (
                f"Column {name!r} looks like counts, yet each row was taken for one person. {remedy}; else to --keep."
            )
            return [Note("guessed_counts", text, alternative={"counts": name})]
        if name == description.weights and (looks_so or is_small):
            text = f"--weights adds no certainty, so these are only {len(frame):,} rows. {remedy} instead."
            return [Note("counts_as_weights", text)]
    return []


def _is_cross_table(cells: pd.DataFrame) -> bool:
    """Whether the rows list most combinations of the columns' values, each once. People would repeat some."""
    return math.prod(cells.nunique().tolist()) < 2 * len(cells) and not cells.duplicated().any()
