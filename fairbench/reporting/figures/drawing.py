"""What the figures share: the style, safe text, and the page."""

import io
import math
import re
import textwrap
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, Self

from matplotlib import get_data_path, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.style import context
from matplotlib.transforms import Bbox
from rich.cells import cell_len, set_cell_size

from fairbench.text import printable

WIDTH = 7.0  # inches, a printed page's text
# In inches: a page's margin; the room beside, above and below a plot for its labels; and a line of a legend.
_EDGE, _GAP, _ABOVE, _BELOW, _KEY_LINE = 0.1, 0.7, 0.22, 0.45, 0.17
_LETTERS, _LEADING = 118, 0.019  # of text one point in size: the letters in an inch, and the inches of a line
INK, MUTED = "#1f2328", "#59636e"
COLOURS = ("#0072b2", "#d55e00", "#00805e", "#a0458f", "#8a6d00", "#3b3fb6", "#b3261e")
DEEP_BLUE = "#0b5394"
_DASHES = ("-", "--", "-.", ":")
_FONT = "DejaVu Sans"
# Without a date, the same records give the same bytes.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Style = dict[str, Any]  # matplotlib's keywords for a line
GUIDE: Style = {"color": MUTED, "linewidth": 0.8, "linestyle": ":"}  # for a line that figures are read against
_STYLE = {
    "font.family": [_FONT],
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "grid.color": "#d8dee4",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.hashsalt": "fairbench",  # the same records give the same bytes
}


def styled() -> AbstractContextManager[None]:
    """Draw inside this block, so that the user's matplotlibrc cannot turn names into TeX."""
    return context(["default", _STYLE])


@cache
def _glyphs(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()


@cache
def _family_with(character: str) -> str | None:
    """An installed family whose regular face can draw `character`."""
    # matplotlib's own other fonts are for formulas, or hold only placeholder boxes.
    own = Path(get_data_path())
    others = {
        font.name
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not Path(font.fname).is_relative_to(own)
    }
    for family in (_FONT, *sorted(others)):
        if ord(character) in _glyphs(findfont(FontProperties(family=[family]))):
            return family
    return None


def drawable(text: str, most: int = 200) -> str:
    """`text` in characters that some font has, the rest spelt out, and cut to `most` of them."""
    pieces = []
    for character in printable(text):
        family = _FONT if character.isascii() else _family_with(character)
        if family and family not in rcParams["font.family"]:
            rcParams["font.family"] = [*rcParams["font.family"], family]
        pieces.append(character if family else character.encode("unicode_escape").decode())
    whole = re.sub("^_", " _", "".join(pieces))  # a legend leaves out a label that starts with an underscore
    if cell_len(whole) <= most:
        return whole
    # Columns of one method differ at the end of their names, so cut from the middle.
    return set_cell_size(whole, most // 3) + "…" + set_cell_size(whole[::-1], most - most // 3 - 1)[::-1]


def percent_tick(share: float, _: float) -> str:
    return f"{100 * share:g}%"


def line_style(index: int) -> Style:
    """For one of several lines. They differ in their dashes as well as their colour, and so survive grey print."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


class Page(Figure):
    """A figure that is filled from the top down: its title, then rows of plots, a key and notes.

    Nothing needs to know beforehand how tall the page will be. Its coordinates are inches from the top left corner,
    `level` falls from 0 with each thing that is added, and what is saved is the part above it. One of matplotlib's
    layout engines could do the same, but would have to draw everything twice.
    """

    def __init__(self, title: str, subtitle: str, width: float = WIDTH) -> None:
        super().__init__((1, 1))
        self.width, self.level = width, -_EDGE
        self._write(title, 11, weight="bold")
        self._write(drawable(subtitle), 9, color=MUTED)

    def _write(self, text: str, size: float, **style: Any) -> None:
        lines = textwrap.wrap(text, int(_LETTERS * self.width / size))
        self.text(_EDGE, self.level, "\n".join(lines), va="top", size=size, **style)
        self.level -= _LEADING * size * len(lines)

    def plot(self, height: float, across: int = 1, left: float = _GAP, right: float = 0.2) -> Axes:
        """Add the next of some plots that stand `across` to a row, between the margins `left` and `right`."""
        place, pitch = len(self.axes) % across, (self.width - left - right + _GAP) / across
        if not place:
            self.level -= _ABOVE + height + _BELOW
        axes = self.add_axes((left + place * pitch, self.level + _BELOW, pitch - _GAP, height))
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        return axes

    def finished(self, notes: Iterable[str] = (), key_columns: int = 0) -> Self:
        """Add the `notes`. With `key_columns`, a legend comes first, which has each label in the plots once."""
        drawn = {
            label: each for axes in self.axes for each, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if key_columns and drawn:
            middle = self.width / 2, self.level
            self.legend(drawn.values(), drawn, loc="upper center", bbox_to_anchor=middle, ncols=key_columns)
            self.level -= _KEY_LINE * (math.ceil(len(drawn) / key_columns) + 1)
        self._write(drawable(" ".join(notes), 800), 7.5, color=MUTED)
        return self

    @property
    def extent(self) -> Bbox:
        return Bbox([[0, self.level - _EDGE], [self.width, 0]])

    def saved(self, format: str) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format=format, dpi=200, bbox_inches=self.extent, metadata=_UNDATED.get(format))
        return stream.getvalue()
