"""Regressions against stored results. One needs both a size and paired evidence."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Any

from fairbench.errors import InputError
from fairbench.results.comparison import (
    ResultColumn,
    ResultTable,
    base_label,
    canonical,
    fixed_options,
    qualified,
    tables,
)
from fairbench.results.gates import Unusable, known_side, trusted_readings
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO, group_metrics
from fairbench.results.names import counted, direction, metric_label, metric_name, metric_of
from fairbench.results.readings import lacking
from fairbench.results.records import Record
from fairbench.results.statistics import ALPHA, TIE, holm, paired_test_greater, seeds_needed
from fairbench.results.verdicts import Recount, Verdict, caveats_on, with_doubts

DEFAULT_METRICS = ("acc", "fta", "tfr")
DEFAULT_TOLERANCE = 0.005
LARGE_FALL = 0.05


@dataclass(frozen=True)
class _Change:
    """With no `losses`, the `summary` says why a column cannot be compared."""

    summary: str
    losses: Sequence[float] = ()  # by seed; positive is worse
    alarming: bool = False  # whether a ratio fell too far to pass on thin evidence: to under 0.8, or on every seed


def _metrics(texts: Sequence[str]) -> list[str]:
    metrics = list(dict.fromkeys(map(metric_name, texts or DEFAULT_METRICS)))
    for metric in metrics:
        if not direction(metric):
            raise InputError(f"--baseline-metric {metric} has no better or worse direction. Use a --gate on it.")
    return metrics


def _by_attribute(metrics: list[str], attributes: Sequence[str]) -> list[str]:
    """The metrics to check in a table of `attributes`. A headline is the worst attribute's, so each is checked too."""
    names = []
    for name in metrics:
        if not lacking([name], attributes):
            names.append(name)
        if name in group_metrics() and len(attributes) > 1:
            names += [f"{name}[{each}]" for each in attributes]
    return list(dict.fromkeys(names))


def crosses_four_fifths(before: Any, after: Any) -> Any:
    """Whether a ratio has fallen far, and from four fifths or more to under it. They may be numbers or arrays."""
    return (before - after > LARGE_FALL + TIE) & (before >= FOUR_FIFTHS - TIE) & (after < FOUR_FIFTHS - TIE)


def check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance must be a number from 0 up, such as {DEFAULT_TOLERANCE}, not {tolerance}.")


def check_enough_seeds(baseline: list[Record], seeds: Collection[int], methods: int, metrics: Sequence[str]) -> None:
    """Refuse a check that could never fail, before anything trains."""
    wanted, earlier = _metrics(metrics), tables(baseline)
    stored = [{record.seed for record in column.ok} for table in earlier for column in table.columns]
    if not any(stored):
        raise InputError("The --baseline folder holds no finished runs. Give the results folder of an earlier compare.")
    names = max((_by_attribute(wanted, table.sensitive) for table in earlier), key=len)
    shared, needed = max(len(found & set(seeds)) for found in stored), seeds_needed(methods * len(names), 1)
    if shared < needed:
        raise InputError(
            f"This run shares {counted(shared, 'seed')} with the --baseline folder, too few ever to show a regression: "
            f"{counted(methods, 'method')} on {counted(len(names), 'metric')} need {needed}. "
            f"Use --runs {needed} or more, both here and for the baseline."
        )


def regressions(
    records: Sequence[Record], baseline: Sequence[Record], metrics: Sequence[str], tolerance: float
) -> list[Verdict]:
    """One verdict for each column and metric, with Holm's correction over those of one table.

    With no `metrics` named, each attribute's impact ratio is checked too. Those are corrected among themselves, so that
    they call for no more seeds.
    """
    check_tolerance(tolerance)
    names = _metrics(metrics)

    def judge(recount: Recount) -> list[Verdict]:
        current, stored = tables(map(recount, records)), tables(map(recount, baseline))
        if not current:
            return [Verdict("no regression", "no results", False, "there are no runs to judge")]
        verdicts: list[Verdict] = []
        for table in current:
            earlier = [old for other in stored if _setting(other) == _setting(table) for old in other.working]
            checks = list(product(table.columns, _by_attribute(names, table.sensitive)))
            verdicts += _judge_table(table, earlier, checks, seeds_needed(len(checks), 1), tolerance)
            if not metrics:
                verdicts += _judge_table(table, earlier, _stored_ratios(table, earlier), 1, tolerance)
        return verdicts + [
            Verdict(f"no regression in {metric_label(name)}", "every table", False, "none audits that attribute")
            for name in names
            if all(lacking([name], table.sensitive) for table in current)
        ]

    return with_doubts(judge, [*baseline, *records])


def _setting(table: ResultTable) -> object:
    return table.dataset, set(table.sensitive), table.model


def _stored_ratios(table: ResultTable, earlier: list[ResultColumn]) -> list[tuple[ResultColumn, str]]:
    """Each column with each attribute's impact ratio, where its baseline has one for every seed."""
    checks = []
    for column, metric in product(table.columns, map(IMPACT_RATIO.of, table.sensitive)):
        with suppress(Unusable):  # the other checks fail, and say why
            old = _match(column, earlier)
            if len(old.readings(metric)) == len(old.ok):
                checks.append((column, metric))
    return checks


