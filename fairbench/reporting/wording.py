"""Figures in words and cells, hedged as far as they are uncertain; and the sentences that several sections share."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from fairbench.notes import Concern, Note
from fairbench.results.comparison import DIGITS
from fairbench.results.names import either, listed
from fairbench.results.readings import Reading

UNDEFINED = "n/a"
_NOTABLE = 0.01
_MARKS = {"exact": "", "lower bound": "≥", "upper bound": "≤", "estimate": "~"}
_HEDGES = {"exact": "", "lower bound": "at least ", "upper bound": "at most ", "estimate": "about "}


def joined(*parts: str | None, by: str = " ") -> str:
    """The parts that are not empty."""
    return by.join(filter(None, parts))


def filled(pieces: Iterable[str], width: int, indent: str = "", by: str = " ") -> list[str]:
    """As many `pieces` a line as fit, in screen cells, where a Chinese character takes two. No piece is broken."""
    lines: list[str] = []
    for piece in pieces:
        if lines and cell_len(lines[-1] + by + piece) <= width:
            lines[-1] += by + piece
        else:
            lines.append(indent + piece if lines else piece)
    return lines


def subject(names: Sequence[object], singular: str, plural: str) -> str:
    """Such as 'BL is', or 'BL and SF are'."""
    return f"{listed(names)} {singular if len(names) == 1 else plural}"


def number(value: float | None, sign: str = "") -> str:
    # "z" keeps a tiny negative number from printing as -0.000.
    return UNDEFINED if value is None else f"{value:{sign}z.{DIGITS}f}"


def marked(reading: Reading | None) -> str:
    """The value, after a mark if it is not exact."""
    return _MARKS[reading.kind] + number(reading.value) if reading else UNDEFINED


def span(ends: Sequence[float] | None, sign: str = "") -> str:
    """Such as '0.100 to 0.250', or nothing."""
    return " to ".join(number(end, sign) for end in ends or ())


def probability(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else number(value)


def percent(share: float, few: str = "under 0.1%", nearly_all: str = "over 99.9%") -> str:
    # Rounding must not turn a few biased rows into none, or nearly all into all.
    if 0 < share < 0.0005:
        return few
    return nearly_all if 0.9995 <= share < 1 else f"{share:.1%}"


def outward_span(ends: Sequence[float], between: str = "–") -> str:
    """To two decimals, rounded outwards, so that an interval which crosses a limit is seen to.

    >>> outward_span([0.797, 0.9])
    '0.79–0.90'
    """
    if not ends:
        return ""
    return f"{math.floor(ends[0] * 100 + 1e-6) / 100:.2f}{between}{math.ceil(ends[1] * 100 - 1e-6) / 100:.2f}"


def hedged(reading: Reading) -> str:
    """Such as 'at least 25.0%'."""
    return _HEDGES[reading.kind] + percent(reading.value)


def hedged_rest(reading: Reading) -> str:
    """One minus the reading, where a lower bound turns into an upper one."""
    kind = {"lower bound": "upper bound", "upper bound": "lower bound"}.get(reading.kind, reading.kind)
    return _HEDGES[kind] + percent(1 - reading.value)


def finding(code: str, text: str, concern: Concern = Concern.NONE, detail: str = "") -> Note:
    """A *finding* is a note whose `text` stands alone, with the `detail` of how many and how sure.

    A report leads with the finding of most `concern`, and knows from the codes what to suggest running next.
    """
    return Note(code, text, concern=concern, detail=detail)


def in_full(findings: Iterable[Note]) -> list[str]:
    return [joined(each, each.detail) for each in findings]


def worst_first(findings: Iterable[Note]) -> list[Note]:
    return sorted(findings, key=lambda each: -each.concern)


def concern_for(changed: float) -> Concern:
    """For the share of decisions that an attribute `changed`. A few must not lead ahead of a gap between groups."""
    return Concern.HARM if changed >= _NOTABLE else Concern.DOUBT


def collapse_finding(where: str = "") -> Note:
    text = f"Nearly everyone gets the same decision{where}, so the fairness figures mean little."
    return finding("collapsed", text, Concern.INVALID)


def guaranteed(ignored: list[str], attributes: list[str]) -> str:
    """What it means for FTA that the model does not read the `ignored` ones among `attributes`."""
    effect = f"changing {'that' if len(ignored) == 1 else 'them'} alone cannot change a decision"
    if set(ignored) >= set(attributes):
        effect += ": an FTA of 1 is guaranteed"
    return (
        f"The model does not read {either(ignored)}, so {effect}. "
        "That is no sign of fairness: other columns can stand in for what it does not read."
    )
