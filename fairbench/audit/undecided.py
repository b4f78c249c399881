"""Rows with no decision, where some group has more than its share of them.

A tool that fails to score one group's applications selects none of those people, yet no rate shows it.
"""

from typing import Any

import numpy as np

from fairbench.audit.group_tables import Decided, tabulate
from fairbench.audit.parity import FIGURES, stand_out
from fairbench.data.dataset import Dataset
from fairbench.notes import Note
from fairbench.results.names import listed


def add_undecided_doubts(fields: dict[str, Any], decisions: np.ndarray, everyone: Dataset) -> None:
    """Give the group tables in `fields` their figures with such rows counted as not selected.

    `decisions` [rows] are those of `everyone`, and -1 where there is none.
    """
    schema, weights, minimum = everyone.schema, everyone.weights, everyone.description.min_group
    present = Decided((decisions >= 0).astype(np.intp), None, ("none", "some"), 1, weights)
    filled = np.where(decisions < 0, len(schema.classes), decisions)
    counted = Decided(filled, everyone.labels, (*schema.classes, "none"), schema.favorable, weights)
    entries = {tuple(entry["attributes"]): entry for entry in fields["groups"]}
    for shares, table in zip(
        *(tabulate(everyone.groupings, each, minimum)[0] for each in (present, counted)), strict=True
    ):
        rates = shares.counted.selection
        lacking = np.flatnonzero(stand_out(rates, rates, lower_only=True))
        if not len(lacking) or (entry := entries.get(tuple(table.attributes))) is None:
            continue
        names = [", ".join(shares.values[index]) for index in lacking]
        reason = (
            f"{' × '.join(table.attributes)}: significantly more rows have no decision in {listed(map(repr, names), 6)}"
            ", and are in no figure. Fill in their cells, or take out those who were never assessed."
        )
        entry["doubts"].append({"kind": "undecided", "groups": names, "figures": table.figures, "reason": reason})
        if len(table.attributes) == 1:
            fields["warnings"].append(Note("undecided", reason, FIGURES, table.attributes[0]))
