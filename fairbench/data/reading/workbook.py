"""Excel workbooks: measuring one, choosing the sheet, and taking its cells."""

import io
import re
import zipfile
from copy import deepcopy
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from fairbench.data.reading.body import extract_body
from fairbench.data.reading.context import ReadContext, check_bytes, check_sheet, quote, some
from fairbench.data.reading.distinct import spell
from fairbench.data.reading.header import HEAD_ROWS, find_header, look
from fairbench.data.reading.unpacking import damage_reported
from fairbench.errors import InputError, unknown
from fairbench.results.names import counted
from fairbench.spelling import fold

_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r=["']([A-Za-z]{1,8})(\d{1,10})["'][^<>]*+(?<!/)>""")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^<>]*+>\s*<(?:\w+:)?v>(\d{1,10})<""")
_UNCOMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def read_workbook(content: bytes, context: ReadContext) -> pd.DataFrame:
    with damage_reported("workbook"):
        if context.layout["format"] == "xlsx":
            _survey(zipfile.ZipFile(io.BytesIO(content)), context)
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        except PasswordError:
            raise InputError("The workbook needs a password. Save a copy without one.") from None
        name = context.layout["sheet"] = context.detected["sheet"] = _choose(book, context)
        grid = _grid(book, name)[0]
    cells = extract_body(grid, context)
    return cells.mask(cells == "", None)


def _survey(archive: zipfile.ZipFile, context: ReadContext) -> None:
    """Calamine lays a sheet out as a full rectangle, with a copy of each string, and aborts if memory runs out."""
    check_bytes(sum(member.file_size for member in archive.infolist()))
    sheets, strings = (
        b"".join(archive.read(name) for name in archive.namelist() if re.search(pattern, name.lower()))
        for pattern in (r"worksheets/.*\.xml$", r"sharedstrings.*\.xml$")
    )
    for sheet in re.split(rb"</(?:\w+:)?sheetData>", sheets):
        rows, last = 0, b""
        for cell in _FILLED_CELL.finditer(sheet):
            rows, last = max(rows, int(cell[2])), max(last, cell[1].upper().rjust(8, b"@"))  # @ comes just before A
        columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))
        check_sheet(rows, columns)
    lengths = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>", strings))))
    check_bytes(sum(lengths.get(int(cell[1]), 0) for cell in _SHARED_CELL.finditer(sheets)))
    # It also reads these two kinds of cell as empty, without a word.
    if errors := sheets.count(b' t="e"'):
        context.tell(f"The workbook has {counted(errors, 'cell')} with an error such as #DIV/0!, read as missing.")
    if b' t="str"' not in sheets and (uncomputed := len(_UNCOMPUTED.findall(sheets))):
        context.tell(
            f"The workbook has {counted(uncomputed, 'formula')} with no saved result, read as missing. "
            "Saving it from a spreadsheet program computes them."
        )


def _grid(book: CalamineWorkbook, name: str, most: int | None = None) -> tuple[pd.DataFrame, int]:
    """Up to `most` of a sheet's rows, by their numbers, and how many it has."""
    sheet = book.get_sheet_by_name(name)
    (top, left), (bottom, right) = sheet.start or (0, 0), sheet.end or (0, 0)
    check_sheet(bottom + 1, right + 1)
    rows = [[""] * left + list(map(_native, row)) for row in sheet.to_python(nrows=most)]
    return pd.DataFrame(rows, range(top + 1, top + 1 + len(rows)), dtype=object), sheet.height


def _native(cell: Any) -> Any:
    """A workbook stores 3 as 3.0, and shows it as 3."""
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 1e15 else cell


def _choose(book: CalamineWorkbook, context: ReadContext) -> str:
    """The sheet that --sheet names, or else the visible one with the expected columns, or else the largest."""
    sheets = {sheet.name: sheet.visible for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet}
    if (given := context.options.sheet) is not None:
        known = {str(number): name for number, name in enumerate(sheets, 1)} | {fold(name): name for name in sheets}
        if fold(given) not in known:
            raise unknown("--sheet", given, sheets)
        return given if given in sheets else known[fold(given)]
    merits, columns = {}, {}
    for name, visible in sheets.items() if len(sheets) > 1 else ():
        head, height = _grid(book, name, HEAD_ROWS + (context.options.header_row or 0))
        try:
            names, below = find_header(head, deepcopy(context))  # only a trial
        except InputError:
            continue
        columns[name], last = set(map(fold, names)) - {""}, below.tail(5)
        has_values = any(look(spell(cell)) in ("number", "date") for cell in last.to_numpy().flat)
        size = height * len(columns[name]) * (4 if has_values else 1)
        merits[name] = not last.empty, len(columns[name] & context.expected), visible == SheetVisibleEnum.Visible, size
    best = max(merits, key=merits.__getitem__, default=next(iter(sheets)))
    twins = [name for name in merits if merits[name][:3] == merits[best][:3] and columns[name] == columns[best]]
    if len(twins) > 1:
        raise InputError(f"The sheets {some(twins)} have the same columns. Pass --sheet to choose one.")
    if others := [name for name in merits if name != best]:
        context.tell(f"Read sheet {quote(best)}, not {some(others)}; pass --sheet to change that.")
    return best
