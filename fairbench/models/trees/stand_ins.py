"""Whether a table writes "missing" as the trees met it in training. Few files say, but their covers show it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fairbench.errors import InputError
from fairbench.models.interface import Sample
from fairbench.models.outside.model import Outside
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.training_rows import Paths, some_rows
from fairbench.results.names import listed

_STAND_INS = (0, -1, -9, -99, -999, -9999, -99999, 99, 999, 9999, 99999)  # what people write for a missing number


def check_missing(outside: Outside, model: WalkedTrees | None) -> None:
    """Stop if `outside` seems to have met missing values in another form. `model` has its trees, if they are known."""
    rows = outside.sample.take(some_rows(len(outside.sample)))
    cells = outside.cells(rows).set_axis(outside.taken, axis=1)
    if model and model.ensemble.has_covers and np.isnan(model.ensemble.missing):
        _check_covers(outside, model, rows, cells)
    for name in outside.never_missing():
        # A column that is mostly blank is more likely a broken join, which has a check of its own.
        if 0.02 < cells[name].isna().mean() <= 0.5 and name in outside.used:
            raise InputError(
                f"The model records that {name!r} was never missing in training, and it is here. If its blanks were "
                "filled, fill them so in the table. If it gets the cells as they are, add --model-missing none."
            )


def _check_covers(outside: Outside, model: WalkedTrees, rows: Sample, cells: pd.DataFrame) -> None:
    """Stop if another choice of missing values fits the trees better, and changes some row's path."""
    paths = Paths(model.trees, model.prepared(rows))

    def read_with(names: Collection[str], *missing: float) -> np.ndarray:
        """The trees' inputs if just these values were `missing` in some inputs. They stay, if the model refuses."""
        feeding = outside.feeding
        outside.feeding = [replace(each, missing=missing) if each.name in names else each for each in feeding]
        try:
            return model.prepared(replace(rows, answers={}))
        except InputError:
            return paths.inputs
        finally:
            outside.feeding = feeding

    numbers = cells.select_dtypes(["number", "bool"])
    held = numbers.to_numpy(np.float64, na_value=np.nan)
    for value in _STAND_INS:
        # Zeros are missing only to XGBoost. Any other stand-in lies far beyond the real values.
        near = ((held != value) & (held * np.sign(value) > abs(value) / 2)).any(axis=0)
        holders = numbers.columns[(held == value).any(axis=0) & ~near & bool(value or model.ensemble.rounds_sums)]
        if len(holders) and _may_be_missing(value, paths, read_with(holders, value)):
            sparse = ", as it is in a sparse matrix" if value == 0 else ""
            raise InputError(
                f"The model's trees suggest that {value} was a missing value in training{sparse}, which its file does "
                f"not record. It is in {listed(map(repr, holders), 4)}. If so, add --model-missing={value}; if it was "
                "a number like any other, add --model-missing none."
            )
    blanked = [feeder.name for feeder in outside.feeding if feeder.missing]
    if blanked and paths.is_likelier(read_with(blanked)):
        raise InputError(
            "The model's trees suggest that it took the values in --missing as numbers in training. If so, add "
            "--model-missing none; if they were missing for the model too, name them in --model-missing."
        )
    for slot, sources in enumerate(model.slot_sources):
        if paths.was_filled(slot):
            raise InputError(
                f"The model's trees suggest that the blanks in {listed(sources)} "
                "were filled with a number in training. Fill them so in the table; or if the model gets them as they "
                "are, add --model-missing none."
            )


def _may_be_missing(value: float, paths: Paths, blanked: np.ndarray) -> bool:
    """The rows must divide far more as the training rows did once `value` is missing, as it is in `blanked`.

    Less will do for XGBoost, with a value such as -999 or with the zeros of an array: that the trees learned
    where to send an input's missing values, though the table has none.
    """
    lost = np.isnan(blanked) & ~paths.blank
    if not paths.changes_paths(lost):
        return False
    if paths.sets_apart(lost):
        # A cut beyond all of these rows' other values looks the same, so for a far value the covers have the last word.
        return abs(value) >= 99 and paths.is_likelier(blanked)
    complete = np.flatnonzero(lost.any(axis=0) & ~paths.blank.any(axis=0)).tolist()
    telling = paths.trees.rounds_sums and (value <= -99 or (value == 0 and paths.trees.maybe_sparse))
    return (telling and any(map(paths.saw_missing, complete))) or paths.is_likelier(blanked)
