"""What the caller asks of the reader, what the reader has to tell the user, and the words it says it in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from fairbench.errors import InputError
from fairbench.options import ReadOptions
from fairbench.spelling import fold

Kind = Literal["number", "text", "date"]

# A model finds its test rows by a digest of its table, so it must go on reading that table as it did in training.
# A correction that changes what a readable file gives therefore needs a new edition. Release 0.1.0 is edition 1.
EDITION = 2


@dataclass
class ReadContext:
    """One reading of one table. `read_table` explains the first five fields; the steps fill in the others."""

    options: ReadOptions
    expected: set[str]  # folded
    kinds: Mapping[str, Kind]
    needs_all: bool
    edition: int
    notices: list[str] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)
    detected: dict[str, str | int | None] = field(default_factory=dict)  # values for the fields of ReadOptions
    faults: dict[str, str] = field(default_factory=dict)

    def tell(self, notice: str) -> None:
        self.notices.append(notice)

    def fault(self, name: str, message: str) -> None:
        """Stop, unless the job can do without this column."""
        if self.needs_all or fold(name) in self.expected:
            raise InputError(message)
        self.faults[name] = message


def quote(value: object) -> str:
    """A cell or a name, short enough for a message and with its control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "…")


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few of the distinct `values`, quoted."""
    items = list(dict.fromkeys(values))
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + more
