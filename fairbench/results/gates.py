"""Conditions on one audit, or on means over seeds, that decide whether a pipeline passes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, product

from fairbench.errors import InputError, unknown
from fairbench.notes import Concern, Note
from fairbench.results.certainty import Runs, Weighing, is_sampled
from fairbench.results.comparison import ResultColumn, ResultTable, grouped, reasons, tables
from fairbench.results.exhibits import decimals
from fairbench.results.expressions import Gate as Gate, parse
from fairbench.results.metrics import (
    ADJUSTED_GAP,
    COUNTERPART_METRICS,
    FOUR_FIFTHS,
    IMPACT_RATIO,
    RATIO_WITHIN,
    REFERENCE_RATIO,
)
from fairbench.results.names import listed, method_label, metric_label, metric_of, seed_list
from fairbench.results.readings import (
    Reading,
    average,
    check_group,
    interval,
    lacking,
    named_groups,
    names_group,
    whose,
)
from fairbench.results.records import Record
from fairbench.results.statistics import TIE
from fairbench.results.verdicts import FAIL, INCONCLUSIVE, PASS, Recount, Verdict, caveats_on, warnings_on, with_doubts

_LEFT_OUT = ("unknown", "binned", "undecided")  # the codes of notes on people who fare significantly otherwise
_WANTS = {  # why a figure may be undefined, by its name or by what it needs
    REFERENCE_RATIO.name: "it needs a --reference group for each attribute in it, of at least --min-group rows",
    "proxies": "it needs a model, and --proxies to say which columns may move, as in --proxies auto",
    "strata": "it needs `evaluate`, with --within to name the strata",
    "controls": "it needs `evaluate`, with --legitimate to name the controls",
}


class Unusable(Exception):
    """A value that a check needs cannot be trusted. The message says why, and the check fails."""


def parse_gate(text: str, methods: Collection[str] | None, others: Collection[str] = ()) -> Gate:
    """Read 'sf.acc >= bl.acc - 0.01'.

    Where `methods` is None, the gate is about one model, as in 'fta >= 0.99'. It may then name `others` that the model
    is compared with, as in 'acc >= before.acc - 0.01'.
    """
    try:
        gate = Gate(" ".join(text.split()), *parse(text, others if methods is None else methods, methods is None))
        _check_cap(gate)
        return gate
    except InputError as error:
        example = "fta >= 0.99" if methods is None else "sf.acc >= bl.acc - 0.01"
        raise InputError(f"Cannot use the gate {text[:200]!r}: {error} A gate looks like '{example}'.") from None


def _check_cap(gate: Gate) -> None:
    """Refuse an upper limit that one figure can never reach, such as one in percent."""
    term, *others = gate.terms
    metric = metric_of(term[1])
    if others or gate.coefficients.get(term, 0) >= 0 or gate.comparison == "==":
        return
    room = gate.slack({term: 1})
    if metric.is_ratio and room >= 0 and not (metric == REFERENCE_RATIO and names_group(term[1], ())):
        raise InputError(
            "It cannot fail, as that figure is a rate over a higher one, and never over 1. To cap one group's "
            "selection against the --reference, write reference_ratio[race=Asian] <= 1.25."
        )
    if metric.rates and not metric.is_ratio and room > 2 * gate.tie:
        raise InputError("It cannot fail, as that figure is a share from 0 to 1. Write 5% as 0.05.")


def check_attributes(gates: Iterable[Gate], attributes: Sequence[str]) -> None:
    """Refuse a gate that names an attribute which is not audited."""
    for gate in gates:
        for name in lacking(gate.names, attributes):
            raise InputError(f"Cannot use the gate {gate.text!r}: {unknown('sensitive attribute', name, attributes)}")


def judge(gates: Sequence[Gate], records: Sequence[Record]) -> list[Verdict]:
    """One verdict for each gate and table. A gate that names an attribute is judged where that is audited."""
    return with_doubts(
        lambda recount: [each for gate in gates for each in _judge_gate(gate, tables(map(recount, records)))], records
    )


def judge_record(gates: Sequence[Gate], record: Record, others: Mapping[str, Record] | None = None) -> list[Verdict]:
    """One verdict for each gate on one model, which needs evidence as well as an estimate: see `certainty`.

    `others` has the records that a gate may name, such as 'before'.
    """
    check_attributes(gates, record.sensitive)
    for gate in gates if record.status == "ok" else ():
        _check_groups(gate, record)
    runs = dict([(None, record), *(others or {}).items()])
    return [_judge_everywhere(gate, runs) for gate in gates]


def _judge_everywhere(gate: Gate, runs: Runs) -> Verdict:
    """A gate must hold over all rows; within strata too, if it is on the impact ratio; and in the latest period."""
    verdict, within = _judge_rows(gate, runs), gate.renamed(IMPACT_RATIO.name, RATIO_WITHIN.name)
    if RATIO_WITHIN.name in runs[None].metrics and within != gate:
        verdict = verdict.together("within strata", _judge_rows(within, runs))
    for period in runs[None].latest:
        latest = {name: record.latest[period] for name, record in runs.items()}
        verdict = verdict.together(f"in {period}", _judge_everywhere(gate, latest))
    return verdict


def _judge_rows(gate: Gate, runs: Runs) -> Verdict:
    def judge_once(recount: Recount) -> list[Verdict]:
        return [_judge_audit(gate, {name: recount(record) for name, record in runs.items()})]

    return with_doubts(judge_once, runs.values())[0]


def _check_groups(gate: Gate, record: Record) -> None:
    for name in gate.names:
        check_group(record, name)
    term, *others = gate.terms
    most = (record.amounts or {}).get("largest", 1)
    if metric_of(term[1]) == ADJUSTED_GAP and not others and gate.slack({term: 0}) >= 0 <= gate.slack({term: most}):
        units = "Check the amounts' units: 6.5% is 0.065, and 52.000 is 52" if record.amounts else "3 points are 0.03"
        raise InputError(f"The gate {gate.text!r} cannot fail: that gap is a size, from 0 to {most:,.7g}. {units}.")


def _judge_audit(gate: Gate, runs: Runs) -> Verdict:
    heading, columns = tables([runs[None]])[0].heading, {}
    for name, _ in gate.terms:
        run = runs[name].replaced(seed=runs[None].seed)  # they need not share one: they were scored on the same rows
        # Selecting hardly anyone closes every gap, but no ratio. So a rare outcome is judged like any other.
        if all(metric_of(each).is_ratio for each in gate.names) and (run.metrics["positive_rate"] or 1) < 0.5:
            run = run.replaced(collapsed=False)
        columns[name] = [ResultColumn(name or "", [run])]
    doubts = [
        note
        for name, metric in gate.terms
        for note in warnings_on(columns[name][0], [metric])
        # One group's figure is not worked out again with those people counted, so they always leave it in doubt.
        if note.concern == Concern.DOUBT
        or note.code == "sampled"
        or (note.code in _LEFT_OUT and names_group(metric, runs[name].sensitive))
    ]
    return _verdict(gate, heading, columns, runs).withheld(doubts)


def unless_blind(verdicts: Sequence[Verdict], gates: Sequence[Gate], record: Record) -> list[Verdict]:
    """The `gates`' verdicts, where one that this model could not fail is no pass while a group is surely harmed."""
    harmed = [
        each for each in record.sensitive if (ends := interval(record, IMPACT_RATIO.of(each))) and ends[1] < FOUR_FIFTHS
    ]
    if not harmed or any(metric_of(name).between_groups for gate in gates for name in gate.names):
        return list(verdicts)
    text = (
        f"The model cannot fail this, yet by {listed(harmed)} its impact ratio is surely under 0.8, and no gate covers "
        "groups. Add one, such as --gate 'impact_ratio >= 0.8'."
    )

    def is_idle(name: str) -> bool:
        unread = set(named_groups(name, record.sensitive)) <= set(record.audit.unread)
        return unread and metric_of(name).name in COUNTERPART_METRICS

    return [
        verdict.withheld([Note("limit", text)]) if any(map(is_idle, gate.names)) else verdict
        for gate, verdict in zip(gates, verdicts, strict=True)
    ]


