"""XGBoost's and LightGBM's models, from their own files or objects.

Where a file cannot say how its model was fed, the user is asked.
"""

import codecs
import importlib
import importlib.util
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic_core import from_json, to_json
from scipy.special import expit, softmax

from fairbench.errors import InputError, first_line
from fairbench.models.interface import Threshold, blocks
from fairbench.models.outside.declarations import scikit_kind
from fairbench.models.outside.feeding import codes_of
from fairbench.models.outside.offer import Offer
from fairbench.models.outside.python import PythonModel
from fairbench.models.trees import lightgbm_text, xgboost_json
from fairbench.models.trees.categories import are_codes, assign_lists, numbers_of, unknown_codes
from fairbench.models.trees.ensemble import Ensemble, check_size
from fairbench.models.trees.training_rows import some_rows
from fairbench.notes import Note

_XGBOOST_CUT = float(expit(0.5))  # XGBClassifier cuts a raw margin at 0.5, as if it were a probability
_ROWS_AT_ONCE = 1 << 16

Lists = dict[int, list[Any]]  # the categories of each input that takes one by its place in a list


class Booster(PythonModel):
    """A model of either library, whose probabilities are that library's own wherever it is installed.

    It is read once, and then serves as the model to audit, as the last step of a pipeline, and as the start of a
    repair. `content` is its native file. `ensemble` has its trees for the `rounds` that it predicts with, unless they
    are of a kind that plain arrays cannot hold. `subject` is what an error calls it.
    """

    library: ClassVar[str]
    ensemble: Ensemble | None
    rounds: int
    is_plain_sum: bool  # whether its margin is the sum of whole rounds of leaves, so that trees can just be added
    n_features_in_: int
    feature_names_in_: list[str] | None
    categories: Lists | None = None  # until it has met a table

    def __init__(self, content: bytes) -> None:
        super().__init__(self, self.library)
        self.content = content
        self.notes: list[Note] = []

    @abstractmethod
    def _stored_categories(self, cells: pd.DataFrame) -> tuple[Lists, dict[int, np.ndarray]]:
        """The file's lists; and the codes that it knows for each input that has none, but may have been a category."""

    @abstractmethod
    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, inputs] to [rows, classes], or to [rows] for the second of two. A regression gives its amounts."""

    @abstractmethod
    def margins(self, inputs: np.ndarray) -> np.ndarray:
        """The same before its link, in which no difference is lost near 0 or 1."""

    def choose(self, offer: Offer) -> pd.DataFrame:
        if self.regresses and not self.gives_amounts:
            raise InputError(
                "The model is a regression, which gives amounts and no classes. `evaluate` audits it, with --amounts "
                "and the name of what it predicts. To decide by its outputs, put them in a column and use --scores."
            )
        cells = super().choose(offer)
        self.takes_array, self.has_plain_trees = False, self.ensemble is not None
        return cells

    def known_categories(self, cells: pd.DataFrame, offer: Offer) -> dict[str, list[Any]]:
        # Parquet keeps the order of categories that are text, and stores those that are numbers as plain numbers.
        typed = list(cells.select_dtypes("category"))
        if offer.table.layout["format"] != "DataFrame":
            typed = [name for name in typed if cells[name].cat.categories.dtype.kind not in "iuf"]
        coded = [*offer.codes, *(name for name in offer.confirmed if name not in typed)]
        known = {}
        for index, names in self.fit_table(cells, coded, typed).items():
            # A category is known in the table's own type too, as the number 5 for the text "5".
            found = cells.iloc[:, index].dropna().drop_duplicates()
            known[cells.columns[index]] = list(dict.fromkeys([*names, *found[~np.isnan(codes_of(found, names))]]))
        self.warnings += dict.fromkeys(self.notes)
        return known

    def fit_table(self, cells: pd.DataFrame, coded: Collection[Any], typed: Collection[Any]) -> Lists:
        """Settle the `categories` from the whole table's columns, in the model's order.

        The columns in `coded` will arrive as the model's codes. Those in `typed` are pandas categories, in the order
        that their owner gave them.
        """
        categories, known_codes = self._stored_categories(cells)
        unknown = []
        for index, codes in known_codes.items():
            column = cells.iloc[:, index]
            if column.name in coded:
                continue
            unlisted = f"The model lists no categories for {column.name!r}"
            if column.name in typed and (codes < len(column.cat.categories)).all():
                categories[index] = list(column.cat.categories)
                self.notes.append(Note("category_order", f"{unlisted}, so the table's order is used."))
            elif not len(codes):  # no split reads it
                categories[index] = column.dropna().unique().tolist()
            elif are_codes(column, codes):
                self.notes.append(Note("category_codes", f"{unlisted}, so its numbers are the codes."))
            else:
                unknown.append(index)
        if unknown:
            raise unknown_codes(cells.iloc[:, unknown])
        self.categories = categories
        return categories

    def inputs(self, cells: pd.DataFrame) -> np.ndarray:
        """Columns in the model's order as numbers [rows, inputs]."""
        categories = self.categories
        if categories is None:
            categories = self.fit_table(cells, (), cells.select_dtypes("category").columns)
        inputs = np.empty(cells.shape, order="F")
        for index, (_, column) in enumerate(cells.items()):
            inputs[:, index] = codes_of(column, categories[index]) if index in categories else numbers_of(column)
        return inputs

    def predict_proba(self, cells: pd.DataFrame) -> np.ndarray:
        parts = blocks(len(cells) or 1, _ROWS_AT_ONCE)
        output = np.concatenate([self.probabilities(self.inputs(cells.iloc[rows])) for rows in parts])
        if self.regresses:
            return output
        return (np.stack([1 - output, output], axis=1) if output.ndim == 1 else output).astype(np.float64)