def _judge_table(
    table: ResultTable,
    earlier: list[ResultColumn],
    checks: list[tuple[ResultColumn, str]],
    seeds: int,
    tolerance: float,
) -> Iterator[Verdict]:
    changes = []
    for column, metric in checks:
        try:
            changes.append(_change(column, earlier, metric, seeds))
        except Unusable as error:
            changes.append(_Change(str(error)))
    p_values = (holm([paired_test_greater(each.losses, overlap) for each in changes]) for overlap in (0, table.overlap))
    for (column, metric), change, plain, corrected in zip(checks, changes, *p_values, strict=True):
        name, caveats = f"no regression in {column.label} {metric_label(metric)}", tuple(caveats_on(column, [metric]))
        failure = Verdict(name, table.heading, False, change.summary, caveats=caveats)
        yield _decide(failure, change, plain, corrected, tolerance) if change.losses else failure


def _decide(failure: Verdict, change: _Change, plain: float, corrected: float, tolerance: float) -> Verdict:
    """The p-values are `plain`, and `corrected` for overlapping splits, which alone never turns a check green."""
    loss = fmean(change.losses)
    large = loss > tolerance + TIE
    if not large:
        evidence = ""
    elif corrected <= ALPHA:
        evidence = f", and the seeds agree (Holm p = {corrected:.2g})"
    elif plain <= ALPHA:
        evidence = (
            f". The seeds agree (Holm p = {plain:.2g}), but they share rows, so it may not hold on other data "
            f"(corrected p = {corrected:.2g}). Renew the baseline or raise --tolerance to accept it"
        )
    elif change.alarming:
        evidence = (
            f". That is too large a fall to pass, though the seeds do not settle it (Holm p = {corrected:.2g}). Use "
            "more --runs, here and for the baseline; or renew the baseline to accept it"
        )
    else:
        evidence = f", but on too little evidence; more seeds may settle it (Holm p = {corrected:.2g})"
    detail = f"{change.summary}: {loss_in_words(loss, tolerance)}{evidence}"
    regressed = large and (plain <= ALPHA or change.alarming)
    return replace(failure, passed=not regressed, inconclusive=regressed and corrected > ALPHA, detail=detail)


def loss_in_words(loss: float, tolerance: float) -> str:
    """Such as 'worse by 0.0200, above the tolerance of 0.005'."""
    if loss <= TIE:
        return "no worse"
    return f"worse by {loss:.4f}, {'above' if loss > tolerance + TIE else 'within'} the tolerance of {tolerance:g}"


def _change(column: ResultColumn, earlier: list[ResultColumn], metric: str, needed: int) -> _Change:
    now = trusted_readings(column, metric)
    old = _match(column, earlier)
    then = old.readings(metric)
    seeds = sorted(now.keys() & then.keys())
    if len(seeds) < needed:
        raise Unusable(f"the baseline has a value for {len(seeds)} of these seeds, and evidence needs {needed}")
    # Both runs count at their worst bound. Worst against best would make an unchanged model regress against itself.
    sign, label = direction(metric), metric_label(metric)
    after = [known_side(now[seed], -sign, f"{column.label} {label}") for seed in seeds]
    before = [known_side(then[seed], -sign, f"the baseline's {label}") for seed in seeds]
    readings = [found[seed] for found in (now, then) for seed in seeds]
    remarks = {
        "estimated on a sample": any(reading.estimated for reading in readings),
        "both at their worst bound": any(reading.low != reading.high for reading in readings),
        "the baseline has collapsed runs": bool(old.collapsed),
        "the baseline has other data or audit settings": old.first.context != column.first.context,
    }
    losses = [sign * (was - new) for was, new in zip(before, after, strict=True)]
    was, new = fmean(before), fmean(after)
    steady = min(losses) > TIE and was - new > LARGE_FALL + TIE
    alarming = metric_of(metric).is_ratio and (steady or crosses_four_fifths(was, new))
    summary = f"{was:.4f} before, {new:.4f} now, over {counted(len(seeds), 'seed')}"
    return _Change(qualified(summary, *filter(remarks.get, remarks)), losses, alarming)


def _match(column: ResultColumn, earlier: list[ResultColumn]) -> ResultColumn:
    """The stored column of the same setting that `column` is a later version of."""
    candidates = [old for old in earlier if base_label(old.first) == base_label(column.first)]
    if not candidates:
        raise Unusable(f"the baseline has no finished run of {column.label} here")

    def traits(run: Record) -> list[str]:
        return [run.key, run.context, canonical(run.training), canonical(fixed_options(run))]

    for index, trait in enumerate(traits(column.first)):
        candidates = [old for old in candidates if traits(old.first)[index] == trait] or candidates
    if len(candidates) > 1:
        raise Unusable(f"the baseline has {len(candidates)} versions of {column.label} here; keep one of them")
    return candidates[0]