def trusted_readings(column: ResultColumn, metric: str) -> dict[int, Reading]:
    """`metric` for every seed of `column`, unless a run failed, collapsed or leaves it undefined."""
    name = column.label or "the model"
    if column.broken:
        status, seeds = column.broken[0].status, seed_list(record.seed for record in column.broken)
        raise Unusable(f"{name} {status} on {seeds}: {reasons(column.broken)}")
    if column.collapsed:
        raise Unusable(f"{name} collapsed to nearly constant decisions{_seeds(column, column.collapsed)}")
    readings = column.readings(metric)
    if undefined := [record for record in column.records if record.seed not in readings]:
        declared = metric_of(metric)
        reason = (_WANTS | undefined[0].undefined).get(declared.name) or _WANTS.get(declared.needs)
        cause = f": {reason.rstrip('.')}" if reason else ""
        raise Unusable(f"{metric_label(metric)} is undefined for {name}{_seeds(column, undefined)}{cause}")
    return readings


def _seeds(column: ResultColumn, records: Iterable[Record]) -> str:
    """Someone else's model, and decisions that were handed in, have no seed to name."""
    return "" if column.origin in ("outside", "decisions") else f" on {seed_list(record.seed for record in records)}"


def known_side(reading: Reading, sign: float, name: str) -> float:
    side = reading.side(sign)
    if side is None:
        raise Unusable(f"{name} has no {'upper' if sign > 0 else 'lower'} bound, as not every counterpart was tried")
    return side


