"""One model's tables side by side, with each method matched across them, and ranked on a metric.

docs/reports.md has the rules, and the reason for each. Pooled means start from the same matching.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean

import numpy as np

from fairbench.errors import InputError
from fairbench.results.comparison import (
    DIGITS,
    Mean,
    ResultColumn,
    ResultTable,
    canonical,
    constant_mean,
    differences,
    grouped,
    qualified,
)
from fairbench.results.evidence import BETTER, DOMINATED, WORSE, Difference, contrasts
from fairbench.results.names import counted, direction, method_label, method_order, metric_label, needs_fixed_decisions
from fairbench.results.readings import Reading, average
from fairbench.results.records import Record
from fairbench.results.statistics import RankTest, rank_test

Datasets = list[list[ResultTable]]  # each dataset's settings
Score = tuple[float, bool]  # a figure of which higher is better, and whether it is known to be no worse than that
COLLAPSED, INCOMPLETE, MISSING, NO_VALUE = "collapsed", "incomplete", "missing", "undefined"


class Entrant(ResultColumn):
    """One configuration of a method, with its column in every table that has one.

    It is also a column of all those runs together. Seeds repeat in that, so it serves to count and name runs, and not
    to average them.
    """

    def __init__(self, label: str, columns: dict[ResultTable, ResultColumn]) -> None:
        super().__init__(label, [record for column in columns.values() for record in column.records])
        self.columns = columns


class Board:
    """The methods that were run with one model. A table is one setting of a dataset, and a dataset may have several.

    `untrained` says whether mitigated models, outside models or decisions were left out.
    """

    def __init__(self, tables: Sequence[ResultTable], untrained: bool) -> None:
        self.model, self.untrained = tables[0].first.asked_model, untrained
        self.unshared: list[Record] = []  # runs on seeds that some method lacks, which are left out
        self.tables = list(map(self._on_shared_seeds, tables))
        self.records = [record for table in self.tables for record in table.records]
        self.datasets = list(dict.fromkeys(table.dataset for table in self.tables))
        self.heading = f"{self.model} across {counted(len(self.datasets), 'dataset')}"
        self.entrants: list[Entrant] = []
        self.declined: list[Entrant] = []  # those that decline this model on every dataset, and so take no part
        for entrant in matched(self.tables, "--across"):
            entrant.name_models(self.model)
            for column in entrant.columns.values():
                column.label = entrant.label
            takes_part = any(record.status != "declined" for record in entrant.records)
            (self.entrants if takes_part else self.declined).append(entrant)
        self.working: list[ResultColumn] = [entrant for entrant in self.entrants if entrant.ok]
        references = {table.reference for table in self.tables}
        self.reference = next((each for each in self.entrants if references.intersection(each.columns.values())), None)

    def _on_shared_seeds(self, table: ResultTable) -> ResultTable:
        """Some splits are easier than others, so means over different seeds would rank the splits."""
        seeds = [{record.seed for record in column.records} for column in _trained(table) if column.ok]
        common = set.intersection(*seeds) if seeds else None
        columns = []
        for column in _trained(table):
            runs = column.records
            if common and column.ok:
                self.unshared += [run for run in runs if run.seed not in common]
                runs = [run for run in runs if run.seed in common]
            columns.append(ResultColumn(column.label, runs))
        return replace(table, columns=columns)

    def name(self, table: ResultTable) -> str:
        """The dataset, and what tells `table` from its other settings."""
        several = len({frozenset(each.sensitive) for each in self.tables if each.dataset == table.dataset}) > 1
        return qualified(table.dataset, "+".join(table.sensitive) if several else "", table.variant)


def boards(tables: Sequence[ResultTable]) -> list[Board]:
    """One for each model."""
    trained, untrained = with_trained_runs(tables, "--across")
    return [Board(same, untrained) for same in grouped(trained, lambda table: table.first.asked_model)]


def with_trained_runs(tables: Sequence[ResultTable], flag: str) -> tuple[list[ResultTable], bool]:
    """The tables that have runs trained from scratch, which alone take part; and whether there are other runs."""
    trained = list(filter(_trained, tables))
    if tables and not trained:
        raise InputError(f"{flag} needs runs trained from scratch, and there are none here. Leave it out.")
    return trained, any(_trained(table) != table.columns for table in tables)


def _trained(table: ResultTable) -> list[ResultColumn]:
    return [column for column in table.columns if column.origin == "trained"]


def by_dataset(tables: Iterable[ResultTable]) -> Datasets:
    return grouped(tables, lambda table: table.dataset)


def over_datasets(datasets: Datasets, figure: Callable[[ResultTable], Reading | None]) -> Reading | None:
    """The mean over each dataset's settings, then over datasets. A mean of only those that worked would flatter."""
    readings = [list(map(figure, settings)) for settings in datasets]
    if readings and all(settings and all(settings) for settings in readings):
        return average([average(list(filter(None, settings))) for settings in readings])
    return None


