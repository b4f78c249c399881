"""A row's similar sub-population: the row with its sensitive attributes set to every combination of values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairbench.data.columns import Column
from fairbench.data.schema import LinkedColumn, Schema

# New coded values for some columns: {column position: [rows]}.
Changes = dict[int, np.ndarray]


@dataclass(frozen=True)
class Counterparts:
    """The combinations, never the table they make. Arrays of *values* are coded, [counterparts, attributes]."""

    schema: Schema
    attributes: tuple[Column, ...]

    @classmethod
    def of(cls, schema: Schema, sensitive: Sequence[str]) -> "Counterparts":
        return cls(schema, tuple(schema.columns[schema.position(name)] for name in sensitive))

    @cached_property
    def positions(self) -> tuple[int, ...]:
        return tuple(map(self.schema.position, self.names))

    @property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    def only(self, indices: Sequence[int]) -> "Counterparts":
        """The counterparts over some of the attributes."""
        return replace(self, attributes=tuple(self.attributes[index] for index in indices))

    @property
    def count(self) -> int | None:
        """How many counterparts a row has; None where an attribute is continuous."""
        axes = [axis for attribute in self.attributes if (axis := attribute.values) is not None]
        return math.prod(map(len, axes)) if len(axes) == len(self.attributes) else None

    def listed(self) -> np.ndarray:
        """Every combination, the last attribute changing fastest."""
        if self.count is None:
            raise ValueError("An interval's values cannot be listed.")
        return self.at(np.arange(self.count))

    def at(self, remaining: np.ndarray) -> np.ndarray:
        """The combinations at these places in the list."""
        values = np.empty((len(remaining), len(self.attributes)))
        for index in reversed(range(len(self.attributes))):
            axis = np.asarray(self.attributes[index].values)
            remaining, digit = np.divmod(remaining, len(axis))
            values[:, index] = axis[digit]
        return values

    def corners(self) -> np.ndarray:
        """Every attribute at its first value, and every attribute at its last."""
        spans = [attribute.choices or (attribute.low, attribute.high) for attribute in self.attributes]
        return np.array([(span[0], span[-1]) for span in spans]).T

    def draw(self, generator: np.random.Generator, count: int) -> np.ndarray:
        """`count` combinations, each attribute uniform over its values."""
        values = np.empty((count, len(self.attributes)))
        for index, attribute in enumerate(self.attributes):
            if attribute.values is None:
                values[:, index] = generator.uniform(attribute.low, attribute.high, count)
            else:
                values[:, index] = generator.choice(attribute.values, count)
        return values

    def draw_evenly(self, generator: np.random.Generator, sets: int, size: int) -> np.ndarray:
        """Some `sets` of `size` combinations, [sets × size, attributes]. Each is uniform, as in `draw`.

        Within a set, each attribute's values are evenly spaced from a random start, and are paired with the others'
        at random. So a small set is nearly balanced in every attribute, where independent draws would lean one way.
        """
        values = np.empty((sets * size, len(self.attributes)))
        for index, attribute in enumerate(self.attributes):
            places = generator.permuted(np.arange(size) + generator.random((sets, 1)), axis=1).ravel() / size
            if (axis := attribute.values) is None:
                values[:, index] = attribute.low + places * (attribute.high - attribute.low)
            else:
                values[:, index] = np.take(axis, (places * len(axis)).astype(np.int64), mode="clip")
        return values

    def changes(self, values: np.ndarray) -> Changes:
        """`values` [rows, attributes], one combination for each row, as changes to columns."""
        return dict(zip(self.positions, values.T, strict=True))

    @property
    def links(self) -> list[LinkedColumn]:
        """The links that follow one of these attributes. A column that is itself sensitive varies freely."""
        return [link for link in self.schema.links if link.attribute in self.names and link.column not in self.names]

    def linked_only(self) -> "Counterparts":
        """The counterparts over just those attributes that have a linked column."""
        linked = {link.attribute for link in self.links}
        return Counterparts.of(self.schema, [name for name in self.names if name in linked])

    def linked_changes(self, coded: np.ndarray, changes: Changes) -> Changes:
        """What `changes` to the attributes of `coded` [rows, columns] bring to the linked columns.

        A cell moves only if its attribute does, and only if it holds one of the link's values.
        """
        moved: Changes = {}
        for link in self.links:
            attribute, column = self.schema.position(link.attribute), self.schema.position(link.column)
            cells = moved.get(column, coded[:, column])
            moves = np.isin(cells, link.cells) & (coded[:, attribute] != changes[attribute])
            arrives = [moves & (changes[attribute] == value) for value, _ in link.pairs]
            moved[column] = np.select(arrives, link.cells, cells)
        return moved

    def linked_parts(self, coded: np.ndarray) -> Iterator[tuple["Counterparts", Changes]]:
        """Divide the counterparts by their linked attributes' values, each part with its changes to linked columns."""
        linked = self.linked_only()
        for combination in linked.listed():
            pinned = dict(zip(linked.names, combination, strict=True))
            attributes = tuple(
                each.only([pinned[each.name]]) if each.name in pinned else each for each in self.attributes
            )
            yield replace(self, attributes=attributes), self.linked_changes(coded, linked.changes(combination[None]))


def changed(coded: np.ndarray, changes: Changes) -> np.ndarray:
    """A copy of `coded` [rows, columns] with `changes` made."""
    result = coded.copy()
    for position, cells in changes.items():
        result[:, position] = cells
    return result
