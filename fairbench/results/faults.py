"""Figures that no audit could have produced. A stored record that holds one was changed after it was written."""

from collections.abc import Iterator, Mapping
from typing import Any

_ROUNDING = 1e-6
# Each sum of rates, and the metric that it equals; None stands for 1.
_SUMS = {("tfr", "tbr", "ffr", "fbr"): None, ("tfr", "tbr"): "acc", ("tfr", "ffr"): "fta"}
_HEADLINES = {"spd": max, "eod": max, "avod": max, "impact_ratio": min}
_GROUP_KEYS = {"values": list, "rows": int, "selected": int}


def faults(record: Mapping[str, Any]) -> Iterator[str]:
    """What is impossible in `record`, or at odds with the rest of it."""
    metrics, audit = _defined(record["metrics"]), record["audit"]
    shares = {f"metrics.{name}": value for name, value in metrics.items()}
    shares |= {f"corners.{name}": value for name, value in _defined(record["corners"]).items()}
    yield from _outside_zero_to_one(shares | _defined({"majority_rate": record["majority_rate"]}))
    if any(count < 0 for count in record["rows"].values()):
        yield "a count of rows is negative"
    if record["status"] == "ok" and not metrics:
        yield "it is a finished run with no figures"

    for rates in (metrics, _defined(record["corners"]) | _defined({"acc": metrics.get("acc")})):
        yield from _wrong_sums(rates, all_labelled=not record["rows"].get("unlabelled"))
    ranges = {name: (audit[f"{name}_lower"], audit[f"{name}_upper"]) for name in ("fta", "tfr")} | audit["bounds"]
    for name in metrics.keys() & ranges.keys():
        low, high = [*ranges[name], None, None][:2]
        if not (low or 0) - _ROUNDING <= metrics[name] <= (1 if high is None else high) + _ROUNDING:
            yield f"{name} lies outside the audit's bounds"
    yield from _group_faults(record, metrics)


def _defined(figures: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in figures.items() if value is not None}


def _outside_zero_to_one(shares: Mapping[str, Any]) -> Iterator[str]:
    for name, value in shares.items():
        if not (isinstance(value, int | float) and -_ROUNDING <= value <= 1 + _ROUNDING):
            yield f"{name} is {value!r}, and must be from 0 to 1"


def _wrong_sums(rates: Mapping[str, float], all_labelled: bool) -> Iterator[str]:
    for parts, whole in _SUMS.items():
        # FTA counts the rows with no label too, which the confusion matrix cannot.
        if whole == "fta" and not all_labelled:
            continue
        expected = 1 if whole is None else rates.get(whole)
        if expected is not None and set(parts) <= rates.keys():
            total = sum(rates[part] for part in parts)
            if abs(total - expected) > _ROUNDING:
                yield f"{' + '.join(parts)} is {total:.4g}, and must equal {whole or 1}"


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
        yield from _outside_zero_to_one(_defined({f"a group table's {name}": entry.get(name) for name in _HEADLINES}))
        for group in groups:
            yield from _outside_zero_to_one(_defined({"a group's rate": group.get("rate")}))
            counted = group["rows"] and not record.get("weights")
            # An expected count is rounded to a whole row.
            allowed = _ROUNDING + (0.5 / max(group["rows"], 1) if record.get("randomised") else 0)
            if not 0 <= group["selected"] <= group["rows"]:
                yield "a group has more rows selected than it has rows"
            elif counted and abs((group.get("rate") or 0) - group["selected"] / group["rows"]) > allowed:
                yield "a group's rate does not follow from its counts"
    for name, worst in _HEADLINES.items():
        figures = [entry.get(name) for entry in record["groups"] if len(entry["attributes"]) == 1]
        if figures and None not in figures and name in metrics and abs(worst(figures) - metrics[name]) > _ROUNDING:
            yield f"{name} is not that of the worst attribute"


def _whole(group: object) -> bool:
    return isinstance(group, dict) and all(isinstance(group.get(key), kind) for key, kind in _GROUP_KEYS.items())
