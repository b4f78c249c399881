"""A decision's rate along a numeric attribute."""

import math
from itertools import cycle

from matplotlib import color_sequences

from fairbench.reporting.figures.drawing import (
    DASHES,
    DEEP_BLUE,
    LINE,
    Page,
    drawable,
    percent_tick,
    round_ticks,
)
from fairbench.reporting.sections.score_grids import evenly
from fairbench.results.records import Fields

_WIDTH, _HEIGHT = 4.6, 1.9  # inches; narrower than the other figures, so that a phone can read it
_MOST_DOTS = 12


def rate_figure(curve: Fields) -> Page:
    """`curve` has the `attribute`, its `kind`, its coded `values`, and the `rates` of each class to draw."""
    rates, values = curve["rates"], curve["values"]
    legend = LINE * math.ceil(len(rates) / 2) if len(rates) > 1 else 0
    page = Page("", "", _HEIGHT + 0.45 + legend, width=_WIDTH)
    axes = page.plot(0.55, 0, _WIDTH - 0.8, _HEIGHT)
    colours = color_sequences["tab10"] if legend else [DEEP_BLUE]
    dot = "o" if len(values) <= _MOST_DOTS else ""
    for name, colour, dashes in zip(rates, cycle(colours), cycle(DASHES)):
        axes.plot(values, rates[name], dashes + dot, color=colour, ms=4, clip_on=False, label=drawable(name, 24))
    if curve["kind"] == "date":
        dates = {values[place]: curve["labels"][place][:10] for place in evenly(len(values), 4)}
        axes.set_xticks(list(dates), dates.values(), size=8)
    else:
        axes.xaxis.set_major_locator(round_ticks(7, integer=all(value % 1 == 0 for value in values)))
    # From zero, so that a small effect looks small.
    top = min(1, 1.15 * max(map(max, rates.values()))) or 1
    axes.set(xlabel=drawable(curve["attribute"], 50), xlim=(values[0], values[-1]), ylim=(0, top))
    axes.yaxis.set(major_formatter=percent_tick, major_locator=round_ticks(5))
    axes.grid(axis="y")
    if legend:
        page.key(_HEIGHT + 0.42, 2, axes.lines)
    return page
