"""Finding a dataset's published files in whatever the user has: a file, a zip of zips, or a folder of either."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

MOST_BYTES = 100 * 2**20  # for anything held in memory; the largest published file is 19 MB
_DEEPEST_ZIP = 3
_DEEPEST_FOLDER = 3

# zipfile raises RuntimeError for a password or an unknown compression, and ValueError for a mangled directory.
READ_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class CandidateFile:
    """A file that may be a published one, not yet read."""

    name: str
    place: str  # for messages
    size: int
    open: Callable[[], IO[bytes]]


def on_disk(path: Path) -> CandidateFile:
    if path.suffix == ".gz":  # its size is not known until it is read, and the reading stops at the limit
        return CandidateFile(path.stem, str(path), MOST_BYTES, lambda: cast(IO[bytes], gzip.open(path)))
    return CandidateFile(path.name, str(path), path.stat().st_size, lambda: path.open("rb"))


class FileSearch(ExitStack):
    """A search for files by name. What it finds can be opened until the `with` block ends. It unpacks nothing."""

    def __init__(self, wanted: Collection[str]) -> None:
        super().__init__()
        self.wanted = wanted
        self.damaged: list[str] = []  # the zips that could not be read
        self._allowance = MOST_BYTES  # shared by the zips within a zip

    def under(self, source: Path) -> Iterator[CandidateFile]:
        """The candidates at `source`. A plain file is one under any name, and brings the wanted files beside it."""
        if source.is_dir():
            yield from self._in_folder(source)
            return
        yield from self.within(on_disk(source))
        if source.name in self.wanted:
            beside = (source.with_name(name) for name in self.wanted if name != source.name)
            yield from (on_disk(path) for path in beside if path.is_file())

    def within(self, file: CandidateFile) -> Iterator[CandidateFile]:
        """The wanted members of `file` if it is a zip, and otherwise `file` itself."""
        with file.open() as stream:
            zipped = stream.read(2) == b"PK"
        yield from self._in_zip(file, 1) if zipped else [file]

    def _in_folder(self, folder: Path) -> Iterator[CandidateFile]:
        for depth in range(_DEEPEST_FOLDER):
            paths = sorted(folder.glob("*/" * depth + "*"))
            yield from (on_disk(path) for path in paths if path.name in self.wanted and path.is_file())
            for path in paths:
                if path.suffix.lower() == ".zip" and path.is_file():
                    yield from self._in_zip(on_disk(path), 1)

    def _in_zip(self, file: CandidateFile, depth: int) -> Iterator[CandidateFile]:
        try:
            with ExitStack() as opened:
                stream = opened.enter_context(file.open())
                if depth == 1:
                    self._allowance = MOST_BYTES
                else:  # seeking in a compressed stream starts it again each time
                    stream = io.BytesIO(stream.read(file.size))
                archive = opened.enter_context(zipfile.ZipFile(stream))
                members = [_member(file, archive, member) for member in archive.infolist() if not member.is_dir()]
                found = [member for member in members if member.name in self.wanted]
                for member in members:
                    if member.name.lower().endswith(".zip") and depth < _DEEPEST_ZIP and member.size <= self._allowance:
                        self._allowance -= member.size
                        found += self._in_zip(member, depth + 1)
                if found:  # close the others now: a folder of downloads can hold more zips than we may have open
                    self.push(opened.pop_all())
        except READ_ERRORS:
            self.damaged.append(file.place)
            return
        yield from found


def _member(file: CandidateFile, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> CandidateFile:
    name = PurePosixPath(member.filename.replace("\\", "/")).name
    return CandidateFile(name, f"{name} in {file.place}", member.file_size, partial(archive.open, member))
