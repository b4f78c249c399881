"""Excel workbooks: choosing the sheet, and taking its cells."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fairbench.data.description import ReadOptions
from fairbench.data.reading import limits
from fairbench.data.reading.body import Grid
from fairbench.data.reading.cells import spell
from fairbench.data.reading.header import HEAD_ROWS, Header, find_header, look
from fairbench.data.reading.report import Report, quote, some
from fairbench.data.reading.unpacking import ARCHIVE_ERRORS
from fairbench.data.reading.xlsx_survey import check_area, survey
from fairbench.data.spelling import fold
from fairbench.errors import InputError, first_line, unknown


@dataclass(frozen=True)
class _Candidate:
    name: str
    header: Header
    merit: tuple[int, ...]


def read_workbook(content: bytes, kind: str, options: ReadOptions, expected: Sequence[str], report: Report) -> Grid:
    report.layout["format"] = kind
    try:
        if kind == "xlsx":
            survey(content, report)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheet = _choose(book, options, expected, report)
            header = find_header(_head(sheet, options), options.header_row, expected)
            rows = sheet.to_python(skip_empty_area=False)[header.body :]
    except InputError:
        raise
    except PasswordError:
        raise InputError("The workbook needs a password. Save a copy without one.") from None
    except BaseException as error:
        # A panic in the Rust parser arrives as a BaseException whose class cannot be imported.
        if not isinstance(error, (CalamineError, *ARCHIVE_ERRORS)) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"The workbook is damaged or cut short ({first_line(error)}). Get a fresh copy.") from error
    report.layout["sheet"] = report.resolved["sheet"] = sheet.name
    header.tell(report)
    columns = [pd.Series([_native(row[place]) for row in rows], dtype=object) for place in range(len(header.names))]
    return Grid(header.names, columns, header.body + 1 + np.arange(len(rows)))


def _native(cell: Any) -> Any:
    """A workbook stores 3 as 3.0, and shows it as 3."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    return None if cell == "" else cell


def _head(sheet: CalamineSheet, options: ReadOptions) -> list[list[str]]:
    if sheet.start is None or sheet.end is None:
        return []
    check_area(sheet.end[0] + 1, sheet.end[1] + 1)
    wanted = min(HEAD_ROWS + max(sheet.start[0], options.header_row or 0), sheet.end[0] + 1)
    rows = [[spell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False, nrows=wanted)]
    limits.check_shape(1, max(sum(map(bool, row)) for row in rows))
    return rows


def _choose(book: CalamineWorkbook, options: ReadOptions, expected: Sequence[str], report: Report) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if options.sheet is not None:
        return book.get_sheet_by_name(_named(options.sheet, names))
    if len(names) == 1:
        return book.get_sheet_by_name(names[0])
    candidates, failures = [], []
    for metadata in sheets:
        sheet = book.get_sheet_by_name(metadata.name)
        if head := _head(sheet, options):
            try:
                header = find_header(head, options.header_row, expected)
            except InputError as error:
                failures.append(error)
                continue
            body = head[header.body :]
            has_values = any(look(cell) in ("number", "date") for row in body[-5:] for cell in row)
            size = sheet.height * sum(map(bool, header.names))
            visible = metadata.visible == SheetVisibleEnum.Visible
            candidates.append(
                _Candidate(sheet.name, header, (bool(body), header.hits, visible, size * (1 + 3 * has_values)))
            )
    if not candidates:
        raise failures[0] if failures else InputError("The workbook is empty.")
    best = max(candidates, key=lambda candidate: candidate.merit)
    twins = [other.name for other in candidates if other.merit[:3] == best.merit[:3] and _same_columns(other, best)]
    if len(twins) > 1:
        raise InputError(f"The sheets {some(twins)} have the same columns. Pass --sheet to choose one.")
    if others := [candidate.name for candidate in candidates if candidate is not best]:
        report.notices.append(f"Read sheet {quote(best.name)}, not {some(others)}; pass --sheet to change that.")
    return book.get_sheet_by_name(best.name)


def _same_columns(one: _Candidate, other: _Candidate) -> bool:
    return set(map(fold, one.header.names)) - {""} == set(map(fold, other.header.names)) - {""}


def _named(option: str, names: list[str]) -> str:
    """The sheet with this name, or else this number, counted from 1."""
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    found = option if option in names else (numbered | {fold(name): name for name in names}).get(fold(option))
    if found is None:
        raise unknown("--sheet", option, names)
    return found
