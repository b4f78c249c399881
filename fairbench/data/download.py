"""Fetching a catalogue dataset, verifying it, and putting its prepared table in the cache."""

import hashlib
import http.client
import io
import time
import urllib.request
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pandas as pd

from fairbench.data import catalogue, ctrip, diabetes
from fairbench.data.description import Description
from fairbench.data.published import MOST_BYTES, READ_ERRORS, CandidateFile, FileSearch
from fairbench.errors import InputError, first_line
from fairbench.files import write_file
from fairbench.progress import bar
from fairbench.version import VERSION

SILENCE_SECONDS = 30.0
TOTAL_SECONDS = 900.0  # a server can drip bytes for ever without once falling silent

_OTHER_WAYS = "Try again, or use --mirror URL, or --from PATH for a copy at hand."


def download(name: str, source: Path | None = None, mirror: str | None = None) -> Path:
    """Make a catalogue dataset ready to use, and return the path of its prepared table.

    It comes from `source` (always verified), else from `mirror`, else from its published address. A cached
    dataset is not fetched again. A bundled one is never cached, so `source` and `mirror` only verify its originals.
    """
    description = catalogue.entry(name)
    if source is not None and mirror is not None:
        raise InputError("Give either --from or --mirror, not both.")
    state, path = catalogue.state(name), catalogue.table_path(description)
    if source is None and (state == "cached" or (state != "absent" and mirror is None)):
        return path
    if state == "plugin" or (state == "bundled" and not catalogue.checksums(description)):
        raise InputError(
            f"Dataset {description.name!r} is ready to use, and fairbench has no original of it to verify."
        )
    found = _from_network(description, mirror) if source is None else _from_disk(description, source.expanduser())
    if state != "bundled":
        table = found if isinstance(found, pd.DataFrame) else diabetes.prepare(found)
        try:
            write_file(path, catalogue.packed(table))
        except InputError as error:
            raise InputError(f"{error} FAIRBENCH_CACHE sets the cache's folder.") from error
    return path


def addresses(description: Description, mirror: str | None) -> list[str]:
    """Where to ask for a dataset's published file, in order."""
    if not (description.download and description.download.url):
        raise InputError(f"Dataset {description.name!r} has no address to fetch. {catalogue.how_to_get(description)}")
    if mirror is None:
        return [description.download.url]
    try:
        parts = urlsplit(mirror)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username is not None:
        # Not quoted back, since it may hold a password.
        raise InputError(
            "--mirror takes an http:// or https:// address with no user name. For a file or folder, use --from PATH."
        )
    published = urlsplit(description.download.url).path
    endings = "/" + published.rpartition("/")[2], published
    return [parts._replace(path=parts.path.rstrip("/") + ending, fragment="").geturl() for ending in endings]


def _from_disk(description: Description, source: Path) -> pd.DataFrame | dict[str, bytes]:
    """The prepared table, from originals at `source` that pass their checksums."""
    checksums = catalogue.checksums(description)
    try:
        if not (source.is_file() or source.is_dir()):
            raise InputError(f"--from {source}: there is no such file or folder.")
        if description.name == "ctrip":
            return ctrip.read(source)
        with FileSearch(checksums) as search:
            files = _verified(search.under(source), checksums, str(source), search.damaged)
    except (OSError, EOFError, zlib.error) as error:  # the last two are a damaged gzip file's
        place, reason = getattr(error, "filename", None), getattr(error, "strerror", None)
        raise InputError(f"Cannot read {place or source}: {reason or first_line(error)}.") from error
    return files


def _from_network(description: Description, mirror: str | None) -> dict[str, bytes]:
    checksums = catalogue.checksums(description)
    address, content = _fetch_first(addresses(description, mirror), f"Downloading {description.name}")
    fetched = CandidateFile(address.rpartition("/")[2], address, len(content), lambda: io.BytesIO(content))
    with FileSearch(checksums) as search:
        files = _verified(search.within(fetched), checksums, address, search.damaged)
    return files


def _verified(
    candidates: Iterable[CandidateFile], checksums: Mapping[str, str], source: str, damaged: list[str]
) -> dict[str, bytes]:
    """The content of each published file, told by its checksum alone."""
    names = {checksum: name for name, checksum in checksums.items()}
    files: dict[str, bytes] = {}
    faults = []
    for candidate in candidates:
        if candidate.size > MOST_BYTES:
            faults.append(f"{candidate.place} is larger than the limit of {MOST_BYTES >> 20} MiB")
            continue
        try:
            with candidate.open() as stream:
                content = stream.read(candidate.size + 1)
        except READ_ERRORS as error:
            faults.append(f"{candidate.place} cannot be read ({first_line(error)})")
            continue
        checksum = hashlib.sha256(content).hexdigest()
        if checksum in names:
            files[names[checksum]] = content
            if len(files) == len(checksums):
                return files
        elif content.lstrip()[:1] == b"<":
            faults.append(f"{candidate.place} is a web page, probably an error page")
        else:
            faults.append(f"{candidate.place} has SHA-256 {checksum}, so it is cut short, changed or another file")
    faults += [f"{place} is cut short or is not a zip file" for place in damaged]
    expected = " and ".join(f"{name} (SHA-256 {value})" for name, value in checksums.items() if name not in files)
    fault = faults[0] if faults else f"{source} holds no such file"
    raise InputError(
        f"The checksum could not be verified for {expected}: {fault}. "
        "Nothing was cached. Get a fresh copy, and give it with --from PATH or --mirror URL."
    )


def _fetch_first(choices: list[str], title: str) -> tuple[str, bytes]:
    """The first address that has a file, and the file."""
    for address in choices:
        try:
            return address, _fetch(address, title)
        except HTTPError as error:
            error.close()
            reason = f"HTTP error {error.code}"
            if error.code != HTTPStatus.NOT_FOUND:
                break
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = first_line(getattr(error, "reason", error))
            break
    tried = " or ".join(choices[: choices.index(address) + 1])
    raise InputError(f"Cannot download {tried}: {reason}. {_OTHER_WAYS}")


def _fetch(address: str, title: str) -> bytes:
    # A proxy cannot reach this machine's own servers.
    local = urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if local else None))
    request = urllib.request.Request(address, headers={"User-Agent": f"fairbench/{VERSION}"})
    deadline, content = time.monotonic() + TOTAL_SECONDS, bytearray()
    cut_short = suppress(http.client.IncompleteRead)  # the checksum reports that
    with opener.open(request, timeout=SILENCE_SECONDS) as response, bar(title, response.length) as advance, cut_short:
        while len(content) + (response.length or 0) <= MOST_BYTES:  # what has come, and what is promised
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            if not (block := response.read1(1 << 16)):
                return bytes(content)
            content += block
            advance(len(block))
        raise ValueError(f"it is larger than the limit of {MOST_BYTES >> 20} MiB")
    return bytes(content)
