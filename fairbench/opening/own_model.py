"""A model that fairbench trained, with the rows to use it on: its own table again, or another read as that one was."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.audit.case import Case, context_of
from fairbench.audit.fitted_case import fitted_case
from fairbench.audit.input_checks import own_doubts
from fairbench.data.columns import Column, describe_column
from fairbench.data.dataset import Dataset, Pool
from fairbench.data.description import Description
from fairbench.data.labels import find_favorable, is_guessed
from fairbench.data.loading import (
    MOST_CATEGORIES,
    describe_links,
    in_setting,
    load_dataset,
    missing_notice,
    resolve_names,
    rows_for_model,
    units_of,
)
from fairbench.data.reading import Table
from fairbench.data.schema import Schema
from fairbench.data.sources import Origin, Source, edition_of, open_source, relocated, reopen_source
from fairbench.errors import InputError
from fairbench.files import as_input
from fairbench.idle_flags import check_flags
from fairbench.models.fitted import WITHOUT_TORCH, Fitted, is_own_file, read_model
from fairbench.models.interface import Classifier, Sample
from fairbench.models.top_share import is_share
from fairbench.notes import Concern, Note
from fairbench.opening.opened import Opened, decided_key
from fairbench.options import DecisionOptions, split_names
from fairbench.repair.forms.form import Form
from fairbench.results import keys
from fairbench.results.metrics import labelled_metrics
from fairbench.results.records import Fields
from fairbench.results.store import open_record
from fairbench.spelling import fold
from fairbench.training.device import find_device


@dataclass(repr=False, eq=False)
class Stored:
    """A model, and its file if it has one."""

    fitted: Fitted
    path: Path | None


def read_stored(given: str | os.PathLike[str], trust: bool = False) -> Stored:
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
    fitted, path = read_model(as_input(path), lambda made: registry.load_for(made, trust)), path.absolute()
    provenance = replace(fitted.provenance, origin=relocated(fitted.provenance.origin, path))
    return Stored(replace(fitted, provenance=provenance), path)


class SavedModel(Opened):
    """With no table, it is audited on its own test rows, which it has never seen."""

    def __init__(self, stored: Stored, table: Fields, decision: DecisionOptions, device: str) -> None:
        self.fitted, self.path, self.table, self.decision = stored.fitted, stored.path, table, decision
        self.attributes, self.described = self.fitted.provenance.sensitive, self.fitted.schema.names
        # Looking for a GPU loads torch, which neither trees nor a network need.
        predictor = self.fitted.predictor
        on_cpu = device == "cpu" or (device == "auto" and (predictor.stays_on_cpu or predictor.kind in WITHOUT_TORCH))
        self.device = "cpu" if on_cpu else str(find_device(device))

    def check_options(self) -> None:
        """Refuse the options that only an outside model can use."""
        known = self.fitted.schema.classes
        if self.decision.classes and list(map(fold, self.decision.classes)) != list(map(fold, known)):
            raise InputError(f"--classes does not apply to a saved model, which knows its classes: {', '.join(known)}.")
        check_flags(self.table | self.decision.given(), saved=True)

    def load(self, dataset: Origin | None, may_be_own: bool = False) -> Self:
        self.check_options()
        own, label = None, self.fitted.schema.label
        check_flags(self.table, own_rows=dataset is None and not may_be_own)  # a repair reads --keep
        if dataset is None:
            if "label" in self.table and fold(self.table["label"]) != fold(label):
                raise InputError(f"The model predicts {label!r}. --label applies only with --dataset.")
            if "split_by" in self.table:
                raise InputError("The model's own split is fixed. --split-by applies only with --dataset.")
            own = self._own_setting(None)
        elif may_be_own:
            with suppress(InputError):
                own = self._own_setting(dataset)
        self.whole = own or other_dataset(self.fitted, open_source(dataset, **self.table))
        self.own_seed = self.fitted.provenance.seed if own else None
        # What training only assumed is no better known now.
        stated = self.table.get("favorable") if own else self.whole.description.favorable
        stated = self.fitted.provenance.origin.get("description", {}).get("favorable", stated)
        if is_guessed(stated, self.whole.schema.classes, str(label)):
            self.whole = replace(self.whole, guessed=label)
        if may_be_own and not own:  # each part of a split moves its proxies by what the whole table shows
            self.whole = replace(self.whole, pool=Pool(self.whole.coded))
        return self

    def _own_setting(self, moved: Origin | None) -> Dataset:
        """The model's own table under the user's attributes, which it need not read."""
        provenance, table = self.fitted.provenance, self.table
        known = set(map(fold, self.fitted.schema.names))
        if "one_hot" not in table and known.issuperset(map(fold, split_names(table.get("sensitive")))):
            loaded = wider = own_dataset(self.fitted, moved, table)
        else:
            # The rows are found as training read them, and then read again for the columns that it left out.
            own = own_dataset(
                self.fitted, moved, {key: table[key] for key in table.keys() - {"sensitive", "one_hot", "reference"}}
            )
            wider = load_dataset(reopen_source(provenance.origin, moved, provenance.sensitive, table), "rows")
            loaded = _with_attributes(own, wider.table.frame, wider.description)
            loaded = replace(loaded, table=replace(wider.table, excused=own.table.excused))
        sensitive = wider.description.sensitive if "sensitive" in table else provenance.sensitive
        return in_setting(loaded, sensitive)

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

    def to_predict(self, source: Source) -> tuple[Table, Classifier, Sample, Schema]:
        """A column that the model does not read is left missing."""
        self.check_options()
        check_flags(self.table, saved_predicts=True, no_share=not is_share(self.decision.threshold))
        classifier, schema = self.fitted.classifier(), self.fitted.schema
        read = [schema.names.index(name) for name in classifier.columns]
        needed = replace(schema, columns=tuple(schema.columns[position] for position in read))
        table, _ = read_for_model(replace(self.fitted, schema=needed), source)
        coded = np.full((len(table.frame), len(schema.columns)), np.nan)
        coded[:, read] = needed.code(table.frame, source)[0]
        source.tell(missing_notice(needed, coded[:, read]))
        return table, classifier, Sample.of(coded), schema

    def to_repair(self, rows: Dataset, seed: int, options: Fields) -> tuple[Case, Form]:
        from fairbench.repair.forms.own import FittedForm

        case, digest = self.case(rows), self.fitted.weights_digest
        made = [digest, options, self.decision.threshold, seed, case.provenance["context"]]
        parent = {key: case.provenance[key] for key in ("method", "model_file")} | {"digest": digest}
        key = keys.digest(made, keys.MODEL_KEY_LENGTH)
        new = replace(
            self.fitted.provenance, method="repair", options=options, parent=parent, search=None, model_key=key
        )
        if set(self.whole.sensitive) <= set(self.fitted.schema.names):
            new = replace(new, sensitive=self.whole.sensitive)
        return case, FittedForm(case.subject.model, replace(self.fitted, provenance=new))


def read_for_model(model: Fitted, source: Source, label: str | None = None) -> tuple[Table, Description]:
    """A table, read and typed as the model's own was wherever the user does not say otherwise; and how that is."""
    trained = Description.model_validate(model.provenance.origin.get("description", {}))
    described = source.description
    inherited = {
        key: getattr(trained.read, key) for key in ("missing", "century") if getattr(described.read, key) is None
    }
    one_hot = {name: columns for name, columns in trained.one_hot.items() if name in model.schema.names}
    described = described.replaced(read=described.read.replaced(**inherited), one_hot=one_hot | described.one_hot)
    source = replace(source, description=described, edition=edition_of(model.provenance.origin))
    table = source.read(kinds=model.schema.kinds | ({label: "text"} if label else {}))
    source.tell(table.notices)
    # The reader judges a word such as NA by the cells around it. The model knows, so other rows must not matter.
    categories = {fold(column.name): column.categories for column in model.schema.columns if column.categories}
    restored = {}
    for name, cells in table.frame.items():
        if (known := categories.get(fold(name))) and cells.hasnans:
            written = table.raw[name][cells.isna()].astype("str").str.strip()
            if (found := written.isin(known)).any():
                restored[name] = cells.astype("str").fillna(written[found])
    return replace(table, frame=table.frame.assign(**restored)), described


