"""One metric of one or several records, with how far it can be trusted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.migrations import named_bounds
from fairbench.results.names import CORNERS, metric_of, needs_fixed_decisions, split_attribute
from fairbench.results.records import Fields, Record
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


def read(record: Record, name: str) -> Reading | None:
    """A metric of `record`, such as 'spd' or 'spd[sex]', or None where it is undefined."""
    if record.randomised and needs_fixed_decisions(name):
        return None
    metric, attribute = split_attribute(name)
    value, bounds = record.metrics.get(metric), record.audit.bounds
    if metric.startswith(CORNERS):
        value = record.corners.get(metric.removeprefix(CORNERS))
    elif attribute is not None:
        table = _group_table(record, name)
        if table.get(metric) is not None:
            value = table[metric]
            bounds = {metric: [value, value]} | (table.get("bounds") or {})
        elif len(record.sensitive) > 1 or lacking([name], record.sensitive):
            return None  # only a lone attribute's figure is also the headline
    if value is None:
        return None
    low, high, *_ = *bounds.get(metric, named_bounds(vars(record.audit), metric, value)), None, None
    return Reading(value, low, high, metric in PROXY_METRICS or metric in record.audit.estimated)


def interval(record: Record, name: str) -> tuple[float, float] | None:
    """The metric's 95% interval over rows, where the record has one."""
    metric, attribute = split_attribute(name)
    judged = named_attributes(name, record.sensitive)
    # For a model that reads no attribute, a figure that does not depend on accuracy is the same on any rows.
    guaranteed = metric_of(name).needs == "counterparts" and metric_of(name).when_fair not in ("+-", "-+")
    if guaranteed and judged and set(judged) <= set(record.audit.unread):
        return None
    intervals = record.intervals if attribute is None else _group_table(record, name).get("intervals")
    low, high = (intervals or {}).get(metric) or (None, None)
    return None if low is None or high is None else (low, high)


def named_attributes(name: str, attributes: Sequence[str]) -> list[str]:
    """What a figure such as 'spd[sex, race]' is of; with no brackets, all `attributes`.

    Each is spelt as in `attributes`, if it is there. Case, spacing and quotes do not matter.
    """

    def plain(spelling: str) -> str:
        return " ".join(spelling.strip().strip("'\"").casefold().split())

    text = split_attribute(name)[1]
    if text is None:
        return list(attributes)
    spellings = {plain(each): each for each in attributes}
    parts = [text] if plain(text) in spellings else [part.strip() for part in re.split("[,×]", text)]
    return [part if part in attributes else spellings.get(plain(part), part) for part in parts]


def lacking(names: Iterable[str], attributes: Sequence[str]) -> list[str]:
    """What the figures `names` have in their brackets that is not among `attributes`."""
    return [each for name in names for each in named_attributes(name, attributes) if each not in attributes]


def _group_table(record: Record, name: str) -> Fields:
    members = set(named_attributes(name, record.sensitive))
    return next((table for table in record.groups if set(table["attributes"]) == members), {})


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
