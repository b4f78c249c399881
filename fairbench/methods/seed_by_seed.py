"""Methods that bring an ordinary model for each seed, which is made to look like a stack.

Each kind has a `Separate`, which scores and saves one model, and a `SeedBySeed`, which trains it. A `torch.nn.Module`
has `Module` and `ModuleMethod`, and a scikit-learn estimator has `Estimator` and `EstimatorMethod`.
"""

import copy
import inspect
import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from fairbench import progress
from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.errors import Declined
from fairbench.methods.base import Mitigator, options_of, run_by_run
from fairbench.models.interface import Classifier, Sample
from fairbench.models.predictor import (
    Arrays,
    Encoded,
    Predictor,
    SingleRun,
    as_arrays,
    as_tensor,
    as_tensors,
    by_prefix,
    in_blocks,
    prefixed,
)
from fairbench.results.records import Fields
from fairbench.training.rows import Batch
from fairbench.training.stack import flushing_denormals, learning_rate
from fairbench.training.task import Run, Task, own_randomness

_ROWS_A_CALL = 8_192
_ROWS_COMPARED = 256
# What scikit-learn's own classifiers hold, beyond the types that skops trusts itself.
_SCIKIT_LEARNS = (
    "functools.partial",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
)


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
    groups: Sequence[int] = ()  # how many each attribute has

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

    @run_by_run
    def fit(self, task: Task) -> Predictor:
        """The audit must be of the model that will be saved, and that must be the one that was trained."""
        run = Run(task)
        ignored = [] if task.ignored is None else task.ignored.tolist()
        with own_randomness(run.seed, task.device):
            model = self.fit_run(run)
        shape = task.inputs, task.classes, ignored, task.group_counts
        trained = self.predictor_class(model, [run.seed], options_of(self), *shape).to("cpu")
        saved, sample = trained.from_saved_arrays(trained.saved_arrays()), task.first_rows(_ROWS_COMPARED)
        with own_randomness(0, task.device):
            if not torch.allclose(saved(sample), trained(sample), atol=1e-5, equal_nan=True):
                raise ValueError(
                    f"{trained.model_name} scores differently once saved and loaded: it is random in evaluation mode, "
                    "or it learns something that is neither a parameter nor a buffer"
                )
        return saved.to(task.device)


class Module(Separate):
    """A module in evaluation mode. What is saved is its `state_dict`."""

    stays_on_cpu = False
    gives_logits = True

    @property
    def model_name(self) -> str:
        return type(self.model).__name__

    def score(self, features: Tensor) -> Tensor:
        return self.model(features)

    def learned(self) -> Arrays:
        return as_arrays(self.model.state_dict())

    def restore(self, method: Any, learned: Arrays) -> nn.Module:
        module = _built(method, self.inputs, self.classes, self.groups)
        module.load_state_dict(as_tensors(learned))
        return module.eval()

    def to(self, device: torch.device | str) -> Self:
        if all(each.device == torch.device(device) for each in self.model.state_dict().values()):
            return self
        return replace(self, model=copy.deepcopy(self.model).to(device))

    def is_finite(self) -> bool:
        # A buffer may be infinite on purpose, as an attention mask is.
        return all(each.isfinite().all() for each in self.model.parameters())


class ModuleMethod(SeedBySeed):
    """A method whose model is an ordinary `nn.Module`, from features [rows, inputs] to logits [rows, classes].

    Write `build`, and `loss` or `train` if cross-entropy under the user's training settings is not what you want.
    Each seed gets its own module and its own random stream, which dropout uses too. The module is audited in
    evaluation mode, and saved as its `state_dict`.

    Example:
        @dataclass(frozen=True)
        class Wide(ModuleMethod):
            width: Count = option(256, "units in the hidden layer")

            def build(self, inputs: int, classes: int) -> nn.Module:
                return nn.Sequential(nn.Linear(inputs, self.width), nn.GELU(), nn.Linear(self.width, classes))
    """

    predictor_class = Module
    unused_settings = ("hidden",)

    @abstractmethod
    def build(self, inputs: int, classes: int) -> nn.Module:
        """An untrained module. It is called again to load a saved one, so only the options may shape it.

        If it takes a third argument, `groups`, that says how many groups each attribute has.
        """

    def loss(self, module: nn.Module, batch: Batch, run: Run) -> Tensor:
        """One number for a batch of training rows."""
        return batch.mean(nn.functional.cross_entropy(module(batch.features), batch.labels, reduction="none"))

    def train(self, module: nn.Module, run: Run) -> None:
        """Minimise `loss` in place. After each epoch, log its mean, and the accuracy on the validation rows."""
        settings, held = run.settings, run.validation
        kind = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.AdamW
        optimizer = kind(module.parameters(), lr=settings.learning_rate, weight_decay=settings.weight_decay)
        steps = settings.epochs * run.steps
        with progress.bar("Training", steps) as advance:
            for epoch in range(settings.epochs):
                module.train()
                losses = []
                for step, batch in enumerate(run.epoch(), epoch * run.steps):
                    optimizer.param_groups[0]["lr"] = learning_rate(settings, step, steps)
                    optimizer.zero_grad()
                    loss = self.loss(module, batch, run)
                    loss.backward()
                    if settings.optimizer == "sgd":  # its rate suits a linear model, and a deeper one would diverge
                        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                    optimizer.step()
                    losses.append(loss.detach())
                    advance(1)
                run.log("training_loss", torch.stack(losses).mean())
                with torch.no_grad():
                    run.log("validation_acc", held.mean(module.eval()(held.features).argmax(1) == held.labels))

    def fit_run(self, run: Run) -> nn.Module:
        task = run.task
        module = _built(self, task.inputs, task.classes, task.group_counts).to(task.device)
        with flushing_denormals():
            self.train(module.train(), run)
        return module.eval()


