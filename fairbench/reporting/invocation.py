"""How the user asked for an audit, so that what a report says to run next can be pasted whole."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from fairbench.options import DecisionOptions, TableArguments, flag_of, several
from fairbench.reporting.wording import filled
from fairbench.results.records import Fields
from fairbench.text import printable

_FILES = ("model", "dataset", "test_data")
_WIDTH = 76  # which leaves a terminal room for an indent and a backslash


@dataclass(frozen=True)
class Invocation:
    """The `keywords` that say what was audited, from a `shell` or from Python. An object in memory stands as None.

    It is never stored. Only the user's own screen shows the `folders` of their files, as a report is passed around.
    """

    keywords: Fields
    shell: bool
    folders: bool = False

    @classmethod
    def of(cls, given: Fields, shell: bool = False) -> Self:
        """From all that a command was `given`."""
        names = (*_FILES, *TableArguments.flags(), *DecisionOptions.flags(), "trust")
        return cls({name: _plain(name, given[name]) for name in names if given.get(name) is not None}, shell)

    def step(self, purpose: str, command: str, **more: str) -> tuple[str, str]:
        """What it is for, and the lines that run `command` on the same model and table with `more` keywords."""
        keywords = self.keywords | more
        if not self.folders:
            names = {name: Path(keywords[name]).name for name in _FILES if keywords.get(name)}
            purpose += "" if names.items() <= keywords.items() else ", run this beside your files"
            keywords |= names
        if self.shell:
            pieces = [f"fairbench {command}", *_flags(keywords)]
        else:
            pieces = [f"{name}={name if value is None else repr(value)}," for name, value in keywords.items()]
            pieces[0] = f"fairbench.{command}({pieces[0]}"
            pieces[-1] = pieces[-1].removesuffix(",") + ")"
        lines = filled(map(printable, pieces), _WIDTH, "    ")
        return f"{purpose}:", (" \\\n" if self.shell else "\n").join(lines)


def _plain(name: str, value: Any) -> Any:
    """What `repr` writes as a literal. It holds on to no model or table."""
    if name not in _FILES:
        return to_jsonable_python(value, fallback=lambda array: array.tolist())
    return str(value).removeprefix(f"{Path.cwd()}{os.sep}") if isinstance(value, str | os.PathLike) else None


def _flags(keywords: Fields) -> Iterator[str]:
    for name, value in keywords.items():
        for each in several(value):
            words = [each] if name == "model" else [flag_of(name)] if each is True else [flag_of(name), str(each)]
            yield shlex.join(words)
