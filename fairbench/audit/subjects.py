"""What an audit looks at: a model, and the rows to audit it on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.models.interface import Classifier, Sample, Sweep


@dataclass(frozen=True)
class Subject:
    """The questions that an audit asks of `model` about the rows of `sample`, and about changed copies of them."""

    model: Classifier
    sample: Sample
    unnoticed: tuple[str, ...] = ()  # the attributes whose changes may not reach the model, so that they prove nothing

    @property
    def coded(self) -> np.ndarray:
        """The rows under audit, [rows, columns]."""
        return self.sample.coded

    def only_rows(self, rows: np.ndarray) -> "Subject":
        return replace(self, sample=self.sample.take(rows))

    def unread(self, counterparts: Counterparts) -> list[str]:
        """The attributes that the model provably does not read."""
        return [name for name in counterparts.names if name not in self.model.columns]

    def decide(self, rows: np.ndarray, changes: Changes) -> np.ndarray:
        """The class of each of `rows` (positions, which may repeat) with `changes` made, as `predict` would give it."""
        return self.model.decide(self.sample.take(rows).changed(changes))

    def scores(self, rows: np.ndarray | None = None, changes: Changes | None = None) -> np.ndarray | None:
        """Scores [rows, classes], on the scale that `model.gives` names; None if it gives only decisions."""
        sample = self.sample if rows is None else self.sample.take(rows)
        return self.model.scores(sample.changed(changes or {})) if self.model.gives else None

    def own(self) -> np.ndarray:
        """The rows' decisions, by the same arithmetic as the sweeps, so that a near tie cannot look like bias."""
        return self.sweeper((), {})(np.zeros((1, 0)))[0].astype(np.int64)

    def expected(self) -> np.ndarray:
        """What rates are taken from: `own`; or for a randomised model, each row's chances [rows, classes]."""
        return self.model.scores(self.sample) if self.model.randomised else self.own()

    @cached_property
    def _unchanged(self) -> np.ndarray:
        """The decisions [1, rows] of a sweep that changes nothing. An audit of a blind model makes only those."""
        return self.model.sweeper(self.sample, [])(np.zeros((1, 0)))

    def sweeper(self, positions: Sequence[int], changes: Changes) -> Sweep:
        """A function that sets the columns at `positions` to the same values in every row, after `changes`."""
        names, columns = self.model.schema.names, self.model.columns
        read = [index for index, position in enumerate(positions) if names[position] in columns]
        if self.model.deterministic and not (read or changes):
            return lambda values: self._unchanged.repeat(len(values), axis=0)
        sweep = self.model.sweeper(self.sample.changed(changes), [positions[index] for index in read])

        def once_each(values: np.ndarray) -> np.ndarray:
            distinct, which = np.unique(values[:, read], axis=0, return_inverse=True)
            return sweep(distinct)[which.ravel()]

        return sweep if len(read) == len(positions) else once_each
