"""What a continuous-integration service reads: JUnit XML and a Markdown job summary."""

from collections.abc import Sequence
from xml.etree import ElementTree

from fairbench.reporting.document import NOTHING, detail_with_caveats, tally
from fairbench.reporting.formats.markdown import audit_opening, escaped, paragraph, section_body, verdict_table
from fairbench.reporting.sections.assembly import build
from fairbench.reporting.view import View
from fairbench.results.comparison import reasons, tables
from fairbench.results.names import counted
from fairbench.results.records import Record
from fairbench.results.verdicts import Verdict
from fairbench.text import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(verdicts: Sequence[Verdict], records: Sequence[Record]) -> str:
    """A test for each verdict and each run. A failed run is an error, and a declined one is skipped."""
    root = ElementTree.Element("testsuites", name="fairbench")
    checks = ElementTree.SubElement(root, "testsuite", name="checks")
    for verdict in verdicts:
        # JUnit has no third outcome that stops a pipeline, so an inconclusive check is a failure that says so.
        detail = f"{verdict.outcome}: " * verdict.inconclusive + detail_with_caveats(verdict)
        _case(checks, verdict.scope, verdict.name, None if verdict.passed else "failure", detail)
    runs = ElementTree.SubElement(root, "testsuite", name="runs")
    for table in tables(records):
        for column in table.columns:
            for record in column.records:
                outcome = {"ok": None, "declined": "skipped"}.get(record.status, "error")
                detail = reasons([record]) if outcome else "collapsed" if record.collapsed else ""
                _case(runs, table.heading, f"{column.label}, seed {record.seed}", outcome, detail)
    for element in (root, checks, runs):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _case(suite: ElementTree.Element, scope: str, name: str, outcome: str | None, detail: str) -> None:
    # XML 1.0 has no way to write most control characters, so they are spelt out.
    case = ElementTree.SubElement(suite, "testcase", classname=printable(scope), name=printable(name))
    if outcome:
        ElementTree.SubElement(case, outcome, message=printable(detail)).text = printable(detail)
    elif detail:
        ElementTree.SubElement(case, "system-out").text = printable(detail)


def job_summary(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> str:
    """The outcome first, then the checks, then each table. It ends in a blank line, so summaries can be appended."""
    document = build(records, view, verdicts)
    parts = [f"## {escaped(document.title or 'fairbench')}"]
    outcome = [tally(verdicts)] if verdicts else []
    if failed := sum(record.status == "failed" for record in records):
        outcome.append(f"{counted(failed, 'run')} failed.")
    if outcome:
        parts.append(f"**{' '.join(outcome)}**")
    if verdicts:
        parts.append(verdict_table(verdicts))
    for section in document.sections:
        parts.append(f"### {escaped(section.heading)}")
        parts += audit_opening(document, section) if document.audit else [paragraph(" ".join(section.findings))]
        parts += ["#" + part if part.startswith("### ") else part for part in section_body(section)]
    if not document.sections:
        parts.append(NOTHING)
    return "\n\n".join([*parts, *map(paragraph, document.notes)]) + "\n\n"
