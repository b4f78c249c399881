"""Column names: making them from header cells, and finding the one that a user means."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from fairbench.data.reading.context import ReadContext, quote
from fairbench.data.reading.distinct import PADDING, spell
from fairbench.errors import unknown
from fairbench.spelling import fold


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column called `name`, or else the only one whose name differs from it just in case or padding."""
    names = list(columns)
    if name in names:
        return name
    matches = [column for column in names if fold(column) == fold(name)]
    if len(matches) != 1:
        raise unknown("column", name, names)
    return matches[0]


def find_columns(names: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    """The columns that `names` mean. An entry that is no column's name may be several, separated by commas."""
    known, found = {fold(column) for column in columns}, []
    for name in names:
        parts = name.split(",")
        while parts:
            # A column's own name may hold commas, so the longest run of parts that names one is taken.
            count = next((n for n in range(len(parts), 1, -1) if fold(",".join(parts[:n])) in known), 1)
            part, parts = ",".join(parts[:count]), parts[count:]
            if part.strip() or "," not in name:
                found.append(find_column(part, columns))
    return tuple(dict.fromkeys(found))


def name_columns(cells: pd.DataFrame, labels: Sequence[object], context: ReadContext) -> pd.DataFrame:
    """`cells`, whose columns are numbered by their places in the source, under unique, trimmed names."""
    written = [" ".join(map(spell, label)) if isinstance(label, tuple) else spell(label) for label in labels]
    names = [re.sub(r" *[\r\n\t]+ *", " ", unicodedata.normalize("NFC", name).strip(PADDING)) for name in written]
    places: dict[str, int] = {}
    for place, name in zip(cells.columns, names, strict=True):
        if name in places:
            both = f"columns {places[name] + 1} and {place + 1} are both named {quote(name)}"
            if cells[place].equals(cells[places[name]]):
                context.tell(f"Skipped column {place + 1}: {both}, and hold the same values.")
                continue
            context.fault(
                name, f"Duplicate header: {both}. Rename one, or pass --header-row if the names are in another row."
            )
        if not name or name in places:
            name = f"{name}.1" if name else f"column_{place + 1}"
            while name in names or name in places:
                name += "_"
            context.tell(f"Column {place + 1} has no name of its own, so it is called {quote(name)}.")
        places[name] = place
    return cells[list(places.values())].set_axis(list(places), axis=1)
