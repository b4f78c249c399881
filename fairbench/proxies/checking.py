"""The checks that learned counterparts must pass before a figure rests on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from fairbench.data.counterparts import changed
from fairbench.data.randomness import stream
from fairbench.notes import Note
from fairbench.proxies.mover import Move, Mover
from fairbench.proxies.telling import by_size, group_aucs, tell_apart
from fairbench.results.metrics import PROXY_METRICS

MOST_CHECKED = 12_000
# Each pair is the level at which to warn, and that at which the figure is withheld.
_EASIER_TO_TELL = 0.05, 0.15  # AUC, beyond what the fixed columns give
_WITHOUT_PEERS = 0.1, 0.5  # a share of moves
_GAP_LEFT = 0.01, 0.03  # in the rate of a decision
_RARE = 0.02  # of a group's usual share: with these fixed columns, it has next to nobody
_TELLING = 0.65
_EVIDENCE = 3.0


def finding(mover: Mover, text: str, fails: bool = False) -> Note:
    """What a check found. One that `fails` leaves the attribute's figures undefined."""
    return Note("proxy_failure" if fails else "proxy_check", text, PROXY_METRICS, mover.attribute.name)


def failures(notes: list[Note]) -> list[str]:
    return [str(note) for note in notes if note.code == "proxy_failure"]


def graded(mover: Mover, value: float, text: str, limits: tuple[float, float]) -> list[Note]:
    """A finding, if `value` is beyond the first of `limits`. Beyond the second, it fails."""
    return [finding(mover, text, value > limits[1])] if value > limits[0] else []


def check_overlap(mover: Mover, groups: np.ndarray, expected: np.ndarray, gains: dict[int, float]) -> None:
    """Whether people have peers in the other groups: people alike in the fixed columns, which gave `expected`."""
    name, count = mover.attribute.name, len(mover.usable)
    rare = expected < _RARE * np.bincount(groups) / len(groups)
    share = float((rare & (groups[:, None] != np.arange(count))).sum() / (len(groups) * (count - 1)))
    telling = float(group_aucs(expected, groups).max())
    mover.figures |= {"without_peers": share, "fixed_auc": telling}
    strongest = _strongest(mover, gains)
    text = (
        f"The groups of {name!r} overlap too little: in {share:.0%} of moves, the other group has next to nobody "
        f"with the same fixed columns. Let {strongest!r} move, with --proxies."
    )
    mover.notes += graded(mover, share, text, _WITHOUT_PEERS)
    if telling > _TELLING and share <= _WITHOUT_PEERS[0]:
        text = (
            f"The columns held fixed, {strongest!r} most of all, still tell the groups of {name!r} apart "
            f"(AUC {telling:.2f}). Bias through them is not counted."
        )
        mover.notes.append(finding(mover, text))


def _strongest(mover: Mover, gains: dict[int, float]) -> str | None:
    return mover.counterparts.schema.names[max(gains, key=gains.__getitem__)] if gains else None


