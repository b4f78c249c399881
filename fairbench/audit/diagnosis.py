"""Who a model treats unfairly, and through which attribute, as plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairbench import progress
from fairbench.audit.check import Findings, check_linked, choose_kind
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.flips import Flips, is_numeric, nearest, rounded
from fairbench.audit.group_tables import Decided
from fairbench.audit.outcomes import is_collapsed
from fairbench.audit.subjects import Subject, differs
from fairbench.data.columns import Column
from fairbench.data.counterparts import Changes
from fairbench.results.records import Fields

_GRID_STEPS = 201


@dataclass(frozen=True)
class Diagnosis:
    """`fields` are the figures. The rest has one entry for each biased row, whose positions are `rows`."""

    fields: Fields
    rows: np.ndarray
    decisions: np.ndarray
    changes: Changes  # for every attribute and linked column, whether or not it moves
    changed_decisions: np.ndarray


def diagnose(
    subject: Subject, labels: np.ndarray, linked: bool = False, *, sound: bool = True, weights: np.ndarray | None = None
) -> Diagnosis:
    """A row is called biased only with a counterexample that `subject.decide` confirms, and fair only with a proof.

    Unless counterparts are a `sound` test of this model, no row is called fair.
    """
    counterparts = subject.counterparts
    schema = counterparts.schema if linked else replace(counterparts.schema, links=())
    own = subject.decide(np.arange(len(labels)), {})
    subject = replace(subject, counterparts=replace(counterparts, schema=schema), own=own)
    findings, flips, outcomes = check_linked(subject), Flips(subject), Outcomes.of(own, labels, weights)
    attributes = []
    with progress.bar("Changing one attribute", len(counterparts.attributes)) as advance:
        for index in range(len(counterparts.attributes)):
            attributes.append(_alone(flips, index, findings, outcomes, sound))
            advance(1)
    flips.combine(findings.biased, findings.witnesses)

    rows = np.flatnonzero(flips.found)
    fields = {
        "classes": list(schema.classes),
        "favorable": schema.favorable_name,
        "linked": linked,
        "links": [{"attribute": link.attribute, "column": link.column} for link in counterparts.links],
        "kind": findings.kind,
        "collapsed": is_collapsed(Decided(own, labels, schema.classes)),
        **_matrix(outcomes, flips.found, findings.proved & sound),
        "beyond_audit": int((flips.found & ~findings.biased).sum()),
        "only_together": int((differs(subject.values, flips.values).sum(1) > 1).sum()),
        "smallest_is_exact": flips.exact,
        "attributes": sorted(attributes, key=lambda attribute: -attribute.get("weighted", attribute)["biased"]),
    }
    values = flips.values[rows]
    return Diagnosis(fields, rows, own[rows], subject.changes(rows, values), subject.decide_as(rows, values))


def _alone(flips: Flips, index: int, findings: Findings, outcomes: Outcomes, sound: bool) -> Fields:
    """What one attribute does by itself. The flips that it finds are offered to `flips`."""
    whole = flips.subject
    subject = whole.only_attributes([index])
    (attribute,), schema = subject.counterparts.attributes, subject.counterparts.schema
    listed = attribute.values is not None
    values = _grid(attribute) if attribute.values is None else np.sort(attribute.values)
    rates = np.zeros((len(values), len(schema.classes)))
    # `reaches` is whether some value gives the row the favorable class.
    biased, reaches = np.zeros((2, len(subject.own)), dtype=bool)

    def sweeps() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for places, decisions in subject.sweep(values[:, None]):
            for each in range(len(schema.classes)):
                rates[places, each] = np.average(decisions == each, axis=1, weights=outcomes.weights)
            reaches[schema.is_favorable(decisions).any(0)] = True
            yield places, decisions

    seen, nearest_values = nearest(subject, values[:, None], sweeps())
    biased[flips.offer(seen, [index], nearest_values, listed)] = True

    # A proof over all the attributes covers this one, provided that the row's own values were among those proved.
    proved = np.ones_like(biased) if listed else findings.proved & _inside(whole)
    proved[seen] = False
    rows = np.flatnonzero(~proved & ~biased)
    if len(rows) and choose_kind(subject) == "bounded":
        # With one attribute, the audit already was this proof.
        again = len(whole.counterparts.attributes) > 1
        proof, among = (check_linked(subject.only_rows(rows)), slice(None)) if again else (findings, rows)
        proved[rows] = proof.proved[among]
        rows, witnesses = rows[proof.biased[among]], proof.witnesses[among][proof.biased[among]]
        biased[flips.offer(rows, [index], witnesses, listed=False)] = True
        reaches[rows] |= schema.is_favorable(subject.decide_as(rows, witnesses))
    proved &= sound

    curve: Fields = {
        "kind": attribute.kind,
        "values": values.tolist(),
        "labels": [attribute.show(value) for value in values],
        "rates": dict(zip(schema.classes, rates.T.tolist(), strict=True)),
    }
    if len(schema.favored) > 1:
        curve["rates"][schema.favorable_name] = rates[:, schema.favored].sum(axis=1).tolist()
    return {
        "attribute": attribute.name,
        **_matrix(outcomes, biased, proved),
        "groups": list(_groups(subject, outcomes, biased, proved, reaches)),
        "curve": curve if is_numeric(attribute) else None,
    }


def _grid(attribute: Column) -> np.ndarray:
    """Both ends of an interval, and 100 to 200 short numbers between them."""
    ends = attribute.low, attribute.high
    inner = rounded(np.linspace(*ends, _GRID_STEPS), np.log10(np.ptp(ends) / 100) // 1)
    return np.union1d(ends, inner.clip(*ends))


def _inside(subject: Subject) -> np.ndarray:
    """Which rows are among their own counterparts: not so one with a missing value, or one that is not stated."""
    inside = [
        cells == cells.clip(each.low, each.high) if each.values is None else np.isin(cells, each.values)
        for each, cells in zip(subject.counterparts.attributes, subject.values.T, strict=True)
    ]
    return np.all(inside, axis=0)


def _matrix(
    outcomes: Outcomes, biased: np.ndarray, proved: np.ndarray, among: np.ndarray | bool = True, **more: np.ndarray
) -> Fields:
    """How many of those `among` [rows] are fair, biased, undecided, and of each of some `more` kinds [rows].

    `counts` has the first three for right and for wrong decisions. Where rows have weights, `weighted` has the shares.
    """
    others = among & ~biased
    states = {"fair": others & proved, "biased": among & biased, "undecided": others & ~proved}
    kinds = {"rows": others | among, **states, **more}
    matrix: Fields = {kind: int((rows & among).sum()) for kind, rows in kinds.items()}
    if outcomes.weights is not None:
        weights = outcomes.weights * among
        matrix["weighted"] = {kind: float(weights @ kinds[kind] / (weights.sum() or 1)) for kind in (*more, "biased")}
    return matrix | {"counts": outcomes.counts(states), "exact": not matrix["undecided"]}


def _groups(
    subject: Subject, outcomes: Outcomes, biased: np.ndarray, proved: np.ndarray, reaches: np.ndarray
) -> Iterator[Fields]:
    """The matrix of each group of the subject's one attribute, and how many of its rows lose and gain by it."""
    (attribute,), schema = subject.counterparts.attributes, subject.counterparts.schema
    membership, favored = attribute.group(subject.values[:, 0]), schema.is_favorable(subject.own)
    # With more than two classes, a flip need not lead to the favorable one.
    moves = {"loses": biased & ~favored & (reaches | (len(schema.classes) == 2)), "gains": biased & favored}
    for number, name in (*enumerate(attribute.group_names), (-1, None)):
        if (members := membership == number).any():
            group: Fields = {"group": name} | _matrix(outcomes, biased, proved, members, **moves)
            if schema.favorable is None:
                group |= dict.fromkeys(moves)
            elif attribute.values is None and len(schema.classes) > 2:
                group["exact"] = False  # a search may have missed the favorable class
            yield group