class XGBoost(Booster):
    """With `stop_early` it follows XGBClassifier, and without it Booster; None follows whichever saved it.

    `missing` is the estimator's own, where the model comes from one. A file that is not a whole model raises
    ValueError, LookupError or TypeError.
    """

    library = "xgboost"
    ensemble: Ensemble

    def __init__(
        self, content: bytes, subject: str = "The model", stop_early: bool | None = None, missing: float | None = None
    ) -> None:
        super().__init__(content)
        document = xgboost_json.parse(content)
        self.version, learner = tuple(document["version"][:2]), document["learner"]
        self.objective = learner["objective"]["name"]
        sizes, booster, model = xgboost_json.parts(document)
        inputs, classes = int(sizes["num_feature"]), int(sizes["num_class"]) or 1
        self.feature_names_in_, self.n_features_in_ = learner.get("feature_names") or None, inputs
        self.types = learner.get("feature_types") or []
        check_size(inputs, classes)
        self.regresses = self.objective in xgboost_json.AMOUNTS
        link = "identity" if self.regresses else xgboost_json.LINKS.get(self.objective)
        if link is None or int(sizes.get("num_target", 1)) != 1:
            raise _no_classifier(
                subject, self.objective, "binary:logistic, multi:softprob or reg:squarederror, for one label"
            )
        if "trees" not in model:
            raise InputError(
                f"{subject} is a linear booster (gblinear), which has no trees. To audit it through its own predict, "
                "give the estimator in Python, or as a pickle with --trust."
            )
        if weights := model.pop("weight_drop", None):
            # XGBoost 3.4 keeps dart's weights beside the trees, where older readers pass over them without a word.
            booster = learner["gradient_booster"] = {"name": "dart", "gbtree": booster, "weight_drop": weights}
            self.content = to_json(document)
        self.unknown_fields = sorted(model.keys() - xgboost_json.MODEL_FIELDS)
        for name in self.unknown_fields:
            del model[name]
        self.lists = model.pop("cats", {}).get("enc", [])  # only XGBoost 3.1 and later stores them

        width = int(model["gbtree_model_param"].get("num_parallel_tree", 1)) * classes
        round_starts = model.get("iteration_indptr") or range(0, len(model["trees"]) + 1, width)
        # Rounds are short where one tree scores every class, and in a forest that an earlier fairbench repaired.
        self.is_plain_sum = bool((np.diff(round_starts) == width).all()) and "weight_drop" not in booster
        # XGBClassifier notes that it saved a file. Before 2.0 that note has all of its settings.
        attributes = learner.get("attributes") or {}
        self.is_estimator = "scikit_learn" in attributes if stop_early is None else stop_early
        self.rounds = grown = len(round_starts) - 1
        best = int(attributes.get("best_iteration", grown)) + 1
        if best < grown:
            if self.is_estimator:
                self.rounds = best
                text = f"The model predicts with its best {best} of {grown} rounds, as XGBClassifier does."
            else:
                text = (
                    f"The model predicts with all {grown} rounds, as Booster.predict does, though its best were the "
                    f"first {best}. If you deploy only those, give booster[:{best}]."
                )
            self.notes.append(Note("early_stopping", text))
        if missing is None:
            missing = from_json(attributes.get("scikit_learn", "{}")).get("missing")
        xgboost_json.check(model, inputs, classes)
        # It records the types of a DataFrame's columns, and none for a matrix. As a float32, None is NaN.
        self.ensemble = xgboost_json.ensemble(
            document, link, round_starts[self.rounds], missing=float(np.float32(missing)), maybe_sparse=not self.types
        )
        # XGBoost is no dependency: without it the arrays predict, in the same float32 arithmetic.
        self.native: Any = None
        if importlib.util.find_spec("xgboost"):
            xgboost = importlib.import_module("xgboost")
            self.native = xgboost.Booster({"nthread": 1, "device": "cpu"}, model_file=bytearray(self.content))

    def _stored_categories(self, cells: pd.DataFrame) -> tuple[Lists, dict[int, np.ndarray]]:
        lists = {
            index: xgboost_json.category_names(stored, cells.iloc[:, index])
            for index, stored in enumerate(self.lists)
            if stored.get("offsets") or stored["values"]
        }
        unlisted = [index for index, kind in enumerate(self.types) if kind == "c" and index not in lists]
        return lists, {index: self.ensemble.categories(index) for index in unlisted}

    def own_threshold(self) -> Threshold | None:
        if self.objective != "binary:logitraw":
            return None
        if not self.is_estimator:
            raise InputError(
                "The model gives a raw margin (binary:logitraw), and does not say where that is cut. Give --threshold "
                f"0.5 if you cut the margin at 0; or --threshold {_XGBOOST_CUT:.7f} if at 0.5, as XGBClassifier does."
            )
        return Threshold(self.order[1], _XGBOOST_CUT)

    def inspect(self, cells: pd.DataFrame) -> None:
        """Stop if the installed library may not understand the file."""
        cells = cells.iloc[some_rows(len(cells))]
        inputs = self.inputs(cells)
        written = ".".join(map(str, self.version))
        installed = importlib.import_module("xgboost").__version__ if self.native else "0.0"
        remedy = f"The model was saved by XGBoost {written}. Install that release, or save it with the one installed."
        if self.unknown_fields and self.version > tuple(map(int, installed.split(".")[:2])):
            raise InputError(f"{remedy} It holds {self.unknown_fields[0]!r}, which may change its scores.")
        if self.native is None or installed.startswith(f"{written}."):
            return
        outputs, own = self.predict_proba(cells), self._by_arrays(inputs)
        if not np.allclose(outputs, own, rtol=0, atol=1e-4 * max(1, np.abs(own).max())):
            raise InputError(f"{remedy} XGBoost {installed} does not score it as its trees say.")

    def _by_arrays(self, inputs: np.ndarray) -> np.ndarray:
        if self.regresses:
            return xgboost_json.AMOUNTS[self.objective](self.ensemble.margins(inputs)[:, 0])
        return self.ensemble.probabilities(inputs)

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        if self.native is None:
            return self._by_arrays(inputs).astype(np.float32)
        if self.objective not in ("multi:softmax", "binary:logitraw"):
            return self._predict(inputs, "value")
        output = self.margins(inputs)
        return expit(output) if output.ndim == 1 else softmax(output, axis=1)

    def margins(self, inputs: np.ndarray) -> np.ndarray:
        return self._predict(inputs, "margin") if self.native else self.ensemble.margins(inputs)

    def _predict(self, inputs: np.ndarray, kind: str) -> np.ndarray:
        options = {"iteration_range": (0, self.rounds), "missing": self.ensemble.missing, "validate_features": False}
        return self.native.inplace_predict(inputs, predict_type=kind, **options)


