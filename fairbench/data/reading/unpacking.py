"""A file's bytes, decompressed, its format and its text. All go by content, because extensions are often wrong."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from fairbench.data.reading.context import ReadContext, check_bytes, quote, some
from fairbench.errors import InputError, Unfinished, first_line
from fairbench.text import GARBLED, find_encoding

_MOST_LAYERS = 3
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".data", ".arff", ".parquet", ".xlsx", ".xls", ".dta", ".sav", ".sas7bdat"}
_OPENERS: dict[str, Callable[[IO[bytes]], IO[bytes] | io.BufferedIOBase]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d(1AY|\x17rE)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "xls": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1[\x00-\x08\x15]",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "SPSS": rb"\$FL[23]",
    "SPSS portable": rb".{40}ASCII SPSS PORT FILE",
}
_NOT_TABLES = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff",
    "an SQLite database": rb"SQLite format 3",
    "an Arrow file": rb"ARROW1",
    "a tar, 7z or RAR archive": rb".{257}ustar[\x00 ]|7z\xbc\xaf|Rar!\x1a",
    "a web page or XML": rb"(?i)\s*<(!doctype|html|\?xml|table)",
    "JSON": rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
    "a Git LFS pointer (`git lfs pull` fetches the file)": rb"version https://git-lfs",
    # Text has control codes only as the separator \x01, or as halves of UTF-16's letters.
    "binary data": rb"(?!\xff\xfe|\xfe\xff|\x00\x00\xfe\xff)(?:[^\x02-\x08\x0e-\x19]{0,50}+[\x02-\x08\x0e-\x19]){8}",
}


@contextmanager
def damage_reported(what: str) -> Iterator[None]:
    """Turn a library's failure on a file into a message."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit, ImportError):
        raise
    except BaseException as error:  # a panic in the workbook parser is no Exception
        raise Unfinished(f"The {what} is damaged or cut short ({first_line(error)}). Get a fresh copy.") from error


def unpack(path: Path, context: ReadContext) -> tuple[bytes, str]:
    """The content inside any compression, and its format: a key of `_SIGNATURES`, "xlsx" or "text"."""
    content = _load(path)
    layers: list[str] = []
    while (found := format_of(content)) in (*_OPENERS, "zip"):
        if len(layers) == _MOST_LAYERS:
            raise InputError(f"The table is inside more than {_MOST_LAYERS} layers of compression. Unpack it first.")
        with damage_reported("zip archive or workbook" if found == "zip" else f"{found} file"):
            if opener := _OPENERS.get(found):
                # The first pass keeps nothing, so that a refusal costs no memory.
                size = sum(map(len, _blocks(opener(io.BytesIO(content)))))
                content = opener(io.BytesIO(content)).read(size)
            elif "xl/workbook.xml" in (archive := zipfile.ZipFile(io.BytesIO(content))).namelist():
                found = "xlsx"
                break
            else:
                content = _unzip(archive, context)
        layers.append(found)
    context.layout["format"] = found
    if layers:
        context.layout["compression"] = ", ".join(layers)
    return content, found


def format_of(content: bytes) -> str:
    return _recognise(content, _SIGNATURES) or "text"


@contextmanager
def open_unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """A file's content as a stream, without its compression."""
    with path.open("rb") as stream:
        opener = _OPENERS.get(format_of(stream.peek()))
        yield io.BufferedReader(opener(stream)) if opener else stream  # type: ignore[arg-type]


def _recognise(content: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, start in signatures.items() if re.match(start, content, re.DOTALL)), None)


def _load(path: Path) -> bytes:
    try:
        check_bytes(path.stat().st_size)
        with path.open("rb") as stream:
            return b"".join(_blocks(stream))
    except FileNotFoundError:
        raise InputError("There is no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror or error}.") from error


def _blocks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    """A stream of unknown length in pieces, up to the limit."""
    size = 0
    while block := stream.read(2**22):
        size += len(block)
        check_bytes(size)
        yield block


def _unzip(archive: zipfile.ZipFile, context: ReadContext) -> bytes:
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise _not_a_table("an office document other than xlsx")
    files = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|(^|/)\.[^/]*$|/$", name)]
    tables = [name for name in files if _TABLE_SUFFIXES & set(Path(name.lower()).suffixes)] or files
    if len(tables) != 1:
        raise InputError(f"The zip archive holds {some(tables) or 'nothing'}, not one table. Unpack it, and name one.")
    member = archive.getinfo(tables[0])
    if member.flag_bits & 1:
        raise InputError("The zip archive needs a password. Unpack it first.")
    check_bytes(member.file_size)
    if len(files) > 1:
        context.tell(f"Read {quote(member.filename)}, the only table in the archive.")
    return archive.open(member).read(member.file_size)


def _not_a_table(what: str) -> InputError:
    return InputError(f"This is {what}, not a table that can be read. Give a table such as CSV, Parquet or xlsx.")


def to_utf8(content: bytes, context: ReadContext) -> bytes:
    """Text in UTF-8, with no byte-order mark."""
    if what := _recognise(content.removeprefix(codecs.BOM_UTF8)[:4096], _NOT_TABLES):
        raise _not_a_table(what)
    given = context.options.text_encoding
    name = given or find_encoding(content)
    try:
        text = content.decode(name).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Unknown --text-encoding {quote(name)}. Try utf-8, utf-16, cp1252 or cp1251.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"Line {line:,} is not valid {name} text. Correct it, or pass --text-encoding.") from None
    if not given and re.search(r"(\0[^\0]){2}", text[:4096]):
        raise InputError("The file may be UTF-16 with no byte-order mark. Pass --text-encoding utf-16-le or utf-16-be.")
    if not given and name == "cp1252" and (foreign := re.search(r"[^\0-\x7f]", text)):
        garbled = GARBLED.search(text, foreign.start())
        place = (garbled or foreign).start()
        sample = quote(text[max(place - 9, 0) : place + 9])
        finding = f"The file is not UTF-8. It was read as {name}, which gives {sample}"
        if garbled:
            raise InputError(f"{finding}. Save it all as UTF-8, or pass --text-encoding, such as cp1251 or gb18030.")
        context.tell(f"{finding}; pass --text-encoding if that is wrong.")
    context.layout["text encoding"] = context.detected["text_encoding"] = name
    return text.encode(errors="replace")
