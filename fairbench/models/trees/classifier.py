"""An ensemble behind the one model interface: it sweeps and proves by walking the trees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from fairbench.data.counterparts import Counterparts
from fairbench.data.schema import Schema
from fairbench.models.interface import Classifier, Prover, Sample, Sweep, Threshold
from fairbench.models.trees.cells import Grid, Varying
from fairbench.models.trees.ensemble import Ensemble
from fairbench.models.trees.kernel import UNSURE
from fairbench.models.trees.rule import MarginRule

_INPUTS_AT_ONCE, _TIES_AT_ONCE = 1 << 22, 1 << 16

Sources = list[frozenset[str]]


@dataclass(frozen=True)
class Feed:
    """How rows become an ensemble's inputs [rows, inputs], and the table's columns that each input depends on.

    An `uneven` column has an input that does not simply rise or fall with it. An `untidy` one spells a value in several
    ways, so that its inputs do not follow from its coded value.
    """

    inputs: Callable[[Sample], np.ndarray]
    sources: Sources
    uneven: frozenset[str] = frozenset()
    untidy: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class WalkedTrees(Classifier):
    """`order` has the class position of each of the ensemble's classes.

    Where rounding could move a decision, `judge` makes it: the model that the trees were read from, with its own
    arithmetic. Without one, the trees are the model, and are added up in order.
    """

    schema: Schema
    ensemble: Ensemble
    feed: Feed
    order: tuple[int, ...]
    judge: Classifier | None = None
    threshold: Threshold | None = None

    deterministic = True
    pairs_a_sweep = 1 << 24

    @cached_property
    def trees(self) -> Ensemble:
        """The ensemble over the inputs that it uses, which are all that `inputs` keeps."""
        return self.ensemble.narrowed()

    @cached_property
    def rule(self) -> MarginRule:
        if self.threshold is None:
            return MarginRule.of(self.trees)
        return MarginRule.of(self.trees, self.order.index(self.threshold.position), self.threshold.value)

    @cached_property
    def columns(self) -> list[str]:
        return sorted(frozenset().union(*(self.feed.sources[slot] for slot in self.ensemble.used)), key=self._place)

    def _place(self, name: str) -> int:
        return self.schema.names.index(name) if name in self.schema.names else len(self.schema.names)

    def inputs(self, sample: Sample) -> np.ndarray:
        parts = np.array_split(np.arange(len(sample)), 1 + len(sample) * self.ensemble.inputs // _INPUTS_AT_ONCE)
        return np.concatenate([self.feed.inputs(sample.take(rows))[:, self.ensemble.used] for rows in parts])

    def scores(self, sample: Sample) -> np.ndarray:
        scores = np.zeros((len(sample), len(self.schema.classes)))
        scores[:, self.order] = self.trees.probabilities(self.inputs(sample))
        return scores

    def decide(self, sample: Sample) -> np.ndarray:
        if self.judge is None:
            return self.threshold.decide(self.scores(sample)) if self.threshold else super().decide(sample)
        return Variation(self, sample, []).decisions(sample, self.trees.prepared(self.inputs(sample)))[0].astype(int)

    def at(self, threshold: Threshold) -> Classifier:
        if threshold.also or threshold.position not in self.order:
            return self.judge.at(threshold) if self.judge else super().at(threshold)
        return replace(self, threshold=threshold, judge=self.judge and self.judge.at(threshold))

    def slots(self, positions: Sequence[int]) -> np.ndarray:
        """The inputs of `trees` that the columns at `positions` feed."""
        names = {self.schema.names[position] for position in positions}
        return np.flatnonzero([bool(self.feed.sources[slot] & names) for slot in self.ensemble.used])

    def table(self, sample: Sample, positions: Sequence[int], values: np.ndarray) -> np.ndarray:
        """Those inputs [values, slots] for coded `values` [values, positions], which are the same in any row."""
        copies = sample.take(np.zeros(len(values), dtype=np.int64))
        copies.coded[:, list(positions)] = values.reshape(len(values), -1)
        return self.inputs(copies)[:, self.slots(positions)]

    def separates(self, position: int) -> bool:
        """Whether the inputs that a column feeds follow from its value alone, as a walk needs."""
        sources = [self.feed.sources[slot] for slot in self.ensemble.used[self.slots([position])]]
        return all(len(names) == 1 and not names & self.feed.untidy for names in sources)

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        if not all(map(self.separates, positions)):
            return super().sweeper(sample, positions)
        inputs = self.trees.prepared(self.inputs(sample))
        read = [index for index, position in enumerate(positions) if len(self.slots([position]))]

        def sweep(values: np.ndarray, groups: list[list[int]] | None = None) -> np.ndarray:
            groups = groups or _independent(values, read)
            found = [np.unique(values[:, group], axis=0, return_inverse=True) for group in groups]
            axes = [([positions[i] for i in group], each[0]) for group, each in zip(groups, found, strict=True)]
            variation = Variation(self, sample, axes)
            grid, cells = variation.grid, np.zeros(len(values), dtype=np.int64)
            if grid.size > max(8 * len(values), 64):
                return sweep(values, [read])  # scattered values: the list itself is then the one axis
            for size, cell_of, (_, which) in zip(grid.shape, grid.cell_of, found, strict=True):
                cells = cells * size + cell_of[which.ravel()]
            return variation.decisions(sample, inputs, cells)

        return sweep

    def prover(self, counterparts: Counterparts) -> Prover | None:
        from fairbench.models.trees.prover import prove

        intervals = {attribute.name for attribute in counterparts.attributes if attribute.values is None}
        if intervals & self.feed.uneven & set(self.columns) or not all(map(self.separates, counterparts.positions)):
            return None
        return partial(prove, self, counterparts)


class Variation:
    """Some columns of a model varied together. Each axis is (column positions, coded values [values, positions])."""

    def __init__(self, model: WalkedTrees, sample: Sample, axes: Sequence[tuple[list[int], np.ndarray]]) -> None:
        self.model, self.axes = model, axes
        tables = [Varying(model.slots(positions), model.table(sample, positions, values)) for positions, values in axes]
        self.grid = Grid(model.trees, tables)

    def changes(self, cells: np.ndarray) -> dict[int, np.ndarray]:
        """The coded values that stand for `cells` [rows, axes]."""
        return {
            position: column
            for (positions, values), firsts, chosen in zip(self.axes, self.grid.firsts, cells.T, strict=True)
            for position, column in zip(positions, values[firsts[chosen]].T, strict=True)
        }

    def coordinates(self, cells: np.ndarray) -> np.ndarray:
        """Places in the list of all cells, as a cell on each axis [cells, axes]."""
        return np.stack(np.unravel_index(cells, (1, *self.grid.shape)), axis=1)[:, 1:]

    def judged(self, sample: Sample, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The model's own decision for each of `rows` in its line of `cells` [rows, axes]."""
        judge, decisions = self.model.judge or self.model, np.empty(len(rows), dtype=np.int8)
        for start in range(0, len(rows), _TIES_AT_ONCE):
            part = slice(start, start + _TIES_AT_ONCE)
            decisions[part] = judge.decide(sample.take(rows[part]).changed(self.changes(cells[part])))
        return decisions

    def decisions(self, sample: Sample, inputs: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """The class [cells, rows] of each row of `sample`, with its prepared `inputs`; by default in every cell."""
        verdicts = self.grid.verdicts(inputs, self.model.rule)
        wanted, which = np.unique(np.arange(len(verdicts)) if cells is None else cells, return_inverse=True)
        verdicts = verdicts[wanted] if len(wanted) < len(verdicts) else verdicts
        places, rows = np.divmod(np.flatnonzero(verdicts == UNSURE), len(inputs))
        order = np.array(self.model.order, dtype=np.int8)
        decisions = verdicts if (order == np.arange(len(order))).all() else order[verdicts]
        decisions[places, rows] = self.judged(sample, rows, self.coordinates(wanted[places]))
        return decisions if cells is None else decisions[which]


def _independent(values: np.ndarray, indices: list[int]) -> list[list[int]]:
    """Those columns of `values` in groups that vary apart, such as an age, and the one-hot columns of a race."""
    groups = [[index] for index in indices]
    codes = {index: np.unique(values[:, index], return_inverse=True)[1] for index in indices}

    def count(group: list[int]) -> int:
        return len(set(zip(*(codes[index].tolist() for index in group), strict=True)))

    def tied(pair: tuple[list[int], list[int]]) -> bool:
        counts = [count(group) for group in pair]
        return count(pair[0] + pair[1]) < min(sum(counts), math.prod(counts))

    while pair := next(filter(tied, combinations(groups, 2)), None):
        groups = [pair[0] + pair[1], *(group for group in groups if group not in pair)]
    return groups
