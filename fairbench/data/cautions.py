"""Things in a table that make its fairness figures mean less than they seem to.

A warning goes into records and reports, which are passed around, so only a notice may quote a cell.
"""

import re
from collections.abc import Iterator

import numpy as np

from fairbench.data import screening
from fairbench.data.columns import MOST_LISTED_NUMBERS, as_number, known
from fairbench.data.dataset import Dataset
from fairbench.data.labels import CUT_OFF
from fairbench.data.repeats import people
from fairbench.notes import Concern, Note
from fairbench.progress import log
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import counted
from fairbench.spelling import bare

_FEWEST_IN_A_CLASS = 3
_WILD_JUMP = 20  # times as far from the median as any ordinary value
_WILD_SPREAD = 3  # times the standard deviation that the column would have without it


def table_warnings(dataset: Dataset, purpose: str) -> Iterator[Note]:
    """What to beware of in a dataset that has just been loaded for `purpose`, whichever attributes are sensitive."""
    schema, label = dataset.schema, dataset.schema.label
    for name in dataset.proxy_choice.named if dataset.proxy_choice else ():
        if name not in (*schema.names, *dataset.description.drop):
            text = f"{name!r} is named as a proxy, but it is no feature, so it cannot move."
            yield Note("idle_proxy", text, PROXY_METRICS)
    if len(schema.classes) != 2 and label:
        yield from _label_warnings(dataset)
    if label and purpose != "rows" and len(schema.classes) > 1:
        labelled = dataset.table.frame.iloc[dataset.positions[dataset.labels >= 0]]
        yield from screening.leak_warnings(labelled, label, _features(dataset), schema.favored_classes)
    # Outside training, scaling serves only to find CON's neighbours.
    if dataset.counts is None:
        yield from _wild_values(dataset, None if purpose == "training" else ["con"])
    for name in dataset.table.faults:
        if name in schema.names:
            yield Note("faulty_column", f"CON uses column {name!r}, whose values are in doubt.", ["con"])
    if dataset.fixed_test:
        yield from _test_set_warnings(dataset)


def attribute_warnings(dataset: Dataset) -> Iterator[Note]:
    """What to beware of in its sensitive attributes: counterparts who cannot exist, and proxies."""
    for position in dataset.counterparts.positions:
        attribute = dataset.schema.columns[position]
        if family := _one_hot_family(dataset, position):
            yield Note(
                "one_hot_columns",
                f"Columns {', '.join(map(repr, family))} look like one attribute in one-hot form. Changing them one by "
                "one makes people who cannot exist, so FTA is not that attribute's. Declare them as one, with "
                f"--one-hot NAME={','.join(family)} --sensitive NAME.",
                concern=Concern.DOUBT,
            )
        elif attribute.domain != "choice":
            distinct = np.unique(known(dataset.coded[:, position]))
            if len(distinct) > 2 and np.diff(distinct).max() > np.ptp(distinct) * 0.75:
                low, high = map(attribute.show, distinct[[0, -1]])
                log.warning(f"{attribute.name!r} runs from {low} to {high}.")
                yield Note(
                    "empty_range",
                    f"Most of the range of {attribute.name!r} holds no row, and counterparts cover it all. If an end "
                    "means missing, give it to --missing; or state the range in a description.",
                )
    yield from screening.proxy_warnings(dataset.table.frame, dataset.sensitive, _features(dataset))


def _features(dataset: Dataset) -> list[str]:
    return [name for name in dataset.schema.names if name not in dataset.description.drop]


def _label_warnings(dataset: Dataset) -> Iterator[Note]:
    """Signs that the classes are not the outcomes that the user has in mind."""
    name, classes = dataset.schema.label, dataset.schema.classes
    numbers, keys = list(map(as_number, classes)), list(map(bare, classes))
    most = 2 if any(number % 1 for number in numbers if number) else MOST_LISTED_NUMBERS
    if len(classes) > most and None not in numbers and name not in dataset.description.categorical:
        yield Note(
            "measured_label",
            f"The label {name!r} looks like a measurement ({len(classes)} values, from {classes[0]} to {classes[-1]}), "
            f"and each value is taken for a class of its own. {CUT_OFF} If they are codes, name it in --categorical.",
        )
    elif twins := [repr(each) for each in classes if keys.count(bare(each)) > 1]:
        yield Note(
            "twin_labels",
            f"The labels {', '.join(twins[:6])} differ only in case or punctuation, yet each counts as a class.",
        )
    elif rare := [
        repr(each)
        for code, each in enumerate(classes)
        if people(dataset.counts, dataset.labels == code) < _FEWEST_IN_A_CLASS
    ]:
        yield Note(
            "rare_label",
            f"Under {_FEWEST_IN_A_CLASS} rows have the label {' or '.join(rare[:5])}. Each counts as a class; "
            "is it a typo?",
        )


