"""Scoring decisions that are already made, or scores cut at a threshold, with no model and perhaps no label."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.audit.case import Case, context_of
from fairbench.audit.score_metrics import Scores
from fairbench.audit.subjects import Subject
from fairbench.audit.untestable import MODEL_METRICS, Recorded
from fairbench.data.columns import MOST_LISTED_NUMBERS, as_number, code_categories, sorted_names
from fairbench.data.dataset import Dataset
from fairbench.data.encoding import encode_alone
from fairbench.data.labels import code_classes, find_classes
from fairbench.data.loading import load_dataset
from fairbench.data.reading import find_column
from fairbench.data.sources import Origin, open_source
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.options import CaseOptions, flag_of
from fairbench.results import keys
from fairbench.results.records import Fields

_MOST_GRADES = 5  # more whole numbers than this, with nothing to say that they are classes, are a score
_NO_MODEL = Note(
    "no_model",
    "FTA, the fairness confusion matrix and the I(V) metrics are undefined: they need the model.",
    MODEL_METRICS,
)


def column_case(
    origin: Origin | None, table: Fields, options: CaseOptions, threshold: Any = None, **for_models: Any
) -> Case:
    """The column of `predictions`, or else of `scores`. It is an error to give any of the options `for_models`."""
    predictions, scores = options.predictions, options.scores
    for name, value in {**for_models, "proxies": table.get("proxies")}.items():
        if value is not None:
            raise InputError(
                f"{flag_of(name)} needs a model, and a column of decisions or scores is none. Leave it out."
            )
    if predictions is not None and threshold is not None:
        raise InputError("--threshold applies to a model or to --scores, not to decisions that are already made.")
    if origin is None:
        raise InputError(f"--{'scores' if scores else 'predictions'} needs the table that holds them. Add --dataset.")
    if scores is not None:
        return _of_scores(origin, scores, threshold, options.lower_is_better, table)
    return _of_decisions(origin, str(predictions), table)


def _of_decisions(origin: Origin, predictions: str, table: Fields) -> Case:
    dataset, name = _load(origin, predictions, table, "--predictions", "the decisions")
    cells, favorable = dataset.table.frame[name], dataset.description.favorable
    warnings = _refuse_scores(cells, name, dataset.schema.classes, favorable)
    dataset = dataset.with_classes(_classes(dataset.schema.classes, cells, name, favorable), favorable, name)
    decisions = code_classes(cells, dataset.schema.classes, name)
    return _case(dataset, name, decisions, None, {"model": "decisions", "warnings": warnings})


def _of_scores(origin: Origin, column: str, threshold: object, lower_is_better: bool, table: Fields) -> Case:
    """The decisions that `threshold`, a number or "median", makes of the scores in `column`."""
    by_median = isinstance(threshold, str) and threshold.strip().lower() == "median"
    if not by_median and as_number(threshold) is None:
        raise InputError(
            "--scores needs --threshold T, which selects scores of at least T, or --threshold median, which selects "
            "those above the median" + ("." if threshold is None else f"; not {threshold!r}.")
        )
    dataset, name = _load(origin, column, table, "--scores", "the scores")
    values = _numbers(dataset.table.frame[name], name)
    known, sign = ~np.isnan(values), -1 if lower_is_better else 1
    cut = _weighted_median(values, dataset.weights) if by_median else float(str(threshold))
    selected = sign * values > sign * cut if by_median else sign * values >= sign * cut
    dataset = _two_classes(dataset, dataset.description.favorable)
    (good,) = dataset.schema.favored
    decisions = np.where(known, np.where(selected, good, 1 - good), -1)
    chances = bool(values[known].min() >= 0 and values[known].max() <= 1)
    rule = {"column": name, "threshold": cut, "median": by_median, "lower_is_better": lower_is_better}
    scores = Scores(values[known], chances, cut, lower_is_better)
    case = _case(dataset, name, decisions, scores, {"model": "scores", "scores": rule})
    # Each threshold is stored apart.
    case.provenance["key"] = keys.digest(rule, keys.MODEL_KEY_LENGTH) + case.provenance["context"]
    return case


def _load(origin: Origin, column: str, table: Fields, flag: str, role: str) -> tuple[Dataset, str]:
    """The table without `column` among its features, and that column's own name."""
    if "test_data" in table:
        raise InputError(f"--test-data does not apply to {flag}: every row of --dataset is scored.")
    source = open_source(origin, **table)
    read = source.read(needed=[column])
    name = find_column(column, list(read.frame.columns))
    kept = tuple(each for each in source.description.keep if find_column(each, list(read.frame.columns)) != name)
    described = source.description.replaced(drop=(*source.description.drop, name), keep=kept)
    dataset = load_dataset(replace(source, description=described), "rows", table=read).with_sensitive()
    if name in dataset.sensitive:
        raise InputError(f"{name!r} cannot be both {role} and a sensitive attribute.")
    if name == dataset.schema.label:
        # Compared with itself, the column would look perfectly accurate.
        schema, labels = replace(dataset.schema, label=None, classes=()), np.full(len(dataset.labels), -1)
        dataset = replace(dataset, schema=schema, labels=labels, unlabelled=0)
    return dataset, name


