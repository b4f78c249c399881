"""The record of a search: every candidate, who gains and who loses, and what the result should not be taken for."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairbench.audit.parity import Minimum
from fairbench.audit.rates import number
from fairbench.audit.score_metrics import auc
from fairbench.data.grouping import Grouping
from fairbench.notes import Note
from fairbench.repair.growing import Inputs
from fairbench.repair.planning import Planner
from fairbench.repair.problem import Problem, StartingModel
from fairbench.repair.requirements import crossed
from fairbench.repair.safeguards import TITLES
from fairbench.repair.search import Candidate, Search
from fairbench.repair.strategies.correction import fit_basis
from fairbench.results.comparison import grouped
from fairbench.results.metrics import IMPACT_RATIO, needing
from fairbench.results.names import listed
from fairbench.results.records import Fields

_SMALLEST_GAIN, _SMALLEST_LEAD = 0.02, 0.05
_FEWEST_ROWS, _MOST_ROWS = 200, 6_000  # for a fresh model
_UNSURE = 0.85  # of the confidence that was asked for
_RATE_SHIFT = 0.2  # as a share of the rarer decision
_WIDEST_NOISE = 0.2  # of a group's ratio at 95%, past which the test rows can hardly tell 0.8 from parity


def search_fields(search: Search) -> Fields:
    """The candidates, each with its cost, its ratios and the figures that the requirements name."""
    names = ["auc", "acc", "positive_rate", *map(IMPACT_RATIO.of, search.problem.counterparts.names)]
    names += [name for name in search.problem.figures if name in search.before and name != IMPACT_RATIO.name]
    chosen = search.chosen
    candidates = [
        {
            "kind": each.kind,
            "family": each.family,
            "start": each.start.name,
            "strength": number(each.strength),
            "changed": each is not search.old,
            "metrics": {name: number(each.own[name][0]) for name in names},
            "estimates": {name: number(each.figures[name][0]) for name in names},
            "chance": each.chance,
            "meets": each.meets,
            "reason": "" if each is chosen else _reason(each, chosen),
        }
        for each in search.candidates
    ]
    best = max(search.candidates, key=lambda each: (each.meets, each.merit))
    return {
        "figures": search.problem.figures,
        "confidence": search.confidence,
        "candidates": candidates,
        "chosen": search.candidates.index(chosen),
        "cheapest": search.candidates.index(best),
        "found": chosen.meets,
    }


def _reason(candidate: Candidate, chosen: Candidate) -> str:
    """Why it was not chosen."""
    if candidate.missed:
        return f"misses {listed(candidate.missed)}"
    if candidate.broken:
        return f"may not keep {listed(dict.fromkeys(TITLES[each.code] for each in candidate.broken))}"
    return "less sure to pass" if candidate.merit > chosen.merit else "less accurate"


def safeguard_fields(planner: Planner) -> Fields:
    """Each safeguard, with what it held the search to and what would waive it. One that did not apply is left out."""
    safeguards, names = planner.search.safeguards, planner.starts.names
    helped = listed(f"{attribute}: {group}" for attribute, group in sorted(safeguards.helped))
    directions = [f"{names[at]} ({'up' if sign > 0 else 'down'})" for at, (sign, _) in planner.directions.items()]
    stand_ins = listed(safeguards.stand_ins)
    rules = [
        ("rate", safeguards.holds_rate, "Within one point of the old rate", "--require a positive_rate"),
        ("worth", "acc" not in safeguards.stated, "Half of its lead over the constant model", "--require an acc"),
        ("others", True, "No ratio significantly worse and under 0.8", "--require impact_ratio[ATTRIBUTE]"),
        ("helped", helped, f"No lower a rate for {helped}", "--require a lower positive_rate"),
        ("directions", directions, f"One way in {listed(directions, 40)}", "--set reversible=COLUMN"),
        ("blindness", stand_ins, f"No more decisions turn on {stand_ins}", "--keep COLUMN"),
    ]
    kept = [{"keeps": TITLES[code], "rule": rule, "waiver": waiver} for code, applies, rule, waiver in rules if applies]
    return {"safeguards": kept}


def column_fields(names: Sequence[str], before: dict[int, float], after: dict[int, float]) -> Fields:
    """Each column's share of the old model's reliance and of the new one's, with the greatest change first."""
    was, now = (sum(each.values()) or 1 for each in (before, after))
    columns: list[Fields] = [
        {"column": names[at], "before": before.get(at, 0) / was, "after": after.get(at, 0) / now}
        for at in before | after
    ]
    return {"columns": sorted(columns, key=lambda each: -abs(each["after"] - each["before"]))}


