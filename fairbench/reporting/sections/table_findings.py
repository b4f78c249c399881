"""The verdict on a table, in plain words that claim no more than the evidence."""

from fairbench.reporting.sections.overview import bias, overview, reads_no_attribute
from fairbench.reporting.view import View
from fairbench.reporting.wording import percent
from fairbench.results.comparison import ResultColumn, ResultTable, reasons
from fairbench.results.constant import merit_metric
from fairbench.results.evidence import BETTER, DOMINATED, NEAR_CONSTANT, WORSE, Contrast, difference
from fairbench.results.names import BASE_METHOD, CORNERS, counted, listed, method_label, metric_label
from fairbench.results.statistics import seeds_needed

_MEANINGS = {
    "acc": "the share of correct decisions",
    "fta": "the share of decisions that the sensitive attributes cannot change",
    "tfr": "the share of decisions that are both correct and fair",
}


def findings(table: ResultTable, view: View, tests: list[Contrast]) -> list[str]:
    working = [column for column in table.columns if column.ok]
    broken = [
        f"{column.label} has no result ({column.status}): {reasons(column.broken)}."
        if not column.ok
        else f"{column.label} lacks {len(column.broken)} of its {len(column.records)} runs."
        for column in table.columns
        if column.broken
    ]
    if len(working) == 1:
        return [*map(str, overview(working[0], view).findings), *broken]
    if not working:
        return broken
    found = _comparison(table, view, tests)
    if collapsed := [column.label for column in working if column.collapsed]:
        found.append(
            f"{listed(collapsed)} gave nearly everyone the same decision in at least one run. "
            "That looks fair and is of no use, so it is not ranked."
        )
    return found + broken


def _points(gap: float) -> str:
    return f"{100 * gap:+z.1f} points"


def _comparison(table: ResultTable, view: View, tests: list[Contrast]) -> list[str]:
    primary, reference = view.metric(view.primary), table.reference
    meaning = _MEANINGS.get(primary.removeprefix(CORNERS))
    name = metric_label(primary) + (f", {meaning}" if meaning else "")
    if reference is None or not tests:
        best = table.best(primary)
        leader = f"The best mean on {name}{',' if meaning else ''} belongs to {listed(c.label for c in best)}. "
        wanted = method_label((table.against or BASE_METHOD).lower())
        lack = f"There is no {wanted} on the same seeds"
        if reference and not reference.readings(primary):
            lack = f"{reference.label} has no {metric_label(primary)}"
        return [(leader if best else "") + f"{lack}, so no method is tested against it."]
    better, worse = ([test for test in tests if test.outcome == outcome] for outcome in (BETTER, WORSE))
    seeds, needed = max(test.difference.n for test in tests), seeds_needed(len(tests), 2)
    found = []
    if better:
        better.sort(key=lambda test: -abs(test.difference.mean))
        names, verb = listed(test.column.label for test in better), "is" if len(better) == 1 else "are"
        found.append(f"{names} {verb} better than {reference.label} on {name}.")
        lead = better[0].column.label + (
            " has the largest mean gain" if len(better) > 1 else f" against {reference.label}"
        )
        found.append(f"{lead}: {_changes(better[0].column, reference, view)}.")
    elif len(tests) == 1 and seeds == 1 and not tests[0].column.collapsed:
        found.append(
            f"{tests[0].column.label} against {reference.label}: {_changes(tests[0].column, reference, view)}."
        )
        found.append("That is one run of each, so it is no evidence about the method in general.")
    else:
        both = " and the constant model" if any(test.outcome in (DOMINATED, NEAR_CONSTANT) for test in tests) else ""
        found.append(f"No method is shown to be better than {reference.label}{both} on {name}.")
        if seeds < needed:
            found.append(f"With {counted(seeds, 'seed')} none could be: that takes {needed}.")
            if ahead := [test.column for test in tests if test.column in table.best(primary)]:
                found.append(f"{ahead[0].label} has the best mean: {_changes(ahead[0], reference, view)}.")
    found += _against_constant(table, primary, tests)
    if worse:
        names, verb = listed(test.column.label for test in worse), "is" if len(worse) == 1 else "are"
        found.append(f"{names} {verb} worse than {reference.label}.")
    if own := bias(reference, view, reference.label):
        found.append(own.text)
    if blind := [test.column.label for test in tests if reads_no_attribute(test.column)]:
        found.append(f"An FTA of 1 is guaranteed for {listed(blind)}, which no sensitive attribute reaches.")
    return found


def _against_constant(table: ResultTable, primary: str, tests: list[Contrast]) -> list[str]:
    metric = merit_metric(primary)
    summary = table.constant and table.constant.summary(metric)
    below = [test.column.label for test in tests if test.column.dominated(primary)]
    level = [test.column.label for test in tests if test.outcome == NEAR_CONSTANT]
    if not summary or not (below or level):
        return []
    score = f"{percent(summary.mean.value)} on {metric_label(metric)}"
    found = [f"Giving everyone the commonest class is perfectly fair, and scores {score}."]
    if below:
        found.append(f"{listed(below)} {'does' if len(below) == 1 else 'do'} no better.")
    if level:
        found.append(f"For {listed(level)}, the lead over it could be chance.")
    return [" ".join(found)]


def _changes(column: ResultColumn, reference: ResultColumn, view: View) -> str:
    metrics = dict.fromkeys([view.metric(view.primary), view.metric("fta"), "acc"])
    return listed(
        f"{metric_label(metric)} {'' if gap.exact else 'about '}{_points(gap.mean)}"
        for metric in metrics
        if (gap := difference(column, reference, metric))
    )
