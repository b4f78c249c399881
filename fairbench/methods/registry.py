"""Finding methods by name, ours and other packages', and setting their options."""

import dataclasses
import pickle
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairbench.errors import InputError, first_line, unknown
from fairbench.methods import plugin_code
from fairbench.methods.base import Mitigator, options_of
from fairbench.models.fitted import Provenance
from fairbench.progress import log
from fairbench.results import keys
from fairbench.results.names import is_method
from fairbench.results.records import Fields
from fairbench.training.trainers import trainer_of

GROUP = "fairbench.mitigators"
BUILT_IN = {
    "bl": "controls:Baseline",
    "ifair": "representation:IFair",
    "lfr": "representation:LearnedFairRepresentation",
    "sensei": "adversary:SenSeI",
    "sensr": "adversary:SenSR",
    "sf": "siamese:SiameseFairness",
    "sf_3": "siamese:SiameseCorners",
    "sf_linked": "siamese:SiameseLinked",
    "sf_proxy": "siamese:SiameseProxy",
    "unaware": "controls:Unaware",
    "drop_proxies": "controls:DropProxies",
    "drop_found": "controls:DropFound",
    "cda": "siamese:CounterfactualAugmentation",
    "reweighing": "references:Reweighing",
    "repair": "controls:Repair",
    "adversarial": "references:AdversarialDebiasing",
    "reductions": "references:Reductions",
    "thresholds": "references:Thresholds",
    "glif": "graph_smoothing:Glif",
    "label_bias": "relabelling:LabelBias",
    "transport": "controls:Transport",
    "twins": "relabelling:Twins",
}


@dataclass(frozen=True)
class Method:
    """A method's name and every option's value. It is plain data, so it can be sent to a worker."""

    name: str
    options: Fields

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker finds a method that is not installed by its file, or is sent the class itself."""
        from joblib import wrap_non_picklable_objects

        kind, digest = _unlisted.get(self.name, (None, ""))
        source = kind and (self.file or pickle.dumps(wrap_non_picklable_objects([kind], keep_wrapper=False)))
        return _received, (self.name, self.options, source, digest)

    @property
    def is_unlisted(self) -> bool:
        return self.name in _unlisted

    @property
    def file(self) -> str | None:
        """As FILE.py:Class, if that is where it came from."""
        return plugin_code.file_of(load(self.name))

    def build(self) -> Any:
        """An instance of its class. Each option is first checked, and given the type of its field's annotation."""
        kind, known = load(self.name), option_fields(self.name)
        hints = typing.get_type_hints(kind, include_extras=True)
        values = {}
        for spelt, value in self.options.items():
            key = spelt if spelt in known else spelt.replace("-", "_").lower()
            if key not in known:
                raise unknown(f"option of {self.name}", spelt, known)
            try:
                values[key] = TypeAdapter(hints[key]).validate_python(value)
            except ValidationError as error:
                reasons = "; or ".join(dict.fromkeys(problem["msg"].lower() for problem in error.errors()))
                raise InputError(f"Option {self.name}.{key} cannot be {value!r}: {reasons}.") from None
        try:
            return kind(**values)
        except (TypeError, ValueError) as error:
            raise InputError(f"Method {self.name!r} refuses its options: {first_line(error)}.") from error

    def trait(self, name: str) -> Any:
        """A class attribute of `Mitigator`, which a plugin need not inherit from. A property may follow the options."""
        value = getattr(load(self.name), name, getattr(Mitigator, name))
        return getattr(self.build(), name) if isinstance(value, property) else value

    def takes(self, model: str) -> bool:
        """Whether it can train the model that --model calls `model`."""
        return trainer_of(model).gradients or not self.trait("needs_gradients")

    def pairs(self, counterparts: int | None) -> int:
        return int(self.trait("pairs")(self.build(), counterparts))

    def floats(self, rows: int, inputs: int) -> float:
        return float(self.trait("floats")(self.build(), rows, inputs))

    @property
    def fingerprint(self) -> str:
        """A hash of the code that can move this method's figures: ours, and then a plugin's."""
        if self.name in BUILT_IN:
            return keys.source_fingerprint()
        if self.is_unlisted and not self.file:
            return keys.source_fingerprint() + _unlisted[self.name][1]
        loaded, current = _digests_at_import[load(self.name)], plugin_code.digest(_entries()[self.name])
        if loaded != current:
            # Some of what runs may be old and some new, so these runs must pass for neither.
            log.warning(
                f"The plugin for {self.name!r} has changed since it was imported. Restart Python to run it as it is."
            )
            current = keys.digest([loaded, current], len(current))
        return keys.source_fingerprint() + current

    def place_of(self, error: BaseException) -> str:
        """Where in a plugin `error` arose, to follow its message."""
        entry = _entries().get(self.name)
        return plugin_code.place(entry, error) if entry else ""


