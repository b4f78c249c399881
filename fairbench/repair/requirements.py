"""Gates as the search reads them: inequalities on the figures that it estimates."""

from collections.abc import Sequence
from dataclasses import replace

from fairbench.data.grouping import CROSS
from fairbench.results.expressions import Linear, added
from fairbench.results.gates import Gate, parse_gate
from fairbench.results.names import metric_of, split_attribute
from fairbench.results.readings import named_attributes

BEFORE = "before"


def parse_requirements(texts: str | Sequence[str]) -> list[Gate]:
    """Gates on the new model, which may name the old one as `before`. Semicolons part several in one text."""
    parts = [part for text in ([texts] if isinstance(texts, str) else texts) for part in text.split(";")]
    return [parse_gate(part, None, [BEFORE]) for part in parts]


def names_proxies(gates: Sequence[Gate]) -> bool:
    """Whether a gate is on a figure that moves the proxies."""
    return any(metric_of(name).needs == "proxies" for gate in gates for name in gate.names)


def requirements_of(gates: Sequence[Gate], attributes: Sequence[str]) -> list[Gate]:
    """The gates' inequalities, with each figure under the search's name for it."""

    def renamed(side: Linear) -> Linear:
        total: Linear = {}
        for term, coefficient in side.items():
            total = added(total, {term and (term[0], _figure(term[1], attributes)): coefficient}, 1)
        return total

    inequalities = [each for gate in gates for each in gate.inequalities]
    return [replace(each, left=renamed(each.left), right=renamed(each.right)) for each in inequalities]


def _figure(name: str, attributes: Sequence[str]) -> str:
    """FTA over all attributes stands in for FTA over one, which is no lower."""
    bare, attribute = split_attribute(name)
    if attribute is None or metric_of(name).needs != "groups":
        return bare
    return metric_of(name).of(CROSS.join(each for each in attributes if each in named_attributes(name, attributes)))
