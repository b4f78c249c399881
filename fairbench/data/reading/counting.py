"""A large table as its distinct rows in the columns that an audit needs, each with how often it occurs.

Counts add up from batch to batch and from worker to worker, and cells are typed only afterwards. So the result does not
depend on how the table is divided.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from fairbench.data.randomness import stream
from fairbench.data.reading.context import MAX_CELLS, ReadContext
from fairbench.data.reading.distinct import is_mixed
from fairbench.data.reading.parts import Part
from fairbench.errors import TooLarge

SAMPLE_ROWS, STRETCHES = 20_000, 8
_STRETCH_ROWS, _MOST_VALUES = 2**16, 200
_COUNT = 0  # the column of counts; every other's name is text

Spread = Callable[[Callable, Iterable], Iterable]  # `map`, or a cluster's


def count_rows(parts: list[Part], context: ReadContext, spread: Spread) -> tuple[pd.DataFrame, list[int]]:
    """The distinct rows, with their counts; and each part's size. The index has where each row first occurs, from 0."""
    sizes = []

    def counted() -> Iterable[pd.DataFrame]:
        for part, (cells, own) in zip(parts, spread(partial(_count, context.fresh()), parts), strict=True):
            part.join(own, context)
            sizes.append(int(cells[_COUNT].sum()))
            yield cells

    return _added(counted()), sizes


def _count(context: ReadContext, part: Part) -> tuple[pd.DataFrame, ReadContext]:
    own = context.fresh()

    def counted(cells: pd.DataFrame) -> pd.DataFrame:
        if own.answer and len(cells):
            cells = own.answer(cells[own.needed_among(cells, *own.inputs)])
        return _distinct(cells[own.needed_among(cells)].reset_index(drop=True), None)[0]

    with part.named():
        return _added(map(counted, part.batches(own))), own


def _added(batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
    held, rows = [], 0
    for cells in batches:
        held.append(cells.set_axis(cells.index + rows))
        rows += cells[_COUNT].sum()
        # Waiting until the rows have doubled keeps the work linear, however few of them repeat.
        if sum(map(len, held[1:])) > max(len(held[0]), _STRETCH_ROWS):
            held = [_merged(held)[0]]
    return _merged(held)[0]


def _merged(counted: list[pd.DataFrame]) -> tuple[pd.DataFrame, np.ndarray]:
    cells = pd.concat([each for each in counted if len(each)] or counted)  # an empty part must not change a type
    counts = cells.pop(_COUNT)
    return _distinct(cells, counts.to_numpy())


def _distinct(cells: pd.DataFrame, counts: np.ndarray | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The first of each kind of row, with the kind's count; and each row's kind [rows]."""
    kinds, span = np.zeros(len(cells), dtype=np.int64), 1
    for _, column in cells.items():
        codes, values = pd.factorize(column.map(repr) if is_mixed(column) else column)
        if span > 2**32:  # the next product could overflow
            kinds, span = pd.factorize(kinds)[0], len(cells)
        kinds, span = kinds * (len(values) + 1) + codes, span * (len(values) + 1)
    kinds = pd.factorize(kinds)[0]
    first = np.searchsorted(np.maximum.accumulate(kinds), np.arange(kinds.max(initial=-1) + 1))
    if len(first) * cells.shape[1] > MAX_CELLS:
        raise TooLarge(
            f"The audit holds each different row of {', '.join(map(repr, cells))}, and at most "
            f"{MAX_CELLS // cells.shape[1]:,} would fit. Round scores and weights, or audit fewer rows."
        )
    distinct = cells.take(first)
    distinct[_COUNT] = np.bincount(kinds, counts).astype(np.int64)
    return distinct, kinds


def sample_positions(rows: int) -> np.ndarray:
    """Seeded rows of a table, rising. They lie in a few stretches, so that most of it need not be read for them."""
    generator, share = stream(0, "sample"), rows // STRETCHES
    length = min(share, _STRETCH_ROWS)
    starts = share * np.arange(STRETCHES) + generator.integers(share - length + 1, size=STRETCHES)
    stretches, places = np.divmod(generator.choice(STRETCHES * length, SAMPLE_ROWS, replace=False), length)
    return np.sort(starts[stretches] + places)


def draw_sample(
    parts: list[Part], counted: pd.DataFrame, sizes: list[int], context: ReadContext, spread: Spread
) -> pd.DataFrame:
    """Every column of the sample's rows. The index has their positions."""
    positions, ends = sample_positions(sum(sizes)), np.cumsum(sizes)
    if context.inputs:
        # A model's inputs are checked on the sample, so no stretch may be left out, and it must meet every group.
        positions = np.sort(stream(0, "sample").choice(sum(sizes), SAMPLE_ROWS, replace=False))
        for name in context.needed_among(context.names):
            if len(firsts := counted[name].drop_duplicates().index) <= _MOST_VALUES:
                positions = np.union1d(positions, firsts)
    shares = zip(parts, np.split(positions, np.searchsorted(positions, ends[:-1])), ends - sizes, strict=True)
    wanted = [(part, rows - start) for part, rows, start in shares if len(rows)]
    return pd.concat(spread(partial(_take, context.fresh()), wanted)).set_axis(positions)


def _take(context: ReadContext, wanted: tuple[Part, np.ndarray]) -> pd.DataFrame:
    part, rows = wanted
    with part.named():
        return pd.concat(part.batches(context.fresh(), rows))


def without_counts(counted: pd.DataFrame, sample: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The cells of `counted`, their counts [rows], and which of them each row of the `sample` is like [sampled]."""
    counts = counted.pop(_COUNT).to_numpy()
    kinds = _distinct(pd.concat([counted, sample[counted.columns]]), None)[1]
    return counted, counts, kinds[len(counted) :].clip(max=len(counted) - 1)
