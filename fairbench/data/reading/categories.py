"""Giving each category one spelling."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.cells import FULL_WIDTH, Cells, beyond_ascii, matches, strings
from fairbench.data.reading.report import Report, quote
from fairbench.data.spelling import as_text, fold, truth

_MOST_TRUTH_SPELLINGS = 100


def truths(cells: Cells) -> list[bool | None] | None:
    """Each value's truth, if the whole column is boolean words."""
    if not 0 < len(cells.values) <= _MOST_TRUTH_SPELLINGS:
        return None
    words = [fold(value.translate(FULL_WIDTH)) for value in cells.values.to_pylist()]
    found = [truth(word) for word in words]
    # Lone letters such as f, n and t may be codes of their own.
    letters = all(len(word) == 1 and word.isalpha() for word in words) and set(words) != set("tfyn")
    return None if None in found or letters or set(words) <= {"0", "1"} else found


def number_names(values: pa.Array) -> pa.Array:
    """Plain numbers as categories' names: 1.0 is "1". Runs of digits stay, with their zeros and all their length."""
    digits = matches(values, r"-?\d+")
    names = [as_text(float(value)) for value in values.filter(~digits).to_pylist()]
    return pc.replace_with_mask(values, pa.array(~digits), strings(names))


def unify(cells: Cells, report: Report) -> pa.Array:
    """For each value, the commonest spelling of its category."""
    values = beyond_ascii(cells.values, lambda value: unicodedata.normalize("NFC", re.sub("[\xa0\u202f]", " ", value)))
    if (found := truths(cells)) is not None:
        keys = pa.array(found)
    else:
        keys = pc.ascii_lower(beyond_ascii(values, lambda value: fold(value.translate(FULL_WIDTH))))
        keys = pc.replace_substring_regex(keys, r"\s\s+|[\t\r\n]", " ")
        keys = pc.replace_substring_regex(keys, r"(\pL)\.$", r"\1")  # a typed "Male." or Adult's ">50K."
    groups = keys.dictionary_encode()
    if len(groups.dictionary) == len(values):
        return values
    table = pd.DataFrame(
        {"group": groups.indices.to_numpy(), "spelling": pd.array(values, "str"), "rows": cells.counts}
    )
    totals = table.groupby(["group", "spelling"], as_index=False).sum()
    # Ties go by the alphabet, so that the order of the rows cannot change a category's name.
    ranked = totals.sort_values(["group", "rows", "spelling"], ascending=[True, False, True])
    winners = strings(ranked.drop_duplicates("group")["spelling"])
    losers = ranked[ranked.duplicated("group")]
    if len(losers):
        examples = zip(losers["spelling"][:3], np.asarray(losers["group"]), strict=False)
        merged = ", ".join(f"{quote(spelling)} as {quote(winners[group].as_py())}" for spelling, group in examples)
        more = f", and merged {len(losers) - 3:,} more spellings" if len(losers) > 3 else ""
        report.notices.append(f"In column {quote(cells.name)}, read {merged}{more}.")
    return winners.take(groups.indices)
