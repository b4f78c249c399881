"""What a method may know of the proxies: which they are in each run, and learned counterparts to train on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.proxy_choice import ProxyChoice
from fairbench.data.randomness import stream

if TYPE_CHECKING:
    from fairbench.proxies import Learned


@dataclass(frozen=True)
class Proxies:
    """The user's `choice`, and the attributes in the groups that the audit moves people between."""

    grouped: Counterparts
    choice: ProxyChoice

    def learn(self, coded: np.ndarray, warnings: list[str]) -> "Learned":
        from fairbench.proxies import learn

        learned = learn(self.grouped, coded, self.choice)
        warnings += [
            f"Training found no proxy of {mover.attribute.name!r}, so the method uses none."
            for mover in learned.movers
            if not mover.steps
        ]
        return learned

    def columns(self, coded: np.ndarray, warnings: list[str]) -> list[int]:
        """The positions of the columns that the user named; or else of those that depend on an attribute in `coded`."""
        if not self.choice.named:
            return self.learn(coded, warnings).proxies
        return [place for place, name in enumerate(self.grouped.schema.names) if self.choice.may_move(name)]

    def draw(self, coded: np.ndarray, count: int, seed: int, warnings: list[str]) -> list[Changes]:
        """`count` counterparts of each row of `coded` [rows, columns], which go round its other groups in turn.

        They are drawn apart from the audit's. A row that cannot move stands for its own counterparts. Where no proxy
        was found, as in a small table, the linked columns still move.
        """
        learned, drawn = self.learn(coded, warnings), []
        generator, grouped = stream(seed, "proxy turns"), self.grouped
        if not learned.proxies:
            others = (grouped.changes(grouped.draw(generator, len(coded))) for _ in range(count))
            return [grouped.linked_changes(coded, changes) for changes in others]
        start = generator.integers(2**30, size=len(coded))
        a_round = sum(len(mover.usable) - 1 for mover in learned.movers if mover.steps)
        for turn in range(count):
            if turn % a_round == 0:
                moved = learned.move(coded, draw=f"training {seed} {turn}")
                moves = [move for each in moved.attributes if each.mover.steps for move in each.moves]
                choices = np.zeros(len(coded), dtype=np.int64)
                for move in moves:
                    choices[move.rows] += 1
            wait = (start + turn) % choices.clip(min=1)
            changes = {place: coded[:, place].copy() for move in moves for place in move.changes}
            for move in moves:
                now = wait[move.rows] == 0
                for place, cells in move.changes.items():
                    changes[place][move.rows[now]] = cells[now]
                wait[move.rows] -= 1
            drawn.append(changes)
        return drawn
