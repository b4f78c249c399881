"""When a model is as good as constant, and so is fair only trivially."""

from collections.abc import Mapping
from typing import Any

_BARELY_ABOVE_CHANCE = 0.05


def nearly_constant(others: float, majority_rate: float | None, balanced_acc: float | None, classes: int) -> bool:
    """Whether a model has collapsed. `others` is the share of rows that escape its commonest decision.

    Either that share is under 1%, or it is under 10% and the model is barely better than chance. Where the label's own
    minority is rare, both limits shrink with it.

    >>> nearly_constant(0.03, majority_rate=0.7, balanced_acc=0.52, classes=2)
    True
    """
    minority = 1.0 if majority_rate is None else 1 - majority_rate
    if others == 0 or others < min(0.01, minority / 10):
        return True
    useless = balanced_acc is not None and balanced_acc < 1 / classes + _BARELY_ABOVE_CHANCE
    return bool(useless and others < min(0.1, minority / 4))


def is_collapsed(record: Mapping[str, Any], current: bool) -> bool:
    """Whether a record's model has collapsed, also where it is not `current`, and so was judged by a laxer rule."""
    metrics, classes = record["metrics"], len(record["classes"])
    rate = metrics.get("positive_rate")
    if record["collapsed"] or rate is None or classes < 2 or current:
        return bool(record["collapsed"])
    # With more classes, the favorable rate shows the commonest decision's share only when it is that decision.
    others = min(rate, 1 - rate) if classes == 2 else 1 - rate
    return nearly_constant(others, record["majority_rate"], metrics.get("balanced_acc"), classes)
