"""Finding the trees in someone else's model."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fairbench.errors import InputError, first_line
from fairbench.models.interface import Unrecognised, need
from fairbench.models.outside.declarations import innermost
from fairbench.models.outside.model import Outside
from fairbench.models.outside.python import PythonModel
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.scikit import Found, read_estimator

_ROWS_CHECKED = 1_000
_AGREEMENT = 1e-4  # between probabilities


def walked_trees(outside: Outside) -> WalkedTrees | None:
    """A bound model as trees, if it is made of them. Raises `Unrecognised` unless they score as the model does."""
    model = _trees_of(outside, outside.owner)
    if model is None:
        return None
    same_outputs = len(outside.order) == max(2, len(model.ensemble.base)) and outside.gives != "margins"
    need(same_outputs, "its outputs are not its trees' probabilities")
    # Decisions are checked too, by the caller. Scores show a misreading that happens to move none of these.
    rows = outside.sample.at_most(_ROWS_CHECKED)
    agree = not outside.gives or np.allclose(model.scores(rows), outside.scores(rows), rtol=0, atol=_AGREEMENT)
    need(agree, "its trees, taken alone, score some rows differently")
    return model


def trees_inside(outside: Outside) -> WalkedTrees | None:
    """The trees that get a bound model's inputs, even if it goes on to calibrate or correct their scores."""
    with suppress(Unrecognised, InputError):
        return _trees_of(outside, innermost(outside.owner))
    return None


def _trees_of(outside: Outside, estimator: Any) -> WalkedTrees | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _read(outside, estimator)
    except InputError:
        raise
    except (ValueError, LookupError, AttributeError, TypeError, NotImplementedError) as error:
        # As from a version of the library that keeps other fields.
        raise Unrecognised(f"its trees cannot be read ({first_line(error)})") from error
    if found is None:
        return None
    ensemble, transform, sources, uneven = found
    # A dummy, a list of codes and a value that means "missing" each break the rise of an input with its column.
    uneven |= {feeder.name for feeder in outside.feeding if not feeder.is_plain}
    return WalkedTrees(
        outside.schema,
        ensemble,
        partial(outside.call, transform),
        [frozenset(outside.columns_of(names)) for names in sources],
        outside.order,
        outside.columns_of(uneven),
        _untidy(outside),
        judge=outside,
    )


def _read(outside: Outside, estimator: Any) -> Found | None:
    cells = outside.cells(outside.sample)
    if isinstance(outside, PythonModel):
        usual = getattr(outside.function, "__name__", "") in ("predict", "predict_proba")
        return read_estimator(estimator, cells, outside.taken, not outside.takes_array) if usual else None
    if outside.name != "onnx":
        return None
    from fairbench.models.trees.onnx_inputs import read_onnx

    return read_onnx(outside, cells)  # type: ignore[arg-type]


def _untidy(outside: Outside) -> set[str]:
    """The columns in which two spellings are one coded value."""
    names, untidy = outside.schema.names, set()
    for name, column in outside.table_cells().items():
        if name in names and column.dtype.kind not in "biuf":
            coded = outside.sample.coded[:, names.index(name)]
            known = ~np.isnan(coded)
            if column[known].nunique(dropna=False) > len(np.unique(coded[known])):
                untidy.add(name)
    return untidy
