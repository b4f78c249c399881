"""Flags that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from fairbench.errors import InputError
from fairbench.files import planning_to_write
from fairbench.options import Flag, Options
from fairbench.progress import log

OUTPUT_FLAGS = ("to", "report", "groups", "junit", "summary", "save_entries")  # each names a file to write


def _annotation(name: str | None, flag: Flag, panel: str) -> Any:
    """The flag as Typer reads it from a parameter. Typer gives an unnamed switch its --no- form."""
    kind: Any = bool if flag.metavar is None else list[str] if flag.repeated else flag.kind
    names = [f"--{name.replace('_', '-')}"] if name and not flag.negatable else []
    option = typer.Option(*names, help=flag.help, metavar=flag.metavar, rich_help_panel=panel, show_default=False)
    return Annotated[kind | None, option]


def _flag(kind: Any, panel: str, text: str, metavar: str | None = None, name: str | None = None) -> Any:
    return _annotation(name, Flag(text, metavar, kind), panel)


DatasetFlag = Annotated[
    str, typer.Option(help="A catalogue name, a TOML description, or a table.", metavar="NAME|FILE")
]
MethodFlag = Annotated[str, typer.Option(help="bl, sf, sf_3, … (see `fairbench methods`).", metavar="NAME")]
SeedFlag = _flag(int, "Training", "Exactly this seed.", "N")
RunsFlag = _flag(int, "Training", "Seeds 0 to N-1.", "N")
SetFlag = _flag(list[str], "Training", "A method's option; repeatable.", "[METHOD.]KEY=VALUE", "set")
DeviceFlag = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.", metavar="NAME")]
ModelArgument = Annotated[
    Path | None,
    typer.Argument(help="A saved model, or an outside model's file.", metavar="[MODEL]", show_default=False),
]
PredictionsFlag = Annotated[
    str | None, typer.Option(help="Audit the decisions in this column, with no model.", metavar="COLUMN")
]
ScoresFlag = Annotated[
    str | None, typer.Option(help="Cut this column at --threshold T or --threshold median.", metavar="COLUMN")
]
LowerIsBetterFlag = Annotated[bool, typer.Option("--lower-is-better", help="Select the low --scores.")]
TrustFlag = Annotated[bool, typer.Option("--trust", help="Open a pickle or joblib file, which can run any code.")]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON list of records, and nothing else.", rich_help_panel="Output")
]
FormatFlag = _flag(str, "Output", "terminal, markdown, latex, csv, json, html; or png, svg, pdf for figures.", "NAME")
ToFlag = _flag(Path, "Output", "Write the report here. Its ending sets the format.", "FILE")
JunitFlag = _flag(Path, "Gates", "Write the verdicts as JUnit XML.", "FILE")
SummaryFlag = _flag(Path, "Gates", "Append a Markdown job summary.", "FILE")


def with_flags(*groups: type[Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `groups` to a command's signature. The command receives those that were given through `**flags`."""
    shared = {name: _annotation(name, *flag) for group in groups for name, flag in group.flags().items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if name not in shared or value is not None})

        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return wrapper

    return decorate


def parse_options(assignments: list[str] | None) -> dict[str, str]:
    options: dict[str, str] = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}. `fairbench methods` lists the keys.")
        if options.get(key := key.strip(), value.strip()) != value.strip():
            log.warning(f"--set gives {key} more than once. Only the last value counts.")
        options[key] = value.strip()
    return options


class _Parsing:
    """What every command adds to Typer's own parsing."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""  # a switch takes no value, so --help shows no type
        return parameters


class Commands(_Parsing, TyperGroup):
    pass


class Command(_Parsing, TyperCommand):
    def invoke(self, context: Any) -> Any:
        with planning_to_write(*(Path(name) for flag in OUTPUT_FLAGS if (name := context.params.get(flag)))):
            return super().invoke(context)

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        # Scripts override a flag by giving it again, so that stays legal, but it is never silent.
        values, _, given = self.make_parser(context).parse_args(list(arguments))
        for flag in dict.fromkeys(given):
            if given.count(flag) > 1 and not getattr(flag, "multiple", False):
                log.warning(
                    f"{flag.opts[0]} takes one value and was given several. Using the last: {values[flag.name]}."
                )
        return super().parse_args(context, arguments)
