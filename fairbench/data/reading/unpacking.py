"""A file's bytes, decompressed, and its format. Both go by content, because extensions are often wrong."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from fairbench.data.reading import limits
from fairbench.data.reading.report import Report, quote, some
from fairbench.errors import InputError, first_line

ARCHIVE_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_BLOCK = 2**22
_KEPT_UNMEASURED = 2**26
_MOST_LAYERS = 3
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".data", ".arff", ".parquet", ".xlsx", ".xls"}
_COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Callable[[io.BytesIO], Any]]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d%s" % (level, block) for level in range(1, 10) for block in (b"1AY", b"\x17rE")), bz2.open),
    "xz": ((b"\xfd7zXZ\x00",), lzma.open),
    "zstd": ((b"\x28\xb5\x2f\xfd",), lambda stream: pa.CompressedInputStream(stream, "zstd")),
}
_FORMATS = {b"PAR1": "Parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_FOREIGN = {
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"SQLite format 3": "an SQLite database",
    b"ARROW1": "an Arrow file",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
}


def not_a_table(what: str) -> InputError:
    return InputError(f"This is {what}, not a table that can be read. Save it as CSV, TSV, Parquet, xlsx, xls or ARFF.")


def unpack(path: Path, report: Report) -> tuple[bytes, str]:
    """The content, and one of "Parquet", "xlsx", "xls" and "text"."""
    content = _load(path)
    layers: list[str] = []
    while layer := _open_layer(content, report):
        if len(layers) == _MOST_LAYERS:
            raise InputError(f"The table is inside more than {_MOST_LAYERS} layers of compression. Unpack it first.")
        layers.append(layer[0])
        content = layer[1]
    if layers:
        report.layout["compression"] = ", ".join(layers)
    if content[257:263] in (b"ustar\x00", b"ustar "):
        raise InputError("This is a tar archive. Unpack it, and name the table inside.")
    for signature, what in _FOREIGN.items():
        if content.startswith(signature):
            raise not_a_table(what)
    found = _FORMATS.get(content[:4], "text")
    # A text file may begin with a column called PAR1; Parquet's next byte is not printable.
    return content, "text" if found == "Parquet" and content[4:5] >= b"\t" and content[4] != 0x15 else found


def _load(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise InputError("This is a folder. Name the table inside it.")
        size = path.stat().st_size
        limits.check_bytes(size)
        if size:
            return path.read_bytes()
        with path.open("rb") as stream:  # a pipe has no size, and can be read only once
            blocks = []
            while block := stream.read(_BLOCK):
                blocks.append(block)
                limits.check_bytes((len(blocks) - 1) * _BLOCK + len(block))
            return b"".join(blocks)
    except FileNotFoundError:
        raise InputError("There is no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror or error}.") from error


def _open_layer(content: bytes, report: Report) -> tuple[str, bytes] | None:
    name = "zip"
    try:
        if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _open_zip(content, report)
        for name, (signatures, opener) in _COMPRESSIONS.items():
            if content.startswith(signatures):
                return name, _drain(opener, content)
    except InputError:
        raise
    except ARCHIVE_ERRORS as error:
        what = "zip archive or workbook" if name == "zip" else f"{name} file"
        raise InputError(f"The {what} is damaged or cut short ({first_line(error)}). Get a fresh copy.") from error
    return None


def _drain(opener: Callable[[io.BytesIO], Any], content: bytes) -> bytes:
    """Decompress. A large result is measured first and kept on a second pass, so a refusal costs little memory."""
    blocks, size = [], 0
    with opener(io.BytesIO(content)) as stream:
        while block := stream.read(_BLOCK):
            size += len(block)
            limits.check_bytes(size)
            if size <= _KEPT_UNMEASURED:
                blocks.append(block)
    if size <= _KEPT_UNMEASURED:
        return b"".join(blocks)
    blocks.clear()
    with opener(io.BytesIO(content)) as stream:
        return stream.read(size)


def _open_zip(content: bytes, report: Report) -> tuple[str, bytes] | None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            return None
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise not_a_table("an office document other than xlsx")
        files = [name for name in names if not name.endswith("/") and not _is_clutter(name)]
        tables = [name for name in files if _TABLE_SUFFIXES & set(PurePosixPath(name.lower()).suffixes)] or files
        if not tables:
            raise InputError("The zip archive is empty.")
        if len(tables) > 1:
            raise InputError(f"The zip archive holds several files: {some(tables)}. Unpack it, and name one.")
        member = archive.getinfo(tables[0])
        if member.flag_bits & 1:
            raise InputError("The zip archive needs a password. Unpack it first.")
        limits.check_bytes(member.file_size)
        if len(files) > 1:
            report.notices.append(f"Read {quote(member.filename)}, the only table in the archive.")
        return "zip", _drain(lambda _: archive.open(member), b"")


def _is_clutter(name: str) -> bool:
    return name.startswith("__MACOSX/") or PurePosixPath(name).name.startswith(".")
