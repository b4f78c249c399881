"""What each step of reading has to tell the user, and the words it says it in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["number", "text", "date"]


@dataclass
class Report:
    notices: list[str] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)  # detected values of the fields of ReadOptions


def quote(value: object) -> str:
    """A cell or a name, short enough for a message and with its control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "…")


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few of `values`, quoted."""
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
