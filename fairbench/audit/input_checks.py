"""Whether a table's columns are what the model was trained on.

A broken join or another unit changes what a model decides, and often evens out the groups. The figures are then true of
the table and false of the deployed model. So a column that looks wrong, and that the model leans on, blocks every pass
until the user names it in --keep.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fairbench.audit.untestable import MODEL_METRICS
from fairbench.errors import InputError
from fairbench.models.fitted import Fitted
from fairbench.models.interface import Classifier
from fairbench.models.outside.feeding import ROWS_A_VALUE
from fairbench.models.outside.model import Outside
from fairbench.models.outside.offer import Offer
from fairbench.models.structure import trees_inside
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.stand_ins import check_missing
from fairbench.models.trees.training_rows import Paths, some_rows
from fairbench.notes import Concern, Note

_FEWEST_ROWS = 30  # in fewer, a column may well hold one value
_MANY, _FEW = 0.1, 0.02  # of the rows
_MOST_COMPARED = 5_000
_UNLIKE = "is unlike the model's training rows, as if it were on another scale or in other codes"

Faults = dict[str, str]  # by column, what is wrong with it


def outside_doubts(outside: Outside, structure: Classifier | None, offer: Offer) -> list[Note]:
    """For a bound model, in which `structure` was found. It stops where the model seems to have been fed otherwise."""
    trees = structure if isinstance(structure, WalkedTrees) else trees_inside(outside)
    if outside.blanks:
        check_missing(outside, trees)
    cells = outside.table_cells()[(structure or outside).columns]
    if trees:
        faults = _tree_faults(trees, outside, cells.filter(trees.columns))
    else:
        faults = _needed(outside, _faults(cells, outside.known_ranges()))
        faults |= dict.fromkeys(outside.unseen_columns(), "holds only values that the model has not seen")
        for feeder in outside.feeding:
            is_idle = feeder.values == {} and feeder.name in outside.used
            if is_idle and not _has_rare(cells[feeder.column].value_counts(), len(cells)):
                faults[feeder.column] = f"has no row for the model's input {feeder.name!r}"
    attributes = offer.table.frame[list(offer.sensitive)].iloc[offer.rows]
    faults |= _needed(outside, _blank_by_group(cells, attributes))
    for name in filter(cells.__contains__, outside.known):
        unseen = (cells[name].notna() & ~cells[name].isin(outside.known[name])).mean()
        if unseen > _MANY:
            faults[name] = f"holds values that the model has not seen in {unseen:.0%} of the rows"
    return [*_doubts(faults, offer.confirmed), *_near_followers(outside, cells.columns, offer)]


def _near_followers(outside: Outside, inputs: Collection[str], offer: Offer) -> Iterator[Note]:
    """An input that follows from an attribute changes with it. One wrong cell stops that, and would hide all bias."""
    coded, names = offer.coded[:: 1 + len(offer.coded) // _MOST_COMPARED], offer.schema.names
    settled = {*offer.sensitive, *offer.spread, *offer.confirmed}
    attributes = [name for name in offer.sensitive if name in names]
    held = [name for name in inputs if name in names and name not in settled]
    codes = {name: np.unique(coded[:, names.index(name)], return_inverse=True)[1] for name in (*attributes, *held)}
    for attribute, name in product(attributes, held):
        pairs = csr_array((np.ones(len(coded)), (codes[attribute], codes[name])))
        # The rows that are wrong if each value of the attribute gets its commonest input; and if all get the same.
        odd, otherwise = len(coded) - pairs.max(axis=1).sum(), len(coded) - pairs.sum(axis=0).max()
        is_clear = odd + 1 < _FEW * otherwise and pairs.shape[0] * ROWS_A_VALUE <= len(coded)
        if is_clear and (outside.named or _needs(outside, name)):
            text = (
                f"The model's input {name!r} follows from {attribute!r} in nearly every row, but not in all, so no "
                f"counterpart changes it. Correct those rows; or if it is to stay as it is, add --keep {name!r}."
            )
            yield Note("near_follower", text, MODEL_METRICS, attribute, Concern.DOUBT)


def own_doubts(model: Fitted, coded: np.ndarray, confirmed: Collection[str]) -> list[Note]:
    """For a fairbench model on the rows [rows, columns] of another table. An unseen category is missing there."""
    table = pd.DataFrame(coded, columns=model.schema.names)
    cells, attributes = table[model.classifier().columns], table.filter(model.provenance.sensitive)
    medians = dict(zip(model.encoder.source.tolist(), model.encoder.fill, strict=True))
    columns = enumerate(model.schema.columns)
    ranges = {column.name: (medians[at], medians[at]) for at, column in columns if column.kind == "number"}
    return _doubts(_faults(cells, ranges) | _blank_by_group(cells, attributes), confirmed)


def _doubts(faults: Faults, confirmed: Collection[str]) -> list[Note]:
    return [
        Note(
            "input",
            f"Column {name!r} {fault}, and the model leans on it, so these figures may not be those of the deployed "
            f"model. Mend the column; or if it is right, as it may be in a subset, confirm it with --keep {name!r}.",
            concern=Concern.INVALID,
        )
        for name, fault in faults.items()
        if name not in confirmed
    ]


def _faults(cells: pd.DataFrame, ranges: dict[str, tuple[float, float]]) -> Faults:
    """For a model that cannot be looked into, but for the `ranges` around which its training rows lay."""
    found = {name: _emptiness(cells, name) or _out_of_range(cells[name], ranges.get(name)) for name in cells}
    return {name: fault for name, fault in found.items() if fault}


def _tree_faults(model: WalkedTrees, outside: Outside, cells: pd.DataFrame) -> Faults:
    """The covers show which columns were as empty in training, and which hardly matter."""
    rows = some_rows(len(cells))
    paths = Paths(model.trees, model.prepared(outside.sample.take(rows)))
    faults = {}
    for name in cells:
        slots = [slot for slot, sources in enumerate(model.slot_sources) if sources == {name}]
        emptiness = _emptiness(cells, name)
        blank = cells[name].isna().to_numpy()[rows]
        if emptiness and not (slots and model.ensemble.has_covers):  # no slots: a pipeline mixes it with others
            suspect = True
        elif blank.mean() > 2 * _MANY and paths.known_share(slots, blank.argmax()) < 1 - max(blank.mean() / 2, 0.2):
            suspect, emptiness = any(map(paths.leans_on, slots)), _blank(cells[name])
        else:
            least = 0 if emptiness else _MANY
            suspect = any(paths.is_starved(slot, least) and paths.leans_on(slot) for slot in slots)
        if suspect:
            faults[name] = emptiness or _UNLIKE
    return faults


def _emptiness(cells: pd.DataFrame, name: str) -> str | None:
    column = cells[name]
    if column.isna().mean() > 0.5:
        return _blank(column)
    if len(column) < _FEWEST_ROWS or any(part.nunique(dropna=False) > 1 for part in (column.head(99), column)):
        return None
    # One dummy of several is all zeros whenever its category is rare.
    siblings = cells[[other for other in cells if "_" in name and other.startswith(name.rpartition("_")[0] + "_")]]
    counts = (siblings.loc[:, siblings.isin([0, 1]).all()] == 1).sum()
    is_rare_dummy = not column.iloc[0] and _has_rare(counts, len(column))
    return None if is_rare_dummy else "holds one value in every row"


def _has_rare(counts: pd.Series, rows: int) -> bool:
    """Whether some value has few of the `rows`. Another may then well have none."""
    return counts.between(1, max(5, rows / 100)).any()


def _blank_by_group(cells: pd.DataFrame, attributes: pd.DataFrame) -> Faults:
    """A join that fails for one group moves its rate, however few rows of the table that is."""
    blanks = cells.isna().loc[:, lambda frame: frame.any()]
    faults = {}
    for attribute, groups in attributes.items() if len(blanks.columns) else ():
        by_group = blanks.drop(columns=attribute, errors="ignore").groupby(groups.to_numpy())
        shares = by_group.mean()[by_group.size() >= _FEWEST_ROWS]
        for name in shares.columns[(shares.max() > 0.8) & (shares.min() < 2 * _MANY)]:
            faults[name] = f"is missing for nearly all of one group of {attribute!r}"
    return faults


def _blank(column: pd.Series) -> str:
    return f"is missing in {column.isna().mean():.0%} of the rows"


def _out_of_range(column: pd.Series, known: tuple[float, float] | None) -> str | None:
    """Both the rows and the distinct values must lie to one side: a column of nearly all zeros has only the first."""
    if known is None or column.dtype.kind not in "iuf" or column.count() < _FEWEST_ROWS:
        return None
    views = column.dropna(), column.dropna().drop_duplicates()
    below, above = min((each < known[0]).mean() for each in views), min((each > known[1]).mean() for each in views)
    return _UNLIKE if max(below, above) > 0.99 else None


def _needed(outside: Outside, faults: Faults) -> Faults:
    return {name: fault for name, fault in faults.items() if outside.named or _needs(outside, name)}


def _needs(outside: Outside, name: str) -> bool:
    """A function is handed every column, so only its answers without one show whether it reads that."""
    with suppress(InputError):
        without = outside.call(lambda cells: outside.run(cells.drop(columns=name)), outside.sample)
        return not np.array_equal(without, outside.call(outside.run, outside.sample))
    return True
