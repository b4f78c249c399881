"""A board's methods ranked on one metric. docs/ranking.md has the rules, and the reason for each."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from statistics import fmean

import numpy as np

from fairbench.results.comparison import DIGITS, Mean, ResultColumn, ResultTable, constant_mean
from fairbench.results.evidence import BETTER, DOMINATED, WORSE, Contrast, contrasts
from fairbench.results.names import direction, needs_fixed_decisions
from fairbench.results.ranking import Board, Entrant, by_dataset, over_datasets
from fairbench.results.readings import Reading
from fairbench.results.statistics import RankTest, rank_test

Score = tuple[float, bool]  # a figure of which higher is better, and whether it is known to be no worse than that
COLLAPSED, INCOMPLETE, MISSING, NO_VALUE = "collapsed", "incomplete", "missing", "undefined"


class Standings:
    """`unranked` has the methods to which the metric does not apply, each with 'randomised' or 'undefined'.

    `entries` has the others, for the tables in which some of them defines the metric, each with why it forfeits there
    or with None. Those that forfeit share the last places, whatever their figures.
    """

    def __init__(self, board: Board, metric: str) -> None:
        self.board, self.metric = board, metric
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
        summary, sign = self.summary(entrant, table), direction(self.metric)
        if summary is None or self.entries[table][entrant]:
            return -math.inf, False
        worst = summary.side(-sign)
        return round(sign * (summary.value if worst is None else worst), DIGITS), worst is not None

    @cached_property
    def places(self) -> dict[ResultTable, dict[Entrant, float]]:
        """The ranks in each table where some method has not forfeited."""
        return {
            table: _ranks({entrant: self._score(entrant, table) for entrant in forfeits})
            for table, forfeits in self.entries.items()
            if direction(self.metric) and not all(forfeits.values())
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
    def _contrasts(self) -> dict[ResultColumn | None, Contrast]:
        return {test.column: test for table in self.entries for test in contrasts(table, self.metric)}

    def contrast(self, entrant: Entrant, table: ResultTable) -> Contrast | None:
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
