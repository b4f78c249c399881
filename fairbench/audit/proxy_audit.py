"""Whether decisions would change in another group, with the proxies moved to match, and through which columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.subjects import Subject
from fairbench.models.interface import blocks
from fairbench.notes import Note
from fairbench.proxies.learning import move_rows, sample_groups
from fairbench.proxies.moved import Moved
from fairbench.proxies.mover import Move, failures
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import PROXY_ASSUMPTIONS
from fairbench.results.records import Fields

_ROWS_A_CALL, _MOST_BY_COLUMN = 100_000, 20_000
_FEWEST_FOR_A_GAP = 30


@dataclass(frozen=True)
class _Gap:
    """A `pair` of groups, the less selected first. `shares` [2, rows] are the rows' parts of each one's weight."""

    classes: Sequence[int]
    selected: np.ndarray
    pair: np.ndarray
    shares: np.ndarray
    size: float

    def closed(self, decisions: np.ndarray, stands_for: np.ndarray | float = 1) -> float:
        """The share of the gap that closes when either group is moved to the other: the mean of the two ways."""
        gained = np.isin(decisions[self.pair[::-1]], self.classes).astype(np.float64) - self.selected
        up, down = (gained * self.shares * stands_for).sum(axis=1)
        return float((up - down) / 2 / self.size)


class ProxyAudit:
    """A case's model against one attribute's learned counterparts.

    `decisions` [groups, rows] are the model's with everybody moved to each group in turn.
    """

    def __init__(self, case: Case, moved: Moved) -> None:
        weights = case.dataset.weights
        self.case, self.moved, self.mover = case, moved, moved.mover
        self.weights = np.ones(len(case.decisions)) if weights is None else weights
        self.decisions = _decide_moved(case.subject, moved.moves)
        self.notes = moved.notes + moved.check_decisions(case.decisions, self.decisions)
        self.failures, self.gap = failures(self.notes), self._widest_gap()

    def check(self) -> Fields:
        """What a record says of the attribute."""
        names, gap = self.mover.names, None
        if self.gap:
            low, high = (names[group] for group in self.gap.pair)
            gap = {"low": low, "high": high, "size": self.gap.size, "closed": self.gap.closed(self.decisions)}
        return {
            "attribute": self.mover.attribute.name,
            **proxy_metrics([self]),
            "passed": not self.failures,
            "failures": self.failures,
            "groups": names,
            "rows": int((self.moved.groups >= 0).sum()),
            "gap": gap,
            **self.mover.figures,
        }

    def proxies(self) -> list[Fields]:
        """What each proxy does when it alone takes its counterpart's value, on a sample of the largest groups."""
        subject, mover, groups, found = self.case.subject, self.mover, self.moved.groups, []
        if not mover.steps or (groups < 0).all():
            return []
        sample = sample_groups(groups, self.moved.order, _MOST_BY_COLUMN, fewest=1)[0]
        stands_for = np.zeros(len(groups))  # how many rows of its group each sampled row stands for
        stands_for[sample] = (np.bincount(groups + 1)[1:] / np.bincount(groups[sample]).clip(min=1))[groups[sample]]
        weights = self.weights * stands_for
        for step in mover.steps:
            place, alone = step.position, []
            for move in self.moved.moves:
                cells = np.where(stands_for[move.rows] > 0, move.changes[place], subject.coded[move.rows, place])
                alone.append(replace(move, changes={place: cells}))
            decisions = _decide_moved(subject, alone)
            flipped = (decisions != subject.own).any(axis=0)
            found.append(
                {
                    "attribute": mover.attribute.name,
                    "column": mover.counterparts.schema.names[place],
                    "reveals": step.reveals,
                    "changes": float(weights @ flipped / (weights.sum() or 1)),
                    "gap_share": self.gap and self.gap.closed(decisions, stands_for),
                    "moved_as": "number" if mover.levels[place].ordered else "category",
                }
            )
        return sorted(found, key=lambda proxy: -proxy["changes"])

    def _widest_gap(self) -> _Gap | None:
        """The least and most selected groups, if they differ by more than chance. A share of less would be noise."""
        groups, favored, own, gaps = self.moved.groups, self.case.dataset.schema.favored, self.case.decisions, []
        large = np.flatnonzero(np.bincount(groups + 1, self.weights > 0)[1:] >= _FEWEST_FOR_A_GAP)
        if len(large) < 2:
            return None
        members = (groups == large[:, None]) * self.weights
        totals = members.sum(axis=1)
        for classes in [favored] if favored else np.unique(own)[::-1, None].tolist():
            selected = np.isin(own, classes)
            rates = members @ selected / totals
            pair = [rates.argmin(), rates.argmax()]
            shares = members[pair] / totals[pair, None]
            variance = (rates * (1 - rates))[pair] @ (shares**2).sum(axis=1)
            if (size := float(np.ptp(rates))) > 2 * np.sqrt(variance):
                gaps.append(_Gap(classes, selected, large[pair], shares, size))
        return max(gaps, key=lambda gap: round(gap.size, 12), default=None)


def audit_proxies(case: Case) -> list[ProxyAudit]:
    """One for each attribute."""
    return [ProxyAudit(case, moved) for moved in move_rows(case.dataset)]


def proxy_metrics(audits: list[ProxyAudit]) -> Fields:
    """Both figures, over the attributes of `audits`. One attribute's failed check leaves them undefined."""
    return dict.fromkeys(PROXY_METRICS) | _figures(audits, Outcomes.metrics)


def add_findings(audits: list[ProxyAudit], fields: Fields) -> None:
    """What a record says of the audits, besides their figures. The gaps are in the rate of the favorable classes."""
    warnings = fields["warnings"]
    warnings.append(Note("proxy_assumptions", PROXY_ASSUMPTIONS, PROXY_METRICS))
    for audit in audits:
        warnings += [audit.mover.finding(f"fta_proxy and tfr_proxy are undefined. {text}") for text in audit.failures]
        warnings += [note for note in audit.notes if note.code == "proxy_check"]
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
    case, weights = audits[0].case, audits[0].weights
    # A row with no counterpart is left out, never counted as fair.
    judged = np.any([each.moved.groups >= 0 for each in audits], axis=0)
    fair = np.vstack([each.decisions == case.decisions for each in audits]).all(axis=0)
    found = measure(Outcomes.of(case.decisions, case.dataset.labels, weights * judged), fair)
    return {f"{name}_proxy": found[name] for name in ("fta", "tfr") if name in found}


def _decide_moved(subject: Subject, moves: list[Move]) -> np.ndarray:
    """Every row's decision after each move, [moves, rows]. The model is asked only about the rows that it alters."""
    decisions = np.tile(subject.own, (len(moves), 1))
    for index, move in enumerate(moves):
        rows, changes = move.rows, move.changes.items()
        asked = np.flatnonzero(np.any([altered(subject.coded[rows, at], cells) for at, cells in changes], axis=0))
        for block in blocks(len(asked), _ROWS_A_CALL):
            part = asked[block]
            decisions[index, rows[part]] = subject.decide(rows[part], {at: cells[part] for at, cells in changes})
    return decisions


def altered(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Which cells change. Going missing is a change, and staying missing is not."""
    return (before != after) & ~(np.isnan(before) & np.isnan(after))
