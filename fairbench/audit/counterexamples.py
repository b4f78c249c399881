"""The rows that flip, by attributes or by proxies, with their changes made, as the user would write them."""

import json
from collections.abc import Sequence
from copy import deepcopy
from operator import itemgetter

import numpy as np
import pandas as pd

from fairbench.audit.case import Case
from fairbench.audit.diagnosis import Diagnosis
from fairbench.audit.proxy_audit import ProxyAudit, altered
from fairbench.audit.subjects import differs
from fairbench.data.columns import Column
from fairbench.data.counterparts import Changes
from fairbench.data.one_hot import declared
from fairbench.data.reading import find_column
from fairbench.data.writing import free_name
from fairbench.results.records import Fields
from fairbench.spelling import as_text


def described(case: Case, found: Diagnosis, least: Changes | None = None) -> list[Fields]:
    """Each row's number, its two decisions and its changes.

    A change says whether it is a linked column's; or, given the `least` changes that would do, whether it is needed.
    """
    schema, numbers = case.dataset.schema, case.dataset.cells.index[found.rows] + 1
    flips: list[Fields] = [
        {"row": number, "decision": schema.classes[before], "changed_decision": schema.classes[after], "changes": []}
        for number, before, after in zip(numbers, found.decisions, found.changed_decisions, strict=True)
    ]
    for position, cells in found.changes.items():
        column, own = schema.columns[position], case.subject.coded[found.rows, position]
        moved, linked = np.flatnonzero(altered(own, cells)), column.name not in case.dataset.sensitive
        needed = least and altered(own, least[position]).tolist()
        for index, old, new in zip(moved, _shown(column, own[moved]), _shown(column, cells[moved]), strict=True):
            mark = {"needed": needed[index]} if needed else {"linked": linked}
            flips[index]["changes"].append({"column": column.name, "from": old, "to": new} | mark)
    return flips


def proxy_flips(case: Case, audits: list[ProxyAudit]) -> Diagnosis:
    """For each row whose decision changes with the proxies moved: one such counterpart, and the columns that did it.

    The counterpart is the first that changes the decision, in a group that its attribute's gaps are measured
    against, or else by attribute and then by the size of its group.

    Counterparts that failed their check are no credible people, so they are passed over. A changed cell is
    marked as needed if the new decision does not stand without it.
    """
    tried = [
        (all(gap.names[1] != move.group for gap in audit.gaps.harmed), audit, move, decisions)
        for audit in audits
        if not audit.failures
        for move, decisions in zip(audit.moved.moves, audit.decisions, strict=True)
    ]
    own, coded, decided, origins = case.decisions, case.subject.coded, case.decisions.copy(), {}
    changes: Changes = {}
    for _, audit, move, decisions in sorted(tried, key=itemgetter(0)):
        first = ((decisions != own) & (decided == own))[move.rows]
        rows, names = move.rows[first], audit.mover.names
        decided[rows] = decisions[rows]
        for place, cells in move.changes.items():
            changes.setdefault(place, coded[:, place].copy())[rows] = cells[first]
        for row, group in zip(rows, audit.moved.groups[rows], strict=True):
            origins[row] = {"attribute": move.attribute, "own_group": names[group], "group": move.group}
    rows = np.flatnonzero(decided != own)
    found = Diagnosis({}, rows, own[rows], {place: cells[rows] for place, cells in changes.items()}, decided[rows])

    # Put each column back in turn, the least telling first, and leave it back if the new decision stands.
    least = deepcopy(found.changes)
    for place, cells in reversed(least.items()):
        moved = np.flatnonzero(altered(coded[rows, place], cells))
        if len(moved) and place not in case.subject.counterparts.positions:
            without = {other: least[other][moved] for other in least if other != place}
            spare = moved[case.subject.decide(rows[moved], without) == decided[rows[moved]]]
            cells[spare] = coded[rows[spare], place]
    flips = zip(described(case, found, least), rows, strict=True)
    found.fields["proxy_flips"] = [flip | origins[row] for flip, row in flips]
    return found


def as_table(case: Case, found: Diagnosis, sentences: Sequence[str]) -> pd.DataFrame:
    """Each row with its change made, ready for `predict`, and beside it what it was and the sentence about it."""
    schema, table = case.dataset.schema, case.dataset.cells
    cells, coded, added = table.iloc[found.rows].reset_index(drop=True), case.subject.coded[found.rows], {}
    for position, column in enumerate(schema.columns):
        name = find_column(column.name, list(cells.columns))
        before, after = coded[:, position], found.changes.get(position)
        if after is not None:
            added[f"original_{name}"] = cells[name]
        cells[name] = _rewritten(column, cells[name], before, before if after is None else after)
    for each in declared(case.dataset.description):
        if (position := schema.names.index(each.attribute)) in found.changes:
            cells = each.written(schema.columns[position].decode(found.changes[position]), cells, table)
    added["model_decision"] = pd.Series(schema.label_values(found.decisions))
    added["changed_decision"] = pd.Series(schema.label_values(found.changed_decisions))
    added["change"] = pd.Series(sentences, dtype=object)
    cells.insert(0, free_name("row", cells.columns), table.index[found.rows] + 1)
    for name, values in added.items():
        cells[free_name(name, cells.columns)] = values
    return cells


def cell_of(column: Column, value: float) -> str | float | None:
    """One coded value as JSON holds it. A number stays a number, and a missing value is None."""
    text = column.show(value) or None
    return json.loads(text) if text and column.kind == "number" else text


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
    stale, is_text = altered(before, after), pd.api.types.is_string_dtype(cells.dtype)
    if is_text and column.kind == "number":
        stale |= differs(column.code(pd.to_numeric(cells, errors="coerce")), before)
    elif is_text and column.kind == "date":
        stale |= ~np.isnan(after)
    if not stale.any():
        return cells
    result = cells.to_numpy(dtype=object, copy=True)
    result[stale] = _shown(column, after[stale]) if is_text else column.decode(after[stale]).tolist()
    return pd.Series(result, dtype=object).infer_objects()
