"""Siamese fairness: Algorithm 1 of "Accurate Fairness" (AAAI 2023), its variants, and its control."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairbench.methods import Count, Declined, Limit, Mitigator, Range, Weight, option

if TYPE_CHECKING:
    from fairbench.methods import Population, Predictor, Task

MOST_MULTIPLIERS = 2**31
_MOST_LINKED = 100  # counterparts that sf_linked lists


@dataclass(frozen=True)
class Constrained(Mitigator):
    """The base for Algorithm 1 over whichever counterparts a subclass chooses. It brings the options η and K.

    Example:
        def fit(self, task: Task) -> Predictor:
            return self.fit_population(task, task.populations.up_to(10))
    """

    multiplier_rate: Weight = option(0.01, "η, the step size of the Lagrange multipliers")
    lipschitz: Weight = option(1.0, "K, the error allowed for each unit of distance to a counterpart")

    fairness_weight = "multiplier_rate"
    search_space = {"multiplier_rate": Range(0.001, 1, log=True), "lipschitz": Range(0.1, 10, log=True)}
    needs_gradients = False

    def fit_population(self, task: Task, population: Population, gap_weight: float = 0.0) -> Predictor:
        """Train under η and K, and any price on the gaps between counterparts' scores."""
        from fairbench.methods import Constraint

        return task.fit_classifier(population, Constraint(self.multiplier_rate, self.lipschitz, gap_weight))


@dataclass(frozen=True)
class OverCounterparts(Mitigator):
    """The base for a method that trains on every counterpart, or on a sample of them, as the user's options say.

    Example:
        def fit(self, task: Task) -> Predictor:
            return task.fit_classifier(self.population(task))
    """

    counterparts: Limit = option(16, "list up to this many a row, else draw this many at each step; or all")
    linked: bool = option(False, "change linked columns together with their attributes")

    revision = 2  # draws are evenly spaced

    def pairs(self, counterparts: int | None) -> int:
        if self.counterparts == "all":
            return counterparts or 1
        return min(self.counterparts, counterparts or self.counterparts)

    def population(self, task: Task) -> Population:
        count = task.counterparts.count
        if self.counterparts == "all" and count is None:
            raise Declined("counterparts=all cannot list a continuous attribute; set it to a number")
        if self.pairs(count) * task.training.labels.shape[1] > MOST_MULTIPLIERS:
            raise Declined(f"{self.pairs(count):,} counterparts a row need over 8 GB a seed; set counterparts lower")
        if self.linked and not task.counterparts.links:
            task.warn("no_links", "No column is linked to a sensitive attribute, so linked=true changes nothing.")
        return task.populations.up_to(None if self.counterparts == "all" else self.counterparts, self.linked)


@dataclass(frozen=True)
class SiameseFairness(OverCounterparts, Constrained):
    """Siamese fairness: trains each row with its counterparts, under the accurate fairness constraints."""

    def fit(self, task: Task) -> Predictor:
        return self.fit_population(task, self.population(task))


class CounterfactualAugmentation(OverCounterparts):
    """A control that trains on the counterparts with no multipliers."""

    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        return task.fit_classifier(self.population(task))


class SiameseCorners(Constrained):
    """Siamese fairness on the row and its two corners only."""

    def fit(self, task: Task) -> Predictor:
        return self.fit_population(task, task.populations.own() + task.populations.corners())


class SiameseLinked(Constrained):
    """Ignores the sensitive columns, and trains as SF does on the columns linked to them."""

    revision = 2  # draws are evenly spaced

    def pairs(self, counterparts: int | None) -> int:
        return min(counterparts or _MOST_LINKED, _MOST_LINKED)

    def fit(self, task: Task) -> Predictor:
        task = task.without_sensitive()
        if not task.counterparts.links:
            task.warn("no_links", "No column is linked to these attributes, so sf_linked only ignores them.")
            return self.fit_population(task, task.populations.own())
        # To a model that cannot see the attributes, counterparts differ only where a linked column does.
        populations = replace(task.populations, counterparts=task.counterparts.linked_only())
        return self.fit_population(task, populations.up_to(_MOST_LINKED, linked=True))


@dataclass(frozen=True)
class SiameseProxy(Constrained):
    """Ignores the sensitive columns, and trains as SF does on counterparts whose proxies have moved."""

    gap_weight: Weight = option(3.0, "the price of a gap between a row's scores and its counterparts'")
    counterparts: Count = option(3, "how many learned counterparts a row trains with")

    uses_proxies = True
    fairness_weight = "gap_weight"
    search_space = {**Constrained.search_space, "gap_weight": Range(0.1, 30, log=True)}
    step_cost = 5

    def pairs(self, counterparts: int | None) -> int:
        return 1 + self.counterparts

    def fit(self, task: Task) -> Predictor:
        task = task.without_sensitive()
        population = task.populations.own() + task.learned_counterparts(self.counterparts)
        return self.fit_population(task, population, self.gap_weight)
