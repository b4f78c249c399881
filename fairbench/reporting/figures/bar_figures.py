"""The figures of level bars: each method's fairness confusion matrix, and what each proxy does."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from rich.cells import cell_len

from fairbench.reporting.figures.drawing import DEEP_BLUE, MUTED, Page, drawable, percent_tick
from fairbench.reporting.sections.proxy_section import MEANINGS, gaps_of
from fairbench.reporting.sections.unequal_terms import absence_notes, guarantee_notes, trait_notes, with_traits
from fairbench.reporting.view import View
from fairbench.reporting.wording import joined, marked
from fairbench.results.comparison import ResultTable
from fairbench.results.names import PROXY_ASSUMPTIONS, listed
from fairbench.results.records import Fields

# Dark is correct and pale is wrong; blue is fair and orange biased. That survives grey print and colour blindness.
_PARTS = {
    "tfr": ("True\nfair", DEEP_BLUE),
    "tbr": ("True\nbiased", "#e07b00"),
    "ffr": ("False\nfair", "#a9cdee"),
    "fbr": ("False\nbiased", "#fbd9a8"),
}
_ROW, _NUMBER = 0.27, 0.58  # inches
# Each panel's title, where its bars start, and the format of their numbers.
_PANELS = {
    "reveals": ("Reveals (AUC)", 0.5, ".2f"),
    "changes": ("Changes", 0, "z.1%"),
    "closes": ("Closes (points)", 0, "z.1f"),
}
_MOST_SHOWN = 14


def confusion_figure(table: ResultTable, view: View) -> Page | None:
    """None where no column has the four rates."""
    rows = {}
    for column in table.columns:
        rates = [rate for name in _PARTS if (rate := column.mean(view.metric(name)))]
        if len(rates) == len(_PARTS):
            rows[column] = rates
    if not rows:
        return None
    notes = [
        "True means correct. Fair means that no counterpart gets another decision.",
        *guarantee_notes(table),
        *trait_notes(list(rows)),
    ]
    if constant := table.constant:
        rows[constant] = [rate for name in _PARTS if (rate := constant.mean(name))]
    if any(rate.kind != "exact" for rates in rows.values() for rate in rates):
        notes.append("≥ and ≤ mark bounds, and ~ an estimate.")
    notes += absence_notes(table, rows)
    page = Page("Fairness confusion matrix", view.heading(table))
    page.level -= _ROW  # for the names above the numbers
    labels = [drawable(with_traits(each), 28) + (" (collapsed)" if each.collapsed else "") for each in rows]
    axes = _bars(page, labels, right=0.2 + _NUMBER * len(_PARTS))
    axes.set(xlim=(0, 1), xlabel="Share of the rows tested")
    step = _NUMBER / axes.get_position().width
    for index, (name, colour) in enumerate(_PARTS.values()):
        # The biased parts are often too thin to hold a number, so the numbers stand beside the bars.
        edge = 1 + step * (index + 1)
        axes.text(edge, -1, name, ha="right", va="bottom", size=8, color=MUTED)
        axes.barh(-0.7, -0.7 * step, 0.3, edge, color=colour, clip_on=False)
        for row, rates in enumerate(rows.values()):
            axes.barh(row, rates[index].value, 0.7, sum(rate.value for rate in rates[:index]), color=colour)
            axes.text(edge, row, marked(rates[index]), ha="right", va="center")
    return page.finished(notes)


def _bars(page: Page, labels: list[str], **place: Any) -> Axes:
    """A plot with room for a level bar for each label, from the top down."""
    axes = page.plot(_ROW * len(labels), left=0.3 + 0.072 * max(map(cell_len, labels)), **place)
    axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=range(len(labels)), yticklabels=labels)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    return axes


def proxy_figure(table: ResultTable, view: View) -> Page | None:
    """One model's proxies, as means over its runs. In a comparison that is the baseline; None without proxies."""
    having = [column for column in table.columns if any(record.proxies for record in column.ok)]
    if not having:
        return None
    column = table.reference if table.reference in having else having[0]
    runs: dict[tuple[str, str], list[Fields]] = defaultdict(list)
    for record in column.ok:
        first = {check["attribute"]: gaps_of(vars(record), check)[:1] for check in record.proxy_checks}
        for proxy in record.proxies:
            closes = next((100 * gap["drivers"][proxy["column"]] for gap in first[proxy["attribute"]]), None)
            runs[proxy["attribute"], proxy["column"]].append(proxy | {"closes": closes})
    means = {
        key: {name: fmean(values) for name in _PANELS if (values := [p[name] for p in found if p[name] is not None])}
        for key, found in runs.items()
    }
    shown = sorted(means, key=lambda key: -means[key]["changes"])[:_MOST_SHOWN]
    shown.sort(key=lambda key: key[0])
    failed = {check["attribute"] for record in column.ok for check in record.proxy_checks if not check["passed"]}
    notes = [f"{MEANINGS} The gap is the one that harms most people.", PROXY_ASSUMPTIONS]
    if failed:
        notes.insert(0, f"Grey: the counterparts of {listed(sorted(failed))} failed their check.")
    if len(shown) < len(means):
        notes.append(f"These are the {len(shown)} of {len(means)} that change most.")
    whose = column.label if len(table.columns) > 1 else ""
    page = Page("Proxies (estimated)", joined(whose, view.heading(table), by=": "))
    labels = [f"{drawable(attribute, 12)}: {drawable(name, 22)}" for attribute, name in shown]
    colours = ["#afb8c1" if attribute in failed else DEEP_BLUE for attribute, _ in shown]
    for name, (title, start, digits) in _PANELS.items():
        axes = _bars(page, labels, across=len(_PANELS), right=0.5)
        axes.tick_params(labelleft=len(page.axes) == 1)
        sizes = [means[key].get(name, start) - start for key in shown]
        axes.barh(range(len(shown)), sizes, 0.7, start, color=colours)
        for row, key in enumerate(shown):
            text = f" {means[key][name]:{digits}}" if name in means[key] else " n/a"
            axes.text(start + max(0, sizes[row]), row, text, va="center", size=7.5, color=MUTED)
        axes.set(title=title, xlim=(0.5, 1) if start else (min(0, *sizes), max(0.01, *sizes)))
        axes.locator_params("x", nbins=3)
        if digits.endswith("%"):
            axes.xaxis.set_major_formatter(percent_tick)
    return page.finished(notes)
