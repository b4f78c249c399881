"""Whether decisions would change in another group, with the proxies moved to match, and through which columns."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.proxy_gaps import Gap, Gaps
from fairbench.data.grouping import Grouping
from fairbench.models.interface import blocks
from fairbench.notes import Concern, Note
from fairbench.proxies.learning import move_rows
from fairbench.proxies.moved import Moved
from fairbench.proxies.mover import failures
from fairbench.proxies.telling import sample_groups
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import PROXY_ASSUMPTIONS
from fairbench.results.records import Fields

_ROWS_A_CALL, _MOST_BY_COLUMN = 100_000, 20_000


class ProxyAudit:
    """A case's model against one attribute's learned counterparts.

    `decisions` [groups, rows] are the model's with everybody moved to each group in turn.
    """

    def __init__(self, case: Case, moved: Moved, grouping: Grouping) -> None:
        self.case, self.moved, self.mover = case, moved, moved.mover
        self.gaps, self.decisions = Gaps(case, moved, grouping), self._decide(moved.groups >= 0)
        self.notes = moved.notes + moved.check_decisions(case.decisions, self.decisions)
        self.failures = failures(self.notes)
        if not self.failures:
            self.notes += self.gaps.unexplained(self.decisions)

    def check(self) -> Fields:
        """What a record says of the attribute."""
        return {
            "attribute": self.mover.attribute.name,
            **proxy_metrics([self]),
            "passed": not self.failures,
            "failures": self.failures,
            "doubts": [str(note) for note in self.notes if note.concern == Concern.DOUBT],
            "groups": self.mover.names,
            "rows": int((self.moved.groups >= 0).sum()),
            "gap": self.gaps.widest and self._described(self.gaps.widest),
            "gaps": list(map(self._described, self.gaps.harmed)),
            **self.mover.figures,
        }

    def _described(self, gap: Gap) -> Fields:
        """Its `drivers` say how far each column alone narrows it, as a selection rate."""
        alone = self._alone if gap.moves else {}
        return {
            "low": gap.names[0],
            "high": gap.names[1],
            "size": gap.size,
            "ratio": float(gap.rates[0] / gap.rates[1]),
            "closed": self.gaps.closed(gap, self.decisions) / gap.size if gap.moves else None,
            "drivers": {name: self.gaps.closed(gap, each, self._stands_for) for name, each in alone.items()},
        }

    def proxies(self) -> list[Fields]:
        """What each proxy does when it alone takes its counterpart's value."""
        mover, widest, found = self.mover, self.gaps.widest, []
        if (self.moved.groups < 0).all():
            return []
        weights = self.gaps.weights * self._stands_for
        for step in mover.steps:
            name = step.proxy.name
            flipped = (self._alone[name] != self.case.subject.own).any(axis=0)
            found.append(
                {
                    "attribute": mover.attribute.name,
                    "column": name,
                    "reveals": step.reveals,
                    "changes": float(weights @ flipped / (weights.sum() or 1)),
                    "gap_share": widest and self.gaps.closed(widest, self._alone[name], self._stands_for) / widest.size,
                    "moved_as": "number" if step.proxy.ordered else "category",
                }
            )
        return sorted(found, key=lambda proxy: -proxy["changes"])

    @cached_property
    def _stands_for(self) -> np.ndarray:
        """The largest groups are sampled. This is how many of its group each row stands for [rows]; 0 if not drawn."""
        groups = self.moved.groups
        sample = sample_groups(groups, self.moved.order, _MOST_BY_COLUMN, fewest=1)[0]
        stands_for = np.zeros(len(groups))
        stands_for[sample] = (np.bincount(groups + 1)[1:] / np.bincount(groups[sample]).clip(min=1))[groups[sample]]
        return stands_for

    @cached_property
    def _alone(self) -> dict[str, np.ndarray]:
        """For each proxy, and the attribute if it is read: the decisions [groups, rows] when only that column moves."""
        mover, drawn = self.mover, self._stands_for > 0
        own = [] if mover.attribute.name in self.case.subject.unread else [mover.position]
        places = own + [step.proxy.position for step in mover.steps]
        return {mover.counterparts.schema.names[place]: self._decide(drawn, [place]) for place in places}

    def _decide(self, among: np.ndarray, places: Sequence[int] = ()) -> np.ndarray:
        """The decisions [groups, rows] when those `among` [rows] move, in the columns at `places` or else in all.

        The model is asked only about the rows that a move alters. A decision is a byte, as every column's are kept.
        """
        subject = self.case.subject
        decisions = np.tile(subject.own.astype(np.int8), (len(self.moved.moves), 1))
        for decided, move in zip(decisions, self.moved.moves, strict=True):
            rows, changes = move.rows, [(at, move.changes[at]) for at in places or move.changes]
            alters = np.any([altered(subject.coded[rows, at], cells) for at, cells in changes], axis=0)
            asked = np.flatnonzero(alters & among[rows])
            for block in blocks(len(asked), _ROWS_A_CALL):
                part = asked[block]
                decided[rows[part]] = subject.decide(rows[part], {at: cells[part] for at, cells in changes})
        return decisions


