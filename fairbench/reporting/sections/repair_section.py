"""What the report of a repair says: the outcome, who gains and loses, and every candidate."""

from collections.abc import Sequence
from typing import Any

from fairbench.reporting.document import UNDEFINED, TextCell, TextGrid, marked, number
from fairbench.results.metrics import METRICS
from fairbench.results.names import counted, listed, metric_label, split_attribute
from fairbench.results.readings import interval, read
from fairbench.results.records import Record

_MOST_GROUPS = 16  # in a terminal


def repair_pair(records: Sequence[Record]) -> tuple[Record, Record] | None:
    """The records before and after, if that is what `records` are."""
    after = [record for record in records if record.repair]
    before = [record for record in records if not record.repair]
    return (before[0], after[0]) if len(before) == len(after) == 1 else None


def repair_findings(before: Record, after: Record) -> list[str]:
    """The outcome first. A figure is from the test rows unless it says otherwise."""
    account, changes = after.repair, after.repair["changes"]
    tests = counted(changes["rows"], "test row")
    if account["passed"]:
        unchanged = not account["candidates"][account["chosen"]]["changed"]
        subject = "The old model already" if unchanged else "The new model"
        lead = f"{subject} meets every requirement on {tests}."
    elif "table" in account:
        lead = f"Not repaired: the candidate that was chosen passed on {tests}, but not on the whole table."
    elif account["found"]:
        lead = f"Not repaired: the candidate that was chosen did not pass on {tests}. It is shown here."
    else:
        lead = "Not repaired: no candidate meets every requirement. The nearest is shown here."
    moves = [
        f"{_plain_label(name)} goes from {_value(before, name)} to {_value(after, name)}{_within(after, name)}."
        for name in _key_figures(after)
        if name != "positive_rate" and read(after, name) and split_attribute(name)[0] != "balanced_acc"
    ]
    if (table := account.get("table")) and (ratio := table["metrics"]["impact_ratio"]) is not None:
        moves.append(
            f"On all {table['rows']:,} rows of the table, including those that the search used, the lowest ratio is "
            f"{number(ratio)}."
        )
    people = (
        f"Of these people, {changes['gain']:,} gain a favorable decision and {changes['lose']:,} lose one. "
        f"The share selected goes from {_percent(before, 'positive_rate')} to {_percent(after, 'positive_rate')}."
    )
    if rule := after.threshold:
        people += f" This holds at the threshold {rule['value']:g} for {rule['class']!r}, so deploy it with that one."
    return [lead, " ".join(moves), people, *(f"Warning: {text}" for text in account["cautions"])]


def repair_grids(before: Record, after: Record) -> list[TextGrid]:
    return [_figure_grid(before, after), _group_grid(after.repair), _candidate_grid(after.repair)]


def _key_figures(after: Record) -> list[str]:
    """What the requirements name, with each attribute's ratio, accuracy and the selection rate."""
    ratios = [f"impact_ratio[{name}]" for name in after.sensitive]
    named = [name for name in after.repair["figures"] if name != "impact_ratio"]
    return list(dict.fromkeys([*ratios, *named, "acc", "positive_rate"]))


def _plain_label(name: str) -> str:
    metric, attribute = split_attribute(name)
    label = {"acc": "Accuracy", "impact_ratio": "The impact ratio"}.get(metric, metric_label(metric))
    return f"{label} for {attribute}" if attribute else label


def _value(record: Record, name: str) -> str:
    reading = read(record, name)
    return UNDEFINED if reading is None else marked(reading)


def _percent(record: Record, name: str) -> str:
    return UNDEFINED if (reading := read(record, name)) is None else f"{reading.value:.1%}"


def _interval(record: Record, name: str) -> str:
    return " to ".join(map(number, interval(record, name) or ()))


def _within(record: Record, name: str) -> str:
    return f" (95% interval {ends})" if (ends := _interval(record, name)) else ""


def _figure_grid(before: Record, after: Record) -> TextGrid:
    key = _key_figures(after)
    others = [name for name in METRICS if name not in key and (read(before, name) or read(after, name))]
    rows = [
        [*map(TextCell, (metric_label(name), _value(before, name), _value(after, name), _interval(after, name)))]
        for name in (*key, *others)
    ]
    inexact = any(cell.text[0] in "≥≤~" for row in rows for cell in row[1:3])
    return TextGrid(
        "Before and after, on the test rows",
        ["Metric", "Before", "After", "95% interval"],
        rows,
        ["≥ and ≤ mark a bound, and ~ an estimate."] if inexact else [],
        brief=range(len(key)),
        brief_note="the requirements' own, the ratios and accuracy.",
    )


def _group_grid(account: dict[str, Any]) -> TextGrid:
    groups = account["groups"]
    rows = [
        [
            TextCell(f"{group['attribute']}: {group['group']}" + " †" * group["small"]),
            TextCell(f"{group['rows']:,}"),
            *(TextCell(f"{group[side]:.1%}", share=group[side]) for side in ("before", "after")),
            *(TextCell(f"{group[side]:,}") for side in ("gain", "lose")),
        ]
        for group in groups
    ]
    notes = ["† Too small to judge, so the search did not balance it."] if any(each["small"] for each in groups) else []
    largest = sorted(sorted(range(len(groups)), key=lambda index: -groups[index]["rows"])[:_MOST_GROUPS])
    return TextGrid(
        "Who is selected, on the test rows",
        ["Group", "Rows", "Before", "After", "Gain", "Lose"],
        rows,
        notes,
        brief=largest if len(groups) > _MOST_GROUPS else (),
        brief_note="the largest groups.",
    )


def _candidate_grid(account: dict[str, Any]) -> TextGrid:
    candidates, chosen = account["candidates"], account["chosen"]
    names = [name for name in candidates[0]["metrics"] if any(each["metrics"][name] is not None for each in candidates)]
    rows = []
    for index, candidate in enumerate(candidates):
        mark = ("chosen" if account["found"] else "nearest") if index == chosen else ""
        mark = mark or ("collapsed" if candidate["collapsed"] else "meets" if candidate["meets"] else "misses")
        cells = [*(number(candidate["metrics"][name]) for name in names), f"{candidate['chance']:.0%}"]
        rows.append([TextCell(str(index + 1)), *map(TextCell, cells), TextCell(mark, alert=mark == "nearest")])
    starts = []
    for start in dict.fromkeys(candidate["start"] for candidate in candidates):
        first, *rest = [index + 1 for index, candidate in enumerate(candidates) if candidate["start"] == start]
        more = f"{rest[0]} to {rest[-1]} add corrections" if rest[1:] else f"{listed(rest)} adds a correction"
        starts.append(f"{first} is {start}" + (f", and {more} to it." if rest else "."))
    rule = (
        "Chance is the estimated chance that test rows would pass a candidate. The search takes the most accurate one "
        f"with a chance of {account['confidence']:.0%}, or failing that one of the surest. It must meet the "
        "requirements both as shown, on the rows that it was fitted on, and as estimated for new people."
    )
    return TextGrid(
        f"Every candidate, on {counted(account['validation_rows'], 'validation row')}",
        ["#", *map(metric_label, names), "Chance", ""],
        rows,
        [" ".join(starts), rule],
        stacked=True,
    )
