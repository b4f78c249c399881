"""`fairbench.train`."""

from collections.abc import Mapping
from typing import Any

from fairbench.bench.cell import Cell
from fairbench.bench.execution import Execution
from fairbench.bench.grid import RunGrid, check_size
from fairbench.bench.overrides import Overrides
from fairbench.data.sources import Origin
from fairbench.errors import Declined
from fairbench.options import (
    ExecutionOptions,
    TableArguments,
    Training,
    sort_keywords,
)
from fairbench.results.records import Record


def train(
    method: str,
    dataset: Origin,
    *,
    model: str = "fcnn3",
    seed: int | None = None,
    runs: int | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> list[dict[str, Any]]:
    """Train one method, and return a record for each seed: its scores on the test rows, and where its model is.

    `dataset` is a catalogue name, a description, a table's path or a DataFrame. `options` are the method's own. Runs
    that are stored already are not repeated. One that fails has the status "failed"; bad input raises `InputError`.

        (record,) = fairbench.train("sf", "german", sensitive="sex")
        record["metrics"]["fta"], record["model_file"]
    """
    table, training, execution = sort_keywords(keywords, TableArguments, Training, ExecutionOptions)
    where = Execution.of(execution)
    seed = 0 if seed is None and runs is None else seed
    grid = RunGrid.of(
        Overrides([dataset], [method], [model], seed, runs, table, training, options or {}).recipe(), None
    )
    check_size([grid])
    return [record.as_dict() for record in run_cell(grid.cells()[0], where)]


def run_cell(cell: Cell, where: Execution) -> list[Record]:
    """One cell's records. Alone, a method that declines is bad usage rather than a line in a table."""
    if cell.refusal:
        raise Declined(f"{cell.refusal}.")
    records = where.run(where.plan([cell]))
    if records[0].status == "declined":
        raise Declined(f"{cell.method.name} declines: {records[0].reason}.")
    return records
