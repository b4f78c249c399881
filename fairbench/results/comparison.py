"""Sorting records into tables and columns, so that unlike configurations never share a mean."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from statistics import fmean, stdev
from typing import Any, TypeVar

from fairbench.results.constant import CONSTANT, constant_record, merit_metric
from fairbench.results.migrations import has_fixed_test
from fairbench.results.names import BASE_METHOD, direction, is_method, listed, method_label, method_order
from fairbench.results.readings import Reading, average, read
from fairbench.results.records import Fields, Record
from fairbench.results.statistics import TIE

Item = TypeVar("Item")
DIGITS = 3
TRAITS = ("needs_attribute", "randomised")


@dataclass(frozen=True, kw_only=True)
class Mean(Reading):
    """One metric over the `n` runs of one column that define it. One run has no `std`."""

    std: float | None
    n: int


class ResultColumn:
    """The runs of one configuration, one a seed."""

    def __init__(self, label: str, records: list[Record]) -> None:
        self.label, self.records = label, records
        self.method, self.origin = records[0].method, records[0].origin
        self.parent, self.options = _of_parent(records[0], "method"), fixed_options(records[0])
        self.ok = [record for record in records if record.status == "ok"]
        self.broken = [record for record in records if record.status != "ok"]
        self.collapsed = [record for record in self.ok if record.collapsed]
        self.first = (self.ok or records)[0]  # the run that stands for them all
        self.status = self.first.status
        self.budget = max(map(_budget, self.ok), default=1)  # how many candidates were tried for a run, at most
        # Whether every run's FTA is 1 by construction, as the model reads no sensitive attribute.
        self.blind = bool(self.ok) and all(
            run.audit.unread and set(run.audit.unread) >= set(run.sensitive) for run in self.ok
        )
        self.mixes_versions = len({run.fingerprint for run in self.ok} - {""}) > 1
        self.mean = cache(self._mean)  # a ranking asks for the same few means thousands of times

    def __str__(self) -> str:
        return self.label

    def declares(self, trait: str) -> bool | None:
        """Whether some run is `randomised`, or `needs_attribute`. None where a record is too old to say."""
        answers = {getattr(record, trait) for record in self.ok}
        return True if True in answers else False if answers == {False} else None

    def name_models(self, usual: str) -> None:
        """Add to its label any model that it trained in place of the `usual` one, as a plugin may."""
        self.label = qualified(self.label, *sorted({record.model for record in self.ok} - {usual}))

    def readings(self, metric: str) -> dict[int, Reading]:
        """By seed, for the runs that define `metric`."""
        return {record.seed: reading for record in self.ok if (reading := read(record, metric))}

    def _mean(self, metric: str) -> Mean | None:
        found = list(self.readings(metric).values())
        std = stdev(each.value for each in found) if len(found) > 1 else None
        return Mean(**vars(average(found)), std=std, n=len(found)) if found else None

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
            ours, constant = self.mean(name), constant_mean(self, name)
            if ours and constant and ours.value <= constant.value + TIE:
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
    notes: Sequence[str] = ()
    against: str | None = None  # the method that the user chose as the reference
    pooled: tuple[str, ...] = ()  # the datasets that it averages, if it does

    def __post_init__(self) -> None:
        self.records = [record for column in self.columns for record in column.records]
        self.first = self.records[0]  # a run that stands for what all share, such as the training settings
        self.working = [column for column in self.columns if column.ok]  # those in which some run ended well
        self.place = qualified(self.dataset, *self.sensitive)
        has_model = any(column.origin != "decisions" for column in self.columns)
        self.heading = _joined(self.place, self.model if has_model else "", self.variant)

    @cached_property
    def constant(self) -> ResultColumn | None:
        """The constant model, on every seed that some column has."""
        runs = _by_seed(run for column in self.columns if column.constant for run in column.constant.records)
        return ResultColumn(CONSTANT, runs) if runs else None

    @cached_property
    def fixed_test(self) -> bool:
        """Whether every seed was scored on the same rows."""
        runs = _by_seed(run for column in self.columns for run in column.ok)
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
        if self.against:
            found = [column for column in self.working if is_method(self.against, column.method)]
        else:
            found = [column for column in self.working if column.method == BASE_METHOD and column.origin == "trained"]
            found = found or [
                column
                for column in self.working
                if any(other.parent == column.method for other in self.columns if other is not column)
            ]
        return found[0] if found else None

    def best(self, metric: str) -> list[ResultColumn]:
        """The columns with the best mean as printed, among those that beat the constant model.

        None is best if only a flattering bound puts it there.
        """
        sign = direction(metric)
        means = {column: mean for column in self.columns if (mean := column.mean(metric))}
        if not sign or len({round(mean.value, DIGITS) for mean in means.values()}) < 2:
            return []
        means = {
            column: mean for column, mean in means.items() if column.sound(metric) and not column.dominated(metric)
        }
        top = max((round(sign * mean.value, DIGITS) for mean in means.values()), default=0)
        sides = {column: mean.side(-sign) for column, mean in means.items()}
        return [column for column, side in sides.items() if side is not None and round(sign * side, DIGITS) >= top]


def constant_mean(beside: ResultColumn | ResultTable, metric: str) -> Mean | None:
    """What the constant model scores on the same rows, if the records say."""
    return beside.constant.mean(metric) if beside.constant else None


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def varied_keys(settings: Sequence[Fields]) -> list[str]:
    """The keys on which `settings` do not all agree."""
    keys = sorted(set(chain(*settings)))
    return [key for key in keys if len({canonical(setting.get(key)) for setting in settings}) > 1]


def differences(settings: Sequence[Fields]) -> list[str]:
    """For each of `settings`, its values of the keys that vary."""
    varied = varied_keys(settings)
    return [", ".join(f"{key}={shown_value(setting[key])}" for key in varied if key in setting) for setting in settings]


def qualified(name: str, *details: str) -> str:
    """As in 'SF (rate=2)'. With no details, it is the name alone."""
    return f"{name} ({_joined(*details)})" if any(details) else name


def _joined(*texts: str) -> str:
    return ", ".join(filter(None, texts))


def shown_value(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _of_parent(record: Record, key: str) -> str:
    return str((record.parent or {}).get(key, "a saved model"))


def _budget(record: Record) -> int:
    return (record.search or {}).get("budget") or 1


def base_label(record: Record) -> str:
    """A column's name before any options: 'SF', or 'SF from BL' for a mitigated model."""
    label = method_label(record.method)
    return f"{label} from {method_label(_of_parent(record, 'method'))}" if record.origin == "mitigated" else label


