"""The model that a repair starts from: the rows that the search may use, and the test rows that judge it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.api.cases import Case, fitted_case, other_dataset, own_setting
from fairbench.api.load import Model, check_own_options, is_outside, open_model
from fairbench.api.outside import OTHER_CLASSES, bound_case, offer_of, required
from fairbench.audit.subjects import Subject
from fairbench.bench.cell import choose_seeds
from fairbench.data.dataset import Dataset
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.proxy_choice import Pool
from fairbench.data.randomness import stream
from fairbench.data.sources import Origin, open_source
from fairbench.errors import InputError
from fairbench.models.formats import open_outside
from fairbench.models.interface import Sample
from fairbench.notes import Note
from fairbench.options import DecisionOptions
from fairbench.repair.balanced_groups import minimum_for
from fairbench.repair.forms import outside_form
from fairbench.repair.forms.form import Form
from fairbench.results import keys

# Both parts' noise counts against a requirement, so they are nearly even; the larger also fits the correction.
TEST_SHARE = 0.4
FEWEST_ROWS = 20
_ROWS_TRIED = 1_000
_SEEN = Note(
    "seen_rows",
    "If the old model was trained on these rows, both accuracies are too high. Name unseen rows with --test-data.",
    ("acc", "balanced_acc", "auc", "tfr", "tfr_proxy"),
)


class Original(ABC):
    """`validation` and `test` are rows of the table `whole`, and share none."""

    whole: Dataset
    validation: Dataset
    test: Dataset
    seed: int
    warnings: list[str]
    table: Dataset | None = None  # what a gate on the same table would judge, unless that is `test`

    @abstractmethod
    def case(self, rows: Dataset, new: Any = None) -> Case:
        """The old model on these rows; or a `new` one, as its form built it."""

    def validation_case(self) -> Case:
        """The old model on the validation rows, for the search. It need not be fit to audit."""
        return self.case(self.validation)

    @abstractmethod
    def form(self, case: Case, options: dict[str, Any]) -> Form:
        """How the model of `case` is corrected. `options` are the repair's, for a file that says how it was made."""

    def presented(self, new: Any, path: Path | None) -> Any:
        """What Python hands the user for a `new` model, which may have been written to `path`."""
        return new

    def _split(self, seed: int | None, fixed_test: int = 0) -> None:
        """Rows that share a --split-by value stay together."""
        self.seed, count = choose_seeds(seed, None, (0,))[0], len(self.whole.labels)
        owners = np.arange(count) if self.whole.units is None else np.unique(self.whole.units, return_inverse=True)[1]
        places = stream(self.seed, "repair split").permutation(owners.max() + 1)
        tested = np.arange(count) >= count - fixed_test if fixed_test else places[owners] < TEST_SHARE * len(places)
        if min(tested.sum(), (~tested).sum()) < FEWEST_ROWS:
            raise InputError(
                f"A repair needs at least {FEWEST_ROWS} rows to search on and {FEWEST_ROWS} others to test on, and "
                f"the table gives {(~tested).sum():,} and {tested.sum():,}. Give more rows."
            )
        self.table = self.whole.take(np.flatnonzero(~tested)) if fixed_test else self.whole
        if isinstance(least := self.whole.description.min_group, int) and not fixed_test:
            lowered = {"min_group": minimum_for(tested, self.whole.groupings, least)}
            self.whole = replace(self.whole, description=self.whole.description.model_copy(update=lowered))
        self.validation, self.test = (self.whole.take(np.flatnonzero(each)) for each in (~tested, tested))


def open_original(
    model: Any,
    dataset: Origin | None,
    table: Mapping[str, Any],
    decision: DecisionOptions,
    seed: int | None,
    trust: bool,
    proxies: bool,
) -> Original:
    """With `proxies`, the audits move the usual proxies unless the user has chosen some."""
    if is_outside(model):
        return _Outside(model, required(dataset), table, decision, seed, trust, proxies)
    return _Own(model, dataset, table, decision, seed, proxies)


