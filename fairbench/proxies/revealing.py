"""How well a table's other columns, all together, give each attribute away."""

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream
from fairbench.proxies.levels import find_levels, random_order
from fairbench.proxies.telling import FEWEST_ROWS, group_aucs, sample_groups, tell_apart, tell_by_column
from fairbench.results.records import Fields

_MOST_SEARCHED, _MOST_FITTED = 200_000, 20_000
_MOST_NAMED, _LEAST_SHARE = 4, 0.02
_EVIDENCE = 3.0  # standard errors


def revealed(counterparts: Counterparts, coded: np.ndarray) -> list[Fields]:
    """What the other columns of `coded` [rows, columns] say of each attribute that has the rows to tell.

    `auc` is that of telling `group`, the easiest one, from the rest. `columns` did most, each with its AUC alone.
    """
    others = {at: each for at, each in enumerate(counterparts.schema.columns) if at not in counterparts.positions}
    if len(coded) < FEWEST_ROWS or not others:
        return []
    if len(coded) > _MOST_SEARCHED:
        coded = coded[stream(0, "revealing").choice(len(coded), _MOST_SEARCHED, replace=False)]
    levels = find_levels(others, coded)
    order, named, found = random_order(levels, coded), {each.name: each for each in levels}, []
    for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
        groups = attribute.group(coded[:, position])
        rows, usable = sample_groups(groups, order, _MOST_FITTED)
        if len(usable) < 2:
            continue
        cells, groups = coded[rows], usable.get_indexer(groups[rows])
        told, gains = tell_apart(levels, cells, groups, len(usable))
        sizes = np.bincount(groups)
        aucs, chance = group_aucs(told, groups), np.sqrt((1 / sizes + 1 / (len(rows) - sizes)) / 12)
        evidence = aucs - 0.5 - _EVIDENCE * chance
        best = evidence.argmax()
        alone = {
            name: float(group_aucs(tell_by_column(named[name], cells, groups), groups).max())
            for name in list(gains)[:_MOST_NAMED]
            if evidence[best] > 0 and gains[name] >= _LEAST_SHARE * sum(gains.values())
        }
        group = attribute.group_names[usable[best]]
        found.append({"attribute": attribute.name, "group": group, "auc": float(aucs[best]), "columns": alone})
    return found
