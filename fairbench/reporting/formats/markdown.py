"""GitHub-flavoured Markdown."""

import re
from collections.abc import Sequence

from tabulate import tabulate

from fairbench.reporting.document import (
    NOTHING,
    Document,
    Explained,
    ReportSection,
    TextCell,
    TextGrid,
    detail_with_caveats,
    for_reading,
    tally,
)
from fairbench.results.ranking import Board
from fairbench.results.verdicts import Verdict
from fairbench.text import printable

# An underscore inside a word is inert, and SF_3 reads better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.|@", re.IGNORECASE)
_LIST_START = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])(?=\s|$|[-=])")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip())


def paragraph(text: str) -> str:
    """`text` as it may stand at the start of a line."""
    return _LIST_START.sub(r"\1\\\2", escaped(text))


def to_markdown(document: Document) -> str:
    parts = [f"# {escaped(document.title)}"] if document.title else []
    for section in document.sections:
        parts.append(f"## {escaped(section.heading)}")
        if document.audit:
            # The checks come last, and someone who reads only the top must not miss a failure.
            parts += [f"**{tally(document.verdicts)}**"] if document.verdicts else []
            parts += audit_opening(document, section)
        elif isinstance(section.table, Board):
            parts += map(paragraph, section.findings)
        parts += section_body(section)
    if not document.sections:
        parts.append(NOTHING)
    parts += map(paragraph, document.notes)
    if document.verdicts:
        parts += ["## Checks", tally(document.verdicts), verdict_table(document.verdicts)]
    return "\n\n".join(parts) + "\n"


def audit_opening(document: Document, section: ReportSection) -> list[str]:
    """One audit's findings, what was audited, and what to run next."""
    parts = list(map(paragraph, section.findings))
    if document.overview:
        parts.append("\n".join(f"- {name}: {escaped(text)}" for name, text in document.overview.facts.items()))
        parts += document.overview.steps  # our own words, whose backticks are meant
    return parts


def explained_to_markdown(explained: Explained) -> str:
    parts = [f"## {escaped(explained.heading)}", *map(paragraph, explained.findings)]
    parts += [part for grid in (*explained.grids, *explained.curve_grids) for part in _grid(grid)]
    for listing in explained.listings:
        if listing.lines:
            parts += [f"### {listing.title}", "\n".join(f"- {escaped(line)}" for line in listing.lines)]
        parts += map(paragraph, listing.notes)
    parts.append("\n".join(f"- Warning: {escaped(warning)}" for warning in explained.warnings))
    return "\n\n".join(filter(None, parts)) + "\n"


def section_body(section: ReportSection) -> list[str]:
    parts = [part for grid in section.grids for part in _grid(grid)]
    if section.warnings:
        parts.append("\n".join(f"- Warning: {escaped(warning)}" for warning in section.warnings))
    return parts


def _table(header: list[str], rows: list[list[str]], alignment: list[str]) -> str:
    return tabulate(rows, header, tablefmt="pipe", disable_numparse=True, colalign=alignment)


def _cell(cell: TextCell) -> str:
    return (f"**{escaped(cell.text)}**" if cell.best else escaped(cell.text)) + cell.mark


def _grid(grid: TextGrid) -> list[str]:
    parts = [f"### {escaped(grid.title)}"] if grid.title else []
    rows = [list(map(_cell, row)) for row in grid.rows]
    if rows:
        parts.append(_table(list(map(escaped, grid.header)), rows, ["left"] + ["right"] * (len(grid.header) - 1)))
    notes = ([f"**Bold** {grid.best_note}"] if grid.best_note else []) + list(map(paragraph, grid.notes))
    return parts + (["\n".join(f"- {note}" for note in notes)] if len(notes) > 1 else notes)


def verdict_table(verdicts: Sequence[Verdict]) -> str:
    """Failures first."""
    rows = [
        [
            "pass" if verdict.passed else f"**{verdict.outcome}**",
            *map(escaped, (verdict.name, verdict.scope, detail_with_caveats(verdict))),
        ]
        for verdict in for_reading(verdicts)
    ]
    return _table(["Result", "Check", "Where", "Detail"], rows, ["left"] * 4)
