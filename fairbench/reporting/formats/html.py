"""One HTML file that needs no network and runs no script."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fairbench.notes import Concern
from fairbench.reporting.document import NOTHING, Document, Explained, ReportSection, TextGrid, for_reading, tally
from fairbench.reporting.sections.disparity import Disparity, disparities
from fairbench.reporting.sections.group_grids import attribute_name, group_name
from fairbench.reporting.view import View
from fairbench.reporting.wording import Finding, percent
from fairbench.results.comparison import ResultTable
from fairbench.results.names import counted, listed
from fairbench.results.ranking import Board
from fairbench.results.sweeps import sweeps
from fairbench.text import printable
from fairbench.version import VERSION

_PRINTED_COLUMNS, _MOST_RATIOS = 7, 12
# A page with no finding is not green: these tests cannot show that a model is fair.
_STATUSES = {
    Concern.INVALID: ("failed", "These figures cannot be relied on"),
    Concern.HARM: ("failed", "Some groups fare worse"),
    Concern.DOUBT: ("doubtful", "This needs a closer look"),
    Concern.NONE: ("", "These tests found no large gap"),
}
_DESCRIPTIONS = {
    "confusion": "Bars of each method's true fair, true biased, false fair and false biased rates, as in the table.",
    "tradeoff": "Each method's accuracy against its FTA, as in the table, with Fairea's regions and the Pareto front.",
    "proxy-tradeoff": "Each method's accuracy against its estimated FTA with the proxies moved, as in the table.",
    "proxies": "What each proxy reveals, the share of decisions that it changes, and its share of the gap.",
    "frontier": "Each candidate's accuracy against each attribute's impact ratio, as in the table of candidates.",
    "thresholds": "Accuracy and each attribute's impact ratio across thresholds, as in the table of thresholds.",
    "sweep": "Accuracy against fairness, with a curve for each method that ran at several weights.",
    "learning": "What each method logged as it trained, averaged over the seeds.",
    "ranks": "Each method's mean rank, as in the summary. A bar joins those that the datasets do not tell apart.",
    "calibration": "The share of favorable outcomes at each level of the score, as in the table of calibration.",
}


def to_html(document: Document, view: View, explained: Explained | None = None, limit: int = 0) -> str:
    """With `explained`, the page opens with that diagnosis, and folds away its rows after the first `limit`."""
    environment = Environment(
        loader=PackageLoader("fairbench.reporting.formats", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("report.html.jinja").render(
        document=document,
        overview=document.overview,
        status=_status(document),
        findings=_findings(document),
        ratios=_ratios(document),
        counted=counted,
        excluded=_excluded,
        most_ratios=_MOST_RATIOS,
        along=lambda ratio: round(100 * min(ratio, 1), 1),
        explained=explained,
        curves=_curves(explained) if explained and explained.curves else [],
        limit=max(limit, 0),
        figures=[_figures(section, view) for section in document.sections],
        tally=tally(document.verdicts),
        verdicts=for_reading(document.verdicts),
        failures=[verdict for verdict in document.verdicts if not verdict.passed],
        shown={name for section in document.sections for name in _named(section.grids[0])},
        printed_columns=_PRINTED_COLUMNS,
        nothing=NOTHING,
        version=VERSION,
    )


def _named(grid: TextGrid) -> list[str]:
    """Where a grid names its metrics: down the side, or in a ranking along the top."""
    return grid.header if grid.whole else [row[0].text for row in grid.rows]


def _status(document: Document) -> tuple[str, str]:
    """The style of the page's top, and its few words."""
    concern = document.overview.concern if document.overview else Concern.NONE
    if concern < Concern.HARM and not all(verdict.passed for verdict in document.verdicts):
        return "failed", "A check did not pass"
    if document.overview and document.overview.warnings and not concern:
        return "doubtful", f"{_STATUSES[concern][1]}, but read the warnings"
    return _STATUSES[concern]


def _findings(document: Document) -> list[Finding]:
    """The overview's. A check that did not pass comes before a milder finding, which would read as an all-clear."""
    found = document.overview.findings if document.overview else []
    failure = next((verdict for verdict in document.verdicts if not verdict.passed), None)
    if not failure or any(finding.concern >= Concern.HARM for finding in found):
        return found
    outcome = "is inconclusive" if failure.inconclusive else "failed"
    return [Finding(f"The check “{failure.name}” {outcome}.", Concern.HARM, f"Found: {failure.detail}."), *found]


def _excluded(entry: dict[str, Any]) -> str:
    """The groups under a stated minimum. They have no ratio to plot, and must not vanish without a word."""
    groups = [group for group in entry["groups"] if group.get("impact_ratio") is None and group.get("rate") is not None]
    groups.sort(key=lambda group: group["rate"])
    return listed((f"{group_name(group)} ({percent(group['rate'])} of {group['rows']:,})" for group in groups), 6)


def _ratios(document: Document) -> dict[str, list[Disparity]]:
    """Each attribute's groups, those that count first; and an intersection's, where it shows what they hide."""
    entries = document.sections[0].table.records[0].groups if document.overview and document.sections else []
    plots: dict[str, list[Disparity]] = {}
    for entry in entries:
        gaps = sorted(disparities(entry), key=lambda gap: not gap.counted)
        harms = [any(gap.concern == Concern.HARM for gap in plot) for plot in (gaps, *plots.values())]
        if gaps and (len(entry["attributes"]) == 1 or (harms[0] and not any(harms[1:]))):
            unknown = [group | {"counted": False, "unknown": True} for group in entry.get("unknown_groups", ())]
            plots[attribute_name(entry)] = gaps + disparities({"groups": unknown})
    return plots


def _curves(explained: Explained) -> list[str]:
    from fairbench.reporting.figures.rate_figure import curve_svg

    return [base64.b64encode(curve_svg(curve)).decode() for curve in explained.curves]


def _figures(section: ReportSection, view: View) -> dict[str, tuple[str, str]]:
    """Each figure's description and its SVG in base64. As an image, nothing in it can act on the page."""
    if not (names := _figure_names(section.table, view)):
        return {}
    from fairbench.reporting.figures.gallery import draw

    images = draw(section.table, view, "svg", names)
    return {name: (_DESCRIPTIONS[name], base64.b64encode(image).decode()) for name, image in images.items()}


def _figure_names(table: ResultTable | Board, view: View) -> list[str]:
    if isinstance(table, Board):
        return ["ranks", "learning"]
    if any(record.repair for record in table.records):
        return ["frontier"]
    drawn = [column for column in table.columns if column.readings(view.metric("fta"))]
    extras = any(each.thresholds or each.proxies or each.curves for each in table.records)
    if not (drawn or extras or sweeps(table)):
        return []
    from fairbench.reporting.figures.gallery import FIGURES

    # One model alone has no trade-off to show.
    names = [name for name in FIGURES if len(drawn) > 1 or not name.endswith("tradeoff")]
    return sorted(names, key=lambda name: not name.endswith("tradeoff"))
