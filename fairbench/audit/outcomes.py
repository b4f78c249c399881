"""The analysis of who got which decision. It asks nothing of the model but its answers for the rows as they are."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.consistency import consistency, neighbours_of
from fairbench.audit.doubts import (
    add_age_doubts,
    add_doubts,
    add_outcome_doubts,
    add_undecided_doubts,
    undefined_reasons,
)
from fairbench.audit.group_tables import Decided, GroupTable, tabulate
from fairbench.audit.guesses import outcome_guess
from fairbench.audit.intervals import Estimates, wilson
from fairbench.audit.parity import Parity
from fairbench.audit.rates import Rates, number
from fairbench.audit.score_metrics import Scores, add_ranking, threshold_curve
from fairbench.audit.untestable import MODEL_METRICS
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.results.collapse import nearly_constant
from fairbench.results.metrics import labelled_metrics, needing
from fairbench.results.records import Fields


def analyse(case: Case, fields: Fields) -> None:
    """The metrics that need only decisions, and perhaps scores. Unless the case is brief, also the data for figures.

    For a model that decides by chance, the rates are expectations, and there is no CON.
    """
    rows, decisions, scores = case.dataset, case.decisions, case.column_scores or scores_of(case)
    schema, labels, weights, drawn = rows.schema, rows.labels, rows.weights, decisions.ndim == 2
    if weights is not None and not weights.any():
        raise InputError(f"Every scored row has a weight of 0 in {rows.description.weights!r}, so there is no rate.")
    decided = Decided.of(rows, decisions)
    tables, skipped = tabulate(rows.groupings, decided)
    single, warnings = tables[: len(rows.sensitive)], add_doubts(tables)
    metrics, intervals, significant = _headlines(single)
    estimates, majority = _accuracy(decided)
    reasons = []
    if majority is None:
        cause = "no scored row has a label" if schema.label else "they need the true outcome (--label)"
        text = f"ACC, EOD and the other metrics that use outcomes are undefined: {cause}."
        reasons.append(Note("no_labels", text, labelled_metrics()))
    reasons += [reason for table in single for reason in undefined_reasons(table)] + skipped
    if schema.favored:
        overall, favorable = Parity.of(decided.totals[:, None], decided.targets, "nothing"), decided.targets[:, 0]
        estimates |= {metric.name: wilson(rates[0, 0, 0]) for metric, rates in overall.rates.items()}
    else:
        text = "positive_rate is undefined: no class is named favorable (--favorable)."
        reasons.append(Note("no_favorable", text, ["positive_rate", "auc"]))
    metrics |= {name: number(each.value) for name, each in estimates.items()}
    intervals |= {name: ends for name, each in estimates.items() if (ends := each.interval)}
    near = case.sample or case
    neighbours = None if drawn else neighbours_of(near.features)
    metrics["con"] = neighbours and consistency(neighbours, near.decisions, near.dataset.weights)
    if metrics["con"] is None and not drawn:
        text = "con is undefined: it needs five rows, and feature columns to find their neighbours by."
        reasons.append(Note("no_neighbours", text, ["con"]))
    if guess := outcome_guess(case):
        warnings.append(guess)
        add_outcome_doubts(tables if schema.favored else (), guess)
    if not case.brief:
        warnings += add_age_doubts(single)

    collapsed = is_collapsed(decided)
    if len(schema.favored) > 1:  # moving people between two good outcomes selects nobody differently
        good = np.where(labels < 0, -1, schema.is_favorable(labels))
        sides = decisions @ np.stack([1 - favorable, favorable], axis=1) if drawn else schema.is_favorable(decisions)
        collapsed |= is_collapsed(Decided(sides, good, ("bad", "good"), 1, weights))
    if collapsed:
        same = "chances" if drawn else "decision"
        text = f"Collapsed: nearly every row gets the same {same}, which is fair only trivially."
        warnings.append(Note("collapsed", text))

    sampled = neighbours and neighbours.sampled_rows
    sample = {"con_rows": sampled, "con_among": len(neighbours.points)} if neighbours and sampled else {}
    fields |= {
        "metrics": metrics,
        "intervals": intervals,
        "significant": significant,
        "groups": [table.fields for table in tables],
        "audit": {"estimated": [*case.sampled] or (["con"] if sample else []), **sample},
        "warnings": warnings,
        "undefined": {},
        "collapsed": collapsed,
        "majority_rate": majority,
        "favorable_classes": [schema.classes[position] for position in schema.favored],
    }
    if weights is not None and (rows.counts is None or rows.description.weights):
        total, squares = decided.totals.sum(axis=(1, 2))
        fields["weights"] = {"column": rows.description.weights, "effective_rows": float(total**2 / squares)}  # Kish's
    if scores and majority is not None:
        add_ranking(fields, scores, rows, single, curve=not case.brief)
    if scores and not case.brief:
        fields["thresholds"] = threshold_curve(scores, rows, single)
    explain_undefined(fields, reasons)
    if near.has_model:
        return

    # The rest concerns a column of decisions or scores.
    if case.whole and case.undecided is not None:
        add_undecided_doubts(fields, case.undecided, case.whole)
    fields["undefined"] |= dict.fromkeys(MODEL_METRICS, str(case.untestable))


def scores_of(case: Case) -> Scores | None:
    """The model's score for the favorable classes against the rest."""
    model, schema = case.subject.model, case.dataset.schema
    scores = model.scores(case.subject.sample) if schema.favored and model.gives and not model.randomised else None
    if scores is None or not np.isfinite(scores).all():
        return None
    favorable = schema.is_favorable(np.arange(len(schema.classes)))
    if probabilities := model.gives == "probabilities":
        values = scores[:, favorable].sum(axis=1)
    else:
        good, bad = (np.logaddexp.reduce(scores[:, side], axis=1) for side in (favorable, ~favorable))
        values = good - bad
    total, rule = float(probabilities), model.threshold
    if rule and np.ndim(rule.value):  # each stratum has its own
        return Scores(values, probabilities)
    cut = total / 2 if rule is None else rule.value if favorable[rule.position] else total - rule.value
    # With more classes, or a rule hidden in the model, no known threshold on this one score makes the decisions.
    explains = ((values > cut) == favorable[case.decisions])[~np.isclose(values, cut, atol=1e-4)].all()
    return Scores(values, probabilities, cut if explains else None)


