"""Progress bars and notices. Both go to stderr, and bars only when the command line asks for them."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from fairbench.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("fairbench")
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


def show_bars() -> None:
    """Let `bar` draw from now on, if stderr is a terminal."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
        _display.set(Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False))


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the notices of work that the user has been told of once already."""
    disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = disabled


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by some amount. Bars nest."""
    display = _display.get()
    if display is None:
        yield lambda amount: None
        return
    task = display.add_task(printable(description), total=total)
    display.start()
    try:
        yield lambda amount: display.advance(task, amount)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()
