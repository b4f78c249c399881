"""Reading versioned TOML documents (descriptions and recipes) with errors that name the key at fault."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fairbench.errors import InputError, unknown
from fairbench.files import as_input
from fairbench.text import GARBLED, find_encoding


class Section(BaseModel):
    """A table of a document. A key that it does not define is an error."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """This comes first: a misspelt key also makes the real one missing, and is the better message."""
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return given

    def replaced(self, **fields: Any) -> Self:
        """A copy with other values, which are not checked."""
        return self.model_copy(update=fields)


SectionType = TypeVar("SectionType", bound=Section)
_PASTED = {
    r"^\s*```": "Remove the lines with ```, which are Markdown.",
    "[\u00a0\u2007\u200b\u202f\ufeff]": "It has a non-breaking or invisible space; type a plain one.",
    "[“”‘’]": "Use straight quotes, not curly ones.",
    r'"[^"]*\\': "Write a path with / between its folders, or in 'single quotes'.",
}


def read_toml(path: Path, newest_format: int) -> dict[str, Any]:
    """The document at `path`, however the editor encoded it."""
    try:
        content = as_input(path).read_bytes()
        encoding = find_encoding(content)
        text = re.sub(r"\r\n?", "\n", content.decode(encoding).removeprefix("\ufeff"))
        if encoding == "cp1252" and GARBLED.search(text):
            raise UnicodeError
        document = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not text that can be read. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from error
    version = document.get("format", 1)
    if isinstance(version, int) and version > newest_format:
        raise InputError(
            f"{path}: key 'format' is {version}, and this fairbench reads up to {newest_format}. Upgrade it."
        )
    return document


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line at fault, and the cause where it is one that pasting from a web page or a document leaves."""
    if not (place := re.search(r"at line (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    remedy = next((f" {remedy}" for pattern, remedy in _PASTED.items() if re.search(pattern, line)), "")
    return f" The line is {line[:80]!r}.{remedy}"


def validate(kind: type[SectionType], document: Mapping[str, Any], source: object) -> SectionType:
    """`document` as a `kind`, or an error that names `source` and the first key at fault.

    With no `source`, the values came from flags, and the error names the flag.
    """
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(part for part in problem["loc"] if isinstance(part, str))
        key = place.removesuffix(".[key]")  # as pydantic marks a fault in the key itself
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if source is None:
            raise InputError(f"--{key.removeprefix('read.').replace('_', '-')}: {reason}.") from None
        if isinstance(given := problem["input"], str) and re.fullmatch(r"[\d.]+", given):
            reason += f", not the text {given!r}; write a number without quotes"
        raise InputError(f"{source}: key {key!r}: {reason}." if key else f"{source}: {reason}.") from None
