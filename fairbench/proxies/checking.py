"""The checks that learned counterparts must pass before a figure rests on them."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from fairbench.data.counterparts import changed
from fairbench.data.randomness import stream
from fairbench.proxies.mover import Move, Mover
from fairbench.proxies.telling import Told, auc, group_aucs, tell_apart

MOST_CHECKED = 12_000
# Each pair is the level at which to warn, and that at which the figure is withheld.
_EASIER_TO_TELL = 0.05, 0.15  # AUC, beyond what the fixed columns give
_WITHOUT_PEERS = 0.1, 0.5  # a share of moves
_GAP_LEFT = 0.01, 0.03  # in the rate of a decision
_RARE = 0.02  # of a group's usual share: with these fixed columns, it has next to nobody
_TELLING = 0.65
_EVIDENCE = 3.0


@dataclass
class CheckResults:
    """What checks found. With any of `failures`, the attribute's figures are undefined."""

    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    def grade(self, value: float, limits: tuple[float, float], text: str) -> None:
        if value > limits[0]:
            (self.failures if value > limits[1] else self.warnings).append(text)

    def copy(self) -> "CheckResults":
        return CheckResults(list(self.warnings), list(self.failures), dict(self.figures))


def check_overlap(findings: CheckResults, mover: Mover, groups: np.ndarray, expected: Told) -> None:
    """Whether people have peers in the other groups: people alike in the fixed columns, which gave `expected`."""
    name, count = mover.attribute.name, len(mover.usable)
    rare = expected.chances < _RARE * np.bincount(groups) / len(groups)
    share = float((rare & (groups[:, None] != np.arange(count))).sum() / (len(groups) * (count - 1)))
    telling = float(group_aucs(expected, groups).max())
    findings.figures |= {"without_peers": share, "fixed_auc": telling}
    names = mover.counterparts.schema.names
    strongest = names[max(expected.gains, key=expected.gains.__getitem__)] if expected.gains else None
    findings.grade(
        share,
        _WITHOUT_PEERS,
        f"The groups of {name!r} overlap too little: in {share:.0%} of moves, the other group has next to nobody "
        f"with the same fixed columns. Let {strongest!r} move, with --proxies.",
    )
    if telling > _TELLING and share <= _WITHOUT_PEERS[0]:
        findings.warnings.append(
            f"The columns held fixed, {strongest!r} most of all, still tell the groups of {name!r} apart "
            f"(AUC {telling:.2f}). Bias through them is not counted."
        )


def check_likeness(findings: CheckResults, mover: Mover, coded: np.ndarray, groups: np.ndarray, expected: Told) -> None:
    """Whether a classifier can tell rows moved to a group from its real rows, other than by the fixed columns.

    `coded` is in a random order. Links are the user's word, so they are left out of the test.
    """
    schema, sizes = mover.counterparts.schema, np.bincount(groups)
    # The first rows of each group, so that a small group is checked with all that it has.
    seen = (groups[:, None] == np.arange(len(sizes))).cumsum(axis=0)[np.arange(len(groups)), groups]
    taken = np.minimum(sizes, MOST_CHECKED // len(sizes))
    rows = np.flatnonzero(seen <= taken[groups])
    rows = stream(0, "likeness").permutation(rows)
    chances = expected.chances[rows] * taken / sizes
    chances /= chances.sum(axis=1, keepdims=True)
    coded, groups = coded[rows], groups[rows]

    unlinked = replace(mover, counterparts=replace(mover.counterparts, schema=replace(schema, links=())))
    draws = stream(0, "checked moves").random((len(rows), len(mover.steps) + 1, 2))
    worst, text = 0.0, ""
    for target, move in enumerate(unlinked.moves(coded, draws)):
        mixed, real = coded.copy(), groups == target
        mixed[move.rows] = changed(coded[move.rows], move.changes)
        start = np.stack([1 - chances[:, target], chances[:, target]], axis=1)
        told = tell_apart(mover.levels, mixed, real.astype(np.int64), start)
        before, after = max(0.5, auc(start[:, 1], real)), auc(told.chances[:, 1], real)
        findings.figures["easier_to_tell"] = max(findings.figures.get("easier_to_tell", 0.0), after - before)
        chance = np.sqrt((1 / real.sum() + 1 / (~real).sum()) / 12)
        if (excess := after - before - 2 * chance) > worst:
            column = schema.names[max(told.gains, key=told.gains.__getitem__)]
            worst, text = (
                excess,
                (
                    f"Rows moved to {move.group!r} of {move.attribute!r} are still easy to tell from its real rows "
                    f"(AUC {after:.2f}, where the fixed columns alone give {before:.2f}), by {column!r} most of all."
                ),
            )
    findings.grade(worst, _EASIER_TO_TELL, text)


@dataclass(frozen=True)
class Peers:
    """The audited rows of one attribute's groups, set up to compare groups among people alike in the fixed columns."""

    rows: np.ndarray
    groups: np.ndarray
    expected: np.ndarray  # [rows, groups]
    design: sparse.csr_array

    @classmethod
    def of(cls, mover: Mover, coded: np.ndarray, order: np.ndarray) -> "Peers":
        """`order` is a random one."""
        groups = mover.groups(coded)
        rows = order[groups[order] >= 0][: 4 * MOST_CHECKED]
        neutral, groups, fixed = mover.neutral(coded[rows]), groups[rows], mover.fixed_levels
        shares = (np.bincount(groups, minlength=len(mover.usable)) + 0.5) / (len(rows) + len(mover.usable) / 2)
        expected = tell_apart(fixed, neutral, groups, np.tile(shares, (len(rows), 1))).chances
        blocks = [sparse.eye_array(each.count, format="csr")[each(neutral[:, at])] for at, each in fixed.items()]
        return cls(rows, groups, expected, sparse.hstack([sparse.csr_array(np.ones((len(rows), 1))), *blocks]).tocsr())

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
    findings: CheckResults, peers: Peers, moves: list[Move], own: np.ndarray, decisions: list[np.ndarray]
) -> None:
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
            left, error = peers.gap(target, (mixed == outcome).astype(np.float64))
            if (excess := abs(left) - _EVIDENCE * error) <= worst:
                continue
            # Moving too far can only overstate the bias, so it earns a warning at most.
            too_kind = left * peers.gap(target, (own == outcome).astype(np.float64))[0] > 0
            if (excess := excess if too_kind else min(excess, _GAP_LEFT[1])) > worst:
                cause = "something that did not move still shows the group" if too_kind else "they may move too far"
                worst, text = (
                    excess,
                    (
                        f"The model treats rows moved to {move.group!r} of {move.attribute!r} unlike that group's real "
                        f"rows, by {abs(left) * 100:.0f} points of its rate, so {cause}."
                    ),
                )
    findings.grade(worst, _GAP_LEFT, text)
