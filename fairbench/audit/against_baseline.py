"""`evaluate --baseline`: a new model against an old one, on the same rows."""

from dataclasses import replace

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.group_tables import Decided, GroupTable
from fairbench.audit.regression import p_value, ratio_change, share_change
from fairbench.data.grouping import Grouping
from fairbench.errors import InputError
from fairbench.results.comparison import ResultColumn, tables
from fairbench.results.gates import Unusable, trusted_readings
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO, SELECTION
from fairbench.results.names import listed, metric_label
from fairbench.results.readings import read
from fairbench.results.records import Fields, Record
from fairbench.results.regressions import loss_in_words
from fairbench.results.statistics import ALPHA, TIE
from fairbench.results.verdicts import Verdict, caveats_on, warnings_on

_NO_LABELS = "ACC was not compared with the baseline's, as no row has a label."
_UNSETTLED = "The new model looks worse, and passes only because that could be chance. More rows may settle it."
_STILL_BELOW = "The ratio is below four fifths, which a comparison does not judge. To set a floor, gate impact_ratio."
_SEARCHED = "Counterparts were only searched, so this compares the bias that was found. There may be more."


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
    if not (new.dataset.cells.index.equals(old.dataset.cells.index) and np.array_equal(*outcomes)):
        raise InputError(
            "The model and the --baseline have different test rows or outcomes, so they cannot be paired. Give rows "
            "that neither was trained on with --dataset."
        )


def regressions(new: Case, old: Case, record: Record, baseline: Record, tolerance: float) -> list[Verdict]:
    """A verdict on ACC, on FTA and on each attribute's impact ratio. `record` is of `new`, and `baseline` of `old`."""
    rows, heading = new.dataset, tables([record])[0].heading
    column, earlier = ResultColumn("", [record]), ResultColumn("the baseline", [baseline.replaced(collapsed=False)])
    labelled, ratios = rows.labels >= 0, list(map(IMPACT_RATIO.of, rows.sensitive))
    verdicts = []
    for metric in ["acc", "fta", *ratios] if labelled.any() else ["fta", *ratios]:
        caveats: list[str] = [*caveats_on(column, [metric])]
        caveats += [
            note.reworded(f"Baseline: {note}") for note in warnings_on(earlier, [metric]) if note not in caveats
        ]
        if metric == "fta" and not labelled.any():
            caveats.append(_NO_LABELS)
        if any(reading and reading.low is None for reading in (read(record, metric), read(baseline, metric))):
            caveats.append(_SEARCHED)
        verdict = Verdict(f"no regression in {metric_label(metric)}", heading, False, "", caveats=tuple(caveats))
        try:
            trusted_readings(column, metric)
            trusted_readings(earlier, metric)
        except Unusable as error:
            verdicts.append(replace(verdict, detail=str(error)))
            continue
        if metric == "acc":
            before, after = (each.decisions == each.dataset.labels for each in (old, new))
            verdict = _decide(verdict, share_change(before, after, labelled, rows.weights), tolerance)
        elif metric == "fta":
            change = share_change(old.findings.fair, new.findings.fair, np.ones_like(labelled), rows.weights)
            verdict = _decide(verdict, change, tolerance)
        else:
            verdict = _judge_ratio(verdict, new, old, record, ratios.index(metric), tolerance)
        verdicts.append(verdict.blocked([record, baseline]))
    return verdicts


def _decide(failure: Verdict, change: np.ndarray, tolerance: float) -> Verdict:
    (before, after), chance = change[:, 0].tolist(), p_value(change)
    detail = f"{before:.4f} before, {after:.4f} now: {loss_in_words(before - after, tolerance)}"
    if not before - after > tolerance + TIE:
        return replace(failure, passed=True, detail=detail)
    test = f"(paired bootstrap p = {chance:.2g})"
    if chance <= ALPHA:
        return replace(failure, detail=f"{detail}, and the rows agree {test}")
    detail += f", but on too little evidence {test}"
    return replace(failure, passed=True, detail=detail, caveats=(_UNSETTLED, *failure.caveats))


def _judge_ratio(failure: Verdict, new: Case, old: Case, record: Record, index: int, tolerance: float) -> Verdict:
    """Both models are judged on the same groups: those that count for either. Then on those left out, too."""
    rows, entry = new.dataset, record.groups[index]
    grouping, classes = rows.groupings[index], record.favorable_classes or [entry["class"]]
    # Two models may number their classes differently.
    before, after = (np.isin(each.dataset.schema.classes, classes)[each.decisions] for each in (old, new))
    counted = set()
    for selected in (before, after):
        table = GroupTable([grouping], replace(Decided.of(rows, selected), favorable=1))  # selected is class 1
        counted.update(table.named(table.counted[SELECTION].whole[:, 0] > 0))
    codes = grouping.only(counted).codes
    verdict = _decide(failure, ratio_change(before, after, [codes], rows.weights), tolerance)
    if not verdict.passed:
        return verdict
    for doubt in entry["doubts"]:
        if doubt["kind"] == "outcome":
            change = ratio_change(~before, ~after, [codes], rows.weights)
        else:
            change = ratio_change(before, after, [codes, _left_out(grouping, doubt, counted)], rows.weights)
        wider = _decide(failure, change, tolerance)
        if not wider.passed:
            return verdict.doubted(wider, record.note(doubt["reason"]))
    below = entry[IMPACT_RATIO.name] < FOUR_FIFTHS - TIE
    return replace(verdict, caveats=(_STILL_BELOW, *verdict.caveats)) if below else verdict


def _left_out(grouping: Grouping, doubt: Fields, counted: set[str]) -> np.ndarray:
    """[rows]: codes for the people whom `doubt` is about."""
    names, binned = doubt["groups"], doubt["kind"] == "binned"
    if doubt["kind"] == "small":
        return grouping.only(set(names) - counted).codes
    others = grouping.finer if binned else grouping.unknown
    if others and binned and names[0] in others.tails:
        return np.where(others.tails[names[0]], 0, -1)
    if others and (codes := others.only(names).codes).max() >= 0:
        return codes
    return np.where(grouping.codes < 0, 0, -1)  # only all the unknown rows together stand out
