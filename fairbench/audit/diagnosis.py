"""Who a model treats unfairly, and through which attribute, as plain data."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fairbench import progress
from fairbench.audit.check import Findings, choose_kind
from fairbench.audit.decision_metrics import is_collapsed
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.flips import Flips, Nearest, rounded
from fairbench.audit.group_tables import Decided
from fairbench.audit.probe import Probe, differs, is_numeric
from fairbench.audit.subjects import Subject
from fairbench.data.columns import Column
from fairbench.data.counterparts import Changes, Counterparts
from fairbench.results.records import Fields

_FEWEST_GRID_STEPS = 100


@dataclass(frozen=True)
class Diagnosis:
    """`fields` are the figures. The rest has one entry for each biased row, whose positions are `rows`."""

    fields: Fields
    rows: np.ndarray
    decisions: np.ndarray
    changes: Changes  # for every attribute and linked column, whether or not it moves
    changed_decisions: np.ndarray


@dataclass(frozen=True)
class _Alone:
    """What one attribute does by itself. `rates` are [values, classes], and the masks [rows]."""

    values: np.ndarray
    rates: np.ndarray
    biased: np.ndarray
    proved: np.ndarray
    reaches: np.ndarray  # whether some value gives the row the favorable class


def diagnose(
    subject: Subject,
    counterparts: Counterparts,
    labels: np.ndarray,
    linked: bool = False,
    budget: int | None = None,
    *,
    sound: bool = True,
) -> Diagnosis:
    """A row is called biased only with a counterexample that `subject.decide` confirms, and fair only with a proof.

    Unless counterparts are a `sound` test of this model, no row is called fair.
    """
    probe = Probe.of(subject, counterparts, linked)
    findings, flips, outcomes = probe.check(budget), Flips(probe), Outcomes.of(probe.own, labels)
    attributes = []
    with progress.bar("Changing one attribute", len(counterparts.attributes)) as advance:
        for index in range(len(counterparts.attributes)):
            alone = _alone(probe, index, findings, flips, budget)
            alone = replace(alone, proved=alone.proved & sound)
            attributes.append(_attribute_fields(probe.only_attributes([index]), alone, outcomes))
            advance(1)
    flips.combine(findings.biased, findings.witnesses)

    rows, schema = np.flatnonzero(flips.found), counterparts.schema
    fields = {
        "classes": list(schema.classes),
        "favorable": schema.favorable_name,
        "linked": linked,
        "links": [{"attribute": link.attribute, "column": link.column} for link in counterparts.links],
        "kind": findings.kind,
        "collapsed": is_collapsed(Decided(probe.own, labels, schema.classes)),
        **_matrix(outcomes, flips.found, findings.proved & sound),
        "beyond_audit": int((flips.found & ~findings.biased).sum()),
        "only_together": int((differs(probe.values, flips.values).sum(1) > 1).sum()),
        "smallest_is_exact": flips.exact,
        "attributes": sorted(attributes, key=lambda attribute: -attribute["biased"]),
    }
    values = flips.values[rows]
    return Diagnosis(fields, rows, probe.own[rows], probe.changes(rows, values), probe.decide(rows, values))


def _alone(whole: Probe, index: int, findings: Findings, flips: Flips, budget: int | None) -> _Alone:
    probe = whole.only_attributes([index])
    (attribute,), schema = probe.counterparts.attributes, probe.counterparts.schema
    listed = attribute.values is not None
    values = _grid(attribute) if attribute.values is None else np.sort(attribute.values)
    nearest = Nearest(probe, values[:, None])
    rates, reaches = np.zeros((len(values), len(schema.classes))), np.zeros(len(probe.own), dtype=bool)
    for places, decisions in probe.sweep(nearest.values):
        nearest.add(places, decisions)
        rates[places] = np.stack([(decisions == each).mean(1) for each in range(len(schema.classes))], axis=1)
        if schema.favorable is not None:
            reaches |= schema.is_favorable(decisions).any(0)
    seen, nearest_values = nearest.best()
    biased = np.zeros(len(probe.own), dtype=bool)
    biased[flips.offer(seen, [index], nearest_values, listed)] = True

    # A proof over all the attributes covers this one, provided that the row's own values were among those proved.
    proved = np.ones_like(biased) if listed else findings.proved & _inside(whole)
    proved[seen] = False
    rows = np.flatnonzero(~proved & ~biased)
    if len(rows) and choose_kind(probe.subject, probe.counterparts) == "bounded":
        # With one attribute, the audit already was this proof.
        again = len(whole.counterparts.attributes) > 1
        proof, among = (probe.only_rows(rows).check(budget), slice(None)) if again else (findings, rows)
        proved[rows] = proof.proved[among]
        rows, witnesses = rows[proof.biased[among]], proof.witnesses[among][proof.biased[among]]
        biased[flips.offer(rows, [index], witnesses, listed=False)] = True
        reaches[rows] |= schema.is_favorable(probe.decide(rows, witnesses))
    return _Alone(values, rates, biased, proved, reaches)


def _grid(attribute: Column) -> np.ndarray:
    """Both ends of an interval, and 100 to 250 round numbers between them."""
    widest = (attribute.high - attribute.low) / _FEWEST_GRID_STEPS
    power = math.floor(math.log10(widest))
    step = next((each for each in (5, 2) if each * 10.0**power <= widest), 1) * 10.0**power
    inner = rounded(step * np.arange(math.ceil(attribute.low / step), math.floor(attribute.high / step) + 1), power)
    return np.unique(np.clip([attribute.low, *inner, attribute.high], attribute.low, attribute.high))


def _inside(probe: Probe) -> np.ndarray:
    """Which rows are among their own counterparts: not so one with a missing value, or one that is not stated."""
    inside = np.ones(len(probe.own), dtype=bool)
    for attribute, cells in zip(probe.counterparts.attributes, probe.values.T, strict=True):
        listed = attribute.values
        inside &= (cells >= attribute.low) & (cells <= attribute.high) if listed is None else np.isin(cells, listed)
    return inside


def _matrix(
    outcomes: Outcomes, biased: np.ndarray, proved: np.ndarray, among: np.ndarray | slice = slice(None)
) -> Fields:
    """How many rows are fair, biased and undecided; and in `counts`, the same for right and for wrong decisions."""
    biased, proved = biased[among], proved[among]
    states = {"fair": proved & ~biased, "biased": biased, "undecided": ~proved & ~biased}
    counts = {
        f"{truth}_{state}": int((side[among] & rows).sum())
        for truth, side in (("true", outcomes.right), ("false", outcomes.wrong))
        for state, rows in states.items()
    }
    return {"rows": len(biased), **{state: int(rows.sum()) for state, rows in states.items()}, "counts": counts}


def _attribute_fields(probe: Probe, alone: _Alone, outcomes: Outcomes) -> Fields:
    (attribute,), schema = probe.counterparts.attributes, probe.counterparts.schema
    membership, favored = attribute.group(probe.values[:, 0]), schema.is_favorable(probe.own)
    # With more than two classes, a flip need not lead to the favorable one.
    loses, gains = alone.biased & ~favored & (alone.reaches | (len(schema.classes) == 2)), alone.biased & favored
    searched = attribute.values is None and len(schema.classes) > 2 and schema.favorable is not None
    groups = []
    for number, name in (*enumerate(attribute.group_names), (-1, None)):
        if (members := membership == number).any():
            matrix = _matrix(outcomes, alone.biased, alone.proved, members)
            moves = {
                outcome: None if schema.favorable is None else int(rows[members].sum())
                for outcome, rows in (("loses", loses), ("gains", gains))
            }
            groups.append({"group": name, **matrix, **moves, "exact": not (matrix["undecided"] or searched)})
    curve: Fields = {
        "kind": attribute.kind,
        "values": alone.values.tolist(),
        "labels": [attribute.show(value) for value in alone.values],
        "rates": dict(zip(schema.classes, alone.rates.T.tolist(), strict=True)),
    }
    if len(schema.favored) > 1:
        curve["rates"][schema.favorable_name] = alone.rates[:, schema.favored].sum(axis=1).tolist()
    fields = {"attribute": attribute.name, **_matrix(outcomes, alone.biased, alone.proved), "groups": groups}
    return fields | {"curve": curve if is_numeric(attribute) else None}
