"""The constant model, which gives everyone the commonest class. It is perfectly fair, so it is the figure to beat."""

from fairbench.results.metrics import CONFUSION_METRICS, group_metrics
from fairbench.results.names import CORNERS
from fairbench.results.records import Audit, Record

CONSTANT = "Constant"


def merit_metric(metric: str) -> str:
    """What a model must beat the constant one on to be praised for `metric`. On fairness alone, none can."""
    return metric if metric.removeprefix(CORNERS) in ("tfr", "tfr_proxy", "fair_recall", "fair_f1") else "acc"


def constant_record(record: Record) -> Record:
    """What the constant model scores on the rows of `record`. It all follows from `majority_rate`.

    Its positive rate and impact ratio are left out: a record does not say whether the commonest class is favorable.
    """
    right = record.majority_rate or 0.0
    metrics = {
        **dict.fromkeys(("acc", "tfr", "tfr_proxy", "fair_recall"), right),
        **dict.fromkeys(("fta", "fta_linked", "fta_proxy", "fair_precision", "con"), 1.0),
        **dict.fromkeys(("tbr", "fbr", *(name for name in group_metrics() if name != "impact_ratio")), 0.0),
        "ffr": 1 - right,
        "fair_f1": 2 * right / (1 + right),
        "balanced_acc": 1 / len(record.classes) if record.classes else None,
        "auc": 0.5,
    }
    return record.replaced(
        method=CONSTANT.lower(),
        metrics=metrics,
        corners={name: metrics[name] for name in CONFUSION_METRICS},
        audit=Audit(kind="exhaustive"),
        groups=[],
        collapsed=False,
        needs_attribute=False,
        randomised=False,
    )
