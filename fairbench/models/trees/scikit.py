"""scikit-learn's trees, forests and boosters, alone or at the end of a pipeline.

The pipeline's own steps compute the inputs. All that is read from them is which columns each input depends on.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbench.models.interface import Unrecognised
from fairbench.models.trees import histogram
from fairbench.models.trees.boosters import adopt, is_search
from fairbench.models.trees.classifier import Sources
from fairbench.models.trees.ensemble import Ensemble, Link
from fairbench.models.trees.from_treelite import from_treelite, treelite_errors

_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier")
_SINGLE_TREES = ("DecisionTreeClassifier", "ExtraTreeClassifier")
# One output for each input, which rises or falls with it.
_MONOTONE = (
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("Binarizer", "PowerTransformer", "QuantileTransformer"),
)
_SELECTORS = ("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "RFE", "RFECV")

Found = tuple[Ensemble, Callable[[pd.DataFrame], np.ndarray], Sources, frozenset[str]]


def _kind(step: Any) -> str:
    """The name of a class of scikit-learn's own. A subclass has none, since it may compute something else."""
    return type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""


def read_estimator(model: Any, cells: pd.DataFrame, columns: list[str], named: bool) -> Found | None:
    """The trees that `model` ends in, if it does; a function from `cells` to their inputs; and for those inputs, the
    `sources` and `uneven` of a `Feed`. `columns` are the table's names for `cells`, and a model that is not `named`
    gets an array."""
    *steps, last = _steps(model)

    def transform(table: pd.DataFrame) -> Any:
        result = table if named else table.to_numpy()
        for step in steps:
            result = step.transform(result)
        return result

    booster = adopt(last)
    if (ensemble := _trees(last) if booster is None else booster.ensemble) is None:
        if booster is None:
            return None
        raise Unrecognised("it has linear leaves, or splits of an unusual kind")
    tracer = _Tracer()
    sources = tracer.through(steps, [frozenset({name}) for name in columns], ensemble.inputs)
    finish: Callable[[Any], Any] = _dense
    if booster is not None:
        if isinstance(example := transform(cells), pd.DataFrame):
            if booster.known_categories is None:  # one that is the whole model has met the table already
                booster.fit_table(example, coded=example.select_dtypes(exclude="category").columns)
            tracer.uneven.update(*(sources[index] for index in booster.categories))
            finish = booster.inputs
        elif sparse.issparse(example) and booster.library == "xgboost":
            ensemble = replace(ensemble, missing=0.0)  # to XGBoost, what a sparse matrix leaves out is missing
    elif getattr(last, "_preprocessor", None) is not None:
        # Histogram boosting numbers the categories itself, and puts those columns first.
        tracer.uneven.update(*(sources[index] for index in np.flatnonzero(last.is_categorical_)))
        sources = [sources[index] for index in np.argsort(~last.is_categorical_, kind="stable")]
        finish = last._preprocessor.transform
    return ensemble, lambda table: _dense(finish(transform(table))), sources, frozenset(tracer.uneven)


def _steps(model: Any) -> list[Any]:
    if is_search(model):
        return _steps(model.best_estimator_)
    if _kind(model) == "Pipeline":
        return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in _steps(step)]
    return [model]


def _dense(inputs: Any) -> np.ndarray:
    if isinstance(inputs, pd.DataFrame):
        return inputs.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(inputs.toarray() if sparse.issparse(inputs) else inputs, dtype=np.float64)


def _trees(estimator: Any) -> Ensemble | None:
    kind = _kind(estimator)
    if kind == "HistGradientBoostingClassifier":
        return histogram.from_estimator(estimator)
    if kind not in (*_FORESTS, *_SINGLE_TREES, "GradientBoostingClassifier"):
        return None
    import treelite
    from sklearn.ensemble import RandomForestClassifier

    if kind in _SINGLE_TREES:
        tree, estimator = estimator, RandomForestClassifier(n_estimators=1)
        vars(estimator).update({name: value for name, value in vars(tree).items() if name.endswith("_")})
        estimator.estimators_ = [tree]
    with treelite_errors():
        if kind != "GradientBoostingClassifier":
            return from_treelite(treelite.sklearn.import_model(estimator), "identity", rounds_inputs=True)
        # Treelite counts the rounds that were asked for, which is too many after early stopping.
        grown = treelite.sklearn.import_model(copy.copy(estimator).set_params(n_estimators=len(estimator.estimators_)))
    link: Link = "sigmoid" if estimator.n_classes_ == 2 else "softmax"
    return from_treelite(grown, link, scale=1 + (estimator.loss == "exponential"), rounds_inputs=True)


class _Tracer:
    """Follows columns through fitted transformers, noting those that pass through a step that is not monotone."""

    def __init__(self) -> None:
        self.uneven: set[str] = set()

    def through(self, steps: list[Any], sources: Sources, width: int) -> Sources:
        """The sources of the `width` outputs that `steps` give. After an unknown step, each depends on everything."""
        for step in steps:
            if (found := self._step(step, sources)) is None:
                break
            sources = found
        else:
            if len(sources) == width:
                return sources
        self.uneven.update(*sources)
        return [frozenset[str]().union(*sources)] * width

    def _step(self, step: Any, sources: Sources) -> Sources | None:
        kind = _kind(step)
        if kind in _MONOTONE or (kind == "FunctionTransformer" and step.func is None):
            return sources
        if kind in _SELECTORS:
            return [sources[index] for index in step.get_support(indices=True)]
        if kind == "ColumnTransformer":
            return [
                source
                for name, part, _ in step.transformers_
                if (width := step.output_indices_[name].stop - step.output_indices_[name].start)
                for source in self.through(
                    [] if part == "passthrough" else _steps(part),
                    [sources[index] for index in step._transformer_to_input_indices[name]],
                    width,
                )
            ]
        if kind == "SimpleImputer":
            if not pd.isna(step.missing_values):
                self.uneven.update(*sources)
            kept = np.flatnonzero(~pd.isna(step.statistics_) | step.keep_empty_features)
            return [sources[index] for index in (*kept, *(step.indicator_.features_ if step.add_indicator else ()))]
        if kind == "KBinsDiscretizer" and step.encode == "ordinal":
            return sources
        if (counts := _outputs_of_each(step, kind)) is None:
            return None
        self.uneven.update(*sources)
        return [sources[index] for index in np.repeat(np.arange(len(sources)), counts)]


def _outputs_of_each(step: Any, kind: str) -> Any:
    """How many outputs each input has, for a step that takes its inputs one at a time."""
    if kind == "OneHotEncoder":
        return step._n_features_outs
    if kind == "KBinsDiscretizer":
        return step.n_bins_
    if kind == "TargetEncoder":
        return len(step.encodings_) // step.n_features_in_
    elementwise = kind == "FunctionTransformer" and isinstance(step.func, np.ufunc) and not step.kw_args
    return 1 if kind == "OrdinalEncoder" or elementwise else None
