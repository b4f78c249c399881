"""The datasets that fairbench knows by name, and where each one's table is.

Ours are the descriptions in `datasets/`. Another package registers one as an entry point that leads to a description.
"""

import gzip
import os
import re
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import resources
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Literal

import platformdirs

from fairbench.data.description import Description, read_description
from fairbench.data.published import READ_ERRORS
from fairbench.errors import InputError, first_line, unknown

# Raise this when a prepared table changes, so that one cached by an older fairbench is not taken for it.
_LAYOUT = "datasets-1"
_NAME = re.compile(r"\w[\w-]*")  # one with a dot or a slash would hide a user's file


class NotDownloaded(InputError):
    """A catalogue dataset is not in the cache. The message says how to put it there."""


def built_in() -> list[str]:
    return sorted(path.stem for path in shipped().glob("*.toml"))


def names() -> list[str]:
    """Every name in the catalogue, ours and other packages', sorted."""
    return sorted({*built_in(), *filter(_NAME.fullmatch, _registered())})


def knows(name: str) -> bool:
    """Whether `name`, in lower case, is in the catalogue. Ours and paths are told without reading every package."""
    return name in built_in() or bool(_NAME.fullmatch(name) and name in _registered())


def ignored() -> list[str]:
    """A sentence on each dataset that a package registers under a name that it cannot have."""
    return [
        f"Dataset {name!r} of {_packages(name)} is ignored: "
        + ("that name is built in." if name in built_in() else "a name holds only letters, digits, - and _.")
        for name in _registered()
        if name in built_in() or not _NAME.fullmatch(name)
    ]


def entry(name: str) -> Description:
    """The description of a dataset. `file` is where its prepared table is, or will be once it is downloaded."""
    key = name.strip().lower()
    if not knows(key):
        raise unknown("dataset", name, names())
    if key not in built_in():
        return _plugin(key)
    description = read_description(shipped() / f"{key}.toml")
    table = description.path
    return description if table.is_file() else description.replaced(file=str(cache_folder() / _LAYOUT / table.name))


def state(name: str) -> Literal["bundled", "cached", "absent", "plugin"]:
    """Whether a dataset is ready to use. A damaged copy counts as absent, and a broken plugin is an error."""
    description = entry(name)
    if description.name not in built_in():
        return "plugin"
    if description.path.parent.name != _LAYOUT:
        return "bundled"
    with suppress(*READ_ERRORS):  # gzip checks its own CRC and length
        if gzip.decompress(description.path.read_bytes()):
            return "cached"
    return "absent"


def locate(name: str) -> Description:
    """The description of a dataset that is ready to use."""
    description = entry(name)
    if state(name) == "absent":
        path = description.path
        problem = f"is damaged in the cache ({path})" if os.path.lexists(path) else "has not been downloaded"
        raise NotDownloaded(f"Dataset {description.name!r} {problem}. {how_to_get(description)}")
    return description


def cache_folder() -> Path:
    chosen = os.environ.get("FAIRBENCH_CACHE")
    return (Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("fairbench")).absolute()


def how_to_get(description: Description) -> str:
    """The remedy for a catalogue entry that is not in the cache."""
    if description.download.url:
        return f"Run: fairbench download {description.name}"
    if description.name != "ctrip":
        return "It is bundled, so it needs no download."
    return (
        "Get competition_train.txt and competition_test.txt from Heywhale (https://www.heywhale.com), or "
        "encode_train.txt and encode_test.txt from https://github.com/Xuran-LI/AccurateFairnessCriterion, "
        f"then run: fairbench download {description.name} --from FOLDER"
    )


def shipped() -> Path:
    return Path(str(resources.files("fairbench.datasets")))


@cache
def _registered() -> dict[str, list[EntryPoint]]:
    """The entry points that claim each name, in lower case. Nothing is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group="fairbench.datasets"):
        found.setdefault(point.name.lower(), []).append(point)
    return found


@cache
def _plugin(name: str) -> Description:
    """A registered description, with absolute paths. Only its own plugin is imported, so a broken one fails alone."""
    point, *others = _registered()[name]
    if others:  # which of them comes first differs between machines
        raise InputError(f"Dataset {name!r} is registered more than once, by {_packages(name)}. Keep one of them.")
    try:
        with redirect_stdout(sys.stderr):  # standard output may be JSON
            target = point.load()
            path = target() if callable(target) else target
        is_path = isinstance(path, str | os.PathLike)
        if not is_path or Path(path).suffix.lower() != ".toml":
            given = path if is_path else f"a value of type {type(path).__name__}"
            raise InputError(f"it must give the path of a TOML description, not {given}")
        description = read_description(Path(path).expanduser())
        for file in description.files.values():
            if not os.path.exists(file):
                raise InputError(f"its table {file} does not exist")
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"The plugin for dataset {name!r} ({point.value}) is broken: {cause.rstrip('.')}.") from error
    # Results carry the registered name, so that a description cannot pass its rows off as another dataset's.
    return description.replaced(name=name)


def _packages(name: str) -> str:
    """Which packages register `name`, for a message."""
    return " and ".join(sorted(point.dist.name if point.dist else point.value for point in _registered()[name]))
