"""Reading versioned TOML documents (descriptions and recipes) with errors that name the key at fault."""

import codecs
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from fairbench.errors import InputError, unknown


class Section(BaseModel):
    """A table of a document. A key that it does not define is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


SectionType = TypeVar("SectionType", bound=Section)


def read_toml(path: Path, newest_format: int) -> dict[str, Any]:
    """The document at `path`, however the editor encoded it."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    try:
        document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except tomllib.TOMLDecodeError as error:
        hint = " Use straight quotes, not curly ones." if set(text) & set("“”‘’") else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from error
    version = document.get("format", 1)
    if isinstance(version, int) and version > newest_format:
        raise InputError(
            f"{path}: key 'format' is {version}, and this fairbench reads up to {newest_format}. Upgrade it."
        )
    return document


def validate(kind: type[SectionType], document: Mapping[str, Any], source: object) -> SectionType:
    """`document` as a `kind`, or an error that names `source` and the first key at fault."""
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        # A misspelt key also makes the real one missing; the misspelling is the better message.
        problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        place = problem["loc"]
        key = ".".join(str(part) for part in place if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            raise InputError(f"{source}: {unknown('key', key, _keys_beside(kind, place))}") from None
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{source}: key {key!r}: {reason}." if key else f"{source}: {reason}.") from None


def _keys_beside(kind: type[Section], place: tuple[int | str, ...]) -> list[str]:
    """The real keys of the table that holds the unknown key at `place`."""
    path = [part for part in place[:-1] if isinstance(part, str)]
    for part in path:
        if part in kind.model_fields:
            kind = _section_within(kind.model_fields[part].annotation) or kind
    return [".".join([*path, name]) for name in kind.model_fields]


def _section_within(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_within, getattr(annotation, "__args__", ()))), None)
