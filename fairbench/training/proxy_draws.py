"""Learned counterparts to train on: each row in another group, with its proxies moved to match."""

from typing import TYPE_CHECKING

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.randomness import stream

if TYPE_CHECKING:
    from fairbench.proxies.learning import Learned


def draw_counterparts(
    learned: "Learned", grouped: Counterparts, coded: np.ndarray, count: int, seed: int
) -> list[Changes]:
    """`count` counterparts of each row of `coded` [rows, columns], which go round its other groups in turn.

    They are drawn apart from the audit's. A row that cannot move stands for its own counterparts. Where no proxy
    was found, as in a small table, the linked columns still move.
    """
    generator, drawn = stream(seed, "proxy turns"), []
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
