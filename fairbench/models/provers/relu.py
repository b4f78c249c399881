"""Prove that a row's decision holds over all its counterparts, or find one that changes it: branch and bound.

A row starts as one box of sensitive values. A box is closed once linear bounds show that the decision wins all over
it; otherwise it is searched for a witness and split. A row's boxes advance a generation at a time, so its verdict
does not depend on which rows share its batch.
"""

import numpy as np

from fairbench.models.interface import Advance, Proof, blocks
from fairbench.models.provers.relaxation import AxisNetwork, Boxes, Relaxation

_COMFORT = 1e-3  # a witness that loses by this much also flips in float32, so the search can stop
_BATCH = 4096  # boxes in hand at once, unless one row has more
_DESCENT = (1.0, 0.6, 0.35, 0.2, 0.1)  # step lengths, as shares of the box's width


class Search:
    """Whether each of `decisions` [rows] holds for every value of the network's axes, within `budget` boxes a row.

    The decision is the argmax, and the first class wins a tie. `advance` is called with the number of rows settled
    since its last call.
    """

    def __init__(self, network: AxisNetwork, decisions: np.ndarray, budget: int, advance: Advance) -> None:
        self.network, self.decisions, self.budget, self.advance = network, decisions, budget, advance
        kinds = np.array([axis.kind for axis in network.axes])
        self.choice, self.whole = kinds == "choice", kinds != "interval"
        low, high = np.array([(axis.low, axis.high) for axis in network.axes], dtype=np.float64).T
        self.low = np.where(self.whole, np.ceil(low), low)
        # An axis that moves nothing needs only one of its values.
        self.high = np.where(network.spans.any(axis=1), np.where(self.whole, np.floor(high), high), self.low)
        # Halving removes half of an axis's looseness for two boxes; fixing a choice removes it all, for many.
        self.worth = np.where(self.choice, 2 / np.log2(np.maximum(high + 1, 2)), 1)

        self.spent = np.ones(len(decisions), dtype=np.int64)
        self.abandoned = np.zeros(len(decisions), dtype=bool)
        self.witnesses = np.full((len(decisions), len(kinds)), np.nan)
        self.witness_margins = np.full(len(decisions), np.inf)

    @np.errstate(all="ignore")  # a row whose numbers overflow is left undecided
    def prove(self) -> Proof:
        rows = np.arange(len(self.decisions))
        if any(np.any(axis.effect) for axis in self.network.axes):
            for part in blocks(len(rows), _BATCH):
                self._settle(rows[part])
        else:
            # Every counterpart is then the row itself, however a tie was broken for it.
            self.advance(len(rows))
        biased = np.isfinite(self.witness_margins)
        return Proof(~biased & ~self.abandoned, biased, self.witnesses)

    def _settle(self, rows: np.ndarray) -> None:
        """Reach a verdict on each of `rows`, which are consecutive."""
        remaining = self._attack(rows)
        self.advance(len(rows) - len(remaining))
        count, widths = len(remaining), self.network.widths
        unknown = np.full((count, sum(widths[1:-1])), np.inf)
        low, high = np.tile(self.low, (count, 1)), np.tile(self.high, (count, 1))
        rivals = np.arange(widths[-1]) != self.decisions[remaining, None]
        axis, parts = np.zeros((2, count), dtype=np.intp)
        pending = [self._examine(Boxes(remaining, low, high, -unknown, unknown, rivals, axis, parts))]
        while pending:
            boxes = pending.pop()
            if not len(boxes.rows):
                continue
            if boxes.parts.sum() > _BATCH and boxes.rows[0] != boxes.rows[-1]:
                early = boxes.rows <= (boxes.rows[0] + boxes.rows[-1]) // 2
                pending += [boxes.select(~early), boxes.select(early)]
            else:
                pending.append(self._examine(self._split(boxes)))

    def _attack(self, rows: np.ndarray) -> np.ndarray:
        """Descend from the two corners, which is far cheaper than a bound; return the rows that hold out."""
        for corner in (self.low, self.high):
            shape = (len(rows), len(corner))
            self._descend(rows, np.broadcast_to(corner, shape), np.broadcast_to(self.high - self.low, shape))
            rows = rows[self.witness_margins[rows] > -_COMFORT]
        return rows

    def _examine(self, boxes: Boxes) -> Boxes:
        """Bound and search one generation of boxes; return those that must be split and can be afforded."""
        points, margins = np.empty_like(boxes.low), np.full(len(boxes.rows), np.inf)
        # A row with a narrow witness goes on only where a comfortable one could be.
        enough = np.where(np.isfinite(self.witness_margins[boxes.rows]), -_COMFORT, 0)
        for part in blocks(len(boxes.rows), self.network.at_once):
            self._bound(boxes.select(part), enough[part], points[part], margins[part])

        rows, starts = np.unique(boxes.rows, return_index=True)
        closest = np.lexsort((margins, boxes.rows))[starts]
        closest = closest[np.isfinite(margins[closest]) & (self.witness_margins[rows] > -_COMFORT)]
        self._descend(boxes.rows[closest], points[closest], boxes.high[closest] - boxes.low[closest])

        self.spent[rows] += np.add.reduceat(boxes.parts, starts)
        self.abandoned[rows] |= self.spent[rows] > max(self.budget, 1)
        live = (boxes.parts > 0) & ~self.abandoned[boxes.rows] & (self.witness_margins[boxes.rows] > -_COMFORT)
        self.advance(len(rows) - int(np.logical_or.reduceat(live, starts).sum()))
        return boxes.select(live)

    def _bound(self, boxes: Boxes, enough: np.ndarray, points: np.ndarray, margins: np.ndarray) -> None:
        """Rule out rivals whose bound exceeds `enough` [boxes] and plan each box's split, in place.

        Fill `points` [boxes, axes] and `margins` [boxes] with the likeliest witness in each box that stays open.
        """
        relaxation = Relaxation(self.network, boxes)
        owners, rivals = np.nonzero(boxes.rivals)
        rows = boxes.rows[owners]
        own = self.decisions[rows]
        bounds, corners, trail = relaxation.margins(owners, own, rivals)
        self.abandoned[rows[~np.isfinite(bounds)]] = True
        beaten = (bounds > enough[owners]) | ((bounds == 0) & (own < rivals))
        boxes.rivals[owners, rivals] = ~beaten
        boxes.parts[:] = 0
        if beaten.all():
            return

        # Each box's open margin with the lowest bound. Every box has a rival, and `owners` is in order.
        each = np.arange(len(boxes.rows))
        lowest_first = np.lexsort((bounds, beaten, owners))
        worst = lowest_first[np.searchsorted(owners, each)]
        unsettled = np.flatnonzero(boxes.rivals.any(axis=1))
        points[unsettled] = corners[worst[unsettled]]
        margins[unsettled] = self._try(boxes.rows[unsettled], points[unsettled])[0]

        blame = relaxation.looseness([weights[worst] for weights in trail]) * self.worth
        # Where no ReLU is to blame, only rounding is in the way: take the axis that moves the network most.
        sway = relaxation.radius * self.network.spans.sum(axis=1)
        boxes.axis[:] = np.where(blame.any(axis=1), blame.argmax(axis=1), sway.argmax(axis=1))
        width = boxes.high[each, boxes.axis] - boxes.low[each, boxes.axis]
        parts = np.where(self.choice[boxes.axis], width + 1, 2)
        # A box of one point was settled by trying that point.
        boxes.parts[unsettled] = (parts * (boxes.high > boxes.low).any(axis=1))[unsettled]

    def _split(self, parents: Boxes) -> Boxes:
        """The next generation: a choice becomes each of its values, and a range its two halves."""
        boxes = parents.select(np.repeat(np.arange(len(parents.rows)), parents.parts))
        each = np.arange(len(boxes.rows))
        rank = each - np.repeat(np.cumsum(parents.parts) - parents.parts, parents.parts)
        low, high = boxes.low[each, boxes.axis], boxes.high[each, boxes.axis]
        choice, whole = self.choice[boxes.axis], self.whole[boxes.axis]
        middle = np.where(whole, np.floor(low / 2 + high / 2), low / 2 + high / 2)
        boxes.low[each, boxes.axis] = np.where(choice, rank, np.where(rank, np.minimum(middle + whole, high), low))
        boxes.high[each, boxes.axis] = np.where(choice, rank, np.where(rank, high, middle))
        return boxes

    def _descend(self, rows: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> None:
        """Look for witnesses by signed gradient steps from `starts`, sized by `widths`, both [rows, axes]."""
        network = self.network
        for part in blocks(len(rows), network.at_once):
            points, own = starts[part], self.decisions[rows[part]]
            for step in _DESCENT:
                _, rivals, values = self._try(rows[part], points)
                gradient, _ = network.margin(own, rivals)
                for depth in reversed(range(len(network.layers))):
                    gradient *= values[depth] > 0
                    if depth:
                        gradient = gradient @ network.transposed[depth - 1]
                points = points - step * widths[part] * np.sign(gradient @ network.slopes.T)
                for index, effect in network.choices.items():
                    points[:, index] = (gradient @ effect.T).argmin(axis=1)
                points = np.clip(np.where(self.whole, np.rint(points), points), self.low, self.high)
            self._try(rows[part], points)

    def _try(self, rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Run the network, keeping each row's best witness; return margins and rivals [points], and activations."""
        values = self.network.activations(rows, points)
        each, own = np.arange(len(rows)), self.decisions[rows]
        scores = values[-1].copy()
        margins = scores[each, own]
        scores[each, own] = -np.inf
        rivals = scores.argmax(axis=1)
        margins -= scores[each, rivals]
        flips = ((margins < 0) | ((margins == 0) & (rivals < own))) & np.isfinite(margins)
        found = np.flatnonzero(flips & (margins < self.witness_margins[rows]))
        if len(found):
            found = found[np.argsort(margins[found], kind="stable")]
            found = found[np.unique(rows[found], return_index=True)[1]]
            self.witnesses[rows[found]], self.witness_margins[rows[found]] = points[found], margins[found]
        return margins, rivals, values
