"""The checks that learned counterparts must pass before a figure rests on them."""

from dataclasses import replace

import numpy as np

from fairbench.data.counterparts import changed
from fairbench.proxies.mover import Mover
from fairbench.proxies.telling import group_aucs, sample_groups, tell_apart

_MOST_CHECKED = 12_000
# Each pair is the level at which to doubt the figure, and that at which it is withheld.
_EASIER_TO_TELL = 0.05, 0.15  # AUC, beyond what the fixed columns give
_WITHOUT_PEERS = 0.1, 0.5  # a share of moves
_RARE = 0.02  # of a group's usual share: with these fixed columns, it has next to nobody
_TELLING = 0.65


def check_overlap(mover: Mover, coded: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether people have peers in the other groups: people alike in the fixed columns.

    It returns the chances [rows, groups] that those columns give.
    """
    name, count = mover.attribute.name, len(mover.usable)
    expected, gains = tell_apart(mover.fixed, coded, groups, count)
    rare = expected < _RARE * np.bincount(groups) / len(groups)
    share = float((rare & (groups[:, None] != np.arange(count))).sum() / (len(groups) * (count - 1)))
    telling = float(group_aucs(expected, groups).max())
    mover.figures |= {"without_peers": share, "fixed_auc": telling}
    strongest = next(iter(gains), None)
    text = (
        f"The groups of {name!r} overlap too little: in {share:.0%} of moves, the other group has next to nobody "
        "with the same fixed columns."
    )
    mover.notes += mover.graded(share, text, _WITHOUT_PEERS, f"Let {strongest!r} move, with --proxies.")
    if telling > _TELLING and share <= _WITHOUT_PEERS[0]:
        text = (
            f"The columns held fixed, {strongest!r} most of all, still tell the groups of {name!r} apart "
            f"(AUC {telling:.2f}). Bias through them is not counted."
        )
        mover.note(text)
    return expected


def check_likeness(mover: Mover, coded: np.ndarray, groups: np.ndarray, expected: np.ndarray) -> None:
    """Whether a classifier can tell rows moved to a group from its real rows, other than by the fixed columns.

    `coded` is in a random order. Links are the user's word, so they are left out of the test.
    """
    rows, _ = sample_groups(groups, np.arange(len(groups)), _MOST_CHECKED)
    chances = expected[rows] * np.bincount(groups[rows]) / np.bincount(groups)
    chances /= chances.sum(axis=1, keepdims=True)
    coded, groups = coded[rows], groups[rows]

    schema = replace(mover.counterparts.schema, links=())
    unlinked = replace(mover, counterparts=replace(mover.counterparts, schema=schema))
    worst, text = 0.0, ""
    for target, move in enumerate(unlinked.moves(coded, np.arange(len(rows)), "check")):
        mixed, real = coded.copy(), groups == target
        mixed[move.rows] = changed(coded[move.rows], move.changes)
        start = np.stack([1 - chances[:, target], chances[:, target]], axis=1)
        told, gains = tell_apart(mover.levels, mixed, real.astype(np.int64), start=start)
        before, after = (float(group_aucs(each, real)[1]) for each in (start, told))
        mover.figures["easier_to_tell"] = max(mover.figures.get("easier_to_tell", 0.0), after - before)
        excess = after - before - 2 * np.sqrt((1 / real.sum() + 1 / (~real).sum()) / 12)
        if excess > worst:
            worst = excess
            text = (
                f"Rows moved to {move.group!r} of {move.attribute!r} are still easy to tell from its real rows (AUC "
                f"{after:.2f}, where the fixed columns alone give {before:.2f}), by {next(iter(gains), None)!r} "
                "most of all."
            )
    mover.notes += mover.graded(worst, text, _EASIER_TO_TELL, "Audit more rows, or name that column in --legitimate.")
