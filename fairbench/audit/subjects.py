"""What an audit looks at: a model, the rows to audit it on, and the counterparts to compare each row with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.dataset import Dataset
from fairbench.models.interface import Classifier, Sample, Sweep, blocks

_PAIRS_A_BLOCK = 1 << 19


@dataclass(frozen=True)
class Subject:
    """The questions that an audit asks of `model` about the rows of `sample`, and about changed copies of them.

    Arrays of *values* hold coded values of the attributes of `counterparts`, whose linked columns follow them.
    """

    model: Classifier
    sample: Sample
    counterparts: Counterparts
    own: np.ndarray  # the rows' decisions, [rows]
    budget: int | None = None  # the boxes that a proof may open for a row
    unnoticed: tuple[str, ...] = ()  # the attributes whose changes may not reach the model, so that they prove nothing
    is_changed: bool = False  # whether the rows have changed since `own` was decided

    @classmethod
    def of(cls, model: Classifier, rows: Dataset, sample: Sample | None = None) -> "Subject":
        """The decisions come from the same arithmetic as the sweeps, so that a near tie cannot look like bias.

        `sample` is the same rows, if the model has already answered for them.
        """
        sample = sample or Sample.of(rows.coded)
        own = model.sweeper(sample, [])(np.zeros((1, 0)))[0].astype(np.int64)
        return cls(model, sample, rows.grouped, own, rows.description.proof_budget)

    @property
    def coded(self) -> np.ndarray:
        """The rows under audit, [rows, columns]."""
        return self.sample.coded

    @cached_property
    def values(self) -> np.ndarray:
        """The rows' own values, [rows, attributes]."""
        return self.coded[:, list(self.counterparts.positions)]

    @property
    def read(self) -> list[int]:
        """The indices of the attributes that the model may read. The others cannot change a decision."""
        return [index for index, name in enumerate(self.counterparts.names) if name in self.model.columns]

    @property
    def unread(self) -> list[str]:
        """The attributes that the model provably does not read."""
        return [name for name in self.counterparts.names if name not in self.model.columns]

    def only_rows(self, rows: np.ndarray | slice) -> "Subject":
        return replace(self, sample=self.sample.take(rows), own=self.own[rows])

    def only_attributes(self, indices: Sequence[int]) -> "Subject":
        """The other attributes stay as each row has them, even where they are missing."""
        return replace(self, counterparts=self.counterparts.only(indices))

    def changed(self, changes: Changes) -> "Subject":
        """The counterparts will have these `changes` too, and are still compared with the rows' own decisions."""
        return replace(self, sample=self.sample.changed(changes), is_changed=bool(changes))

    def decide(self, rows: np.ndarray, changes: Changes) -> np.ndarray:
        """The class of each of `rows` (positions, which may repeat) with `changes` made, as `predict` would give it."""
        return self.model.decide(self.sample.take(rows).changed(changes))

    def scores(self, rows: np.ndarray, changes: Changes) -> np.ndarray:
        """Their scores [rows, classes], on the scale that `model.gives` names, which must not be None."""
        return self.model.scores(self.sample.take(rows).changed(changes))

    def changes(self, rows: np.ndarray, values: np.ndarray) -> Changes:
        """`values` [rows, attributes] as changes to columns, the linked ones included."""
        changes = self.counterparts.changes(values)
        if self.counterparts.links:
            changes |= self.counterparts.linked_changes(self.coded[rows], changes)
        return changes

    def decide_as(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The class of each of `rows` with its own line of `values` [rows, attributes], where NaN changes nothing."""
        if not len(rows):
            return np.zeros(0, dtype=np.int64)
        changes = self.changes(rows, values).items()
        return self.decide(rows, {at: np.where(np.isnan(cells), self.coded[rows, at], cells) for at, cells in changes})

    def flips(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.decide_as(rows, values) != self.own[rows]

    def sweeper(self) -> Sweep:
        """A function that gives every row the same values. Linked columns do not follow."""
        positions, read = self.counterparts.positions, self.read
        if self.model.deterministic and not (read or self.is_changed):
            return lambda values: np.tile(self.own.astype(np.int8), (len(values), 1))
        sweep = self.model.sweeper(self.sample, [positions[index] for index in read])

        def once_each(values: np.ndarray) -> np.ndarray:
            distinct, which = np.unique(values[:, read], axis=0, return_inverse=True)
            return sweep(distinct)[which.ravel()]

        return sweep if len(read) == len(positions) else once_each

    def sweep(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Give every row each of `values`. Yields positions in `values` [block] and decisions [block, rows]."""
        counterparts = self.counterparts
        linked = [counterparts.names.index(name) for name in counterparts.linked_only().names]
        for part, changes in counterparts.linked_parts(self.coded):
            pinned = [part.attributes[index].low for index in linked]
            places = np.flatnonzero((values[:, linked] == pinned).all(1))
            sweep = self.changed(changes).sweeper()
            for block in blocks(len(places), _PAIRS_A_BLOCK // len(self.own)):
                yield places[block], sweep(values[places[block]])


def differs(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Which cells change. One that was missing and stays so does not."""
    return (before != after) & ~np.isnan(after)
