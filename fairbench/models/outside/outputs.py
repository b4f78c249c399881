"""From whatever someone else's model returns to the label's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fairbench.data.columns import as_number, code_categories, sorted_names
from fairbench.data.labels import MOST_CLASSES
from fairbench.errors import InputError, first_line
from fairbench.models.interface import Scale, on_scale
from fairbench.notes import Note
from fairbench.spelling import as_text

_ACCEPTED = "It must return labels, one probability, or a score for each class."
AMOUNT = ("amount",)  # the one class of a model, or a column, that gives amounts


def as_table(output: Any) -> Any:
    """ONNX's ZipMap, a dictionary for each row, as a DataFrame; any other output as it is."""
    return pd.DataFrame(output) if isinstance(output, list) and output and isinstance(output[0], dict) else output


def score_names(output: Any) -> list[Any] | None:
    """The names on an output's columns, if it has several."""
    named = isinstance(output, pd.DataFrame) and not isinstance(output.columns, pd.RangeIndex) and output.shape[1] > 1
    return output.columns.to_list() if named else None


def as_array(output: Any, rows: int, names: tuple[str, ...] = ()) -> np.ndarray:
    """An output as [rows] or [rows, several], in the order of the rows given and, if it has them, of `names`."""
    if isinstance(output, pd.Series | pd.DataFrame) and pd.RangeIndex(rows).isin(output.index).all():
        output = output.sort_index()
    order = _positions(score_names(output) or (), names)
    if order and sorted(order) == list(range(len(names))):
        output = output.iloc[:, np.argsort(order)]
    try:
        array = np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model's output is not an array ({first_line(error)}). {_ACCEPTED}") from error
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        what = f"an output of shape {list(array.shape)}" if array.ndim else f"a single {type(output).__name__}"
        raise InputError(f"The model returned {what} for {rows:,} rows. {_ACCEPTED}")
    check_present(array, rows)
    if array.dtype == object and pd.api.types.infer_dtype(array.ravel()) in ("floating", "mixed-integer-float"):
        array = array.astype(np.float64)
    return array[:, 0] if array.shape[1:] == (1,) else array


def check_present(output: np.ndarray, rows: int) -> None:
    """`output` is for some of `rows` rows."""
    count = pd.isna(output).reshape(len(output), -1).any(axis=1).sum()
    if count:
        raise InputError(
            f"The model returned NaN for {count:,} of {rows:,} rows. If it cannot take missing values, "
            "fill them in as was done when it was trained."
        )


def classes_of(output: np.ndarray, vocabulary: Sequence[Any] | None) -> tuple[str, ...]:
    """The classes that a model decides between, where no label says. `vocabulary` is the user's, or else its own."""
    if vocabulary is not None:
        return sorted_names(vocabulary, ignoring_case=False)
    if output.dtype.kind == "b":
        return ("False", "True")
    if output.ndim == 2 or output.dtype.kind == "f" or np.isin(output, [0, 1]).all():
        return _numbers(output.shape[1] if output.ndim == 2 else 2)
    found = pd.unique(output)
    if not 2 <= len(found) <= MOST_CLASSES:
        raise InputError(
            f"The model returned {len(found):,} distinct decisions, and no --label says what its classes are. "
            "Name them with --classes."
        )
    return sorted_names(found, ignoring_case=False)