class _Outside(Original):
    def __init__(
        self,
        model: Any,
        dataset: Origin,
        table: Mapping[str, Any],
        decision: DecisionOptions,
        seed: int | None,
        trust: bool,
        proxies: bool,
    ) -> None:
        self.given, self.outside, self.origin, self.decision = model, open_outside(model, trust), dataset, decision
        self.loaded = load_dataset(open_source(dataset, **table), "outside")
        whole = replace(in_setting(self.loaded), left_out={})
        self.whole = whole.with_proxies() if proxies else whole
        self._split(seed, self.whole.fixed_test)
        self.warnings = [] if self.whole.fixed_test or not self.whole.schema.label else [_SEEN]

    def case(self, rows: Dataset, new: Any = None) -> Case:
        outside, given = (self.outside, self.given) if new is None else (open_outside(new, False), new)
        # `validation_case` has held the table against the old model.
        return bound_case(outside, given, self.loaded, self.whole, rows.positions, self.origin, self.decision, False)

    def validation_case(self) -> Case:
        # Opening a case tries the model in many ways. A few rows will do for that, and the search needs only scores.
        rows = self.validation.positions
        tried = np.sort(stream(self.seed, "repair trial").permutation(self.whole.positions)[:_ROWS_TRIED])
        case = bound_case(self.outside, self.given, self.loaded, self.whole, tried, self.origin, self.decision)
        for warning in case.fields["warnings"]:
            # The search would balance the refusals, and the test rows would agree with it.
            if OTHER_CLASSES in warning and not self.decision.classes:
                raise InputError(f"{warning} A repair needs to be sure, so give --classes either way.")
        self.outside.bind(offer_of(self.loaded, self.origin, self.decision, rows))
        dataset = replace(case.whole.take(rows), pool=case.dataset.pool)
        return replace(case, dataset=dataset, subject=Subject(case.subject.model, Sample.of(dataset.coded)))

    def form(self, case: Case, options: dict[str, Any]) -> Form:
        return outside_form(case.subject.model, self.outside)


class _Own(Original):
    """On its own table it keeps its own test rows, which it has never seen. Any other table is split afresh."""

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        dataset: Origin | None,
        table: Mapping[str, Any],
        decision: DecisionOptions,
        seed: int | None,
        proxies: bool,
    ) -> None:
        (self.fitted, self.path), self.threshold, self.warnings = open_model(model), decision.threshold, []
        check_own_options(self.fitted, table, decision)
        own = own_setting(self.fitted, None, table) if dataset is None else None
        with suppress(InputError):
            own = own or own_setting(self.fitted, dataset, table)
        whole, self.raw = own or other_dataset(self.fitted, open_source(required(dataset), **table))
        self.whole = whole.with_proxies() if proxies else whole
        if own is None:
            self.whole = replace(self.whole, pool=Pool(whole.coded))
            self._split(seed)
            return
        self.seed = self.fitted.provenance.seed
        if seed not in (None, self.seed):
            raise InputError(f"--seed does not apply here: the model keeps its own test rows, of seed {self.seed}.")
        self.test, everyone = self.whole.audited(self.seed), whole.everyone or whole
        self.validation = self.test.take(np.flatnonzero(~np.isin(everyone.positions, self.test.positions)), everyone)

    def case(self, rows: Dataset, new: Any = None) -> Case:
        return fitted_case(new or self.fitted, self.path, self.whole, rows, self.raw, "cpu", self.threshold)

    def form(self, case: Case, options: dict[str, Any]) -> Form:
        from fairbench.repair.forms.own import FittedForm

        old, digest = self.fitted.provenance, self.fitted.weights_digest
        made = [digest, options, self.threshold, self.seed, case.fields["context"]]
        provenance: dict[str, Any] = {
            "method": "repair",
            "options": options,
            "model_key": keys.digest(made, keys.MODEL_KEY_LENGTH),
            "parent": {"method": old.method, "model_file": case.fields["model_file"], "digest": digest},
            "search": None,
        }
        if set(self.whole.sensitive) <= set(self.fitted.schema.names):
            provenance["sensitive"] = self.whole.sensitive
        return FittedForm(case.subject.model, self.fitted, provenance)

    def presented(self, new: Any, path: Path | None) -> Model:
        return Model(new, path)
