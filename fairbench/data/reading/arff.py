"""Weka's ARFF, dense and sparse. SciPy's reader refuses strings, sparse rows and values that a header left out."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.data.reading import limits
from fairbench.data.reading.names import column_names
from fairbench.data.reading.report import Kind, Report, count, quote, some
from fairbench.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|[,\t])\s*+((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:[,\t%]|$))|[^,\t]*)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_CHUNK_CELLS = 2**18


@dataclass(frozen=True)
class _Attribute:
    name: str
    values: list[str] | None  # a nominal attribute's
    is_text: bool


def is_arff(content: bytes) -> bool:
    return bool(re.match(rb"(?:\s++|%[^\r\n]*+)*+@relation\b", content, re.IGNORECASE))


def read_arff(content: bytes, report: Report) -> tuple[pd.DataFrame, np.ndarray, dict[str, Kind]]:
    """The cells, each row's line number, and the kinds that the header declares. `content` is UTF-8."""
    report.layout["format"] = "ARFF"
    lines = _lines(content)
    attributes = _attributes(lines)
    names = column_names([attribute.name for attribute in attributes], report)
    limits.check_shape(content.count(b"\n"), len(names))
    chunks, pending, numbers = [], [], []
    for number, line in lines:
        pending.append(_row(number, line, attributes))
        numbers.append(number)
        if len(pending) * len(names) > _CHUNK_CELLS:
            chunks.append(pd.DataFrame(pending, columns=names, dtype="str"))
            pending.clear()
    if not numbers:
        raise InputError("The ARFF file has a header but no rows.")
    raw = pd.concat([*chunks, pd.DataFrame(pending, columns=names, dtype="str")], ignore_index=True)
    kinds: dict[str, Kind] = {}
    for name, attribute in zip(names, attributes, strict=True):
        if attribute.values is not None and (extra := sorted(set(raw[name].dropna().unique()) - set(attribute.values))):
            report.notices.append(
                f"Column {quote(name)} has values that its @attribute line leaves out: {some(extra)}."
            )
        if attribute.is_text:
            kinds[name] = "text"
    return raw, np.array(numbers), kinds


def _lines(content: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"), 1):
        if (line := line.strip()) and not line.startswith("%"):
            yield number, line


def _attributes(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        if not match or match[2].lower().startswith("relational"):
            raise InputError(f"Line {number} is not an ARFF attribute that can be read: {quote(line)}.")
        declared = match[2]
        if declared.startswith("{"):
            while "}" not in declared and (more := next(lines, None)):
                declared += more[1]
            values = [_unquote(field) for field in _fields(declared[1 : declared.rfind("}")])]
            attributes.append(_Attribute(_unquote(match[1]), values, is_text=True))
        else:
            attributes.append(_Attribute(_unquote(match[1]), None, is_text=declared.lower().startswith("string")))
        limits.check_shape(1, len(attributes))
    raise InputError("The ARFF file has no @data line. It may have been cut short; get a fresh copy.")


def _fields(line: str) -> list[str]:
    if "'" in line or '"' in line or "\t" in line:
        return [field.strip() for field in _FIELD.findall(line)]
    return [field.strip() for field in line.split(",")]


def _unquote(field: str) -> str:
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
    return field


def _row(number: int, line: str, attributes: list[_Attribute]) -> list[str | None]:
    if line.startswith("{") and line.endswith("}"):
        # A sparse row leaves out zeros, and a nominal attribute's zero is its first value.
        row: list[str | None] = [attribute.values[0] if attribute.values else "0" for attribute in attributes]
        for field in filter(None, _fields(line[1:-1])):
            place, _, value = field.partition(" ")
            if not (place.isdecimal() and len(place) < 10 and int(place) < len(row)):
                raise InputError(f"Line {number}: {quote(field)} does not start with an attribute's index.")
            row[int(place)] = None if value.strip() == "?" else _unquote(value.strip())
        return row
    fields = _fields(line)
    if len(fields) == len(attributes) + 1 and not fields[-1]:
        fields.pop()
    if len(fields) != len(attributes):
        raise InputError(
            f"Ragged rows: line {number} has {count(len(fields), 'value')}, and the header declares "
            f"{count(len(attributes), 'attribute')}. Correct that line."
        )
    return [None if field == "?" else _unquote(field) for field in fields]
