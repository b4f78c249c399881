"""Which groups the search balances: those that the test rows will be able to judge."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

import numpy as np

from fairbench.audit.parity import Minimum
from fairbench.data.grouping import Grouping
from fairbench.repair.problem import Attribute
from fairbench.repair.requirements import CROSS, Requirement
from fairbench.results.names import split_attribute


def with_intersections(attributes: Sequence[Attribute], requirements: Iterable[Requirement]) -> list[Attribute]:
    """`attributes`, and then each intersection of them that a requirement names."""
    found = {attribute.name: attribute for attribute in attributes}
    for name in sorted({split_attribute(figure)[1] or "" for each in requirements for figure in each.names}):
        if name and name not in found:
            groups, codes = [""], np.zeros_like(attributes[0].codes)
            for member in (found[part] for part in name.split(CROSS)):
                groups = [f"{start}{CROSS * bool(start)}{group}" for start in groups for group in member.groups]
                codes = np.where((codes < 0) | (member.codes < 0), -1, codes * len(member.groups) + member.codes)
            found[name] = Attribute(name, tuple(groups), codes, intersection=True)
    return list(found.values())


def large_groups(attribute: Attribute, minimum: Minimum, weights: np.ndarray | None, scale: float = 1) -> list[str]:
    """The groups that an audit would not call small, on these rows or on `scale` times as many."""
    weights = np.ones(len(attribute.codes)) if weights is None else weights
    rows, total, squares = (
        np.bincount(attribute.codes + 1, each, len(attribute.groups) + 1)[1:]
        for each in (weights > 0, weights, weights**2)
    )
    small = minimum.small(scale * rows, scale * total**2 / np.maximum(squares, 1e-300))
    return [name for name, out in zip(attribute.groups, small, strict=True) if not out]


def minimum_for(tested: np.ndarray, groupings: Sequence[Grouping], least: int) -> int:
    """A minimum for the `tested` [rows] alone that keeps every group, or intersection, with `least` rows in all."""
    lowest = least
    for size in {1, 2, len(groupings)}:
        for members in combinations(groupings, size):
            codes = np.stack([member.codes for member in members], axis=1)
            known = (codes >= 0).all(axis=1)
            cells = np.unique(codes[known], axis=0, return_inverse=True)[1].ravel()
            lowest = int(np.bincount(cells, tested[known])[np.bincount(cells) >= least].min(initial=lowest))
    return max(lowest, 1)


def without_small(attribute: Attribute, large: Collection[str]) -> Attribute:
    """`attribute` with only its `large` groups. As in an audit, all count if fewer than two are large."""
    present = np.isin(np.arange(len(attribute.groups)), attribute.codes)
    kept = present & np.array([name in large for name in attribute.groups], dtype=bool)
    kept = kept if kept.sum() >= 2 else present
    codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[attribute.codes]
    groups = tuple(name for name, keep in zip(attribute.groups, kept, strict=True) if keep)
    return Attribute(attribute.name, groups, codes, attribute.intersection)
