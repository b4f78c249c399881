"""What the figures share: the style, safe text, and placing things by the inch."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import get_data_path, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.style import context
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, set_cell_size

from fairbench.text import printable

WIDTH = 7.0  # inches, a printed page's text
LINE = 0.17  # inches
INK, MUTED = "#1f2328", "#59636e"
COLOURS = ("#0072b2", "#d55e00", "#00805e", "#a0458f", "#8a6d00", "#3b3fb6", "#b3261e")
DEEP_BLUE = "#0b5394"
DASHES = ("-", "--", ":", "-.")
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
    whole = "".join(pieces)
    if cell_len(whole) <= most:
        return whole
    # Columns of one method differ at the end of their names, so cut from the middle.
    return set_cell_size(whole, most // 3) + "…" + set_cell_size(whole[::-1], most - most // 3 - 1)[::-1]


def round_ticks(most: int, integer: bool = False) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer)


def percent_tick(share: float, _: float) -> str:
    return f"{100 * share:g}%"


class Page(Figure):
    """A figure with a title above its body and notes below it. Positions are inches from the body's top left."""

    def __init__(self, title: str, subtitle: str, body: float, notes: Iterable[str] = (), width: float = WIDTH) -> None:
        heading = textwrap.wrap(drawable(subtitle), 90)
        footer = textwrap.wrap(drawable(" ".join(notes), 800), 115)
        self.width, self.top = width, (0.42 if title else 0.1) + LINE * len(heading)
        self.height = self.top + body + 0.14 * len(footer) + 0.12
        super().__init__((width, self.height))
        self.write(0.1, 0.1 - self.top, title, va="top", size=11, weight="bold")
        self.write(0.1, 0.34 - self.top, "\n".join(heading), va="top", color=MUTED)
        self.write(0.1, body + 0.03, "\n".join(footer), va="top", size=7.5, color=MUTED)

    def point(self, left: float, top: float) -> tuple[float, float]:
        return left / self.width, 1 - (self.top + top) / self.height

    def write(self, left: float, top: float, text: str, **style: Any) -> None:
        self.text(*self.point(left, top), text, **style)

    def plot(self, left: float, top: float, width: float, height: float) -> Axes:
        return self.add_axes((*self.point(left, top + height), width / self.width, height / self.height))

    def panel(self, index: int, across: int, pitch: float, top: float, height: float) -> Axes:
        """One of the plots that stand `across` to a row, in rows `pitch` apart."""
        row, place = divmod(index, across)
        width = self.width / across
        return self.plot(place * width + 0.7, row * pitch + top, width - 0.85, height)

    def key(self, top: float, columns: int, lines: Sequence[Artist]) -> None:
        """The legend of `lines`, by their labels, in the middle of the page."""
        labels = [str(line.get_label()) for line in lines]  # given apart, or one that starts with _ would be left out
        place = self.point(self.width / 2, top)
        self.legend(lines, labels, loc="upper center", bbox_to_anchor=place, ncols=columns)

    def saved(self, format: str) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format=format, dpi=200, metadata=_UNDATED.get(format))
        return stream.getvalue()
