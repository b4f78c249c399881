"""XGBoost's and LightGBM's models, from their own files or objects, as estimators that take a table's columns."""

import codecs
import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fairbench.errors import InputError, first_line
from fairbench.models.outside.files import outside_format, read_bytes
from fairbench.models.outside.python import PythonModel
from fairbench.models.trees.categories import assign_lists, codes_of, is_text, numbers_of
from fairbench.models.trees.ensemble import Ensemble
from fairbench.models.trees.lightgbm_text import LightGBMText
from fairbench.models.trees.xgboost_json import PackedNames, XGBoostDocument


class NoClassifier(InputError):
    """A whole model, but not one that gives each class's probability."""


class Booster(ABC):
    """A model of either library. Its probabilities are that library's own, wherever it is installed.

    `content` is its native file, and `ensemble` its trees for the `rounds` that it predicts with; None if they are of
    a kind that plain arrays cannot hold. `categories` has the list of each input that takes a category by its place.

    Example:
        booster = open_booster(Path("model.json"))
        booster.predict_proba(table[booster.feature_names_in_])
    """

    library: ClassVar[str]
    ensemble: Ensemble | None
    rounds: int
    n_features_in_: int
    feature_names_in_: list[str] | None
    classes_: np.ndarray | None = None  # a file does not name its classes

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.notes: list[str] = []
        self.categories: dict[int, list[Any]] = {}
        self.known_categories: dict[Any, list[Any]] | None = None  # the same, by name

    @abstractmethod
    def _find_categories(self, cells: pd.DataFrame) -> dict[int, list[Any]]: ...

    @abstractmethod
    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, inputs] to [rows, classes]."""

    def fit_table(self, cells: pd.DataFrame) -> list[str]:
        """Settle how the whole table's columns, in the model's order, become inputs. Returns what to tell the user."""
        self.categories = self._find_categories(cells)
        self.known_categories = {}
        for index, names in self.categories.items():
            # A category is known in the table's own type too, as the number 5 for the text "5".
            found = cells.iloc[:, index].dropna().drop_duplicates()
            known = [*names, *found[~np.isnan(codes_of(found, names))]]
            self.known_categories[cells.columns[index]] = list(dict.fromkeys(known))
        return list(dict.fromkeys(self.notes))

    def inputs(self, cells: pd.DataFrame) -> np.ndarray:
        """Columns in the model's order as numbers [rows, inputs]."""
        if self.known_categories is None:
            self.fit_table(cells)
        inputs = np.empty(cells.shape)
        for index, (_, column) in enumerate(cells.items()):
            listed = index in self.categories
            inputs[:, index] = codes_of(column, self.categories[index]) if listed else numbers_of(column)
        return inputs

    def predict_proba(self, cells: pd.DataFrame) -> np.ndarray:
        return self.probabilities(self.inputs(cells))


class XGBoost(Booster):
    """`stop_early` uses the best round, as XGBClassifier does and Booster does not; None follows whichever saved it."""

    library = "xgboost"

    def __init__(self, content: bytes, stop_early: bool | None = None, missing: float = np.nan) -> None:
        self.document = document = XGBoostDocument(content)
        super().__init__(document.content)
        if not document.classifies:
            raise _no_classifier(document.objective, "binary:logistic or multi:softprob, for one label")
        if not document.has_trees:
            raise NoClassifier(f"is a linear booster (gblinear), which has no trees. {_OWN_PREDICT}")
        self.feature_names_in_, self.n_features_in_ = document.names or None, int(document.sizes["num_feature"])
        self.rounds = grown = len(document.round_starts) - 1
        if (best := int(document.attributes.get("best_iteration", grown)) + 1) < grown:
            stop_early = "scikit_learn" in document.attributes if stop_early is None else stop_early
            self.rounds = best if stop_early else grown
            self.notes.append(
                f"The model predicts with its best {best} of {grown} rounds, as XGBClassifier does."
                if stop_early
                else f"The model predicts with all {grown} rounds, as Booster.predict does, though its best were the "
                f"first {best}. If you deploy only those, give booster[:{best}]."
            )
        self.ensemble: Ensemble = replace(document.ensemble(self.rounds), missing=float(np.float32(missing)))
        # XGBoost is no dependency: without it the arrays predict, in the same float32 arithmetic.
        self.native = None
        if importlib.util.find_spec("xgboost"):
            xgboost = importlib.import_module("xgboost")
            self.native = xgboost.Booster({"nthread": 1, "device": "cpu"}, model_file=bytearray(self.content))

    def _find_categories(self, cells: pd.DataFrame) -> dict[int, list[Any]]:
        found, stored = {}, self.document.categories
        for index in sorted({*self.document.categorical, *stored}):
            column, names = cells.iloc[:, index], stored.get(index)
            typed = list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else None
            if names is not None:
                found[index] = _whole_names(names, column, typed) if isinstance(names, PackedNames) else names
            elif typed is not None:
                found[index] = typed
                self.notes.append(f"The model lists no categories for {column.name!r}, so the table's order is used.")
            elif is_text(column):
                raise InputError(
                    f"The model numbers the categories of {column.name!r}, but does not list them, as XGBoost did not "
                    f"before 3.1. {_TYPED_TABLE} Or put the category numbers in that column."
                )
            else:
                self.notes.append(f"The model lists no categories for {column.name!r}, so its numbers are the codes.")
        return found

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        if self.native is None:
            return self.ensemble.probabilities(inputs).astype(np.float32).astype(np.float64)
        raw = self.document.objective in ("multi:softmax", "binary:logitraw")
        options = {"iteration_range": (0, self.rounds), "missing": self.ensemble.missing, "validate_features": False}
        output = self.native.inplace_predict(inputs, predict_type="margin" if raw else "value", **options)
        if raw:
            output = expit(output) if output.ndim == 1 else softmax(output, axis=1)
        return _both_classes(output)


