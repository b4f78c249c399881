"""`--model gbdt`: boosted trees over fairbench's own encoding. Opening and auditing them loads no torch."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.interface import Classifier
from fairbench.models.predictor import Arrays, SingleRun, by_prefix, prefixed
from fairbench.models.trees import histogram
from fairbench.models.trees.ensemble import Ensemble

if TYPE_CHECKING:
    from torch import Tensor

    from fairbench.models.graph import Graph


class Trees(SingleRun):
    """`labels` are the classes, of `classes` in all, that `ensemble` scores: those in its training rows."""

    kind = "trees"
    description = "gbdt's trees"

    def __init__(self, ensemble: Ensemble, labels: np.ndarray, classes: int) -> None:
        # The thresholds were placed between float32 values.
        self.ensemble, self.classes = replace(ensemble, rounds_inputs=True), classes
        # Trees that saw one class still have a margin, for a second that is never likely.
        self.labels = np.append(labels, (labels[0] + 1) % classes) if len(labels) == 1 else labels

    def __call__(self, features: "Tensor") -> "Tensor":
        scores = np.zeros((1, features.shape[1], self.classes))
        scores[0][:, self.labels] = self.ensemble.probabilities(features[0].numpy(force=True))
        return features.new_tensor(scores)

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        from fairbench.models.trees.classifier import WalkedTrees

        sources = [frozenset({schema.names[column]}) for column in encoder.source]
        order = tuple(self.labels.tolist())
        return WalkedTrees(schema, self.ensemble, lambda sample: encoder.encode(sample.coded), sources, order)

    def export(self, graph: "Graph", features: str) -> str:
        from fairbench.models.trees.onnx_writing import add_logits

        return graph.add("Softmax", add_logits(graph, self.ensemble, features, self.labels, self.classes), axis=1)

    def saved_arrays(self) -> Arrays:
        return {"classes": np.array([self.classes])} | prefixed("0.", self.ensemble.arrays() | {"labels": self.labels})

    @classmethod
    def from_saved_arrays(cls, arrays: Arrays) -> Self:
        classes = int(arrays["classes"][0])
        if "skops" in arrays:  # format 1 held scikit-learn's estimator
            return cls(*histogram.from_archive(arrays["skops"].tobytes()), classes)
        own = by_prefix(arrays, ".")["0"]
        return cls(Ensemble.from_arrays(own), own["labels"], classes)
