"""From coded rows to a model's inputs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fairbench.data.columns import Column, known
from fairbench.data.counterparts import Counterparts
from fairbench.errors import InputError
from fairbench.options import Encoding

MOST_FEATURES = 5_000
VALUE = -1


@dataclass(frozen=True)
class Packed:
    """Inputs at one number for each column, so that a category of a thousand values takes no more room than a number.

    `cells` is [..., columns]. Column c stands for the inputs from `edges[c]` up to `edges[c + 1]`. If that is one,
    the cell is its value. If several, it is the place of their 1, counted from 1, or 0 if they have none.
    """

    cells: np.ndarray
    edges: np.ndarray

    @classmethod
    def of_numbers(cls, inputs: np.ndarray) -> "Packed":
        """Any `inputs` [..., features], each as a column of its own."""
        return cls(inputs, np.arange(inputs.shape[-1] + 1, dtype=np.int64))

    def __getitem__(self, rows: Any) -> "Packed":
        return Packed(self.cells[rows], self.edges)

    def unpack(self) -> np.ndarray:
        """The inputs themselves, [..., features]."""
        width = self.edges[-1]
        if width == self.cells.shape[-1]:
            return self.cells
        rows = self.cells.reshape(-1, self.cells.shape[-1])
        features, starts = np.zeros((len(rows), width), dtype=rows.dtype), np.arange(len(rows)) * width
        for column, (first, end) in zip(rows.T, pairwise(self.edges), strict=True):
            if end - first == 1:
                features[:, first] = column
            else:
                features.ravel()[starts + (first - 1) + np.maximum(column, 1).astype(np.int64)] = column > 0
        return features.reshape(*self.cells.shape[:-1], width)


@dataclass(frozen=True)
class Encoder:
    """Five arrays [features]. Input `i`, a *slot*, comes from column `source[i]`.

    Where `level[i]` is VALUE, it is (cell - offset) / scale, with `fill` for a missing cell. Otherwise it is 1 where
    the cell is category `level[i]`, so a missing or unseen category is all zeros.
    """

    source: np.ndarray
    level: np.ndarray
    fill: np.ndarray
    offset: np.ndarray
    scale: np.ndarray

    @property
    def width(self) -> int:
        return len(self.source)

    def slots(self, columns: Sequence[int]) -> np.ndarray:
        """The inputs that `columns` feed, column by column."""
        return np.array([slot for column in columns for slot in np.flatnonzero(self.source == column)], dtype=np.int64)

    def encode(self, coded: np.ndarray, columns: Sequence[int] | None = None, dtype: type = np.float32) -> np.ndarray:
        """Coded rows [rows, columns] as [rows, features]; or some `columns` alone, as their slots."""
        return self.pack(coded, columns, dtype).unpack()

    def pack(self, coded: np.ndarray, columns: Sequence[int] | None = None, dtype: type = np.float32) -> Packed:
        """What `encode` gives, with each category left as a code."""
        columns = range(coded.shape[1]) if columns is None else columns
        packed: np.ndarray = np.empty(coded.shape, dtype=dtype)
        edges = np.zeros(len(columns) + 1, dtype=np.int64)
        for index, (cells, column) in enumerate(zip(coded.T, columns, strict=True)):
            slots, missing = np.flatnonzero(self.source == column), np.isnan(cells)
            first, edges[index + 1] = slots[0], edges[index] + len(slots)
            if self.level[first] == VALUE:
                scaled = (np.where(missing, self.fill[first], cells) - self.offset[first]) / self.scale[first]
                packed[:, index] = np.clip(scaled, -1e30, 1e30)
            else:
                packed[:, index] = np.where(missing, 0, cells + 1)
        return Packed(packed, edges)


def layout(columns: Sequence[Column], encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's column and level. Two categories share one slot, so that yes/no and 1/0 encode alike."""
    pairs = [
        (position, level)
        for position, column in enumerate(columns)
        for level in (range(len(column.categories)) if encoding == "onehot" and len(column.categories) > 2 else [VALUE])
    ]
    if len(pairs) > MOST_FEATURES:
        widest = max(columns, key=lambda column: len(column.categories))
        raise InputError(
            f"The table encodes to {len(pairs):,} inputs, and the limit is {MOST_FEATURES:,}. "
            f"Leave out columns such as {widest.name!r} with --drop, or use --encoding ordinal."
        )
    source, level = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return source.copy(), level.copy()


def fit_encoder(columns: Sequence[Column], training: np.ndarray, encoding: Encoding) -> Encoder:
    """An encoder whose medians and scales come from `training` [rows, columns] alone."""
    source, level = layout(columns, encoding)
    fill, offset, scale = np.zeros(len(source)), np.zeros(len(source)), np.ones(len(source))
    for slot in np.flatnonzero(level == VALUE):
        # Sorted, so that row order cannot move the last digit of a mean.
        cells = np.sort(known(training[:, source[slot]]))
        if not len(cells):
            continue
        low, high = cells[0], cells[-1]
        fill[slot] = cells[(len(cells) - 1) // 2]
        if encoding == "ordinal" or ((cells == low) | (cells == high)).all():
            offset[slot], scale[slot] = low, (high - low) or 1.0
        else:
            offset[slot], scale[slot] = cells.mean(), cells.std()
    return Encoder(source, level, fill, offset, scale)


def encode_alone(grouped: Counterparts, coded: np.ndarray, read: Collection[str] | None = None) -> Packed:
    """Rows [rows, columns] scaled by their own statistics, in float64, where no trained model says how.

    Only the attributes and the columns in `read` (by default, all) take part. An attribute that is grouped by value is
    a category, even if numbers spell it, so recoding its groups moves no distance.
    """
    by_value = {each.name for each in grouped.attributes if not each.bins}
    columns = list(zip(grouped.schema.columns, coded.T, strict=True))
    read = {*(grouped.schema.names if read is None else read), *grouped.names} - by_value
    plain = [(column, cells[:, None]) for column, cells in columns if column.name in read]
    encoding: Encoding = "ordinal" if sum(len(each.categories) or 1 for each, _ in plain) > MOST_FEATURES else "onehot"
    # One column at a time, since a long table's are slow to write side by side.
    parts = [fit_encoder([column], cells, encoding).pack(cells, dtype=np.float64) for column, cells in plain]
    parts += [_indicators(cells) for column, cells in columns if column.name in by_value]
    cells = np.vstack([np.empty((0, len(coded))), *(part.cells.T for part in parts)])
    return Packed(cells.T, np.cumsum([0, *(part.edges[-1] for part in parts)]))


def _indicators(cells: np.ndarray) -> Packed:
    """A slot for each value of `cells` [rows]; or, as in `layout`, one slot for two."""
    missing = np.isnan(cells)
    values, counts = np.unique(cells[~missing], return_counts=True)
    if len(values) != 2:
        places = np.where(missing, 0.0, np.searchsorted(values, cells) + 1)
        return Packed(places[:, None], np.array([0, max(1, len(values))]))
    commoner = (1 + np.sign(counts[1] - counts[0])) / 2
    return Packed.of_numbers(np.where(missing, commoner, cells == values[1])[:, None])
