"""Opening someone else's model, and finding its structure."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream
from fairbench.errors import InputError
from fairbench.models.interface import Accelerated, Classifier, Threshold, Unrecognised
from fairbench.models.outside.formats import FORMATS, outside_format, read_bytes
from fairbench.models.outside.model import Outside
from fairbench.models.outside.python import PythonModel

_TIE = 1e-4  # a gap between scores that float32 can round either way


def open_outside(model: Any, trust: bool) -> Outside:
    """A model file or a Python object, not yet bound to a table. Without `trust`, no file's code is run."""
    digest = None
    if isinstance(model, str | os.PathLike):
        path = Path(model).expanduser().absolute()
        content, name = read_bytes(path), outside_format(path)
        digest = hashlib.sha256(content).hexdigest()
        model = FORMATS[name].load(path, content, trust) if name else None
        if model is None:
            raise InputError(
                f"{path} is not a kind of model file that fairbench reads. Give a fairbench model, XGBoost's JSON or "
                "UBJ, LightGBM's text, CatBoost's cbm, ONNX, skops or a pickle; or pass the object in Python."
            )
    adopted = filter(None, (each.adopt(model) for each in FORMATS.values()))
    outside = model if isinstance(model, Outside) else next(adopted, None) or PythonModel(model)
    outside.digest, outside.given = outside.digest or digest, model
    return outside


def accelerate(outside: Outside, counterparts: Counterparts, threshold: Threshold | None = None) -> Accelerated:
    """A bound model with the structure that its format finds in it. Raises `Unrecognised`, perhaps with no reason."""
    reasons = []
    for each in FORMATS.values():
        try:
            structure = each.structure(outside)
            if structure is not None:
                confirm(structure, outside, counterparts, threshold)
                return Accelerated(outside, structure)
        except Unrecognised as reason:
            reasons.append(str(reason))
    raise Unrecognised("; ".join(reasons))


def confirm(
    structure: Classifier, outside: Outside, counterparts: Counterparts, threshold: Threshold | None = None
) -> None:
    """The structure must decide as the model does, but for near ties, on the rows and on a counterpart of each."""
    rows = outside.sample
    pair: list[Classifier] = [each.at(threshold) if threshold else each for each in (outside, structure)]
    for sample in (rows, rows.changed(counterparts.changes(counterparts.draw(stream(0, "layers"), len(rows))))):
        decisions, read = (each.decide(sample) for each in pair)
        differing = np.flatnonzero(decisions != read)
        if threshold:
            near = np.allclose(outside.scores(sample), structure.scores(sample), rtol=_TIE, atol=_TIE)
        elif near := not len(differing):
            continue
        else:
            scores = structure.scores(sample.take(differing))
            near = (scores.max(axis=1) - scores[np.arange(len(scores)), decisions[differing]] <= 10 * _TIE).all()
        if not near or len(differing) > len(rows) // 500:
            raise Unrecognised("its structure, taken alone, decides some rows differently")
