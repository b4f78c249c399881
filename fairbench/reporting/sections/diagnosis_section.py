"""The report of `fairbench explain`, from the diagnosis as plain data."""

from dataclasses import replace

import numpy as np

from fairbench.notes import not_taken
from fairbench.reporting.document import Explained, Listing, TextCell, TextGrid
from fairbench.reporting.sections.diagnosis_findings import Fields, change_sentence, diagnosis_findings, group_label
from fairbench.reporting.sections.group_grids import group_grids
from fairbench.reporting.sections.overview import Overview
from fairbench.reporting.sections.proxy_grids import proxy_grids, proxy_listing
from fairbench.reporting.wording import percent
from fairbench.results.names import counted, either, listed, method_label
from fairbench.results.records import Record

_FLIPS = "The smallest change that flips each biased row"
_CURVE_POINTS = 9
_CELLS = ("true_fair", "true_biased", "false_fair", "false_biased")


def diagnosis_overview(diagnosis: Fields, audit: Overview | None) -> Overview:
    """The top of the page. A diagnosis can find more than the audit, so its own findings stand there."""
    audit = audit or Overview([], {}, [])
    return replace(audit, findings=diagnosis_findings(diagnosis), warnings=_warnings(diagnosis))


def _warnings(diagnosis: Fields) -> list[str]:
    """Without those that the findings state."""
    said = set(map(not_taken, diagnosis.get("unread", ())))
    return [warning for warning in diagnosis["warnings"] if warning not in said]


def explained(diagnosis: Fields, limit: int, with_groups: bool = True) -> Explained:
    """`with_groups` leads with the groups' selection rates, where changing the attributes cannot tell the story."""
    attributes, favorable = diagnosis["attributes"], diagnosis["favorable"]
    grids = [_attribute_grid(diagnosis)]
    if with_groups and (diagnosis.get("unread") or not diagnosis["biased"]):
        single = [entry for entry in diagnosis.get("groups", []) if len(entry["attributes"]) == 1]
        grids = [*group_grids(Record.model_construct(groups=single)), *grids]
    # An attribute that changes nothing has nothing more to show.
    active = [attribute for attribute in attributes if attribute["biased"]]
    grids += [_group_grid(attribute, favorable) for attribute in active]
    if active and favorable is not None:
        grids[-1].notes.append(
            f"Only the table's own attribute changes. Lose: the share of the group that is denied “{favorable}” but "
            "would get it with another value. Gain: the reverse."
            + " ≥ marks a lower bound."
            * any(not group["exact"] for each in active for group in each["groups"])
        )
    if with_groups:
        grids += proxy_grids(diagnosis)
    curves = [
        {"attribute": attribute["attribute"], **attribute["curve"]}
        | ({} if favorable is None else {"rates": {favorable: attribute["curve"]["rates"][favorable]}})
        for attribute in active
        if attribute["curve"]
    ]
    flips = [_flip_line(flip) for flip in diagnosis["flips"][: max(limit, 0)]]
    return Explained(
        _heading(diagnosis),
        diagnosis["verdict"],
        grids,
        curves,
        list(map(_curve_grid, curves)),
        [Listing(_FLIPS, flips, _flip_notes(diagnosis, len(flips))), proxy_listing(diagnosis, limit)],
        _warnings(diagnosis),
    )


def _heading(diagnosis: Fields) -> str:
    method = method_label(diagnosis["method"]) if diagnosis["method"] else None
    model = " ".join(dict.fromkeys(filter(None, [method, diagnosis["model"]]))) or "A model"
    return f"{model} on {diagnosis['dataset']}, sensitive: {', '.join(diagnosis['sensitive'])}"


def _matrix_header(entries: list[Fields]) -> list[str]:
    names = [name.replace("_", " ").capitalize() for name in _CELLS]
    return names + ["Undecided"] * any(entry["undecided"] for entry in entries)


def _matrix_cells(entry: Fields, entries: list[Fields]) -> list[TextCell]:
    cells = [
        TextCell("≥" * bool(entry["counts"][f"{name.partition('_')[0]}_undecided"]) + f"{entry['counts'][name]:,}")
        for name in _CELLS
    ]
    return cells + [TextCell(f"{entry['undecided']:,}")] * any(each["undecided"] for each in entries)


