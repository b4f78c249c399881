"""What sets a table's methods on unequal terms, and must be said so that the table flatters none of them.

Some must be told an attribute or decide by chance, some were tuned harder, and some are fair by construction.
"""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from fairbench.reporting.wording import joined, subject
from fairbench.results.comparison import (
    ResultColumn,
    ResultTable,
    base_label,
    grouped,
    selection_text,
    shown_value,
    varied_keys,
)
from fairbench.results.names import BASE_METHOD, counted, listed, method_label
from fairbench.results.ranking import Board

_TRAITS = {
    "needs_attribute": ("†", "needs a sensitive attribute at decision time."),
    "randomised": ("‡", "decides by chance: its rates are expectations, and its FTA and TFR are undefined."),
}


def with_traits(column: ResultColumn) -> str:
    """The column's label, and a mark for each trait."""
    return column.label + "".join(mark for trait, (mark, _) in _TRAITS.items() if column.declares(trait))


def trait_notes(columns: Sequence[ResultColumn]) -> list[str]:
    """What the marks mean, and where the lack of one means nothing."""
    notes = [" ".join(text) for trait, text in _TRAITS.items() if any(column.declares(trait) for column in columns)]
    silent = [column for column in columns if column.ok and column.declares("needs_attribute") is None]
    if silent and any(column.declares("needs_attribute") for column in columns):
        notes.append(f"The records of {listed(silent)} do not say whether an attribute is needed.")
    return [" ".join(notes)] if notes else []


def guarantee_notes(table: ResultTable | Board) -> Iterator[str]:
    """For any grid or figure that would show some columns as perfectly fair."""
    if blind := [column for column in table.working if column.blind]:
        yield (
            f"{subject(blind, 'reads', 'read')} no sensitive attribute, so {'its' if len(blind) == 1 else 'their'} "
            "FTA of 1 is guaranteed. Some groups may still fare worse."
        )


def absence_notes(table: ResultTable, drawn: Container[ResultColumn]) -> Iterator[str]:
    """A figure must not drop a method without a word."""
    if absent := [column for column in table.columns if column not in drawn]:
        yield f"No figures for {listed(absent)}."


def tuning_notes(columns: Sequence[ResultColumn]) -> Iterator[str]:
    """Who was tuned, among how many candidates, and by what rule."""
    tuned = [column for column in columns if column.budget > 1]
    for same in grouped(tuned, lambda column: selection_text(column.first)):
        rule = selection_text(same[0].first)
        yield f"Tuned for each seed on validation rows, as the {rule}: {listed(same, 20)}."


def contest_warnings(shown: ResultTable | Board) -> Iterator[str]:
    """Unequal tuning or training, a search's condition that did not hold, a sweep, and a mixture of versions."""
    columns, tables = shown.working, shown.tables if isinstance(shown, Board) else [shown]
    if tuned := {table: budgets for table in tables if len(budgets := _budgets(table)) > 1}:
        first, budgets = next(iter(tuned.items()))
        everywhere = all(tuned.get(table) == budgets for table in tables)
        yield joined(
            f"Tuning was unequal, which favours the methods that had more: {'; '.join(budgets)}.",
            "" if everywhere else f"That is on {first.place}; it was unequal in {len(tuned)} of {len(tables)} columns.",
        )
    unmet = {column: sum((run.search or {}).get("met") is False for run in column.ok) for column in columns}
    counts = [f"{each.label} in {count} of {counted(len(each.ok), 'run')}" for each, count in unmet.items() if count]
    if counts:
        yield f"The selection's condition was not met, even on validation rows, by {listed(counts, 20)}."
    settings = {column: _own_settings(column) for column in columns}
    if len(set(settings.values())) > 1:
        own = [f"{column.label} had {text}" for column, text in settings.items() if text]
        yield f"Training was unequal: {'; '.join(own)}."
    if swept := dict.fromkeys(method for table in tables for method, *_ in sweeps(table)):
        yield (
            f"{listed(swept)} ran with several values of an option, each scored on test rows. Picking the best "
            "of them is tuning on test rows, and flatters it beside a method that ran once. Use --tune to "
            "choose one."
        )
    if mixed := {column.label: None for table in tables for column in table.columns if column.mixes_versions}:
        yield f"{subject([*mixed], 'mixes', 'mix')} runs from different versions of the code. Train them again."


def _budgets(table: ResultTable) -> list[str]:
    """Who tried how many candidates, from the most."""
    budgets = grouped(sorted(table.working, key=lambda column: -column.budget), lambda column: column.budget)
    return [f"{counted(same[0].budget, 'candidate')} for {listed(same, 6)}" for same in budgets]


def sweeps(table: ResultTable | Board) -> Iterator[tuple[str, str, dict[float, ResultColumn]]]:
    """Each method whose columns differ in one number alone: its label, that option, and the columns by rising value.

    They are found from the options, so runs that a shell loop made count as those of --sweep do.
    """
    fixed = [column for column in table.working if column.first.search is None]
    for columns in grouped(fixed, lambda column: base_label(column.first)):
        varied = varied_keys([column.first.options for column in columns])
        values: list[Any] = [column.first.options.get(varied[0]) for column in columns] if len(varied) == 1 else []
        if values and all(type(value) in (int, float) for value in values) and len(set(values)) == len(values):
            yield base_label(columns[0].first), varied[0], dict(sorted(zip(values, columns, strict=True)))


def wanted_reference(table: ResultTable) -> str:
    """The label of the method that the others should be tested against, whether or not it has a result."""
    return method_label((table.against or BASE_METHOD).lower())


def _own_settings(column: ResultColumn) -> str:
    """The settings in which every candidate of some run departs alike from the table's."""
    found = {}
    for run in column.ok:
        trials = [trial.get("training") or {} for trial in (run.search or {}).get("trials", ())]
        for key, value in trials[0].items() if trials else ():
            if all(each.get(key) == value for each in trials) and value != run.training.get(key):
                found[key] = f"{key}={shown_value(value)}"
    return ", ".join(found[key] for key in sorted(found))