class LightGBM(Booster):
    library = "lightgbm"

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.text = text = LightGBMText.parse(content.decode())
        if not text.classifies:
            raise _no_classifier(text.objective, "binary or multiclass")
        self.ensemble, self.native = text.ensemble(), text.booster
        self.rounds, self.n_features_in_ = self.native.current_iteration(), self.native.num_feature()
        self.feature_names_in_ = self.native.feature_name()

    def _find_categories(self, cells: pd.DataFrame) -> dict[int, list[Any]]:
        if not (lists := self.text.category_lists):
            return {}
        owners = [index for index, dtype in enumerate(cells.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        if len(owners) != len(lists):
            owners = assign_lists(lists, cells, self.text.header["feature_infos"].split(" "), self.text.categorical)
        return dict(zip(owners, lists, strict=True))

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return _both_classes(np.asarray(self.native.predict(inputs, num_threads=1)))


_TYPED_TABLE = "Give the table as Parquet or a DataFrame, with the category types that the model was trained on."
_OWN_PREDICT = "To audit it through its own predict, give the estimator in Python, or as a pickle with --trust."


def _no_classifier(objective: str, wanted: str) -> NoClassifier:
    return NoClassifier(
        f"has the objective {objective!r}, so it is a regression or another model that gives no class probabilities. "
        f"fairbench audits classifiers ({wanted}). For this one, put its outputs in a column and use --scores."
    )


def _whole_names(names: PackedNames, column: pd.Series, typed: list[Any] | None) -> list[str]:
    """The stored names; or the table's own, where XGBoost has cut accented ones short."""
    unpacked, present = names.unpacked(), sorted(map(str, column.dropna().unique()))
    if names.content.isascii() and all(name.isascii() for name in present):
        return unpacked
    for candidate in (list(map(str, typed or ())), present):
        if names.came_from(candidate):
            return candidate
    if names.content.isascii() or set(present) <= set(unpacked):
        return unpacked
    raise InputError(f"XGBoost stored the accented categories of {column.name!r} cut short. {_TYPED_TABLE}")


def _both_classes(output: np.ndarray) -> np.ndarray:
    return (np.stack([1 - output, output], axis=1) if output.ndim == 1 else output).astype(np.float64)


def open_booster(path: Path) -> Booster | None:
    """The model in one of these libraries' files, known by how it starts. None for any other file. No code is run."""
    if not (kind := {"xgboost": XGBoost, "lightgbm": LightGBM}.get(outside_format(path) or "")):
        return None
    with _reading(f"The model {path}"):
        return kind(read_bytes(path).removeprefix(codecs.BOM_UTF8))


def as_outside(model: Any) -> PythonModel | None:
    """A booster, or one of these libraries' objects or its `predict` method, as a model to audit."""
    if getattr(model, "__name__", "") in ("predict", "predict_proba"):
        model = getattr(model, "__self__", None)
    if is_search(model):
        model = model.best_estimator_
    booster = adopt(model)
    return PythonModel(booster, booster.library) if booster else None


def is_search(model: Any) -> bool:
    """Whether `model` is one of scikit-learn's searches, which predict with the best estimator that they found."""
    own = type(model).__module__.startswith("sklearn.model_selection.")
    return own and type(model).__name__.endswith("SearchCV") and hasattr(model, "best_estimator_")


def adopt(model: Any) -> Booster | None:
    """The model in one of these libraries' objects. None for any other: even a subclass may decide otherwise."""
    if isinstance(model, Booster):
        return model
    name = type(model).__module__.partition(".")[0], type(model).__name__
    found: Booster
    try:
        with _reading("The model"):
            if name == ("xgboost", "Booster"):
                return XGBoost(bytes(model.save_raw("ubj")), stop_early=False)
            if name == ("lightgbm", "Booster"):
                return LightGBM(model.model_to_string().encode())
            if name in (("xgboost", "XGBClassifier"), ("xgboost", "XGBRFClassifier")):
                if model.objective == "binary:logitraw":  # it then cuts the margin itself at 0.5
                    return None
                missing = np.nan if model.missing is None else model.missing
                found = XGBoost(bytes(model.get_booster().save_raw("ubj")), stop_early=True, missing=missing)
            elif name == ("lightgbm", "LGBMClassifier") and not model.get_params().get("pred_early_stop"):
                found = LightGBM(model.booster_.model_to_string().encode())
            else:
                return None
    except InputError:
        if name[1] == "Booster":
            raise
        return None  # an estimator can still be asked through its own predict
    found.classes_ = np.asarray(model.classes_)
    return found


@contextmanager
def _reading(subject: str) -> Iterator[None]:
    try:
        yield
    except NoClassifier as error:
        raise InputError(f"{subject} {error}") from None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{subject} cannot be read to its end ({reason}). If it was cut short in copying, copy it again; "
            "otherwise save it again with save_model."
        ) from error
