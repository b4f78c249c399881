"""What each proxy reveals, how many decisions it changes, and its share of the gap between groups."""

from collections import defaultdict
from statistics import fmean

from fairbench.reporting.figures.drawing import (
    DEEP_BLUE,
    MUTED,
    WIDTH,
    Page,
    drawable,
    percent_tick,
    room_for,
    round_ticks,
)
from fairbench.reporting.figures.tradeoff_figure import tradeoff_figure
from fairbench.reporting.sections.proxy_grids import MEANINGS
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.names import PROXY_ASSUMPTIONS, listed

# Each panel's title, and where its bars start.
_PANELS = {"reveals": ("Reveals (AUC)", 0.5), "changes": ("Changes", 0.0), "gap_share": ("Gap share", 0.0)}
_MOST_SHOWN = 14
_ROW, _HEADER = 0.24, 0.3  # inches


def proxy_tradeoff_figure(table: ResultTable, view: View) -> Page | None:
    """Accuracy against FTA with the proxies moved; None where no column has that."""
    if not any(column.readings("fta_proxy") for column in table.columns):
        return None
    return tradeoff_figure(table, view.model_copy(update={"proxies_moved": True, "corners": False}))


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
    subtitle, height = view.heading(table), _ROW * len(shown)
    if len(table.columns) > 1:
        subtitle = f"{column.label}: {subtitle}"
    page = Page("Proxies (estimated)", subtitle, _HEADER + height + 0.35, notes)
    labels = [f"{drawable(attribute, 12)}: {drawable(name, 22)}" for attribute, name in shown]
    left = room_for(labels)
    width = (WIDTH - left) / len(_PANELS)
    colours = ["#afb8c1" if attribute in failed else DEEP_BLUE for attribute, _ in shown]
    for index, (name, (title, start)) in enumerate(_PANELS.items()):
        axes = page.bars([""] * len(shown) if index else labels, left + index * width, _HEADER, width - 0.3, height)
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