def _with_attributes(rows: Dataset, frame: pd.DataFrame, description: Description) -> Dataset:
    """`rows` with a column of `frame` for each attribute that they lack, and without the one-hot columns of any."""
    spread = set(chain(*description.one_hot.values()))
    kept = [position for position, name in enumerate(rows.schema.names) if name not in spread]
    names = [
        name for name in dict.fromkeys([*description.sensitive, *description.one_hot]) if name not in rows.schema.names
    ]
    added = [describe_column(name, frame[name], description) for name in names]
    for column in added:
        if len(column.categories) > MOST_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(column.categories):,} categories, and the limit is "
                f"{MOST_CATEGORIES:,}. Merge its rare values."
            )
    coded = np.column_stack([rows.coded[:, kept], *(each.code(frame[each.name])[rows.positions] for each in added)])
    schema = replace(rows.schema, columns=(*(rows.schema.columns[position] for position in kept), *added))
    stated = {key: getattr(description, key) for key in ("one_hot", "reference")}
    everyone = rows.everyone and _with_attributes(rows.everyone, frame, description)
    return replace(rows, schema=schema, coded=coded, everyone=everyone, description=rows.description.replaced(**stated))


def own_dataset(model: Fitted, moved: Origin | None, table: Fields) -> Dataset:
    """The table that `model` was trained on, from where it was then or from `moved`. It must not have changed."""
    provenance = model.provenance
    remedy = "Give the rows to use with --dataset."
    if provenance.origin.get("frames") and moved is None:
        raise InputError(f"The model was trained on a DataFrame, which it cannot open again. {remedy}")
    if model.schema.favorable is not None and "label" not in table:
        # What was assumed in training is settled now, and needs no second notice.
        table = {"favorable": [model.schema.classes[each] for each in model.schema.favored], **table}
    if (weights := table.get("weights")) and fold(weights) in map(fold, model.schema.names):
        table = {**table, "keep": weights}  # the model reads it
    try:
        loaded = load_dataset(reopen_source(provenance.origin, moved, provenance.sensitive, table))
    except FileNotFoundError as error:
        raise InputError(f"The model's own table, {error.filename}, is no longer there. {remedy}") from None
    if loaded.digest != provenance.digest:
        raise InputError(
            f"{provenance.dataset} is not what the model was trained on: its rows, or the options that read them, have "
            f"changed, so the model's test rows cannot be found. {remedy}"
        )
    return loaded


