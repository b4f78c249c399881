"""Linear bounds on a ReLU network over boxes of sensitive values, in float64.

Each ReLU is enclosed between two lines. A linear function of any layer is pushed back through those lines to the
axes, where its minimum is plain, as in CROWN. A *margin* is the score of a row's own class less that of a rival.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fairbench.models.interface import blocks

# Every bound gives way by this share of the size of the terms behind it, to cover rounding.
_ROUNDING = 1e-13
_TINY = 1e-300
_CACHE = 1 << 15  # numbers in one working array
_FLOOR_STEPS = (0.5, 0.3, 0.18)


@dataclass(frozen=True)
class Axis:
    """One sensitive attribute. Its value t, from `low` to `high` inclusive, adds a term to the first pre-activation.

    A choice runs from 0 to choices − 1 and adds `effect[t]`, with `effect` [choices, width].
    The other kinds add `t * effect`, with `effect` [width].
    """

    kind: Literal["choice", "integer", "interval"]
    low: float
    high: float
    effect: np.ndarray


class AxisNetwork:
    """A dense ReLU network as a function of the axes, for each of `row_terms` [rows, width].

    The first pre-activation is a row's term plus the axes' terms. Each (weight [in, out], bias [out]) of `layers`
    follows a ReLU, so a linear model has none. All are in float64.
    """

    def __init__(
        self, row_terms: np.ndarray, layers: Sequence[tuple[np.ndarray, np.ndarray]], axes: Sequence[Axis]
    ) -> None:
        self.layers, self.axes = layers, axes
        self.transposed = [weight.T.copy() for weight, _ in layers]
        self.widths = [row_terms.shape[1], *(len(bias) for _, bias in layers)]
        self.at_once = _cached_items(max(self.widths))
        # A choice's first term joins the rows' own, so that every axis adds nothing at 0.
        self.choices = {at: axis.effect - axis.effect[0] for at, axis in enumerate(axes) if axis.kind == "choice"}
        self.row_terms = row_terms + sum(axes[index].effect[0] for index in self.choices)
        # These are [axes, width]. Over n steps of an axis, a unit moves by between n falls and n rises.
        self.slopes = np.array([np.zeros(self.widths[0]) if axis.kind == "choice" else axis.effect for axis in axes])
        self.falls, self.rises = np.minimum(self.slopes, 0), np.maximum(self.slopes, 0)
        for index, effect in self.choices.items():
            self.falls[index], self.rises[index] = np.sort(effect, axis=0)[[0, -1]] / max(1, axes[index].high)
        self.spans = self.rises - self.falls

    def first(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The first pre-activation [points, width] of `rows` [points] at `points` [points, axes]."""
        values = points @ self.slopes
        values += self.row_terms.take(rows, axis=0)
        for index, effect in self.choices.items():
            values += effect.take(points[:, index].astype(np.intp), axis=0)
        return values

    def activations(self, rows: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
        """Every layer's pre-activation [points, units]; the last holds the class scores."""
        values = [self.first(rows, points)]
        for weight, bias in self.layers:
            values.append(np.maximum(values[-1], 0) @ weight + bias)
        return values

    def margin(self, own: np.ndarray, rivals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Margins as weights [margins, units] and constants [margins] on the last layer's input."""
        classes = self.widths[-1]
        weight = self.transposed[-1] if self.layers else np.eye(classes)
        bias = self.layers[-1][1] if self.layers else np.zeros(classes)
        return weight.take(own, axis=0) - weight.take(rivals, axis=0), bias[own] - bias[rivals]


class Boxes(NamedTuple):
    """Boxes in the order of their rows."""

    rows: np.ndarray  # [boxes]
    low: np.ndarray  # [boxes, axes]
    high: np.ndarray  # [boxes, axes]
    lower: np.ndarray  # [boxes, hidden units after the first layer] bounds on the pre-activations
    upper: np.ndarray
    rivals: np.ndarray  # [boxes, classes] whether that class may still win somewhere in the box
    axis: np.ndarray  # [boxes] where to split it
    parts: np.ndarray  # [boxes] and into how many

    def select(self, index: np.ndarray | slice) -> "Boxes":
        """A view for a slice, and a copy for a mask or an array of positions."""
        return Boxes(*(part[index] for part in self))


class Relaxation:
    """The network's ReLUs, enclosed over each box.

    Within a box a choice is either one value or all of them. The boxes' `lower` and `upper` are known from a larger
    box; they are tightened in place.

    Each layer's `lines` are [3, boxes, units]: floor, slope and lift, with floor · z ≤ relu(z) ≤ slope · z + lift.
    Any floor from 0 to 1 will do. The lift is zero for a unit that is on, or off, throughout the box.
    """

    def __init__(self, network: AxisNetwork, boxes: Boxes) -> None:
        low, high = boxes.low, boxes.high
        self.network, self.rows, self.low, self.high = network, boxes.rows, low, high
        self.radius = high / 2 - low / 2
        self.lines: list[np.ndarray] = []
        # For each later layer: its unsettled units as (box, unit), and each axis's share in their ranges.
        self.shares: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

        corner = network.first(self.rows, low)
        self.centre = corner + self.radius @ network.slopes
        size = np.abs(network.row_terms.take(self.rows, axis=0)) + np.maximum(-low, high) @ np.abs(network.slopes)
        size += sum(np.abs(effect).max(axis=0) for effect in network.choices.values())
        below = corner + (high - low) @ network.falls - _ROUNDING * size
        above = corner + (high - low) @ network.rises + _ROUNDING * size

        start = 0
        for depth, width in enumerate(network.widths[:-1]):
            if depth:
                weight, bias = network.layers[depth - 1]
                size = size @ np.abs(weight) + np.abs(bias)
                units = slice(start, start + width)
                below, above = boxes.lower[:, units], boxes.upper[:, units]
                self._tighten(below, above, size)
                start += width
            positive, negative = np.maximum(above, 0), np.minimum(below, 0)
            slope = positive / np.maximum(positive - negative, _TINY)
            self.lines.append(np.array([np.clip(2 * slope - 0.5, 0, 1), slope, -negative * slope]))
            size *= above > 0
        self.size = size

    def margins(
        self, boxes: np.ndarray, own: np.ndarray, rivals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Lower bounds [margins] on `own` against `rivals` over `boxes`, all [margins].

        Also the corner [margins, axes] where each bound is lowest, and its weights on each layer's ReLUs.
        """
        weights, constant = self.network.margin(own, rivals)
        constant -= _ROUNDING * (_dot(np.abs(weights), self.size.take(boxes, axis=0)) + np.abs(constant))
        lines = [layer.take(boxes, axis=1) for layer in self.lines]
        bounds, corners, trail = self._minimise(boxes, weights, constant, lines)

        # Any floor is sound, so lean each towards the side of its ReLU that the lowest corner is on.
        live, points, pulls = np.arange(len(boxes)), corners, trail
        for step in _FLOOR_STEPS if lines else ():
            kept = np.flatnonzero(bounds[live] <= 0)
            if len(kept) < len(live):
                live, points, pulls = live[kept], points[kept], [pull[kept] for pull in pulls]
                lines = [layer.take(kept, axis=1) for layer in lines]
            values = self.network.first(self.rows[boxes[live]], points)
            for (floor, slope, lift), pull, (weight, bias) in zip(lines, pulls, self.network.layers, strict=True):
                floored = pull >= 0
                relaxed = slope * values + lift
                relaxed += floored * (floor * values - relaxed)
                floor += np.copysign(step, values) * (floored & (lift > 0))
                np.clip(floor, 0, 1, out=floor)
                values = relaxed @ weight + bias
            found, points, pulls = self._minimise(boxes[live], weights.take(live, axis=0), constant[live], lines)
            better = found > bounds[live]
            bounds[live[better]], corners[live[better]] = found[better], points[better]
        return bounds, corners, trail

    def looseness(self, trail: list[np.ndarray]) -> np.ndarray:
        """How much each axis loosens a bound [boxes, axes], given its weights [boxes, units] on each layer."""
        spans = self.network.spans
        blame = np.zeros_like(self.radius)
        for depth, (weights, (_, _, lift)) in enumerate(zip(trail, self.lines, strict=True)):
            loss = np.abs(weights) * lift
            if depth == 0:
                blame += (loss / (self.radius @ spans + _TINY)) @ spans.T * self.radius
                continue
            boxes, units, shares = self.shares[depth - 1]
            losses = loss[boxes, units]
            for axis in range(len(spans)):
                blame[:, axis] += np.bincount(boxes, losses * shares[:, axis], len(blame))
        return blame

    def _tighten(self, below: np.ndarray, above: np.ndarray, size: np.ndarray) -> None:
        """Narrow the bounds [boxes, units] of the layer after the last one enclosed, where they straddle zero.

        Parallel lines are a little looser here than a free floor, but give both sides in one cheaper pass.
        """
        network, last = self.network, len(self.lines) - 1
        boxes, units = np.nonzero(~((below >= 0) | (above <= 0)))
        middle, reach = network.layers[last][1][units], _ROUNDING * size[boxes, units]
        swings = np.empty((len(boxes), len(network.slopes)))
        for part in blocks(len(boxes), network.at_once):
            owners = boxes[part]
            weights = network.transposed[last].take(units[part], axis=0)
            for depth in range(last, -1, -1):
                slope, lift = self.lines[depth][1:].take(owners, axis=1)
                middle[part] += _dot(weights, lift) / 2
                reach[part] += _dot(np.abs(weights), lift) / 2
                weights *= slope
                if depth:
                    middle[part] += weights @ network.layers[depth - 1][1]
                    weights = weights @ network.transposed[depth - 1]
            middle[part] += _dot(weights, self.centre.take(owners, axis=0))
            swings[part] = np.abs(weights @ network.slopes.T) * self.radius.take(owners, axis=0)
            for index, whole, terms in self._choice_terms(owners, weights):
                least, most = terms.min(axis=0), terms.max(axis=0)
                middle[part.start + whole] += (most + least) / 2
                swings[part.start + whole, index] = (most - least) / 2
        total = swings @ np.ones(swings.shape[1])
        reach += total
        below[boxes, units] = np.maximum(below[boxes, units], middle - reach)
        above[boxes, units] = np.minimum(above[boxes, units], middle + reach)
        self.shares.append((boxes, units, swings / (total + _TINY)[:, None]))

    def _minimise(
        self, boxes: np.ndarray, weights: np.ndarray, constant: np.ndarray, lines: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """One backward pass for `margins`, through `lines` that are already gathered for `boxes`."""
        network, bounds = self.network, constant.copy()
        trail: list[np.ndarray] = []
        for depth in reversed(range(len(lines))):
            trail.insert(0, weights)
            negative, (floor, slope, lift) = np.minimum(weights, 0), lines[depth]
            bounds += _dot(negative, lift)
            weights = (weights - negative) * floor
            weights += negative * slope
            if depth:
                bounds += weights @ network.layers[depth - 1][1]
                weights = weights @ network.transposed[depth - 1]
        gradient = weights @ network.slopes.T
        bounds += _dot(weights, self.centre.take(boxes, axis=0))
        bounds -= _dot(np.abs(gradient), self.radius.take(boxes, axis=0))
        corners = np.where(gradient < 0, self.high.take(boxes, axis=0), self.low.take(boxes, axis=0))
        for index, whole, terms in self._choice_terms(boxes, weights):
            bounds[whole] += terms.min(axis=0)
            corners[whole, index] = terms.argmin(axis=0)
        return bounds, corners, trail

    def _choice_terms(self, boxes: np.ndarray, weights: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each choice axis, the places in `boxes` where it is not yet fixed, and their terms [choices, places]."""
        for index, effect in self.network.choices.items():
            whole = np.flatnonzero(self.radius[boxes, index] > 0)
            for part in blocks(len(whole), _cached_items(len(effect) // 4)):
                yield index, whole[part], effect @ weights.take(whole[part], axis=0).T


def _cached_items(width: int) -> int:
    """How many items to take at once, so that arrays of `width` numbers an item stay in the cache."""
    return max(64, _CACHE // max(width, 16))


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)
