"""Sorting records into tables and columns, so that unlike configurations never share a mean."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, TypeVar

from fairbench.results.constant import CONSTANT, constant_record, merit_metric
from fairbench.results.migrations import has_fixed_test
from fairbench.results.names import BASE_METHOD, direction, is_method, listed, method_label, method_order
from fairbench.results.readings import Reading, average, read
from fairbench.results.records import Record
from fairbench.results.statistics import TIE, spread

Item = TypeVar("Item")
DIGITS = 3
TRAITS = ("needs_attribute", "randomised")


@dataclass(frozen=True)
class Summary:
    """One metric over the runs of one column that define it."""

    mean: Reading
    std: float | None
    n: int


@dataclass(eq=False)
class ResultColumn:
    """The runs of one configuration, one a seed."""

    label: str
    records: list[Record]
    # A ranking asks for the same few means thousands of times.
    _summaries: dict[str, Summary | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def method(self) -> str:
        return self.records[0].method

    @property
    def origin(self) -> str:
        return self.records[0].origin

    @property
    def ok(self) -> list[Record]:
        return [record for record in self.records if record.status == "ok"]

    @property
    def broken(self) -> list[Record]:
        return [record for record in self.records if record.status != "ok"]

    @property
    def collapsed(self) -> list[Record]:
        return [record for record in self.ok if record.collapsed]

    @property
    def status(self) -> str:
        return "ok" if self.ok else self.records[0].status

    def declares(self, trait: str) -> bool | None:
        """Whether some run is `randomised`, or `needs_attribute`. None where a record is too old to say."""
        answers = {getattr(record, trait) for record in self.ok}
        return True if True in answers else False if answers == {False} else None

    @property
    def budget(self) -> int:
        """How many candidates were tried for a run, at most."""
        return max(((record.search or {}).get("budget") or 1 for record in self.ok), default=1)

    def readings(self, metric: str) -> dict[int, Reading]:
        """By seed, for the runs that define `metric`."""
        return {record.seed: reading for record in self.ok if (reading := read(record, metric))}

    def summary(self, metric: str) -> Summary | None:
        if metric not in self._summaries:
            found = list(self.readings(metric).values())
            values = [reading.value for reading in found]
            self._summaries[metric] = Summary(average(found), spread(values), len(found)) if found else None
        return self._summaries[metric]

    def sound(self, metric: str) -> bool:
        """Whether every run ended well, did not collapse and defines `metric`. Only then can a mean be praised."""
        return not self.collapsed and len(self.readings(metric)) == len(self.records)

    @cached_property
    def constant(self) -> "ResultColumn | None":
        """The constant model on the same rows, seed by seed."""
        if not self.ok or any(record.majority_rate is None for record in self.ok):
            return None
        return ResultColumn(CONSTANT, [constant_record(record) for record in self.ok])

    def dominated(self, metric: str = "acc") -> bool:
        """Whether the constant model, which no model beats on fairness, is as accurate or as good on `metric`."""
        for name in {"acc", merit_metric(metric)}:
            ours, constant = self.summary(name), self.constant and self.constant.summary(name)
            if ours and constant and ours.mean.value <= constant.mean.value + TIE:
                return True
        return False


@dataclass(eq=False)
class ResultTable:
    """Columns that scored the same rows in the same way, so that their seeds pair."""

    dataset: str
    sensitive: tuple[str, ...]
    model: str
    columns: list[ResultColumn]
    variant: str = ""  # what tells it from other tables with the same dataset, attributes and model
    notes: tuple[str, ...] = ()
    against: str | None = None  # the method that the user chose as the reference
    pooled: tuple[str, ...] = ()  # the datasets that it averages, if it does

    @property
    def heading(self) -> str:
        attributes = f" ({', '.join(self.sensitive)})" if self.sensitive else ""
        has_model = any(column.origin != "decisions" for column in self.columns)
        return ", ".join(filter(None, [self.dataset + attributes, self.model if has_model else "", self.variant]))

    @property
    def records(self) -> list[Record]:
        return [record for column in self.columns for record in column.records]

    @cached_property
    def constant(self) -> ResultColumn | None:
        """The constant model, on every seed that some column has."""
        runs = {run.seed: run for column in self.columns if column.constant for run in column.constant.records}
        return ResultColumn(CONSTANT, [runs[seed] for seed in sorted(runs)]) if runs else None

    @cached_property
    def fixed_test(self) -> bool:
        """Whether every seed was scored on the same rows."""
        runs = list({run.seed: run for column in self.columns for run in column.ok}.values())
        if any(run.fixed_test for run in runs):
            return True
        return bool(runs) and has_fixed_test([run.groups for run in runs], runs[0].rows)

    @cached_property
    def overlap(self) -> float:
        """Test rows over training rows, by which the seeds' splits overlap. It is 0 where only training varies."""
        sizes = [run.rows for run in self.records if run.rows.get("train") and run.rows.get("test")]
        return fmean(rows["test"] / rows["train"] for rows in sizes) if sizes and not self.fixed_test else 0

    @property
    def reference(self) -> ResultColumn | None:
        """The column that the others are compared with: that of `against`, or BL, or the model that was mitigated."""
        usable = [column for column in self.columns if column.ok]
        if self.against:
            return next((column for column in usable if is_method(self.against, column.method)), None)
        for column in usable:
            if column.method == BASE_METHOD and column.origin == "trained":
                return column
        for column in usable:
            others = [other for other in self.columns if other is not column]
            if any(_parent(other.records[0]).get("method") == column.method for other in others):
                return column
        return None

    def best(self, metric: str) -> list[ResultColumn]:
        """The columns with the best mean as printed, among those that beat the constant model.

        None is best if only a flattering bound puts it there.
        """
        sign = direction(metric)
        means = {column: summary.mean for column in self.columns if (summary := column.summary(metric))}
        if not sign or len({round(mean.value, DIGITS) for mean in means.values()}) < 2:
            return []
        means = {
            column: mean for column, mean in means.items() if column.sound(metric) and not column.dominated(metric)
        }
        top = max((round(sign * mean.value, DIGITS) for mean in means.values()), default=0)
        sides = {column: mean.side(-sign) for column, mean in means.items()}
        return [column for column, side in sides.items() if side is not None and round(sign * side, DIGITS) >= top]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def differences(settings: Sequence[dict[str, Any]]) -> list[str]:
    """For each of `settings`, its values of the keys on which they do not all agree."""
    keys = sorted({key for setting in settings for key in setting})
    varied = [key for key in keys if len({canonical(setting.get(key)) for setting in settings}) > 1]
    return [", ".join(f"{key}={shown_value(setting[key])}" for key in varied if key in setting) for setting in settings]


