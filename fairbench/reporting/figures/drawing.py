"""What the figures share: the style, safe text, and the page."""

import io
import math
import textwrap
from collections.abc import Container, Iterable, Sequence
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

# In inches: a page's margin; the room beside, above and below a plot for its labels; and a line of a legend.
_EDGE, _GAP, _ABOVE, _BELOW, _KEY_LINE = 0.1, 0.7, 0.22, 0.45, 0.17
_LETTERS, _LEADING = 118, 0.019  # of text one point in size: the letters in an inch, and the inches of a line
LETTER, _KEY_HANDLE = 0.066, 0.5  # inches across: a letter of a label, and the rest of an entry in a legend
ROW = 0.27  # inches
INK, MUTED = "#1f2328", "#59636e"
DEEP_BLUE = "#0b5394"
_DASHES = ("-", "--", "-.", ":")
_FONT = "DejaVu Sans"
# Without a date, the same records give the same bytes.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

# For a line that figures are read against.
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "linestyle": ":"}


def styled() -> AbstractContextManager[None]:
    """Draw inside this block, so that the user's matplotlibrc cannot turn names into TeX."""
    return context(["default", Path(__file__).with_name("figures.mplstyle")])


@cache
def _glyphs(family: str) -> Container[int]:
    try:
        return FT2Font(findfont(FontProperties(family=[family]))).get_charmap()
    except (OSError, RuntimeError):
        return ()


@cache
def _family_with(character: str) -> str | None:
    """An installed family whose regular face can draw `character`."""
    # matplotlib's own other fonts are for formulas, or hold only placeholder boxes.
    others = {
        font.name
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not font.fname.startswith(get_data_path())
    }
    return next((family for family in (_FONT, *sorted(others)) if ord(character) in _glyphs(family)), None)


def drawable(text: str, most: int = 200) -> str:
    """`text` in characters that some font has, the rest spelt out, and cut to `most` of them."""
    whole = ""
    for character in printable(text):
        family = _FONT if character.isascii() else _family_with(character)
        if family and family not in rcParams["font.family"]:
            rcParams["font.family"] = [*rcParams["font.family"], family]
        whole += character if family else character.encode("unicode_escape").decode()
    if whole.startswith("_"):
        whole = " " + whole  # or a legend would leave it out
    if cell_len(whole) <= most:
        return whole
    # Columns of one method differ at the end of their names, so cut from the middle.
    return set_cell_size(whole, most // 3) + "…" + set_cell_size(whole[::-1], most - most // 3 - 1)[::-1]


def percent_tick(share: float, _: float) -> str:
    return f"{100 * share:g}%"


def line_style(index: int) -> dict[str, Any]:
    """For one of several lines. They differ in their dashes as well as their colour, and so survive grey print."""
    return {"color": f"C{index}", "linestyle": _DASHES[index % len(_DASHES)]}


class Page(Figure):
    """A figure that is filled from the top down: its title, then rows of plots, a key and notes.

    Nothing needs to know beforehand how tall the page will be. Its coordinates are inches from the top left corner,
    `level` falls from 0 with each thing that is added, and what is saved is the part above it. One of matplotlib's
    layout engines could do the same, but would have to draw everything twice.
    """

    def __init__(self, title: str, subtitle: str, width: float = 7) -> None:
        """The usual `width` is that of a printed page's text."""
        super().__init__((1, 1))
        self.width, self.level = width, -_EDGE
        self._write(title, 11, weight="bold")
        self._write(drawable(subtitle), 9, color=MUTED)

    def _write(self, text: str, size: float, **style: Any) -> None:
        lines = textwrap.wrap(text, int(_LETTERS * self.width / size))
        self.text(_EDGE, self.level, "\n".join(lines), va="top", size=size, **style)
        self.level -= _LEADING * size * len(lines)

    def plot(self, height: float, across: int = 1, left: float = _GAP, right: float = 0.2, **settings: Any) -> Axes:
        """Add the next of some plots that stand `across` to a row, between the margins `left` and `right`."""
        place, pitch = len(self.axes) % across, (self.width - left - right + _GAP) / across
        if not place:
            self.level -= _ABOVE + height + _BELOW
        axes = self.add_axes((left + place * pitch, self.level + _BELOW, pitch - _GAP, height))
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.set(**settings)
        return axes

    def rows(self, labels: Sequence[str], height: float = ROW, **settings: Any) -> Axes:
        """Add a plot with a row of that `height` for each label, from the top down."""
        names = [drawable(label, 40) for label in labels]
        left = 0.3 + 0.072 * max(map(cell_len, names))
        axes = self.plot(height * len(names), left=left, ylim=(len(names) - 0.5, -0.5), **settings)
        axes.set_yticks(range(len(names)), names)
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)
        return axes

    def finished(self, notes: Iterable[str] = ()) -> Self:
        """Add a legend that has each label in the plots once, and the `notes`."""
        drawn = {
            label: each for axes in self.axes for each, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if drawn:
            columns = int(self.width / (_KEY_HANDLE + LETTER * max(map(cell_len, drawn))))
            self.legend(
                drawn.values(), drawn, loc="upper center", bbox_to_anchor=(self.width / 2, self.level), ncols=columns
            )
            self.level -= _KEY_LINE * (math.ceil(len(drawn) / columns) + 1)
        self._write(drawable(" ".join(notes), 1600), 7.5, color=MUTED)
        return self

    @property
    def extent(self) -> Bbox:
        return Bbox([[0, self.level - _EDGE], [self.width, 0]])

    def saved(self, format: str) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format=format, bbox_inches=self.extent, metadata=_UNDATED.get(format))
        return stream.getvalue()
