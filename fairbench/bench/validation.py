"""Scoring a model on its seed's validation rows."""

from dataclasses import replace

from fairbench.audit.analyses import record_of
from fairbench.audit.fitted_case import fitted_case
from fairbench.data.dataset import Dataset
from fairbench.models.fitted import Fitted
from fairbench.results.readings import read
from fairbench.results.records import Fields, Record

BRIEF_PROOF = 30  # boxes a row, which settle most rows; the rest stay between the bounds


def validate(model: Fitted, dataset: Dataset, device: object, choosing: bool = False) -> Record:
    """A record of the validation rows, with the field `validation`. Proofs are brief unless a search is `choosing`."""
    rows = dataset.audited(model.provenance.seed, "validation")
    if not choosing:
        brief = {"proof_budget": min(rows.proof_budget or BRIEF_PROOF, BRIEF_PROOF)}
        rows = replace(rows, description=rows.description.model_copy(update=brief))
    record = record_of(fitted_case(model, rows, device))
    readings = {name: reading for name in record.metrics if (reading := read(record, name))}
    validation: Fields = {
        "metrics": record.metrics,
        "rows": len(rows.labels),
        "bounds": {name: [each.low, each.high] for name, each in readings.items() if each.low != each.high},
        "estimated": [name for name, each in readings.items() if each.estimated],
    }
    return record.replaced(validation=validation)


def validation_of(model: Fitted, dataset: Dataset, device: object) -> Fields | None:
    """A run's field `validation`; None where no validation row counts, as when it trained on them."""
    search, positions = model.provenance.search or {}, dataset.split(model.provenance.seed).validation
    if "chosen" in search:
        return search["trials"][search["chosen"]]["validation"]
    if not len(positions) or dataset.train_on_all:
        return None
    if dataset.weights is not None and not dataset.weights[positions].any():
        return None
    return validate(model, dataset, device).validation