def audit_proxies(case: Case) -> list[ProxyAudit]:
    """One for each attribute."""
    return [ProxyAudit(case, *each) for each in zip(move_rows(case.dataset), case.dataset.groupings, strict=True)]


def proxy_metrics(audits: list[ProxyAudit]) -> Fields:
    """Both figures, over the attributes of `audits`. One attribute's failed check leaves them undefined."""
    return dict.fromkeys(PROXY_METRICS) | _figures(audits, Outcomes.metrics)


def add_findings(audits: list[ProxyAudit], fields: Fields) -> None:
    """What a record says of the audits, besides their figures. The gaps are in the rate of the favorable classes."""
    warnings = fields["warnings"]
    warnings.append(Note("proxy_assumptions", PROXY_ASSUMPTIONS, PROXY_METRICS))
    for audit in audits:
        warnings += [audit.mover.finding(f"fta_proxy and tfr_proxy are undefined. {text}") for text in audit.failures]
        warnings += [note for note in audit.notes if note not in audit.failures]
    fields["proxies"] = [proxy for audit in audits for proxy in audit.proxies()]
    fields["proxy_checks"] = [audit.check() for audit in audits]


def analyse(case: Case, fields: Fields) -> None:
    """The 95% intervals are over the rows. They take the counterparts as given."""
    if not case.is_fixed:
        fields["metrics"] |= dict.fromkeys(PROXY_METRICS)
        fields["undefined"] |= dict.fromkeys(PROXY_METRICS, str(case.untestable))
        return
    audits = audit_proxies(case)
    for table, audit in zip(fields["groups"], audits, strict=False):
        table |= proxy_metrics([audit])
        table["intervals"] |= _figures([audit], Outcomes.intervals)
    fields["metrics"] |= proxy_metrics(audits)
    fields["intervals"] |= _figures(audits, Outcomes.intervals)
    fields["audit"]["estimated"] += PROXY_METRICS
    add_findings(audits, fields)
    if failed := [text for each in audits for text in each.failures]:
        fields["undefined"] |= dict.fromkeys(PROXY_METRICS, failed[0])


def _figures(audits: list[ProxyAudit], measure: Callable[..., Fields]) -> Fields:
    if any(each.failures for each in audits):
        return {}
    case, weights = audits[0].case, audits[0].gaps.weights
    # A row with no counterpart is left out, never counted as fair.
    judged = np.any([each.moved.groups >= 0 for each in audits], axis=0)
    fair = np.vstack([each.decisions == case.decisions for each in audits]).all(axis=0)
    found = measure(Outcomes.of(case.decisions, case.dataset.labels, weights * judged), fair)
    return {f"{name}_proxy": found[name] for name in ("fta", "tfr") if name in found}


def altered(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Which cells change. Going missing is a change, and staying missing is not."""
    return (before != after) & ~(np.isnan(before) & np.isnan(after))
