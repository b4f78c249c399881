"""A table, read and typed."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from fairbench.data.description import ReadOptions
from fairbench.data.spelling import as_text, fold
from fairbench.errors import InputError, first_line, unknown

Kind = Literal["number", "text", "date"]
_DETECT = ReadOptions()


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    raw: pd.DataFrame
    notices: tuple[str, ...]
    layout: dict[str, str]
    options: ReadOptions


def find_column(name: str, columns: Sequence[str]) -> str:
    if name in columns:
        return name
    matches = [column for column in columns if fold(column) == fold(name)]
    if len(matches) != 1:
        raise unknown("column", name, columns)
    return matches[0]


def read_table(
    path: Path, options: ReadOptions = _DETECT, *, expected: Sequence[str] = (), kinds: Mapping[str, Kind] | None = None
) -> Table:
    try:
        if path.suffix == ".parquet":
            raw = pd.read_parquet(path)
        elif path.suffix in (".xlsx", ".xls"):
            raw = pd.read_excel(path, engine="calamine")
        else:
            separator = options.separator or ("\t" if ".tsv" in path.suffixes else ",")
            raw = pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error
    return tidy_frame(raw, options, kinds=kinds)


def tidy_frame(
    frame: pd.DataFrame, options: ReadOptions = _DETECT, *, kinds: Mapping[str, Kind] | None = None
) -> Table:
    raw = frame.reset_index(drop=True).set_axis([str(name).strip() for name in frame.columns], axis=1)
    forced = {fold(name): kind for name, kind in (kinds or {}).items()}
    typed = {}
    for name in raw.columns:
        text = raw[name].astype(object).map(as_text, na_action="ignore").astype("str").str.strip()
        text = text.mask(text.isin(["", "?", "NULL", "N/A"]))
        kind = forced.get(fold(name))
        if kind == "date" or (kind is None and raw[name].dtype.kind == "M"):
            typed[name] = pd.to_datetime(text)
            continue
        try:
            numbers = text.astype("float64")
        except ValueError:
            if kind == "number":
                raise InputError(f"Column {name!r} must hold numbers.") from None
            typed[name] = text
            continue
        if kind == "text":
            typed[name] = numbers.map(as_text, na_action="ignore").astype("str")
        else:
            typed[name] = numbers.astype("int64") if (numbers == np.floor(numbers)).all() else numbers
    return Table(pd.DataFrame(typed), raw, (), {}, options)
