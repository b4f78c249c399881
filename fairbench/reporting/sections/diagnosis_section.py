"""The section that `fairbench explain` adds to a document: its grids, and findings that claim no more than was shown.

A *diagnosis* is the plain data that `explain --json` prints.
"""

from collections.abc import Iterator
from itertools import product
from operator import itemgetter

from fairbench.notes import Concern, Note, blocking
from fairbench.reporting.document import ReportSection, Row, TextCell, TextGrid
from fairbench.reporting.sections.assembly import own_grids
from fairbench.reporting.sections.audit_grids import evenly, group_grids
from fairbench.reporting.sections.disparity import REQUIREMENTS, gap_findings, is_single
from fairbench.reporting.sections.proxy_section import driver_findings, proxy_findings, proxy_grids
from fairbench.reporting.wording import (
    collapse_finding,
    concern_for,
    finding,
    guaranteed,
    in_full,
    joined,
    percent,
    subject,
    worst_first,
)
from fairbench.results.exhibits import findings_in
from fairbench.results.names import counted, either, in_words, listed, method_label
from fairbench.results.records import Fields, Record

_CURVE_POINTS = 9
_SHARES = {"Biased": "biased", "Lose": "loses", "Gain": "gains"}
_FEW_ROWS = 30  # a smaller group is named only if no larger one can be
_MOST_ATTRIBUTES = 3


def diagnosis_section(diagnosis: Fields, limit: int, alone: bool) -> ReportSection:
    """It lists `limit` people at most. Where it stands `alone`, it takes in the audit's groups and proxies."""
    method = diagnosis["method"] and method_label(diagnosis["method"])
    model = joined(*dict.fromkeys([method, diagnosis["model"]])) or "A model"
    heading = f"{model} on {diagnosis['dataset']}, sensitive: {', '.join(diagnosis['sensitive'])}"
    section = ReportSection(heading, diagnosis["verdict"], list(_grids(diagnosis, limit, alone)), diagnosis["warnings"])
    if diagnosis.get("unread"):
        section.omit_unread()
    return section


def _grids(diagnosis: Fields, limit: int, alone: bool) -> Iterator[TextGrid]:
    active, favorable = _active(diagnosis), diagnosis["favorable"]
    yield from own_grids(diagnosis)
    # The audit's tables are repeated only where there is nothing else to show.
    if alone and not _has_news(diagnosis):
        yield from group_grids({"groups": list(filter(is_single, diagnosis.get("groups", ())))})
    if diagnosis["biased"] or not (alone and (_is_blind(diagnosis) or diagnosis.get("undefined"))):
        yield _attribute_grid(diagnosis)
    yield from (_group_grid(attribute, favorable, attribute is active[-1]) for attribute in active)
    if alone:
        yield from proxy_grids(diagnosis)
    yield from (_curve_grid(attribute, favorable) for attribute in active if attribute["curve"])
    yield from _listings(diagnosis, limit)


def _matrix_grid(title: str, header: list[str], named: list[tuple[str, Fields]], notes: list[str]) -> TextGrid:
    """A line for each of the `named` entries. `header` heads their names, and then the shares that come first."""
    rows: list[Row] = []
    for name, entry in named:
        row: list[str | TextCell] = [name, f"{entry['rows']:,}"]
        for heading in header[1:]:
            share = _part(entry, _SHARES[heading])
            # "at least under 0.1%" says nothing; the count beside it does
            text = percent(share, "<0.1%", ">99.9%") if entry["exact"] else "≥" + percent(share, "0.0%", "99.9%")
            row.append(TextCell(text, share=share))
        for truth, state in product(("true", "false"), ("fair", "biased")):
            mark = "≥" if entry["counts"][f"{truth}_undecided"] else ""
            row.append(f"{mark}{entry['counts'][f'{truth}_{state}']:,}")
        rows.append([*row, f"{entry['undecided']:,}"])
    undecided = "Undecided" if any(entry["undecided"] for _, entry in named) else None
    if undecided:
        notes.append("An undecided row is neither proved fair nor shown to be biased.")
    if not all(entry["exact"] for _, entry in named):
        notes.append("≥ marks a lower bound.")
    columns = [header[0], "Rows", *header[1:], "True fair", "True biased", "False fair", "False biased", undecided]
    return TextGrid(title, columns, rows, notes, stacked=True)


