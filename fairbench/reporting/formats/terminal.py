"""Plain text for a terminal 80 columns wide."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from rich.cells import cell_len, chop_cells
from tabulate import tabulate

from fairbench.reporting.document import Document, TextGrid, as_warnings
from fairbench.reporting.wording import filled, joined
from fairbench.results.comparison import grouped
from fairbench.text import printable

WIDTH = 80
_GAP = 2
_UNDER_NAME = " " * len("PASS  ")
_FACTS = ("Threshold", "Selected means")  # the heading gives the others
_BREAKS = re.compile(r"(?<=[-_/])")
_NARROWEST_STACKED, _NARROWEST_NAME, _WIDEST_NAME, _WIDEST_HEADER = 11, 17, 36, 16


def to_terminal(document: Document) -> str:
    return joined(*_paragraphs(document), by="\n\n") + "\n"


def _paragraphs(document: Document) -> Iterator[str]:
    if document.view.title:
        yield _underlined(document.view.title)
    for section in document.sections:
        yield _underlined(section.heading)
        if document.opens_with_findings:
            yield from map(_wrapped, section.findings)
        for grid in section.grids:
            if not grid.detailed:
                yield from _grid(grid)
        yield _items(as_warnings(section.warnings))
    facts = (f"{name}: {text}." for name, text in document.facts.items() if name in _FACTS)
    steps = (joined(_wrapped(purpose), textwrap.indent(command, "  "), by="\n") for purpose, command in document.steps)
    yield joined(_wrapped(joined(*facts)), *steps, by="\n")
    yield from map(_wrapped, document.ending)
    if document.verdicts:
        yield from _checks(document)


def _items(texts: Iterable[str], indent: str = "  ") -> str:
    """Each text on a line of its own, and indented where it runs on."""
    return "\n".join(_wrapped(text, indent=indent) for text in texts)


def _wrapped(text: str, width: int = WIDTH, indent: str = "") -> str:
    """A word that is too long for a line breaks after a hyphen or the like, where it has one."""
    room, pieces = width - len(indent), []
    for word in printable(text).split(" "):
        parts = [piece for part in _BREAKS.split(word) for piece in chop_cells(part, room)]
        pieces += filled(parts, room, by="") or [""]
    return "\n".join(map(str.rstrip, filled(pieces, width, indent)))


def _width(text: str) -> int:
    return max(map(cell_len, text.split("\n")))


def _underlined(text: str) -> str:
    wrapped = _wrapped(text)
    return f"{wrapped}\n{'=' * _width(wrapped)}"


def _grid(grid: TextGrid) -> list[str]:
    if grid.brief:
        note = f"This shows {len(grid.brief)} of {len(grid.rows)} lines: {grid.brief_note} HTML has them all."
        grid = replace(grid, body=[grid.body[index] for index in grid.brief], notes=[note, *grid.notes])
    blocks: list[str] = []
    stars = [f"* {grid.best_note}"] if grid.best_note else []
    # As many columns side by side as fit.
    for most in range(len(grid.header), 0, -1):
        blocks = list(map(_block, grid.blocks(most)))
        if max(map(_width, blocks)) <= WIDTH:
            break
    return [_wrapped(grid.title), *blocks, _items(grid.lines, "    "), _items(stars + grid.notes)]


def _block(grid: TextGrid) -> str:
    names, *others = zip(*grid.rows, strict=True)
    columns = []
    for title, cells in zip(grid.header[1:], others, strict=True):
        title = _wrapped(title, _WIDEST_HEADER).replace(" ", "\n" if grid.stacked else " ")
        # Every cell leaves room for the marks of its column, so that digits line up.
        marks = [cell.mark + ("*" if cell.best else "") for cell in cells]
        room = max(map(len, marks))
        texts = [printable(cell.text) + mark.ljust(room) for cell, mark in zip(cells, marks, strict=True)]
        columns.append([_BREAKS.sub("\n", title).strip() if grid.whole else title, *texts])
    # The names wrap into whatever room the figures leave.
    used = sum(max(map(_width, column)) + _GAP for column in columns)
    room = max(_NARROWEST_STACKED if grid.stacked else _NARROWEST_NAME, min(_WIDEST_NAME, WIDTH - used))
    first = [
        _wrapped(name, room, "   " if name.startswith(" ") else " ")
        for name in (grid.header[0], *(cell.text for cell in names))
    ]
    # One line a row: tabulate trims the padding of cells that hold several.
    rows = [list(zip_longest(*map(str.splitlines, row))) for row in zip(first, *columns, strict=True)]
    alignment = ["left"] + ["right"] * len(columns)
    text = tabulate(chain(*rows), tablefmt="plain", disable_numparse=True, colalign=alignment, preserve_whitespace=True)
    lines = text.split("\n")
    lines.insert(len(rows[0]), "-" * _width(text))
    return "\n".join(lines)


def _checks(document: Document) -> Iterator[str]:
    short = document.view.short
    yield "" if short else _underlined("Checks")
    for same in grouped(document.checks, lambda verdict: verdict.scope):
        lines = [] if short else [same[0].scope]
        for verdict in same:
            lines.append(f"{verdict.outcome}  {verdict.name}")
            lines += (_UNDER_NAME + text for text in (verdict.detail, *as_warnings(verdict.caveats)))
        yield _items(lines, _UNDER_NAME)
    if not short or document.verdicts[1:]:
        yield _wrapped(document.tally)
