"""The record of a search: every candidate, who gains and who loses, and what the result should not be taken for."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairbench.audit.rates import number
from fairbench.data.grouping import Grouping
from fairbench.notes import Note
from fairbench.repair.search import Search
from fairbench.results.comparison import grouped
from fairbench.results.metrics import IMPACT_RATIO, needing
from fairbench.results.names import listed
from fairbench.results.records import Fields

_LEVELLED = 0.2  # the share of a ratio's gain that must come from selecting the lowest group more
_SMALLEST_GAIN = 0.02
_RATE_SHIFT = 0.2  # as a share of the rarer decision
_WIDEST_NOISE = 0.2  # of a group's ratio at 95%, past which the test rows can hardly tell 0.8 from parity


def search_fields(outcome: Search, attributes: Sequence[str], figures: Sequence[str]) -> Fields:
    """The candidates, each with its accuracy, its ratios and the `figures` that the requirements name."""
    names = ["acc", "positive_rate", *map(IMPACT_RATIO.of, attributes)]
    names += [name for name in figures if name in outcome.chosen.figures and name != IMPACT_RATIO.name]
    candidates = [
        {
            "start": each.start.name,
            "strength": number(each.strength),
            "changed": each.start is not outcome.estimator.old or bool(each.weights.any()),
            "metrics": {name: number(each.figures[name]) for name in names},
            "chance": each.chance,
            "meets": each.meets,
            "collapsed": each.collapsed,
        }
        for each in outcome.candidates
    ]
    chosen = outcome.candidates.index(outcome.chosen)
    return {"candidates": candidates, "chosen": chosen, "found": outcome.chosen.meets}


def change_fields(
    before: np.ndarray,
    after: np.ndarray,
    weights: np.ndarray,
    groupings: Sequence[Grouping],
    judged: Sequence[Grouping],
) -> Fields:
    """Who gains and who loses, from whether the old and the new model select each test row. The arrays are [rows].

    `groupings` have every group of the test rows, and `judged` those that the search balanced.
    """

    def among(rows: np.ndarray | slice) -> Fields:
        """Rates are weighted, and counts are of rows."""
        return {
            "rows": len(before[rows]),
            "before": float(np.average(before[rows], weights=weights[rows])),
            "after": float(np.average(after[rows], weights=weights[rows])),
            "gain": int((after > before)[rows].sum()),
            "lose": int((after < before)[rows].sum()),
        }

    groups = [
        {"attribute": grouping.attribute, "group": name, "small": name not in balanced.names} | among(rows)
        for grouping, balanced in zip(groupings, judged, strict=True)
        for code, name in enumerate(grouping.names)
        if weights[rows := grouping.codes == code].any()
    ]
    return {"changes": among(slice(None)), "groups": groups}


def cautions(account: Fields, unaimed: Sequence[str]) -> Iterator[Note]:
    """What a reader must know before trusting the outcome."""
    gaps = dict.fromkeys([IMPACT_RATIO.name, *needing("groups")])
    for every in grouped(account["groups"], lambda group: group["attribute"]):
        attribute = every[0]["attribute"]
        for text in _side_effects(every):
            yield Note("side_effect", f"{attribute}: {text}", gaps, attribute)
    before, after = account["changes"]["before"], account["changes"]["after"]
    limited = "positive_rate" in account["figures"]
    if abs(after - before) > max(_RATE_SHIFT * min(before, 1 - before), 0.02) and not limited:
        sign = "<= before.positive_rate + 0.02" if after > before else ">= before.positive_rate - 0.02"
        text = (
            f"The new model selects {after:.0%} of people, where the old one selected {before:.0%}. That alone "
            f"moves the gaps between groups. To hold it, add --require 'positive_rate {sign}'."
        )
        yield Note("selection_moved", text, gaps)
    chance = account["candidates"][account["chosen"]]["chance"]
    if account["found"] and chance < account["confidence"]:
        text = (
            f"No candidate was sure to pass: the chosen one had a chance of {chance:.0%} on the test rows. More "
            "rows, or more room between the requirements, would raise it."
        )
        yield Note("unsure", text)
    if unaimed:
        text = f"The search cannot estimate {listed(map(repr, unaimed))}, so only the test rows judged that."
        yield Note("unaimed", text, ())


def _side_effects(every: list[Fields]) -> Iterator[str]:
    """Whether one attribute's ratio gets worse, or gets better by levelling down; and which groups have few rows."""
    groups = [each for each in every if not each["small"]]
    top = max((group["after"] for group in groups), default=0)
    if len(groups) > 1 and top and any(group["before"] for group in groups):
        lowest, highest = (pick(groups, key=lambda group: group["before"]) for pick in (min, max))
        old = lowest["before"] / highest["before"]
        gain = min(group["after"] for group in groups) / top - old
        if gain < -_SMALLEST_GAIN:
            yield f"the impact ratio gets worse, from {old:.3f} to {old + gain:.3f}. Add a requirement on it."
        elif gain >= _SMALLEST_GAIN and (lowest["after"] - lowest["before"]) / highest["before"] < _LEVELLED * gain:
            yield (
                f"the ratio improves {'only' if lowest['after'] <= lowest['before'] else 'mostly'} because a group is "
                f"selected less. {highest['group']!r} falls from {highest['before']:.1%} to {highest['after']:.1%}, "
                f"while {lowest['group']!r} goes from {lowest['before']:.1%} to {lowest['after']:.1%}."
            )
    if small := [repr(each["group"]) for each in every if each["small"]]:
        yield (
            f"{listed(small)} {'is' if len(small) == 1 else 'are'} too small to judge on the test "
            "rows, and the search did not balance them. Merge them with others, or give more rows."
        )
    noisy = [each for each in groups if top and 1.96 * math.sqrt((1 - top) / (top * each["rows"])) > _WIDEST_NOISE]
    if noisy:
        names = listed(f"{each['group']!r} ({each['rows']:,})" for each in noisy)
        yield f"chance alone can move the ratio by over {_WIDEST_NOISE} with so few test rows: {names}."
