"""The keyword arguments that several functions share. Each is the flag of the same name, and None means unset."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from fairbench.data.sources import Origin
from fairbench.errors import unknown

Names = str | Sequence[str]


class ReadKeywords(TypedDict, total=False):
    separator: str | None
    text_encoding: str | None
    decimal: Literal[".", ","] | None
    header_row: int | None
    sheet: str | int | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    missing: Names | None


class TableKeywords(ReadKeywords, total=False):
    label: str | None
    favorable: object
    sensitive: Names | None
    drop: Names | None
    keep: Names | None
    categorical: Names | None
    continuous: Names | None
    split_by: str | None
    train_on_all: bool | None
    proof_budget: int | None
    test_data: Origin | None


class TrainingKeywords(TypedDict, total=False):
    epochs: int | None
    batch_size: int | None
    hidden: str | Sequence[int | str] | None
    encoding: Literal["onehot", "ordinal"] | None
    learning_rate: float | None
    weight_decay: float | None
    schedule: Literal["cosine", "constant"] | None


class ExecutionKeywords(TypedDict, total=False):
    results: str | os.PathLike[str] | None
    device: str | None
    jobs: int | None
    scheduler: str | None
    refresh: bool | None


class RunKeywords(TableKeywords, TrainingKeywords, ExecutionKeywords, total=False):
    pass


def sort_keywords(keywords: Mapping[str, Any], *groups: Any) -> list[dict[str, Any]]:
    """The keywords that are set, one dictionary for each of `groups`. Any other keyword is an error."""
    known = [name for group in groups for name in group.__annotations__]
    for name in keywords:
        if name not in known:
            raise unknown("argument", name, known)
    return [
        {name: keywords[name] for name in group.__annotations__ if keywords.get(name) is not None} for group in groups
    ]


def split_names(names: Names) -> list[str]:
    """A list of names, from a list or from text with commas."""
    return [
        part.strip()
        for name in ([names] if isinstance(names, str) else names)
        for part in name.split(",")
        if part.strip()
    ]
