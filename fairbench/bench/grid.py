"""From a recipe to its cells. Everything that can be refused is refused here, before anything trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairbench.bench.cell import Cell, resolver
from fairbench.bench.recipe import DatasetEntry, Recipe, at_key
from fairbench.bench.searches import Tuner
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.sources import Source, find_columns, open_source
from fairbench.errors import InputError
from fairbench.methods import registry
from fairbench.methods.registry import Method
from fairbench.models.families import family_of, find_model
from fairbench.progress import log
from fairbench.results.metrics import PROXY_METRICS

MOST_RUNS = 100_000


@dataclass(frozen=True)
class RunGrid:
    """A recipe whose names are checked and whose size is known, with no table read yet."""

    source: Path | None
    recipe: Recipe
    settings: list[tuple[Source, list[tuple[str, ...]]]]
    models: list[str]
    methods: list[Method]
    tuner: Tuner

    @classmethod
    def of(cls, recipe: Recipe, source: Path | None) -> "RunGrid":
        with at_key(source, "models"):
            models = list(dict.fromkeys(map(find_model, recipe.models)))
        for key in ("hidden", "most_runs"):
            with at_key(source, key):
                for model in getattr(recipe, key):
                    find_model(model)
        if recipe.training.hidden and not any("hidden" in family_of(model).options(model) for model in models):
            raise InputError(f"'hidden' sets a network's layers, and {models[0]} has none. Leave it out.")
        for model in models:
            if idle := sorted(recipe.training.given().keys() - family_of(model).options(model)):
                flags = ", ".join(f"--{name.replace('_', '-')}" for name in idle)
                log.warning(f"{model} is trained without {flags}, which it has no use for.")
        with at_key(source, "methods"):
            names = list(dict.fromkeys(map(registry.find, recipe.methods)))
            for name in names:
                registry.load(name)
        options = _by_method(recipe.options, names, source, "options")
        methods = []
        for name in names:
            with at_key(source, f"options.{name}"):
                methods.append(registry.configure(name, options.get(name)))
        tuner = Tuner.of(recipe, methods, models, source)
        with at_key(source, "datasets"):
            sources = [_open(entry) for entry in recipe.datasets]
        # Every method is then audited with the same counterparts, so that all can be compared.
        selects_on_proxies = not tuner.criterion.metrics.isdisjoint(PROXY_METRICS)
        if selects_on_proxies or any(method.trait("uses_proxies") for method in (*methods, *tuner.references)):
            sources = [replace(each, description=each.description.with_proxies()) for each in sources]
        settings = [(each, _settings(recipe.sensitive, each)) for each in sources]
        return cls(source, recipe, settings, models, tuner.methods, tuner)

    @property
    def runs(self) -> int:
        trials, seeds = sum(map(self.tuner.trials, self.models)), self.recipe.runs or len(self.recipe.seed_range)
        return sum(len(settings) for _, settings in self.settings) * trials * seeds

    def cells(self) -> list[Cell]:
        recipe, cells = self.recipe, []
        hidden = {find_model(model): widths for model, widths in recipe.hidden.items()}
        most_runs = {find_model(model): count for model, count in recipe.most_runs.items()}
        for source, settings in self.settings:
            name = source.name if len(self.settings) > 1 else None
            with at_key(self.source, "datasets"):
                table = source.read()
            # Every setting's attributes are named up front, so that none is left out as an identifier.
            attributes = [column for setting in settings for column in setting]
            with at_key(self.source, "sensitive", name):
                find_columns(attributes, list(table.frame.columns))
            with at_key(self.source, "datasets", name):
                loaded = load_dataset(source, also_sensitive=attributes, table=table)
            with at_key(self.source, "sensitive", name):
                datasets = [in_setting(loaded, setting).without_cells() for setting in settings]
            for model in self.models:
                training = recipe.training.model_copy(update={"hidden": hidden.get(model, recipe.training.hidden)})
                settings_of = resolver(loaded, model, training)
                seeds = tuple(recipe.seed_range[: most_runs.get(model)])
                cells += [
                    self.tuner.searched(Cell(dataset, method, settings_of({}), seeds), settings_of, training)
                    for dataset in datasets
                    for method in self.methods
                ]
        for notice in self.tuner.notices(cells):
            log.warning(notice)
        return cells


def check_size(grids: Sequence[RunGrid]) -> None:
    if (runs := sum(grid.runs for grid in grids)) > MOST_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer runs, methods or candidates."
        )


def _by_method(tables: Mapping[str, Any], methods: Sequence[str], source: object, key: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, table in tables.items():
        with at_key(source, f"{key}.{name}"):
            if (method := registry.find(name)) not in methods:
                raise InputError(f"{method} has options but is not among the methods that run: {', '.join(methods)}.")
        found[method] = found.get(method, {}) | table
    return found


def _open(entry: DatasetEntry) -> Source:
    given = entry.given()
    return open_source(given.pop("dataset"), **given)


def _settings(entries: Sequence[tuple[str, ...]], source: Source) -> list[tuple[str, ...]]:
    named = source.description.sensitive
    settings: list[tuple[str, ...]] = []
    for entry in entries:
        if entry == ("each",):
            # One string may list several columns; an entry of a longer list is a column, commas and all.
            settings += [(name.strip(),) for name in (named[0].split(",") if len(named) == 1 else named)] or [()]
        else:
            settings.append(named if entry == ("all",) else entry)
    return list(dict.fromkeys(settings))
