"""The grids of one audit's groups and scores. A diagnosis holds the first in the same fields."""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nsmallest

import numpy as np

from fairbench.reporting.document import Row, TextCell, TextGrid
from fairbench.reporting.sections.disparity import (
    RATIO,
    attribute_name,
    counts,
    group_name,
    interval_of,
    is_single,
    judged,
    members,
)
from fairbench.reporting.wording import joined, number, outward_span, probability
from fairbench.results.comparison import qualified
from fairbench.results.names import counted, listed
from fairbench.results.readings import recorded
from fairbench.results.records import Fields

_MOST_IN_FULL, _LOWEST_SHOWN, _THRESHOLDS_LISTED = 12, 5, 9
_QUALITIES = {"tpr": "TPR", "fpr": "FPR", "auc": "AUC", "calibration_error": "Calibration error"}


def group_grids(audit: Fields) -> list[TextGrid]:
    """For each attribute and intersection, who is selected; then, for each attribute, how well."""
    tables = recorded(audit["groups"])
    grids = list(map(_selection_grid, tables))
    if grids:
        small = any(group.get("small") for table in tables for group in table["groups"])
        grids[-1].notes.append(
            "Ratio is a group's rate over the highest rate; the 4/5 column flags a ratio below four fifths. "
            "Fisher's exact test compares each group with the one that has the highest rate."
            + (" A small group has too few rows to rely on its figures." if small else "")
        )
        grids[0].notes += _weights_note(audit)
    return [*grids, *_quality_grids(tables)]


def joint_grid(audit: Fields) -> TextGrid:
    """The chief columns of all those grids, as one."""
    rows, notes = [], []
    for table in judged(audit["groups"]):
        groups, brief = members(table), _brief(table)
        rows.append([qualified(attribute_name(table), f"{len(brief)} of {len(groups)}" if brief else "")])
        rows += map(_joint_row, [groups[index] for index in brief] or groups)
        if is_single(table):
            notes += [f"{attribute_name(table)}: {note}" for note in _left_out_note(table)]
    header = ["Group", "Rows", "Rate", "Ratio", "95% interval", "4/5", "To reference", "TPR", "FPR"]
    grid = TextGrid("", header, rows, stacked=True)
    legend = joined(
        "Ratio: to the highest rate." if rows else "",
        "TPR, FPR: the rate among good and bad outcomes." if "TPR" in grid.header else "",
        "A gap marked ? could be chance." if any("below?" in row for row in rows) else "",
    )
    return replace(grid, notes=[legend, *notes, *_weights_note(audit)])


def _joint_row(group: Fields) -> list[str]:
    rate, ratio, *others = (
        "" if group.get(key) is None else number(group[key]) for key in ("rate", RATIO, "reference_ratio", "tpr", "fpr")
    )
    flag = "" if not group.get("below_four_fifths") else "below" if group["sure"] else "below?"
    return [f"  {_name(group)}", f"{group['rows']:,}", rate, ratio, outward_span(interval_of(group)), flag, *others]


def _weights_note(audit: Fields) -> Iterator[str]:
    if weights := audit.get("weights"):
        yield (
            f"Rates are weighted by {weights['column']!r}, and counts are not. Intervals and tests use the effective "
            f"sample size, {weights['effective_rows']:,.0f} rows in all."
        )


def _selection_grid(table: Fields) -> TextGrid:
    reference = ", ".join(table.get("reference") or ())
    header = ["Group", "Rows", "Selected", "Rate", "95% interval", "Ratio", "95% interval", "4/5", "Fisher p"]
    if reference:
        header += [f"Ratio to {reference}", "Its p"]
    selected = "" if table.get("class") is None else f" (selected: {table['class']})"
    return TextGrid(
        f"By {attribute_name(table)}{selected}",
        header,
        list(map(_selection_row, members(table))),
        [joined(*_notes(table, reference))],
        stacked=True,
        brief=_brief(table),
        brief_note="the highest rate, and the lowest among the groups that count.",
    )


def _selection_row(group: Fields) -> Row:
    below, rate = bool(group.get("below_four_fifths")), group.get("rate")
    alert = below and group["status"] == "counted"
    return [
        _name(group),
        f"{group['rows']:,}",
        f"{group['selected']:,}",
        TextCell(number(rate), share=rate),
        outward_span(interval_of(group, "rate")),
        TextCell(number(group.get(RATIO)), alert=alert),
        outward_span(interval_of(group)),
        TextCell("below" if below else "", alert=alert),
        probability(group.get("p_value")),
        _with_interval(group, "reference_ratio"),
        probability(group.get("reference_p_value")),
    ]


