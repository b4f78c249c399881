"""The gaps between one audit's groups, in plain words: who, how many, how sure, and through which proxies.

A record's `groups` hold a *table* for each attribute and intersection. Each *group* of a table has its selection rate
and its *ratio*, which is that rate over the table's highest.
"""

import math
from collections.abc import Iterator
from operator import itemgetter

from fairbench.notes import Concern, Note
from fairbench.reporting.wording import finding, outward_span, percent, worst_first
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.names import counted, either, listed
from fairbench.results.records import Fields
from fairbench.results.statistics import ALPHA, TIE

RATIO = "impact_ratio"  # its key in a group
REQUIREMENTS = {"ratio_gap": f"{RATIO} >= 0.8", "opportunity_gap": "eod <= 0.05"}  # what would repair each finding
_WIDE_GAP = 0.05  # in true positive rate; a narrower one is left to the tables
_REAL = "gap is too large to be chance"
_RULE = "below the four-fifths rule of thumb (0.8)"
_UNCOUNTED = {"undecided": "rows with no decision", "unknown": "rows of unknown group", "binned": "narrower ranges"}


def group_name(group: Fields) -> str:
    return ", ".join(map(str, group["values"]))


def attribute_name(table: Fields) -> str:
    return " × ".join(map(str, table["attributes"]))


def is_single(table: Fields) -> bool:
    """Whether it is of one attribute, and no intersection."""
    return len(table["attributes"]) == 1


def counts(group: Fields) -> bool:
    """Whether the group may set a headline."""
    return group.get("counted", not group.get("small"))


def is_below(ratio: float | None) -> bool:
    return ratio is not None and ratio < FOUR_FIFTHS - TIE


def interval_of(holder: Fields, figure: str = RATIO) -> list[float]:
    """The 95% interval of a group's or a table's `figure`; empty if it has none."""
    return holder.get("intervals", {}).get(figure) or []


def shown_ratio(group: Fields) -> str:
    """Two decimals could round a failing ratio up to the rule."""
    ratio = group[RATIO]
    return f"{math.floor(ratio * 1000) / 1000:.3f}" if is_below(ratio) and ratio >= 0.795 else f"{ratio:.2f}"


def is_significant(group: Fields) -> bool:
    """Whether the rows show that the group is selected less. An interval allows for its being the worst of many."""
    if ends := interval_of(group):
        return ends[1] < 1
    return group.get("p_value") is not None and group["p_value"] <= ALPHA


def _concern(group: Fields) -> Concern:
    if is_below(group[RATIO]):
        return Concern.HARM if is_significant(group) and counts(group) else Concern.DOUBT
    ends = interval_of(group)
    return Concern.DOUBT if ends and ends[0] < FOUR_FIFTHS else Concern.NONE


def _rank(group: Fields) -> tuple[int, float]:
    """Lower is worse. Among clear gaps, the one that is surest to be wide beats a wider one in a few rows."""
    concern, ends = _concern(group), interval_of(group)
    return -concern, ends[1] if ends and concern == Concern.HARM else group[RATIO]


def _rated(table: Fields, kind: str = "groups") -> list[Fields]:
    """Each group that has a ratio, the lowest first."""
    return sorted((group for group in table.get(kind, ()) if group.get(RATIO) is not None), key=itemgetter(RATIO))


def _top(table: Fields) -> Fields:
    return max(table["groups"], key=lambda group: (group.get(RATIO) == 1, group.get("counted", True), group["rows"]))


def _worst(table: Fields) -> Fields:
    """A gap that the rows can support comes before the most extreme handful of people."""
    rated, top = _rated(table), _top(table)
    return min([group for group in rated if counts(group) and group is not top] or rated, key=_rank)


def _failing(table: Fields) -> list[Fields]:
    return [group for group in _rated(table) if is_below(group[RATIO]) and counts(group)]


def ratio_plots(tables: list[Fields]) -> Iterator[tuple[str, list[Fields], str]]:
    """For each attribute, and an intersection that shows what they hide: its name, its groups, and who is absent.

    The groups that count come first. Those under a stated minimum have no ratio, and must not vanish without a word.
    """
    harm_shown = False
    for table in tables:
        plotted = sorted(_rated(table), key=lambda group: not counts(group))
        harm = Concern.HARM in map(_concern, plotted)
        if plotted and (is_single(table) or (harm and not harm_shown)):
            harm_shown |= harm
            unknown = [group | {"counted": False, "unknown": True} for group in _rated(table, "unknown_groups")]
            absent = [group for group in table["groups"] if group.get(RATIO) is None and group.get("rate") is not None]
            absent.sort(key=itemgetter("rate"))
            names = [f"{group_name(group)} ({percent(group['rate'])} of {group['rows']:,})" for group in absent]
            yield attribute_name(table), plotted + unknown, listed(names, 6)


