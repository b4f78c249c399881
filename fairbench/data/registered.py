"""The datasets that other packages register. Each is an entry point that leads to a TOML description."""

import os
import re
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from fairbench.data.description import Description, read_description
from fairbench.errors import InputError, first_line

GROUP = "fairbench.datasets"


def is_name(text: str) -> bool:
    """Whether `text` can name a dataset. One with a dot or a slash would hide a user's file."""
    return re.fullmatch(r"\w[\w-]*", text) is not None


@cache
def entries() -> dict[str, list[EntryPoint]]:
    """The entry points that claim each name, in lower case. Nothing is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


@cache
def load(name: str) -> Description:
    """A registered description, with absolute paths. Only its own plugin is imported, so a broken one fails alone."""
    entry, *others = entries()[name]
    if others:  # which of them comes first differs between machines
        raise InputError(f"Dataset {name!r} is registered more than once, by {packages(name)}. Keep one of them.")
    try:
        description = _described(entry)
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"The plugin for dataset {name!r} ({entry.value}) is broken: {cause.rstrip('.')}.") from error
    # Results carry the registered name, so that a description cannot pass its rows off as another dataset's.
    return description.replaced(name=name)


def packages(name: str) -> str:
    """Which packages register `name`, for a message."""
    return " and ".join(sorted(entry.dist.name if entry.dist else entry.value for entry in entries()[name]))


def _described(entry: EntryPoint) -> Description:
    with redirect_stdout(sys.stderr):  # standard output may be JSON
        target = entry.load()
        path = target() if callable(target) else target
    is_path = isinstance(path, str | os.PathLike)
    if not is_path or Path(path).suffix.lower() != ".toml":
        given = path if is_path else f"a value of type {type(path).__name__}"
        raise InputError(f"it must give the path of a TOML description, not {given}")
    description = read_description(Path(path).expanduser())
    if description.file is None:
        raise InputError(f"{path} has no key 'file'")
    for file in description.files.values():
        if not os.path.exists(file):
            raise InputError(f"its table {file} does not exist")
    return description
