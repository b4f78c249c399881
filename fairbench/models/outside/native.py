"""A table's cells and names as someone else's model met them in training, which is before we tidied them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number
from fairbench.data.reading import Table
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.progress import log
from fairbench.spelling import as_text, fold

_MOST_UNKNOWN = 0.05  # of an attribute's rows; more than a few newcomers suggests another spelling


def native_cells(table: Table, names: Sequence[str]) -> pd.DataFrame:
    """These columns with their source's own types, or for a file with none, as `pandas.read_csv` gives them.

    A faulty column arrives as text, so a caller that needs a sound one asks `table.require` first.
    """
    if table.has_types:
        return table.raw[list(names)]
    in_workbook = "sheet" in table.layout
    columns = {name: _native(table.raw[name], table.frame[name], in_workbook) for name in names}
    # 1.234 must not become a number by a guess that the reader refused to make.
    table.require(name for name, cells in columns.items() if cells.dtype.kind in "iuf")
    return pd.DataFrame(columns, index=table.raw.index)


def _native(raw: pd.Series, typed: pd.Series, in_workbook: bool) -> pd.Series:
    if in_workbook and typed.dtype.kind == "M":
        return typed
    codes, distinct = pd.factorize(raw, use_na_sentinel=False)
    text = pd.Series(distinct).to_csv(index=False, header=False, quoting=csv.QUOTE_ALL)
    parsed = pd.read_csv(io.StringIO(text), header=None, skip_blank_lines=False, low_memory=False)[0]
    cells = parsed.take(codes).set_axis(raw.index)
    if typed.dtype.kind in "if":
        # Nobody trains on "1.234,5" or "$40" as it stands, so such a column arrives as the numbers that it means.
        known = typed.notna()
        if cells.dtype.kind not in "iuf" or not np.allclose(cells[known], typed[known], rtol=1e-9, atol=0):
            return typed
    return cells


def find_name(name: str, columns: Sequence[str], ending: bool = False) -> str | None:
    """The only column that `name` can mean. Exporters write "hours-per-week" as "hours_per_week".

    With `ending`, what follows a last underscore must be there too: "grade_+" may be a dummy of "grade".
    """
    if name in columns:
        return name
    if ending and re.search(r"_\W*$", name):
        return None
    if unnamed := re.fullmatch(r"Unnamed[:_][ _](\d+)", name):
        name = f"column_{int(unnamed[1]) + 1}"
    for key in (fold, lambda text: re.sub(r"[\W_]+", "_", fold(text)).strip("_"), letters):
        matches = [column for column in columns if key(column) == key(name)]
        if len(matches) == 1:
            return matches[0]
    return None


def letters(name: str) -> str:
    """What is left of a name after any library has cleaned it: "Mother's job" and "Mothers_job" are alike."""
    return re.sub(r"[\W_]+", "", fold(name))


def codes_of(cells: pd.Series, categories: Sequence[Any]) -> np.ndarray:
    """Each cell's place in `categories`, or NaN. Case and spaces count, as they do for the libraries.

    Types do not, since a CSV file has none: 5, 5.0 and "5" are one category.
    """
    codes, distinct = pd.factorize(cells)
    return np.array([*map(_finder(tuple(categories)), distinct.tolist()), np.nan], dtype=np.float64)[codes]


@lru_cache(256)
def _finder(categories: tuple[Any, ...]) -> Callable[[Any], float]:
    """An audit asks for the same few values many times over."""
    texts = {name if isinstance(name, str) else as_text(name): place for place, name in enumerate(categories)}
    numbers = {as_number(name): place for place, name in enumerate(categories) if as_number(name) is not None}

    def find(value: Any) -> float:
        text = value if isinstance(value, str) else as_text(value)
        return texts[text] if text in texts else numbers.get(as_number(value), np.nan)

    return find


def check_spellings(cells: pd.Series, known: Sequence[Any], sensitive: bool) -> list[Note]:
    """A warning about values that a model has not seen; an error if the column seems to be spelt in another way."""
    cells, known = cells.dropna().astype(object), [each for each in known if not pd.isna(each)]
    unknown = cells[~cells.isin(known)]
    if not len(unknown):
        return []
    listed, expected = (", ".join(repr(each) for each in values[:10]) for values in (unknown.unique().tolist(), known))
    respelt = len(unknown) > _MOST_UNKNOWN * len(cells) and not set(known) <= set(cells)
    if len(unknown) == len(cells) or (sensitive and respelt):
        raise InputError(
            f"Column {cells.name!r} holds {listed}, which the model has not seen: it knows {expected}. "
            "Write the column as the model's training table had it."
        )
    log.warning(f"In column {cells.name!r}, the model has not seen {listed}.")  # a record must not quote a cell
    return [Note("unseen_values", f"{len(unknown):,} rows hold values of {cells.name!r} that the model has not seen.")]
