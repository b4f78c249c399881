"""The baseline, and the methods that train as it does: with columns dropped or moved, or with a repair after."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from fairbench.methods import Mitigator, option, run_by_run

if TYPE_CHECKING:
    from fairbench.methods import Predictor, Task


@dataclass(frozen=True)
class Baseline(Mitigator):
    """The baseline: every column, and no mitigation."""

    reads_sensitive = False
    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        return task.fit_classifier()


@dataclass(frozen=True)
class Unaware(Mitigator):
    """A control that ignores the sensitive columns."""

    needs_gradients = False

    def fit(self, task: Task) -> Predictor:
        return task.without_sensitive().fit_classifier()


@dataclass(frozen=True)
class DropProxies(Mitigator):
    """A control that ignores the sensitive columns and their proxies."""

    needs_gradients = False
    uses_proxies = True

    def fit(self, task: Task) -> Predictor:
        return task.without_sensitive().fit_without(task.proxy_slots())


class DropFound(DropProxies):
    """A control that ignores the sensitive columns, and only those proxies that are shown to depend on them."""

    def fit(self, task: Task) -> Predictor:
        return task.without_sensitive().fit_without(task.proxy_slots(shown=True))


class Transport(DropProxies):
    """Moves everyone's proxies to the largest group, as their learned counterparts' are, and ignores the attributes."""

    continues = False
    step_cost = 3

    @run_by_run
    def fit(self, task: Task) -> Predictor:
        route = task.transport()
        return replace(route, members=[task.mapped(route.drawn).without_sensitive().fit_classifier()])


@dataclass(frozen=True)
class Repair(Mitigator):
    """The baseline, repaired as `mitigate` would to meet some requirements."""

    require: str = option("impact_ratio >= 0.8", "what the model must meet; part several with semicolons")
    confidence: Annotated[float, Field(gt=0, lt=1)] = option(0.95, "the chance of passing on test rows to aim for")
    reversible: str = option("", "columns in which the score need not keep its direction; part several with commas")

    needs_gradients = False
    continues = False
    step_cost = 2

    @property
    def uses_proxies(self) -> bool:  # type: ignore[override]
        return "_proxy" in self.require.lower()

    def fit(self, task: Task) -> Predictor:
        from fairbench.methods import repair_stack

        return repair_stack(task, task.fit_classifier(), self.require, self.confidence, self.reversible)
