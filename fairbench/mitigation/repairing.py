"""`mitigate --require`: the search for a less discriminatory model, and the test of what it finds."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.audit.analyses import record_of
from fairbench.audit.case import Case
from fairbench.audit.parity import Minimum
from fairbench.bench.cell import checked_seed
from fairbench.data.dataset import Dataset
from fairbench.errors import InputError
from fairbench.mitigation.mitigated import Mitigated
from fairbench.models.top_share import ties_in
from fairbench.notes import Note, blocking
from fairbench.opening.opened import Opened
from fairbench.proxies.learning import move_rows
from fairbench.repair.account import (
    cautions,
    change_fields,
    column_fields,
    memorised,
    revealed_fields,
    safeguard_fields,
    search_fields,
)
from fairbench.repair.estimates import Estimator
from fairbench.repair.planning import Planner
from fairbench.repair.probing import reliance
from fairbench.repair.problem import Problem, shuffled_places
from fairbench.repair.requirements import (
    BEFORE,
    figures_in,
    judged_groups,
    minimum_for,
    names_proxies,
)
from fairbench.repair.safeguards import ON_TABLE, ON_TEST_ROWS, TITLES
from fairbench.repair.starts import Starts
from fairbench.reporting.wording import joined
from fairbench.results.comparison import ResultColumn, tables
from fairbench.results.gates import Gate, Unusable, check_attributes, judge_record, trusted_readings
from fairbench.results.metrics import COUNTERPART_METRICS
from fairbench.results.names import metric_of
from fairbench.results.records import Fields, Record, complete
from fairbench.results.verdicts import FAIL, Verdict, with_guesses
from fairbench.threads import one_thread

# Both parts' noise counts against a requirement, so they are nearly even; the larger also fits the correction.
TEST_SHARE = 0.4
FEWEST_ROWS = 20
_SEEN = Note(
    "seen_rows",
    "If the old model was trained on these rows, both accuracies are too high. Name unseen rows with --test-data.",
    ("acc", "balanced_acc", "auc", "tfr", "tfr_proxy"),
)


@one_thread()
def repair(model: Opened, seed: int | None, gates: Sequence[Gate], options: Fields, to: Path | None) -> Mitigated:
    """Search on the validation rows, and then score the old model and the one choice on the test rows.

    `options` are those of the method `repair`. A model that is not shown to fall short is left as it is.
    """
    if names_proxies(gates):
        model.whole = model.whole.with_proxies()
    if model.own_seed is not None and seed not in (None, model.own_seed):
        raise InputError(f"--seed does not apply here: the model keeps its own test rows, of seed {model.own_seed}.")
    seed = checked_seed(seed or model.own_seed or 0)
    searched, tested, table = _split(model, seed)
    check_attributes(gates, tested.sensitive)
    options = options | {"require": "; ".join(gate.text for gate in gates)}
    first = model.case(table or searched)

    def case_of(rows: Dataset, new: Any = None, opened: Opened = model) -> Case:
        """As `rows` describe, and by the old model's learned counterparts whatever a `new` one has stopped reading."""
        case = opened.case(rows, new)
        return replace(case, dataset=replace(case.dataset, pool=first.dataset.pool, description=rows.description))

    standing = record_of(replace(first, dataset=replace(first.dataset, description=(table or searched).description)))
    began = time.perf_counter()
    case, form = model.to_repair(searched, seed, options | ({"drop": model.unwanted} if model.unwanted else {}))
    _check_repairable(case, standing, gates)
    if to:
        form.check_file(to)
    # Of the test rows, the search learns only which groups they will be able to judge.
    problem, schema = _problem(case, tested, gates, seed), case.dataset.schema
    problem.dropped = [at for at in map(schema.position, model.unwanted) if schema.names[at] in form.model.columns]
    problem.kept = [at for at, name in enumerate(schema.names) if name in model.whole.description.keep]
    if names_proxies(gates):
        problem.moved = move_rows(case.dataset, draw="repair")
    planner = Planner(form, problem, options["confidence"], options["reversible"])
    search = planner.search
    outcomes = [verdict.outcome for verdict in judge_record(gates, standing, {BEFORE: standing})]
    for gate in gates:  # after the planner's own refusals, which name a nearer cause
        _check_defined(gate, standing)

    def missed_by(built: Any) -> list[str]:
        was, now = (record_of(case_of(searched, each)) for each in (None, form.as_saved(built, None)))
        unaimed = [replace(gate, margin=1) for gate in gates if gate.text in search.unaimed]
        return [each.name for each in judge_record(unaimed, now, {BEFORE: was}) if not each.passed]

    if needed := bool(problem.dropped) or FAIL in outcomes:
        planner.explore(missed_by)
    elif table and table is not searched:  # no row was searched, so all of them can test it
        tested, table = table, None
    new = planner.build(search.chosen)
    timings, saved = {"search": time.perf_counter() - began}, form.as_saved(new, to)

    old, repaired = case_of(tested), case_of(tested, saved)
    was, now = (schema.is_favorable(each.decisions) for each in (old, repaired))
    account = {
        "requirements": [gate.text for gate in gates],
        "dropped": [schema.names[at] for at in problem.dropped],
        "min_group": (table or tested).description.min_group,  # as stated, before it was lowered for the test rows
        "validation_rows": len(searched.labels) * needed,
        "date": date.today().isoformat(),
        "needed": needed,
        **search_fields(search),
        **change_fields(was, now, _weights(tested), tested.groupings, problem.groupings, tested.description.min_group),
    }
    notes = memorised(problem, planner.starts.old)
    notes += cautions(account, search) if needed else ()

    may_have_seen = old.provenance["origin"] == "outside" and model.whole.schema.label and not model.whole.fixed_test
    rows = {"validation": account["validation_rows"]}
    shared = {"seed": seed, "rows": rows, "warnings": [_SEEN] if may_have_seen else []}
    before, scored = complete(record_of(old), shared), record_of(repaired)
    parent = {"method": before.method, "model_file": before.model_file} | (scored.parent or {})
    made = {
        "origin": "mitigated",
        "method": "repair",
        "model": before.model,
        "parent": parent,
        "model_file": None,
        "options": options,
        "timings": timings,
        "warnings": notes,
    }
    after = complete(scored, shared, made)

    def without_the_tied(tie: Note) -> list[Verdict]:
        other = copy(model)
        other.decision = model.decision.updated(tie.alternative or {})
        return judge_record(gates, record_of(case_of(tested, saved, other)), {BEFORE: before})

    scope = tables([after])[0].heading
    verdicts = with_guesses(judge_record(gates, after, {BEFORE: before}), ties_in(after), without_the_tied)
    if needed:
        revealed, broken = _effects(planner, old, repaired, ON_TEST_ROWS, scope)
        reversals = planner.reversals(old.subject.model, repaired.subject.model, old.subject.sample)
        verdicts += [*broken, *(_verdict(note, scope) for note in reversals)]
        if not search.chosen.meets:
            detail = "none meets the requirements and keeps what it must, so the other checks are of the nearest"
            verdicts.append(Verdict("a candidate was found", scope, False, detail))
        reliances = (reliance(each.subject.model, each.subject.sample, seed) for each in (old, repaired))
        account |= revealed | safeguard_fields(planner) | column_fields(schema.names, *reliances)
    if table and all(verdict.passed for verdict in verdicts):
        repaired, count = case_of(table, saved), len(table.labels)
        record = record_of(repaired)
        account["table"] = {"rows": count, "metrics": record.metrics, "threshold": record.threshold}
        checks = judge_record(gates, record, {BEFORE: standing})
        if needed:
            checks += _effects(planner, case_of(table), repaired, ON_TABLE, scope)[1]
        verdicts += [replace(each, name=f"{each.name} on all {count:,} rows") for each in checks if not each.passed]
    if (rule := repaired.subject.model.threshold) and rule.top:
        # The new scores reach the share at another cut. The file holds the table's, and so decides as that is judged.
        new = form.at(new, case_of(table, saved).subject.model.threshold if table else rule)
    passed = all(verdict.passed for verdict in verdicts)
    after.repair = account | {"cautions": list(map(str, notes)), "passed": passed}
    if to and passed:
        form.save(new, to.absolute())
        after.model_file = str(to.absolute())
    return Mitigated(before, after, verdicts, new, partial(form.save, new))


