"""One metric of one or several records, with how far it can be trusted."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from fairbench.errors import InputError, unknown
from fairbench.results.metrics import ADJUSTED_GAP, PROXY_METRICS
from fairbench.results.migrations import named_bounds
from fairbench.results.names import CORNERS, metric_of, needs_fixed_decisions, split_attribute
from fairbench.results.records import Fields, Record
from fairbench.results.statistics import TIE
from fairbench.spelling import fold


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
        elif named_groups(name, record.sensitive) != {record.sensitive[0]: None} or len(record.sensitive) > 1:
            return None  # only a lone attribute's figure is also the headline
    if value is None:
        return None
    low, high, *_ = *bounds.get(metric, named_bounds(vars(record.audit), metric, value)), None, None
    return Reading(value, low, high, metric in PROXY_METRICS or metric in record.audit.estimated)


def interval(record: Record, name: str) -> tuple[float, float] | None:
    """The metric's 95% interval over rows, where the record has one."""
    metric, judged = metric_of(name), named_groups(name, record.sensitive)
    # For a model that reads no attribute, a figure that does not depend on accuracy is the same on any rows.
    guaranteed = metric.needs == "counterparts" and metric.when_fair not in ("+-", "-+")
    if guaranteed and judged and judged.keys() <= set(record.audit.unread):
        return None
    low, high = _evidence(record, name, "intervals") or (None, None)
    return None if low is None or high is None else (low, high)


def significant(record: Record, name: str, otherwise: float) -> float:
    """A group metric among only those pairs of groups that differ beyond chance. With none, it is at parity.

    Where the record does not say, it is `otherwise`.
    """
    return float(_evidence(record, name, "significant", otherwise))


def _evidence(record: Record, name: str, part: str, otherwise: object = None) -> Any:
    """The figure's entry in a `part` of the record, or of the table or group that it names."""
    metric, attribute = split_attribute(name)
    holder = vars(record) if attribute is None else _group_table(record, name)
    return (holder.get(part) or {}).get(metric, otherwise)


def recorded(tables: list[Fields]) -> list[Fields]:
    """The group tables whose groups are known. An attribute that is only estimated has an exhibit of its own."""
    return [table for table in tables if "estimators" not in table]


def estimates(record: Record, name: str) -> Iterable[list[float]]:
    """One attribute's figure and the ends of its interval, by each estimator. A recorded attribute has only one."""
    table, metric = _group_table(record, name), metric_of(name).name
    only = [table[metric], *table["intervals"][metric]]
    return table["estimators"][metric].values() if "estimators" in table else [only]


def unquoted(spelling: str) -> str:
    """A key for a name in a figure's brackets, where case, spacing and quotes do not matter."""
    return fold(spelling.strip().strip("'\""))


def named_groups(name: str, attributes: Sequence[str]) -> dict[str, str | None]:
    """The attributes of a figure such as 'spd[sex, race]' or 'impact_ratio[race=Black]', each with the group that it
    names, if any. With no brackets, they are all the `attributes`.

    Each is spelt as in `attributes`, if it is there.
    """
    text = split_attribute(name)[1]
    if text is None:
        return dict.fromkeys(attributes)
    spellings = {unquoted(each): each for each in attributes}
    if unquoted(text) in spellings:
        return {text if text in attributes else spellings[unquoted(text)]: None}
    found = {}
    # A group's name may hold a comma, so after an = only one that leads to another = ends it.
    for part in re.split("[,×](?=[^,×]*=)" if "=" in text else "[,×]", text):
        attribute, equals, group = (each.strip() for each in part.partition("="))
        spelt = attribute if attribute in attributes else spellings.get(unquoted(attribute), attribute)
        if equals and spelt in found:
            raise InputError(f"{name} names two groups of {spelt!r}. Give each a gate of its own.")
        found[spelt] = group if equals else None
    return found


def lacking(names: Iterable[str], attributes: Sequence[str]) -> list[str]:
    """What the figures `names` have in their brackets that is not among `attributes`."""
    return [each for name in names for each in named_groups(name, attributes) if each not in attributes]


def whose(record: Record, name: str, figure: float) -> str:
    """Words for the group whose ratio or adjusted gap, or its worse end, is `figure`; none if plain or unknown."""
    metric, attribute = split_attribute(name)
    tables = record.attribute_tables if attribute is None else [_group_table(record, name)]
    groups = [group for table in tables for group in table.get("groups", ())]
    is_gap = metric == ADJUSTED_GAP.name
    for group in groups:
        if "against" in group if is_gap else len(groups) > 2 and metric_of(name).is_ratio:
            own = group.get(metric), (group.get("intervals", {}).get(metric) or (None, None))[is_gap]
            if any(each is not None and math.isclose(each, figure, abs_tol=TIE) for each in own):
                against = f" against {group['against']!r}" if is_gap else ""
                return f" for {', '.join(group['values'])!r} ({group['rows']:,} rows){against}"
    return ""


def names_group(name: str, attributes: Sequence[str]) -> bool:
    """Whether a figure is one group's, as 'impact_ratio[race=Black]' is."""
    return any(group is not None for group in named_groups(name, attributes).values())


def check_group(record: Record, name: str) -> None:
    """Refuse a figure of one group that does not exist, or that no single group has."""
    if not names_group(name, record.sensitive):
        return
    named = named_groups(name, record.sensitive)
    if not (metric_of(name).is_ratio or metric_of(name) == ADJUSTED_GAP):
        raise InputError(
            f"{name}: only a ratio or the adjusted gap is measured for one group, as in impact_ratio[race=Black]."
        )
    if not _group_table(record, name):
        table = _group_table(record, f"{metric_of(name).name}[{'×'.join(named)}]")
        known = [", ".join(group["values"]) for group in table.get("groups", ())]
        raise InputError(f"{name}: {unknown('group', ', '.join(map(str, named.values())), known)}")


def _group_table(record: Record, name: str) -> Fields:
    """The table of the attributes that a figure names; or if it names a group, that group's entry in it."""
    named = named_groups(name, record.sensitive)
    table = next((table for table in record.groups if set(table["attributes"]) == set(named)), {})
    if not table or not names_group(name, record.sensitive):
        return table
    wanted = [named[attribute] or "" for attribute in table["attributes"]]
    for spelling in (str, unquoted):  # two groups may differ only in case
        for group in table["groups"]:
            if list(map(spelling, group["values"])) == list(map(spelling, wanted)):
                return dict(group)
    return {}


def average(readings: Sequence[Reading]) -> Reading:
    """The mean reading. A side that is unknown in one is unknown in the mean."""

    def mean(side: str) -> Any:
        found = [getattr(reading, side) for reading in readings]
        return None if None in found else fmean(found)

    return Reading(mean("value"), mean("low"), mean("high"), any(reading.estimated for reading in readings))