def fixed_options(record: Record) -> Fields:
    """The options that all seeds of the record's column share. A search picks its own for each seed."""
    return record.options if record.search is None else {"options": selection_text(record)}


def selection_text(record: Record) -> str:
    """How the record's search chose, as in 'best of 8 by fta where acc >= bl.acc - 0.01'."""
    search = record.search or {}
    where = f" where {' and '.join(search['where'])}" if search.get("where") else ""
    return f"best of {_budget(record)} by {search.get('metric')}{where}"


def _by_seed(records: Iterable[Record]) -> list[Record]:
    """The last run of each seed, in the seeds' order."""
    runs = {record.seed: record for record in records}
    return [runs[seed] for seed in sorted(runs)]


def _tell_apart(names: Sequence[str], samples: Sequence[Record], *aspects: Callable[[Record], Fields]) -> list[str]:
    """For each name, a text that tells it from its namesakes, from the first aspects of its sample that are enough."""
    texts = [""] * len(names)
    for aspect in aspects:
        for alike in grouped(range(len(names)), lambda index: (names[index], texts[index])):
            for index, text in zip(alike, differences([aspect(samples[index]) for index in alike]), strict=True):
                texts[index] = _joined(texts[index], text)
    return texts


def _table(records: list[Record], against: str | None) -> ResultTable:
    def configuration(record: Record) -> Hashable:
        return base_label(record), record.origin, record.key or canonical([fixed_options(record), record.parent])

    columns = []
    for runs in grouped(records, configuration):
        # A seed given twice counts once, and its good run wins.
        columns.append(ResultColumn(base_label(runs[0]), _by_seed(sorted(runs, key=lambda run: run.status == "ok"))))
    columns.sort(key=_column_order)
    texts = _tell_apart(
        [column.label for column in columns],
        [column.first for column in columns],
        fixed_options,
        lambda record: {"seed": record.seed} if record.origin == "mitigated" else {},
        lambda record: {"origin": record.origin, "key": record.key[:8]},
        lambda record: {"key": record.key, "parent": _of_parent(record, "digest")},
    )
    # A plugin that brings its own model stays beside the methods it was run with, and its label names that model.
    first, models = records[0], {record.model for record in records if record.status == "ok"}
    model = models.pop() if len(models) == 1 else first.asked_model
    for column, text in zip(columns, texts, strict=True):
        column.label = qualified(column.label, text)
        column.name_models(model)
    return ResultTable(first.dataset, tuple(first.sensitive), model, columns, against=against)


def _column_order(column: ResultColumn) -> tuple[Any, ...]:
    first = column.records[0]
    options = [
        (key, (0, value) if isinstance(value, int | float) else (1, canonical(value)))
        for key, value in sorted(column.options.items())
    ]
    lineage = method_order(column.parent), method_order(column.method)
    return column.origin == "mitigated", lineage, options, first.seed, first.key


def tables(records: Iterable[Record], against: str | None = None) -> list[ResultTable]:
    """One table for each dataset, sensitive setting, model, context and training, in a fixed order."""

    def identity(record: Record) -> tuple[Any, ...]:
        setting = len(record.sensitive), *sorted(record.sensitive)
        return record.dataset, record.asked_model, setting, canonical(record.training), record.context

    found = [_table(same, against) for same in grouped(sorted(records, key=identity), identity)]
    variants = _tell_apart(
        [table.heading for table in found],
        [min(table.records, key=lambda record: record.status != "ok") for table in found],
        lambda record: record.training,
        lambda record: {"label": record.label, "favorable": record.favorable},
        lambda record: {"test rows": record.rows.get("test"), "audit": record.audit.kind},
        lambda record: {"data and audit settings": record.context},
    )
    return [replace(table, variant=variant) for table, variant in zip(found, variants, strict=True)]


def reasons(records: Iterable[Record]) -> str:
    """Why these runs failed or were declined."""
    return listed(dict.fromkeys((record.reason or "no reason given").rstrip(".") for record in records), 3)
