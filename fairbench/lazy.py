"""What is imported on first use: a package's public names, and torch, which an audit-only install lacks.

The package lists its names as imports under `if TYPE_CHECKING:`, each as `name as name`, which is how type checkers and
editors learn that a name is public. At run time those lines are read and not run, so naming the package loads nothing.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from fairbench.errors import InputError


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


@contextmanager
def naming_missing_torch() -> Iterator[None]:
    """Say what to add, where the work inside turns out to need torch."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise InputError(
            "This needs PyTorch, which the audit-only install leaves out. On Linux its default build takes several GB, "
            "and the README says how to get the one for a CPU. Or add it with: pip install 'torch>=2.6,<2.14'"
        ) from error
