"""The one interface through which every model is audited and used, whoever trained it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from fairbench.data.counterparts import Changes, Counterparts, changed
from fairbench.data.schema import Schema
from fairbench.models.top_share import TopShare

_ROWS_A_CALL, _CELLS_A_CALL = 100_000, 1 << 23
BUDGET = 30_000  # boxes a row, for a proof
SMALLEST_CHANCE = 1e-7  # about the least that a float32 probability can fall short of 1


# Decisions [counterparts, rows], as int8, for coded values [counterparts, attributes].
Sweep = Callable[[np.ndarray], np.ndarray]
# A class's margin is its lead over the best other class, so the model's own choice has a margin of at least 0.
Scale = Literal["probabilities", "margins"]


class Unrecognised(Exception):
    """Why an outside model is not known to be trees or a network, though it might be. It is then called plainly."""


def need(condition: object, reason: str = "") -> None:
    """Give up on reading a model's structure, unless `condition` holds."""
    if not condition:
        raise Unrecognised(reason)


@dataclass(frozen=True)
class Sample:
    """Coded rows [rows, columns], each of which is the table's row `origins[row]` or a changed copy of it.

    An outside model needs the origins to find what coding leaves out: spellings, identifiers and free text.
    """

    coded: np.ndarray
    origins: np.ndarray
    answers: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, coded: np.ndarray) -> "Sample":
        """A whole table."""
        return cls(coded, np.arange(len(coded)))

    def __len__(self) -> int:
        return len(self.coded)

    def once(self, question: Hashable, answer: Callable[[], Any]) -> Any:
        """`answer()`, kept for as long as these rows are. Neither it nor they may be changed afterwards."""
        if question not in self.answers:
            self.answers[question] = answer()
        return self.answers[question]

    def take(self, rows: np.ndarray | slice) -> "Sample":
        """The rows at these positions, which may repeat."""
        return Sample(self.coded[rows], self.origins[rows])

    def at_most(self, count: int) -> "Sample":
        """Evenly spaced rows, no more than `count` of them."""
        return self.take(np.arange(0, len(self), 1 + len(self) // count))

    def first_with(self, positions: Sequence[int], values: np.ndarray) -> "Sample":
        """The first row, once with each line of `values` [copies, positions] in the columns at `positions`."""
        copies = self.take(np.zeros(len(values), dtype=np.intp))
        copies.coded[:, list(positions)] = values.reshape(len(values), len(positions))
        return copies

    def changed(self, changes: Changes) -> "Sample":
        return Sample(changed(self.coded, changes), self.origins) if changes else self


@dataclass(frozen=True)
class Threshold:
    """A decision rule: the class at `position` if its score is at least `value`, and otherwise the best other class.

    The classes in `also` add their probabilities to that one's, and the likeliest of them all is then decided.

    >>> Threshold(1, 0.3).decide(np.array([[0.6, 0.4], [0.8, 0.2]])).tolist()
    [1, 0]
    """

    position: int
    value: Any  # a number; or for a share of each stratum, an array [rows]
    also: tuple[int, ...] = ()
    top: TopShare | None = field(default=None, repr=False, compare=False)  # where `value` came from a share

    def side(self, classes: int) -> np.ndarray:
        """Which classes [classes] the rule selects."""
        return np.isin(np.arange(classes), (self.position, *self.also))

    def decide(self, scores: np.ndarray, origins: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Classes [rows] for `scores` [rows, classes]. A changed copy is cut at the score for its origin's stratum."""
        side, cut = self.side(scores.shape[1]), self.value[origins] if np.ndim(self.value) else self.value
        inside, outside = (np.flatnonzero(each)[scores[:, each].argmax(axis=1)] for each in (side, ~side))
        return np.where(scores[:, side].sum(axis=1) >= cut, inside, outside)


@dataclass(frozen=True)
class Proof:
    """Each row's verdict. A row that is neither proved nor biased is undecided."""

    proved: np.ndarray  # [rows]
    biased: np.ndarray  # [rows]
    witnesses: np.ndarray  # [rows, attributes] values that change the decision; NaN unless biased


Advance = Callable[[float], None]  # moves a progress bar
# prove(sample, own, budget, advance): whether each of the `own` decisions [rows] holds for every counterpart, within
# `budget` boxes a row. Witnesses are coded values. `advance` is called with the rows settled since its last call.
Prover = Callable[[Sample, np.ndarray, int | None, Advance], Proof]


class Classifier(ABC):
    """A model: the columns that it reads, its scores, and its decisions, for rows that `schema` codes.

    Only `scores` must be written. A model that knows its own structure can also offer a fast `sweeper` and a
    `prover`, and keep them under a threshold by overriding `at`. Without them, the audit calls it row by row.
    """

    schema: Schema
    gives: Scale | None = "probabilities"  # None for a model that gives decisions alone
    threshold: Threshold | None = None  # the rule that `at` gave it; None while it decides by its own
    deterministic = False  # whether a row is known to get the same answer in every call; if not, the audit tests it
    randomised = False  # whether its scores are its chances of deciding each class, from which `decide` draws
    pairs_a_sweep = 1 << 18  # of row and counterpart; few enough that a slow model's progress bar moves

    @property
    def columns(self) -> list[str]:
        """The columns that can move a score. Leaving one out is a claim that the model provably does not read it."""
        return self.schema.names

    @abstractmethod
    def scores(self, sample: Sample) -> np.ndarray:
        """[rows, classes] in float64, in the order of the schema's classes."""

    def decide(self, sample: Sample) -> np.ndarray:
        """Each row's class, as `predict` gives it."""
        return self.scores(sample).argmax(axis=1)

    def own_rows(self, sample: Sample) -> Sample:
        """`sample` in the columns of the model inside, which may spread an attribute over several, or lack it."""
        return sample

    def at(self, threshold: Threshold) -> "Classifier":
        """The same scores under another decision rule."""
        return Thresholded(self, threshold)

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        """A function that decides `sample` with the columns at `positions` set to the same values in every row."""
        rows = np.arange(len(sample))
        step = min(_ROWS_A_CALL, _CELLS_A_CALL // max(1, sample.coded.shape[1])) // len(rows)

        def sweep(values: np.ndarray) -> np.ndarray:
            decisions = np.empty((len(values), len(rows)), dtype=np.int8)
            for part in blocks(len(values), step):
                block = values[part]
                copies = sample.take(np.tile(rows, len(block)))
                copies.coded[:, list(positions)] = np.repeat(block, len(rows), axis=0)
                decisions[part] = self.decide(copies).reshape(len(block), -1)
            return decisions

        return sweep

    def prover(self, counterparts: Counterparts) -> Prover | None:
        """What can settle counterparts that are too many to list, if anything can."""
        return None

    def narrowed(self, counterparts: Counterparts, sample: Sample) -> Counterparts:
        """Some of `counterparts` that give a row every score that they all do."""
        return counterparts


class Wrapper(Classifier):
    """A model with another's columns and scores. It has no fast sweep or prover unless a subclass can keep them."""

    def __init__(self, model: Classifier) -> None:
        self.model, self.schema, self.gives = model, model.schema, model.gives
        self.threshold, self.deterministic = model.threshold, model.deterministic
        self.randomised = model.randomised

    @property
    def columns(self) -> list[str]:
        return self.model.columns

    def scores(self, sample: Sample) -> np.ndarray:
        return self.model.scores(self.own_rows(sample))

    def decide(self, sample: Sample) -> np.ndarray:
        return self.model.decide(self.own_rows(sample))


class Thresholded(Wrapper):
    threshold: Threshold

    def __init__(self, model: Classifier, threshold: Threshold) -> None:
        super().__init__(model)
        self.threshold, self.randomised = threshold, False

    def decide(self, sample: Sample) -> np.ndarray:
        return self.threshold.decide(self.scores(sample), sample.origins)

    def at(self, threshold: Threshold) -> Classifier:
        return self.model.at(threshold)


class Accelerated(Wrapper):
    """A model together with its `structure`, which computes the same function and is better understood.

    The structure sweeps and proves, unless `sweeping` does the sweeps. The model itself confirms what they find.
    """

    def __init__(self, model: Classifier, structure: Classifier, sweeping: Classifier | None = None) -> None:
        super().__init__(model)
        self.structure, self.sweeping = structure, sweeping or structure
        self.pairs_a_sweep, self.deterministic = self.sweeping.pairs_a_sweep, True

    @property
    def columns(self) -> list[str]:
        return self.structure.columns

    def at(self, threshold: Threshold) -> Classifier:
        return Accelerated(self.model.at(threshold), self.structure.at(threshold))

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        return self.sweeping.sweeper(sample, positions)

    def prover(self, counterparts: Counterparts) -> Prover | None:
        return self.structure.prover(counterparts)


def blocks(count: int, size: int) -> list[slice]:
    """`count` items in slices of `size`, or of one at least."""
    return [slice(start, start + max(1, size)) for start in range(0, count, max(1, size))]


def on_scale(logits: np.ndarray, scale: Scale | None) -> np.ndarray:
    """Raw scores [rows, classes] as probabilities, by softmax, or as margins."""
    if scale == "probabilities":
        return softmax(logits, axis=1)
    second, best = np.sort(logits, axis=1)[:, -2:].T
    return logits - np.where(logits == best[:, None], second[:, None], best[:, None])


def as_logits(scores: np.ndarray, scale: Scale | None) -> np.ndarray:
    """Scores [rows, classes] as log-odds, up to a constant in each row."""
    return np.minimum(scores, 0) if scale == "margins" else np.log(np.maximum(scores, SMALLEST_CHANCE))
