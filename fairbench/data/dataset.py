"""A table, checked against its description and coded, ready to split, train on and audit."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairbench.data import screening
from fairbench.data.cautions import counterpart_warnings, rare_class_warnings
from fairbench.data.columns import Column, describe_column
from fairbench.data.counterparts import Counterparts
from fairbench.data.description import Description
from fairbench.data.labels import code_classes, find_classes, find_favorable
from fairbench.data.reading import Table, find_column
from fairbench.data.schema import LinkedColumn, Schema
from fairbench.data.sources import Source, find_columns
from fairbench.data.splits import Split, overlap_warnings, split_rows
from fairbench.errors import InputError
from fairbench.progress import log

MOST_CATEGORIES = 1_000
FEWEST_ROWS = 10


@dataclass(frozen=True)
class Dataset:
    """`coded` is [rows, columns] and `labels` [rows]. The last `fixed_test` rows are a test set that the user fixed."""

    name: str
    schema: Schema
    sensitive: tuple[str, ...]
    coded: np.ndarray
    labels: np.ndarray
    fixed_test: int = 0
    units: np.ndarray | None = None
    unlabelled: int = 0
    warnings: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)  # how a saved model finds this dataset again
    proof_budget: int | None = None
    train_on_all: bool = False

    @cached_property
    def digest(self) -> str:
        """A hash of the rows as read, so the same table in another file or dialect is the same data."""
        digest = hashlib.sha256(
            repr([self.coded.shape, self.fixed_test, self.schema.label, self.schema.classes]).encode()
        )
        digest.update(repr([(column.name, column.kind, column.categories) for column in self.schema.columns]).encode())
        digest.update(b"train on all" * self.train_on_all)
        # NaN and zero each have more than one bit pattern.
        for array in (np.nan_to_num(self.coded, nan=np.inf) + 0.0, self.labels, self.units):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @property
    def counterparts(self) -> Counterparts:
        return Counterparts.of(self.schema, self.sensitive)

    def split(self, seed: int) -> Split:
        return split_rows(self.labels, seed, self.fixed_test, self.units, self.train_on_all)

    def with_sensitive(self, names: tuple[str, ...]) -> "Dataset":
        """The same rows under another setting. Attributes are kept in the table's order, however they were listed."""
        chosen = find_columns(names, self.schema.names)
        if not chosen:
            raise InputError(
                f"Name the sensitive columns with --sensitive. The columns: {', '.join(self.schema.names)}."
            )
        result = replace(self, sensitive=tuple(name for name in self.schema.names if name in chosen))
        for attribute in result.counterparts.attributes:
            if attribute.low == attribute.high:
                if np.isnan(self.coded[:, self.schema.names.index(attribute.name)]).all():
                    raise InputError(
                        f"The sensitive column {attribute.name!r} has no values. Name another with --sensitive."
                    )
                raise InputError(
                    f"The sensitive column {attribute.name!r} is constant, so there is nobody to compare a row with. "
                    "Name another with --sensitive, or state its values in a description."
                )
        return result


@dataclass(frozen=True)
class Loaded:
    """A dataset with what it was made from. `rows` are the positions, in `table`, of the rows that have a label."""

    dataset: Dataset
    description: Description
    table: Table
    rows: np.ndarray


def load_dataset(
    source: Source,
    purpose: Literal["training", "outside", "rows"] = "training",
    also_sensitive: Sequence[str] = (),
    table: Table | None = None,
) -> Loaded:
    """Read and check `source`. An outside model loses no numeric column; "rows" needs no label and loses no row.

    `table` is the source's own, where the caller has read it already.
    """
    table = table or source.read()
    named = source.description.model_copy(update={"sensitive": (*source.description.sensitive, *also_sensitive)})
    description = resolve_names(named, list(table.frame.columns))
    label = description.label
    if label is None and purpose != "rows":
        raise InputError(
            f"Name the column to predict with --label. The columns: {', '.join(table.frame.columns[:40])}."
        )
    if purpose == "training" and (both := set(description.sensitive) & set(description.drop)):
        raise InputError(f"{min(both)!r} is both sensitive and dropped. To train without it, use --method unaware.")
    own_rows = len(table.frame)
    if source.has_test:
        table = _with_test_rows(table, source, description)
    notices = list(table.notices)

    frame, rows = table.frame, np.arange(len(table.frame))
    warnings = list(description.warnings)
    if label is not None and purpose != "rows" and frame[label].isna().any():
        rows = np.flatnonzero(frame[label].notna())
        warnings.append(
            f"{len(frame) - len(rows):,} of {len(frame):,} rows have no label ({label!r}) and are left out."
        )
        frame = frame.iloc[rows].reset_index(drop=True)
    fixed_test = int((rows >= own_rows).sum())
    if source.has_test and not fixed_test:
        raise InputError(f"No row of the test data has a label ({label!r}).")

    classes, favorable, labels = (), None, np.full(len(frame), -1)
    if label is not None:
        classes = find_classes(frame[label], label, least=1 if purpose == "rows" else 2)  # type: ignore[assignment]
        labels = code_classes(frame[label], classes, label)
    if purpose != "rows":
        favorable, assumed = find_favorable(description.favorable, classes)
        notices += assumed
        warnings += rare_class_warnings(classes, labels)
    if purpose == "training" and len(frame) - fixed_test < FEWEST_ROWS:
        raise InputError(
            f"{source} has {len(frame) - fixed_test} labelled rows; training needs at least {FEWEST_ROWS}."
        )

    columns, left_out = _feature_columns(frame, description, purpose)
    schema = Schema(columns, label, classes, favorable, describe_links(description, columns), _label_type(table, label))
    coded = schema.code(frame)
    if purpose == "training":
        notices += [f"Column {name!r} is left out: {reason}" for name, reason in left_out.items()]
        notices += missing_notice(schema, coded)
    if purpose != "rows" and label is not None:
        warnings += screening.leak_warnings(
            frame, label, [name for name in schema.names if name not in description.drop]
        )
    for notice in notices:
        log.warning(f"{source.name}: {notice}")

    origin = {
        "catalogue": source.catalogue_name,
        "description": description.to_document(),
        "frames": bool(source.frames),
    }
    units = _units(frame[description.split_by]) if description.split_by else None
    warnings += overlap_warnings(coded, fixed_test, units) if fixed_test else []
    unlabelled = len(table.frame) - len(rows)
    dataset = Dataset(
        source.name,
        schema,
        (),
        coded,
        labels,
        fixed_test,
        units,
        unlabelled,
        tuple(warnings),
        left_out,
        origin,
        description.proof_budget,
        description.train_on_all,
    )
    return Loaded(dataset, description, table, rows)


