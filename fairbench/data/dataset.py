"""Coded rows with their labels and groups, ready to split, train on and audit."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairbench.data.chances_of_groups import estimated_groups
from fairbench.data.columns import Column
from fairbench.data.counterparts import Counterparts
from fairbench.data.description import Description, ProxyChoice
from fairbench.data.grouping import Grouping, group_rows, grouped_column, grouping_warnings
from fairbench.data.labels import code_classes, find_favorable, is_guessed
from fairbench.data.randomness import stream
from fairbench.data.reading import Table, find_columns
from fairbench.data.repeats import people
from fairbench.data.schema import Schema
from fairbench.data.splits import Split, split_rows
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.progress import log
from fairbench.results.records import Fields
from fairbench.spelling import fold

_ROW_ARRAYS = ("coded", "labels", "positions", "weights", "counts", "units", "score_labels")


@dataclass(frozen=True)
class Pool:
    """The rows, `coded` [rows, columns], to learn counterparts from.

    Where a model is known to `read` only some columns, the others are ignored. A table may hold the model's own score,
    and among people of equal score, moving the proxies would change nothing.
    """

    coded: np.ndarray
    read: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    """Rows of a table as numbers, under the user's setting. `take` gives some of the rows, under the same setting.

    A row with no outcome has the label -1. A dataset for training has no such row: they wait in `everyone`, and
    `audited` brings them back.
    """

    # The rows. Each array is [rows], and `coded` is [rows, columns].
    schema: Schema
    coded: np.ndarray
    labels: np.ndarray
    positions: np.ndarray  # in `table`
    table: Table  # all of it, as it was read
    # The setting. The description spells columns as the table does.
    description: Description
    grouped_attributes: tuple[Column, ...] = ()  # the sensitive ones, whose `group` and `group_names` are the audit's
    pool: Pool | None = None  # where these rows' counterparts are learned, if not from themselves
    # What only some rows have.
    weights: np.ndarray | None = None  # of all the people in a row together
    counts: np.ndarray | None = None  # how many people each row stands for; see `Analysis.takes_counts`
    units: np.ndarray | None = None  # rows with the same number stay on one side of a split
    score_labels: np.ndarray | None = None  # what test rows are scored against in place of `labels`
    unseen: dict[str, np.ndarray] = field(default_factory=dict)  # by column: a category that the schema lacks
    fixed_test: int = 0  # how many of the last rows are a test set that the user fixed
    fixed_split: Split | None = None  # where the rows were made for one seed
    everyone: "Dataset | None" = None
    # What loading found, for the record.
    unlabelled: int = 0
    warnings: tuple[Note, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # why each column was
    guessed: str | None = None  # the column whose good outcome had to be guessed
    origin: Fields = field(default_factory=dict)  # how a saved model finds this dataset again

    @property
    def name(self) -> str:
        return self.description.name or "table"

    @property
    def sensitive(self) -> tuple[str, ...]:
        return tuple(attribute.name for attribute in self.grouped_attributes)

    @property
    def size(self) -> int:
        """How many people the rows stand for."""
        return len(self.labels) if self.counts is None else int(self.counts.sum())

    @property
    def cells(self) -> pd.DataFrame:
        """These rows as the table had them. The index gives each one's position in the user's file."""
        return self.table.raw.iloc[self.positions].set_axis(self.table.origins[self.positions])

    def without_cells(self) -> "Dataset":
        """The coded rows alone, which is all that training needs, and all that should be sent to a worker."""
        table = replace(self.table, frame=pd.DataFrame(), raw=pd.DataFrame(), origins=np.empty(0))
        return replace(self, table=table, everyone=self.everyone and self.everyone.without_cells())

    @property
    def proxy_choice(self) -> ProxyChoice | None:
        return self.description.proxy_choice

    def with_proxies(self) -> "Dataset":
        """The same rows, with the usual proxies unless the user has chosen some."""
        return replace(self, description=self.description.with_proxies())

    @cached_property
    def digest(self) -> str:
        """A hash of the rows as read, so the same table in another file or dialect is the same data."""
        digest = hashlib.sha256(
            repr([self.coded.shape, self.fixed_test, self.schema.label, self.schema.classes]).encode()
        )
        digest.update(repr([(column.name, column.kind, column.categories) for column in self.schema.columns]).encode())
        if self.description.train_on_all:
            digest.update(b"train on all")
        # NaN and zero each have more than one bit pattern.
        for array in (np.nan_to_num(self.coded, nan=np.inf) + 0.0, self.labels, self.units, self.counts):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @cached_property
    def weights_digest(self) -> str | None:
        """A hash of the weights. `digest` leaves them out, so that a model finds its rows under any weighting."""
        return None if self.weights is None else hashlib.sha256(np.ascontiguousarray(self.weights).data).hexdigest()

    @property
    def audit_key(self) -> list[Any]:
        """Whatever moves a figure besides `digest` and the attributes. It is empty for a plain audit."""
        described, everyone = self.description, self.everyone
        parts = {
            "weights": (everyone or self).weights_digest,
            "unlabelled": everyone and everyone.digest,
            "min_group": described.min_group,
            **{key: getattr(described, key) or None for key in ("within", "over", "probabilities")},
            "proxies": self.proxy_choice and repr(self.proxy_choice),
            "score_label": None if self.score_labels is None else hashlib.sha256(self.score_labels.data).hexdigest(),
            "reference": {name: group for name, group in described.reference.items() if name in self.sensitive} or None,
        }
        return [[name, part] for name, part in parts.items() if part is not None]

    @property
    def counterparts(self) -> Counterparts:
        return Counterparts.of(self.schema, self.sensitive)

    @property
    def grouped(self) -> Counterparts:
        """The same counterparts, with attributes whose `group` and `group_names` are the audit's."""
        return Counterparts(self.schema, self.grouped_attributes)

    @cached_property
    def groupings(self) -> list[Grouping]:
        """Each row's group in each attribute."""
        return [
            group_rows(
                attribute,
                self.coded[:, position],
                self.unseen.get(attribute.name),
                fold(attribute.name) in self.table.excused,
                self.description,
                self.counts,
            )
            for attribute, position in zip(self.grouped_attributes, self.counterparts.positions, strict=True)
        ]

    @cached_property
    def all_groupings(self) -> dict[str, Grouping]:
        """By attribute: the recorded ones, and then those of `--probabilities`."""
        found = {each.attribute: each for each in self.groupings}
        for name in self.description.probabilities:
            if name in found:
                raise InputError(f"{name!r} is both --sensitive and in --probabilities. Give the latter another name.")
            found[name] = estimated_groups(name, self.description, self.table, self.positions, self.weights)
        return found

    def take(self, rows: np.ndarray, among: "Dataset | None" = None) -> "Dataset":
        """Some of these rows; or some of those of `among`, such as `everyone`, under this dataset's setting."""
        source = among or self
        arrays: Fields = {name: getattr(source, name) for name in _ROW_ARRAYS}
        arrays = {name: None if array is None else array[rows] for name, array in arrays.items()}
        return replace(
            self,
            **arrays,
            unseen={name: cells[rows] for name, cells in source.unseen.items()},
            fixed_test=int((rows >= len(source.labels) - source.fixed_test).sum()),
            unlabelled=people(arrays["counts"], arrays["labels"] < 0) if self.schema.label else 0,
            everyone=None,
        )

    def audited(self, seed: int, part: Literal["test", "validation"] = "test") -> "Dataset":
        """The rows that `seed` scores: that part of its split, and the same share of the rows with no label.

        Without those, a lender's selection rates would be taken among the applicants that it once approved.
        """
        split = self.split(seed)
        rows, source = getattr(split, part), self.everyone or self
        if part == "test" and source.score_labels is not None:
            source = replace(source, labels=source.score_labels)
        if self.everyone is None:
            return replace(source.take(rows), pool=Pool(self.coded[split.training]))
        spare = np.flatnonzero(self.everyone.labels < 0)
        fixed = spare >= len(self.everyone.labels) - self.everyone.fixed_test
        if part == "test" and self.fixed_test:
            chosen = spare[fixed]
        else:
            shuffled = stream(seed, "unlabelled").permutation(spare[~fixed])
            count = round(len(shuffled) * len(rows) / (len(self.labels) - self.fixed_test))
            chosen = (shuffled if part == "test" else shuffled[::-1])[:count]
        pool = Pool(source.coded[np.union1d(self.positions[split.training], np.setdiff1d(spare[~fixed], chosen))])
        audited = self.take(np.union1d(self.positions[rows], chosen), among=source)
        return replace(audited, unlabelled=self.unlabelled, pool=pool)

    def warned(self, *notes: Note) -> "Dataset":
        """The same rows with more warnings. Each is kept once."""
        return replace(self, warnings=tuple(dict.fromkeys(self.warnings + notes)))

    def with_classes(self, classes: tuple[str, ...], favorable: tuple[str, ...] | None, column: str = "") -> "Dataset":
        """The same rows, where a model, or its decisions in `column`, show classes that the label does not."""
        position, notices = find_favorable(favorable, classes)
        for notice in notices:
            log.warning(f"{self.name}: {notice}")
        moved = code_classes(pd.Series(self.schema.classes, dtype=object), classes, f"The label {self.schema.label!r}")
        schema = replace(self.schema, classes=classes, favorable=position)
        named = schema.label or column or "prediction"
        guessed = named if is_guessed(favorable, classes, named) else None
        return replace(self, schema=schema, labels=np.append(moved, -1)[self.labels], guessed=guessed)

    def split(self, seed: int) -> Split:
        on_all = self.description.train_on_all
        return self.fixed_split or split_rows(self.labels, seed, self.fixed_test, self.units, on_all)

    def with_sensitive(self, names: tuple[str, ...] | None = None) -> "Dataset":
        """The same rows with these attributes, by default the description's. They are kept in the table's order."""
        described = self.description
        chosen = find_columns(described.sensitive if names is None else names, self.schema.names)
        if not (chosen or described.probabilities):
            columns = self.table.names if self.table.sample else self.schema.names
            raise InputError(f"Name the sensitive columns with --sensitive. The columns: {', '.join(columns)}.")
        grouped, warnings = [], []
        for position in sorted(map(self.schema.position, chosen)):
            attribute = self.schema.columns[position]
            if attribute.low == attribute.high:
                if np.isnan(self.coded[:, position]).all():
                    raise InputError(
                        f"The sensitive column {attribute.name!r} has no values. Name another with --sensitive."
                    )
                raise InputError(
                    f"The sensitive column {attribute.name!r} is constant, so there is nobody to compare a row with. "
                    "Name another with --sensitive, or state its values in a description."
                )
            grouped.append(
                grouped_column(attribute, (self.everyone or self).coded[:, position], described, self.counts)
            )
            warnings += grouping_warnings(attribute, grouped[-1], described)
        for name in described.reference:
            if name not in (*chosen, *described.sensitive, *described.probabilities):
                text = f"--reference names {name!r}, which is not a sensitive attribute, so it has no effect."
                warnings.append(Note("idle_reference", text, ()))
        return replace(self, grouped_attributes=tuple(grouped)).warned(*warnings)