def _check_repairable(case: Case, record: Record, gates: Sequence[Gate]) -> None:
    """Stop where the search would work on another model or outcome than the user means. `record` is the old model's."""
    for reason in blocking([*case.dataset.warnings, *case.provenance["warnings"]]):
        raise InputError(reason)
    if not case.is_fixed:
        raise InputError(
            "The model answers the same row differently from call to call, so no repair of it would hold. Turn off "
            "whatever is random in it, such as dropout."
        )
    named = {metric_of(name).name for name in figures_in(gates)}
    for guess in (note for note in record.notes if note not in ties_in(record)):
        if guess.alternative and (guess.metrics is None or named.intersection(guess.metrics)):
            raise InputError(f"A repair must not rest on a guess. {guess}")


def _check_defined(gate: Gate, record: Record) -> None:
    """Refuse a requirement on a figure that the old model's `record` lacks, as no search could then pass it."""
    column = ResultColumn("the old model", [record.replaced(collapsed=False)])
    for model, name in gate.terms:
        # A model that takes an attribute to no effect has no FTA, but a new one without that attribute has.
        if model is None and metric_of(name).name in COUNTERPART_METRICS:
            continue
        try:
            trusted_readings(column, name)
        except Unusable as error:
            raise InputError(f"Cannot use the requirement {gate.text!r}: {error}.") from None


