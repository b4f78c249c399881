"""Someone else's model behind the one interface: it gets a table's own cells, and its outputs are read as classes."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.data.columns import sorted_names
from fairbench.data.reading import Table
from fairbench.data.schema import Schema
from fairbench.errors import InputError, first_line
from fairbench.models.interface import Classifier, Sample
from fairbench.models.outside.cells import check_count, check_spellings, match_names, padded_as_known
from fairbench.models.outside.outputs import OutputMeaning, as_array, as_table, classes_of, score_names
from fairbench.models.outside.rewriting import Rewriter


@dataclass(frozen=True)
class Offer:
    """What a table has for an outside model. `coded` [rows, columns] are the table's `rows`, as `schema` codes them.

    The model chooses among `columns`, and `excluded` says why each other column is kept from it. `classes` are the
    user's --classes, and `labels` the column names of the user's own DataFrame, which need not be text.
    """

    table: Table
    rows: np.ndarray
    schema: Schema
    coded: np.ndarray
    columns: list[str]
    excluded: Mapping[str, str] = field(default_factory=dict)
    sensitive: tuple[str, ...] = ()
    classes: Sequence[str] | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)

    def by_name(self, wanted: Sequence[object]) -> list[str]:
        """The column for each name. A dropped attribute is given all the same, in case the model does read it."""
        excluded = {name: reason for name, reason in self.excluded.items() if name not in self.sensitive}
        return match_names(wanted, list(dict.fromkeys([*self.columns, *self.sensitive])), excluded)


class Outside(Classifier):
    """It is opened first, and then bound to the rows of a table, which become its `sample`."""

    name: str  # the record's `model`
    digest: str | None = None  # of its file, where the file alone is not the whole model
    taken: list[str]  # the table's columns that it receives, in its own order
    vocabulary: Sequence[Any] | None = None  # its classes in the order of its scores, where it says
    named = True  # whether it says which columns it takes; if not, it gets them all
    numbered = False  # whether its decisions are known to be class numbers
    warnings: list[str]  # what was assumed in binding it
    given: Any = None  # the object that the user gave, or that their file held

    @abstractmethod
    def choose(self, offer: Offer) -> pd.DataFrame:
        """The cells of the columns that the model takes, for every row of the table, under the table's names."""

    @abstractmethod
    def run(self, cells: pd.DataFrame) -> Any:
        """The model's own decisions for a table like `cells(sample)`, in any form that `OutputMeaning` knows."""

    def scorers(self) -> list[Callable[[pd.DataFrame], Any]]:
        """The functions that may give scores where `run` gives labels, the likeliest first."""
        return []

    def inspect(self, cells: pd.DataFrame) -> None:
        """Look at the table's rows as the model will get them, before it is first run."""

    def known_categories(self) -> dict[str, list[Any]]:
        """The values that the model knows, for those of the table's columns where it says."""
        return {}

    def by_position(self, offer: Offer, count: int | None) -> list[str]:
        """The columns for a model that records no names. The user is told their order, which nothing can check."""
        columns = [name for name in offer.columns if name not in offer.table.from_index]
        check_count(count or len(columns), columns)
        if len(columns) > 1:
            listed = ", ".join(columns[:40])
            self.warnings.append(f"The model records no column names, so it gets these, in this order: {listed}.")
        return columns

    def bind(self, offer: Offer) -> Self:
        """Match the model to a table: settle which columns it gets, and what its outputs mean."""
        self.warnings, self.schema, self.sample = [], offer.schema, Sample.of(offer.coded)
        self._escorts = _escorts(offer) if self.name == "callable" else np.zeros(0, dtype=np.intp)
        chosen = self.choose(offer)
        self.taken = list(chosen.columns)
        for name, known in self.known_categories().items() if "padding" in offer.table.layout else ():
            chosen[name] = padded_as_known(chosen[name], known)
        self._rewriter = Rewriter(chosen.iloc[offer.rows], offer.schema, offer.coded)
        self.inspect(self.cells(self.sample))
        for name, known in self.known_categories().items():
            self.warnings += check_spellings(self._rewriter.frame[name], known, name in offer.sensitive)

        returned = self.call(self.run, self.sample)
        output, named = as_array(returned, len(self.sample)), score_names(returned)
        vocabulary = named if self.vocabulary is None else self.vocabulary
        classes = offer.schema.classes or sorted_names(offer.classes or (), ignoring_case=False)
        self.schema = replace(offer.schema, classes=classes or classes_of(output, vocabulary))
        self.reading = OutputMeaning.of(output, self.schema.classes, vocabulary, offer.classes, self.numbered)
        self.warnings += self.reading.warnings
        self._find_scores(output, self.reading.decide(as_array(returned, len(output), self.reading.names)))
        return self

    @property
    def columns(self) -> list[str]:
        return self.taken

    @property
    def order(self) -> tuple[int, ...]:
        """The class position of each of the model's outputs."""
        return self.reading.order

    def cells(self, sample: Sample) -> pd.DataFrame:
        """`sample` as the model gets it."""
        return self._rewriter.cells(sample)

    def decide(self, sample: Sample) -> np.ndarray:
        return self.reading.decide(self._output(self.run, sample))

    def scores(self, sample: Sample) -> np.ndarray:
        return self.reading.scores(self._output(self._scorer, sample), self.gives)

    def score_cells(self, cells: pd.DataFrame) -> np.ndarray:
        """`scores` for any table with the columns of `cells(sample)`."""
        return self.reading.scores(as_array(as_table(self._scorer(cells)), len(cells), self.reading.names), self.gives)

    def detached(self) -> Self:
        """A copy that can still `score_cells`, and holds nothing of the table, so that it can be saved."""
        forgotten = {id(each): None for each in (self.sample, self._rewriter, self.schema, self.warnings)}
        return copy.deepcopy(self, forgotten)

    def _find_scores(self, output: np.ndarray, decisions: np.ndarray) -> None:
        self.gives = None
        self._scorer: Callable[[pd.DataFrame], Any] = self.run
        if self.reading.kind != "labels":
            # Zeros and ones are decisions in all but type, and no threshold could move them.
            self.gives = None if np.isin(output, [0, 1]).all() else self.reading.scale(output)
            return
        for scorer in self.scorers():
            with suppress(InputError):  # a model whose scores fail can still be audited by its decisions
                scored = self._output(scorer, self.sample)
                if scale := self.reading.scale(scored):
                    # A second output might be anything, so it must be a distribution or explain the decisions.
                    agrees = (self.reading.scores(scored, scale).argmax(axis=1) == decisions).all()
                    if not agrees and scored.ndim == 1 and scale == "probabilities":
                        scale, agrees = "margins", (self.reading.scores(scored, "margins").argmax(1) == decisions).all()
                    if agrees or (scale == "probabilities" and scored.ndim == 2):
                        self.gives, self._scorer = scale, scorer
                        return

    def _output(self, function: Callable[[pd.DataFrame], Any], sample: Sample) -> np.ndarray:
        escorts = self._escorts[: 0 if sample is self.sample else None]
        if len(escorts):
            coded = np.concatenate([self.sample.coded[escorts], sample.coded])
            sample = Sample(coded, np.concatenate([escorts, sample.origins]))
        return as_array(self.call(function, sample), len(sample), self.reading.names)[len(escorts) :]

    def call(self, function: Callable[[pd.DataFrame], Any], sample: Sample) -> Any:
        """`function`, which is the model or a part of it, on the cells of `sample`."""
        cells = self.cells(sample)
        try:
            # A library's warning would be repeated for every block of counterparts.
            with warnings.catch_warnings(action="ignore"):
                return as_table(function(cells))
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"The model failed on the table ({type(error).__name__}: {first_line(error)}). "
                f"It was given these columns: {', '.join(self.taken[:40])}."
            ) from error


def _escorts(offer: Offer) -> np.ndarray:
    """The first row with each value of each column that has few. They lead every batch that a function gets.

    A function may encode what it is handed, by `get_dummies` or `cat.codes`. In a batch of counterparts that are all
    men, it would then give them the first code.
    """
    firsts = [
        np.unique(cells, return_index=True)[1]
        for column, cells in zip(offer.schema.columns, offer.coded.T, strict=True)
        if column.domain == "choice"
    ]
    return np.unique(np.concatenate([np.zeros(0, dtype=np.intp), *firsts]))
