"""Every option that several commands share, declared once.

A field made by `_flag` is a flag (`--split-by`), a Python keyword (`split_by=`) and, where its group is part of a
description or a recipe, a TOML key. Adding one here adds all three.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, NonNegativeInt, PlainSerializer, PositiveInt

from fairbench.documents import Section, validate
from fairbench.errors import unknown
from fairbench.spaces import as_choices, read_choices
from fairbench.spelling import as_text

WIDEST_LAYER = 4_096


@dataclass(frozen=True)
class Flag:
    """How an option appears on the command line. With no `metavar` it is a switch.

    `kind` is what one use of the flag holds. A `repeated` flag gives a list. One that `adds` extends the list of a
    description or a recipe, where any other replaces it.
    """

    help: str
    metavar: str | None = None
    kind: type = str
    repeated: bool = False
    adds: bool = False
    negatable: bool = False  # a switch with a --no- form, to undo a recipe
    panel: str | None = None  # its heading in --help, which a group gives to all its options
    # The rest are for a command's own flags, which belong to no group.
    name: str | None = None  # where it is not the keyword's, as with --set for `options`
    required: bool = False
    least: int | None = None
    positional: bool = False


class Options(Section):
    """A group of options. A field that is itself a group is a table in TOML, and plain flags elsewhere."""

    panel: ClassVar[str]  # the heading in --help

    @classmethod
    @cache
    def flags(cls) -> dict[str, Flag]:
        """Each option's flag, by its keyword."""
        found: dict[str, Flag] = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Options):
                found |= field.default.flags()
            for flag in field.metadata:
                if isinstance(flag, Flag):
                    found[name] = replace(flag, panel=cls.panel)
        return found

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `keywords` that are this group's, and are not None."""
        return {name: keywords[name] for name in cls.flags() if keywords.get(name) is not None}

    def given(self) -> dict[str, Any]:
        """The options that were set, by keyword."""
        found: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Options):
                found |= value.given()
            elif name in self.model_fields_set and value is not None:
                found[name] = value
        return found

    def updated(self, given: Mapping[str, Any]) -> Self:
        """A copy with flags or keywords laid over it. An error names the flag."""
        fields, flags, rest = {name: getattr(self, name) for name in self.model_fields_set}, self.flags(), dict(given)
        for name, value in self:
            if isinstance(value, Options):
                fields[name] = value.updated({key: rest.pop(key) for key in value.flags() if key in rest})
        for name, value in rest.items():
            adds = name in flags and flags[name].adds
            fields[name] = (*getattr(self, name), *several(value)) if adds else value
        return validate(type(self), fields, None)


def sort_keywords(keywords: Mapping[str, Any], *groups: type[Options]) -> list[dict[str, Any]]:
    """The keywords that are not None, in one dictionary for each of `groups`. Any other keyword is an error."""
    known = [name for group in groups for name in group.flags()]
    for name in keywords:
        if name not in known:
            raise unknown("argument", name, known)
    return [group.among(keywords) for group in groups]


