"""The entry point: the one place where errors become messages and exit codes. It imports no library until it runs."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from fairbench.cli.ending import BAD_INPUT, PIPE_CLOSED, RUN_FAILED, withdraw_passes
from fairbench.errors import InputError, first_line
from fairbench.lazy import naming_missing_torch
from fairbench.progress import log, show_bars
from fairbench.text import printable


class _ToStderr(logging.Handler):
    """Prints each message once. It looks sys.stderr up each time, so that a progress bar can make room."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "Note: ", logging.ERROR: "Error: "}.get(record.levelno, "")
        if (line := prefix + printable(record.getMessage())) not in self.seen:
            self.seen.add(line)
            with suppress(BrokenPipeError):  # nobody is listening, but the files must still be written
                print(line, file=sys.stderr)
        if record.exc_info:
            print(logging.Formatter().formatException(record.exc_info), file=sys.stderr)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code. FAIRBENCH_DEBUG=1 shows tracebacks, and libraries' warnings."""
    debug, handler, level = bool(os.environ.get("FAIRBENCH_DEBUG")), _ToStderr(), log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    try:
        withdraw_passes(arguments)
        with warnings.catch_warnings(action="default" if debug else "ignore"), naming_missing_torch():
            from fairbench.cli.commands import make_app

            make_app(*arguments[:1])(list(arguments), prog_name="fairbench")
    except SystemExit as ending:
        # Typer ends with 1 on a closed pipe, as after `| head`, which would read as a failed gate.
        return PIPE_CLOSED if isinstance(ending.__context__, BrokenPipeError) else int(ending.code or 0)
    except InputError as error:
        log.error(error, exc_info=debug)
        return BAD_INPUT
    except MemoryError:
        log.error("There is not enough memory. Use fewer rows, columns or --jobs.")
        return RUN_FAILED
    except OSError as error:
        log.error(f"{error.filename or 'A file'}: {error.strerror or error}.", exc_info=debug)
        return BAD_INPUT
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        log.error(f"fairbench met a fault of its own ({cause}). FAIRBENCH_DEBUG=1 shows where.", exc_info=debug)
        return RUN_FAILED
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected output is a file for other programs, whatever the locale.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    show_bars()
    logging.root.addHandler(logging.NullHandler())  # which keeps libraries' messages off stderr
    os.environ.setdefault("PYTHONWARNINGS", "ignore")  # for worker processes
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # see one_thread; idle threads would spin while it starts
    # Libraries make many objects that last to the end. Searching them for cycles took a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.exit(run(sys.argv[1:]))
