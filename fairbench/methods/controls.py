"""The baseline, and the controls that only keep some columns from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairbench.methods import Mitigator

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
