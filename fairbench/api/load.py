"""`fairbench.load`, and the saved model that it returns."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.api.predict import predict
from fairbench.data.sources import Origin
from fairbench.files import MadeFromFiles, sparing_inputs
from fairbench.opening.own_model import Stored, read_stored


class Model(Stored, MadeFromFiles):
    """A model that fairbench trained, from a table's own columns to the label's own values.

    `load` returns one:

        model = fairbench.load(record["model_file"])
        model.predict(applicants, threshold=0.3)
    """

    @property
    def method(self) -> str:
        """The method that trained it, such as "sf"."""
        return self.fitted.provenance.method

    @property
    def features(self) -> list[str]:
        """The columns of its training table, some of which it may not read."""
        return self.fitted.schema.names

    @property
    def sensitive(self) -> list[str]:
        """The attributes that it was trained and audited with."""
        return list(self.fitted.provenance.sensitive)

    @property
    def classes(self) -> list[str]:
        """The label's values, in the order of `scores`."""
        return list(self.fitted.schema.classes)

    def predict(self, dataset: Origin, **keywords: Any) -> np.ndarray:
        """A decision for each row of a DataFrame or a file. It needs only the columns that the model reads.

        With `threshold=0.3`, it decides the favorable class wherever that has a probability of at least 0.3.
        """
        return predict(self, dataset, **keywords)["prediction"].to_numpy(copy=True)

    def scores(self, dataset: Origin, **keywords: Any) -> np.ndarray:
        """Each row's probabilities [rows, classes], in the order of `classes`. For `svm` they are margins."""
        return predict(self, dataset, scores=True, **keywords).drop(columns="prediction").to_numpy(copy=True)

    @sparing_inputs
    def export(self, path: str | os.PathLike[str], threshold: object = None) -> Path:
        """Write the whole pipeline, from typed columns to decision, as one ONNX file.

        With `threshold`, the file decides as `predict` does at that threshold:

            fairbench.load(record["model_file"]).export("model.onnx", threshold=0.3)
        """
        from fairbench.models.export import export_onnx

        export_onnx(self.fitted, Path(path), threshold)
        return Path(path)

    def __repr__(self) -> str:
        provenance = self.fitted.provenance
        return f"<fairbench.Model {provenance.method}, {provenance.settings.model}, on {provenance.dataset}>"


@sparing_inputs
def load(path: str | os.PathLike[str], trust: bool = False) -> Model:
    """Open a model file, or the model beside a record. Nothing is unpickled.

    With `trust`, a model that a method in a file made may run that file, if it needs its code.

    Example:
        (record,) = fairbench.train("sf", "german")
        fairbench.load(record["model_file"]).predict("german")
    """
    stored = read_stored(path, trust)
    return Model(stored.fitted, stored.path)
