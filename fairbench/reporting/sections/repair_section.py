"""What the report of a repair says: the outcome and its price, who gains and loses, and every candidate."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePath

from fairbench.reporting.document import Row, TextCell, TextGrid, as_warnings
from fairbench.reporting.sections.overview import facts_of, who_is_selected
from fairbench.reporting.wording import joined, marked, number, span
from fairbench.results.exhibits import is_below
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO, METRICS
from fairbench.results.migrations import repair_account
from fairbench.results.names import counted, listed, metric_label
from fairbench.results.readings import Reading, interval, read
from fairbench.results.records import Fields, Record
from fairbench.results.statistics import TIE

LEADING_GRIDS = 2  # the price, and who pays it
_MOST_GROUPS = 16  # in a terminal
_WORSE_CALIBRATION, _WIDER_GAP = 0.02, 0.05
_UNBALANCED = {
    " †": "† Too small to judge, so the search did not balance it.",
    " ‡": "‡ Left out by --min-group, so the search did not balance it.",
}
_CALIBRATION = "calibration_error"
_PLAIN_LABELS = {"acc": "Accuracy", "positive_rate": "Share selected", _CALIBRATION: "Calibration error"}


def repair_facts(before: Record, after: Record) -> dict[str, str]:
    """What was repaired, on what, to what and when."""
    account, facts = repair_account(after.repair), facts_of(before)
    written = PurePath(after.model_file).name if after.model_file else "not written"
    asked = [*account["requirements"], *(f"without {column}" for column in account["dropped"])]
    models = {"Old model": facts.pop("Model"), "New model" if account["needed"] else "Its copy": written}
    today = facts.pop("Report date")
    if account["needed"]:
        rows = f"{account['validation_rows']:,} rows to search on and {account['changes']['rows']:,} to test on"
        facts["Table"] = f"{after.dataset}, {rows}"
    facts["Required"] = "; ".join(asked)
    if account["min_group"] is not None:
        facts["Smallest group"] = f"--min-group {account['min_group']}"
    return models | facts | {"Seed": str(after.seed), "Date": account["date"] or today}


def repair_findings(before: Record, after: Record) -> Iterator[str]:
    """The outcome and its price first. A figure is from the test rows unless it says otherwise."""
    account = repair_account(after.repair)
    changes, chosen = account["changes"], account["candidates"][account["chosen"]]
    tests = counted(changes["rows"], "test row")
    ratios, same_groups = _lowest_ratio(before, after)
    price = joined(ratios, _moves(before, after, "AUC", "auc"), _moves(before, after, "accuracy", "acc"), by="; ")
    if not account["needed"]:
        if account["passed"]:
            met = f"meets every requirement on {tests}" if account["requirements"] else "reads no column to drop"
            yield joined(f"No repair is needed: the old model {met}, and is left as it is.", _shortfall(after))
        else:
            yield "No repair was made: these rows do not show that the old model falls short, nor that it passes."
        yield from as_warnings(account["cautions"])
        return
    if account["passed"]:
        subject = "The new model" if chosen["changed"] else "The old model"
        if account["requirements"]:
            outcome = f"{subject} meets every requirement on {tests}: {price}."
        else:
            outcome = f"{subject} does without {listed(account['dropped'])}, and nothing else was required."
            outcome += f" On {tests}, {price}."
        yield joined(outcome, _shortfall(after))
    elif account["found"]:
        where = "the whole table" if "table" in account else tests
        yield f"Not repaired: the candidate that was chosen did not pass on {where}. For that candidate, {price}."
    else:
        count = counted(len(account["candidates"]) - 1, "candidate")
        yield f"No better alternative was found: none of {count} meets the requirements and keeps what it must."
        yield f"The nearest is shown here: {price}."
    if same_groups:
        yield same_groups
    people = f"{changes['gain']:,} people gain a favorable decision, and {changes['lose']:,} lose one."
    yield f"It is {chosen['family']}. {people}"
    if rule := after.threshold:
        advice = ", so deploy it with that one" if account["passed"] else ""
        holds = f"This holds at the threshold {rule['value']:g} for “{rule['class']}”{advice}"
        yield joined(holds, who_is_selected(after), by=": ") + "."
    if (table := account.get("table")) and (ratio := table["metrics"][IMPACT_RATIO.name]) is not None:
        yield (
            f"On all {table['rows']:,} rows of the table, including those that the search used, the lowest ratio is "
            f"{number(ratio)}."
        )
    yield from _cost_of_safety(account)
    waivers = "; ".join(f"{each['keeps']} ({each['waiver']})" for each in account["safeguards"])
    if waivers and not account["found"]:
        yield f"A repair must keep these, unless you waive one: {waivers}."
    yield from as_warnings([*_losses(before, after), *account["cautions"]])


def repair_grids(before: Record, after: Record) -> list[TextGrid]:
    account = repair_account(after.repair)
    named = [name for name in account["figures"] if name != IMPACT_RATIO.name]
    ratios, gaps = (map(METRICS[name].of, after.sensitive) for name in (IMPACT_RATIO.name, "eod"))
    leading = dict.fromkeys([*ratios, *named, "auc", "acc", "positive_rate", *gaps, _CALIBRATION])
    grids = [_figure_grid("The gain and the price", before, after, leading), _group_grid(account["groups"])]
    if account["needed"]:
        grids += [_candidate_grid(account), *(each for each in _effect_grids(account) if each.rows)]
    rest = _figure_grid("Other figures", before, after, (name for name in METRICS if name not in leading))
    rest.detailed = True
    return [*grids, rest]


def candidates_title(account: Fields) -> str:
    return f"Every candidate, on {counted(account['validation_rows'], 'validation row')}"


def _readings(before: Record, after: Record, name: str) -> Iterator[Reading | None]:
    """A figure of each record. The calibration error counts as one."""
    for record in (before, after):
        yield read(record.replaced(metrics=record.metrics | {_CALIBRATION: record.calibration.get("error")}), name)


def _moves(before: Record, after: Record, label: str, name: str) -> str:
    old, new = _readings(before, after, name)
    return f"{label} goes from {marked(old)} to {marked(new)}" if new else ""


def _groups(record: Record) -> tuple[dict[str, Fields], str | None]:
    """Each attribute's groups, under names such as "race 'b'"; and the one that sets the record's impact ratio."""
    ratio, groups, lowest = read(record, IMPACT_RATIO.name), {}, None
    for table in record.attribute_tables:
        for group in table["groups"]:
            name = f"{table['attributes'][0]} {group['values'][0]!r}"
            groups[name] = group
            if ratio and group["values"] == table.get("lowest") and abs(table[IMPACT_RATIO.name] - ratio.value) <= TIE:
                lowest = lowest or name
    return groups, lowest


def _lowest_ratio(before: Record, after: Record) -> tuple[str, str]:
    """How the lowest ratio moves; and if it is another group's afterwards, how each of the two groups' own does."""
    (was, old), (now, new) = _groups(before), _groups(after)
    if not (old and new) or old == new:
        return _moves(before, after, "the lowest impact ratio", IMPACT_RATIO.name), ""
    start, end = (
        f"{marked(read(record, IMPACT_RATIO.name))} ({name}, {counted(groups[name]['rows'], 'row')})"
        for record, groups, name in ((before, was, old), (after, now, new))
    )
    moves = listed(f"{name} goes from {_own_ratio(was[name])} to {_own_ratio(now[name])}" for name in (old, new))
    return f"the lowest impact ratio goes from {start} to {end}", f"Those are two groups: {moves}."


def _own_ratio(group: Fields) -> str:
    """Marked where the lowest ratio passes over it."""
    return number(group[IMPACT_RATIO.name]) + ("" if group.get("counted", True) else " (too few rows to count)")


def _shortfall(after: Record) -> str:
    """Meeting the user's requirements must not be taken for meeting the four-fifths rule."""
    figures = {"the test rows": after.metrics, "the whole table": after.repair.get("table", {}).get("metrics", {})}
    ratios = {rows: metrics.get(IMPACT_RATIO.name) for rows, metrics in figures.items()}
    short = [f"{number(ratio)} on {rows}" for rows, ratio in ratios.items() if is_below(ratio)]
    if not short:
        return ""
    return (
        f"Its lowest impact ratio is under four fifths: {listed(short)}. To require four fifths, add "
        f"--require 'impact_ratio >= {FOUR_FIFTHS}'."
    )


