"""A model together with the rows to audit it on. `evaluate` and `explain` both start here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.api.load import Model, as_in_training, check_own_options, open_model, read_for_model
from fairbench.audit.comparable import context_of
from fairbench.audit.input_checks import own_doubts
from fairbench.audit.recording import provenance_fields
from fairbench.audit.soundness import randomness
from fairbench.audit.subjects import Subject
from fairbench.data.columns import Column, describe_column
from fairbench.data.dataset import Dataset
from fairbench.data.description import Description
from fairbench.data.encoding import Packed
from fairbench.data.labels import find_favorable
from fairbench.data.loading import MOST_CATEGORIES, describe_links, in_setting, load_dataset, rows_for_model
from fairbench.data.one_hot import declared
from fairbench.data.resolving import resolve_names
from fairbench.data.sources import Origin, Source, open_source, reopen_source
from fairbench.errors import InputError
from fairbench.models.decision_rule import find_threshold, threshold_fields, threshold_warnings
from fairbench.models.interface import Sample, Threshold
from fairbench.models.outside.model import Outside
from fairbench.models.recoded import Recoded, Recoding
from fairbench.models.saved import Fitted
from fairbench.notes import Note
from fairbench.options import DecisionOptions, split_names
from fairbench.results import keys
from fairbench.spelling import fold

OWN_RULE = DecisionOptions()


@dataclass(frozen=True)
class Case:
    """`dataset` holds the audited rows, which were taken from `whole`. `cells` are those rows as the table had them.

    `cells.index` gives each row's position in its table, from 0. `features` are the rows in the space where CON looks
    for neighbours, and `fields` are what the record says besides its scores.
    """

    dataset: Dataset
    whole: Dataset
    cells: pd.DataFrame
    subject: Subject
    features: Packed
    fields: dict[str, Any]
    outside: Outside | None = None  # the model as it was bound, with its own decision rule
    random: bool = False  # whether a changed row's decision is unknown, so that only the rows' own can be shown
    undefined: str | None = None  # why counterparts would show nothing about this model

    @property
    def threshold(self) -> Threshold | None:
        return self.subject.model.threshold


def own_case(
    model: Model | str | os.PathLike[str],
    dataset: Origin | None,
    table: Mapping[str, Any],
    device: str,
    decision: DecisionOptions = OWN_RULE,
) -> Case:
    """A fairbench model on its own test split, or on every row of `dataset`."""
    from fairbench.training.device import find_device

    device = str(find_device(device))
    fitted, path = open_model(model)
    check_own_options(fitted, table, decision)
    provenance = fitted.provenance
    if dataset is None:
        if "label" in table and fold(table["label"]) != fold(fitted.schema.label):
            raise InputError(f"The model predicts {fitted.schema.label!r}. --label applies only with --dataset.")
        whole, raw = own_setting(fitted, None, table)
        audited, sizes = whole.audited(provenance.seed), whole.split(provenance.seed).sizes
    else:
        whole, raw = other_dataset(fitted, open_source(dataset, **table))
        audited, sizes = whole, {"test": len(raw)}
    case = fitted_case(fitted, path, whole, audited, raw, device, decision.threshold)
    return replace(case, fields=case.fields | {"rows": sizes})


def fitted_case(
    fitted: Fitted,
    path: Path | None,
    whole: Dataset,
    audited: Dataset,
    raw: pd.DataFrame,
    device: str,
    threshold: object,
) -> Case:
    """A saved model on `audited`, which are some of `whole`'s rows. `threshold` is as the user states it."""
    classifier = fitted.classifier(device)
    recoding = Recoding(whole.schema, fitted.schema, declared(whole.description))
    if whole.schema.names != fitted.schema.names:
        classifier = Recoded(classifier, recoding)
    if rule := find_threshold(threshold, classifier, whole.schema):
        classifier = classifier.at(rule)
    subject, context = Subject(classifier, Sample.of(audited.coded)), context_of(whole)
    fields = provenance_fields(fitted.provenance) | threshold_fields(classifier)
    fields |= {"key": decided_key(fitted.provenance.model_key, rule) + context, "context": context}
    fields |= {"rows": {"test": len(audited.labels)}, "model_file": path and str(path), "device": device}
    fields["warnings"] += threshold_warnings(classifier)
    features, random = fitted.encoder.pack(recoding.rows(subject.coded), dtype=np.float64), randomness(subject)
    return Case(audited, whole, raw.iloc[audited.positions], subject, features, fields, None, bool(random), random)


