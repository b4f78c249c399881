"""A board's methods ranked on one metric. docs/ranking.md has the rules, and the reason for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import TypeVar

import numpy as np

from fairbench.results.comparison import DIGITS, ResultColumn, ResultTable, Summary
from fairbench.results.evidence import BETTER, DOMINATED, WORSE, Contrast, contrasts
from fairbench.results.friedman import RankTest, rank_test
from fairbench.results.names import direction, needs_fixed_decisions
from fairbench.results.ranking import Board, Entrant, by_dataset, over_datasets
from fairbench.results.readings import Reading

Score = TypeVar("Score")
COLLAPSED, INCOMPLETE, MISSING, NO_VALUE = "collapsed", "incomplete", "missing", "undefined"


@dataclass(frozen=True)
class Entry:
    """One method in one table. With a `forfeit`, which is its cause, it shares the last places whatever its figure."""

    summary: Summary | None
    forfeit: str | None


class Standings:
    """`unranked` has the methods to which the metric does not apply, each with 'randomised' or 'undefined'.

    `entries` has the others, for the tables in which some of them defines the metric.
    """

    def __init__(self, board: Board, metric: str) -> None:
        self.board, self.metric = board, metric
        self.unranked: dict[Entrant, str] = {}
        for entrant in board.entrants:
            whole = entrant.whole
            if whole.declares("randomised") and needs_fixed_decisions(metric):
                self.unranked[entrant] = "randomised"
            elif whole.ok and not whole.collapsed and not whole.readings(metric):
                self.unranked[entrant] = NO_VALUE
        self.ranked = [entrant for entrant in board.entrants if entrant not in self.unranked]
        self.entries: dict[ResultTable, dict[Entrant, Entry]] = {}
        for table in board.tables:
            columns = {entrant: entrant.columns.get(table) for entrant in self.ranked}
            if seeds := {seed for column in columns.values() if column for seed in column.readings(metric)}:
                self.entries[table] = {entrant: self._entry(column, seeds) for entrant, column in columns.items()}
        self._settings = by_dataset(self.entries)

    def _entry(self, column: ResultColumn | None, defined: set[int]) -> Entry:
        """`defined` are the seeds on which some method has a value. To lack one on another is nobody's fault."""
        if column is None or not column.ok:
            return Entry(None, column.status if column else MISSING)
        summary = column.summary(self.metric)
        if column.broken or (summary and summary.n < sum(record.seed in defined for record in column.ok)):
            return Entry(summary, INCOMPLETE)
        if column.collapsed:
            return Entry(summary, COLLAPSED)
        return Entry(summary, NO_VALUE if summary is None else DOMINATED if column.dominated() else None)

    @cached_property
    def places(self) -> dict[ResultTable, dict[Entrant, float]]:
        """The ranks in each table where some method has not forfeited."""
        sign = direction(self.metric)
        return {
            table: _ranks(entries, partial(_duel, sign=sign))
            for table, entries in self.entries.items()
            if sign and not all(entry.forfeit for entry in entries.values())
        }

    @cached_property
    def ranks(self) -> dict[str, dict[Entrant, float]]:
        """By dataset. One with several settings orders the methods by their total rank in those, and so counts once."""
        found = {}
        for tables in by_dataset(self.places):
            totals = {entrant: sum(self.places[table][entrant] for table in tables) for entrant in self.ranked}
            found[tables[0].dataset] = _ranks(totals, lambda ours, theirs: theirs - ours)
        return found

    @cached_property
    def mean_ranks(self) -> dict[Entrant, float]:
        """The best first."""
        means = {each: fmean(ranks[each] for ranks in self.ranks.values()) for each in self.ranked if self.ranks}
        return dict(sorted(means.items(), key=lambda item: item[1]))

    @property
    def order(self) -> list[Entrant]:
        return [*self.mean_ranks, *(entrant for entrant in self.board.entrants if entrant not in self.mean_ranks)]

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
    def _contrasts(self) -> dict[ResultColumn, Contrast]:
        return {test.column: test for table in self.entries for test in contrasts(table, self.metric)}

    def contrast(self, entrant: Entrant, table: ResultTable) -> Contrast | None:
        """Its test against the reference, as the table's own report has it."""
        known = table in entrant.columns and entrant not in self.unranked
        return self._contrasts.get(entrant.columns[table]) if known else None

    def tally(self, entrant: Entrant) -> tuple[int, int]:
        """On how many datasets it is shown better than the reference in every setting, and worse in any."""
        outcomes = [
            {test.outcome if (test := self.contrast(entrant, table)) else None for table in tables}
            for tables in self._settings
        ]
        return sum(each == {BETTER} for each in outcomes), sum(WORSE in each for each in outcomes)

    def forfeits(self, entrant: Entrant) -> list[str]:
        """The ranked datasets on which it forfeits some setting."""
        tables = [table for table in self.places if entrant in self.ranked and self.entries[table][entrant].forfeit]
        return list(dict.fromkeys(table.dataset for table in tables))

    def mean(self, entrant: Entrant) -> Reading | None:
        """Over each dataset's settings, then over datasets. A mean of only those that worked would flatter it."""

        def figure(table: ResultTable) -> Summary | None:
            entry = self.entries[table][entrant]
            return None if entry.forfeit == INCOMPLETE else entry.summary

        return None if entrant in self.unranked else self._over_datasets(figure)

    def constant(self, table: ResultTable) -> Summary | None:
        return table.constant.summary(self.metric) if table.constant else None

    @property
    def constant_mean(self) -> Reading | None:
        return self._over_datasets(self.constant)

    def _over_datasets(self, figure: Callable[[ResultTable], Summary | None]) -> Reading | None:
        means = [[each.mean if each else None for each in map(figure, tables)] for tables in self._settings]
        return over_datasets(means)


def _ranks(scores: Mapping[Entrant, Score], duel: Callable[[Score, Score], float]) -> dict[Entrant, float]:
    """1, plus the methods that beat it, plus half of those that tie with it. `duel` is positive for a win."""
    found = {}
    for entrant, ours in scores.items():
        results = [duel(ours, theirs) for other, theirs in scores.items() if other is not entrant]
        found[entrant] = 1 + sum(result < 0 for result in results) + results.count(0) / 2
    return found


def _duel(ours: Entry, theirs: Entry, sign: int) -> float:
    """Positive if `ours` wins. Means count as printed, and an inexact one at its worst."""
    if ours.forfeit or theirs.forfeit or ours.summary is None or theirs.summary is None:
        return bool(theirs.forfeit) - bool(ours.forfeit)
    (first, first_known), (second, second_known) = (_worst(each.mean, sign) for each in (ours.summary, theirs.summary))
    if first_known == second_known:
        return first - second
    # A figure that may be any amount too good can lose to one that is known, and never beats it.
    return max(first - second, 0) if first_known else min(first - second, 0)


def _worst(reading: Reading, sign: int) -> tuple[float, bool]:
    """Its worst possible value, turned so that higher is better, and True; or else its own value, and False."""
    side = reading.side(-sign)
    return round(sign * (reading.value if side is None else side), DIGITS), side is not None
