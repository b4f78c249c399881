"""Opening someone else's model. To add a kind of file, add an entry to `FORMATS`.

A heavy library is imported only once a model is known to need it, so some steps here import what they call.
"""

import codecs
import hashlib
import io
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fairbench.errors import InputError, first_line
from fairbench.files import as_input
from fairbench.models.outside.adapters import adapt
from fairbench.models.outside.model import Outside
from fairbench.models.outside.python import DECIDING
from fairbench.models.trees.boosters import LightGBM, XGBoost, adopt, best_of, open_booster
from fairbench.progress import log

# What ordinary pipelines, forests and boosted trees hold beyond the types that skops trusts itself.
_ORDINARY = frozenset(
    {
        "functools.partial",
        "numpy.dtype",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.feature_selection._univariate_selection.chi2",
        "sklearn.feature_selection._univariate_selection.f_classif",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
    }
)


@dataclass(frozen=True)
class Format:
    """A file is of this format if its first bytes match the pattern `start`; or if they match no format's, and its
    name has one of the `suffixes`.

    `load(path, content, trust)` gives an `Outside`, an estimator or a function. Without `trust` it must run no code
    that the file names.
    """

    start: bytes
    load: Callable[[Path, bytes, bool], Any]
    suffixes: tuple[str, ...] = ()


def _load_onnx(path: Path, content: bytes, trust: bool) -> Outside:
    from fairbench.models.outside.onnx_model import OnnxModel

    with _opening(path, "ONNX by this onnxruntime"):
        return OnnxModel(path, content)


def _load_catboost(path: Path, content: bytes, trust: bool) -> Any:
    with _opening(path, "a CatBoost file"):
        from catboost import CatBoostClassifier

        model = CatBoostClassifier().load_model(blob=content)
        if not len(model.classes_):
            raise InputError(
                "This CatBoost model is no classifier. Put its outputs in a column, and use --scores or --amounts; or "
                "give the estimator in Python."
            )
        return model


def _load_skops(path: Path, content: bytes, trust: bool) -> Any:
    # An archive lists its members' names in plain bytes. One that is cut short may have lost them.
    if b"schema.json" not in content and path.suffix.lower() != ".skops":
        raise InputError(
            f"{path} is an archive, but not a skops file. Export a PyTorch or Keras model to ONNX, and give that."
        )
    with _opening(path, "a skops file"):
        import skops.io

        types = skops.io.get_untrusted_types(data=content)
        unusual = sorted(set(types) - _ORDINARY)
        if unusual and not trust:
            raise InputError(
                f"{path} holds types that can run code of their own: {', '.join(unusual[:10])}. "
                "Add --trust if you trust its author."
            )
        return skops.io.loads(content, trusted=types)


def _load_pickle(path: Path, content: bytes, trust: bool) -> Any:
    if not trust:
        raise InputError(
            f"{path} looks like a pickle, and opening one can run any code. Add --trust if you trust its author, "
            "or ask for the model as ONNX or skops."
        )
    with _opening(path, "a pickle"):
        import joblib

        return joblib.load(io.BytesIO(content))


@contextmanager
def _opening(path: Path, kind: str) -> Iterator[None]:
    """Put a library's errors and warnings about a file into words for the user."""
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    except InputError:
        raise
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The model {path} needs code that is not installed here ({first_line(error)}). "
            "Install the packages that it was saved with, or export it to ONNX."
        ) from error
    except Exception as error:
        raise InputError(
            f"{path} cannot be opened as {kind} ({first_line(error)}). "
            "Check that it is the whole model, or save it again."
        ) from error
    for warning in caught:
        if issubclass(warning.category, UserWarning):  # such as another version of scikit-learn
            log.warning(f"{path.name}: {first_line(Exception(warning.message))}")


FORMATS = {
    # The first field of an ONNX file is its IR version.
    "onnx": Format(rb"\x08", _load_onnx, (".onnx",)),
    "xgboost": Format(
        rb'\s*\{\s*"(learner"\s*:\s*\{|version"\s*:\s*\[)|\{(L\0{7}|[iU])\x07learner', partial(open_booster, XGBoost)
    ),
    "lightgbm": Format(rb"tree\r?\nversion=", partial(open_booster, LightGBM)),
    "catboost": Format(rb"CBM1", _load_catboost),
    "skops": Format(rb"PK\x03\x04", _load_skops, (".skops",)),
    # Each protocol; and joblib's compressors: zlib at each level, gzip, bzip2, xz, lzma and lz4.
    "pickle": Format(
        rb"\x80[\x02-\x05]|x[\x01^\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|]\0\0|\x04\x22M\x18",
        _load_pickle,
        (".pkl", ".pickle", ".joblib"),
    ),
}


def outside_format(path: Path, start: bytes) -> str | None:
    """The name of the format of the file at `path`, by its first bytes or failing that its name; or None."""
    if start[4:9] == b"\0\0\0\0{":  # safetensors: the header's length, and then the header
        return None
    names = [name for name, each in FORMATS.items() if re.match(each.start, start[:64].removeprefix(codecs.BOM_UTF8))]
    names += [name for name, each in FORMATS.items() if path.suffix.lower() in each.suffixes]
    return next(iter(names), None)


def open_outside(model: Any, trust: bool, amounts: bool = False) -> Outside:
    """A model file or a Python object, not yet bound to a table. Without `trust`, no file's code is run.

    With `amounts`, its output is one number a row, and stands for no class.
    """
    path = digest = None
    if isinstance(model, str | os.PathLike):
        path = Path(model).expanduser().absolute()
        try:
            content = as_input(path).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
        digest, name = hashlib.sha256(content).hexdigest(), outside_format(path, content)
        if name is None:
            raise InputError(
                f"{path} is not a kind of model file that fairbench reads. Give a fairbench model, XGBoost's JSON or "
                "UBJ, LightGBM's text, CatBoost's cbm, ONNX, skops or a pickle; or pass the object in Python."
            )
        model = FORMATS[name].load(path, content, trust)
    estimator = getattr(model, "__self__", None) if getattr(model, "__name__", "") in DECIDING else model
    outside = adopt(best_of(estimator), amounts) or adapt(model)
    outside.gives_amounts = amounts
    outside.digest, outside.given, outside.path = outside.digest or digest, model, path
    return outside
