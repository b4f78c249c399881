"""`evaluate --baseline`: a new model against an old one, on the same rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.group_tables import Decided, GroupTable
from fairbench.audit.parity import Minimum
from fairbench.audit.regression import PairedChange, ratio_change, share_change
from fairbench.data.grouping import Grouping
from fairbench.errors import InputError
from fairbench.results.comparison import ResultColumn, tables
from fairbench.results.gates import Unusable, trusted_readings
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.names import listed, metric_label
from fairbench.results.readings import read
from fairbench.results.records import Record
from fairbench.results.regressions import loss_in_words
from fairbench.results.statistics import ALPHA, TIE
from fairbench.results.verdicts import Verdict, caveats_on, warnings_on

_NO_LABELS = "ACC was not compared with the baseline's, as no row has a label."
_UNSETTLED = "The new model looks worse, and passes only because that could be chance. More rows may settle it."
_STILL_BELOW = "The ratio is below four fifths, which a comparison does not judge. To set a floor, gate impact_ratio."
_SEARCHED = "Counterparts were only searched, so this compares the bias that was found. There may be more."


@dataclass(frozen=True)
class Audited:
    """A model's record, with its `decisions` [rows] and the rows that are `fair` [rows], if that could be checked."""

    case: Case
    record: Record
    decisions: np.ndarray
    fair: np.ndarray | None

    def decided(self, classes: list[str]) -> np.ndarray:
        """[rows]: whether the decision is one of `classes`. Two models may number them differently."""
        return np.isin(self.case.dataset.schema.classes, classes)[self.decisions]


def check_same_rows(new: Case, old: Case) -> None:
    """Refuse a baseline that was not scored on the same people, against the same outcomes."""
    if new.subject.model.randomised or old.subject.model.randomised:
        raise InputError(
            "--baseline pairs two models' decisions row by row, and one of these decides by chance. Evaluate each "
            "alone, with --gate."
        )
    ours, theirs = (sorted(case.dataset.schema.classes) for case in (new, old))
    if ours != theirs:
        raise InputError(
            f"The model decides between {listed(ours)}, and the --baseline between {listed(theirs)}. Compare two "
            "models of one outcome."
        )
    outcomes = [np.array([*case.dataset.schema.classes, ""])[case.dataset.labels] for case in (new, old)]
    if not (new.cells.index.equals(old.cells.index) and np.array_equal(*outcomes)):
        raise InputError(
            "The model and the --baseline have different test rows or outcomes, so they cannot be paired. Give rows "
            "that neither was trained on with --dataset."
        )


def regressions(new: Audited, old: Audited, tolerance: float) -> list[Verdict]:
    """A verdict on ACC, on FTA and on each attribute's impact ratio."""
    rows, (table,) = new.case.dataset, tables([new.record])
    column, earlier = (
        ResultColumn("", [new.record]),
        ResultColumn("the baseline", [old.record.replaced(collapsed=False)]),
    )
    labelled = rows.labels >= 0
    metrics = [*["acc"] * bool(labelled.any()), "fta", *(f"impact_ratio[{name}]" for name in rows.sensitive)]
    verdicts = []
    for metric in metrics:
        own = caveats_on(column, [metric])
        caveats = [*own, *(f"Baseline: {text}" for text in warnings_on(earlier, [metric]) if text not in own)]
        caveats += [_NO_LABELS] * (metric == "fta" and not labelled.any())
        readings = [read(each.record, metric) for each in (new, old)]
        caveats += [_SEARCHED] * any(reading is not None and reading.low is None for reading in readings)
        failure = Verdict(f"no regression in {metric_label(metric)}", table.heading, False, "", caveats=tuple(caveats))
        try:
            for each in (column, earlier):
                trusted_readings(each, metric)
        except Unusable as error:
            verdicts.append(replace(failure, detail=str(error)))
            continue
        if metric == "acc":
            before, after = (each.decisions == each.case.dataset.labels for each in (old, new))
            verdicts.append(_decide(failure, share_change(before, after, labelled, rows.weights), tolerance))
        elif metric == "fta" and old.fair is not None and new.fair is not None:
            everyone = np.ones_like(labelled)
            verdicts.append(_decide(failure, share_change(old.fair, new.fair, everyone, rows.weights), tolerance))
        else:
            verdicts.append(_judge_ratio(failure, new, old, metrics[-len(rows.sensitive) :].index(metric), tolerance))
    return [verdict.blocked([new.record, old.record]) for verdict in verdicts]


def _decide(failure: Verdict, change: PairedChange, tolerance: float) -> Verdict:
    loss = change.before - change.after
    large, clear = loss > tolerance + TIE, change.p_value <= ALPHA
    evidence = "and the rows agree" if clear else "but on too little evidence"
    detail = f"{change.before:.4f} before, {change.after:.4f} now: {loss_in_words(loss, tolerance)}"
    detail += f", {evidence} (paired bootstrap p = {change.p_value:.2g})" if large else ""
    caveats = (_UNSETTLED,) * (large and not clear) + failure.caveats
    return replace(failure, passed=not (large and clear), detail=detail, caveats=caveats)


def _judge_ratio(failure: Verdict, new: Audited, old: Audited, index: int, tolerance: float) -> Verdict:
    """Both models are judged on the same groups: those that count for either. Then on those left out, too."""
    rows, entry = new.case.dataset, new.record.groups[index]
    grouping, classes = rows.groupings[index], new.record.favorable_classes or [entry["class"]]
    before, after = old.decided(classes), new.decided(classes)
    minimum = Minimum.of(rows.description.min_group, len(after))
    counted = set()
    for selected in (before, after):
        table = GroupTable([grouping], Decided(selected.astype(np.intp), None, ("no", "yes"), 1, rows.weights), minimum)
        counted |= {group["values"][0] for group in table.fields["groups"] if group["counted"]}
    codes = _only(grouping, counted)
    verdict = _decide(failure, ratio_change(before, after, [codes], rows.weights), tolerance)
    for doubt in entry["doubts"] if verdict.passed else ():
        if doubt["kind"] == "outcome":
            change = ratio_change(~before, ~after, [codes], rows.weights)
        else:
            change = ratio_change(before, after, [codes, _left_out(grouping, doubt, counted)], rows.weights)
        wider = _decide(failure, change, tolerance)
        if not wider.passed:
            return verdict.doubted(wider, doubt["reason"])
    below = verdict.passed and entry["impact_ratio"] < FOUR_FIFTHS - TIE
    return replace(verdict, caveats=(_STILL_BELOW,) * below + verdict.caveats)


def _only(grouping: Grouping, names: set[str]) -> np.ndarray:
    """[rows]: the codes of the groups in `names`, and -1 for the rest."""
    kept = [code for code, name in enumerate(grouping.names) if name in names]
    return np.where(np.isin(grouping.codes, kept), grouping.codes, -1)


def _left_out(grouping: Grouping, doubt: dict[str, Any], counted: set[str]) -> np.ndarray:
    """[rows]: codes for the people whom `doubt` is about."""
    if doubt["kind"] == "small":
        return _only(grouping, set(doubt["groups"]) - counted)
    named = grouping.finer if doubt["kind"] == "binned" else grouping.unknown
    if named and doubt["kind"] == "binned" and (tail := named.tails.get(doubt["groups"][0])) is not None:
        return np.where(tail, 0, -1)
    if named and (codes := _only(named, set(doubt["groups"]))).max() >= 0:
        return codes
    return np.where(grouping.codes < 0, 0, -1)  # only all the unknown rows together stand out
