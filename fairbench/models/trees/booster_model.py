"""An XGBoost or LightGBM model, bound to a table. Where its file cannot say how it was fed, the user is asked."""

from typing import Any

import pandas as pd

from fairbench.errors import InputError
from fairbench.models.interface import Threshold
from fairbench.models.outside.offer import Offer
from fairbench.models.outside.python import PythonModel
from fairbench.models.trees.boosters import Booster, XGBoost, adopt, is_search
from fairbench.models.trees.training_rows import some_rows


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

    def inspect(self, cells: pd.DataFrame) -> None:
        if isinstance(self.owner, XGBoost):
            self.owner.check_reading(self.owner.inputs(cells.iloc[some_rows(len(cells))]))


def as_outside(model: Any) -> BoosterModel | None:
    """A booster, or one of these libraries' objects or its `predict` method, as a model to audit."""
    if getattr(model, "__name__", "") in ("predict", "predict_proba"):
        model = getattr(model, "__self__", None)
    if is_search(model):
        model = model.best_estimator_
    booster = adopt(model)
    return BoosterModel(booster, booster.library) if booster else None
