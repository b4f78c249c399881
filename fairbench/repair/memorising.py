"""Noticing that a model was trained on the very rows that it is repaired on."""

from dataclasses import replace

import numpy as np

from fairbench.notes import Note
from fairbench.repair.correction import fit_basis
from fairbench.repair.problem import Problem

_FEWEST_ROWS, _MOST_ROWS = 200, 6_000
_SMALLEST_LEAD = 0.05


def memorised(problem: Problem, coded: np.ndarray, categorical: np.ndarray) -> list[Note]:
    """A warning if the old model errs less than half as often as a fresh one does on rows held out from it.

    A forest or a deep booster all but repeats the labels of its training rows. Its rates there say little about new
    people, and test rows from the same table would not show it. `coded` is [rows, columns].
    """
    rows = np.flatnonzero(problem.labels >= 0)
    if len(rows) < _FEWEST_ROWS:
        return []
    rule, rows = problem.rule, rows[:: 1 + len(rows) // _MOST_ROWS]
    good = rule.favorable[problem.labels[rows]]
    old = float((rule.favorable[problem.old.logits[rows].argmax(axis=1)] != good).mean())
    some = replace(problem, weights=problem.weights[rows], blocks=problem.blocks[rows])
    basis = fit_basis(some, coded[rows], categorical, [good - good.mean()])
    fresh = float(((good.mean() + basis.held_out.sum(axis=1) > 0.5) != good).mean())
    text = (
        f"The old model errs on {old:.1%} of the validation rows, where a fresh model errs on {fresh:.1%}, so it may "
        "have memorised them. The repair may then not hold for new people. Repair it on rows that it has not seen."
    )
    return [Note("memorised", text)] if old < min(fresh / 2, fresh - _SMALLEST_LEAD) else []
