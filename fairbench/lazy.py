"""A package's public names, listed once and imported on first use.

The package lists them as imports under `if TYPE_CHECKING:`, each as `name as name`, which is how type checkers and
editors learn that a name is public. At run time those lines are read and not run, so naming the package loads nothing.
"""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def public_names(package: str, file: str) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """The `__getattr__`, `__dir__` and `__all__` of the package whose source is `file`."""
    homes = {
        alias.asname: str(node.module)
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return find, lambda: sorted(homes), sorted(homes)
