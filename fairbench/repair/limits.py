"""The limits that requirements put on groups' rates, and how far past each one a strategy should aim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairbench.repair.estimates import Contrast, Estimator, Figures
from fairbench.results.gates import Gate
from fairbench.results.metrics import signed_means
from fairbench.results.names import direction

MOST_PAST = 0.07  # a limit. Beyond it, each point of confidence costs about one of accuracy.
_NEAREST_TO_IDEAL = 0.85  # of the way. Exact parity among many groups can be had only by selecting everyone.

# Coefficients [values, subsets] and floors [values]: the subsets' rates must make `coefficients @ rates >= floors`.
Aim = tuple[np.ndarray, np.ndarray]
# A figure's name, a sign and a bound [1 + draws]: the sign times the figure must reach the bound.
Bound = tuple[str, float, np.ndarray]


@dataclass(frozen=True)
class Limit:
    """Each of some values must reach `bound` [1 + draws]. No aim may pass `ideal`: parity, or another limit.

    The values are `above @ rates`, divided by `below @ rates` for a ratio; both are [values, subsets]. A group metric
    has one for each ordered pair of groups, so the lowest is its ratio, or its gap negated. `pairs` then has,
    for each value, the subsets of all the rows of its two groups.
    """

    bound: np.ndarray
    ideal: float
    above: np.ndarray
    below: np.ndarray | None = None
    pairs: Sequence[np.ndarray] = ()

    @classmethod
    def between(cls, contrast: Contrast, bound: np.ndarray, estimator: Estimator) -> "Limit":
        """On each pair of the groups that `contrast` compares."""
        defined = estimator.sizes[contrast.subsets].all(axis=0)
        groups = np.argwhere(np.outer(contrast.lower & defined, contrast.upper & defined))
        groups = groups[groups[:, 0] != groups[:, 1]]
        first, second = (estimator.picks[contrast.subsets[:, each]] for each in groups.T)  # [rates, pairs, subsets]
        pairs = list(estimator.subsets(contrast.grouping)[groups])
        if contrast.metric.is_ratio:
            return cls(bound, 1, first[0], second[0], pairs)
        means = signed_means(first - second)
        return cls(bound, 0, np.vstack(means), pairs=pairs * len(means))

    def values(self, rates: np.ndarray) -> np.ndarray:
        """[..., values] from `rates` [..., subsets]. A ratio is NaN where neither group is selected."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return (rates @ self.above.T) / (1 if self.below is None else rates @ self.below.T)

    def aim(self, strength: float, first: np.ndarray, rates: np.ndarray) -> Aim:
        """What to steer for at one of the search's strengths.

        `first` [subsets] are the old model's rates, and `rates` [1 + draws, subsets] those of a similar candidate.
        """
        bound = self.bound[0]
        if strength < 0:
            lowest = np.fmin.reduce(self.values(first), initial=bound)
            aims = np.full(len(self.above), bound + strength * (bound - lowest))
        else:
            # Each pair has its own error, so a small group is not made to cost the large ones as much.
            gaps = np.nan_to_num(self.values(rates) - self.bound[:, None], posinf=1)
            errors = np.subtract(*np.quantile(gaps[1:], [0.84, 0.16], axis=0)) / 2
            room = np.clip(_NEAREST_TO_IDEAL * (self.ideal - bound), 0, MOST_PAST)
            aims = bound + np.minimum(strength * errors, room)
        if self.below is None:
            return self.above, aims
        return self.above - aims[:, None] * self.below, np.zeros_like(aims)


def find_bounds(requirements: Sequence[Gate], before: Figures) -> Iterator[Bound]:
    """What each of the new model's figures must be, were the others to stay as they are."""
    for requirement in requirements:
        values = {term: before[term[1]] for term in requirement.terms}
        for (model, name), coefficient in requirement.coefficients.items():
            bound = -requirement.slack(values | {(model, name): np.zeros_like(before[name])}) / abs(coefficient)
            if model is None and np.isfinite(bound[0]):
                yield name, np.sign(coefficient), bound


def window(bounds: Sequence[Bound], figure: str = "positive_rate") -> tuple[float, float]:
    """The lowest and the highest value that `bounds` allow a rate."""
    lowest = max((bound[0] for name, sign, bound in bounds if name == figure and sign > 0), default=0.0)
    highest = min((-bound[0] for name, sign, bound in bounds if name == figure and sign < 0), default=1.0)
    return lowest, highest


def find_limits(bounds: Sequence[Bound], estimator: Estimator) -> list[Limit]:
    """What a strategy must steer for. Accuracy and AUC need no limit, as it gives up as little of them as it can."""
    limits = []
    for name, sign, bound in bounds:
        if name in estimator.overall:
            pick = estimator.picks[[estimator.overall[name]]]
            limits.append(Limit(bound, sign * sum(window(bounds, name)) / 2, sign * pick))
        elif sign == direction(name):
            limits += [Limit.between(each, bound, estimator) for each in estimator.contrasts.get(name, ())]
    return [limit for limit in limits if len(limit.above)]
