"""A new kind of model file is one entry in `FORMATS`."""

import pytest
from examples import people

import fairbench
from fairbench.models.formats import FORMATS, Format


def load_cutoffs(path, content, trust):
    """A file such as `CUTS 50 60`: the income that the north needs, and that everyone else does."""
    north, elsewhere = map(float, content.split()[1:])
    return lambda rows: (rows.income > rows.region.eq("north").map({True: north, False: elsewhere})).astype(int)


def test_an_added_format_is_audited_and_predicts(monkeypatch, tmp_path):
    monkeypatch.setitem(FORMATS, "cutoffs", Format(rb"CUTS ", load_cutoffs))
    path, table = tmp_path / "rule.txt", people()
    path.write_text("CUTS 50 60")
    table["good"] = (table.pop("decision") == "approved").astype(int)
    needed = table.region.map(lambda region: 50 if region == "north" else 60)

    assert fairbench.predict(path, table, label="good").prediction.tolist() == (table.income > needed).tolist()
    audit = fairbench.evaluate(path, table, label="good", sensitive="region")
    assert audit["metrics"]["fta"] == pytest.approx(1 - table.income.between(50, 60, "right").mean())
