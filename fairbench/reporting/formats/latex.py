"""LaTeX tables to \\input into a paper. They need the booktabs package."""

import math
import re
import textwrap
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from fairbench.reporting.document import NOTHING, Document, TextCell, TextGrid, as_warnings, detail_with_caveats
from fairbench.reporting.wording import filled, joined
from fairbench.text import printable

_MOST_COLUMNS = 7  # as many as the paper fits across a two-column page
_MOST_STACKED = 8  # the columns of a table of groups are narrower
_MOST_WHOLE = 14  # a table that shrinks to fit is still legible with so many
# A float cannot break across pages, and LaTeX drops what does not fit. These keep each one within a page.
_MOST_LINES, _LINES_A_HEADER, _CHARACTERS_A_LINE = 52, 5, 85
_LONGEST_NAME, _CHARACTERS_A_NAME_LINE = 45, 28  # a longer name of a row wraps
_MOST_WAITING = 15  # floats; LaTeX stops with an error when too many wait for a page
_SENTENCE_END, _FLAG = re.compile(r"(?<=[.?])\s+"), re.compile(r"(?:^|[ (])--[a-z]")
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"$\sim$", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "×": r"$\times$"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "−": "$-$"}
)


def escaped(text: str) -> str:
    # A dagger stays on the line of the note that it opens.
    return printable(text).translate(_ESCAPES).replace("--", "-{}-").replace("dagger$ ", "dagger$~")


def to_latex(document: Document) -> str:
    floats: list[str] = []
    for section in document.sections:
        findings = section.findings if document.opens_with_findings else []
        notes = [*findings, *as_warnings(section.warnings), *document.view.notes]
        for grid in section.grids:
            floats += _floats(grid, joined(document.view.title, section.heading, grid.title, by=": "), notes)
            notes = []  # they go under the first grid alone
    parts = [r"% Needs \usepackage{booktabs}. With graphicx a wide table fits, and with colortbl a heat map is shaded."]
    for count, table in enumerate(floats, 1):
        parts.append(table if count % _MOST_WAITING else f"{table}\n\n\\clearpage")
    if not document.sections:
        parts.append(NOTHING)
    if document.verdicts:
        items = [
            r"\item "
            + escaped(f"{item.outcome.capitalize()}: {item.name}, in {item.scope}: {detail_with_caveats(item)}")
            for item in document.checks
        ]
        parts.append("\n".join([document.tally, r"\begin{itemize}", *items, r"\end{itemize}"]))
    return "\n\n".join(parts) + "\n"


def _cell(cell: TextCell) -> str:
    text = rf"\textbf{{{escaped(cell.text)}}}" if cell.best else escaped(cell.text)
    if cell.shade:
        text = rf"\cellcolor[gray]{{{1 - 0.4 * cell.shade:.2f}}}{text}"
    return text + (rf"\rlap{{\textsuperscript{{{escaped(cell.mark)}}}}}" if cell.mark else "")


def _tabular(grid: TextGrid) -> str:
    header = [_stacked(text) if grid.stacked and " " in text else escaped(text) for text in grid.header]
    top, *lines = (" & ".join(row) + r" \\" for row in (header, *(map(_cell, row) for row in grid.rows)))
    names = r"p{0.35\linewidth}" if _wraps(grid) else "l"
    start = rf"\begin{{tabular}}{{{names}{'r' * (len(grid.header) - 1)}}}"
    text = "\n".join([start, r"\toprule", top, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}"])
    if any(cell.shade for cell in grid.cells):
        text = r"\providecommand{\cellcolor}[2][]{}" + text
    if grid.whole:
        # Without graphicx it still compiles, at its full width.
        shrink = r"\providecommand{\resizebox}[3]{#3}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
        text = f"{shrink}{{%\n{text}}}"
    return text + r"\par\smallskip"


def _stacked(text: str) -> str:
    return r"\shortstack[r]{" + r"\\".join(map(escaped, text.split(" ", 1))) + "}"


def _wraps(grid: TextGrid) -> bool:
    longest = _CHARACTERS_A_NAME_LINE if grid.stacked else _LONGEST_NAME
    return any(len(row[0].text) > longest for row in grid.rows)


def _floats(grid: TextGrid, caption: str, more_notes: list[str]) -> Iterator[str]:
    """The grid in as many floats as it takes for each to fit a page, with its notes under the last of its rows.

    A sentence that names a flag is for the paper's author, and becomes a comment. Notes beyond half a page follow the
    float as running text.
    """
    most = _MOST_WHOLE if grid.whole else _MOST_STACKED if grid.stacked else _MOST_COLUMNS
    notes = joined(grid.best_note and f"Bold {grid.best_note}", *grid.repeated, *grid.notes, *more_notes)
    sentences = list(filter(None, _SENTENCE_END.split(notes)))
    printed = (each for each in sentences if not _FLAG.search(each))
    under, *beyond = filled(printed, _CHARACTERS_A_LINE * _MOST_LINES // 2) or [""]
    pages = _pages(grid, most, _MOST_LINES - min(math.ceil(len(under) / _CHARACTERS_A_LINE), _MOST_LINES // 2))
    pages[-1] += [rf"\parbox{{\linewidth}}{{{escaped(under)}}}\par"] if under else []
    pages[-1] += [f"% {printable(each)}" for each in sentences if _FLAG.search(each)]
    after = [rf"{{\footnotesize {escaped(more)}\par}}" for more in beyond]
    for index, page in enumerate(pages):
        start = [r"\begin{table*}[tbp]", r"\centering\scriptsize\setlength{\tabcolsep}{3pt}"]
        title = rf"\caption{{{escaped(caption)}{' (continued)' if index else ''}}}\smallskip"
        yield "\n".join([*start, title, *page, r"\end{table*}", *(after if page is pages[-1] else ())])


def _pages(grid: TextGrid, most: int, room: int) -> list[list[str]]:
    """Tabulars of at most `most` columns, in pages of `room` lines. There is one page even if there are no rows."""
    wraps = _wraps(grid)
    heights = [len(textwrap.wrap(row[0].text, _CHARACTERS_A_NAME_LINE)) or 1 if wraps else 1 for row in grid.rows]
    # So many rows fit, even if they are the tallest.
    count = bisect(list(accumulate(sorted(heights, reverse=True))), room - _LINES_A_HEADER) or 1
    tabulars = [
        _tabular(replace(block, body=block.rows[start : start + count]))
        for block in grid.blocks(most)
        for start in range(0, len(heights), count)
    ]
    together = room // (_LINES_A_HEADER + sum(heights)) or 1
    return [tabulars[start : start + together] for start in range(0, len(tabulars) or 1, together)]
