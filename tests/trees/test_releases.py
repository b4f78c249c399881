"""Files that older and newer releases wrote, against their writers' own answers. `releases/make.py` makes them."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairbench

RELEASES = Path(__file__).parent / "releases"
FILES = sorted(path.relative_to(RELEASES).as_posix() for path in RELEASES.glob("*-*/*") if path.stem != "answers")


def cases():
    for name in FILES:
        for installed in (True, False) if name.startswith("xgboost") else (True,):
            label = name if installed else f"{name}-without-xgboost"
            yield pytest.param(name, installed, id=label)


def unrecorded(path):
    """The keywords for what a file does not say of how its model was fed."""
    library, version = path.parent.name.split("-")
    release = tuple(map(int, version.split(".")))
    if library == "xgboost" and path.stem == "categories" and release < (3, 1):
        return {"codes": {"region": ["west", "north", "south", "east"]}}
    if path.stem == "missing" and release >= (2,):
        return {"model_missing": -999}
    return {}


@pytest.mark.parametrize(("name", "installed"), list(cases()))
def test_a_file_predicts_as_its_writer_did(name, installed, monkeypatch):
    if not installed:
        monkeypatch.setitem(sys.modules, "xgboost", None)
    path, rows = RELEASES / name, pd.read_csv(RELEASES / "rows.csv")
    answer = json.loads(path.with_name("answers.json").read_text())[path.stem]
    expected = np.array(answer["predict_proba"])
    if path.stem == "logitraw":  # the wrapper gives the margin in a probability's place
        expected = expit(expected[:, [1]] * [-1, 1])
    if path.stem == "missing":
        rows = rows.fillna(-999)
    predicted = fairbench.predict(path, rows, scores=True, **unrecorded(path))
    np.testing.assert_allclose(predicted.drop(columns="prediction"), expected, rtol=0, atol=1e-6)
    assert predicted.prediction.tolist() == answer["predict"]
