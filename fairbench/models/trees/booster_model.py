"""An XGBoost or LightGBM model, bound to a table. Where its file cannot say how it was fed, the user is asked."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.errors import InputError
from fairbench.models.interface import Threshold
from fairbench.models.outside.model import Offer
from fairbench.models.outside.python import PythonModel
from fairbench.models.trees.boosters import Booster, XGBoost, adopt, is_search
from fairbench.models.trees.training_rows import Paths, some_rows


class BoosterModel(PythonModel):
    owner: Booster

    def choose(self, offer: Offer) -> pd.DataFrame:
        cells = super().choose(offer)
        self.takes_array, self.has_plain_trees = False, self.owner.ensemble is not None
        return cells

    def known_categories(self, cells: pd.DataFrame, offer: Offer) -> dict[str, list[Any]]:
        # Parquet keeps the order of categories that are text, and stores those that are numbers as plain numbers.
        typed = cells.select_dtypes("category") if offer.table.layout["format"] != "DataFrame" else {}
        unordered = [name for name in typed if cells[name].cat.categories.dtype.kind in "iuf"]
        numbers = [name for name in offer.confirmed if name in unordered or name not in cells.select_dtypes("category")]
        self.warnings += self.owner.fit_table(cells, [*offer.codes, *numbers], unordered)
        return dict(self.owner.known_categories or {})

    def own_threshold(self) -> Threshold | None:
        cut, *others = self.owner.cuts
        if others:
            raise InputError(
                "The model gives a raw margin (binary:logitraw), and does not say where that is cut. Give --threshold "
                f"0.5 if you cut the margin at 0; or --threshold {others[0]:.7f} if at 0.5, as XGBClassifier does."
            )
        return None if cut == 0.5 else Threshold(self.order[1], cut)

    def check_feeding(self, offer: Offer) -> None:
        booster, rows = self.owner, self.sample.take(some_rows(len(self.sample)))
        inputs = booster.inputs(self.cells(rows))
        if isinstance(booster, XGBoost):
            booster.check_reading(inputs)
        trees = booster.ensemble
        if trees is None or offer.stated.model_missing is not None or not np.isnan(trees.missing):
            return
        # XGBoost records the types of a DataFrame's columns, so a model with none may have had a sparse matrix.
        untyped = isinstance(booster, XGBoost) and not booster.document.types
        paths = Paths(trees, trees.compared(inputs))
        if (value := paths.stand_in(untyped)) is not None:
            sparse = ", as it is in a sparse matrix" if value == 0 else ""
            raise InputError(
                f"The model's trees suggest that {value} was a missing value in training{sparse}, which its file does "
                f"not record, and that changes its scores. If so, add --model-missing={value}; if {value} was a "
                "number like any other, add --model-missing none."
            )
        as_written = inputs.copy()
        for slot, feed in enumerate(self.feeding):
            if feed.missing and feed.codes is None and slot not in booster.categories:
                as_written[:, slot] = pd.to_numeric(self._rewriter.frame[feed.column], errors="coerce")[rows.origins]
        if any(feed.missing for feed in self.feeding) and paths.is_likelier(trees.compared(as_written)):
            raise InputError(
                "The model's trees suggest that it took the values in --missing as numbers in training. If so, add "
                "--model-missing none; if they were missing for the model too, name them in --model-missing."
            )


def as_outside(model: Any) -> BoosterModel | None:
    """A booster, or one of these libraries' objects or its `predict` method, as a model to audit."""
    if getattr(model, "__name__", "") in ("predict", "predict_proba"):
        model = getattr(model, "__self__", None)
    if is_search(model):
        model = model.best_estimator_
    booster = adopt(model)
    return BoosterModel(booster, booster.library) if booster else None
