"""XGBoost and LightGBM, which come back as one model of the same library."""

import copy
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.errors import InputError
from fairbench.models.interface import Classifier, Sample
from fairbench.models.trees.boosters import LightGBM, XGBoost
from fairbench.models.trees.ensemble import NEARLY_ZERO, Ensemble
from fairbench.models.trees.xgboost_json import parse
from fairbench.repair.forms import lightgbm_file, xgboost_file
from fairbench.repair.forms.form import Form, Plan, is_pickle

_ROWS_COUNTED = 20_000
_XGBOOST, _OTHERS = (".json", ".ubj"), (".onnx", ".skops", ".safetensors")  # LightGBM takes any other suffix


class BoosterForm(Form):
    """Where the user gave one of the library's objects, the result is of its class."""

    content: bytes  # the file of what was built

    def __init__(self, model: Classifier, booster: XGBoost | LightGBM, ensemble: Ensemble) -> None:
        self.model, self.booster, self.ensemble = model, booster, ensemble
        self.is_xgboost = booster.library == "xgboost"
        inputs = np.arange(ensemble.inputs)
        self.categorical = np.isin(inputs, ensemble.categorical)
        self.zero_missing = np.isin(inputs, ensemble.input[ensemble.zero_missing])
        given = getattr(booster.given, "__self__", booster.given)
        self.given = given if type(given).__module__.startswith(booster.library) else None

    def inputs(self, sample: Sample) -> np.ndarray:
        inputs = self.ensemble.compared(self.booster.inputs(self.booster.cells(self.model.own_rows(sample))))
        zeros = (np.abs(inputs) <= NEARLY_ZERO) & self.zero_missing
        return np.where(zeros, np.nan, inputs)

    def check_file(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if is_pickle(path):
            fits = self.given is not None
        else:
            fits = suffix in _XGBOOST if self.is_xgboost else suffix not in (*_XGBOOST, *_OTHERS)
        if not fits:
            wanted = (
                "an XGBoost model, so end it in .json or .ubj"
                if self.is_xgboost
                else "a LightGBM text file, so end it in .txt"
            )
            raise InputError(f"--to {path} names another format. The new model is {wanted}.")

    def build(self, plan: Plan) -> Any:
        """The old trees stay as they are, unless the plan rewrites them or they are no plain sum."""
        old = self.booster
        keep = old.is_plain_sum and not plan.rewrites
        if keep:
            forest = plan.forest(old.order, len(self.ensemble.base))
        else:
            forest = self.rewritten(self.ensemble, old.order, plan)
        inputs = self.inputs(plan.sample.at_most(_ROWS_COUNTED))
        forest = [[tree.counted(inputs, np.arange(len(inputs))) for tree in trees] for trees in forest]
        if isinstance(old, XGBoost):
            self.content = xgboost_file.with_trees(old.content, forest, old.rounds if keep else 0, old.is_estimator)
        else:
            is_negated = len(forest) == 1 and not plan.favorable[old.order[1]]
            directions = -plan.directions if is_negated else plan.directions
            self.content = lightgbm_file.with_trees(old.text, forest, keep, self.zero_missing, directions).encode()
        return self._loaded(self.content)

    def to_bytes(self, built: Any, path: Path | None) -> bytes:
        return xgboost_file.to_ubjson(parse(self.content)) if path and path.suffix.lower() == ".ubj" else self.content

    def as_saved(self, built: Any, path: Path | None) -> Any:
        if is_pickle(path):
            return super().as_saved(built, path)
        content = self.to_bytes(built, path)
        return type(self.booster)(content) if self.given is None else self._loaded(content)

    def _loaded(self, content: bytes) -> Any:
        if not importlib.util.find_spec(self.booster.library):
            return type(self.booster)(content)
        source = {"model_file": bytearray(content)} if self.is_xgboost else {"model_str": content.decode()}
        native = importlib.import_module(self.booster.library).Booster(**source)
        if self.given is None or type(self.given).__name__ == "Booster":
            return native
        # Both libraries' estimators keep their model here, and LGBMClassifier has no public way to set it.
        estimator = copy.deepcopy(self.given)
        estimator._Booster = native
        if not self.is_xgboost:
            estimator._best_iteration = 0
        return estimator
