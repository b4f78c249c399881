"""One record's group tables, for pandas and CSV."""

from typing import TYPE_CHECKING

from fairbench.reporting.sections.group_grids import Fields, attribute_name, group_name
from fairbench.results.records import Record

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = ("rate", "impact_ratio", "reference_ratio", "tpr", "fpr", "auc")
_FACTS = ("below_four_fifths", "p_value", "reference_p_value", "calibration_error", "effective_rows", "small")


def group_frames(record: Record) -> "dict[str, pd.DataFrame]":
    """Each group table of `record` as a DataFrame, under a name such as "sex" or "race × sex".

    A row is a group, and `status` says what part it takes: "counted" in the headline figures, "left out" as too small,
    or "unknown". Each figure's 95% interval is beside it, as in `rate_low` and `rate_high`.
    """
    import pandas as pd

    frames = {}
    for entry in record.groups:
        rows = [_frame_row(group, "counted" if group.get("counted", True) else "left out") for group in entry["groups"]]
        rows += [_frame_row(group, "unknown") for group in entry.get("unknown_groups", ())]
        if entry.get("unknown") and not entry.get("unknown_groups"):
            rows.append({"group": "(unknown)", "status": "unknown", "rows": entry["unknown"]})
        frame = pd.DataFrame(rows, columns=list(_frame_row({"values": ()}, "")))
        needed = ["group", "status", "rows", "selected", "rate", "impact_ratio"]
        frame = frame.loc[:, frame.notna().any() | frame.columns.isin(needed)]
        frames[attribute_name(entry)] = frame.astype({"selected": "Int64", "rate": float, "impact_ratio": float})
    return frames


def group_frame(record: Record) -> "pd.DataFrame":
    """Every table of `group_frames` in one, with its name in a first column, `attribute`."""
    import pandas as pd

    if not (frames := group_frames(record)):
        return pd.DataFrame(columns=["attribute", "group", "status", "rows", "selected", "rate", "impact_ratio"])
    return pd.concat(frames, names=["attribute"]).reset_index(0).reset_index(drop=True)


def _frame_row(group: Fields, status: str) -> Fields:
    row = {"group": group_name(group), "status": status, "rows": group.get("rows"), "selected": group.get("selected")}
    for name in _FIGURES:
        low, high = group.get("intervals", {}).get(name, (None, None))
        row |= {name: group.get(name), f"{name}_low": low, f"{name}_high": high}
    return row | {name: group.get(name) for name in _FACTS}
