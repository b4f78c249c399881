"""What a command leaves behind, however it ends: an exit code, and no earlier command's pass."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

GATE_FAILED, BAD_INPUT, RUN_FAILED = 1, 2, 3
PIPE_CLOSED = 141  # what a shell reports for SIGPIPE

_JUNIT_START = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="fairbench"'
_UNFINISHED = f"""{_JUNIT_START} tests="1" failures="1" errors="0" skipped="0">
  <testsuite name="checks" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="fairbench" name="the command finished">
      <failure message="The command gave no verdict. Its own output says why." />
    </testcase>
  </testsuite>
</testsuites>
"""


def withdraw_passes(arguments: Sequence[str]) -> None:
    """Turn the JUnit file that an earlier command wrote into a failure, until this one has verdicts of its own.

    It comes before parsing and before slow imports, as a command can be stopped during either.
    """
    words = [word for each in arguments for word in (each.split("=", 1) if each.startswith("-") else [each])]
    for flag, name in pairwise(words):
        # The flag may itself be mistyped. Any file but our own JUnit could be an input, so it is left alone.
        if flag.lower().startswith(("--j", "-j")) and os.path.isfile(name):
            with Path(name).open(encoding="utf-8", errors="replace") as stream:
                is_ours = stream.read(len(_JUNIT_START)) == _JUNIT_START
            if is_ours:
                Path(name).write_text(_UNFINISHED)  # in place, which empties it even on a full disk
