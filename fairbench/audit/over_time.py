"""The analysis of `--over`: the same audit in each period, and the first period that differs from those before it.

A year's figure can pass while December's fails, so the record keeps the latest period's whole audit for gates.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pandas as pd

from fairbench.audit.case import Case
from fairbench.audit.gap_exhibits import cell
from fairbench.audit.intervals import Estimates, clopper_pearson
from fairbench.audit.rates import Rates
from fairbench.data.periods import periods_of
from fairbench.data.repeats import people
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.exhibits import RATIO_PLOT, add_exhibit, findings_in, is_below, ratio_finding
from fairbench.results.metrics import ADJUSTED_GAP, IMPACT_RATIO, group_metrics
from fairbench.results.readings import recorded
from fairbench.results.records import Fields, Record, complete

_RATIO = IMPACT_RATIO.name
_LEFT_OUT = "undecided", "unknown", "dropped"  # the codes of notes on people who are in no figure
_SHORT = 0.5  # of the rows in the median period
_STRICTER = 5  # a change is reported in one steady table of a hundred, since a job may run every month


def analyse(case: Case, fields: Fields, audit: Callable[[Case], Record]) -> None:
    everyone = case.dataset if case.undecided is None or not case.whole else case.whole
    periods, weights = periods_of(everyone), case.dataset.weights
    dated = periods.codes if case.undecided is None else periods.codes[case.undecided >= 0]
    codes = dated if weights is None else np.where(weights > 0, dated, -1)
    if codes.max() < 0:
        raise InputError(f"--over: no row that is audited has a date in {periods.attribute!r}.")
    sizes = np.bincount(codes + 1, case.dataset.counts, len(periods.names) + 1)[1:].astype(int).tolist()
    # A few rows of a new month must not stand in for the last whole one, so gates hold from that one on.
    last_whole = np.flatnonzero(sizes >= _SHORT * np.median(list(filter(None, sizes))))[-1]
    entries, latest, lines = [], {}, []
    for place, (name, size) in enumerate(zip(periods.names, sizes, strict=True)):
        entry: Fields = {"period": name, "rows": size, "metrics": {}, "intervals": {}, "groups": []}
        label = f"{name} (short)" if place > last_whole and size else name
        line = {"Period": label, "Rows": size}
        if size:
            record = audit(_period(case, name, codes == place, periods.codes == place, place >= last_whole))
            entry |= {"metrics": record.metrics, "intervals": record.intervals, "groups": record.attribute_tables}
            line |= _gaps(record) if case.has_amounts else _ratios(record)
            if place >= last_whole:
                latest[label] = record if case.dataset.description.min_group is None else _with_dropped(record, fields)
        entries.append(entry)
        lines.append(line)
    fields |= {"periods": entries, "latest": latest}
    if undated := people(case.dataset.counts, dated < 0):
        text = f"Rows with no date in {periods.attribute!r} ({undated:,}) are in no period."
        fields["warnings"].append(Note("undated", text))

    if case.has_amounts:
        finding = Note("period", "Each period's gap is listed. Whether it changed over time was not tested.")
        plot = {"guide": 0, "label": "Gap"}
    else:
        finding, plot = _first_change(entries), RATIO_PLOT
    if harm := max(_harms(latest), key=attrgetter("concern"), default=None):
        finding = Note("period", harm, concern=harm.concern, detail=f"{harm.detail} {finding}".strip())
    notes = [
        f"Gates must also hold in {' and '.join(latest)}. Brackets hold 95% intervals.",
        "A short period has under half of the usual rows." if len(latest) > 1 else "",
    ]
    add_exhibit(fields, f"Over {periods.attribute}", lines, finding, notes, **plot, along=True)


def _ratios(record: Record) -> Fields:
    line: Fields = {"Selected": record.metrics["positive_rate"]}
    for table, ratio in _rated(record.attribute_tables):
        (attribute,) = table["attributes"]
        line[f"Ratio by {attribute}"] = ratio
        if len(table["groups"]) > 2:
            lowest = next(group for group in table["groups"] if group[_RATIO] == ratio[0])
            line[f"Lowest {attribute}"] = f"{lowest['values'][0]} ({lowest['rows']:,})"
    return line


def _gaps(record: Record) -> Fields:
    """Each attribute's widest gap in amounts. It comes last, and so replaces the others."""
    line: Fields = {}
    measured = [each for each in record.adjusted if each["counted"] and each["gap"] is not None]
    for entry in sorted(measured, key=lambda each: abs(each["gap"])):
        attribute = entry["attribute"]
        line |= {
            f"Groups of {attribute}": f"{entry['group']} less {entry['reference']}",
            f"Gap by {attribute}": cell(entry),
        }
        if "raw" in entry:
            line[f"Raw gap by {attribute}"] = cell(entry["raw"])
    return line