def _judge_gate(gate: Gate, found: list[ResultTable]) -> Iterator[Verdict]:
    if not found:
        yield Verdict(gate.text, "no results", False, "there are no runs to judge")
    for settings in grouped(found, lambda table: (table.dataset, table.model)):
        absent = {table: lacking(gate.names, table.sensitive) for table in settings}
        if all(absent.values()):
            names = listed(dict.fromkeys(chain(*absent.values())))
            yield Verdict(gate.text, settings[0].heading, False, f"no setting of this dataset audits {names}")
        for table in filterfalse(absent.get, settings):
            columns = {
                method: [column for column in table.columns if method in (None, column.method)]
                for method, _ in gate.terms
            }
            yield _verdict(gate, table.heading, columns)


def _verdict(
    gate: Gate, scope: str, columns: Mapping[str | None, list[ResultColumn]], runs: Runs | None = None
) -> Verdict:
    """Where a method has several `columns`, the gate must hold for each. The `runs` of one audit need evidence too."""
    outcomes = [(FAIL, f"there is no run of {method_label(str(each))}") for each in columns if not columns[each]]
    for chosen in product(*columns.values()):
        try:
            outcomes.append(_judge_columns(gate, dict(zip(columns, chosen, strict=True)), runs))
        except Unusable as error:
            # A sample, a few rows of a period, and groups that share no stratum or controls show nothing either way.
            record, named = chosen[0].first, set(map(metric_of, gate.names))
            is_apart = RATIO_WITHIN in named or (ADJUSTED_GAP in named and record.adjusted and not record.collapsed)
            is_part = runs and (record.period or is_apart or any(is_sampled(record, name) for name in gate.names))
            outcomes.append((INCONCLUSIVE if is_part else FAIL, str(error)))
    outcome = next((each for each, _ in outcomes if each != PASS), PASS)
    details = dict.fromkeys(detail for each, detail in outcomes if each == outcome)
    used = {
        column: [name for owner, name in gate.terms if owner == method]
        for method in columns
        for column in columns[method]
    }
    records = [record for column in used for record in column.records]
    caveats = _chance(gate, records) if outcome == PASS and not runs else []
    caveats += _caveats(used, settled=outcome != INCONCLUSIVE)
    verdict = Verdict(gate.text, scope, outcome == PASS, "; ".join(details), outcome == INCONCLUSIVE, tuple(caveats))
    return verdict.blocked(records)


