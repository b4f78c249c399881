"""A table, read and typed, from a file or from a DataFrame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairbench.cluster import map_on_cluster
from fairbench.data.reading.column_types import type_columns
from fairbench.data.reading.context import EDITION, Kind, ReadContext, check_shape
from fairbench.data.reading.counting import Spread, count_rows, draw_sample, without_counts
from fairbench.data.reading.header import numbered
from fairbench.data.reading.parts import Part, divided, find_files, read_whole
from fairbench.data.reading.typed_files import STATISTICS
from fairbench.errors import InputError, TooLarge
from fairbench.options import ReadOptions
from fairbench.spelling import fold

MOST_ROWS = 200_000  # a longer table is counted, where only some of its columns are needed
_DETECT = ReadOptions()
_TYPED = ("DataFrame", "Parquet", *STATISTICS)


@dataclass(frozen=True)
class Table:
    """A table's typed values, its cells as they were, and how one became the other."""

    frame: pd.DataFrame  # each column is int64, float64, naive datetime64 or str
    raw: pd.DataFrame  # the same shape and names
    notices: tuple[str, ...]
    layout: dict[str, str]
    options: ReadOptions  # as given, plus what was detected
    faults: dict[str, str]  # by column: why it is text, where that was a last resort
    origins: np.ndarray  # [rows]: each one's position in the user's table, whose rows --counts repeats
    from_index: tuple[str, ...] = ()  # the columns that were levels of a DataFrame's index
    excused: frozenset[str] = frozenset()  # the folded names of the columns whose missing cells --missing names
    counts: np.ndarray | None = None  # [rows]: how many people each stands for, if not one
    sample: "Table | None" = None  # where only some columns were read: the others, in a sample of the user's rows
    twins: np.ndarray | None = None  # [sampled rows]: the row here that has the rest of each one's cells
    drawn: Part | None = None  # those rows as they were read, with every column

    @property
    def names(self) -> list[str]:
        """Every column of the user's table."""
        return [*self.frame, *(self.sample.frame if self.sample else ())]

    def take(self, rows: np.ndarray, counts: np.ndarray | None) -> "Table":
        """These `rows` (rising positions, which may repeat), with new `counts`."""
        frame, raw = (cells.take(rows).reset_index(drop=True) for cells in (self.frame, self.raw))
        twins = None if self.twins is None else np.searchsorted(rows, self.twins).clip(max=len(rows) - 1)
        return replace(self, frame=frame, raw=raw, origins=self.origins[rows], counts=counts, twins=twins)

    @property
    def has_types(self) -> bool:
        """Whether the source stores each column's type, which `raw` then keeps."""
        return self.layout["format"] in _TYPED

    def require(self, names: Iterable[str]) -> None:
        """Stop at the first of these columns that has a fault."""
        for name in filter(self.faults.__contains__, names):
            raise InputError(self.faults[name])


def read_table(
    origin: Path | pd.DataFrame | Part,
    options: ReadOptions = _DETECT,
    *,
    expected: Sequence[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    needs_all: bool = True,
    edition: int = EDITION,
    needed: Sequence[str] = (),
    answer: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    inputs: Sequence[str] = (),
    scheduler: str | None = None,
) -> Table:
    """Read a file, a folder, a pattern or a DataFrame: `read_table(path, expected=["sex"], kinds={"zip": "text"})`.

    `expected` names the columns that the job uses, which shows the sheet and the header row. `kinds` forces columns'
    types. Both ignore case and padding, and names that the table lacks. Without `needs_all`, a fault in any other
    column goes to `Table.faults`. `edition` selects the rules that a stored model was trained under.
    A level of a DataFrame's index is a column only if the job names it.

    Where some columns are `needed` (a * stands for any text), a long table is read in batches, perhaps on the cluster
    of a `scheduler`. The result then has only their distinct rows, with `counts` and a `sample`. A model may first
    add columns to each batch, as its `answer` to the columns that are its `inputs`.
    """
    kinds = dict(kinds or {})
    context = ReadContext(
        options, set(map(fold, [*expected, *kinds])), kinds, needs_all, edition, needed, answer, inputs
    )
    if isinstance(origin, Part):
        origin.join(origin.found or context, context)
        table = _typed(origin.cells, context)
        return replace(table, notices=tuple(f"In a sample of the rows: {notice}" for notice in table.notices))
    if isinstance(origin, pd.DataFrame):
        context.layout["format"] = "DataFrame"
        absent = context.expected - set(map(fold, origin.columns))
        levels = [name for name in origin.index.names if name is not None and fold(name) in absent]
        frame = origin.reset_index(levels) if levels else origin
        table = _of_cells(numbered(frame, context), context)
        return replace(table, from_index=tuple(name for name in table.raw if fold(name) in map(fold, levels)))
    try:
        table = _of_files(find_files(origin), context, scheduler)
    except InputError as error:
        raise type(error)(f"{origin}: {error}") from error.__cause__
    except MemoryError:
        raise TooLarge(f"{origin}: The table does not fit in memory. Save a sample of the rows.") from None
    return replace(table, faults={name: f"{origin}: {fault}" for name, fault in table.faults.items()})


def _of_files(files: list[Part], context: ReadContext, scheduler: str | None) -> Table:
    if context.needed:
        parts = [part for file in files for part in divided(file)]
        if len(parts) == 1 and parts[0].groups is None and not scheduler:
            with suppress(TooLarge):  # one file of text is parsed only once, if it fits
                return _of_cells(read_whole(files, context), context)
        if table := _counted(parts, context.fresh(), partial(map_on_cluster, scheduler) if scheduler else map):
            return table
    return _typed(read_whole(files, context), context)


def _of_cells(cells: pd.DataFrame, context: ReadContext) -> Table:
    is_long = context.needed and len(cells) > MOST_ROWS
    return (is_long and _counted([Part(cells=cells)], context, map, cells.index)) or _typed(cells, context)


def _counted(parts: list[Part], context: ReadContext, spread: Spread, numbers: pd.Index | None = None) -> Table | None:
    """None if the table is short. `numbers` are its rows' in messages."""
    counted, sizes = count_rows(parts, context, spread)
    if sum(sizes) <= MOST_ROWS:
        return None
    numbers = pd.RangeIndex(1, sum(sizes) + 1) if numbers is None else numbers
    drawn = draw_sample(parts, counted, sizes, context, spread)
    as_read = Part(cells=drawn.set_axis(numbers[drawn.index]), found=replace(context, notices=[]))
    cells, counts, twins = without_counts(counted, context.answer(drawn) if context.answer else drawn)
    others = drawn.drop(columns=cells.columns, errors="ignore").set_axis(numbers[drawn.index])
    # The sample goes first, as its columns may show what a comma means. Its notices would count only some rows.
    sample = replace(_typed(others, replace(context, notices=[])), origins=drawn.index.to_numpy())
    table = _typed(cells.set_axis(numbers[cells.index]), replace(context, counts=counts))
    return replace(table, origins=cells.index.to_numpy(), sample=sample, twins=twins, drawn=as_read)


def _typed(cells: pd.DataFrame, context: ReadContext) -> Table:
    if not len(cells):
        raise InputError(f"The table is empty: it has no {'rows' if len(cells.columns) else 'columns'}.")
    check_shape(*cells.shape)
    frame = type_columns(cells, context)
    options = context.options.replaced(**context.detected | context.options.given())
    raw, origins, notices = cells.reset_index(drop=True), np.arange(len(cells)), tuple(dict.fromkeys(context.notices))
    return Table(frame, raw, notices, context.layout, options, context.faults, origins, counts=context.counts)
