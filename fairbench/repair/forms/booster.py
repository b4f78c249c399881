"""XGBoost and LightGBM, which come back as one model of the same library."""

import copy
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.models.interface import Classifier, Sample
from fairbench.models.outside.model import Outside
from fairbench.models.trees.boosters import Booster, LightGBM, XGBoost
from fairbench.models.trees.ensemble import NEARLY_ZERO, Ensemble
from fairbench.models.trees.xgboost_json import parse
from fairbench.repair.forms import lightgbm_file, xgboost_file
from fairbench.repair.forms.form import PICKLES, OutsideForm, added_forest, pickled
from fairbench.repair.forms.repair_plan import Plan

_ROWS_COUNTED = 5_000


class BoosterForm(OutsideForm):
    """Where the user gave one of the library's objects, the result is of its class."""

    content: bytes  # the file of what was built

    def __init__(self, model: Classifier, outside: Outside, booster: Booster, ensemble: Ensemble) -> None:
        super().__init__(model, outside)
        self.booster, self.ensemble = booster, ensemble
        self.zero_missing = np.unique(ensemble.input[ensemble.zero_missing]).tolist()
        given = getattr(outside.given, "__self__", outside.given)
        self.given = given if type(given).__module__.startswith(booster.library) else None

    def inputs(self, sample: Sample) -> np.ndarray:
        inputs = self.ensemble.compared(self.booster.inputs(self.cells(sample)))
        zeros = (np.abs(inputs) <= NEARLY_ZERO) & np.isin(np.arange(self.ensemble.inputs), self.zero_missing)
        return np.where(zeros, np.nan, inputs)

    def categorical(self) -> np.ndarray:
        return np.isin(np.arange(self.ensemble.inputs), self.ensemble.input[self.ensemble.sets[:, 0] >= 0])

    def check_file(self, path: Path) -> None:
        suffix, is_xgboost = path.suffix.lower(), isinstance(self.booster, XGBoost)
        if suffix in PICKLES and self.given is not None:
            return
        if suffix in (*PICKLES, ".onnx", ".skops", ".safetensors") or is_xgboost != (suffix in (".json", ".ubj")):
            wanted = (
                "XGBoost model, so end it in .json or .ubj" if is_xgboost else "LightGBM text file, so end it in .txt"
            )
            raise InputError(
                f"--to {path} names another format. The new model is {'an' if is_xgboost else 'a'} {wanted}."
            )

    def build(self, plan: Plan, sample: Sample) -> Any:
        self.content = self._content(plan, sample)
        return self._loaded(self.content)

    def as_saved(self, built: Any, path: Path | None) -> Any:
        if path and path.suffix.lower() in PICKLES:
            return super().as_saved(built, path)
        content = self._file(path)
        return type(self.booster)(content) if self.given is None else self._loaded(content)

    def write(self, built: Any, path: Path) -> None:
        write_file(path, pickled(built) if path.suffix.lower() in PICKLES else self._file(path))

    def _file(self, path: Path | None) -> bytes:
        return xgboost_file.to_ubjson(parse(self.content)) if path and path.suffix.lower() == ".ubj" else self.content

    def _loaded(self, content: bytes) -> Any:
        if not importlib.util.find_spec(self.booster.library):
            return type(self.booster)(content)
        library = importlib.import_module(self.booster.library)
        source = (
            {"model_file": bytearray(content)} if library.__name__ == "xgboost" else {"model_str": content.decode()}
        )
        if self.given is None or type(self.given).__name__ == "Booster":
            return library.Booster(**source)
        # Both libraries' estimators keep their model here, and LGBMClassifier has no public way to set it.
        estimator = copy.deepcopy(self.given)
        estimator._Booster = library.Booster(**source)
        if isinstance(self.booster, LightGBM):
            estimator._best_iteration = 0
        return estimator

    def _content(self, plan: Plan, sample: Sample) -> bytes:
        """The old trees stay as they are, unless something is averaged out of them or they are no plain sum."""
        content, is_xgboost = self.booster.content, isinstance(self.booster, XGBoost)
        old_file: Any = parse(content) if is_xgboost else content.decode()
        keep = not plan.averages and (xgboost_file if is_xgboost else lightgbm_file).has_plain_trees(old_file)
        forest = added_forest(plan, list(self.outside.order), len(self.ensemble.base))
        if not keep:
            forest = [old + new for old, new in zip(self.rewritten(self.ensemble, plan, sample), forest, strict=True)]
        inputs = self.inputs(sample.take(np.arange(0, len(sample), 1 + len(sample) // _ROWS_COUNTED)))
        forest = [[tree.counted(inputs) for tree in trees] for trees in forest]
        if is_xgboost:
            return xgboost_file.to_json(xgboost_file.with_trees(old_file, forest, self.booster.rounds * keep))
        return lightgbm_file.with_trees(old_file, forest, keep, self.zero_missing).encode()