def _test_set_warnings(dataset: Dataset) -> Iterator[Note]:
    """What makes a fixed test set no test of unseen people, or spelt unlike the training data."""
    count, units = dataset.fixed_test, dataset.units
    training, test = np.split(dataset.coded, [-count])
    if np.array_equal(training, test, equal_nan=True):
        text = "The test data is the training table itself, so every score is inflated. Leave out --test-data."
        yield Note("test_is_training", text)
    elif units is not None and (shared := np.isin(units[-count:], units[:-count]).sum()):
        text = f"{shared:,} test rows share their --split-by value with the training table, which inflates scores."
        yield Note("shared_units", text)
    for column, trained, tested in zip(dataset.schema.columns, training.T, map(known, test.T), strict=True):
        if column.categories and len(new := tested[~np.isin(tested, trained)]) > len(tested) / 4:
            log.warning(f"In column {column.name!r}, only the test data has values such as {column.show(new[0])!r}.")
            yield Note(
                "test_only_categories",
                f"In column {column.name!r}, {len(new):,} of {count:,} test rows hold a category that the "
                "training data lacks. Write both in the same values.",
            )


def _one_hot_family(dataset: Dataset, position: int) -> list[str]:
    """The two-valued columns that share this one's prefix, as in race_A and race_B, if no row has two of them set."""
    columns = dataset.schema.columns
    prefix = re.match(r".+?[_=.]", columns[position].name)
    family = [
        index
        for index, column in enumerate(columns)
        if prefix and column.name.startswith(prefix[0]) and column.choices == (0, 1)
    ]
    exclusive = position in family and len(family) > 1 and np.nansum(dataset.coded[:, family], axis=1).max() == 1
    return [columns[index].name for index in family] if exclusive else []


def _wild_values(dataset: Dataset, metrics: list[str] | None) -> Iterator[Note]:
    """A warning for each column whose scale a few far cells set."""
    for column, cells in zip(dataset.schema.columns, dataset.coded.T, strict=True):
        if column.kind != "category" and len(wild := _wild_rows(cells)):
            others = f" (and {len(wild) - 1:,} more like it)" if len(wild) > 1 else ""
            ordinary = known(np.delete(cells, wild))
            log.warning(
                f"Row {dataset.cells.index[wild[0]] + 1:,} of column {column.name!r} holds "
                f"{column.show(cells[wild[0]])}{others}, where the rest run from "
                f"{column.show(ordinary.min())} to {column.show(ordinary.max())}."
            )
            yield Note(
                "wild_value",
                f"Column {column.name!r} holds {counted(len(wild), 'wild value')}. Once scaled, the rest look alike. "
                "`fairbench inspect` shows where. Correct it, or give it to --missing if it means no value.",
                metrics,
            )


def _wild_rows(cells: np.ndarray) -> np.ndarray:
    """The rows, at most one in twenty, that lie beyond a wide empty stretch from all the others."""
    rising = np.sort(known(cells))
    count = len(rising)
    if count < 20:
        return np.zeros(0, dtype=np.intp)
    distances = np.abs(cells - rising[(count - 1) // 2 : count // 2 + 1].mean())
    far = np.sort(distances)[count - count // 20 - 1 : count]
    jumps = np.flatnonzero((far[:-1] > 0) & (far[1:] > _WILD_JUMP * far[:-1]))
    if not len(jumps):
        return jumps
    ordinary = distances <= far[jumps[0]]
    # Comparing mean squares of relative distances cannot overflow, whatever the wild value is.
    squares = (distances / far[-1]) ** 2
    spreads = np.nanmean(squares) > _WILD_SPREAD**2 * squares[ordinary].mean()
    return np.flatnonzero(spreads & ~ordinary & ~np.isnan(cells))
