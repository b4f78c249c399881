"""What a table has for someone else's model, and where in it each of the model's inputs comes from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number
from fairbench.data.dataset import Dataset
from fairbench.data.one_hot import declared
from fairbench.data.reading import find_column
from fairbench.errors import InputError
from fairbench.models.outside.feeding import (
    Feeder,
    as_known,
    find_name,
    following,
    named_dummies,
    native_cells,
    numbered,
    text_of,
)
from fairbench.models.recoded import Recoding
from fairbench.options import DecisionOptions
from fairbench.spelling import fold, truth


class Offer:
    """Some `rows` of a dataset's table. `coded` [rows, columns] are those rows as `schema` codes them.

    The model chooses among `columns`, and `excluded` says why each other column is kept from it. `stated` is what the
    user says of the model, and `confirmed` the columns in --keep. `spread` are the columns in --one-hot, and `labels`
    the column names of the user's own DataFrame, which need not be text.
    """

    def __init__(
        self, dataset: Dataset, rows: np.ndarray | slice, stated: DecisionOptions, labels: Iterable[Any]
    ) -> None:
        description, names = dataset.description, list(dataset.table.raw)
        self.table, self.rows, self.stated = dataset.table, dataset.positions[rows], stated
        self._following = cache(partial(following, table=self.table))
        self.sensitive, self.confirmed = description.sensitive, description.keep
        self.excluded = dict.fromkeys(description.drop, "it is dropped. Take it out of --drop, or name it in --keep")
        if description.split_by and description.split_by not in self.sensitive:
            self.excluded[description.split_by] = "it is the --split-by column"
        if description.weights and description.weights not in self.confirmed:
            self.excluded[description.weights] = "it is the --weights column. To use it as both, name it in --keep"
        self.excluded |= dict.fromkeys(description.one_hot, "--one-hot gives that name to other columns")
        if description.label:
            self.excluded[description.label] = "it is the label"
        self.columns = [name for name in names if name not in self.excluded]
        if not self.columns:
            raise InputError("No column is left for the model. Take some out of --drop.")
        self.codes = {find_column(name, names): values for name, values in (stated.codes or {}).items()}
        # The columns that --one-hot adds come last.
        own = [name for name in names if name not in self.table.from_index]
        self.labels = dict(zip(own, labels, strict=False))

        self.one_hot = declared(description)
        self.spread = [name for each in self.one_hot for name in each.columns]
        schema = dataset.schema
        self.coded = dataset.coded if np.array_equal(self.rows, dataset.positions) else dataset.coded[rows]
        if schema.columns and self.one_hot:
            recoding = Recoding.spreading(schema, self.one_hot)
            schema, self.coded = recoding.inner, recoding.rows(self.coded)
        # A label with one class, as when every loan so far was repaid, leaves the model to say what the classes are.
        self.schema = replace(schema, classes=()) if len(schema.classes) < 2 else schema

    @property
    def available(self) -> list[str]:
        """A dropped attribute is given all the same, in case the model does read it."""
        return list(dict.fromkeys([*self.columns, *self.sensitive]))

    def has(self, name: object) -> bool:
        """Whether a model's `name` for an input means one of the table's columns, even an excluded one."""
        return find_name(str(name), [*self.columns, *self.excluded]) is not None

    def by_name(self, wanted: Sequence[str]) -> list[str]:
        """The column for each name; or the name itself, for a dummy that is made from a column."""
        names = [find_name(name, self.available, ending=True) or name for name in wanted]
        dummies = [each.name for each in self.feeders(names) if each.name != each.column]
        columns = list(dict.fromkeys([*self.available, *dummies]))
        excluded = [name for name in self.excluded if name not in columns]
        found = [find_name(name, columns + excluded) or "" for name in wanted]
        absent = [repr(name) for name, column in zip(wanted, found, strict=True) if not column]
        if absent:
            raise InputError(
                f"The model needs columns that the table lacks: {', '.join(absent[:40])}. "
                f"The table has: {', '.join(columns[:40])}. Add them, or rename the columns that they are. An input "
                "such as sex_Male is made from the column sex, if some row there holds Male, or with --keep sex."
            )
        for column in found:
            if column in excluded:
                raise InputError(f"The model needs the column {column!r}, but {self.excluded[column]}.")
        return found

    def feeders(self, names: Sequence[str]) -> list[Feeder]:
        """Where each of these inputs comes from.

        One that the table lacks may be a dummy of another column. One that it holds, and that follows from an
        attribute, is made afresh, so that it varies with the attribute.
        """
        found: dict[str, Feeder] = {}
        for column in sorted(self.available, key=len, reverse=True):
            absent = [name for name in names if name not in self.table.raw and name not in found]
            found |= {each.name: each for each in self._dummies(absent, column)}
        as_they_are = (*self.sensitive, *self.spread, *self.confirmed)
        held = [name for name in names if name in self.table.raw and name not in as_they_are]
        for attribute in self.sensitive:
            for dummy in named_dummies(held, self.table, attribute):
                self._check_agreement(dummy)
            found |= {name: feeder for name in held if (feeder := self._following(name, attribute))}
        return [found.get(name, Feeder(name, name)) for name in names]

    def as_stated(self, feeder: Feeder, cells: pd.Series, known: Collection[Any] | None) -> Feeder:
        """`feeder`, which makes `cells`, under the user's --codes, and --model-missing or else --missing.

        `known` are the input's categories, if the model lists them. They need no codes, and none is made missing.
        """
        if feeder.name in self.codes and feeder.is_plain and known is None:
            present = self.table.frame[feeder.column].notna()
            feeder = replace(feeder, values=numbered(cells[present], self.codes[feeder.name]))
        stated = self.stated.model_missing
        if stated is not None:
            # A text column may spell them, and a numeric one hold them.
            numbers = [number for number in map(as_number, stated) if number is not None]
            words = [word for word in stated if fold(word) not in ("none", "nan")]
            return replace(feeder, missing=(*numbers, *words))
        if feeder.values is not None or self.table.options.missing is None:
            return feeder
        blank = self.table.frame[feeder.column].isna()
        named = self.sources([feeder])[feeder.column][blank].dropna().unique()
        return replace(feeder, missing=tuple(value for value in named if value not in (known or ())))

    def sources(self, feeders: Sequence[Feeder]) -> pd.DataFrame:
        """The columns that `feeders` read, for every row of the table, with the types that a model met in training."""
        cells = native_cells(self.table, list(dict.fromkeys(each.column for each in feeders)))
        dummies = [each for each in feeders if each.otherwise is False]
        for column in {each.column for each in dummies}:
            known = [value for each in dummies if each.column == column for value in each.values or ()]
            cells[column] = as_known(self.table, cells[column], known)
        return cells

    def cells(self, names: Sequence[str], needed: bool = True) -> pd.DataFrame:
        """These inputs for every row of the table.

        A model that is handed the whole table may not have `needed` a faulty column, which it then gets as text.
        """
        feeders = self.feeders(names)
        if needed:
            self.table.require(each.column for each in feeders)
        sources = self.sources(feeders)
        return pd.DataFrame({each.name: each.made(sources) for each in feeders}, index=sources.index, copy=False)

    def _dummies(self, names: Sequence[str], column: str) -> list[Feeder]:
        dummies = named_dummies(names, self.table, column, sure=column in self.confirmed)
        if not dummies or column in self.confirmed:
            return dummies
        cells = self.sources(dummies)[column]
        # The values that no dummy is for, and the dummies that are for no value.
        others = sorted(set(map(text_of, cells.dropna().unique())).difference(*(each.values or () for each in dummies)))
        idle = [each.name for each in dummies if not each.values]
        if cells.dtype.kind in "iuf" and len(others) > len(dummies):
            return []  # age_60 beside a column of ages is more likely "60 or over" than "exactly 60"
        if idle and len(others) > 1:  # `drop_first` explains one
            raise InputError(
                f"The model's input {idle[0]!r} is for no value of {column!r}, and values such as {others[0]!r} and "
                f"{others[1]!r} have no input. Spell them as in training, or give the dummies as columns; or if that "
                f"is as it should be, add --keep {column!r}."
            )
        return dummies

    def _check_agreement(self, dummy: Feeder) -> None:
        cells = self.table.raw[dummy.name]
        if not dummy.values or cells.nunique() != 2:
            return
        held = cells.astype(object).map(truth)
        if held.notna().any() and (held != dummy.made(self.sources([dummy]))).any():
            raise InputError(
                f"Column {dummy.name!r} is named for a value of {dummy.column!r}, but the two disagree in some rows. "
                f"Correct one of them; or if it does not follow from {dummy.column!r}, name it in --keep."
            )
