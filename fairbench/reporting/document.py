"""A report as plain text in rows and paragraphs. Each format only escapes it and lays it out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from fairbench.results.comparison import DIGITS, ResultTable, Summary
from fairbench.results.names import counted
from fairbench.results.ranking import Board
from fairbench.results.readings import Reading
from fairbench.results.verdicts import FAIL, Verdict

if TYPE_CHECKING:
    from fairbench.reporting.sections.overview import Overview

_MARKS = {"exact": "", "lower bound": "≥", "upper bound": "≤", "estimate": "~"}
BOUND_NOTES = {
    "≥": "≥ marks a lower bound.",
    "≤": "≤ marks an upper bound.",
    "~": "~ marks a figure that is not exact.",
}
_MOST_REPEATS = 3
UNDEFINED = "n/a"
NOTHING = "There are no results to report."


@dataclass(frozen=True)
class TextCell:
    text: str
    best: bool = False
    alert: bool = False
    share: float | None = None  # drawn as a bar, where the format can
    mark: str = ""  # follows the text, and keeps digits in line where the format can


@dataclass(frozen=True)
class TextGrid:
    """Rows of cells. The first cell of each names the row."""

    title: str
    header: list[str]
    rows: list[list[TextCell]]
    notes: list[str] = field(default_factory=list)
    best_note: str = ""  # what the format's own mark for the best value means
    stacked: bool = False  # one word a line in the header, where room is short
    brief: Sequence[int] = ()  # the rows that a terminal shows, if not all
    brief_note: str = ""  # which those are
    detailed: bool = False  # too much for a terminal, which leaves it out
    whole: bool = False  # on paper it shrinks to fit, where another is split
    repeated: Sequence[str] = ()  # notes that an earlier grid has, for a format whose tables stand alone

    def blocks(self, most: int) -> list["TextGrid"]:
        """The same grid in even parts of at most `most` columns, each with the rows' names."""
        columns = len(self.header) - 1
        size = math.ceil(columns / math.ceil(columns / most))
        return [
            TextGrid(
                self.title,
                [self.header[0], *self.header[start : start + size]],
                [[row[0], *row[start : start + size]] for row in self.rows],
                stacked=self.stacked,
                whole=self.whole,
            )
            for start in range(1, columns + 1, size)
        ]


@dataclass(frozen=True)
class ReportSection:
    heading: str
    table: ResultTable | Board
    findings: list[str]  # the first is the one to read if only one is
    grids: list[TextGrid]
    warnings: list[str]


@dataclass(frozen=True)
class Document:
    title: str | None
    sections: list[ReportSection]
    verdicts: Sequence[Verdict]
    notes: Sequence[str]
    audit: bool  # of one record with its groups, which opens with its findings
    overview: "Overview | None" = None  # of that record


@dataclass(frozen=True)
class Listing:
    """A line for each of some people."""

    title: str
    lines: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Explained:
    """A diagnosis. Each of `curves` is drawn where the format can, and is otherwise its grid in `curve_grids`."""

    heading: str
    findings: list[str]
    grids: list[TextGrid]
    curves: list[dict[str, Any]]
    curve_grids: list[TextGrid]
    listings: list[Listing]
    warnings: list[str]


def number(value: float | None, sign: str = "") -> str:
    # "z" keeps a tiny negative number from printing as -0.000.
    return UNDEFINED if value is None else f"{value:{sign}z.{DIGITS}f}"


def marked(reading: Reading) -> str:
    """The value, after a mark if it is not exact."""
    return _MARKS[reading.kind] + number(reading.value)


def marked_mean(summary: Summary) -> str:
    return marked(summary.mean)


def probability(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else number(value)


def tally(verdicts: Sequence[Verdict]) -> str:
    """How the checks went, in a sentence or two."""
    failed = sum(verdict.outcome == FAIL for verdict in verdicts)
    doubtful = sum(not verdict.passed for verdict in verdicts) - failed
    subject = "The check" if len(verdicts) == 1 else f"{{}} of {len(verdicts)} checks"
    sentences = [f"{subject.format(failed)} failed."] if failed else []
    if doubtful:
        sentences.append(f"{subject.format(doubtful)} {'is' if doubtful == 1 else 'are'} inconclusive.")
    if sentences:
        return " ".join(sentences)
    text = "The check passed." if len(verdicts) == 1 else f"All {len(verdicts)} checks passed."
    caveats = {caveat for verdict in verdicts for caveat in verdict.caveats}
    warnings = "warning" if len(caveats) == 1 else counted(len(caveats), "warning")
    return text + f" Read the {warnings} beside PASS." * bool(caveats)


def detail_with_caveats(verdict: Verdict) -> str:
    """For a format that has one line a verdict."""
    return verdict.detail + "." * bool(verdict.caveats) + "".join(f" Warning: {caveat}" for caveat in verdict.caveats)


def for_reading(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Failures first. Among a table's many passes, a warning is written out once and then referred to."""
    shown: list[Verdict] = []
    for verdict in sorted(verdicts, key=lambda verdict: verdict.passed):
        earlier = [each for each in shown if each.scope == verdict.scope and each.passed == verdict.passed]
        seen = {caveat for each in earlier for caveat in each.caveats} if len(earlier) >= _MOST_REPEATS else set()
        caveats = [caveat for caveat in verdict.caveats if caveat not in seen]
        if repeated := len(verdict.caveats) - len(caveats):
            caveats.append(f"Also limited by {counted(repeated, 'warning')} above.")
        shown.append(replace(verdict, caveats=tuple(caveats)))
    return shown
