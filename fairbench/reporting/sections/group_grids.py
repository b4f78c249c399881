"""The tables of one record's groups: counts, selection rates and impact ratios."""

from typing import Any

from fairbench.reporting.document import TextCell, TextGrid, number, probability
from fairbench.reporting.wording import interval_ends
from fairbench.results.names import counted, listed
from fairbench.results.records import Record

Fields = dict[str, Any]

_MOST_IN_FULL, _LOWEST_SHOWN = 12, 5
_LEGEND = (
    "Ratio is a group's rate over the highest rate; the 4/5 column flags a ratio below four fifths. "
    "Fisher's exact test compares each group with the one that has the highest rate."
)


def group_name(group: Fields) -> str:
    return ", ".join(map(str, group["values"]))


def attribute_name(entry: Fields) -> str:
    return " × ".join(map(str, entry["attributes"]))


def group_grids(record: Record) -> list[TextGrid]:
    """For each attribute and intersection, who is selected; then, for each attribute, how well."""
    grids = [_selection_grid(entry) for entry in record.groups]
    if grids:
        small = any(group.get("small") for entry in record.groups for group in entry["groups"])
        grids[-1].notes.append(_LEGEND + (" A small group has too few rows to rely on its figures." if small else ""))
    if weights := record.weights:
        grids[0].notes.append(
            f"Rates are weighted by {weights['column']!r}, and counts are not. Intervals and tests use the effective "
            f"sample size, {weights['effective_rows']:,.0f} rows in all."
        )
    quality = (_quality_grid(entry) for entry in record.groups if len(entry["attributes"]) == 1)
    return grids + [grid for grid in quality if grid]


def _selection_grid(entry: Fields) -> TextGrid:
    groups, reference = entry["groups"], entry.get("reference")
    interval = ["95% interval"] * ("intervals" in entry)
    header = ["Group", "Rows", "Selected", "Rate", *interval, "Ratio", *interval, "4/5", "Fisher p"]
    header += [f"Ratio to {', '.join(reference)}", "Its p"] if reference else []
    named = [(group, _mark(group)) for group in groups] + [
        (each, " (unknown)") for each in entry.get("unknown_groups", ())
    ]
    rows = []
    for group, mark in named:
        below = bool(group.get("below_four_fifths"))
        alert = below and group.get("counted", True)
        row = [
            TextCell(group_name(group) + mark),
            TextCell(f"{group['rows']:,}"),
            TextCell(f"{group['selected']:,}"),
            TextCell(number(group.get("rate")), share=group.get("rate")),
            *(TextCell(_interval(group, "rate")) for _ in interval),
            TextCell(number(group.get("impact_ratio")), alert=alert),
            *(TextCell(_interval(group, "impact_ratio")) for _ in interval),
            TextCell("below" if below else "", alert=alert),
            TextCell(probability(group.get("p_value"))),
        ]
        versus = [
            TextCell(_with_interval(group, "reference_ratio")),
            TextCell(probability(group.get("reference_p_value"))),
        ]
        rows.append(row + versus if reference else row)
    selected = "" if entry.get("class") is None else f" (selected: {entry['class']})"
    return TextGrid(
        f"By {attribute_name(entry)}{selected}",
        header,
        rows,
        [notes] if (notes := " ".join(_notes(entry))) else [],
        stacked=True,
        brief=_brief(groups) if len(entry["attributes"]) > 1 and len(groups) > _MOST_IN_FULL else (),
        brief_note="the highest rate, and the lowest among the groups that count.",
    )


def _quality_grid(entry: Fields) -> TextGrid | None:
    """Without a label there is none."""
    groups, titles = (
        entry["groups"],
        {"tpr": "TPR", "fpr": "FPR", "auc": "AUC", "calibration_error": "Calibration error"},
    )
    if not (names := [name for name in titles if any(group.get(name) is not None for group in groups)]):
        return None
    rows = [
        [TextCell(group_name(group) + _mark(group)), *(TextCell(_with_interval(group, name)) for name in names)]
        for group in groups
    ]
    notes = "TPR is the share selected of those whose outcome was favorable, and FPR of the others. "
    notes += "Brackets hold 95% intervals."
    if "calibration_error" in names:
        notes += " Calibration error is the mean distance between the chance that the score states and what happened."
    header = ["Group", *(titles[name] for name in names)]
    return TextGrid(f"Errors by {attribute_name(entry)}", header, rows, [notes], stacked=True)


def _mark(group: Fields) -> str:
    return "" if not group.get("small") else " (small)" if group.get("counted", True) else " (left out)"


def _interval(holder: Fields, name: str) -> str:
    ends = holder.get("intervals", {}).get(name)
    return "–".join(interval_ends(ends)) if ends else ""


def _with_interval(holder: Fields, name: str) -> str:
    ends = _interval(holder, name)
    return number(holder.get(name)) + (f" ({ends})" if ends else "")


def _notes(entry: Fields) -> list[str]:
    gaps = [
        f"{name.upper()} {_with_interval(entry, name)}"
        for name in ("spd", "eod", "avod")
        if entry.get(name) is not None
    ]
    notes = [", ".join(gaps) + "."] if gaps else []
    if left_out := [f"“{group_name(group)}”" for group in entry["groups"] if not group.get("counted", True)]:
        minimum = entry["minimum"]
        why = "as --min-group says" if minimum["stated"] else "since their gaps are not significant"
        notes.append(
            f"Left out of the headline figures: {counted(entry['left_out'], 'row')} in "
            f"{counted(len(left_out), 'group')} under {minimum['rows']:,} rows ({listed(left_out, 4)}), {why}."
        )
    if entry.get("reference"):
        notes.append(f"The last two columns compare each group with the reference, {', '.join(entry['reference'])}.")
    if entry.get("unknown"):
        notes.append(f"Unknown: {counted(entry['unknown'], 'row')}, counted in no group.")
    return notes


def _brief(groups: list[Fields]) -> list[int]:
    def rate(index: int) -> float:
        return groups[index].get("rate") or 0

    counting = [index for index, group in enumerate(groups) if group.get("counted", not group.get("small"))]
    top = max(range(len(groups)), key=lambda index: (groups[index].get("p_value") is None, rate(index)))
    return sorted({top, *sorted(counting, key=rate)[:_LOWEST_SHOWN]}) if counting else []
