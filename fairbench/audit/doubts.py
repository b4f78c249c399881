"""What a group table's figures leave out, and why some are undefined."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fairbench.audit.parity import FIGURES, SIGNIFICANT, Parity
from fairbench.data.grouping import EMPTY
from fairbench.notes import Note
from fairbench.results.names import listed

if TYPE_CHECKING:
    from fairbench.audit.group_tables import GroupTable

_WITHIN_BINS = 0.01  # stricter than for groups, since nobody asked about these values
_REASONS = {
    "small": "counting the small groups ({}) would widen a gap, though not significantly. To leave them out, or to "
    "count them, state --min-group.",
    "unknown": "rows whose group is unknown ({}) fare significantly worse than the best group, and are in no figure. "
    "To accept that, name their spellings with --missing ('' for an empty cell).",
    "binned": "the bins hide a wider, significant gap at {}. To compare each value, name the column in --categorical; "
    "to accept bins, state them under [bins] in a description.",
}


def doubts(table: "GroupTable") -> list[dict[str, Any]]:
    """The table's figures as they would be with each kind of row that they pass over, where those are worse."""
    found = []
    for kind, (parity, names) in {"small": _small(table), "unknown": _unknown(table), "binned": _binned(table)}.items():
        if names and (figures := table.figures_of(parity)) != table.figures:
            reason = f"{' × '.join(table.attributes)}: {_REASONS[kind].format(listed(map(repr, names), 6))}"
            found.append({"kind": kind, "groups": names, "figures": figures, "reason": reason})
    return found


def _small(table: "GroupTable") -> tuple[Parity, list[str]]:
    if table.minimum.stated:
        return table.counted, []
    pairs = zip(table.every, table.counted, strict=True)
    omitted = np.any([every.whole != counted.whole for every, counted in pairs], axis=(0, 2))
    return table.every, [", ".join(table.values[index]) for index in np.flatnonzero(omitted)]


def _unknown(table: "GroupTable") -> tuple[Parity, list[str]]:
    if (unknown := table.unknown) is None:
        return table.counted, []
    asked = [index for index, (name,) in enumerate(unknown.values) if name != EMPTY or not table.members[0].excused]
    cells, names = unknown.cells[:, asked], [unknown.values[index][0] for index in asked]
    if len(asked) > 1:  # several small kinds can add up to a significant gap
        cells, names = np.concatenate([cells, cells.sum(axis=1, keepdims=True)], axis=1), [*names, " or ".join(names)]
    return _with_outliers(table, cells, names, SIGNIFICANT, lower_only=True)


def _binned(table: "GroupTable") -> tuple[Parity, list[str]]:
    if (finer := table.within(table.members[0].finer)) is None:
        return table.counted, []
    kept = np.flatnonzero(~(finer.small & table.minimum.stated))
    names = [finer.values[index][0] for index in kept]
    cells = [finer.cells[:, kept]]
    # A gap at one end, such as the oldest, can be spread too thinly for any one value to show it.
    for name, rows in finer.members[0].tails.items():
        if not table.minimum.stated or rows.sum() >= table.minimum.rows:
            cells.append(table.decided.cells(np.where(rows, 0, -1), 1))
            names.append(name)
    return _with_outliers(table, np.concatenate(cells, axis=1), names, _WITHIN_BINS, lower_only=False)


def _with_outliers(
    table: "GroupTable", cells: np.ndarray, names: list[str], level: float, lower_only: bool
) -> tuple[Parity, list[str]]:
    """The counted groups with those of `cells` that stand out from them; and the latter's names, lowest rate first."""
    joined = table.counted.with_outliers(Parity.of(cells, table.decided.targets), level, lower_only)
    added = slice(len(table.values), None)
    found = np.flatnonzero(np.any([rates.whole[added] for rates in joined], axis=(0, 2)))
    order = np.argsort(joined.selection.value[added, table.shown][found], kind="stable")
    return joined, [names[index] for index in found[order]]


def undefined_reasons(table: "GroupTable") -> list[Note]:
    """Why figures of one attribute's table are undefined or partial."""
    (attribute,), figures, causes = table.attributes, table.figures, []
    if len(table.values) < 2:
        text = f"{attribute}: group metrics are undefined, as fewer than two groups occur."
        return [Note("one_group", text, FIGURES, attribute)]
    if figures["impact_ratio"] is None:
        causes.append("the impact ratio is undefined, as nobody was selected")
    if table.unmeasured:
        causes.append(f"EOD and AVOD are undefined, as {table.unmeasured}")
    elif table.decided.labels is not None and (table.decided.labels >= 0).any():
        kind = "some" if table.decided.favorable is None else "the favorable"
        if figures["eod"] is None:
            causes.append(f"EOD and AVOD are undefined, as fewer than two groups have rows of {kind} class")
        elif not table.every.true.whole.all():
            causes.append(f"EOD and AVOD leave out groups with no rows of {kind} class")
        if figures["eod"] is not None and figures["avod"] is None:
            causes.append(f"AVOD is undefined, as fewer than two groups have rows both in and outside {kind} class")
        elif figures["avod"] is not None and not table.every.odds_false.whole.all():
            causes.append(f"AVOD leaves out groups with no rows outside {kind} class")
    metrics = ["eod", "avod", *["impact_ratio"] * (figures["impact_ratio"] is None)]
    return [Note("undefined_gaps", f"{attribute}: {'; '.join(causes)}.", metrics, attribute)] if causes else []


def cautions(table: "GroupTable") -> list[Note]:
    """What limits the figures of one attribute's table."""
    (attribute,), fields, texts = table.attributes, table.fields, []
    found = [
        Note(
            doubt["kind"],
            doubt["reason"],
            [name for name in FIGURES if doubt["figures"][name] != fields[name]],
            attribute,
        )
        for doubt in fields["doubts"]
    ]
    if len(table.values) > 1 and (~table.small).sum() < 2:
        rows = fields["minimum"]["rows"]
        texts.append(f"fewer than two groups reach {rows:,} rows, so all are used, and chance may set a gap")
    elif table.minimum.stated and table.small.any():
        names = listed((repr(table.values[index][0]) for index in np.flatnonzero(table.small)), 6)
        texts.append(f"--min-group leaves out {names} (rows: {fields['left_out']:,})")
    found += _uneven_outcomes(table)
    (grouping,) = table.members
    weightless = np.setdiff1d(
        grouping.codes[(grouping.codes >= 0) & (table.codes < 0)], grouping.codes[table.codes >= 0]
    )
    if len(weightless):
        names = listed((repr(grouping.names[code]) for code in weightless), 6)
        texts.append(f"every row of {names} has a weight of 0, so they are in no figure")
    if (reference := grouping.reference) is not None and table.reference is None:
        texts.append(f"no scored row is in the --reference group, {reference!r}")
    return found + [Note("group_sizes", f"{attribute}: {text}.", FIGURES, attribute) for text in texts]


def _uneven_outcomes(table: "GroupTable") -> list[Note]:
    """A lender learns the outcomes of those whom it approved, and error rates then describe little else."""
    if table.figures["eod"] is None or not (cells := table.cells[0].sum(axis=0))[-1].any():
        return []
    chosen = table.decided.targets[:, table.shown] > 0
    selected, others = (cells[:-1, side].sum() / (cells[:, side].sum() or np.nan) for side in (chosen, ~chosen))
    text = (
        f"Only {others:.0%} of those who were not selected have an outcome, against {selected:.0%} of the selected. "
        "The error rates of the rest are unknown, so EOD and AVOD may be far wider."
    )
    return [Note("uneven_outcomes", text, ("eod", "avod"))] if others < selected / 2 else []
