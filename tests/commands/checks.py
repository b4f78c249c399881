"""What the tests of commands share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = (sys.executable, "-m", "fairbench")


def refused(result, *words):
    """Exit 2, with nothing on stdout and one message that holds `words`."""
    assert (result.code, result.out) == (2, ""), result.err
    (message,) = [line for line in result.err.splitlines() if not line.startswith("Note: ")]
    assert message.startswith("Error: ")
    for word in words:
        assert word in message


def same_runs(first, second):
    assert [(each["key"], each["seed"]) for each in first] == [(each["key"], each["seed"]) for each in second]
    for one, other in zip(first, second, strict=True):
        assert one["status"] == other["status"] == "ok"
        assert one["metrics"] == pytest.approx(other["metrics"], abs=1e-9)


def contents(folder="results"):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit_record(path, **fields):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | fields))


def beside(record):
    return Path(record["model_file"]).with_suffix(".json")


def process(*arguments, **options):
    return subprocess.run([*map(str, arguments)], capture_output=True, text=True, timeout=180, **options)


def notices(stderr):
    """A process's lines, but for the one on compiling, which depends on what other tests have left in the cache."""
    return [line for line in stderr.splitlines() if "Compiling the code for" not in line]
