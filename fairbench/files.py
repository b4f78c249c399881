"""Writing files so that a reader, or a crash, never meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fairbench.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` only if the block ends well."""
    scratch = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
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
