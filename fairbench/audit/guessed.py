"""A good outcome that nobody named. Where 1 means "defaults", a ratio of the 1s can pass while the approvals fail."""

from collections.abc import Sequence
from typing import Any

from fairbench.audit.group_tables import GroupTable
from fairbench.data.labels import sounds_bad, sounds_good
from fairbench.notes import Note
from fairbench.results.metrics import FOUR_FIFTHS

_ONE_SIDED = ("impact_ratio", "eod")  # SPD and AVOD are the same for either of two classes


def add_outcome_doubts(fields: dict[str, Any], tables: Sequence[GroupTable], column: str) -> None:
    """Give `fields` the other outcome's figures, where the good one of `column`'s two was guessed with no word for it.

    Under a name such as "default" they block a gate. Under one that says nothing, they stand beside its verdict.
    """
    if not tables or sounds_good(column):
        return
    taken = tables[0].fields["class"]
    (other,) = (name for name in tables[0].decided.classes if name != taken)
    guess = f"{taken!r} was taken for the good outcome of {column!r}"
    others = [table.of_other_outcome().figures for table in tables]
    if sounds_bad(column):
        reason = f"{guess}, whose name suggests that {other!r} is. Name the good one with --favorable."
        for table, figures in zip(tables, others, strict=True):
            table.fields["doubts"].append({"kind": "outcome", "groups": [], "figures": figures, "reason": reason})
        fields["warnings"].append(Note("outcome", reason, _ONE_SIDED))
        return
    for table, figures in zip(tables, others, strict=True):
        own, ratio = table.figures["impact_ratio"], figures["impact_ratio"]
        if len(table.attributes) == 1 and own is not None and ratio is not None and ratio < min(own, FOUR_FIFTHS):
            text = f"{table.attributes[0]}: {guess}. If {other!r} is, the impact ratio is {ratio:.3f}. Say which with"
            fields["warnings"].append(
                Note("guessed_outcome", f"{text} --favorable.", ["impact_ratio"], table.attributes[0])
            )
