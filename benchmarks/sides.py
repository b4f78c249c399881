"""One side of one comparison."""

import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from benchmarks import peers
from benchmarks.problem import Problem
from fairbench.audit.check import check
from fairbench.audit.rates import tally_of
from fairbench.audit.subjects import Subject
from fairbench.methods import registry
from fairbench.methods.adversary import learn_fair_metric, starting_moves
from fairbench.threads import one_thread
from fairbench.training.counterpart_loss import CounterpartLoss
from fairbench.training.populations import Constraint
from fairbench.training.stack import Adam, flushing_denormals

# The work to time, and what turns its result into a line on the quality reached.
Side = tuple[Callable[[], Any], Callable[[Any], str]]


@dataclass(frozen=True)
class Measure:
    seconds: float
    quality: str


def measure(work: str, peer: bool, problem: Problem, judged: int) -> Measure:
    """CPU seconds on one thread, and the quality of the first `judged` seeds.

    Imports, reading and encoding the table, and loading the kernel are outside the seconds, on both sides.
    """
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    build = {"sensr": _adversarial, "sensei": _adversarial, "lfr": _lfr, "audit": _audit}.get(work, _siamese)
    with one_thread(), flushing_denormals():
        if build in (_siamese, _adversarial):
            build(work, peer, replace(problem, steps=1, seeds=1))[0]()
        elif build is _lfr:
            import aif360.sklearn.preprocessing  # noqa: F401

            Adam(torch.zeros(1)).step(torch.zeros(1), rate=0)
        if peer:
            problem.rows(0)  # builds every seed's one-hot inputs
        run, describe = build(work, peer, problem)
        began = time.process_time()
        result = run()
        seconds = time.process_time() - began
        return Measure(seconds, describe(result[:judged]))


def _siamese(work: str, peer: bool, problem: Problem) -> Side:
    task, runs = problem.task, range(problem.seeds)
    model = task.new_model()

    def ours() -> list[Any]:
        options, each = registry.configure("sf").build(), task.populations
        population = {"bl": each.own, "sf_3": lambda: each.own() + each.corners(), "sf": lambda: each.up_to(None)}[
            work
        ]()
        loss = CounterpartLoss(
            population, task.training, False, Constraint(0 if work == "bl" else options.multiplier_rate)
        )
        task.train(model, loss, problem.steps)
        return [model.run(run) for run in runs]

    return (lambda: [peers.plain_pytorch(problem, work, run, model) for run in runs]) if peer else ours, problem.quality


def _adversarial(work: str, peer: bool, problem: Problem) -> Side:
    task, runs = problem.task, range(problem.seeds)
    model, metric = task.new_model(), learn_fair_metric(task)

    def ours() -> list[Any]:
        task.train(
            model, registry.configure(work).build().objective(metric, starting_moves(task), False), problem.steps
        )
        return [model.run(run) for run in runs]

    def theirs() -> list[Any]:
        return [peers.in_fairness(problem, work, run, model, metric.basis[run]) for run in runs]

    return theirs if peer else ours, problem.quality


def _lfr(work: str, peer: bool, problem: Problem) -> Side:
    task, runs = problem.task, range(problem.seeds)

    def ours() -> Any:
        centres, logits = registry.configure("lfr").build().represent(task).parts()
        return torch.cat([logits.softmax(2)[:, :, 1], centres.flatten(1)], dim=1).double().numpy()

    def describe(found: Any) -> str:
        return f"objective {np.mean([peers.lfr_objective(problem, *each) for each in enumerate(found)]):.4f}"

    return (lambda: [peers.aif360_lfr(problem, run) for run in runs]) if peer else ours, describe


def _audit(work: str, peer: bool, problem: Problem) -> Side:
    models = _siamese("bl", False, problem)[0]()
    tested = [problem.tested(run, model) for run, model in enumerate(models)]
    Subject.of(*tested[0])  # loads the compiled code

    def ours() -> list[float]:
        return [check(Subject.of(model, rows), tally_of(rows.labels, 2)).fair.mean() for model, rows in tested]

    def theirs() -> list[float]:
        return [peers.pass_a_counterpart(problem, run, model, tested[run][1].coded) for run, model in enumerate(models)]

    return theirs if peer else ours, lambda found: f"FTA {np.mean(found):.4f}"
