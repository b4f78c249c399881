"""What only a real process shows: its imports, its terminal and its installation."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from commands.checks import COMMAND, process
from examples import people

ROOT = Path(__file__).resolve().parents[2]
LIGHT = """
import sys
from fairbench.cli.main import run

for line in ("--help", "--version", "train --help", "compare --help", "report", "report --format csv", sys.argv[1]):
    assert run(line.split()) == 0, line
assert not {"torch", "aif360"} & set(sys.modules)
"""
WITHOUT_TORCH = """
import sys
from fairbench.cli.main import run

for line in sys.argv[1:]:
    assert run(line.split()) == 0 and "torch" not in sys.modules, line
"""


def test_help_and_report_import_neither_torch_nor_aif360(record, own_port):
    result = process(sys.executable, "-c", LIGHT, f"download --mirror http://{own_port}")
    assert (result.returncode, result.stderr) == (0, "")


def test_stored_runs_decisions_and_boosters_need_no_torch(cli, table):
    lightgbm = pytest.importorskip("lightgbm")
    rows = people().assign(made=lambda rows: rows.decision[::-1].to_numpy())
    rows.to_csv("made.csv", index=False)
    booster = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
    booster.fit(rows[["income", "age"]], rows.decision == "refused").booster_.save_model("booster.txt")
    flags, audited = " ".join(map(str, table)), "--dataset made.csv --label decision --sensitive sex,age"
    stored = f"train --method sf {flags}", f"compare --method sf,lfr {flags} --runs 1 --set lfr.steps=5 --gate sf.acc>0"
    assert [cli(*line.split()).code for line in stored] == [0, 0]
    lines = *stored, f"evaluate --predictions made {audited}", f"evaluate booster.txt {audited}"
    result = process(sys.executable, "-c", WITHOUT_TORCH, *lines, f"explain booster.txt {audited}")
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_bars_and_stdout_stays_json(cli, table):
    ours, theirs = os.openpty()
    command = [*COMMAND, "train", "--method", "bl", *map(str, table), "--json"]
    with Path("out.json").open("w") as out:
        running = subprocess.Popen(command, stdout=out, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    assert running.wait() == 0
    assert b"Runs" in shown
    assert b"%" in shown
    assert len(json.loads(Path("out.json").read_text())) == 1
    assert not {"\x1b", "%"} & set(cli("train", "--method", "bl", *table, "--seed", 1).err)


def test_a_built_wheel_finds_its_datasets_recipes_and_templates(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("fairbench", "datasets", "recipes"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    built = process(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    assert built.returncode == 0, built.stderr
    (wheel,) = source.glob("dist/*.whl")
    flags = ("--no-deps", "--no-index", "--no-compile", "--target", site)
    installed = process(sys.executable, "-m", "pip", "install", *flags, wheel)
    assert installed.returncode == 0, installed.stderr
    shutil.rmtree(source)

    script = (
        "import sys; from fairbench.cli.main import run\n"
        "code = run('compare quick --method bl --runs 1 --epochs 2 --to report.html'.split())\n"
        "ours = [module.__file__ for name, module in sys.modules.items() if name.startswith('fairbench')]\n"
        "assert all(path.startswith(sys.argv[1]) for path in ours), ours\n"
        "sys.exit(code)"
    )
    # The kernel would compile afresh in a new place.
    environment = os.environ | {"PYTHONPATH": str(site), "FAIRBENCH_KERNEL": "off"}
    result = process(sys.executable, "-c", script, site, env=environment)
    assert result.returncode == 0, result.stderr
    assert "german" in Path("report.html").read_text()
    assert (site / "fairbench/recipes/sweep.sh").is_file()
