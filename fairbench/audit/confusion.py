"""The fairness confusion matrix and its metrics: the paper's Definition 3."""

import numpy as np


def confusion_counts(correct: np.ndarray, fair: np.ndarray) -> dict[str, int]:
    """The four cells, from two boolean arrays [rows]."""
    cells = correct & fair, correct & ~fair, ~correct & fair, ~correct & ~fair
    names = "true_fair", "true_biased", "false_fair", "false_biased"
    return {name: int(cell.sum()) for name, cell in zip(names, cells, strict=True)}


def confusion_metrics(correct: np.ndarray, fair: np.ndarray) -> dict[str, float | None]:
    true_fair, true_biased, false_fair, false_biased = confusion_counts(correct, fair).values()
    rows, right, consistent = len(correct), true_fair + true_biased, true_fair + false_fair
    return {
        "fta": consistent / rows,
        "tfr": true_fair / rows,
        "tbr": true_biased / rows,
        "ffr": false_fair / rows,
        "fbr": false_biased / rows,
        "fair_recall": true_fair / consistent if consistent else None,
        "fair_precision": true_fair / right if right else None,
        "fair_f1": 2 * true_fair / (right + consistent) if right and consistent else None,
    }


def confusion_bounds(correct: np.ndarray, proved: np.ndarray, biased: np.ndarray) -> dict[str, list[float | None]]:
    """Each metric's lowest and highest value over every way of settling the undecided rows.

    Each is monotone in the number of right, and of wrong, undecided rows that are fair, so four cases hold the ends.
    """
    undecided = ~proved & ~biased
    extras = (undecided & chosen for chosen in (np.zeros_like(correct), correct, ~correct, np.ones_like(correct)))
    cases = [confusion_metrics(correct, proved | extra) for extra in extras]
    values = {name: [value for case in cases if (value := case[name]) is not None] for name in cases[0]}
    return {name: [min(each, default=None), max(each, default=None)] for name, each in values.items()}
