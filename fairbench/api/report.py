"""`fairbench.report`, and the comparison that it and `compare` return. Neither needs torch."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairbench.api.reported import Reported
from fairbench.errors import InputError, unknown
from fairbench.files import as_input, sparing_inputs
from fairbench.options import Presentation, sort_keywords, split_names
from fairbench.reporting.formats.exports import rank_frame
from fairbench.reporting.view import View
from fairbench.results.entries import SUFFIX, read_entries
from fairbench.results.records import Fields, Record, as_dicts, complete
from fairbench.results.store import read_folder
from fairbench.results.verdicts import Verdict

if TYPE_CHECKING:
    import pandas as pd

Names = str | Sequence[str]
WITH_ENTRIES = ("planted", "leaderboard")  # the recipes that ship with some


@dataclass(frozen=True, repr=False)
class Comparison(Reported):
    """Some runs' records, with the verdicts on them. Printing it gives the terminal's report.

    `plan` says, for each method of each table, how many runs `compare` found stored and how many it had to make.
    `entries` are a leaderboard's earlier runs. Reports and ranks show them, and no gate reads them.

        result = fairbench.compare(dataset="german", method=["bl", "sf"], gates="sf.fta >= 0.95")
        result.passed
        result.save("report.html")
    """

    records: list[Fields]
    verdicts: list[Verdict]
    plan: list[Fields]
    view: View
    entries: list[Fields] = field(default_factory=list)

    @property
    def shown(self) -> list[Fields]:
        """The records and the entries together."""
        return self.records + self.entries

    @cached_property
    def completed(self) -> list[Record]:
        """`shown`, in the type that reports read."""
        return list(map(complete, self.shown))

    @property
    def failed(self) -> list[Fields]:
        """The records of the runs that failed."""
        return [record for record in self.records if record["status"] == "failed"]

    @property
    def passed(self) -> bool:
        """Whether every gate held and no run failed."""
        return not self.failed and all(verdict.passed for verdict in self.verdicts)

    @property
    def ranks(self) -> "pd.DataFrame":
        """A row for each model and method, in rank order on the primary metric, as the summary of `across` has them."""
        return rank_frame(self.completed, self.view)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        return f"<fairbench.Comparison: {len(self.records):,} runs, {len(self.verdicts):,} checks>"


@sparing_inputs
def report(
    results: str | os.PathLike[str] | Iterable[Mapping[str, Any]] = "results",
    *,
    dataset: Names | None = None,
    method: Names | None = None,
    model: Names | None = None,
    sensitive: Names | None = None,
    **keywords: Any,
) -> Comparison:
    """Compare runs that exist already: those in a results folder or a file of entries, or a list of records.

    "planted" and "leaderboard", if no folder has the name, are the entries that ship. Nothing is ever trained.

    `dataset`, `method` and `model` keep only the runs with one of those names, and `sensitive` only those with exactly
    those attributes.

        print(fairbench.report("results", method=["bl", "sf"]))
        fairbench.report(fairbench.train("sf", "german", runs=10)).save("table.tex")
    """
    (shown,) = sort_keywords(keywords, Presentation)
    view = View(groups=True, **Presentation().updated(shown).given())
    if not isinstance(results, str | os.PathLike):
        place, records = "the list", list(map(complete, [results] if isinstance(results, dict) else results))
    elif str(results) in WITH_ENTRIES and not os.path.exists(results):
        from fairbench.bench.presenting import shipped_entries

        place, (records, view) = f"the entries of {results}", shipped_entries(str(results), shown)
    else:
        place, path = str(results), as_input(Path(results).expanduser())
        records = read_entries(path) if place.endswith(SUFFIX) else read_folder(path, skip_damaged=True)
    for key, names in {"dataset": dataset, "method": method, "model": model}.items():
        present, wanted = {_name(record, key) for record in records}, _lowered(names)
        for name in sorted(wanted - present):
            raise unknown(f"{key} in {place}", name, sorted(present))
        records = [record for record in records if not wanted or _name(record, key) in wanted]
    records = [record for record in records if not sensitive or _lowered(sensitive) == _lowered(record.sensitive)]
    if not records:
        raise InputError(f"There are no such records in {place}. Run `fairbench train` or `fairbench compare` first.")
    view.check_against(record.method for record in records)
    return Comparison(as_dicts(records), [], [], view)


def _name(record: Record, key: str) -> str:
    """A planted run goes by its table, whatever was planted in it."""
    return str(record.planted["table"] if record.planted and key == "dataset" else getattr(record, key)).lower()


def _lowered(names: Names | None) -> set[str]:
    return {name.lower() for name in split_names(names)}
