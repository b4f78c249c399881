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
from fairbench.errors import InputError, TooLarge
from fairbench.notes import Note
from fairbench.spelling import words

MOST_PEOPLE = 10**10
_FEW_ROWS, _MOST_CROSSED, _MOST_GUESSED = 200, 20_000, 10_000_000
_NAME = re.compile(
    "n|n rows|(head ?)?counts?|freq(uency)?|(n |num |number of |total )?(people|persons|applica(nt|tion)s|candidates)"
)


def with_counts(table: Table, counts: str, selected: str | None) -> Table:
    """`table` with the numbers of a column as its `counts`. A row with some `selected` becomes two.

    The result is still a true table of counts: each count is 1, and `selected` is 1 or 0.
    """
    counts = find_column(counts, table.frame.columns)
    people = read_sizes(table, counts, "--counts")
    selected = selected and find_column(selected, table.frame.columns)
    chosen = read_sizes(table, selected, "--selected") if selected else people
    for row in np.flatnonzero(chosen > people):
        raise InputError(
            f"Row {table.origins[row] + 1:,} has {chosen[row]:,.0f} in --selected {selected!r}, and only "
            f"{people[row]:,.0f} in --counts {counts!r}. The counts must include those who were selected."
        )
    sizes = np.stack([chosen, people - chosen]) * (1 if table.counts is None else table.counts)
    if not 0 < sizes.sum() <= MOST_PEOPLE:
        raise InputError(
            f"--counts: column {counts!r} adds up to {sizes.sum():,.0f} people, and may hold from 1 to "
            f"{MOST_PEOPLE:,}. If the numbers are a survey's estimates, give them to --weights."
        )
    rows, refused = np.nonzero(sizes.T)
    table = table.take(rows, sizes[refused, rows].astype(np.int64))
    written = {counts: 1} | ({selected: 1 - refused} if selected else {})
    layout = table.layout | {"counts": f"{len(people):,} rows, each repeated by {counts!r}, which is then 1"}
    return replace(table, frame=table.frame.assign(**written), raw=table.raw.assign(**written), layout=layout)


def one_row_each(table: Table) -> Table:
    """`table` with each row repeated by its count, so that no later step can take people for rows."""
    if table.counts is None:
        return table
    limit = MAX_CELLS // max(table.frame.shape[1], 4)
    if table.counts.sum() > limit:
        raise TooLarge(
            f"This job holds a row for each of {table.counts.sum():,} people, and at most {limit:,} would fit. Audit "
            "fewer; or use evaluate with --predictions or --scores alone, which only counts them."
        )
    return table.take(np.repeat(np.arange(len(table.counts)), table.counts), None)


def read_sizes(table: Table, name: str, flag: str) -> np.ndarray:
    """How much each row counts for [rows], as floats, whose sum cannot wrap round. Only --weights may be fractions."""
    cells, whole = table.frame[find_column(name, table.frame.columns)], flag != "--weights"
    sizes = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    sound = np.isfinite(sizes) & (sizes >= 0) & (cells.dtype.kind != "M")
    for row in np.flatnonzero(~sound | (whole and sizes % 1 != 0)):
        found = "no value" if pd.isna(cells[row]) else cells[row]
        raise InputError(
            f"{flag}: row {table.origins[row] + 1:,} of column {cells.name!r} has {found}, and needs "
            + (
                "a whole number of people, 0 or more. If a point marks thousands, add --decimal ','. For a survey's "
                "weights, use --weights."
                if whole
                else "a number of at least 0. A weight of 0 leaves the row out of every rate."
            )
        )
    return sizes


def counts_warnings(frame: pd.DataFrame, description: Description, used: Collection[str]) -> list[Note]:
    """Where a column may hold counts that the user did not declare. The model or the decisions are `used`."""
    if description.counts:
        return []
    taken = {*used, *description.sensitive, *description.drop, *description.keep, description.label}
    for name, cells in frame.select_dtypes("integer").items():
        if name in taken or cells.min() < 0 or cells.max() <= 2 or cells.to_numpy(float).sum() > _MOST_GUESSED:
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
