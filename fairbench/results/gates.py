"""Conditions on means that decide whether a pipeline passes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from fairbench.errors import InputError, unknown
from fairbench.results.comparison import ResultColumn, ResultTable, grouped, reasons, tables
from fairbench.results.expressions import Linear, Term, added, parse
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import listed, method_label, metric_label, seed_list, split_attribute
from fairbench.results.readings import Reading, average, interval, match_attributes
from fairbench.results.records import Record
from fairbench.results.statistics import TIE
from fairbench.results.verdicts import Verdict, caveats_on, with_doubts


@dataclass(frozen=True)
class Gate:
    text: str
    left: Linear
    comparison: str
    right: Linear

    @property
    def terms(self) -> list[Term]:
        return [term for term in self.left | self.right if term is not None]

    def lacking(self, attributes: Sequence[str]) -> list[str]:
        """The attributes that the gate names in brackets and that are not among `attributes`."""
        named = [attribute for _, metric in self.terms if (attribute := split_attribute(metric)[1])]
        return [name for text in named for name in match_attributes(text, attributes) if name not in attributes]


class Unusable(Exception):
    """A value that a check needs cannot be trusted. The message says why, and the check fails."""


def parse_gate(text: str, methods: Collection[str] | None, others: Collection[str] = ()) -> Gate:
    """Read 'sf.acc >= bl.acc - 0.01'.

    Where `methods` is None, the gate is about one model, as in 'fta >= 0.99'. It may then name `others` that the model
    is compared with, as in 'acc >= before.acc - 0.01'.
    """
    try:
        return Gate(" ".join(text.split()), *parse(text, others if methods is None else methods, methods is None))
    except InputError as error:
        example = "fta >= 0.99" if methods is None else "sf.acc >= bl.acc - 0.01"
        raise InputError(f"Cannot use the gate {text[:200]!r}: {error} A gate looks like '{example}'.") from None


def check_attributes(gates: Iterable[Gate], attributes: Sequence[str]) -> None:
    """Refuse a gate that names an attribute which is not audited."""
    for gate in gates:
        for name in gate.lacking(attributes):
            raise InputError(f"Cannot use the gate {gate.text!r}: {unknown('sensitive attribute', name, attributes)}")


def judge(gates: Iterable[Gate], records: Iterable[Record]) -> list[Verdict]:
    """One verdict for each gate and table. A gate that names an attribute is judged where that is audited."""
    gates = list(gates)
    return with_doubts(lambda runs: [each for gate in gates for each in _judge_gate(gate, tables(runs))], list(records))


def judge_record(gates: Iterable[Gate], record: Record, others: Mapping[str, Record] | None = None) -> list[Verdict]:
    """One verdict for each gate on one model. `others` has the records that a gate may name, such as 'before'."""
    gates = list(gates)
    named: dict[str | None, Record] = dict([(None, record), *(others or {}).items()])
    check_attributes(gates, record.sensitive)

    def judge_all(records: Sequence[Record]) -> list[Verdict]:
        # The models need not share a seed: they were scored on the same rows.
        columns = {
            name: [ResultColumn(name or "", [run.replaced(seed=record.seed)])]
            for name, run in zip(named, records, strict=True)
        }
        return [_verdict(gate, tables([record])[0].heading, columns) for gate in gates]

    return with_doubts(judge_all, list(named.values()))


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
        reason = undefined[0].undefined.get(split_attribute(metric)[0])
        if not reason and split_attribute(metric)[0] in PROXY_METRICS:
            reason = "it needs a model, and --proxies to say which columns may move, as in --proxies auto"
        cause = f": {reason.removeprefix('FTA is undefined: ').rstrip('.')}" if reason else ""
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


def _judge_gate(gate: Gate, found: list[ResultTable]) -> list[Verdict]:
    if not found:
        return [Verdict(gate.text, "no results", False, "there are no runs to judge")]
    verdicts = []
    for settings in grouped(found, lambda table: (table.dataset, table.model)):
        fitting = [table for table in settings if not gate.lacking(table.sensitive)]
        if not fitting:
            names = listed(dict.fromkeys(name for table in settings for name in gate.lacking(table.sensitive)))
            verdicts.append(
                Verdict(gate.text, settings[0].heading, False, f"no setting of this dataset audits {names}")
            )
        for table in fitting:
            columns = {
                method: [column for column in table.columns if method in (None, column.method)]
                for method, _ in gate.terms
            }
            verdicts.append(_verdict(gate, table.heading, columns))
    return verdicts


def _verdict(gate: Gate, scope: str, columns: Mapping[str | None, list[ResultColumn]]) -> Verdict:
    """Where a method has several `columns`, the gate must hold for each."""
    methods = list(dict.fromkeys(method for method, _ in gate.terms))
    for method in methods:
        if not columns[method]:
            return Verdict(gate.text, scope, False, f"there is no run of {method_label(str(method))}")
    outcomes = []
    for chosen in product(*(columns[method] for method in methods)):
        try:
            outcomes.append(_judge_columns(gate, dict(zip(methods, chosen, strict=True))))
        except Unusable as error:
            outcomes.append((False, str(error)))
    passed = all(held for held, _ in outcomes)
    details = dict.fromkeys(detail for held, detail in outcomes if held == passed)
    caveats = (_chance(gate, columns) if passed else []) + _caveats(gate, columns)
    records = [record for method in methods for column in columns[method] for record in column.records]
    return Verdict(gate.text, scope, passed, "; ".join(details), caveats=tuple(caveats)).blocked(records)


def _caveats(gate: Gate, columns: Mapping[str | None, list[ResultColumn]]) -> list[str]:
    """Each warning that bears on the gate, after the names of its columns unless it is about all of them."""
    used = {column: method for method, _ in gate.terms for column in columns[method]}
    owners = defaultdict(list)
    for column, method in used.items():
        for caveat in caveats_on(column, [metric for owner, metric in gate.terms if owner == method]):
            owners[caveat].append(column.label)
    return [
        caveat if len(labels) == len(used) or "" in labels else f"{listed(labels)}: {caveat}"
        for caveat, labels in owners.items()
    ]


def _chance(gate: Gate, columns: Mapping[str | None, list[ResultColumn]]) -> list[str]:
    """A warning if the gate bounds one figure of one audit, and part of that figure's interval would fail it."""
    (term, *more), gap = gate.terms, added(gate.left, gate.right, -1)
    records = [record for column in columns[term[0]] for record in column.records]
    ends = None if more or len(records) > 1 else interval(records[0], term[1])
    if ends is None or _total(gap, {term: ends[0]}) * _total(gap, {term: ends[1]}) >= -TIE:
        return []
    return [
        f"The 95% interval of {metric_label(term[1])}, {ends[0]:.3f} to {ends[1]:.3f}, reaches past the limit, "
        "so other rows could fail this gate."
    ]


