"""`evaluate --baseline`: a new model against an old one, on the same rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.group_tables import GroupTable
from fairbench.audit.intervals import normal_quantile
from fairbench.audit.people import evidence
from fairbench.audit.regression import Loss, Pairing, shared_level, worst
from fairbench.data.grouping import Grouping
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.results.comparison import ResultColumn, tables
from fairbench.results.gates import Unusable, trusted_readings
from fairbench.results.metrics import ADJUSTED_GAP, FOUR_FIFTHS, IMPACT_RATIO, RATIO_WITHIN, Metric
from fairbench.results.names import listed, metric_label, metric_of
from fairbench.results.readings import estimates, read, recorded
from fairbench.results.records import Record
from fairbench.results.regressions import crosses_four_fifths, loss_in_words
from fairbench.results.statistics import TIE
from fairbench.results.verdicts import FAIL, INCONCLUSIVE, PASS, Verdict, caveats_on, warnings_on

_NO_LABELS = "ACC was not compared with the baseline's, as no row has a label."
_NO_ERRORS = "The error rates were not compared with the baseline's, as EOD is undefined."
_UNSETTLED = "The new model looks worse, and passes only because that could be chance."
_STILL_BELOW = "The ratio is below four fifths, which a comparison does not judge. To set a floor, gate impact_ratio."
_SEARCHED = "Counterparts were only searched, so this compares the bias that was found. There may be more."


class _Check(NamedTuple):
    """A `loss` in `metric`; or under another `name`, in several figures for which that one stands."""

    metric: str
    loss: Loss
    name: str = ""
    caveats: list[str] = []
    wider: dict[Note, Loss] = {}  # the loss if those whom each doubt is about are counted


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
    """Verdicts on ACC, FTA, each attribute's impact ratio, the error rates and the intersections.

    `record` is of `new`, and `baseline` of `old`.
    """
    checks = [*_overall_checks(new, old, tolerance), *_group_checks(new, old, record, baseline, tolerance)]
    # These figures have no sums to pair: those of estimated groups, within strata, and adjusted.
    unpaired = list(map(IMPACT_RATIO.of, new.dataset.description.probabilities))
    unpaired += [metric.of(each) for metric in (RATIO_WITHIN, ADJUSTED_GAP) for each in record.sensitive]
    checks += _unpaired_checks(record, baseline, unpaired, tolerance)
    level, heading = shared_level(check.loss for check in checks), tables([record])[0].heading
    column, earlier = ResultColumn("", [record]), ResultColumn("the baseline", [baseline.replaced(collapsed=False)])
    verdicts = []
    for check in checks:
        metric = check.metric
        caveats = [*check.caveats, *caveats_on(column, [metric])]
        caveats += [
            note.reworded(f"Baseline: {note}") for note in warnings_on(earlier, [metric]) if note not in caveats
        ]
        name = f"no regression in {check.name or metric_label(metric)}"
        try:
            (after,), (before,) = (trusted_readings(each, metric).values() for each in (column, earlier))
        except Unusable as error:
            verdicts.append(Verdict(name, heading, False, str(error), caveats=tuple(caveats)))
            continue
        if None in (before.low, after.low):
            caveats.append(_SEARCHED)
        blank = Verdict(name, heading, False, "", caveats=tuple(caveats))
        summary = "" if check.name else f"{before.value:.4f} before, {after.value:.4f} now: "
        is_one_ratio = summary and metric_of(metric).is_ratio
        if not metric_of(metric).between_groups:
            summary += loss_in_words(before.value - after.value, tolerance)
        elif not check.loss.notable:
            summary += "no group clearly lost ground"
        elif is_one_ratio and after.value >= before.value:  # the worst pair has changed
            summary = f"though the lowest ratio went from {before.value:.4f} to {after.value:.4f}, {check.loss.story}"
        else:
            summary += check.loss.story
        verdict = _decide(blank, summary, check.loss, level, len(new.decisions))
        for reason, loss in check.wider.items():
            wider = _decide(blank, loss.story, loss, level, len(new.decisions))
            verdict = verdict.doubted(wider, reason) if verdict.passed and not wider.passed else verdict
        if verdict.passed and is_one_ratio and after.value < FOUR_FIFTHS - TIE:
            verdict = replace(verdict, caveats=(_STILL_BELOW, *verdict.caveats))
        verdicts.append(verdict.withheld(_new_gaps(record, baseline, metric)).blocked([record, baseline]))
    return verdicts


def _new_gaps(new: Record, old: Record, name: str) -> Iterator[Note]:
    """Opposite gaps in two strata leave the pooled ratio as it was."""
    for ours, theirs in zip(new.attribute_tables, old.attribute_tables, strict=False):
        if name == RATIO_WITHIN.of(ours["attributes"][0]):
            now, then = (table["within"]["lowest"][0] for table in (ours, theirs))
            if now["at_most"] < FOUR_FIFTHS <= then["at_most"]:
                yield Note("limit", f"But {now['pair'][0]!r} now surely fares worse in the stratum {now['stratum']!r}.")


def _decide(blank: Verdict, summary: str, loss: Loss, level: float, rows: int) -> Verdict:
    outcome, caveats = loss.outcome(level), blank.caveats
    if outcome == FAIL:
        summary += f" (p {'< 0.001' if loss.p_value < 0.001 else f'= {loss.p_value:.2g}'})"
    elif loss.notable:
        needed = float(f"{rows * loss.growth_needed(level):.2g}")
        summary += f" (p = {loss.p_value:.2g}, and {level:.2g} is needed). About {needed:,.0f} rows would settle it"
        if outcome == PASS:
            caveats = (_UNSETTLED, *caveats)
        else:
            summary += "; until then, a large fall to under four fifths cannot pass"
    return replace(blank, passed=outcome == PASS, inconclusive=outcome == INCONCLUSIVE, detail=summary, caveats=caveats)


def _pairing(case: Case, before: np.ndarray, after: np.ndarray, tolerance: float) -> Pairing:
    return Pairing(before, after, evidence(case.dataset, before, after, before != after), tolerance)


def _overall_checks(new: Case, old: Case, tolerance: float) -> Iterator[_Check]:
    labelled = new.dataset.labels >= 0
    if labelled.any():
        before, after = (each.decisions == each.dataset.labels for each in (old, new))
        yield _Check("acc", _pairing(new, before, after, tolerance).overall(labelled))
    if new.dataset.sensitive:
        loss = _pairing(new, old.findings.fair, new.findings.fair, tolerance).overall(np.ones_like(labelled))
        yield _Check("fta", loss, caveats=[] if labelled.any() else [_NO_LABELS])


def _group_checks(new: Case, old: Case, record: Record, baseline: Record, tolerance: float) -> Iterator[_Check]:
    rows = new.dataset
    errors, crossed = {}, {}
    for table, entry in zip(new.group_tables, recorded(record.groups), strict=True):
        attributes, classes = ", ".join(entry["attributes"]), record.favorable_classes or [entry["class"]]
        ratio, gap = IMPACT_RATIO.of(attributes), f"eod[{attributes}]"
        # Two models may number their classes differently.
        before, after = (np.isin(each.dataset.schema.classes, classes)[each.decisions] for each in (old, new))
        pairing, groups = _pairing(new, before, after, tolerance), _compared(table)
        if len(table.members) > 1:
            if read(record, ratio) and read(baseline, ratio):
                crossed[ratio] = replace(pairing.in_selection(groups), crosses=False)
            continue
        (grouping,), caveats = table.members, []
        if read(record, gap) and read(baseline, gap):
            good = np.append(np.isin(rows.schema.classes, classes), -1)[rows.labels]
            errors[gap] = pairing.in_errors(groups, good)
        elif (rows.labels >= 0).any():
            caveats.append(_NO_ERRORS)
        ages = [_compared(GroupTable([cut], table.decided)) for cut in grouping.cuts]
        wider = {
            record.note(doubt["reason"]): pairing.in_selection(
                groups, grouping.left_out(doubt["groups"], doubt["kind"] == "binned")
            )
            for doubt in entry["doubts"]
            if doubt["kind"] in ("unknown", "binned")
        }
        yield _Check(ratio, worst([pairing.in_selection(each) for each in (groups, *ages)]), "", caveats, wider)
    for name, losses in {"error rates (EOD, AVOD)": errors, "intersections": crossed}.items():
        if losses:
            yield _Check(max(losses, key=lambda metric: losses[metric].errors), worst(list(losses.values())), name)


def _unpaired_checks(
    new: Record, old: Record, names: Iterable[str], tolerance: float, period: str = ""
) -> Iterator[_Check]:
    """Of the figures `names`, and then of the impact ratios in each period that gates judge."""
    for name in names:
        if read(new, name) and read(old, name):
            pairs = zip(estimates(new, name), estimates(old, name), strict=True)
            loss = worst([_unpaired_loss(metric_of(name), *pair, tolerance) for pair in pairs])
            yield _Check(name, loss, period and f"{metric_label(name)} in {period}")
    for label, latest in new.latest.items():
        yield from _unpaired_checks(latest, old.latest[label], map(IMPACT_RATIO.of, new.sensitive), tolerance, label)


def _unpaired_loss(metric: Metric, now: list[float], then: list[float], tolerance: float) -> Loss:
    """Two models of one outcome err much alike on the same rows, so their difference is no noisier than either."""
    size = (then[0] - now[0]) * metric.direction
    reach = max(abs(end - value) for value, *ends in (now, then) for end in ends)  # one end may stop at parity
    errors, story = size / max(reach, TIE) * normal_quantile(), f"it went from {then[0]:.4f} to {now[0]:.4f}"
    crosses = metric.is_ratio and crosses_four_fifths(then[0], now[0])
    return Loss(size * (size > tolerance + TIE), errors, int(size != 0), story, crosses)


def _compared(table: GroupTable) -> Grouping:
    """A test allows for a group's size, so a small one is left out only where the user says so."""
    return table.groups.only(np.array(table.groups.names)[~(table.small & table.minimum.stated)].tolist())
