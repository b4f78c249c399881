"""Turning records into a report, in any format."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairbench.errors import InputError, unknown
from fairbench.files import write_file
from fairbench.reporting.formats.exports import to_csv, to_json
from fairbench.reporting.formats.latex import to_latex
from fairbench.reporting.formats.markdown import explained_to_markdown, to_markdown
from fairbench.reporting.formats.terminal import explained_to_terminal, to_terminal
from fairbench.reporting.sections.assembly import build
from fairbench.reporting.sections.diagnosis_findings import Fields
from fairbench.reporting.sections.diagnosis_section import diagnosis_overview, explained
from fairbench.reporting.view import View
from fairbench.results.records import Record
from fairbench.results.verdicts import Verdict

__all__ = ["FIGURE_FORMATS", "FORMATS", "View", "choose_format", "render", "write_report"]

FIGURE_FORMATS = ("png", "svg", "pdf")
FORMATS = ("terminal", "markdown", "latex", "csv", "json", "html", *FIGURE_FORMATS)
_SUFFIXES = {"txt": "terminal", "md": "markdown", "markdown": "markdown", "tex": "latex", "htm": "html"} | {
    name: name for name in ("csv", "json", "html", *FIGURE_FORMATS)
}
_DEFAULT_VIEW = View()
LIMIT = 10
_DIAGNOSIS_FORMATS = ("terminal", "markdown", "json", "html", "csv")
_MOST_IN_HTML = 10_000


def choose_format(path: Path | None, format: str | None) -> str:
    """The format that was asked for, else the one that `path` implies, else the terminal's."""
    if path is not None and path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name, such as {path / 'report.html'}.")
    if format is None and path is not None:
        if (suffix := path.suffix.lower().removeprefix(".")) in _SUFFIXES:
            return _SUFFIXES[suffix]
        endings = ", ".join(f".{ending}" for ending in _SUFFIXES)
        raise InputError(f"Cannot tell the format of {path} from its name. End it in one of {endings}.")
    name = "terminal" if format is None else _SUFFIXES.get(format.lower(), format.lower())
    if name not in FORMATS:
        raise unknown("format", format, FORMATS)
    if name in FIGURE_FORMATS and path is None:
        raise InputError(f"Figures are written to files. Add --to, as in --to figures.{name}.")
    return name


def render(records: Sequence[Record], format: str, view: View = _DEFAULT_VIEW, verdicts: Sequence[Verdict] = ()) -> str:
    """The report in one of the text formats."""
    format = choose_format(None, format)
    if format == "csv":
        return to_csv(records, view)
    if format == "json":
        return to_json(records, view, verdicts)
    document = build(records, view, verdicts)
    if format == "html":
        from fairbench.reporting.formats.html import to_html

        return to_html(document, view)
    return {"terminal": to_terminal, "markdown": to_markdown, "latex": to_latex}[format](document)


def write_report(
    records: Sequence[Record],
    path: Path,
    format: str | None,
    view: View = _DEFAULT_VIEW,
    verdicts: Sequence[Verdict] = (),
) -> list[Path]:
    """Write the report and return the files. A figure format gives a file for each figure of each table."""
    format = choose_format(path, format)
    if format in FIGURE_FORMATS:
        from fairbench.reporting.figures.gallery import write_figures

        return write_figures(view.boards(records) if view.across else view.tables(records), view, path, format)
    write_file(path, render(records, format, view, verdicts))
    return [path]


def choose_diagnosis_format(path: Path | None, format: str | None) -> str:
    chosen = format.lower() if format and format.lower() in FIGURE_FORMATS else choose_format(path, format)
    if chosen not in _DIAGNOSIS_FORMATS:
        raise InputError(f"A diagnosis cannot be written as {chosen}. Its formats: {', '.join(_DIAGNOSIS_FORMATS)}.")
    return chosen


def render_diagnosis(diagnosis: Fields, format: str, limit: int = LIMIT, record: Record | None = None) -> str:
    """The HTML page adds the report of `record`, and folds away the rows after the first `limit`."""
    if format == "json":
        return json.dumps(diagnosis, indent=1, allow_nan=False) + "\n"
    if format == "html":
        from fairbench.reporting.formats.html import to_html

        view = View(title="Fairness diagnosis", groups=True)
        document = build([record] if record else [], view, ())
        document = replace(document, overview=diagnosis_overview(diagnosis, document.overview))
        return to_html(document, view, explained(diagnosis, _MOST_IN_HTML, with_groups=False), limit)
    return {"terminal": explained_to_terminal, "markdown": explained_to_markdown}[format](explained(diagnosis, limit))
