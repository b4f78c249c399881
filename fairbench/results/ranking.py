"""One model's tables side by side, with each method matched across them. Ranks and pooled means both start here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from fairbench.errors import InputError
from fairbench.results.comparison import ResultColumn, ResultTable, canonical, differences, grouped, qualified
from fairbench.results.names import counted, method_label, method_order
from fairbench.results.readings import Reading, average
from fairbench.results.records import Record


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
        for entrant in matched(self.tables, "rank", "--across"):
            entrant.label = qualified(entrant.label, *entrant.models_other_than(self.model))
            for column in entrant.columns.values():
                column.label = entrant.label
            takes_part = any(record.status != "declined" for record in entrant.records)
            (self.entrants if takes_part else self.declined).append(entrant)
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


def by_dataset(tables: Iterable[ResultTable]) -> list[list[ResultTable]]:
    return grouped(tables, lambda table: table.dataset)


def over_datasets(datasets: list[list[ResultTable]], figure: Callable[[ResultTable], Reading | None]) -> Reading | None:
    """The mean over each dataset's settings, then over datasets. A mean of only those that worked would flatter."""
    readings = [list(map(figure, settings)) for settings in datasets]
    if readings and all(settings and all(settings) for settings in readings):
        return average([average(list(filter(None, settings))) for settings in readings])
    return None


def matched(tables: Sequence[ResultTable], verb: str, flag: str) -> list[Entrant]:
    """Each configuration that was trained. Options part a method only if a table has it twice.

    An error names `verb` and `flag`.
    """
    homes = {column: table for table in tables for column in _trained(table)}

    def by_table(columns: list[ResultColumn]) -> dict[ResultTable, ResultColumn]:
        return {homes[column]: column for column in columns}

    entrants = []
    for same in grouped(sorted(homes, key=lambda column: method_order(column.method)), lambda column: column.method):
        variants = [same]
        if len(by_table(same)) < len(same):
            variants = grouped(same, lambda column: canonical(column.options))
        texts = differences([variant[0].options for variant in variants])
        for variant, text in zip(variants, texts, strict=True):
            entrant = Entrant(qualified(method_label(same[0].method), text), by_table(variant))
            if len(entrant.columns) < len(variant):
                raise InputError(
                    f"Cannot {verb} {entrant.label}: one setting holds two versions of it with the same options. "
                    f"Delete the older one from the results folder, or leave out {flag}."
                )
            entrants.append(entrant)
    return entrants
