"""From a source to a dataset: checking a table against its description, and coding its rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from fairbench.data.cautions import attribute_warnings, table_warnings
from fairbench.data.columns import Column, describe_column
from fairbench.data.counts import read_sizes
from fairbench.data.dataset import Dataset
from fairbench.data.description import KNOWN, Description, keyword
from fairbench.data.labels import code_classes, find_classes
from fairbench.data.one_hot import find_spread
from fairbench.data.reading import Kind, Table, find_column, find_columns
from fairbench.data.repeats import people
from fairbench.data.schema import LinkedColumn, Schema
from fairbench.data.screening import unusable_columns
from fairbench.data.sources import Source
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.options import flag_of
from fairbench.results.metrics import labelled_metrics
from fairbench.spelling import fold

MOST_CATEGORIES = 1_000
FEWEST_ROWS = 10


def load_dataset(
    source: Source,
    purpose: Literal["training", "outside", "rows"] = "training",
    also_sensitive: Sequence[str] = (),
    table: Table | None = None,
) -> Dataset:
    """Read and check `source`. Only training needs a label, and sets aside the rows without one.

    An outside model loses no numeric column, and "rows" asks nothing of the label. `table` is the source's own, where
    the caller has read it already.
    """
    training, table = purpose == "training", table or source.read()
    if training or "auto" in source.description.proxies:
        table.require(table.faults)
    named = source.description.replaced(sensitive=(*source.description.sensitive, *also_sensitive))
    description = resolve_names(named, table.names)
    label, own_rows = description.label, len(table.frame)
    if training and label is None:
        raise InputError(
            f"Name the column to predict with --label. The columns: {', '.join(table.frame.columns[:40])}."
        )
    if training and (both := set(description.sensitive) & set(description.drop)):
        raise InputError(f"{min(both)!r} is both sensitive and dropped. To train without it, use --method unaware.")
    table, unmatched = _with_test_rows(table, source, description) if source.has_test else (table, [])
    frame = table.frame
    used = frame.dropna(subset=label) if training else frame
    if source.has_test and not (used.index >= own_rows).any():
        raise InputError(f"No row of the test data has a label ({label!r}).")

    classes = () if label is None else find_classes(used[label], label, least=2 if training else 0)
    if training and (count := (used.index < own_rows).sum()) < FEWEST_ROWS:
        raise InputError(f"{source} has {count} labelled rows; training needs at least {FEWEST_ROWS}.")
    columns, left_out = _feature_columns(used, description, purpose, table.counts)
    schema = Schema(columns, label, classes, None, describe_links(description, columns), _label_type(table, label))
    dataset = replace(
        rows_for_model(source, schema, table, description),
        fixed_test=len(frame) - own_rows,
        left_out=left_out,
        origin=source.origin(description),
    )
    source.tell(table.notices)
    if len(classes) > 1 and purpose != "rows":
        dataset = dataset.with_classes(classes, description.favorable)
    if training and description.score_label:
        own = code_classes(frame[label], classes, f"The label of {source}")
        dataset = replace(dataset, labels=own, score_labels=dataset.labels)
    if len(used) < len(frame):
        everyone = replace(dataset, units=units_of(frame, description))
        dataset = replace(dataset.take(used.index.to_numpy()), everyone=everyone, unlabelled=dataset.unlabelled)
    dataset = replace(dataset, units=units_of(used, description))

    if training:
        source.tell(f"Column {name!r} is left out: {reason}" for name, reason in left_out.items())
        source.tell(missing_notice(schema, dataset.coded))
    return dataset.warned(*unmatched, *table_warnings(dataset, purpose))


def _with_test_rows(table: Table, source: Source, description: Description) -> tuple[Table, list[Note]]:
    """`table` followed by the fixed test rows, typed and spelt alike; and any warnings about their labels."""
    kinds: dict[str, Kind] = {
        name: "number" if cells.dtype.kind in "if" else "date" if cells.dtype.kind == "M" else "text"
        for name, cells in table.frame.items()
        if name not in description.drop or name in (description.weights, *description.sensitive)
    }
    test = source.read("test_file", kinds)
    try:
        names = {find_column(name, test.frame.columns): name for name in kinds}
    except InputError as error:
        raise InputError(f"The test data must have the same columns as the training data. {error}") from None
    added, added_raw = (cells[list(names)].rename(columns=names) for cells in (test.frame, test.raw))
    # A model of release 0.1.0 must find the very rows that it was trained on, where only case was made to agree.
    loosely = source.edition > 1
    for name, kind in kinds.items():
        if kind == "text":
            added[name] = _respelt(added[name], table.frame[name], loosely)
    label = description.label
    warnings = _match_labels(added[label], table.frame[label]) if label in kinds and loosely else []
    joined = replace(
        table,
        frame=pd.concat([table.frame, added], ignore_index=True),
        raw=pd.concat([table.raw, added_raw], ignore_index=True),
        origins=np.append(table.origins, table.origins[-1] + 1 + test.origins),
        notices=(*table.notices, *(f"Test data: {each}" for each in test.notices)),
    )
    return joined, warnings


def _respelt(test: pd.Series, training: pd.Series, loosely: bool) -> pd.Series:
    """The `test` cells in the spelling of the `training` cells, where they have one."""
    column, found = describe_column("", training, Description()), test.dropna().drop_duplicates()
    pairs = zip(found, column.decode(column.code(found)), strict=True)
    return test.map({old: new for old, new in pairs if loosely or fold(old) == fold(new)}).astype("str").fillna(test)


def _match_labels(test: pd.Series, training: pd.Series) -> list[Note]:
    """Stop unless one table's classes are among the other's."""
    tested, trained = (find_classes(cells, cells.name, least=0) for cells in (test, training))
    strangers = [each for each in tested if each not in trained]
    if strangers and not set(trained) <= set(tested):
        raise InputError(
            f"The test data's classes in {test.name!r} ({', '.join(tested[:10])}) cannot be matched with the training "
            f"data's ({', '.join(trained[:10])}). Write both in the same values."
        )
    only = f"Only the test data has the label {' or '.join(map(repr, strangers[:5]))}, so no model can learn it."
    return [Note("test_only_label", only)] if strangers else []


def rows_for_model(source: Source, schema: Schema, table: Table, description: Description) -> Dataset:
    """Every row of a typed table, coded by `schema`. `description` spells columns as the table does."""
    frame, label, weights = table.frame, description.label, description.weights
    coded, unseen = schema.code(frame, source)
    labels, warnings = np.full(len(frame), -1), [Note("described", text) for text in description.warnings]
    if scored := description.score_label:
        if label is None:
            raise InputError("--score-label stands in for --label when scoring. Name the label too.")
        warnings.append(
            Note("score_label", f"Decisions are scored against {scored!r}, not {label!r}.", labelled_metrics())
        )
    if label is not None:
        labels = code_classes(frame[scored or label], schema.classes, f"The label of {source}")
    counts = table.counts
    unlabelled = 0 if label is None else people(counts, labels < 0)
    if unlabelled:
        everyone = unlabelled + people(counts, labels >= 0)
        text = (
            f"{unlabelled:,} of {everyone:,} rows have no label ({scored or label!r}). They count in selection "
            "rates, FTA and CON, and are left out of training, ACC, EOD, AVOD and the fairness confusion matrix."
        )
        warnings.append(Note("unlabelled", text, labelled_metrics()))
    each = None if weights is None else read_weights(table, weights)
    return Dataset(
        replace(schema, label=label and (schema.label or label)),
        coded,
        labels,
        np.arange(len(frame)),
        replace(table, excused=_excused_columns(table, description)),
        description,
        unlabelled=unlabelled,
        warnings=tuple(warnings),
        weights=each if counts is None else counts * (1.0 if each is None else each),
        counts=counts,
        unseen=unseen,
    )


def with_other_columns(twins: Dataset, others: Table) -> Dataset:
    """The sample of a long table: its rows' `twins`, in the columns that were counted, and their `others`."""
    added = Schema(_feature_columns(others.frame, twins.description, "rows")[0], None, (), None)
    sample = replace(
        twins,
        schema=replace(twins.schema, columns=twins.schema.columns + added.columns, label=None),
        coded=np.hstack([twins.coded, added.code(others.frame, "The sample")[0]]),
        positions=np.arange(len(others.frame)),
        table=replace(others, frame=others.frame.join(twins.table.frame.take(twins.positions).reset_index(drop=True))),
        weights=twins.weights if twins.counts is None else twins.weights / twins.counts,
        counts=None,
        warnings=(),
    )
    return sample.warned(*table_warnings(sample, "rows"))


