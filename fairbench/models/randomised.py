"""Models of two classes that decide by chance: a mixture of classifiers, and thresholds drawn for each group."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairbench.data.counterparts import Counterparts
from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.models.predictor import KINDS, Arrays, Predictor, SingleRun, by_prefix, prefixed


@dataclass(frozen=True, eq=False)
class Composite(SingleRun):
    """A predictor that draws on its `members`' scores. Unless a subclass says otherwise, it is one run, on the CPU.

    A subclass adds arrays as fields, which are saved with the members.
    """

    members: Sequence[Predictor]

    @staticmethod
    @torch.no_grad()
    def lead(member: Predictor, features: Tensor) -> np.ndarray:
        """How far one run's score for the second class is above the first's, [rows], for `features` [1, rows, inputs].

        Both ends are rounded to float32, so that a row has the same lead in training as in use, and in any batch.
        """
        scores = member(features.float().double())[0]
        return (scores[:, 1] - scores[:, 0]).float().double().cpu().numpy()

    def own_inputs(self, read: np.ndarray) -> np.ndarray | list[int]:
        """The inputs that it reads itself, as an index, given which columns [columns] its members `read`."""
        return []

    def columns_read(self, schema: Schema, encoder: Encoder) -> set[str]:
        read = [name for member in self.members for name in member.classifier(schema, encoder, False).columns]
        own = self.own_inputs(np.isin(schema.names, read))
        return {*read, *(schema.names[column] for column in encoder.source[own])}

    def to(self, device: torch.device | str) -> Self:
        return replace(self, members=[member.to("cpu" if self.stays_on_cpu else device) for member in self.members])

    def is_finite(self) -> bool:
        return all(member.is_finite() for member in self.members)

    def saved_arrays(self) -> Arrays:
        """A member's are named place|kind|name."""
        own = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        for place, member in enumerate(self.members):
            own |= prefixed(f"{place}|{member.kind}|", member.saved_arrays())
        return own

    @classmethod
    def from_saved_arrays(cls, arrays: Arrays) -> Self:
        places = by_prefix(arrays, "|")
        members = [
            KINDS[kind].from_saved_arrays(own)
            for place in sorted(places, key=int)
            for kind, own in by_prefix(places[place], "|").items()
        ]
        return cls(members, *(arrays[each.name] for each in fields(cls)[1:]))


class Randomised(Composite):
    """One whose scores are its chances of deciding each class."""

    decides_by_chance = True

    @abstractmethod
    def chances(self, features: Tensor) -> np.ndarray:
        """The chance [rows] of the second class, for `features` [1, rows, inputs] on the CPU."""

    def __call__(self, features: Tensor) -> Tensor:
        second = self.chances(features.detach().cpu()).clip(0, 1)
        return features.new_tensor(np.stack([1 - second, second], axis=1))[None]


@dataclass(frozen=True, eq=False)
class Mixture(Randomised):
    """One run that lets a member decide, drawn for each row by `shares` [members].

    With the chance `constant` [1] it decides the second class outright, and with any chance left over, the first.

    Example:
        Mixture([strict, lenient], shares=np.array([0.3, 0.7]), constant=np.zeros(1))
    """

    shares: np.ndarray
    constant: np.ndarray

    kind = "mixture"
    description = "a mixture that decides by chance"

    def chances(self, features: Tensor) -> np.ndarray:
        votes = np.array([self.lead(member, features) > 0 for member in self.members], dtype=np.float64)
        return self.constant + self.shares @ votes.reshape(len(self.members), features.shape[1])


@dataclass(frozen=True, eq=False)
class GroupThresholds(Randomised):
    """One run that holds its one member's `lead` against a threshold, drawn for each row from those of its group.

    `ruler` and `cuts` find a row's groups: see `scales`. Each combination of groups in `combinations` [known,
    attributes] has its rule in `rules` [known + 1], whose last is for any other. `thresholds` and `shares` are [rules,
    draws]. With the chance `constant` [rules] it decides the second class outright.

    Example:
        ruler, cuts = GroupThresholds.scales(task.counterparts, task.encoders[0])
        groups = GroupThresholds.groups(task.training.features, ruler, cuts)
    """

    ruler: np.ndarray
    cuts: np.ndarray
    combinations: np.ndarray
    rules: np.ndarray
    thresholds: np.ndarray
    shares: np.ndarray
    constant: np.ndarray

    kind = "group thresholds"
    description = "thresholds that are drawn by chance"

    @staticmethod
    def scales(counterparts: Counterparts, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        """A `ruler` [inputs, attributes] that gives each attribute as one number, and the `cuts` [attributes, most]
        at which that passes from one group to the next."""
        ruler, cuts = np.zeros((encoder.width, len(counterparts.positions))), []
        for index, position in enumerate(counterparts.positions):
            attribute, slots = counterparts.attributes[index], encoder.slots([position])
            ruler[slots, index] = 1 + np.arange(len(slots))
            values = attribute.bins or attribute.choices or range(len(attribute.categories))
            # Without bins, a missing cell is a group too.
            coded = np.array(values if attribute.bins else [*values, np.nan], dtype=np.float64)[:, None]
            marks = np.unique(encoder.encode(coded, [position]) @ ruler[slots, index])
            cuts.append(marks if attribute.bins else (marks[1:] + marks[:-1]) / 2)
        most = max(map(len, cuts))
        return ruler, np.stack([np.pad(each, (0, most - len(each)), constant_values=np.inf) for each in cuts])

    @staticmethod
    def groups(features: Tensor, ruler: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """A number for each row's groups [rows, attributes], from `features` [1, rows, inputs]."""
        read = ruler.any(axis=1)
        marks = features[0].float().numpy()[:, read] @ ruler[read]
        return np.column_stack(list(map(np.digitize, marks.T, cuts)))

    def own_inputs(self, read: np.ndarray) -> np.ndarray:
        return np.count_nonzero(self.ruler, axis=1) > 0

    def chances(self, features: Tensor) -> np.ndarray:
        known = pd.MultiIndex.from_arrays(self.combinations.T)
        rules = self.rules[known.get_indexer(pd.MultiIndex.from_arrays(self.groups(features, self.ruler, self.cuts).T))]
        above = self.lead(self.members[0], features)[:, None] > self.thresholds[rules]
        return self.constant[rules] + (self.shares[rules] * above).sum(axis=1)
