"""Which code is a plugin's own, so that a change to it is noticed and a fault in it can be pointed at."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, packages_distributions
from importlib.util import find_spec
from pathlib import Path

from fairbench.results import keys

# Code, and the settings that a package keeps beside it.
_SUFFIXES = {".py", ".so", ".pyd", ".json", ".toml", ".yaml", ".yml"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_distributions = cache(packages_distributions)


def digest(entry: EntryPoint) -> str:
    """A hash of the plugin's own files, and of the versions of the libraries that they import."""
    files, libraries = _code(entry)
    return keys.digest([keys.file_digests(files), {name: keys.installed_version(name) for name in libraries}], 8)


def place(entry: EntryPoint, error: BaseException) -> str:
    """The last line of the plugin's that `error` passed through, as " (FILE, line N)"; nothing if it met none."""
    files, _ = _code(entry)
    own = {path.resolve() for path in files.values()}
    frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename).resolve() in own]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def _code(entry: EntryPoint) -> tuple[dict[str, Path], set[str]]:
    """A plugin's files, by a name that is the same on every machine, and the installed libraries that they import.

    The files are the entry's package and distribution, and whatever they import that is not such a library. Imports
    are read from the source, because one inside `fit` has not run yet, and because an editable install lists no files.
    """
    own = {entry.module.partition(".")[0]}
    if entry.dist:
        own.update(path.parts[0].removesuffix(".py") for path in entry.dist.files or () if path.suffix == ".py")
        own.update((entry.dist.read_text("top_level.txt") or "").split())
    files: dict[str, Path] = {}
    libraries: set[str] = set()
    waiting, met = set(own), {"fairbench", *keys.NUMERIC_LIBRARIES, *sys.stdlib_module_names}
    while waiting := waiting - met:
        name = waiting.pop()
        met.add(name)
        for root in _roots(name):
            if name not in own and _LIBRARY_FOLDERS & set(root.parts):
                libraries.update(_distributions().get(name, ()))
                continue
            for path in _files_under(root):
                files[path.relative_to(root.parent).as_posix()] = path
                waiting.update(_imported_names(path))
    return files, libraries


def _roots(name: str) -> list[Path]:
    """The folders of a top-level package, or the file of a module. Nothing is imported."""
    with suppress(ImportError, ValueError):
        if name.isidentifier() and (spec := find_spec(name)):
            own_file = [str(spec.origin)] if spec.has_location else []
            return list(map(Path, spec.submodule_search_locations or own_file))
    return []


def _files_under(root: Path) -> list[Path]:
    found = root.rglob("*") if root.is_dir() else [root]
    # A results folder may lie inside the package, and must not make its own runs stale.
    return [path for path in found if path.suffix in _SUFFIXES and path.is_file() and not path.match("seed-*.json")]


def _imported_names(path: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # such a file imports nothing
        for node in ast.walk(ast.parse(path.read_bytes() if path.suffix == ".py" else "")):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