def _excused_columns(table: Table, description: Description) -> frozenset[str]:
    """The folded names of the columns whose missing cells the user has named, as -999 names only an income's."""
    named = set(map(fold, description.read.missing or ()))
    if not named:
        return frozenset()
    return frozenset(
        fold(name)
        for name, cells in table.frame.items()
        if "" in named or named & set(map(fold, table.raw[name][cells.isna()].dropna().unique()))
    )


def in_setting(dataset: Dataset, names: tuple[str, ...] | None = None) -> Dataset:
    """The dataset with `names` as its sensitive attributes (by default the description's), and their proxies noted."""
    dataset = dataset.with_sensitive(names or None)
    _ = dataset.groupings  # a mistaken --reference stops the command here, before any training
    return dataset.warned(*attribute_warnings(dataset))


def missing_notice(schema: Schema, coded: np.ndarray) -> list[str]:
    counts = zip(schema.names, np.isnan(coded).sum(axis=0), strict=True)
    listed = ", ".join(f"{name!r} ({count:,})" for name, count in counts if count)
    return [f"Missing values are imputed from the training rows, in {listed}."] if listed else []


def _feature_columns(
    frame: pd.DataFrame, description: Description, purpose: str, counts: np.ndarray | None = None
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The columns that a model reads, and the reason for each one that is left out unasked."""
    unused = {description.label, description.split_by, *description.drop} - set(description.sensitive)
    unused |= {description.weights} - set(description.keep)
    unused = unused.union(*description.one_hot.values(), *description.probabilities.values())
    features = frame.loc[:, ~frame.columns.isin(unused)]
    protected = {*description.sensitive, *description.keep, *description.categorical, *description.continuous}
    protected |= set(description.one_hot)
    if purpose == "outside":
        protected |= set(features.select_dtypes("number").columns)
    left_out = unusable_columns(features, protected)
    columns = []
    for name, cells in features.drop(columns=list(left_out)).items():
        if cells.dtype.kind in "ifM" or (count := cells.nunique()) <= MOST_CATEGORIES:
            columns.append(describe_column(name, cells, description, counts))
            continue
        excess = f"has {count:,} categories, and the limit is {MOST_CATEGORIES:,}."
        if name in description.sensitive or (purpose == "training" and name in protected):
            raise InputError(f"Column {name!r} {excess} Leave it out with --drop, or merge its rare values.")
        if purpose == "training":
            left_out[name] = f"it {excess} Merge its rare values."
    return tuple(columns), left_out


def describe_links(description: Description, columns: tuple[Column, ...]) -> tuple[LinkedColumn, ...]:
    named = {column.name: column for column in columns}
    links = []
    for link in description.links:
        if link.attribute not in named or link.column not in named:
            continue  # a dropped column cannot tell the model anything
        attribute, column = named[link.attribute], named[link.column]
        if attribute.domain != "choice":
            raise InputError(f"Key 'links': {attribute.name!r} has too many values to link. Make it categorical.")
        pairs = tuple(
            (attribute.parse(key, "links"), column.parse(value, "links")) for key, value in link.values.items()
        )
        links.append(LinkedColumn(attribute.name, column.name, pairs))
    return tuple(links)


def _label_type(table: Table, label: str | None) -> Literal["text", "number", "boolean"]:
    if label is None:
        return "text"
    if pd.api.types.is_bool_dtype(table.raw[label]):
        return "boolean"
    return "number" if table.frame[label].dtype.kind in "if" else "text"


def read_weights(table: Table, name: str) -> np.ndarray:
    """The weights [rows] in a column. Each must be a number of at least 0, and not all may be 0."""
    weights = read_sizes(table, name, "--weights")
    if not weights.any():
        raise InputError(
            f"--weights: every weight in column {name!r} is 0, so no row would count. Name another column."
        )
    return weights


def units_of(frame: pd.DataFrame, description: Description) -> np.ndarray | None:
    """A number [rows] for each distinct cell of the --split-by column. A row with an empty cell has one of its own."""
    if not description.split_by:
        return None
    codes = pd.factorize(frame[description.split_by])[0].astype(np.int64)
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def resolve_names(description: Description, columns: list[str]) -> Description:
    """The description with every column spelt as the table spells it."""
    update: dict[str, object] = {}
    for key, stated in description:
        if key in ("label", "score_label", "split_by", "weights", "counts", "selected") and stated is not None:
            update[key] = find_column(stated, columns)
        elif key in ("sensitive", "drop", "keep", "categorical", "continuous", "legitimate", "within"):
            update[key] = find_columns(stated, columns)
        elif key in ("values", "ranges", "bins", "reference"):
            known_names = [*columns, *description.probabilities]
            update[key] = {find_column(name, known_names): value for name, value in stated.items()}
        elif key in ("one_hot", "probabilities"):
            update[key] = find_spread(stated, columns, flag_of(key))
    found = description.replaced(**update)
    if found.label in found.sensitive:
        raise InputError(f"{found.label!r} cannot be both the label and a sensitive attribute.")
    if found.weights and found.weights in (found.label, *found.sensitive):
        raise InputError(f"{found.weights!r} cannot be both the weights and the label or a sensitive attribute.")
    unkept = [name for name in (*found.drop, *found.counting) if name not in found.keep]
    drop = tuple(dict.fromkeys(filter(None, [*unkept, found.score_label])))  # as a feature, that would be a leak
    links = tuple(
        link.replaced(attribute=find_column(link.attribute, columns), column=find_column(link.column, columns))
        for link in found.links
    )

    word, spelt = keyword(found.proxies), {fold(column): column for column in columns}
    known = {spelt[fold(name)]: why for name, why in found.known_proxies.items() if fold(name) in spelt}
    if word == KNOWN and not known:
        raise InputError("--proxies known needs [known_proxies] in the description. Name the columns, or say auto.")
    proxies = (word,) if word else find_columns(found.proxies, columns)
    if found.proxies and not proxies:
        raise InputError("--proxies is empty. Name the columns, or say auto.")
    if found.label in proxies and not word:
        raise InputError(f"{found.label!r} is the label, so it cannot be a proxy. Take it out of --proxies.")
    return found.replaced(drop=drop, links=links, proxies=proxies, known_proxies=known)
