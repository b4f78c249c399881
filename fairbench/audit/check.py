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

MOST_LISTED = 10_000
SEARCH_DRAWS = 256
_MOST_VERTICES = 64
_FEWEST_A_SWEEP = 64  # a sweep works out the rows' own terms afresh, so ever shorter ones would cost rows squared

Kind = Literal["exhaustive", "bounded", "sampled"]


@dataclass(frozen=True)
class Findings:
    """`biased` and `proved` are [rows]; a row that is neither is undecided.

    `witnesses` [rows, attributes] holds coded values that change each biased row's decision. An exhaustive check also
    has `tallies` [counterparts, true class or none, decided class], if it was given a `Tally`.
    """

    kind: Kind
    biased: np.ndarray
    proved: np.ndarray
    witnesses: np.ndarray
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


def choose_kind(subject: Subject, counterparts: Counterparts) -> Kind:
    if is_listed(counterparts):
        return "exhaustive"
    read = _read_only(subject, counterparts)
    return "bounded" if is_listed(read) or subject.model.prover(read) else "sampled"


def check(
    subject: Subject,
    counterparts: Counterparts,
    own: np.ndarray,
    tally: Tally | None = None,
    changes: Changes | None = None,
    kind: Kind | None = None,
    budget: int | None = None,
) -> Findings:
    """Compare each row's `own` decision with its counterparts', which also have `changes`."""
    kind, changes = kind or choose_kind(subject, counterparts), changes or {}
    if kind == "bounded":
        found = _bound(subject, counterparts, own, changes, budget)
    elif kind == "exhaustive":
        found = try_values(subject, counterparts, counterparts.listed(), own, tally, changes)
    else:
        found = try_values(subject, counterparts, search_values(counterparts, subject.coded), own, None, changes)
        found = found.as_search()
    if set(counterparts.names) & set(subject.unnoticed) and not found.biased.all():
        # The flips that were found stand. Any other row might flip under values that the model does know.
        return found.as_search()
    return found


def check_linked(
    subject: Subject,
    counterparts: Counterparts,
    own: np.ndarray,
    budget: int | None = None,
    unlinked: Findings | None = None,
) -> Findings:
    """As `check`, with linked columns changing together with their attributes.

    `unlinked` is what `check` found. A row that it proved needs no second look where its linked cells stay the same.
    """
    kind = choose_kind(subject, counterparts)
    biased, proved = np.zeros(len(own), dtype=bool), np.ones(len(own), dtype=bool)
    witnesses = np.full((len(own), len(counterparts.positions)), np.nan)
    for part, changes in counterparts.linked_parts(subject.coded):
        settled = np.zeros_like(biased) if unlinked is None else unlinked.proved.copy()
        for position, cells in changes.items():
            settled &= cells == subject.coded[:, position]
        if not len(rows := np.flatnonzero(~settled)):
            continue
        moved = {position: cells[rows] for position, cells in changes.items()}
        # A search takes its values from the rows that it is given, but it settles none, so it gets them all.
        found = check(subject.only_rows(rows), part, own[rows], changes=moved, kind=kind, budget=budget)
        witnesses[rows[found.biased]] = found.witnesses[found.biased]
        biased[rows] |= found.biased
        proved[rows] &= found.proved
    return Findings("sampled" if subject.unnoticed and not biased.all() else kind, biased, proved, witnesses)


def try_values(
    subject: Subject,
    counterparts: Counterparts,
    values: np.ndarray,
    own: np.ndarray,
    tally: Tally | None = None,
    changes: Changes | None = None,
) -> Findings:
    """Give every row each of `values`, as if there were no others. A witness is the first that changes its row."""
    sweep = subject.sweeper(counterparts.positions, changes or {})
    biased, witnesses = np.zeros(len(own), dtype=bool), np.full((len(own), values.shape[1]), np.nan)
    tallies, own = [], own.astype(np.int8)
    step = max(_FEWEST_A_SWEEP, subject.model.pairs_a_sweep // len(own))
    with progress.bar("Auditing", len(values)) as advance:
        for start in range(0, len(values), step):
            decisions = sweep(values[start : start + step])
            differs = decisions != own
            fresh = np.flatnonzero(differs.any(0) & ~biased)
            biased[fresh], witnesses[fresh] = True, values[start + differs[:, fresh].argmax(0)]
            if tally is not None:
                tallies.append(tally(decisions))
            advance(len(decisions))
    return Findings("exhaustive", biased, ~biased, witnesses, np.concatenate(tallies) if tallies else None)


def values_to_try(counterparts: Counterparts, coded: np.ndarray) -> np.ndarray:
    """Every counterpart where they are few enough, and else those of a search."""
    return counterparts.listed() if is_listed(counterparts) else search_values(counterparts, coded)


def search_values(counterparts: Counterparts, coded: np.ndarray) -> np.ndarray:
    """The box's vertices (or a sample of them), and seeded draws from inside it.

    Attributes go by name, and categories by how many of the rows `coded` hold them, so that neither the order of the
    columns nor the groups' spellings change what is tried.
    """
    generator, order = stream(0, "search"), np.argsort(counterparts.names)
    pairs = [(counterparts.attributes[index], coded[:, counterparts.positions[index]]) for index in order]
    attributes = tuple(attribute.commonest_first(cells) for attribute, cells in pairs)
    ends = [each.choices if each.domain == "choice" else (each.low, each.high) for each in attributes]
    if math.prod(map(len, ends)) <= _MOST_VERTICES:
        vertices = np.array(list(product(*ends)))
    else:
        sampled = (generator.choice(each, _MOST_VERTICES) for each in ends)
        vertices = np.stack([[each[0], each[-1], *drawn] for each, drawn in zip(ends, sampled, strict=True)], axis=1)
    draws = replace(counterparts, attributes=attributes).draw(generator, SEARCH_DRAWS)
    return np.concatenate([vertices, draws])[:, np.argsort(order)]


def _read_only(subject: Subject, counterparts: Counterparts) -> Counterparts:
    """The counterparts over just those attributes that the model may read. The others cannot change a decision."""
    unread = subject.unread(counterparts)
    return counterparts.only([index for index, name in enumerate(counterparts.names) if name not in unread])


def _bound(
    subject: Subject, counterparts: Counterparts, own: np.ndarray, changes: Changes, budget: int | None
) -> Findings:
    read = _read_only(subject, counterparts)
    prover = subject.model.prover(read) if read.attributes else None
    if prover:
        with progress.bar("Proving", len(own)) as advance:
            proof = prover(subject.sample.changed(changes), own, budget, advance)
        proved, suspects, values = proof.proved, proof.biased, proof.witnesses
    else:
        tried = try_values(subject, read, values_to_try(read, subject.coded), own, None, changes)
        proved, suspects, values = tried.proved & is_listed(read), tried.biased, tried.witnesses
    witnesses = np.tile(counterparts.corners()[0], (len(own), 1))
    witnesses[:, [counterparts.positions.index(position) for position in read.positions]] = values
    rows, biased = np.flatnonzero(suspects), np.zeros(len(own), dtype=bool)
    if len(rows):
        # The model itself must confirm a counterexample. One that rounding undoes leaves its row undecided.
        shared = {position: cells[rows] for position, cells in changes.items()}
        biased[rows] = subject.decide(rows, shared | counterparts.changes(witnesses[rows])) != own[rows]
    witnesses[~biased] = np.nan
    return Findings("bounded", biased, proved, witnesses)
