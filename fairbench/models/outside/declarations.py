"""What a Python model says about its own inputs: their names, categories and ranges, and those that it discards."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

# As scikit-learn, CatBoost, XGBoost and LightGBM spell it.
_NAME_ATTRIBUTES = ("feature_names_in_", "feature_names_", "feature_names", "feature_name")


def input_names(model: Any) -> list[Any] | None:
    """The columns that `model` was fitted on, if it or the estimator that it wraps recorded them."""
    for estimator in _with_inner(model):
        for attribute in _NAME_ATTRIBUTES:
            names = getattr(estimator, attribute, None)
            names = names() if callable(names) else names
            if names is not None and len(names):
                return list(names)
    return None


def input_count(model: Any) -> int | None:
    return next(filter(None, (getattr(each, "n_features_in_", None) for each in _with_inner(model))), None)


def are_placeholders(names: Sequence[Any]) -> bool:
    """Whether a library made the names up for an array's columns, as in Column_0, f0, x1 or 0."""
    return all(re.fullmatch(r"(Column_|f|x)?\d+", str(name)) for name in names)


def known_categories(model: Any, names: Sequence[Any]) -> dict[Any, list[Any]]:
    """The categories of each input that goes straight to one of scikit-learn's encoders, by the input's name."""
    known: dict[Any, list[Any]] = dict(getattr(model, "known_categories_", {}))
    for step, columns in _first_readers(model, names):
        categories = getattr(step, "categories_", ())
        if len(categories) == len(columns):
            known.update(zip(columns, map(list, categories), strict=True))
    return known


def known_ranges(model: Any, names: Sequence[Any]) -> dict[Any, tuple[float, float]]:
    """The centre or the range that a scaler recorded for each input."""
    known: dict[Any, tuple[float, float]] = {}
    for step, columns in _first_readers(model, names):
        centres = getattr(step, "mean_", getattr(step, "center_", ()))
        lows, highs = (np.asarray(getattr(step, end, centres)) for end in ("data_min_", "data_max_"))
        if lows.shape == (len(columns),):
            # A column in far smaller units still lies inside a range that starts at 0.
            known.update(zip(columns, zip(lows + (highs - lows) / 500, highs, strict=True), strict=True))
    return known


def used_inputs(model: Any, names: Sequence[Any]) -> set[Any]:
    """The inputs that a pipeline's first step does not discard."""
    return {name for step, columns in _first_steps(model, names) if step != "drop" for name in columns}


def _first_readers(model: Any, names: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """As `_first_steps`, but past any step that only fills in missing cells, which leaves the others as they are."""
    for step, columns in _first_steps(innermost(model), names):
        while getattr(step, "steps", None):
            step = next((each for _, each in step.steps if type(each).__name__ != "SimpleImputer"), None)
        yield step, columns


def innermost(model: Any) -> Any:
    """The estimator that a wrapper passes its inputs to unchanged, so as to calibrate, cut or correct its scores."""
    name = type(model).__name__
    if name == "CalibratedClassifierCV":
        return innermost(model.calibrated_classifiers_[0].estimator)
    if name in ("FixedThresholdClassifier", "TunedThresholdClassifierCV", "FrozenEstimator"):
        return innermost(getattr(model, "estimator_", model.estimator))
    if name == "RepairedClassifier" and model.correction.needed == model.correction.coding.names:
        return innermost(model.old.owner)
    return model


def _with_inner(model: Any) -> list[Any]:
    """`model`, and the fitted estimators that Fairlearn's wrappers pass their input to."""
    if not type(model).__module__.startswith("fairlearn."):
        return [model]
    return [model, getattr(model, "estimator_", None), *getattr(model, "predictors_", ())]


def _first_steps(model: Any, names: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each transformer or estimator that is the first to see some of the inputs, with those inputs."""
    kind = scikit_kind(model)
    if kind == "ColumnTransformer":
        for name, step, _ in model.transformers_:
            places = model._transformer_to_input_indices[name]
            if len(places):
                yield step, [names[place] for place in places]
    elif kind == "Pipeline" and scikit_kind(model[0]) in ("ColumnTransformer", "Pipeline"):
        yield from _first_steps(model[0], names)
    elif kind in ("GridSearchCV", "RandomizedSearchCV"):
        yield from _first_steps(model.best_estimator_, names)
    elif kind == "HistGradientBoostingClassifier" and getattr(model, "_preprocessor", None) is not None:
        yield from _first_steps(model._preprocessor, names)
    else:
        yield model, list(names)


def scikit_kind(model: Any) -> str:
    """The name of a class of scikit-learn's own. A subclass has none, since it may compute something else."""
    return type(model).__name__ if type(model).__module__.startswith("sklearn.") else ""
