"""`--threshold P%`: the score at which the top P% of some rows end."""

from dataclasses import dataclass

import numpy as np

from fairbench.data.columns import as_number
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.records import Record

_TIED = "tied_at_cut"


@dataclass(frozen=True)
class TopShare:
    """The rows with a score of at least `lowest` are selected. The best of the others scores `refused`."""

    lowest: float
    refused: float
    fields: dict[str, float]  # for the record
    notes: list[Note]


def top_share(stated: str, merit: np.ndarray, weights: np.ndarray | None) -> TopShare:
    """The fewest rows of the highest `merit` [rows] that make up the share in `stated`, and all who tie with them.

    >>> top_share("50%", np.array([1, 2, 3, 4]), None).lowest
    3.0
    """
    prefix, equals, number = stated.rpartition("=")
    percent = as_number(number.rstrip(" %"))
    if percent is None or not 0 < percent < 100:
        raise InputError(f"--threshold takes a share above 0% and below 100%, such as 10%; not {stated!r}.")
    weights = np.ones(len(merit)) if weights is None else weights
    counted = np.isfinite(merit) & (weights > 0)
    if not counted.any():
        raise InputError(f"--threshold {stated}: no row has both a score and a weight above 0.")
    levels, places, rows = np.unique(-merit[counted], return_inverse=True, return_counts=True)  # the best first
    shares = np.bincount(places, weights[counted]) * 100 / weights[counted].sum()
    wanted = percent * (1 - 1e-9)  # a sum of shares may fall short by rounding
    last = np.searchsorted(shares.cumsum(), wanted)
    above, reached = shares[:last].sum(), shares[: last + 1].sum()
    # A tie matters only if the share could be filled without one of its rows.
    tied = int(rows[last]) if reached - shares[last] / rows[last] >= wanted else 0
    text = (
        f"{tied:,} rows tie at the cut for the top {percent:g}%. All of them are selected, which makes {reached:.4g}%; "
        f"without them it is {above:.4g}%. To settle it, give --threshold a score, or audit the decisions as they "
        "were made with --predictions."
    )
    if above:
        note = Note(_TIED, text, alternative={"threshold": f"{prefix}{equals}{above}%"})
    else:  # without them nobody is selected, so the tie-break alone decides
        note = Note(_TIED, text, concern=Concern.DOUBT)
    scores = -np.append(levels, levels[-1] + 1e-6)
    return TopShare(
        float(scores[last]), float(scores[last + 1]), {"top": percent, "tied": tied}, [note] if tied else []
    )


def ties_in(record: Record) -> list[Note]:
    return [note for note in record.notes if note.code == _TIED]


def is_share(stated: object) -> bool:
    return str(stated).rstrip().endswith("%")
