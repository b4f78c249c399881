"""Someone else's model behind the one interface: it gets a table's own cells, and its outputs are read as classes."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.errors import InputError, first_line
from fairbench.models.interface import Classifier, Sample, Threshold
from fairbench.models.outside.declarations import recorded_inputs
from fairbench.models.outside.feeding import Feeder, as_known, check_spellings
from fairbench.models.outside.offer import Offer
from fairbench.models.outside.outputs import AMOUNTS, OutputMeaning, as_array, as_table, classes_of, score_names
from fairbench.models.outside.rewriting import Rewriter
from fairbench.notes import Note

_AS_IN_TRAINING = "Give the table as it was in training, or number a column's values with --codes."
_AS_THEY_ARE = "Some cells were made missing. If it takes them as the table has them, add --model-missing none."

ModelFunction = Callable[[pd.DataFrame], Any]  # the model, or a part of it, on a table like `Outside.cells(sample)`


class Outside(Classifier):
    """It is opened first, and then bound to the rows of a table, which become its `sample`."""

    name: str  # the record's `model`
    path: Path | None = None  # its file
    digest: str | None = None  # of its file, where the file alone is not the whole model
    taken: list[str]  # its inputs in its own order, under the table's names
    feeding: list[Feeder]  # how each of those is made
    known: Mapping[str, list[Any]] = {}  # the categories that it lists, by input
    vocabulary: Sequence[Any] | None = None  # its classes in the order of its scores, where it says
    named = True  # whether it says which columns it takes; if not, it gets them all
    numbered = False  # whether its decisions are known to be class numbers
    has_plain_trees = False  # if so, an obstacle to walking them means that we and its library read them differently
    regresses: bool | None = None  # whether it says that it is a regression, or a classifier; None if it does not
    gives_amounts = False  # whether it is audited as a regression
    warnings: list[Note]  # what was assumed in binding it
    owner: Any = None  # the estimator, if it is one or is a method of one
    given: Any = None  # the object that the user gave, or that their file held

    @abstractmethod
    def choose(self, offer: Offer) -> pd.DataFrame:
        """The cells of the columns that the model takes, for every row of the table, under the table's names."""

    @abstractmethod
    def run(self, cells: pd.DataFrame) -> Any:
        """The model's own decisions for a table like `cells(sample)`, in any form that `OutputMeaning` knows."""

    def input_names(self) -> list[Any]:
        """The names that it records for its inputs, if any. They are known before it is bound."""
        return recorded_inputs(self.owner)[0] or []

    def scorers(self) -> list[ModelFunction]:
        """The functions that may give scores where `run` gives labels, the likeliest first."""
        return []

    def inspect(self, cells: pd.DataFrame) -> None:
        """Look at the table's rows as the model will get them, before it is first run."""

    def known_categories(self, cells: pd.DataFrame, offer: Offer) -> dict[str, list[Any]]:
        """The values that the model knows, for those of its inputs where it says. `cells` are what it chose."""
        return {}

    def known_ranges(self) -> dict[str, tuple[float, float]]:
        """For some inputs, two numbers such that many training rows lay over the first, and many under the second."""
        return {}

    def unseen_columns(self) -> list[str]:
        """The columns of which it knows no value, where it cannot list those that it does know."""
        return []

    def never_missing(self) -> list[str]:
        """The inputs that it records as having had no missing value in training."""
        return []

    def own_threshold(self) -> Threshold | None:
        """Its rule where the user gives none, if that is not to decide the likeliest class."""
        return None

    def by_position(self, offer: Offer, count: int | None) -> list[str]:
        """The columns for a model that records no names. The user is told their order, which nothing can check."""
        columns = [name for name in offer.columns if name not in offer.table.from_index]
        listed = ", ".join(columns[:40])
        if count and count != len(columns):
            remedy = (
                "Leave out those that it does not take with --drop."
                if count < len(columns)
                else "Give the table as it was encoded for the model, or a model that includes its encoding."
            )
            raise InputError(
                f"The model takes {count} columns, but the table has {len(columns)} besides the label: {listed}. "
                + remedy
            )
        if len(columns) > 1:
            text = f"The model records no column names, so it gets these, in this order: {listed}."
            self.warnings.append(Note("by_position", text))
        return columns

    def bind(self, offer: Offer) -> Self:
        """Match the model to a table: settle which columns it gets, and what its outputs mean."""
        self.warnings, self.schema, self.sample = [], offer.schema, Sample.of(offer.coded)
        self._escorts = _escorts(offer) if self.name == "callable" else []
        chosen = self.choose(offer)
        self.taken = list(chosen.columns)
        self.known = self.known_categories(chosen, offer)
        feeders = offer.feeders(self.taken)
        self.feeding = [offer.as_stated(each, chosen[each.name], self.known.get(each.name)) for each in feeders]
        self.blanks = offer.stated.model_missing is None  # whether the table's own blanks are the model's
        for name in self.known.keys() & set(offer.table.raw):
            chosen[name] = as_known(offer.table, chosen[name], self.known[name])
        sources = offer.sources([feeder for feeder in self.feeding if feeder.column not in chosen])
        self._rewriter = Rewriter(chosen.join(sources).iloc[offer.rows], offer.schema, offer.coded)
        self.inspect(self.cells(self.sample))
        for name, known in self.known.items():
            self.warnings += check_spellings(self.table_cells()[name], known, name in offer.sensitive)
        for name in offer.codes.keys() - {feeder.name for feeder in self.feeding if feeder.values}:
            text = f"--codes {name} has no effect: the model does not take it, or lists its own."
            self.warnings.append(Note("idle_codes", text))

        returned = self.sample.once(self.run, partial(self.call, self.run, self.sample))
        output = as_array(returned, len(self.sample))
        vocabulary = score_names(returned) if self.vocabulary is None else self.vocabulary
        stated = offer.stated.classes
        if self.gives_amounts:
            self.reading = AMOUNTS
        else:
            classes = offer.schema.classes or classes_of(output, stated or vocabulary)
            self.reading = OutputMeaning.of(output, classes, vocabulary, stated, self.numbered)
        self.schema = replace(offer.schema, classes=self.reading.classes)
        self.warnings += self.reading.warnings
        self._find_scores(output, self.decide(self.sample))
        if not offer.table.has_types:
            self._choose_spellings(offer)
        return self

    def _choose_spellings(self, offer: Offer) -> None:
        """A model that lists no categories shows by its answers whether it knows 1 or "01", and "Male" or " Male"."""
        frame, padded = self._rewriter.frame, "padding" in offer.table.layout
        for feeder in self.feeding:
            name = feeder.name
            if feeder.is_plain and name not in self.known and offer.table.frame[name].dtype == "str":
                written = offer.table.raw[name].iloc[offer.rows].set_axis(frame.index).replace("", np.nan)
                readings = [written, " " + written] if padded else [written]
                # True and False are spellings of nothing else, and reach the model as pandas reads them.
                is_boolean = pd.api.types.infer_dtype(frame[name]) == "boolean"
                if padded or not (is_boolean or written.equals(frame[name])):
                    frame[name] = max([frame[name], *readings], key=partial(self.recognised, name))
                    self.sample.answers.clear()

    def recognised(self, name: str, values: pd.Series) -> int:
        """In how many of its first rows the `values` of one input score otherwise than a word that nobody has."""
        rows = self.sample.take(slice(1_000))

        def scored(column: Any) -> np.ndarray:
            cells = self.cells(rows)
            cells.isetitem(self.taken.index(name), column)
            return as_array(self.call(lambda _: self._scorer(cells), rows), len(rows), self.reading.names)

        with suppress(InputError):  # it refuses values that it does not know
            differs = scored(values[: len(rows)]) != scored("no such value")
            return int(differs.reshape(len(rows), -1).any(axis=1).sum())
        return 0

    @property
    def used(self) -> list[str]:
        """Those of `taken` that can move a score."""
        return self.taken

    @cached_property
    def columns(self) -> list[str]:
        return self.columns_of(self.used)

    def columns_of(self, inputs: Collection[str]) -> list[str]:
        """The table's columns that some of `taken` are made from."""
        return list(dict.fromkeys(feeder.column for feeder in self.feeding if feeder.name in inputs))

    def table_cells(self) -> pd.DataFrame:
        """Its rows in the table's own columns, blank where --missing says so."""
        frame = self._rewriter.frame
        blanked = (feeder for feeder in self.feeding if feeder.missing and self.blanks)
        return frame.assign(**{feeder.column: feeder.made(frame) for feeder in blanked})

    @property
    def order(self) -> tuple[int, ...]:
        """The class position of each of the model's outputs."""
        return self.reading.order

    def cells(self, sample: Sample) -> pd.DataFrame:
        """`sample` as the model gets it."""
        table = self._rewriter.cells(sample)
        made = {feeder.name: feeder.made(table) for feeder in self.feeding if not feeder.is_plain}
        return table.assign(**made)[self.taken] if made else table

    def decide(self, sample: Sample) -> np.ndarray:
        return self.reading.decide(self._output(self.run, sample))

    def scores(self, sample: Sample) -> np.ndarray:
        return self.reading.scores(self._output(self._scorer, sample), self.gives)

    def score_cells(self, cells: pd.DataFrame) -> np.ndarray:
        """`scores` for any table with the columns of `cells(sample)`."""
        return self.reading.scores(as_array(as_table(self._scorer(cells)), len(cells), self.reading.names), self.gives)

    def detached(self) -> Self:
        """A copy that can still `score_cells`, and holds nothing of the table, so that it can be saved."""
        forgotten = {id(each): None for each in (self.sample, self._rewriter, self.schema, self.warnings, self.path)}
        return copy.deepcopy(self, forgotten)

    def _find_scores(self, output: np.ndarray, decisions: np.ndarray) -> None:
        self.gives = None
        self._scorer: ModelFunction = self.run
        if self.reading.kind != "labels":
            # Zeros and ones are decisions in all but type, and no threshold could move them.
            is_decided = np.isin(output, [0, 1]).all() and not self.gives_amounts
            self.gives = None if is_decided else next(iter(self.reading.scales(output)), None)
            return
        for scorer in self.scorers():
            with suppress(InputError):  # a model whose scores fail can still be audited by its decisions
                scored = self._output(scorer, self.sample)
                # A second output might be anything, so it must be a distribution or explain the decisions.
                for scale in self.reading.scales(scored):
                    agrees = (self.reading.scores(scored, scale).argmax(axis=1) == decisions).all()
                    if agrees or (scale == "probabilities" and scored.ndim == 2):
                        self.gives, self._scorer = scale, scorer
                        return

    def _output(self, function: ModelFunction, sample: Sample) -> np.ndarray:
        escorts = [] if sample is self.sample else self._escorts
        if escorts:
            coded = np.concatenate([self.sample.coded[escorts], sample.coded])
            sample = Sample(coded, np.concatenate([escorts, sample.origins]))
        returned = sample.once(function, partial(self.call, function, sample))
        return as_array(returned, len(sample), self.reading.names)[len(escorts) :]

    def call(self, function: ModelFunction, sample: Sample) -> Any:
        """`function`, which is the model or a part of it, on the cells of `sample`."""
        cells = self.cells(sample)
        try:
            # A library's warning would be repeated for every block of counterparts.
            with warnings.catch_warnings(action="ignore"):
                return as_table(function(cells))
        except (InputError, MemoryError):
            raise
        except Exception as error:
            blanked = any(feeder.missing for feeder in self.feeding)
            raise InputError(
                f"The model failed on the table ({type(error).__name__}: {first_line(error)}). "
                f"It was given these columns: {', '.join(self.taken[:40])}. "
                + (_AS_THEY_ARE if blanked else _AS_IN_TRAINING)
            ) from error


def _escorts(offer: Offer) -> list[int]:
    """The first row with each value of each column that has few. They lead every batch that a function gets.

    A function may encode what it is handed, by `get_dummies` or `cat.codes`. In a batch of counterparts that are all
    men, it would then give them the first code.
    """
    firsts = [
        np.unique(cells, return_index=True)[1]
        for column, cells in zip(offer.schema.columns, offer.coded.T, strict=True)
        if column.domain == "choice"
    ]
    return sorted(set().union(*firsts))
