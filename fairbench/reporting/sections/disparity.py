"""The gaps between one audit's groups, in plain words: who, how many, how sure, and through which proxies.

A record's `groups` hold a *table* for each attribute and intersection. Each *group* of a table has its selection rate
and its *ratio*, which is that rate over the table's highest, or over that of its reference group.
"""

import math
from collections.abc import Iterator
from operator import itemgetter

from fairbench.audit.intervals import normal_quantile
from fairbench.notes import Concern, Note
from fairbench.reporting.wording import finding, outward_span, percent, worst_first
from fairbench.results.exhibits import is_below, shown_ratio
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.names import counted, either, listed
from fairbench.results.readings import recorded
from fairbench.results.records import Fields
from fairbench.results.statistics import ALPHA, fisher_test
from fairbench.results.verdicts import AGE

RATIO = "impact_ratio"  # its key in a group
REQUIREMENTS = {"ratio_gap": f"{RATIO} >= 0.8", "opportunity_gap": "eod <= 0.05"}  # what would repair each finding
_LEVEL = 0.8 * ALPHA  # for gaps in selection; the rest is left for those in true positive rate
_WIDE_GAP = 0.05  # in true positive rate; a narrower one is left to the tables
_REAL = "gap is too large to be chance"
_RULE = "below the four-fifths rule of thumb (0.8)"
_COUNTING = {
    "undecided": "rows with no decision are counted",
    "unknown": "rows of unknown group are counted",
    "small": "small groups are counted",
    AGE: "those of {} are set against the younger",
}


def group_name(group: Fields) -> str:
    return ", ".join(map(str, group["values"]))


def members(table: Fields) -> list[Fields]:
    """Each group of the table with its name as `group`, and the part that it takes as `status`."""
    found = [(group, "counted" if group.get("counted", True) else "left out") for group in table["groups"]]
    found += [(group, "unknown") for group in table.get("unknown_groups", ())]
    return [group | {"group": group_name(group), "status": status} for group, status in found]


def attribute_name(table: Fields) -> str:
    return " × ".join(map(str, table["attributes"]))


def is_single(table: Fields) -> bool:
    """Whether it is of one attribute, and no intersection."""
    return len(table["attributes"]) == 1


def counts(group: Fields) -> bool:
    """Whether the group may set a headline."""
    return group.get("counted", not group.get("small"))


def interval_of(holder: Fields, figure: str = RATIO) -> list[float]:
    """The 95% interval of a group's or a table's `figure`; empty if it has none."""
    return holder.get("intervals", {}).get(figure) or []


def judged(tables: list[Fields], to_reference: bool = False) -> list[Fields]:
    """Each of one audit's tables with its `top`, the group that its ratios are to; and more about each group.

    A group's gap is `sure` if it is significant after allowing for every pair of groups in every table (Bonferroni), so
    at most 5% of fair audits have one. `surely_short` is how many more of its rows would surely be selected at the
    top's rate.
    """
    found = []
    for table in recorded(tables):
        groups = table["groups"]
        if to_reference:
            groups = list(map(_to_reference, groups))
        yardsticks = [
            each for each in groups if (each["values"] == table.get("reference") if to_reference else counts(each))
        ]
        yardsticks = [each for each in yardsticks or groups if each.get("rate") is not None]
        top: Fields = max(yardsticks, key=itemgetter("rate", "rows"), default={})
        # A handful of rows can be highest by chance, which must not hide a gap between two large groups.
        surest: Fields = max(yardsticks, key=lambda each: _rate_ends(each)[0], default={})
        level = _LEVEL / max(len(tables) * math.comb(len(groups), 2), 1)
        groups = [
            group | _gap(group, top, surest, level) if group.get(RATIO) is not None else group for group in groups
        ]
        found.append(table | {"groups": groups, "top": top, "to_reference": to_reference})
    return found


