"""`--threshold P%`: the score at which the top P% of some rows end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number
from fairbench.data.grouping import Grouping
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.records import Fields, Record

_TIED = "tied_at_cut"
_FEW_TIED = 0.01  # of those who are selected


@dataclass(frozen=True)
class TopShare:
    """The rows with a score of at least `lowest` are selected. The best of the others scores `refused`.

    Both are numbers; or where each stratum has a cut of its own, arrays [rows].
    """

    lowest: Any
    refused: Any
    fields: Fields  # for the record
    notes: list[Note]


def top_share(
    stated: str,
    merit: np.ndarray,
    weights: np.ndarray | None,
    strata: Grouping | None = None,
    counts: np.ndarray | None = None,
) -> TopShare:
    """The fewest rows of the highest `merit` [rows] that make up the share in `stated`, and all who tie with them.

    With `strata`, that share is taken of each.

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
    stratum, size = strata.codes if strata else 0, 1 if counts is None else counts
    rows = pd.DataFrame({"stratum": stratum, "rank": -merit, "sum": weights, "size": size})[counted]
    levels = rows.groupby(["stratum", "rank"]).sum().reset_index()  # the best first
    by_stratum = levels.groupby("stratum")
    levels["share"] = 100 * levels["sum"] / by_stratum["sum"].transform("sum")
    levels["reached"] = by_stratum["share"].cumsum()
    levels["next"] = by_stratum["rank"].shift(-1).fillna(levels["rank"] + 1e-6)
    wanted = percent * (1 - 1e-9)  # a sum of shares may fall short by rounding
    cuts = levels[levels.reached >= wanted].drop_duplicates("stratum").set_index("stratum")
    # A tie matters only if the share could be filled without one of its rows.
    tied = int(cuts["size"][cuts.reached - cuts.share / cuts["size"] >= wanted].sum())
    text, fields = f"{tied:,} rows tie at the cut for the top {percent:g}%", {"top": percent, "tied": tied}
    remedy = "audit the decisions as they were made with --predictions."
    if strata:
        # No one share leaves out every stratum's ties, so there is no other reading to audit.
        concern = Concern.DOUBT if tied > _FEW_TIED * rows["size"].sum() * percent / 100 else Concern.NONE
        note = Note(_TIED, f"{text} of their stratum, and all are selected. To settle it, {remedy}", concern=concern)
        lowest, refused = -cuts[["rank", "next"]].reindex(strata.codes).to_numpy().T
        return TopShare(lowest, refused, fields | {"within": strata.attribute}, [note] if tied else [])
    cut, above = cuts.iloc[0], float(levels.reached[levels.reached < wanted].to_numpy().max(initial=0))
    text += (
        f". All of them are selected, which makes {cut.reached:.4g}%; without them it is {above:.4g}%. To settle it, "
        f"give --threshold a score, or {remedy}"
    )
    if above:
        note = Note(_TIED, text, alternative={"threshold": f"{prefix}{equals}{above}%"})
    else:  # without them nobody is selected, so the tie-break alone decides
        note = Note(_TIED, text, concern=Concern.DOUBT)
    return TopShare(-float(cut["rank"]), -float(cut["next"]), fields, [note] if tied else [])


def ties_in(record: Record) -> list[Note]:
    return [note for note in record.notes if note.code == _TIED]


def is_share(stated: object) -> bool:
    return str(stated).rstrip().endswith("%")
