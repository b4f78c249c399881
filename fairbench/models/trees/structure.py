"""Finding the trees in someone else's model."""

import warnings

import numpy as np
import pandas as pd

from fairbench.errors import InputError, first_line
from fairbench.models.families import Unrecognised
from fairbench.models.interface import Sample
from fairbench.models.outside.model import Outside
from fairbench.models.outside.python import PythonModel
from fairbench.models.trees.classifier import Feed, WalkedTrees
from fairbench.models.trees.scikit import Found, read_estimator

_ROWS_CHECKED = 1_000
_AGREEMENT = 1e-4  # between probabilities


def walked_trees(outside: Outside) -> WalkedTrees | None:
    """A bound model as trees, if it is made of them. Raises `Unrecognised` unless they score as the model does."""
    cells = outside.cells(outside.sample)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _read(outside, cells)
    except InputError:
        raise
    except (ValueError, LookupError, AttributeError, TypeError, NotImplementedError) as error:
        # As from a version of the library that keeps other fields.
        raise Unrecognised(f"its trees cannot be read ({first_line(error)})") from error
    if found is None:
        return None
    ensemble, transform, sources, uneven = found
    if len(outside.order) != max(2, len(ensemble.base)) or outside.gives == "margins":
        raise Unrecognised("its outputs are not its trees' probabilities")

    def inputs(sample: Sample) -> np.ndarray:
        return np.asarray(outside.call(transform, sample))

    # A dummy, a list of codes and a value that means "missing" each break the rise of an input with its column.
    uneven |= {feed.name for feed in outside.feeding if not feed.is_plain}
    sources = [frozenset(outside.columns_of(names)) for names in sources]
    feed = Feed(inputs, sources, frozenset(outside.columns_of(uneven)), _untidy(outside))
    model = WalkedTrees(outside.schema, ensemble, feed, outside.order, judge=outside)
    # Decisions are checked too, by the caller. Scores show a misreading that happens to move none of these.
    rows = outside.sample.take(np.arange(0, len(cells), 1 + len(cells) // _ROWS_CHECKED))
    if outside.gives and not np.allclose(model.scores(rows), outside.scores(rows), rtol=0, atol=_AGREEMENT):
        raise Unrecognised("its trees, taken alone, score some rows differently")
    return model


def _read(outside: Outside, cells: pd.DataFrame) -> Found | None:
    if isinstance(outside, PythonModel):
        usual = getattr(outside.function, "__name__", "") in ("predict", "predict_proba")
        return read_estimator(outside.owner, cells, outside.taken, not outside.takes_array) if usual else None
    if outside.name != "onnx":
        return None
    from fairbench.models.trees.onnx_inputs import read_onnx

    return read_onnx(outside, cells)  # type: ignore[arg-type]


def _untidy(outside: Outside) -> frozenset[str]:
    """The columns in which two spellings are one coded value."""
    names, untidy = outside.schema.names, set()
    for name, column in outside.table_cells().items():
        if name in names and column.dtype.kind not in "biuf":
            coded = outside.sample.coded[:, names.index(name)]
            known = ~np.isnan(coded)
            if column[known].nunique(dropna=False) > len(np.unique(coded[known])):
                untidy.add(name)
    return frozenset(untidy)
