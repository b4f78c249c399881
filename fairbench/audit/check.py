"""Which rows keep their decision for every counterpart: by listing, by proof, or failing both by search."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from fairbench import progress
from fairbench.audit.rates import Tally
from fairbench.audit.subjects import Subject
from fairbench.data.counterparts import Counterparts
from fairbench.data.randomness import stream
from fairbench.models.interface import Proof, blocks

MOST_LISTED = 10_000
SEARCH_DRAWS = 256
_MOST_VERTICES = 64
_FEWEST_A_SWEEP = 64  # rows; a sweep works out the counterparts' own terms afresh

Kind = Literal["exhaustive", "bounded", "sampled"]


@dataclass(frozen=True)
class Findings(Proof):
    """Each row's verdict, and the `kind` of check that gave it.

    An exhaustive check also has `tallies` [counterparts, true class or none, decided class], if it was given a `Tally`.
    Where every row's own values were among those tried, it answers narrower questions too. `flips` [attributes + 1,
    rows] then has the rows that each attribute changes alone, and last those that the two corners change.
    """

    kind: Kind
    tallies: np.ndarray | None = None
    flips: np.ndarray | None = None

    @property
    def fair(self) -> np.ndarray:
        """The rows that count as fair: a proof must show it, while a search can only fail to refute it."""
        return ~self.biased if self.kind == "sampled" else self.proved

    @property
    def undecided(self) -> np.ndarray:
        return ~self.proved & ~self.biased

    def part(self, line: int) -> "Findings | None":
        """The findings for one line of `flips`, if there are any. They have no witnesses of their own."""
        if self.flips is None:
            return None
        return Findings(~self.flips[line], self.flips[line], self.witnesses, "exhaustive")


def is_listed(counterparts: Counterparts) -> bool:
    """Whether there are few enough counterparts to try them all."""
    return counterparts.count is not None and counterparts.count <= MOST_LISTED


def choose_kind(subject: Subject) -> Kind:
    if is_listed(subject.counterparts):
        return "exhaustive"
    read = subject.only_attributes(subject.read).counterparts
    return "bounded" if is_listed(read) or subject.model.prover(read) else "sampled"


def check(subject: Subject, tally: Tally | None = None, kind: Kind | None = None) -> Findings:
    """Compare each row's own decision with its counterparts'."""
    kind = kind or choose_kind(subject)
    if kind == "sampled":
        found = try_values(subject, search_values(subject))
    else:
        found = _bound(subject) if kind == "bounded" else try_values(subject, None, tally)
    # The flips that were found stand. Any other row might flip under values that the model does know.
    is_doubtful = set(subject.counterparts.names) & set(subject.unnoticed) and not found.biased.all()
    if kind == "sampled" or is_doubtful:
        return replace(found, kind="sampled", proved=np.zeros_like(found.proved))
    return found


def check_linked(subject: Subject, unlinked: Findings | None = None) -> Findings:
    """As `check`, with linked columns changing together with their attributes.

    `unlinked` is what `check` found. A row that it proved needs no second look where its linked cells stay the same.
    """
    kind, biased = choose_kind(subject), np.zeros(len(subject.own), dtype=bool)
    proved, witnesses = ~biased, np.full(subject.values.shape, np.nan)
    for part, changes in subject.counterparts.linked_parts(subject.coded):
        settled = np.zeros_like(biased) if unlinked is None else unlinked.proved.copy()
        for position, cells in changes.items():
            settled &= cells == subject.coded[:, position]
        if not len(rows := np.flatnonzero(~settled)):
            continue
        # A search takes its values from the rows that it is given, but it settles none, so it gets them all.
        found = check(replace(subject.changed(changes).only_rows(rows), counterparts=part), kind=kind)
        witnesses[rows[found.biased]] = found.witnesses[found.biased]
        biased[rows] |= found.biased
        proved[rows] &= found.proved
    return Findings(proved, biased, witnesses, "sampled" if subject.unnoticed and not biased.all() else kind)


def try_values(subject: Subject, values: np.ndarray | None, tally: Tally | None = None) -> Findings:
    """Give every row each of `values`, as if there were no others; or for None, every counterpart.

    A witness is the first that changes its row.
    """
    places = _own_places(subject) if values is None and tally else None
    values = subject.counterparts.listed() if values is None else values
    biased, witnesses = np.zeros(len(subject.own), dtype=bool), np.full(subject.values.shape, np.nan)
    tallies, flips = [], []
    with progress.bar("Auditing", len(biased)) as advance:
        for rows in blocks(len(biased), max(_FEWEST_A_SWEEP, subject.model.pairs_a_sweep // len(values))):
            decisions = subject.only_rows(rows).sweeper()(values)
            differs = decisions != subject.own[rows].astype(np.int8)
            biased[rows] = flipped = differs.any(0)
            witnesses[rows][flipped] = values[differs.T[flipped].argmax(1)]
            if tally:
                tallies.append(tally(decisions, rows))
            if places is not None:
                flips.append(_narrower_flips(differs, subject.counterparts, places[:, rows]))
            advance(len(flipped))
    counts = np.sum(tallies, axis=0) if tallies else None
    return Findings(~biased, biased, witnesses, "exhaustive", counts, np.hstack(flips) if flips else None)


def _own_places(subject: Subject) -> np.ndarray | None:
    """Where each row's value is among its attribute's [attributes, rows]; None if one is missing or lies outside."""
    pairs = zip(subject.counterparts.attributes, subject.values.T, strict=True)
    places = np.array([pd.Index(attribute.values).get_indexer(cells) for attribute, cells in pairs])
    return places if (places >= 0).all() else None


def _narrower_flips(differs: np.ndarray, counterparts: Counterparts, places: np.ndarray) -> np.ndarray:
    """`Findings.flips`, from which of all the counterparts change each row [counterparts, rows]."""
    box = differs.reshape(*(len(np.asarray(each.values)) for each in counterparts.attributes), -1)
    own = (*places, np.arange(differs.shape[1]))
    alone = [np.broadcast_to(box.any(axis, keepdims=True), box.shape)[own] for axis in range(len(places))]
    return np.array([*alone, differs[0] | differs[-1]])


def values_to_try(subject: Subject) -> np.ndarray:
    """Every counterpart where they are few enough, and else those of a search."""
    return subject.counterparts.listed() if is_listed(subject.counterparts) else search_values(subject)


def search_values(subject: Subject) -> np.ndarray:
    """The box's vertices (or a sample of them), and seeded draws from inside it.

    Attributes go by name, and categories by how many of the rows hold them, so that neither the order of the
    columns nor the groups' spellings change what is tried.
    """
    counterparts = subject.counterparts
    generator, order = stream(0, "search"), np.argsort(counterparts.names)
    attributes = tuple(counterparts.attributes[index].commonest_first(subject.values[:, index]) for index in order)
    ends = [each.choices if each.domain == "choice" else (each.low, each.high) for each in attributes]
    if math.prod(map(len, ends)) <= _MOST_VERTICES:
        vertices = np.array(list(product(*ends)))
    else:
        sampled = (generator.choice(each, _MOST_VERTICES) for each in ends)
        vertices = np.stack([[each[0], each[-1], *drawn] for each, drawn in zip(ends, sampled, strict=True)], axis=1)
    draws = replace(counterparts, attributes=attributes).draw(generator, SEARCH_DRAWS)
    return np.concatenate([vertices, draws])[:, np.argsort(order)]


def _bound(subject: Subject) -> Findings:
    counterparts, own, reading = subject.counterparts, subject.own, subject.only_attributes(subject.read)
    read = reading.counterparts
    if prover := read.attributes and subject.model.prover(read):
        with progress.bar("Proving", len(own)) as advance:
            found = prover(subject.sample, own, subject.budget, advance)
    else:
        found = check(reading)  # with no prover, it lists or searches
    witnesses = np.tile(counterparts.corners()[0], (len(own), 1))
    witnesses[:, subject.read] = found.witnesses
    rows, biased = np.flatnonzero(found.biased), np.zeros(len(own), dtype=bool)
    if len(rows):
        # The model itself must confirm a counterexample. One that rounding undoes leaves its row undecided.
        biased[rows] = subject.decide(rows, counterparts.changes(witnesses[rows])) != own[rows]
    witnesses[~biased] = np.nan
    return Findings(found.proved, biased, witnesses, "bounded")
