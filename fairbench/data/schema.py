"""What a model knows about its table: the feature columns, the label's classes, and linked columns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from fairbench.data.columns import Column
from fairbench.data.reading import Kind, find_column
from fairbench.errors import InputError
from fairbench.progress import log
from fairbench.spelling import as_text, fold


@dataclass(frozen=True)
class LinkedColumn:
    """A column that changes with an attribute. `pairs` holds coded (attribute value, column value)."""

    attribute: str
    column: str
    pairs: tuple[tuple[float, float], ...]

    @property
    def cells(self) -> list[float]:
        """The column's values that the link moves."""
        return [cell for _, cell in self.pairs]


@dataclass(frozen=True)
class Schema:
    """It says nothing of which attributes are sensitive, so that one baseline serves every setting."""

    columns: tuple[Column, ...]
    label: str | None
    classes: tuple[str, ...]
    favorable: int | tuple[int, ...] | None  # a position in `classes`, or several
    links: tuple[LinkedColumn, ...] = ()
    label_type: Literal["text", "number", "boolean"] = "text"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def favored(self) -> tuple[int, ...]:
        """The positions of the favorable classes; none if no class is named."""
        return (self.favorable,) if isinstance(self.favorable, int) else self.favorable or ()

    @property
    def favored_classes(self) -> tuple[str, ...]:
        return tuple(self.classes[position] for position in self.favored)

    @property
    def favorable_name(self) -> str | None:
        """The good outcome in words, such as "hire or shortlist"."""
        return " or ".join(self.favored_classes) or None

    def is_favorable(self, decisions: np.ndarray) -> np.ndarray:
        return np.isin(decisions, self.favored)

    @property
    def kinds(self) -> dict[str, Kind]:
        """How the reader must type each column of a new table."""
        return {column.name: "text" if column.kind == "category" else column.kind for column in self.columns}

    def position(self, name: str) -> int:
        return self.names.index(find_column(name, self.names))

    def code(self, frame: pd.DataFrame, source: object) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A typed table as coded rows [rows, columns]. Other columns, and the columns' order, do not matter.

        With them comes each column that holds unseen categories: their names [rows], and "" in the other rows.
        """
        present = set(map(fold, frame.columns))
        if absent := [name for name in self.names if fold(name) not in present]:
            raise InputError(
                f"{source} lacks columns that the model needs: {', '.join(map(repr, absent))}. "
                f"It has: {', '.join(map(str, frame.columns[:40]))}."
            )
        coded, unseen = np.empty((len(frame), len(self.columns)), order="F"), {}  # most work is by column
        for position, column in enumerate(self.columns):
            cells = frame[find_column(column.name, frame.columns)]
            coded[:, position] = column.code(cells)
            if (new := np.isnan(coded[:, position]) & cells.notna().to_numpy()).any():
                unseen[column.name] = cells[new].map(as_text).reindex(cells.index, fill_value="").to_numpy(object)
                log.warning(
                    f"Column {column.name!r}: {new.sum():,} of {len(cells):,} rows hold a category that the model "
                    f"has not seen, such as {cells[new].iloc[0]!r}. They are treated as missing."
                )
        return coded, unseen

    def label_values(self, decisions: np.ndarray) -> np.ndarray:
        """Class positions as the label's own values."""
        values = np.array(self.classes, dtype=object)
        if self.label_type == "boolean":
            return (values == "True")[decisions]
        return (pd.to_numeric(values) if self.label_type == "number" else values)[decisions]
