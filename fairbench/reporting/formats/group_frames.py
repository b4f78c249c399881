"""One record's group tables, for pandas and CSV."""

from typing import TYPE_CHECKING

from fairbench.reporting.sections.disparity import RATIO, attribute_name, group_name, interval_of
from fairbench.results.records import Fields, Record

if TYPE_CHECKING:
    import pandas as pd

_NEEDED = ["group", "status", "rows", "selected", "rate", RATIO]
_FIGURES = ("rate", RATIO, "reference_ratio", "tpr", "fpr", "auc")
_FACTS = ("below_four_fifths", "p_value", "reference_p_value", "calibration_error", "effective_rows", "small")


def group_frames(record: Record) -> "dict[str, pd.DataFrame]":
    """Each group table of `record` as a DataFrame, under a name such as "sex" or "race × sex".

    A row is a group, and `status` says what part it takes: "counted" in the headline figures, "left out" as too small,
    or "unknown". Each figure's 95% interval is beside it, as in `rate_low` and `rate_high`.
    """
    import pandas as pd

    frames = {}
    for table in record.groups:
        rows = [_frame_row(group, "counted" if group.get("counted", True) else "left out") for group in table["groups"]]
        rows += [_frame_row(group, "unknown") for group in table.get("unknown_groups", ())]
        if table.get("unknown") and not table.get("unknown_groups"):
            rows.append({"group": "(unknown)", "status": "unknown", "rows": table["unknown"]})
        frame = pd.DataFrame(rows, columns=list(_frame_row({"values": ()}, "")))
        frame = frame.loc[:, frame.notna().any() | frame.columns.isin(_NEEDED)]
        frames[attribute_name(table)] = frame.astype({"selected": "Int64", "rate": float, RATIO: float})
    return frames


def group_frame(record: Record) -> "pd.DataFrame":
    """Every table of `group_frames` in one, with its name in a first column, `attribute`."""
    import pandas as pd

    if not (frames := group_frames(record)):
        return pd.DataFrame(columns=["attribute", *_NEEDED])
    return pd.concat(frames, names=["attribute"]).reset_index(0).reset_index(drop=True)


def _frame_row(group: Fields, status: str) -> Fields:
    row = {"group": group_name(group), "status": status, "rows": group.get("rows"), "selected": group.get("selected")}
    for name in _FIGURES:
        low, high = interval_of(group, name) or (None, None)
        row |= {name: group.get(name), f"{name}_low": low, f"{name}_high": high}
    return row | {name: group.get(name) for name in _FACTS}
