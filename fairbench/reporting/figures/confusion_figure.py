"""The fairness confusion matrix of each method, as the paper's Figure 2."""

from matplotlib.patches import Rectangle

from fairbench.reporting.figures.drawing import DEEP_BLUE, MUTED, WIDTH, Page, drawable, room_for
from fairbench.reporting.sections.unequal_terms import guarantee_notes, trait_marks, trait_notes
from fairbench.reporting.view import View, mean_of
from fairbench.reporting.wording import marked
from fairbench.results.comparison import ResultTable
from fairbench.results.names import listed

# Dark is correct and pale is wrong; blue is fair and orange biased. That survives grey print and colour blindness.
_PARTS = {
    "tfr": ("True\nfair", DEEP_BLUE),
    "tbr": ("True\nbiased", "#e07b00"),
    "ffr": ("False\nfair", "#a9cdee"),
    "fbr": ("False\nbiased", "#fbd9a8"),
}
_ROW, _HEADER, _NUMBER = 0.28, 0.55, 0.58  # inches


def confusion_figure(table: ResultTable, view: View) -> Page | None:
    """None where no column has the four rates."""
    rows = {}
    for column in table.columns:
        rates = [rate for name in _PARTS if (rate := mean_of(column, view.metric(name)))]
        if len(rates) == len(_PARTS):
            rows[column] = rates
    if not rows:
        return None
    notes = ["True means correct. Fair means that no counterpart gets another decision."]
    notes += [*guarantee_notes(table), *trait_notes(list(rows))]
    if table.constant:
        rows[table.constant] = [rate for name in _PARTS if (rate := mean_of(table.constant, name))]
    if any(rate.kind != "exact" for rates in rows.values() for rate in rates):
        notes.append("≥ and ≤ mark bounds, and ~ an estimate.")
    if absent := [column.label for column in table.columns if column not in rows]:
        notes.append(f"No figures for {listed(absent)}.")
    height = _ROW * len(rows)
    page = Page("Fairness confusion matrix", view.heading(table), _HEADER + height + 0.5, notes)
    labels = [
        drawable(each.label, 28) + trait_marks(each) + (" (collapsed)" if each.collapsed else "") for each in rows
    ]
    left, edge = room_for(labels), WIDTH - 0.1 - _NUMBER * len(_PARTS)
    axes = page.bars(labels, left, _HEADER, edge - left - 0.1, height)
    axes.set(xlim=(0, 1), xlabel="Share of the rows tested")
    for index, (name, colour) in enumerate(_PARTS.values()):
        # The biased parts are often too thin to hold a number, so the numbers stand beside the bars.
        edge += _NUMBER
        page.write(edge, 0.38, name, ha="right", va="bottom", size=8, color=MUTED)
        size = (0.4 / WIDTH, 0.09 / page.height)
        page.add_artist(Rectangle(page.point(edge - 0.4, 0.51), *size, color=colour, linewidth=0))
        for row, rates in enumerate(rows.values()):
            start = sum(rate.value for rate in rates[:index])
            axes.barh(row, rates[index].value, left=start, height=0.7, color=colour)
            page.write(edge, _HEADER + _ROW * (row + 0.5), marked(rates[index]), ha="right", va="center")
    return page
