"""What a group table's figures leave out, and why some are undefined.

A *doubt* is one way in which the figures pass over some people, with the figures that count them. A check that holds
only while they are left out is inconclusive.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.group_tables import Decided, GroupTable, quoted, tabulate
from fairbench.audit.parity import SMALL_GROUP, Parity, stand_out
from fairbench.data.dataset import Dataset
from fairbench.data.grouping import EMPTY, Grouping
from fairbench.data.repeats import people
from fairbench.notes import Concern, Note
from fairbench.results.exhibits import add_worst, is_below
from fairbench.results.metrics import FPR, IMPACT_RATIO, METRICS, RATIO_WITHIN, SELECTION, TPR, labelled_metrics
from fairbench.results.records import Fields
from fairbench.results.statistics import ALPHA
from fairbench.results.verdicts import AGE

_WITHIN_BINS = 0.01  # stricter than for groups, since nobody asked about these values
_AS_TABLES = 10  # an age is held to the level of one table in ten, so that it adds few false alarms
_REASONS = {
    "small": "the small groups ({}) have too few rows to show whether they fare alike. To leave them out, or to count "
    "them, state --min-group.",
    "unknown": "rows whose group is unknown ({}) differ significantly from the best group in selection or error "
    "rates, and are in no figure. To accept that, take them out of the table, or name a recorded attribute's "
    "spellings with --missing ('' for an empty cell).",
    "binned": "the bins hide a wider, significant gap at {}. To compare each value, name the column in --categorical; "
    "to accept bins, state them under [bins] in a description.",
    "undecided": "significantly more rows have no decision in {}, and are in no figure. Fill in their cells, or take "
    "out those who were never assessed.",
    AGE: "those of {} are also compared with all other ages.",
}

# The rates with some more groups counted, and those groups' names; None where there are none to count.
_Counting = tuple[Parity, list[str]] | None
# From a case's rows, their groups and who is selected [rows], the figures of each group that has any, by its name.
_Recount = Callable[[Case, Grouping, np.ndarray], dict[str, Fields]]


def add_doubts(tables: Sequence[GroupTable]) -> list[Note]:
    """Give each table's fields its doubts. The notes are all that limits the figures of single attributes."""
    notes = []
    for table in tables:
        found = []
        for kind, find in {"small": _small, "unknown": _unknown, "binned": _binned}.items():
            parity, names = find(table) or (table.counted, [])
            if names:
                changed = [name for name, value in table.figures_of(parity).items() if value != table.figures[name]]
                note = _noted(table.groups.attribute, kind, names, changed)
                # A small group that moves no figure can still leave too wide an interval for a pass.
                if changed or kind == "small":
                    _add_doubt(table.fields, note, names, table, parity)
                found += [note] if changed else []
        if len(table.members) == 1:
            notes += found + _cautions(table)
    return notes


def _noted(attribute: str, kind: str, names: list[str], metrics: Iterable[str], where: str = "") -> Note:
    return Note(kind, f"{attribute}{where}: {_REASONS[kind].format(quoted(names))}", metrics, attribute)


def _add_doubt(
    entry: Fields, reason: Note, names: list[str], other: GroupTable, parity: Parity | None = None, tables: int = 1
) -> None:
    """Add to a table's `entry` a doubt about the groups `names`, whom the `other` table, or `parity` of it, counts."""
    doubt = {"kind": reason.code, "groups": names, "figures": other.figures_of(parity or other.counted)}
    entry["doubts"].append(doubt | other.evidence(tables, parity) | {"reason": str(reason)})


def _small(table: GroupTable) -> _Counting:
    if table.minimum.stated:
        return None
    return table.every, table.named((table.every.present != table.counted.present).any(axis=(0, 2)))


def _unknown(table: GroupTable) -> _Counting:
    if not table.unknown:
        return None
    asked = np.array([name != EMPTY or not table.members[0].excused for name in table.unknown.groups.names])
    cells, names = table.unknown.cells[:, asked], table.unknown.named(asked)
    if len(names) > 1:  # several small kinds can add up to a significant gap
        cells = np.hstack([cells, cells.sum(axis=1, keepdims=True)])
        names.append(" or ".join(names))
    return _with_outliers(table, cells, names, ALPHA)


def _binned(table: GroupTable) -> _Counting:
    finer = table.within(table.members[0].finer)
    if not finer:
        return None
    kept = ~(finer.small & table.minimum.stated)
    cells, names = [finer.cells[:, kept]], finer.named(kept)
    # A gap at one end, such as the oldest, can be spread too thinly for any one value to show it.
    for name, rows in finer.members[0].tails.items():
        if not table.minimum.stated or people(table.decided.counts, rows) >= table.minimum.rows:
            cells.append(table.decided.cells(np.where(rows, 0, -1), 1))
            names.append(name)
    return _with_outliers(table, np.hstack(cells), names, _WITHIN_BINS)


