"""From what a user names (a catalogue entry, a description, a file or a DataFrame) to typed tables."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from fairbench.data import catalogue
from fairbench.data.description import Description, read_description
from fairbench.data.one_hot import with_attributes
from fairbench.data.reading import EDITION, Table, find_column, read_table, tidy_frame
from fairbench.documents import validate
from fairbench.errors import InputError, unknown
from fairbench.files import as_input
from fairbench.spelling import fold

Origin: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Kinds = Mapping[str, Literal["number", "text", "date"]]
_FOLDERS_AROUND = 7  # a model lies up to five folders below the one that holds its store


@dataclass(frozen=True)
class Source:
    """A description, and the DataFrames that stand in for its files, if any."""

    description: Description
    catalogue_name: str | None = None
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    overridden: frozenset[str] = frozenset()  # the keys that flags set
    edition: int = EDITION  # of the reading rules
    reopened: bool = False  # whether a model was trained on it, and must find the same rows

    @property
    def name(self) -> str:
        return self.description.name or "table"

    def __str__(self) -> str:
        return self.catalogue_name or self.description.file or "The DataFrame"

    def read(
        self, part: Literal["file", "test_file"] = "file", kinds: Kinds | None = None, needed: Sequence[str] = ()
    ) -> Table:
        """The table. A fault is an error in a column that the job names, and otherwise goes to `Table.faults`."""
        described = self.description
        single = filter(None, [described.label, described.score_label, described.split_by, described.weights])
        used = _with_parts([*single, *described.sensitive, *described.keep, *needed])
        # A column that is dropped must not stop the file from being read.
        unused = [name for name in _with_parts(described.drop) if fold(name) not in map(fold, used)]
        forced: Any = dict.fromkeys([*_with_parts(described.categorical), *unused], "text") | dict(kinds or {})
        used += _with_parts([*described.continuous, *described.proxies, *described.ranges, *described.bins])
        joined = set(map(fold, described.one_hot))
        given: Any = self.frames[part] if part in self.frames else as_input(Path(getattr(described, part)))
        table = (tidy_frame if part in self.frames else read_table)(
            given,
            described.read,
            expected=[name for name in used if fold(name) not in joined],
            kinds={name: kind for name, kind in forced.items() if fold(name) not in joined},
            needs_all=self.reopened,
            edition=self.edition,
        )
        return with_attributes(table, described.one_hot)

    @property
    def has_test(self) -> bool:
        return "test_file" in self.frames or self.description.test_file is not None


def open_source(origin: Origin, test_data: Origin | None = None, **overrides: Any) -> Source:
    """The source that `origin` names. `overrides` are keys of a description or of its [read] table; None is unset."""
    frames, catalogue_name = {}, None
    if isinstance(origin, pd.DataFrame):
        frames["file"], description = origin, Description()
    elif isinstance(origin, str) and catalogue.knows(origin.lower()):
        catalogue_name = origin.lower()
        description = catalogue.locate(catalogue_name)
    else:
        description = _describe_path(origin)
    if isinstance(test_data, pd.DataFrame):
        frames["test_file"] = test_data
    elif test_data is not None:
        overrides["test_file"] = str(Path(test_data).expanduser().absolute())
    given = frozenset(key for key, value in overrides.items() if value is not None)
    return Source(_override(description, overrides), catalogue_name, frames, given)


def reopen_source(
    saved: Mapping[str, Any], moved: Origin | None, sensitive: Sequence[str], flags: Mapping[str, Any]
) -> Source:
    """The source that a model saved as `Dataset.origin`. `moved` stands in for its file, and `flags` override it."""
    description = validate(Description, saved["description"], "The model's description of its table")
    name, overrides = saved["catalogue"], dict(flags)
    if name and not catalogue.knows(name):  # its plugin is gone, but its table may be where it was
        name = None
    test_data = overrides.pop("test_data", None)
    if test_data is None and moved is None and name and os.path.isfile(description.test_file or ""):
        test_data = description.test_file  # the user may have put it in place of a plugin's own
    place = open_source(moved if moved is not None else name or pd.DataFrame(), test_data)
    frames: dict[str, pd.DataFrame] = place.frames if moved is not None else {}
    # The columns that were sensitive then must not now be left out as identifiers.
    update = {"keep": (*description.keep, *description.sensitive), "sensitive": tuple(sensitive)}
    if moved is not None or name:
        update |= {"file": place.description.file, "test_file": place.description.test_file or description.test_file}  # type: ignore[dict-item]
    if name in catalogue.built_in():  # an older model's copy of the description may lack them
        update["known_proxies"] = catalogue.entry(name).known_proxies  # type: ignore[assignment]
    description = description.model_copy(update=update)
    for part in ("file", "test_file"):
        if part not in frames and (path := getattr(description, part)):
            Path(path).stat()
    return Source(_override(description, overrides), name, frames, edition=edition_of(saved), reopened=True)


def edition_of(saved: Mapping[str, Any]) -> int:
    """The reading rules that a model was trained under, from its `Dataset.origin`. Release 0.1.0 recorded none."""
    return saved.get("edition", 1)


def relocated(saved: Mapping[str, Any], model: Path) -> dict[str, Any]:
    """A model's `Dataset.origin`, with files that are gone looked for around the model: they may have moved together.

    A wrong guess does no harm, since the rows are checked against the model's digest.
    """
    description = dict(saved.get("description", {}))
    for part in ("file", "test_file"):
        if (name := description.get(part)) and not os.path.exists(name):
            steps = Path(os.path.normpath(name.replace("\\", "/"))).parts[1:]
            tails = (Path(*steps[start:]) for start in range(len(steps)))
            places = (folder / tail for tail in tails for folder in model.parents[:_FOLDERS_AROUND])
            description[part] = next((str(place) for place in places if os.path.isfile(place)), name)
    return {**saved, "description": description}


def _with_parts(names: Sequence[str]) -> list[str]:
    """Each name, and its parts in case it is several names with commas between."""
    return list(dict.fromkeys(part.strip() for name in names for part in (name, *name.split(",")) if part.strip()))


def _describe_path(origin: object) -> Description:
    if not isinstance(origin, str | os.PathLike):
        raise InputError(f"A dataset is a name, a path or a DataFrame, not a {type(origin).__name__}.")
    path = Path(origin).expanduser()
    if not os.path.exists(path):
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"The dataset {path} does not exist. Check the path.")
        raise InputError(
            f"{unknown('dataset', origin, catalogue.names())} Or give the path of a table or a description."
        )
    if path.suffix.lower() != ".toml":
        name = Path(path.stem).stem if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip", ".zst") else path.stem
        return Description(name=name, file=str(path.absolute()))
    description = read_description(path)
    if description.file is None:
        raise InputError(f"{path}: key 'file' is missing. It names the table that is described.")
    return description


def _override(description: Description, overrides: Mapping[str, Any]) -> Description:
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.get("label", description.label) != description.label and description.label is not None:
        description = description.model_copy(update={"favorable": None})  # it was a value of the other label
    return description.updated(given)


def find_columns(names: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    """The columns that `names` mean. An entry that is no column's name may be several, separated by commas."""
    known, found = {fold(column) for column in columns}, []
    for name in names:
        parts = name.split(",")
        while parts:
            # A column's own name may hold commas, so the longest run of parts that names one is taken.
            count = next((n for n in range(len(parts), 1, -1) if fold(",".join(parts[:n])) in known), 1)
            part, parts = ",".join(parts[:count]), parts[count:]
            if part.strip() or "," not in name:
                found.append(find_column(part, columns))
    return tuple(dict.fromkeys(found))