def in_setting(loaded: Loaded, names: tuple[str, ...] | None = None) -> Dataset:
    """The dataset with `names` as its sensitive attributes (by default the description's), and their proxies noted."""
    dataset = loaded.dataset.with_sensitive(names or loaded.description.sensitive)
    others = [name for name in dataset.schema.names if name not in (*dataset.sensitive, *loaded.description.drop)]
    proxies = screening.proxy_warnings(loaded.table.frame, dataset.sensitive, others)
    return replace(
        dataset, warnings=(*dataset.warnings, *counterpart_warnings(dataset.counterparts, dataset.coded), *proxies)
    )


def resolve_names(description: Description, columns: list[str]) -> Description:
    """The description with every column spelt as the table spells it."""
    update: dict[str, Any] = {}
    for key in ("label", "split_by"):
        if (name := getattr(description, key)) is not None:
            update[key] = find_column(name, columns)
    for key in ("sensitive", "drop", "keep", "categorical", "continuous"):
        update[key] = find_columns(getattr(description, key), columns)
    for key in ("values", "ranges", "bins"):
        update[key] = {find_column(name, columns): value for name, value in getattr(description, key).items()}
    update["links"] = tuple(
        link.model_copy(update={key: find_column(getattr(link, key), columns) for key in ("attribute", "column")})
        for link in description.links
    )
    update["drop"] = tuple(name for name in update["drop"] if name not in update["keep"])
    if update.get("label") in update["sensitive"]:
        raise InputError(f"{update['label']!r} cannot be both the label and a sensitive attribute.")
    return description.model_copy(update=update)


def missing_notice(schema: Schema, coded: np.ndarray) -> list[str]:
    counts = {name: count for name, count in zip(schema.names, np.isnan(coded).sum(axis=0), strict=True) if count}
    listed = ", ".join(f"{name!r} ({count:,})" for name, count in counts.items())
    return [f"Missing values are imputed from the training rows, in {listed}."] if counts else []


def _with_test_rows(table: Table, source: Source, description: Description) -> Table:
    """`table` followed by the fixed test rows, typed alike."""
    kinds: Any = {
        name: "number" if cells.dtype.kind in "if" else "date" if cells.dtype.kind == "M" else "text"
        for name, cells in table.frame.items()
        if name not in description.drop
    }
    test = source.read("test_file", kinds)
    try:
        names = {find_column(name, list(test.frame.columns)): name for name in kinds}
    except InputError as error:
        raise InputError(f"The test data must have the same columns as the training data. {error}") from None
    frame, raw = (
        pd.concat([first, second[list(names)].rename(columns=names)], ignore_index=True)
        for first, second in ((table.frame, test.frame), (table.raw, test.raw))
    )
    return replace(
        table, frame=frame, raw=raw, notices=(*table.notices, *(f"Test data: {each}" for each in test.notices))
    )


def _feature_columns(
    frame: pd.DataFrame, description: Description, purpose: str
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The columns that a model reads, and the reason for each one that is left out unasked."""
    unused = {description.label, description.split_by, *description.drop} - set(description.sensitive)
    features = frame[[name for name in frame.columns if name not in unused]]
    protected = {*description.sensitive, *description.keep, *description.categorical, *description.continuous}
    if purpose == "outside":
        protected |= set(features.select_dtypes("number").columns)
    left_out = screening.unusable_columns(features, protected)
    columns = []
    for name, cells in features.items():
        if name in left_out:
            continue
        if cells.dtype.kind not in "ifM" and (count := cells.nunique()) > MOST_CATEGORIES:
            if purpose == "training" or name in description.sensitive:
                raise InputError(
                    f"Column {name!r} has {count:,} categories, and the limit is {MOST_CATEGORIES:,}. "
                    "Leave it out with --drop, or merge its rare values."
                )
            continue
        columns.append(describe_column(name, cells, description))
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
    return "number" if pd.api.types.is_numeric_dtype(table.frame[label]) else "text"


def _units(cells: pd.Series) -> np.ndarray:
    """A number for each distinct cell. A row with an empty cell is a unit of its own."""
    codes = pd.factorize(cells)[0].astype(np.int64)
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
