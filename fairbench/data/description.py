"""A dataset's description: which file, how to read it, and what its columns mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, model_validator

from fairbench.documents import Section, read_toml, validate
from fairbench.errors import InputError
from fairbench.options import Names, TableOptions, Text
from fairbench.results.records import Fields
from fairbench.spelling import fold

AUTO, KNOWN, NONE = "auto", "known", "none"
FORMAT = 1


@dataclass(frozen=True)
class ProxyChoice:
    """The `named` columns may move, or with none named, any column. The `legitimate` ones never do."""

    named: tuple[str, ...] = ()
    legitimate: tuple[str, ...] = ()

    def may_move(self, column: str) -> bool:
        return column not in self.legitimate and (not self.named or column in self.named)


def keyword(proxies: Sequence[str]) -> str | None:
    """The word that `--proxies` gives in place of columns, if it gives one."""
    return fold(proxies[0]) if len(proxies) == 1 and fold(proxies[0]) in (AUTO, KNOWN, NONE) else None


def _rising(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if not numbers or any(low >= high for low, high in pairwise(numbers)):
        raise ValueError("the edges must be a list of rising numbers")
    return numbers


class Range(Section):
    """The values of a numeric attribute, when the table does not show them all."""

    low: FiniteFloat
    high: FiniteFloat

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self


class Link(Section):
    """A column that changes together with an attribute. `values` maps the attribute's values to the column's."""

    attribute: str
    column: str
    values: dict[str, Text] = Field(min_length=2)


class Download(Section):
    """Where a catalogue dataset's original file is published."""

    url: str | None = None
    checksums: dict[str, str] = {}  # SHA-256 of each inner file, by name


class Description(TableOptions):
    """Everything about a dataset that its table cannot say."""

    format: Literal[1] = 1
    name: str | None = None
    title: str | None = None
    source: str | None = None
    licence: str | None = None
    notes: str | None = None
    warnings: Names = ()  # shown on every use
    file: str | None = None
    test_file: str | None = None
    values: dict[str, Names] = {}
    ranges: dict[str, Range] = {}
    bins: dict[str, Annotated[tuple[FiniteFloat, ...], AfterValidator(_rising)]] = {}  # each edge starts a new group
    links: tuple[Link, ...] = ()
    known_proxies: dict[str, str] = {}  # why each is one; `--proxies known` moves them
    download: Download = Download()

    @property
    def proxy_choice(self) -> ProxyChoice | None:
        """Which columns may move with an attribute; None if there is to be no such audit."""
        word = keyword(self.proxies)
        if not self.proxies or word == NONE:
            return None
        named = tuple(self.known_proxies) if word == KNOWN else () if word else self.proxies
        return ProxyChoice(tuple(sorted(named)), tuple(sorted(set(self.legitimate))))

    @property
    def counting(self) -> list[str]:
        """The columns that count people, which are never features."""
        return [name for name in (self.counts, self.selected) if name]

    @property
    def dated_by(self) -> str | None:
        """The column in --over, which may go on to name a length of period."""
        return self.over and self.over.rsplit("=", 1)[0].strip()

    def with_proxies(self) -> Self:
        """For something that cannot do without proxies: the user's choice, else the known ones, else any column."""
        usual = KNOWN if self.known_proxies else AUTO
        return self if self.proxy_choice else self.replaced(proxies=(usual,))

    @property
    def files(self) -> dict[str, str]:
        """The paths of its tables, by key."""
        return {key: path for key, path in self if key in ("file", "test_file") and path}

    @property
    def path(self) -> Path:
        """Where the table is. One that was read from a file always says."""
        return Path(self.files["file"])

    def to_document(self) -> Fields:
        """Plain data, without the keys that are at their defaults."""
        return {"format": FORMAT} | self.model_dump(mode="json", exclude_defaults=True)


def read_description(path: Path) -> Description:
    """The description at `path`. Its files are found relative to it, and its name defaults to its own."""
    description = validate(Description, read_toml(path, FORMAT), path)
    if description.file is None:
        raise InputError(f"{path}: key 'file' is missing. It names the table that is described.")
    found = {key: str((path.parent / Path(name).expanduser()).resolve()) for key, name in description.files.items()}
    return description.replaced(name=description.name or path.stem, **found)
