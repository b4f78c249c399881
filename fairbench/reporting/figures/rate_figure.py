"""A decision's rate along a numeric attribute."""

import io
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fairbench.reporting.figures.drawing import LINE, Page, drawable, styled

_WIDTH, _HEIGHT = 4.6, 1.9  # inches; narrower than the other figures, so that a phone can read it
_MOST_DOTS = 12
_DASHES = ("-", "--", ":", "-.")


def curve_svg(curve: dict[str, Any]) -> bytes:
    """`curve` has the `attribute`, its `kind`, its coded `values`, and the `rates` of each class to draw."""
    rates, values = curve["rates"], np.array(curve["values"])
    legend = LINE * -(-len(rates) // 2) if len(rates) > 1 else 0
    with styled():
        page = Page("", "", _HEIGHT + 0.45 + legend, [], _WIDTH)
        axes = page.axes(0.55, 0, _WIDTH - 0.8, _HEIGHT)
        colours = ["#0b5394"] if len(rates) == 1 else [colormaps["tab10"](index % 10) for index in range(len(rates))]
        lines = [
            axes.plot(values, shares, color=colour, linestyle=_DASHES[index % len(_DASHES)], clip_on=False)[0]
            for index, (shares, colour) in enumerate(zip(rates.values(), colours, strict=True))
        ]
        for line in lines if len(values) <= _MOST_DOTS else ():
            line.set(marker="o", markersize=4)
        if curve["kind"] == "date":
            places = np.unique(np.linspace(0, len(values) - 1, 4).round().astype(int))
            axes.set_xticks(values[places], [curve["labels"][place][:10] for place in places], size=8)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=bool((values % 1 == 0).all())))
        # From zero, so that a small effect looks small.
        top = min(1, 1.15 * max(map(max, rates.values()))) or 1
        axes.set(xlabel=drawable(curve["attribute"], 50), xlim=(values[0], values[-1]), ylim=(0, top))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="y", color="#d8dee4", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
        if legend:
            names, place = [drawable(name, 24) for name in rates], page.point(_WIDTH / 2, _HEIGHT + 0.42)
            page.figure.legend(lines, names, loc="upper center", bbox_to_anchor=place, ncols=2)
        stream = io.BytesIO()
        page.figure.savefig(stream, format="svg", metadata={"Date": None})
    return stream.getvalue()
