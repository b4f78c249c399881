"""Moving rows to the other groups of one attribute, a proxy at a time."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairbench.data.columns import Column
from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.randomness import stream
from fairbench.notes import Concern, Note
from fairbench.proxies.chances import Chances, chunks, inputs
from fairbench.proxies.levels import Levels
from fairbench.proxies.transport import Spread, move_category, move_number, rank_numbers
from fairbench.results.metrics import PROXY_METRICS

_RULED_OUT = 0.1


@dataclass(frozen=True)
class Move:
    """The counterparts in one `group` of one `attribute`. `rows` are the rows that are in its other groups."""

    attribute: str
    group: str
    rows: np.ndarray
    changes: Changes


@dataclass(frozen=True)
class Step:
    """How a `proxy` depends on the group and on the columns that are fixed or move before it."""

    proxy: Levels
    chances: Chances
    spreads: list[Spread]  # for a number, one for each group
    reveals: float  # the AUC with which it alone tells the groups apart


@dataclass
class Mover:
    """How rows move between the groups of the `attribute` at `position`, which `counterparts` is over.

    Its `usable` groups are numbered from 0 here, the largest first. `notes` and `figures` are what its checks found.
    """

    counterparts: Counterparts
    attribute: Column
    position: int
    usable: pd.Index
    movable: set[str]  # the other columns are held by the user's word, not for want of evidence
    spread: Spread  # of the attribute's own values, with the groups for bins
    levels: list[Levels] = field(default_factory=list)  # of every column but the attribute
    steps: list[Step] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [self.attribute.group_names[group] for group in self.usable]

    @property
    def fixed(self) -> list[Levels]:
        return [each for each in self.levels if each.name not in self.movable]

    def finding(self, text: str, fails: bool = False) -> Note:
        """What a check found. One that `fails` leaves the attribute's figures undefined."""
        return Note("proxy_failure" if fails else "proxy_check", text, PROXY_METRICS, self.attribute.name)

    def graded(self, value: float, text: str, limits: tuple[float, float], remedy: str = "") -> list[Note]:
        """A finding, if `value` is beyond the first of `limits`. Beyond the second, it fails.

        One with a `remedy` means that the figures may be too high, so no gate passes on them until it is settled.
        """
        if value <= limits[0]:
            return []
        note = self.finding(f"{text} {remedy}".strip(), value > limits[1])
        if remedy and value <= limits[1]:
            note.concern = Concern.DOUBT
        return [note]

    def note(self, text: str, fails: bool = False) -> None:
        self.notes.append(self.finding(text, fails))

    def groups(self, coded: np.ndarray) -> np.ndarray:
        """Each row's group [rows]; -1 where it is unknown or too small."""
        return self.usable.get_indexer(self.attribute.group(coded[:, self.position]))

    def neutral(self, coded: np.ndarray) -> np.ndarray:
        """`coded` with Husband and Wife as one value, if their column is linked and held: it moves by its link."""
        coded = coded.copy()
        for link in self.counterparts.links:
            if link.column not in self.movable:
                cells = coded[:, self.counterparts.schema.position(link.column)]
                cells[np.isin(cells, link.cells)] = link.cells[0]
        return coded

    def moves(self, coded: np.ndarray, order: np.ndarray, draw: str) -> list[Move]:
        """A move for each group. The rows get the random numbers of the stream `draw` in this `order`."""
        groups, draws = self.groups(coded), np.empty((len(coded), len(self.steps) + 1, 2), dtype=np.float32)
        draws[order] = stream(0, f"{draw} {self.attribute.name}").random(draws.shape, dtype=np.float32)
        members = np.flatnonzero(groups >= 0)
        parts = [self._move_chunk(coded[rows], groups[rows], draws[rows]) for rows in chunks(members)]
        return [
            Move(
                self.attribute.name,
                name,
                members[groups[members] != target],
                {place: np.concatenate([part[target][place] for part in parts]) for place in parts[0][target]},
            )
            for target, name in enumerate(self.names)
        ]

    def _move_chunk(self, coded: np.ndarray, groups: np.ndarray, draws: np.ndarray) -> list[Changes]:
        neutral = self.neutral(coded)
        unmoved = {each: inputs(each, each.cells(neutral)) for each in self.levels}
        others = [np.flatnonzero(groups != target) for target in range(len(self.usable))]
        # A binned attribute keeps its place in its bin: the youngest of the young becomes the youngest of the old.
        ranks = self.spread.share_below(coded[:, self.position], groups, draws[:, -1, 0])
        changes: list[Changes] = []
        for target, rows in enumerate(others):
            own = {self.position: self.spread.at(target, ranks[rows])}
            changes.append(own | self.counterparts.linked_changes(coded[rows], own))
        after = [{levels: each[rows] for levels, each in unmoved.items()} for rows in others]

        for index, step in enumerate(self.steps):
            levels, cells = step.proxy, step.proxy.cells(coded)
            chances = step.chances(groups, unmoved)
            if levels.ordered:
                ranks = rank_numbers(levels, cells, groups, step.spreads, chances, draws[:, index])
            for target, rows in enumerate(others):
                other = step.chances(np.full_like(rows, target), after[target])
                common = chances[rows], other, draws[rows, index]
                if levels.ordered:
                    moved = move_number(cells[rows], ranks[rows], step.spreads[target], *common)
                else:
                    moved = move_category(levels, cells[rows], *common)
                if (linked := changes[target].get(levels.position)) is not None:
                    # A declared link wins, unless the other moves rule it out: one who is now unmarried is no Wife.
                    found, before = levels(linked), step.chances(np.full_like(groups, target), unmoved)
                    possible = other[np.arange(len(rows)), found] >= _RULED_OUT * before[rows, found]
                    holds_link = np.isin(cells[rows], self.linked_cells(levels))
                    moved = np.where(holds_link & possible, linked, moved)
                changes[target][levels.position], after[target][levels] = moved, inputs(levels, moved)
        return changes

    def linked_cells(self, proxy: Levels) -> list[float]:
        """The values of a column that a link moves."""
        return [cell for link in self.counterparts.links if link.column == proxy.name for cell in link.cells]


def failures(notes: list[Note]) -> list[str]:
    return [str(note) for note in notes if note.code == "proxy_failure"]
