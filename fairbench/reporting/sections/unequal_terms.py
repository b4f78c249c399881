"""What a table must say of how its methods were tuned, so that it flatters none of them."""

from collections.abc import Iterable, Sequence

from fairbench.results.comparison import ResultColumn, ResultTable, grouped, selection_text, shown_value
from fairbench.results.names import counted, listed
from fairbench.results.records import Record
from fairbench.results.sweeps import sweeps


def tuning_notes(columns: Sequence[ResultColumn]) -> list[str]:
    """Who was tuned, among how many candidates, and by what rule."""
    tuned = [column for column in columns if column.budget > 1]
    return [
        f"Tuned for each seed on validation rows, as the {selection_text(same[0].ok[0])}: "
        f"{listed((column.label for column in same), 20)}."
        for same in grouped(tuned, lambda column: selection_text(column.ok[0]))
    ]


def tuning_warnings(columns: Sequence[ResultColumn]) -> list[str]:
    """One, if the methods did not all try as many candidates."""
    working = sorted((column for column in columns if column.ok), key=lambda column: -column.budget)
    budgets = grouped(working, lambda column: column.budget)
    if len(budgets) < 2:
        return []
    parts = [f"{counted(same[0].budget, 'candidate')} for {listed((c.label for c in same), 6)}" for same in budgets]
    return [f"Tuning was unequal, which favours the methods that had more: {'; '.join(parts)}."]


def search_warnings(columns: Sequence[ResultColumn]) -> list[str]:
    """A condition that did not hold, and a training setting that a search gave to some methods alone."""
    unmet = {column: sum((run.search or {}).get("met") is False for run in column.ok) for column in columns}
    found = []
    counts = [f"{each.label} in {count} of {counted(len(each.ok), 'run')}" for each, count in unmet.items() if count]
    if counts:
        found.append(f"The selection's condition was not met, even on validation rows, by {listed(counts, 20)}.")
    settings = {column: _own_settings(column.ok) for column in columns if column.ok}
    if len(set(settings.values())) > 1:
        own = [f"{column.label} had {text}" for column, text in settings.items() if text]
        found.append(f"Training was unequal: {'; '.join(own)}.")
    return found


def sweep_warnings(tables: Iterable[ResultTable]) -> list[str]:
    swept = dict.fromkeys(sweep.label for table in tables for sweep in sweeps(table))
    text = (
        f"{listed(swept)} ran with several values of an option, each scored on test rows. Picking the best of them is "
        "tuning on test rows, and flatters it beside a method that ran once. Use --tune to choose one."
    )
    return [text] if swept else []


def _own_settings(runs: Sequence[Record]) -> str:
    """The settings in which every candidate of some run departs alike from the table's."""
    found = {}
    for run in runs:
        trials = [trial.get("training") or {} for trial in (run.search or {}).get("trials", ())]
        for key, value in trials[0].items() if trials else ():
            if all(each.get(key) == value for each in trials) and value != run.training.get(key):
                found[key] = f"{key}={shown_value(value)}"
    return ", ".join(found[key] for key in sorted(found))
