"""The augmented table, I(V), a piece at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairbench.data.counterparts import Changes
from fairbench.data.dataset import Dataset
from fairbench.data.randomness import stream
from fairbench.data.writing import free_name
from fairbench.errors import InputError
from fairbench.progress import bar, log
from fairbench.proxies.learning import move_rows
from fairbench.proxies.mover import failures
from fairbench.results.names import PROXY_ASSUMPTIONS

MOST_ROWS_UNASKED = 10_000_000
_ROWS_A_CHUNK = 100_000


def augmented_rows(
    dataset: Dataset, draws: int | None, linked: bool, seed: int, allow_large: bool
) -> Iterator[pd.DataFrame]:
    """Each original's counterparts, with its number in `source_row`."""
    dataset = dataset.with_sensitive()
    counterparts, count = dataset.counterparts, len(dataset.coded)
    size = draws or counterparts.count
    if dataset.proxy_choice:
        if draws:
            raise InputError("Proxies move a row to every group. Leave out --counterparts, or add --proxies none.")
        size = sum(len(each.group_names) - 1 for each in dataset.grouped_attributes)
    if size is None:
        raise InputError("A continuous attribute's values cannot be listed. Draw some a row with --counterparts N.")
    total, generator = size * count, stream(seed, "augment")
    if total > MOST_ROWS_UNASKED and not allow_large:
        raise InputError(
            f"That would write {total:,} rows ({count:,} × {size:,} counterparts). Add --allow-large, "
            "or ask for fewer with --sensitive or --counterparts N. Training does not need this file."
        )
    if dataset.proxy_choice:
        yield from _moved_rows(dataset, seed)
        return
    with bar("Writing", total) as advance:
        for start in range(0, total, _ROWS_A_CHUNK):
            rows, which = np.divmod(np.arange(start, min(start + _ROWS_A_CHUNK, total)), size)
            changes = counterparts.changes(counterparts.draw(generator, len(rows)) if draws else counterparts.at(which))
            if linked:
                changes |= counterparts.linked_changes(dataset.coded[rows], changes)
            yield _changed_rows(dataset, rows, changes)
            advance(len(rows))


def _moved_rows(dataset: Dataset, seed: int) -> Iterator[pd.DataFrame]:
    """Each row in each of its other groups, one attribute at a time, with the proxies moved to match."""
    moved = move_rows(dataset, f"augment {seed}")
    notes = [note for attribute in moved for note in attribute.notes]
    moves = [move for attribute in moved for move in attribute.moves]
    if failed := failures(notes):
        raise InputError(f"The learned counterparts failed their check. {' '.join(failed)}")
    for warning in (PROXY_ASSUMPTIONS, *notes):
        log.warning(warning)
    name = free_name("moved_attribute", dataset.table.frame.columns)
    places = {at for move in moves for at in move.changes}
    for move in moves:
        for start in range(0, len(move.rows), _ROWS_A_CHUNK):
            part = slice(start, start + _ROWS_A_CHUNK)
            # Every column that any move changes is written from its coded cells, so that it has one spelling.
            changes = {place: dataset.coded[move.rows[part], place] for place in places}
            changes |= {place: cells[part] for place, cells in move.changes.items()}
            yield _changed_rows(dataset, move.rows[part], changes).assign(**{name: move.attribute})


def _changed_rows(dataset: Dataset, rows: np.ndarray, changes: Changes) -> pd.DataFrame:
    chunk = dataset.table.frame.take(rows).reset_index(drop=True)
    for position, cells in changes.items():
        column = dataset.schema.columns[position]
        chunk[column.name] = column.decode(cells)
    return chunk.assign(**{free_name("source_row", chunk.columns): dataset.table.origins[rows] + 1})
