"""Figures that no audit could have produced. A stored record that holds one was changed after it was written."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fairbench.results.metrics import needing

_ROUNDING = 1e-6
# Each sum of rates, and the metric that it equals; None stands for 1.
_SUMS = {("tfr", "tbr", "ffr", "fbr"): None, ("tfr", "tbr"): "acc", ("tfr", "ffr"): "fta"}
_GROUP_KEYS = {"values": list, "rows": int, "selected": int}


def faults(record: Mapping[str, Any]) -> Iterator[str]:
    """What is impossible in `record`, or at odds with the rest of it."""
    metrics, corners, audit = _defined(record["metrics"]), _defined(record["corners"]), record["audit"]
    yield from _outside_zero_to_one("metrics.", metrics, metrics)
    yield from _outside_zero_to_one("corners.", corners, corners)
    yield from _outside_zero_to_one("", record, ["majority_rate"])
    if any(count < 0 for count in record["rows"].values()):
        yield "a count of rows is negative"
    if record["status"] == "ok" and not metrics:
        yield "it is a finished run with no figures"

    for rates in (metrics, _defined(corners | {"acc": metrics.get("acc")})):
        for parts, whole in _SUMS.items():
            expected = rates.get(whole) if whole else 1
            # FTA counts the rows with no label too, which the confusion matrix cannot.
            comparable = whole != "fta" or not record["rows"].get("unlabelled")
            if comparable and expected is not None and set(parts) <= rates.keys():
                total = sum(rates[part] for part in parts)
                if abs(total - expected) > _ROUNDING:
                    yield f"{' + '.join(parts)} is {total:.4g}, and must equal {whole or 1}"
    ranges = {name: (audit[f"{name}_lower"], audit[f"{name}_upper"]) for name in ("fta", "tfr")} | audit["bounds"]
    for name in metrics.keys() & ranges.keys():
        low, high = [*ranges[name], None, None][:2]
        if not (low or 0) - _ROUNDING <= metrics[name] <= (1 if high is None else high) + _ROUNDING:
            yield f"{name} lies outside the audit's bounds"
    yield from _group_faults(record, metrics)


def _defined(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if value is not None}


def _outside_zero_to_one(place: str, figures: Mapping[str, Any], names: Iterable[str]) -> Iterator[str]:
    for name in names:
        value = figures.get(name)
        if value is not None and not (isinstance(value, int | float) and -_ROUNDING <= value <= 1 + _ROUNDING):
            yield f"{place}{name} is {value!r}, and must be from 0 to 1"


def _group_faults(record: Mapping[str, Any], metrics: Mapping[str, float]) -> Iterator[str]:
    for entry in record["groups"]:
        groups = entry.get("groups")
        if (
            not isinstance(entry.get("attributes"), list)
            or not isinstance(groups, list)
            or not all(map(_whole, groups))
        ):
            yield "a table of groups is incomplete"
            return
        yield from _outside_zero_to_one("a group table's ", entry, needing("groups"))
        for group in groups:
            yield from _outside_zero_to_one("a group's ", group, ["rate"])
            counted = group["rows"] and not record.get("weights")
            # An expected count is rounded to a whole row.
            allowed = _ROUNDING + (0.5 / max(group["rows"], 1) if record.get("randomised") else 0)
            if not 0 <= group["selected"] <= group["rows"]:
                yield "a group has more rows selected than it has rows"
            elif counted and abs((group.get("rate") or 0) - group["selected"] / group["rows"]) > allowed:
                yield "a group's rate does not follow from its counts"
    for name, metric in needing("groups").items():
        figures = [entry.get(name) for entry in record["groups"] if len(entry["attributes"]) == 1]
        worst = metric.worst(figures)
        if worst is not None and name in metrics and abs(worst - metrics[name]) > _ROUNDING:
            yield f"{name} is not that of the worst attribute"


def _whole(group: object) -> bool:
    return isinstance(group, dict) and all(isinstance(group.get(key), kind) for key, kind in _GROUP_KEYS.items())
