"""A model that fairbench trained, as a case."""

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.subjects import Subject
from fairbench.audit.untestable import randomness
from fairbench.data.dataset import Dataset
from fairbench.data.one_hot import declared
from fairbench.models.decision_rule import find_threshold, threshold_fields, threshold_warnings
from fairbench.models.fitted import Fitted, Provenance
from fairbench.models.recoded import Recoded, Recoding
from fairbench.models.settings import Settings
from fairbench.results.records import Fields


def fitted_case(fitted: Fitted, rows: Dataset, device: object, threshold: object = None) -> Case:
    """`rows` may have other columns than the model's table had. `threshold` is as the user states it."""
    classifier = fitted.classifier(device)
    recoding = Recoding(rows.schema, fitted.schema, declared(rows.description))
    if rows.schema.names != fitted.schema.names:
        classifier = Recoded(classifier, recoding)
    if rule := find_threshold(threshold, classifier, rows.schema):
        classifier = classifier.at(rule)
    provenance = provenance_fields(fitted.provenance) | threshold_fields(classifier)
    provenance["warnings"] += threshold_warnings(classifier)
    subject = Subject.of(classifier, rows)
    features = fitted.encoder.pack(recoding.rows(rows.coded), dtype=np.float64)
    return Case(subject, rows, provenance, features, randomness(subject), brief=True)


def provenance_fields(provenance: Provenance) -> Fields:
    fields = settings_fields(provenance.settings)
    if provenance.model_name:
        fields |= {"model": provenance.model_name, "requested_model": provenance.settings.model}
    kept = ("curves", "method", "seed", "fingerprint", "options", "search", "parent")
    fields |= {name: getattr(provenance, name) for name in kept}
    return fields | {"origin": "mitigated" if provenance.parent else "trained", "warnings": list(provenance.warnings)}


def settings_fields(settings: Settings) -> Fields:
    training = settings.described()
    return {"model": training.pop("model"), "training": training}
