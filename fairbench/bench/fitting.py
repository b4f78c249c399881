"""Training one stack of a cell's seeds, with the search where there is one."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import SupportsFloat

import torch

from fairbench.bench.cell import Cell
from fairbench.bench.choosing import choose
from fairbench.errors import Declined
from fairbench.methods.registry import BUILT_IN, Method
from fairbench.models.fitted import Fitted, Provenance
from fairbench.models.naming import other_name
from fairbench.models.predictor import Predictor
from fairbench.training.task import Task, make_task


def fit_stack(cell: Cell, seeds: Sequence[int], device: torch.device) -> list[Fitted | None]:
    """A model for each seed, on the CPU; None for one that diverged."""
    if cell.refusal:
        raise Declined(cell.refusal)
    began = time.perf_counter()
    start = cell.start
    first = (start.encoder, start.predictor) if start else None
    task = make_task(cell.dataset, seeds, cell.settings, device, first)
    if start and len(unread := start.unread_slots()):
        task = task.without(unread)

    def fit(candidate: Cell) -> list[Fitted | None]:
        # The model's key leaves the proxies out unless the method uses them.
        proxies = task.proxies if candidate.method.trait("uses_proxies") else None
        own = replace(task, settings=candidate.settings, proxies=proxies, warnings=[], curves={})
        return _fit_method(cell, candidate.method, own)

    models = choose(cell.search, seeds, fit, device) if cell.search else fit(cell)
    seconds = (time.perf_counter() - began) / len(seeds)
    return [model and model.with_provenance(seconds=seconds) for model in models]


def _fit_method(cell: Cell, method: Method, task: Task) -> list[Fitted | None]:
    stack = method.build().fit(task)
    if not isinstance(stack, Predictor):
        raise TypeError(
            f"fit returned a {type(stack).__name__}, not a Predictor; "
            "for an nn.Module or an estimator, subclass ModuleMethod or EstimatorMethod"
        )
    if cell.start and task.ignored is not None:
        # What the saved model did not read stays unread, even where a method perturbs every input.
        stack = stack.ignoring(task.ignored)
    dataset, models = cell.dataset, []
    for index, (seed, encoder) in enumerate(zip(task.seeds, task.encoders, strict=True)):
        predictor = stack.run(index).to("cpu")
        provenance = Provenance(
            method=method.name,
            options=method.options,
            settings=task.settings,
            seed=seed,
            dataset=dataset.name,
            digest=dataset.digest,
            origin=dataset.origin,
            sensitive=dataset.sensitive,
            model_key=cell.model_key,
            fingerprint=cell.fingerprint,
            warnings=tuple(task.warnings),
            parent=cell.parent,
            model_name=None if method.name in BUILT_IN else other_name(predictor, task.settings),
            curves={name: list(map(_point, points)) for name, points in task.curves.get(seed, {}).items()},
        )
        sound = _is_sound(predictor, task.only(index).first_rows(1024), task.classes)
        models.append(Fitted(dataset.schema, encoder, predictor, provenance) if sound else None)
    return models


def _point(value: SupportsFloat) -> float | None:
    return number if math.isfinite(number := float(value)) else None


@torch.no_grad()
def _is_sound(predictor: Predictor, features: torch.Tensor, classes: int) -> bool:
    """Whether it did not diverge. Weights can be finite and still so large that the scores are not."""
    scores = predictor(features)
    if scores.shape != (*features.shape[:2], classes):
        raise ValueError(f"the model must give {classes} scores a row, one a class, and its shape is {[*scores.shape]}")
    return predictor.is_finite() and bool(scores.isfinite().all())
