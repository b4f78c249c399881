"""A disk cache of compiled code whose faults cost time and nothing else."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from fairbench.progress import log


class CodeCache(FunctionCache):
    """Numba's own cache stops the program when a file is damaged or the disk is full."""

    def __init__(self, function: Callable[..., Any], purpose: str, stamp: bytes | None) -> None:
        super().__init__(function)
        self.purpose = purpose
        if stamp:
            self._cache_file._source_stamp = stamp

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first load all that its compiler needs, which takes a fifth of a second.
            rtsys.initialize(context)
            if (found := self._load_overload(signature, context)) is not None:
                return found
        except Exception:
            self._forget()
        _announce(self.purpose)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception:
            # The index is written first, and must not be left pointing at an older version's code.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@cache
def _announce(purpose: str) -> None:
    log.warning(f"Compiling the code for {purpose}. It can take half a minute, and is kept for later commands.")