def _part(entry: Fields, outcome: str) -> float:
    """The share of an entry's rows that have the `outcome`; by weight, where they have weights."""
    return entry["weighted"][outcome] if "weighted" in entry else entry[outcome] / entry["rows"]


def _attribute_grid(diagnosis: Fields) -> TextGrid:
    named = [(attribute["attribute"], attribute) for attribute in diagnosis["attributes"]]
    if len(named) > 1:
        named = [*((f"{name} alone", entry) for name, entry in named), ("Any of them", diagnosis)]
    return _matrix_grid("Fairness confusion matrix", ["Change", "Biased"], named, list(_matrix_notes(diagnosis)))


def _matrix_notes(diagnosis: Fields) -> Iterator[str]:
    yield "Counts of rows. True means correct. Biased means that the change can alter the decision."
    if "weighted" in diagnosis:
        yield "Shares are weighted, and counts are not."
    if ignored := diagnosis.get("unread"):
        yield f"The model does not read {either(ignored)}, so no row can count as biased by that alone."
    labelled = sum(diagnosis["counts"].values())
    if labelled < diagnosis["rows"]:
        yield f"True and false need a label, which {labelled:,} of {diagnosis['rows']:,} rows have. Biased uses all."
    if beyond := diagnosis["beyond_audit"]:
        exhaustive = diagnosis["kind"] == "exhaustive"
        cause = "it replaces missing or unlisted values" if exhaustive else "its search is coarser"
        yield f"`evaluate` finds {counted(beyond, 'biased row')} fewer, since {cause}."


def _group_grid(attribute: Fields, favorable: str | None, last: bool) -> TextGrid:
    name, named = attribute["attribute"], [(_group_label(group), group) for group in attribute["groups"]]
    if favorable is None:
        return _matrix_grid(f"Whose decisions change by {name}", ["Group", "Biased"], named, [])
    note = (
        f"Only the table's own attribute changes. Lose: the share of the group that is denied “{favorable}” but would "
        "get it with another value. Gain: the reverse."
    )
    return _matrix_grid(f"Who loses and who gains by {name}", ["Group", "Lose", "Gain"], named, [note] if last else [])


def _curve_grid(attribute: Fields, favorable: str | None) -> TextGrid:
    name, curve = attribute["attribute"], attribute["curve"]
    labels = curve["labels"]
    rates = {decision: shares for decision, shares in curve["rates"].items() if favorable in (None, decision)}
    places = sorted(set(evenly(len(labels), _CURVE_POINTS)))
    rows = [[each, *(percent(shares[place]) for place in places)] for each, shares in rates.items()]
    subject, note = "each decision", ""
    if len(rates) == 1:
        ((decision, shares),) = rates.items()
        low, high = (f"{percent(end)} at {labels[shares.index(end)]}" for end in (min(shares), max(shares)))
        subject, note = f"“{decision}”", f"Lowest: {low}. Highest: {high}."
    title, header = f"Rate of {subject} if everyone had the same {name}", [name, *(labels[place] for place in places)]
    return TextGrid(title, header, rows, [note], curve=curve | {"attribute": name, "rates": rates})


def _listings(diagnosis: Fields, limit: int) -> Iterator[TextGrid]:
    """The people whose decision changes: by the attributes alone, and with their proxies."""

    def listing(title: str, legend: str, flips: list[Fields], file: str) -> TextGrid:
        distinct = list({flip["row"]: flip for flip in flips}.values())  # --counts repeats a row
        lines = [flip_sentence(diagnosis, flip) for flip in distinct[:limit]]
        meaning = f"Selected means “{favorable}”." if _is_selection(diagnosis) else ""
        cut = f"This lists {len(lines):,} of {counted(len(flips), 'row')}; --to FILE.csv writes them all{file}."
        cut = cut if distinct[limit:] else ""
        return (
            TextGrid(title, notes=[joined(meaning, legend, cut)], lines=lines) if lines else TextGrid("", notes=[cut])
        )

    favorable, legend = diagnosis["favorable"], "Rows are numbered from 1, without the header."
    if not diagnosis["smallest_is_exact"]:
        legend += " Not every value could be tried, so a smaller change may exist."
    yield listing("The smallest change that flips each biased row", legend, diagnosis["flips"], "")
    # The people behind the gaps come first: those of a harmed group, who would be selected in the one above it.
    gaps = {
        (check["attribute"], gap["low"], gap["high"], favorable)
        for check in diagnosis.get("proxy_checks", ())
        for gap in check["gaps"]
    }
    person = itemgetter("attribute", "own_group", "group", "changed_decision")
    moved = sorted(diagnosis.get("proxy_flips", ()), key=lambda flip: person(flip) not in gaps)
    yield listing(
        "Who would get another decision in another group (estimated)",
        "Each line names the moved columns that it takes to change the decision.",
        moved,
        " to FILE-proxies.csv",
    )


