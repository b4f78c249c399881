"""What every strategy grows its trees on: the inputs that they may read, and the directions that they must keep."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairbench.models.trees.lightgbm_text import read_trees
from fairbench.repair.forms.nodes import Node, forest_of

FOLDS = 3
_SETTINGS = {
    "num_leaves": 16,
    "lambda_l2": 10,
    "max_cat_to_onehot": 8,
    "feature_pre_filter": False,
    "metric": "none",
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}


@dataclass
class Inputs:
    """`values` [rows, inputs] have NaN for a missing cell, and are constant in an input that no tree may read.

    `categorical` and `directions` are [inputs]. A tree may only rise with an input whose direction is 1, and only fall
    with one of -1. `fed` has the inputs [inputs] that each readable column feeds, by its position.

    `weights` and `blocks` are [rows]. A booster may have one output for each fold. `unseen` [rows, folds] marks the
    output that is kept from a row, and `seen` has the rows' weights in the others.
    """

    values: np.ndarray
    categorical: np.ndarray
    directions: np.ndarray
    fed: dict[int, np.ndarray]
    weights: np.ndarray
    blocks: np.ndarray

    def __post_init__(self) -> None:
        # XGBoost and ONNX compare in float32, so no split may fall between two values that it cannot tell apart.
        self.values = self.values.astype(np.float32)
        self.unseen = self.blocks[:, None] % FOLDS == np.arange(FOLDS)
        self.seen = self.weights[:, None] * ~self.unseen

    @property
    def vary(self) -> bool:
        """Whether a tree has anything to split on."""
        cells = np.nan_to_num(self.values, nan=np.inf)
        return bool((cells != cells[0]).any())

    def without(self, positions: tuple[int, ...]) -> "Inputs":
        hidden = np.any([self.fed[at] for at in positions], axis=0)
        return replace(self, values=np.where(hidden, 0, self.values))

    def fit(self, target: np.ndarray, rounds: int, **own: Any) -> Any:
        """A LightGBM booster for `target` [rows], with a strategy's `own` settings."""
        import lightgbm

        settings = _SETTINGS | {"min_data_in_leaf": int(np.clip(len(target) // 100, 5, 50))} | own
        if self.directions.any():
            settings["monotone_constraints"] = self.directions.tolist()
        return lightgbm.train(settings, self._binned.set_label(target), rounds, keep_training_booster=True)

    @cached_property
    def _binned(self) -> Any:
        import lightgbm

        columns = np.flatnonzero(self.categorical).tolist()
        return lightgbm.Dataset(self.values, weight=self.weights, categorical_feature=columns)

    def scored(self, booster: Any) -> np.ndarray:
        """What the trees of a LightGBM `booster` add up to, [rows] or [rows, outputs]."""
        return booster.predict(self.values, raw_score=True, num_threads=1)


def grown(booster: Any, weight: float = 1) -> list[Node]:
    """Trees that add up to `weight` times the sum of a LightGBM `booster`'s outputs."""
    return [tree.mapped(weight) for trees in forest_of(read_trees(booster.model_to_string())) for tree in trees]
