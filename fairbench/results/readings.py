"""One metric of one or several records, with how far it can be trusted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.migrations import named_bounds
from fairbench.results.names import CORNERS, needs_fixed_decisions, split_attribute
from fairbench.results.records import Record
from fairbench.results.statistics import TIE

# For a model that reads no attribute, these are the same on any rows.
_GUARANTEED = ("fta", "tbr", "fbr", "fair_precision")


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


def read(record: Record, name: str) -> Reading | None:
    """A metric of `record`, such as 'spd' or 'spd[sex]', or None where it is undefined."""
    if record.randomised and needs_fixed_decisions(name):
        return None
    metric, attribute = split_attribute(name)
    estimated = metric in PROXY_METRICS or metric in record.audit.estimated
    if attribute is not None:
        return _of_attribute(record, metric, attribute, estimated)
    if metric.startswith(CORNERS):
        value = record.corners.get(metric.removeprefix(CORNERS))
        return None if value is None else Reading(value, value, value, estimated)
    value = record.metrics.get(metric)
    if value is None:
        return None
    low, high = [*_bounds(record, metric, value), None, None][:2]
    return Reading(value, low, high, estimated)


def _of_attribute(record: Record, metric: str, attribute: str, estimated: bool) -> Reading | None:
    members = named_attributes(record, attribute)
    entry = _group_table(record, members)
    if (value := entry.get(metric)) is not None:
        low, high = (entry.get("bounds") or {}).get(metric, (value, value))
        return Reading(value, low, high, estimated)
    return read(record, metric) if len(members) == len(record.sensitive) == 1 else None


def interval(record: Record, name: str) -> tuple[float, float] | None:
    """The metric's 95% interval over rows, where the record has one."""
    metric, attribute = split_attribute(name)
    judged = record.sensitive if attribute is None else named_attributes(record, attribute)
    if metric in _GUARANTEED and judged and set(judged) <= set(unread(record)):
        return None
    intervals = record.intervals if attribute is None else _group_table(record, judged).get("intervals")
    low, high = (intervals or {}).get(metric) or (None, None)
    return None if low is None or high is None else (low, high)


def named_attributes(record: Record, text: str) -> list[str]:
    """The attribute that `text` names, or those of an intersection such as 'sex, race'. Empty if one is not audited."""
    found = match_attributes(text, record.sensitive)
    return found if set(found) <= set(record.sensitive) else []


def match_attributes(text: str, attributes: Sequence[str]) -> list[str]:
    """The names in `text`, each spelt as in `attributes` if it is there. Case, spacing and quotes do not matter."""

    def plain(name: str) -> str:
        return " ".join(name.strip().strip("'\"").casefold().split())

    spellings = {plain(name): name for name in attributes}
    parts = [text] if plain(text) in spellings else [part.strip() for part in re.split("[,×]", text)]
    return [part if part in attributes else spellings.get(plain(part), part) for part in parts]


def _group_table(record: Record, attributes: Sequence[str]) -> dict[str, Any]:
    return next((entry for entry in record.groups if set(entry["attributes"]) == set(attributes)), {})


def unread(record: Record) -> list[str]:
    """The sensitive attributes that the model is known not to read."""
    return record.audit.unread


def _bounds(record: Record, metric: str, value: float) -> list[float | None]:
    bounds = record.audit.bounds
    return bounds[metric] if metric in bounds else named_bounds(vars(record.audit), metric, value)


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
