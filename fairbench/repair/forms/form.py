"""A repair's plan, and what every form offers: the inputs that added trees may read, and the model that a plan gives.

A plan averages some columns out of a model, and adds trees. To average a column out, each row is scored with some
*substitutes'* values in place of its own.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.models.formats import FORMATS
from fairbench.models.interface import Classifier, Sample, Threshold
from fairbench.models.trees.ensemble import Ensemble
from fairbench.repair.forms.nodes import Forest, Node, averaged, forest_of, trees_of, with_constants_folded
from fairbench.results.store import MODEL_SUFFIX


class Substitutes(NamedTuple):
    """Rows whose `fixed` [inputs] take the place of everyone's own, and the `shares` [rows] in which they count."""

    rows: Sample
    fixed: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Plan:
    """The new log-odds are the `parts`' weighted sums of the old, plus `trees` for each `favorable` class."""

    parts: list[Substitutes]
    trees: list[Node]
    favorable: np.ndarray  # [classes]
    rewrites: bool  # whether the old model is scaled, or has a column averaged out
    sample: Sample  # the rows that it was made on
    directions: np.ndarray  # [inputs]: 1 where the trees only rise with an input, and -1 where they only fall

    def forest(self, classes: Sequence[int], outputs: int) -> Forest:
        """Its trees for a model whose outputs score `classes`. One output is the second class's lead."""
        if outputs == 1:
            return [[tree.mapped(1 if self.favorable[classes[1]] else -1) for tree in self.trees]]
        return [self.trees if self.favorable[each] else [] for each in classes]

    def ensemble(self, inputs: int) -> Ensemble:
        """Its trees, with one output for each class."""
        forest = [self.trees if favorable and self.trees else [Node()] for favorable in self.favorable]
        return Ensemble.of(trees_of(forest), np.zeros(len(forest)), "softmax", inputs, rounds_inputs=True)


class Form(ABC):
    """An old `model`, on the rows of one table. Building never changes it.

    Unless a form says otherwise, the new model is saved as a fairbench model.
    """

    model: Classifier
    categorical: np.ndarray  # [inputs]: which are category codes

    @abstractmethod
    def inputs(self, sample: Sample) -> np.ndarray:
        """[rows, inputs], with NaN for a missing value."""

    @abstractmethod
    def build(self, plan: Plan) -> Any:
        """The new model, as a Python object."""

    def check_file(self, path: Path) -> None:
        """Refuse a file's name if the new model cannot be written in the format that it implies."""
        check_own_file(path)

    def to_bytes(self, built: Any, path: Path) -> bytes:
        """The new model in the format that `path` implies, where that is no pickle."""
        return built.to_bytes()

    def save(self, built: Any, path: Path) -> None:
        self.check_file(path)
        write_file(path, pickle.dumps(built) if is_pickle(path) else self.to_bytes(built, path))

    def at(self, built: Any, threshold: Threshold | None) -> Any:
        """The new model under another decision rule, if its form holds one."""
        return built

    def as_saved(self, built: Any, path: Path | None) -> Any:
        """What an audit of the new model is given: it is read back, since pickling may lose some of its state."""
        return pickle.loads(pickle.dumps(built)) if is_pickle(path) else built

    def fed_by(self, sample: Sample, positions: Collection[int]) -> np.ndarray:
        """[inputs]: those that the columns at `positions` feed, found by giving one row each value that they have."""
        fed = np.zeros_like(self.categorical)
        for position in positions:
            column, values = self.model.schema.columns[position], np.unique(sample.coded[:, position])
            some = np.arange(len(column.categories)) if column.categories else values[:: 1 + len(values) // 64]
            tried = np.append(some, values[-1])  # a missing value sorts last, and may have a dummy of its own
            inputs = np.nan_to_num(self.inputs(sample.first_with([position], tried)), nan=np.inf)
            fed |= (inputs != inputs[0]).any(axis=0)
        return fed

    def rewritten(self, ensemble: Ensemble, classes: Sequence[int], plan: Plan) -> Forest:
        """The trees of `ensemble`, which scores `classes`, with the plan's columns averaged out and its trees added."""
        parts = [(fixed, ensemble.compared(self.inputs(rows)), shares) for rows, fixed, shares in plan.parts]
        share, forest = float(sum(part.shares.sum() for part in plan.parts)), []
        new_trees = plan.forest(classes, len(ensemble.base))
        for old, added, base in zip(forest_of(ensemble), new_trees, ensemble.base.tolist(), strict=True):
            trees = [new for part in parts if share for tree in old for new in averaged(tree, *part)]
            # The ensemble keeps its base, of which only a share should stay.
            forest.append(with_constants_folded([*trees, Node((share - 1) * base), *added]))
        return forest


def is_pickle(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in FORMATS["pickle"].suffixes


def check_own_file(path: Path) -> Path:
    """`path`, if it can be a fairbench model's."""
    if path.suffix.lower() != MODEL_SUFFIX:
        raise InputError(
            f"--to {path} names another format. The new model is a fairbench model, so end it in {MODEL_SUFFIX}. "
            "`fairbench export` then turns it into ONNX."
        )
    return path
