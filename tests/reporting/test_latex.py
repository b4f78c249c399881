import re
import shutil
import subprocess

import pytest
from results.made_up import benchmark, decisions, group

from fairbench.reporting.render import View, render

ROWS = 900


def long_report(name="g"):
    audit = decisions()
    groups = [group([f"{name}{row}x"], 100, 50, 1.0, 0.5) for row in range(ROWS)]
    audit.groups.append(audit.groups[0] | {"attributes": ["country", "age"], "groups": groups})
    return render([audit], "latex", View(groups=True))


def test_no_float_is_taller_than_a_page():
    floats = long_report().split(r"\begin{table*}")
    assert max(table.count(" \\\\") for table in floats) <= 52
    assert len(re.findall(r"g\d+x", "".join(floats))) == ROWS


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.parametrize(("columns", "name"), [("onecolumn", "g"), ("twocolumn", "a long name, " * 5)])
def test_every_row_reaches_the_pdf(tmp_path, columns, name):
    preamble = rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{long_report(name)}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert not re.search(r"Float too large|Overfull \\vbox", (tmp_path / "paper.log").read_text(errors="replace"))
    # pdftotext leaves out whatever lies beyond the page's edge.
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert {int(row) for row in re.findall(rb"(\d+)x", text)} == set(range(ROWS))


@pytest.mark.parametrize("sentences", [1, 70, 400])
def test_no_note_has_a_float_of_its_own_or_names_a_flag(sentences):
    notes = (*(f"This is remark number {count}." for count in range(sentences)), "Use --tune to choose one.")
    text = render(benchmark(), "latex", View(across=True, notes=notes))
    assert all(r"\toprule" in table for table in text.split(r"\begin{table*}")[1:])
    printed = re.sub(r"(?m)^%.*", "", text)
    assert len(re.findall(r"remark number", printed)) == sentences
    assert "tune" not in printed and "% Use --tune to choose one." in text
