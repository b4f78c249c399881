"""Scoring decisions that are already made, or scores cut at a threshold, with no model and perhaps no label."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fairbench.audit.analyses import ANALYSES
from fairbench.audit.case import Case, context_of
from fairbench.audit.score_metrics import Scores
from fairbench.audit.subjects import Subject
from fairbench.audit.untestable import MODEL_METRICS, Recorded
from fairbench.data.columns import MOST_LISTED_NUMBERS, as_number, code_categories, sorted_names
from fairbench.data.counts import one_row_each
from fairbench.data.dataset import Dataset
from fairbench.data.encoding import encode_alone
from fairbench.data.labels import code_classes, find_classes, sounds_bad
from fairbench.data.loading import load_dataset, with_other_columns
from fairbench.data.reading import Table, find_column
from fairbench.data.reading.counting import STRETCHES
from fairbench.data.sources import Origin, Source, open_source
from fairbench.data.strata import strata_of
from fairbench.errors import InputError
from fairbench.idle_flags import check_flags
from fairbench.models.top_share import is_share, top_share
from fairbench.notes import Note
from fairbench.options import CaseOptions
from fairbench.progress import quietly
from fairbench.results import keys
from fairbench.results.records import Fields

ONE_SUBJECT = (
    "Give either a model, or --predictions COLUMN for decisions already made, or --scores COLUMN; or for a table of "
    "counts, --counts COLUMN with --selected COLUMN."
)
_IF_COUNTS = "If it counts those who were selected, give it to --selected, and the column of all people to --counts."
_MOST_FOR_CON = 10_000_000  # people in a table of --counts, who are then given a row each
_MOST_GRADES = 5  # more whole numbers than this, with nothing to say that they are classes, are a score
_OPPOSITES = {"0": "1", "1": "0", "false": "True", "true": "False", "no": "yes", "yes": "no"}
_NO_MODEL = Note(
    "no_model",
    "FTA, the fairness confusion matrix and the I(V) metrics are undefined: they need the model.",
    MODEL_METRICS,
)


def column_case(origin: Origin | None, table: Fields, options: CaseOptions, threshold: Any, in_batches: bool) -> Case:
    """The column of `predictions` or of `scores`; or else of `selected`, which a description may name.

    `in_batches`, a long table is never held: the case has its distinct rows, with their counts, and a sample.
    """
    scores, cut = options.scores, str(threshold).strip().lower()
    if origin is None:
        raise InputError(f"{ONE_SUBJECT} A column needs the table that holds it: add --dataset.")
    source = replace(open_source(origin, **table), in_batches=in_batches, scheduler=options.scheduler)
    column = options.predictions or scores or source.description.selected
    if not column:
        raise InputError(ONE_SUBJECT)
    if not (options.predictions or scores) and sounds_bad(column) and column not in source.description.keep:
        raise InputError(
            f"--selected counts those who got the good outcome, and {column!r} sounds like the bad one. Name a column "
            f"of the others; or if it is the good one, confirm it with --keep {column!r}."
        )
    check_flags({"threshold": threshold}, decisions=not scores)
    if scores and cut != "median" and as_number(cut.removesuffix("%")) is None:
        raise InputError(
            "--scores needs --threshold T, which selects scores of at least T; P%, which selects the top P%; or "
            "median, which selects those above the median" + ("." if threshold is None else f"; not {threshold!r}.")
        )

    def case_of(dataset: Dataset, name: str) -> Case:
        if options.predictions:
            return _of_decisions(dataset, name)
        check_flags(table, no_label=not dataset.schema.classes)
        if scores:
            return _of_scores(_two_classes(dataset), name, cut, options.lower_is_better)
        dataset = _two_classes(dataset)
        return decided_case(dataset, name, _decide(dataset, dataset.table.frame[name].to_numpy()))

    return counted_case(source, case_of, column)


def counted_case(source: Source, case_of: Callable[[Dataset, str], Case], column: str) -> Case:
    """The `case_of` a `column`. Its rows are repeated by their counts only if an analysis needs that."""
    case = case_of(*_load(source, source.read(needed=[column]), column))
    if case.dataset.counts is None or _takes_counts(case):
        return case
    repeated = one_row_each(case.dataset.table)
    del case  # two cases of a long table may not fit
    with quietly():
        return case_of(*_load(source, repeated, column))


def _takes_counts(case: Case) -> bool:
    """Whether the audit is the same with counts as with a row for each person."""
    rows = case.dataset
    has_con = not rows.table.sample and len(rows.schema.columns) > len(rows.sensitive) and rows.size <= _MOST_FOR_CON
    return not has_con and rows.units is None and all(each.takes_counts or not each.applies(case) for each in ANALYSES)


def _of_decisions(dataset: Dataset, name: str) -> Case:
    """The classes are the label's, and any further ones among the decisions."""
    cells, known = dataset.table.frame[name], dataset.schema.classes
    warnings = _refuse_scores(cells, dataset)
    found = find_classes(cells, name, least=1)
    unseen = list(compress(found, np.isnan(code_categories(pd.Series(found), known))))
    if len(known) > 1 and unseen and len(found) in (len(unseen), len(known)):
        raise InputError(
            f"The decisions in {name!r} ({', '.join(found[:5])}) are not the values of the label ({', '.join(known)}). "
            "Write both in the same values."
        )
    dataset = _with_classes(dataset, sorted_names([*known, *unseen], ignoring_case=False), name)
    case = decided_case(dataset, name, code_classes(cells, dataset.schema.classes, name))
    case.provenance["warnings"] += warnings
    return case