def flag_of(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def split_names(names: str | Iterable[str] | None) -> list[str]:
    """A list of names, from a list, from text with commas, or from both."""
    return [part.strip() for name in several(names or ()) for part in name.split(",") if part.strip()]


def several(value: Any) -> tuple[Any, ...]:
    """One value stands for a list of one, so `sensitive = "sex"` means what it seems to."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else (value,)


def _text(value: Any) -> Any:
    """`favorable = 1` means the class "1"."""
    return value if isinstance(value, Iterable) else as_text(value)


def _comma_list(values: tuple[str, ...]) -> tuple[str, ...]:
    """A value may hold a comma, so only a list that is given in one piece is split."""
    return tuple(split_names(values)) if len(values) == 1 else values


def _assignments(value: Any, form: str = "a column, = and a value, such as race=White") -> Any:
    """A dictionary, from one or from texts such as "race=White"."""
    if isinstance(value, Mapping):
        return value
    found: dict[str, str] = {}
    for text in several(value):
        name, equals, assigned = (part.strip() for part in str(text).partition("="))
        if not (name and equals and assigned):
            raise ValueError(f"write {form}, not {text!r}")
        if found.setdefault(name, assigned) != assigned:
            raise ValueError(f"{name!r} is given both {found[name]!r} and {assigned!r}; give it once")
    return found


def _rows_or_share(value: Any) -> int | str:
    text = as_text(value).replace(" ", "")
    if text.isdecimal():
        return int(text)
    if re.fullmatch(r"(\d{1,2}(\.\d*)?|\.\d+)%", text):
        return text
    raise ValueError(f"give a number of rows or a share below 100%, such as 30 or 2%, not {value!r}")


def _widths(value: Any) -> Any:
    """Layer widths, from a list or from "13,2". "d" stands for the number of inputs, as in the paper's network."""
    texts = [part.strip() for each in several(value) for part in str(each).split(",")]
    if not texts or not all(text == "d" or (text.isdecimal() and 0 < int(text) <= WIDEST_LAYER) for text in texts):
        raise ValueError(f"give widths from 1 to {WIDEST_LAYER}, or d for the number of inputs, such as 13,2")
    return tuple(text if text == "d" else int(text) for text in texts)


Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[tuple[Text, ...], BeforeValidator(several)]
# One value is written as itself, which is how every release reads it.
Values = Annotated[Names, Field(min_length=1), PlainSerializer(lambda each: each[0] if len(each) == 1 else list(each))]
CommaList = Annotated[Names, AfterValidator(_comma_list)]
Assignments = Annotated[dict[Text, Text], BeforeValidator(_assignments)]
Widths = Annotated[tuple[int | Literal["d"], ...], BeforeValidator(_widths)]
Count = Annotated[int, Field(ge=1, strict=True)]
Encoding = Literal["onehot", "ordinal"]


def _flag(*usage: Any, default: object = None, **traits: Any) -> Any:
    """A field that carries its `Flag`, which takes the `usage` and the `traits`."""
    field: Any = Field(default)
    field.metadata.append(Flag(*usage, **traits))
    return field


_repeated = partial(_flag, repeated=True)
_whole_number = partial(_flag, metavar="N", kind=int)
# They add, so that --drop cannot bring back a column that a description drops for leaking the label.
_columns = partial(_repeated, metavar="A,B", default=(), adds=True)
_switch = partial(_flag, default=False)


class ReadOptions(Options):
    """Answers to what a file leaves ambiguous. None means detect it."""

    panel = "Reading the file"

    separator: str | None = _flag("The character between cells, if it cannot be detected.", "CHAR")
    text_encoding: str | None = _flag("Such as utf-8 or cp1252.", "NAME")
    decimal: Literal[".", ","] | None = _flag("The decimal mark: . or ,", "MARK")
    header_row: NonNegativeInt | None = _whole_number("The row of column names, from 1; 0 if there is none.")
    sheet: Text | None = _flag("A workbook's sheet, by name or number.", "NAME")
    date_order: Literal["dmy", "mdy", "ymd"] | None = _flag("dmy, mdy or ymd.", "ORDER")
    century: Annotated[int, Field(ge=1000, le=9900)] | None = _flag(
        "Two-digit years fall in the hundred years from this one.", "YEAR", int
    )
    missing: Names | None = _repeated("A spelling of a missing value; repeatable.", "TEXT")


class TableOptions(Options):
    """What a table's columns mean, and how its rows are split and audited."""

    panel = "The table"

    label: Text | None = _flag("The column to predict.", "COLUMN")
    favorable: Values | None = _repeated("A good outcome; repeatable.", "VALUE")
    sensitive: Names = _columns("The sensitive columns. Default: the description's.", adds=False)
    drop: Names = _columns("Columns to leave out.")
    keep: Names = _columns("Columns to use as they are, though they look wrong or are dropped.")
    categorical: Names = _columns("Numeric columns that are codes for categories.")
    continuous: Names = _columns("Sensitive numbers that range over an interval, not a list of values.")
    weights: Text | None = _flag("Row weights, for training and for every rate.", "COLUMN")
    counts: Text | None = _flag("How many observed people each row stands for.", "COLUMN")
    selected: Text | None = _flag("How many of a row's --counts were selected; in place of --predictions.", "COLUMN")
    one_hot: Annotated[dict[Text, Names], BeforeValidator(_assignments)] = _repeated(
        "One attribute that is spread over 0/1 columns, as in race=race_*; repeatable.", "NAME=A,B", default={}
    )
    reference: Assignments = _repeated(
        "The group that tables compare the others with; repeatable.", "ATTRIBUTE=GROUP", default={}
    )
    min_group: Annotated[int | str, BeforeValidator(_rows_or_share)] | None = _flag(
        "Leave out smaller groups. Default: one under 30 rows counts if its gap is significant.", "N|P%"
    )
    proxies: Names = _repeated(
        "Columns that move with an attribute; or auto for all that depend on it, known for those that the "
        "description knows of, or none.",
        "A,B|auto",
        default=(),
    )
    legitimate: Names = _columns("Columns that never move with an attribute, and the controls of an adjusted gap.")
    within: Names = _columns("Also compare people only with others who share these columns' values.", adds=False)
    over: Text | None = _flag("Also audit each month of these dates; or week, quarter or year.", "COLUMN[=quarter]")
    probabilities: Annotated[dict[Text, Names], BeforeValidator(_assignments)] = _repeated(
        "An attribute known only as each row's chances, one column a group; repeatable.", "NAME=A,B", default={}
    )
    score_label: Text | None = _flag(
        "Score against this column, such as unbiased outcomes. Training uses --label.", "COLUMN"
    )
    split_by: Text | None = _flag(
        "Rows that share this column's value are one person, in splits and intervals.", "COLUMN"
    )
    train_on_all: bool = _switch("Train on the validation rows too.")
    proof_budget: PositiveInt | None = _whole_number("Boxes that a proof may open for a row. Default: 30000")
    read: ReadOptions = ReadOptions()


class TableArguments(TableOptions):
    """The table's options as a command or a recipe gives them. A description names its test set as a file instead."""

    test_data: Any = _flag("A fixed test set. Default: each seed draws its own 20%.", "FILE", Path)


class PredictionOptions(Options):
    """The table's options that bear on `predict`. A model that fairbench trained needs none but the reading ones."""

    @classmethod
    @cache
    def flags(cls) -> dict[str, Flag]:
        helps = {
            "label": "A column of outcomes, which an outside model must not get.",
            "favorable": "A class that --threshold T decides; repeatable.",
            "sensitive": "For a model whose predict takes sensitive_features.",
            "drop": "Columns to keep from an outside model.",
            "keep": "Columns that hold the model's own category numbers.",
            "weights": "Row weights, for --threshold P%.",
            "counts": "How many people each row stands for, for --threshold P%.",
            "within": "Take --threshold P% among those who share these columns' values.",
        }
        reworded = {name: replace(TableOptions.flags()[name], help=text) for name, text in helps.items()}
        return reworded | ReadOptions.flags()


class DecisionOptions(Options):
    """How a model is fed, and how its outputs become decisions."""

    panel = "The model"

    threshold: Text | None = _flag(
        "Decide the favorable class, or VALUE, when its probability is at least T; or for the top P%.", "[VALUE=]T|P%"
    )
    classes: CommaList | None = _repeated("What the model's outputs 0, 1, … mean.", "A,B")
    codes: Annotated[dict[Text, CommaList], BeforeValidator(_assignments)] | None = _repeated(
        "The values of a column that the model numbers 0, 1, …; repeatable.", "COLUMN=A,B"
    )
    model_missing: Names | None = _repeated(
        "A value that is missing for the model alone, or none. Default: --missing", "VALUE"
    )


class CaseOptions(Options):
    """What `evaluate` and `explain` audit in place of a model, and how they open one."""

    panel = "What is audited"

    predictions: Text | None = _flag("Audit the decisions in this column, with no model.", "COLUMN")
    scores: Text | None = _flag("Cut this column at --threshold T, P% or median.", "COLUMN")
    amounts: Text | None = _flag("Audit the numbers in this column, such as pay or an interest rate.", "COLUMN")
    lower_is_better: bool | None = _flag("Low --scores or --amounts are good; or with --no-, high.", negatable=True)
    scheduler: str | None = _flag("Read the table's parts on the Dask cluster at this address.", "ADDRESS")
    trust: bool = _switch("Open a pickle or joblib file, which can run any code.")
    device: Any = _flag("auto (default), cpu, cuda or cuda:N.", "NAME", default="auto")


class Training(Options):
    """The settings that a user may give. None means the default for the model and the table's size."""

    panel = "Training"

    epochs: Count | None = _whole_number("Passes over the rows. Default: by the table's size.")
    batch_size: Count | None = _whole_number("Rows a step. Default: by the table's size.")
    hidden: Widths | None = _flag("Hidden layers' widths; d is the number of inputs.", "32,16")
    leaves: Annotated[int, Field(ge=2, le=4_096)] | None = _whole_number(
        "The most leaves in each of gbdt's trees. Default: 31"
    )
    encoding: Encoding = _flag("onehot (default), or ordinal as in the paper.", "NAME", default="onehot")
    learning_rate: Annotated[FiniteFloat, Field(gt=0)] | None = _flag("The optimiser's first step size.", "RATE", float)
    weight_decay: Annotated[FiniteFloat, Field(ge=0)] | None = _flag(
        "Decoupled weight decay. Default: by the table's size.", "RATE", float
    )
    schedule: Literal["cosine", "constant"] = _flag(
        "The learning rate over time: cosine (default) or constant.", "NAME", default="cosine"
    )


def _space(given: Any) -> Any:
    """Choices by key, from a dictionary or from texts such as "sf.lipschitz=0.1,1"."""
    found = {}
    for key, values in _assignments(given, "KEY=VALUES, such as epochs=10,20 or sf.lipschitz=log:0.1..10").items():
        try:
            found[key] = read_choices(values) if isinstance(values, str) else as_choices(values)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return found


class Tuning(Options):
    """What to try for each method, and how to choose. docs/benchmarking.md explains them."""

    panel = "Tuning"

    tune: Count | None = _whole_number("Give every method N candidates, its defaults among them.")
    search: Annotated[dict[str, Any], BeforeValidator(_space)] = _repeated(
        "Values to try: 1,2,4 or 0..1 or log:0.01..1; repeatable.", "[METHOD.]KEY=VALUES", default={}
    )
    select: str | None = _flag("How to choose, as in 'fta where acc >= bl.acc - 0.01'. Default: tfr", "TEXT")
    sweep: bool | None = _flag("Run each method at several values of its fairness weight.", negatable=True)


class ExecutionOptions(Options):
    """Where runs happen and where they are kept. None of it changes a result."""

    panel = "Where it runs"

    results: str | os.PathLike = _flag("The result store. Default: ./results", "DIR", default="results")
    device: str = _flag("auto (default), cpu, cuda or cuda:N.", "NAME", default="auto")
    jobs: int | None = _whole_number("Processes; -1 for every core. Default: as many as help.")
    scheduler: str | None = _flag("Run on the Dask cluster at this address.", "ADDRESS")
    refresh: bool = _switch("Retrain stored runs that other code made.")

    @property
    def store(self) -> Path:
        return Path(self.results).expanduser()


def _quoted_figure(value: Any) -> str:
    text = str(value).replace(" ", "").replace("+-", "±")
    if not re.fullmatch(r"-?\d+(\.\d+)?(±\d+(\.\d+)?)?", text):
        raise ValueError(f'give a number, or a mean and its spread such as "0.871±0.007", not {value!r}')
    return text


class Published(Section):
    """Someone else's figures for one table of a recipe, to print beside ours."""

    source: str  # whose they are
    label: str = "published"  # what their rows are marked with
    datasets: Annotated[Names, Field(min_length=1)]  # several for a pooled table
    model: str
    sensitive: Names = ()  # the setting, where the dataset has several
    figures: dict[str, dict[str, Annotated[str, BeforeValidator(_quoted_figure)]]]  # by method, then by metric


class Presentation(Options):
    """What a report shows."""

    panel = "Output"

    primary: str = _flag("The one metric that is tested and ranked. Default: tfr", "METRIC", default="tfr")
    against: str | None = _flag("The method that the others are tested against. Default: bl", "METHOD")
    metrics: Names = _columns("Show only these metrics, in this order.", adds=False)
    across: bool = _switch("Rank the methods in one table across the datasets.", negatable=True)
    at: str | None = _flag("Across a sweep, show accuracy at this level. Default: 'fta >= 0.95'", "GATE")
    corners: bool = _switch("Show the paper's two-corner check, not the exhaustive one.", negatable=True)
    pooled: bool = _switch("Average over settings and datasets, as the paper's Table 3.", negatable=True)
    pool_by: CommaList = _repeated(
        "The attribute whose group metrics --pooled shows, under each of its names.", "A,B", default=("sex", "gender")
    )
    published: tuple[Published, ...] = ()  # only a recipe has these
    held_out: Names = ()  # and these: the mechanisms and tables of planted bias to report apart
