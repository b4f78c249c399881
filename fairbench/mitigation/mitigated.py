"""What either way of mitigating gives."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fairbench.results.records import Record
from fairbench.results.verdicts import Verdict


class Mitigated(NamedTuple):
    """Two records of the same test rows, the verdicts on the second, and its model, with what writes that to a file."""

    before: Record
    after: Record
    verdicts: Sequence[Verdict]
    model: Any
    write: Callable[[Path], None]