def _of_scores(dataset: Dataset, name: str, threshold: str, lower_is_better: bool | None) -> Case:
    """The decisions that `threshold`, a number, a share or the median, makes of the scores in the column `name`."""
    values = _numbers(dataset.table.frame[name].set_axis(dataset.table.origins), name)
    known, sign = ~np.isnan(values), -1 if lower_is_better else 1
    by_median = threshold == "median"
    top = None
    if is_share(threshold):
        top = top_share(threshold, sign * values, dataset.weights, strata_of(dataset), dataset.counts)
    cut = sign * top.lowest if top else _weighted_median(values, dataset.weights) if by_median else float(threshold)
    selected = sign * values > sign * cut if by_median else sign * values >= sign * cut
    decisions = np.where(known, _decide(dataset, selected), -1)
    cut = None if np.ndim(cut) else cut  # each stratum has its own
    chances = bool(values[known].min() >= 0 and values[known].max() <= 1)
    rule = {"column": name, "threshold": cut, "median": by_median, "lower_is_better": bool(lower_is_better)}
    case = decided_case(dataset, name, decisions, Scores(values[known], chances, cut, lower_is_better))
    if top:
        rule |= top.fields
        case.provenance["warnings"] += top.notes
    # Each threshold is stored apart.
    key = keys.digest(rule, keys.MODEL_KEY_LENGTH) + case.provenance["context"]
    case.provenance.update(model="scores", scores=rule, key=key)
    return case


def _decide(dataset: Dataset, selected: np.ndarray) -> np.ndarray:
    """Each row's class [rows], of the dataset's two."""
    (good,) = dataset.schema.favored
    return np.where(selected, good, 1 - good)


def _load(source: Source, read: Table, column: str) -> tuple[Dataset, str]:
    """The table without `column` among its features, and that column's own name."""
    columns = read.names
    name = find_column(column, columns)
    kept = tuple(each for each in source.description.keep if find_column(each, columns) != name)
    described = source.description.replaced(drop=(*source.description.drop, name), keep=kept)
    dataset = load_dataset(replace(source, description=described), "rows", table=read).with_sensitive()
    if name in dataset.sensitive:
        raise InputError(f"{name!r} cannot be both the audited column and a sensitive attribute.")
    if name == dataset.schema.label:
        # Compared with itself, the column would look perfectly accurate.
        schema, labels = replace(dataset.schema, label=None, classes=()), np.full(len(dataset.labels), -1)
        dataset = replace(dataset, schema=schema, labels=labels, unlabelled=0)
    return dataset, name


def decided_case(dataset: Dataset, name: str, decisions: np.ndarray, scores: Scores | None = None) -> Case:
    """`decisions` are [rows], and -1 where there is none. `scores` are those of the rows that have one."""
    rows = dataset.take(np.flatnonzero(decisions >= 0))
    sizes, notes = {"test": rows.size}, [_NO_MODEL]
    if missing := dataset.size - rows.size:
        sizes["undecided"] = missing
        text = f"{missing:,} of {dataset.size:,} rows have no decision ({name!r}) and are left out."
        notes.append(Note("no_decision", text))
    provenance = {
        "origin": "decisions",
        "model": "decisions",
        "method": name,
        "seed": 0,
        "context": context_of(dataset),
        "rows": sizes,
        "warnings": notes,
    }
    case = _recorded(rows, decisions[decisions >= 0], provenance)
    others, twins = dataset.table.sample, dataset.table.twins
    if others and twins is not None:
        decided = np.flatnonzero(decisions[twins] >= 0)
        drawn = with_other_columns(dataset.take(twins), others).take(decided)
        sample = _recorded(drawn, decisions[twins][decided], provenance)
        if dataset.description.counts:  # rows were drawn, and CON is about people
            sample = replace(sample, features=None)
        case = replace(case, features=None, sample=sample, sampled=["con"])
        sizes["sample"] = len(decided)
        notes += [sampled_note("CON", len(decided), ["con"], f"{STRETCHES} stretches of the table"), *drawn.warnings]
    return replace(case, whole=dataset, column_scores=scores, undecided=decisions if missing else None)


