"""What metrics and methods are called, in which order they come, and which way is better."""

import re
from collections.abc import Iterable

from fairbench.errors import unknown
from fairbench.results.records import CONFUSION_METRICS, METRICS, PAPER_METRICS

CORNERS = "corners."
METRIC_ORDER = (*PAPER_METRICS, "fta_linked", "balanced_acc", "positive_rate", "impact_ratio")
GROUP_METRICS = ("spd", "eod", "avod", "spd_iv", "eod_iv", "avod_iv", "impact_ratio")
BASE_METHOD = "bl"

_LOWER_IS_BETTER = {"spd", "eod", "avod", "spd_iv", "eod_iv", "avod_iv", "tbr", "ffr", "fbr"}
_METRIC_LABELS = {
    "spd_iv": "SPD I(V)",
    "eod_iv": "EOD I(V)",
    "avod_iv": "AVOD I(V)",
    "fair_recall": "F-R",
    "fair_precision": "F-P",
    "fair_f1": "F-F1",
    "fta_linked": "FTA (linked)",
    "balanced_acc": "Balanced ACC",
    "positive_rate": "Positive rate",
    "impact_ratio": "Impact ratio",
}
# In the paper's order.
_METHOD_LABELS = {
    "bl": "BL",
    "ifair": "iFair",
    "lfr": "LFR",
    "sensei": "SenSeI",
    "sensr": "SenSR",
    "sf": "SF",
    "sf_3": "SF_3",
    "sf3": "SF_3",
}


def metric_label(metric: str) -> str:
    if metric.startswith(CORNERS):
        return f"{metric_label(metric.removeprefix(CORNERS))} (corners)"
    return _METRIC_LABELS.get(metric, metric.upper())


def _letters(text: str) -> str:
    return re.sub(r"[\s_()-]", "", text.lower())


_SPELLINGS = {_letters(spelling): metric for metric in METRICS for spelling in (metric, metric_label(metric))}
_SPELLINGS["accuracy"] = "acc"


def metric_name(text: str) -> str:
    """The record's name for a metric written in any case, or as the paper spells it."""
    lowered = text.strip().lower()
    metric = _SPELLINGS.get(_letters(lowered.removeprefix(CORNERS)))
    if lowered.startswith(CORNERS):
        if metric not in CONFUSION_METRICS:
            raise unknown("metric", text, [CORNERS + name for name in CONFUSION_METRICS])
        return f"{CORNERS}{metric}"
    if metric is None:
        raise unknown("metric", text, METRICS)
    return metric


def direction(metric: str) -> int:
    """1 where higher is better, -1 where lower is, and 0 where neither is."""
    bare = metric.removeprefix(CORNERS)
    return 0 if bare == "positive_rate" else -1 if bare in _LOWER_IS_BETTER else 1


def method_label(method: str) -> str:
    return _METHOD_LABELS.get(method, method)


def method_order(method: str) -> tuple[int, str]:
    # Someone else's model is the "before" of a mitigation, so it leads.
    known = ["outside", *_METHOD_LABELS]
    return (known.index(method) if method in known else len(known), method)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(items: Iterable[object], limit: int = 12) -> str:
    """'a, b and c', cut short after `limit` items."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def seed_list(seeds: Iterable[int]) -> str:
    ordered = sorted(seeds)
    return ("seed " if len(ordered) == 1 else "seeds ") + listed(ordered, 6)
