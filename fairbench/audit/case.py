"""The case: one model on the rows that it is to be audited on. Every analysis starts from one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from fairbench.audit.check import Findings, check
from fairbench.audit.group_tables import Decided, GroupTable, tabulate
from fairbench.audit.rates import Tally, tally_of
from fairbench.audit.score_metrics import Scores
from fairbench.audit.subjects import Subject
from fairbench.data.dataset import Dataset
from fairbench.data.encoding import Packed
from fairbench.notes import Note
from fairbench.results import keys
from fairbench.results.records import Fields


@dataclass(frozen=True)
class Case:
    """`dataset` holds exactly the subject's rows. What is costly to find is found once, when first asked for.

    A model that fairbench trained, someone else's model and a column of decisions each open as a case, and from there
    on nothing tells them apart.
    """

    subject: Subject
    dataset: Dataset
    provenance: Fields = field(default_factory=dict)  # what the record says besides the analyses' fields
    features: Packed | None = None  # the rows in the space where CON looks for neighbours
    untestable: Note | None = None  # why counterparts would show nothing about this model
    brief: bool = False  # whether to leave out the data for figures, as a benchmark's many records do
    whole: Dataset | None = None  # the table that the rows were taken from, where a user's table was opened
    column_scores: Scores | None = None  # the scores that a column of them gave
    undecided: np.ndarray | None = None  # the decisions [rows] of `whole`, where a column has -1 for some
    sample: "Case | None" = None  # where `dataset` has only the columns that were named: some rows, with all of them
    sampled: Sequence[str] = ()  # the metrics that are then the sample's

    @property
    def has_model(self) -> bool:
        """Whether the subject can say what a model would decide for a counterpart."""
        return self.provenance.get("origin") != "decisions" and getattr(self.untestable, "code", "") != "no_model"

    @property
    def has_amounts(self) -> bool:
        """Whether `column_scores` are themselves what is audited, so that there are no decisions."""
        return "amounts" in self.provenance

    @property
    def is_fixed(self) -> bool:
        """Whether the model can be asked about a changed row, and would always answer alike."""
        return self.untestable is None or self.untestable.code == "unnoticed"

    def take(self, rows: np.ndarray) -> "Case":
        """The same model under the same rule, on some of the rows."""
        scores = self.column_scores and replace(self.column_scores, values=self.column_scores.values[rows])
        dataset = self.dataset.take(rows)
        taken = self.subject.only_rows(rows), dataset, self.provenance | {"rows": {"test": dataset.size}}
        features = self.features and self.features[rows]
        return Case(*taken, features, self.untestable, whole=self.whole, column_scores=scores)

    @cached_property
    def decisions(self) -> np.ndarray:
        """Each row's class [rows]; or for a model that decides by chance, its chances [rows, classes]."""
        subject = self.subject
        return subject.model.scores(subject.sample) if subject.model.randomised else subject.own

    @property
    def group_tables(self) -> list[GroupTable]:
        """Those of the record's `groups` whose attributes are recorded, in that order."""
        return tabulate(self.dataset.groupings, Decided.of(self.dataset, self.decisions))[0]

    @property
    def columns_read(self) -> set[str]:
        """The columns that the model is given."""
        if self.sample:
            return self.sample.columns_read
        pool = self.dataset.pool
        read = self.subject.model.columns if pool is None or pool.read is None else pool.read
        return set(read if self.has_model else ())

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each row's amount [rows], or its chance of a favorable decision."""
        if self.has_amounts and self.column_scores:
            return self.column_scores.values
        schema = self.dataset.schema
        good = schema.is_favorable(np.arange(len(schema.classes))).astype(np.float64)
        return self.decisions @ good if self.decisions.ndim == 2 else good[self.decisions]

    @cached_property
    def scale(self) -> float:
        """How much the outcomes vary. It is at most their interquartile range, which no outlier can stretch."""
        spread = self.outcomes.std()
        return float(min(spread, np.ptp(np.quantile(self.outcomes, [0.25, 0.75])) or spread))

    @cached_property
    def tally(self) -> Tally:
        return tally_of(self.dataset.labels, len(self.dataset.schema.classes), self.dataset.weights)

    @cached_property
    def findings(self) -> Findings:
        """Which rows keep their decision for every counterpart."""
        return check(self.subject, self.tally)


def context_of(dataset: Dataset) -> str:
    """A hash of the rows and of how they are audited. Records that share it can be paired by seed."""
    parts = [
        dataset.digest,
        setting_of(dataset),
        dataset.schema.favorable,
        dataset.description.proof_budget,
        *dataset.audit_key,
    ]
    return keys.digest(parts, keys.CONTEXT_LENGTH)


def setting_of(dataset: Dataset) -> list[Fields]:
    """The sensitive attributes and their links, as plain data."""
    counterparts = dataset.counterparts
    return [*map(asdict, counterparts.attributes), *map(asdict, counterparts.links)]