def decided_key(digest: str, *rules: object) -> str:
    """A model's part of a record's key. Under another decision rule, it is another model."""
    return keys.digest([digest, repr(rules)], keys.MODEL_KEY_LENGTH) if any(rules) else digest[: keys.MODEL_KEY_LENGTH]


def own_setting(model: Fitted, moved: Origin | None, table: Mapping[str, Any]) -> tuple[Dataset, pd.DataFrame]:
    """The model's own table under the user's attributes, which it need not read; and its cells as the file had them."""
    provenance = model.provenance
    known = set(map(fold, model.schema.names))
    if "one_hot" not in table and known.issuperset(map(fold, split_names(table.get("sensitive")))):
        loaded = wider = own_dataset(model, moved, table)
    else:
        # The rows are found as training read them, and then read again for the columns that it left out.
        own = own_dataset(
            model, moved, {key: table[key] for key in table.keys() - {"sensitive", "one_hot", "reference"}}
        )
        wider = load_dataset(reopen_source(provenance.origin, moved, provenance.sensitive, table), "rows")
        loaded = _with_attributes(own, wider.table.frame, wider.description)
        loaded = replace(loaded, table=replace(wider.table, excused=own.table.excused))
    sensitive = wider.description.sensitive if "sensitive" in table else provenance.sensitive
    return in_setting(loaded, sensitive), loaded.table.raw


def _with_attributes(rows: Dataset, frame: pd.DataFrame, description: Description) -> Dataset:
    """`rows` with a column of `frame` for each attribute that they lack, and without the one-hot columns of any."""
    spread = {name for each in declared(description) for name in each.columns}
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
    return replace(
        rows, schema=schema, coded=coded, everyone=everyone, description=rows.description.model_copy(update=stated)
    )


def own_dataset(model: Fitted, moved: Origin | None, table: Mapping[str, Any]) -> Dataset:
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


def other_dataset(model: Fitted, source: Source) -> tuple[Dataset, pd.DataFrame]:
    source = as_in_training(model, source)
    schema, described = model.schema, source.description
    table = read_for_model(model, source, described.label or schema.label)
    trained = Description.model_validate(model.provenance.origin.get("description", {}))
    # The model's label and weights apply where this table has them.
    present = {fold(name) for name in table.frame.columns}
    inherited: dict[str, Any]
    inherited = {key: name for key in ("label", "weights") if (name := getattr(trained, key)) and fold(name) in present}
    given = {key: name for key in ("label", "weights") if (name := getattr(described, key))}
    inherited |= {key: getattr(described, key) or getattr(trained, key) for key in ("proxies", "known_proxies")}
    inherited["legitimate"] = (*(name for name in trained.legitimate if fold(name) in present), *described.legitimate)
    description = resolve_names(described.model_copy(update=inherited | given), list(table.frame.columns))
    stated = {key: getattr(trained, key) | getattr(description, key) for key in ("bins", "values", "ranges")}
    dataset = rows_for_model(source, schema, table, description.model_copy(update=stated | {"read": table.options}))

    columns = tuple(map(_widened, schema.columns, dataset.coded.T, repeat(description)))
    schema = replace(dataset.schema, columns=columns, links=describe_links(description, columns) or schema.links)
    if described.favorable is not None:
        schema = replace(schema, favorable=find_favorable(described.favorable, schema.classes)[0])
    dataset = replace(dataset, schema=schema)
    same_file = described.file and trained.file and Path(described.file) == Path(trained.file)
    if same_file or dataset.take(np.flatnonzero(dataset.labels >= 0)).digest == model.provenance.digest:
        seen = "These rows include the model's training rows. Its record has the scores on its test split."
        dataset = replace(dataset, warnings=(*dataset.warnings, Note("training_rows", seen)))
    else:
        dataset = replace(dataset, warnings=(*own_doubts(model, dataset.coded, description.keep), *dataset.warnings))
    # The model's own setting comes before a description's, and a flag before both.
    sensitive = description.sensitive if "sensitive" in source.overridden else model.provenance.sensitive
    dataset = _with_attributes(dataset, table.frame, description.model_copy(update={"sensitive": sensitive}))
    return dataset.with_sensitive(sensitive), table.raw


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
        description = description.model_copy(update={"continuous": (column.name,)})
    widened = describe_column(column.name, column.decode(np.concatenate([known, coded])), description)
    return replace(widened, bins=column.bins) if column.bins and column.name not in description.bins else widened