def _period(case: Case, name: str, rows: np.ndarray, with_undecided: np.ndarray, in_full: bool) -> Case:
    """Unless it is wanted `in_full`, it goes without CON, the analyses that fit models, and undecided rows.

    Amounts keep their controls, so that every period's gap is the one that a gate judges.
    """
    taken = case.take(np.flatnonzero(rows))
    taken.provenance["period"] = name
    left_out: Fields = {} if in_full or case.has_amounts else {"proxies": (), "legitimate": ()}
    dataset = replace(taken.dataset, description=case.dataset.description.replaced(over=None, **left_out))
    if in_full and case.whole and case.undecided is not None:
        whole = case.whole.take(np.flatnonzero(with_undecided))
        taken = replace(taken, whole=whole, undecided=case.undecided[with_undecided])
    return replace(taken, dataset=dataset, features=taken.features if in_full else None)


def _with_dropped(period: Record, overall: Fields) -> Record:
    """A group can reach --min-group over all rows and miss it in one period. It must not surely lag there unseen."""
    waived, notes = _uncounted(overall), []
    for (attribute, name), metrics in _uncounted(vars(period)).items():
        if metrics and (attribute, name) not in waived:
            text = f"{attribute}: --min-group leaves out {name!r} in this period, where their gap is beyond chance."
            notes.append(Note("dropped", text, metrics, attribute, Concern.DOUBT))
    return complete(period, {"warnings": notes})


def _uncounted(fields: Fields) -> dict[tuple[str, str], list[str]]:
    """The attributes and groups that set no figure of a record, each with the metrics that pass over its sure gap."""
    found = {
        (each["attribute"], each["group"]): [ADJUSTED_GAP.name] if each["significant"] else []
        for each in fields.get("adjusted", ())
        if not each["counted"]
    }
    for table in fields["groups"]:
        for group in table["groups"]:
            if len(table["attributes"]) == 1 and not group.get("counted", True):
                metrics = found.setdefault((*table["attributes"], *group["values"]), [])
                metrics += group_metrics() if is_below(group.get("significant", {}).get(_RATIO)) else []
    return found


def _rated(tables: list[Fields]) -> list[tuple[Fields, list[float]]]:
    """Each table that has an impact ratio, with that ratio and the ends of its interval."""
    return [(table, [table[_RATIO], *table["intervals"][_RATIO]]) for table in tables if table.get(_RATIO) is not None]


def _harms(latest: dict[str, Record]) -> Iterator[Note]:
    """The sure gaps in the periods that gates judge, and the doubts that may hide one."""
    for label, record in latest.items():
        rated, when = _rated(recorded(record.attribute_tables)), f"In {label}"
        found = [ratio_finding("period", when, table["lowest"] + table["highest"], *ratio) for table, ratio in rated]
        found += [each.reworded(f"{when}: {each}") for each in findings_in(record)]
        if record.amounts:  # an adjusted gap leads its raw one; and no gate on a ratio will raise a doubt later
            yield from filter(attrgetter("concern"), reversed(found))
        else:
            yield from (each for each in found if each.concern == Concern.HARM)
        # Gates hold in this period, so what its figures leave out must not hide behind the overall ones.
        doubts = [doubt for table in record.attribute_tables for doubt in table.get("doubts", ())]
        hiding = [each["reason"] for each in doubts if is_below(each["significant"].get(_RATIO))]
        for note in record.notes:
            if note.code in _LEFT_OUT and (note.concern or note in hiding):
                yield Note("period", f"{when}, by {note}", concern=Concern.DOUBT)


@np.errstate(invalid="ignore")
def _first_change(entries: list[Fields]) -> Note:
    """Mark the first period in which a group's ratio to the largest group differs from all that came before."""
    cells = [
        (place, *table["attributes"], *group["values"], group["rate"], group.get("effective_rows", group["rows"]))
        for place, entry in enumerate(entries)
        for table in entry["groups"]
        for group in table["groups"]
    ]
    frame = pd.DataFrame(cells, columns=["period", "attribute", "group", "rate", "rows"])
    frame = frame.pivot(index="period", columns=["attribute", "group"]).fillna(0)
    if len(frame) < 2:
        return Note("period", "There is only one period to compare, so no change could be seen.")
    rows, groups = frame.rows, frame.rows.columns
    sums = np.array([frame.rate * rows, rows, rows], float)  # as `Rates` takes them, each [periods, groups]
    largest = groups.get_indexer(rows.sum().groupby("attribute").transform("idxmax"))
    tests = _STRICTER * (len(frame) - 1) * (len(groups) - len(set(largest)))

    def ratios(sums: np.ndarray) -> Estimates:
        rates = clopper_pearson(Rates(*sums), tests)
        return rates / rates[:, largest]

    now, before = ratios(sums[:, 1:]), ratios(sums.cumsum(axis=1)[:, :-1])
    moved = now - before
    for period, group in np.argwhere(((moved.low > 0) | (moved.high < 0)) & np.isfinite(moved.value)):
        entry = entries[frame.index[period + 1]]
        entry["changed"] = True
        text = (
            f"A change began in {entry['period']}: the rate of “{groups[group][1]}” went from "
            f"{before.value[period, group]:.2f} of that of “{groups[largest[group]][1]}” to "
            f"{now.value[period, group]:.2f}."
        )
        return Note("period", text, concern=Concern.DOUBT)
    return Note("period", "No period's ratios differ beyond chance from those before it.")
