"""Scoring a fitted model, and writing down what was scored."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from fairbench.audit.consistency import Neighbours, find_neighbours
from fairbench.audit.scoring import score_model
from fairbench.audit.soundness import randomness
from fairbench.audit.subjects import Subject
from fairbench.data.dataset import Dataset
from fairbench.data.encoding import Packed
from fairbench.models.interface import Sample
from fairbench.models.saved import Fitted, Provenance
from fairbench.models.settings import Settings
from fairbench.results.records import Record, complete
from fairbench.version import VERSION

_MOST_REMEMBERED = 128
_neighbours: dict[bytes, Neighbours] = {}


def neighbours_of(features: Packed) -> Neighbours | None:
    """CON's neighbours, remembered, since every method of a seed is scored on the same rows."""
    if not features.cells.shape[1]:
        return None
    key = hashlib.sha256(np.ascontiguousarray(features.cells).data).digest() + features.edges.tobytes()
    if (found := _neighbours.get(key)) is None:
        if len(_neighbours) >= _MOST_REMEMBERED:
            _neighbours.clear()
        found = _neighbours[key] = find_neighbours(features)
    return found


def score_rows(model: Fitted, rows: Dataset, device: object) -> dict[str, Any]:
    subject = Subject(model.classifier(device), Sample.of(rows.coded))
    neighbours = neighbours_of(model.encoder.pack(subject.coded, dtype=np.float64))
    return score_model(subject, rows, neighbours, undefined=randomness(subject))


def make_record(dataset: Dataset, *parts: dict[str, Any]) -> Record:
    """A record of `dataset` from dictionaries of further fields."""
    schema = dataset.schema
    fields: dict[str, Any] = {
        "dataset": dataset.name,
        "sensitive": list(dataset.sensitive),
        "label": schema.label,
        "classes": list(schema.classes),
        "favorable": schema.favorable_name,
        "left_out": dataset.left_out,
        "fixed_test": bool(dataset.fixed_test),
        "metrics": {},
        "versions": _versions(),
        "warnings": dataset.warnings,
        "rows": {"unlabelled": dataset.unlabelled} if dataset.unlabelled else {},
    }
    return complete(fields, *parts)


def provenance_fields(provenance: Provenance) -> dict[str, Any]:
    renamed = {"model": provenance.model_name, "requested_model": provenance.settings.model}
    return (
        settings_fields(provenance.settings)
        | (renamed if provenance.model_name else {})
        | {
            "curves": provenance.curves,
            "origin": "mitigated" if provenance.parent else "trained",
            "method": provenance.method,
            "seed": provenance.seed,
            "fingerprint": provenance.fingerprint,
            "options": provenance.options,
            "search": provenance.search,
            "parent": provenance.parent,
            "warnings": list(provenance.warnings),
        }
    )


def settings_fields(settings: Settings) -> dict[str, Any]:
    training = settings.described()
    return {"model": training.pop("model"), "training": training}


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scikit-learn")}
    return {"fairbench": VERSION, "python": platform.python_version()} | libraries
