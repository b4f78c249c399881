"""Finding a dataset's published files in whatever the user has: a file, a zip of zips, or a folder of either."""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MOST_BYTES = 100 * 2**20  # for anything held in memory; the largest published file is 19 MB
_DEEPEST_FOLDER = 3

# zipfile raises RuntimeError for a password or an unknown compression, and ValueError for a mangled directory.
READ_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

File = Path | zipfile.Path  # on disk, or in a zip that stays open for as long as the file is held


def name_of(file: File) -> str:
    """Its name once it is unpacked. A zip made on Windows may have backslashes between its folders."""
    return re.sub(r"^.*\\|\.gz$", "", file.name)


@contextmanager
def opened(file: File) -> Iterator[Any]:
    with file.open("rb") as stream:
        yield gzip.open(stream) if file.name.endswith(".gz") else stream  # noqa: SIM115


def candidates(source: Path, wanted: Collection[str]) -> Iterator[File]:
    """The files at `source` with `wanted` names, and any zip there that is damaged. Nothing is unpacked to disk.

    A file that is named directly is one under any name. Under a wanted name, it brings the others beside it.
    """
    if source.is_dir():
        for depth in range(_DEEPEST_FOLDER):
            yield from _among(sorted(source.glob("*/" * depth + "*")), wanted, MOST_BYTES)
        return
    yield from _in_zip(source, wanted, MOST_BYTES)
    if source.name in wanted:
        yield from _among(map(source.with_name, wanted), wanted, 0)


def _among(files: Iterable[File], wanted: Collection[str], room: int) -> Iterator[File]:
    for file in files:
        if name_of(file) in wanted and file.is_file():
            yield file
        elif file.name.lower().endswith(".zip") and file.is_file() and room > 0:
            yield from _in_zip(file, wanted, room)


def _in_zip(file: File, wanted: Collection[str], room: int) -> Iterator[File]:
    """The candidates in `file`, or itself if it is no zip. The zips within it may take `room` bytes, at all depths."""
    try:
        if isinstance(file, Path) and file.suffix != ".gz":
            archive = zipfile.ZipFile(file)
        else:  # seeking in a compressed stream starts it again each time
            with opened(file) as stream:
                archive = zipfile.ZipFile(io.BytesIO(stream.read(MOST_BYTES)))
    except READ_ERRORS:
        yield file
        return
    archive.filename = str(file)  # for messages
    sizes = [each.file_size for each in archive.infolist() if each.filename.lower().endswith(".zip")]
    members = (zipfile.Path(archive, name) for name in archive.namelist())
    yield from _among(members, wanted, (room - sum(sizes)) // (len(sizes) + 1))
