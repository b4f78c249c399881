"""Plain text for a terminal 80 columns wide."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len, chop_cells
from tabulate import tabulate

from fairbench.reporting.document import NOTHING, Document, Explained, TextGrid, for_reading, tally
from fairbench.results.comparison import grouped
from fairbench.results.ranking import Board
from fairbench.results.verdicts import Verdict
from fairbench.text import printable

WIDTH = 80
_GAP = 2
_BREAKS = re.compile(r"(?<=[-_/])")
_NARROWEST_STACKED, _NARROWEST_NAME, _WIDEST_NAME, _WIDEST_HEADER = 10, 16, 36, 16


def to_terminal(document: Document) -> str:
    parts = [_underlined(document.title, "=")] if document.title else []
    for section in document.sections:
        parts.append(_underlined(section.heading, "="))
        if document.audit or isinstance(section.table, Board):
            parts += map(_wrapped, section.findings)
        if document.overview:
            facts = [(name, document.overview.facts.get(name)) for name in ("Threshold", "Selected means")]
            parts.append("\n".join(_wrapped(f"{name}: {text}", indent="  ") for name, text in facts if text))
            parts.append("\n".join(_wrapped(step, indent="  ") for step in document.overview.steps))
        parts += [part for grid in section.grids if not grid.detailed for part in _grid(grid)]
        parts.append("\n".join(_wrapped(f"Warning: {warning}", indent="  ") for warning in section.warnings))
    if not document.sections:
        parts.append(NOTHING)
    parts += map(_wrapped, document.notes)
    parts += _verdicts(document.verdicts)
    return "\n\n".join(filter(None, parts)) + "\n"


def explained_to_terminal(explained: Explained) -> str:
    parts = [_underlined(explained.heading, "="), *map(_wrapped, explained.findings)]
    parts += [part for grid in (*explained.grids, *explained.curve_grids) for part in _grid(grid)]
    for listing in explained.listings:
        if listing.lines:
            parts += [_wrapped(listing.title), "\n".join(_wrapped(line, indent="    ") for line in listing.lines)]
        parts += map(_wrapped, listing.notes)
    parts.append("\n".join(_wrapped(f"Warning: {warning}", indent="  ") for warning in explained.warnings))
    return "\n\n".join(filter(None, parts)) + "\n"


def _wrapped(text: str, width: int = WIDTH, indent: str = "") -> str:
    """Like textwrap, but in screen cells, where a Chinese character takes two."""
    lines: list[str] = []
    for word in printable(text).split(" "):
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        elif cell_len(start := (indent if lines else "") + word) <= width:
            lines.append(start)
        else:
            # A word too long for a line breaks after a hyphen or the like, where it has one.
            parts = [piece for part in _BREAKS.split(word) for piece in chop_cells(part, width - len(indent))]
            for index, part in enumerate(parts):
                if index and cell_len(lines[-1] + part) <= width:
                    lines[-1] += part
                else:
                    lines.append((indent if lines else "") + part)
    return "\n".join(line.rstrip() for line in lines)


def _width(text: str) -> int:
    return max(map(cell_len, text.split("\n")))


def _underlined(text: str, mark: str) -> str:
    wrapped = _wrapped(text)
    return f"{wrapped}\n{mark * _width(wrapped)}"


def _grid(grid: TextGrid) -> list[str]:
    blocks: list[str] = []
    if grid.brief:
        note = f"This shows {len(grid.brief)} of {len(grid.rows)} lines: {grid.brief_note} HTML has them all."
        grid = replace(grid, rows=[grid.rows[index] for index in grid.brief], notes=[note, *grid.notes])
    if grid.rows:
        for most in range(len(grid.header) - 1, 0, -1):
            blocks = [_block(block, bool(grid.best_note)) for block in grid.blocks(most)]
            if max(map(_width, blocks)) <= WIDTH:
                break
    notes = [f"* {grid.best_note}"] if grid.best_note else []
    return [_wrapped(grid.title), *blocks, "\n".join(_wrapped(note, indent="  ") for note in notes + grid.notes)]


def _block(grid: TextGrid, starred: bool) -> str:
    # Every cell leaves room for the star, so that digits line up.
    blank = " " if starred else ""
    header = [_wrapped(text, _WIDEST_HEADER) for text in grid.header[1:]]
    header = [text.replace(" ", "\n") if grid.stacked else text for text in header]
    header = [_BREAKS.sub("\n", text).strip() if grid.whole else text for text in header]
    header = [text.replace("\n", blank + "\n") + blank for text in header]
    marks = [[cell.mark + "*" * cell.best for cell in row[1:]] for row in grid.rows]
    rooms = [max(len(blank), *map(len, column)) for column in zip(*marks, strict=True)]
    body = [
        [printable(cell.text) + mark.ljust(room) for cell, mark, room in zip(row[1:], ends, rooms, strict=True)]
        for row, ends in zip(grid.rows, marks, strict=True)
    ]
    used = sum(max(map(_width, column)) + _GAP for column in zip(header, *body, strict=True))
    room = max(_NARROWEST_STACKED if grid.stacked else _NARROWEST_NAME, min(_WIDEST_NAME, WIDTH - used))
    names = [_wrapped(grid.header[0], room, " "), *(_wrapped(row[0].text, room, " ") for row in grid.rows)]
    # One line a row: tabulate trims the padding of cells that hold several.
    lines = [
        [parts[line] if line < len(parts) else "" for parts in cells]
        for name, row in zip(names, [header, *body], strict=True)
        for cells in [[text.split("\n") for text in (name, *row)]]
        for line in range(max(map(len, cells)))
    ]
    alignment = ["left"] + ["right"] * len(header)
    text = tabulate(lines, tablefmt="plain", disable_numparse=True, colalign=alignment, preserve_whitespace=True)
    printed = text.split("\n")
    printed.insert(max(label.count("\n") for label in (names[0], *header)) + 1, "-" * _width(text))
    return "\n".join(printed)


def _verdicts(verdicts: Sequence[Verdict]) -> list[str]:
    if not verdicts:
        return []
    parts = [_underlined("Checks", "=")]
    for same in grouped(for_reading(verdicts), lambda verdict: verdict.scope):
        lines = [_wrapped(same[0].scope)]
        for verdict in same:
            lines.append(_wrapped(f"{verdict.outcome}  {verdict.name}", indent=" " * 6))
            for text in (verdict.detail, *(f"Warning: {caveat}" for caveat in verdict.caveats)):
                lines += [" " * 6 + line for line in _wrapped(text, WIDTH - 6).split("\n")]
        parts.append("\n".join(lines))
    return [*parts, _wrapped(tally(verdicts))]
