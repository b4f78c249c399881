"""Python models that need more than a table of their columns, or that say more of them."""

import inspect
import re
from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number
from fairbench.errors import InputError
from fairbench.models.outside.feeding import native_cells
from fairbench.models.outside.model import Outside
from fairbench.models.outside.offer import Offer
from fairbench.models.outside.python import PythonModel


def adapt(model: Any) -> Outside:
    """An estimator, one of its methods or a function, behind the one interface."""
    if isinstance(model, Outside):
        return model
    owner = getattr(model, "__self__", model)
    if type(owner).__module__.startswith("statsmodels.") and hasattr(owner, "model"):
        return PythonModel(Regression(owner), "statsmodels")
    if type(owner).__module__ == "catboost.core" and owner.is_fitted():
        return CatBoost(model)
    predict = getattr(owner, "predict", None)
    if inspect.ismethod(predict) and "sensitive_features" in inspect.signature(predict).parameters:
        return GroupAware(model)
    return PythonModel(model)


class Regression:
    """A statsmodels result as an estimator. Without a formula, its own `predict` ignores the columns' names."""

    def __init__(self, result: Any) -> None:
        self.result, self.terms, data = result, list(result.model.exog_names), result.model.data
        if formula := getattr(result.model, "formula", None):
            right = str(formula).partition("~")[2]
            names = [name for name in data.frame.columns if re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", right)]
        else:
            names = [name for name in self.terms if name != "const"]
        self.feature_names_in_, self.has_formula = names, bool(formula)

    def predict(self, cells: pd.DataFrame | np.ndarray) -> Any:
        if self.has_formula:
            return self.result.predict(cells)
        design = np.asarray(cells, dtype=np.float64)
        if "const" in self.terms:
            design = np.insert(design, self.terms.index("const"), 1.0, axis=1)
        return self.result.predict(design)


class CatBoost(PythonModel):
    """It is audited through its own `predict`, but tells which inputs its trees split on, and where."""

    def choose(self, offer: Offer) -> pd.DataFrame:
        """It takes no missing category, so a word such as "None" was a category in training."""
        cells = super().choose(offer)
        for name in cells.columns[self.owner.get_cat_feature_indices()].intersection(offer.table.raw.columns):
            if cells[name].hasnans and not offer.table.has_types:
                cells[name] = offer.table.raw[name].replace("", np.nan)
        return cells

    @property
    def used(self) -> list[str]:
        cuts, weights = self.owner.get_borders(), self.owner.get_feature_importance()
        return [name for index, name in enumerate(self.taken) if cuts.get(index) or weights[index] != 0]

    def known_ranges(self) -> dict[str, tuple[float, float]]:
        return {self.taken[index]: (min(cuts), max(cuts)) for index, cuts in self.owner.get_borders().items() if cuts}

    def never_missing(self) -> list[str]:
        return [self.taken[index] for index, rule in self.owner._get_nan_treatments().items() if rule == "AsIs"]

    def unseen_columns(self) -> list[str]:
        """It keeps only hashes of its categories."""
        categorical = {self.taken[index] for index in self.owner.get_cat_feature_indices()}
        cells = self.cells(self.sample).set_axis(self.taken, axis=1)
        return self.columns_of([name for name in categorical & {*self.used} if not self.recognised(name, cells[name])])


class GroupAware(PythonModel):
    """An estimator whose `predict` also takes `sensitive_features`, as Fairlearn's ThresholdOptimizer does."""

    def choose(self, offer: Offer) -> pd.DataFrame:
        features = super().choose(offer)
        offer.table.require(offer.sensitive)
        attributes = native_cells(offer.table, offer.sensitive)
        groups = self._fitted_attributes(attributes.iloc[offer.rows])
        chosen = features.join(attributes[[name for name in groups if name not in features.columns]])
        self.group_places = [chosen.columns.get_loc(name) for name in groups]
        return chosen

    @property
    def used(self) -> list[str]:
        return self.taken

    def apply(self, method: Callable[..., Any], cells: pd.DataFrame) -> Any:
        groups = cells.iloc[:, self.group_places].squeeze(axis=1)
        return super().apply(lambda table: method(table, sensitive_features=groups), cells.iloc[:, : len(self.names)])

    def _fitted_attributes(self, attributes: pd.DataFrame) -> list[str]:
        """The attributes that make up the groups that it was fitted on. It silently refuses everyone in any other."""
        fitted = getattr(getattr(self.owner, "interpolated_thresholder_", self.owner), "interpolation_dict", None)
        if fitted is None and len(attributes.columns):
            return list(attributes.columns)
        # Fairlearn joins several attributes' values with commas.
        known = {tuple(map(_plain, re.split(r"(?<!\\),", str(group)))) for group in fitted or ()}
        for count in set(map(len, known)):
            for names in permutations(attributes.columns, count):
                found = attributes[list(names)].dropna().drop_duplicates().itertuples(index=False)
                if all(tuple(map(_plain, row)) in known for row in found):
                    return list(names)
        listed = "; ".join(map(str, list(fitted or ())[:10]))
        raise InputError(
            f"The model's predict takes sensitive_features, and knows these groups: {listed}. "
            "Name the columns that hold exactly these values with --sensitive."
        )


def _plain(value: object) -> object:
    number = as_number(value)
    return str(value).replace("\\,", ",") if number is None else number
