"""Fetching a catalogue dataset, verifying it, and putting its prepared table in the cache."""

import hashlib
import os
import time
from contextlib import suppress
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from fairbench.data import catalogue, ctrip, diabetes
from fairbench.data.description import Description
from fairbench.data.published import MOST_BYTES, READ_ERRORS, candidates, opened
from fairbench.data.writing import write_csv
from fairbench.errors import InputError, first_line
from fairbench.files import write_file
from fairbench.progress import bar
from fairbench.version import VERSION

SILENCE_SECONDS = 30.0
TOTAL_SECONDS = 900.0  # a server can drip bytes for ever without once falling silent

_TOO_LARGE = f"is larger than the limit of {MOST_BYTES >> 20} MiB"


def download(name: str, source: Path | None = None, mirror: str | None = None) -> Path:
    """Make a catalogue dataset ready to use, and return the path of its prepared table.

    It comes from `source` (always verified), else from `mirror`, else from its published address. A cached
    dataset is not fetched again. A bundled one is never cached, so `source` and `mirror` only verify its originals.
    """
    description = catalogue.entry(name)
    if source and mirror is not None:
        raise InputError("Give either --from or --mirror, not both.")
    state, path = catalogue.state(name), description.path
    if not source and (state == "cached" or (state != "absent" and mirror is None)):
        return path
    if state == "plugin" or (state == "bundled" and not description.download.checksums):
        raise InputError(
            f"Dataset {description.name!r} is ready to use, and fairbench has no original of it to verify."
        )
    if source and not os.path.exists(source):
        raise InputError(f"--from {source}: there is no such file or folder.")
    if source and description.name == "ctrip":
        table = ctrip.read(source)
    else:
        files = _verified(description, source, str(source)) if source else _fetched(description, mirror)
        if state == "bundled":
            return path
        table = diabetes.prepare(files)
    try:
        write_csv([table], path)
    except InputError as error:
        raise InputError(f"{error} FAIRBENCH_CACHE sets the cache's folder.") from error
    return path


def addresses(description: Description, mirror: str | None) -> list[str]:
    """Where to ask for a dataset's published file, in order."""
    if not description.download.url:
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


def _verified(description: Description, source: Path, shown: str) -> dict[str, bytes]:
    """The content of each published file at `source`, told by its checksum alone. Messages call `source` `shown`."""
    lacking = {checksum: name for name, checksum in description.download.checksums.items()}
    files, faults = {}, []
    for file in candidates(source, description.download.checksums):
        try:
            with opened(file) as stream:
                content = stream.read(MOST_BYTES + 1)
        except READ_ERRORS as error:
            faults.append(f"{file} cannot be read ({first_line(error)})")
            continue
        checksum = hashlib.sha256(content).hexdigest()
        if checksum in lacking:
            files[lacking.pop(checksum)] = content
        elif len(content) > MOST_BYTES:
            faults.append(f"{file} {_TOO_LARGE}")
        elif content.lstrip().startswith(b"<"):
            faults.append(f"{file} is a web page, probably an error page")
        elif content not in files.values():
            faults.append(f"{file} has SHA-256 {checksum}, so it is cut short, changed or another file")
        if not lacking:
            return files
    expected = " and ".join(f"{name} (SHA-256 {checksum})" for checksum, name in lacking.items())
    fault = faults[0].replace(str(source), shown) if faults else f"{shown} holds no such file"
    raise InputError(
        f"The checksum could not be verified for {expected}: {fault}. "
        "Nothing was cached. Get a fresh copy, and give it with --from PATH or --mirror URL."
    )


def _fetched(description: Description, mirror: str | None) -> dict[str, bytes]:
    """The published files, from the first address that has anything."""
    tried = []
    for address in addresses(description, mirror):
        tried.append(address)
        try:
            content = _fetch(address, f"Downloading {description.name}")
        except HTTPError as error:
            error.close()
            reason = f"HTTP error {error.code}"
            if error.code != 404:
                break
        except (OSError, ValueError, HTTPException) as error:
            reason = first_line(getattr(error, "reason", error))
            break
        else:
            with TemporaryDirectory() as folder:
                copy = Path(folder, "download")
                write_file(copy, content)
                return _verified(description, copy, address)
    raise InputError(
        f"Cannot download {' or '.join(tried)}: {reason}. "
        "Try again, or use --mirror URL, or --from PATH for a copy at hand."
    )


def _fetch(address: str, title: str) -> bytes:
    # A proxy cannot reach this machine's own servers.
    local = urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1")
    opener = build_opener(ProxyHandler({} if local else None))
    opener.addheaders = [("User-Agent", f"fairbench/{VERSION}")]
    deadline, content = time.monotonic() + TOTAL_SECONDS, bytearray()
    cut_short = suppress(IncompleteRead)  # the checksum reports that
    with opener.open(address, timeout=SILENCE_SECONDS) as response, bar(title, response.length) as advance, cut_short:
        while len(content) + (response.length or 0) <= MOST_BYTES:  # what has come, and what is promised
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            if not (block := response.read1(1 << 16)):
                return bytes(content)
            content += block
            advance(len(block))
        raise ValueError(f"it {_TOO_LARGE}")
    return bytes(content)