def matched(tables: Sequence[ResultTable], flag: str) -> list[Entrant]:
    """Each configuration that was trained. Options part a method only if a table has it twice. Errors name `flag`."""
    homes = {column: table for table in tables for column in _trained(table)}
    entrants = []
    for same in grouped(sorted(homes, key=lambda column: method_order(column.method)), lambda column: column.method):
        variants = [same]
        if len(set(map(homes.get, same))) < len(same):
            variants = grouped(same, lambda column: canonical(column.options))
        texts = differences([variant[0].options for variant in variants])
        for variant, text in zip(variants, texts, strict=True):
            label = qualified(method_label(same[0].method), text)
            columns = {homes[column]: column for column in variant}
            if len(columns) < len(variant):
                raise InputError(
                    f"Cannot match {label} across settings: one setting holds two versions of it with the same "
                    f"options. Delete the older one from the results folder, or leave out {flag}."
                )
            entrants.append(Entrant(label, columns))
    return entrants


class Standings:
    """`unranked` has the methods to which the metric does not apply, each with 'randomised' or 'undefined'.

    `entries` has the others, for the tables in which some of them defines the metric, each with why it forfeits there
    or with None. Those that forfeit share the last places, whatever their figures.
    """

    def __init__(self, board: Board, metric: str) -> None:
        self.board, self.metric = board, metric
        self.label, self.sign = metric_label(metric), direction(metric)
        self.unranked: dict[Entrant, str] = {}
        for entrant in board.entrants:
            if entrant.declares("randomised") and needs_fixed_decisions(metric):
                self.unranked[entrant] = "randomised"
            elif entrant.ok and not entrant.collapsed and not entrant.readings(metric):
                self.unranked[entrant] = NO_VALUE
        self.ranked = [entrant for entrant in board.entrants if entrant not in self.unranked]
        self.entries: dict[ResultTable, dict[Entrant, str | None]] = {}
        for table in board.tables:
            columns = {entrant: entrant.columns.get(table) for entrant in self.ranked}
            if seeds := {seed for column in columns.values() if column for seed in column.readings(metric)}:
                self.entries[table] = {entrant: self._forfeit(column, seeds) for entrant, column in columns.items()}
        self._settings = by_dataset(self.entries)

    def _forfeit(self, column: ResultColumn | None, defined: set[int]) -> str | None:
        """`defined` are the seeds on which some method has a value. To lack one on another is nobody's fault."""
        if column is None or not column.ok:
            return column.status if column else MISSING
        summary = column.mean(self.metric)
        if column.broken or (summary and summary.n < sum(record.seed in defined for record in column.ok)):
            return INCOMPLETE
        if column.collapsed:
            return COLLAPSED
        return NO_VALUE if summary is None else DOMINATED if column.dominated() else None

    def summary(self, entrant: Entrant, table: ResultTable) -> Mean | None:
        return entrant.columns[table].mean(self.metric) if table in entrant.columns else None

    def _score(self, entrant: Entrant, table: ResultTable) -> Score:
        """Its mean as printed, and an inexact one at its worst. A forfeit loses to every figure."""
        summary = self.summary(entrant, table)
        if summary is None or self.entries[table][entrant]:
            return -math.inf, False
        worst = summary.side(-self.sign)
        return round(self.sign * (summary.value if worst is None else worst), DIGITS), worst is not None

    @cached_property
    def places(self) -> dict[ResultTable, dict[Entrant, float]]:
        """The ranks in each table where some method has not forfeited."""
        return {
            table: _ranks({entrant: self._score(entrant, table) for entrant in forfeits})
            for table, forfeits in self.entries.items()
            if self.sign and not all(forfeits.values())
        }

    @cached_property
    def ranks(self) -> dict[str, dict[Entrant, float]]:
        """By dataset. One with several settings orders the methods by their total rank in those, and so counts once."""
        found = {}
        for tables in by_dataset(self.places):
            totals = {each: (-sum(self.places[table][each] for table in tables), True) for each in self.ranked}
            found[tables[0].dataset] = _ranks(totals)
        return found

    @cached_property
    def mean_ranks(self) -> dict[Entrant, float]:
        """The best first."""
        means = {each: fmean(ranks[each] for ranks in self.ranks.values()) for each in self.ranked if self.ranks}
        return dict(sorted(means.items(), key=lambda item: item[1]))

    @property
    def order(self) -> list[Entrant]:
        return list(dict.fromkeys([*self.mean_ranks, *self.board.entrants]))

    def win_rate(self, entrant: Entrant) -> float | None:
        """The share of its meetings with another method on a dataset that it wins. A tie is half a win."""
        count = len(self.mean_ranks)
        return (count - self.mean_ranks[entrant]) / (count - 1) if entrant in self.mean_ranks and count > 1 else None

    @cached_property
    def test(self) -> RankTest | None:
        if len(self.mean_ranks) < 2:
            return None
        return rank_test(np.array([list(ranks.values()) for ranks in self.ranks.values()]))

    @cached_property
    def _contrasts(self) -> dict[ResultColumn | None, Difference]:
        return {test.column: test for table in self.entries for test in contrasts(table, self.metric)}

    def contrast(self, entrant: Entrant, table: ResultTable) -> Difference | None:
        """Its test against the reference, as the table's own report has it."""
        return None if entrant in self.unranked else self._contrasts.get(entrant.columns.get(table))

    def tally(self, entrant: Entrant) -> tuple[int, int]:
        """On how many datasets it is shown better than the reference in every setting, and worse in any."""
        outcomes = [
            {test.outcome if (test := self.contrast(entrant, table)) else None for table in tables}
            for tables in self._settings
        ]
        return sum(each == {BETTER} for each in outcomes), sum(WORSE in each for each in outcomes)

    def forfeits(self, entrant: Entrant) -> int:
        """On how many of the ranked datasets it forfeits some setting."""
        return len({table.dataset for table in self.places if self.entries[table].get(entrant)})

    def mean(self, entrant: Entrant) -> Reading | None:
        """Over each dataset's settings, then over datasets. A mean of only those that worked would flatter it."""
        if entrant in self.unranked or any(forfeits[entrant] == INCOMPLETE for forfeits in self.entries.values()):
            return None
        return over_datasets(self._settings, partial(self.summary, entrant))

    @property
    def constant_mean(self) -> Reading | None:
        return over_datasets(self._settings, partial(constant_mean, metric=self.metric))


def _ranks(scores: Mapping[Entrant, Score]) -> dict[Entrant, float]:
    """1, plus the methods that beat it, plus half of those that tie with it."""
    middle = (len(scores) + 1) / 2
    return {
        entrant: middle + sum(_beats(theirs, ours) - _beats(ours, theirs) for theirs in scores.values()) / 2
        for entrant, ours in scores.items()
    }


def _beats(ours: Score, theirs: Score) -> bool:
    """A figure that may be any amount too good can lose to one that is known, and never beats it."""
    (figure, known), (other, other_known) = ours, theirs
    return figure > other and (known or not other_known)
