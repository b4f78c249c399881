"""Methods that bring a scikit-learn estimator."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.errors import Declined
from fairbench.methods.seed_by_seed import SeedBySeed, Separate
from fairbench.models.interface import Classifier, Sample
from fairbench.models.predictor import Arrays, Encoded, as_tensor, in_blocks
from fairbench.training.run import Run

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
        return _EstimatorClassifier(self, schema, encoder)


class _EstimatorClassifier(Encoded):
    """Scores come from `predict_proba`. Decisions do not, since an estimator may cut it anywhere."""

    def __init__(self, predictor: Estimator, schema: Schema, encoder: Encoder) -> None:
        super().__init__(predictor, schema, encoder, margins=False, device="cpu")
        self.estimator, self.seen = predictor.model, predictor.seen
        self.gives = "probabilities" if hasattr(self.estimator, "predict_proba") else None

    def scores(self, sample: Sample) -> np.ndarray:
        if self.gives is None:
            return super().scores(sample)
        chances = in_blocks(
            lambda features: self.estimator.predict_proba(self.seen(as_tensor(features)).numpy()), self.encoder, sample
        )
        scores = np.zeros((len(chances), len(self.schema.classes)))
        scores[:, self.estimator.classes_] = chances  # a rare class may have had no training row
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
