"""What every form offers: the inputs that added trees may read, and the new model that a plan gives."""

import io
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.models.formats import FORMATS
from fairbench.models.interface import Classifier, Sample
from fairbench.models.trees.ensemble import Ensemble
from fairbench.repair.forms.nodes import Forest, averaged, forest_of, with_constants_folded
from fairbench.repair.forms.repair_plan import Plan, StandIns
from fairbench.results.store import MODEL_SUFFIX


class Form(ABC):
    """An old `model`, on the rows of one table. Building never changes it."""

    model: Classifier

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

    def to_bytes(self, built: Any, path: Path) -> bytes:
        """The new model in the format that `path` implies. By default that is a pickle."""
        return pickled(built)

    def write(self, built: Any, path: Path) -> None:
        write_file(path, self.to_bytes(built, path))

    def save(self, built: Any, path: Path) -> None:
        self.check_file(path)
        self.write(built, path)

    def as_saved(self, built: Any, path: Path | None) -> Any:
        """What an audit of the new model is given: it is read back, since pickling may lose some of its state."""
        if not is_pickle(path):
            return built
        import joblib

        return joblib.load(io.BytesIO(pickled(built)))

    def fed_by(self, sample: Sample, positions: Collection[int]) -> np.ndarray:
        """[inputs]: those that the columns at `positions` feed, found by giving one row each value that they have."""
        fed = np.zeros(len(self.categorical()), dtype=bool)
        for position in set(positions):
            column, values = self.model.schema.columns[position], np.unique(sample.coded[:, position])
            values = np.arange(len(column.categories)) if column.categories else values[:: 1 + len(values) // 64]
            inputs = np.nan_to_num(self.inputs(sample.first_with([position], values)), nan=np.inf)
            fed |= (inputs != inputs[0]).any(axis=0)
        return fed

    def stand_ins(self, part: StandIns, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The inputs [inputs] that `part` fixes, and each stand-in's inputs [stand-ins, inputs]."""
        return self.fed_by(sample, part.positions), self.inputs(sample.first_with(part.positions, part.values))

    def rewritten(self, ensemble: Ensemble, classes: Sequence[int], plan: Plan, sample: Sample) -> Forest:
        """The trees of `ensemble`, which scores `classes`, with the plan's columns averaged out and its trees added."""
        parts = [(*self.stand_ins(part, sample), part.shares) for part in plan.parts]
        forest = []
        for old, added in zip(forest_of(ensemble), plan.forest(classes, len(ensemble.base)), strict=True):
            trees = [
                new
                for fixed, values, shares in parts
                for tree in old
                for new in averaged(tree, fixed, ensemble.compared(values), shares)
            ]
            forest.append(with_constants_folded(trees) + added)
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


def pickled(model: Any) -> bytes:
    import joblib

    stream = io.BytesIO()
    joblib.dump(model, stream)
    return stream.getvalue()
