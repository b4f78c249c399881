"""Gates as the search sees them: how far a candidate is from each, and the limits that it can steer by."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairbench.repair.estimates import GROUP_METRICS, Estimator, Figures, GroupPairs
from fairbench.results.expressions import Term, added
from fairbench.results.gates import Gate, parse_gate
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import split_attribute
from fairbench.results.readings import match_attributes
from fairbench.results.statistics import TIE

BEFORE = "before"
CROSS = " × "


def parse_requirements(texts: str | Sequence[str]) -> list[Gate]:
    """Gates on the new model, which may name the old one as `before`. Semicolons part several in one text."""
    parts = [part for text in ([texts] if isinstance(texts, str) else texts) for part in text.split(";")]
    return [parse_gate(part, None, [BEFORE]) for part in parts]


def names_proxies(gates: Sequence[Gate]) -> bool:
    """Whether a gate is on a figure that moves the proxies."""
    return any(split_attribute(name)[0] in PROXY_METRICS for gate in gates for _, name in gate.terms)


@dataclass(frozen=True)
class Requirement:
    """A gate as `constant + Σ coefficient × figure >= 0`. A term is (None or BEFORE, the figure's name)."""

    text: str
    coefficients: dict[Term, float]
    constant: float

    @classmethod
    def all_of(cls, gates: Sequence[Gate], attributes: Sequence[str]) -> list[Self]:
        """An equality is two requirements."""
        found = []
        for gate in gates:
            gap = added(gate.left, gate.right, -1)
            leeway = TIE if gate.comparison.endswith("=") else -TIE
            for sign in {">": [1], "<": [-1], "=": [1, -1]}[gate.comparison[0]]:
                terms: dict[Term, float] = defaultdict(float)
                for model, name in gate.terms:
                    terms[model, _figure(name, attributes)] += sign * float(gap[model, name])
                terms = {term: value for term, value in terms.items() if value}
                found.append(cls(gate.text, terms, sign * float(gap.get(None, 0)) + leeway))
        return found

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.coefficients]

    def is_known(self, figures: Figures) -> bool:
        return all(name in figures for name in self.names)

    def slack(self, after: Figures, before: Figures) -> np.ndarray:
        """[1 + draws]: at least 0 where it holds, in the units of the figure that counts most in it."""
        total = np.full_like(before["positive_rate"], self.constant)
        for (model, name), coefficient in self.coefficients.items():
            total = total + coefficient * (before if model else after)[name]
        return total / max(map(abs, self.coefficients.values()), default=1.0)


def _figure(name: str, attributes: Sequence[str]) -> str:
    """The search's name for a figure. FTA over all attributes stands in for FTA over one, which is no lower."""
    metric, named = split_attribute(name)
    if named is None or metric not in GROUP_METRICS:
        return metric
    members = match_attributes(named, attributes)
    return f"{metric}[{CROSS.join(each for each in attributes if each in members)}]"


@dataclass(frozen=True)
class Limit:
    """Every one of `pairs` must reach `bound` [1 + draws]. No aim may pass `ideal`: parity, or another limit."""

    pairs: GroupPairs
    bound: np.ndarray
    ideal: float


def find_limits(requirements: Sequence[Requirement], estimator: Estimator, before: Figures) -> list[Limit]:
    """What the correction must do. Accuracy needs no limit, as the search gives up as little of it as it can."""
    bounds = [bound for requirement in requirements for bound in _bounds(requirement, before)]
    everyone = np.eye(1, len(estimator.sizes))
    lowest = max((bound[0] for name, sign, bound in bounds if name == "positive_rate" and sign > 0), default=0.0)
    highest = min((-bound[0] for name, sign, bound in bounds if name == "positive_rate" and sign < 0), default=1.0)
    limits = []
    for name, sign, bound in bounds:
        metric, named = split_attribute(name)
        if metric == "positive_rate":
            limits.append(Limit(GroupPairs(sign * everyone), bound, sign * (lowest + highest) / 2))
        elif metric in GROUP_METRICS and (sign > 0) == (metric == "impact_ratio"):
            attributes = (
                [named] if named else [each.name for each in estimator.problem.attributes if not each.intersection]
            )
            limits += [Limit(estimator.pairs[metric, each], bound, float(sign > 0)) for each in attributes]
    return [limit for limit in limits if len(limit.pairs.above)]


def _bounds(requirement: Requirement, before: Figures) -> Iterator[tuple[str, int, np.ndarray]]:
    """For each of the new model's figures, `sign × figure >= bound`, were the others to stay as they are."""
    for (model, name), coefficient in requirement.coefficients.items():
        if model is None:
            bound = -requirement.constant - sum(
                value * before[term[1]] for term, value in requirement.coefficients.items() if term != (None, name)
            )
            bound = np.broadcast_to(bound / abs(coefficient), before[name].shape)
            if np.isfinite(bound[0]):
                yield name, 1 if coefficient > 0 else -1, bound
