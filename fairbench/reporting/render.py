"""Turning records into a report, in any format."""

from collections.abc import Sequence
from pathlib import Path

from fairbench.errors import InputError, unknown
from fairbench.files import write_file
from fairbench.reporting.exports import to_csv, to_json
from fairbench.reporting.latex import to_latex
from fairbench.reporting.markdown import to_markdown
from fairbench.reporting.sections import build
from fairbench.reporting.terminal import to_terminal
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
        from fairbench.reporting.html import to_html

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
        from fairbench.reporting.figures import write_figures

        return write_figures(view.boards(records) if view.across else view.tables(records), view, path, format)
    write_file(path, render(records, format, view, verdicts))
    return [path]
