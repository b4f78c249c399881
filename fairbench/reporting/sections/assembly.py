"""Putting a document together from records: which sections it has, and what goes into each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairbench.reporting.document import Document, ReportSection, TextGrid
from fairbench.reporting.sections.audit_grids import group_grids, joint_grid, score_grids
from fairbench.reporting.sections.board_section import board_sections
from fairbench.reporting.sections.overview import next_steps, with_overview
from fairbench.reporting.sections.planted_section import planted_section
from fairbench.reporting.sections.proxy_section import proxy_grids
from fairbench.reporting.sections.repair_section import LEADING_GRIDS, repair_facts, repair_findings, repair_grids
from fairbench.reporting.sections.table_section import table_section, table_warnings
from fairbench.reporting.view import View
from fairbench.reporting.wording import UNDEFINED, in_full, joined, marked, number
from fairbench.results.comparison import qualified
from fairbench.results.metrics import COUNTERPART_METRICS
from fairbench.results.names import metric_label
from fairbench.results.readings import read
from fairbench.results.records import Fields, Record
from fairbench.results.verdicts import Verdict

_FIGURES = ("acc", "auc", "spd", "eod", "avod", "con", "fta", "tfr", "fta_linked", "fta_proxy")
_TABULATED = ("ratio_gap", "opportunity_gap", "crossed_gap")  # findings whose detail the table repeats
_UNASKED = ("no_model", "no_neighbours")  # why a figure is undefined, which a gate on it would say


def own_grids(record: Fields) -> Iterator[TextGrid]:
    """The record's `tables`, by which an analysis reports with no code here. A column is a key of any row."""
    for table in record["tables"]:
        columns = list(dict.fromkeys(column for row in table["rows"] for column in row))
        if columns:
            body = [[_plain(row.get(column, ""), record.get("amounts")) for column in columns] for row in table["rows"]]
            plotted = table if table.get("plot") else None
            grid = TextGrid(table["title"], columns, body, table.get("notes", []), stacked=True, plotted=plotted)
            if len(body) > table.get("brief", len(body)):
                grid.brief, grid.brief_note = range(table["brief"]), "the first. The other formats have the rest."
            yield grid


def _plain(value: object, of_amounts: object) -> str:
    if isinstance(value, list):
        figure, *ends = (_plain(each, of_amounts) for each in value)
        return qualified(figure, " to ".join(ends).replace(UNDEFINED, "∞"))
    if isinstance(value, float) and abs(value) >= 100:  # an amount
        return f"{value:,.0f}"
    if of_amounts and isinstance(value, float) and 1e-6 < abs(value) < 0.01:  # such as a gap in interest rates
        return f"{value:.5f}".rstrip("0")
    return number(value) if isinstance(value, float | None) else f"{value:,}" if type(value) is int else str(value)


# What the report of one record adds to its metrics, in order. Each takes the record's fields, of which a diagnosis
# has some too, and gives no grid where the record has nothing for it.
RECORD_GRIDS = (group_grids, own_grids, proxy_grids, score_grids)


def build(records: Sequence[Record], view: View, verdicts: Sequence[Verdict] = ()) -> Document:
    document = _ordinary([record for record in records if not record.planted], view, verdicts)
    document.sections.extend(planted_section(board, view) for board in view.planted(records))
    return document


def _ordinary(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> Document:
    # The groups of amounts have no rates, and are among the record's own tables.
    records = [record.replaced(groups=[]) if record.amounts else record for record in records]
    if view.across:
        return Document(view, list(board_sections(view.boards(records), view)), verdicts)
    if len(records) == 2 and bool(records[0].repair) != bool(records[1].repair):
        before, after = sorted(records, key=lambda record: bool(record.repair))
        (table,) = view.tables([after])
        others = table_warnings(table, said=after.repair["cautions"])  # those are among the findings, at the top
        findings, grids = list(repair_findings(before, after)), repair_grids(before, after)
        section = ReportSection(view.heading(table), findings, grids, others, table)
        return Document(view, [section], verdicts, True, facts=repair_facts(before, after), leading=LEADING_GRIDS)
    tables, audit = view.tables(records), view.groups and len(records) == 1
    document = Document(view, [table_section(table, view, verdicts) for table in tables], verdicts, audit)
    if not audit:
        return document
    record, section = records[0], document.sections[0]
    if record.audit.unread and read(record, "fta"):
        section.omit_unread()
    section.grids.extend(grid for make in RECORD_GRIDS for grid in make(vars(record)))
    return with_overview(document, tables[0].columns[0]) if record.status == "ok" else document


def shortened(document: Document, record: Record, folders: bool) -> Document:
    """One audit as a terminal shows it: the findings, one table of every group, and the verdicts, each once.

    It keeps all that limits a figure or a verdict. Its commands may name the `folders` of the files.
    """
    (section,), (lead, *rest) = document.sections, document.overview
    judged = " ".join(map(str, document.verdicts))
    rest = [each for each in rest if each.code != "accuracy" and each.rstrip(".") not in judged]
    lines = [each if each.code in _TABULATED else text for each, text in zip(rest, in_full(rest), strict=True)]
    grids = [TextGrid("", lines=lines)]
    if record.groups and not record.amounts:
        grids.append(joint_grid(vars(record)))
        grids[-1].notes.append(_figures(record))
    grids += [*own_grids(vars(record)), *proxy_grids(vars(record))]
    warnings = [
        each
        for each in section.warnings
        if each not in document.overview and each.rstrip(".") not in judged and record.note(each).code not in _UNASKED
    ]
    asked = document.view.invocation
    return replace(
        document,
        sections=[replace(section, findings=in_full([lead]), grids=grids, warnings=warnings)],
        steps=next_steps(document.overview, asked and replace(asked, folders=folders), record),
    )


def _figures(record: Record) -> str:
    """The main metrics, less those that are guaranteed."""
    trivial = COUNTERPART_METRICS if set(record.audit.unread) >= set(record.sensitive) else ()
    readings = {name: read(record, name) for name in _FIGURES if name not in trivial}
    figures = [f"{metric_label(name)} {marked(reading)}" for name, reading in readings.items() if reading]
    return joined(", ".join(figures), "--format markdown shows the rest.", by=". ")