def _case(dataset: Dataset, name: str, decisions: np.ndarray, scores: Scores | None, fields: Fields) -> Case:
    """`decisions` are [rows], and -1 where there is none. `scores` are those of the rows that have one."""
    rows = dataset.take(np.flatnonzero(decisions >= 0))
    sizes, notes = {"test": len(rows.labels)}, [_NO_MODEL]
    if missing := len(decisions) - len(rows.labels):
        sizes["undecided"] = missing
        text = f"{missing:,} of {len(decisions):,} rows have no decision ({name!r}) and are left out."
        notes.append(Note("no_decision", text))
    provenance = {"origin": "decisions", "method": name, "seed": 0, "context": context_of(dataset), "rows": sizes}
    provenance |= fields | {"warnings": [*notes, *fields.get("warnings", ())]}
    # What made the decisions may have read any column.
    subject = Subject.of(Recorded(rows.schema, decisions[decisions >= 0], rows.schema.names), rows)
    # Where only the attributes are known, "similar rows" would just be the groups again.
    features = encode_alone(rows.grouped, rows.coded) if len(rows.schema.columns) > len(rows.sensitive) else None
    undecided = decisions if missing else None
    return Case(subject, rows, provenance, features, _NO_MODEL, False, dataset, scores, undecided)


def _numbers(cells: pd.Series, name: str) -> np.ndarray:
    values = pd.to_numeric(cells.astype("str"), errors="coerce") if cells.dtype.kind not in "if" else cells
    values = values.to_numpy(dtype=np.float64, na_value=np.nan)
    if len(faulty := np.flatnonzero(~np.isfinite(values) & cells.notna().to_numpy())):
        raise InputError(
            f"--scores: row {faulty[0] + 1:,} of column {name!r} holds '{cells.iloc[faulty[0]]}', which is not a "
            "number. If the column holds decisions, give it to --predictions."
        )
    if np.isnan(values).all():
        raise InputError(f"--scores: column {name!r} has no values. Name another.")
    return values


def _two_classes(dataset: Dataset, favorable: tuple[str, ...] | None) -> Dataset:
    """A threshold makes two classes, so the label must have two: the favorable outcome, and the rest."""
    classes = dataset.schema.classes
    if not classes:
        return dataset.with_classes(("not selected", "selected"), ("selected",))
    dataset = dataset.with_classes(classes if len(classes) > 1 else _with_opposite(classes[0], favorable), favorable)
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


def _refuse_scores(
    cells: pd.Series, name: str, known: tuple[str, ...], favorable: tuple[str, ...] | None
) -> list[Note]:
    """Stop if the decisions are really scores, and warn if they may be."""
    distinct = cells.dropna().drop_duplicates()
    numbers = pd.to_numeric(distinct.astype("str"), errors="coerce")
    if (
        len(distinct) <= 2
        or numbers.isna().any()
        or not (unseen := int(np.isnan(code_categories(distinct, known)).sum()))
    ):
        return []
    remedy = "give it to --scores, with --threshold T or --threshold median"
    graded = len(distinct) <= (MOST_LISTED_NUMBERS if favorable else _MOST_GRADES)
    if (numbers % 1).any() or not graded or (len(known) > 1 and unseen > 1):
        raise InputError(
            f"{name!r} holds scores ({numbers.min():g} to {numbers.max():g}), not decisions. In place of "
            f"--predictions, {remedy}."
        )
    text = f"Each of the {len(distinct)} numbers in {name!r} is taken for a decision. If they are scores, {remedy}."
    return [Note("graded_decisions", text)]


def _classes(
    known: tuple[str, ...], decisions: pd.Series, name: str, favorable: tuple[str, ...] | None
) -> tuple[str, ...]:
    """The label's classes and any further ones among the decisions. A table where nobody is selected still has two."""
    found = find_classes(decisions, name, least=1)
    unseen = [
        value for value, code in zip(found, code_categories(pd.Series(found), known), strict=True) if np.isnan(code)
    ]
    if len(known) > 1 and unseen and len(found) in (len(unseen), len(known)):
        raise InputError(
            f"The decisions in {name!r} ({', '.join(found[:5])}) are not the values of the label ({', '.join(known)}). "
            "Write both in the same values."
        )
    classes = sorted_names([*known, *unseen], ignoring_case=False)
    return classes if len(classes) > 1 else _with_opposite(classes[0], favorable)


def _with_opposite(only: str, favorable: tuple[str, ...] | None) -> tuple[str, ...]:
    opposites = {"0": "1", "1": "0", "false": "True", "true": "False", "no": "yes", "yes": "no"}
    named = [each for each in favorable or () if np.isnan(code_categories(pd.Series([each]), (only,))[0])]
    return tuple(sorted((only, *(named or [opposites.get(only.lower(), f"not {only}")])), key=str.lower))


def _weighted_median(values: np.ndarray, weights: np.ndarray | None) -> float:
    """The median of `values` [rows], as if each row were repeated by its weight. NaN is left out.

    >>> _weighted_median(np.array([1.0, 2.0, 9.0]), np.array([1.0, 1.0, 2.0]))
    5.5
    """
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    reached = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
    middle = np.searchsorted(reached, reached[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
