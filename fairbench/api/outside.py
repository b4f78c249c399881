"""A model that someone else trained, together with the rows to audit it on."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.api.cases import OWN_RULE, Case, decided_key
from fairbench.audit.check import choose_kind
from fairbench.audit.comparable import context_of
from fairbench.audit.input_checks import outside_doubts
from fairbench.audit.scoring import MODEL_METRICS
from fairbench.audit.soundness import randomness, unnoticed, unnoticed_reason
from fairbench.audit.subjects import Subject
from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.dataset import Dataset
from fairbench.data.encoding import encode_alone
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.one_hot import declared
from fairbench.data.proxy_choice import Pool
from fairbench.data.sources import Origin, open_source
from fairbench.errors import InputError
from fairbench.models.decision_rule import find_threshold, threshold_fields, threshold_warnings
from fairbench.models.formats import accelerate, open_outside
from fairbench.models.interface import Classifier, Sample, Unrecognised
from fairbench.models.outside.model import Outside
from fairbench.models.outside.offer import Offer
from fairbench.models.recoded import Recoded, Recoding
from fairbench.notes import Note, not_taken
from fairbench.options import DecisionOptions
from fairbench.threads import one_thread

OTHER_CLASSES = "add --classes"  # marks the warning that a model's outputs seem to mean other classes
_MOST_TRIED = 12
_SUSPECT_GAIN = 0.2  # in balanced accuracy, from pairing the model's outputs with other classes


def outside_case(
    model: Any, dataset: Origin | None, table: Mapping[str, Any], trust: bool, decision: DecisionOptions = OWN_RULE
) -> Case:
    """An outside model on every row of `dataset`; or with `test_data`, on those rows alone."""
    dataset = required(dataset)
    outside = open_outside(model, trust)
    loaded = load_dataset(open_source(dataset, **table), "outside")
    # Identifiers and free text stay out of the schema, and so out of CON, but the model gets them.
    whole = replace(in_setting(loaded), left_out={})
    rows = np.arange(len(whole.labels))[-whole.fixed_test if "test_data" in table else 0 :]
    return bound_case(outside, model, loaded, whole, rows, dataset, decision)


@one_thread()
def bound_case(
    outside: Outside,
    given: Any,
    loaded: Dataset,
    whole: Dataset,
    rows: np.ndarray,
    origin: Origin,
    decision: DecisionOptions = OWN_RULE,
    checked: bool = True,
) -> Case:
    """A freshly opened model, which the user `given` as a path or an object, on these of `whole`'s rows.

    If `checked`, the table is held against what the model knows of its inputs.
    """
    offer = offer_of(loaded, origin, decision, rows)
    model: Classifier = outside.bind(offer)
    if len(whole.schema.classes) < 2:
        whole = whole.with_classes(outside.schema.classes, loaded.description.favorable)
    rule = find_threshold(decision.threshold, outside, whole.schema) or outside.own_threshold()
    audited, structure, obstacle = whole.take(rows), None, ""
    one_hot = declared(loaded.description)
    varied = [*audited.sensitive, *(name for each in one_hot for name in each.columns)]
    try:
        model = accelerated = accelerate(outside, Counterparts.of(outside.schema, varied), rule)
        structure = accelerated.structure
    except Unrecognised as error:
        obstacle = str(error)
    if one_hot:
        model = Recoded(model, Recoding(audited.schema, outside.schema, one_hot))
    subject = Subject(model.at(rule) if rule else model, Sample.of(audited.coded))
    own, random = subject.own(), randomness(subject)
    if not random:
        subject = replace(subject, unnoticed=unnoticed(subject, audited.counterparts, loaded.description.drop))
    undefined, doubts = random, []
    if subject.unnoticed:
        reason = unnoticed_reason(subject, audited.counterparts)
        if set(audited.sensitive) - {*subject.unnoticed, *subject.unread(audited.counterparts)}:
            doubts.append(Note("unnoticed", f"FTA is only an upper bound: {reason}", MODEL_METRICS))
        else:
            undefined = f"FTA is undefined: {reason}"

    taken = outside.columns_of(outside.taken)
    taken += [each.attribute for each in one_hot if set(each.columns) & set(taken)]
    warnings: list[str] = [*outside_doubts(outside, structure, offer)] if checked else []
    warnings += [*outside.warnings, *_unused_warnings([*taken, *outside.taken], offer), *doubts]
    warnings += _class_warnings(outside, own, audited)
    warnings += threshold_warnings(subject.model)
    if obstacle and outside.has_plain_trees:
        warnings.append(f"The model is audited as its library scores it, though {obstacle}.")
    elif obstacle and choose_kind(subject, audited.counterparts) == "sampled":
        text = f"Proofs need a model whose structure is known, and this one's is not: {obstacle}."
        warnings.append(Note("no_proof", text, MODEL_METRICS))
    # An object has no file to hash, so its decisions stand for it.
    digest, context = outside.digest or hashlib.sha256(own.tobytes()).hexdigest(), context_of(whole)
    fields = outside_fields(outside, given) | threshold_fields(subject.model)
    feeding = filter(None, [decision.codes, decision.model_missing])
    fields |= {"seed": 0, "key": decided_key(digest, rule, decision.classes, *feeding) + context, "context": context}
    fields |= {"rows": {"test": len(rows)}, "model_columns": outside.taken, "warnings": warnings}
    read = taken if outside.named else _columns_used(subject, audited.sensitive)
    features, cells = encode_alone(audited.grouped, subject.coded, read), loaded.table.raw.iloc[offer.rows]
    audited = replace(audited, pool=Pool(whole.coded, read=tuple(read)))
    return Case(audited, whole, cells, subject, features, fields, outside, bool(random), undefined)


def outside_fields(outside: Outside, given: Any) -> dict[str, Any]:
    """What a record calls an outside model that the user gave as a path or an object."""
    path = str(Path(given).expanduser().absolute()) if isinstance(given, str | os.PathLike) else None
    return {"origin": "outside", "method": "outside", "model": outside.name, "device": "cpu", "model_file": path}


def required(dataset: Origin | None) -> Origin:
    if dataset is None:
        raise InputError("An outside model does not know its table. Add --dataset, with --label and --sensitive.")
    return dataset


def offer_of(
    loaded: Dataset, origin: Origin | None, decision: DecisionOptions, rows: np.ndarray | slice = slice(None)
) -> Offer:
    """What `loaded`, which was read from `origin`, has for an outside model in these of its rows."""
    description, table, dataset = loaded.description, loaded.table, loaded
    excluded = dict.fromkeys(description.drop, "it is dropped. Take it out of --drop, or name it in --keep")
    if description.split_by and description.split_by not in description.sensitive:
        excluded[description.split_by] = "it is the --split-by column"
    if description.weights and description.weights not in description.keep:
        excluded[description.weights] = "it is the --weights column. To use it as both, name it in --keep"
    excluded |= dict.fromkeys(description.one_hot, "--one-hot gives that name to other columns")
    if description.label:
        excluded[description.label] = "it is the label"
    if not (columns := [name for name in table.raw.columns if name not in excluded]):
        raise InputError("No column is left for the model. Take some out of --drop.")
    # The columns that --one-hot adds come last.
    own = [name for name in table.raw.columns if name not in table.from_index]
    labels = dict(zip(own, origin.columns, strict=False)) if isinstance(origin, pd.DataFrame) else {}
    schema, coded = dataset.schema, dataset.coded[rows]
    if schema.columns and (one_hot := declared(description)):
        recoding = Recoding.spreading(schema, one_hot)
        schema, coded = recoding.inner, recoding.rows(coded)
    # A label with one class, as when every loan so far was repaid, leaves the model to say what the classes are.
    if len(schema.classes) < 2:
        schema = replace(schema, classes=())
    spread = [name for each in declared(description) for name in each.columns]
    setting = description.sensitive, decision, description.keep, spread
    return Offer(table, loaded.positions[rows], schema, coded, columns, excluded, *setting, labels)


def _columns_used(subject: Subject, sensitive: Sequence[str]) -> list[str]:
    """The columns that move some answer of a model that is handed the whole table. The rest must not move CON."""
    rows, used = np.arange(len(subject.coded)), []

    def answers(changes: Changes) -> np.ndarray:
        scores = subject.scores(rows, changes)
        return subject.decide(rows, changes) if scores is None else scores

    own = answers({})
    for position, column in enumerate(subject.model.schema.columns):
        values, counts = np.unique(subject.coded[~np.isnan(subject.coded[:, position]), position], return_counts=True)
        if column.name in subject.model.columns and column.name not in sensitive and len(values):
            tried = (
                values[np.argsort(-counts)[:_MOST_TRIED]] if column.categories else values[[-1, 0, len(values) // 2]]
            )
            if any((answers({position: np.full(len(rows), value)}) != own).any() for value in tried):
                used.append(column.name)
    return used


def _unused_warnings(taken: list[str], offer: Offer) -> list[str]:
    warnings: list[str] = [not_taken(name) for name in offer.sensitive if name not in taken]
    if unused := [name for name in offer.columns if name not in (*taken, *offer.sensitive)]:
        warnings.append(
            Note("unused_columns", f"The model has no input for these columns: {', '.join(unused[:40])}.", ())
        )
    return warnings


def _class_warnings(outside: Outside, decisions: np.ndarray, rows: Dataset) -> list[str]:
    """A warning if the decisions fit the labels far better with the classes paired in another way."""
    from scipy.optimize import linear_sum_assignment

    classes, known = rows.schema.classes, rows.labels >= 0
    counts = np.zeros((len(classes), len(classes)))  # [decided, true]
    np.add.at(counts, (decisions[known], rows.labels[known]), 1)
    recalls = counts / np.maximum(counts.sum(axis=0), 1) / len(classes)
    meant = linear_sum_assignment(recalls, maximize=True)[1]
    now, then = recalls.trace(), recalls[np.arange(len(classes)), meant].sum()
    if then - now <= _SUSPECT_GAIN:
        return []
    order = ",".join(classes[meant[position]] for position in outside.order)
    return [
        f"The model's balanced accuracy is {now:.2f}, and would be {then:.2f} if its outputs meant other classes. "
        f"If they do, every figure here is wrong: {OTHER_CLASSES} {order}."
    ]
