"""The files that make up a table, and the cells in each: all at once, or a batch at a time."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from fairbench.data.reading.arff import is_arff, read_arff
from fairbench.data.reading.context import ReadContext, check_bytes, check_shape
from fairbench.data.reading.delimited import read_delimited
from fairbench.data.reading.header import numbered
from fairbench.data.reading.typed_files import STATISTICS, parquet_batches, read_parquet, read_statistics, row_groups
from fairbench.data.reading.unpacking import damage_reported, format_of, open_unpacked, to_utf8, unpack
from fairbench.errors import InputError, TooLarge
from fairbench.files import as_input

_BINARY_SUFFIXES = {".xlsx", ".xls", ".parquet", ".dta", ".sav", ".zip", ".gz", ".bz2", ".xz", ".zst"}
_BLOCK_BYTES = 2**25
_LONGEST_CELL = 1_000  # in lines
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """Some of a table's rows, which one worker can read: a file, some `groups` of a Parquet file's, or `cells`."""

    path: Path = Path()
    name: str = ""  # its path inside the folder, where the table is in several files
    groups: list[int] | None = None
    cells: pd.DataFrame | None = None
    found: ReadContext | None = None  # what reading those cells showed of their file

    def batches(self, context: ReadContext, rows: np.ndarray | None = None) -> Iterator[pd.DataFrame]:
        """The columns that `context` needs, of every row; or every column, of some `rows` (rising positions)."""
        if self.groups is not None:
            with damage_reported("Parquet file"):
                yield from map(self.with_keys, parquet_batches(self.path, self.groups, context, rows))
            return
        start = 0
        for cells in self._blocks(context):
            context.names = list(cells)
            yield self.with_keys(cells if rows is None else cells[np.isin(start + np.arange(len(cells)), rows)])
            start += len(cells)

    def _blocks(self, context: ReadContext) -> Iterator[pd.DataFrame]:
        try:
            yield read_cells(self.path, context) if self.cells is None else self.cells
        except TooLarge:
            with damage_reported("file"), open_unpacked(self.path) as stream:
                if format_of(stream.peek()) != "text":
                    raise
                yield from _text_blocks(stream, context)

    def with_keys(self, cells: pd.DataFrame) -> pd.DataFrame:
        """A folder such as year=2024 stands for a column."""
        keys = {key: unquote(text) for key, text in re.findall(r"([^/\\=]+)=([^/\\]*)[/\\]", self.name)}
        return cells.assign(**{key: text.replace(_NO_KEY, "") for key, text in keys.items() if key not in cells})

    @contextmanager
    def named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"{self.name}: {error}".removeprefix(": ")) from error.__cause__

    def join(self, own: ReadContext, context: ReadContext) -> None:
        """Add what reading this part found to the whole table's `context`, if it is of the same table."""
        own.names = list(self.with_keys(pd.DataFrame(columns=own.names)))
        if context.names:
            differing = set(own.names) ^ set(context.names)
            differing |= {own.layout["format"]} - {context.layout["format"]}
            if differing:
                raise InputError(
                    f"{self.name} differs from the parts before it in {', '.join(map(repr, sorted(differing)[:9]))}. "
                    "All need the same columns and format. To name some of the files, give a pattern, such as "
                    "'book/*.parquet'."
                )
        else:
            context.names, context.layout, context.detected = own.names, own.layout, own.detected
            context.kinds, context.options = own.kinds, own.options  # an ARFF file states them
        context.notices += [f"{self.name}: {notice}".removeprefix(": ") for notice in own.notices]
        context.faults |= own.faults


def find_files(origin: Path) -> list[Part]:
    """A file, all those under a folder, or those that match a pattern, in the order of their names."""
    if origin.exists() and not origin.is_dir():
        return [Part(as_input(origin))]
    root = next(filter(Path.is_dir, (origin, *origin.parents)))
    try:
        found = _files_among(root.iterdir() if root == origin else root.glob(str(origin.relative_to(root))), root)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot list the files: {error}.") from error
    if not found:
        raise InputError("There is no such file, or the folder is empty. Check the path.")
    return [Part(as_input(path), str(path.relative_to(root))) for path in sorted(found)]


def _files_among(paths: Iterator[Path], root: Path) -> set[Path]:
    """A name such as _SUCCESS or .part.crc is no data. A broken link stays, so that reading it is an error."""
    found = set()
    for path in paths:
        if path.name == "_delta_log":
            raise InputError("A Delta table's files also hold rows that it has deleted. Export it as plain Parquet.")
        if not any(name.startswith((".", "_")) for name in path.relative_to(root).parts):
            found |= _files_among(path.iterdir(), root) if path.is_dir() else {path}
    return found


def divided(file: Part) -> list[Part]:
    """A Parquet file in pieces that can be read apart."""
    with file.named(), damage_reported("file"):
        if not file.path.is_file():
            return [file]
        with file.path.open("rb") as stream:
            is_parquet = format_of(stream.peek()) == "Parquet"
        return [replace(file, groups=groups) for groups in row_groups(file.path)] if is_parquet else [file]


def read_whole(files: list[Part], context: ReadContext) -> pd.DataFrame:
    """Every cell of the `files`. The index has each row's number, for messages."""
    frames, rows, size = [], 0, 0
    for file in files:
        own = context.fresh()
        with file.named():
            cells = read_cells(file.path, own)
        own.names = list(cells)
        file.join(own, context)
        if not file.name:
            return cells
        frames.append(file.with_keys(cells))
        rows, size = rows + len(cells), size + cells.memory_usage(index=False, deep=True).sum()
        check_bytes(size, rows)
        check_shape(rows, len(context.names))
    return pd.concat(frames).set_axis(range(1, rows + 1))


def read_cells(path: Path, context: ReadContext) -> pd.DataFrame:
    content, found = unpack(path, context)
    if found in ("Parquet", *STATISTICS):
        read = read_parquet if found == "Parquet" else read_statistics
        with damage_reported(f"{found} file"):
            return numbered(read(content, context), context)
    if found != "text":
        from fairbench.data.reading.workbook import read_workbook

        return read_workbook(content, context)
    content = to_utf8(content, context)
    cells = read_arff(content, context) if is_arff(content) else read_delimited(content, context)
    # Many programs export text under a workbook's extension, but one column of it is more likely an error page.
    if cells.shape[1] == 1 and path.suffix.lower() in _BINARY_SUFFIXES and "compression" not in context.layout:
        raise InputError(f"This is not a {path.suffix} file, or it is damaged. Get a fresh copy.")
    return cells


def _text_blocks(stream: io.BufferedReader, context: ReadContext) -> Iterator[pd.DataFrame]:
    """A long CSV file as short ones, each under the same header, so that every rule of reading still holds."""
    header, lines = None, 0
    while block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
        quotes = block.count(b'"')
        rest: list[bytes] = []
        while quotes % 2 and len(rest) < _LONGEST_CELL:  # the cut may be inside a cell
            rest.append(stream.readline(_BLOCK_BYTES))
            quotes += rest[-1].count(b'"')
        block = b"".join([block, *rest])
        try:
            cells = read_delimited(to_utf8((header or b"") + block, context), context)
        except InputError as error:
            raise InputError(f"Add {lines:,} to the row's number. {error}" if lines else error) from error
        if header is None:
            header = b"".join(block.splitlines(keepends=True)[: cells.index[0] - 1])
            layout = {key: context.detected[key] for key in ("separator", "header_row")}
            context, lines = replace(context, options=context.options.replaced(**layout)), -header.count(b"\n")
        lines += block.count(b"\n")
        yield cells
