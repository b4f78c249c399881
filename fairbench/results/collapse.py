"""When a model is as good as constant, and so is fair only trivially."""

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
