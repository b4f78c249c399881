"""A diagnosis in plain words that claim no more than was shown."""

from typing import Any

from fairbench.notes import Concern, blocking
from fairbench.reporting.sections.disparity import gap_findings
from fairbench.reporting.sections.overview import guaranteed
from fairbench.reporting.sections.proxy_grids import proxy_findings
from fairbench.reporting.wording import Finding, concern_for, percent
from fairbench.results.names import counted, either, listed

Fields = dict[str, Any]

_FEW_ROWS = 30  # a smaller group is named only if no larger one can be
_MOST_ATTRIBUTES = 3


def group_label(group: Fields) -> str:
    return "(unknown)" if group["group"] is None else group["group"]


def change_sentence(flip: Fields) -> str:
    """Such as 'refused; approved if sex were Male'."""
    changes = listed((f"{change['column']} were {change['to']}" for change in flip["changes"]), len(flip["changes"]))
    return f"{flip['decision']}; {flip['changed_decision']} if {changes}"


def verdict(diagnosis: Fields) -> list[str]:
    """The first sentence is the one to read if only one is."""
    return list(map(str, diagnosis_findings(diagnosis)))


def diagnosis_findings(diagnosis: Fields) -> list[Finding]:
    """Decisions that an attribute changes come first, unless they are few and a gap between groups is worse."""
    gaps = gap_findings(diagnosis.get("groups", []), diagnosis["favorable"])
    flips = _flip_findings(diagnosis)
    gaps += proxy_findings(diagnosis)
    if not diagnosis["biased"]:
        found = sorted([*gaps, *flips], key=lambda each: -each.concern)
    else:  # the sentences about changed decisions explain one another, so they stay together
        worse = [each for each in gaps if each.concern > flips[0].concern]
        found = [*worse, *flips, *(each for each in gaps if each not in worse)]
    if diagnosis["collapsed"]:
        text = "Nearly everyone gets the same decision, so the fairness figures mean little."
        found.insert(0, Finding(text, Concern.INVALID))
    if diagnosis.get("proxies_automatic"):
        blind = len(diagnosis["unread"]) == len(diagnosis["sensitive"])
        cause = "The model reads no attribute" if blind else "No attribute was found to change a decision by itself"
        text = f"{cause}, so --proxies auto was used: any column that depends on an attribute moves with it."
        found.append(Finding(text, detail="Hold some still with --legitimate, or skip this with --proxies none."))
    elif diagnosis["links"] and not diagnosis["linked"]:
        pairs = listed(f"{link['column']} goes with {link['attribute']}" for link in diagnosis["links"])
        found.append(Finding(f"Linked columns were held still ({pairs}). Add --linked to change them too."))
    return [*(Finding(text, Concern.INVALID) for text in blocking(diagnosis.get("warnings", ()))), *found]


def _flip_findings(diagnosis: Fields) -> list[Finding]:
    reason, ignored = diagnosis.get("undefined"), diagnosis.get("unread", [])
    doubts = [Finding(reason, Concern.DOUBT)] if reason else []
    blind = [Finding(guaranteed(ignored, diagnosis["sensitive"]))] if ignored else []
    if not diagnosis["biased"]:
        if blind and len(ignored) == len(diagnosis["sensitive"]) and not diagnosis["linked"]:
            return doubts + blind
        concern = Concern.DOUBT if diagnosis["undecided"] else Concern.NONE
        return (doubts or [Finding(_headline(diagnosis), concern)]) + blind
    texts = []
    if diagnosis["undecided"] and diagnosis["kind"] != "sampled" and not reason:
        texts.append(f"It is undecided for {counted(diagnosis['undecided'], 'more row')}.")
    active = [attribute for attribute in diagnosis["attributes"] if attribute["biased"]]
    if len(diagnosis["attributes"]) > 1:
        texts.append(_leaders(active, diagnosis["only_together"]))
    for attribute in active[:_MOST_ATTRIBUTES]:
        texts += _groups(attribute, diagnosis["favorable"], in_full=attribute is active[0])
    concern = concern_for(diagnosis["biased"] / diagnosis["rows"])
    return [Finding(_headline(diagnosis), concern), *doubts, *map(Finding, texts), *blind]


def _share(count: int, rows: int, exact: bool) -> str:
    return f"{'' if exact else 'at least '}{count:,} of {counted(rows, 'row')} ({percent(count / rows)})"


def _headline(diagnosis: Fields) -> str:
    names = either(diagnosis["sensitive"])
    if diagnosis["linked"]:
        names += f", with {listed(dict.fromkeys(link['column'] for link in diagnosis['links']))} to match,"
    rows, undecided = diagnosis["rows"], diagnosis["undecided"]
    if diagnosis["biased"]:
        share = _share(diagnosis["biased"], rows, not undecided)
        return f"Changing only {names} changes the model's decision for {share}."
    if not undecided:
        return f"Changing only {names} changes the decision for none of the {counted(rows, 'row')}."
    return (
        f"A search found no row where changing only {names} changes the decision. "
        f"That is no proof: {undecided:,} of {counted(rows, 'row')} stay undecided."
    )


def _leaders(active: list[Fields], only_together: int) -> str:
    if not active:
        return "Each change that was found takes several attributes together."
    leaders = [attribute for attribute in active if attribute["biased"] == active[0]["biased"]]
    exact = not any(attribute["undecided"] for attribute in active)
    names, share = listed(each["attribute"] for each in leaders), _share(active[0]["biased"], active[0]["rows"], exact)
    verb = "changes" if len(leaders) == 1 else "each change"
    together = f" For {counted(only_together, 'row')}, the change takes several attributes." if only_together else ""
    return f"Alone, {names} {verb} the most decisions{'' if exact else ' that were found'}: {share}.{together}"


def _groups(attribute: Fields, favorable: str | None, in_full: bool) -> list[str]:
    name = attribute["attribute"]
    if favorable is None:
        group = _foremost({index: each["biased"] for index, each in enumerate(attribute["groups"])}, attribute)
        if group is None:
            return []
        share = _share(group["biased"], group["rows"], not group["undecided"])
        return [f"By {name}, decisions change most often for “{group_label(group)}”: {share}."]
    sentences, clauses = [], []
    for outcome, other, text in (
        ("loses", "gains", f"are denied “{favorable}” but would get it with another {name}"),
        ("gains", "loses", f"get “{favorable}” but would not with another {name}"),
    ):
        # A group whose rows move both ways equally neither loses nor gains.
        net = {index: each[outcome] - each[other] for index, each in enumerate(attribute["groups"])}
        if group := _foremost(net, attribute):
            share = _share(group[outcome], group["rows"], group["exact"])
            clauses.append(f"“{group_label(group)}” {outcome} most")
            sentences.append(f"By {name}, {clauses[-1]} on balance: {share} {text}.")
    return sentences if in_full or not clauses else [f"By {name}, {' and '.join(clauses)}."]


def _foremost(counts: dict[int, int], attribute: Fields) -> Fields | None:
    """The group with the highest count for its size, if any is above zero."""
    groups = attribute["groups"]
    ranks = {
        index: (groups[index]["rows"] >= _FEW_ROWS, count / groups[index]["rows"])
        for index, count in counts.items()
        if count > 0
    }
    return groups[max(ranks, key=ranks.__getitem__)] if ranks else None
