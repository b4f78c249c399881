"""A fitted model and its file: safetensors, with the schema and everything else as JSON in its header. No pickle."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.errors import InputError, NewerFormat, first_line
from fairbench.models.formats import outside_format
from fairbench.models.interface import Classifier
from fairbench.models.predictor import KINDS, Arrays, Predictor, by_prefix, prefixed
from fairbench.models.settings import Settings
from fairbench.results.records import Fields
from fairbench.results.store import MODEL_SUFFIX

FORMAT = 2  # the one that is written. Format 1 differs only in how it held trees, and still opens.
# Importing these modules registers all our kinds of predictor. All but the first two load torch.
_PREDICTORS = ("trees.gbdt", "network", "represented", "apart", "transported", "smoothed", "corrected.own_model")
WITHOUT_TORCH = ("trees", "network")  # the kinds that those two define
_adapter = cache(TypeAdapter)


@dataclass(frozen=True)
class Provenance:
    """How a model came to be: enough to find its rows again, and to score it as its record did."""

    method: str
    options: Fields
    settings: Settings
    seed: int
    dataset: str
    digest: str  # of the data
    origin: Fields
    sensitive: tuple[str, ...]
    model_key: str
    fingerprint: str
    warnings: tuple[str, ...] = ()
    search: Fields | None = None
    parent: Fields | None = None  # the model that `mitigate` started from
    seconds: float = 0.0  # this seed's share of its stack's training time
    model_name: str | None = None  # what the model is, where a plugin did not return what `settings` describe
    method_file: str | None = None  # as FILE.py:Class, where the method was in no package
    curves: dict[str, list[float | None]] = field(default_factory=dict)


@dataclass(frozen=True)
class Fitted:
    """What a model file holds: one run, with all that it needs to decide a table's rows."""

    schema: Schema
    encoder: Encoder
    predictor: Predictor
    provenance: Provenance

    def classifier(self, device: object = "cpu") -> Classifier:
        """The model, to audit or to predict with."""
        return self.predictor.classifier(self.schema, self.encoder, self.provenance.settings.hinge, str(device))

    def with_provenance(self, **changes: Any) -> "Fitted":
        return replace(self, provenance=replace(self.provenance, **changes))

    def unread_slots(self) -> np.ndarray:
        """The encoder's inputs that come from columns that the model provably does not read."""
        read = self.classifier().columns
        return self.encoder.slots([position for position, name in enumerate(self.schema.names) if name not in read])

    def to_bytes(self) -> bytes:
        arrays = prefixed("predictor.", self.predictor.saved_arrays()) | prefixed("encoder.", asdict(self.encoder))
        tensors = {name: np.array(each, order="C") for name, each in arrays.items()}
        parts = {"kind": self.predictor.kind, "schema": asdict(self.schema), "provenance": asdict(self.provenance)}
        header = json.dumps({"format": FORMAT} | parts)
        return safetensors.numpy.save(tensors, {"fairbench": header, "checksum": _checksum(header, tensors)})

    @property
    def weights_digest(self) -> str:
        """The same for two files that hold the same model, wherever and whenever they were written."""
        return _checksum("", self.predictor.saved_arrays() | asdict(self.encoder))[:16]


def is_own_file(path: Path) -> bool:
    """Whether fairbench wrote `path`, as a model or a record. Its name speaks for one that is cut short or absent."""
    try:
        with path.open("rb") as stream:
            start = stream.read(1 << 20)
    except OSError:
        start = b""
    if start[4:9] == b"\0\0\0\0{":  # safetensors: the header's length, and then the header
        return b'"fairbench"' in start or len(start) < int.from_bytes(start[:8], "little")
    is_record = start.lstrip().startswith(b"{") and b'"model_file"' in start
    return (is_record or path.match("seed-*.json") or path.suffix == MODEL_SUFFIX) and not outside_format(path, start)


def read_model(path: Path, load_method: Callable[[Provenance], object] | None = None) -> Fitted:
    """The model at `path`. `load_method` imports a plugin, in case the predictor is of the plugin's own kind."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Give a record's model_file.") from error
    return from_bytes(content, path, load_method)


def from_bytes(content: bytes, source: object, load_method: Callable[[Provenance], object] | None = None) -> Fitted:
    header, tensors, provenance = _unpack(content, source)
    kind = header["kind"]
    for module in _PREDICTORS[:2] if kind in WITHOUT_TORCH else _PREDICTORS:
        import_module(f"fairbench.models.{module}")
    with _reading(source):
        if kind not in KINDS and load_method:
            load_method(provenance)
        parts, schema = by_prefix(tensors, "."), _adapter(Schema).validate_python(header["schema"])
        predictor = KINDS[kind].from_saved_arrays(parts.get("predictor", {}))
        return Fitted(schema, Encoder(**parts["encoder"]), predictor, provenance)


def provenance_of(content: bytes, source: object) -> Provenance:
    """Where a model came from, once its file is known to be whole. This loads neither the model nor torch."""
    return _unpack(content, source)[2]


def _unpack(content: bytes, source: object) -> tuple[Fields, Arrays, Provenance]:
    with _reading(source):
        tensors = safetensors.numpy.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__") or {}
        if "fairbench" not in metadata:
            raise ValueError("it has no fairbench header")
        header = json.loads(metadata["fairbench"])
        if header["format"] > FORMAT:
            raise NewerFormat(f"{source} has model format {header['format']}. Upgrade fairbench to read it.")
        if metadata["checksum"] != _checksum(metadata["fairbench"], tensors):
            raise ValueError("its checksum is wrong")
        return header, tensors, _adapter(Provenance).validate_python(header["provenance"])


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model {source} is damaged, or is not a fairbench model ({first_line(error)}). Train it again."
        ) from error


def _checksum(header: str, tensors: Arrays) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tuple(tensors[name].shape)}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
