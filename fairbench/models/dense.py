"""A plain ReLU network whose layers are known: it scores, sweeps and proves without torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairbench.compiling import kernel_is_on, worth_compiling
from fairbench.data.counterparts import Counterparts
from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.interface import (
    BUDGET,
    Advance,
    Classifier,
    Proof,
    Prover,
    Sample,
    Scale,
    Sweep,
    Threshold,
    on_scale,
)
from fairbench.models.predictor import in_blocks
from fairbench.models.provers.relaxation import Axis, AxisNetwork
from fairbench.models.provers.relu import Search

Layer = tuple[np.ndarray, np.ndarray]  # weight [in, out] and bias [out]
_SECONDS_A_WEIGHT = 2e-10  # about what `decide` takes, for each row


@dataclass(frozen=True, eq=False)
class Dense(Classifier):
    """`layers` take `encoder`'s inputs, in float64. Only a network of two classes holds a `threshold`."""

    schema: Schema
    encoder: Encoder
    layers: list[Layer]
    gives: Scale | None = "probabilities"
    threshold: Threshold | None = None

    deterministic = True
    pairs_a_sweep = 1 << 21

    @cached_property
    def columns(self) -> list[str]:
        read = np.unique(self.encoder.source[self.layers[0][0].any(axis=1)])
        return [self.schema.columns[position].name for position in read]

    def logits(self, sample: Sample) -> np.ndarray:
        """The last layer's output [rows, classes]."""

        def forward(values: np.ndarray) -> np.ndarray:
            for depth, (weight, bias) in enumerate(self.layers):
                values = (np.maximum(values, 0) if depth else values) @ weight + bias
            return values

        return in_blocks(forward, self.encoder, sample)

    def scores(self, sample: Sample) -> np.ndarray:
        return on_scale(self.logits(sample), self.gives)

    def decide(self, sample: Sample) -> np.ndarray:
        return self.threshold.decide(self.scores(sample)) if self.threshold else self.logits(sample).argmax(axis=1)

    def at(self, threshold: Threshold) -> Classifier:
        # With more classes, a threshold on a softmax is no longer linear in the last layer.
        linear = len(self.schema.classes) == 2 and (self.gives == "margins" or 0 < threshold.value < 1)
        return replace(self, threshold=threshold) if linear else super().at(threshold)

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        """The kernel leaves near ties to `decide`, so a decision is the same whether or not the work pays for it."""
        plain, encoder, (layers, classes) = super().sweeper(sample, positions), self.encoder, self._deciding
        base, slots = encoder.pack(sample.coded), encoder.slots(positions)
        seconds = len(sample) * sum(weight.size for weight, _ in layers) * _SECONDS_A_WEIGHT

        def sweep(values: np.ndarray) -> np.ndarray:
            if not (kernel_is_on() and worth_compiling("networks", len(values) * seconds)):
                return plain(values)
            from fairbench.models.kernel.sweeping import decide

            outputs = decide(layers, base, encoder.encode(values, positions), slots)
            lines, rows = np.divmod(np.flatnonzero(outputs < 0), len(sample))
            # Only a threshold can reorder the classes, and then there are two.
            decisions = 1 - outputs if classes[0] else outputs
            if len(rows):
                changes = dict(zip(positions, values[lines].T, strict=True))
                decisions[lines, rows] = self.decide(sample.take(rows).changed(changes))
            return decisions

        return sweep

    def prover(self, counterparts: Counterparts) -> Prover:
        return partial(self._prove, counterparts)

    @cached_property
    def _deciding(self) -> tuple[list[Layer], np.ndarray]:
        """Layers whose largest output is the decision, and each output's class. The first output wins a tie."""
        if self.threshold is None:
            return self.layers, np.arange(len(self.layers[-1][1]), dtype=np.int8)
        position, value = self.threshold.position, self.threshold.value
        lead = value if self.gives == "margins" else math.log(value / (1 - value))
        (*hidden, (weight, bias)), classes = self.layers, np.array([position, 1 - position], dtype=np.int8)
        return [*hidden, (weight[:, classes], bias[classes] - [lead, 0])], classes

    def _prove(
        self, counterparts: Counterparts, sample: Sample, own: np.ndarray, budget: int | None, advance: Advance
    ) -> Proof:
        encoder, (((weight, bias), *rest), classes) = self.encoder, self._deciding
        features = encoder.encode(sample.coded, dtype=np.float64)
        features[:, encoder.slots(counterparts.positions)] = 0
        row_terms, axes = features @ weight + bias, []
        for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
            slots = encoder.slots([position])
            if attribute.domain == "choice":
                effect = encoder.encode(np.array(attribute.choices)[:, None], [position], np.float64) @ weight[slots]
                axes.append(Axis("choice", 0, len(effect) - 1, effect))
            else:
                effect = weight[slots[0]] / encoder.scale[slots[0]]
                row_terms -= encoder.offset[slots[0]] * effect
                axes.append(Axis(attribute.domain, attribute.low, attribute.high, effect))
        network = AxisNetwork(row_terms, rest, axes)
        proof = Search(network, np.argsort(classes)[own], budget or BUDGET, advance).prove()
        for cells, attribute in zip(proof.witnesses.T, counterparts.attributes, strict=True):
            if attribute.domain == "choice":
                cells[proof.biased] = np.array(attribute.choices)[cells[proof.biased].astype(np.int64)]
        return proof
