"""What sets a table's methods on unequal terms: what they must be told, and chance in their decisions."""

from collections.abc import Sequence

from fairbench.results.comparison import ResultColumn
from fairbench.results.names import listed

_MARKS = {
    "needs_attribute": ("†", "needs a sensitive attribute at decision time."),
    "randomised": ("‡", "decides by chance: its rates are expectations, and its FTA and TFR are undefined."),
}


def trait_marks(column: ResultColumn) -> str:
    """What follows the column's label."""
    return "".join(mark for trait, (mark, _) in _MARKS.items() if column.declares(trait))


def trait_notes(columns: Sequence[ResultColumn]) -> list[str]:
    """What the marks mean, and where the lack of one means nothing."""
    notes = [" ".join(text) for trait, text in _MARKS.items() if any(column.declares(trait) for column in columns)]
    answers = {column.label: column.declares("needs_attribute") for column in columns if column.ok}
    if any(answers.values()) and (silent := [label for label, answer in answers.items() if answer is None]):
        notes.append(f"The records of {listed(silent)} do not say whether an attribute is needed.")
    return [" ".join(notes)] if notes else []