def revealed_fields(change: np.ndarray, problem: Problem) -> Fields:
    """For each attribute: the group that the `change` [rows] in score best tells from the rest, and with what AUC."""
    revealed = []
    for grouping in problem.groupings:
        known = grouping.codes >= 0
        members = (grouping.codes[known] == group for group in range(len(grouping.names)))
        values = np.array([auc(change[known], each, problem.weights[known]).value for each in members])
        if np.isfinite(values).any():
            # Of two groups, it names the one whose scores rise.
            best = np.nanargmax(np.abs(values - 0.5) + 1e-9 * values)
            told = float(max(values[best], 1 - values[best]))
            revealed.append({"attribute": grouping.attribute, "group": grouping.names[best], "auc": told})
    return {"revealed": revealed}


def change_fields(
    before: np.ndarray,
    after: np.ndarray,
    weights: np.ndarray,
    groupings: Sequence[Grouping],
    judged: Sequence[Grouping],
    min_group: int | str | None,
) -> Fields:
    """Who gains and who loses, from whether the old and the new model select each test row. The arrays are [rows].

    `groupings` have every group of the test rows, and `judged` those that the search balanced. `min_group` is the
    user's, as it applies to these rows.
    """
    balanced = {each.attribute: each.names for each in judged}
    minimum = Minimum.of(min_group, len(before))

    def among(rows: np.ndarray | slice) -> Fields:
        """Rates are weighted, and counts are of rows."""
        return {
            "rows": len(before[rows]),
            "before": float(np.average(before[rows], weights=weights[rows])),
            "after": float(np.average(after[rows], weights=weights[rows])),
            "gain": int((after > before)[rows].sum()),
            "lose": int((after < before)[rows].sum()),
        }

    groups = []
    for grouping in crossed(groupings):
        for code, name in enumerate(grouping.names if grouping.attribute in balanced else ()):
            if weights[rows := grouping.codes == code].any():
                group = {"attribute": grouping.attribute, "group": name, **among(rows)}
                group["small"] = name not in balanced[grouping.attribute]
                group["left_out"] = group["small"] and minimum.stated and group["rows"] < minimum.rows
                groups.append(group)
    return {"changes": among(slice(None)), "groups": groups}


def cautions(account: Fields, search: Search) -> Iterator[Note]:
    """What a reader must know before trusting the outcome of a search."""
    gaps = needing("groups")
    for every in grouped(account["groups"], lambda group: group["attribute"]):
        attribute = every[0]["attribute"]
        for text in _side_effects(every):
            yield Note("side_effect", f"{attribute}: {text}", gaps, attribute)
    before, after = account["changes"]["before"], account["changes"]["after"]
    if abs(after - before) > max(_RATE_SHIFT * min(before, 1 - before), 0.02):
        text = (
            f"The new model selects {after:.0%} of people, where the old one selected {before:.0%}. That alone "
            "moves the gaps between groups."
        )
        yield Note("selection_moved", text, gaps)
    if account["found"] and search.chosen.chance < _UNSURE * search.confidence:
        text = (
            f"The chosen candidate had a chance of only {search.chosen.chance:.0%} of passing on new rows like the "
            "test rows. More rows, or more room between the requirements, would raise it."
        )
        yield Note("unsure", text)
    blocked = [each for each in search.candidates if each.broken and not each.missed]
    if blocked and not account["found"]:
        broken = min(blocked, key=lambda each: (len(each.broken), -each.merit)).broken
        reasons = " ".join(f"{each} {each.detail}" for each in broken)
        yield Note("safeguard", f"A candidate meets the requirements, but at too high a risk of harm. {reasons}", ())