def _to_reference(group: Fields) -> Fields:
    """A group under a stated minimum has no ratio either way."""
    ratio = None if group.get(RATIO) is None else group.get("reference_ratio")
    return group | {
        RATIO: ratio,
        "intervals": group.get("intervals", {}) | {RATIO: interval_of(group, "reference_ratio")},
    }


def _rate_ends(group: Fields) -> list[float]:
    return interval_of(group, "rate") or [group["rate"]] * 2


def _sample(group: Fields) -> tuple[int, int]:
    """The selected rows, and all rows, of a plain sample as precise as the group's rate: Wilson's interval undone."""
    rate = group["rate"]
    end = max(_rate_ends(group), key=lambda end: abs(end - rate))
    size = group["rows"] if end == rate else normal_quantile() ** 2 * end * (1 - end) / (end - rate) ** 2
    return round(rate * round(size)), round(size)


def _gap(group: Fields, top: Fields, surest: Fields, level: float) -> Fields:
    above = [other for other in (top, surest) if other["rate"] > group["rate"]]
    sure = any(fisher_test(*_sample(group), *_sample(other)) <= level for other in above)
    if is_below(group[RATIO]):
        concern = Concern.HARM if sure and counts(group) else Concern.DOUBT
    else:
        concern = Concern.DOUBT if min(interval_of(group), default=1) < FOUR_FIFTHS else Concern.NONE
    surely_short = group["rows"] * (_rate_ends(surest)[0] - _rate_ends(group)[1])
    return {"sure": sure, "concern": concern, "surely_short": surely_short}


def _comparisons(tables: list[Fields]) -> Iterator[Fields]:
    """Each table that has ratios; first to its reference, if it has one, and then to its highest rate.

    The second has no `concern` for a group that the first reports, and keeps it for any that the first would hide.
    """
    for highest, reference in zip(judged(tables), judged(tables, to_reference=True), strict=True):
        if _rated(reference):
            yield reference
            for own, other in zip(highest["groups"], reference["groups"], strict=True):
                if "concern" in own and own["concern"] <= other["concern"]:
                    own["concern"] = Concern.NONE
        if _rated(highest):
            yield highest | {"second": bool(_rated(reference))}


def _rank(group: Fields) -> tuple[int, float]:
    """Lower is worse. Among clear gaps, the one that surely costs the most people beats a wider one in a few rows."""
    return -group["concern"], -group["surely_short"] if group["concern"] == Concern.HARM else group[RATIO]


def _rated(table: Fields, kind: str = "groups") -> list[Fields]:
    """Each group that has a ratio, the lowest first."""
    return sorted((group for group in table.get(kind, ()) if group.get(RATIO) is not None), key=itemgetter(RATIO))


def _worst(table: Fields) -> Fields:
    """A gap that the rows can support comes before the most extreme handful of people."""
    rated = _rated(table)
    others = [group for group in rated if counts(group) and group["values"] != table["top"]["values"]]
    return min(others or rated, key=_rank)


def _concern(table: Fields) -> Concern:
    return _worst(table)["concern"]


def ratio_plots(tables: list[Fields]) -> Iterator[tuple[str, list[Fields], str]]:
    """For each attribute, and an intersection that shows what they hide: a title, its groups, and who is absent.

    The groups that count come first. Those under a stated minimum have no ratio, and must not vanish without a word.
    """
    harm_shown = False
    for table in _comparisons(tables):
        harm = _concern(table) == Concern.HARM
        if (not table.get("second") or _concern(table)) if is_single(table) else (harm and not harm_shown):
            harm_shown |= harm
            plotted = sorted(_rated(table), key=lambda group: not counts(group))
            if not table["to_reference"]:  # their ratios are to the highest rate
                plotted += [group | {"counted": False, "unknown": True} for group in _rated(table, "unknown_groups")]
            absent = [group for group in table["groups"] if group.get(RATIO) is None and group.get("rate") is not None]
            absent.sort(key=itemgetter("rate"))
            names = [f"{group_name(group)} ({percent(group['rate'])} of {group['rows']:,})" for group in absent]
            yardstick = "reference" if table["to_reference"] else "highest"
            yield (
                f"{attribute_name(table)}, to “{group_name(table['top'])}”, the {yardstick}",
                plotted,
                listed(names, 6),
            )


