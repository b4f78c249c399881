"""What learned counterparts showed, in words and in a table. A record and a diagnosis hold the same fields."""

from collections.abc import Mapping
from typing import Any

from fairbench.notes import Concern
from fairbench.reporting.document import UNDEFINED, Listing, TextCell, TextGrid
from fairbench.reporting.wording import Finding, concern_for, percent
from fairbench.results.names import counted, listed

_FLIPS = "Who would get another decision in another group (estimated)"
MEANINGS = (
    "Reveals: the AUC with which the column alone tells a group from the rest; 0.5 is a guess. Changes: the share of "
    "decisions that change when it alone moves. Gap share: how much of the widest gap in selection rates that closes."
)
_MOST_NAMED, _MOST_SHOWN, _LEAST_GAP_SHARE = 3, 8, 0.05


def proxy_grids(found: Mapping[str, Any]) -> list[TextGrid]:
    """A table of each attribute's proxies."""
    grids = []
    for check in found.get("proxy_checks", ()):
        rows = [
            [
                TextCell(proxy["column"]),
                TextCell(f"{proxy['reveals']:.2f}"),
                TextCell(f"~{proxy['changes']:.1%}", share=proxy["changes"]),
                TextCell(UNDEFINED if proxy["gap_share"] is None else f"~{proxy['gap_share']:z.0%}"),
            ]
            for proxy in _proxies(found, check)
        ]
        if rows:
            title = f"Proxies of {check['attribute']} ({'estimated' if check['passed'] else 'failed their check'})"
            header, notes = ["Column", "Reveals", "Changes", "Gap share"], [_gap_note(check)]
            brief = range(_MOST_SHOWN) if len(rows) > _MOST_SHOWN else ()
            grids.append(TextGrid(title, header, rows, notes, brief=brief, brief_note="the columns that change most."))
    if grids:
        grids[-1].notes.append(MEANINGS)
    return grids


def proxy_findings(found: Mapping[str, Any]) -> list[Finding]:
    """For each attribute, how many decisions change and through which columns; the worst first."""
    checks = sorted(found.get("proxy_checks", ()), key=lambda check: (not check["passed"], check["fta_proxy"] or 0))
    return [_finding(check, _proxies(found, check)) for check in checks]


def proxy_listing(diagnosis: Mapping[str, Any], limit: int) -> Listing:
    """A line for each of the first `limit` people whose decision changes."""
    flips = diagnosis.get("proxy_flips", [])
    lines = [f"Row {flip['row']}: {proxy_sentence(flip)}" for flip in flips[: max(limit, 0)]]
    notes = ["Each line names the moved columns that it takes to change the decision."] if lines else []
    if len(lines) < len(flips):
        notes.append(
            f"This lists {len(lines):,} of {counted(len(flips), 'row')}; --to FILE.csv writes them all to "
            "FILE-proxies.csv."
        )
    return Listing(_FLIPS, lines, [" ".join(notes)] if notes else [])


def proxy_sentence(flip: Mapping[str, Any]) -> str:
    """Such as 'refused; approved as Male (sex), whose hours would be 45 (now 38)'."""
    changes = [
        f"{change['column']} would be {_cell(change['to'])} (now {_cell(change['from'])})"
        for change in flip["changes"]
        if change["needed"] and change["column"] != flip["attribute"]
    ]
    whose = f", whose {listed(changes, len(changes))}" if changes else ""
    attribute, group = flip["attribute"], flip["group"]
    who = f"{attribute} {group}" if any(map(str.isdigit, group)) else f"{group} ({attribute})"
    return f"{flip['decision']}; {flip['changed_decision']} as {who}{whose}"


def _finding(check: Mapping[str, Any], proxies: list[dict[str, Any]]) -> Finding:
    name = check["attribute"]
    if not check["passed"]:
        text = f"What the proxies of {name} do could not be estimated."
        return Finding(text, Concern.DOUBT, check["failures"][0])
    changed = 1 - check["fta_proxy"]
    if not proxies and not changed:
        return Finding(f"No column that may move was found to depend on {name}.")
    if not changed:
        return Finding(f"With the proxies of {name} moved to match another group, no decision is estimated to change.")
    text = f"With another {name}, and its proxies moved to match, an estimated {percent(changed)} of decisions change."
    behind = sorted(proxies, key=lambda proxy: -(proxy["gap_share"] or 0))[:_MOST_NAMED]
    shares = [
        f"{proxy['column']} ({proxy['gap_share']:.0%})"
        for proxy in behind
        if (proxy["gap_share"] or 0) >= _LEAST_GAP_SHARE
    ]
    active = [proxy["column"] for proxy in proxies[:_MOST_NAMED] if proxy["changes"]]
    detail = f"Most change through {listed(active)}." if active else ""
    if shares:
        detail = f"The gap between “{check['gap']['low']}” and “{check['gap']['high']}” runs through {listed(shares)}."
    return Finding(text, concern_for(changed), detail)


def _gap_note(check: Mapping[str, Any]) -> str:
    if (gap := check["gap"]) is None:
        return "No two groups differ by more than chance, so there is no gap to share."
    return (
        f"“{gap['low']}” is selected {100 * gap['size']:.1f} points less often than “{gap['high']}”. "
        f"Moving everything together closes about {gap['closed']:z.0%} of that."
    )


def _proxies(found: Mapping[str, Any], check: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [proxy for proxy in found["proxies"] if proxy["attribute"] == check["attribute"]]


def _cell(text: str | None) -> str:
    return "missing" if text is None else text
