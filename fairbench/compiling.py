"""Compiling with Numba, and the rule for when that pays. Asking the rule does not load Numba.

The cache watches only the file that defines a function. So a compiled function must call no compiled function, and
read no constant, from another file: after an edit there, the old code would go on running. Code that spans several
files keeps them in one folder, and has the cache watch that.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
PLAIN_SECONDS = 3.0  # about what compiling takes

_spent: dict[str, float] = defaultdict(float)


def kernel_is_on() -> bool:
    return os.environ.get("FAIRBENCH_KERNEL") != "off"


def worth_compiling(purpose: str, seconds: float) -> bool:
    """Whether to do some work in compiled code, given an estimate from its size of the `seconds` that NumPy would take.

    Small work is done in NumPy until, in this process, it adds up to more than PLAIN_SECONDS for this `purpose`.
    Neither the cache nor the clock has a say. Earlier work does, so the two ways must give the very same answer.
    """
    # More of the same size nearly always follows, so a large piece does not wait for the total.
    _spent[purpose] += seconds if seconds < PLAIN_SECONDS / 4 else math.inf
    return _spent[purpose] > PLAIN_SECONDS


def compiler(purpose: str, watching: Path | None = None, **options: Any) -> Callable[[Function], Function]:
    """A decorator like `numba.njit(**options)`. When it has to compile, the user is told that it is for `purpose`.

    With `watching`, a change to any module in that folder compiles the function again.

    Example:
        compiled = compiler("auditing trees")

        @compiled
        def walk(nodes, row): ...
    """
    import numba

    from fairbench.code_cache import CodeCache

    stamp = sha256(b"".join(map(Path.read_bytes, sorted(watching.glob("*.py"))))).digest() if watching else None

    def compiled(function: Function) -> Function:
        dispatcher: Any = numba.njit(error_model="numpy", nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # there is no folder to cache in
            dispatcher._cache = CodeCache(function, purpose, stamp)
        return dispatcher

    return compiled
