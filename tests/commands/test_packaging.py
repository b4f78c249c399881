"""What an editable install with every extra would hide: a package left out of the wheel, or an undeclared import."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "fairbench").rglob("*.py")}
    assert sorted(listed) == sorted(found | {"fairbench.datasets", "fairbench.recipes"})


def imported():
    """The top-level name in every absolute import of the source, including those inside functions."""
    for file in (ROOT / "fairbench").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_declared_with_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    required = map(Requirement, project["dependencies"] + extras["catboost"] + extras["dask"])
    declared = {canonicalize_name(each.name) for each in required if ">=" in str(each.specifier)}
    outside, owners = set(imported()) - sys.stdlib_module_names - {"fairbench"}, packages_distributions()
    assert {"numpy", "treelite"} <= outside
    assert {name for name in outside if not declared & set(map(canonicalize_name, owners.get(name, [name])))} == set()
