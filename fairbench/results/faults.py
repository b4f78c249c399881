"""Checking a stored record. One with a figure that no audit could have produced was changed after it was written."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import ValidationError

from fairbench.errors import NewerFormat
from fairbench.results.metrics import needing
from fairbench.results.records import FORMAT, Fields, Record, complete

_ROUNDING = 1e-6
# Each sum of rates, and the metric that it equals; None stands for 1.
_SUMS = {("tfr", "tbr", "ffr", "fbr"): None, ("tfr", "tbr"): "acc", ("tfr", "ffr"): "fta"}
_INCOMPLETE = "a table of groups is incomplete"


def verified(fields: object, path: Path) -> Record:
    """A record that was read from the file at `path`. A `ValueError` says why no audit could have written it."""
    if not isinstance(fields, dict) or "format" not in fields:
        raise ValueError("it has no 'format'")
    if isinstance(fields["format"], int) and fields["format"] > FORMAT:
        raise NewerFormat(f"{path} has record format {fields['format']}. Upgrade fairbench to read it.")
    try:
        Record.model_validate(fields)  # before any merging, so that the error names the field
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    record = complete(fields)
    for fault in _faults(record):
        raise ValueError(fault)
    return record


def _faults(record: Record) -> Iterator[str]:
    """What is impossible in `record`, or at odds with the rest of it. Each check relies on those before it."""
    metrics, corners, audit = _defined(record.metrics), _defined(record.corners), record.audit
    yield from _outside_zero_to_one("metrics.", metrics, sorted(metrics.keys() - {"regret", "adjusted_gap"}))
    yield from _outside_zero_to_one("corners.", corners, corners)
    yield from _outside_zero_to_one("", vars(record), ["majority_rate"])
    if any(count < 0 for count in record.rows.values()):
        yield "a count of rows is negative"
    if record.status == "ok" and not metrics:
        yield "it is a finished run with no figures"

    for rates in (metrics, _defined(corners | {"acc": metrics.get("acc")})):
        for parts, whole in _SUMS.items():
            expected = rates.get(whole) if whole else 1
            # FTA counts the rows with no label too, which the confusion matrix cannot.
            comparable = whole != "fta" or not record.rows.get("unlabelled")
            if comparable and expected is not None and set(parts) <= rates.keys():
                total = sum(rates[part] for part in parts)
                if abs(total - expected) > _ROUNDING:
                    yield f"{' + '.join(parts)} is {total:.4g}, and must equal {whole or 1}"
    ranges = {"fta": [audit.fta_lower, audit.fta_upper], "tfr": [audit.tfr_lower, audit.tfr_upper], **audit.bounds}
    for name in metrics.keys() & ranges.keys():
        low, high = [*ranges[name], None, None][:2]
        if not (low or 0) - _ROUNDING <= metrics[name] <= (1 if high is None else high) + _ROUNDING:
            yield f"{name} lies outside the audit's bounds"
    yield from () if record.amounts else _group_faults(record)
    for name, metric in needing("groups").items():
        figures = [entry.get(name) for entry in record.groups if len(entry["attributes"]) == 1]
        worst = metric.worst(figures)
        if worst is not None and name in metrics and abs(worst - metrics[name]) > _ROUNDING:
            yield f"{name} is not that of the worst attribute"


def _defined(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if value is not None}


def _outside_zero_to_one(place: str, figures: Fields, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        value = figures.get(name)
        if value is not None and not (isinstance(value, int | float) and -_ROUNDING <= value <= 1 + _ROUNDING):
            yield f"{place}{name} is {value!r}, and must be from 0 to 1"


def _group_faults(record: Record) -> Iterator[str]:
    for entry in record.groups:
        if not isinstance(entry.get("attributes"), list) or not isinstance(entry.get("groups"), list):
            yield _INCOMPLETE
        yield from _outside_zero_to_one("a group table's ", entry, needing("groups"))
        for group in entry["groups"]:
            match group:
                case {"values": list(), "rows": int(rows), "selected": int(selected)}:
                    yield from _outside_zero_to_one("a group's ", group, ["rate"])
                    if not 0 <= selected <= rows:
                        yield "a group has more rows selected than it has rows"
                    if rows and not record.weights and "estimators" not in entry:
                        # An expected count is rounded to a whole row.
                        allowed = _ROUNDING + (0.5 / rows if record.randomised else 0)
                        if abs((group.get("rate") or 0) - selected / rows) > allowed:
                            yield "a group's rate does not follow from its counts"
                case _:
                    yield _INCOMPLETE
