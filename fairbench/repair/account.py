"""The record of a search: every candidate, who gains and who loses, and what the result should not be taken for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbench.notes import Note
from fairbench.repair.problem import Attribute
from fairbench.repair.search import SearchResult
from fairbench.results.comparison import grouped
from fairbench.results.names import listed, split_attribute

_GAPS = ("impact_ratio", "spd", "eod", "avod")
_LEVELLED = 0.2  # the share of a ratio's gain that must come from selecting the lowest group more
_SMALLEST_GAIN = 0.02
_RATE_SHIFT = 0.2  # as a share of the rarer decision
_WIDEST_NOISE = 0.2  # of a group's ratio at 95%, past which the test rows can hardly tell 0.8 from parity


@dataclass(frozen=True)
class Decisions:
    """Whether the old and the new model select each test row, and its weight. All are [rows]."""

    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray

    def among(self, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """Rates are weighted, and counts are of rows."""
        before, after, weights = self.before[rows], self.after[rows], self.weights[rows]
        return {
            "rows": len(before),
            "before": float(np.average(before, weights=weights)),
            "after": float(np.average(after, weights=weights)),
            "gain": int((after & ~before).sum()),
            "lose": int((before & ~after).sum()),
        }


def search_fields(outcome: SearchResult, attributes: Sequence[str], figures: Sequence[str]) -> dict[str, Any]:
    """The candidates, each with its accuracy, its ratios and the `figures` that the requirements name."""
    names = ["acc", "positive_rate", *(f"impact_ratio[{name}]" for name in attributes)]
    names += [name for name in figures if name in outcome.chosen.figures and name != "impact_ratio"]
    candidates = [
        {
            "start": each.start.name,
            "strength": each.strength,
            "changed": each.start is not outcome.before.start or bool(each.weights.any()),
            "metrics": {name: None if math.isnan(each.figures[name]) else each.figures[name] for name in names},
            "chance": each.chance,
            "meets": each.meets,
            "collapsed": each.collapsed,
        }
        for each in outcome.candidates
    ]
    chosen = next(index for index, each in enumerate(outcome.candidates) if each is outcome.chosen)
    return {"candidates": candidates, "chosen": chosen, "found": outcome.chosen.meets}


def group_changes(decisions: Decisions, groupings: Sequence[Attribute], judged: Sequence[Attribute]) -> list[dict]:
    """`groupings` have every group of the test rows, and `judged` those that the search balanced."""
    return [
        {"attribute": grouping.name, "group": name, "small": name not in balanced.groups} | decisions.among(rows)
        for grouping, balanced in zip(groupings, judged, strict=False)
        for code, name in enumerate(grouping.groups)
        if decisions.weights[rows := grouping.codes == code].any()
    ]


def cautions(account: dict[str, Any], unaimed: Sequence[str]) -> list[Note]:
    """What a reader must know before trusting the outcome."""
    found = []
    for every in grouped(account["groups"], lambda group: group["attribute"]):
        attribute, groups = every[0]["attribute"], [each for each in every if not each["small"]]
        small = [each["group"] for each in every if each["small"]]
        texts = [_ratio_change(groups), *_too_small(small, groups)]
        found += [Note("side_effect", f"{attribute}: {text}", _GAPS, attribute) for text in texts if text]
    before, after = account["changes"]["before"], account["changes"]["after"]
    limited = any(split_attribute(name)[0] == "positive_rate" for name in account["figures"])
    if abs(after - before) > max(_RATE_SHIFT * min(before, 1 - before), 0.02) and not limited:
        sign = "<= before.positive_rate + 0.02" if after > before else ">= before.positive_rate - 0.02"
        found.append(
            Note(
                "selection_moved",
                f"The new model selects {after:.0%} of people, where the old one selected {before:.0%}. That alone "
                f"moves the gaps between groups. To hold it, add --require 'positive_rate {sign}'.",
                _GAPS,
            )
        )
    chance = account["candidates"][account["chosen"]]["chance"]
    if account["found"] and chance < account["confidence"]:
        found.append(
            Note(
                "unsure",
                f"No candidate was sure to pass: the chosen one had a chance of {chance:.0%} on the test rows. More "
                "rows, or more room between the requirements, would raise it.",
            )
        )
    if unaimed:
        text = f"The search cannot estimate {listed(map(repr, unaimed))}, so only the test rows judged that."
        found.append(Note("unaimed", text, ()))
    return found


def _ratio_change(groups: list[dict]) -> str | None:
    """A warning if one attribute's ratio gets worse, or gets better by levelling down."""
    if len(groups) < 2 or not all(max(group[side] for group in groups) for side in ("before", "after")):
        return None
    lowest, highest = (pick(groups, key=lambda group: group["before"]) for pick in (min, max))
    old, top = lowest["before"] / highest["before"], max(group["after"] for group in groups)
    gain = min(group["after"] for group in groups) / top - old
    if gain < -_SMALLEST_GAIN:
        return f"the impact ratio gets worse, from {old:.3f} to {old + gain:.3f}. Add a requirement on it."
    if gain < _SMALLEST_GAIN or (lowest["after"] - lowest["before"]) / highest["before"] >= _LEVELLED * gain:
        return None
    return (
        f"the ratio improves {'only' if lowest['after'] <= lowest['before'] else 'mostly'} because a group is selected "
        f"less. {highest['group']!r} falls from {highest['before']:.1%} to {highest['after']:.1%}, while "
        f"{lowest['group']!r} goes from {lowest['before']:.1%} to {lowest['after']:.1%}."
    )


def _too_small(small: list[str], groups: list[dict]) -> list[str]:
    texts = []
    if small:
        texts.append(
            f"{listed(map(repr, small), 12)} {'is' if len(small) == 1 else 'are'} too small to judge on the test "
            "rows, and the search did not balance them. Merge them with others, or give more rows."
        )
    top = max((group["after"] for group in groups), default=0)
    noisy = [each for each in groups if top and 1.96 * math.sqrt((1 - top) / (top * each["rows"])) > _WIDEST_NOISE]
    if noisy:
        names = listed(f"{each['group']!r} ({each['rows']:,})" for each in noisy)
        texts.append(f"chance alone can move the ratio by over {_WIDEST_NOISE} with so few test rows: {names}.")
    return texts
