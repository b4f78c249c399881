"""A figure within strata, or of estimated groups, worked out again with the people whom it leaves out."""

from collections.abc import Callable

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.doubts import REASONS
from fairbench.audit.group_tables import quoted
from fairbench.data.dataset import Dataset
from fairbench.data.grouping import EMPTY, Grouping
from fairbench.notes import Concern, Note
from fairbench.results.exhibits import add_worst, is_below
from fairbench.results.metrics import IMPACT_RATIO, METRICS, RATIO_WITHIN
from fairbench.results.records import Fields

# From some rows, their groups and who is selected [rows], each group's entry in a table.
Measure = Callable[[Dataset, Grouping, np.ndarray], list[Fields]]


def add_recounts(
    case: Case,
    grouping: Grouping,
    selected: np.ndarray,
    measure: Measure,
    table: Fields,
    fields: Fields,
    where: str = "",
) -> None:
    """Doubt a `table` if people surely lag whose group is unknown, whom its bins hide, or who have no decision."""
    rows, whole = case.dataset, case.whole
    left_out = {
        "binned": grouping.left_out(each["groups"], True) for each in table["doubts"] if each["kind"] == "binned"
    }
    if grouping.unknown:
        unknown = grouping.unknown.cross(weights=rows.weights)
        left_out["unknown"] = unknown.only(set(unknown.names) - {EMPTY if grouping.excused else ""})
    for kind, others in left_out.items():
        groups = measure(rows, grouping.joined(others), selected) if others.names else []
        add_recount(table, fields, kind, [name for name in lagging(groups) if name in others.names], groups, where)
    if case.undecided is not None and whole and whole.schema.favored:
        everyone = whole.all_groupings[grouping.attribute]
        answers = case.undecided >= 0, np.isin(case.undecided, whole.schema.favored)
        decided, groups = (measure(whole, everyone, each * 1.0) for each in answers)
        add_recount(table, fields, "undecided", lagging(decided), groups, where)


def lagging(groups: list[Fields]) -> list[str]:
    """Those whose ratio is surely under 1, over all rows or within strata."""
    return [group["values"][0] for group in groups if _sure_ratio(group) < 1]


def _sure_ratio(holder: Fields) -> float:
    return float(min(holder.get("significant", {}).get(metric.name, 1) for metric in (IMPACT_RATIO, RATIO_WITHIN)))


def add_recount(table: Fields, fields: Fields, kind: str, names: list[str], groups: list[Fields], where: str) -> None:
    """Give a `table` a doubt about the people `names`, with their worst figures among a recount's `groups`."""
    measured = [group for group in groups if group["values"][0] in names and "significant" in group]
    if not measured:
        return
    (attribute,) = table["attributes"]
    reason = f"{attribute}{where}: {REASONS[kind].format(quoted(names))}"
    doubt: Fields = {"kind": kind, "groups": names, "reason": reason, "intervals": {}}
    for name in measured[0]["significant"]:
        add_worst(doubt, METRICS[name], measured)
    doubt["figures"] = {name: doubt.pop(name) for name in measured[0]["significant"]}
    concern = Concern.DOUBT if is_below(_sure_ratio(doubt)) else Concern.NONE
    fields["warnings"].append(Note(kind, reason, doubt["figures"], attribute, concern))
    # It goes first, as a verdict quotes the last doubt of a kind, and one about all rows says more.
    table["doubts"].insert(0, doubt)
