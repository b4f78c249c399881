"""Opening whatever the user gave, and what `evaluate`, `explain` and `predict` make of it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.audit.case import Case
from fairbench.data.counts import counts_warnings
from fairbench.data.labels import find_favorable
from fairbench.data.loading import read_weights
from fairbench.data.sources import Origin, open_source
from fairbench.data.strata import strata_in
from fairbench.errors import InputError, TooLarge
from fairbench.idle_flags import check_flags
from fairbench.models.decision_rule import find_threshold, threshold_warnings, under
from fairbench.models.fitted import is_own_file
from fairbench.models.top_share import is_share
from fairbench.notes import blocking
from fairbench.opening.amount_case import column_amounts, model_amounts
from fairbench.opening.column import ONE_SUBJECT, column_case
from fairbench.opening.foreign import ForeignModel
from fairbench.opening.long_table import long_case
from fairbench.opening.opened import Opened
from fairbench.opening.own_model import SavedModel, Stored, read_stored
from fairbench.options import (
    CaseOptions,
    DecisionOptions,
    PredictionOptions,
    TableArguments,
    sort_keywords,
    split_names,
)
from fairbench.progress import log
from fairbench.results.records import Fields
from fairbench.spelling import fold


def open_model(
    model: Any, table: Fields, stated: Mapping[str, Any] | None = None, trust: bool = False, device: str = "cpu"
) -> Opened:
    """A path or an object. This is the only place that asks who trained it. `stated` are `DecisionOptions`."""
    decision = DecisionOptions().updated(stated or {})
    if isinstance(model, str | os.PathLike) and is_own_file(Path(model).expanduser()):
        model = read_stored(model, trust)
    if isinstance(model, Stored):
        check_flags({"trust": trust}, saved=True)
        return SavedModel(model, table, decision, device)
    return ForeignModel(model, table, decision, trust)


def open_case(
    model: Any, dataset: Origin | None, keywords: Fields, in_batches: bool = False, **for_models: Any
) -> Case:
    """A model with its rows; or with no model, the column of decisions or scores that the `keywords` name.

    `for_models` are further arguments of the command that make no sense without one.
    """
    own, table, stated = sort_keywords(keywords, CaseOptions, TableArguments, DecisionOptions)
    options = CaseOptions().updated(own)
    if sum(each is not None for each in (model, options.predictions, options.scores, table.get("selected"))) > 1:
        raise InputError(ONE_SUBJECT)
    negated = {"no_lower_is_better": options.lower_is_better is False}
    given = keywords | for_models | negated
    check_flags(given, column=model is None)
    in_batches = in_batches and not options.amounts
    check_flags(keywords, held=not in_batches or isinstance(dataset, pd.DataFrame))
    if model is None:
        if options.amounts:
            case = column_amounts(dataset, table, options)
        else:
            case = column_case(dataset, table, options, stated.get("threshold"), in_batches)
        used = [case.provenance["method"]]
    else:
        reopen = partial(open_model, model, table, stated, options.trust, options.device)
        opened, refusal = reopen(), ""
        check_flags(keywords, outside=isinstance(opened, ForeignModel))

        def held(rows: Origin | None) -> Case:
            return model_amounts(model, opened, rows, options) or opened.load(rows).case()

        try:  # a table that fits is held whole, which makes every figure exact
            case = held(dataset)
        except TooLarge as error:
            if not in_batches or dataset is None:
                raise
            refusal = str(error)  # the error itself would keep the rows that were read
        if refusal and dataset is not None:
            case = long_case(reopen, held, replace(open_source(dataset, **table), scheduler=options.scheduler), refusal)
        rows = (case.sample or case).dataset
        used = list((rows.pool and rows.pool.read) or rows.schema.names)
    check_flags(given, amounts=case.has_amounts, no_scores=not (options.scores or case.has_amounts))
    rows = (case.sample or case).dataset
    case.provenance["warnings"] += counts_warnings(rows.table.frame, rows.description, used)
    return case


def open_baseline(model: Any, dataset: Origin | None, keywords: Fields) -> Case:
    """An older model may have been fed otherwise than the new one, so it gets those flags only if it needs them."""
    if feeding := [name for name in ("codes", "model_missing") if keywords.get(name) is not None]:
        with suppress(InputError):
            case = open_case(model, dataset, keywords | dict.fromkeys(feeding))
            if not blocking(case.provenance["warnings"]):
                return case
    try:
        return open_case(model, dataset, keywords)
    except InputError as error:
        # --drop vouches that the new model ignores an attribute, which the older one may well have read.
        dropped = split_names(keywords.get("drop"))
        others = [name for name in dropped if fold(name) not in map(fold, keywords["sensitive"])]
        if others != dropped:
            return open_baseline(model, dataset, keywords | {"drop": others})
        raise InputError(f"--baseline: {error}") from error


def predict_table(
    model: object, dataset: Origin, scores: bool, trust: bool, keywords: Fields
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's cells as its file had them, and the model's columns for the same rows."""
    table, stated = sort_keywords(keywords, PredictionOptions, DecisionOptions)
    opened, source = open_model(model, table, stated, trust), open_source(dataset, **table)
    described, cut = source.description, opened.decision.threshold
    check_flags(table, no_threshold=not cut or "=" in cut, no_top=not is_share(cut))
    # Each row gets one decision, so counts do not repeat it. They only weigh it, for a share.
    read, classifier, sample, schema = opened.to_predict(replace(source, repeats=False))
    sizes = [read_weights(read, name) for name in (described.weights, described.counts) if name and is_share(cut)]
    favorable = described.favorable
    notices: list[str] = []
    if cut and "=" not in cut and (favorable or not schema.favored):
        position, notices = find_favorable(favorable, schema.classes)
        schema = replace(schema, favorable=position)
    weights, strata = np.prod(sizes, axis=0) if sizes else None, strata_in(read.frame, described.within)
    classifier = under(classifier, find_threshold(cut, classifier, schema, sample, weights, strata))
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
    return read.raw, predicted
