"""An attribute that a table spreads over one-hot columns, such as race_Asian and race_White, put together again."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from fairbench.data.description import Description
from fairbench.data.labels import code_classes
from fairbench.data.reading import Table, find_column
from fairbench.errors import InputError
from fairbench.options import split_names
from fairbench.spelling import fold, truth


@dataclass(frozen=True)
class OneHot:
    """Each of `columns` is 1 for one value of `attribute`. A row where none is has a value of its own."""

    attribute: str
    columns: tuple[str, ...]

    @property
    def values(self) -> list[str]:
        """Each column's value, which is its name without the shared start; and last, the value for none of them."""
        shared = re.sub(r"[^\W_]+$", "", os.path.commonprefix([name[:-1] for name in self.columns]))  # noqa: RUF071
        names = [name.removeprefix(shared) for name in self.columns]
        rest = f"not {names[0]}" if len(names) == 1 else "none of these" if "other" in map(fold, names) else "other"
        return [*names, rest]

    def join(self, table: Table) -> pd.Series:
        """The attribute's value in each row. It is missing where every column is."""
        on = np.column_stack(
            [code_classes(table.frame[name], ("0", "1"), f"--one-hot: column {name!r}") for name in self.columns]
        )
        empty, ones = on < 0, (on == 1).sum(axis=1)
        missing = empty.all(axis=1)
        for row in table.origins[(ones > 1) | (empty.any(axis=1) & ~missing)]:
            raise InputError(
                f"--one-hot {self.attribute}: in rows such as row {row + 1}, several of "
                f"{', '.join(self.columns[:20])} are 1, or only some are empty. Each row needs at most one 1."
            )
        return pd.Series(np.take(self.values, np.where(ones, on.argmax(axis=1), -1)), dtype="str").mask(missing)

    def written(self, values: pd.Series, cells: pd.DataFrame, examples: pd.DataFrame) -> pd.DataFrame:
        """`cells` with the columns set to show `values`, and with on and off spelt as `examples` spell them."""
        spellings = {truth(cell): cell for cell in pd.unique(examples[list(self.columns)].to_numpy(object).ravel())}
        on, off = spellings.get(True, 1), spellings.get(False, 0)
        columns = {
            name: (values == value).map({True: on, False: off}).where(values.notna(), cells[name])
            for name, value in zip(self.columns, self.values, strict=False)
        }
        return cells.assign(**columns)


def declared(description: Description) -> list[OneHot]:
    """Those of a description whose names are already spelt as the table's."""
    return [OneHot(attribute, columns) for attribute, columns in description.one_hot.items()]


def find_spread(stated: Mapping[str, Sequence[str]], columns: Sequence[str], flag: str) -> dict[str, tuple[str, ...]]:
    """The columns that `flag` gives each attribute, as the table spells them. A * in a name stands for any text."""
    found: dict[str, tuple[str, ...]] = {}
    for name, patterns in stated.items():
        attribute, members = next((each for each in columns if fold(each) == fold(name)), name), []
        for entry in patterns:
            for pattern in [entry] if entry in columns else split_names(entry):
                wild = fold(pattern).replace("[", "[[]").replace("?", "[?]")
                matches = [each for each in columns if each != attribute and fnmatchcase(fold(each), wild)]
                members += matches or [find_column(pattern, columns)]
        if attribute in members or any(map(set(members).intersection, found.values())):
            raise InputError(f"{flag} {name} needs a name and columns of its own, as in race=race_*.")
        found[attribute] = tuple(dict.fromkeys(members))
    return found


def with_attributes(table: Table, stated: Mapping[str, Sequence[str]]) -> Table:
    """`table` with a column for each attribute. Where it has one of that name, the one-hot columns overrule it."""
    found = find_spread(stated, list(table.frame), "--one-hot")
    joined = {name: OneHot(name, columns).join(table) for name, columns in found.items()}
    added = {name: cells for name, cells in joined.items() if name not in table.raw.columns}
    return replace(table, frame=table.frame.assign(**joined), raw=table.raw.assign(**added))
