"""GitHub-flavoured Markdown: the report, and the summary of a job in continuous integration."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from fairbench.reporting.document import Document, ReportSection, TextCell, as_warnings, detail_with_caveats
from fairbench.reporting.sections.assembly import build
from fairbench.reporting.view import View
from fairbench.reporting.wording import joined
from fairbench.results.names import counted
from fairbench.results.records import Record
from fairbench.results.verdicts import Verdict
from fairbench.text import printable

# An underscore inside a word is inert, and SF_3 reads better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.|@", re.IGNORECASE)
_LIST_START = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])(?=\s|$|[-=])")


def to_markdown(document: Document, remark: str = "") -> str:
    """The outcome, with any `remark`, and the checks come first: someone who reads only the top misses no failure."""
    outcome = joined(document.tally, remark)
    parts = [_heading(1, document.view.title), outcome and f"**{outcome}**", _checks(document)]
    for section in document.sections:
        parts += _section(document, section)
    return joined(*parts, *map(_paragraph, document.ending), by="\n\n") + "\n"


def job_summary(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> str:
    """The report, with a count of the runs that failed. It ends in a blank line, so summaries can be appended."""
    failed = sum(record.status == "failed" for record in records)
    document = build(records, view.replaced(title=view.title or "fairbench"), verdicts)
    return to_markdown(document, f"{counted(failed, 'run')} failed." if failed else "") + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip())


def _paragraph(text: str) -> str:
    """`text` as it may stand at the start of a line."""
    return _LIST_START.sub(r"\1\\\2", _escaped(text))


def _heading(level: int, text: str | None) -> str:
    return f"{'#' * level} {_escaped(text)}" if text else ""


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _section(document: Document, section: ReportSection) -> Iterator[str]:
    yield _heading(2, section.heading)
    yield from map(_paragraph, section.findings)
    yield _bullets(f"{name}: {_escaped(text)}" for name, text in document.facts.items())
    for purpose, command in document.steps:
        yield purpose
        yield textwrap.indent(command, "    ")  # a block of code that no backtick in a name can end
    for grid in section.grids:
        yield _heading(3, grid.title)
        yield _table(grid.header, [map(_cell, row) for row in grid.rows], "right")
        yield _bullets(map(_escaped, grid.lines))
        notes = list(map(_paragraph, grid.notes))
        if grid.best_note:
            notes.insert(0, f"**Bold** {grid.best_note}")
        yield _bullets(notes) if len(notes) > 1 else joined(*notes)
    yield _bullets(as_warnings(map(_escaped, section.warnings)))


def _table(header: list[str], rows: Sequence[Iterable[str]], side: str) -> str:
    alignment = ["left"] + [side] * (len(header) - 1)
    names = list(map(_escaped, header))
    return tabulate(rows, names, "pipe", disable_numparse=True, colalign=alignment) if rows else ""


def _cell(cell: TextCell) -> str:
    return (f"**{_escaped(cell.text)}**" if cell.best else _escaped(cell.text)) + cell.mark


def _checks(document: Document) -> str:
    rows = [
        [
            "pass" if verdict.passed else f"**{verdict.outcome}**",
            *map(_escaped, (verdict.name, verdict.scope, detail_with_caveats(verdict))),
        ]
        for verdict in document.checks
    ]
    return _table(["Result", "Check", "Where", "Detail"], rows, "left")
