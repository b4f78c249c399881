"""One model's tables side by side, with each method matched across them and all on the same seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fairbench.errors import InputError
from fairbench.results.comparison import ResultColumn, ResultTable, grouped
from fairbench.results.pooling import match_columns
from fairbench.results.records import Record


@dataclass(eq=False)
class Entrant:
    """One configuration of a method, with its column in every table that has one."""

    label: str
    columns: dict[ResultTable, ResultColumn]

    @cached_property
    def whole(self) -> ResultColumn:
        """All its runs together. Seeds repeat in it, so it serves to count and name runs, not to average them."""
        return ResultColumn(self.label, [record for column in self.columns.values() for record in column.records])


@dataclass(eq=False)
class Board:
    """The methods that were run with one model. A table is one setting of a dataset, and a dataset may have several."""

    model: str
    tables: list[ResultTable]
    entrants: list[Entrant]
    declined: list[Entrant]  # those that decline this model on every dataset, and so take no part
    unshared: list[Record]  # runs on seeds that some method lacks, which are left out
    untrained: bool  # whether mitigated models, outside models or decisions were left out

    @property
    def heading(self) -> str:
        count = len(self.datasets)
        return f"{self.model} across {count} dataset{'s' * (count != 1)}"

    @cached_property
    def datasets(self) -> dict[str, list[ResultTable]]:
        return {same[0].dataset: same for same in grouped(self.tables, lambda table: table.dataset)}

    @property
    def records(self) -> list[Record]:
        return [record for table in self.tables for record in table.records]

    @property
    def reference(self) -> Entrant | None:
        references = [table.reference for table in self.tables]
        return next((each for each in self.entrants if any(c in references for c in each.columns.values())), None)

    def name(self, table: ResultTable) -> str:
        """The dataset, and what tells `table` from its other settings."""
        several = len({frozenset(each.sensitive) for each in self.datasets[table.dataset]}) > 1
        details = ", ".join(filter(None, ["+".join(table.sensitive) * several, table.variant]))
        return table.dataset + (f" ({details})" if details else "")


def boards(tables: Sequence[ResultTable]) -> list[Board]:
    """One for each model. Only runs trained from scratch take part."""
    trained = [
        replace(table, columns=columns)
        for table in tables
        if (columns := [column for column in table.columns if column.origin == "trained"])
    ]
    if tables and not trained:
        raise InputError("--across needs runs trained from scratch, and there are none here. Leave it out.")
    untrained = any(column.origin != "trained" for table in tables for column in table.columns)
    return [_board(same, untrained) for same in grouped(trained, _requested_model)]


def _requested_model(table: ResultTable) -> str:
    return table.records[0].requested_model or table.records[0].model


def _board(tables: list[ResultTable], untrained: bool) -> Board:
    model, shared, unshared = _requested_model(tables[0]), [], []
    for table in tables:
        # Some splits are easier than others, so means over different seeds would rank the splits.
        seeds = [{record.seed for record in column.records} for column in table.columns if column.ok]
        common = set.intersection(*seeds) if seeds else set()
        columns = []
        for column in table.columns:
            kept = [record for record in column.records if not (common and column.ok) or record.seed in common]
            unshared += [record for record in column.records if common and column.ok and record.seed not in common]
            columns.append(ResultColumn(column.label, kept))
        shared.append(replace(table, columns=columns))
    entrants: list[Entrant] = []
    declined: list[Entrant] = []
    for label, parts in match_columns(shared, "rank", "--across"):
        own = sorted({record.model for column in parts.values() for record in column.ok} - {model})
        entrant = Entrant(label + (f" ({', '.join(own)})" if own else ""), parts)
        takes_part = any(record.status != "declined" for record in entrant.whole.records)
        (entrants if takes_part else declined).append(entrant)
    return Board(model, shared, entrants, declined, unshared, untrained)
