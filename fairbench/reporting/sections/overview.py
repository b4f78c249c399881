"""What someone who reads only the top of one model's report needs: the worst finding first, and what was audited."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import PurePath

from fairbench.notes import Concern, Note
from fairbench.reporting.document import Document
from fairbench.reporting.invocation import Invocation
from fairbench.reporting.sections.disparity import REQUIREMENTS, gap_findings
from fairbench.reporting.sections.proxy_section import proxy_findings
from fairbench.reporting.view import View
from fairbench.reporting.wording import (
    collapse_finding,
    concern_for,
    finding,
    guaranteed,
    hedged,
    hedged_rest,
    joined,
    percent,
    worst_first,
)
from fairbench.results.comparison import ResultColumn, constant_mean
from fairbench.results.exhibits import findings_in
from fairbench.results.gates import judge_record, parse_gate
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.names import counted, either, listed, method_label
from fairbench.results.readings import interval
from fairbench.results.records import Record
from fairbench.results.verdicts import warnings_on

_NO_SKILL = 0.6  # in balanced accuracy; above it, a model may rightly give up accuracy to find a rare class
_WIDER = {
    "fta_linked": "linked columns change too",
    "fta_proxy": "the columns that stand in for an attribute change with it",
}


def with_overview(document: Document, column: ResultColumn) -> Document:
    """The `document` of one audit, with its top."""
    (record,), found = column.ok, model_findings(column, document.view)
    shown = [metric for metric in (IMPACT_RATIO.name, "fta", "fta_proxy", "acc") if column.readings(metric)]
    cautions = [each for each in warnings_on(column, shown) if each.concern < Concern.INVALID and each not in found]
    steps = next_steps(found, document.view.invocation, record)
    return replace(document, overview=found, cautions=cautions, steps=steps, facts=facts_of(record))


def model_findings(column: ResultColumn, view: View) -> list[Note]:
    """Of one model, or of one method's runs; the worst first."""
    found = worst_first([*_validity(column), *_gaps(column), *_individuals(column, view), *_accuracy(column, view)])
    return found or [finding("no_metrics", "No metric is defined here.", Concern.DOUBT)]


def next_steps(
    findings: Sequence[Note], asked: Invocation | None, record: Record, explained: bool = False
) -> list[tuple[str, str]]:
    """What to do next, by the findings' codes. A command is whole, so there is none unless we know what was `asked`."""
    codes = {each.code for each in findings}
    harm = [each.code for each in findings if each.concern >= Concern.HARM]
    is_gap = codes & {*REQUIREMENTS, "hidden_gap", "crossed_gap"}
    steps = [("To settle it, audit more rows.", "")] if "unsure_gap" in codes and not harm else []
    if is_gap and record.scores:
        steps.append(("Another threshold may narrow the gap: see the figure of thresholds in the HTML report.", ""))
    if asked is None or record.origin == "decisions" or "sample" in record.rows:  # only evaluate reads a long table
        return steps
    if not explained and (is_gap or "blind" in codes) and not record.proxy_checks:
        steps.append(asked.step("To find the columns that stand in for the attributes", "explain", proxies="auto"))
    elif not explained and ("biased" in codes or "proxies_biased" in harm):
        steps.append(asked.step("To see who is affected, and through which columns", "explain"))
    # One repair is suggested, for the worst gap. It needs a model that gives scores, and a table that suits it.
    requirement = next((REQUIREMENTS[code] for code in harm if code in REQUIREMENTS), None)
    if requirement and record.thresholds and not record.blockers:
        steps.append(asked.step("To search for a model that closes the gap", "mitigate", require=requirement))
    return steps


