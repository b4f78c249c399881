"""A cell of the grid: one method, model, dataset and sensitive setting, and the keys under which its runs are kept.

A job makes the runs that cells lack. It and its outcomes are plain data, so they can pass to and from a worker.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fairbench.audit.case import context_of, setting_of
from fairbench.bench.candidates import without
from fairbench.bench.criteria import Criterion
from fairbench.bench.planting import Planting
from fairbench.data.dataset import Dataset
from fairbench.data.encoding import layout
from fairbench.errors import InputError
from fairbench.methods.registry import Method
from fairbench.models.fitted import Fitted
from fairbench.models.settings import Settings
from fairbench.options import Training
from fairbench.results import keys, store
from fairbench.results.records import Fields, Record
from fairbench.training.trainers import model_names, trainer_of

Resolver = Callable[[Fields], Settings]


@dataclass(frozen=True)
class Search:
    """Configurations to try. Each seed keeps the candidate that scores best on its own validation rows.

    `references` holds the candidates of each method that the criterion names. A `plain` search tries only lists of
    options, with no conditions, and gives a tie to the first; its key and its choice are those of every release.
    """

    candidates: tuple["Cell", ...]
    criterion: Criterion
    references: dict[str, tuple["Cell", ...]]
    plain: bool

    def described(self) -> Fields:
        """For the model's key."""
        found = {"candidates": [each.method.options for each in self.candidates], "metric": self.criterion.metric}
        more = {
            "training": [each.training for each in self.candidates],
            "where": self.criterion.where,
            "references": {name: [each.model_key for each in own] for name, own in self.references.items()},
        }
        return found if self.plain else found | more


@dataclass(frozen=True)
class Cell:
    dataset: Dataset
    method: Method
    settings: Settings
    seeds: tuple[int, ...]
    search: Search | None = None
    start: Fitted | None = None  # the saved model that `mitigate` continues from
    parent: Fields | None = None  # what the new model's record says of it
    planting: Planting | None = None  # which makes each seed's rows, where `dataset` is a blank

    @cached_property
    def context(self) -> str:
        own = context_of(self.dataset)
        return keys.digest([own, self.planting.key], keys.CONTEXT_LENGTH) if self.planting else own

    @cached_property
    def model_key(self) -> str:
        """A hash of what training reads. Devices, paths and other seeds are not part of it."""
        parts = {
            "data": self.dataset.digest,
            "settings": self.settings.described(),
            "method": [self.method.name, self.method.trait("revision"), self.method.options],
            "sensitive": setting_of(self.dataset) if self.method.trait("reads_sensitive") else None,
            "search": [self.search.described(), self.context] if self.search else None,
            "start": self.start.provenance.model_key if self.start else None,
        }
        if self.planting:
            parts["planting"] = self.context
        if self.dataset.weights is not None:
            parts["weights"] = self.dataset.weights_digest
        if self.method.trait("uses_proxies"):
            groups = [attribute.group_names for attribute in self.dataset.grouped_attributes]
            parts["proxies"] = [repr(self.dataset.with_proxies().proxy_choice), groups]
        return keys.digest(parts, keys.MODEL_KEY_LENGTH)

    @property
    def key(self) -> str:
        return self.model_key + self.context

    @cached_property
    def fingerprint(self) -> str:
        return self.method.fingerprint

    @property
    def candidates(self) -> tuple["Cell", ...]:
        """A cell with no search for each configuration that it may keep."""
        return self.search.candidates if self.search else (self,)

    @property
    def trained(self) -> list["Cell"]:
        """Its candidates, and those of the other methods that they are measured against."""
        others = self.search.references if self.search else {}
        return [*self.candidates, *(each for name, own in others.items() if name != self.method.name for each in own)]

    @property
    def training(self) -> Fields:
        """Its settings, as a record gives them."""
        return without(self.settings.described(), "model")

    @cached_property
    def inputs(self) -> int:
        """How many its model reads, once the columns are encoded."""
        return len(layout(self.dataset.schema.columns, self.settings.encoding)[0])

    @property
    def uses_gpu(self) -> bool:
        """Whether a GPU, if there is one, would do its work."""
        return trainer_of(self.settings.model).gradients

    @property
    def refusal(self) -> str | None:
        """Why the method cannot work with this model or from this start, if it cannot."""
        name, model, usable = self.method.name, self.settings.model, ", ".join(model_names(gradients=True))
        if not self.method.takes(model):
            return f"{name} needs the model's gradients, and {model} has none; use one of {usable}"
        if self.start and not self.method.trait("continues"):
            return f"{name} cannot start from a saved model; train it from scratch with `fairbench train`"
        return None

    def slot(self, seed: int) -> Path:
        """Where a seed's run belongs in the store."""
        apart = "mitigated" if self.start else ""
        return store.slot(self.dataset.name, self.settings.model, self.method.name, self.key, seed, apart)

    def __str__(self) -> str:
        return f"{self.method.name} on {self.dataset.name} ({', '.join(self.dataset.sensitive)}; {self.settings.model})"


@dataclass(frozen=True)
class Outcome:
    """What has become of one run. One that failed has no `model`.

    A model comes first with no `record`, and is kept at once, so that an interrupt during its audit does not lose it.
    """

    seed: int
    slot: Path
    model: bytes
    record: Record | None = None


@dataclass(frozen=True)
class Job:
    """One model's seeds, to train and to audit in every setting that shares the model.

    `wanted` gives, for each seed, the cells that lack it. `saved` holds the models that need no training.
    """

    wanted: dict[int, list[Cell]]
    saved: dict[int, bytes]
    device: str
    fingerprint: str  # of the command's code, which a worker's must equal

    @property
    def cell(self) -> Cell:
        """Any of the cells; they train alike."""
        return next(iter(self.wanted.values()))[0]

    @property
    def untrained(self) -> list[int]:
        return [seed for seed in self.wanted if seed not in self.saved]

    def only(self, seeds: Iterable[int]) -> "Job":
        wanted = {seed: self.wanted[seed] for seed in seeds}
        return replace(self, wanted=wanted, saved={seed: self.saved[seed] for seed in wanted if seed in self.saved})

    def advance(self, outcome: Outcome) -> None:
        """Leave only what is still to do after `outcome`."""
        if outcome.record:
            self.wanted.pop(outcome.seed, None)
            self.saved.pop(outcome.seed, None)
        else:
            self.saved[outcome.seed] = outcome.model


def resolver(dataset: Dataset, model: str, training: Training) -> Resolver:
    """A function from changes to `training`, to the settings that they come to for this model and table."""
    rows, inputs = dataset.split(0).capacity, len(layout(dataset.schema.columns, training.encoding)[0])
    return lambda changes: trainer_of(model).settings(model, training.updated(changes), rows, inputs)


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
    return int(seed)
