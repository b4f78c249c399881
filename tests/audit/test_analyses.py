"""A new analysis is one file, such as this one."""

from examples import PEOPLE, people

import fairbench
from fairbench.audit import analyses
from fairbench.notes import Note


def count_by_region(case, fields):
    counts = case.dataset.cells.region[case.dataset.schema.is_favorable(case.decisions)].value_counts().sort_index()
    rows = [{"Region": region, "Approved": int(count)} for region, count in counts.items()]
    fields.setdefault("tables", []).append({"title": "Approvals by region", "rows": rows})
    fields["warnings"].append(Note("regions", "Regions are counted by their postal address.", ()))


def test_an_added_analysis_reaches_the_record_and_the_page(monkeypatch):
    added = analyses.Analysis("regions", count_by_region, lambda case: "region" in case.dataset.cells)
    monkeypatch.setattr(analyses, "ANALYSES", [*analyses.ANALYSES, added])
    table = people()
    audit = fairbench.evaluate(
        lambda rows: rows.income.gt(50).map({True: "approved", False: "refused"}), table, **PEOPLE
    )
    north = int(((table.income > 50) & (table.region == "north")).sum())
    assert audit["tables"][0]["rows"][0] == {"Region": "north", "Approved": north}
    assert audit["caveats"]["Regions are counted by their postal address."]["code"] == "regions"
    page = audit.report("html")
    assert "Approvals by region" in page and f"<td>{north}</td>" in page and "postal address" in page
    assert "tables" not in fairbench.evaluate(
        dataset=table.drop(columns="region"), predictions="decision", sensitive="sex"
    )
