"""What the figures share: the style, safe text, and placing things by the inch."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from rich.cells import cell_len, set_cell_size

from fairbench.text import printable

WIDTH = 7.0  # inches, a printed page's text
LINE = 0.17  # inches
INK, MUTED = "#1f2328", "#59636e"
COLOURS = ("#0072b2", "#d55e00", "#00805e", "#a0458f", "#8a6d00", "#3b3fb6", "#b3261e")
_FONT = "DejaVu Sans"


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this block, so that the user's matplotlibrc cannot turn names into TeX."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.family": [_FONT],
                "font.size": 9,
                "text.parse_math": False,
                "text.color": INK,
                "axes.edgecolor": MUTED,
                "axes.linewidth": 0.6,
                "axes.formatter.useoffset": False,
                "legend.frameon": False,
                "legend.fontsize": 8,
                "pdf.fonttype": 42,  # publishers refuse Type 3
                "svg.hashsalt": "fairbench",  # the same records give the same bytes
            }
        )
        yield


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
    own = Path(matplotlib.get_data_path())
    others = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not Path(font.fname).is_relative_to(own)
    }
    for family in (_FONT, *sorted(others)):
        if ord(character) in _glyphs(font_manager.findfont(font_manager.FontProperties(family=[family]))):
            return family
    return None


def drawable(text: str, most: int = 200) -> str:
    """`text` in characters that some font has, the rest spelt out, and cut to `most` of them."""
    pieces = []
    for character in printable(text):
        family = _FONT if character.isascii() else _family_with(character)
        if family and family not in matplotlib.rcParams["font.family"]:
            matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], family]
        pieces.append(character if family else character.encode("unicode_escape").decode())
    whole = "".join(pieces)
    if cell_len(whole) <= most:
        return whole
    # Columns of one method differ at the end of their names, so cut from the middle.
    return set_cell_size(whole, most // 3) + "…" + set_cell_size(whole[::-1], most - most // 3 - 1)[::-1]


class Page:
    """A figure with a title above its body and notes below it. Positions are inches from the body's top left."""

    def __init__(self, title: str, subtitle: str, body: float, notes: list[str], width: float = WIDTH) -> None:
        heading = textwrap.wrap(drawable(subtitle), 90)
        footer = textwrap.wrap(drawable(" ".join(notes), 800), 115)
        self.width, self.top = width, (0.42 if title else 0.1) + LINE * len(heading)
        self.height = self.top + body + 0.14 * len(footer) + 0.12
        self.figure = Figure(figsize=(width, self.height))
        self.figure.text(*self.point(0.1, 0.1 - self.top), title, va="top", size=11, weight="bold")
        self.figure.text(*self.point(0.1, 0.34 - self.top), "\n".join(heading), va="top", color=MUTED)
        self.figure.text(*self.point(0.1, body + 0.03), "\n".join(footer), va="top", size=7.5, color=MUTED)

    def point(self, left: float, top: float) -> tuple[float, float]:
        return left / self.width, 1 - (self.top + top) / self.height

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        return self.figure.add_axes((*self.point(left, top + height), width / self.width, height / self.height))
