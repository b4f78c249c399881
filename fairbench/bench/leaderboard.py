"""Which of a recipe's entries stand beside the runs of one command."""

from collections.abc import Sequence
from pathlib import Path

from fairbench.bench.grid import Grid, method_names
from fairbench.results.comparison import canonical
from fairbench.results.entries import read_entries
from fairbench.results.names import counted, listed, method_label
from fairbench.results.records import Record


def entries_beside(grids: Sequence[Grid]) -> tuple[list[Record], list[str]]:
    """The entries of the methods that do not run, and notes that say which figures were not measured here.

    An entry counts only for the same rows, audit, model, training and seed. Anything else would rank the settings.
    """
    found: list[Record] = []
    unmatched: list[str] = []
    for grid in grids:
        if not (grid.recipe.entries and grid.cells):
            continue
        with grid.recipe.at("entries"):
            running = method_names([grid])
            others = [each for each in read_entries(Path(grid.recipe.entries)) if each.method not in running]
        cells = {
            (cell.dataset.name, cell.context, cell.settings.model, canonical(cell.training)): cell
            for cell in grid.cells
        }
        own = [entry for entry in others if (cell := cells.get(_place(entry))) and entry.seed in cell.seeds]
        met = set(map(_place, own))
        lone = [cell for place, cell in cells.items() if others and place not in met]
        unmatched += [f"{cell.dataset.name} ({cell.settings.model})" for cell in lone]
        found += own
    notes = [origin_note(found)] if found else []
    if unmatched:
        notes.append(
            f"The recipe's entries are left out for {listed(dict.fromkeys(unmatched), 4)}: none has this run's rows, "
            "audit, model, training and seeds. To change a training setting for your method alone, give it to --search."
        )
    return found, notes


def origin_note(entries: Sequence[Record]) -> str:
    methods = dict.fromkeys(method_label(entry.method) for entry in entries)
    releases = sorted({entry.versions.get("fairbench", "of an unknown version") for entry in entries})
    who = listed(methods) if len(methods) <= 3 else counted(len(methods), "method")
    return f"The figures of {who} were not measured here. They are entries made by fairbench {listed(releases)}."


def _place(entry: Record) -> tuple[str, str, str, str]:
    return entry.dataset, entry.context, entry.asked_model, canonical(entry.training)