def gap_findings(audit: Fields) -> list[Note]:
    """What the selection rates and the true positive rates of a record or a diagnosis show, the worst first."""
    tables = audit.get("groups", [])
    single = list(filter(is_single, judged(tables)))
    # Where no outcome is named as the good one, how many there are to choose from.
    choices = len(single[0].get("spd_by_class", ())) if single and audit["favorable"] is None else 0
    if choices > 2:
        text = "The four-fifths rule needs to know which outcome is the good one. Name it with --favorable."
        return [finding("no_favorable", text, Concern.DOUBT)]
    ranked = [table for table in _comparisons(tables) if _concern(table) or not table["to_reference"]]
    ranked.sort(key=lambda table: (-_concern(table), not table["to_reference"], _rank(_worst(table))))
    alone = list(filter(is_single, ranked))
    found = [_selection(table, table is alone[0]) for table in alone if _concern(table) or table is alone[0]]
    # An intersection is named only where the rows are clear that it fares worse than the attributes alone.
    lowest = min((_worst(table)[RATIO] for table in alone if _concern(table) == Concern.HARM), default=math.inf)
    for table in ranked:
        worse = [group for group in _rated(table) if group["concern"] == Concern.HARM and group[RATIO] < lowest]
        if worse and not is_single(table):
            found = [each for each in found if each.concern]  # "every group" would be untrue
            found.append(_selection(table | {"groups": worse}, in_full=lowest == math.inf))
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
    group, top, name = _worst(table), table["top"], attribute_name(table)
    concern, ends = group["concern"], interval_of(group)
    rates = _rates(group, top, "rate") + (f" (only {counted(top['rows'], 'row')})" if top.get("small") else "")
    rates += ", the reference" if table["to_reference"] else ""
    ratio = f"a ratio of {shown_ratio(group[RATIO])}"
    ratio += f" (95% interval {outward_span(ends, ' to ')})" if ends else ""
    if not concern:
        text = "Every group that was compared is selected at four fifths or more of the highest group's rate."
        real = f" That meets the rule of thumb, but the {_REAL}." if group["sure"] else ""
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
    failing = [each for each in sorted(_rated(table), key=_rank) if is_below(each[RATIO]) and counts(each)]
    if names := [f"“{group_name(each)}” at {shown_ratio(each[RATIO])}" for each in failing if each is not group]:
        detail += f" Also below the rule: {listed(names, 6)}."
    return finding("ratio_gap" if is_single(table) else "crossed_gap", text, concern, detail)


def _left_out(table: Fields) -> Iterator[Note]:
    """Each way in which the ratio skips people, where counting them would show a gap that it does not."""
    subject = f"By {attribute_name(table)}, the ratio of selection rates"
    for doubt in table.get("doubts", ()):
        kind, figures = doubt["kind"], doubt["figures"]
        if not _rated(table) or not is_below(figures.get(RATIO)) or figures[RATIO] >= table[RATIO]:
            continue
        how = _COUNTING.get(kind, "narrower ranges are counted").format(*doubt["groups"])
        text = f"{subject} falls to {shown_ratio(figures[RATIO])} once {how}."
        if kind not in ("small", "outcome") and is_below(doubt.get("significant", figures).get(RATIO)):
            yield finding("hidden_gap", text, Concern.HARM, f"That is {_RULE}.")
        elif _concern(table) == Concern.HARM:
            continue  # a mere doubt adds nothing to a sure gap
        elif kind == "outcome":
            yield finding("other_outcome", f"{subject} may really be {shown_ratio(figures[RATIO])}.", Concern.DOUBT)
        else:
            yield finding("unsure_gap", text, Concern.DOUBT, f"That is {_RULE}, but there are too few rows to be sure.")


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
