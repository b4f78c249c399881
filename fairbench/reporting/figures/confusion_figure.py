"""The fairness confusion matrix of each method, as the paper's Figure 2."""

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import cell_len

from fairbench.reporting.document import marked_mean
from fairbench.reporting.figures.drawing import MUTED, WIDTH, Page, drawable
from fairbench.reporting.sections.assembly import heading
from fairbench.reporting.sections.overview import guarantee_notes
from fairbench.reporting.sections.traits import trait_marks, trait_notes
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.names import listed

# Dark is correct and pale is wrong; blue is fair and orange biased. That survives grey print and colour blindness.
_PARTS = {
    "tfr": ("True\nfair", "#0b5394"),
    "tbr": ("True\nbiased", "#e07b00"),
    "ffr": ("False\nfair", "#a9cdee"),
    "fbr": ("False\nbiased", "#fbd9a8"),
}
_ROW, _HEADER, _NUMBER = 0.28, 0.55, 0.58  # inches


def confusion_figure(table: ResultTable, view: View) -> Figure | None:
    """None where no column has the four rates."""
    rows = {
        column: rates
        for column in table.columns
        if len(rates := [found for name in _PARTS if (found := column.summary(view.metric(name)))]) == len(_PARTS)
    }
    if not rows:
        return None
    if table.constant:
        rows[table.constant] = [found for name in _PARTS if (found := table.constant.summary(name))]
    notes = ["True means correct. Fair means that no counterpart gets another decision."]
    notes += guarantee_notes(table.columns) + trait_notes([column for column in table.columns if column in rows])
    if any(rate.mean.kind != "exact" for rates in rows.values() for rate in rates):
        notes.append("≥ and ≤ mark bounds, and ~ an estimate.")
    if absent := [column.label for column in table.columns if column not in rows]:
        notes.append(f"No figures for {listed(absent)}.")
    height = _ROW * len(rows)
    page = Page("Fairness confusion matrix", heading(table, view), _HEADER + height + 0.5, notes)
    labels = [
        drawable(column.label, 28) + trait_marks(column) + " (collapsed)" * bool(column.collapsed) for column in rows
    ]
    left, right = 0.3 + 0.072 * max(map(cell_len, labels)), WIDTH - 0.1 - _NUMBER * len(_PARTS)
    axes = page.axes(left, _HEADER, right - left - 0.1, height)
    starts = [0.0] * len(rows)
    for index, (name, colour) in enumerate(_PARTS.values()):
        shares = [rates[index].mean.value for rates in rows.values()]
        axes.barh(range(len(rows)), shares, left=starts, height=0.7, color=colour)
        starts = [start + share for start, share in zip(starts, shares, strict=True)]
        # The biased parts are often too thin to hold a number, so the numbers stand beside the bars.
        edge = right + _NUMBER * (index + 1)
        page.figure.text(*page.point(edge, 0.38), name, ha="right", va="bottom", size=8, color=MUTED)
        size = (0.4 / WIDTH, 0.09 / page.height)
        page.figure.add_artist(Rectangle(page.point(edge - 0.4, 0.51), *size, color=colour, linewidth=0))
        for row, rates in enumerate(rows.values()):
            place = page.point(edge, _HEADER + _ROW * (row + 0.5))
            page.figure.text(*place, marked_mean(rates[index]), ha="right", va="center")
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Share of the rows tested")
    axes.set_yticks(range(len(rows)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return page.figure
