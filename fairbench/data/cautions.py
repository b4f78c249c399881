"""Things in a table that make its fairness figures mean less than they seem to."""

import re
from collections.abc import Sequence

import numpy as np

from fairbench.data.counterparts import Counterparts

_FEWEST_IN_A_CLASS = 3


def counterpart_warnings(counterparts: Counterparts, coded: np.ndarray) -> list[str]:
    """Warnings for attributes whose counterparts would be people who cannot exist. `coded` is [rows, columns]."""
    warnings = []
    for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
        if family := _one_hot_family(counterparts, coded, position):
            warnings.append(
                f"Columns {', '.join(map(repr, family))} look like one attribute in one-hot form. Changing them one by "
                "one makes people who cannot exist, so FTA is not that attribute's. Give it as one column; "
                "for an outside model, encode it inside the model's pipeline."
            )
        elif attribute.domain != "choice":
            distinct = np.unique(coded[~np.isnan(coded[:, position]), position])
            if len(distinct) > 2 and np.diff(distinct).max() > (distinct[-1] - distinct[0]) * 0.75:
                warnings.append(
                    f"{attribute.name!r} runs from {attribute.show(distinct[0])} to {attribute.show(distinct[-1])}, "
                    "but most of that range holds no row, and counterparts cover it all. If an end means missing, "
                    "give it to --missing; or state the range in a description."
                )
    return list(dict.fromkeys(warnings))


def _one_hot_family(counterparts: Counterparts, coded: np.ndarray, position: int) -> list[str]:
    """The two-valued columns that share this one's prefix, as in race_A and race_B, if no row has two of them set."""
    columns = counterparts.schema.columns
    prefix = re.match(r".+?[_=.]", columns[position].name)
    family = [
        index
        for index, column in enumerate(columns)
        if prefix and column.name.startswith(prefix[0]) and column.choices == (0, 1)
    ]
    exclusive = position in family and len(family) > 1 and np.nansum(coded[:, family], axis=1).max() == 1
    return [columns[index].name for index in family] if exclusive else []


def rare_class_warnings(classes: Sequence[str], labels: np.ndarray) -> list[str]:
    counts = np.bincount(labels[labels >= 0], minlength=len(classes))
    rare = [repr(name) for name, count in zip(classes, counts, strict=True) if count < _FEWEST_IN_A_CLASS]
    if len(classes) == 2 or not rare:
        return []
    return [
        f"Under {_FEWEST_IN_A_CLASS} rows have the label {' or '.join(rare[:5])}. Each counts as a class; is it a typo?"
    ]