class LightGBM(Booster):
    """A saved `RepairedClassifier` may hold one, so its attributes keep their names."""

    library = "lightgbm"

    def __init__(self, content: bytes, subject: str = "The model") -> None:
        super().__init__(content)
        self.text = text = lightgbm_text.LightGBMText(content.decode())
        self.regresses = text.objective in lightgbm_text.AMOUNTS
        if not self.regresses and text.objective not in lightgbm_text.LINKS:
            raise _no_classifier(subject, text.objective, "binary, multiclass or regression")
        self.ensemble, self.native = text.ensemble(), text.booster
        self.is_plain_sum = "average_output" not in text.header and text.steepness == 1
        self.feature_names_in_, self.n_features_in_ = self.native.feature_name(), self.native.num_feature()

    def _stored_categories(self, cells: pd.DataFrame) -> tuple[Lists, dict[int, np.ndarray]]:
        # A number's entry is its range in brackets, and a category's is its codes, with -1 for the missing ones.
        lists, entries = self.text.category_lists, self.text.header["feature_infos"].split(" ")
        if not lists:
            return {}, {
                index: np.setdiff1d(np.array(entry.split(":"), dtype=int), -1)
                for index, entry in enumerate(entries)
                if entry[0] != "[" and entry != "none"
            }
        owners = np.flatnonzero(cells.dtypes == "category").tolist()
        if len(owners) != len(lists):
            owners = assign_lists(lists, cells, entries, self.text.categorical)
        return dict(zip(owners, lists, strict=True)), {}

    def never_missing(self) -> list[str]:
        tested, kinds = self.text.splits
        return [self.taken[index] for index in np.setdiff1d(tested, tested[kinds & lightgbm_text.TAKES_MISSING > 0])]

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self.native.predict(inputs, num_threads=1))

    def margins(self, inputs: np.ndarray) -> np.ndarray:
        return self.native.predict(inputs, raw_score=True, num_threads=1) * self.text.steepness


