"""The figures of level bars: each method's fairness confusion matrix, and what each proxy does."""

import math

from fairbench.reporting.figures.drawing import DEEP_BLUE, MUTED, ROW, Page, percent_tick
from fairbench.reporting.sections.proxy_section import MEANINGS, gaps_of
from fairbench.reporting.sections.unequal_terms import absence_notes, guarantee_notes, trait_notes, with_traits
from fairbench.reporting.view import View
from fairbench.reporting.wording import joined, marked
from fairbench.results.comparison import ResultTable
from fairbench.results.names import PROXY_ASSUMPTIONS, listed

# Dark is correct and pale is wrong; blue is fair and orange biased. That survives grey print and colour blindness.
_PARTS = {
    "tfr": ("True\nfair", DEEP_BLUE),
    "tbr": ("True\nbiased", "#e07b00"),
    "ffr": ("False\nfair", "#a9cdee"),
    "fbr": ("False\nbiased", "#fbd9a8"),
}
_NUMBER = 0.58  # inches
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
    page.level -= ROW  # for the names above the numbers
    labels = [with_traits(each) + (" (collapsed)" if each.collapsed else "") for each in rows]
    axes = page.rows(labels, right=0.2 + _NUMBER * len(_PARTS), xlim=(0, 1), xlabel="Share of the rows tested")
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


def proxy_figure(table: ResultTable, view: View) -> Page | None:
    """One model's proxies, as means over its runs. In a comparison that is the baseline; None without proxies."""
    having = [column for column in table.columns if any(record.proxies for record in column.ok)]
    if not having:
        return None
    import pandas as pd

    column = table.reference if table.reference in having else having[0]
    proxies = []
    for record in column.ok:
        first = {check["attribute"]: gaps_of(vars(record), check)[:1] for check in record.proxy_checks}
        for proxy in record.proxies:
            closes = next((100 * gap["drivers"][proxy["column"]] for gap in first[proxy["attribute"]]), math.nan)
            proxies.append(proxy | {"closes": closes})
    means = pd.DataFrame(proxies).groupby(["attribute", "column"])[list(_PANELS)].mean()
    shown = means.nlargest(_MOST_SHOWN, "changes").sort_values("attribute", kind="stable")
    failed = {check["attribute"] for record in column.ok for check in record.proxy_checks if not check["passed"]}
    notes = [f"{MEANINGS} The gap is the one that harms most people.", PROXY_ASSUMPTIONS]
    if failed:
        notes.insert(0, f"Grey: the counterparts of {listed(sorted(failed))} failed their check.")
    if len(shown) < len(means):
        notes.append(f"These are the {len(shown)} of {len(means)} that change most.")
    whose = column.label if len(table.columns) > 1 else ""
    page = Page("Proxies (estimated)", joined(whose, view.heading(table), by=": "))
    labels = [f"{attribute}: {name}" for attribute, name in shown.index]
    colours = ["#afb8c1" if attribute in failed else DEEP_BLUE for attribute, _ in shown.index]
    for name, (title, start, digits) in _PANELS.items():
        sizes = shown[name].fillna(start) - start
        ends = (0.5, 1) if start else (min(0, *sizes), max(0.01, *sizes))
        axes = page.rows(labels, across=len(_PANELS), right=0.5, title=title, xlim=ends)
        axes.tick_params(labelleft=len(page.axes) == 1)
        axes.barh(range(len(shown)), sizes, 0.7, start, color=colours)
        for row, value in enumerate(shown[name]):
            text = " n/a" if math.isnan(value) else f" {value:{digits}}"
            axes.text(max(start, value), row, text, va="center", size=7.5, color=MUTED)
        axes.locator_params("x", nbins=3)
        if digits.endswith("%"):
            axes.xaxis.set_major_formatter(percent_tick)
    return page.finished(notes)
