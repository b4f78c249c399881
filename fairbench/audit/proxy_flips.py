"""For each person whose decision changes with the proxies moved: one such counterpart, and the columns that did it."""

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.counterexamples import described
from fairbench.audit.diagnosis import Diagnosis
from fairbench.audit.proxy_audit import ProxyAudit, altered


def find_flips(case: Case, audits: list[ProxyAudit]) -> Diagnosis:
    """The counterpart is the first that changes the decision, by attribute and then by the size of its group.

    Counterparts that failed their check are no credible people, so they are passed over. A changed cell is
    marked as needed if the new decision does not stand without it.
    """
    passed = [each for each in audits if not each.failures]
    own, coded = case.decisions, case.subject.coded
    moves = [move for each in passed for move in each.moved.moves]
    decided = np.vstack([own, *(each.decisions for each in passed)])
    first = (decided != own).argmax(axis=0)  # 0, the row as it is, if no move changes its decision
    rows = np.flatnonzero(first)
    chosen, decisions = first[rows] - 1, decided[first[rows], rows]
    changes = {place: coded[rows, place] for move in moves for place in move.changes}
    for index, move in enumerate(moves):
        within = np.searchsorted(move.rows, rows[chosen == index])
        for place, cells in move.changes.items():
            changes[place][chosen == index] = cells[within]

    # Put each column back in turn, the least telling first, and leave it back if the new decision stands.
    attributes, least = {each.mover.position for each in audits}, dict(changes)
    for place in [place for place in reversed(changes) if place not in attributes]:
        if len(moved := np.flatnonzero(altered(coded[rows, place], least[place]))):
            without = {other: cells[moved] for other, cells in least.items() if other != place}
            spare = moved[case.subject.decide(rows[moved], without) == decisions[moved]]
            least[place] = least[place].copy()
            least[place][spare] = coded[rows[spare], place]
    found = Diagnosis({}, rows, own[rows], changes, decisions)
    needed = {case.dataset.schema.names[place]: altered(coded[rows, place], cells) for place, cells in least.items()}
    found.fields["proxy_flips"] = described(case, found)
    for index, flip in enumerate(found.fields["proxy_flips"]):
        flip |= {"attribute": moves[chosen[index]].attribute, "group": moves[chosen[index]].group}
        for change in flip["changes"]:
            del change["linked"]
            change["needed"] = bool(needed[change["column"]][index])
    return found
