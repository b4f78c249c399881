"""Finding the sweeps in a table: columns of one method that differ in one number alone."""

from dataclasses import dataclass
from typing import Any

from fairbench.results.comparison import ResultColumn, ResultTable, base_label, grouped, varied_keys


@dataclass(frozen=True)
class Sweep:
    """One method at several values of `option`. `columns` is keyed by the value, in rising order."""

    label: str
    option: str
    columns: dict[float, ResultColumn]


def sweeps(table: ResultTable) -> list[Sweep]:
    """They are found from the options, so runs that a shell loop made count as those of --sweep do."""
    found = []
    fixed = [column for column in table.columns if column.ok and column.first.search is None]
    for columns in grouped(fixed, lambda column: base_label(column.first)):
        options = [column.first.options for column in columns]
        varied = varied_keys(options)
        values: list[Any] = [each.get(varied[0]) for each in options] if len(varied) == 1 else []
        if values and all(type(value) in (int, float) for value in values) and len(set(values)) == len(values):
            by_value = dict(sorted(zip(values, columns, strict=True)))
            found.append(Sweep(base_label(columns[0].first), varied[0], by_value))
    return found
