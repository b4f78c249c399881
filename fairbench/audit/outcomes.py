"""The analysis of who got which decision. It asks nothing of the model but its answers for the rows as they are."""

import hashlib
from dataclasses import replace

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.consistency import Neighbours, find_neighbours
from fairbench.audit.decision_metrics import score_decisions
from fairbench.audit.doubts import add_undecided_doubts
from fairbench.audit.score_metrics import Scores
from fairbench.audit.untestable import MODEL_METRICS
from fairbench.data.encoding import Packed
from fairbench.notes import Note
from fairbench.results.records import Fields

_MOST_REMEMBERED = 128
_neighbours: dict[bytes, Neighbours | None] = {}


def analyse(case: Case, fields: Fields) -> None:
    scores = case.column_scores or _scores_of(case)
    fields |= score_decisions(case.decisions, case.dataset, neighbours_of(case.features), scores, curve=not case.brief)
    if case.has_model:
        return
    if case.whole and case.undecided is not None:
        add_undecided_doubts(fields, case.undecided, case.whole)
    fields["undefined"] |= dict.fromkeys(MODEL_METRICS, str(case.untestable))
    if scores and (area := fields["intervals"].get("auc")) and area[1] < 0.5:
        remedy = "Leave out" if scores.lower_is_better else "If low scores are the good ones, add"
        text = (
            f"The scores rank {case.dataset.schema.favorable_name!r} below the other outcome (AUC under 0.5), so the "
            f"wrong rows may be counted as selected. {remedy} --lower-is-better, or check --favorable."
        )
        fields["warnings"].append(Note("reversed_scores", text))


def neighbours_of(features: Packed | None) -> Neighbours | None:
    """CON's neighbours, remembered, since every method of a seed is scored on the same rows."""
    if features is None or not features.cells.shape[1]:
        return None
    key = hashlib.sha256(np.ascontiguousarray(features.cells).data).digest() + features.edges.tobytes()
    if key not in _neighbours:
        if len(_neighbours) >= _MOST_REMEMBERED:
            _neighbours.clear()
        _neighbours[key] = find_neighbours(features)
    return _neighbours[key]


def _scores_of(case: Case) -> Scores | None:
    model, schema = case.subject.model, case.dataset.schema
    scores = model.scores(case.subject.sample) if schema.favored and model.gives and not model.randomised else None
    if scores is None or not np.isfinite(scores).all():
        return None
    favorable = schema.is_favorable(np.arange(len(schema.classes)))
    found = Scores.of_classes(scores, favorable, model.gives == "probabilities")
    total, rule = float(found.probabilities), model.threshold
    cut = total / 2 if rule is None else rule.value if favorable[rule.position] else total - rule.value
    # With more classes, or a rule hidden in the model, no known threshold on this one score makes the decisions.
    explains = ((found.values > cut) == favorable[case.decisions])[~np.isclose(found.values, cut, atol=1e-4)].all()
    return replace(found, threshold=cut) if explains else found
