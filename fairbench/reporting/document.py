"""A report as plain text in rows and paragraphs. Each format only escapes it and lays it out.

Every report is one `Document`: a comparison, a ranking, an audit, a repair or a diagnosis. It has sections, and a
section has findings, grids and warnings.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from fairbench.notes import Note
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.names import counted
from fairbench.results.ranking import Board
from fairbench.results.records import Fields
from fairbench.results.verdicts import Verdict

_MOST_REPEATS = 3
NOTHING = "There are no results to report."


@dataclass(frozen=True)
class TextCell:
    text: str
    best: bool = False
    alert: bool = False
    share: float | None = None  # drawn as a bar, where the format can
    shade: float = 0  # from 0 to 1, in a heat map, where the format can
    mark: str = ""  # follows the text, and keeps digits in line where the format can


Row = Sequence[str | TextCell]  # a cell with nothing special about it is just its text


@dataclass
class TextGrid:
    """Rows of cells, of which the first names the row; or, without `columns`, a list of `lines`.

    A section gives `columns` and `body`, and a format reads `header` and `rows`. In between, a short row is filled
    with blanks, and a column is left out if its name is None or it holds only empty strings.
    """

    title: str
    columns: Sequence[str | None] = ()
    body: Sequence[Row] = ()
    notes: list[str] = field(default_factory=list)
    best: str = "the best mean"  # what the format's own mark for the best value means
    stacked: bool = False  # one word a line in the header, where room is short
    brief: Sequence[int] = ()  # the rows that a terminal shows, if not all
    brief_note: str = ""  # which those are
    detailed: bool = False  # too much for a terminal, which leaves it out
    whole: bool = False  # on paper it shrinks to fit, where another is split
    repeated: list[str] = field(default_factory=list)  # notes that only a table which stands alone needs
    lines: Sequence[str] = ()  # one for each of some people
    curve: Fields | None = None  # drawn in place of the rows, where the format can
    plotted: Fields | None = None  # the record's table, to draw above the rows where the format can

    def __post_init__(self) -> None:
        self.notes = list(filter(None, self.notes))
        shown = {
            place: name
            for place, name in enumerate(self.columns)
            if name is not None and any(row[place:] and row[place] for row in self.body)
        }
        self.header = list(shown.values())
        filled = ([row[place] if place < len(row) else "" for place in shown] for row in self.body)
        self.rows = [[TextCell(cell) if isinstance(cell, str) else cell for cell in row] for row in filled]
        self.cells = [cell for row in self.rows for cell in row[1:]]  # all but the rows' names
        has_best = any(cell.best for cell in self.cells)
        self.best_note = f"marks {self.best}, which alone is no evidence." if has_best else ""

    def blocks(self, most: int) -> Iterator["TextGrid"]:
        """The same grid in even parts of at most `most` columns, each with the rows' names."""
        count = max(len(self.header) - 1, 1)
        size = math.ceil(count / math.ceil(count / most))
        for start in range(1, count + 1, size):
            part = slice(start, start + size)
            body = [row[:1] + row[part] for row in self.rows]
            yield replace(self, columns=self.header[:1] + self.header[part], body=body)


@dataclass
class ReportSection:
    heading: str
    findings: list[str]  # the first is the one to read if only one is
    grids: list[TextGrid]
    warnings: Sequence[str]
    table: ResultTable | Board | None = None  # what its figures are drawn from; a diagnosis has none

    def omit_unread(self) -> None:
        """Leave out the warnings of attributes that the model does not read, where the findings name those."""
        self.warnings = [each for each in self.warnings if not (isinstance(each, Note) and each.code == "not_taken")]


@dataclass(frozen=True)
class Document:
    view: View
    sections: list[ReportSection]
    verdicts: Sequence[Verdict] = ()
    audit: bool = False  # whether it is about one model
    # What someone needs who reads only the top of one model's report:
    overview: Sequence[Note] = ()  # the findings, the worst first
    cautions: Sequence[str] = ()  # the warnings that bear on them
    steps: Sequence[tuple[str, str]] = ()  # what to do next, each with the lines of its command if it has one
    facts: dict[str, str] = field(default_factory=dict)  # what was audited
    leading: int = 0  # in HTML, so many grids and then the figures come before the checks
    limit: int = 0  # HTML folds a list of people away after so many

    @property
    def opens_with_findings(self) -> bool:
        """A comparison of methods opens with its table."""
        return self.audit or any(isinstance(section.table, Board) for section in self.sections)

    @property
    def ending(self) -> list[str]:
        """The paragraphs after the last section."""
        return list(self.view.notes) if self.sections else [NOTHING, *self.view.notes]

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]

    @property
    def tally(self) -> str:
        """How the checks went, in a sentence or two; nothing if there are none."""
        total, doubtful = len(self.verdicts), sum(verdict.inconclusive for verdict in self.failures)
        failed = len(self.failures) - doubtful
        subject = "The check" if total == 1 else f"{{}} of {total} checks"
        sentences = [f"{subject.format(failed)} failed."] if failed else []
        if doubtful:
            sentences.append(f"{subject.format(doubtful)} {'is' if doubtful == 1 else 'are'} inconclusive.")
        if sentences or not total:
            return " ".join(sentences)
        text = "The check passed." if total == 1 else f"All {total} checks passed."
        caveats = {caveat for verdict in self.verdicts for caveat in verdict.caveats}
        warnings = "warning" if len(caveats) == 1 else counted(len(caveats), "warning")
        return f"{text} Read the {warnings} beside PASS." if caveats else text

    @property
    def checks(self) -> list[Verdict]:
        """The verdicts, failures first. Among a table's many passes, a warning is written once and then referred to."""
        shown: list[Verdict] = []
        for verdict in sorted(self.verdicts, key=lambda verdict: verdict.passed):
            earlier = [each for each in shown if each.scope == verdict.scope and each.passed == verdict.passed]
            seen = {caveat for each in earlier for caveat in each.caveats} if len(earlier) >= _MOST_REPEATS else ()
            caveats = [caveat for caveat in verdict.caveats if caveat not in seen]
            if repeated := len(verdict.caveats) - len(caveats):
                caveats.append(f"Also limited by {counted(repeated, 'warning')} above.")
            shown.append(replace(verdict, caveats=tuple(caveats)))
        return shown


def as_warnings(notes: Iterable[str]) -> list[str]:
    return [f"Warning: {note}" for note in notes]


def detail_with_caveats(verdict: Verdict) -> str:
    """For a format that has one line a verdict."""
    return " ".join([f"{verdict.detail}.", *as_warnings(verdict.caveats)]) if verdict.caveats else verdict.detail
