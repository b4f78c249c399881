"""What `ModuleMethod` and `EstimatorMethod` share: an ordinary model for each seed, made to look like a stack."""

import json
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.methods.base import Mitigator, options_of
from fairbench.models.apart import stacked
from fairbench.models.predictor import Arrays, Predictor, SingleRun, by_prefix, prefixed
from fairbench.results.records import Fields
from fairbench.training.run import Run, own_randomness
from fairbench.training.task import Task

_ROWS_A_CALL = 8_192
_ROWS_COMPARED = 256


@dataclass(frozen=True, eq=False)
class Separate(SingleRun):
    """One seed's ordinary `model`. A subclass says how it scores, and how its learned state is saved.

    The other fields are its *blueprint*, which is saved as JSON: what it takes to make the model again. A model file
    names no code to run. The installed method, found by `kind`, makes the object that takes its state.
    """

    model: Any
    seeds: list[int]  # its own alone
    options: Fields
    inputs: int
    classes: int
    ignored: list[int]  # the inputs that were zero in training, and so must be whenever the model is called

    method_class: ClassVar[type]

    @abstractmethod
    def score(self, features: Tensor) -> Tensor:
        """The model's scores [rows, classes] for float32 `features` [rows, inputs]."""

    @abstractmethod
    def learned(self) -> Arrays: ...

    @abstractmethod
    def restore(self, method: Any, learned: Arrays) -> Any:
        """The model that `method` builds from this blueprint, with the state that it `learned`."""

    def seen(self, features: Tensor) -> Tensor:
        """`features` [rows, inputs] as the model was trained on them."""
        return features.float().index_fill(1, features.new_tensor(self.ignored, dtype=torch.int64), 0)

    def columns_read(self, schema: Schema, encoder: Encoder) -> set[str]:
        return {schema.names[column] for column in np.delete(encoder.source, self.ignored)}

    @torch.no_grad()
    def __call__(self, features: Tensor) -> Tensor:
        return torch.cat([self.score(self.seen(block)) for block in features[0].split(_ROWS_A_CALL)])[None].to(features)

    def saved_arrays(self) -> Arrays:
        blueprint = json.dumps({name: value for name, value in vars(self).items() if name != "model"})
        return prefixed("0/", self.learned()) | {"blueprint": np.frombuffer(blueprint.encode(), np.uint8)}

    @classmethod
    def from_saved_arrays(cls, arrays: Arrays) -> Self:
        blueprint = cls(None, **json.loads(arrays["blueprint"].tobytes()))
        method: Any = TypeAdapter(cls.method_class).validate_python(blueprint.options)
        with own_randomness(blueprint.seeds[0], torch.device("cpu")):
            return replace(blueprint, model=blueprint.restore(method, by_prefix(arrays, "/").get("0", {})))


class SeedBySeed(Mitigator):
    """A method that trains one ordinary model for each seed in turn, each with random streams of its own."""

    predictor_class: ClassVar[type[Separate]]

    continues = False
    step_cost = 10

    def __init_subclass__(cls) -> None:
        # A kind for each method, so that opening a saved model imports the plugin that can rebuild it.
        own = {"kind": f"{cls.__module__}.{cls.__qualname__}", "method_class": cls}
        cls.predictor_class = type(cls.__name__, (cls.predictor_class,), own)

    @abstractmethod
    def fit_run(self, run: Run) -> Any:
        """One seed's trained model."""

    def fit(self, task: Task) -> Predictor:
        return stacked([self._fit_and_reload(Run(task.only(run))) for run in range(len(task.seeds))])

    def _fit_and_reload(self, run: Run) -> Predictor:
        """The audit must be of the model that will be saved, and that must be the one that was trained."""
        task = run.task
        ignored = [] if task.ignored is None else task.ignored.tolist()
        with own_randomness(run.seed, task.device):
            model = self.fit_run(run)
        blueprint = [run.seed], options_of(self), task.inputs, task.classes, ignored
        trained = self.predictor_class(model, *blueprint).to("cpu")
        saved, sample = trained.from_saved_arrays(trained.saved_arrays()), task.first_rows(_ROWS_COMPARED).cpu()
        with own_randomness(0, task.device):
            if not torch.allclose(saved(sample), trained(sample), atol=1e-5, equal_nan=True):
                raise ValueError(
                    f"{trained.model_name} scores differently once saved and loaded: it is random in evaluation mode, "
                    "or it learns something that is neither a parameter nor a buffer"
                )
        return saved.to(task.device)
