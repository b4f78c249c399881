"""Which rows keep their decision for every counterpart: by listing, by proof, or failing both by search."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from fairbench import progress
from fairbench.audit.rates import Tally
from fairbench.audit.subjects import Subject
from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.randomness import stream
from fairbench.models.interface import Proof, blocks

MOST_LISTED = 10_000
SEARCH_DRAWS = 256
_MOST_VERTICES = 64
_FEWEST_A_SWEEP = 64  # a sweep works out the rows' own terms afresh, so ever shorter ones would cost rows squared

Kind = Literal["exhaustive", "bounded", "sampled"]


@dataclass(frozen=True)
class Findings(Proof):
    """Each row's verdict, and the `kind` of check that gave it.

    An exhaustive check also has `tallies` [counterparts, true class or none, decided class], if it was given a `Tally`.
    """

    kind: Kind
    tallies: np.ndarray | None = None

    @property
    def fair(self) -> np.ndarray:
        """The rows that count as fair: a proof must show it, while a search can only fail to refute it."""
        return ~self.biased if self.kind == "sampled" else self.proved

    @property
    def undecided(self) -> np.ndarray:
        return ~self.proved & ~self.biased

    def as_search(self) -> "Findings":
        """The same flips, with no row proved."""
        return replace(self, kind="sampled", proved=np.zeros_like(self.proved))


def is_listed(counterparts: Counterparts) -> bool:
    """Whether there are few enough counterparts to try them all."""
    return counterparts.count is not None and counterparts.count <= MOST_LISTED


def choose_kind(subject: Subject) -> Kind:
    if is_listed(subject.counterparts):
        return "exhaustive"
    read = subject.only_attributes(subject.read).counterparts
    return "bounded" if is_listed(read) or subject.model.prover(read) else "sampled"


def check(
    subject: Subject, tally: Tally | None = None, changes: Changes | None = None, kind: Kind | None = None
) -> Findings:
    """Compare each row's own decision with its counterparts', which also have `changes`."""
    kind, counterparts = kind or choose_kind(subject), subject.counterparts
    if kind == "bounded":
        found = _bound(subject, changes or {})
    elif kind == "exhaustive":
        found = try_values(subject, counterparts.listed(), tally, changes)
    else:
        found = try_values(subject, search_values(subject), None, changes).as_search()
    if set(counterparts.names) & set(subject.unnoticed) and not found.biased.all():
        # The flips that were found stand. Any other row might flip under values that the model does know.
        return found.as_search()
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
        moved = {position: cells[rows] for position, cells in changes.items()}
        # A search takes its values from the rows that it is given, but it settles none, so it gets them all.
        found = check(replace(subject.only_rows(rows), counterparts=part), changes=moved, kind=kind)
        witnesses[rows[found.biased]] = found.witnesses[found.biased]
        biased[rows] |= found.biased
        proved[rows] &= found.proved
    return Findings(proved, biased, witnesses, "sampled" if subject.unnoticed and not biased.all() else kind)


def try_values(
    subject: Subject, values: np.ndarray, tally: Tally | None = None, changes: Changes | None = None
) -> Findings:
    """Give every row each of `values`, as if there were no others. A witness is the first that changes its row."""
    sweep, own, tallies = subject.sweeper(changes or {}), subject.own.astype(np.int8), []
    biased, witnesses = np.zeros(len(own), dtype=bool), np.full(subject.values.shape, np.nan)
    with progress.bar("Auditing", len(values)) as advance:
        for block in blocks(len(values), max(_FEWEST_A_SWEEP, subject.model.pairs_a_sweep // len(own))):
            decisions = sweep(values[block])
            differs = decisions != own
            fresh = np.flatnonzero(differs.any(0) & ~biased)
            biased[fresh], witnesses[fresh] = True, values[block][differs[:, fresh].argmax(0)]
            if tally is not None:
                tallies.append(tally(decisions))
            advance(len(decisions))
    return Findings(~biased, biased, witnesses, "exhaustive", np.concatenate(tallies) if tallies else None)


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


def _bound(subject: Subject, changes: Changes) -> Findings:
    counterparts, own, reading = subject.counterparts, subject.own, subject.only_attributes(subject.read)
    read = reading.counterparts
    if prover := read.attributes and subject.model.prover(read):
        with progress.bar("Proving", len(own)) as advance:
            found = prover(subject.sample.changed(changes), own, subject.budget, advance)
    else:
        found = check(reading, changes=changes)  # with no prover, it lists or searches
    witnesses = np.tile(counterparts.corners()[0], (len(own), 1))
    witnesses[:, subject.read] = found.witnesses
    rows, biased = np.flatnonzero(found.biased), np.zeros(len(own), dtype=bool)
    if len(rows):
        # The model itself must confirm a counterexample. One that rounding undoes leaves its row undecided.
        shared = {position: cells[rows] for position, cells in changes.items()}
        biased[rows] = subject.decide(rows, shared | counterparts.changes(witnesses[rows])) != own[rows]
    witnesses[~biased] = np.nan
    return Findings(found.proved, biased, witnesses, "bounded")
