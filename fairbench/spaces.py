"""The values that a search may try for one option: a list, or a range."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_DIGITS = 3  # significant ones, so that a chosen value can be read and typed


@dataclass(frozen=True)
class Range:
    """Every number from `low` to `high`. With `log`, each factor of ten gets as many candidates as any other.

    An option that takes whole numbers gets whole numbers.

    Example:
        search_space = {"weight": Range(0.01, 100, log=True), "depth": Range(1, 4), "linked": [False, True]}
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not all(type(end) in (int, float) and math.isfinite(end) for end in (self.low, self.high)):
            raise ValueError(f"a range runs between two finite numbers, not {self.low!r} and {self.high!r}")
        if self.low >= self.high:
            raise ValueError(f"a range's low end must be below its high end, and {self.low} is not below {self.high}")
        if not isinstance(self.log, bool):
            raise ValueError(f"a range's log is true or false, not {self.log!r}")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range must start above 0, not at {self.low}")

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def at(self, share: float) -> float:
        """The value that lies `share` of the way along, from 0 to 1."""
        # Half a step beyond each end, so that the ends are as likely as the whole numbers between them.
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        # A narrow range needs more digits to hold different values.
        digits = _DIGITS + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return min(max(round(value) if self.whole else float(f"{value:.{digits}g}"), self.low), self.high)


Choices = Range | Sequence[Any]
Space = Mapping[str, Choices]


def as_choices(given: Any) -> Range | tuple[Any, ...]:
    """A range from itself or from a table with `low` and `high`; else a list, where one value is a list of one."""
    if isinstance(given, Mapping) and given.keys() & {"low", "high"}:
        if not {"low", "high"} <= given.keys() <= {"low", "high", "log"}:
            raise ValueError("write a range as { low = 0.01, high = 1, log = true }, where log may be left out")
        return Range(**given)
    if isinstance(given, Range):
        return given
    if not (listed := tuple(given) if isinstance(given, list | tuple | range) else (given,)):
        raise ValueError("the list of values is empty")
    return listed


def read_choices(text: str) -> Range | tuple[str, ...]:
    """Values as a flag gives them: "1,2,4", "0..1" or "log:0.01..1". Semicolons part values that hold commas."""
    low, dots, high = text.strip().removeprefix("log:").partition("..")
    if not dots:
        return as_choices([part.strip() for part in text.split(";" if ";" in text else ",") if part.strip()])
    try:
        ends = float(low), float(high)
    except ValueError:
        raise ValueError(f"write a range as 0..1 or log:0.01..1, not {text!r}") from None
    return Range(*ends, log=text.strip().startswith("log:"))


def value_at(values: Choices, share: float) -> Any:
    """The value that lies `share` of the way through `values`, from 0 to 1."""
    return values.at(share) if isinstance(values, Range) else values[min(int(share * len(values)), len(values) - 1)]


def size(space: Space) -> float:
    """How many combinations there are; infinitely many, with a range of real numbers."""
    return math.prod(
        (values.high - values.low + 1 if values.whole else math.inf) if isinstance(values, Range) else len(values)
        for values in space.values()
    )


def as_flag(values: Choices) -> str:
    """The text that `read_choices` reads as `values`."""
    if isinstance(values, Range):
        ends = f"{values.low:g}..{values.high:g}"
        return f"log:{ends}" if values.log else ends
    texts = [",".join(map(str, each)) if isinstance(each, list | tuple) else str(each) for each in values]
    return (";" if any("," in text for text in texts) else ",").join(texts)
