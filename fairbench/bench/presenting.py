"""What a comparison shows beside its own runs: its view, published figures, and a leaderboard's entries.

All are found before training, so that a mistake costs no time.
"""

from collections.abc import Sequence
from pathlib import Path

from fairbench.bench.grid import Grid, method_names
from fairbench.bench.recipe import Recipe, find_recipe, read_recipes
from fairbench.options import Presentation, Published
from fairbench.reporting.view import View
from fairbench.results.comparison import canonical
from fairbench.results.entries import read_entries
from fairbench.results.names import counted, is_method, listed, method_label, metric_names
from fairbench.results.records import Fields, Record

# Running some of the methods or models, or other seeds, still measures what the recipe does. The keys
# that bear on one method or one model alone are compared for that one.
_FREE_KEYS = {"methods", "models", "runs", "seeds", "options", "search", "training", "defaults", "hidden"}


def view_of(recipes: Sequence[Recipe], flags: Fields, notes: list[str]) -> View:
    """`recipes` are the one that was named and then those that it includes, with the call's arguments laid over."""
    top = recipes[0]
    # These two exclude each other, so a flag for one undoes the recipe's other.
    undone = {other: False for flag, other in (("across", "pooled"), ("pooled", "across")) if flags.get(flag)}
    shown = top.report.updated(undone | flags)
    published = [entry for recipe in recipes for entry in _published(recipe, shown)]
    tables = [table for recipe in recipes for table in recipe.options.items()]
    options = dict.fromkeys(f"{name}.{key}={value}" for name, own in tables for key, value in own.items())
    if shown.across and options:
        # A ranking's rows have room for a name alone, and a weakened rival must not pass for the published one.
        notes.append(f"Options that were set: {', '.join(options)}.")
    if not published and any(recipe.report.published for recipe in recipes):
        notes.append("The recipe's published figures are not shown, because this run or report departs from it.")
    return View(title=top.title, notes=(*top.notes, *notes), **shown.given() | {"published": tuple(published)})


def _published(run: Recipe, shown: Presentation) -> list[Published]:
    """The figures in a recipe's file, for the methods that `run` trains and `shown` measures as the file says."""
    if not (run.source and run.report.published):
        return []
    with run.at("report.published"):
        metric_names(name for entry in run.report.published for row in entry.figures.values() for name in row)
    written = read_recipes(run.source)[0]
    report = written.report
    if shown.across or shown.corners != report.corners:
        return []
    if report.pooled and not (shown.pooled and set(shown.pool_by) == set(report.pool_by)):
        return []
    # A DataFrame cannot be compared, and is never what a file names.
    if not all(isinstance(part, str | None) for entry in run.datasets for part in (entry.dataset, entry.test_data)):
        return []

    quoted = []
    for entry in report.published:
        figures = {
            method: row
            for method, row in entry.figures.items()
            if _terms(run, entry.model, method) == _terms(written, entry.model, method)
        }
        if figures:
            quoted.append(entry.replaced(figures=figures))
    return quoted


def _terms(recipe: Recipe, model: str, method: str) -> list[Fields]:
    """All in the recipe that bears on the figures of one method with one model."""
    shared, searches = recipe.searches
    own = [
        next((table for name, table in tables.items() if is_method(name, method)), {})
        for tables in (recipe.options, searches)
    ]
    return [recipe.model_dump(exclude=_FREE_KEYS), dict(recipe.training_of(model)), shared, *own]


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
    notes = [_origin_note(found)] if found else []
    if unmatched:
        notes.append(
            f"The recipe's entries are left out for {listed(dict.fromkeys(unmatched), 4)}: none has this run's rows, "
            "audit, model, training and seeds. To change a training setting for your method alone, give it to --search."
        )
    return found, notes


def shipped_entries(name: str, flags: Fields) -> tuple[list[Record], View]:
    """All the entries of a recipe that comes with fairbench, and its view of them."""
    recipes = read_recipes(find_recipe(name))
    entries = read_entries(Path(str(recipes[0].entries)))
    return entries, view_of(recipes, flags, [_origin_note(entries)])


def _origin_note(entries: Sequence[Record]) -> str:
    methods = dict.fromkeys(method_label(entry.method) for entry in entries)
    releases = sorted({entry.versions.get("fairbench", "of an unknown version") for entry in entries})
    who = listed(methods) if len(methods) <= 3 else counted(len(methods), "method")
    return f"The figures of {who} were not measured here. They are entries made by fairbench {listed(releases)}."


def _place(entry: Record) -> tuple[str, str, str, str]:
    return entry.dataset, entry.context, entry.asked_model, canonical(entry.training)
