"""JUnit XML, which a continuous-integration service reads."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fairbench.reporting.document import detail_with_caveats
from fairbench.results.comparison import reasons, tables
from fairbench.results.records import Record
from fairbench.results.verdicts import Verdict
from fairbench.text import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(verdicts: Sequence[Verdict], records: Sequence[Record]) -> str:
    """A test for each verdict and each run. A failed run is an error, and a declined one is skipped."""
    root = Element("testsuites", name="fairbench")
    checks = SubElement(root, "testsuite", name="checks")
    for verdict in verdicts:
        # JUnit has no third outcome that stops a pipeline, so an inconclusive check is a failure that says so.
        detail = (f"{verdict.outcome}: " if verdict.inconclusive else "") + detail_with_caveats(verdict)
        _case(checks, verdict.scope, verdict.name, None if verdict.passed else "failure", detail)
    runs = SubElement(root, "testsuite", name="runs")
    for table in tables(records):
        for column in table.columns:
            for record in column.records:
                outcome = {"ok": None, "declined": "skipped"}.get(record.status, "error")
                detail = reasons([record]) if outcome else "collapsed" if record.collapsed else ""
                _case(runs, table.heading, f"{column.label}, seed {record.seed}", outcome, detail)
    for element in (root, checks, runs):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(suite: Element, scope: str, name: str, outcome: str | None, detail: str) -> None:
    # XML 1.0 has no way to write most control characters, so they are spelt out.
    case = SubElement(suite, "testcase", classname=printable(scope), name=printable(name))
    text = printable(detail)
    if outcome:
        SubElement(case, outcome, message=text).text = text
    elif text:
        SubElement(case, "system-out").text = text
