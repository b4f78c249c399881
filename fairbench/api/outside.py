"""Models that someone else trained."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairbench.api.cases import Case
from fairbench.api.models import Model
from fairbench.bench.cells import Start
from fairbench.data.dataset import Dataset
from fairbench.data.sources import Origin
from fairbench.errors import InputError


def is_outside(model: Any) -> bool:
    if isinstance(model, str | os.PathLike):
        return Path(model).suffix.lower() in (".onnx", ".skops", ".pkl", ".pickle", ".joblib")
    return not isinstance(model, Model)


def outside_case(model: Any, dataset: Origin | None, table: Mapping[str, Any], trust: bool) -> Case:
    """An outside model on every labelled row of `dataset`."""
    raise InputError("Outside models cannot be opened yet.")


def outside_start(
    model: Any, dataset: Origin | None, table: Mapping[str, Any], seed: int
) -> tuple[Start, Dataset, dict[str, Any]]:
    """A dense ONNX network as a model to continue from, its dataset, and the fields of its own record."""
    raise InputError("Outside models cannot be opened yet.")
