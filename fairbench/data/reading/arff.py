"""Weka's ARFF, dense and sparse. SciPy's reader refuses strings, sparse rows and values that a header left out."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import pandas as pd

from fairbench.data.reading.context import Kind, ReadContext, check_shape, quote, some
from fairbench.data.reading.header import name_columns
from fairbench.errors import InputError
from fairbench.results.names import counted

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|[,\t])\s*+((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:[,\t%]|$))|[^,\t]*)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|(?<=\d)%(?=[,}}]|$)|[^%])*+")
# Java's date patterns, as strptime writes them.
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"},
    **{"EEEE": "%A", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z", "z": "%Z"},
}
_CHUNK_CELLS = 2**18


def is_arff(content: bytes) -> bool:
    return bool(re.match(rb"(?:\s++|%[^\r\n]*+)*+@relation\b", content, re.IGNORECASE))


def read_arff(content: bytes, context: ReadContext) -> pd.DataFrame:
    """The cells, by line number. What the header declares is added to `context`. `content` is UTF-8."""
    context.layout["format"] = "ARFF"
    lines = _lines(content, cut_comments=context.edition > 1)
    names, types = zip(*_attributes(lines), strict=True)
    nominal = list(map(_nominal_values, types))
    # A sparse row leaves out zeros, and a nominal attribute's zero is its first value.
    zeros = [values[0] if values else "0" for values in nominal]
    check_shape(content.count(b"\n"), len(names))
    chunks = []
    while chunk := dict(islice(lines, _CHUNK_CELLS // len(names))):
        chunks.append(pd.DataFrame([_row(*line, zeros) for line in chunk.items()], list(chunk), dtype="str"))
    if not chunks:
        raise InputError("The ARFF file has a header but no rows.")
    cells = pd.concat(chunks)
    kinds: dict[str, Kind] = {}
    for place, (name, declared, values) in enumerate(zip(names, types, nominal, strict=True)):
        if values and (extra := sorted(set(cells[place].dropna().unique()) - set(values))):
            context.tell(f"Column {quote(name)} has values that its @attribute line leaves out: {some(extra)}.")
        if declared.lower().startswith(("{", "string")):
            kinds[name] = "text"
        elif context.edition > 1 and (date := re.fullmatch(r"(?i:date)\s+(.+)", declared)):
            with suppress(ValueError):  # the usual rules then read the column, or name the cell at fault
                cells[place] = _dates(cells[place], _unquote(date[1]))
    context.kinds = kinds | context.kinds
    context.options = context.options.replaced(decimal=context.options.decimal or ".")
    return name_columns(cells, names, context)


def _dates(cells: pd.Series, pattern: str) -> pd.Series:
    fields = re.sub(r"'(.*?)'|([a-zA-Z])\2*", lambda match: match[1] or _DATE_FIELDS.get(match[0], "?"), pattern)
    dates = pd.to_datetime(cells, format=fields, utc=True).dt.tz_localize(None)
    # Two-digit years go on as text, so that --century and its notice apply to them.
    return dates.dt.strftime("%d %b %y %H:%M:%S") if "%y" in fields else dates


def _lines(content: bytes, cut_comments: bool) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"), 1):
        if cut_comments and "%" in line and (match := _BEFORE_COMMENT.match(line)):
            line = match[0]
        if (line := line.strip()) and not line.startswith("%"):
            yield number, line


def _attributes(lines: Iterator[tuple[int, str]]) -> list[tuple[str, str]]:
    """The name and the declared type of each attribute. It takes the header's lines, and leaves the rows."""
    attributes: list[tuple[str, str]] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        if not match or match[2].lower().startswith("relational"):
            raise InputError(f"Line {number} is not an ARFF attribute that can be read: {quote(line)}.")
        name, declared = match.groups()
        while declared.startswith("{") and "}" not in declared and (more := next(lines, None)):
            declared += more[1]
        attributes.append((_unquote(name), declared))
        check_shape(1, len(attributes))
    raise InputError("The ARFF file has no @data line. It may have been cut short; get a fresh copy.")


def _nominal_values(declared: str) -> list[str]:
    return list(map(_unquote, _fields(declared[1 : declared.rfind("}")]))) if declared.startswith("{") else []


def _fields(line: str) -> list[str]:
    is_plain = "'" not in line and '"' not in line and "\t" not in line
    return [field.strip() for field in (line.split(",") if is_plain else _FIELD.findall(line))]


def _unquote(field: str) -> str:
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
    return field


def _row(number: int, line: str, zeros: list[str]) -> list[str | None]:
    if line.startswith("{") and line.endswith("}"):
        row: list[str | None] = list(zeros)
        for field in filter(None, _fields(line[1:-1])):
            place, _, value = field.partition(" ")
            if not (place.isdecimal() and len(place) < 10 and int(place) < len(row)):
                raise InputError(f"Line {number}: {quote(field)} does not start with an attribute's index.")
            row[int(place)] = None if value.strip() == "?" else _unquote(value.strip())
        return row
    fields = _fields(line)
    if len(fields) == len(zeros) + 1 and not fields[-1]:
        fields.pop()
    if len(fields) != len(zeros):
        raise InputError(
            f"Ragged rows: line {number} has {counted(len(fields), 'value')}, and the header declares "
            f"{counted(len(zeros), 'attribute')}. Correct that line."
        )
    return [None if field == "?" else _unquote(field) for field in fields]
