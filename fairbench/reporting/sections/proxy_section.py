"""What the proxies do, in findings and grids. A record and a diagnosis hold it in the same fields.

A column's part in a gap is given in points of selection rate. As a share of the gap it can be any size, where two
columns pull opposite ways.
"""

from operator import itemgetter

from fairbench.notes import Concern, Note
from fairbench.reporting.document import Row, TextCell, TextGrid
from fairbench.reporting.sections.disparity import is_below
from fairbench.reporting.wording import concern_for, finding, joined, percent
from fairbench.results.names import listed
from fairbench.results.records import Fields

MEANINGS = (
    "Reveals: the AUC with which the column alone tells a group from the rest; 0.5 is a guess. Changes: the share of "
    "decisions that change when it alone moves. Closes: by how many points of selection rate that narrows a gap."
)
_MOST_PROXIES, _MOST_GAPS, _PROXIES_SHOWN = 3, 4, 8
_LEAST_SHARE = 0.1  # of a gap, for a column to be named in a sentence


def _proxies_of(audit: Fields, check: Fields) -> list[Fields]:
    return [proxy for proxy in audit["proxies"] if proxy["attribute"] == check["attribute"]]


def gaps_of(audit: Fields, check: Fields) -> list[Fields]:
    """The gaps whose drivers are known. A record of 0.2.0 has only the widest, with each proxy's share of it."""
    if "gaps" in check or not check["gap"]:
        return [gap for gap in check.get("gaps", ()) if gap["closed"] is not None]
    drivers = {proxy["column"]: proxy["gap_share"] * check["gap"]["size"] for proxy in _proxies_of(audit, check)}
    return [check["gap"] | {"drivers": drivers}]


def proxy_findings(audit: Fields, drivers: bool = True) -> list[Note]:
    """For each attribute, how many decisions change, and the `drivers` of its first gap; the worst first."""
    checks = sorted(audit.get("proxy_checks", ()), key=lambda check: (not check["passed"], check["fta_proxy"] or 0))
    return [_proxy_finding(audit, check, drivers) for check in checks]


def _proxy_finding(audit: Fields, check: Fields, drivers: bool = False) -> Note:
    name, proxies, gaps = check["attribute"], _proxies_of(audit, check), gaps_of(audit, check)
    if not check["passed"]:
        text = f"What the proxies of {name} do could not be estimated."
        return finding("proxies_unchecked", text, Concern.DOUBT, check["failures"][0])
    changed, doubted = 1 - check["fta_proxy"], check.get("doubts")
    if doubted and concern_for(changed) < Concern.HARM:
        return finding("proxies_unchecked", f"Bias through the proxies of {name} cannot be ruled out.", Concern.DOUBT)
    if not proxies and not changed:
        return finding("no_proxies", f"No column that may move was found to depend on {name}.")
    if not changed:
        text = f"With the proxies of {name} moved to match another group, no decision is estimated to change."
        return finding("proxies_unbiased", text)
    text = f"With another {name}, and its proxies moved to match, an estimated {percent(changed)} of decisions change."
    active = [proxy["column"] for proxy in proxies[:_MOST_PROXIES] if proxy["changes"]]
    detail = f"Most change through {listed(active)}." if active and not gaps else ""
    if gaps and drivers:
        detail = f"{_gap_text(gaps[0])} {_drivers_text(gaps[0])}"
    detail = joined(detail, "The true share may be higher: see the warnings." if doubted else "")
    return finding("proxies_biased", text, concern_for(changed), detail)


def driver_findings(diagnosis: Fields) -> list[Note]:
    """For each harmed group, the columns through which it falls behind."""
    found = []
    for check in filter(itemgetter("passed"), diagnosis.get("proxy_checks", ())):
        for gap in check["gaps"][:_MOST_GAPS]:
            concern = Concern.HARM if is_below(gap["ratio"]) else _proxy_finding(diagnosis, check).concern
            found.append(finding("drivers", f"By {check['attribute']}, {_gap_text(gap)}", concern, _drivers_text(gap)))
    return found


def _points(rate: float) -> str:
    return f"{100 * rate:z.1f}"


def _gap_text(gap: Fields) -> str:
    return f"“{gap['low']}” is selected {_points(gap['size'])} points less often than “{gap['high']}”."


def _drivers_text(gap: Fields) -> str:
    if gap["closed"] is None:
        return "One of the two has too few rows to find the columns behind that."
    ranked = sorted(gap["drivers"].items(), key=lambda pair: -abs(pair[1]))
    named = [(name, part) for name, part in ranked if abs(part) >= _LEAST_SHARE * gap["size"]]
    behind = [f"{name} ({_points(part)} points)" for name, part in named if part > 0][:_MOST_PROXIES]
    against = [f"{name} ({_points(-part)} points)" for name, part in named if part < 0][:_MOST_PROXIES]
    if not behind:
        return f"No one column that moved accounts for much of that; together they close {_closed(gap)} points."
    offset = f", and is offset by {listed(against)}" if against else ""
    return f"The gap runs through {listed(behind)}{offset}."


def _closed(gap: Fields) -> str:
    return _points(gap["closed"] * gap["size"])


def proxy_grids(audit: Fields) -> list[TextGrid]:
    """A grid of each attribute's proxies, with a column for each harmed group."""
    grids = []
    for check in audit.get("proxy_checks", ()):
        gaps = gaps_of(audit, check)
        rows: list[Row] = [
            [
                proxy["column"],
                f"{proxy['reveals']:.2f}",
                TextCell(f"~{proxy['changes']:.1%}", share=proxy["changes"]),
                *(f"~{_points(gap['drivers'][proxy['column']])}" for gap in gaps),
            ]
            for proxy in _proxies_of(audit, check)
        ]
        if rows:
            title = f"Proxies of {check['attribute']} ({'estimated' if check['passed'] else 'failed their check'})"
            header = ["Column", "Reveals", "Changes", *(f"Closes for {gap['low']}" for gap in gaps)]
            brief = range(_PROXIES_SHOWN) if rows[_PROXIES_SHOWN:] else ()
            grids.append(
                TextGrid(
                    title, header, rows, [_gap_note(gaps)], brief=brief, brief_note="the columns that change most."
                )
            )
    if grids:
        grids[-1].notes.append(MEANINGS)
    return grids


def _gap_note(gaps: list[Fields]) -> str:
    closed = listed(f"{_closed(gap)} of {_points(gap['size'])} points for “{gap['low']}”" for gap in gaps)
    return closed and f"Gaps are against “{gaps[0]['high']}”. Moving everything together closes {closed}."
