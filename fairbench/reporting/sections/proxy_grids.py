"""What learned counterparts showed, in words and in a grid. A record and a diagnosis hold the same fields."""

from fairbench.notes import Concern, Note
from fairbench.reporting.document import Row, TextCell, TextGrid
from fairbench.reporting.wording import UNDEFINED, concern_for, finding, percent
from fairbench.results.names import listed
from fairbench.results.records import Fields

MEANINGS = (
    "Reveals: the AUC with which the column alone tells a group from the rest; 0.5 is a guess. Changes: the share of "
    "decisions that change when it alone moves. Gap share: how much of the widest gap in selection rates that closes."
)
_MOST_NAMED, _MOST_SHOWN, _LEAST_GAP_SHARE = 3, 8, 0.05


def proxy_grids(audit: Fields) -> list[TextGrid]:
    """A grid of each attribute's proxies."""
    grids = []
    for check in audit.get("proxy_checks", ()):
        if rows := list(map(_row, _proxies(audit, check))):
            title = f"Proxies of {check['attribute']} ({'estimated' if check['passed'] else 'failed their check'})"
            header, notes = ["Column", "Reveals", "Changes", "Gap share"], [_gap_note(check["gap"])]
            brief = range(_MOST_SHOWN) if len(rows) > _MOST_SHOWN else ()
            grids.append(TextGrid(title, header, rows, notes, brief=brief, brief_note="the columns that change most."))
    if grids:
        grids[-1].notes.append(MEANINGS)
    return grids


def proxy_findings(audit: Fields) -> list[Note]:
    """For each attribute, how many decisions change and through which columns; the worst first."""
    checks = sorted(audit.get("proxy_checks", ()), key=lambda check: (not check["passed"], check["fta_proxy"] or 0))
    return [_finding(check, _proxies(audit, check)) for check in checks]


def proxy_sentence(flip: Fields) -> str:
    """Such as 'refused; approved as Male (sex), whose hours would be 45 (now 38)'."""
    attribute, group = flip["attribute"], flip["group"]
    changes = [
        f"{change['column']} would be {cell_text(change['to'])} (now {cell_text(change['from'])})"
        for change in flip["changes"]
        if change["needed"] and change["column"] != attribute
    ]
    whose = f", whose {listed(changes, len(changes))}" if changes else ""
    who = f"{attribute} {group}" if any(map(str.isdigit, group)) else f"{group} ({attribute})"
    return f"{flip['decision']}; {flip['changed_decision']} as {who}{whose}"


def cell_text(text: str | None) -> str:
    return "missing" if text is None else text


def _finding(check: Fields, proxies: list[Fields]) -> Note:
    name = check["attribute"]
    if not check["passed"]:
        text = f"What the proxies of {name} do could not be estimated."
        return finding("proxies_unchecked", text, Concern.DOUBT, check["failures"][0])
    changed = 1 - check["fta_proxy"]
    if not proxies and not changed:
        return finding("no_proxies", f"No column that may move was found to depend on {name}.")
    if not changed:
        text = f"With the proxies of {name} moved to match another group, no decision is estimated to change."
        return finding("proxies_unbiased", text)
    text = f"With another {name}, and its proxies moved to match, an estimated {percent(changed)} of decisions change."
    behind = [proxy for proxy in proxies if (proxy["gap_share"] or 0) >= _LEAST_GAP_SHARE]
    behind.sort(key=lambda proxy: -proxy["gap_share"])
    shares = [f"{proxy['column']} ({proxy['gap_share']:.0%})" for proxy in behind[:_MOST_NAMED]]
    active = [proxy["column"] for proxy in proxies[:_MOST_NAMED] if proxy["changes"]]
    detail = f"Most change through {listed(active)}." if active else ""
    if shares:
        detail = f"The gap between “{check['gap']['low']}” and “{check['gap']['high']}” runs through {listed(shares)}."
    return finding("proxies_biased", text, concern_for(changed), detail)


def _row(proxy: Fields) -> Row:
    return [
        proxy["column"],
        f"{proxy['reveals']:.2f}",
        TextCell(f"~{proxy['changes']:.1%}", share=proxy["changes"]),
        UNDEFINED if proxy["gap_share"] is None else f"~{proxy['gap_share']:z.0%}",
    ]


def _gap_note(gap: Fields | None) -> str:
    if gap is None:
        return "No two groups differ by more than chance, so there is no gap to share."
    return (
        f"“{gap['low']}” is selected {100 * gap['size']:.1f} points less often than “{gap['high']}”. "
        f"Moving everything together closes about {gap['closed']:z.0%} of that."
    )


def _proxies(audit: Fields, check: Fields) -> list[Fields]:
    return [proxy for proxy in audit["proxies"] if proxy["attribute"] == check["attribute"]]
