"""Changed rows, written as the table's own cells are, so that an outside model can take them."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from fairbench.data.columns import Column
from fairbench.data.schema import Schema
from fairbench.models.interface import Sample
from fairbench.spelling import as_text, truth


class Rewriter:
    """`frame` and `coded` [rows, columns] are the same rows. `frame` need not have the schema's columns."""

    def __init__(self, frame: pd.DataFrame, schema: Schema, coded: np.ndarray) -> None:
        self.frame, self.schema, self.coded = frame.reset_index(drop=True), schema, coded
        self._examples: dict[int, pd.Series] = {}

    def cells(self, sample: Sample) -> pd.DataFrame:
        """The rows that `sample` came from, with the cells that it changes rewritten."""
        if sample.coded is self.coded:
            return self.frame.copy(deep=False)
        table = self.frame.take(sample.origins).reset_index(drop=True)
        before = self.coded[sample.origins]
        # A cell that keeps its value keeps its spelling, which the model may tell from the commonest one.
        same = (sample.coded == before) | (np.isnan(sample.coded) & np.isnan(before))
        for position in np.flatnonzero(~same.all(axis=0)).tolist():
            if (name := self.schema.names[position]) in table.columns:
                table[name] = self._column(position, sample, same[:, position])
        return table

    def _column(self, position: int, sample: Sample, same: np.ndarray) -> pd.Series:
        column, values = self.schema.columns[position], sample.coded[:, position]
        cells = self.frame[column.name]
        places = np.where(same, sample.origins, self._example_rows(position).reindex(values, fill_value=-1))
        if (fresh := places < 0).any():
            distinct, which = np.unique(values[fresh], return_inverse=True)
            places[fresh] = len(cells) + which
            cells = pd.concat([cells, _written_like(cells, column, distinct)])
        return cells.take(places).reset_index(drop=True)

    def _example_rows(self, position: int) -> pd.Series:
        """For each coded value that occurs in a column, a row that has its commonest spelling."""
        if position not in self._examples:
            spellings, values = pd.factorize(self.frame[self.schema.names[position]])[0], self.coded[:, position]
            pairs = pd.factorize(pd.factorize(values)[0] * (len(values) + 1) + spellings)[0]
            firsts = pd.Series(pairs).drop_duplicates().index[np.argsort(-np.bincount(pairs), kind="stable")]
            examples = pd.Series(firsts, values[firsts])
            self._examples[position] = examples[examples.index.notna() & ~examples.index.duplicated()]
        return self._examples[position]


def _written_like(cells: pd.Series, column: Column, values: np.ndarray) -> pd.Series:
    """Coded values that no row has, in the type of `cells` where that can hold them."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _written_like(pd.Series(cells.cat.categories), column, values)
    fresh, held = column.decode(values), pd.api.types.infer_dtype(cells)
    if column.kind == "date":
        if held == "string":
            with warnings.catch_warnings(action="ignore"):  # it warns of formats that start with the day
                formats = cells.dropna().drop_duplicates().head(200).map(guess_datetime_format).dropna()
            # Only a format that starts with the day fits the 13th onwards, so one such date settles the order.
            day_first = formats[formats.str.startswith("%d")]
            return fresh.dt.strftime(next(iter([*day_first, *formats]), "%Y-%m-%d"))
        if zone := getattr(cells.dtype, "tz", None):
            return fresh.dt.tz_localize("UTC").dt.tz_convert(zone)
        return fresh.dt.date if held == "date" else fresh
    if held == "string":
        return fresh.map(as_text, na_action="ignore").astype(cells.dtype)
    if held == "boolean":
        return fresh.map(truth, na_action="ignore")
    if cells.dtype.kind in "iuf":
        fresh = pd.to_numeric(fresh, errors="coerce")
        with suppress(TypeError, ValueError):
            if cells.dtype.kind == "f" or (fresh.astype(cells.dtype) == fresh).all():
                return fresh.astype(cells.dtype)
    return fresh