def _quality_grids(tables: list[Fields]) -> Iterator[TextGrid]:
    """Without a label there are none."""
    for table in filter(is_single, tables):
        groups = members(table | {"unknown_groups": ()})
        names = [name for name in _QUALITIES if any(group.get(name) is not None for group in groups)]
        rows = [[_name(group), *(_with_interval(group, name) for name in names)] for group in groups]
        note = (
            "TPR is the share selected of those whose outcome was favorable, and FPR of the others. "
            "Brackets hold 95% intervals."
        )
        if "calibration_error" in names:
            note += (
                " Calibration error is the mean distance between the chance that the score states and what happened."
            )
        if names:
            header = ["Group", *map(_QUALITIES.get, names)]
            yield TextGrid(f"Errors by {attribute_name(table)}", header, rows, [note], stacked=True)


def _name(group: Fields) -> str:
    small = "small" if group.get("small") else ""
    return qualified(group["group"], small if group["status"] == "counted" else group["status"])


def _with_interval(holder: Fields, name: str) -> str:
    return qualified(number(holder.get(name)), outward_span(interval_of(holder, name)))


def _notes(table: Fields, reference: str) -> Iterator[str]:
    if gaps := [name for name in ("spd", "eod", "avod") if table.get(name) is not None]:
        yield ", ".join(f"{name.upper()} {_with_interval(table, name)}" for name in gaps) + "."
    if reference:
        yield f"The last columns compare each group with the reference, {reference}."
    yield from _left_out_note(table)
    if table.get("unknown"):
        yield f"Unknown: {counted(table['unknown'], 'row')}, counted in no group."


def _left_out_note(table: Fields) -> Iterator[str]:
    if left_out := [f"“{group_name(group)}”" for group in table["groups"] if not group.get("counted", True)]:
        minimum = table["minimum"]
        why = "as --min-group says" if minimum["stated"] else "since their gaps are not significant"
        yield (
            f"Left out of the headline figures: {counted(table['left_out'], 'row')} in "
            f"{counted(len(left_out), 'group')} under {minimum['rows']:,} rows ({listed(left_out, 4)}), {why}."
        )


def _brief(table: Fields) -> list[int]:
    """The places among its `members` of those that a terminal shows of a large intersection; none if it shows all."""
    groups = table["groups"]
    rates = {index: group.get("rate") or 0 for index, group in enumerate(groups) if counts(group)}
    if is_single(table) or len(groups) <= _MOST_IN_FULL or not rates:
        return []
    top = max(range(len(groups)), key=lambda index: (groups[index].get("p_value") is None, rates.get(index, 0)))
    unknown = range(len(groups), len(members(table)))
    return sorted({top, *nsmallest(_LOWEST_SHOWN, rates, rates.__getitem__), *unknown})


def evenly(length: int, count: int) -> list[int]:
    """`count` places spread over a list of that `length`, from its first to its last. In a short list they repeat."""
    return np.linspace(0, length - 1, count).round().astype(int).tolist()


def calibration_note(calibration: Fields) -> str:
    """Empty where the scores are no probabilities, or there is no label."""
    if calibration.get("error") is None:
        return ""
    return (
        f"Calibration error {number(calibration['error'])}: the mean distance between the chance that a score states "
        f"and what happened. Brier score {number(calibration['brier'])}."
    )


def score_grids(record: Fields) -> Iterator[TextGrid]:
    """The numbers behind the two figures of scores."""
    if record["thresholds"]:
        yield _threshold_grid(record["thresholds"])
    if bins := record["calibration"].get("bins"):
        rows: list[Row] = [
            [f"{each['score']:.3g}", f"{each['rows']:,}", TextCell(number(each["outcome"]), share=each["outcome"])]
            for each in bins
        ]
        header = ["Mean score", "Rows", f"Share truly “{record['favorable']}”"]
        notes = [calibration_note(record["calibration"])]
        yield TextGrid("Calibration", header, rows, notes, detailed=True)


def threshold_series(curve: Fields) -> dict[str, list[float | None]]:
    """Each figure at each threshold, under its label. Without a label there is no accuracy."""
    series = {f"Impact ratio [{attribute}]": ratios for attribute, ratios in curve[RATIO].items()}
    if any(value is not None for value in curve["acc"]):
        series["Accuracy"] = curve["acc"]
    return series | {"Share selected": curve["positive_rate"]}


def _threshold_grid(curve: Fields) -> TextGrid:
    values, chosen = curve["values"], curve["chosen"]
    places = set(evenly(len(values), _THRESHOLDS_LISTED + 2)[1:-1])
    if chosen in values:
        places.add(values.index(chosen))
    series = threshold_series(curve)
    rows = [
        [
            f"{values[place]:.4g}" + (" (used)" if values[place] == chosen else ""),
            *(number(figures[place]) for figures in series.values()),
        ]
        for place in sorted(places)
    ]
    note = "A threshold chosen from these rows will look better on them than on new ones."
    return TextGrid("At other thresholds", ["Threshold", *series], rows, [note], detailed=True)