def _judge_columns(gate: Gate, columns: dict[str | None, ResultColumn]) -> tuple[bool, str]:
    means = {term: average(list(trusted_readings(columns[term[0]], term[1]).values())) for term in gate.terms}
    seeds = {record.seed for column in columns.values() for record in column.records}
    for column in columns.values():
        if missing := seeds - {record.seed for record in column.records}:
            raise Unusable(f"{column.label} has no run on {seed_list(missing)}")
    names = {term: f"{columns[term[0]].label} {metric_label(term[1])}".strip() for term in means}
    gap = added(gate.left, gate.right, -1)
    tie = TIE * max(1.0, *(abs(float(gap[term])) for term in means))
    # An equality is two inequalities. Each takes, from every inexact figure, the side least likely to satisfy it.
    for sign in {">": [1], "<": [-1], "=": [1, -1]}[gate.comparison[0]]:
        values = {
            term: known_side(mean, -sign * float(gap[term]), names[term]) if gap[term] else mean.value
            for term, mean in means.items()
        }
        margin = sign * _total(gap, values)
        held = margin >= -tie if gate.comparison.endswith("=") else margin > tie
        if not held:
            break
    left, right = _distinct([_total(gate.left, values), _total(gate.right, values)], abs(margin) <= tie)
    used = ", ".join(f"{names[term]} {values[term]:.4f}{_caveat(mean, values[term])}" for term, mean in means.items())
    over = f"; means of {len(seeds)} seeds" if len(seeds) > 1 else ""
    return held, f"{left} {'' if held else 'is not '}{gate.comparison} {right} ({used}{over})"


def _total(side: Linear, values: dict[Term, float]) -> float:
    return sum(float(coefficient) * (1.0 if term is None else values[term]) for term, coefficient in side.items())


def _caveat(mean: Reading, used: float) -> str:
    if mean.estimated:
        return ", estimated"
    return "" if mean.kind == "exact" else f" at its {'lower' if used == mean.low else 'upper'} bound"


def _distinct(numbers: Sequence[float], tied: bool) -> list[str]:
    """The numbers with enough digits to differ, so that no verdict reads '0.9900 is not >= 0.9900'."""
    for digits in range(4, 14):
        texts = [f"{number:.{digits}f}" for number in numbers]
        if tied or len(set(texts)) > 1:
            break
    return texts
