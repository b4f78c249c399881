"""From `Flag`s to Typer: the decorator that declares a command, and the app that runs one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from fairbench.errors import InputError
from fairbench.files import planning_to_write
from fairbench.options import Flag, Options, flag_of
from fairbench.progress import log
from fairbench.version import VERSION

OUTPUT_FLAGS = ("to", "report", "groups", "junit", "summary", "save_entries")  # each names a file to write
COMMANDS: dict[str, Callable[..., None]] = {}  # which `command` fills


def _with_bare_switches(self: Any, ctx: Any) -> list[Any]:
    """`get_params` for a command and for the app alike, under Typer's names. Its own --help is among them."""
    parameters = TyperCommand.get_params(self, ctx)
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""  # a switch takes no value, so --help shows no type
    return parameters


class Command(TyperCommand):
    """What every command adds to Typer's own parsing."""

    get_params = _with_bare_switches

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        # Scripts override a flag by giving it again, so that stays legal, but it is never silent.
        values, _, given = self.make_parser(context).parse_args(list(arguments))
        for flag in dict.fromkeys(given):
            if given.count(flag) > 1 and not flag.multiple:
                log.warning(
                    f"{flag.opts[0]} takes one value and was given several. Using the last: {values[flag.name]}."
                )
        return super().parse_args(context, arguments)


class Commands(TyperGroup):
    get_params = _with_bare_switches


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fairbench {VERSION}")
        raise typer.Exit


def overview(
    version: bool = typer.Option(False, "--version", help="Show the version.", callback=_show_version, is_eager=True),
) -> None:
    r"""Audit a model's fairness on tabular data, or benchmark ways to train one.

    To audit your own model, start with:

    ```
    fairbench evaluate model.json --dataset applicants.csv \
        --label repaid --sensitive sex,race
    ```

    To benchmark a training method, yours or a built-in one, start with:

    ```
    fairbench compare planted --method sf --model gbdt --dataset compas
    ```

    `fairbench COMMAND --help` gives an example, then the everyday flags.

    Exit codes: 0 done, 1 a check did not pass, 2 bad input, 3 a run failed.
    """


def make_app(named: str = "") -> typer.Typer:
    """The app, with only the `named` command if there is one. Typer would build every command's flags first."""
    app = typer.Typer(
        cls=Commands,
        callback=overview,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )
    for name in [named] if named in COMMANDS else COMMANDS:
        app.command(name, cls=Command)(COMMANDS[name])
    return app


def command(*groups: type[Options], everyday: str = "", **flags: Flag) -> Callable[[Callable[..., None]], None]:
    """Make a function a command, with `flags` and then those of `groups`.

    Each flag's key is its keyword in Python. The function gets only those that have a value, so it can hand them on
    as they are, and the defaults are those of the API. The assignments of --set come as a dictionary.

    `everyday` has the keywords, with spaces between, of the flags that --help lists first and in that order.
    """
    for group in groups:
        flags |= group.flags()
    # Typer shows the flags that have no panel before all others.
    first = {keyword: replace(flags.pop(keyword), panel=None) for keyword in everyday.split()}
    flags = first | flags

    def register(function: Callable[..., None]) -> None:
        def run(**given: Any) -> None:
            with planning_to_write(*map(given.get, OUTPUT_FLAGS)):
                if given.get("options"):
                    given["options"] = _parsed_options(given["options"])
                function(**{keyword: value for keyword, value in given.items() if value is not None})

        run.__signature__ = Signature([_parameter(*each) for each in flags.items()])  # type: ignore[attr-defined]
        run.__doc__ = function.__doc__
        COMMANDS[function.__name__] = run

    return register


def _parameter(keyword: str, flag: Flag) -> Parameter:
    """The flag as Typer reads it from a function's signature."""
    kind: Any = bool if flag.metavar is None else list[str] if flag.repeated else flag.kind
    # Typer gives an unnamed switch its --no- form.
    names = [] if flag.negatable or flag.positional else [flag.name or flag_of(keyword)]
    declare: Any = typer.Argument if flag.positional else typer.Option
    declared = declare(
        ... if flag.required else None,
        *names,
        help=flag.help,
        metavar=flag.metavar,
        min=flag.least,
        rich_help_panel=flag.panel,
        show_default=False,
    )
    return Parameter(keyword, Parameter.KEYWORD_ONLY, default=declared, annotation=kind)


def _parsed_options(assignments: Sequence[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = map(str.strip, assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}. `fairbench methods` lists the keys.")
        if options.get(key, value) != value:
            log.warning(f"--set gives {key} more than once. Only the last value counts.")
        options[key] = value
    return options
