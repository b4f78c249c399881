"""A model's decisions on some rows, turned into the fields of a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbench.audit.check import Findings, check, check_linked, try_values
from fairbench.audit.confusion import confusion_bounds, confusion_counts, confusion_metrics
from fairbench.audit.consistency import Neighbours, consistency
from fairbench.audit.groups import Grouping, group_tables, parity_gaps
from fairbench.audit.subjects import Subject
from fairbench.data.columns import Column
from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream

GAPS = ("spd", "eod", "avod")
_DRAWS_A_GROUP, _MOST_DRAWS = 32, 512


def score_model(
    subject: Subject,
    counterparts: Counterparts,
    labels: np.ndarray,
    neighbours: Neighbours | None,
    budget: int | None = None,
) -> dict[str, Any]:
    """Every metric, with the audit's kind and bounds, the group tables and the reasons for what is undefined."""
    own = subject.own()
    fields = score_decisions(own, labels, subject.coded, counterparts, neighbours)
    metrics, warnings, audit, correct = fields["metrics"], fields["warnings"], fields["audit"], own == labels

    findings = check(subject, counterparts, own, labels, budget=budget)
    metrics |= confusion_metrics(correct, findings.fair)
    audit |= _audit_fields(findings, correct, counterparts.count)
    fields["corners"] = confusion_metrics(correct, ~try_values(subject, counterparts, counterparts.corners(), own)[0])
    if undefined := [name for name in fields["corners"] if metrics[name] is None]:
        warnings.append(f"{', '.join(undefined)}: undefined, because no prediction is right or none is fair.")

    over_counterparts = [
        parity_gaps(_group_tallies(subject, counterparts, index, findings, own, labels), counterparts.schema.favorable)
        for index in range(len(counterparts.attributes))
    ]
    for table, gaps in zip(fields["groups"], over_counterparts, strict=False):
        table |= {f"{name}_iv": gaps[name] for name in GAPS}
    for name in GAPS:
        metrics[f"{name}_iv"] = _worst([gaps[name] for gaps in over_counterparts])
        if metrics[f"{name}_iv"] is None:
            warnings.append(f"{name}_iv is undefined: the scored rows lack a class, or an attribute has one group.")
    if findings.tallies is None:
        audit["estimated"] += [f"{name}_iv" for name in GAPS]

    if counterparts.links:
        linked = check_linked(subject, counterparts, own, budget)
        metrics["fta_linked"] = float(linked.fair.mean())
        if bounds := _audit_fields(linked, correct, None)["bounds"].get("fta"):
            audit["bounds"]["fta_linked"] = bounds
    return fields


def score_decisions(
    decisions: np.ndarray,
    labels: np.ndarray | None,
    coded: np.ndarray,
    counterparts: Counterparts,
    neighbours: Neighbours | None,
) -> dict[str, Any]:
    """The metrics that need no model. A label of -1 means that the row has none."""
    schema = counterparts.schema
    groupings = [
        Grouping(attribute.name, attribute.group_names, attribute.group(coded[:, position]))
        for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True)
    ]
    tables, warnings = group_tables(groupings, decisions, labels, schema.classes, schema.favorable)
    single = tables[: len(groupings)]
    metrics = {name: _worst([table[name] for table in single]) for name in GAPS}
    metrics["impact_ratio"] = _worst([table["impact_ratio"] for table in single], lowest=True)
    metrics["con"] = consistency(neighbours, decisions) if neighbours else None
    if metrics["con"] is None:
        warnings.append("con is undefined: it needs five rows, and feature columns to find their neighbours by.")
    if schema.favorable is None:
        warnings.append("positive_rate is undefined: no class is named favorable (--favorable).")
    else:
        metrics["positive_rate"] = float((decisions == schema.favorable).mean())

    majority = None
    if labels is not None and (labels >= 0).any():
        known, correct = labels[labels >= 0], (decisions == labels)[labels >= 0]
        metrics["acc"] = float(correct.mean())
        metrics["balanced_acc"] = float(np.mean([correct[known == each].mean() for each in np.unique(known)]))
        majority = float(np.bincount(known).max() / len(known))
    collapsed = is_collapsed(decisions, majority)
    if collapsed:
        warnings.append("Collapsed: nearly every row gets the same decision, which is fair only trivially.")
    sampled = neighbours.sampled_rows if neighbours else None
    audit = {"estimated": ["con"], "con_rows": sampled} if sampled else {"estimated": []}
    fields = {"metrics": metrics, "groups": tables, "audit": audit, "warnings": warnings}
    return fields | {"collapsed": collapsed, "majority_rate": majority}


def is_collapsed(decisions: np.ndarray, majority_rate: float | None) -> bool:
    """Whether under 1% of rows escape the commonest decision; where minority labels are rare, under a tenth as many."""
    others = 1 - np.bincount(decisions).max() / len(decisions)
    return bool(others == 0 or others < (0.01 if majority_rate is None else min(0.01, (1 - majority_rate) / 10)))


def _worst(values: Sequence[float | None], lowest: bool = False) -> float | None:
    """The headline over attributes. It is undefined if any of them is, since the unknown one may be the worst."""
    known = [value for value in values if value is not None]
    return (min if lowest else max)(known) if len(known) == len(values) else None


def _audit_fields(findings: Findings, correct: np.ndarray, count: int | None) -> dict[str, Any]:
    undecided = int((~findings.proved & ~findings.biased).sum())
    bounds = confusion_bounds(correct, findings.proved, findings.biased)
    if findings.kind == "sampled":
        # A search shows bias but never its absence, so it bounds each metric on one side only, or on none.
        for name, (low, high) in bounds.items():
            one_sided = [low, None] if name in ("tbr", "fbr") else [None, high]
            bounds[name] = [None, None] if name in ("fair_recall", "fair_f1") else one_sided
    fields = {
        f"{name}_{side}": bounds[name][index]
        for name in ("fta", "tfr")
        for index, side in enumerate(("lower", "upper"))
    }
    return fields | {
        "kind": findings.kind,
        "counterparts": count,
        "undecided": undecided,
        "counts": confusion_counts(correct, findings.fair),
        "bounds": bounds if undecided or findings.kind == "sampled" else {},
    }


def _group_tallies(
    subject: Subject, counterparts: Counterparts, index: int, findings: Findings, own: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Counts [groups, true class, decided class] over I(V) for one attribute; from a sample unless it was listed."""
    attribute, tallies = counterparts.attributes[index], findings.tallies
    if tallies is None:
        values = _draw_by_group(counterparts, index, attribute)
        tallies = np.asarray(try_values(subject, counterparts, values, own, labels)[2])
    else:
        values = counterparts.listed()
    groups = attribute.group(values[:, index])
    return np.stack([tallies[groups == group].sum(0) for group in np.unique(groups[groups >= 0])])


def _draw_by_group(counterparts: Counterparts, index: int, attribute: Column) -> np.ndarray:
    """As many counterparts from each of the attribute's groups, alike in the other attributes."""
    generator, listed = stream(0, "group sample"), attribute.values
    draws = max(2, min(_DRAWS_A_GROUP, _MOST_DRAWS // len(attribute.group_names)))
    if listed is None:
        edges = np.unique(np.clip([attribute.low, *attribute.bins, attribute.high], attribute.low, attribute.high))
        own = (edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(draws) + 0.5) / draws).ravel()
    else:
        groups = attribute.group(listed)
        own = np.concatenate([generator.choice(listed[groups == group], draws) for group in np.unique(groups)])
    values = np.tile(counterparts.draw(generator, draws), (len(own) // draws, 1))
    values[:, index] = own
    return values
