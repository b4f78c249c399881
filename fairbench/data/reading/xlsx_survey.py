"""Measuring an xlsx workbook before it is opened.

Calamine lays a sheet out as a full rectangle with its own copy of every string, and ends the process if memory runs
out. It also reads error cells as empty ones without a word.
"""

import io
import re
import zipfile
from collections.abc import Iterator

from fairbench.data.reading import limits
from fairbench.data.reading.report import Report, count
from fairbench.errors import InputError

_BLOCK = 2**22
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r=["']([A-Za-z]+)(\d{1,10})["'][^<>]*+(?<!/)>""")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^<>]*+>\s*<(?:\w+:)?v>(\d{1,10})<""")
_UNCOMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def survey(content: bytes, report: Report) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        lengths = [size for name in names if "sharedstrings" in name.lower() for size in _string_lengths(archive, name)]
        # Counting each use of each string is slow, and needless if they are all short.
        measured = lengths if max(lengths, default=0) > 200 else []
        errors = uncomputed = text = 0
        for name in (name for name in names if "worksheets/" in name.lower()):
            height = width = 0
            for block in _blocks(archive, name, b"c>"):
                if cells := _FILLED_CELL.findall(block):
                    letters, rows = map(set, zip(*cells, strict=True))
                    height, width = max(height, *map(int, rows)), max(width, *map(_column_number, letters))
                    check_area(height, width)
                errors += block.count(b' t="e"')
                uncomputed += len(_UNCOMPUTED.findall(block)) if b' t="str"' not in block else 0
                if measured:
                    text += sum(
                        measured[index] for index in map(int, _SHARED_CELL.findall(block)) if index < len(measured)
                    )
                    limits.check_bytes(text)
    if errors:
        report.notices.append(
            f"The workbook has {count(errors, 'cell')} with an error such as #DIV/0!, read as missing."
        )
    if uncomputed:
        report.notices.append(
            f"The workbook has {count(uncomputed, 'formula')} with no saved result, read as missing. "
            "Saving it from a spreadsheet program computes them."
        )


def check_area(height: int, width: int) -> None:
    if height * width > limits.MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet spans at least {height:,} rows of {width:,} columns, and the limit is "
            f"{limits.MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it as CSV."
        )


def _blocks(archive: zipfile.ZipFile, name: str, ending: bytes) -> Iterator[bytes]:
    """A member's XML in pieces that stop at `ending` where they can."""
    rest = b""
    with archive.open(name) as stream:
        while block := stream.read(_BLOCK):
            whole, found, rest = (rest + block).rpartition(ending)
            if not found:
                whole, rest = rest, b""
            yield whole + found
    yield rest


def _string_lengths(archive: zipfile.ZipFile, name: str) -> Iterator[int]:
    carried = 0
    for block in _blocks(archive, name, b"si>"):
        *items, rest = re.split(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>", block)
        for item in items:
            yield carried + len(item)
            carried = 0
        carried += len(rest)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters[:8].upper())))
