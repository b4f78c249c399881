"""Figures in sentences, hedged as far as they are uncertain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairbench.notes import Concern
from fairbench.results.readings import Reading

_NOTABLE = 0.01
_HEDGES = {"exact": "", "lower bound": "at least ", "upper bound": "at most ", "estimate": "about "}


@dataclass(frozen=True)
class Finding:
    """A sentence that stands alone, the `detail` of how many and how sure, and what to run next."""

    text: str
    concern: Concern = Concern.NONE
    detail: str = ""
    steps: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.text} {self.detail}".strip()


def concern_for(changed: float) -> Concern:
    """For the share of decisions that an attribute `changed`. A few must not lead ahead of a gap between groups."""
    return Concern.HARM if changed >= _NOTABLE else Concern.DOUBT


def percent(share: float) -> str:
    # Rounding must not turn a few biased rows into none, or nearly all into all.
    if 0 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def interval_ends(ends: Sequence[float]) -> tuple[str, str]:
    """To two decimals, rounded outwards, so that an interval which crosses a limit is seen to.

    >>> interval_ends([0.797, 0.9])
    ('0.79', '0.90')
    """
    return f"{math.floor(ends[0] * 100 + 1e-6) / 100:.2f}", f"{math.ceil(ends[1] * 100 - 1e-6) / 100:.2f}"


def hedged(reading: Reading) -> str:
    """Such as 'at least 25.0%'."""
    return _HEDGES[reading.kind] + percent(reading.value)


def hedged_rest(reading: Reading) -> str:
    """One minus the reading, where a lower bound turns into an upper one."""
    kind = {"lower bound": "upper bound", "upper bound": "lower bound"}.get(reading.kind, reading.kind)
    return _HEDGES[kind] + percent(1 - reading.value)
