"""A model on a table that is too long to hold.

The model is opened and checked on a sample, as on any table. It then decides every batch, and its answers are counted
as a column of decisions would be. So the group figures are those of all the rows, and what needs counterparts is the
sample's.
"""

import gc
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from fairbench.audit.case import Case
from fairbench.audit.outcomes import scores_of
from fairbench.audit.score_metrics import Scores
from fairbench.audit.subjects import Subject
from fairbench.audit.untestable import MODEL_METRICS, Recorded
from fairbench.data.columns import sorted_names
from fairbench.data.dataset import Dataset
from fairbench.data.labels import code_classes
from fairbench.data.reading.parts import Part
from fairbench.data.reading.table import Table
from fairbench.data.repeats import people
from fairbench.data.sources import Source
from fairbench.errors import InputError, TooLarge
from fairbench.models.interface import blocks
from fairbench.models.outside.feeding import ROWS_A_VALUE
from fairbench.notes import Note
from fairbench.opening.column import counted_case, decided_case, sampled_note
from fairbench.opening.opened import Opened
from fairbench.progress import quietly
from fairbench.results.metrics import PROXY_METRICS

_ANSWER = "prediction of the model"  # the column that is added to each batch
_BATCH_ROWS = 2**18
_MARGINS, _QUANTILES = np.sinh(np.linspace(-10, 10, 5_001)), np.linspace(0, 1, 2_001)
_NO_COUNTERPARTS = Note("no_model", "In a long table, no period has figures over counterparts.", MODEL_METRICS)


