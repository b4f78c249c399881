"""Telling model files apart by their content, and opening scikit-learn's and CatBoost's."""

import codecs
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, Literal

from fairbench.errors import InputError, first_line
from fairbench.files import as_input
from fairbench.progress import log

Format = Literal["onnx", "skops", "pickle", "archive", "xgboost", "lightgbm", "catboost"]

_SUFFIXES: dict[str, Format] = {
    ".onnx": "onnx",
    ".skops": "skops",
    ".pkl": "pickle",
    ".pickle": "pickle",
    ".joblib": "pickle",
}
_XGBOOST_START = re.compile(rb'\s*\{\s*"(learner"\s*:\s*\{|version"\s*:\s*\[)|\{(L\0{7}|[iU])\x07learner')
_LIGHTGBM_START = re.compile(rb"tree\r?\nversion=")
_PICKLE_STARTS = (
    *(bytes([0x80, protocol]) for protocol in range(2, 6)),
    # joblib's compressors: zlib at each level, gzip, bzip2, xz, lzma and lz4.
    *(b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"]\x00\x00", b"\x04\x22M\x18"),
)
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


def outside_format(path: Path) -> Format | None:
    """The kind of outside model at `path`, by its first bytes or failing that its name. None for any other file."""
    try:
        with path.open("rb") as stream:
            start = stream.read(64).removeprefix(codecs.BOM_UTF8)
    except OSError:
        start = b""
    if start[4:9] == b"\0\0\0\0{":  # safetensors: the header's length, and then the header
        return None
    if _XGBOOST_START.match(start):
        return "xgboost"
    if _LIGHTGBM_START.match(start):
        return "lightgbm"
    if start.startswith(b"CBM1"):
        return "catboost"
    if start.startswith(b"PK\x03\x04"):
        return "archive" if _is_other_archive(path) else "skops"
    if start.startswith(_PICKLE_STARTS):
        return "pickle"
    if start.startswith(b"\x08"):  # the first field of an ONNX file is its IR version
        return "onnx"
    return _SUFFIXES.get(path.suffix.lower())


def _is_other_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "schema.json" not in archive.namelist()
    except (zipfile.BadZipFile, OSError):
        return path.suffix.lower() != ".skops"


def read_bytes(path: Path) -> bytes:
    try:
        return as_input(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error


def load_estimator(path: Path, found: Format, trust: bool) -> Any:
    """The object in a skops, pickle or CatBoost file. Without `trust`, no code that the file names is run."""
    if found == "archive":
        raise InputError(
            f"{path} is an archive, but not a skops file. Export a PyTorch or Keras model to ONNX, and give that."
        )
    if found == "pickle" and not trust:
        raise InputError(
            f"{path} looks like a pickle, and opening one can run any code. Add --trust if you trust its author, "
            "or ask for the model as ONNX or skops."
        )
    content = read_bytes(path)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if found == "catboost":
                model = _load_catboost(content)
            else:
                model = _unpickle(content) if found == "pickle" else _load_skops(content, path, trust)
    except InputError:
        raise
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The model {path} needs code that is not installed here ({first_line(error)}). "
            "Install the packages that it was saved with, or export it to ONNX."
        ) from error
    except Exception as error:
        raise InputError(
            f"{path} cannot be opened as a {found} file ({first_line(error)}). Check that it is the whole model."
        ) from error
    for warning in caught:
        if issubclass(warning.category, UserWarning):  # such as another version of scikit-learn
            log.warning(f"{path.name}: {first_line(Exception(warning.message))}")
    return model


def _unpickle(content: bytes) -> Any:
    import joblib

    return joblib.load(io.BytesIO(content))


def _load_catboost(content: bytes) -> Any:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier().load_model(blob=content)
    if not len(model.classes_):
        raise InputError("This CatBoost model is no classifier. Put its outputs in a column, and use --scores.")
    return model


def _load_skops(content: bytes, path: Path, trust: bool) -> Any:
    import skops.io

    types = skops.io.get_untrusted_types(data=content)
    if (unusual := sorted(set(types) - _ORDINARY)) and not trust:
        raise InputError(
            f"{path} holds types that can run code of their own: {', '.join(unusual[:10])}. "
            "Add --trust if you trust its author."
        )
    return skops.io.loads(content, trusted=types)
