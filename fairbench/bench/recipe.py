"""A recipe: a TOML grid of datasets × sensitive settings × models × methods × seeds. See docs/benchmarking.md."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from fairbench.bench.candidates import plain_key, without
from fairbench.data.catalogue import NotDownloaded
from fairbench.documents import Section, read_toml, validate
from fairbench.errors import InputError, unknown
from fairbench.methods.plugin_code import anchored
from fairbench.options import CommaList, Count, Names, Presentation, TableArguments, Training, Widths, several
from fairbench.results.names import metric_name, metric_names
from fairbench.results.records import Fields
from fairbench.training.trainers import find_model

FORMAT = 1
DEFAULT_METHODS = ("bl", "ifair", "lfr", "sensei", "sensr", "sf", "sf_3", "unaware")
Model = Annotated[str, AfterValidator(find_model)]


class DatasetEntry(TableArguments):
    """A dataset, with the keys of a description that a recipe may give or override."""

    dataset: Any  # a name or a path; from Python, also a DataFrame
    name: str | None = None


class Selection(Section):
    """How a search chooses. The budget is the candidates that each searched method gets."""

    metric: str = "tfr"
    where: Names = ()
    budget: Count | None = None


def _as_entries(given: Any) -> list[Any]:
    """A dataset's name stands for a table with nothing else in it."""
    return [each if isinstance(each, dict | DatasetEntry) else {"dataset": each} for each in several(given)]


def _as_selection(given: Any) -> Any:
    return {"metric": given} if isinstance(given, str) else given


class Recipe(Section):
    format: Literal[1] = 1
    title: str | None = None
    notes: Names = ()
    include: Names = ()
    datasets: Annotated[tuple[DatasetEntry, ...], BeforeValidator(_as_entries)] = ()
    # Each entry is one setting: a column, a list of columns, "each" or "all".
    sensitive: Annotated[tuple[Names, ...], BeforeValidator(several)] = Field(default=(("all",),), min_length=1)
    mechanisms: CommaList = ()  # of bias, to plant in place of the datasets' own attributes
    models: CommaList = Field(default=("fcnn3",), min_length=1)
    methods: CommaList = Field(default=DEFAULT_METHODS, min_length=1)
    runs: Count | None = None
    seeds: tuple[Annotated[StrictInt, Field(ge=0, lt=2**32)], ...] | None = Field(default=None, min_length=1)
    most_runs: dict[Model, Count] = {}  # where one is too slow for every seed
    training: Training = Training()
    defaults: dict[Model, Training] = {}  # for what `training` leaves unsaid
    hidden: dict[Model, Widths] = {}  # where one `training.hidden` cannot serve them all
    options: dict[str, Fields] = {}
    tune: Count | None = None
    sweep: StrictBool = False
    search: Fields = {}  # a table for a method, or a training setting's values for every method
    selection: Annotated[Selection, BeforeValidator(_as_selection)] = Selection()
    gates: Names = ()
    entries: str | None = None  # a file of earlier runs, to rank beside those that are made
    report: Presentation = Presentation()

    _source: Path | None = None
    _from_flags: Fields = {}

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.runs is not None and self.seeds is not None:
            raise ValueError("give key 'runs' or key 'seeds', not both")
        if self.tune and self.selection.budget:
            raise ValueError("key 'tune' is the budget, so leave out 'selection.budget'")
        if not self.datasets and not self.include:
            raise ValueError("key 'datasets' is missing or empty")
        grid_keys = self.model_fields_set - {"format", "title", "notes", "include", "gates", "report", "datasets"}
        if grid_keys and not self.datasets:
            raise ValueError(f"key {min(grid_keys)!r} has no 'datasets' to apply to; included recipes keep their own")
        return self

    @property
    def seed_range(self) -> range | tuple[int, ...]:
        return tuple(dict.fromkeys(self.seeds)) if self.seeds else range(self.runs or 10)

    @property
    def searches(self) -> tuple[Fields, Fields]:
        """`search` in its two parts: the training settings' values for every method, and each method's own table."""
        tables = {
            name: given
            for name, given in self.search.items()
            if isinstance(given, Mapping) and plain_key(name) not in Training.model_fields
        }
        return without(self.search, *tables), tables

    def training_of(self, model: str) -> Training:
        training = self.defaults.get(model, Training()).updated(self.training.given())
        return training.replaced(hidden=self.hidden.get(model, training.hidden))

    @property
    def source(self) -> Path | None:
        """Its file; None where flags alone made it."""
        return self._source

    def under(self, flags: Fields) -> Self:
        """A copy in which `flags` replace whole keys, so that an error in one does not blame the file."""
        changed = self.replaced(**flags)
        changed._from_flags = flags
        return changed

    def same_file(self, other: Self) -> bool:
        return bool(self.source and other.source and self.source.samefile(other.source))

    @contextmanager
    def at(self, key: str, dataset: str | None = None) -> Iterator[None]:
        """Name the recipe's file, its key and the dataset in any error."""
        try:
            yield
        except InputError as error:
            in_file = f"{self.source}: key {key!r}: " if self.source and key not in self._from_flags else ""
            place = f"{in_file}Dataset {dataset!r}: " if dataset else in_file
            if not place or isinstance(error, NotDownloaded):
                raise
            raise InputError(f"{place}{error}") from error


def shipped() -> dict[str, Path]:
    """The recipes that come with fairbench, by name."""
    folder = Path(str(resources.files("fairbench.recipes")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_recipe(name: str | os.PathLike[str], beside: Path = Path()) -> Path:
    """The file that `name` means: a path, else a shipped recipe."""
    path = beside / Path(name).expanduser()
    found = path if os.path.isfile(path) else shipped().get(str(name).lower())
    if not found:
        raise InputError(f"{unknown('recipe', name, shipped())} Or give the path of a TOML file.")
    return found


def read_recipes(path: Path, including: tuple[Path, ...] = ()) -> list[Recipe]:
    """The recipe at `path`, then every recipe that it includes, each once. Their files are found relative to them."""
    place, folder = path.resolve(), path.parent
    if place in including:
        raise InputError(f"{path}: key 'include': the recipe includes itself.")
    recipe = validate(Recipe, read_toml(path, FORMAT), path)
    recipe._source = path
    with recipe.at("report.primary"):
        metric_name(recipe.report.primary)
    with recipe.at("report.metrics"):
        metric_names(recipe.report.metrics)
    with recipe.at("datasets"):
        datasets = tuple(_anchored(entry, folder) for entry in recipe.datasets)
    entries = recipe.entries and str(folder / Path(recipe.entries).expanduser())
    files = {key: tuple(anchored(name, folder) for name in getattr(recipe, key)) for key in ("methods", "mechanisms")}
    found = [recipe.replaced(datasets=datasets, entries=entries, **files)]
    for name in recipe.include:
        with recipe.at("include"):
            included = find_recipe(name, folder)
        parts = read_recipes(included, (*including, place))
        found += [part for part in parts if not any(map(part.same_file, found))]
    return found


def _anchored(entry: DatasetEntry, folder: Path) -> DatasetEntry:
    update = {}
    for key in entry.given().keys() & {"dataset", "test_data"}:
        value = getattr(entry, key)
        if not isinstance(value, str):
            raise InputError(f"{value!r} is not a name or a path.")
        if key == "test_data" or Path(value).suffix or "/" in value:
            update[key] = str(folder / Path(value).expanduser())
    return entry.replaced(**update)
