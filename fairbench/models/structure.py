"""Finding the trees or layers in someone else's model, and checking that they compute what the model does."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream
from fairbench.errors import InputError, first_line
from fairbench.models.interface import Accelerated, Classifier, Threshold, Unrecognised, need
from fairbench.models.outside.declarations import innermost
from fairbench.models.outside.model import Outside
from fairbench.models.outside.python import DECIDING, PythonModel
from fairbench.models.trees.boosters import Booster
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.probes import is_probed
from fairbench.models.trees.scikit import read_estimator

_TIE = 1e-4  # a gap between scores that float32 can round either way
_AFTER_PROBES = 10_000  # rows


def accelerate(outside: Outside, counterparts: Counterparts, threshold: Threshold | None = None) -> Accelerated:
    """A bound model with the structure that is found in it. Raises `Unrecognised`, perhaps with no reason."""
    structure: Classifier | None = _trees_of(outside, outside.owner)
    if isinstance(structure, WalkedTrees):
        same_outputs = len(outside.order) == max(2, len(structure.ensemble.base)) and outside.gives != "margins"
        need(same_outputs, "its outputs are not its trees' probabilities")
    else:
        need(outside.name == "onnx")
        from fairbench.models.outside.onnx_dense import find_layers

        structure = find_layers(outside)  # type: ignore[arg-type]
    confirm(structure, outside, counterparts, threshold)
    return Accelerated(outside, structure)


def confirm(
    structure: Classifier, outside: Outside, counterparts: Counterparts, threshold: Threshold | None = None
) -> None:
    """The structure must decide as the model does, but for near ties, on the rows and on a counterpart of each.

    Trees must give its scores too, as must any structure under a threshold. Scores show a misreading even where it
    moves no decision. Once probes have borne out every leaf of a booster, the counterparts of some rows will do.
    """
    rows, generator = outside.sample, stream(0, "layers")
    scoring_trees = isinstance(structure, WalkedTrees) and outside.gives
    pair: list[Classifier] = [each.at(threshold) if threshold else each for each in (outside, structure)]
    reason = "its structure, taken alone, decides some rows differently"
    is_long = isinstance(structure, WalkedTrees) and isinstance(outside, Booster) and len(rows) > _AFTER_PROBES
    others = rows.at_most(_AFTER_PROBES) if is_long and is_probed(structure, outside) else rows  # type: ignore[arg-type]
    for sample in (rows, others.changed(counterparts.changes(counterparts.draw(generator, len(others))))):
        if scoring_trees or threshold:
            relative = 0 if scoring_trees else _TIE  # a network's margins may be of any size
            agree = np.allclose(outside.scores(sample), structure.scores(sample), relative, _TIE)
            need(agree, "its structure, taken alone, scores some rows differently")
        decisions, read = (each.decide(sample) for each in pair)
        differing = np.flatnonzero(decisions != read)
        need(len(differing) <= len(sample) // 500, reason)
        if len(differing) and not threshold:
            scores = structure.scores(sample.take(differing))
            shortfalls = scores.max(axis=1) - scores[np.arange(len(scores)), decisions[differing]]
            need((shortfalls <= 10 * _TIE).all(), reason)


def trees_inside(outside: Outside) -> WalkedTrees | None:
    """The trees that get a bound model's inputs, even if it goes on to calibrate or correct their scores."""
    with suppress(Unrecognised, InputError):
        return _trees_of(outside, innermost(outside.owner))
    return None


def _trees_of(outside: Outside, estimator: Any) -> WalkedTrees | None:
    found = None
    try:
        with warnings.catch_warnings(action="ignore"):
            if outside.name == "onnx":
                from fairbench.models.trees.onnx_reading import read_onnx

                found = read_onnx(outside)  # type: ignore[arg-type]
            elif isinstance(outside, PythonModel) and getattr(outside.function, "__name__", "") in DECIDING:
                found = read_estimator(outside, estimator)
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
