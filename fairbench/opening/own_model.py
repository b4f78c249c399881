"""A model that fairbench trained, opened from its file."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.audit.case import Case, context_of
from fairbench.audit.fitted_case import fitted_case
from fairbench.data.dataset import Dataset, Pool
from fairbench.data.loading import missing_notice
from fairbench.data.schema import Schema
from fairbench.data.sources import Origin, Source, open_source, relocated
from fairbench.errors import InputError
from fairbench.files import as_input
from fairbench.models.fitted import WITHOUT_TORCH, Fitted, is_own_file, read_model
from fairbench.models.interface import Classifier, Sample
from fairbench.opening.opened import Opened, decided_key
from fairbench.opening.own_tables import other_dataset, own_setting, read_for_model
from fairbench.options import DecisionOptions, flag_of
from fairbench.repair.forms.form import Form
from fairbench.results import keys
from fairbench.results.records import Fields
from fairbench.results.store import open_record
from fairbench.spelling import fold
from fairbench.training.device import find_device

_FOR_OUTSIDE_MODELS = ("drop", "categorical", "split_by", "train_on_all", "test_data", "codes", "model_missing")


@dataclass(repr=False, eq=False)
class Stored:
    """A model, and its file if it has one."""

    fitted: Fitted
    path: Path | None


def read_stored(given: str | os.PathLike[str]) -> Stored:
    """A model file, or the model beside a record."""
    from fairbench.methods import registry

    path = as_input(Path(given).expanduser())
    if path.is_file() and not is_own_file(path):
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
    return Stored(replace(fitted, provenance=provenance), path)


class SavedModel(Opened):
    """With no table, it is audited on its own test rows, which it has never seen."""

    def __init__(self, stored: Stored, table: Fields, decision: DecisionOptions, device: str) -> None:
        self.fitted, self.path, self.table, self.decision = stored.fitted, stored.path, table, decision
        # Looking for a GPU loads torch, which neither trees nor a network need.
        predictor = self.fitted.predictor
        on_cpu = device == "cpu" or (device == "auto" and (predictor.stays_on_cpu or predictor.kind in WITHOUT_TORCH))
        self.device = "cpu" if on_cpu else str(find_device(device))

    def check_options(self) -> None:
        """Refuse the options that only an outside model can use."""
        for key in _FOR_OUTSIDE_MODELS:
            if key in self.table | self.decision.given():
                raise InputError(f"{flag_of(key)} does not apply to a saved model, which knows its columns.")
        known = self.fitted.schema.classes
        if self.decision.classes and list(map(fold, self.decision.classes)) != list(map(fold, known)):
            raise InputError(f"--classes does not apply to a saved model, which knows its classes: {', '.join(known)}.")

    def load(self, dataset: Origin | None, may_be_own: bool = False) -> Self:
        self.check_options()
        own, label = None, self.fitted.schema.label
        if dataset is None:
            if "label" in self.table and fold(self.table["label"]) != fold(label):
                raise InputError(f"The model predicts {label!r}. --label applies only with --dataset.")
            own = own_setting(self.fitted, None, self.table)
        elif may_be_own:
            with suppress(InputError):
                own = own_setting(self.fitted, dataset, self.table)
        self.whole = own or other_dataset(self.fitted, open_source(dataset, **self.table))
        self.own_seed = self.fitted.provenance.seed if own else None
        if may_be_own and not own:  # each part of a split moves its proxies by what the whole table shows
            self.whole = replace(self.whole, pool=Pool(self.whole.coded))
        return self

    def case(self, rows: Dataset | None = None, new: Any = None) -> Case:
        sizes = self.whole.split(self.own_seed).sizes if rows is None and self.own_seed is not None else {}
        rows = rows or (self.whole if self.own_seed is None else self.whole.audited(self.own_seed))
        fitted, context = new or self.fitted, context_of(self.whole)
        case = fitted_case(fitted, rows, self.device, self.decision.threshold)
        provenance = case.provenance | {
            "key": decided_key(fitted.provenance.model_key, case.subject.model.threshold) + context,
            "context": context,
            "rows": sizes or {"test": len(rows.labels)},
            "model_file": self.path and str(self.path),
            "device": self.device,
        }
        return replace(case, provenance=provenance, brief=False, whole=self.whole)

    def to_predict(self, source: Source) -> tuple[pd.DataFrame, Classifier, Sample, Schema]:
        """A column that the model does not read is left missing."""
        self.check_options()
        classifier, schema = self.fitted.classifier(), self.fitted.schema
        read = [schema.names.index(name) for name in classifier.columns]
        needed = replace(schema, columns=tuple(schema.columns[position] for position in read))
        table, _ = read_for_model(replace(self.fitted, schema=needed), source)
        coded = np.full((len(table.frame), len(schema.columns)), np.nan)
        coded[:, read] = needed.code(table.frame, source)[0]
        source.tell(missing_notice(needed, coded[:, read]))
        return table.raw, classifier, Sample.of(coded), schema

    def to_repair(self, rows: Dataset, seed: int, options: Fields) -> tuple[Case, Form]:
        from fairbench.repair.forms.own import FittedForm

        case, digest = self.case(rows), self.fitted.weights_digest
        made = [digest, options, self.decision.threshold, seed, case.provenance["context"]]
        parent = {key: case.provenance[key] for key in ("method", "model_file")} | {"digest": digest}
        provenance: Fields = {"method": "repair", "options": options, "parent": parent, "search": None}
        provenance["model_key"] = keys.digest(made, keys.MODEL_KEY_LENGTH)
        if set(self.whole.sensitive) <= set(self.fitted.schema.names):
            provenance["sensitive"] = self.whole.sensitive
        return case, FittedForm(case.subject.model, self.fitted, provenance)