def other_dataset(model: Fitted, source: Source) -> Dataset:
    """Every row of a table that the model may not have met, in its schema, widened to the values that they hold."""
    table, described = read_for_model(model, source, source.description.label or model.schema.label)
    trained = Description.model_validate(model.provenance.origin.get("description", {}))
    # The model's label, weights and people apply where this table has them.
    present = {fold(name) for name in table.frame.columns}
    inherited = [key for key in ("label", "weights", "split_by") if fold(getattr(trained, key)) in present]
    inherited += "proxies", "known_proxies"
    settled = {key: getattr(described, key) or getattr(trained, key) for key in inherited}
    legitimate = (*(name for name in trained.legitimate if fold(name) in present), *described.legitimate)
    description = resolve_names(described.replaced(**settled, legitimate=legitimate), list(table.frame))
    stated = {key: getattr(trained, key) | getattr(description, key) for key in ("bins", "values", "ranges")}
    dataset = rows_for_model(source, model.schema, table, description.replaced(**stated, read=table.options))

    columns = tuple(map(_widened, model.schema.columns, dataset.coded.T, repeat(description)))
    schema = replace(dataset.schema, columns=columns, links=describe_links(description, columns) or model.schema.links)
    if described.favorable is not None:
        schema = replace(schema, favorable=find_favorable(described.favorable, schema.classes)[0])
    dataset = replace(dataset, schema=schema)
    same_rows = dataset.take(np.flatnonzero(dataset.labels >= 0)).digest == model.provenance.digest
    # A file that has changed since training is as much in doubt as any other.
    notes = [*([] if same_rows else own_doubts(model, dataset.coded, description.keep)), *dataset.warnings]
    if same_rows or (described.file and trained.file and Path(described.file) == Path(trained.file)):
        seen = "These rows include the model's training rows. Leave out --dataset to score its test split."
        notes.append(Note("training_rows", seen, labelled_metrics(), concern=Concern.DOUBT))
    dataset = replace(dataset, warnings=tuple(notes), units=units_of(table.frame, description))
    # The model's own setting comes before a description's, and a flag before both.
    sensitive = description.sensitive if source.names_sensitive else model.provenance.sensitive
    dataset = _with_attributes(dataset, table.frame, description.replaced(sensitive=sensitive))
    return dataset.with_sensitive(sensitive)


def _widened(column: Column, coded: np.ndarray, description: Description) -> Column:
    """A column whose values cover both what the model was trained on and these rows."""
    if column.kind == "category":
        if column.name in description.continuous:
            raise InputError(f"The model reads {column.name!r} as categories, so --continuous cannot apply to it.")
        return column
    known = np.array([column.low, column.high]) if column.values is None else column.values
    restated = any(column.name in getattr(description, key) for key in ("continuous", "values", "ranges", "bins"))
    inside = (coded >= column.low) & (coded <= column.high) if column.values is None else np.isin(coded, known)
    if not restated and (inside | np.isnan(coded)).all():
        return column
    if column.domain == "interval":
        description = description.replaced(continuous=(column.name,))
    widened = describe_column(column.name, column.decode(np.concatenate([known, coded])), description)
    return replace(widened, bins=column.bins) if column.bins and column.name not in description.bins else widened
