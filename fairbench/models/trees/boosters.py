"""XGBoost's and LightGBM's models, from their own files or objects, as estimators that take a table's columns."""

import codecs
import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fairbench.errors import InputError, first_line
from fairbench.models.outside.native import codes_of
from fairbench.models.trees.categories import are_codes, assign_lists, numbers_of, unknown_codes
from fairbench.models.trees.ensemble import Ensemble
from fairbench.models.trees.lightgbm_text import LightGBMText
from fairbench.models.trees.xgboost_json import PackedNames, XGBoostDocument


class NoClassifier(InputError):
    """A whole model, but not one that gives each class's probability."""


class Booster(ABC):
    """A model of either library. Its probabilities are that library's own, wherever it is installed.

    `content` is its native file, and `ensemble` its trees for the `rounds` that it predicts with; None if they are of
    a kind that plain arrays cannot hold. `categories` has the list of each input that takes a category by its place.
    """

    library: ClassVar[str]
    ensemble: Ensemble | None
    rounds: int
    n_features_in_: int
    feature_names_in_: list[str] | None
    classes_: np.ndarray | None = None  # a file does not name its classes
    cuts: tuple[float, ...] = (0.5,)  # the probabilities at which it may be cut, where the user names none

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.notes: list[str] = []
        self.categories: dict[int, list[Any]] = {}
        self.known_categories: dict[Any, list[Any]] | None = None  # the same, by name

    @abstractmethod
    def _listed_categories(self, cells: pd.DataFrame) -> dict[int, list[Any]]:
        """The lists that the file holds."""

    @abstractmethod
    def _unlisted_codes(self) -> dict[int, np.ndarray]:
        """The codes that it knows, for each input that may have been a pandas category and has no list."""

    @abstractmethod
    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, inputs] to [rows, classes]."""

    def fit_table(self, cells: pd.DataFrame, coded: Collection[Any] = (), unordered: Collection[Any] = ()) -> list[str]:
        """Settle how the whole table's columns, in the model's order, become inputs. Returns what to tell the user.

        The columns in `coded` will arrive as the model's codes. Those in `unordered` are pandas categories whose order
        was lost in a file.
        """
        self.categories, unknown = self._listed_categories(cells), []
        for index, codes in self._unlisted_codes().items():
            column = cells.iloc[:, index]
            if column.name in coded:
                continue
            typed = isinstance(column.dtype, pd.CategoricalDtype) and column.name not in unordered
            if typed and (codes < len(column.cat.categories)).all():
                self.categories[index] = list(column.cat.categories)
                self.notes.append(f"The model lists no categories for {column.name!r}, so the table's order is used.")
            elif not len(codes):  # no split reads it
                self.categories[index] = column.dropna().unique().tolist()
            elif are_codes(column, codes):
                self.notes.append(f"The model lists no categories for {column.name!r}, so its numbers are the codes.")
            else:
                unknown.append(index)
        if unknown:
            raise unknown_codes(cells.iloc[:, unknown])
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
    """`stop_early` uses the best round, as XGBClassifier does and Booster does not; None follows whichever saved it.

    `missing` is the estimator's own, where the model comes from one.
    """

    library = "xgboost"

    def __init__(self, content: bytes, stop_early: bool | None = None, missing: float | None = None) -> None:
        self.document = document = XGBoostDocument(content)
        super().__init__(document.content)
        if not document.classifies:
            raise _no_classifier(document.objective, "binary:logistic or multi:softprob, for one label")
        if not document.has_trees:
            raise NoClassifier(f"is a linear booster (gblinear), which has no trees. {_OWN_PREDICT}")
        self.feature_names_in_, self.n_features_in_ = document.names or None, int(document.sizes["num_feature"])
        self.rounds = grown = len(document.round_starts) - 1
        estimator = document.estimator is not None if stop_early is None else stop_early
        if (best := int(document.attributes.get("best_iteration", grown)) + 1) < grown:
            self.rounds = best if estimator else grown
            self.notes.append(
                f"The model predicts with its best {best} of {grown} rounds, as XGBClassifier does."
                if estimator
                else f"The model predicts with all {grown} rounds, as Booster.predict does, though its best were the "
                f"first {best}. If you deploy only those, give booster[:{best}]."
            )
        if document.objective == "binary:logitraw":
            # XGBClassifier cuts this margin at 0.5, as if it were a probability. A Booster leaves that to its user.
            self.cuts = (float(expit(0.5)),) if estimator else (0.5, float(expit(0.5)))
        if missing is None:
            missing = (document.estimator or {}).get("missing")
        missing = np.nan if missing is None else missing
        self.ensemble: Ensemble = replace(document.ensemble(self.rounds), missing=float(np.float32(missing)))
        # XGBoost is no dependency: without it the arrays predict, in the same float32 arithmetic.
        self.native = None
        if importlib.util.find_spec("xgboost"):
            xgboost = importlib.import_module("xgboost")
            self.native = xgboost.Booster({"nthread": 1, "device": "cpu"}, model_file=bytearray(self.content))

    def _listed_categories(self, cells: pd.DataFrame) -> dict[int, list[Any]]:
        return {
            index: _whole_names(names, cells.iloc[:, index]) if isinstance(names, PackedNames) else names
            for index, names in self.document.categories.items()
        }

    def _unlisted_codes(self) -> dict[int, np.ndarray]:
        unlisted = self.document.categorical - self.document.categories.keys()
        return {index: self.ensemble.categories(index) for index in sorted(unlisted)}

    def check_reading(self, inputs: np.ndarray) -> None:
        """Stop if the installed library may not understand the file. `inputs` are some rows to try."""
        written = ".".join(map(str, self.document.version[:2]))
        installed = importlib.import_module("xgboost").__version__ if self.native else "0.0"
        remedy = f"The model was saved by XGBoost {written}. Install that release, or save it with the one installed."
        if self.document.unknown_fields and self.document.version[:2] > tuple(map(int, installed.split(".")[:2])):
            raise InputError(f"{remedy} It holds {self.document.unknown_fields[0]!r}, which may change its scores.")
        if self.native is None or installed.startswith(f"{written}."):
            return
        if not np.allclose(self.probabilities(inputs), self.ensemble.probabilities(inputs), rtol=0, atol=1e-4):
            raise InputError(f"{remedy} XGBoost {installed} does not score it as its trees say.")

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

    def _unlisted_codes(self) -> dict[int, np.ndarray]:
        if self.text.category_lists:
            return {}
        # A number's entry is its range in brackets, and a category's is its codes, with -1 for the missing ones.
        entries = dict(enumerate(self.text.header["feature_infos"].split(" ")))
        listed = {index: entry.split(":") for index, entry in entries.items() if entry[0] != "[" and entry != "none"}
        return {index: np.setdiff1d(np.array(codes, dtype=int), -1) for index, codes in listed.items()}

    def _listed_categories(self, cells: pd.DataFrame) -> dict[int, list[Any]]:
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


def _whole_names(names: PackedNames, column: pd.Series) -> list[str]:
    """The stored names; or the table's own, where XGBoost has cut accented ones short."""
    unpacked, present = names.unpacked(), sorted(map(str, column.dropna().unique()))
    if names.content.isascii() and all(name.isascii() for name in present):
        return unpacked
    typed = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else ()
    for candidate in (list(map(str, typed)), present):
        if names.came_from(candidate):
            return candidate
    if names.content.isascii() or set(present) <= set(unpacked):
        return unpacked
    raise InputError(f"XGBoost stored the accented categories of {column.name!r} cut short. {_TYPED_TABLE}")


def _both_classes(output: np.ndarray) -> np.ndarray:
    return (np.stack([1 - output, output], axis=1) if output.ndim == 1 else output).astype(np.float64)


def open_booster(library: str, path: Path, content: bytes) -> Booster:
    """The model in one of these libraries' files. No code is run."""
    with _reading(f"The model {path}"):
        return (XGBoost if library == "xgboost" else LightGBM)(content.removeprefix(codecs.BOM_UTF8))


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
