"""A repaired model as a scikit-learn compatible wrapper. Saved pickles name these classes and their attributes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from fairbench.models.interface import Scale, Threshold, as_logits, on_scale
from fairbench.models.outside.feeding import find_name
from fairbench.models.outside.model import Outside
from fairbench.models.trees.ensemble import Ensemble

_MOST_CATEGORIES = 1_000
_FEWEST_ROWS = 10  # a rarer category could point to a person, so a saved model never holds it


@dataclass(frozen=True)
class Coding:
    """How the old model's columns become numbers: those that are `read`, and any in `categories` by its place there."""

    names: list[Any]
    read: list[Any]
    categories: dict[Any, list[Any]]

    @classmethod
    def of(cls, cells: pd.DataFrame) -> Self:
        """It lists the values that many rows share, the commonest first."""
        counted = {name: column.value_counts() for name, column in cells.items() if column.dtype.kind not in "biufM"}
        commonest = {
            name: counts.index[counts >= _FEWEST_ROWS][:_MOST_CATEGORIES].tolist() for name, counts in counted.items()
        }
        return cls(list(cells.columns), list(cells.columns), commonest)

    def only(self, inputs: np.ndarray) -> Self:
        """It forgets the other columns' values, which may be people's names."""
        read = [self.names[index] for index in inputs]
        return replace(
            self, read=read, categories={name: self.categories[name] for name in read if name in self.categories}
        )

    def inputs(self, cells: pd.DataFrame) -> np.ndarray:
        """[rows, columns]. A missing cell, a rare or unseen category and an absent column are NaN."""
        inputs = np.full((len(cells), len(self.names)), np.nan)
        for index, name in enumerate(self.names):
            if name not in self.read or (column := cells.get(name)) is None:
                continue
            if name in self.categories:
                codes = pd.Index(self.categories[name], dtype=object).get_indexer(column.astype(object))
                inputs[:, index] = np.where(codes < 0, np.nan, codes)
            elif column.dtype.kind == "M":
                inputs[:, index] = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.days
            else:
                inputs[:, index] = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
        return inputs


@dataclass(frozen=True)
class Correction:
    """All that was found for one old model. Classes are in fairbench's order, and `order` lists them in the model's.

    Each of `stand_ins` is a one-row table of the columns that it fixes, with its share.
    """

    coding: Coding
    scale: Scale | None
    stand_ins: list[tuple[pd.DataFrame, float]]
    trees: Ensemble
    threshold: Threshold | None
    order: list[int]
    classes: np.ndarray

    @property
    def needed(self) -> list[Any]:
        return [name for name in self.coding.names if not all(name in fixed for fixed, _ in self.stand_ins)]


class RepairedClassifier(ClassifierMixin, BaseEstimator):
    """An old model with a correction added to its log-odds. `mitigate` returns one, already fitted.

    It takes what the old model took: a DataFrame with `feature_names_in_`, or an array with all of the old model's
    columns in order. `predict` applies the threshold that it was repaired at. Save it with joblib or pickle; it needs
    fairbench to load.

    Example:
        repaired = fairbench.mitigate(pipeline, dataset=table, label="repaid", sensitive="sex", require="spd <= 0.05")
        joblib.dump(repaired.model, "fairer.joblib")
        joblib.load("fairer.joblib").predict(table)
    """

    def __init__(self, old: Outside, correction: Correction) -> None:
        self.old, self.correction = old, correction

    @property
    def classes_(self) -> np.ndarray:
        return self.correction.classes

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.correction.needed, dtype=object)

    @property
    def known_categories_(self) -> dict[Any, list[Any]]:
        """Those that the old model lists, so that an audit feeds both alike."""
        names = dict(zip(self.old.taken, self.correction.coding.names, strict=True))
        return {names[column]: known for column, known in self.old.known.items()}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Does nothing, as with scikit-learn's FrozenEstimator: fitting again would undo what the test rows showed."""
        return self

    def predict(self, X: Any) -> np.ndarray:
        scores, threshold = on_scale(self._logits(X), self.correction.scale), self.correction.threshold
        decisions = threshold.decide(scores) if threshold else scores.argmax(axis=1)
        return self.classes_[np.argsort(self.correction.order)[decisions]]

    @available_if(lambda self: self.correction.scale == "probabilities")
    def predict_proba(self, X: Any) -> np.ndarray:
        return on_scale(self._logits(X), "probabilities")[:, self.correction.order]

    def decision_function(self, X: Any) -> np.ndarray:
        margins = on_scale(self._logits(X), "margins")[:, self.correction.order]
        return margins[:, 1] if margins.shape[1] == 2 else margins

    def _logits(self, X: Any) -> np.ndarray:
        correction, names = self.correction, self.correction.coding.names
        X = X.toarray() if sparse.issparse(X) else X
        if isinstance(X, pd.DataFrame):  # LightGBM records "at home" as "at_home", and takes either
            X = X.rename(columns={find_name(str(name), list(map(str, X.columns))): name for name in names})
        by_name = isinstance(X, pd.DataFrame) and set(correction.needed) <= set(X.columns)
        if not by_name and (isinstance(X, pd.DataFrame) or np.shape(X)[1:] != (len(names),)):
            raise ValueError(f"Give a DataFrame with the columns {correction.needed}, or an array of {names} in order.")
        cells = X[correction.needed].reset_index(drop=True) if by_name else pd.DataFrame(X, columns=names)
        logits = correction.trees.margins(correction.coding.inputs(cells))
        for fixed, share in correction.stand_ins:
            copies = fixed.take(np.zeros(len(cells), dtype=np.intp)).reset_index(drop=True)
            changed = pd.concat([cells.drop(columns=fixed.columns, errors="ignore"), copies], axis=1)
            logits += share * as_logits(self.old.score_cells(changed[names]), correction.scale)
        return logits

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"<RepairedClassifier on {', '.join(map(str, self.correction.needed))}>"[:N_CHAR_MAX]