def check_likeness(mover: Mover, coded: np.ndarray, groups: np.ndarray, expected: np.ndarray) -> None:
    """Whether a classifier can tell rows moved to a group from its real rows, other than by the fixed columns.

    `coded` is in a random order. Links are the user's word, so they are left out of the test.
    """
    schema, sizes = mover.counterparts.schema, np.bincount(groups)
    # The first rows of each group, so that a small group is checked with all that it has.
    seen = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    taken = np.minimum(sizes, MOST_CHECKED // len(sizes))
    rows = stream(0, "likeness").permutation(np.flatnonzero(seen < taken[groups]))
    chances = expected[rows] * taken / sizes
    chances /= chances.sum(axis=1, keepdims=True)
    coded, groups = coded[rows], groups[rows]

    unlinked = replace(mover, counterparts=replace(mover.counterparts, schema=replace(schema, links=())))
    draws = stream(0, "checked moves").random((len(rows), len(mover.steps) + 1, 2))
    worst, text = 0.0, ""
    for target, move in enumerate(unlinked.moves(coded, draws)):
        mixed, real = coded.copy(), groups == target
        mixed[move.rows] = changed(coded[move.rows], move.changes)
        start = np.stack([1 - chances[:, target], chances[:, target]], axis=1)
        told, gains = tell_apart(mover.levels, mixed, real.astype(np.int64), start)
        before, after = (float(group_aucs(each, real)[1]) for each in (start, told))
        mover.figures["easier_to_tell"] = max(mover.figures.get("easier_to_tell", 0.0), after - before)
        excess = after - before - 2 * np.sqrt((1 / real.sum() + 1 / (~real).sum()) / 12)
        if excess > worst:
            worst = excess
            text = (
                f"Rows moved to {move.group!r} of {move.attribute!r} are still easy to tell from its real rows (AUC "
                f"{after:.2f}, where the fixed columns alone give {before:.2f}), by {_strongest(mover, gains)!r} "
                "most of all."
            )
    mover.notes += graded(mover, worst, text, _EASIER_TO_TELL)


class Peers:
    """The audited rows of one attribute's groups, set up to compare groups among people alike in the fixed columns."""

    def __init__(self, mover: Mover, coded: np.ndarray, groups: np.ndarray, order: np.ndarray) -> None:
        """`order` is a random one. `expected` [rows, groups] has each row's chances, given its fixed columns."""
        self.rows = rows = order[groups[order] >= 0][: 4 * MOST_CHECKED]
        neutral, self.groups, fixed = mover.neutral(coded[rows]), groups[rows], mover.fixed_levels
        self.expected, _ = tell_apart(fixed, neutral, self.groups, by_size(self.groups, len(mover.usable)))
        blocks = [sparse.eye_array(each.count, format="csr")[each(neutral[:, at])] for at, each in fixed.items()]
        self.design = sparse.hstack([sparse.csr_array(np.ones((len(rows), 1))), *blocks]).tocsr()

    def gap(self, target: int, outcomes: np.ndarray) -> tuple[float, float]:
        """How much oftener group `target` has the outcome [all rows] than its peers do, with its standard error."""
        outcomes = outcomes[self.rows] - outcomes[self.rows].mean()
        outcomes -= self.design @ lsqr(self.design, outcomes, damp=3, iter_lim=30)[0]
        residuals = (self.groups == target) - self.expected[:, target]
        scale = residuals @ residuals
        variances = self.expected[:, target] * (1 - self.expected[:, target])
        spread = max(np.square(residuals * outcomes).sum(), variances @ outcomes**2)
        return float(residuals @ outcomes / scale), float(np.sqrt(spread) / scale)


def check_decisions(
    mover: Mover, peers: Peers, moves: list[Move], own: np.ndarray, decisions: list[np.ndarray]
) -> list[Note]:
    """Whether the model treats rows moved to a group as it treats the group's real rows.

    If a part of the old gap is left, the model sees the group through something that did not move: a proxy that
    screening missed, or a column that cannot be moved. The estimate is then too kind by about that much.
    """
    classes = np.unique(own[peers.rows])
    worst, text = 0.0, ""
    for target, (move, decided) in enumerate(zip(moves, decisions, strict=True)):
        mixed = own.copy()
        mixed[move.rows] = decided
        for outcome in classes[1:] if len(classes) == 2 else classes:
            left, error = peers.gap(target, mixed == outcome)
            excess = abs(left) - _EVIDENCE * error
            if excess <= worst:
                continue
            cause = "something that did not move still shows the group"
            if left * peers.gap(target, own == outcome)[0] <= 0:
                # Moving too far can only overstate the bias, so it earns a warning at most.
                excess, cause = min(excess, _GAP_LEFT[1]), "they may move too far"
            if excess > worst:
                worst = excess
                text = (
                    f"The model treats rows moved to {move.group!r} of {move.attribute!r} unlike that group's real "
                    f"rows, by {abs(left) * 100:.0f} points of its rate, so {cause}."
                )
    return graded(mover, worst, text, _GAP_LEFT)
