"""From a recipe to its cells. Everything that can be refused is refused here, before anything trains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

from fairbench.bench.cell import Cell, resolver
from fairbench.bench.mechanisms import find_mechanism
from fairbench.bench.planting import Planting, plantings
from fairbench.bench.recipe import Recipe
from fairbench.bench.searches import Tuner
from fairbench.data.catalogue import NotDownloaded
from fairbench.data.dataset import Dataset
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.reading import find_columns
from fairbench.data.sources import Source, open_source
from fairbench.errors import InputError
from fairbench.idle_flags import check_flags
from fairbench.options import flag_of
from fairbench.progress import log
from fairbench.training.trainers import find_model, trainer_of

MOST_RUNS = 100_000


class Grid:
    """A recipe whose names are checked and whose size is known. No table is read until its `cells` are asked for.

    An `optional` one, which another recipe includes, may lack its data. It then has no cells, and `skipped` says why.
    """

    def __init__(self, recipe: Recipe, optional: bool) -> None:
        self.recipe, self.skipped = recipe, ""
        with recipe.at("models"):
            self.models = list(dict.fromkeys(map(find_model, recipe.models)))
        for mechanism in recipe.mechanisms:
            find_mechanism(mechanism)
        _check_training(recipe, self.models)
        self.tuner = Tuner(recipe, self.models)
        self.sources: list[Source] = []
        try:
            with recipe.at("datasets"):
                entries = [entry.given() for entry in recipe.datasets]
                for entry in entries:
                    check_flags(entry, benchmark=True)
                self.sources = [open_source(entry.pop("dataset"), **entry) for entry in entries]
        except NotDownloaded as error:
            if not optional:
                raise
            self.skipped = f"Skipping {self}. {error}"
            log.warning(self.skipped)
        if self.tuner.uses_proxies:
            # Every method is then audited with the same counterparts, so that all can be compared.
            self.sources = [replace(each, description=each.description.with_proxies()) for each in self.sources]

    @property
    def runs(self) -> int:
        """How many it makes at most, with each candidate of a search as one."""
        tables = sum(len(self._settings(source)) for source in self.sources)
        tables = 2 * len(self.recipe.mechanisms) * len(self.sources) or tables
        trials = sum(map(self.tuner.trials, self.models))
        return tables * trials * (self.recipe.runs or len(self.recipe.seed_range))

    @cached_property
    def cells(self) -> list[Cell]:
        return [cell for source in self.sources for cell in self._cells_of(source)]

    def _cells_of(self, source: Source) -> Iterator[Cell]:
        recipe, settings = self.recipe, self._settings(source)
        name = source.name if len(self.sources) > 1 else None
        with recipe.at("datasets"):
            table = source.read()
        # Every setting's attributes are named up front, so that none is left out as an identifier.
        attributes = [column for setting in settings for column in setting]
        with recipe.at("sensitive", name):
            find_columns(attributes, list(table.frame.columns))
        with recipe.at("datasets", name):
            loaded = load_dataset(source, also_sensitive=attributes, table=table)
        datasets: list[tuple[Dataset, Planting | None]]
        if recipe.mechanisms:
            with recipe.at("datasets", name):
                datasets = [(each.blank(), each) for each in plantings(loaded, recipe.mechanisms)]
        else:
            with recipe.at("sensitive", name):
                datasets = [(in_setting(loaded, setting).without_cells(), None) for setting in settings]
        for model in self.models:
            settings_of = resolver(datasets[0][0], model, recipe.training_of(model))
            seeds = tuple(recipe.seed_range[: recipe.most_runs.get(model)])
            for (dataset, planting), method in product(datasets, self.tuner.methods):
                yield self.tuner.searched(Cell(dataset, method, settings_of({}), seeds, planting=planting), settings_of)

    def _settings(self, source: Source) -> list[tuple[str, ...]]:
        """The sets of attributes in which one dataset is audited."""
        named = source.description.sensitive
        settings: list[tuple[str, ...]] = []
        for entry in self.recipe.sensitive:
            if entry == ("each",):
                # One string may list several columns; an entry of a longer list is a column, commas and all.
                settings += [(name.strip(),) for name in (named[0].split(",") if len(named) == 1 else named)] or [()]
            else:
                settings.append(named if entry == ("all",) else entry)
        return list(dict.fromkeys(settings))

    def __str__(self) -> str:
        return self.recipe.source.stem if self.recipe.source else "the grid"


def grids_of(recipes: Sequence[Recipe]) -> list[Grid]:
    """A grid for each recipe that has datasets. The first is the one that was named, and the rest it includes."""
    grids = [Grid(recipe, optional=recipe is not recipes[0]) for recipe in recipes if recipe.datasets]
    if all(grid.skipped for grid in grids):
        raise InputError("Nothing is left to run: no included recipe has its data.")
    runs = sum(grid.runs for grid in grids)
    if runs > MOST_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer runs, methods or candidates."
        )
    return grids


def method_names(grids: Sequence[Grid]) -> list[str]:
    return list(dict.fromkeys(method.name for grid in grids for method in grid.tuner.methods))


def _check_training(recipe: Recipe, models: Sequence[str]) -> None:
    used = {model: trainer_of(model).options for model in models}
    if recipe.training.hidden and not any("hidden" in options for options in used.values()):
        raise InputError(f"'hidden' sets a network's layers, and {models[0]} has none. Leave it out.")
    for model, options in used.items():
        if idle := sorted(recipe.training.given().keys() - options):
            log.warning(f"{model} is trained without {', '.join(map(flag_of, idle))}, which it has no use for.")
