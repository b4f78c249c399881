"""`fairbench.inspect`, `augment`, `download` and `catalogue`: the functions about tables alone."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from fairbench.audit.inspection import Inspection, inspect_source
from fairbench.data import catalogue as shipped, download as downloads
from fairbench.data.loading import load_dataset
from fairbench.data.sources import Origin, open_source
from fairbench.data.writing import check_csv_name, write_csv
from fairbench.errors import InputError
from fairbench.files import planning_to_write, sparing_inputs
from fairbench.idle_flags import check_flags
from fairbench.options import TableArguments, sort_keywords
from fairbench.progress import log
from fairbench.proxies.augmented import augmented_rows

MOST_DRAWS = 1_000_000


@sparing_inputs
def inspect(dataset: Origin, **keywords: Any) -> Inspection:
    """See how a table is read before anything trains on it: each column's type and role, and what to beware of.

    The result can be saved as a description, which then stands for the table and these keywords.

        found = fairbench.inspect("loans.csv", label="decision", sensitive=["sex", "age"])
        print(found)
        found.save("loans.toml")
    """
    (table,) = sort_keywords(keywords, TableArguments)
    source = open_source(dataset, **table)
    check_flags(table, inspect=True, no_label=not source.description.label)
    return inspect_source(source)


def augment(
    dataset: Origin,
    to: str | os.PathLike[str] | None = None,
    *,
    counterparts: int | None = None,
    linked: bool = False,
    seed: int = 0,
    allow_large: bool = False,
    **keywords: Any,
) -> pd.DataFrame | None:
    """List each row's counterparts: its copies with other values of the sensitive attributes.

    `source_row` numbers the original rows from 1. `counterparts` draws that many a row instead of listing all. With
    `to`, the rows stream to that CSV file, and nothing is returned. With `proxies`, each row is listed in each of its
    other groups with the proxies moved to match, and `moved_attribute` says which attribute changed.

        copies = fairbench.augment("german", sensitive="sex")
    """
    (table,) = sort_keywords(keywords, TableArguments)
    if counterparts is not None and not 1 <= counterparts <= MOST_DRAWS:
        raise InputError(f"--counterparts must be from 1 to {MOST_DRAWS:,}, not {counterparts}.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    path = None if to is None else Path(to).expanduser()
    check_csv_name(path)
    with planning_to_write(path):
        source = open_source(dataset, **table)
        moves, links = source.description.proxy_choice, linked and source.description.links
        check_flags(
            table | {"seed": seed or None, "linked": linked},
            augment=True,
            copies=not (moves or links),
            no_proxies=not moves,
            no_draws=not (moves or counterparts),
            no_links=moves or not links,
        )
        loaded = load_dataset(source, "rows")
    chunks = augmented_rows(loaded, counterparts, linked, seed, allow_large)
    if path is None:
        return pd.concat(chunks, ignore_index=True)
    total = write_csv(chunks, path)
    log.info(f"Wrote {total:,} rows to {path}")
    return None


def download(name: str, *, source: str | os.PathLike[str] | None = None, mirror: str | None = None) -> Path:
    """Make a catalogue dataset ready to use by its name, and return the path of its table.

    It comes from `source`, a file or folder at hand; else from under the address `mirror`; else from its publisher.
    Its checksum is verified either way.

        fairbench.download("diabetes", source="diabetes.zip")
    """
    return downloads.download(name, None if source is None else Path(source).expanduser(), mirror)


def catalogue() -> pd.DataFrame:
    """The datasets that fairbench knows by name.

    `state` is bundled, cached, or absent until it is downloaded. Another package's dataset is plugin, or else broken,
    with a warning that says why.

        fairbench.catalogue().query("state not in ['absent', 'broken']")
    """
    rows = []
    for name in shipped.names():
        try:
            rows.append([name, shipped.state(name), shipped.entry(name).title or ""])
        except InputError as error:
            rows.append([name, "broken", ""])
            log.warning(str(error))
    for sentence in shipped.ignored():
        log.warning(sentence)
    return pd.DataFrame(rows, columns=["name", "state", "title"])
