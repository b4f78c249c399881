"""What a repair must keep, whatever it is asked for. A stated requirement on the same figure replaces a safeguard.

The same checks judge every candidate on the validation rows, and the saved model on the test rows and on the table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fairbench.notes import Note
from fairbench.repair.estimates import Estimator, Figures
from fairbench.repair.limits import Bound, Limit, window
from fairbench.repair.starts import STEADY
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.names import listed

RATE_ROOM, WORTH_KEPT = 0.01, 0.5
# In standard errors, how far a figure may miss. A candidate needs room to spare, and few rows must raise no alarm.
SEARCHING, ON_TABLE, ON_TEST_ROWS = -1, 0, 2
ONE_SIDED = 1.645  # standard errors, at 95%
_HELD_RATIO = 0.85  # what strategies leave to an attribute that had more, so that it stays clear of four fifths
_LEAST_LEAD = 0.01
_FLOOR_ROOM = 0.02  # how far above a group's old rate strategies may aim, so as to be sure of keeping it

TITLES = {
    "rate": "the number of people selected",
    "worth": "most of its worth",
    "others": "everyone else's position",
    "helped": "the selection of those it was to help",
    "directions": "its directions",
    "blindness": "its blindness",
}


class Safeguards:
    """Those that the requirements' `bounds` leave in force. `limits` are theirs.

    `rate` is the share of people that a strategy should select, and `holds` the limits that keep others from paying.
    The `helped` groups, each an attribute and a name, miss a limit against one that is selected more.
    """

    def __init__(self, estimator: Estimator, bounds: Sequence[Bound], limits: Sequence[Limit]) -> None:
        before, self.stated = estimator.before, {name for name, _, _ in bounds}
        self.holds_rate = "positive_rate" not in self.stated
        self.stand_ins = [name.removeprefix(STEADY) for name in before if name.startswith(STEADY)]
        old_rate, (lowest, highest) = before["positive_rate"][0], window(bounds)
        room = min(2 * RATE_ROOM, (highest - lowest) / 2)
        self.rate = float(np.clip(old_rate, lowest + room * (lowest > 0), highest - room * (highest < 1)))
        rates = before["rates"][:, 0]
        missed = (pair for limit in limits for pair in compress(limit.pairs, limit.values(rates) < limit.bound[0]))
        # Someone must lose if fewer are to be selected.
        behind = {lower for lower, upper in missed if rates[lower] < rates[upper] and highest >= old_rate}
        self.helped = {group: subset for group, subset in estimator.groups.items() if subset in behind}
        self.holds: list[Limit] = []
        for grouping in estimator.problem.groupings:
            name = IMPACT_RATIO.of(grouping.attribute)
            if limits and name not in self.stated and np.isfinite(before[name][0]):
                floor = min(_HELD_RATIO, before[name][0])
                limit = Limit.between(estimator.contrasts[name][0], np.full(1, floor), estimator)
                self.holds.append(replace(limit, ideal=floor))
        # Closing a gap lifts a group that is under the overall rate, but pulls the others down unless they are held.
        for subset in self.helped.values():
            if rates[subset] >= old_rate:
                self.holds.append(Limit(rates[[subset]], rates[subset] + _FLOOR_ROOM, estimator.picks[[subset]]))

    def broken(self, estimator: Estimator, after: Figures, allowance: int) -> Iterator[Note]:
        """What the model with the figures `after` does not keep on the `estimator`'s rows, and what would waive it."""
        before = estimator.before

        def exceeds(excess: np.ndarray, errors: float = allowance) -> bool:
            return bool(excess[0] > errors * estimator.error(excess) + 1e-9)

        was, now = before["positive_rate"], after["positive_rate"]
        sign = np.sign(now[0] - was[0])
        if self.holds_rate and exceeds(sign * (now - was) - RATE_ROOM, max(allowance, 0)):
            text = f"It selects {now[0]:.1%} of people, where the old model selects {was[0]:.1%}."
            side = "<= before.positive_rate +" if sign > 0 else ">= before.positive_rate -"
            yield _broken("rate", text, f"--require 'positive_rate {side} {abs(now[0] - was[0]) + 0.01:.2f}'")

        figure, constant = _constant(estimator)
        lead, left = before[figure] - constant, after[figure] - constant
        is_costly = exceeds(lead - left, 0) and exceeds(WORTH_KEPT * lead - left)
        if is_costly and not self.stated & {"acc", figure}:
            text = f"Its lead over the constant model is {left[0]:.3f}, where the old model's is {lead[0]:.3f}."
            waiver = f"--require '{figure} >= before.{figure} - {lead[0] - left[0] + 0.01:.2f}'"
            yield _broken("worth", text, waiver if figure != "worth" else "--label, and a requirement on acc")

        for grouping in estimator.problem.audited:
            name = IMPACT_RATIO.of(grouping.attribute)
            was, now = before[name], after[name]
            is_low = exceeds(FOUR_FIFTHS - now, min(allowance, 0))
            if name not in self.stated and is_low and exceeds(was - now, ONE_SIDED + min(allowance, 0)):
                text = f"The impact ratio for {grouping.attribute} falls from {was[0]:.3f} to {now[0]:.3f}."
                yield _broken("others", text, f"--require '{name} >= {max(now[0] - 0.05, 0):.2f}'")

        for attribute, group in sorted(self.helped.keys() & estimator.groups):
            was, now = (each["rates"][estimator.groups[attribute, group]] for each in (before, after))
            if exceeds(was - now, max(allowance, 0)):
                text = f"In {attribute}, {group!r} falls from {was[0]:.1%} selected to {now[0]:.1%}."
                yield _broken("helped", text, "--require 'positive_rate <= before.positive_rate - 0.01'")

        for column in self.stand_ins:
            was, now = 1 - before[STEADY + column], 1 - after[STEADY + column]
            if exceeds(now - was) and now[0] > 0:
                text = f"{now[0]:.1%} of decisions turn on the stand-in {column!r}, where {was[0]:.1%} did."
                yield _broken("blindness", text, f"--keep {column!r}")


def reversal(columns: Sequence[str]) -> Note:
    """That the new model does not keep the old one's direction in these columns."""
    text = f"Its score goes the other way from the old model's in {listed(map(repr, columns))}."
    return _broken("directions", text, f"--set 'reversible={','.join(columns)}'")


def _broken(code: str, text: str, waiver: str) -> Note:
    return Note(code, text, detail=f"To waive that, add {waiver}.")


def _constant(estimator: Estimator) -> tuple[str, np.ndarray]:
    """The figure in which the old model's worth is counted, and what giving everyone one answer scores in it."""
    labels, before = estimator.labels, estimator.before
    if "balanced_acc" not in before:
        return "worth", np.maximum(estimator.mean(estimator.gains), 0)
    totals = np.bincount(labels + 1, estimator.weights)[1:]
    commonest = estimator.mean(labels == totals.argmax(), labels >= 0)
    # A model that is cut far from its likeliest class was never meant to lead in accuracy.
    if before["acc"][0] - commonest[0] < _LEAST_LEAD:
        return "balanced_acc", np.full_like(commonest, 1 / np.count_nonzero(totals))
    return "acc", commonest
