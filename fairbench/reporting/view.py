"""The choices that shape a report, whatever its format."""

from collections.abc import Iterable
from typing import Any

from fairbench.errors import InputError, unknown
from fairbench.options import Presentation, Published
from fairbench.reporting.invocation import Invocation
from fairbench.results.comparison import ResultTable, tables
from fairbench.results.gates import Gate, parse_gate
from fairbench.results.metrics import CONFUSION_METRICS, IMPACT_RATIO, METRICS
from fairbench.results.names import CORNERS, direction, is_method, metric_name, metric_names
from fairbench.results.pooling import pool
from fairbench.results.ranking import Board, Standings, boards
from fairbench.results.records import Record
from fairbench.results.regret import Regrets, planted_boards
from fairbench.results.statistics import TIE


class View(Presentation):
    title: str | None = None
    notes: tuple[str, ...] = ()
    groups: bool = False  # each group's selection rate, in a report of one record
    short: bool = False  # whether a terminal gets only that record's findings, groups and verdicts
    invocation: Invocation | None = None  # without it, a report suggests no command

    def __init__(self, **choices: Any) -> None:
        super().__init__(**choices)
        # A misspelt metric is refused when the view is made, which is before training.
        primary, metrics = metric_name(self.primary), metric_names(self.metrics)
        if self.metrics and not metrics:
            raise InputError("--metrics is empty. Give names with commas between, or leave it out.")
        vars(self).update(primary=primary, metrics=metrics)  # it is frozen from here on
        if self.at is not None and not self.across:
            raise InputError("--at is a part of the report that --across makes. Add --across.")
        if any("[" in name for name in self.level.names):
            raise InputError("--at takes a metric over all the attributes, with no brackets.")
        if self.across and self.pooled:
            raise InputError("--across ranks the datasets that --pooled averages. Choose one, or add --no-pooled.")
        if self.across and not direction(self.primary):
            raise InputError(f"--across cannot rank by {self.primary}, where neither end is better. Change --primary.")

    def check_against(self, methods: Iterable[str]) -> None:
        """Refuse a reference that is not one of `methods`."""
        names = list(dict.fromkeys(methods))
        if self.against is not None and not any(is_method(self.against, name) for name in names):
            raise InputError(f"--against must be one of the methods compared. {unknown('method', self.against, names)}")

    def metric(self, name: str) -> str:
        """The figure that stands for `name` in this view."""
        return CORNERS + name if self.corners and name in CONFUSION_METRICS else name

    @property
    def fta(self) -> str:
        return self.metric("fta")

    @property
    def level(self) -> Gate:
        return parse_gate("fta >= 0.95" if self.at is None else self.at, None)

    def planted(self, records: Iterable[Record]) -> list[Regrets]:
        """The runs on planted bias, which take no part in `tables` or `boards`."""
        return planted_boards(records, self.held_out)

    def tables(self, records: Iterable[Record]) -> list[ResultTable]:
        found = tables((record for record in records if not record.planted), self.against)
        return pool(found, self.pool_by) if self.pooled else found

    def boards(self, records: Iterable[Record]) -> list[Board]:
        """For each model, its tables side by side. They are never pooled."""
        return boards(self.replaced(pooled=False).tables(records))

    def standings(self, board: Board) -> tuple[Standings, dict[str, Standings]]:
        """The board ranked on the primary metric; and on each metric of its summary, among which that always is."""
        shown = self.asked or ["acc", self.fta]
        found = {
            metric: Standings(board, metric) for metric in (shown if self.tested in shown else [self.tested, *shown])
        }
        return found[self.tested], found

    def heading(self, table: ResultTable | Board) -> str:
        return table.heading + (", two-corner check" if self.corners else "")

    @property
    def tested(self) -> str:
        """The figure that stands for the primary metric."""
        return self.metric(self.primary)

    @property
    def asked(self) -> list[str]:
        """Likewise for `metrics`."""
        return list(dict.fromkeys(map(self.metric, self.metrics)))

    def quoted(self, table: ResultTable) -> list[Published]:
        """The published figures that are about `table`."""
        return [
            entry
            for entry in self.published
            if set(entry.datasets) == set(table.pooled or [table.dataset])
            and entry.model == table.model
            and (not entry.sensitive or set(entry.sensitive) == set(table.sensitive))
        ]

    def quotation(self, entry: Published, method: str, metric: str) -> str:
        """The entry's figure as it was printed, or nothing."""
        figures = next((found for name, found in entry.figures.items() if is_method(name, method)), {})
        return next((text for name, text in figures.items() if self.metric(metric_name(name)) == metric), "")

    def rows(self, table: ResultTable) -> list[str]:
        """The metrics that were asked for; or else those that some column of `table` defines, in the paper's order."""
        if self.metrics:
            return self.asked
        metrics = [self.metric(name) for name, metric in METRICS.items() if metric.routine or self.groups]
        if not self.corners and any(map(_corners_differ, table.records)):
            metrics.insert(metrics.index("fta_linked"), CORNERS + "fta")
        if len(table.sensitive) > 1:
            # The headline is the worst attribute's, and so hides a change in any other.
            metrics += map(IMPACT_RATIO.of, table.sensitive)
        return [metric for metric in metrics if any(column.readings(metric) for column in table.columns)]


def _corners_differ(record: Record) -> bool:
    corner, full = record.corners.get("fta"), record.metrics.get("fta")
    return corner is not None and (full is None or abs(corner - full) > TIE)
