"""Each method of a table against the reference, seed by seed: in plain words, and in a grid."""

from collections.abc import Iterator

from fairbench.reporting.document import Row, TextCell, TextGrid
from fairbench.reporting.sections.overview import bias
from fairbench.reporting.sections.unequal_terms import blind, trait_marks, trait_notes
from fairbench.reporting.view import View, mean_of
from fairbench.reporting.wording import UNDEFINED, joined, number, percent, probability, span, subject
from fairbench.results.comparison import ResultColumn, ResultTable
from fairbench.results.constant import merit_metric
from fairbench.results.evidence import BETTER, DOMINATED, NEAR_CONSTANT, WORSE, Contrast, Difference, difference
from fairbench.results.names import BASE_METHOD, CORNERS, counted, listed, method_label, metric_label
from fairbench.results.statistics import seeds_needed

_MEANINGS = {
    "acc": "the share of correct decisions",
    "fta": "the share of decisions that the sensitive attributes cannot change",
    "tfr": "the share of decisions that are both correct and fair",
}


def seeds_had_and_needed(tests: list[Contrast]) -> tuple[int, int]:
    """The most seeds that any test has, and the fewest with which one could be significant."""
    return max(test.difference.n for test in tests), seeds_needed(len(tests), 2)


def paired_findings(table: ResultTable, view: View, tests: list[Contrast]) -> Iterator[str]:
    primary, reference = view.chosen[0], table.reference
    meaning, best = _MEANINGS.get(primary.removeprefix(CORNERS)), table.best(primary)
    name = joined(metric_label(primary), meaning, by=", ")
    if reference is None or not tests:
        leader = f"The best mean on {name}{',' if meaning else ''} belongs to {listed(each.label for each in best)}."
        lack = f"There is no {method_label((table.against or BASE_METHOD).lower())} on the same seeds"
        if reference and not reference.readings(primary):
            lack = f"{reference.label} has no {metric_label(primary)}"
        yield joined(leader if best else "", f"{lack}, so no method is tested against it.")
        return

    def changes(column: ResultColumn) -> str:
        return listed(
            f"{metric_label(metric)} {'' if gap.exact else 'about '}{100 * gap.mean:+z.1f} points"
            for metric in dict.fromkeys([primary, view.metric("fta"), "acc"])
            if (gap := difference(column, reference, metric))
        )

    columns = [test.column for test in tests]
    by_gain = sorted(tests, key=lambda test: -abs(test.difference.mean))
    seeds, needed = seeds_had_and_needed(tests)
    if better := [test.column for test in by_gain if test.outcome == BETTER]:
        yield f"{subject([each.label for each in better], 'is', 'are')} better than {reference.label} on {name}."
        how = "has the largest mean gain" if len(better) > 1 else f"against {reference.label}"
        yield f"{better[0].label} {how}: {changes(better[0])}."
    elif len(tests) == seeds == 1 and not columns[0].collapsed:
        yield f"{columns[0].label} against {reference.label}: {changes(columns[0])}."
        yield "That is one run of each, so it is no evidence about the method in general."
    else:
        both = " and the constant model" if _labels(tests, DOMINATED, NEAR_CONSTANT) else ""
        yield f"No method is shown to be better than {reference.label}{both} on {name}."
        if seeds < needed:
            yield f"With {counted(seeds, 'seed')} none could be: that takes {needed}."
            if ahead := [column for column in columns if column in best]:
                yield f"{ahead[0].label} has the best mean: {changes(ahead[0])}."
    constant = mean_of(table.constant, merit_metric(primary))
    below, level = [column.label for column in columns if column.dominated(primary)], _labels(tests, NEAR_CONSTANT)
    if constant and (below or level):
        score = f"{percent(constant.value)} on {metric_label(merit_metric(primary))}"
        yield joined(
            f"Giving everyone the commonest class is perfectly fair, and scores {score}.",
            f"{subject(below, 'does', 'do')} no better." if below else "",
            f"For {listed(level)}, the lead over it could be chance." if level else "",
        )
    if worse := _labels(tests, WORSE):
        yield f"{subject(worse, 'is', 'are')} worse than {reference.label}."
    if own := bias(reference, view, reference.label):
        yield own
    if labels := blind(columns):
        yield f"An FTA of 1 is guaranteed for {listed(labels)}, which no sensitive attribute reaches."


def paired_grids(table: ResultTable, view: View, tests: list[Contrast]) -> Iterator[TextGrid]:
    """None without a reference. Where each method has one run, the changes alone."""
    primary, reference = view.chosen[0], table.reference
    if reference is None or not tests:
        return
    traits = trait_notes([test.column for test in tests])
    if any(test.difference.n > 1 for test in tests):
        header = ["Method", "n", "Change", "95% interval", "p", "Holm p", "Finding"]
        title, notes = f"{metric_label(primary)} against {reference.label}", _notes(table, reference, tests)
        yield TextGrid(title, header, list(map(_row, tests)), [joined(*notes)], repeated=traits)
        return
    metrics = dict.fromkeys(["acc", view.metric("fta"), primary])
    rows = [[_name(test), *(_gap(difference(test.column, reference, name)) for name in metrics)] for test in tests]
    header, untested = ["Method", *map(metric_label, metrics)], ["One run each, so nothing is tested."]
    yield TextGrid(f"Change from {reference.label}", header, rows, untested, repeated=traits)


def _labels(tests: list[Contrast], *outcomes: str) -> list[str]:
    return [test.column.label for test in tests if test.outcome in outcomes]


def _name(test: Contrast) -> str:
    return test.column.label + trait_marks(test.column)


def _gap(gap: Difference | None) -> str:
    return ("" if gap.exact else "~") + number(gap.mean, "+") if gap else UNDEFINED


def _row(test: Contrast) -> Row:
    gap = test.difference
    return [
        _name(test),
        str(gap.n),
        _gap(gap),
        span(gap.interval, "+") or UNDEFINED,
        probability(test.p_value),
        probability(test.p_holm),
        TextCell(test.outcome, alert=test.outcome in (WORSE, DOMINATED, "collapsed")),
    ]


def _notes(table: ResultTable, reference: ResultColumn, tests: list[Contrast]) -> Iterator[str]:
    yield f"Paired by seed, at 5% after Holm's correction for {counted(len(tests), 'method')}."
    if table.overlap:
        yield "Intervals and tests allow for the rows that seeds share."
    elif table.fixed_test:
        yield "The evidence is about these test rows only."
    if _labels(tests, DOMINATED):
        yield f"Dominated: above {reference.label}, but no better than the constant model."
    if _labels(tests, NEAR_CONSTANT):
        yield f"Near constant: above {reference.label}, but its lead over the constant model could be chance."
    seeds, needed = seeds_had_and_needed(tests)
    if seeds < needed and not _labels(tests, BETTER, WORSE):
        yield f"No difference can be significant with so few seeds; it takes {needed}."
    if not all(test.difference.exact for test in tests):
        yield "~ marks a difference of inexact figures. The test takes the smallest that their bounds allow."
