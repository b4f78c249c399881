"""What the search is given: the validation rows, and the models that it may start from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit, logsumexp, softmax

from fairbench.data.counterparts import Counterparts
from fairbench.data.grouping import CROSS, Grouping
from fairbench.data.randomness import stream
from fairbench.data.schema import Schema
from fairbench.errors import Declined
from fairbench.models.interface import Classifier, Sample
from fairbench.proxies.moved import Moved
from fairbench.repair.requirements import figures_in, requirements_of
from fairbench.results.gates import Gate
from fairbench.results.names import listed
from fairbench.results.readings import named_groups
from fairbench.results.statistics import TIE

BLOCKS = 240

# The share in which a model counts the old one's log-odds with each set of columns averaged out, by position.
Mixture = dict[tuple[int, ...], float]


@dataclass(frozen=True)
class Rule:
    """How log-odds become decisions. `favorable` [classes] marks the good outcomes.

    With a `threshold`, a row is selected when they are at least that likely. Without, the likeliest class wins,
    though a good one must lead by `cut`.
    """

    favorable: np.ndarray
    threshold: float | None = None
    cut: float = 0.0

    @classmethod
    def of(cls, model: Classifier, schema: Schema) -> Self:
        """The rule of `model` under the user's threshold, if that parts `schema`'s good outcomes from the rest."""
        favorable, stated = schema.is_favorable(np.arange(len(schema.classes))), model.threshold
        if model.gives is None:
            raise Declined(
                "A repair corrects scores, and this model gives only decisions. Give one that has predict_proba or "
                "decision_function, or a function that returns probabilities."
            )
        if not favorable.any():
            raise Declined(f"A repair must know the good outcome. Name it with --favorable: {listed(schema.classes)}.")
        if stated is None:
            return cls(favorable)
        good = bool(favorable[stated.position])
        if (stated.side(len(favorable)) != (favorable == good)).any() or (
            model.gives == "probabilities" and not 0 < stated.value < 1
        ):
            raise Declined(
                "A repair needs a --threshold that parts the good outcomes from the rest, and is between 0 and 1."
            )
        # A score that is exactly at the threshold, as a forest's votes often are, goes to the threshold's class.
        tie = -TIE if good else TIE
        if model.gives == "margins":
            return cls(favorable, None, tie + (stated.value if good else -stated.value))
        return cls(favorable, stated.value if good else 1 - stated.value, tie)

    @property
    def is_binary(self) -> bool:
        return len(self.favorable) == 2

    @property
    def offset(self) -> float:
        """The log-odds of a good outcome at the cut."""
        return self.cut + (0 if self.threshold is None else float(logit(self.threshold)))

    def chances(self, logits: np.ndarray) -> np.ndarray:
        """Each row's chance [rows] of a good outcome."""
        return softmax(logits, axis=1)[:, self.favorable].sum(axis=1)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """How far each row of `logits` [rows, classes] is above the cut. Adding c to the good classes adds c to it."""
        good, bad = logits[:, self.favorable], logits[:, ~self.favorable]
        if self.threshold is None:
            return good.max(axis=1) - bad.max(axis=1) - self.cut
        return logsumexp(good, axis=1) - logsumexp(bad, axis=1) - self.offset

    def gains(self, logits: np.ndarray) -> np.ndarray:
        """What the model expects to gain by selecting each row, in accuracy as `worth` counts it."""
        chances = softmax(logits - self.cut * self.favorable, axis=1)
        good, bad = chances[:, self.favorable], chances[:, ~self.favorable]
        return good.max(axis=1) - bad.max(axis=1) if self.threshold is None else 2 * (good.sum(axis=1) - self.threshold)

    def worth(self, labels: np.ndarray) -> np.ndarray:
        """What a right decision is worth. At a threshold of 0.3, a missed good row costs 7/3 of a wrong selection."""
        threshold = 0.5 if self.threshold is None else self.threshold
        return 2 * np.where(self.favorable[labels], 1 - threshold, threshold)

    def decide(self, logits: np.ndarray, selected: np.ndarray) -> np.ndarray:
        """The likeliest good class of each selected row, and the likeliest other class of the rest."""
        return np.where(self.favorable == selected[:, None], logits, -np.inf).argmax(axis=1)


@dataclass(eq=False)
class StartingModel:
    """A model to add trees to: the old one, or the old one with some columns averaged out.

    `logits` is [rows, classes]. For a figure such as "fta", `swings` may hold how far each row's margin falls and rises
    over its changed copies, [2, rows]. Added trees read no column that those change, so they leave the swings alone.
    """

    name: str
    rule: Rule
    logits: np.ndarray
    swings: dict[str, np.ndarray]
    mixture: Mixture

    def __post_init__(self) -> None:
        self.margins = self.rule.margins(self.logits)

    def scaled(self, share: float) -> "StartingModel":
        """The same with a `share` of its log-odds."""
        swings = {name: share * own for name, own in self.swings.items()}
        mixture = {positions: share * own for positions, own in self.mixture.items()}
        return StartingModel(self.name, self.rule, share * self.logits, swings, mixture)


@dataclass
class Problem:
    """The `gates` to meet, and the rows that the search may use. `labels` (-1 for none) and `weights` are [rows].

    `audited` has the attributes and then their intersections, with only the groups that are large enough to judge. The
    search balances the `groupings`: the attributes, and the intersections that the `requirements`' `figures` name.
    `test_rows` is how many other rows will judge the choice.

    By position, the new model may not read the `dropped` columns, and may lean on the `kept` ones though they stand in
    for an attribute.

    The weights are scaled to a mean of 1. Rows are resampled a block at a time, by their `blocks` [rows]. Rows with the
    same value in `units`, such as one person's, share a block.
    """

    sample: Sample
    counterparts: Counterparts
    gates: Sequence[Gate]
    audited: Sequence[Grouping]
    labels: np.ndarray
    weights: np.ndarray
    test_rows: float
    seed: int
    units: np.ndarray | None = None
    moved: Sequence[Moved] = ()  # their counterparts with the proxies moved, where a requirement needs them
    dropped: Sequence[int] = ()
    kept: Sequence[int] = ()

    def __post_init__(self) -> None:
        self.weights = self.weights / self.weights.mean()
        self.blocks = shuffled_places(self.units, len(self.labels), self.seed, "repair blocks") % BLOCKS
        names = self.counterparts.names
        self.requirements = requirements_of(self.gates, names)
        self.figures = figures_in(self.requirements)
        named = [CROSS.join(named_groups(each, names)) for each in self.figures if "[" in each]
        self.groupings = [each for each in self.audited if each.attribute in (*names, *named)]


def shuffled_places(units: np.ndarray | None, rows: int, seed: int, purpose: str) -> np.ndarray:
    """Each row's place [rows] in a random order of the `units`, or of the rows themselves where there are none."""
    owners = np.arange(rows) if units is None else np.unique(units, return_inverse=True)[1]
    return stream(seed, purpose).permutation(owners.max() + 1)[owners]
