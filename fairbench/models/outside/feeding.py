"""How each input of someone else's model is made from a table's column.

A model file seldom holds the steps that came before it in training. The usual ones are made again here: a dummy for one
value of a column, a number for each category, and a value that stands for a missing one. Cells and names are given as
the model met them in training, which is before we tidied them.
"""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number
from fairbench.data.reading import Table
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.progress import log
from fairbench.results.names import counted
from fairbench.spelling import as_text, fold

_MOST_DUMMIES = 1_000  # of one column
ROWS_A_VALUE = 15  # with fewer, a column may follow another by chance
_MOST_UNKNOWN = 0.05  # of an attribute's rows; more than a few newcomers suggests another spelling


@dataclass(frozen=True)
class Feeder:
    """The input `name`, made from the table's `column`.

    With `values`, each cell is looked up there by its text, and becomes `otherwise` if it is not found. The values in
    `missing` then become NaN.

    >>> Feeder("sex_Male", "sex", {"Male": True}, False).made(pd.DataFrame({"sex": ["Male", "Female"]})).tolist()
    [True, False]
    """

    name: str
    column: str
    values: Mapping[str, Any] | None = None
    otherwise: Any = np.nan
    missing: tuple[Any, ...] = ()

    @property
    def is_plain(self) -> bool:
        return self.values is None and not self.missing

    def made(self, table: pd.DataFrame) -> pd.Series:
        cells = table[self.column]
        if self.values is not None:
            places, distinct = pd.factorize(cells, use_na_sentinel=False)
            found = pd.Series([self.values.get(text_of(value), self.otherwise) for value in distinct])
            cells = found.take(places).set_axis(cells.index)
        if self.missing:
            cells = cells.astype(np.float64) if cells.dtype.kind == "b" else cells
            cells = cells.mask(cells.isin(self.missing))
        return cells


def numbered(cells: pd.Series, codes: Sequence[str]) -> dict[str, int]:
    """The `values` of a feeder for a column's `cells`, given the user's --codes for it."""
    distinct = cells.dropna().drop_duplicates()
    places = codes_of(distinct, codes)
    others = distinct[np.isnan(places)]
    if len(others):
        raise InputError(
            f"--codes {cells.name} does not list {as_text(others.iloc[0])!r}, which the column holds. List every "
            "value, in the order in which the model numbers them; or put its numbers in the column."
        )
    values = {text: place for place, text in enumerate(codes)}
    return values | dict(zip(map(text_of, distinct), map(int, places), strict=True))


def as_known(table: Table, cells: pd.Series, known: Collection[Any]) -> pd.Series:
    """A column of a text file, in the spellings that a model knows where pandas or the reader would lose them.

    Such are "None", which pandas takes for missing; "01", which it takes for 1; and " Male", which the reader trims.
    """
    if table.has_types:
        return cells
    texts = [each for each in known if isinstance(each, str)]
    written = table.raw[cells.name].map({each.strip(): each for each in texts} | {each: each for each in texts})
    lost = written.notna() & (written != cells.astype(object))
    return cells.astype(object).mask(lost, written) if lost.any() else cells


def named_dummies(names: Sequence[str], table: Table, column: str, sure: bool = False) -> list[Feeder]:
    """Those of `names` that are named for `column` and a value of it, as sex_Male is, and the siblings of those.

    A sibling is for a value that no row has, so its `values` are empty. If `sure`, none need be for a value.
    """
    endings: dict[str, str] = {}
    for name in names:
        for separator in re.finditer("[_=]", name):
            if letters(name[: separator.start()]) == letters(column):
                endings.setdefault(name, name[separator.end() :])
    if not endings or table.raw[column].nunique() > _MOST_DUMMIES:
        return []
    cells = as_known(table, native_cells(table, [column])[column], list(endings.values()))
    values = list(map(text_of, cells.unique()))
    matches = {name: _value_named(ending, values) for name, ending in endings.items()}
    if not (sure or any(matches.values())):
        return []
    matches |= {name: "nan" for name, ending in endings.items() if ending in ("nan", "NaT", "<NA>")}
    return [Feeder(name, column, {value: True} if value else {}, False) for name, value in matches.items()]


def following(name: str, attribute: str, table: Table) -> Feeder | None:
    """The column `name` as made from `attribute`, if it follows from that in every row, whatever it is called."""
    own, other = (table.raw[each].array[:1_000].factorize(use_na_sentinel=False)[0] for each in (attribute, name))
    if len(np.unique(own * 1_000 + other)) > len(np.unique(own)):  # as for nearly every column, at once
        return None
    pairs = native_cells(table, [attribute, name]).drop_duplicates()
    if pairs[attribute].duplicated().any() or pairs[name].nunique() < 2 or len(pairs) * ROWS_A_VALUE > len(table.raw):
        return None
    return Feeder(name, attribute, dict(zip(map(text_of, pairs[attribute]), pairs[name], strict=True)))


def text_of(value: Any) -> str:
    """The text of a cell. For a missing one, it is what `get_dummies(dummy_na=True)` calls that."""
    return "nan" if pd.isna(value) else as_text(value)


def _value_named(ending: str, values: Sequence[str]) -> str | None:
    """The only value that `ending` can mean. A library or its user may have cleaned the punctuation out of it."""
    if ending in values:
        return ending
    number = as_number(ending)
    if number is not None:
        found = [value for value in values if as_number(value) == number]
    else:
        found = [value for value in values if fold(value).replace(" ", "_") == fold(ending).replace(" ", "_")]
    if not found and re.fullmatch(r"\w+", ending):
        found = [value for value in values if letters(value) == letters(ending) and as_number(value) is None]
    return found[0] if len(found) == 1 else None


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
    places = _places(tuple(categories))
    found = [places.get(text if text in places else as_number(text)) for text in map(as_text, distinct.tolist())]
    return np.array([*found, None], dtype=np.float64)[codes]


@lru_cache(256)
def _places(categories: tuple[Any, ...]) -> dict[Any, int]:
    """By each category's text, and by the number that it spells. An audit asks for the same few many times over."""
    keys = ((key(name), place) for key in (as_text, as_number) for place, name in enumerate(categories))
    return {key: place for key, place in keys if key is not None}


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
    return [Note("unseen_values", f"The model has not seen the {cells.name!r} of {counted(len(unknown), 'row')}.")]
