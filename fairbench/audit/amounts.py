"""The analysis of `--amounts`: a number, such as pay or a price, in each group and as a model changes it."""

from dataclasses import replace

import numpy as np

from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.audit.case import Case
from fairbench.audit.check import is_listed, values_to_try
from fairbench.audit.gap_exhibits import NOTABLE, TWO_ESTIMATES, figure, gap_cells, gap_finding
from fairbench.audit.group_tables import MAX_CELLS
from fairbench.audit.rates import number
from fairbench.data.grouping import audited_together
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.progress import bar
from fairbench.results.exhibits import add_exhibit
from fairbench.results.metrics import ADJUSTED_GAP, METRICS
from fairbench.results.names import either
from fairbench.results.records import Fields

_COLUMNS = ("rows", "mean", "median", "spread", "percent", "standardised")


def analyse(case: Case, fields: Fields) -> None:
    reason = f"it is a figure of decisions, and these are amounts. Gate {ADJUSTED_GAP.name}, in the amounts' units"
    fields["undefined"] = {name: reason for name in METRICS if name != ADJUSTED_GAP.name}
    fields |= {"metrics": {}, "intervals": {}, "groups": [], "warnings": [], "classes": [], "favorable": None}
    largest = max(np.ptp(case.outcomes), np.abs(case.outcomes).max())
    fields["amounts"] = case.provenance["amounts"] | {"scale": case.scale, "largest": float(largest)}
    singles, recorded = case.dataset.all_groupings, case.dataset.groupings
    fields["sensitive"] = list(singles)
    for members in [*zip(singles.values()), *(each for each in audited_together(recorded) if len(each) > 1)]:
        compared = Compared(case, members)
        is_single = len(members) == 1
        if compared.others and (is_single or len(compared.sizes) <= MAX_CELLS):
            groups = _described(compared)
            fields["groups"].append({"attributes": compared.attributes, "groups": groups})
            if is_single:
                _show(compared, groups, fields)
        elif is_single and "period" in case.provenance:
            fields["groups"].append({"attributes": compared.attributes, "groups": []})
        elif is_single:
            raise InputError(
                f"Fewer than two groups of {members[0].attribute!r} have an amount, so none can be compared."
            )
    if case.has_model and recorded:
        add_exhibit(fields, "", [], _changes(case, fields["amounts"]))


@np.errstate(all="ignore")
def _described(compared: Compared) -> list[Fields]:
    """Each group's figures. The standardised difference is the gap over the two groups' pooled spread (Cohen's d).

    Chances show no median or spread.
    """
    sizes, means, reference = compared.sizes, compared.means, compared.reference
    squares = compared.mean_of((compared.outcome - means[compared.codes]) ** 2) * sizes
    pooled, gaps = np.sqrt((squares + squares[reference]) / (sizes + sizes[reference] - 2)), means - means[reference]
    figures = {"mean": means, "gap": gaps, "percent": 100 * gaps / abs(means[reference])}
    if compared.chances is None:
        medians = np.array([_median(compared, compared.codes == group) for group in range(len(sizes))])
        figures |= {"median": medians, "spread": np.sqrt(squares / (sizes - 1)), "standardised": gaps / pooled}
    return [
        {"values": values, "rows": round(sizes[group])} | {name: number(each[group]) for name, each in figures.items()}
        for group, values in enumerate(compared.groups.parts or map(list, zip(compared.groups.names)))
    ]


def _median(compared: Compared, own: np.ndarray) -> float:
    middle = 0.5 + np.array([-1e-10, 1e-10])  # which finds both middle rows of an even number
    return np.quantile(compared.outcome[own], middle, weights=compared.weights[own], method="inverted_cdf").mean()


def _show(compared: Compared, groups: list[Fields], fields: Fields) -> None:
    raw, name = Adjustment(compared, controlled=False), fields["amounts"]["name"]
    entries = {group: raw.entry(group) for group in compared.others}
    rows = [
        {"Group": each["values"][0], **{key.capitalize(): each[key] for key in _COLUMNS if key in each}}
        for each in groups
    ]
    for group, entry in entries.items():
        rows[group] |= gap_cells("Gap", entry)
    unknown = len(compared.case.outcomes) - len(compared.rows)
    notes = [
        f"Each gap is against “{compared.groups.names[compared.reference]}”: in percent of its mean, in standard "
        "deviations, and in units with a 95% interval. Spread is the standard deviation.",
        "" if compared.chances is None else TWO_ESTIMATES,
        f"{unknown:,} rows are in no group." if unknown else "",
    ]
    finding = gap_finding(compared, list(entries.values()))
    add_exhibit(
        fields, f"{name} by {compared.groups.attribute}", rows, finding, notes, columns=["Gap"], guide=0, label=name
    )


def _changes(case: Case, amounts: Fields) -> Note:
    """Give `amounts` each row's largest change among its counterparts, and say how large they are."""
    own, attributes = case.outcomes, either(case.dataset.sensitive)
    if case.untestable:
        text = f"Whether {attributes} changes a person's amount could not be tested."
        return Note("untested", text, concern=Concern.DOUBT, detail=case.untestable)
    subject, changes = case.subject.only_attributes(case.subject.read), np.zeros(len(own))
    if not subject.read:
        amounts |= {"changes": changes.tolist(), "exact": True}
        text = f"The model does not read {attributes}. That is no sign of fairness: other columns can stand in for it."
        return Note("blind_amounts", text)
    # For trees, one value speaks for all that no split parts.
    subject = replace(subject, counterparts=subject.model.narrowed(subject.counterparts, subject.sample))
    values, everyone = values_to_try(subject), np.arange(len(own))
    with bar("Auditing", len(values)) as advance:
        for value in values:
            moved = subject.scores(everyone, subject.counterparts.changes(np.tile(value, (len(own), 1))))[:, 0] - own
            changes = np.where(np.abs(moved) > np.abs(changes), moved, changes)
            advance(1)
    sizes, exact = np.abs(changes), is_listed(subject.counterparts) and not subject.unnoticed
    amounts |= {"changes": changes.tolist(), "exact": exact}
    mean = np.average(sizes, weights=case.dataset.weights)
    text = f"Changing only {attributes} moves an amount by up to {figure(sizes.max())}, and {figure(mean)} on average."
    concern = Concern.HARM if sizes.max() > NOTABLE * case.scale else Concern.NONE if exact else Concern.DOUBT
    detail = "" if exact else "Not every value was tried, so the changes may be larger."
    return Note("changes", text, concern=concern, detail=detail)
