"""The rows, network, batch size and steps that both sides of a comparison are given."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from fairbench.audit.check import check
from fairbench.audit.subjects import Subject
from fairbench.bench.cell import resolver
from fairbench.data.dataset import Dataset
from fairbench.data.loading import load_dataset
from fairbench.data.sources import open_source
from fairbench.models.interface import Classifier
from fairbench.models.predictor import Predictor
from fairbench.options import Training
from fairbench.training.task import Task, make_task

CPU = torch.device("cpu")
NETWORKS = {
    "paper": Training(
        hidden=("d", 2), encoding="ordinal", batch_size=128, learning_rate=1e-3, weight_decay=0, schedule="constant"
    ),
    "default": Training(weight_decay=0, schedule="constant"),
}


@cache
def _adult() -> Dataset:
    return load_dataset(open_source("adult"))


@dataclass(frozen=True)
class Problem:
    network: str
    sensitive: tuple[str, ...]
    steps: int
    seeds: int

    @cached_property
    def dataset(self) -> Dataset:
        return _adult().with_sensitive(self.sensitive)

    @cached_property
    def task(self) -> Task:
        settings_of = resolver(self.dataset, "fcnn3", NETWORKS[self.network])
        return make_task(self.dataset, range(self.seeds), settings_of({}), CPU)

    def rows(self, run: int) -> tuple[Tensor, Tensor]:
        """One seed's training features [rows, features] and labels [rows], without the padding."""
        return self.task.training.features[run, :-1], self.task.training.labels[run, :-1]

    def encoded(self, run: int, values: np.ndarray) -> Tensor:
        """Coded attribute values as one seed's inputs [counterparts, slots]."""
        return torch.from_numpy(self.task.encoders[run].encode(values, self.dataset.counterparts.positions))

    def tested(self, run: int, model: Predictor) -> tuple[Classifier, Dataset]:
        """One run's model, and its test rows."""
        classifier = model.classifier(self.dataset.schema, self.task.encoders[run], margins=False)
        return classifier, self.dataset.take(self.dataset.split(run).test)

    def quality(self, models: list[Predictor]) -> str:
        scores = []
        for run, model in enumerate(models):
            classifier, rows = self.tested(run, model)
            subject = Subject.of(classifier, rows)
            scores.append([(subject.own == rows.labels).mean(), check(subject).fair.mean()])
        return "ACC {:.3f}, FTA {:.3f}".format(*np.mean(scores, axis=0))
