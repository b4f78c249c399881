"""The constant model, which gives everyone the commonest class. It is perfectly fair, so it is the figure to beat."""

from fairbench.results.metrics import CONFUSION_METRICS, group_metrics, needing
from fairbench.results.names import metric_of
from fairbench.results.records import Audit, Record

CONSTANT = "Constant"


def merit_metric(metric: str) -> str:
    """What a model must beat the constant one on to be praised for `metric`. On fairness alone, none can."""
    return metric if metric_of(metric).when_fair == "+-" and "[" not in metric else "acc"


def constant_record(record: Record) -> Record:
    """What the constant model scores on the rows of `record`. It all follows from `majority_rate`.

    Its positive rate and impact ratio are left out: a record does not say whether the commonest class is favorable.
    """
    right = record.majority_rate or 0.0
    by_marks = {"+-": right, "-+": 1 - right, "--": 0.0}
    individual = needing("counterparts", "links", "proxies")
    metrics = {
        **{name: by_marks.get(metric.when_fair, 1.0) for name, metric in individual.items()},
        **{name: 0.0 for name in group_metrics() if not metric_of(name).is_ratio},
        "acc": right,
        "con": 1.0,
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