def _caveats(used: Mapping[ResultColumn, list[str]], settled: bool) -> list[str]:
    """Each warning on the figures `used` of some columns, after the columns' names unless it is about all of them."""
    owners = defaultdict(list)
    for column, metrics in used.items():
        for caveat in caveats_on(column, metrics, settled):
            owners[caveat].append(column.label)
    return [
        caveat if len(labels) == len(used) or "" in labels else caveat.reworded(f"{listed(labels)}: {caveat}")
        for caveat, labels in owners.items()
    ]


def _chance(gate: Gate, records: list[Record]) -> list[str]:
    """A warning if the gate bounds one figure of one audit, and part of that figure's interval would fail it."""
    term, *more = gate.terms
    ends = None if more or len(records) > 1 else interval(records[0], term[1])
    if ends is None or math.prod(gate.slack({term: end}) for end in ends) >= -TIE:
        return []
    return [
        f"The 95% interval of {metric_label(term[1])}, {ends[0]:.3f} to {ends[1]:.3f}, reaches past the limit, "
        "so other rows could fail this gate."
    ]


def _judge_columns(gate: Gate, columns: dict[str | None, ResultColumn], runs: Runs | None) -> tuple[str, str]:
    """The outcome, and the figures behind it."""
    readings = {(method, name): trusted_readings(columns[method], name) for method, name in gate.terms}
    means = {term: average(list(own.values())) for term, own in readings.items()}
    seeds = set(chain(*readings.values()))
    for (method, _), own in readings.items():
        if missing := seeds - own.keys():
            raise Unusable(f"{columns[method].label} has no run on {seed_list(missing)}")
    names = {term: f"{columns[term[0]].label} {metric_label(term[1])}".strip() for term in means}
    doubts: list[str] = []
    for side in gate.inequalities:
        # Of every inexact figure, it takes the end that is least likely to satisfy it.
        values = {term: mean.value for term, mean in means.items()}
        values |= {term: known_side(means[term], -each, names[term]) for term, each in side.coefficients.items()}
        held = side.slack(values) >= 0
        raised = list(Weighing(side, values, runs).doubts()) if runs else []
        doubts = doubts + raised if held else raised
        if not held:
            break
    totals = [
        sum(factor * (values[term] if term else 1.0) for term, factor in each.items())
        for each in (gate.left, gate.right)
    ]
    left, right = _distinct(totals, gate.tie)
    used = ", ".join(
        f"{names[term]} {decimals(values[term])}{_caveat(mean, values[term])}" for term, mean in means.items()
    )
    over = f"; means of {len(seeds)} seeds" if len(seeds) > 1 else ""
    detail = f"{left} {'' if held else 'is not '}{gate.comparison} {right} ({used}{over})"
    if runs and not held and len(means) == 1:
        ((method, name),) = means
        detail += whose(runs[method], name, values[method, name])
    return (INCONCLUSIVE, f"{detail}, but {doubts[0]}") if doubts else (PASS if held else FAIL, detail)


def _caveat(mean: Reading, used: float) -> str:
    if mean.estimated:
        return ", estimated"
    return "" if mean.kind == "exact" else f" at its {'lower' if used == mean.low else 'upper'} bound"


def _distinct(sides: list[float], tie: float) -> list[str]:
    """Two numbers with enough digits to differ, so that no verdict reads '0.9900 is not >= 0.9900'."""
    for digits in range(0 if max(map(abs, sides)) >= 100 else 4, 14):
        texts = [f"{side:,.{digits}f}" for side in sides]
        if max(sides) - min(sides) <= tie or len(set(texts)) > 1:
            break
    return texts
