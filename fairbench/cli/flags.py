"""Flags that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fairbench.errors import InputError

Flags = dict[str, Any]


def _flag(kind: Any, panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return Annotated[
        kind | None, typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)
    ]


def _columns(text: str) -> Any:
    return _flag(list[str], "The table", text, "A,B")


READING: Flags = {
    "separator": _flag(str, "Reading the file", "The character between cells, if it cannot be detected.", "CHAR"),
    "text_encoding": _flag(str, "Reading the file", "Such as utf-8 or cp1252.", "NAME"),
    "decimal": _flag(str, "Reading the file", "The decimal mark: . or ,", "MARK"),
    "header_row": _flag(int, "Reading the file", "The row of column names, from 1; 0 if there is none.", "N"),
    "sheet": _flag(str, "Reading the file", "A workbook's sheet, by name or number.", "NAME"),
    "date_order": _flag(str, "Reading the file", "dmy, mdy or ymd.", "ORDER"),
    "missing": _flag(list[str], "Reading the file", "A spelling of a missing value; repeatable.", "TEXT"),
}
TABLE: Flags = {
    "label": _flag(str, "The table", "The column to predict.", "COLUMN"),
    "favorable": _flag(str, "The table", "The label's good outcome.", "VALUE"),
    "sensitive": _columns("The sensitive columns. Default: all that the description names."),
    "drop": _columns("Columns to leave out."),
    "keep": _columns("Columns to use even though they look like identifiers or are dropped."),
    "categorical": _columns("Numeric columns that are codes for categories."),
    "continuous": _columns("Sensitive numbers that range over an interval, not a list of values."),
    "split_by": _flag(str, "The table", "Keep rows that share this column's value in one split.", "COLUMN"),
    "train_on_all": _flag(bool, "The table", "Train on the validation rows too.", None, "--train-on-all"),
    "proof_budget": _flag(int, "The table", "Boxes that a proof may open for a row. Default: 30000", "N"),
    "test_data": _flag(Path, "The table", "A fixed test set. Default: each seed draws its own 20%.", "FILE"),
} | READING
TRAINING: Flags = {
    "epochs": _flag(int, "Training", "Passes over the rows. Default: by the table's size.", "N"),
    "batch_size": _flag(int, "Training", "Rows a step. Default: by the table's size.", "N"),
    "hidden": _flag(str, "Training", "Hidden layers' widths; d is the number of inputs.", "32,16"),
    "encoding": _flag(str, "Training", "onehot (default), or ordinal as in the paper.", "NAME"),
    "learning_rate": _flag(float, "Training", "The optimiser's first step size.", "RATE"),
    "weight_decay": _flag(float, "Training", "Decoupled weight decay. Default: by the table's size.", "RATE"),
    "schedule": _flag(str, "Training", "The learning rate over time: cosine (default) or constant.", "NAME"),
}
EXECUTION: Flags = {
    "results": _flag(Path, "Where it runs", "The result store. Default: ./results", "DIR"),
    "device": _flag(str, "Where it runs", "auto (default), cpu, cuda or cuda:N.", "NAME"),
    "jobs": _flag(int, "Where it runs", "Processes to use; -1 for every core. Default: 1", "N"),
    "scheduler": _flag(str, "Where it runs", "Run on the Dask cluster at this address.", "ADDRESS"),
    "refresh": _flag(bool, "Where it runs", "Retrain stored runs that other code made.", None, "--refresh"),
}

DatasetFlag = Annotated[
    str, typer.Option(help="A catalogue name, a TOML description, or a table.", metavar="NAME|FILE")
]
MethodFlag = Annotated[str, typer.Option(help="bl, sf, sf_3, … (see `fairbench methods`).", metavar="NAME")]
SeedFlag = _flag(int, "Training", "Exactly this seed.", "N")
RunsFlag = _flag(int, "Training", "Seeds 0 to N-1.", "N")
SetFlag = _flag(list[str], "Training", "A method's option; repeatable.", "[METHOD.]KEY=VALUE", "--set")
DeviceFlag = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.", metavar="NAME")]
TrustFlag = Annotated[bool, typer.Option("--trust", help="Open a pickle or joblib file, which can run any code.")]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON list of records, and nothing else.", rich_help_panel="Output")
]
FormatFlag = _flag(str, "Output", "terminal, markdown, latex, csv, json, html; or png, svg, pdf for figures.", "NAME")
ToFlag = _flag(Path, "Output", "Write the report here. Its ending sets the format.", "FILE")
PrimaryFlag = _flag(str, "Output", "The one metric that is tested against BL. Default: tfr", "METRIC")
CornersFlag = _flag(bool, "Output", "Show the paper's two-corner check, not the exhaustive one.")
PooledFlag = _flag(bool, "Output", "Average over settings and datasets, as the paper's Table 3.")
JunitFlag = _flag(Path, "Gates", "Write the verdicts as JUnit XML.", "FILE")
SummaryFlag = _flag(Path, "Gates", "Append a Markdown job summary.", "FILE")


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `groups` to a command's signature. The command receives those that were given through `**flags`."""
    shared = {name: kind for group in groups for name, kind in group.items()}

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
    options = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}. `fairbench methods` lists the keys.")
        options[key.strip()] = value.strip()
    return options
