"""A regression model whose trees are known. Its library gives the amounts, and its splits say which values to try."""

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.models.interface import Accelerated, Classifier, Sample, Unrecognised, need
from fairbench.models.outside.model import Outside
from fairbench.models.structure import trees_inside

_ROWS_CHECKED = 1_000


class AmountTrees(Accelerated):
    """Raises `Unrecognised` unless the model's amounts rise with its trees' sums, as they do under any link."""

    def __init__(self, outside: Outside) -> None:
        trees, rows = trees_inside(outside), outside.sample.at_most(_ROWS_CHECKED)
        if trees is None:
            raise Unrecognised
        super().__init__(outside, trees, sweeping=outside)
        amounts = outside.scores(rows)[trees.trees.margins(trees.inputs(rows))[:, 0].argsort(), 0]
        need((np.diff(amounts) >= -1e-4 * np.abs(amounts).max()).all(), "its trees, taken alone, give other amounts")

    prover = Classifier.prover  # a proof is about classes

    def narrowed(self, counterparts: Counterparts, sample: Sample) -> Counterparts:
        return self.structure.narrowed(counterparts, sample)
