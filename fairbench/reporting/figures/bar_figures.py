"""The figures of level bars: each method's fairness confusion matrix, and what each proxy does."""

from collections import defaultdict
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from rich.cells import cell_len

from fairbench.reporting.figures.drawing import DEEP_BLUE, MUTED, WIDTH, Page, drawable, percent_tick, round_ticks
from fairbench.reporting.sections.proxy_grids import MEANINGS
from fairbench.reporting.sections.unequal_terms import absence_notes, guarantee_notes, trait_marks, trait_notes
from fairbench.reporting.view import View
from fairbench.reporting.wording import marked
from fairbench.results.comparison import ResultTable, constant_mean
from fairbench.results.names import PROXY_ASSUMPTIONS, listed

# Dark is correct and pale is wrong; blue is fair and orange biased. That survives grey print and colour blindness.
_PARTS = {
    "tfr": ("True\nfair", DEEP_BLUE),
    "tbr": ("True\nbiased", "#e07b00"),
    "ffr": ("False\nfair", "#a9cdee"),
    "fbr": ("False\nbiased", "#fbd9a8"),
}
_ROW, _HEADER, _NUMBER = 0.28, 0.55, 0.58  # inches
# Each panel's title, and where its bars start.
_PANELS = {"reveals": ("Reveals (AUC)", 0.5), "changes": ("Changes", 0.0), "gap_share": ("Gap share", 0.0)}
_MOST_SHOWN = 14
_PROXY_ROW, _TITLES = 0.24, 0.3  # inches


def confusion_figure(table: ResultTable, view: View) -> Page | None:
    """None where no column has the four rates."""
    rows = {}
    for column in table.columns:
        rates = [rate for name in _PARTS if (rate := column.mean(view.metric(name)))]
        if len(rates) == len(_PARTS):
            rows[column] = rates
    if not rows:
        return None
    notes = ["True means correct. Fair means that no counterpart gets another decision."]
    notes += [*guarantee_notes(table), *trait_notes(list(rows))]
    if table.constant:
        rows[table.constant] = [rate for name in _PARTS if (rate := constant_mean(table, name))]
    if any(rate.kind != "exact" for rates in rows.values() for rate in rates):
        notes.append("≥ and ≤ mark bounds, and ~ an estimate.")
    notes += absence_notes(table, rows)
    height = _ROW * len(rows)
    page = Page("Fairness confusion matrix", view.heading(table), _HEADER + height + 0.5, notes)
    labels = [
        drawable(each.label, 28) + trait_marks(each) + (" (collapsed)" if each.collapsed else "") for each in rows
    ]
    left, edge = _room_for(labels), WIDTH - 0.1 - _NUMBER * len(_PARTS)
    axes = page.plot(left, _HEADER, edge - left - 0.1, height)
    _bars(axes, labels)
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


def _room_for(labels: list[str]) -> float:
    """The inches that the names of some bars take."""
    return 0.3 + 0.072 * max(map(cell_len, labels))


def _bars(axes: Axes, labels: list[str]) -> None:
    """Make room for a level bar for each label, from the top down."""
    axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=range(len(labels)), yticklabels=labels)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)


def proxy_figure(table: ResultTable, view: View) -> Page | None:
    """One model's proxies, as means over its runs. In a comparison that is the baseline; None without proxies."""
    having = [column for column in table.columns if any(record.proxies for record in column.ok)]
    if not having:
        return None
    column = table.reference if table.reference in having else having[0]
    runs = defaultdict(list)
    for record in column.ok:
        for proxy in record.proxies:
            runs[proxy["attribute"], proxy["column"]].append(proxy)
    means = {
        key: {name: fmean(values) for name in _PANELS if (values := [p[name] for p in found if p[name] is not None])}
        for key, found in runs.items()
    }
    shown = sorted(means, key=lambda key: -means[key]["changes"])[:_MOST_SHOWN]
    shown.sort(key=lambda key: key[0])
    failed = {check["attribute"] for record in column.ok for check in record.proxy_checks if not check["passed"]}
    notes = [MEANINGS, PROXY_ASSUMPTIONS]
    if failed:
        notes.insert(0, f"Grey: the counterparts of {listed(sorted(failed))} failed their check.")
    if len(shown) < len(means):
        notes.append(f"These are the {len(shown)} of {len(means)} that change most.")
    subtitle, height = view.heading(table), _PROXY_ROW * len(shown)
    if len(table.columns) > 1:
        subtitle = f"{column.label}: {subtitle}"
    page = Page("Proxies (estimated)", subtitle, _TITLES + height + 0.35, notes)
    labels = [f"{drawable(attribute, 12)}: {drawable(name, 22)}" for attribute, name in shown]
    left = _room_for(labels)
    width = (WIDTH - left) / len(_PANELS)
    colours = ["#afb8c1" if attribute in failed else DEEP_BLUE for attribute, _ in shown]
    for index, (name, (title, start)) in enumerate(_PANELS.items()):
        axes = page.plot(left + index * width, _TITLES, width - 0.3, height)
        _bars(axes, [""] * len(shown) if index else labels)
        sizes = [means[key].get(name, start) - start for key in shown]
        axes.barh(range(len(shown)), sizes, left=start, height=0.7, color=colours)
        for row, key in enumerate(shown):
            text = format(means[key][name], ".2f" if start else "z.1%") if name in means[key] else "n/a"
            end = (start + max(0, sizes[row]), row)
            axes.annotate(text, end, (3, 0), textcoords="offset points", va="center", size=7.5, color=MUTED)
        axes.set(title=title, xlim=(0.5, 1) if start else (min(0, *sizes), 1.3 * max(0.01, *sizes)))
        axes.xaxis.set_major_locator(round_ticks(3))
        if not start:
            axes.xaxis.set_major_formatter(percent_tick)
    return page
