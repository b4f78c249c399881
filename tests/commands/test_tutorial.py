import glob
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_tutorials_commands_run_and_show_what_it_says(cli):
    page, variables, shown = (DOCS / "tutorial.md").read_text(encoding="utf-8"), {}, {}
    shutil.copy(DOCS / "loans.xlsx", ".")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        if assignment := re.fullmatch(r"(\w+)=\$\(ls (.*)\)", line):
            (variables["$" + assignment[1]],) = glob.glob(assignment[2])  # noqa: PTH207
            continue
        program, *arguments = (variables.get(word, word) for word in shlex.split(line))
        result = cli(*arguments)
        assert (program, result.code) == ("fairbench", 0), line + result.out + result.err
        shown[arguments[0]] = result.out
    assert "refused; approved if Sex were Male" in shown["explain"]
    assert len(pd.read_csv("decisions.csv")) == 1500
    assert all(Path(name).stat().st_size for name in ("past.html", "explained.html", "comparison.html", "fairness.xml"))
    assert cli("evaluate", variables["$baseline"], "--gate", "fta >= 0.97").code == 1
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["decision"].ravel().tolist() == ["approved"]