@dataclass(frozen=True)
class _Scorer:
    """Adds the model's answers to a batch. It is sent to workers, so it holds no case.

    The rows of the `sample` lead every batch. They show what a spelling means where the batch alone would not, and
    their `decisions` [rows] must come out the same each time, or the model has been fed in another way.
    """

    reopen: Callable[[], Opened]
    source: Source
    sample: Part
    decisions: np.ndarray  # as the names of their classes
    levels: np.ndarray  # rising; each score is rounded down to one of them, so that rows repeat

    def __call__(self, cells: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(self._answered(cells.iloc[rows]) for rows in blocks(len(cells), _BATCH_ROWS))

    def _answered(self, cells: pd.DataFrame) -> pd.DataFrame:
        gc.collect()  # a bound model refers to itself, so counting references never frees the last batch's rows
        batch, first = replace(self.sample, cells=pd.concat([self.sample.cells, cells])), len(self.decisions)
        with quietly():
            opened = self.reopen().load(replace(self.source, batch=batch))
            case = opened.case(opened.whole)
        decisions, scores = _named_decisions(case), scores_of(case)
        if (decisions[:first] != self.decisions).any():
            raise InputError(
                "The model decides the same rows otherwise beside these than in a sample of the table. It may number a "
                "column's values by those that it is given: state them with --codes. Or audit a shorter table."
            )
        levels = np.searchsorted(self.levels[1:], scores.values[first:], side="right") if scores else 0
        # As one text, because the reader might take a bare 0, or a class called NA, for a missing cell.
        answers = pd.DataFrame({"level": levels, "class": decisions[first:]}).astype("str")
        return cells.assign(**{_ANSWER: ("level " + answers["level"] + " in '" + answers["class"] + "'").array})


def long_case(reopen: Callable[[], Opened], on_sample: Callable[[Source], Case], source: Source, refusal: str) -> Case:
    """The case of the model that `reopen` gives, and that `on_sample` opens with some of the rows of `source`.

    The `refusal` to hold the table stands if its rows are few, and so very wide.
    """
    opened = reopen()
    known = opened.described
    attributes, source = source.description.sensitive or opened.attributes, replace(source, repeats=False)
    counted = replace(source, in_batches=True, inputs=attributes).read(needed=attributes)
    if not (drawn := counted.drawn):
        raise TooLarge(refusal)
    sample = on_sample(replace(source, batch=drawn))
    rows, provenance, scores = sample.dataset, sample.provenance, scores_of(sample)
    is_share = "top" in (provenance.get("threshold") or {})
    if is_share or sample.has_amounts or not sample.is_fixed or source.description.counts or source.has_test:
        raise TooLarge(
            "A long table is audited in batches, which needs a model that decides each row by itself. That rules out "
            "amounts, decisions by chance, --counts, --test-data and --threshold P%. Give the threshold as a number, "
            "or audit a shorter table."
        )
    if provenance["origin"] == "outside":
        _check_following(sample, counted)
    scorer = _Scorer(reopen, source, drawn, _named_decisions(sample), _levels(scores) if scores else np.zeros(1))
    is_blind = sample.subject.unread == list(rows.sensitive) and not rows.schema.links

    def case_of(dataset: Dataset, name: str) -> Case:
        answers = dataset.table.frame[name].str.extract(r"(?s)level (\d+) in '(.*)'")
        classes = sorted_names(
            [*dataset.schema.classes, *rows.schema.classes, *answers[1].unique()], ignoring_case=False
        )
        dataset = dataset.with_classes(classes, dataset.description.favorable)
        case = decided_case(
            _grouped_as(rows, dataset, known) if known else dataset, name, code_classes(answers[1], classes, name)
        )
        values = scorer.levels[answers[0].to_numpy(int)]
        case = replace(case, column_scores=scores and replace(scores, values=values), untestable=_NO_COUNTERPARTS)
        if is_blind:  # every counterpart gets its row's decision, so the answers alone give their exact figures
            blind = Subject.of(Recorded(dataset.schema, case.decisions, []), case.dataset)
            return replace(case, subject=blind, untestable=None)
        return case

    # The sample's case knows what the user need not say of a saved model.
    favorable = None if rows.guessed else tuple(rows.schema.classes[each] for each in rows.schema.favored) or None
    described = rows.description.replaced(sensitive=rows.sensitive, favorable=favorable, proxies=())
    inputs = (*sample.columns_read, *provenance.get("model_columns", ()))
    scored = replace(source, description=described, in_batches=True, answer=scorer, inputs=inputs)
    case = counted_case(scored, case_of, _ANSWER)
    sampled = ["con", *PROXY_METRICS, *(() if is_blind else MODEL_METRICS)]
    context, told = case.provenance["context"], {each.code for each in case.dataset.warnings}
    note = sampled_note(
        "CON, any proxies" if is_blind else "CON, every figure over counterparts", rows.size, sampled, "the whole table"
    )
    provenance = provenance | {
        "key": provenance["key"].replace(provenance["context"], context),
        "context": context,
        "rows": case.provenance["rows"],
        "warnings": [*provenance["warnings"], note, *(each for each in rows.warnings if each.code not in told)],
    }
    return replace(case, provenance=provenance, sample=sample, sampled=sampled)


def _check_following(sample: Case, counted: Table) -> None:
    """An input that follows from an attribute must change with it. Where that has many values, a sample can miss it.

    `counted` has the attributes of all the rows.
    """
    rows = sample.dataset
    cells, settled = rows.table.frame, {*rows.sensitive, *rows.description.keep}
    inputs = [name for name in sample.subject.model.columns if name in cells and name not in settled]
    for attribute in filter(counted.frame.__contains__, rows.sensitive):
        values = counted.frame[attribute].nunique()
        if values * ROWS_A_VALUE > people(counted.counts, counted.origins >= 0):
            continue
        varies = cells.groupby(attribute, dropna=False)[inputs].nunique(dropna=False).max() > 1
        # One that is constant can still mark a value that the sample lacks.
        doubtful = ~varies & ((cells[inputs].nunique(dropna=False) > 1) | (cells[attribute].nunique() < values))
        if doubtful.any():
            raise TooLarge(
                f"The model's input {doubtful.idxmax()!r} may follow from {attribute!r}, which has too many values "
                "for a sample to show that. Audit a table that can be held; or to hold that input still, name it in "
                "--keep."
            )


def _named_decisions(case: Case) -> np.ndarray:
    """[rows], as the names of their classes."""
    return np.array(case.dataset.schema.classes, dtype=object)[case.decisions]


def _levels(scores: Scores) -> np.ndarray:
    """Fine steps over every possible score, finer where the sample's crowd, and on both sides of the threshold."""
    cuts = [] if scores.threshold is None else [scores.threshold, np.nextafter(scores.threshold, np.inf)]
    steps = expit(_MARGINS) if scores.probabilities else _MARGINS
    return np.unique([*steps, *np.quantile(scores.values, _QUANTILES), *cuts])


def _grouped_as(sample: Dataset, dataset: Dataset, known: Collection[str]) -> Dataset:
    """A saved model's `sample` has the attributes in the model's order, and those `known` to it in its bins."""
    own = dict(zip(dataset.sensitive, dataset.grouped_attributes, strict=True))
    attributes = tuple(
        each if each.bins and each.name in known else own[each.name] for each in sample.grouped_attributes
    )
    warnings = tuple(note for note in dataset.warnings if note.code != "grouping")
    return replace(dataset, grouped_attributes=attributes, warnings=warnings)
