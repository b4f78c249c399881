"""One HTML file that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Sequence

from fairbench.notes import Concern, Note
from fairbench.reporting.document import NOTHING, Document, TextGrid
from fairbench.reporting.sections import disparity
from fairbench.reporting.sections.unequal_terms import sweeps
from fairbench.reporting.view import View
from fairbench.reporting.wording import finding, outward_span
from fairbench.results.comparison import ResultTable
from fairbench.results.names import counted
from fairbench.results.ranking import Board
from fairbench.text import printable
from fairbench.version import VERSION

# A page with no finding is not green: these tests cannot show that a model is fair.
_STATUSES = {
    Concern.INVALID: ("failed", "These figures cannot be relied on"),
    Concern.HARM: ("failed", "Some groups fare worse"),
    Concern.DOUBT: ("doubtful", "This needs a closer look"),
    Concern.NONE: ("", "These tests found no large gap"),
}


def to_html(document: Document) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader("fairbench.reporting.formats", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    tables = [section.table for section in document.sections if section.table]
    concern = max((each.concern for each in document.overview), default=Concern.NONE)
    status, findings = _top(document, concern)
    return environment.get_template("report.html.jinja").render(
        document=document,
        concern=concern,
        status=status,
        findings=findings,
        ratios=list(disparity.ratio_plots(tables[0].records[0].groups)) if document.overview else [],
        disparity=disparity,
        outward_span=outward_span,
        counted=counted,
        along=lambda ratio: round(100 * min(ratio, 1), 1),
        grid_image=_grid_image,
        figures=_figures,
        base64=b64encode,
        shown={name for section in document.sections if section.table for name in _named(section.grids[0])},
        nothing=NOTHING,
        version=VERSION,
    )


def _named(grid: TextGrid) -> list[str]:
    """Where a grid names its metrics: down the side, or in a ranking along the top."""
    return grid.header if grid.whole else [row[0].text for row in grid.rows]


def _top(document: Document, concern: Concern) -> tuple[tuple[str, str], Sequence[Note]]:
    """The style of the page's top with its few words, and its findings.

    A check that did not pass comes before a milder finding, which would read as an all-clear.
    """
    if document.failures and concern < Concern.HARM:
        failure = document.failures[0]
        text = f"The check “{failure.name}” {'is inconclusive' if failure.inconclusive else 'failed'}."
        lead = finding("check_not_passed", text, Concern.HARM, f"Found: {failure.detail}.")
        return ("failed", "A check did not pass"), [lead, *document.overview]
    if document.cautions and not concern:
        return ("doubtful", f"{_STATUSES[concern][1]}, but read the warnings"), document.overview
    return _STATUSES[concern], document.overview


def _grid_image(grid: TextGrid) -> bytes:
    from fairbench.reporting.figures.curve_figures import estimates_figure, rate_figure
    from fairbench.reporting.figures.drawing import styled

    with styled():
        return (rate_figure(grid.curve) if grid.curve else estimates_figure(grid.plotted or {})).saved("svg")


def _figures(table: ResultTable | Board, view: View) -> dict[str, bytes]:
    """Each figure's SVG. As an image, nothing in it can act on the page."""
    names = None
    if isinstance(table, ResultTable):
        drawn = [column for column in table.columns if column.readings(view.fta)]
        extras = any(each.thresholds or each.proxies or each.curves for each in table.records)
        if any(record.repair for record in table.records):
            names = ["frontier"]
        elif drawn or extras or any(sweeps(table)):
            # The trade-off leads, but one model alone has none to show.
            names = ["tradeoff", "proxy-tradeoff"] if len(drawn) > 1 else []
            names += ["confusion", "sweep", "proxies", "thresholds", "calibration", "learning"]
        else:
            return {}  # without loading matplotlib
    from fairbench.reporting.figures.gallery import draw

    return draw(table, view, "svg", names)
