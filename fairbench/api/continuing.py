"""`mitigate --method`: training a saved network further."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.api.load import Model, load, open_model
from fairbench.api.mitigation import Mitigation
from fairbench.api.train import run_cell
from fairbench.audit.recording import make_record, neighbours_of, provenance_fields, score_rows
from fairbench.audit.scoring import score_model
from fairbench.audit.subjects import Subject
from fairbench.bench.cell import Cell, Start
from fairbench.bench.execution import Execution
from fairbench.data.dataset import Dataset
from fairbench.files import write_file
from fairbench.methods.registry import Method
from fairbench.models.decision_rule import find_threshold, threshold_fields
from fairbench.models.interface import Sample
from fairbench.models.saved import Fitted
from fairbench.options import Training
from fairbench.repair.forms.form import check_own_file
from fairbench.repair.requirements import BEFORE, names_proxies
from fairbench.results.gates import Gate, check_attributes, judge_record
from fairbench.threads import one_thread
from fairbench.training.device import find_device


def continue_training(
    start: Start,
    rows: Dataset,
    before_fields: dict[str, Any],
    method: Method,
    training: Mapping[str, Any],
    execution: Mapping[str, Any],
    threshold: str | None,
    gates: Sequence[Gate],
    to: Path | None,
) -> Mitigation:
    """The store keeps the new model's record under its own decision rule. Those returned are at `threshold`."""
    where, provenance = Execution.of(execution), start.model.provenance
    rows = rows.with_proxies() if names_proxies(gates) else rows
    check_attributes(gates, rows.sensitive)
    rule = find_threshold(threshold, start.model.classifier(), rows.schema)
    if to:
        check_own_file(to)
    settings = replace(provenance.settings, **Training().updated(training).given())
    cell = Cell(rows, method, settings, (provenance.seed,), start=start)
    (after,) = run_cell(cell, where)

    def scored(model: Fitted) -> dict[str, Any]:
        device = find_device("cpu" if where.scheduler else where.device)
        audited = rows.audited(provenance.seed)
        with one_thread():
            if rule is None:
                return score_rows(model, audited, device)
            classifier, features = (
                model.classifier(device).at(rule),
                model.encoder.pack(audited.coded, dtype=np.float64),
            )
            subject = Subject(classifier, Sample.of(audited.coded))
            return score_model(subject, audited, neighbours_of(features)) | threshold_fields(classifier)

    # It takes the new run's settings so that the two stand in one table; its own are kept beside them.
    shared: dict[str, Any] = {"key": provenance.model_key + cell.context, "context": cell.context}
    shared |= {"rows": rows.split(provenance.seed).sizes}
    shared |= {"training": after.training, "original_training": provenance.settings.described()}
    before = make_record(rows, before_fields, shared, scored(start.model))
    if after.status != "ok":
        return Mitigation.of(before, after, [], None, lambda path: None)
    new: Model = load(str(after.model_file))
    fitted = open_model(new)[0]
    if threshold is not None:
        kept = after.model_dump(include={"key", "context", "rows", "model_file", "device", "timings"})
        after = make_record(rows, provenance_fields(fitted.provenance), kept, scored(fitted))
    verdicts = judge_record(gates, after, {BEFORE: before})
    result = Mitigation.of(
        before, after, verdicts, new, lambda path: write_file(check_own_file(path), fitted.to_bytes())
    )
    if to and result.passed:
        result.save_model(to)
    return result