def bias(column: ResultColumn, view: View, subject: str) -> Note | None:
    """How often the attributes alone change a decision."""
    fair, record = column.mean(view.fta), column.first
    if fair is None:
        return None
    ignored = [name for name in record.audit.unread if all(name in run.audit.unread for run in column.ok)]
    read = [name for name in record.sensitive if name not in ignored]
    rest = guaranteed(ignored, record.sensitive) if ignored else ""
    if ignored and not read:
        return finding("blind", rest)
    attributes = either(read) or "the sensitive attributes"
    change = f"Changing only {attributes}" + (" between two extremes" if view.corners else "")
    if fair.value == 1 and fair.kind in ("exact", "lower bound"):
        return finding("unbiased", f"{change} never changes {subject}'s decision on the rows tested.", detail=rest)
    if fair.value == 1:
        text = f"A search found no row where {attributes} changes {subject}'s decision. That is no proof."
        return finding("unproved", text, Concern.DOUBT, rest)
    size, rows = "", record.rows.get("test")
    if len(column.ok) == 1 and fair.kind == "exact" and rows and not record.weights:
        size = f"That is {round((1 - fair.value) * rows):,} of {counted(rows, 'row')}"
        ends = interval(record, view.fta)
        size += f" (95% interval {percent(1 - ends[1])} to {percent(1 - ends[0])})." if ends else "."
    text = f"{change} changes {subject}'s decision for {hedged_rest(fair)} of the rows tested."
    return finding("biased", text, concern_for(1 - fair.value), joined(size, rest))


def _validity(column: ResultColumn) -> Iterator[Note]:
    balanced, record = column.mean("balanced_acc"), column.first
    for text in record.blockers:
        yield finding("blocked", text, Concern.INVALID)
    if column.collapsed:
        yield collapse_finding(where_collapsed(column))
    if balanced and balanced.value < 0.4 and len(record.classes) == 2:
        yield finding(
            "swapped_classes",
            "The decisions are far worse than chance, so the two classes are probably swapped and the figures below "
            "misleading.",
            Concern.INVALID,
            "Say what the model's outputs mean with --classes, or write the label in the decisions' values.",
        )


def where_collapsed(column: ResultColumn) -> str:
    return f" in {len(column.collapsed)} of {len(column.ok)} runs" if len(column.ok) > 1 else ""


def _gaps(column: ResultColumn) -> Iterator[Note]:
    if len(column.ok) == 1:
        yield from _audit_gaps(column.first)
    elif ratio := column.mean(IMPACT_RATIO.name):
        text = f"On average, the least selected group's rate is {ratio.value:.2f} of the highest group's."
        yield finding("mean_ratio", text, Concern.HARM if ratio.value < FOUR_FIFTHS else Concern.NONE)


def _audit_gaps(record: Record) -> list[Note]:
    """The top of a report must not be calmer than a gate would be, so where nothing else is amiss it asks the gate."""
    # The tables' doubts have weighed a guess at the outcome. No other guess has had its other reading audited.
    doubts = [
        note for note in record.notes if note.concern == Concern.DOUBT or (note.alternative and note.code != "outcome")
    ]
    found = [
        *(finding(note.code, note, Concern.DOUBT) for note in doubts if note.code != "not_within"),
        *gap_findings(vars(record)),
    ]
    asked = findings_in(record)  # of two findings that are as grave, one that the user asked for leads
    found = asked + [each for each in found if each.code != "no_gap" or not any(note.concern for note in asked)]
    if record.groups and not any(each.concern for each in found):
        (verdict,) = judge_record([parse_gate(REQUIREMENTS["ratio_gap"], None)], record)
        if not (verdict.passed or record.blockers or record.collapsed):  # those two are findings already
            text = "These rows do not show that the four-fifths rule is met."
            found.append(finding("unsettled", text, Concern.DOUBT, f"Found: {verdict.detail}."))
    return found


def _individuals(column: ResultColumn, view: View) -> Iterator[Note]:
    record = column.first
    if record.amounts:
        return
    if column.origin == "decisions":
        text = "Decisions alone cannot show whether one person would be treated differently in another group."
        yield finding("no_model", text)
        return
    if own := bias(column, view, "the model"):
        yield own
    elif reason := record.undefined.get("fta"):
        text = "Whether an attribute changes a person's decision could not be tested."
        yield finding("untested", text, Concern.DOUBT, reason)
    # One audit can say more: through which columns, or why there is no figure.
    moved = proxy_findings(vars(record)) if len(column.ok) == 1 else []
    yield from moved
    fair = column.mean("fta")
    for metric, change in _WIDER.items():
        wider = None if moved and metric == "fta_proxy" else column.mean(metric)
        if fair and wider and wider.value < fair.value - 0.0005:
            text = f"When {change}, the decision changes for {hedged_rest(wider)} of the rows."
            detail = "That is an estimate." if wider.estimated else ""
            yield finding("biased", text, concern_for(1 - wider.value), detail)


