"""What the report of a repair says: the outcome, who gains and loses, and every candidate."""

from collections.abc import Iterator

from fairbench.reporting.document import Row, TextCell, TextGrid, as_warnings
from fairbench.reporting.wording import UNDEFINED, joined, marked, number, span
from fairbench.results.metrics import IMPACT_RATIO, METRICS
from fairbench.results.names import counted, listed, metric_label, split_attribute
from fairbench.results.readings import interval, read
from fairbench.results.records import Fields, Record

_MOST_GROUPS = 16  # in a terminal
_PLAIN_LABELS = {"acc": "Accuracy", IMPACT_RATIO.name: "The impact ratio"}


def repair_findings(before: Record, after: Record) -> Iterator[str]:
    """The outcome first. A figure is from the test rows unless it says otherwise."""
    account, changes = after.repair, after.repair["changes"]
    tests = counted(changes["rows"], "test row")
    if account["passed"]:
        subject = "The new model" if account["candidates"][account["chosen"]]["changed"] else "The old model already"
        yield f"{subject} meets every requirement on {tests}."
    elif "table" in account:
        yield f"Not repaired: the candidate that was chosen passed on {tests}, but not on the whole table."
    elif account["found"]:
        yield f"Not repaired: the candidate that was chosen did not pass on {tests}. It is shown here."
    else:
        yield "Not repaired: no candidate meets every requirement. The nearest is shown here."
    yield joined(*_moves(before, after))
    people = (
        f"Of these people, {changes['gain']:,} gain a favorable decision and {changes['lose']:,} lose one. "
        f"The share selected goes from {_share_selected(before)} to {_share_selected(after)}."
    )
    if rule := after.threshold:
        people += f" This holds at the threshold {rule['value']:g} for {rule['class']!r}, so deploy it with that one."
    yield people
    yield from as_warnings(account["cautions"])


def repair_grids(before: Record, after: Record) -> list[TextGrid]:
    return [_figure_grid(before, after), _group_grid(after.repair["groups"]), _candidate_grid(after.repair)]


def candidates_title(account: Fields) -> str:
    return f"Every candidate, on {counted(account['validation_rows'], 'validation row')}"


def _key_figures(after: Record) -> list[str]:
    """What the requirements name, with each attribute's ratio, accuracy and the selection rate."""
    named = [name for name in after.repair["figures"] if name != IMPACT_RATIO.name]
    return list(dict.fromkeys([*map(IMPACT_RATIO.of, after.sensitive), *named, "acc", "positive_rate"]))


def _moves(before: Record, after: Record) -> Iterator[str]:
    for name in _key_figures(after):
        metric, attribute = split_attribute(name)
        if read(after, name) and metric not in ("positive_rate", "balanced_acc"):
            label = joined(_PLAIN_LABELS.get(metric, metric_label(metric)), attribute, by=" for ")
            ends = span(interval(after, name))
            within = f" (95% interval {ends})" if ends else ""
            yield f"{label} goes from {marked(read(before, name))} to {marked(read(after, name))}{within}."
    table = after.repair.get("table")
    if table and (ratio := table["metrics"][IMPACT_RATIO.name]) is not None:
        yield (
            f"On all {table['rows']:,} rows of the table, including those that the search used, the lowest ratio is "
            f"{number(ratio)}."
        )


def _share_selected(record: Record) -> str:
    reading = read(record, "positive_rate")
    return f"{reading.value:.1%}" if reading else UNDEFINED


def _figure_grid(before: Record, after: Record) -> TextGrid:
    key = _key_figures(after)
    pairs = {name: (read(before, name), read(after, name)) for name in (*key, *METRICS)}
    rows = [
        [metric_label(name), *map(marked, pair), span(interval(after, name))]
        for name, pair in pairs.items()
        if name in key or any(pair)
    ]
    inexact = any(reading and reading.kind != "exact" for pair in pairs.values() for reading in pair)
    return TextGrid(
        "Before and after, on the test rows",
        ["Metric", "Before", "After", "95% interval"],
        rows,
        ["≥ and ≤ mark a bound, and ~ an estimate."] if inexact else [],
        brief=range(len(key)),
        brief_note="the requirements' own, the ratios and accuracy.",
    )


def _group_grid(groups: list[Fields]) -> TextGrid:
    rows: list[Row] = [
        [
            f"{group['attribute']}: {group['group']}" + (" †" if group["small"] else ""),
            f"{group['rows']:,}",
            *(TextCell(f"{group[side]:.1%}", share=group[side]) for side in ("before", "after")),
            f"{group['gain']:,}",
            f"{group['lose']:,}",
        ]
        for group in groups
    ]
    largest = sorted(range(len(groups)), key=lambda index: -groups[index]["rows"])[:_MOST_GROUPS]
    return TextGrid(
        "Who is selected, on the test rows",
        ["Group", "Rows", "Before", "After", "Gain", "Lose"],
        rows,
        ["† Too small to judge, so the search did not balance it."] if any(each["small"] for each in groups) else [],
        brief=sorted(largest) if len(groups) > _MOST_GROUPS else (),
        brief_note="the largest groups.",
    )


def _candidate_grid(account: Fields) -> TextGrid:
    candidates = account["candidates"]
    names = [name for name in candidates[0]["metrics"] if any(each["metrics"][name] is not None for each in candidates)]
    rows: list[Row] = []
    by_start: dict[str, list[int]] = {}
    for place, candidate in enumerate(candidates, 1):
        mark = "collapsed" if candidate["collapsed"] else "meets" if candidate["meets"] else "misses"
        if place == account["chosen"] + 1:
            mark = "chosen" if account["found"] else "nearest"
        figures = [number(candidate["metrics"][name]) for name in names]
        rows.append([str(place), *figures, f"{candidate['chance']:.0%}", TextCell(mark, alert=mark == "nearest")])
        by_start.setdefault(candidate["start"], []).append(place)
    starts = []
    for start, (first, *rest) in by_start.items():
        more = f"{rest[0]} to {rest[-1]} add corrections" if rest[1:] else f"{listed(rest)} adds a correction"
        starts.append(f"{first} is {start}" + (f", and {more} to it." if rest else "."))
    rule = (
        "Chance is the estimated chance that test rows would pass a candidate. The search takes the most accurate one "
        f"with a chance of {account['confidence']:.0%}, or failing that one of the surest. It must meet the "
        "requirements both as shown, on the rows that it was fitted on, and as estimated for new people."
    )
    header = ["#", *map(metric_label, names), "Chance", ""]
    return TextGrid(candidates_title(account), header, rows, [joined(*starts), rule], stacked=True)
