"""The augmented table, I(V), a piece at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairbench import progress
from fairbench.data.dataset import Loaded
from fairbench.data.randomness import stream
from fairbench.data.writing import free_name
from fairbench.errors import InputError

MOST_ROWS_UNASKED = 10_000_000
_ROWS_A_CHUNK = 100_000


def augmented_rows(
    loaded: Loaded, draws: int | None, linked: bool, seed: int, allow_large: bool
) -> tuple[int, Iterator[pd.DataFrame]]:
    """How many rows there will be, and the rows: each original's counterparts, with its number in `source_row`."""
    dataset = loaded.dataset.with_sensitive(loaded.description.sensitive)
    counterparts, frame = dataset.counterparts, loaded.table.frame
    size = draws or counterparts.count
    if size is None:
        raise InputError("A continuous attribute's values cannot be listed. Draw some a row with --counterparts N.")
    total = size * len(frame)
    if total > MOST_ROWS_UNASKED and not allow_large:
        raise InputError(
            f"That would write {total:,} rows ({len(frame):,} × {size:,} counterparts). Add --allow-large, "
            "or ask for fewer with --sensitive or --counterparts N. Training does not need this file."
        )

    def chunks() -> Iterator[pd.DataFrame]:
        generator, source = stream(seed, "augment"), free_name("source_row", frame.columns)
        with progress.bar("Writing", total) as advance:
            for start in range(0, total, _ROWS_A_CHUNK):
                rows, which = np.divmod(np.arange(start, min(start + _ROWS_A_CHUNK, total)), size)
                values = counterparts.draw(generator, len(rows)) if draws else counterparts.at(which)
                changes = counterparts.changes(values)
                if linked:
                    changes |= counterparts.linked_changes(dataset.coded[rows], changes)
                chunk = frame.take(rows).reset_index(drop=True)
                for position, cells in changes.items():
                    column = dataset.schema.columns[position]
                    chunk[column.name] = column.decode(cells)
                yield chunk.assign(**{source: rows + 1})
                advance(len(rows))

    return total, chunks()
