"""From what a user names (a catalogue entry, a description, a file or a DataFrame) to typed tables."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from fairbench.data import catalogue
from fairbench.data.counts import one_row_each, with_counts
from fairbench.data.description import Description, read_description
from fairbench.data.one_hot import with_attributes
from fairbench.data.reading import EDITION, Kind, Table, read_table
from fairbench.data.reading.parts import Part
from fairbench.documents import validate
from fairbench.errors import InputError, unknown
from fairbench.idle_flags import check_flags
from fairbench.options import split_names
from fairbench.progress import log
from fairbench.results.records import Fields
from fairbench.spelling import fold

_FOLDERS_AROUND = 7  # a model lies up to five folders below the one that holds its store


@dataclass(frozen=True)
class Source:
    """A description, and the DataFrames that stand in for its files, if any."""

    description: Description
    catalogue_name: str | None = None
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    names_sensitive: bool = False  # whether a flag, and not the description, named the attributes
    edition: int = EDITION  # of the reading rules
    reopened: bool = False  # whether a model was trained on it, and must find the same rows
    repeats: bool = True  # whether a row is read once for each person that it counts
    in_batches: bool = False  # whether the job needs only the columns that it names, and can take counted rows
    answer: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # see `read_table` for these three
    inputs: Sequence[str] = ()
    scheduler: str | None = None
    batch: Part | None = None  # some rows that stand for the whole table

    @property
    def name(self) -> str:
        return self.description.name or "table"

    def __str__(self) -> str:
        return self.catalogue_name or self.description.file or "The DataFrame"

    def tell(self, notices: Iterable[str]) -> None:
        for notice in notices:
            log.warning(f"{self.name}: {notice}")

    def read(
        self,
        part: Literal["file", "test_file"] = "file",
        kinds: Mapping[str, Kind] | None = None,
        needed: Sequence[str] = (),
    ) -> Table:
        """The table. A fault is an error in a column that the job names, and otherwise goes to `Table.faults`."""
        described = self.description
        single = described.label, described.score_label, described.split_by, described.weights, described.dated_by
        compared = chain(described.within, described.legitimate, *described.probabilities.values())
        audited = _with_parts(*filter(None, single), *described.sensitive, *compared, *needed)
        used = audited + _with_parts(*described.keep)
        check_flags(vars(described), no_counts=not described.counts)
        if described.counts and fold(described.counts) in map(fold, [*used, *(kinds or ()), described.selected]):
            raise InputError(f"{described.counts!r} cannot be both the --counts and used in another way.")
        # A column that is dropped must not stop the file from being read.
        unused = [name for name in _with_parts(*described.drop) if fold(name) not in map(fold, used)]
        forced: Any = dict.fromkeys(_with_parts(*described.categorical) + unused, "text") | dict(kinds or {})
        forced |= dict.fromkeys(described.counting, "number")
        used += _with_parts(
            *described.counting, *described.continuous, *described.proxies, *described.ranges, *described.bins
        )
        audited += _with_parts(*described.counting, *chain(*described.one_hot.values()))
        joined = set(map(fold, described.one_hot))
        table = read_table(
            self.batch or (self.frames[part] if part in self.frames else Path(described.files[part])),
            described.read,
            expected=[name for name in used if fold(name) not in joined],
            kinds={name: kind for name, kind in forced.items() if fold(name) not in joined},
            needs_all=self.reopened,
            edition=self.edition,
            needed=[*audited, *joined] if self.in_batches else (),
            answer=self.answer,
            inputs=self.inputs,
            scheduler=self.scheduler,
        )
        # The layout lists what this kind of table has: a sheet, a separator, a header row, a text encoding.
        lacking = {name: value for name, value in described.read if name.replace("_", " ") not in table.layout}
        check_flags(lacking, other_format=part == "file")
        table = with_attributes(table, described.one_hot)
        if described.counts and self.repeats:
            table = with_counts(table, described.counts, described.selected)
        return table if self.in_batches else one_row_each(table)

    def origin(self, description: Description) -> Fields:
        """What a model saves so that `reopen_source` finds these rows. `description` is this one's, resolved."""
        return {
            "catalogue": self.catalogue_name,
            "description": description.to_document(),
            "frames": bool(self.frames),
            "edition": self.edition,
        }

    @property
    def has_test(self) -> bool:
        return "test_file" in self.frames or self.description.test_file is not None


Origin: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Source


def open_source(origin: Origin, test_data: Any = None, **overrides: Any) -> Source:
    """The source that `origin` names. `overrides` are keys of a description or of its [read] table; None is unset."""
    if isinstance(origin, Source):
        return origin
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
    return Source(_override(description, overrides), catalogue_name, frames, overrides.get("sensitive") is not None)


def reopen_source(saved: Fields, moved: Origin | None, sensitive: Sequence[str], flags: Mapping[str, Any]) -> Source:
    """The source that a model saved as `Dataset.origin`. `moved` stands in for its file, and `flags` override it."""
    description = validate(Description, saved["description"], "The model's description of its table")
    name, overrides = saved["catalogue"], dict(flags)
    if name and not catalogue.knows(name):  # its plugin is gone, but its table may be where it was
        name = None
    test_data = overrides.pop("test_data", None)
    if test_data is None and moved is None and name and os.path.isfile(description.test_file or ""):
        test_data = description.test_file  # the user may have put it in place of a plugin's own
    place = open_source(moved if moved is not None else name or pd.DataFrame(), test_data)
    frames = {} if moved is None else place.frames
    # The columns that were sensitive then must not now be left out as identifiers.
    description = description.replaced(keep=description.keep + description.sensitive, sensitive=tuple(sensitive))
    if moved is not None or name:
        description = description.replaced(**{"file": None} | place.description.files)
    if name in catalogue.built_in():  # an older model's copy of the description may lack them
        description = description.replaced(known_proxies=catalogue.entry(name).known_proxies)
    for part, path in description.files.items():
        if part not in frames and not _is_pattern(path):
            Path(path).stat()
    return Source(_override(description, overrides), name, frames, edition=edition_of(saved), reopened=True)


def edition_of(saved: Fields) -> int:
    """The reading rules that a model was trained under, from its `Dataset.origin`. Release 0.1.0 recorded none."""
    return saved.get("edition", 1)


def relocated(saved: Fields, model: Path) -> Fields:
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


def _is_pattern(path: object) -> bool:
    return bool(re.search(r"[*?]|\[.+]", str(path)))


def _with_parts(*names: str) -> list[str]:
    """Each name, and its parts in case it is several names with commas between."""
    return [*filter(str.strip, names), *split_names(names)]


def _describe_path(origin: object) -> Description:
    if not isinstance(origin, str | os.PathLike):
        raise InputError(f"A dataset is a name, a path or a DataFrame, not a {type(origin).__name__}.")
    path = Path(origin).expanduser()
    if not (os.path.exists(path) or _is_pattern(path)):
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"The dataset {path} does not exist. Check the path.")
        raise InputError(
            f"{unknown('dataset', origin, catalogue.names())} Or give the path of a table or a description."
        )
    if path.suffix.lower() == ".toml":
        return read_description(path)
    named = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    unpacked = re.sub(r"(?i)\.(gz|bz2|xz|zip|zst)$", "", named.name)
    return Description(name=Path(unpacked).stem, file=str(path.absolute()))


def _override(description: Description, overrides: Mapping[str, Any]) -> Description:
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.get("label", description.label) != description.label and description.label is not None:
        description = description.replaced(favorable=None)  # it was a value of the other label
    return description.updated(given)
