"""A test set that the user gives as a second table, and whether it speaks the first one's language."""

from dataclasses import replace

import pandas as pd

from fairbench.data.columns import code_categories, sorted_names
from fairbench.data.description import Description
from fairbench.data.reading import Kind, Table, find_column
from fairbench.data.sources import Source
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.spelling import fold


def with_test_rows(table: Table, source: Source, description: Description) -> tuple[Table, list[Note]]:
    """`table` followed by the fixed test rows, typed and spelt alike; and any warnings about their labels."""
    kinds: dict[str, Kind] = {
        name: "number" if cells.dtype.kind in "if" else "date" if cells.dtype.kind == "M" else "text"
        for name, cells in table.frame.items()
        if name not in description.drop or name in (description.weights, *description.sensitive)
    }
    test = source.read("test_file", kinds)
    try:
        names = {find_column(name, test.frame.columns): name for name in kinds}
    except InputError as error:
        raise InputError(f"The test data must have the same columns as the training data. {error}") from None
    added, added_raw = (cells[list(names)].rename(columns=names) for cells in (test.frame, test.raw))
    # A model of release 0.1.0 must find the very rows that it was trained on, where only case was made to agree.
    loosely = source.edition > 1
    for name, kind in kinds.items():
        if kind == "text":
            added[name] = _respelt(added[name], table.frame[name], loosely)
    label = description.label
    warnings = _match_labels(added[label], table.frame[label], label) if label in kinds and label and loosely else []
    joined = replace(
        table,
        frame=pd.concat([table.frame, added], ignore_index=True),
        raw=pd.concat([table.raw, added_raw], ignore_index=True),
        notices=(*table.notices, *(f"Test data: {each}" for each in test.notices)),
    )
    return joined, warnings


def _respelt(test: pd.Series, training: pd.Series, loosely: bool) -> pd.Series:
    categories, found = sorted_names(training.dropna().unique()), test.dropna().drop_duplicates()
    matched = {
        value: categories[int(code)]
        for value, code in zip(found, code_categories(found, categories), strict=True)
        if code >= 0 and (loosely or fold(value) == fold(categories[int(code)]))
    }
    return test.map(matched).astype("str").fillna(test)


def _match_labels(test: pd.Series, training: pd.Series, name: str) -> list[Note]:
    """Stop unless one table's classes are among the other's."""
    tested, trained = (sorted_names(cells.dropna().unique()) for cells in (test, training))
    strangers = [each for each in tested if each not in trained]
    if strangers and not set(trained) <= set(tested):
        raise InputError(
            f"The test data's classes in {name!r} ({', '.join(tested[:10])}) cannot be matched with the training "
            f"data's ({', '.join(trained[:10])}). Write both in the same values."
        )
    only = f"Only the test data has the label {' or '.join(map(repr, strangers[:5]))}, so no model can learn it."
    return [Note("test_only_label", only)] if strangers else []
