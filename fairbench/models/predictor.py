"""What every method returns: a stack of fitted models, one for each run.

Importing this loads no torch, so that saved trees and networks are opened and audited without it.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

import numpy as np

from fairbench.data.encoding import Encoder
from fairbench.data.randomness import stream
from fairbench.data.schema import Schema
from fairbench.errors import Declined
from fairbench.models.interface import Classifier, Sample, Sweep, blocks, on_scale

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from fairbench.models.graph import Graph

Arrays = dict[str, np.ndarray]
Part = TypeVar("Part")

CACHE_FLOATS = 1 << 18
KINDS: dict[str, type[Predictor]] = {}
# Each of these computes the decisions without `__call__`, so it is right only for the class that wrote it.
_SHORTCUTS = ("sweep", "classifier", "export", "is_normalised")
# What a subclass can override and still decide as its parent does.
_HARMLESS = {"__init__", "tensors", "from_tensors", "run", "to", "is_finite", "ignoring", *_SHORTCUTS}


class Predictor(ABC):
    """A stack of fitted models, one for each run, that maps features to class scores. The largest score decides.

    A method may return any subclass. It is saved and loaded by its tensors, and needs three methods:

        class Linear(Predictor):
            def __init__(self, weight):  # [runs, features, classes]
                self.weight = weight

            def __call__(self, features):
                return features @ self.weight.to(features.dtype)

            def tensors(self):
                return {"weight": self.weight}

            @classmethod
            def from_tensors(cls, tensors):
                return cls(tensors["weight"])

    A subclass that overrides how its parent scores, as by a threshold in `__call__`, does not inherit the parent's
    fast sweep, proofs or export. The audit calls it in the plain way, and so always agrees with `predict`.
    """

    kind: ClassVar[str]  # its name in a model file
    description: ClassVar[str] = "the predictor that a plugin defines"  # for messages
    trainable: ClassVar[bool] = False  # whether a method can continue from its weights
    decides_by_chance: ClassVar[bool] = False  # whether its scores are its chances of deciding each class
    gives_logits: ClassVar[bool] = False  # even under --model svm, whose own scores are margins
    stays_on_cpu = False  # whether it computes there, whatever the device

    def __init_subclass__(cls) -> None:
        cls.kind = cls.__dict__.get("kind", f"{cls.__module__}.{cls.__qualname__}")
        KINDS[cls.kind] = cls
        for name in _SHORTCUTS:
            depth, author = next((depth, each) for depth, each in enumerate(cls.__mro__) if name in vars(each))
            overridden = {key for each in cls.__mro__[:depth] for key, value in vars(each).items() if callable(value)}
            if any(hasattr(author, key) for key in overridden - _HARMLESS):
                setattr(cls, name, getattr(Predictor, name))

    @property
    def model_name(self) -> str | None:
        """What tables should call the model, where it is not the one that --model named."""
        return None

    @abstractmethod
    def __call__(self, features: Tensor) -> Tensor:
        """[runs, rows, features] to [runs, rows, classes], in the features' own precision."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """All of the state, each tensor [runs, ...]."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self: ...

    def saved_arrays(self) -> Arrays:
        """What a model file holds."""
        return as_arrays(self.tensors())

    @classmethod
    def from_saved_arrays(cls, arrays: Arrays) -> Self:
        return cls.from_tensors(as_tensors(arrays))

    def run(self, index: int) -> Self:
        """One run, as a stack of one."""
        return self.from_tensors(
            {name: each[index : index + 1].detach().clone() for name, each in self.tensors().items()}
        )

    def to(self, device: torch.device | str) -> Self:
        return self.from_tensors({name: each.detach().to(device) for name, each in self.tensors().items()})

    def is_finite(self) -> bool:
        return all(bool(each.isfinite().all()) for each in self.tensors().values())

    def is_normalised(self, inputs: int, device: str = "cpu") -> bool:
        """Whether one run's scores are already probabilities, going by some arbitrary rows of `inputs` features.

        Raw scores are practically never a distribution in every row.
        """
        scores = _outputs(self, np.random.default_rng(0).random((16, inputs)), device)
        return bool((scores >= -1e-6).all() and np.allclose(scores.sum(axis=1), 1, rtol=0, atol=1e-3))

    def columns_read(self, schema: Schema, encoder: Encoder) -> Collection[str]:
        """The columns that can move one run's scores. An audit need not try the others."""
        return schema.names

    def sweep(self, base: Tensor, shifts: Tensor, slots: Tensor) -> Tensor:
        """One run's decisions [counterparts, rows], as int8.

        Counterpart j of a row of `base` [rows, features] has `shifts[j]` in its `slots`, where `base` is zero.
        """

        def scores(rows: slice, counterparts: slice) -> Tensor:
            features = base[rows].repeat(len(shifts[counterparts]), 1, 1)
            features[:, :, slots] += shifts[counterparts, None]
            return self(features.flatten(0, 1)[None]).view(*features.shape[:2], -1)

        return decide_in_blocks(scores, base, len(shifts), max(1, base.shape[1] // 16))

    def ignoring(self, slots: Tensor) -> Self:
        """A copy that gives these inputs no weight."""
        raise Declined(f"the saved model leaves some columns unread, and {self.description} cannot be kept from them")

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        """One run behind the one interface. With `margins`, it was trained under the hinge loss."""
        return Encoded(self, schema, encoder, margins, device)

    def export(self, graph: Graph, features: str) -> str:
        """Add one run to an ONNX graph, from float64 `features` [rows, features]. Returns the name of its scores."""
        what = self.description if "description" in vars(type(self)) else Predictor.description
        raise Declined(f"export cannot write {what}. Use `fairbench predict`, or train with another method or --model.")


class SingleRun(Predictor):
    """A predictor whose runs cannot share tensors, so each is an object of its own and `stacked` joins them.

    Its state is NumPy arrays: a subclass writes `saved_arrays` and `from_saved_arrays`.
    """

    stays_on_cpu = True

    def tensors(self) -> dict[str, Tensor]:
        return as_tensors(self.saved_arrays())

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls.from_saved_arrays(as_arrays(tensors))

    def run(self, index: int) -> Self:
        return self

    def to(self, device: torch.device | str) -> Self:
        return self

    def is_finite(self) -> bool:
        return True  # an array, such as one of thresholds, may be infinite on purpose


class Encoded(Classifier):
    """One run of any predictor, behind its encoder. In float64, a row scores the same alone as in a batch."""

    pairs_a_sweep = 1 << 21

    def __init__(self, predictor: Predictor, schema: Schema, encoder: Encoder, margins: bool, device: str) -> None:
        self.device = "cpu" if predictor.stays_on_cpu else device
        self.predictor, self.schema, self.encoder = predictor.to(self.device), schema, encoder
        self.randomised = predictor.decides_by_chance
        self._normalised = self.predictor.is_normalised(encoder.width, self.device)
        self.gives = "margins" if margins and not (self._normalised or predictor.gives_logits) else "probabilities"

    @cached_property
    def columns(self) -> list[str]:
        read = self.predictor.columns_read(self.schema, self.encoder)
        return [name for name in self.schema.names if name in read]

    def scores(self, sample: Sample) -> np.ndarray:
        return self._outputs(sample) if self._normalised else on_scale(self._outputs(sample), self.gives)

    def decide(self, sample: Sample) -> np.ndarray:
        if not self.randomised:
            return self._outputs(sample).argmax(axis=1)
        # The rows seed the draws, so one table always gets the same decisions, and another gets fresh ones. A fixed
        # seed would give every first row the same luck, and so every call that holds one row.
        cells = np.nan_to_num(sample.coded[:, np.isin(self.schema.names, self.columns)], nan=np.inf)
        seed = int.from_bytes(hashlib.sha256(cells.tobytes()).digest()[:8], "little")
        return (stream(seed, "decisions").random(len(sample)) < self.scores(sample)[:, 1]).astype(np.int64)

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        import torch

        if self.randomised:
            return super().sweeper(sample, positions)
        slots = as_tensor(self.encoder.slots(positions), self.device)
        base = as_tensor(self.encoder.encode(sample.coded), self.device).index_fill_(1, slots, 0)

        @torch.no_grad()
        def sweep(values: np.ndarray) -> np.ndarray:
            shifts = as_tensor(self.encoder.encode(values, positions), self.device)
            return self.predictor.sweep(base, shifts, slots).cpu().numpy()

        return sweep

    def _outputs(self, sample: Sample) -> np.ndarray:
        return in_blocks(lambda features: _outputs(self.predictor, features, self.device), self.encoder, sample)


def _outputs(predictor: Predictor, features: np.ndarray, device: str) -> np.ndarray:
    """One run's scores [rows, classes] for `features` [rows, inputs]."""
    import torch

    with torch.no_grad():
        return as_double(predictor(as_tensor(features[None], device)))


def in_blocks(function: Callable[[np.ndarray], np.ndarray], encoder: Encoder, sample: Sample) -> np.ndarray:
    """`function` of the sample's float64 features [rows, inputs], in parts that are small enough to encode at once."""
    blocks = np.array_split(sample.coded, 1 + len(sample) * encoder.width // (1 << 22))
    return np.concatenate([function(encoder.encode(block, dtype=np.float64)) for block in blocks])


def prefixed(prefix: str, parts: Mapping[str, Part]) -> dict[str, Part]:
    """A member's arrays or tensors, named so that they can be saved among its holder's."""
    return {prefix + name: each for name, each in parts.items()}


def by_prefix(parts: Mapping[str, Part], separator: str) -> dict[str, dict[str, Part]]:
    """What `prefixed` joined, by the text before the first `separator`. Names that have none are left out."""
    members: dict[str, dict[str, Part]] = {}
    for key, each in parts.items():
        prefix, found, name = key.partition(separator)
        if found:
            members.setdefault(prefix, {})[name] = each
    return members


def as_tensor(array: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """On the CPU it shares the array's memory. A copy to a GPU does not wait for that device's work."""
    import torch

    return torch.from_numpy(array).to(device, non_blocking=True)


def as_tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: as_tensor(np.array(each)) for name, each in arrays.items()}


def as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: each.numpy(force=True) for name, each in tensors.items()}


def as_double(stack: Tensor | np.ndarray) -> np.ndarray:
    """A stack's first run, in float64."""
    return stack[0].astype(np.float64) if isinstance(stack, np.ndarray) else stack[0].double().numpy(force=True)


def decide_in_blocks(scores: Callable[[slice, slice], Tensor], base: Tensor, count: int, width: int) -> Tensor:
    """The argmax of `scores(rows, counterparts)`, in blocks that fit the cache at `width` floats a pair."""
    import torch

    pairs = CACHE_FLOATS * (1 if base.device.type == "cpu" else 256) // width
    decisions = torch.empty(count, len(base), dtype=torch.int8, device=base.device)
    for rows in blocks(len(base), pairs):
        for counterparts in blocks(count, pairs // len(base)):
            decisions[counterparts, rows] = scores(rows, counterparts).argmax(-1)
    return decisions