def _cost_of_safety(account: Fields) -> Iterator[str]:
    chosen, cheapest = (account["candidates"][account[key]] for key in ("chosen", "cheapest"))
    if account["found"] and cheapest is not chosen and chosen["estimates"]["auc"] is not None:
        auc, acc = (number(cheapest["estimates"][name] - chosen["estimates"][name]) for name in ("auc", "acc"))
        yield (
            f"It aims past the requirements, so that they hold for new people. That costs {auc} of AUC and {acc} of "
            f"accuracy, and raises the chance of passing from {cheapest['chance']:.0%} to {chosen['chance']:.0%}."
        )


def _losses(before: Record, after: Record) -> Iterator[str]:
    """What got much worse, though no safeguard covers it."""

    def rise(name: str) -> float:
        old, new = _readings(before, after, name)
        return new.value - old.value if old and new else 0

    moves = partial(_moves, before, after)
    if rise(_CALIBRATION) > _WORSE_CALIBRATION:
        yield f"The scores are worse as probabilities: {moves('their calibration error', _CALIBRATION)}."
    if rise("fta") < -_WIDER_GAP:
        yield (
            f"More decisions turn on an attribute itself: {moves('FTA', 'fta')}. For a model that reads none, add "
            "--require 'fta >= 1'."
        )
    for name in map(METRICS["eod"].of, after.sensitive):
        if rise(name) > _WIDER_GAP:
            yield (
                f"{moves(metric_label(name), name)}: among those with a good outcome, the groups' chances are further "
                f"apart. To limit that, add --require '{name} <= before.{name} + 0.03'."
            )


