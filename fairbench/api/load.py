"""`fairbench.load`, and the saved model that it returns."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.description import Description
from fairbench.data.loading import missing_notice
from fairbench.data.reading import Table
from fairbench.data.sources import Origin, Source, edition_of, relocated
from fairbench.errors import InputError
from fairbench.files import MadeFromFiles, as_input, sparing_inputs
from fairbench.models.interface import Classifier
from fairbench.models.saved import Fitted, is_own_file, read_model
from fairbench.options import DecisionOptions
from fairbench.progress import log
from fairbench.results.store import open_record
from fairbench.spelling import fold


class Model(MadeFromFiles):
    """A model that fairbench trained, from a table's own columns to the label's own values.

    `load` returns one:

        model = fairbench.load(record["model_file"])
        model.predict(applicants, threshold=0.3)
    """

    def __init__(self, fitted: Fitted, path: Path | None) -> None:
        self._fitted, self.path = fitted, path

    @property
    def method(self) -> str:
        """The method that trained it, such as "sf"."""
        return self._fitted.provenance.method

    @property
    def features(self) -> list[str]:
        """The columns of its training table, some of which it may not read."""
        return self._fitted.schema.names

    @property
    def sensitive(self) -> list[str]:
        """The attributes that it was trained and audited with."""
        return list(self._fitted.provenance.sensitive)

    @property
    def classes(self) -> list[str]:
        """The label's values, in the order of `scores`."""
        return list(self._fitted.schema.classes)

    def predict(self, dataset: Origin, **keywords: Any) -> np.ndarray:
        """A decision for each row of a DataFrame or a file. It needs only the columns that the model reads.

        With `threshold=0.3`, it decides the favorable class wherever that has a probability of at least 0.3.
        """
        from fairbench.api.predict import predict

        return predict(self, dataset, **keywords)["prediction"].to_numpy(copy=True)

    def scores(self, dataset: Origin, **keywords: Any) -> np.ndarray:
        """Each row's probabilities [rows, classes], in the order of `classes`. For `svm` they are margins."""
        from fairbench.api.predict import predict

        return predict(self, dataset, scores=True, **keywords).drop(columns="prediction").to_numpy(copy=True)

    @sparing_inputs
    def export(self, path: str | os.PathLike[str], threshold: object = None) -> Path:
        """Write the whole pipeline, from typed columns to decision, as one ONNX file.

        With `threshold`, the file decides as `predict` does at that threshold:

            fairbench.load(record["model_file"]).export("model.onnx", threshold=0.3)
        """
        from fairbench.models.export import export_onnx

        export_onnx(self._fitted, Path(path), threshold)
        return Path(path)

    def __repr__(self) -> str:
        provenance = self._fitted.provenance
        return f"<fairbench.Model {provenance.method}, {provenance.settings.model}, on {provenance.dataset}>"


@sparing_inputs
def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, or the model beside a record. Nothing is unpickled.

    Example:
        (record,) = fairbench.train("sf", "german")
        fairbench.load(record["model_file"]).predict("german")
    """
    fitted, found = open_model(path)
    return Model(fitted, found)


def is_outside(model: Any) -> bool:
    """Whether a path or an object is someone else's model."""
    if isinstance(model, str | os.PathLike):
        return not is_own_file(Path(model).expanduser())
    return not isinstance(model, Model)


def open_model(model: Model | str | os.PathLike[str]) -> tuple[Fitted, Path | None]:
    if isinstance(model, Model):
        return model._fitted, model.path
    from fairbench.methods import registry

    path = as_input(Path(model).expanduser())
    if path.is_file() and is_outside(path):
        raise InputError(
            f"{path} is not a model that fairbench trained. Give an outside model straight to `evaluate`, "
            "`explain`, `predict` or `mitigate`."
        )
    if path.suffix.lower() == ".json" and path.is_file():
        record = open_record(path)
        if not record.model_file:
            raise InputError(f"The run in {path} left no model: {record.reason or 'it was only scored'}.")
        path = Path(record.model_file)
    fitted, path = read_model(as_input(path), registry.load), path.absolute()
    provenance = replace(fitted.provenance, origin=relocated(fitted.provenance.origin, path))
    return replace(fitted, provenance=provenance), path


def check_own_options(model: Fitted, table: Mapping[str, Any], decision: DecisionOptions) -> None:
    """Refuse the options that only an outside model can use."""
    for key in ("drop", "categorical", "split_by", "train_on_all", "test_data", "codes", "model_missing"):
        if key in table or key in decision.given():
            raise InputError(f"--{key.replace('_', '-')} does not apply to a saved model, which knows its columns.")
    if decision.classes and list(map(fold, decision.classes)) != list(map(fold, model.schema.classes)):
        known = ", ".join(model.schema.classes)
        raise InputError(f"--classes does not apply to a saved model, which knows its classes: {known}.")


def as_in_training(model: Fitted, source: Source) -> Source:
    """`source`, read as the model's own table was wherever the user does not say otherwise."""
    trained = Description.model_validate(model.provenance.origin.get("description", {}))
    described = source.description
    inherited = {
        key: getattr(trained.read, key) for key in ("missing", "century") if getattr(described.read, key) is None
    }
    one_hot = {name: columns for name, columns in trained.one_hot.items() if name in model.schema.names}
    update = {"read": described.read.model_copy(update=inherited), "one_hot": one_hot | described.one_hot}
    return replace(source, description=described.model_copy(update=update), edition=edition_of(model.provenance.origin))


def read_for_model(model: Fitted, source: Source, label: str | None = None) -> Table:
    """A table typed as the model's training table was."""
    source = as_in_training(model, source)
    table = source.read(kinds=model.schema.kinds | ({label: "text"} if label else {}))
    for notice in table.notices:
        log.warning(f"{source.name}: {notice}")
    return replace(table, frame=table.frame.assign(**_categories_taken_for_missing(model, table)))


def _categories_taken_for_missing(model: Fitted, table: Table) -> dict[str, pd.Series]:
    """The reader judges a word such as NA by the cells around it. The model knows, so other rows must not matter."""
    categories = {fold(column.name): column.categories for column in model.schema.columns if column.categories}
    restored = {}
    for name, cells in table.frame.items():
        if (known := categories.get(fold(name))) and cells.hasnans:
            written = table.raw[name][cells.isna()].astype("str").str.strip()
            if (found := written.isin(known)).any():
                restored[name] = cells.astype("str").fillna(written[found])
    return restored


def for_saved_model(model: Fitted, classifier: Classifier, source: Source) -> tuple[pd.DataFrame, np.ndarray]:
    """A table's cells as its file had them, and its coded rows. A column that the model does not read is missing."""
    read = [model.schema.names.index(name) for name in classifier.columns]
    needed = replace(model.schema, columns=tuple(model.schema.columns[position] for position in read))
    table = read_for_model(replace(model, schema=needed), source)
    coded = np.full((len(table.frame), len(model.schema.columns)), np.nan)
    coded[:, read] = needed.code(table.frame, source)
    for notice in missing_notice(needed, coded[:, read]):
        log.warning(f"{source.name}: {notice}")
    return table.raw, coded