_digests_at_import: dict[type, str] = {}
_unlisted: dict[str, tuple[type, str]] = {}  # the classes that no package declares, each with a hash of its code


@cache
def _entries() -> dict[str, EntryPoint]:
    ours = {name: EntryPoint(name, f"fairbench.methods.{target}", GROUP) for name, target in BUILT_IN.items()}
    return ours | {entry.name.lower(): entry for entry in entry_points(group=GROUP) if entry.name.lower() not in ours}


@contextmanager
def registered(kind: type) -> Iterator[str]:
    """Inside this block, a class that no package declares has a name, which this yields."""
    name = f"{kind.__name__.lower()}@{id(kind):x}"
    try:
        yield _adopt(name, kind)
    finally:
        del _entries()[name], _unlisted[name]


def _adopt(name: str, kind: type, digest: str = "") -> str:
    if any(is_method(name, each) for each in _entries().keys() - _unlisted.keys()):
        raise InputError(f"A method that is installed is called {name!r}. Rename the class {kind.__name__}.")
    _entries()[name] = EntryPoint(name, f"{kind.__module__}:{kind.__name__}", GROUP)
    _unlisted[name] = kind, digest or ("" if plugin_code.file_of(kind) else plugin_code.class_digest(kind))
    load.cache_clear()
    return name


def _received(name: str, options: Fields, source: str | bytes | None, digest: str) -> Method:
    if isinstance(source, str):
        _adopt(name, _class_in(source))
    elif source and _unlisted.get(name, (None, ""))[1] != digest:
        # Only once: unpickling a class again would leave an empty copy of its predictor among the kinds.
        _adopt(name, pickle.loads(source)[0], digest)
    return Method(name, options)


def _class_in(file: str) -> type:
    return plugin_code.from_file(file, "method", lambda each: isinstance(each, type) and hasattr(each, "fit"))


def names() -> list[str]:
    return list(_entries())


def named(method: str | type) -> str:
    """A name, in lower case. A class, or FILE.py:Class, gets the name that it is installed under, or else its own."""
    if isinstance(method, str) and not plugin_code.names_a_file(method):
        return method.strip().lower()
    kind = _class_in(method) if isinstance(method, str) else method
    if not isinstance(kind, type):
        raise InputError(f"A method is a name, FILE.py:Class or a class, not {kind!r}. Give its options apart.")
    for name, entry in _entries().items():
        if entry.value == f"{kind.__module__}:{kind.__name__}" and name not in _unlisted:
            return name
    return _adopt(kind.__name__.lower(), kind)


def find(method: str | type) -> str:
    """A method's registered name, however it is capitalised."""
    wanted = named(method)
    for spelling in (wanted, wanted.replace("-", "_")):
        if spelling in _entries():
            return spelling
    raise InputError(f"{unknown('method', method, names())} Or give FILE.py:Class.")


@cache
def load(name: str) -> Any:
    """The method's class. A plugin is imported only when it is asked for, so a broken one fails only itself."""
    entry = _entries()[find(name)]
    try:
        kind = _unlisted[entry.name][0] if entry.name in _unlisted else entry.load()
        if not (isinstance(kind, type) and dataclasses.is_dataclass(kind) and hasattr(kind, "fit")):
            raise TypeError("it is not a dataclass with a fit method; write @dataclass(frozen=True) above it")
        typing.get_type_hints(kind)
    except (Exception, SystemExit) as error:
        cause = first_line(error) + plugin_code.place(entry, error)
        raise InputError(f"The plugin for method {name!r} ({entry.value}) is broken: {cause}.") from error
    _digests_at_import.setdefault(kind, plugin_code.digest(entry))
    return kind


def load_for(provenance: Provenance, trust: bool) -> None:
    """Import the method whose predictor a saved model holds. A model's word alone never runs a file."""
    if file := provenance.method_file:
        if not trust:
            raise InputError(f"This model needs the code in {file}. If you trust that file, add --trust to run it.")
        _class_in(file)
    elif provenance.method in _entries():
        load(provenance.method)
    else:
        raise InputError(f"This model needs the method {provenance.method!r}. Install it, or define its class first.")


def option_fields(name: str) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(load(name)) if field.init}


def configure(name: str, options: Mapping[str, Any] | None = None) -> Method:
    """The method with `options` (values, or their text from a command line) over its defaults."""
    given = Method(find(name), dict(options or {}))
    return Method(given.name, options_of(given.build()))