def _with_outliers(table: GroupTable, cells: np.ndarray, names: list[str], level: float) -> _Counting:
    """The counted groups with those of `cells` that stand out from them; and the latter's names, lowest rate first."""
    joined = table.counted.with_outliers(Parity.of(cells, table.decided.targets), level)
    added = slice(len(table.values), None)
    found = np.flatnonzero(joined.present[:, added].any(axis=(0, 2)))
    order = np.argsort(joined[SELECTION].value[added, table.shown][found], kind="stable")
    return joined, [names[index] for index in found[order]]


def add_outcome_doubts(tables: Iterable[GroupTable], guess: Note) -> None:
    """Weigh the other of two outcomes. Where 1 means "defaults", the 1s can pass while the approvals fail."""
    for table in tables:
        decided = replace(table.decided, favorable=int(table.selecting.argmin()))
        _add_doubt(table.fields, guess, [], GroupTable(table.members, decided))


def add_age_doubts(tables: Sequence[GroupTable]) -> Iterator[Note]:
    """Set the older against the younger at the ages that American law protects, however the ages were grouped."""
    for table in tables:
        for cut in table.members[0].cuts:
            other = GroupTable([cut], table.decided)
            if len(other.values) < 2 or (other.small.any() and table.minimum.stated):
                continue
            chance = min(group["p_value"] for group in other.fields["groups"] if group["p_value"] is not None)
            text = f"{cut.attribute}: those of {cut.names[1]} are also compared with the younger (p = {chance:.2g})."
            note = Note(AGE, text, other.figures, cut.attribute)
            _add_doubt(table.fields, note, [cut.names[1]], other, other.every, _AS_TABLES)
            if chance < ALPHA / _AS_TABLES:
                yield note


def add_undecided_doubts(fields: Fields, decisions: np.ndarray, everyone: Dataset) -> None:
    """Where some group has more than its share of rows with no decision, count those rows as not selected.

    A tool that fails to score one group's applications selects none of those people, yet no rate shows it. `fields` are
    a record's. `decisions` [rows] are those of `everyone`, and -1 where there is none.
    """
    classes = everyone.schema.classes
    filled = np.where(decisions < 0, len(classes), decisions)
    counted = replace(Decided.of(everyone, filled), classes=(*classes, "none"))
    present = replace(counted, favorable=tuple(range(len(classes))))
    entries = {tuple(entry["attributes"]): entry for entry in fields["groups"]}
    for shares in tabulate(everyone.groupings, present)[0]:
        rates = shares.counted[SELECTION]
        names = shares.named(stand_out(rates, rates, lower_only=True)[:, 0])
        entry = entries.get(tuple(member.attribute for member in shares.members))
        if names and entry:
            other = GroupTable(shares.members, counted)
            note = _noted(other.groups.attribute, "undecided", names, other.figures)
            _add_doubt(entry, note, names, other)
            if len(shares.members) == 1:
                fields["warnings"].append(note)


def add_recounts(
    case: Case, grouping: Grouping, selected: np.ndarray, recount: _Recount, entry: Fields, fields: Fields
) -> None:
    """The same doubts about figures that no `GroupTable` gives: those within strata, and those of estimated groups."""
    whole = case.whole
    left_out = [
        ("binned", grouping.left_out(each["groups"], True)) for each in entry["doubts"] if each["kind"] == "binned"
    ]
    if grouping.unknown:
        unknown = grouping.unknown.cross(weights=case.dataset.weights)
        left_out.append(("unknown", unknown.only(set(unknown.names) - {EMPTY if grouping.excused else ""})))
    for kind, others in left_out:
        if others.names:
            groups = _lagging(recount(case, grouping.joined(others), selected))
            add_recount(entry, fields, kind, {name: groups[name] for name in groups if name in others.names})
    if case.undecided is not None and whole and whole.schema.favored:
        answers = case.undecided >= 0, np.isin(case.undecided, whole.schema.favored)
        everyone = replace(case, dataset=whole), whole.all_groupings[grouping.attribute]
        decided, groups = (recount(*everyone, each * 1.0) for each in answers)
        add_recount(entry, fields, "undecided", {name: groups[name] for name in groups if name in _lagging(decided)})


def add_recount(entry: Fields, fields: Fields, kind: str, groups: dict[str, Fields]) -> None:
    """Give a table's `entry` a doubt about any `groups`, with the worst of their figures."""
    if not groups:
        return
    (attribute,), names, parts = entry["attributes"], list(groups), list(groups.values())
    where = f", within {entry['within']['by']}" if IMPACT_RATIO.name not in parts[0] else ""
    note = _noted(attribute, kind, names, parts[0]["significant"], where)
    doubt: Fields = {"kind": kind, "groups": names, "reason": str(note), "metrics": {}, "intervals": {}}
    for name in parts[0]["significant"]:
        add_worst(doubt, METRICS[name], parts)
    doubt["figures"] = doubt.pop("metrics")
    note.concern = Concern.DOUBT if is_below(_sure_ratio(doubt)) else Concern.NONE
    fields["warnings"].append(note)
    # It goes first, as a verdict quotes the last doubt of a kind, and one about all rows says more.
    entry["doubts"].insert(0, doubt)


