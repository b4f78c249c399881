"""The commands, gathered into one Typer app."""

import copy
from collections.abc import Sequence
from typing import Annotated

import typer

from fairbench.cli import explaining, listing, running, scoring
from fairbench.cli.flags import Command, Commands
from fairbench.version import VERSION

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for command in (
    *(running.compare, running.train, running.mitigate),
    *(scoring.evaluate, explaining.explain, scoring.report, scoring.predict, scoring.export),
    *(listing.inspect, listing.download, listing.augment, listing.methods),
):
    app.command(cls=Command)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fairbench {VERSION}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """A benchmark of individual fairness on tabular data. Start with `fairbench compare`.

    Exit codes: 0 done, 1 a gate failed, 2 bad usage or input, 3 a run failed.
    """


def narrowed_to(names: Sequence[str]) -> typer.Typer:
    """The app with only the named command, if there is one. Typer would build every command's flags first."""
    narrowed, commands = copy.copy(app), app.registered_commands
    named = [each for each in commands if each.callback and each.callback.__name__ in names]
    narrowed.registered_commands = named or commands
    return narrowed
