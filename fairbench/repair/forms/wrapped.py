"""Any other model, which comes back inside a `RepairedClassifier`."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.errors import InputError, first_line
from fairbench.models.corrected.wrapper import Coding, Correction, RepairedClassifier
from fairbench.models.interface import Classifier, Sample, Threshold
from fairbench.models.outside.model import Outside
from fairbench.repair.forms.form import Form, Plan, is_pickle


class WrapperForm(Form):
    def __init__(self, model: Classifier, outside: Outside) -> None:
        for note in outside.warnings:
            # The old model takes either the categories or their numbers, and a wrapper could not tell which it got.
            if note.code == "category_order":
                raise InputError(f"{note} State that order with --codes. The new model then takes those numbers.")
        self.model, self.outside = model, outside
        self.coding = Coding.of(outside.cells(outside.sample))
        # Two codes split as well as numbers do, and a number can be held to a direction.
        self.categorical = np.array([len(self.coding.categories.get(name, ())) > 2 for name in self.coding.names])

    def cells(self, sample: Sample) -> pd.DataFrame:
        return self.outside.cells(self.model.own_rows(sample))

    def inputs(self, sample: Sample) -> np.ndarray:
        return self.coding.inputs(self.cells(sample))

    def check_file(self, path: Path) -> None:
        if not is_pickle(path):
            raise InputError(
                f"--to {path} names another format. The new model is a Python wrapper around the old one, "
                "so end it in .joblib or .pkl."
            )
        try:
            pickle.dumps(self.outside.detached())
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                f"The old model cannot be pickled ({first_line(error)}), so its wrapper cannot be saved. "
                "Define it at the top level of a module, or leave out `to`."
            ) from None

    def build(self, plan: Plan) -> RepairedClassifier:
        # A column that the old model takes and discards, as a pipeline may an attribute, need not be given.
        unread = [at for at, name in enumerate(self.model.schema.names) if name not in self.model.columns]
        discarded = self.fed_by(plan.sample, unread)
        stand_ins, everyone = [], self.cells(plan.sample)
        # Where a column has no common value, as with names, it must be given after all.
        discarded &= [bool(self.coding.categories.get(name, True)) for name in self.coding.names]
        for rows, fixed, shares in plan.parts:
            cells = self.cells(rows).loc[:, fixed | discarded]
            for name in cells.columns:
                cells[name] = self._impersonal(cells[name], everyone[name], fixed[self.coding.names.index(name)])
            stand_ins += [(cells.iloc[[index]].copy(), float(share)) for index, share in enumerate(shares)]
        order = list(self.outside.order)
        vocabulary = None if self.outside.owner is None else self.outside.vocabulary
        classes = self.model.schema.label_values(np.array(order)) if vocabulary is None else np.array(vocabulary)
        trees = plan.ensemble(len(self.coding.names))
        correction = Correction(
            self.coding.only(trees.used), self.model.gives, stand_ins, trees, self.model.threshold, order, classes
        )
        return RepairedClassifier(self.outside.detached(), correction)

    def _impersonal(self, cells: pd.Series, everyone: pd.Series, is_read: bool) -> pd.Series:
        """`cells` without rare categories or extreme numbers. One that is not read becomes a usual value."""
        if cells.name not in self.coding.categories:
            if cells.dtype.kind == "b" or everyone.isna().all():
                return cells
            low, high = everyone.quantile([0.01, 0.99] if is_read else [0.5, 0.5], interpolation="nearest")
            return cells.clip(low, high).astype(cells.dtype)
        common = self.coding.categories[cells.name]
        cells = cells.where(cells.isna() | cells.isin(common), common[0] if common else None)
        # A categorical type lists every value. A model that reads the column may go by their order.
        return cells.cat.remove_unused_categories() if cells.dtype == "category" and not is_read else cells

    def at(self, built: RepairedClassifier, threshold: Threshold | None) -> RepairedClassifier:
        return RepairedClassifier(built.old, replace(built.correction, threshold=threshold))

    def as_saved(self, built: RepairedClassifier, path: Path | None) -> Any:
        # The audit applies the threshold, and takes margins for scores only if the model's decisions are their signs.
        return self.at(super().as_saved(built, path), None)