def _share_cell(count: int, rows: int, exact: bool) -> TextCell:
    text = percent(count / rows).replace("under ", "<").replace("over ", ">")
    # "At least under 0.1%" says nothing; the count beside it does.
    return TextCell(text if exact else "≥" + {"<0.1%": "0.0%", ">99.9%": "99.9%"}.get(text, text), share=count / rows)


def _attribute_grid(diagnosis: Fields) -> TextGrid:
    named = [(attribute["attribute"], attribute) for attribute in diagnosis["attributes"]]
    if len(named) > 1:
        named = [*((f"{name} alone", entry) for name, entry in named), ("Any of them", diagnosis)]
    entries = [entry for _, entry in named]
    rows = [
        [
            TextCell(name),
            *_matrix_cells(entry, entries),
            _share_cell(entry["biased"], entry["rows"], not entry["undecided"]),
        ]
        for name, entry in named
    ]
    notes = ["Counts of rows. True means correct. Biased means that the change can alter the decision."]
    if ignored := diagnosis.get("unread"):
        notes.append(f"The model does not read {either(ignored)}, so no row can count as biased by that alone.")
    if (labelled := sum(diagnosis["counts"].values())) < diagnosis["rows"]:
        notes.append(
            f"True and false need a label, which {labelled:,} of {diagnosis['rows']:,} rows have. Biased uses all."
        )
    if any(entry["undecided"] for entry in entries):
        notes.append("An undecided row is neither proved fair nor shown to be biased. ≥ marks a lower bound.")
    if diagnosis["beyond_audit"]:
        cause = (
            "its search is coarser" if diagnosis["kind"] != "exhaustive" else "it replaces missing or unlisted values"
        )
        notes.append(f"`evaluate` finds {counted(diagnosis['beyond_audit'], 'biased row')} fewer, since {cause}.")
    return TextGrid(
        "Fairness confusion matrix", ["Change", *_matrix_header(entries), "Biased"], rows, notes, stacked=True
    )


def _group_grid(attribute: Fields, favorable: str | None) -> TextGrid:
    groups, outcomes = attribute["groups"], ("biased",) if favorable is None else ("loses", "gains")
    rows = [
        [
            TextCell(group_label(group)),
            TextCell(f"{group['rows']:,}"),
            *(_share_cell(group[outcome], group["rows"], group["exact"]) for outcome in outcomes),
            *_matrix_cells(group, groups),
        ]
        for group in groups
    ]
    header = ["Group", "Rows", *(outcome.removesuffix("s").capitalize() for outcome in outcomes)]
    title = "Whose decisions change" if favorable is None else "Who loses and who gains"
    return TextGrid(f"{title} by {attribute['attribute']}", header + _matrix_header(groups), rows, stacked=True)


def _curve_grid(curve: Fields) -> TextGrid:
    labels, name = curve["labels"], curve["attribute"]
    places = np.unique(np.linspace(0, len(labels) - 1, _CURVE_POINTS).round().astype(int))
    rows = [
        [TextCell(each), *(TextCell(percent(rates[place])) for place in places)]
        for each, rates in curve["rates"].items()
    ]
    notes = []
    if len(curve["rates"]) == 1:
        (rates,) = curve["rates"].values()
        low, high = int(np.argmin(rates)), int(np.argmax(rates))
        notes = [f"Lowest: {percent(rates[low])} at {labels[low]}. Highest: {percent(rates[high])} at {labels[high]}."]
    subject = f"“{next(iter(curve['rates']))}”" if len(rows) == 1 else "each decision"
    return TextGrid(
        f"Rate of {subject} if everyone had the same {name}", [name, *(labels[at] for at in places)], rows, notes
    )


def _flip_line(flip: Fields) -> str:
    now = listed("missing" if change["from"] is None else change["from"] for change in flip["changes"])
    return f"Row {flip['row']}: {change_sentence(flip)} (now {now})"


def _flip_notes(diagnosis: Fields, shown: int) -> list[str]:
    total = len(diagnosis["flips"])
    if not total:
        return []
    notes = ["Rows are numbered from 1, without the header."] if shown else []
    if not diagnosis["smallest_is_exact"] and shown:
        notes.append("Not every value could be tried, so a smaller change may exist.")
    if shown < total:
        notes.append(f"This lists {shown:,} of {counted(total, 'biased row')}; --to FILE.csv writes them all.")
    return [" ".join(notes)]
