"""Which groups the search balances: those that the test rows will be able to judge."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from fairbench.audit.parity import Minimum
from fairbench.data.grouping import CROSS, Grouping, audited_together
from fairbench.results.gates import Gate
from fairbench.results.names import split_attribute


def with_intersections(groupings: Sequence[Grouping], requirements: Sequence[Gate]) -> list[Grouping]:
    """`groupings`, and then each intersection of them that a requirement names."""
    found = {each.attribute: each for each in groupings}
    named = {split_attribute(figure)[1] or "" for each in requirements for figure in each.names}
    for name in sorted(named - {"", *found}):
        found[name] = Grouping.cross(*(found[part] for part in name.split(CROSS)))
    return list(found.values())


def without_small(searched: Grouping, tested: Grouping, minimum: Minimum, weights: np.ndarray | None) -> Grouping:
    """The groups of `searched` that are not small in `tested`, whose rows have these `weights`.

    As in an audit, all count if fewer than two are large.
    """
    present, tested = set(searched.cross().names), tested.cross(weights=weights)
    large = present.intersection(compress(tested.names, ~minimum.small(tested, weights)))
    return searched.only(large if len(large) >= 2 else present)


def minimum_for(tested: np.ndarray, groupings: Sequence[Grouping], least: int) -> int:
    """A minimum for the `tested` [rows] alone that keeps every group, or intersection, with `least` rows in all."""
    lowest = least
    for members in audited_together(groupings):
        places = Grouping.cross(*members).codes + 1
        kept = np.bincount(places)[1:] >= least
        lowest = int(np.bincount(places, tested)[1:][kept].min(initial=lowest))
    return max(lowest, 1)
