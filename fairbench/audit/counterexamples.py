"""The rows that a diagnosis found, with their changes made, as the user would write them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairbench.audit.case import Case
from fairbench.audit.diagnosis import Diagnosis
from fairbench.audit.subjects import differs
from fairbench.data.columns import Column
from fairbench.data.one_hot import declared
from fairbench.data.reading import find_column
from fairbench.data.writing import free_name
from fairbench.results.records import Fields
from fairbench.spelling import as_text


def described(case: Case, found: Diagnosis) -> list[Fields]:
    """Each row's number, its two decisions and its changes."""
    schema = case.dataset.schema
    flips: list[Fields] = [
        {
            "row": int(number) + 1,
            "decision": schema.classes[before],
            "changed_decision": schema.classes[after],
            "changes": [],
        }
        for number, before, after in zip(
            case.dataset.cells.index[found.rows], found.decisions, found.changed_decisions, strict=True
        )
    ]
    for position, cells in found.changes.items():
        column, own = schema.columns[position], case.subject.coded[found.rows, position]
        moved, linked = np.flatnonzero(differs(own, cells)), column.name not in case.dataset.sensitive
        for index, old, new in zip(moved, _shown(column, own[moved]), _shown(column, cells[moved]), strict=True):
            flips[index]["changes"].append({"column": column.name, "from": old, "to": new, "linked": linked})
    return flips


def as_table(case: Case, found: Diagnosis, sentences: Sequence[str]) -> pd.DataFrame:
    """Each row with its change made, ready for `predict`, and beside it what it was and the sentence about it."""
    schema, cells = case.dataset.schema, case.dataset.cells.iloc[found.rows].reset_index(drop=True)
    coded, added = case.subject.coded[found.rows], []
    for position, column in enumerate(schema.columns):
        name = find_column(column.name, list(cells.columns))
        before, after = coded[:, position], found.changes.get(position)
        if after is not None:
            added.append((f"original_{name}", cells[name]))
        cells[name] = _rewritten(column, cells[name], before, before if after is None else after)
    for each in declared(case.dataset.description):
        if (position := schema.names.index(each.attribute)) in found.changes:
            cells = each.written(schema.columns[position].decode(found.changes[position]), cells, case.dataset.cells)
    added.append(("model_decision", pd.Series(schema.label_values(found.decisions))))
    added.append(("changed_decision", pd.Series(schema.label_values(found.changed_decisions))))
    added.append(("change", pd.Series(sentences, dtype=object)))
    cells.insert(0, free_name("row", cells.columns), case.dataset.cells.index[found.rows] + 1)
    for name, values in added:
        cells[free_name(name, cells.columns)] = values
    return cells


def _shown(column: Column, coded: np.ndarray) -> list[str | None]:
    """Coded values as the user would write them; None where one is missing."""
    distinct, places = np.unique(coded, return_inverse=True)
    cells = zip(distinct, column.decode(distinct), strict=True)
    texts = [None if np.isnan(value) else as_text(cell).removesuffix(" 00:00:00") for value, cell in cells]
    return [texts[place] for place in places]


def _rewritten(column: Column, cells: pd.Series, before: np.ndarray, after: np.ndarray) -> pd.Series:
    """The table's own `cells`, with the changed ones replaced.

    So are numbers and dates in a local spelling, such as 1,5: beside the new values, they could be misread.
    """
    stale = differs(before, after)
    if pd.api.types.is_string_dtype(cells.dtype):
        if column.kind == "number":
            stale |= differs(pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan), before)
        elif column.kind == "date":
            stale = ~np.isnan(after)
        new = pd.Series(_shown(column, after[stale]), dtype=object)
    else:
        new = column.decode(after[stale])
    if not stale.any():
        return cells
    result = cells.to_numpy(dtype=object, copy=True)
    result[stale] = new.to_numpy(dtype=object)
    return pd.Series(result, dtype=object).infer_objects()
