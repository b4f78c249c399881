"""GLIF: post-processing for individual fairness by graph Laplacian smoothing (Petersen et al. 2021).

The authors smooth the test rows together. A saved model must decide a row alone, so here the graph is of training
rows, and a new row takes one step of their coordinate descent.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairbench.methods import Count, Mitigator, Range, Weight, learn_fair_metric, option

if TYPE_CHECKING:
    from fairbench.methods import Predictor, Task


@dataclass(frozen=True)
class Glif(Mitigator):
    """GLIF: the baseline, with its scores smoothed over a graph of people who are close in the fair metric."""

    smoothing: Weight = option(0.1, "λ, on the differences between neighbours' scores")
    scale: Weight = option(1e-4, "θ, how fast a link weakens with the squared distance")
    neighbours: Count = option(10, "sets τ: how many links a row has on average")
    anchors: Count = option(1000, "the most training rows in the graph")

    needs_gradients = False
    continues = False
    fairness_weight = "smoothing"
    search_space = {"smoothing": Range(0.01, 10, log=True), "neighbours": Range(3, 100, log=True)}
    step_cost = 3

    def floats(self, rows: int, inputs: int) -> float:
        return 8 * min(rows, self.anchors) ** 2

    def fit(self, task: Task) -> Predictor:
        from fairbench.methods import Apart, Smoothed

        models, bases, runs = task.fit_classifier(), learn_fair_metric(task).basis, []
        for run, generator in enumerate(task.generators("anchors")):
            chosen = generator.permutation(task.training_table.weights[run].nonzero()[0])[: self.anchors]
            rows = task.only(run).first_rows(chosen.max() + 1)[:, chosen]
            model = models.run(run).to("cpu")
            runs.append(Smoothed.solve(model, rows, bases[run], self.smoothing, self.scale, self.neighbours))
        return Apart(runs)
