"""An ensemble behind the one model interface: it sweeps and proves by walking the trees."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream
from fairbench.data.schema import Schema
from fairbench.models.interface import BUDGET, Classifier, Proof, Prover, Sample, Sweep, Threshold, blocks
from fairbench.models.trees.cells import Axis, Grid, end_to_end, interval_values
from fairbench.models.trees.ensemble import Ensemble
from fairbench.models.trees.rule import verdict

MOST_MARGINS = 1 << 15  # of one row, across the cells of a grid that is listed
_SAMPLED_CELLS = 128
_INPUTS_AT_ONCE, _ROWS_AT_ONCE = 1 << 20, 512

# For each of an ensemble's inputs, the table's columns that it depends on.
Sources = list[frozenset[str]]


@dataclass(frozen=True, eq=False)
class WalkedTrees(Classifier):
    """`feed` makes rows into the ensemble's inputs, and `order` has the class position of each of its classes.

    An `uneven` column has an input that does not simply rise or fall with it. An `untidy` one spells a value in several
    ways, so that its inputs do not follow from its coded value.

    Where rounding could move a decision, `judge` makes it: the model that the trees were read from, with its own
    arithmetic. Without one, the trees are the model, and are added up in order.
    """

    schema: Schema
    ensemble: Ensemble
    feed: Callable[[Sample], np.ndarray]
    sources: Sources
    order: tuple[int, ...]
    uneven: Collection[str] = ()
    untidy: Collection[str] = ()
    judge: Classifier | None = None
    threshold: Threshold | None = None

    deterministic = True
    pairs_a_sweep = 1 << 25

    @cached_property
    def trees(self) -> Ensemble:
        """The ensemble over the inputs that it uses, which are its *slots*."""
        return self.ensemble.narrowed

    @cached_property
    def slot_sources(self) -> Sources:
        return [self.sources[index] for index in self.ensemble.used]

    @cached_property
    def columns(self) -> list[str]:
        read = frozenset[str]().union(*self.slot_sources)
        return [name for name in self.schema.names if name in read] + sorted(read.difference(self.schema.names))

    def inputs(self, sample: Sample) -> np.ndarray:
        """[rows, slots], at the library's precision."""
        used = self.ensemble.used

        def fed() -> np.ndarray:
            parts = blocks(len(sample) or 1, _INPUTS_AT_ONCE // (1 + self.ensemble.inputs))
            return np.concatenate([self.trees.rounded(self.feed(sample.take(rows))[:, used]) for rows in parts])

        return sample.once(("inputs", self.ensemble, self.feed), fed)

    def prepared(self, sample: Sample) -> np.ndarray:
        """The same, as the splits compare them."""
        return self.trees.compared(self.inputs(sample))

    def _margins(self, sample: Sample) -> np.ndarray:
        """[rows, outputs]."""
        return sample.once((self.ensemble, self.feed), lambda: self.trees.margins(self.inputs(sample)))

    def scores(self, sample: Sample) -> np.ndarray:
        scores = np.zeros((len(sample), len(self.schema.classes)))
        scores[:, self.order] = self.trees.linked(self._margins(sample))
        return scores

    def decide(self, sample: Sample) -> np.ndarray:
        if self.judge is None:
            return self.threshold.decide(self.scores(sample)) if self.threshold else super().decide(sample)
        grid, margins = self.grid([]), self._margins(sample).T[:, None]
        return grid.settled(sample, verdict(margins, margins, grid.rule), np.zeros(1, int))[0].astype(int)

    def at(self, threshold: Threshold) -> Classifier:
        if threshold.also or threshold.position not in self.order:
            return self.judge.at(threshold) if self.judge else super().at(threshold)
        return replace(self, threshold=threshold, judge=self.judge and self.judge.at(threshold))

    def _slots(self, positions: Sequence[int]) -> np.ndarray:
        """Those that the columns at `positions` feed."""
        names = {self.schema.names[position] for position in positions}
        return np.flatnonzero([bool(sources & names) for sources in self.slot_sources])

    def _axis(self, sample: Sample, positions: list[int], values: np.ndarray) -> Axis:
        """The columns at `positions` with these coded `values`, whose inputs are the same in any row."""
        slots = self._slots(positions)
        return Axis(positions, values, slots, self.inputs(sample.first_with(positions, values))[:, slots])

    def grid(self, axes: list[Axis]) -> Grid:
        return Grid(self.trees, axes, self.order, self.judge or self)

    def _separates(self, positions: Sequence[int]) -> bool:
        """Whether each input that these columns feed follows from one's value alone, as a walk needs."""
        sources = [self.slot_sources[slot] for slot in self._slots(positions)]
        return all(len(names) == 1 and names.isdisjoint(self.untidy) for names in sources)

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        if not self._separates(positions):
            return super().sweeper(sample, positions)
        read = [index for index, position in enumerate(positions) if len(self._slots([position]))]
        if not read:
            return lambda values: np.tile(self.decide(sample).astype(np.int8), (len(values), 1))

        def sweep(values: np.ndarray, groups: list[list[int]] | None = None) -> np.ndarray:
            axes, places = [], []
            for group in groups or _independent(values, read):
                distinct, which = np.unique(values[:, group], axis=0, return_inverse=True)
                axes.append(self._axis(sample, [positions[index] for index in group], distinct))
                places.append(which.ravel())
            grid, cells = self.grid(axes), np.zeros(len(values), dtype=np.int64)
            if grid.size > max(8 * len(values), 64):
                return sweep(values, [read])  # scattered values: the list itself is then the one axis
            for size, cell_of, which in zip(grid.shape, grid.cell_of, places, strict=True):
                cells = cells * size + cell_of[which]
            return grid.decisions(sample, self.inputs(sample), cells)

        return sweep

    def prover(self, counterparts: Counterparts) -> Prover | None:
        intervals = {attribute.name for attribute in counterparts.attributes if attribute.values is None}
        if intervals.intersection(self.uneven, self.columns) or not self._separates(counterparts.positions):
            return None
        return partial(self._prove, counterparts)

    def _axes(self, counterparts: Counterparts, sample: Sample) -> list[Axis]:
        axes = []
        for attribute, position in zip(counterparts.attributes, counterparts.positions, strict=True):
            axis_of, values = partial(self._axis, sample, [position]), attribute.values
            if values is None:
                values = interval_values(self.trees, axis_of, attribute.low, attribute.high)
            axes.append(axis_of(values[:, None]))
        return axes

    def narrowed(self, counterparts: Counterparts, sample: Sample) -> Counterparts:
        if not self.prover(counterparts):
            return counterparts
        grid = self.grid(self._axes(counterparts, sample))
        cells = zip(counterparts.attributes, grid.axes, grid.firsts, strict=True)
        return replace(counterparts, attributes=tuple(each.only(axis.values[at, 0]) for each, axis, at in cells))

    def _prove(
        self,
        counterparts: Counterparts,
        sample: Sample,
        own: np.ndarray,
        budget: int | None,
        advance: Callable[[float], None],
    ) -> Proof:
        """The splits cut even an interval into finitely many cells, so the proof is exact.

        A few thousand cells are simply listed. More are settled by branch and bound, after a sample of them has caught
        the rows that flip easily.
        """
        trees, axes = self.trees, self._axes(counterparts, sample)
        grid = self.grid(axes)
        if is_listed := grid.size * len(trees.base) <= MOST_MARGINS:
            tried = grid.coordinates(np.arange(grid.size))
        else:
            tried = stream(0, "search").integers(grid.shape, size=(_SAMPLED_CELLS, len(axes)))
        values = np.column_stack(list(grid.changes(tried).values()))
        biased, undecided = np.zeros((2, len(own)), dtype=bool)
        cells = np.zeros((len(own), len(axes)), dtype=np.int64)  # for each biased row, one that flips it
        for part in blocks(len(own), self.pairs_a_sweep // len(tried)):
            differs = self.sweeper(sample.take(part), counterparts.positions)(values) != own[part].astype(np.int8)
            biased[part] = flipped = differs.any(axis=0)
            cells[part][flipped] = tried[differs.T[flipped].argmax(axis=1)]
            advance(int((flipped | is_listed).sum()))

        pending = np.flatnonzero(~(biased | is_listed))
        outputs = np.full(len(self.schema.classes), -1)
        outputs[list(self.order)] = range(len(self.order))
        for part in blocks(len(pending), _ROWS_AT_ONCE):
            from fairbench.models.trees import kernel

            rows = pending[part]
            inputs = (*trees.compiled, trees.outputs, trees.values, trees.base), self.prepared(sample.take(rows))
            question = grid.axis_of, np.array(grid.shape), end_to_end(grid.lefts), grid.rule, outputs[own[rows]]
            outcomes, cells[rows], found = kernel.bound(*inputs, *question, budget or BUDGET)
            biased[rows], undecided[rows] = outcomes == kernel.BIASED, outcomes == kernel.UNDECIDED
            # Each near tie is a row and its cell, which the model itself must decide.
            ties = np.array(found, dtype=np.int64).reshape(-1, 1 + len(axes))
            ties = ties[~biased[rows[ties[:, 0]]]]
            tied, places = rows[ties[:, 0]], ties[:, 1:]
            flips = grid.judged(sample, tied, places) != own[tied]
            biased[tied[flips]], cells[tied[flips]] = True, places[flips]
            advance(len(rows))
        witnesses = np.column_stack(list(grid.changes(cells).values()))
        return Proof(~biased & ~undecided, biased, np.where(biased[:, None], witnesses, np.nan))


def _independent(values: np.ndarray, indices: list[int]) -> list[list[int]]:
    """Those columns of `values` in groups that vary apart, such as an age, and the one-hot columns of a race."""
    groups = [[index] for index in indices]

    def count(group: list[int]) -> int:
        return len(set(zip(*values.T[group].tolist(), strict=True)))

    def tied(pair: tuple[list[int], list[int]]) -> bool:
        counts = [count(group) for group in pair]
        return count(pair[0] + pair[1]) < min(sum(counts), math.prod(counts))

    while pair := next(filter(tied, combinations(groups, 2)), None):
        groups = [pair[0] + pair[1], *(group for group in groups if group not in pair)]
    return groups
