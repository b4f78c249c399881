"""What someone who reads only the top of one model's report needs: the worst finding first, and what was audited."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath

from fairbench.notes import Concern
from fairbench.reporting.sections.disparity import MORE_ROWS, gap_findings
from fairbench.reporting.sections.proxy_grids import proxy_findings
from fairbench.reporting.view import View
from fairbench.reporting.wording import Finding, concern_for, hedged, hedged_rest, percent
from fairbench.results.comparison import ResultColumn
from fairbench.results.names import counted, either, listed, method_label
from fairbench.results.readings import interval, unread
from fairbench.results.records import Record
from fairbench.results.verdicts import warnings_on

_NO_SKILL = 0.6  # in balanced accuracy; above it, a model may rightly give up accuracy to find a rare class
_WIDER = {
    "fta_linked": "linked columns change too",
    "fta_proxy": "the columns that stand in for an attribute change with it",
}
EXPLAIN = "To see who is affected, and through which columns, run `fairbench explain` on the same model and table."
_PROXIES = "To test whether other columns stand in for the attributes, add `--proxies auto` to this audit."
_AUDIT_THE_MODEL = "If a model made these decisions, find the cause with `fairbench explain MODEL` on the same table."
_OTHER_THRESHOLDS = (
    "To learn whether another threshold narrows the gap, see the figure of thresholds in the HTML report."
)


@dataclass(frozen=True)
class Overview:
    """One model's `findings`, the worst first, and the `facts` that say what was audited."""

    findings: list[Finding]
    facts: dict[str, str]
    warnings: list[str]  # those that bear on the findings

    @property
    def concern(self) -> Concern:
        return max((finding.concern for finding in self.findings), default=Concern.NONE)

    @property
    def steps(self) -> list[str]:
        """What to run next: each command once."""
        steps = [step for finding in self.findings for step in finding.steps]
        steps = [step for step in steps if step != MORE_ROWS or self.concern < Concern.HARM]
        return list({step.partition("--require")[0]: step for step in reversed(steps)}.values())[::-1]


def overview(column: ResultColumn, view: View) -> Overview:
    """Of one model, or of one method's runs."""
    found = [*_validity(column), *_gaps(column), *_individuals(column, view), *_accuracy(column, view)]
    found = sorted(found, key=lambda finding: -finding.concern) or [
        Finding("No metric is defined here.", Concern.DOUBT)
    ]
    shown = [metric for metric in ("impact_ratio", "fta", "fta_proxy", "acc") if column.readings(metric)]
    warnings = [text for text in warnings_on(column, shown) if text not in column.ok[0].blockers]
    return Overview(found, _facts(column.ok[0]), warnings)


def guaranteed(ignored: list[str], attributes: list[str]) -> str:
    """What it means for FTA that the model does not read the `ignored` ones among `attributes`."""
    everything = set(ignored) >= set(attributes)
    names = either(ignored)
    effect = f"changing {'that' if len(ignored) == 1 else 'them'} alone cannot change a decision"
    effect += ": an FTA of 1 is guaranteed" * everything
    return (
        f"The model does not read {names}, so {effect}. "
        "That is no sign of fairness: other columns can stand in for what it does not read."
    )


def reads_no_attribute(column: ResultColumn) -> bool:
    """Whether every run's FTA is 1 by construction."""
    return bool(column.ok) and all(unread(run) and set(unread(run)) >= set(run.sensitive) for run in column.ok)


def guarantee_notes(columns: Sequence[ResultColumn]) -> list[str]:
    """For any table or figure that would show these `columns` as perfectly fair."""
    if not (labels := [column.label for column in columns if reads_no_attribute(column)]):
        return []
    reads, its = ("reads", "its") if len(labels) == 1 else ("read", "their")
    text = f"{listed(labels)} {reads} no sensitive attribute, so {its} FTA of 1 is guaranteed."
    return [f"{text} Some groups may still fare worse."]


def bias(column: ResultColumn, view: View, subject: str) -> Finding | None:
    """How often the attributes alone change a decision."""
    summary, record = column.summary(view.metric("fta")), column.ok[0]
    if summary is None:
        return None
    ignored = [name for name in unread(record) if all(name in unread(run) for run in column.ok)]
    read = [name for name in record.sensitive if name not in ignored]
    if ignored and not read:
        steps = () if record.proxy_checks else (_PROXIES,)
        return Finding(guaranteed(ignored, record.sensitive), steps=steps)
    fair, attributes = summary.mean, either(read) or "the sensitive attributes"
    change = f"Changing only {attributes}" + (" between two extremes" if view.corners else "")
    rest = guaranteed(ignored, record.sensitive) if ignored else ""
    if fair.value == 1 and fair.kind in ("exact", "lower bound"):
        return Finding(f"{change} never changes {subject}'s decision on the rows tested.", detail=rest)
    if fair.value == 1:
        text = f"A search found no row where {attributes} changes {subject}'s decision. That is no proof."
        return Finding(text, Concern.DOUBT, rest)
    size = ""
    if len(column.ok) == 1 and fair.kind == "exact" and record.rows.get("test") and not record.weights:
        size = f"That is {round((1 - fair.value) * record.rows['test']):,} of {counted(record.rows['test'], 'row')}"
        ends = interval(record, view.metric("fta"))
        size += f" (95% interval {percent(1 - ends[1])} to {percent(1 - ends[0])})." if ends else "."
    text = f"{change} changes {subject}'s decision for {hedged_rest(fair)} of the rows tested."
    return Finding(text, concern_for(1 - fair.value), f"{size} {rest}".strip(), (EXPLAIN,))