def is_collapsed(decided: Decided) -> bool:
    """Whether the decisions, or the chances of each, are as good as constant."""
    decisions, weights = decided.decisions, decided.weights
    estimates, majority = _accuracy(decided)
    if decisions.ndim == 2:
        # One lottery for everyone is as empty as one decision. For chances of 0 and 1, this is the share below.
        typical = np.quantile(decisions, 0.5, axis=0, weights=weights, method="inverted_cdf")
        others = float(np.average(np.abs(decisions - typical).max(axis=1), weights=weights))
    else:
        shares = decided.totals[0].sum(axis=0)
        others = 1 - shares.max() / shares.sum()
    balanced = number(estimates["balanced_acc"].value) if estimates else None
    return nearly_constant(others, majority, balanced, len(decided.classes))


def _accuracy(decided: Decided) -> tuple[dict[str, Estimates], float | None]:
    """ACC and balanced ACC, and the accuracy of always predicting the commonest class. Nothing, without labels."""
    right = np.eye(len(decided.classes))
    hits, misses = ((decided.totals[:, :-1] * side).sum(axis=2) for side in (right, 1 - right))  # by true class
    recalls = [recall for recall in Rates.of(hits, misses) if recall.whole]
    if not recalls:
        return {}, None
    accuracy = Rates.of(hits.sum(axis=1), misses.sum(axis=1))
    estimates = {"acc": wilson(accuracy), "balanced_acc": reduce(add, map(wilson, recalls)) * (1 / len(recalls))}
    return estimates, float(max(recall.whole for recall in recalls) / accuracy.whole)


def explain_undefined(fields: Fields, reasons: Sequence[Note]) -> None:
    """Put `reasons` among a record's warnings, and each undefined metric's own under `undefined`."""
    for reason in reasons:
        for name in reason.metrics or ():
            if fields["metrics"].get(name) is None:
                fields["undefined"].setdefault(name, str(reason))
    fields["warnings"] += reasons


def _headlines(tables: Sequence[GroupTable]) -> tuple[Fields, Fields, Fields]:
    """Each group metric's figure for the worst attribute; and for those that are defined, their evidence."""
    metrics, intervals, significant = {}, {}, {}
    found = [table.evidence(len(tables)) if len(tables) > 1 else table.fields for table in tables]
    for name, metric in needing("groups").items():
        metrics[name] = metric.worst([table.figures[name] for table in tables])
        if metrics[name] is not None:
            intervals[name] = [metric.worst([each["intervals"][name][end] for each in found]) for end in (0, 1)]
            significant[name] = metric.worst([each["significant"][name] for each in found])
    return metrics, intervals, significant
