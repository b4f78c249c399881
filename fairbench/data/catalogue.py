"""The datasets that fairbench knows by name, and where each one's table is."""

import gzip
import os
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Literal

import pandas as pd
import platformdirs

from fairbench.data import registered
from fairbench.data.description import FORMAT, Description
from fairbench.data.published import READ_ERRORS
from fairbench.documents import read_toml, validate
from fairbench.errors import InputError, unknown

# Raise this when a prepared table changes, so that one cached by an older fairbench is not taken for it.
_CACHE_LAYOUT = "datasets-1"


class NotDownloaded(InputError):
    """A catalogue dataset is not in the cache. The message says how to put it there."""


def built_in() -> list[str]:
    return sorted(path.stem for path in shipped().glob("*.toml"))


def names() -> list[str]:
    """Every name in the catalogue, ours and other packages', sorted."""
    return sorted({*built_in(), *filter(registered.is_name, registered.entries())})


def knows(name: str) -> bool:
    """Whether `name`, in lower case, is in the catalogue. Ours and paths are told without reading every package."""
    return name in built_in() or (registered.is_name(name) and name in registered.entries())


def ignored() -> list[str]:
    """A sentence on each dataset that a package registers under a name that it cannot have."""
    return [
        f"Dataset {name!r} of {registered.packages(name)} is ignored: "
        + ("that name is built in." if name in built_in() else "a name holds only letters, digits, - and _.")
        for name in registered.entries()
        if name in built_in() or not registered.is_name(name)
    ]


def entry(name: str) -> Description:
    """The description of a dataset. `file` is a bare file name in ours, and an absolute path in a plugin's."""
    key = name.strip().lower()
    if not knows(key):
        raise unknown("dataset", name, names())
    if key not in built_in():
        return registered.load(key)
    path = shipped() / f"{key}.toml"
    return validate(Description, read_toml(path, FORMAT), path)


def state(name: str) -> Literal["bundled", "cached", "absent", "plugin"]:
    """Whether a dataset is ready to use. A damaged copy counts as absent, and a broken plugin is an error."""
    description = entry(name)
    if description.name not in built_in():
        return "plugin"
    path = table_path(description)
    if path.parent == shipped():
        return "bundled"
    with suppress(*READ_ERRORS):  # gzip checks its own CRC and length
        if gzip.decompress(path.read_bytes()):
            return "cached"
    return "absent"


def locate(name: str) -> Description:
    """The description of a dataset, with `file` the absolute path of its prepared table."""
    description = entry(name)
    path = table_path(description)
    if state(name) == "absent":
        problem = f"is damaged in the cache ({path})" if os.path.lexists(path) else "has not been downloaded"
        raise NotDownloaded(f"Dataset {description.name!r} {problem}. {how_to_get(description)}")
    return description.replaced(file=str(path))


def table_path(description: Description) -> Path:
    """Where the prepared table of a catalogue entry is, or will be once it is downloaded."""
    file = str(description.file)
    bundled = shipped() / file  # a plugin's path is absolute, so it stays as it is
    return bundled if bundled.is_file() else cache_folder() / _CACHE_LAYOUT / file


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
    return Path(str(resources.files("fairbench.datasets"))).resolve()


def packed(table: pd.DataFrame) -> bytes:
    """`table` as a gzipped CSV file that is the same whenever it is made."""
    return gzip.compress(table.to_csv(index=False, lineterminator="\n").encode(), compresslevel=6, mtime=0)