def _group_label(group: Fields) -> str:
    return "(unknown)" if group["group"] is None else group["group"]


def flip_sentence(diagnosis: Fields, flip: Fields) -> str:
    """Such as 'Row 12 is not selected, but would be if sex were Male instead of Female.'"""
    causes = [
        f"{change['column']} were {in_words(change['to'])} instead of {in_words(change['from'])}"
        for change in flip["changes"]
        if change.get("needed", True) and change["column"] != flip.get("attribute")
    ]
    if "group" in flip:
        causes.insert(0, f"{flip['attribute']} were {flip['group']} instead of {flip['own_group']}")
    outcome = f"gets “{flip['decision']}”, but would get “{flip['changed_decision']}”"
    if _is_selection(diagnosis):
        selected = flip["decision"] == diagnosis["favorable"]
        outcome = "is selected, but would not be" if selected else "is not selected, but would be"
    return f"Row {flip['row']} {outcome} if {listed(causes, len(causes))}."


def _is_selection(diagnosis: Fields) -> bool:
    return len(diagnosis["classes"]) == 2 and diagnosis["favorable"] in diagnosis["classes"]


def _active(diagnosis: Fields) -> list[Fields]:
    """An attribute that changes nothing has nothing more to show."""
    return [attribute for attribute in diagnosis["attributes"] if attribute["biased"]]


def verdict(diagnosis: Fields) -> list[str]:
    """The first sentence is the one to read if only one is."""
    return in_full(diagnosis_findings(diagnosis))


def diagnosis_findings(diagnosis: Fields) -> Iterator[Note]:
    """What an audit does not say comes first: whose decisions change, and why. Only a worse gap leads ahead of it."""
    for text in blocking(diagnosis["warnings"]):
        yield finding("blocked", text, Concern.INVALID)
    if diagnosis["collapsed"]:
        yield collapse_finding()
    gaps, flips = gap_findings(diagnosis), list(_flip_findings(diagnosis))
    drivers, moved = driver_findings(diagnosis), proxy_findings(diagnosis, drivers=False)
    shown = findings_in(Record.model_construct(tables=diagnosis["tables"]))
    if _has_news(diagnosis):  # one sentence recalls the worst plain gap, and the rest are left to the audit
        recalled = [finding(each.code, each, each.concern) for each in gaps if each.code in REQUIREMENTS][:1]
        limits = [each for each in gaps if each.concern and each.code not in REQUIREMENTS]
        others = worst_first(drivers + shown + moved + recalled + limits)
    else:
        # That every group meets the rule overall would read as an all-clear, beside a subgroup where one does not.
        gaps = [each for each in gaps if each.code != "no_gap" or not diagnosis.get("subgroups")]
        others = drivers + gaps + moved + shown
    if diagnosis["biased"]:  # the sentences about changed decisions explain one another, so they stay together
        worse = [each for each in others if each.concern > flips[0].concern]
        yield from dict.fromkeys(worse + flips + others)
    else:
        yield from worst_first(others + flips)
    if diagnosis.get("proxies_automatic"):
        text = "Any column that depends on an attribute was moved with it, as --proxies auto does."
        remedy = "Hold some still with --legitimate, or skip this with --proxies none."
        yield finding("proxies_automatic", text, detail=remedy)
    if diagnosis["links"] and not diagnosis["linked"] and (diagnosis["biased"] or "proxies" not in diagnosis):
        pairs = listed(f"{link['column']} goes with {link['attribute']}" for link in diagnosis["links"])
        yield finding("links_held", f"Linked columns were held still ({pairs}). Add --linked to change them too.")


