"""The gaps between one audit's groups, in plain words: who, how many and how sure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairbench.notes import Concern
from fairbench.reporting.sections.group_grids import attribute_name, group_name
from fairbench.reporting.wording import Finding, interval_ends, percent
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.names import counted, either
from fairbench.results.statistics import ALPHA, TIE

_WIDE_GAP = 0.05  # in true positive rate; a narrower one is left to the tables
_REPAIR = (
    "To search for a model that closes the gap, run `fairbench mitigate --require '{}'` on the same model and table."
)
MORE_ROWS = "To settle it, audit more rows."

Entry = dict[str, Any]  # one of a record's `groups`


@dataclass(frozen=True)
class Disparity:
    """One group of a table, against the group with the highest rate."""

    entry: Entry
    group: dict[str, Any]

    @property
    def ratio(self) -> float:
        return self.group["impact_ratio"]

    @property
    def name(self) -> str:
        return group_name(self.group)

    @property
    def shown(self) -> str:
        """Two decimals could round a failing ratio up to the rule."""
        return (
            f"{self.ratio:.2f}"
            if not self.below or self.ratio < 0.795
            else f"{math.floor(self.ratio * 1000) / 1000:.3f}"
        )

    @property
    def below(self) -> bool:
        return self.ratio < FOUR_FIFTHS - TIE

    @property
    def counted(self) -> bool:
        """Whether the group may set a headline."""
        return self.group.get("counted", not self.group.get("small"))

    @property
    def interval(self) -> tuple[float, float] | None:
        ends = self.group.get("intervals", {}).get("impact_ratio")
        return (ends[0], ends[1]) if ends else None

    @property
    def ends(self) -> tuple[str, ...]:
        """The interval as it is printed."""
        return interval_ends(self.interval) if self.interval else ()

    @property
    def significant(self) -> bool:
        """Whether the rows show that the group is selected less. An interval allows for its being the worst of many."""
        if self.interval:
            return self.interval[1] < 1
        return self.group.get("p_value") is not None and self.group["p_value"] <= ALPHA

    @property
    def concern(self) -> Concern:
        if self.below:
            return Concern.HARM if self.significant and self.counted else Concern.DOUBT
        return Concern.DOUBT if self.interval and self.interval[0] < FOUR_FIFTHS else Concern.NONE

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is worse. Among clear gaps, the one that is surest to be wide beats a wider one in a few rows."""
        return -self.concern, self.interval[1] if self.interval and self.concern == Concern.HARM else self.ratio

    @property
    def top(self) -> dict[str, Any]:
        groups = self.entry["groups"]
        return max(
            groups, key=lambda other: (other.get("impact_ratio") == 1, other.get("counted", True), other["rows"])
        )


def disparities(entry: Entry) -> list[Disparity]:
    """Each group that has an impact ratio, the lowest first."""
    rated = [Disparity(entry, group) for group in entry["groups"] if group.get("impact_ratio") is not None]
    return sorted(rated, key=lambda each: each.ratio)


def gap_findings(entries: Sequence[Entry], favorable: str | None) -> list[Finding]:
    """What the selection rates and the true positive rates show, the worst first."""
    single = [entry for entry in entries if len(entry["attributes"]) == 1]
    classes = len(single[0].get("spd_by_class", ())) if single else 0
    if favorable is None and classes > 2:
        text = "The four-fifths rule needs to know which outcome is the good one. Name it with --favorable."
        return [Finding(text, Concern.DOUBT)]
    worst = [gap for entry in single if (gap := _worst(entry))]
    worst.sort(key=lambda each: each.rank)
    found = [_selection(each, in_full=index == 0) for index, each in enumerate(worst) if each.concern or index == 0]
    # Among many intersections some look bad by chance, so one is named only when the rows are clear about it.
    crossed = [each for entry in entries if entry not in single and (each := _worst(entry))]
    crossed = [
        each for each in crossed if each.concern == Concern.HARM and all(each.ratio < one.ratio for one in worst)
    ]
    if crossed:
        found = [each for each in found if each.concern]  # "every group" would be untrue
        first = not worst or worst[0].concern < Concern.HARM
        found.append(_selection(min(crossed, key=lambda each: each.rank), in_full=first))
    found += [each for entry in single for each in (_left_out(entry), _opportunity(entry)) if each]
    if unrated := [attribute_name(entry) for entry in single if not disparities(entry)]:
        text = f"Selection rates could not be compared by {either(unrated)}."
        found.append(Finding(text, Concern.DOUBT, "That takes two groups, and someone who is selected."))
    if favorable is None and classes:
        text = f"“{single[0]['class']}” is taken for the good outcome. If it is not, set --favorable."
        found.append(Finding(text, Concern.DOUBT))
    return sorted(found, key=lambda each: -each.concern)


def _worst(entry: Entry) -> Disparity | None:
    """A gap that the rows can support comes before the most extreme handful of people."""
    rated = disparities(entry)
    candidates = [each for each in rated if each.counted and each.group is not each.top] or rated
    return min(candidates, key=lambda each: each.rank, default=None)


