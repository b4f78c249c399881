"""What every opened model offers, whoever trained it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from fairbench.audit.case import Case
from fairbench.data.dataset import Dataset
from fairbench.data.reading import Table
from fairbench.data.schema import Schema
from fairbench.data.sources import Origin, Source
from fairbench.models.interface import Classifier, Sample
from fairbench.options import DecisionOptions, split_names
from fairbench.repair.forms.form import Form
from fairbench.results import keys
from fairbench.results.records import Fields


class Opened(ABC):
    """A model under the user's `decision` rule. `table` has the user's options for reading and auditing a table.

    Example:
        case = open_model("model.json", {"label": "repaid", "sensitive": "sex"}).load("applicants.csv").case()
    """

    decision: DecisionOptions
    table: Fields
    whole: Dataset  # every row of the table
    attributes: tuple[str, ...] = ()  # the sensitive ones, where the model knows them
    described: Sequence[str] = ()  # the columns whose values and bins its file holds
    own_seed: int | None = None  # that of its training, where `whole` is the table that it was trained on
    unwanted: tuple[str, ...] = ()  # the columns that a repair of it must do without

    @abstractmethod
    def load(self, dataset: Origin | None, may_be_own: bool = False) -> Self:
        """Read the rows. If the table `may_be_own`, a model that was trained on it keeps its own test rows."""

    @abstractmethod
    def case(self, rows: Dataset | None = None, new: Any = None) -> Case:
        """The model on some of `whole`'s rows, by default its test rows; or a `new` model, as its form built it."""

    @abstractmethod
    def to_predict(self, source: Source) -> tuple[Table, Classifier, Sample, Schema]:
        """A table that needs no label: the table as read, the model, its rows and their schema."""

    def may_read(self, column: str) -> bool:
        """Whether its inputs are known to include a column of that name, or one that is made from it."""
        return True

    def for_repair(self) -> Self:
        """Take --drop to ask for a model without those of its columns. The old one still needs them in its table."""
        dropped = split_names(self.table.get("drop"))
        self.unwanted = tuple(filter(self.may_read, dropped))
        if self.unwanted:
            others = [name for name in dropped if name not in self.unwanted]
            self.table = {
                key: value for key, value in (self.table | {"drop": others}).items() if key != "drop" or others
            }
        return self

    @abstractmethod
    def to_repair(self, rows: Dataset, seed: int, options: Fields) -> tuple[Case, Form]:
        """The case that a search works on, which need not be fit to audit, and the form that its result will take.

        `options` are the repair's, for a file that says how it was made.
        """


def decided_key(digest: str, *rules: object) -> str:
    """A model's part of a record's key. Under another decision rule, it is another model."""
    return keys.digest([digest, repr(rules)], keys.MODEL_KEY_LENGTH) if any(rules) else digest[: keys.MODEL_KEY_LENGTH]
