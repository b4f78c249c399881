"""Scoring a model against the clean labels of a planted table. Nothing here is called until the model is saved."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from fairbench.audit.analyses import make_record
from fairbench.audit.fitted_case import fitted_case
from fairbench.bench.cell import Cell
from fairbench.bench.fitting import fit_stack
from fairbench.bench.planting import Planting
from fairbench.methods import registry
from fairbench.models.fitted import Fitted
from fairbench.models.interface import Classifier, Sample
from fairbench.models.settings import Settings
from fairbench.results.collapse import nearly_constant
from fairbench.results.records import Fields, Record


def planted_record(cell: Cell, planting: Planting, model: Fitted, device: torch.device, fields: Fields) -> Record:
    """Its score is the lower of two accuracies: with every test person as a victim, and with none."""
    seed = model.provenance.seed
    rows, moved, victim = planting.tested(seed)
    case = fitted_case(model, rows, device)
    classifier, good = case.subject.model, rows.labels == 1
    own, other = _chances(classifier, rows.coded), _chances(classifier, moved)
    unread = case.subject.unread
    right, selected = np.where(good, own, 1 - own), own.mean()
    ceiling, reference = (
        _yardstick(replace(planting, mechanism="none", columns=columns), cell.settings, seed, device)
        for columns in ("plain", planting.columns)
    )
    metrics = {"regret": ceiling - _score(own, other, good, victim), "acc": right.mean(), "positive_rate": selected}
    if case.is_fixed:
        # The paper's counterpart differs in the group alone. The true one has the other group's proxies too.
        switched = np.column_stack([rows.coded[:, :-1], moved[:, -1]])
        for suffix, theirs in (("", own if unread else _chances(classifier, switched)), ("_proxy", other)):
            metrics |= {f"fta{suffix}": (own == theirs).mean(), f"tfr{suffix}": (right * (own == theirs)).mean()}
    majority = float(max(good.mean(), 1 - good.mean()))
    balanced = (right[good].mean() + right[~good].mean()) / 2
    found = {
        "planted": planting.described | {"ceiling": ceiling, "reference": reference},
        "metrics": {name: float(value) for name, value in metrics.items()},
        "rows": {"test": len(good)},
        "majority_rate": majority,
        "collapsed": nearly_constant(float(min(selected, 1 - selected)), majority, balanced, 2),
        "favorable_classes": ["good"],
        "audit": {"kind": "exhaustive", "counterparts": 2, "unread": unread},
        "randomised": classifier.randomised,
        "needs_attribute": not unread,
    }
    return make_record(rows, case.provenance, fields, found)


def _chances(classifier: Classifier, coded: np.ndarray) -> np.ndarray:
    """Each row's chance [rows] of the good outcome, which is 0 or 1 unless the model decides by chance."""
    sample = Sample.of(coded)
    return classifier.scores(sample)[:, 1] if classifier.randomised else classifier.decide(sample)


def _score(own: np.ndarray, other: np.ndarray, good: np.ndarray, victim: np.ndarray) -> float:
    renderings = np.where([victim, ~victim], own, other)
    return float(np.where(good, renderings, 1 - renderings).mean(axis=1).min())


@lru_cache(1_024)  # every method is measured against the same few
def _yardstick(clean: Planting, settings: Settings, seed: int, device: torch.device) -> float:
    """The score of a learner, untuned, on the clean labels."""
    (model,) = fit_stack(Cell(clean.shown(seed), registry.configure("bl"), settings, ()), [seed], device)
    if model is None:
        raise ValueError("training diverged on the clean table; lower --learning-rate")
    rows, moved, victim = clean.tested(seed)
    own, other = (_chances(model.classifier(device), coded) for coded in (rows.coded, moved))
    return _score(own, other, rows.labels == 1, victim)