def memorised(problem: Problem, old: StartingModel) -> list[Note]:
    """A warning if the `old` model errs less than half as often as a fresh one does on rows held out from it.

    A forest or a deep booster all but repeats the labels of its training rows. Its rates there say little about new
    people, and test rows from the same table would not show it.
    """
    rows = np.flatnonzero(problem.labels >= 0)
    if len(rows) < _FEWEST_ROWS:
        return []
    favorable, rows = old.rule.favorable, rows[:: 1 + len(rows) // _MOST_ROWS]
    good = favorable[problem.labels[rows]]
    own = np.mean(favorable[old.logits[rows].argmax(axis=1)] != good)
    categorical = np.array([bool(each.categories) for each in problem.counterparts.schema.columns])
    directions = np.zeros(len(categorical))
    inputs = Inputs(
        problem.sample.coded[rows], categorical, directions, {}, problem.weights[rows], problem.blocks[rows]
    )
    basis = fit_basis(inputs, [good - good.mean()])
    fresh = np.mean((good.mean() + basis.held_out[:, 1:].sum(axis=1) > 0.5) != good)
    text = (
        f"The old model errs on {own:.1%} of the validation rows, where a fresh model errs on {fresh:.1%}, so it may "
        "have memorised them. The repair may then not hold for new people. Repair it on rows that it has not seen."
    )
    return [Note("memorised", text)] if own < min(fresh / 2, fresh - _SMALLEST_LEAD) else []


def _side_effects(every: list[Fields]) -> Iterator[str]:
    """Whether one attribute's ratio gets worse, or gets better by levelling down; and which groups have few rows."""
    groups = [each for each in every if not each["small"]]
    was, now = ({each["group"]: each[side] for each in groups} for side in ("before", "after"))
    top = max(now.values(), default=0)
    if len(groups) > 1 and top and any(was.values()):
        lowest, highest = min(was, key=was.__getitem__), max(was, key=was.__getitem__)
        new_lowest = min(now, key=now.__getitem__)
        bottom = now[new_lowest]
        old, new = was[lowest] / was[highest], bottom / top
        if new < old - _SMALLEST_GAIN:
            yield f"the impact ratio gets worse, from {old:.3f} to {new:.3f}."
        # The ratio grows by two factors: the lowest rate's rise and the highest's fall. Products allow a rate of 0.
        if new >= old + _SMALLEST_GAIN and bottom * top < was[lowest] * was[highest]:
            extent = "only" if bottom <= was[lowest] else "mostly"
            other = f" The lowest is now {new_lowest!r}, at {bottom:.1%}." if bottom < now[lowest] else ""
            yield (
                f"the ratio improves {extent} because a group is selected less. {highest!r} falls from "
                f"{was[highest]:.1%} to {now[highest]:.1%}, while {lowest!r} goes from {was[lowest]:.1%} to "
                f"{now[lowest]:.1%}.{other}"
            )
    if left_out := [repr(each["group"]) for each in every if each["left_out"]]:
        yield f"the search did not balance {listed(left_out)}, which --min-group leaves out."
    if small := [repr(each["group"]) for each in every if each["small"] and not each["left_out"]]:
        yield (
            f"the search did not balance what is too small to judge on the test rows: {listed(small)}. Merge each with "
            "another group, or give more rows."
        )
    noisy = [each for each in groups if top and 1.96 * np.sqrt((1 - top) / (top * each["rows"])) > _WIDEST_NOISE]
    if noisy:
        names = listed(f"{each['group']!r} ({each['rows']:,})" for each in noisy)
        yield f"chance alone can move the ratio by over {_WIDEST_NOISE} with so few test rows: {names}."
