"""Column names: making them from header cells, and finding the one that a user means."""

import re
import unicodedata
from collections.abc import Sequence

from fairbench.data.reading.cells import PADDING
from fairbench.data.reading.report import Report, quote, some
from fairbench.data.spelling import fold
from fairbench.errors import InputError, unknown


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column called `name`, or else the only one whose name differs from it just in case or padding."""
    names = list(columns)
    if name in names:
        return name
    matches = [column for column in names if fold(column) == fold(name)]
    if len(matches) != 1:
        raise unknown("column", name, names)
    return matches[0]


def numbered_name(position: int) -> str:
    return f"column_{position + 1}"


def column_names(cells: Sequence[str], report: Report, positions: Sequence[int] | None = None) -> list[str]:
    """Unique, stripped names. `positions` are the columns' places in the file, if some were left out."""
    places: dict[str, int] = {}
    invented = []
    for position, cell in zip(positions or range(len(cells)), cells, strict=True):
        name = re.sub(r" *[\r\n\t]+ *", " ", unicodedata.normalize("NFC", cell).strip(PADDING))
        if not name:
            name = numbered_name(position)
            while name in cells:
                name += "_"
            invented.append(name)
        if name in places:
            raise InputError(
                f"Duplicate header: columns {places[name] + 1} and {position + 1} are both named {quote(name)}. "
                "Rename one, or pass --header-row if the names are in another row."
            )
        places[name] = position
    if invented:
        report.notices.append(f"Columns that have no name are called {some(invented)}.")
    return list(places)