def shown_value(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _parent(record: Record) -> dict[str, Any]:
    return record.parent or {}


def base_label(record: Record) -> str:
    """A column's name before any options: 'SF', or 'SF from BL' for a mitigated model."""
    label = method_label(record.method)
    if record.origin == "mitigated":
        label += f" from {method_label(str(_parent(record).get('method', 'a saved model')))}"
    return label


def fixed_options(record: Record) -> dict[str, Any]:
    """The options that all seeds of the record's column share. A search picks its own for each seed."""
    return record.options if record.search is None else {"options": selection_text(record)}


def selection_text(record: Record) -> str:
    """How the record's search chose, as in 'best of 8 by fta where acc >= bl.acc - 0.01'."""
    search = record.search or {}
    where = f" where {' and '.join(search['where'])}" if search.get("where") else ""
    return f"best of {search.get('budget') or 1} by {search.get('metric')}{where}"


def _tell_apart(items: Sequence[Item], aspects: Sequence[Callable[[Item], dict[str, Any]]]) -> list[str]:
    """A different text for each item, from the first aspects that are enough."""
    texts = [""] * len(items)
    for aspect in aspects:
        for alike in grouped(range(len(items)), texts.__getitem__):
            for index, text in zip(alike, differences([aspect(items[index]) for index in alike]), strict=True):
                texts[index] = ", ".join(filter(None, [texts[index], text]))
    return texts


def _columns(records: list[Record]) -> list[ResultColumn]:
    def identity(record: Record) -> Hashable:
        configuration = record.key or canonical([fixed_options(record), _parent(record)])
        return (base_label(record), record.origin, configuration)

    columns = []
    for runs in grouped(records, identity):
        # A seed given twice counts once, and its good run wins.
        by_seed = {run.seed: run for run in sorted(runs, key=lambda run: run.status == "ok")}
        columns.append(ResultColumn(base_label(runs[0]), [by_seed[seed] for seed in sorted(by_seed)]))
    columns.sort(key=_column_order)
    for alike in grouped(columns, lambda column: column.label):
        aspects: list[Callable[[Record], dict[str, Any]]] = [
            fixed_options,
            lambda record: {"seed": record.seed} if record.origin == "mitigated" else {},
            lambda record: {"origin": record.origin, "key": record.key[:8]},
            lambda record: {"key": record.key, "parent": _parent(record).get("digest")},
        ]
        texts = _tell_apart([(column.ok or column.records)[0] for column in alike], aspects)
        for column, text in zip(alike, texts, strict=True):
            column.label += f" ({text})" if text else ""
    shared = _model_of(records)
    for column in columns:
        if others := sorted({record.model for record in column.ok} - {shared}):
            column.label += f" ({', '.join(others)})"
    return columns


def _model_of(records: list[Record]) -> str:
    """What a table's heading calls its model. A plugin that brings its own stays beside the methods it was run with."""
    names = {record.model for record in records if record.status == "ok"}
    return names.pop() if len(names) == 1 else records[0].requested_model or records[0].model


def _column_order(column: ResultColumn) -> tuple[Any, ...]:
    first = column.records[0]
    options = [
        (key, (0, value, "") if isinstance(value, int | float) else (1, 0, canonical(value)))
        for key, value in sorted(fixed_options(first).items())
    ]
    lineage = (method_order(str(_parent(first).get("method"))), method_order(column.method))
    return (column.origin == "mitigated", lineage, options, first.seed, first.key)


def tables(records: Iterable[Record]) -> list[ResultTable]:
    """One table for each dataset, sensitive setting, model, context and training, in a fixed order."""

    def identity(record: Record) -> tuple[Any, ...]:
        attributes = tuple(sorted(record.sensitive))
        place = (record.dataset, record.requested_model or record.model, len(attributes), attributes)
        return (*place, canonical(record.training), record.context)

    found = [
        ResultTable(group[0].dataset, tuple(group[0].sensitive), _model_of(group), _columns(group))
        for group in grouped(sorted(records, key=identity), identity)
    ]
    aspects: list[Callable[[Record], dict[str, Any]]] = [
        lambda record: record.training,
        lambda record: {"label": record.label, "favorable": record.favorable},
        lambda record: {"test rows": record.rows.get("test"), "audit": record.audit.kind},
        lambda record: {"data and audit settings": record.context[:8]},
        lambda record: {"context": record.context},
    ]
    for alike in grouped(found, lambda table: table.heading):
        samples = [min(table.records, key=lambda record: record.status != "ok") for table in alike]
        for table, text in zip(alike, _tell_apart(samples, aspects), strict=True):
            table.variant = text
    return found


def reasons(records: Iterable[Record]) -> str:
    """Why these runs failed or were declined."""
    return listed(dict.fromkeys((record.reason or "no reason given").rstrip(".") for record in records), 3)