def _label(name: str) -> str:
    return _PLAIN_LABELS.get(name, metric_label(name))


def _figure_grid(title: str, before: Record, after: Record, names: Iterable[str]) -> TextGrid:
    """Those of the figures that either record has."""
    rows, notes = [], []
    for name in names:
        old, new = _readings(before, after, name)
        if old or new:
            change = number(new.value - old.value, "+") if old and new else ""
            rows.append([_label(name), marked(old), marked(new), change, span(interval(after, name))])
        if any(each and each.kind != "exact" for each in (old, new)):
            notes = ["≥ and ≤ mark a bound, and ~ an estimate."]
    return TextGrid(f"{title}, on the test rows", ["Metric", "Before", "After", "Change", "95% interval"], rows, notes)


def _mark(group: Fields) -> str:
    return " ‡" if group["left_out"] else " †" if group["small"] else ""


def _group_grid(groups: list[Fields]) -> TextGrid:
    rows: list[Row] = [
        [
            f"{group['attribute']}: {group['group']}" + _mark(group),
            f"{group['rows']:,}",
            *(TextCell(f"{group[side]:.1%}", share=group[side]) for side in ("before", "after")),
            f"{group['gain']:,}",
            f"{group['lose']:,}",
        ]
        for group in groups
    ]
    largest = sorted(range(len(groups)), key=lambda index: -groups[index]["rows"])[:_MOST_GROUPS]
    return TextGrid(
        "Who is selected, on the test rows",
        ["Group", "Rows", "Before", "After", "Gain", "Lose"],
        rows,
        [note for mark, note in _UNBALANCED.items() if mark in map(_mark, groups)],
        brief=sorted(largest) if len(groups) > _MOST_GROUPS else (),
        brief_note="the largest groups.",
    )


def _candidate_grid(account: Fields) -> TextGrid:
    candidates = account["candidates"]
    names = [name for name, value in candidates[0]["estimates"].items() if value is not None]
    rows: list[Row] = []
    for place, candidate in enumerate(candidates):
        is_chosen = place == account["chosen"]
        outcome = ("CHOSEN" if account["found"] else "NEAREST") if is_chosen else candidate["reason"]
        figures = [number(candidate["estimates"][name]) for name in names]
        rows.append([f"{place + 1}. {candidate['family']}", *figures, f"{candidate['chance']:.0%}", outcome])
    rule = (
        "The figures are estimates for new people, from trees that were fitted without each row. Chance is that of "
        "passing on the test rows. The search takes the best AUC and accuracy among those that are likely to pass, and "
        f"gives up a little of them for a chance of up to {account['confidence']:.0%}."
    )
    header = ["Candidate", *map(_label, names), "Chance", "Why not"]
    return TextGrid(candidates_title(account), header, rows, [rule], detailed=True)


def _effect_grids(account: Fields) -> Iterator[TextGrid]:
    rules = [[each["keeps"].capitalize(), each["rule"], each["waiver"]] for each in account["safeguards"]]
    yield TextGrid("What it must keep", ["It keeps", "Rule", "To waive it"], rules, detailed=True)
    columns: list[Row] = [
        [each["column"], *(TextCell(f"{each[side]:.1%}", share=each[side]) for side in ("before", "after"))]
        for each in account["columns"]
    ]
    note = "A column's weight is how far shuffling it moves the scores, as a share of all the columns' moves."
    yield TextGrid(
        "Which columns gained and lost weight", ["Column", "Before", "After"], columns, [note], detailed=True
    )
    told = [[each["attribute"], each["group"], number(each["auc"])] for each in account["revealed"]]
    note = (
        "The AUC is that of telling a group from the rest by the change in score alone; 0.5 is no better than chance. "
        f"The search used {listed(each['attribute'] for each in account['revealed'])} in training. This report makes "
        "no claim about the law."
    )
    yield TextGrid("What the change in score reveals", ["Attribute", "Group", "AUC"], told, [note])
