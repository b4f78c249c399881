"""What every form offers: the inputs that added trees may read, and the new model that a plan gives."""

import io
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.errors import InputError
from fairbench.models.interface import Classifier, Sample
from fairbench.models.outside.model import Outside
from fairbench.models.recoded import Recoded
from fairbench.models.trees.ensemble import Ensemble
from fairbench.repair.forms.nodes import Forest, Node, averaged, forest_of, trees_of, with_constants_folded
from fairbench.repair.forms.repair_plan import Plan, StandIns
from fairbench.results.store import MODEL_SUFFIX

PICKLES = (".pkl", ".pickle", ".joblib")


class Form(ABC):
    """An old `model`, on the rows of one table. Building never changes it."""

    model: Classifier

    def own_rows(self, sample: Sample) -> Sample:
        """`sample` in the model's own columns, which may spread an attribute over several, or lack it."""
        return (
            Sample(self.model.recoding.rows(sample.coded), sample.origins)
            if isinstance(self.model, Recoded)
            else sample
        )

    @abstractmethod
    def inputs(self, sample: Sample) -> np.ndarray:
        """[rows, inputs], with NaN for a missing value."""

    @abstractmethod
    def categorical(self) -> np.ndarray:
        """[inputs]: which are category codes."""

    @abstractmethod
    def check_file(self, path: Path) -> None:
        """Refuse a file's name if the new model cannot be written in the format that it implies."""

    @abstractmethod
    def build(self, plan: Plan, sample: Sample) -> Any:
        """The new model, as a Python object. `sample` are the rows that the plan was made on."""

    @abstractmethod
    def write(self, built: Any, path: Path) -> None: ...

    def save(self, built: Any, path: Path) -> None:
        self.check_file(path)
        self.write(built, path)

    def audited(self, built: Any) -> Any:
        """What an audit of the new model is given."""
        return built

    def as_saved(self, built: Any, path: Path | None) -> Any:
        """The same, read back from the bytes that `path` would get. Pickling may lose some of an object's state."""
        if path and path.suffix.lower() in PICKLES:
            import joblib

            built = joblib.load(io.BytesIO(pickled(built)))
        return self.audited(built)

    def fed_by(self, sample: Sample, positions: Collection[int]) -> np.ndarray:
        """[inputs]: those that the columns at `positions` feed, found by giving one row each value that they have."""
        fed = np.zeros(len(self.categorical()), dtype=bool)
        for position in set(positions):
            column, values = self.model.schema.columns[position], np.unique(sample.coded[:, position])
            values = np.arange(len(column.categories)) if column.categories else values[:: 1 + len(values) // 64]
            copies = sample.take(np.zeros(len(values), dtype=np.intp)).changed({position: values.astype(float)})
            inputs = np.nan_to_num(self.inputs(copies), nan=np.inf)
            fed |= (inputs != inputs[0]).any(axis=0)
        return fed

    def stand_ins(self, part: StandIns, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The inputs [inputs] that `part` fixes, and each stand-in's inputs [stand-ins, inputs]."""
        return self.fed_by(sample, part.positions), self.inputs(part.rows(sample))

    def rewritten(self, ensemble: Ensemble, plan: Plan, sample: Sample) -> Forest:
        """The trees of `ensemble`, with the plan's columns averaged out."""
        parts = [(*self.stand_ins(part, sample), part.shares) for part in plan.parts]
        return [
            with_constants_folded(
                [
                    new
                    for fixed, values, shares in parts
                    for tree in trees
                    for new in averaged(tree, fixed, ensemble.compared(values), shares)
                ]
            )
            for trees in forest_of(ensemble)
        ]


class OutsideForm(Form):
    """Someone else's model, which is `outside` once bound to the rows."""

    def __init__(self, model: Classifier, outside: Outside) -> None:
        self.model, self.outside = model, outside

    def cells(self, sample: Sample) -> pd.DataFrame:
        return self.outside.cells(self.own_rows(sample))


def added_forest(plan: Plan, classes: list[int], outputs: int) -> Forest:
    """The plan's trees for a model whose outputs score `classes`. One output is the second class's lead."""
    if outputs == 1:
        return [[tree.mapped(1 if plan.favorable[classes[1]] else -1) for tree in plan.trees]]
    return [plan.trees if plan.favorable[each] else [] for each in classes]


def added_ensemble(plan: Plan, inputs: int) -> Ensemble:
    """The plan's trees, with one output for each class."""
    classes = len(plan.favorable)
    forest = [trees or [Node()] for trees in added_forest(plan, list(range(classes)), classes)]
    return Ensemble.of(trees_of(forest), np.zeros(classes), "softmax", inputs, rounds_inputs=True)


def check_own_file(path: Path) -> Path:
    """`path`, if it can be a fairbench model's."""
    if path.suffix.lower() != MODEL_SUFFIX:
        raise InputError(
            f"--to {path} names another format. The new model is a fairbench model, so end it in {MODEL_SUFFIX}. "
            "`fairbench export` then turns it into ONNX."
        )
    return path


def pickled(model: Any) -> bytes:
    import joblib

    stream = io.BytesIO()
    joblib.dump(model, stream)
    return stream.getvalue()