def sampled_note(figures: str, size: int, metrics: Sequence[str], among: str) -> Note:
    """That some `metrics`, which the user knows as `figures`, are those of a sample."""
    text = (
        f"{figures} and the checks of the other columns use {size:,} rows, drawn with a fixed seed from {among}, "
        "so no gate passes on them. Every other figure counts all the rows."
    )
    return Note("sampled", text, metrics)


def _recorded(rows: Dataset, decisions: np.ndarray, provenance: Fields) -> Case:
    # What made the decisions may have read any column.
    subject = Subject.of(Recorded(rows.schema, decisions, rows.schema.names), rows)
    # Where only the attributes are known, "similar rows" would just be the groups again.
    has_con = len(rows.schema.columns) > len(rows.sensitive) and rows.counts is None
    return Case(subject, rows, provenance, encode_alone(rows.grouped, rows.coded) if has_con else None, _NO_MODEL)


def _numbers(cells: pd.Series, name: str) -> np.ndarray:
    values = pd.to_numeric(cells.astype("str"), errors="coerce") if cells.dtype.kind not in "if" else cells
    values = values.to_numpy(dtype=np.float64, na_value=np.nan)
    if len(faulty := np.flatnonzero(~np.isfinite(values) & cells.notna().to_numpy())):
        raise InputError(
            f"--scores: row {cells.index[faulty[0]] + 1:,} of column {name!r} holds '{cells.iloc[faulty[0]]}', which "
            "is not a number. If the column holds decisions, give it to --predictions."
        )
    if np.isnan(values).all():
        raise InputError(f"--scores: column {name!r} has no values. Name another.")
    return values


def _two_classes(dataset: Dataset) -> Dataset:
    """A threshold makes two classes, so the label must have two: the favorable outcome, and the rest."""
    classes = dataset.schema.classes
    if not classes:
        return dataset.with_classes(("not selected", "selected"), ("selected",))
    dataset = _with_classes(dataset, classes)
    schema = dataset.schema
    if len(schema.classes) == 2:
        return dataset
    if schema.favorable_name is None:
        raise InputError(
            f"The label {schema.label!r} has {len(classes)} classes, and a threshold makes two. Name the good ones "
            "with --favorable."
        )
    labels = np.where(dataset.labels < 0, -1, schema.is_favorable(dataset.labels))
    merged = replace(schema, classes=(f"not {schema.favorable_name}", schema.favorable_name), favorable=1)
    return replace(dataset, schema=merged, labels=labels)


def _refuse_scores(cells: pd.Series, dataset: Dataset) -> list[Note]:
    """Stop if the decisions are really counts or scores, and warn if they may be."""
    distinct, known = cells.dropna().drop_duplicates(), dataset.schema.classes
    if (
        cells.dtype.kind == "i"
        and cells.max() > 2
        and not (known or dataset.description.favorable or dataset.table.sample)
    ):
        # With one row a group, any numbers would pass for a few kinds of decision.
        rows = dataset.cells
        if not rows[~rows.index.duplicated()].duplicated(dataset.sensitive).any():
            raise InputError(f"{cells.name!r} holds one number for each group, and no decisions. {_IF_COUNTS}")
    numbers = pd.to_numeric(distinct.astype("str"), errors="coerce")
    if (
        len(distinct) <= 2
        or numbers.isna().any()
        or not (unseen := int(np.isnan(code_categories(distinct, known)).sum()))
    ):
        return []
    remedy = "give it to --scores, with --threshold T or --threshold median"
    graded = len(distinct) <= (MOST_LISTED_NUMBERS if dataset.description.favorable else _MOST_GRADES)
    if (numbers % 1).any() or not graded or (len(known) > 1 and unseen > 1):
        raise InputError(
            f"{cells.name!r} holds scores ({numbers.min():g} to {numbers.max():g}), not decisions. In place of "
            f"--predictions, {remedy}. {_IF_COUNTS}"
        )
    text = (
        f"Each of the {len(distinct)} numbers in {cells.name!r} is taken for a decision. If they are scores, {remedy}."
    )
    return [Note("graded_decisions", text)]


def _with_classes(dataset: Dataset, classes: tuple[str, ...], column: str = "") -> Dataset:
    """A lone class is given its opposite: a table where nobody is selected still has two."""
    favorable = dataset.description.favorable
    if len(classes) == 1:
        (only,) = classes
        named = [each for each in favorable or () if np.isnan(code_categories(pd.Series([each]), classes)[0])]
        others = named or [_OPPOSITES.get(only.lower(), f"not {only}")]
        classes = tuple(sorted((only, *others), key=str.lower))
    return dataset.with_classes(classes, favorable, column)


def _weighted_median(values: np.ndarray, weights: np.ndarray | None) -> float:
    """The median of `values` [rows], as if each row were repeated by its weight. NaN is left out.

    >>> _weighted_median(np.array([1.0, 2.0, 9.0]), np.array([1.0, 1.0, 2.0]))
    5.5
    """
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    reached = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
    middle = np.searchsorted(reached, reached[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
