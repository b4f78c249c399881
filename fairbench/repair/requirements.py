"""What the search aims at: inequalities on the figures that it estimates, among groups that test rows can judge."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fairbench.audit.parity import Minimum
from fairbench.data.grouping import CROSS, Grouping, audited_together
from fairbench.results.gates import Gate, parse_gate
from fairbench.results.names import metric_of, split_attribute
from fairbench.results.readings import named_groups

BEFORE = "before"


def parse_requirements(texts: str | Sequence[str]) -> list[Gate]:
    """Gates on the new model, which may name the old one as `before`. Semicolons part several in one text."""
    parts = [part for text in ([texts] if isinstance(texts, str) else texts) for part in text.split(";")]
    return [parse_gate(part, None, [BEFORE]) for part in parts]


def figures_in(gates: Sequence[Gate]) -> list[str]:
    """The names of the figures that they read, each once."""
    return list(dict.fromkeys(name for gate in gates for name in gate.names))


def names_proxies(gates: Sequence[Gate]) -> bool:
    """Whether a gate is on a figure that moves the proxies."""
    return any(metric_of(name).needs == "proxies" for name in figures_in(gates))


def requirements_of(gates: Sequence[Gate], attributes: Sequence[str]) -> list[Gate]:
    """The gates' inequalities, with each figure under the search's name for it."""
    requirements = []
    for gate in gates:
        for name in gate.names:
            gate = gate.renamed(name, _figure(name, attributes))
        requirements += gate.inequalities
    return requirements


def _figure(name: str, attributes: Sequence[str]) -> str:
    """Its attributes come in order. FTA over all attributes stands in for FTA over one, which is no lower."""
    bare, attribute = split_attribute(name)
    if attribute is None or metric_of(name).needs != "groups":
        return bare
    groups = named_groups(name, attributes)
    parts = [f"{each}={groups[each]}" if groups[each] else each for each in attributes if each in groups]
    return f"{bare}[{CROSS.join(parts)}]"


def crossed(groupings: Sequence[Grouping], weights: np.ndarray | None = None) -> list[Grouping]:
    """Each attribute, and then each intersection that an audit shows, with the groups that hold someone."""
    return [Grouping.cross(*members, weights=weights) for members in audited_together(groupings)]


def judged_groups(
    searched: Sequence[Grouping], tested: Sequence[Grouping], minimum: Minimum, weights: np.ndarray | None
) -> list[Grouping]:
    """The `searched` rows' attributes and intersections, without the groups that the `tested` rows cannot judge.

    Those rows have these `weights`. As in an audit, all groups count if fewer than two are large.
    """
    references, judged = {each.attribute: each.reference for each in searched}, []
    for own, test in zip(crossed(searched), crossed(tested, weights), strict=True):
        large = set(own.names).intersection(compress(test.names, ~minimum.small(test, weights)))
        judged.append(replace(own.only(large) if len(large) >= 2 else own, reference=references.get(own.attribute)))
    return judged


def minimum_for(tested: np.ndarray, groupings: Sequence[Grouping], least: int) -> int:
    """A minimum for the `tested` [rows] alone that keeps every group, or intersection, with `least` rows in all."""
    lowest = least
    for grouping in crossed(groupings):
        in_all, in_test = (np.bincount(grouping.codes + 1, rows)[1:] for rows in (None, tested))
        lowest = int(in_test[in_all >= least].min(initial=lowest))
    return max(lowest, 1)
