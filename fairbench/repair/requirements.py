"""Gates as the search sees them: how far a candidate is from each, and the limits that it can steer by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from fairbench.data.grouping import CROSS
from fairbench.repair.estimates import DRAWS, Estimator, Figures
from fairbench.results.expressions import Linear, added
from fairbench.results.gates import Gate, parse_gate
from fairbench.results.metrics import signed_means
from fairbench.results.names import metric_of, split_attribute
from fairbench.results.readings import named_attributes

BEFORE = "before"
_NEAREST_TO_IDEAL = 0.85  # of the way. Exact parity among many groups can be had only by selecting everyone.

# Coefficients [values, subsets] and floors [values]: the subsets' rates must make `coefficients @ rates >= floors`.
Aim = tuple[np.ndarray, np.ndarray]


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


def slack(requirement: Gate, after: Figures, before: Figures) -> np.ndarray:
    """[1 + draws]: at least 0 where it holds, in the units of the figure that counts most in it."""
    total = requirement.slack({(model, name): (before if model else after)[name] for model, name in requirement.terms})
    return np.broadcast_to(total / max(map(abs, requirement.coefficients.values()), default=1), 1 + DRAWS)


@dataclass(frozen=True)
class Limit:
    """Each of some values must reach `bound` [1 + draws]. No aim may pass `ideal`: parity, or another limit.

    The values are `above @ rates`, divided by `below @ rates` for a ratio; both are [values, subsets]. A group metric
    has one for each ordered pair of groups, so the lowest is its ratio, or its gap negated.
    """

    bound: np.ndarray
    ideal: float
    above: np.ndarray
    below: np.ndarray | None = None

    def values(self, rates: np.ndarray) -> np.ndarray:
        """[..., values] from `rates` [..., subsets]. A ratio is NaN where neither group is selected."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return (rates @ self.above.T) / (1 if self.below is None else rates @ self.below.T)

    def aim(self, strength: float, first: np.ndarray, rates: np.ndarray) -> Aim:
        """What to steer for at one of the search's strengths.

        `first` [subsets] are the start's rates, and `rates` [1 + draws, subsets] those of a similar candidate.
        """
        bound = self.bound[0]
        if strength < 0:
            aims = np.full(
                len(self.above), bound + strength * (bound - np.fmin.reduce(self.values(first), initial=bound))
            )
        else:
            # Each pair has its own error, so a small group is not made to cost the large ones as much.
            gaps = np.nan_to_num(self.values(rates) - self.bound[:, None], posinf=1)
            errors = np.subtract(*np.quantile(gaps[1:], [0.84, 0.16], axis=0)) / 2
            aims = bound + np.minimum(strength * errors, _NEAREST_TO_IDEAL * max(self.ideal - bound, 0))
        if self.below is None:
            return self.above, aims
        return self.above - aims[:, None] * self.below, np.zeros_like(aims)


def find_limits(requirements: Sequence[Gate], estimator: Estimator, before: Figures) -> list[Limit]:
    """What the correction must do. Accuracy needs no limit, as the search gives up as little of it as it can."""
    bounds = [bound for requirement in requirements for bound in _bounds(requirement, before)]
    picks = np.eye(len(estimator.sizes))  # each row picks one subset's rate
    lowest = max((bound[0] for name, sign, bound in bounds if name == "positive_rate" and sign > 0), default=0.0)
    highest = min((-bound[0] for name, sign, bound in bounds if name == "positive_rate" and sign < 0), default=1.0)
    limits = []
    for name, sign, bound in bounds:
        metric = metric_of(name)
        if name == "positive_rate":
            limits.append(Limit(bound, sign * (lowest + highest) / 2, sign * picks[:1]))
        elif metric.needs == "groups" and sign == metric.direction:
            for figure in map(metric.of, estimator.singles) if name == metric.name else [name]:
                subsets = estimator.subsets[figure]
                defined = np.flatnonzero(estimator.sizes[subsets].all(axis=0))
                pairs = np.array(list(permutations(defined, 2)), dtype=int).reshape(-1, 2)
                first, second = (picks[subsets[:, groups]] for groups in pairs.T)  # [rates, pairs, subsets]
                if metric.is_ratio:
                    limits.append(Limit(bound, 1, first[0], second[0]))
                else:
                    limits.append(Limit(bound, 0, np.vstack(signed_means(first - second))))
    return [limit for limit in limits if len(limit.above)]


def _bounds(requirement: Gate, before: Figures) -> Iterator[tuple[str, int, np.ndarray]]:
    """For each of the new model's figures, `sign × figure >= bound`, were the others to stay as they are."""
    values = {term: before[term[1]] for term in requirement.terms}
    for (model, name), coefficient in requirement.coefficients.items():
        bound = -requirement.slack(values | {(model, name): np.zeros(1 + DRAWS)}) / abs(coefficient)
        if model is None and np.isfinite(bound[0]):
            yield name, 1 if coefficient > 0 else -1, bound
