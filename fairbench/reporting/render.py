"""Turning records or a diagnosis into a report, in any format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairbench.errors import InputError, unknown
from fairbench.files import write_file
from fairbench.reporting.document import Document
from fairbench.reporting.formats.exports import json_text, to_csv, to_json
from fairbench.reporting.formats.html import to_html
from fairbench.reporting.formats.latex import to_latex
from fairbench.reporting.formats.markdown import to_markdown
from fairbench.reporting.formats.terminal import to_terminal
from fairbench.reporting.invocation import Invocation
from fairbench.reporting.sections.assembly import build, shortened
from fairbench.reporting.sections.diagnosis_section import diagnosis_findings, diagnosis_section
from fairbench.reporting.sections.overview import next_steps
from fairbench.reporting.view import View
from fairbench.results.records import Fields, Record
from fairbench.results.verdicts import Verdict

LIMIT = 10  # the people whom a diagnosis lists
_MOST_IN_HTML = 10_000
_FIGURE_FORMATS = ("png", "svg", "pdf")
_LAYOUTS = {"terminal": to_terminal, "markdown": to_markdown, "latex": to_latex, "html": to_html}
_SUFFIXES = {"txt": "terminal", "md": "markdown", "markdown": "markdown", "tex": "latex", "htm": "html"}
_SUFFIXES |= {name: name for name in ("csv", "json", "html", *_FIGURE_FORMATS)}
_DIAGNOSIS_FORMATS = ("terminal", "markdown", "json", "html", "csv")
_DEFAULT_VIEW = View()


def choose_format(path: Path | None, format: str | None) -> str:
    """The format that was asked for, else the one that `path` implies, else the terminal's."""
    if path and path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name, such as {path / 'report.html'}.")
    if format is None:
        if implied := _SUFFIXES.get(path.suffix[1:].lower()) if path else "terminal":
            return implied
        endings = ", ".join(f".{ending}" for ending in _SUFFIXES)
        raise InputError(f"Cannot tell the format of {path} from its name. End it in one of {endings}.")
    name, formats = _SUFFIXES.get(format.lower(), format.lower()), dict.fromkeys(_SUFFIXES.values())
    if name not in formats:
        raise unknown("format", format, formats)
    if name in _FIGURE_FORMATS and path is None:
        raise InputError(f"Figures are written to files. Add --to, as in --to figures.{name}.")
    return name


def render(
    records: Sequence[Record],
    format: str,
    view: View = _DEFAULT_VIEW,
    verdicts: Sequence[Verdict] = (),
    on_screen: bool = False,
) -> str:
    """The report in one of the text formats. Only the terminal's names the user's folders, and only `on_screen`."""
    format = choose_format(None, format)
    if format == "csv":
        return to_csv(records, view)
    if format == "json":
        return to_json(records, view, verdicts)
    document = build(records, view, verdicts)
    if format == "terminal" and view.short and document.overview:
        document = shortened(document, records[0], on_screen)
    return _LAYOUTS[format](document)


def write_report(
    records: Sequence[Record],
    path: Path,
    format: str | None,
    view: View = _DEFAULT_VIEW,
    verdicts: Sequence[Verdict] = (),
) -> list[Path]:
    """Write the report and return the files. A figure format gives a file for each figure of each table."""
    format = choose_format(path, format)
    if format in _FIGURE_FORMATS:
        from fairbench.reporting.figures.gallery import write_figures

        ordinary = view.boards(records) if view.across else view.tables(records)
        return write_figures([*ordinary, *view.planted(records)], view, path, format)
    write_file(path, render(records, format, view, verdicts))
    return [path]


def choose_diagnosis_format(path: Path | None, format: str | None) -> str:
    chosen = format.lower() if format and format.lower() in _FIGURE_FORMATS else choose_format(path, format)
    if chosen not in _DIAGNOSIS_FORMATS:
        raise InputError(f"A diagnosis cannot be written as {chosen}. Its formats: {', '.join(_DIAGNOSIS_FORMATS)}.")
    return chosen


def render_diagnosis(
    diagnosis: Fields, format: str, limit: int = LIMIT, record: Record | None = None, asked: Invocation | None = None
) -> str:
    """A document of the diagnosis, which lists `limit` people. HTML takes a `record`, whose audit follows it."""
    if format == "json":
        return json_text(diagnosis)
    limit = max(limit, 0)
    if record is None:
        return _LAYOUTS[format](Document(_DEFAULT_VIEW, [diagnosis_section(diagnosis, limit, alone=True)], audit=True))
    audit = build([record], View(title="Fairness diagnosis", groups=True))
    section = diagnosis_section(diagnosis, _MOST_IN_HTML, alone=False)
    audit.sections.insert(0, section)
    # A diagnosis can find more than the audit, so its own findings stand at the top.
    found = list(diagnosis_findings(diagnosis))
    steps = next_steps(found, asked, record, explained=True)
    return to_html(replace(audit, overview=found, cautions=section.warnings, steps=steps, limit=limit))
