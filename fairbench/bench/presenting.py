"""The view of a comparison, from its recipes and flags. It is made before training, so a mistake costs no time."""

from collections.abc import Sequence
from typing import Any

from fairbench.bench.recipe import Recipe, read_recipes
from fairbench.options import Presentation, Published
from fairbench.reporting.view import View
from fairbench.results.names import is_method, metric_name, metric_names
from fairbench.results.records import Fields

# Running some of the methods or models, or other seeds, still measures what the recipe does.
_FREE_KEYS = {"methods", "models", "runs", "seeds", "options", "search", "hidden"}


def view_of(recipes: Sequence[Recipe], flags: Fields, notes: Sequence[str]) -> View:
    """`recipes` are the one that was named and then those that it includes, with the call's arguments laid over."""
    top = recipes[0]
    with top.at("report.primary"):
        metric_name(top.report.primary)
    with top.at("report.metrics"):
        metric_names(top.report.metrics)
    # These two exclude each other, so a flag for one undoes the recipe's other.
    undone = {other: False for flag, other in (("across", "pooled"), ("pooled", "across")) if flags.get(flag)}
    shown = top.report.updated(undone | flags)
    published = [entry for recipe in recipes for entry in _published(recipe, shown)]
    tables = [table for recipe in recipes for table in recipe.options.items()]
    options = dict.fromkeys(f"{name}.{key}={value}" for name, own in tables for key, value in own.items())
    if shown.across and options:
        # A ranking's rows have room for a name alone, and a weakened rival must not pass for the published one.
        notes = [*notes, f"Options that were set: {', '.join(options)}."]
    if not published and any(recipe.report.published for recipe in recipes):
        notes = [*notes, "The recipe's published figures are not shown, because this run or report departs from it."]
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

    def grid(recipe: Recipe, model: str) -> Fields:
        fixed = recipe.model_dump(exclude=_FREE_KEYS)
        fixed["training"]["hidden"] = recipe.hidden.get(model, recipe.training.hidden)
        return fixed

    def unchanged(method: str) -> bool:
        ours, theirs = ([_of_method(each.options, method), _of_method(each.search, method)] for each in (run, written))
        return ours == theirs

    return [
        entry.model_copy(update={"figures": figures})
        for entry in report.published
        if grid(run, entry.model) == grid(written, entry.model)
        and (figures := {method: row for method, row in entry.figures.items() if unchanged(method)})
    ]


def _of_method(tables: Fields, method: str) -> Any:
    """The method's own table, and any key that is no table and so holds for every method."""
    kept = {name: table for name, table in tables.items() if table and not isinstance(table, dict)}
    return kept, next((table for name, table in tables.items() if is_method(name, method)), {})
