"""Any opened model's decisions for a table that needs no label."""

from dataclasses import replace

import pandas as pd

from fairbench.data.labels import find_favorable
from fairbench.data.sources import Origin, open_source
from fairbench.errors import InputError
from fairbench.models.decision_rule import find_threshold, threshold_warnings
from fairbench.opening.any_model import open_model
from fairbench.options import DecisionOptions, PredictionOptions, sort_keywords
from fairbench.progress import log
from fairbench.results.records import Fields


def predict_table(
    model: object, dataset: Origin, scores: bool, trust: bool, keywords: Fields
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's cells as its file had them, and the model's columns for the same rows."""
    table, stated = sort_keywords(keywords, PredictionOptions, DecisionOptions)
    opened, source = open_model(model, table, stated, trust), open_source(dataset, **table)
    cells, classifier, sample, schema = opened.to_predict(source)
    favorable, cut = source.description.favorable, opened.decision.threshold
    notices: list[str] = []
    if cut and "=" not in cut and (favorable or not schema.favored):
        position, notices = find_favorable(favorable, schema.classes)
        schema = replace(schema, favorable=position)
    if threshold := find_threshold(cut, classifier, schema):
        classifier = classifier.at(threshold)
    for notice in (*notices, *threshold_warnings(classifier)):
        log.warning(notice)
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