def _has_news(diagnosis: Fields) -> bool:
    return bool(diagnosis["biased"] or diagnosis.get("proxy_flips"))


def _is_blind(diagnosis: Fields) -> bool:
    return len(diagnosis.get("unread", ())) == len(diagnosis["sensitive"])


def _flip_findings(diagnosis: Fields) -> Iterator[Note]:
    reason, ignored = diagnosis.get("undefined"), diagnosis.get("unread")
    rows, biased, undecided = diagnosis["rows"], diagnosis["biased"], diagnosis["undecided"]
    names = either(diagnosis["sensitive"])
    if diagnosis["linked"]:
        names += f", with {listed(dict.fromkeys(link['column'] for link in diagnosis['links']))} to match,"
    if biased:
        text = f"Changing only {names} changes the model's decision for {_share(diagnosis)}."
        yield finding("biased", text, concern_for(_part(diagnosis, "biased")))
    if reason:
        yield finding("untested", reason, Concern.DOUBT)
    elif biased:
        if undecided and diagnosis["kind"] != "sampled":
            yield finding("undecided", f"It is undecided for {counted(undecided, 'more row')}.")
    elif diagnosis["linked"] or not _is_blind(diagnosis):
        every = counted(rows, "row")
        if undecided:
            text = f"A search found no row where changing only {names} changes the decision."
            yield finding(
                "unproved", f"{text} That is no proof: {undecided:,} of {every} stay undecided.", Concern.DOUBT
            )
        else:
            yield finding("unbiased", f"Changing only {names} changes the decision for none of the {every}.")
    if biased:
        yield from (finding("affected", text) for text in _affected(diagnosis))
    if ignored:
        yield finding("blind", guaranteed(ignored, diagnosis["sensitive"]))


def _share(entry: Fields, outcome: str = "biased") -> str:
    share = percent(_part(entry, outcome)) + (" by weight" if "weighted" in entry else "")
    return f"{'' if entry['exact'] else 'at least '}{entry[outcome]:,} of {counted(entry['rows'], 'row')} ({share})"


def _affected(diagnosis: Fields) -> Iterator[str]:
    """Which attributes change most decisions, and whose. The first attribute's groups come with their figures."""
    active, favorable = _active(diagnosis), diagnosis["favorable"]
    if len(diagnosis["attributes"]) > 1:
        yield _leaders(active, diagnosis["only_together"])
    for attribute in active[:_MOST_ATTRIBUTES]:
        name, groups = attribute["attribute"], attribute["groups"]
        if favorable is None:
            if group := _foremost(groups, "biased"):
                yield f"By {name}, decisions change most often for “{_group_label(group)}”: {_share(group)}."
            continue
        for outcome, opposite, text in (
            ("loses", "gains", f"are denied “{favorable}” but would get it"),
            ("gains", "loses", f"get “{favorable}” but would not"),
        ):
            if group := _foremost(groups, outcome, opposite):
                figures = f": {_share(group, outcome)} {text} with another {name}" if attribute is active[0] else ""
                yield f"By {name}, “{_group_label(group)}” {outcome} most on balance{figures}."


def _leaders(active: list[Fields], only_together: int) -> str:
    if not active:
        return "Each change that was found takes several attributes together."
    most, found = _part(active[0], "biased"), "" if all(each["exact"] for each in active) else " that were found"
    leaders = subject([each["attribute"] for each in active if _part(each, "biased") == most], "changes", "each change")
    together = f" For {counted(only_together, 'row')}, the change takes several attributes." if only_together else ""
    return f"Alone, {leaders} the most decisions{found}: {_share(active[0])}.{together}"


def _foremost(groups: list[Fields], outcome: str, opposite: str = "") -> Fields | None:
    """The group with most of `outcome` for its size. One whose rows move both ways equally neither loses nor gains."""

    def net(group: Fields) -> float:
        return _part(group, outcome) - (_part(group, opposite) if opposite else 0)

    ahead = [group for group in groups if net(group) > 0]
    return max(ahead, key=lambda group: (group["rows"] >= _FEW_ROWS, net(group)), default=None)
