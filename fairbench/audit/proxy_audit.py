"""Whether decisions would change in another group, with the proxies moved to match, and through which columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.subjects import Subject
from fairbench.data.counterparts import Changes
from fairbench.models.interface import blocks
from fairbench.notes import Note
from fairbench.proxies.checking import check_decisions, failures
from fairbench.proxies.learning import Moved, MovedAttribute, move_rows, sample_groups
from fairbench.proxies.mover import Move
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import PROXY_ASSUMPTIONS
from fairbench.results.records import Fields

_ROWS_A_CALL, _MOST_BY_COLUMN = 100_000, 20_000
_FEWEST_FOR_A_GAP = 30


@dataclass(frozen=True)
class AttributeAudit:
    """A model's `decisions` for each of an attribute's moves, and which rows keep their own in all of them."""

    moved: MovedAttribute
    decisions: list[np.ndarray]
    fair: np.ndarray
    notes: list[Note]

    @property
    def failures(self) -> list[str]:
        return failures(self.notes)

    @property
    def name(self) -> str:
        return self.moved.mover.attribute.name


@dataclass(frozen=True)
class ProxyAudit:
    """A case's model against learned counterparts."""

    case: Case
    moved: Moved
    attributes: list[AttributeAudit]

    @classmethod
    def of(cls, case: Case) -> Self:
        moved, own, attributes = move_rows(case.dataset), case.decisions, []
        for attribute in moved.attributes:
            decisions = [_decide_changed(case.subject, move.rows, move.changes) for move in attribute.moves]
            fair, notes = np.ones(len(own), dtype=bool), list(attribute.notes)
            for move, decided in zip(attribute.moves, decisions, strict=True):
                fair[move.rows] &= decided == own[move.rows]
            if attribute.peers:
                notes += check_decisions(attribute.mover, attribute.peers, attribute.moves, own, decisions)
            attributes.append(AttributeAudit(attribute, decisions, fair, notes))
        return cls(case, moved, attributes)

    @property
    def weights(self) -> np.ndarray:
        weights = self.case.dataset.weights
        return np.ones(len(self.case.decisions)) if weights is None else weights

    def metrics(self, attributes: Sequence[AttributeAudit] | None = None) -> dict[str, float | None]:
        """Both figures, over every attribute or over some. One attribute's failed check leaves them undefined."""
        return dict.fromkeys(PROXY_METRICS) | self._figures(Outcomes.metrics, attributes or self.attributes)

    def intervals(self, attributes: Sequence[AttributeAudit] | None = None) -> Fields:
        """95% intervals over the rows. They take the counterparts as given."""
        return self._figures(Outcomes.intervals, attributes or self.attributes)

    def warnings(self) -> list[Note]:
        found = [Note("proxy_assumptions", PROXY_ASSUMPTIONS, PROXY_METRICS)]
        for each in self.attributes:
            for text in each.failures:
                undefined = f"fta_proxy and tfr_proxy are undefined. {text}"
                found.append(Note("proxy_check", undefined, PROXY_METRICS, each.name))
            found += [note for note in each.notes if note.code == "proxy_check"]
        return found

    def fields(self) -> Fields:
        """What a record says of the audit. The gaps are in the rate of the favorable classes."""
        proxies, checks = [], []
        for each in self.attributes:
            gap = self._widest_gap(each.moved)
            proxies += sorted(self._proxies(each, gap), key=lambda proxy: -proxy["changes"])
            checks.append(
                {
                    "attribute": each.name,
                    **self.metrics([each]),
                    "passed": not each.failures,
                    "failures": each.failures,
                    "groups": each.moved.mover.names,
                    "rows": int((each.moved.groups >= 0).sum()),
                    "gap": gap and gap.fields(each),
                    **each.moved.mover.figures,
                }
            )
        return {"proxies": proxies, "proxy_checks": checks}

    def _figures(self, measure: Callable[..., Fields], attributes: Sequence[AttributeAudit]) -> Fields:
        if any(each.failures for each in attributes):
            return {}
        # A row with no counterpart is left out, never counted as fair.
        judged = np.any([each.moved.groups >= 0 for each in attributes], axis=0)
        fair = np.all([each.fair for each in attributes], axis=0)
        found = measure(Outcomes.of(self.case.decisions, self.case.dataset.labels, self.weights * judged), fair)
        return {f"{name}_proxy": found[name] for name in ("fta", "tfr") if name in found}

    def _proxies(self, audit: AttributeAudit, gap: "_Gap | None") -> list[Fields]:
        """What each proxy does when it alone takes its counterpart's value, on a sample of the largest groups."""
        subject, moved, found, groups = self.case.subject, audit.moved, [], audit.moved.groups
        if not moved.mover.steps or (groups < 0).all():
            return []
        sample = sample_groups(groups, self.moved.order, _MOST_BY_COLUMN, fewest=1)[0]
        stands_for = np.zeros(len(groups))  # how many rows of its group each sampled row stands for
        stands_for[sample] = (np.bincount(groups + 1)[1:] / np.bincount(groups[sample]).clip(min=1))[groups[sample]]
        weights = self.weights * stands_for
        for step in moved.mover.steps:
            flipped, decisions = np.zeros(len(groups), dtype=bool), []
            for move in moved.moves:
                own = subject.coded[move.rows, step.position]
                alone = {step.position: np.where(stands_for[move.rows] > 0, move.changes[step.position], own)}
                decisions.append(_decide_changed(subject, move.rows, alone))
                flipped[move.rows] |= decisions[-1] != subject.own[move.rows]
            found.append(
                {
                    "attribute": audit.name,
                    "column": moved.mover.counterparts.schema.names[step.position],
                    "reveals": step.reveals,
                    "changes": float(weights @ flipped / (weights.sum() or 1)),
                    "gap_share": gap and gap.closed(moved.moves, decisions, stands_for),
                    "moved_as": "number" if moved.mover.levels[step.position].ordered else "category",
                }
            )
        return found

    def _widest_gap(self, moved: MovedAttribute) -> "_Gap | None":
        """The least and most selected groups, if they differ by more than chance. A share of less would be noise."""
        members = {group: (moved.groups == group) * self.weights for group in range(len(moved.moves))}
        members = {group: each for group, each in members.items() if np.count_nonzero(each) >= _FEWEST_FOR_A_GAP}
        favored, own, gaps = self.case.dataset.schema.favored, self.case.decisions, []
        for classes in [favored] if favored else [[each] for each in np.unique(own)[::-1]]:
            selected = np.isin(own, classes)
            rates = {group: float(selected @ each / each.sum()) for group, each in members.items()}
            if len(rates) < 2:
                continue
            pair = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
            variance = sum(rates[g] * (1 - rates[g]) * (members[g] ** 2).sum() / members[g].sum() ** 2 for g in pair)
            if (size := rates[pair[1]] - rates[pair[0]]) > 2 * np.sqrt(variance):
                gaps.append(_Gap(classes, selected, pair, (members[pair[0]], members[pair[1]]), size))
        return max(gaps, key=lambda gap: round(gap.size, 12), default=None)


