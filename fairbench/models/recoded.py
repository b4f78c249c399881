"""A model audited by other columns than its own: attributes that it never saw, or that it reads in one-hot form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairbench.data.columns import Column, code_categories
from fairbench.data.counterparts import Counterparts
from fairbench.data.one_hot import OneHot
from fairbench.data.schema import Schema
from fairbench.models.interface import Advance, Classifier, Proof, Prover, Sample, Sweep, Threshold, Wrapper


class Recoding:
    """How rows that `outer` codes become rows that `inner` codes. Each inner column follows from one outer column."""

    def __init__(self, outer: Schema, inner: Schema, one_hot: Sequence[OneHot]) -> None:
        self.outer, self.inner = outer, inner
        spread = {name: (each, index) for each in one_hot for index, name in enumerate(each.columns)}
        self.sources = [
            outer.names.index(spread[name][0].attribute if name in spread else name) for name in inner.names
        ]
        # For each one-hot column, its coded cell for each of the attribute's categories, and last for a missing one.
        self.tables: dict[int, np.ndarray] = {}
        for position, column in enumerate(inner.columns):
            if column.name in spread:
                (each, index), attribute = spread[column.name], outer.columns[self.sources[position]]
                on = code_categories(pd.Series([each.values[index]]), attribute.categories)
                cells = (np.arange(len(attribute.categories)) == on).astype(np.int64)
                self.tables[position] = np.append(column.code(pd.Series(cells)), np.nan)

    @classmethod
    def spreading(cls, outer: Schema, one_hot: Sequence[OneHot]) -> "Recoding":
        """To `outer`'s own columns followed by the one-hot ones."""
        switches = [Column(name, "number").only([0, 1]) for each in one_hot for name in each.columns]
        return cls(outer, replace(outer, columns=(*outer.columns, *switches)), one_hot)

    def rows(self, coded: np.ndarray) -> np.ndarray:
        """[rows, outer columns] as [rows, inner columns]."""
        rows = coded.take(self.sources, axis=1)
        for position, table in self.tables.items():
            rows[:, position] = table[np.nan_to_num(rows[:, position], nan=-1).astype(np.intp)]
        return rows


class Recoded(Wrapper):
    """`model`, for rows in the recoding's outer schema. It keeps the model's fast sweep and its prover."""

    def __init__(self, model: Classifier, recoding: Recoding) -> None:
        super().__init__(model)
        self.recoding, self.pairs_a_sweep = recoding, model.pairs_a_sweep
        self.schema = replace(model.schema, columns=recoding.outer.columns)
        self._read = {position for position, name in enumerate(model.schema.names) if name in model.columns}

    @property
    def columns(self) -> list[str]:
        return [self.schema.names[each] for each in sorted({self.recoding.sources[each] for each in self._read})]

    def own_rows(self, sample: Sample) -> Sample:
        return Sample(self.recoding.rows(sample.coded), sample.origins)

    def at(self, threshold: Threshold) -> Classifier:
        return Recoded(self.model.at(threshold), self.recoding)

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        moved = [each for each in sorted(self._read) if self.recoding.sources[each] in positions]
        sweep = self.model.sweeper(self.own_rows(sample), moved)
        return lambda values: sweep(self.own_rows(sample.first_with(positions, values)).coded.take(moved, axis=1))

    def prover(self, counterparts: Counterparts) -> Prover | None:
        spread = {self.recoding.sources[position] for position in self.recoding.tables}
        whole = [index for index, position in enumerate(counterparts.positions) if position not in spread]
        rest = counterparts.only(whole)
        prover = self.model.prover(Counterparts(self.model.schema, rest.attributes)) if whole else None
        if prover is None:
            return None
        fixed = [index for index, position in enumerate(counterparts.positions) if position in spread]
        switches = counterparts.only(fixed)
        combinations = switches.listed()

        def prove(sample: Sample, own: np.ndarray, budget: int | None, advance: Advance) -> Proof:
            """One proof over the `whole` attributes for each combination of the one-hot ones."""
            proved, biased = np.ones(len(own), dtype=bool), np.zeros(len(own), dtype=bool)
            witnesses = np.full((len(own), len(counterparts.positions)), np.nan)
            for values in combinations:
                rows = np.flatnonzero(~biased)
                if not len(rows):
                    break
                part = sample.take(rows).changed(switches.changes(values[None]))
                proof = prover(self.own_rows(part), own[rows], budget, lambda count: advance(count / len(combinations)))
                proved[rows] &= proof.proved
                found = rows[proof.biased]
                biased[found] = True
                witnesses[np.ix_(found, whole)] = proof.witnesses[proof.biased]
                witnesses[np.ix_(found, fixed)] = values
            return Proof(proved, biased, witnesses)

        return prove
