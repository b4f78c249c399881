import re
import shutil
import subprocess

import pytest
from results.made_up import decisions, group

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
