"""How an analysis puts its results in a record, so that gates and reports need no code of their own for them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbench.notes import Concern, Note
from fairbench.results.metrics import FOUR_FIFTHS, Metric
from fairbench.results.records import Fields, Record
from fairbench.results.statistics import TIE

ESTIMATORS = "weighted", "regressed"  # of groups that are known only as chances
RATIO_PLOT: Fields = {"guide": FOUR_FIFTHS, "label": "Impact ratio", "most": 2}


def add_figure(holder: Fields, metric: Metric, value: Any, interval: Sequence[float], significant: float) -> None:
    """Give a group table, or one group's entry in it, a figure that gates can judge.

    `significant` is the figure among only the gaps that are beyond chance, and `metric.parity` if none is.
    """
    holder[metric.name] = float(value)
    holder.setdefault("intervals", {})[metric.name] = list(map(float, interval))
    holder.setdefault("significant", {})[metric.name] = float(significant)


def add_worst(holder: Fields, metric: Metric, parts: Sequence[Fields]) -> None:
    """Give a table the worst of its groups' figures; or a record's fields that of its attributes' tables."""
    name = metric.name
    value = holder.get("metrics", holder)[name] = metric.worst([part.get(name) for part in parts])
    if value is not None and all(name in part.get("intervals", ()) for part in parts):  # an old one has none
        ends = zip(*(part["intervals"][name] for part in parts), strict=True)
        holder["intervals"][name] = list(map(metric.worst, ends))
        holder.setdefault("significant", {})[name] = metric.worst([part["significant"][name] for part in parts])


def add_headline(fields: Fields, metric: Metric, tables: Sequence[Fields]) -> None:
    """Give a record the worst figure of its attributes' `tables`, and the bounds that their estimators leave it."""
    name = metric.name
    add_worst(fields, metric, tables)
    if fields["metrics"][name] is not None:
        ends = zip(*(table.get("bounds", {}).get(name, [table[name]] * 2) for table in tables), strict=True)
        fields.setdefault("audit", {}).setdefault("bounds", {})[name] = list(map(metric.worst, ends))


def add_pairs(table: Fields, metric: Metric, value: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Give each group of a table its worst figure against any other, and the table the worst of those.

    The arrays are [estimators, groups, other groups], and NaN for a pair that has no figure. Of two `ESTIMATORS`, the
    harsher gives the figure. Its interval spans both, and a gap is significant only as far as both find it so.
    """
    worst, kindest = (np.fmin, max) if metric.is_ratio else (np.fmax, min)
    sure = np.where(high < 1 if metric.is_ratio else low > 0, value, metric.parity)
    own = worst.reduce([value, low, high, sure], axis=3, initial=metric.parity)  # [4, estimators, groups]
    own[:, np.isnan(value).all(axis=2)] = np.nan
    for holder, found in zip([table, *table["groups"]], [worst.reduce(own.T), *own.T], strict=True):
        if not np.isnan(found).any():
            values, lows, highs, significant = found.T.tolist()
            add_figure(holder, metric, metric.worst(values), [min(lows), max(highs)], kindest(significant))
            if len(values) > 1:
                holder.setdefault("bounds", {})[metric.name] = sorted(values)
                each = dict(zip(ESTIMATORS, found[:, :3].tolist(), strict=True))
                holder.setdefault("estimators", {})[metric.name] = each


def gravest_pair(value: np.ndarray, high: np.ndarray) -> list[int]:
    """Of ratios as `add_pairs` takes them, the lowest whose gap every estimator is sure of; or else the lowest."""
    sure = ((value < FOUR_FIFTHS) & (high < 1)).all(axis=0)
    ranks = np.nan_to_num(value.min(axis=0) - sure, nan=np.inf)
    np.fill_diagonal(ranks, np.inf)
    return list(divmod(int(ranks.argmin()), len(ranks)))


def add_exhibit(
    fields: Fields,
    title: str,
    rows: list[Fields],
    finding: Note | None = None,
    notes: Sequence[str] = (),
    **plot: object,
) -> None:
    """Add a table of `rows` {column: cell} to the report, with a `finding` for its headline.

    A cell may be an estimate, as [value, low, high]. `plot` draws the estimates, or those in some `columns`, against
    a `guide`, on an axis with this `label` that ends by `most`. The rows go down the side, or `along` the bottom.

    >>> rows = [{"Job": "cook", "Ratio": [0.7, 0.6, 0.8]}]
    >>> add_exhibit({}, "By job", rows, columns=["Ratio"], guide=0.8, label="Impact ratio")
    """
    table: Fields = {"title": title, "rows": rows, "notes": list(filter(None, notes)), "plot": plot}
    if finding:
        table["finding"] = [finding.code, str(finding), int(finding.concern), finding.detail]
    fields.setdefault("tables", []).append(table)


def findings_in(record: Record) -> list[Note]:
    stored = [table["finding"] for table in record.tables if "finding" in table]
    return [Note(code, text, concern=Concern(concern), detail=detail) for code, text, concern, detail in stored]


def is_below(ratio: float | None) -> bool:
    return ratio is not None and ratio < FOUR_FIFTHS - TIE


def decimals(value: float, usual: int = 4) -> str:
    """A gate's figure. An amount in the hundreds or more has no decimals."""
    return f"{value:,.{0 if abs(value) >= 100 else usual}f}"


def shown_ratio(ratio: float) -> str:
    """Two decimals could round a failing ratio up to the rule."""
    return f"{math.floor(ratio * 1000) / 1000:.3f}" if is_below(ratio) and ratio >= 0.795 else f"{ratio:.2f}"


def ratio_finding(code: str, among: str, pair: Sequence[str], ratio: float, low: float, high: float) -> Note:
    """A sentence on a `pair` of groups `among` some people. `high` allows for all that were compared."""
    concern = Concern.HARM if is_below(ratio) and high < 1 else Concern.DOUBT if low < FOUR_FIFTHS else Concern.NONE
    verdicts = (
        "That is the widest gap, and meets the four-fifths rule of thumb.",
        "There are too few rows to show whether that meets the four-fifths rule of thumb.",
        "That is below the four-fifths rule of thumb (0.8), and too large a gap to be chance.",
    )
    text = f"{among}, “{pair[0]}” is selected at {shown_ratio(ratio)} of the rate of “{pair[1]}”."
    return Note(code, text, concern=concern, detail=verdicts[concern])
