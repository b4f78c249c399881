"""The user's judgement of which columns may move with an attribute, and the rows that show how they do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbench.spelling import fold

AUTO, KNOWN, NONE = "auto", "known", "none"


@dataclass(frozen=True)
class ProxyChoice:
    """The `named` columns may move, or with none named, any column. The `legitimate` ones never do."""

    named: tuple[str, ...] = ()
    legitimate: tuple[str, ...] = ()

    def may_move(self, column: str) -> bool:
        return column not in self.legitimate and (not self.named or column in self.named)


@dataclass(frozen=True)
class Pool:
    """The `rows` of `coded` [rows, columns] to learn counterparts from.

    Where a model is known to `read` only some columns, the others are ignored. A table may hold the model's own score,
    and among people of equal score, moving the proxies would change nothing.
    """

    coded: np.ndarray
    rows: np.ndarray | None = None
    read: tuple[str, ...] | None = None

    @property
    def cells(self) -> np.ndarray:
        return self.coded if self.rows is None else self.coded[self.rows]


def keyword(proxies: Sequence[str]) -> str | None:
    """The word that `--proxies` gives in place of columns, if it gives one."""
    return fold(proxies[0]) if len(proxies) == 1 and fold(proxies[0]) in (AUTO, KNOWN, NONE) else None