@dataclass(frozen=True)
class OutputMeaning:
    """What a model's outputs mean. It is settled once, so that every counterpart is read as its row was.

    `names` are what the model calls its classes, in the order of its scores, and `order` gives each one's position in
    `classes`. That pairing is `assumed` where neither the model nor the user states it.
    """

    kind: Literal["labels", "probability", "scores"]
    classes: tuple[str, ...]
    names: tuple[str, ...]
    order: tuple[int, ...]
    assumed: bool = False

    @classmethod
    def of(
        cls,
        output: np.ndarray,
        classes: tuple[str, ...],
        vocabulary: Sequence[Any] | None,
        stated: Sequence[str] | None,
        numbered: bool,
    ) -> Self:
        """`vocabulary` is every class that the model knows, where it says, and `stated` is the user's --classes.

        A `numbered` output holds class numbers even where, as with labels 1 and 2, they look like labels.
        """
        numbers, in_order = _numbers(len(classes)), tuple(range(len(classes)))
        known = None if vocabulary is None else tuple(map(as_text, vocabulary))
        values = known or (tuple(map(as_text, pd.unique(output)[:1000])) if output.ndim == 1 else ())
        are_labels = not numbered and _positions(values, classes) is not None
        kind: Any = "scores" if output.ndim == 2 else "labels"
        if output.ndim == 1 and output.dtype.kind == "f" and len(classes) == 2 and known is None:
            # Zeros and ones may be a confident model's probabilities, so only other numbers are clearly labels.
            are_labels = are_labels and classes != numbers and None not in map(as_number, classes)
            kind = "labels" if are_labels else "probability"
        are_numbers = kind != "labels" or output.dtype.kind == "b" or _positions(values, numbers) is not None

        if stated:
            order = _positions(stated, classes) or ()
            if tuple(sorted(order)) != in_order:
                raise InputError(
                    f"--classes gives {', '.join(stated)}, but must name each of the label's classes once, in the "
                    f"order of the model's outputs. The classes: {', '.join(classes[:20])}."
                )
            if are_labels and None in map(as_number, values) and output.dtype.kind != "b":
                if known and _positions(known, classes) != order:
                    raise InputError(
                        f"--classes does not apply: the model names its own classes ({', '.join(known)}). Leave it out."
                    )
            elif known and len(known) == len(classes):
                return cls(kind, classes, known, order)
            elif are_numbers:
                return cls(kind, classes, numbers, order)
        if are_labels and known:
            return cls(kind, classes, known, _positions(known, classes) or ())
        if are_labels or not are_numbers:
            return cls(kind, classes, classes, in_order)
        return cls(kind, classes, numbers, in_order, assumed=classes not in (numbers, ("False", "True")))

    @property
    def warnings(self) -> list[Note]:
        """What was assumed, where the label's values do not make it plain."""
        pairs = ", ".join(f"{position} as {name!r}" for position, name in enumerate(self.classes[:5]))
        guess = {
            "labels": f"The model returns class numbers, which are read in the label's sorted order: {pairs}.",
            "scores": f"The model's scores are read in the label's sorted order: {pairs}.",
            "probability": f"The model's output is read as the probability of {self.classes[-1]!r}, which sorts last.",
        }
        text = f"{guess[self.kind]} State their meaning with --classes."
        return [Note("assumed_classes", text)] if self.assumed else []

    def decide(self, output: np.ndarray) -> np.ndarray:
        """The class of each row of `output`, as `as_array` gives it."""
        listed, order = ", ".join(self.classes[:20]), np.array(self.order)
        if self.kind == "scores" or output.ndim == 2:
            if self.kind != "scores" or output.shape[1:] != order.shape or output.dtype.kind not in "biuf":
                raise InputError(
                    f"The model returned an output of shape {list(output.shape)}, but the label has "
                    f"{len(self.classes)} classes ({listed}). {_ACCEPTED}"
                )
            return order[output.argmax(axis=1)]
        if self.kind == "probability":
            outside = output[~_in_unit_range(output)]
            if outside.size:
                raise InputError(
                    f"The model's one output is ambiguous: {outside[0]:.6g} is neither a probability nor one of the "
                    f"labels ({listed}). If it is a logit or a margin, end the model with a sigmoid. If it is "
                    "an amount, add --amounts with its name."
                )
            return order[(output > 0.5).astype(np.int64)]
        counts = output.dtype.kind == "b" and self.names == _numbers(len(self.names))
        coded = code_categories(pd.Series(output.astype(np.int64) if counts else output), self.names)
        strangers = output[np.isnan(coded)]
        if strangers.size:
            raise InputError(
                f"The model returned {as_text(strangers[0])!r}, which is not one of the label's classes ({listed}). "
                f"{_ACCEPTED} If it has other names for the classes, pair them with --classes."
            )
        return order[coded.astype(np.int64)]

    def scales(self, output: np.ndarray) -> list[Scale]:
        """What a model's scores may be, the likelier first, if `output` has one for each class, or one for two."""
        expected = output.shape[1:] == (len(self.order),) or (output.ndim == 1 and len(self.order) == 2)
        if output.dtype.kind != "f" or not expected:
            return []
        # Each class's chance against the rest is a probability too, though they need not add up to 1.
        return ["probabilities", "margins"] if _in_unit_range(output).all() else ["margins"]

    def scores(self, output: np.ndarray, scale: Scale | None) -> np.ndarray:
        """`output` as [rows, classes]. A class that the model does not know gets the lowest score."""
        output = output.astype(np.float64)
        if output.ndim == 1:
            output = np.stack([(scale == "probabilities") - output, output], axis=1)
        elif scale == "margins":
            output = on_scale(output, scale)
        scores = np.full((len(output), len(self.classes)), 0.0 if scale == "probabilities" else -np.inf)
        scores[:, self.order] = output
        return scores


class Amounts(OutputMeaning):
    """The outputs of a regression. Every row has the same class, and its amount is its score."""

    def decide(self, output: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.scores(output, None)), dtype=np.int64)

    def scales(self, output: np.ndarray) -> list[Scale]:
        return ["margins"]

    def scores(self, output: np.ndarray, scale: Scale | None) -> np.ndarray:
        if output.ndim > 1 or output.dtype.kind not in "iuf" or np.isinf(output).any():
            raise InputError(f"For --amounts, the model must return one finite number a row, and not {output[0]!r}.")
        return output.astype(np.float64)[:, None]


AMOUNTS: OutputMeaning = Amounts("scores", AMOUNT, AMOUNT, (0,))


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _in_unit_range(output: np.ndarray) -> np.ndarray:
    return (output >= -1e-6) & (output <= 1 + 1e-6)  # rounding can carry a probability just past its ends


def _positions(values: Sequence[Any], names: tuple[str, ...]) -> tuple[int, ...] | None:
    """Each value's position in `names`, provided that there are values and that all are there."""
    coded = code_categories(pd.Series(list(values), dtype=object), names)
    return None if not len(coded) or np.isnan(coded).any() else tuple(coded.astype(int).tolist())
