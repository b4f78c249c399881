"""Preparing the Ctrip study's table, from the competition's files or from the authors' encoded ones."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

from fairbench.data.published import READ_ERRORS, File, candidates, name_of, opened
from fairbench.errors import InputError, first_line
from fairbench.progress import bar, log

FEATURES = ("orderdate", "hotelid", "basicroomid", "roomid", "star", "price_deduct")
HABITS = (
    "user_confirmtime",
    "user_avgadvanceddate",
    "user_avgstar",
    "user_avggoldstar",
    "user_avgrecommendlevel",
    "user_avgroomnum",
)
LABEL = "roomservice_3"
CHUNK_BYTES = 4 * 2**20

_COLUMNS = [*FEATURES, *HABITS, LABEL]
_LAYOUTS = (("competition_train.txt", "competition_test.txt"), ("encode_train.txt", "encode_test.txt"))
_SERVICE_LIMITS = {f"roomservice_{number}": limit for number, limit in enumerate((2, 2, 4, 5, 2, 3, 2, 6), start=1)}
_LAST_COMPLETE_COLUMN = "user_avgprice_star"
# The authors' 19 columns have no header. Those with a number for a name are not used.
_ENCODED_COLUMNS = [*FEATURES, *HABITS, "12", "13", LABEL, "15", "16", "17", "18"]


def read(source: Path) -> pd.DataFrame:
    """The training and test rows at `source` as one table."""
    chunks = []
    for file in _choose(source):
        try:
            chunks += _chunks(file)
        except (*READ_ERRORS, pyarrow.ArrowException) as error:
            raise InputError(
                f"Cannot read {file} as Ctrip data: {first_line(error).rstrip('.')}. "
                "Nothing was cached. Check that it is the whole, unedited file."
            ) from error
    table = pd.concat(chunks, ignore_index=True)
    if table.empty:
        raise InputError(f"No row of {source} passes the study's filter (no NULL, and room services within limits).")
    # Written as 3 and not as 3.0, so that both layouts give the classes the same names.
    return table.astype({name: "int64" for name in table if (table[name] % 1 == 0).all()})


def _choose(source: Path) -> list[File]:
    wanted = [name for layout in _LAYOUTS for name in layout]
    found = {name_of(file): file for file in reversed(list(candidates(source, wanted)))}  # the first of each name
    if found.get(source.name) == source and source.suffix != ".zip":
        # The user pointed at this file, so its layout wins over any other beside it.
        layout = next((layout for layout in _LAYOUTS if source.name in layout), (source.name,))
    else:
        layout = max(_LAYOUTS, key=lambda names: len(found.keys() & names))
    files = [found[name] for name in layout if name in found]
    if not files:
        pairs = ", nor ".join(map(" and ".join, _LAYOUTS))
        damage = "".join(f" {file} is cut short or is not a zip file." for file in found.values())
        raise InputError(f"{source} holds neither {pairs}.{damage} Give --from the folder that has them.")
    if len(files) == 1:
        log.warning(f"Using only {files[0]}. The study uses a training file and a test file together.")
    return files


def _columns_to_read(header: list[str]) -> list[str]:
    """The columns that must hold no NULL. They go by name, since only the training file has `orderlabel`."""
    needed = dict.fromkeys([*_COLUMNS, *_SERVICE_LIMITS, _LAST_COMPLETE_COLUMN])
    if absent := [name for name in needed if name not in header]:
        raise ValueError(f"its header lacks {', '.join(absent)}")
    return list(dict.fromkeys([*header[: header.index(_LAST_COMPLETE_COLUMN)], *needed]))


def _chunks(file: File) -> list[pd.DataFrame]:
    """The rows that the study keeps, from a file in either layout, a few megabytes at a time."""
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    chunks = []
    with opened(file) as stream, bar(f"Reading {file.name}", size) as advance:
        first = stream.readline(1 << 16).decode("utf-8-sig", errors="replace").rstrip("\r\n")
        if "\t" in first:
            separator, names, prepare = "\t", first.split("\t"), _from_competition
            columns = _columns_to_read(names)
        elif first.count(",") == len(_ENCODED_COLUMNS) - 1:
            separator, names, prepare = ",", _ENCODED_COLUMNS, _from_encoded
            columns = _COLUMNS
            stream.seek(0)
        else:
            raise ValueError("it has neither a tab-separated header nor 19 comma-separated columns")
        reading = csv.ReadOptions(column_names=names, use_threads=False)
        parsing = csv.ParseOptions(delimiter=separator)
        converting = csv.ConvertOptions(
            include_columns=columns,
            column_types=dict.fromkeys(columns, pyarrow.string()),
            null_values=["NULL", ""],
            strings_can_be_null=True,
        )
        # Arrow's own streaming reader runs ahead on a thread, which holds memory and outlives an error.
        while block := stream.read(CHUNK_BYTES) + stream.readline(CHUNK_BYTES):
            rows = csv.read_csv(pyarrow.py_buffer(block), reading, parsing, converting)
            chunks.append(prepare(rows.drop_null().to_pandas()))
            advance(len(block))
    if not chunks:
        raise ValueError("it has no rows")
    return chunks


def _from_competition(chunk: pd.DataFrame) -> pd.DataFrame:
    services = _numbers(chunk[list(_SERVICE_LIMITS)])
    chunk = chunk[(services < pd.Series(_SERVICE_LIMITS)).all(axis="columns")]
    # The day is the last number of "2013-04-14" or "2013/4/14 0:00"; the others are the number in "HOTEL_131862".
    days = chunk["orderdate"].str.replace(r"^\d{4}[-/]\d\d?[-/](\d\d?)([ T].*)?$", r"\1", regex=True)
    numbers = {name: chunk[name].str.replace("^.*_", "", regex=True) for name in ("hotelid", "basicroomid", "roomid")}
    return _numbers(chunk.assign(orderdate=days, **numbers)[_COLUMNS])


def _from_encoded(chunk: pd.DataFrame) -> pd.DataFrame:
    table = _numbers(chunk)
    for stray in set(table[LABEL]) - {0, 1, 2, 3}:
        raise ValueError(f"the label (column 14, counting from 0) is {stray:g} and not 0, 1, 2 or 3")
    return table


def _numbers(chunk: pd.DataFrame) -> pd.DataFrame:
    table = chunk.apply(pd.to_numeric, errors="coerce").astype(float)
    for name in table:
        for stray in chunk[name][~np.isfinite(table[name])]:
            raise ValueError(f"column {name!r} holds {stray!r}, which is not a number")
    return table
