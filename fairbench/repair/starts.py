"""The models that a candidate may start from: the old one, and the old one with some columns averaged out."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.randomness import stream
from fairbench.errors import Declined
from fairbench.models.interface import Classifier, as_logits
from fairbench.repair.probing import holders
from fairbench.repair.problem import Mixture, Problem, Rule, StartingModel
from fairbench.results.metrics import COUNTERPART_METRICS
from fairbench.results.names import listed

_MOST_COUNTERPARTS, _MOST_SUBSTITUTES = 32, 16
_ROWS_CHECKED, _MOST_TIES = 2_000, 0.005
_PROXY_SHARES = (0.75, 0.9)
# With a stand-in's name after it, a figure: the share of decisions that stay when that column's values are swapped.
STEADY = "steady under "


class Starts:
    """The `old` model on the problem's rows, and once `find` has run, all that are `usable`.

    The last of those averages out the most: the columns in `barred`, which no added tree may read. A new model learns
    from the `guide`: each row's chance [rows] of a good outcome, by the old one.
    """

    def __init__(self, model: Classifier, problem: Problem, stand_ins: Mapping[int, np.ndarray]) -> None:
        self.model, self.problem, self.stand_ins = model, problem, stand_ins
        counterparts, self.names = problem.counterparts, problem.counterparts.schema.names
        self.rule = Rule.of(model, counterparts.schema)
        self.attributes = {at for at in counterparts.positions if self.names[at] in model.columns}
        self._averaged = cache(self._average)

        # For each figure, some changed copies of the rows: their positions, and the changes.
        self.copies: dict[str, list[tuple[np.ndarray, Changes]]] = {}
        for position, values in stand_ins.items():
            rows = holders(problem.sample.coded[:, position], values)
            swaps = [(rows, {position: np.full(len(rows), value)}) for value in values]
            self.copies[STEADY + self.names[position]] = swaps
        self.individual, self.listed_all = set(problem.figures) & set(COUNTERPART_METRICS), True
        if self.individual:
            read = Counterparts.of(counterparts.schema, [self.names[at] for at in sorted(self.attributes)])
            self.listed_all = read.count is not None and read.count <= _MOST_COUNTERPARTS
            generator, everyone = stream(problem.seed, "repair counterparts"), np.arange(len(problem.labels))
            tried = read.listed() if self.listed_all else read.draw(generator, _MOST_COUNTERPARTS)
            self.copies["fta"] = [(everyone, read.changes(each[None])) for each in tried]
        if problem.moved:
            self.copies["fta_proxy"] = [(move.rows, move.changes) for each in problem.moved for move in each.moves]
        self.old = self._start("the old model", {(): 1.0})

    def find(self, moving: Mapping[int, float]) -> None:
        """`moving` has the old model's reliance on each column that moves a score."""
        self.moving, dropped = moving, set(self.problem.dropped)
        blind = dropped | self.attributes
        moved = {at for _, changes in self.copies.get("fta_proxy", ()) for at in changes}
        proxies = {at for at in moved if self.names[at] in self.model.columns} - blind
        self.barred = blind | proxies | set(self.stand_ins)

        # An audit gives no FTA for a model that takes an attribute to no effect, in case it is misspelt.
        read = self.attributes & set(moving)
        estimable = self.listed_all and read == self.attributes and self.individual <= {"fta", "tfr"}
        sets = [dropped] if estimable or not self.individual else []
        sets += [blind] if read or not sets else []
        sets += [sets[-1] | set(self.stand_ins)]
        self.usable = []
        for positions in dict.fromkeys(tuple(sorted(each)) for each in sets):
            name = f"the model without {listed(self.names[at] for at in positions)}"
            self.usable.append(self._start(name, {positions: 1.0}) if positions else self.old)
        if proxies:
            kept, bare = tuple(sorted(blind)), tuple(sorted(self.barred))
            mixtures = [(f"{share:.0%} of ", {kept: 1 - share, bare: share}) for share in _PROXY_SHARES]
            for part, mixture in [*mixtures, ("", {bare: 1.0})]:
                self.usable.append(self._start(f"the model without {part}the proxies", mixture))
        # No guide reads an attribute, or the cheapest candidate would guess the attribute and put it back.
        self.guide = self.rule.chances(self._averaged(tuple(sorted(read))))

    def nothing(self, without: Collection[int] = ()) -> StartingModel:
        """The start of a model that is all new trees, which read no barred column and none of those `without`."""
        return replace(self.old.scaled(0), name="nothing", mixture={tuple(sorted(self.barred.union(without))): 0.0})

    def substitutes(self, positions: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Coded values [substitutes, columns] for the columns at `positions`, and their shares [substitutes] of rows.

        They are each combination that occurs in the rows; or if there are many, an even sample.
        """
        if not positions:  # the model as it is
            return np.zeros((1, 0)), np.ones(1)
        cells, weights = np.nan_to_num(self.problem.sample.coded[:, positions], nan=np.inf), self.problem.weights
        values, which = np.unique(cells, axis=0, return_inverse=True)
        shares = np.bincount(which.ravel(), weights) / weights.sum()
        if len(values) > _MOST_SUBSTITUTES:
            marks = (np.arange(_MOST_SUBSTITUTES) + 0.5) / _MOST_SUBSTITUTES
            chosen, counts = np.unique(np.searchsorted(np.cumsum(shares), marks), return_counts=True)
            values, shares = values[chosen], counts / _MOST_SUBSTITUTES
        return np.where(np.isinf(values), np.nan, values), shares

    def _average(self, positions: tuple[int, ...], figure: str = "", index: int = 0) -> np.ndarray:
        """The log-odds of the rows, or of one set of copies of them, with the columns at `positions` averaged out."""
        sample, model = self.problem.sample, self.model
        if figure:
            rows, changes = self.copies[figure][index]
            if set(changes) <= set(positions) or not len(rows):
                return self._averaged(positions)[rows]
            sample = sample.take(rows).changed(changes)
        values, shares = self.substitutes(positions)
        scores = (model.scores(sample.changed(dict(zip(positions, each, strict=True)))) for each in values)
        return np.asarray(sum(share * as_logits(each, model.gives) for share, each in zip(shares, scores, strict=True)))

    def _start(self, name: str, mixture: Mixture) -> StartingModel:
        def logits(*copy: str | int) -> np.ndarray:
            return np.asarray(sum(share * self._averaged(positions, *copy) for positions, share in mixture.items()))

        found = StartingModel(name, self.rule, logits(), {}, mixture)
        for figure, moves in self.copies.items():
            falls, rises = found.swings[figure] = np.zeros((2, len(found.margins)))
            for index, (rows, _) in enumerate(moves):
                change = self.rule.margins(logits(figure, index)) - found.margins[rows]
                np.minimum.at(falls, rows, change)
                np.maximum.at(rises, rows, change)
        return found

    def check_rule(self) -> None:
        """A model may keep a threshold of its own, as FixedThresholdClassifier does. A repair at 0.5 would drop it."""
        sample = self.problem.sample
        rows = np.arange(0, len(sample), 1 + len(sample) // _ROWS_CHECKED)
        selected, margins = self.rule.favorable[self.model.decide(sample.take(rows))], self.old.margins[rows]
        # A single tree's leaves often tie, and then either class is the likeliest.
        differing = np.mean((selected != (margins > 0)) & (margins != 0))
        if differing > _MOST_TIES and self.model.threshold is None:
            raise Declined(
                f"For {differing:.1%} of rows the model does not decide its likeliest class, so it has a rule of its "
                "own. State that rule with --threshold."
            )