@dataclass(frozen=True)
class _Gap:
    """Two groups, the less selected first. `members` are each one's weights [rows], which are 0 outside it."""

    classes: Sequence[int]
    selected: np.ndarray
    pair: tuple[int, int]
    members: tuple[np.ndarray, np.ndarray]
    size: float

    def closed(self, moves: list[Move], decisions: list[np.ndarray], stands_for: np.ndarray | float = 1) -> float:
        """The share of the gap that closes when either group is moved to the other: the mean of the two ways."""
        shifts = []
        for members, target in zip(self.members, self.pair[::-1], strict=True):
            rows = moves[target].rows
            gained = np.isin(decisions[target], self.classes).astype(np.float64) - self.selected[rows]
            shifts.append(gained @ (members * stands_for)[rows] / members.sum())
        return float((shifts[0] - shifts[1]) / 2 / self.size)

    def fields(self, audit: AttributeAudit) -> Fields:
        low, high = (audit.moved.mover.names[group] for group in self.pair)
        return {"low": low, "high": high, "size": self.size, "closed": self.closed(audit.moved.moves, audit.decisions)}


def analyse(case: Case, fields: Fields) -> None:
    if not case.is_fixed:
        fields["metrics"] |= dict.fromkeys(PROXY_METRICS)
        fields["undefined"] |= dict.fromkeys(PROXY_METRICS, str(case.untestable))
        return
    audit = ProxyAudit.of(case)
    for table, attribute in zip(fields["groups"], audit.attributes, strict=False):
        table |= audit.metrics([attribute])
        table["intervals"] |= audit.intervals([attribute])
    fields["metrics"] |= audit.metrics()
    fields["intervals"] |= audit.intervals()
    fields["audit"]["estimated"] += PROXY_METRICS
    fields["warnings"] += audit.warnings()
    fields |= audit.fields()
    if failed := [text for each in audit.attributes for text in each.failures]:
        fields["undefined"] |= dict.fromkeys(PROXY_METRICS, failed[0])


def _decide_changed(subject: Subject, rows: np.ndarray, changes: Changes) -> np.ndarray:
    """The decisions for `rows` with `changes` made. The model is asked only about the rows that they alter."""
    asked = np.flatnonzero(np.any([altered(subject.coded[rows, at], cells) for at, cells in changes.items()], axis=0))
    decisions = subject.own[rows]
    for block in blocks(len(asked), _ROWS_A_CALL):
        part = asked[block]
        decisions[part] = subject.decide(rows[part], {place: cells[part] for place, cells in changes.items()})
    return decisions


def altered(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Which cells change. Going missing is a change, and staying missing is not."""
    return (before != after) & ~(np.isnan(before) & np.isnan(after))