def _validity(column: ResultColumn) -> list[Finding]:
    balanced = column.summary("balanced_acc")
    found = [Finding(text, Concern.INVALID) for text in column.ok[0].blockers]
    if column.collapsed:
        where = f" in {len(column.collapsed)} of {len(column.ok)} runs" if len(column.ok) > 1 else ""
        text = f"Nearly everyone gets the same decision{where}, so the fairness figures mean little."
        found.append(Finding(text, Concern.INVALID))
    if balanced and balanced.mean.value < 0.4 and len(column.ok[0].classes) == 2:
        text = (
            "The decisions are far worse than chance, so the two classes are probably swapped and the figures below "
            "misleading."
        )
        remedy = "Say what the model's outputs mean with --classes, or write the label in the decisions' values."
        found.append(Finding(text, Concern.INVALID, remedy))
    return found


def _gaps(column: ResultColumn) -> list[Finding]:
    record = column.ok[0]
    if len(column.ok) > 1:
        if (ratio := column.summary("impact_ratio")) is None:
            return []
        text = f"On average, the least selected group's rate is {ratio.mean.value:.2f} of the highest group's."
        return [Finding(text, Concern.HARM if ratio.mean.value < 0.8 else Concern.NONE)]
    return [replace(each, steps=_steps(each, record)) for each in gap_findings(record.groups, record.favorable)]


def _steps(gap: Finding, record: Record) -> tuple[str, ...]:
    """What can be run about a gap depends on whether there is a model to run."""
    if gap.concern < Concern.HARM:
        return gap.steps
    if record.origin == "decisions":
        return (_OTHER_THRESHOLDS,) * bool(record.scores) + (_AUDIT_THE_MODEL,)
    return gap.steps + (_PROXIES,) * (not record.proxy_checks)


def _individuals(column: ResultColumn, view: View) -> list[Finding]:
    record = column.ok[0]
    if column.origin == "decisions":
        return [
            Finding("Decisions alone cannot show whether one person would be treated differently in another group.")
        ]
    found = [own] if (own := bias(column, view, "the model")) else []
    if not own and (reason := record.undefined.get("fta")):
        found.append(
            Finding("Whether an attribute changes a person's decision could not be tested.", Concern.DOUBT, reason)
        )
    fta = column.summary("fta")
    # One audit can say more: through which columns, or why there is no figure.
    moved = proxy_findings(vars(record)) if len(column.ok) == 1 else []
    found += [replace(each, steps=(EXPLAIN,) * (each.concern == Concern.HARM)) for each in moved]
    for metric, change in _WIDER.items():
        wider = None if moved and metric == "fta_proxy" else column.summary(metric)
        if fta and wider and wider.mean.value < fta.mean.value - 0.0005:
            text = f"When {change}, the decision changes for {hedged_rest(wider.mean)} of the rows."
            concern = concern_for(1 - wider.mean.value)
            found.append(Finding(text, concern, "That is an estimate." * wider.mean.estimated, (EXPLAIN,)))
    return found


def _accuracy(column: ResultColumn, view: View) -> list[Finding]:
    acc, tfr, balanced = (column.summary(name) for name in ("acc", view.metric("tfr"), "balanced_acc"))
    if acc is None:
        return []
    if column.origin == "decisions":
        return [Finding(f"Of the decisions, {hedged(acc.mean)} match the label.")]
    # Where FTA of 1 is guaranteed, "correct and fair" would only repeat the accuracy under a kinder name.
    both = f", and {hedged(tfr.mean)} are both correct and fair" if tfr and tfr.mean.value < acc.mean.value else ""
    constant = column.constant and column.constant.summary("acc")
    detail = f"Giving everyone the commonest class scores {percent(constant.mean.value)}." if constant else ""
    useless = column.dominated() and (balanced is None or balanced.mean.value < _NO_SKILL)
    text = f"Of its decisions, {hedged(acc.mean)} are correct{both}."
    if useless:
        return [
            Finding(
                "The model is no more accurate than one that ignores every column.", Concern.DOUBT, f"{text} {detail}"
            )
        ]
    return [Finding(text, detail=detail)]


def _facts(record: Record) -> dict[str, str]:
    rows = record.rows
    scored = counted(rows["test"], "test row" if rows.get("train") else "row") if "test" in rows else ""
    facts = {
        "Model": _model(record),
        "Threshold": _threshold(record),
        "Table": ", ".join(filter(None, [record.dataset, scored])),
        "Attributes": listed(record.sensitive),
        "Selected means": ": ".join(filter(None, [record.label, record.favorable])) * bool(record.favorable),
        "Weights": (record.weights or {}).get("column", ""),
        "Baseline": _model(record.baseline) if record.baseline else "",
        "Report date": date.today().isoformat(),
    }
    return {name: text for name, text in facts.items() if text}


def _model(record: Record) -> str:
    if record.origin == "decisions":
        return f"{record.model} in the column “{record.method}”"
    if record.origin == "outside":
        return f"{PurePath(record.model_file).name} ({record.model})" if record.model_file else record.model
    return f"{method_label(record.method)}, {record.model}, seed {record.seed}"


def _threshold(record: Record) -> str:
    if rule := record.scores:
        sides = ("below", "of at most") if rule["lower_is_better"] else ("above", "of at least")
        return f"scores {sides[not rule['median']]} {rule['threshold']:g}" + ", the median" * rule["median"]
    if rule := record.threshold:
        return f"{rule['value']:g} for “{rule['class']}”" + ", on margins" * (rule["on"] == "margins")
    if record.origin == "decisions":
        return ""
    chosen = (record.thresholds or {}).get("chosen")
    return "the model's own" + ("" if chosen is None else f", {chosen:g}")