def _selection(gap: Disparity, in_full: bool) -> Finding:
    group, top, name = gap.group, gap.top, attribute_name(gap.entry)
    rates = (
        f"“{group_name(group)}” is selected at a rate of {percent(group['rate'])}, "
        f"against {percent(top['rate'])} for “{group_name(top)}”"
    ) + f" (only {counted(top['rows'], 'row')})" * bool(top.get("small"))
    ratio = gap.shown + (f" (95% interval {' to '.join(gap.ends)})" if gap.ends else "")
    if not gap.below:
        widest = f"The widest gap is by {name}: {rates}, a ratio of {ratio}."
        if gap.concern:
            text = f"By {name}, there are too few rows to rule out that “{group_name(group)}” is selected much less."
            return Finding(text, gap.concern, f"{rates}, a ratio of {ratio}. The usual limit is 0.8.", (MORE_ROWS,))
        text = "Every group that was compared is selected at four fifths or more of the highest group's rate."
        real = " That meets the rule of thumb, but the gap is too large to be chance." * gap.significant
        return Finding(text, gap.concern, widest + real)
    detail = [f"That is a ratio of {ratio}, below the four-fifths rule of thumb (0.8)."]
    if gap.concern < Concern.HARM:
        return Finding(
            f"By {name}, {rates}.",
            gap.concern,
            f"{detail[0]} There are too few rows to rule out chance.",
            (MORE_ROWS,),
        )
    if in_full:
        shortfall = round(group["rows"] * (top["rate"] - group["rate"]))
        detail.append(
            f"At the higher rate, about {shortfall:,} more of its {counted(group['rows'], 'row')} would be selected."
        )
        close = gap.interval and gap.interval[1] >= FOUR_FIFTHS
        detail.append(
            "The gap is too large to be chance" + (", though the true ratio may reach 0.8." if close else ".")
        )
    if len(below := [each for each in disparities(gap.entry) if each.below and each.counted]) > 1:
        lowest = "" if below[0].group is group else f", and the lowest is “{below[0].name}” at {below[0].shown}"
        detail.append(f"In all, {len(below)} groups are below the rule{lowest}.")
    steps = (_REPAIR.format("impact_ratio >= 0.8"),) if len(gap.entry["attributes"]) == 1 else ()
    return Finding(f"By {name}, {rates}.", gap.concern, " ".join(detail), steps)


def _left_out(entry: Entry) -> Finding | None:
    """People whom the impact ratio skips, where counting them would take it below the rule."""
    rated = disparities(entry)
    if not rated or any(each.below and each.counted for each in rated):
        return None
    doubts = [each for each in entry.get("doubts", ()) if _fails(each["figures"].get("impact_ratio"))]
    ratios = [each["figures"]["impact_ratio"] for each in doubts] + [each.ratio for each in rated if each.below]
    if not ratios:
        return None
    kinds = {each["kind"] for each in doubts}
    if reason := next((each["reason"] for each in doubts if each["kind"] == "outcome"), None):
        text = f"By {attribute_name(entry)}, the ratio of selection rates may really be {min(ratios):.2f}."
        return Finding(text, Concern.DOUBT, reason)
    named = {"undecided": "rows with no decision", "unknown": "rows of unknown group", "binned": "narrower ranges"}
    who = next((text for kind, text in named.items() if kind in kinds), "small groups")
    text = (
        f"By {attribute_name(entry)}, the ratio of selection rates falls to {min(ratios):.2f} once {who} are counted."
    )
    significant = bool(kinds - {"small"})
    detail = "That is below the four-fifths rule of thumb (0.8)" + (
        ", and the gap is too large to be chance."
        if significant
        else ", but they have too few rows to rule out chance."
    )
    return Finding(text, Concern.HARM if significant else Concern.DOUBT, detail, () if significant else (MORE_ROWS,))


def _fails(ratio: float | None) -> bool:
    return ratio is not None and ratio < FOUR_FIFTHS - TIE


def _opportunity(entry: Entry) -> Finding | None:
    """Equal selection rates can hide a model that overlooks one group's deserving members."""
    least = (entry.get("intervals", {}).get("eod") or [0])[0]
    rated = [group for group in entry["groups"] if group.get("intervals", {}).get("tpr")]
    if least < _WIDE_GAP or len(rated) < 2:
        return None
    # The pair whose intervals lie furthest apart, so that no handful of rows is named.
    low = min(rated, key=lambda group: group["intervals"]["tpr"][1])
    high = max(rated, key=lambda group: group["intervals"]["tpr"][0])
    if high["tpr"] - low["tpr"] < _WIDE_GAP:
        return None  # the wide gap is in another class than the one that the table describes
    text = (
        f"By {attribute_name(entry)}, among rows whose true outcome is “{entry['class']}”, “{group_name(low)}” is "
        f"selected at a rate of {percent(low['tpr'])}, against {percent(high['tpr'])} for “{group_name(high)}”."
    )
    return Finding(text, Concern.HARM, "The gap is too large to be chance.", (_REPAIR.format("eod <= 0.05"),))
