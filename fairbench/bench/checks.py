"""What `compare` must judge: its gates, baseline and selection. A check that cannot run fails; it is never dropped.

Checks are made before anything trains, so that a mistake in one costs no time, and are called with the records after.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from fairbench.bench.grid import Grid, method_names
from fairbench.bench.recipe import Recipe, read_recipes
from fairbench.errors import InputError
from fairbench.progress import log
from fairbench.results.comparison import tables
from fairbench.results.gates import Gate, check_attributes, judge, parse_gate
from fairbench.results.names import seed_list
from fairbench.results.records import Record
from fairbench.results.regressions import check_enough_seeds, check_tolerance, regressions
from fairbench.results.store import read_folder
from fairbench.results.verdicts import Verdict

Check = Callable[[list[Record]], list[Verdict]]


def gate_checks(given: Sequence[str], recipes: Sequence[Recipe], grids: Sequence[Grid]) -> list[Check]:
    """The caller's gates and the first recipe's hold everywhere. An included recipe's hold in what it runs."""
    checks = _gates_over(given, grids)
    for recipe in recipes:
        scope = grids
        if recipe is not recipes[0] and recipe.source:
            within = [recipe] if recipe.datasets else read_recipes(recipe.source)
            scope = [grid for grid in grids if any(map(grid.recipe.same_file, within))]
        with recipe.at("gates"):
            checks += _gates_over(recipe.gates, scope)
    return checks


def _gates_over(texts: Sequence[str], grids: Sequence[Grid]) -> list[Check]:
    gates = [parse_gate(text, method_names(grids)) for text in texts]
    cells = [cell for grid in grids for cell in grid.cells]
    if not any(grid.skipped for grid in grids):
        check_attributes(gates, sorted({name for cell in cells for name in cell.dataset.sensitive}))

    def verdicts(gate: Gate, records: list[Record]) -> list[Verdict]:
        wanted = {(cell.dataset.name, cell.key) for cell in cells}
        own = [record for record in records if (record.dataset, record.key) in wanted]
        absent = _unjudged(gate.text, grids)
        return judge([gate], own) + absent if own or not absent else absent

    return [partial(verdicts, gate) for gate in gates]


def baseline_checks(
    folder: str | os.PathLike[str] | None, metrics: list[str], tolerance: float, store: Path, grids: Sequence[Grid]
) -> list[Check]:
    """That no run falls below the earlier ones in `folder`, if there is one."""
    if folder is None:
        if metrics:
            log.warning("--baseline-metric checks nothing without --baseline.")
        return []
    check_tolerance(tolerance)
    if Path(folder).resolve() == store.resolve():
        raise InputError(
            "--baseline is also the results folder, so runs would be compared with themselves. Set --results."
        )
    earlier = read_folder(Path(folder), skip_damaged=False)
    held = {record.dataset.lower() for record in earlier}
    absent = []
    for grid in grids:
        if not grid.skipped:
            check_enough_seeds(earlier, grid.recipe.seed_range, len(grid.tuner.methods), metrics)
        elif any(str(entry.name or entry.dataset).lower() in held for entry in grid.recipe.datasets):
            absent += _unjudged("no regression", [grid])
    return [lambda records: regressions(records, earlier, metrics, tolerance) + absent]


def unmet_selections(records: list[Record]) -> list[Verdict]:
    """A failure for each method whose search found no candidate that meets the selection's conditions."""
    verdicts = []
    for table in tables(records):
        for column in table.columns:
            unmet = {run.seed: run.search for run in column.ok if run.search and run.search.get("met") is False}
            if unmet:
                where = " and ".join(unmet[min(unmet)]["where"])
                detail = (
                    f"no candidate met it on the validation rows of {seed_list(unmet)}, so the nearest was kept. "
                    "Widen --search or --tune, or loosen --select"
                )
                verdicts.append(Verdict(f"{column.label} is selected where {where}", table.heading, False, detail))
    return verdicts


def _unjudged(check: str, grids: Sequence[Grid]) -> list[Verdict]:
    return [Verdict(check, str(grid), False, f"it never ran. {grid.skipped}") for grid in grids if grid.skipped]
