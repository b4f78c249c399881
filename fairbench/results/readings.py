"""One metric of one or several records, with how far it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from fairbench.results.names import CORNERS
from fairbench.results.records import Record
from fairbench.results.statistics import TIE


@dataclass(frozen=True)
class Reading:
    """A value and the range that the true one lies in. None is an unknown side."""

    value: float
    low: float | None
    high: float | None
    estimated: bool = False

    def side(self, sign: float) -> float | None:
        """The highest possible value for a positive sign, else the lowest."""
        return self.high if sign > 0 else self.low

    @property
    def kind(self) -> str:
        """'exact', 'lower bound', 'upper bound' or 'estimate'."""
        at_low, at_high = (side is not None and abs(side - self.value) <= TIE for side in (self.low, self.high))
        if self.estimated or not (at_low or at_high):
            return "estimate"
        return "exact" if at_low and at_high else "lower bound" if at_low else "upper bound"


def read(record: Record, metric: str) -> Reading | None:
    """`metric` in `record`, or None where it is undefined."""
    if metric.startswith(CORNERS):
        value = record["corners"].get(metric.removeprefix(CORNERS))
        return None if value is None else Reading(value, value, value, metric in record["audit"]["estimated"])
    value = record["metrics"].get(metric)
    if value is None:
        return None
    low, high = [*_bounds(record, metric, value), None, None][:2]
    return Reading(value, low, high, metric in record["audit"]["estimated"])


def _bounds(record: Record, metric: str, value: float) -> list[float | None]:
    audit = record["audit"]
    if metric in audit["bounds"]:
        return audit["bounds"][metric]
    # A record may give only the audit's four named bounds; an inexact FTA must still not pass for exact.
    if metric in ("fta", "tfr") and audit["kind"] == "sampled":
        return [None, value]
    if metric in ("fta", "tfr") and audit["kind"] == "bounded":
        return [value if audit[name] is None else audit[name] for name in (f"{metric}_lower", f"{metric}_upper")]
    return [value, value]


def average(readings: Sequence[Reading]) -> Reading:
    """The mean reading. A side that is unknown in one is unknown in the mean."""

    def mean(sides: list[float | None]) -> float | None:
        known = [side for side in sides if side is not None]
        return fmean(known) if len(known) == len(sides) else None

    return Reading(
        fmean(reading.value for reading in readings),
        mean([reading.low for reading in readings]),
        mean([reading.high for reading in readings]),
        any(reading.estimated for reading in readings),
    )
