"""A diagnosis in plain words that claim no more than was shown."""

from collections.abc import Iterator

from fairbench.notes import Concern, Note, blocking
from fairbench.reporting.sections.disparity import gap_findings
from fairbench.reporting.sections.proxy_grids import proxy_findings
from fairbench.reporting.wording import (
    collapse_finding,
    concern_for,
    finding,
    guaranteed,
    in_full,
    percent,
    subject,
    worst_first,
)
from fairbench.results.names import counted, either, listed
from fairbench.results.records import Fields

_FEW_ROWS = 30  # a smaller group is named only if no larger one can be
_MOST_ATTRIBUTES = 3


def group_label(group: Fields) -> str:
    return "(unknown)" if group["group"] is None else group["group"]


def change_sentence(flip: Fields) -> str:
    """Such as 'refused; approved if sex were Male'."""
    changes = [f"{change['column']} were {change['to']}" for change in flip["changes"]]
    return f"{flip['decision']}; {flip['changed_decision']} if {listed(changes, len(changes))}"


def active_attributes(diagnosis: Fields) -> list[Fields]:
    """An attribute that changes nothing has nothing more to show."""
    return [attribute for attribute in diagnosis["attributes"] if attribute["biased"]]


def verdict(diagnosis: Fields) -> list[str]:
    """The first sentence is the one to read if only one is."""
    return in_full(diagnosis_findings(diagnosis))


def diagnosis_findings(diagnosis: Fields) -> Iterator[Note]:
    """Decisions that an attribute changes come first, unless they are few and a gap between groups is worse."""
    for text in blocking(diagnosis["warnings"]):
        yield finding("blocked", text, Concern.INVALID)
    if diagnosis["collapsed"]:
        yield collapse_finding()
    gaps, flips = gap_findings(diagnosis) + proxy_findings(diagnosis), list(_flip_findings(diagnosis))
    if diagnosis["biased"]:  # the sentences about changed decisions explain one another, so they stay together
        worse = [each for each in gaps if each.concern > flips[0].concern]
        yield from (*worse, *flips, *(each for each in gaps if each not in worse))
    else:
        yield from worst_first(gaps + flips)
    if diagnosis.get("proxies_automatic"):
        cause = "No attribute was found to change a decision by itself"
        if _is_blind(diagnosis):
            cause = "The model reads no attribute"
        text = f"{cause}, so --proxies auto was used: any column that depends on an attribute moves with it."
        remedy = "Hold some still with --legitimate, or skip this with --proxies none."
        yield finding("proxies_automatic", text, detail=remedy)
    elif diagnosis["links"] and not diagnosis["linked"]:
        pairs = listed(f"{link['column']} goes with {link['attribute']}" for link in diagnosis["links"])
        yield finding("links_held", f"Linked columns were held still ({pairs}). Add --linked to change them too.")


def _is_blind(diagnosis: Fields) -> bool:
    return len(diagnosis.get("unread", ())) == len(diagnosis["sensitive"])


def _flip_findings(diagnosis: Fields) -> Iterator[Note]:
    reason, ignored = diagnosis.get("undefined"), diagnosis.get("unread")
    rows, biased, undecided = diagnosis["rows"], diagnosis["biased"], diagnosis["undecided"]
    names = either(diagnosis["sensitive"])
    if diagnosis["linked"]:
        names += f", with {listed(dict.fromkeys(link['column'] for link in diagnosis['links']))} to match,"
    if biased:
        text = f"Changing only {names} changes the model's decision for {_share(biased, rows, not undecided)}."
        yield finding("biased", text, concern_for(biased / rows))
    if reason:
        yield finding("untested", reason, Concern.DOUBT)
    elif biased:
        if undecided and diagnosis["kind"] != "sampled":
            yield finding("undecided", f"It is undecided for {counted(undecided, 'more row')}.")
    elif diagnosis["linked"] or not _is_blind(diagnosis):
        yield _none_found(names, rows, undecided)
    if biased:
        yield from (finding("affected", text) for text in _affected(diagnosis))
    if ignored:
        yield finding("blind", guaranteed(ignored, diagnosis["sensitive"]))


def _share(count: int, rows: int, exact: bool) -> str:
    return f"{'' if exact else 'at least '}{count:,} of {counted(rows, 'row')} ({percent(count / rows)})"


def _none_found(names: str, rows: int, undecided: int) -> Note:
    every = counted(rows, "row")
    if not undecided:
        return finding("unbiased", f"Changing only {names} changes the decision for none of the {every}.")
    text = f"A search found no row where changing only {names} changes the decision."
    return finding("unproved", f"{text} That is no proof: {undecided:,} of {every} stay undecided.", Concern.DOUBT)


def _affected(diagnosis: Fields) -> Iterator[str]:
    """Which attributes change most decisions, and whose."""
    active = active_attributes(diagnosis)
    if len(diagnosis["attributes"]) > 1:
        yield _leaders(active, diagnosis["only_together"])
    for attribute in active[:_MOST_ATTRIBUTES]:
        yield from _groups(attribute, diagnosis["favorable"], at_length=attribute is active[0])


def _leaders(active: list[Fields], only_together: int) -> str:
    if not active:
        return "Each change that was found takes several attributes together."
    most, exact = active[0]["biased"], not any(attribute["undecided"] for attribute in active)
    leaders = subject([each["attribute"] for each in active if each["biased"] == most], "changes", "each change")
    share = _share(most, active[0]["rows"], exact)
    together = f" For {counted(only_together, 'row')}, the change takes several attributes." if only_together else ""
    return f"Alone, {leaders} the most decisions{'' if exact else ' that were found'}: {share}.{together}"


def _groups(attribute: Fields, favorable: str | None, at_length: bool) -> Iterator[str]:
    name, groups = attribute["attribute"], attribute["groups"]
    if favorable is None:
        if group := _foremost(groups, "biased"):
            share = _share(group["biased"], group["rows"], not group["undecided"])
            yield f"By {name}, decisions change most often for “{group_label(group)}”: {share}."
        return
    clauses = []
    for outcome, opposite, text in (
        ("loses", "gains", f"are denied “{favorable}” but would get it with another {name}"),
        ("gains", "loses", f"get “{favorable}” but would not with another {name}"),
    ):
        if group := _foremost(groups, outcome, opposite):
            clauses.append(f"“{group_label(group)}” {outcome} most")
            if at_length:
                share = _share(group[outcome], group["rows"], group["exact"])
                yield f"By {name}, {clauses[-1]} on balance: {share} {text}."
    if clauses and not at_length:
        yield f"By {name}, {' and '.join(clauses)}."


def _foremost(groups: list[Fields], outcome: str, opposite: str = "") -> Fields | None:
    """The group with most of `outcome` for its size. One whose rows move both ways equally neither loses nor gains."""

    def net(group: Fields) -> int:
        return group[outcome] - group.get(opposite, 0)

    ahead = [group for group in groups if net(group) > 0]
    return max(ahead, key=lambda group: (group["rows"] >= _FEW_ROWS, net(group) / group["rows"]), default=None)