def _accuracy(column: ResultColumn, view: View) -> list[Note]:
    acc, tfr, balanced = (column.mean(view.metric(name)) for name in ("acc", "tfr", "balanced_acc"))
    if acc is None:
        return []
    if column.origin == "decisions":
        return [finding("accuracy", f"Of the decisions, {hedged(acc)} match the label.")]
    # Where FTA of 1 is guaranteed, "correct and fair" would only repeat the accuracy under a kinder name.
    both = f", and {hedged(tfr)} are both correct and fair" if tfr and tfr.value < acc.value else ""
    constant = constant_mean(column, "acc")
    detail = f"Giving everyone the commonest class scores {percent(constant.value)}." if constant else ""
    text = f"Of its decisions, {hedged(acc)} are correct{both}."
    if column.dominated() and (balanced is None or balanced.value < _NO_SKILL):
        lead = "The model is no more accurate than one that ignores every column."
        return [finding("no_skill", lead, Concern.DOUBT, joined(text, detail))]
    return [finding("accuracy", text, detail=detail)]


def facts_of(record: Record) -> dict[str, str]:
    """What was audited."""
    rows = record.rows
    scored = counted(rows["test"], "test row" if rows.get("train") else "row") if "test" in rows else ""
    facts = {
        "Model": _model(record),
        "Threshold": _threshold(record),
        "Table": joined(record.dataset, scored, by=", "),
        "Attributes": listed(record.sensitive),
        "Selected means": record.favorable and joined(record.label, record.favorable, by=": "),
        "Weights": record.weights and record.weights["column"],
        "Baseline": record.baseline and _model(record.baseline),
        "Report date": date.today(),
    }
    return {name: str(fact) for name, fact in facts.items() if fact}


def _model(record: Record) -> str:
    if record.origin == "decisions":
        return f"{record.model} in the column “{record.method}”"
    if record.origin == "outside":
        return f"{PurePath(record.model_file).name} ({record.model})" if record.model_file else record.model
    return f"{method_label(record.method)}, {record.model}, seed {record.seed}"


def who_is_selected(record: Record) -> str:
    """The user's threshold, from the side of the good outcome; nothing unless it parts that from the rest."""
    rule = record.threshold
    if not (rule and record.favorable):
        return ""
    # A record joins several classes with "or", in any order.
    cut, good, every = (
        set(each.split(" or ")) for each in (rule["class"], record.favorable, " or ".join(record.classes))
    )
    score = "margin" if rule["on"] == "margins" else "probability"
    if cut == good:
        condition = f"“{record.favorable}” is at least {rule['value']:g}"
    elif cut != every - good:
        return ""
    elif score == "margin":
        condition = f"“{rule['class']}” is under {rule['value']:g}"
    else:
        condition = f"“{record.favorable}” is above {1 - rule['value']:g}"
    return f"a person is selected when the {score} of {condition}"


def _threshold(record: Record) -> str:
    top, within = map((record.scores or record.threshold or {}).get, ("top", "within"))
    if within:
        return f"the top {top:g}% within each {within}"
    share = f", for the top {top:g}%" if top else ""
    if rule := record.scores:
        beyond, reaching = ("below", "of at most") if rule["lower_is_better"] else ("above", "of at least")
        value = f"{rule['threshold']:g}"
        return f"scores {beyond} {value}, the median" if rule["median"] else f"scores {reaching} {value}{share}"
    if rule := record.threshold:
        scale = ", on margins" if rule["on"] == "margins" else ""
        return joined(f"{rule['value']:g} for “{rule['class']}”{share}{scale}", who_is_selected(record), by=", so ")
    if record.origin == "decisions" or record.amounts:
        return ""
    chosen = (record.thresholds or {}).get("chosen")
    return "the model's own" if chosen is None else f"the model's own, {chosen:g}"