def gap_findings(audit: Fields) -> list[Note]:
    """What the selection rates and the true positive rates of a record or a diagnosis show, the worst first."""
    tables = audit.get("groups", [])
    single = list(filter(is_single, tables))
    # Where no outcome is named as the good one, how many there are to choose from.
    choices = len(single[0].get("spd_by_class", ())) if single and audit["favorable"] is None else 0
    if choices > 2:
        text = "The four-fifths rule needs to know which outcome is the good one. Name it with --favorable."
        return [finding("no_favorable", text, Concern.DOUBT)]
    ranked = sorted((table for table in tables if _rated(table)), key=lambda table: _rank(_worst(table)))
    alone = list(filter(is_single, ranked))
    found = [_selection(table, table is alone[0]) for table in alone if _concern(_worst(table)) or table is alone[0]]
    # Among many intersections some look bad by chance, so one is named only when the rows are clear about it.
    lowest = min((_worst(table)[RATIO] for table in alone), default=math.inf)
    for table in ranked:
        if not is_single(table) and _concern(_worst(table)) == Concern.HARM and _worst(table)[RATIO] < lowest:
            found = [each for each in found if each.concern]  # "every group" would be untrue
            found.append(_selection(table, in_full=all(each.concern < Concern.HARM for each in found)))
            break
    for table in single:
        found += [*_left_out(table), *_opportunity(table)]
    if unrated := [attribute_name(table) for table in single if not _rated(table)]:
        text = f"Selection rates could not be compared by {either(unrated)}."
        found.append(finding("unrated", text, Concern.DOUBT, "That takes two groups, and someone who is selected."))
    if choices:
        text = f"“{single[0]['class']}” is taken for the good outcome. If it is not, set --favorable."
        found.append(finding("assumed_favorable", text, Concern.DOUBT))
    return worst_first(found)


def _rates(low: Fields, high: Fields, figure: str) -> str:
    return (
        f"“{group_name(low)}” is selected at a rate of {percent(low[figure])}, "
        f"against {percent(high[figure])} for “{group_name(high)}”"
    )


def _selection(table: Fields, in_full: bool) -> Note:
    group, top, name = _worst(table), _top(table), attribute_name(table)
    concern, ends = _concern(group), interval_of(group)
    rates = _rates(group, top, "rate") + (f" (only {counted(top['rows'], 'row')})" if top.get("small") else "")
    ratio = f"a ratio of {shown_ratio(group)}" + (f" (95% interval {outward_span(ends, ' to ')})" if ends else "")
    if not concern:
        text = "Every group that was compared is selected at four fifths or more of the highest group's rate."
        real = f" That meets the rule of thumb, but the {_REAL}." if is_significant(group) else ""
        return finding("no_gap", text, concern, f"The widest gap is by {name}: {rates}, {ratio}.{real}")
    if not is_below(group[RATIO]):
        text = f"By {name}, there are too few rows to rule out that “{group_name(group)}” is selected much less."
        return finding("unsure_gap", text, concern, f"{rates}, {ratio}. The usual limit is 0.8.")
    text, detail = f"By {name}, {rates}.", f"That is {ratio}, {_RULE}."
    if concern < Concern.HARM:
        return finding("unsure_gap", text, concern, f"{detail} There are too few rows to rule out chance.")
    if in_full:
        shortfall, rows = round(group["rows"] * (top["rate"] - group["rate"])), counted(group["rows"], "row")
        close = ", though the true ratio may reach 0.8" if ends and ends[1] >= FOUR_FIFTHS else ""
        detail += f" At the higher rate, about {shortfall:,} more of its {rows} would be selected. The {_REAL}{close}."
    lowest, *others = _failing(table)
    if others:
        named = "" if lowest is group else f", and the lowest is “{group_name(lowest)}” at {shown_ratio(lowest)}"
        detail += f" In all, {len(others) + 1} groups are below the rule{named}."
    return finding("ratio_gap" if is_single(table) else "hidden_gap", text, concern, detail)


def _left_out(table: Fields) -> Iterator[Note]:
    """People whom the ratio skips, where counting them would take it below the rule."""
    rated = _rated(table)
    doubts = {each["kind"]: each for each in table.get("doubts", ()) if is_below(each["figures"].get(RATIO))}
    lowest = min((each[RATIO] for each in (*rated, *(doubt["figures"] for doubt in doubts.values()))), default=None)
    if not rated or _failing(table) or not is_below(lowest):
        return
    ratio = f"By {attribute_name(table)}, the ratio of selection rates"
    if "outcome" in doubts:
        reason = doubts["outcome"]["reason"]
        yield finding("other_outcome", f"{ratio} may really be {lowest:.2f}.", Concern.DOUBT, reason)
        return
    who = next((text for kind, text in _UNCOUNTED.items() if kind in doubts), "small groups")
    text = f"{ratio} falls to {lowest:.2f} once {who} are counted."
    if doubts.keys() - {"small"}:
        yield finding("hidden_gap", text, Concern.HARM, f"That is {_RULE}, and the {_REAL}.")
    else:
        detail = f"That is {_RULE}, but they have too few rows to rule out chance."
        yield finding("unsure_gap", text, Concern.DOUBT, detail)


def _opportunity(table: Fields) -> Iterator[Note]:
    """Equal selection rates can hide a model that overlooks one group's deserving members."""
    rated = [group for group in table["groups"] if interval_of(group, "tpr")]
    if min(interval_of(table, "eod"), default=0) < _WIDE_GAP or len(rated) < 2:
        return
    # The pair whose intervals lie furthest apart, so that no handful of rows is named.
    low = min(rated, key=lambda group: interval_of(group, "tpr")[1])
    high = max(rated, key=lambda group: interval_of(group, "tpr")[0])
    if high["tpr"] - low["tpr"] >= _WIDE_GAP:  # else the wide gap is in another class than the table describes
        among = f"By {attribute_name(table)}, among rows whose true outcome is “{table['class']}”"
        yield finding("opportunity_gap", f"{among}, {_rates(low, high, 'tpr')}.", Concern.HARM, f"The {_REAL}.")
