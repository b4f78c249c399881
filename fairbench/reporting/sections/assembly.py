"""Putting a document together from records: which sections it has, and what goes into each."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from fairbench.notes import Note
from fairbench.reporting.document import Document, ReportSection, TextGrid
from fairbench.reporting.sections.across import board_sections
from fairbench.reporting.sections.against_reference import paired_findings, paired_grids
from fairbench.reporting.sections.group_grids import group_grids
from fairbench.reporting.sections.metric_grid import metric_grid
from fairbench.reporting.sections.overview import model_findings, with_overview
from fairbench.reporting.sections.proxy_grids import proxy_grids
from fairbench.reporting.sections.repair_section import repair_findings, repair_grids
from fairbench.reporting.sections.score_grids import score_grids
from fairbench.reporting.sections.unequal_terms import mixes_versions, search_warnings, tuning_warnings
from fairbench.reporting.view import View
from fairbench.reporting.wording import in_full, number
from fairbench.results.comparison import ResultTable, reasons
from fairbench.results.evidence import Contrast, contrasts
from fairbench.results.names import counted, listed, method_label
from fairbench.results.records import Fields, Record
from fairbench.results.verdicts import Verdict

_MOST_WARNINGS = 20


def own_grids(record: Fields) -> Iterator[TextGrid]:
    """The record's `tables`, by which an analysis reports with no code here. A column is a key of any row."""
    for table in record["tables"]:
        columns = list(dict.fromkeys(column for row in table["rows"] for column in row))
        if columns:
            body = [[_plain(row.get(column, "")) for column in columns] for row in table["rows"]]
            yield TextGrid(table["title"], columns, body)


def _plain(value: object) -> str:
    return number(value) if isinstance(value, float | None) else str(value)


# What the report of one record adds to its metrics, in order. Each takes the record's fields, of which a diagnosis
# has some too, and gives no grid where the record has nothing for it.
RECORD_GRIDS = (group_grids, proxy_grids, score_grids, own_grids)


def build(records: Sequence[Record], view: View, verdicts: Sequence[Verdict] = ()) -> Document:
    if view.across:
        return Document(view, list(board_sections(view.boards(records), view)), verdicts)
    if len(records) == 2 and bool(records[0].repair) != bool(records[1].repair):
        before, after = sorted(records, key=lambda record: bool(record.repair))
        (table,) = view.tables([after])
        others = table_warnings(table, said=after.repair["cautions"])  # those are among the findings, at the top
        findings, grids = list(repair_findings(before, after)), repair_grids(before, after)
        return Document(view, [ReportSection(view.heading(table), findings, grids, others, table)], verdicts, True)
    document = Document(view, [], verdicts, audit=view.groups and len(records) == 1)
    for table in view.tables(records):
        tests = contrasts(table, view.chosen[0])
        grids = [metric_grid(table, view), *paired_grids(table, view, tests)]
        said = [caveat for verdict in verdicts if verdict.scope == table.heading for caveat in verdict.caveats]
        if document.audit:
            (column,), (record,) = table.columns, records
            grids += [grid for make in RECORD_GRIDS for grid in make(vars(record))]
            if column.readings("fta") and record.audit.unread:
                said += [note for note in record.notes if note.code == "not_taken"]
            if column.ok:
                document = with_overview(document, column)
        findings, others = list(_findings(table, view, tests)), table_warnings(table, said)
        document.sections.append(ReportSection(view.heading(table), findings, grids, others, table))
    return document


def _findings(table: ResultTable, view: View, tests: list[Contrast]) -> Iterator[str]:
    """The verdict on a table, in plain words that claim no more than the evidence."""
    working = [column for column in table.columns if column.ok]
    if len(working) == 1:
        yield from in_full(model_findings(working[0], view))
    elif working:
        yield from paired_findings(table, view, tests)
        if collapsed := [column.label for column in working if column.collapsed]:
            yield (
                f"{listed(collapsed)} gave nearly everyone the same decision in at least one run. "
                "That looks fair and is of no use, so it is not ranked."
            )
    for column in table.columns:
        if not column.ok:
            yield f"{column.label} has no result ({column.status}): {reasons(column.broken)}."
        elif column.broken:
            yield f"{column.label} lacks {len(column.broken)} of its {len(column.records)} runs."


def table_warnings(table: ResultTable, said: Collection[str] = ()) -> list[Note]:
    """Each warning that is not `said` elsewhere, once, with the columns it belongs to unless that is all of them."""
    owners: dict[Note, dict[str, None]] = defaultdict(dict)
    found = [*tuning_warnings(table.columns), *search_warnings(table.columns, [table])]
    if table.against and table.reference is None:
        text = f"{method_label(table.against.lower())} has no result here, so nothing is tested against it."
        found.append(Note("no_reference", text))
    for column in table.columns:
        if mixes_versions(column):
            text = f"{column.label} mixes runs from different versions of the code. Train them again."
            found.append(Note("mixed_versions", text))
        for record in column.records:
            for note in record.notes:
                owners[note][column.label] = None
    working = {column.label for column in table.columns if column.ok}
    for note, labels in owners.items():
        found.append(note if labels.keys() >= working else Note(note.code, f"{listed(labels)}: {note}"))
    if rest := found[_MOST_WARNINGS:]:
        found[_MOST_WARNINGS:] = [Note("more_warnings", f"The records hold {counted(len(rest), 'more warning')}.")]
    return [note for note in found if note not in said]