def _lagging(groups: dict[str, Fields]) -> dict[str, Fields]:
    return {name: group for name, group in groups.items() if _sure_ratio(group) < 1}


def _sure_ratio(holder: Fields) -> float:
    """The lowest that is beyond chance, over all rows or within strata; or 1."""
    return float(min(holder["significant"].get(metric.name, 1) for metric in (IMPACT_RATIO, RATIO_WITHIN)))


def undefined_reasons(table: GroupTable) -> list[Note]:
    """Why figures of one attribute's table are undefined or partial."""
    attribute, figures, causes = table.groups.attribute, table.figures, []
    if len(table.values) < 2:
        text = f"{attribute}: group metrics are undefined, as fewer than two groups occur."
        return [Note("one_group", text, figures, attribute)]
    metrics = labelled_metrics("groups")
    if figures[IMPACT_RATIO.name] is None:
        causes.append("the impact ratio is undefined, as nobody was selected")
        metrics.append(IMPACT_RATIO.name)
    if table.unmeasured:
        causes.append(f"EOD and AVOD are undefined, as {table.unmeasured}")
    elif (table.decided.labels >= 0).any():
        kind = "some" if table.decided.favorable is None else "the favorable"
        if figures["eod"] is None:
            causes.append(f"EOD and AVOD are undefined, as fewer than two groups have rows of {kind} class")
        elif not table.every[TPR].whole.all():
            causes.append(f"EOD and AVOD leave out groups with no rows of {kind} class")
        if figures["eod"] is not None and figures["avod"] is None:
            causes.append(f"AVOD is undefined, as fewer than two groups have rows both in and outside {kind} class")
        elif figures["avod"] is not None and not table.every[FPR].whole.all():
            causes.append(f"AVOD leaves out groups with no rows outside {kind} class")
    return [Note("undefined_gaps", f"{attribute}: {'; '.join(causes)}.", metrics, attribute)] if causes else []


def _cautions(table: GroupTable) -> list[Note]:
    """What else limits the figures of one attribute's table."""
    (grouping,), texts = table.members, {}
    if len(table.values) > 1 and (~table.small).sum() < 2:
        rows = table.fields["minimum"]["rows"]
        texts["all_small"] = f"fewer than two groups reach {rows:,} rows, so all are used, and chance may set a gap"
    elif table.minimum.stated and table.small.any():
        names = quoted(table.named(table.small))
        texts["min_group"] = f"--min-group leaves out {names} (rows: {table.fields['left_out']:,})"
    occurring = () if table.decided.weights is None else grouping.cross().names
    if weightless := [name for name in occurring if name not in table.groups.names]:
        texts["weightless"] = f"every row of {quoted(weightless)} has a weight of 0, so they are in no figure"
    if grouping.reference is not None and table.reference is None:
        texts["no_reference"] = f"no scored row is in the --reference group, {grouping.reference!r}"
    attribute = grouping.attribute
    notes = [Note(code, f"{attribute}: {text}.", table.figures, attribute) for code, text in texts.items()]
    refused = table.named(~table.small & (table.every[SELECTION].part[:, table.shown] == 0))
    if refused and table.figures["precision_ratio"] is not None:
        text = f"{attribute}: nobody in {quoted(refused)} is selected, so they have no precision. Gate impact_ratio."
        notes.append(Note("no_precision", text, ["precision_ratio"], attribute, Concern.DOUBT))
    return _uneven_outcomes(table) + notes


def _uneven_outcomes(table: GroupTable) -> list[Note]:
    """A lender learns the outcomes of those whom it approved, and error rates then describe little else."""
    if table.figures["eod"] is None or not table.cells[0, :, -1].any():
        return []
    # All groups together, and then each that has enough rows on both sides to tell.
    sides = table.selecting, ~table.selecting
    large = np.all([table.rows @ side >= SMALL_GROUP for side in sides], axis=0)
    cells = np.concatenate([table.cells[0].sum(axis=0, keepdims=True), table.cells[0, large]])
    with np.errstate(invalid="ignore"):
        shares = np.array([cells[:, :-1, side].sum(axis=(1, 2)) / cells[:, :, side].sum(axis=(1, 2)) for side in sides])
    place = int((shares[1] < shares[0] / 2).argmax())
    (selected, others), who = shares[:, place], ["those", *(f"those in {name!r}" for name in table.named(large))][place]
    text = (
        f"Only {others:.0%} of {who} who were not selected have an outcome, against {selected:.0%} of the selected. "
        "The error rates of the rest are unknown, so their gaps may be far wider. Gate impact_ratio instead, or audit "
        "rows that were given an outcome at random."
    )
    note = Note("uneven_outcomes", text, labelled_metrics("groups"), concern=Concern.DOUBT)
    return [note] if others < selected / 2 else []