def _no_classifier(subject: str, objective: str, wanted: str) -> InputError:
    return InputError(
        f"{subject} has the objective {objective!r}, so it gives neither class probabilities nor one amount, as "
        f"those that fairbench audits do ({wanted}). Put its outputs in a column, and use --scores or --amounts."
    )


def open_booster(kind: Callable[[bytes, str], Booster], path: Path, content: bytes, trust: bool) -> Booster:
    """The model in one of these libraries' files. No code is run, so it needs no `trust`."""
    subject = f"The model {path}"
    with _reading(subject):
        return kind(content.removeprefix(codecs.BOM_UTF8), subject)


def best_of(model: Any) -> Any:
    """The estimator that `model` predicts with: the best that it found, if it is one of scikit-learn's searches."""
    return getattr(model, "best_estimator_", model) if scikit_kind(model).endswith("SearchCV") else model


def adopt(model: Any, amounts: bool = False) -> Booster | None:
    """The model in one of these libraries' objects. None for any other: even a subclass may decide otherwise.

    A regressor is one only for its `amounts`, as its output may otherwise be meant as a probability.
    """
    if isinstance(model, Booster):
        return model
    name = type(model).__module__.partition(".")[0], type(model).__name__
    if amounts:
        name = name[0], name[1].replace("Regressor", "Classifier")
    found: Booster
    try:
        with _reading("The model"):
            match name:
                case "xgboost", "Booster":
                    return XGBoost(bytes(model.save_raw("ubj")), stop_early=False)
                case "lightgbm", "Booster":
                    return LightGBM(model.model_to_string().encode())
                case "xgboost", "XGBClassifier" | "XGBRFClassifier":
                    missing = np.nan if model.missing is None else model.missing
                    found = XGBoost(bytes(model.get_booster().save_raw("ubj")), stop_early=True, missing=missing)
                case "lightgbm", "LGBMClassifier" if not model.get_params().get("pred_early_stop"):
                    found = LightGBM(model.booster_.model_to_string().encode())
                case _:
                    return None
    except InputError:
        if name[1] == "Booster":
            raise
        return None  # an estimator can still be asked through its own predict
    found.vocabulary = None if amounts else np.asarray(model.classes_).tolist()
    return found if found.regresses == amounts else None


@contextmanager
def _reading(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{subject} cannot be read to its end ({reason}). If it was cut short in copying, copy it again; "
            "otherwise save it again with save_model."
        ) from error
