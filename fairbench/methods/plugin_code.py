"""A plugin's code: running a file of it, noticing a change to it, and pointing at a fault in it."""

import ast
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, packages_distributions
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fairbench.errors import InputError, first_line, unknown
from fairbench.files import as_input
from fairbench.results import keys

# Code, and the settings that a package keeps beside it.
_SUFFIXES = {".py", ".so", ".pyd", ".json", ".toml", ".yaml", ".yml"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_distributions = cache(packages_distributions)
_IN_A_FILE = re.compile(r"(.+\.py)(?::(.*))?")
_files_run: dict[str, tuple[Path, bytes]] = {}  # by module: the file that was last run for it, and its text then


def names_a_file(name: str) -> bool:
    return bool(_IN_A_FILE.fullmatch(name))


def anchored(name: str, folder: Path) -> str:
    """FILE.py:NAME as it is found from `folder`. Any other name stays."""
    return str(folder / Path(name).expanduser()) if names_a_file(name) else name


def from_file(given: str, role: str, fits: Callable[[Any], bool]) -> Any:
    """What FILE.py:NAME names. With no NAME, it is the one thing that the file defines and that `fits` the `role`."""
    file, wanted = _IN_A_FILE.findall(given)[0]
    module = _module_of(Path(file).expanduser().absolute())
    found = {name: each for name, each in vars(module).items() if fits(each) and each.__module__ == module.__name__}
    if not found:
        page = "docs/methods.md" if role == "method" else "docs/benchmarking.md"
        raise InputError(f"{file} defines no {role}. {page} shows one.")
    if not wanted and len(found) > 1:
        raise InputError(f"{file} defines {', '.join(found)}. Name the {role}, as in {file}:{next(iter(found))}.")
    if wanted and wanted not in found:
        raise unknown(f"{role} in {file}", wanted, found)
    return found[wanted or next(iter(found))]


def _module_of(path: Path) -> ModuleType:
    """The file is run again only if it has changed. It can import the files beside it."""
    # A saved model knows its class by this name, so it must not depend on the folder, or hide another module.
    name = "fairbench_file_" + re.sub(r"\W", "_", path.stem)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    text = as_input(path).read_bytes()
    if _files_run.get(name) != (path, text):
        _files_run.pop(name, None)
        sys.modules[name] = module = module_from_spec(spec_from_file_location(name, path))  # type: ignore[arg-type]
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))  # cached bytecode could miss an edit
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot run {path}: {first_line(error)}{place(name, error)}.") from error
        _files_run[name] = path, text
    return sys.modules[name]


def file_of(kind: type) -> str | None:
    """FILE.py:Class, for a class that `from_file` gave."""
    return f"{_files_run[kind.__module__][0]}:{kind.__name__}" if kind.__module__ in _files_run else None


def class_digest(kind: type) -> str:
    """A hash of a class that may have no file, as in a notebook: of its code, and of all that this refers to."""
    import joblib

    met: set[int] = set()
    imported: set[str] = set()

    def parts(value: Any, names: dict[str, Any]) -> Any:
        value = getattr(value, "fget", getattr(value, "__func__", value))  # a property, or a static or class method
        if isinstance(value, CodeType):
            used = [names[name] for name in value.co_names if name in names]
            return [value.co_code.hex(), value.co_names, parts([*value.co_consts, *used], names)]
        if isinstance(value, list | tuple):
            return [parts(each, names) for each in value]
        if isinstance(value, ModuleType | type) or inspect.isfunction(value):
            home = getattr(value, "__module__", None) or value.__name__
            imported.add(home.partition(".")[0])
            if home != kind.__module__ or id(value) in met or isinstance(value, ModuleType):
                return [home, value.__name__]
            met.add(id(value))
            if isinstance(value, type):
                return parts([*value.__bases__, *(each for each in vars(value).items() if each[0] != "__doc__")], {})
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            return parts([value.__code__, value.__defaults__, value.__kwdefaults__, closure], value.__globals__)
        with suppress(Exception):  # not everything can be pickled
            return joblib.hash(value)
        return type(value).__name__

    own = parts(kind, {})
    return keys.digest([own, digest(kind.__module__, imported)], 8)


def digest(entry: EntryPoint | str, imported: Iterable[str] = ()) -> str:
    """A hash of the own files of a plugin or a module, and of the versions of the libraries that they import."""
    files, libraries = _code(entry, imported)
    return keys.digest([keys.file_digests(files), {name: keys.installed_version(name) for name in libraries}], 8)


def place(entry: EntryPoint | str, error: BaseException) -> str:
    """The last line of the plugin's that `error` passed through, as " (FILE, line N)"; nothing if it met none."""
    files, _ = _code(entry)
    own = {path.resolve() for path in files.values()}
    frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename).resolve() in own]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def _code(entry: EntryPoint | str, imported: Iterable[str] = ()) -> tuple[dict[str, Path], set[str]]:
    """A plugin's files, by a name that is the same on every machine, and the installed libraries that they import.

    The files are the entry's package and distribution, and whatever they import that is not such a library. Imports
    are read from the source, because one inside `fit` has not run yet, and because an editable install lists no files.
    A built-in method has none.
    """
    own = {(entry if isinstance(entry, str) else entry.module).partition(".")[0]}
    if isinstance(entry, EntryPoint) and entry.dist:
        own.update(path.parts[0].removesuffix(".py") for path in entry.dist.files or () if path.suffix == ".py")
        own.update((entry.dist.read_text("top_level.txt") or "").split())
    files: dict[str, Path] = {}
    libraries: set[str] = set()
    waiting, met = {*own, *imported}, {"fairbench", *keys.NUMERIC_LIBRARIES, *sys.stdlib_module_names}
    while waiting := waiting - met:
        name = waiting.pop()
        met.add(name)
        for root in _roots(name):
            if name not in own and _LIBRARY_FOLDERS & set(root.parts):
                libraries.update(_distributions().get(name, ()))
                continue
            for path in root.rglob("*") if root.is_dir() else [root]:
                # A results folder may lie inside the package, and must not make its own runs stale.
                if path.suffix not in _SUFFIXES or not path.is_file() or path.match("seed-*.json"):
                    continue
                files[path.relative_to(root.parent).as_posix()] = path
                if path.suffix == ".py":
                    waiting.update(_imported_names(path.read_bytes()))
    return files, libraries


def _roots(name: str) -> list[Path]:
    """The folders of a top-level package, or the file of a module. Nothing is imported."""
    with suppress(ImportError, ValueError):
        if name.isidentifier() and (spec := find_spec(name)):
            own_file = [str(spec.origin)] if spec.has_location else []
            return list(map(Path, spec.submodule_search_locations or own_file))
    return []


@cache
def _imported_names(source: bytes) -> set[str]:
    """Remembered by the text itself, since parsing a package takes seconds and an edit must still be seen."""
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):  # such a file imports nothing
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names.update(each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module.partition(".")[0])
    return names
