"""What the records of earlier releases leave unsaid, worked out from what they do say.

Every allowance for an old record is here, and none is ever removed. Each takes plain data, so that the record's own
module can use them.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fairbench.results.collapse import nearly_constant


def is_collapsed(record: Mapping[str, Any]) -> bool:
    """Whether the model of a record from 0.1.0 has collapsed. That release judged it by a laxer rule."""
    metrics, classes = record["metrics"], len(record["classes"])
    rate = metrics.get("positive_rate")
    if record["collapsed"] or rate is None or classes < 2:
        return bool(record["collapsed"])
    # With more classes, the favorable rate shows the commonest decision's share only when it is that decision.
    others = min(rate, 1 - rate) if classes == 2 else 1 - rate
    return nearly_constant(others, record["majority_rate"], metrics.get("balanced_acc"), classes)


def has_fixed_test(groups_by_seed: Sequence[Sequence[Mapping[str, Any]]], rows: Mapping[str, int]) -> bool:
    """Whether some seeds were scored on the same rows, which 0.1.0 did not record.

    A random split tests a fifth of the `rows`, and its groups vary in size from seed to seed.
    """
    sizes = {tuple(group["rows"] for table in tables for group in table["groups"]) for tables in groups_by_seed}
    seeds = len(groups_by_seed)
    if seeds < 2 or len(sizes) > 1 or len(sizes.pop()) < 2:
        return False
    total = sum(rows.get(part, 0) for part in ("train", "validation", "test"))
    return "train" in rows and (rows["test"] != math.ceil(total / 5) or seeds >= 5)


def code_from_text(warning: str) -> str:
    """A code for a warning that was stored without one: its words, less any figures that stand outside quotes."""
    return re.sub(r"""('[^']*'|“[^”]*”)|\b\d[\d.,]*""", r"\1", warning)


def broad_code(code: str) -> tuple[str, ...]:
    """A code from `code_from_text` as its first words, less the names in quotes. A real code is one word, and stays."""
    return tuple(re.sub(r"(?<!\w)'[^']*'|“[^”]*”|\d[\d,.]*", "", code).split()[:5])


def named_bounds(audit: Mapping[str, Any], metric: str, value: float) -> list[float | None]:
    """The bounds of a metric that `audit` has none for. One with only its four named bounds must not pass for exact."""
    if metric in ("fta", "tfr") and audit["kind"] == "sampled":
        return [None, value]
    if metric in ("fta", "tfr") and audit["kind"] == "bounded":
        return [value if end is None else end for end in (audit[f"{metric}_lower"], audit[f"{metric}_upper"])]
    return [value, value]


def repair_account(account: Mapping[str, Any]) -> dict[str, Any]:
    """The record of a search, with what 0.2.0 did not keep. It had one kind of candidate, and no safeguards."""
    candidates = []
    for each in account["candidates"]:
        family = f"a correction of {each['start']}" if each.get("changed") else each["start"]
        reason = "collapsed" if each.get("collapsed") else "meets" if each["meets"] else "misses"
        candidates.append(
            {"kind": "correction", "family": family, "estimates": each["metrics"], "reason": reason} | each
        )
    absent = {"needed": True, "date": None, "min_group": None, "cheapest": account["chosen"]}
    absent |= {name: [] for name in ("dropped", "safeguards", "columns", "revealed")}
    groups = [{"left_out": False} | each for each in account["groups"]]
    return {**absent, **account, "candidates": candidates, "groups": groups}
