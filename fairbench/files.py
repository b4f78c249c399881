"""Writing files so that a reader, or a crash, never meets half of one, and so that no input is written over."""

import functools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from fairbench.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_outputs: ContextVar[tuple[Path, ...]] = ContextVar("outputs", default=())
_inputs: ContextVar[set[str]] = ContextVar("inputs")  # unset outside a command


@contextmanager
def planning_to_write(*paths: Path | None) -> Iterator[set[str]]:
    """Check `paths` at once. Inside the block none of them can be read, and no file that was read can be written.

    It yields the files that are read, as they come: a recipe or a model can name some that no flag does.
    """
    outputs = list(filter(None, paths))
    for index, path in enumerate(outputs):
        check_writable(path)
        if _is_among(path, outputs[:index]):
            raise InputError(f"Two outputs both name {path}. Give each a file of its own.")
    inputs = _inputs.get(set())
    outputs_token, inputs_token = _outputs.set((*_outputs.get(), *outputs)), _inputs.set(inputs)
    try:
        yield inputs
    finally:
        _outputs.reset(outputs_token)
        _inputs.reset(inputs_token)


def as_input(path: Path) -> Path:
    """`path`, unless the command is about to write over it. From now on it cannot."""
    check_no_output(path)
    _inputs.get(set()).add(_key(path))
    return path


def check_no_output(path: Path) -> None:
    if _is_among(path, _outputs.get()):
        raise _also_read(path)


class MadeFromFiles:
    """A result that is saved after the call that made it, and so must remember what that call read."""

    _files_read: Iterable[str] = ()


def sparing_inputs(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that returns a `MadeFromFiles`, and for each method that saves one."""

    @functools.wraps(function)
    def wrapper(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with planning_to_write() as inputs:
            for each in (*arguments, *keywords.values()):
                inputs.update(each._files_read if isinstance(each, MadeFromFiles) else ())
            result = function(*arguments, **keywords)
        for each in (result, *result) if isinstance(result, tuple) else (result,):
            if isinstance(each, MadeFromFiles):
                vars(each)["_files_read"] = inputs  # some are frozen
        return result

    return wrapper


def check_writable(path: Path, remedy: str = "Choose a place you can write to.") -> None:
    """Fail before the work rather than after it. Nothing is left behind."""
    real = _real(path)
    try:
        if real.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
        if real.exists() and not os.access(real, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. {remedy}")
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=next(filter(Path.exists, real.parents))).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from error


def _real(path: Path) -> Path:
    """Where `path` leads, through links and through folders that writing would make, as in new/../model.json."""
    return Path(os.path.realpath(path))


def _key(path: Path) -> str:
    """For looking a file up among thousands, such as a baseline's records. Some file systems ignore case."""
    return str(_real(path)).casefold()


def _is_stream(path: Path) -> bool:
    return os.path.exists(path) and not path.is_file() and not path.is_dir()


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    real = _real(path)
    # Two names can also be one file by a hard link, or where case is ignored.
    return not _is_stream(path) and any(
        other == real or (os.path.exists(other) and os.path.exists(real) and other.samefile(real))
        for other in map(_real, others)
    )


def _also_read(path: Path) -> InputError:
    return InputError(f"{path} is a file that this command reads, so it cannot be written. Choose another name.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` only if the block ends well."""
    if os.path.isfile(_real(path)) and _key(path) in _inputs.get(()):
        raise _also_read(path)
    scratch = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        if _is_stream(path):
            # A pipe or a device such as /dev/stdout must be written to, not renamed over.
            with path.open("wb") as stream:
                yield stream
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose a place you can write to.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_file(path: Path, content: bytes | str) -> None:
    """Write `content` whole or not at all."""
    with replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
