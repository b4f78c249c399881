"""Workers collect the tests separately, and the run stops unless they all find the same ones in the same order."""

import shutil
import sys
from pathlib import Path

from commands.checks import process

CASES = """
import gzip, pytest

@pytest.mark.parametrize("content", [gzip.compress(b"a"), gzip.compress(b"b")])
def test_it(content): ...
"""
UNORDERED = """
import pytest

@pytest.mark.parametrize("name", {"a", "b"})
def test_it(name): ...
"""


def test_no_id_holds_a_files_bytes_and_no_cases_come_from_a_set():
    shutil.copy(Path(__file__).parents[1] / "conftest.py", ".")
    Path("test_bytes.py").write_text(CASES)
    Path("test_set.py").write_text(UNORDERED)
    listed = process(sys.executable, "-m", "pytest", "--collect-only", "--quiet").stdout
    assert listed.splitlines()[:2] == ["test_bytes.py::test_it[content0]", "test_bytes.py::test_it[content1]"]
    assert "test_set.py::test_it: sort its cases" in listed
