"""`fairbench.predict`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.api.load import check_own_options, for_saved_model, is_outside, open_model
from fairbench.api.outside import offer_of
from fairbench.data.columns import as_number
from fairbench.data.dataset import Dataset
from fairbench.data.labels import find_classes, find_favorable
from fairbench.data.resolving import resolve_names
from fairbench.data.schema import Schema
from fairbench.data.sources import Origin, Source, open_source
from fairbench.errors import InputError
from fairbench.models.decision_rule import find_threshold, threshold_warnings
from fairbench.models.formats import open_outside
from fairbench.models.interface import Classifier, Sample
from fairbench.models.trees.stand_ins import check_missing
from fairbench.models.trees.structure import trees_inside
from fairbench.options import DecisionOptions, PredictionOptions, sort_keywords
from fairbench.progress import log
from fairbench.spelling import as_text


def predict(model: Any, dataset: Origin, *, scores: bool = False, trust: bool = False, **keywords: Any) -> pd.DataFrame:
    """Any model's decision for each row, in a column `prediction`. It takes the models that `evaluate` takes.

    With `scores`, there is also a column `score_CLASS` for each class. A DataFrame's index is kept.

        decided = fairbench.predict("booster.json", applicants, classes=["refused", "approved"], threshold=0.3)
    """
    predicted = predict_table(model, dataset, scores, trust, keywords)[1]
    return predicted.set_axis(dataset.index) if isinstance(dataset, pd.DataFrame) else predicted


def predict_table(
    model: Any, dataset: Origin, scores: bool, trust: bool, keywords: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's cells as its file had them, and the model's columns for the same rows."""
    table, decision = sort_keywords(keywords, PredictionOptions, DecisionOptions)
    chosen, source = DecisionOptions().updated(decision), open_source(dataset, **table)
    classifier: Classifier
    if is_outside(model):
        outside = open_outside(model, trust)
        loaded = _as_it_stands(source)
        offer = offer_of(loaded, dataset, chosen)
        classifier = outside.bind(offer)
        if chosen.model_missing is None and (trees := trees_inside(outside)):
            check_missing(outside, trees)
        cells, sample = loaded.table.raw, outside.sample
        if not chosen.threshold and (rule := outside.own_threshold()):
            classifier = classifier.at(rule)
        for warning in outside.warnings:
            log.warning(warning)
        schema = replace(outside.schema, label_type=_type_of(outside.schema.classes))
    else:
        fitted = open_model(model)[0]
        check_own_options(fitted, table, chosen)
        classifier, schema = fitted.classifier(), fitted.schema
        cells, coded = for_saved_model(fitted, classifier, source)
        sample = Sample.of(coded)

    favorable = source.description.favorable
    if chosen.threshold and "=" not in chosen.threshold and (favorable or not schema.favored):
        position, notices = find_favorable(favorable, schema.classes)
        schema = replace(schema, favorable=position)
        for notice in notices:
            log.warning(notice)
    if threshold := find_threshold(chosen.threshold, classifier, schema):
        classifier = classifier.at(threshold)
    for warning in threshold_warnings(classifier):
        log.warning(warning)
    if classifier.randomised:
        log.warning(
            "This model decides by chance, so each decision is a draw. The draws are seeded by the table: the same "
            "rows in the same order get the same decisions. --scores adds each row's chances."
        )
    predicted = pd.DataFrame({"prediction": schema.label_values(classifier.decide(sample))})
    if scores:
        if classifier.gives is None:
            raise InputError("This model gives only decisions, so it has no scores to write. Leave out --scores.")
        predicted[[f"score_{name}" for name in schema.classes]] = classifier.scores(sample)
    return cells, predicted


def _as_it_stands(source: Source) -> Dataset:
    """A table for an outside model. No cell will be changed, so no column is coded; a label only names the classes."""
    table = source.read()
    for notice in table.notices:
        log.warning(f"{source.name}: {notice}")
    description = resolve_names(source.description, list(table.frame.columns))
    label, count = description.label, len(table.frame)
    classes = find_classes(table.frame[label], label, least=0) if label else ()
    schema = Schema((), label, classes if len(classes) > 1 else (), None)
    return Dataset(schema, np.empty((count, 0)), np.full(count, -1), np.arange(count), table, description)


def _type_of(classes: tuple[str, ...]) -> Any:
    if classes == ("False", "True"):
        return "boolean"
    return (
        "number"
        if all(as_number(name) is not None and as_text(as_number(name)) == name for name in classes)
        else "text"
    )