def _built(method: Any, inputs: int, classes: int, groups: Sequence[int]) -> nn.Module:
    told = {"groups": list(groups)} if "groups" in inspect.signature(method.build).parameters else {}
    return method.build(inputs, classes, **told)


class Estimator(Separate):
    """An estimator, saved by skops. Its `predict` decides, so a score is 1 for that class and else 0."""

    def score(self, features: Tensor) -> Tensor:
        return torch.eye(self.classes)[np.asarray(self.model.predict(features.cpu().numpy()), np.int64)]

    def learned(self) -> Arrays:
        import skops.io

        return {"skops": np.frombuffer(skops.io.dumps(self.model, compression=8), np.uint8)}

    def restore(self, method: Any, learned: Arrays) -> Any:
        import skops.io

        content, fresh = learned["skops"].tobytes(), method.build()
        built = (type(each) for each in (fresh, *fresh.get_params().values()) if hasattr(each, "get_params"))
        trusted = {*_SCIKIT_LEARNS, *method.trusted, *(f"{each.__module__}.{each.__name__}" for each in built)}
        if unknown := sorted(set(skops.io.get_untrusted_types(data=content)) - trusted):
            raise TypeError(f"the estimator holds {unknown}; name them in the `trusted` of {type(method).__name__}")
        return skops.io.loads(content, trusted=list(trusted))

    @property
    def model_name(self) -> str:
        return type(_last_step(self.model)[1]).__name__

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        classifier = _EstimatorClassifier(self, schema, encoder, False, device)
        if not hasattr(self.model, "predict_proba"):
            classifier.gives = None
        return classifier


class _EstimatorClassifier(Encoded):
    """Scores come from `predict_proba`. Decisions do not, since an estimator may cut it anywhere."""

    predictor: Estimator

    def scores(self, sample: Sample) -> np.ndarray:
        if self.gives is None:
            return super().scores(sample)
        estimator, seen = self.predictor.model, self.predictor.seen
        chances = in_blocks(lambda rows: estimator.predict_proba(seen(as_tensor(rows)).numpy()), self.encoder, sample)
        scores = np.zeros((len(chances), len(self.schema.classes)))
        scores[:, estimator.classes_] = chances  # a rare class may have had no training row
        return scores


class EstimatorMethod(SeedBySeed):
    """A method whose model is a scikit-learn classifier, or a pipeline that ends in one.

    Write `build`, and `train` if a plain `fit` on the training rows is not what you want. Each seed gets its own
    estimator, with every `random_state` drawn from that seed. It is saved with skops, which runs no code from the
    file: besides scikit-learn's types and those that `build` returns, only the types named in `trusted` are loaded.

    Example:
        @dataclass(frozen=True)
        class Forest(EstimatorMethod):
            trees: Count = option(100, "how many")

            def build(self) -> RandomForestClassifier:
                return RandomForestClassifier(self.trees)
    """

    trusted: ClassVar[tuple[str, ...]] = ()  # as "module.Class"

    predictor_class = Estimator
    needs_gradients = False
    unused_settings = ("epochs", "batch_size", "hidden", "leaves", "learning_rate", "weight_decay", "schedule")

    @abstractmethod
    def build(self) -> Any:
        """An estimator that has not been fitted."""

    def train(self, estimator: Any, run: Run) -> None:
        """Fit `estimator` in place, on the training rows and their weights."""
        from sklearn.utils.validation import has_fit_parameter

        rows = run.training
        features, labels, weights = (each.cpu().numpy() for each in (rows.features, rows.labels, rows.weights))
        prefix, last = _last_step(estimator)
        if (weights == weights[0]).all():
            estimator.fit(features, labels)
        elif has_fit_parameter(last, "sample_weight"):
            estimator.fit(features, labels, **{f"{prefix}sample_weight": weights * len(weights)})
        else:
            raise Declined(f"{type(last).__name__} takes no row weights")

    def fit_run(self, run: Run) -> Any:
        from sklearn.base import clone

        estimator, (generator,) = clone(self.build()), run.task.generators("estimator")
        states = [name for name in sorted(estimator.get_params()) if name.rpartition("__")[2] == "random_state"]
        estimator.set_params(**{name: int(generator.integers(2**31)) for name in states})
        self.train(estimator, run)
        return estimator


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The classifier at the end of a pipeline, and the prefix that sends it an argument of `fit`."""
    if not hasattr(estimator, "steps"):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = _last_step(step)
    return f"{name}__{prefix}", last