def _problem(case: Case, tested: Dataset, gates: Sequence[Gate], seed: int) -> Problem:
    """The rows of `case`, in the groups that the `tested` rows can judge."""
    rows, minimum = case.dataset, Minimum.of(tested.description.min_group, len(tested.labels))
    judged = judged_groups(rows.groupings, tested.groupings, minimum, tested.weights)
    sample, test_rows = case.subject.sample, len(tested.labels)
    return Problem(sample, rows.counterparts, gates, judged, rows.labels, _weights(rows), test_rows, seed, rows.units)


def _effects(planner: Planner, old: Case, new: Case, allowance: int, scope: str) -> tuple[Fields, list[Verdict]]:
    """On two cases' rows: what the change in score reveals, and the safeguards that the `new` model breaks."""
    problem = replace(_problem(old, old.dataset, (), planner.problem.seed), test_rows=np.inf)
    was, now = (Starts(each.subject.model, problem, planner.stand_ins).old for each in (old, new))
    estimator = Estimator(problem, was)
    check = partial(planner.search.safeguards.broken, estimator, estimator.figures(now))
    sure = list(check(ON_TEST_ROWS))
    broken = [_verdict(note, scope, may_be_chance=note not in sure) for note in check(allowance)]
    return revealed_fields(now.margins - was.margins, problem), broken


def _verdict(broken: Note, scope: str, may_be_chance: bool = False) -> Verdict:
    doubt = "That could be chance, and more rows would settle it." if may_be_chance else ""
    detail = joined(broken, doubt, broken.detail).rstrip(".")
    return Verdict(f"it keeps {TITLES[broken.code]}", scope, False, detail, may_be_chance)


def _split(model: Opened, seed: int) -> tuple[Dataset, Dataset, Dataset | None]:
    """The rows to search on, the test rows, and those that a gate on the same table would judge.

    A model on its own table keeps its test rows, which it has never seen, and the search uses all the others.
    Otherwise they are drawn, and rows that share a --split-by value stay together.
    """
    whole = model.whole
    if model.own_seed is not None:
        test, everyone = whole.audited(seed), whole.everyone or whole
        return test.take(np.flatnonzero(~np.isin(everyone.positions, test.positions)), everyone), test, None
    count, fixed_test = len(whole.labels), whole.fixed_test
    places = shuffled_places(whole.units, count, seed, "repair split")
    tested = np.arange(count) >= count - fixed_test if fixed_test else places < TEST_SHARE * (places.max() + 1)
    if min(tested.sum(), (~tested).sum()) < FEWEST_ROWS:
        raise InputError(
            f"A repair needs at least {FEWEST_ROWS} rows to search on and {FEWEST_ROWS} others to test on, and "
            f"the table gives {(~tested).sum():,} and {tested.sum():,}. Give more rows."
        )
    if isinstance(least := whole.description.min_group, int) and not fixed_test:
        lowered = minimum_for(tested, whole.groupings, least)
        model.whole = replace(whole, description=whole.description.replaced(min_group=lowered))
    searched, test = (model.whole.take(np.flatnonzero(each)) for each in (~tested, tested))
    return searched, test, searched if fixed_test else whole


def _weights(rows: Dataset) -> np.ndarray:
    return np.ones(len(rows.labels)) if rows.weights is None else rows.weights
