"""CON: how far each row's decision agrees with those of its five nearest rows.

A row is always one of its own five. Rows that tie for the last places share them equally, so order never matters.
The search runs over distinct rows, with categories as codes. A shortlist is drawn up in NumPy or, once that pays, in
compiled code, and the same float64 arithmetic settles either.
"""

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from fairbench.compiling import kernel_is_on, worth_compiling
from fairbench.data.encoding import Packed
from fairbench.models.interface import blocks

NEAREST = 5
SAMPLE_ABOVE = 10_000  # rows, beyond which only `SAMPLE_ROWS` of them are scored
SAMPLE_ROWS = 5_000
MOST_ROWS = 50_000  # a larger table is cut to a seeded sample of this many, and a fifth as many of those are scored
_PAIRS_AT_ONCE = 1 << 18
_NUMBERS_AT_ONCE = 1 << 16
_MOST_REMEMBERED = 128
_SECONDS_A_PAIR = 1.5e-9  # about what NumPy takes
_WIDEST_SCAN = 32  # columns of numbers, from which a product of matrices beats the compiled scan


@dataclass(frozen=True)
class Neighbours:
    """Who is near whom. A *point* is a distinct row of features, and a *query* is a point that is scored."""

    points: np.ndarray  # [rows] each row's point, for the rows that are kept
    scored: np.ndarray  # [points] how many scored rows each stands for
    shares: coo_array  # [points, queries] the share of a place that each row at a near point gets
    # A query with very many ties keeps them as one bit a point, which bounds the memory. Each has its point, those
    # bits [points / 8], and the share of each tied row.
    crowds: list[tuple[int, np.ndarray, float]]
    sampled_rows: int | None  # None when every row was scored


_neighbours: dict[bytes, Neighbours] = {}


class _Space:
    """The distinct rows of some features, in an order that keeps those with the same categories together.

    A category is held as the number of its one-hot input. Those count from 1 across all columns, and 0 is none.
    """

    def __init__(self, features: Packed) -> None:
        widths = np.diff(features.edges)
        order, wide = np.argsort(-widths, kind="stable"), np.count_nonzero(widths > 1)
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        rows = np.add(features.cells[:, order], 0.0, order="C")
        keys = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        # Each row's point [rows], and each point's copies [points].
        _, first, self.points, self.copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        self.numbers = numbers = rows[first, wide:].astype(float)  # [points, columns]
        codes, widths = rows[first, :wide].astype(int), widths[order[:wide]]
        inputs = np.where(codes, codes + widths.cumsum() - widths, 0)
        self.inputs = np.ascontiguousarray(inputs.T, np.min_scalar_type(~widths.sum()))  # [categories, points]
        self.squares = np.square(numbers).sum(axis=1)  # [points] the squared length of the numbers alone
        self.ones = np.count_nonzero(codes, axis=1)  # [points] how many one-hot inputs are set
        self.norms = np.sqrt(self.squares + self.ones)
        # Distances tie when they differ by no more than rounding in the features could explain.
        with np.errstate(over="ignore"):
            self.precision = 5e-7 if np.array_equal(numbers, numbers.astype(np.float32)) else 1e-10


def neighbours_of(features: Packed | None) -> Neighbours | None:
    """CON's neighbours, remembered, since every method of a seed is scored on the same rows.

    `features` are finite and already scaled. There are no neighbours without a column and five rows.
    """
    if features is None or not features.cells.size or len(features.cells) < NEAREST:
        return None
    if len(features.cells) > MOST_ROWS:
        return _find_neighbours(features[_kept(len(features.cells))], SAMPLE_ROWS // 5)
    key = hashlib.sha256(np.ascontiguousarray(features.cells).data).digest() + features.edges.tobytes()
    if key not in _neighbours:
        if len(_neighbours) >= _MOST_REMEMBERED:
            _neighbours.clear()
        _neighbours[key] = _find_neighbours(features, SAMPLE_ROWS)
    return _neighbours[key]


def _kept(rows: int) -> np.ndarray:
    """The positions of the rows that CON looks at: all of them, up to `MOST_ROWS`."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, MOST_ROWS), replace=False))


def _find_neighbours(features: Packed, sample_rows: int) -> Neighbours:
    space = _Space(features)
    count, sampled_rows = len(space.copies), sample_rows if len(space.points) > SAMPLE_ABOVE else None
    scored = _sample(space, sample_rows) if sampled_rows else space.copies
    pairs, crowds = [], []
    for shortlist in _shortlists(space, np.flatnonzero(scored)):
        queries, candidates = np.divmod(np.sort(shortlist), count)
        shares, tied = _share_places(space, queries, candidates)
        crowded = tied & (np.bincount(queries, tied) > max(32, count // 128))[queries]
        for own in np.split(np.flatnonzero(crowded), np.diff(queries[crowded], prepend=-1).nonzero()[0])[1:]:
            bits = np.packbits(np.bincount(candidates[own], minlength=count))
            crowds.append((queries[own[0]], bits, shares[own[0]]))
        kept = (shares > 0) & ~crowded
        pairs.append((shares[kept], candidates[kept], queries[kept]))
    shares, *places = map(np.concatenate, zip(*pairs, strict=True))
    matrix = coo_array((shares, np.array(places, np.int32)), (count, count))
    return Neighbours(space.points, scored, matrix, crowds, sampled_rows)


def consistency(neighbours: Neighbours, decisions: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """The mean share of a row's five nearest that have its class in `decisions` [rows].

    `weights` [rows] weigh that mean. As a neighbour, each row counts once.
    """
    points, kept = neighbours.points, _kept(len(decisions))
    copies, members = np.bincount(points), decisions[kept] == np.unique(decisions[kept])[:, None]
    others = np.array([np.bincount(points, ~member) for member in members])  # [classes, points] rows of other classes
    disagreeing = others @ neighbours.shares
    for query, bits, share in neighbours.crowds:
        disagreeing[:, query] += others @ np.unpackbits(bits, count=len(copies)) * share
    # Averaging over all of a point's rows keeps a sample from depending on which duplicate came first.
    weighted = members if weights is None else members * weights[kept]
    held = np.array([np.bincount(points, member) for member in weighted]) * neighbours.scored / copies
    return 1.0 - float((held * disagreeing).sum() / held.sum()) / NEAREST if held.any() else None


def _sample(space: _Space, rows: int) -> np.ndarray:
    """How many rows of each point [points] are in the sample.

    The points stand in an order that survives rounding, reordered columns and recoded categories: by a mixture of
    their distances from each input's mean. Points that it cannot tell apart share their draws.
    """
    copies = space.copies
    keys = np.sqrt(1 + np.abs(space.numbers - copies @ space.numbers / copies.sum())).sum(axis=1)
    means = np.bincount(space.inputs[:, space.points].ravel())[1:] / copies.sum()
    at_zero, at_one = np.sqrt(1 + means), np.sqrt(2 - means)
    keys += at_zero.sum() + np.append(0, at_one - at_zero)[space.inputs].sum(axis=0)
    order = np.argsort(keys, kind="stable")
    chosen = np.random.default_rng(0).choice(np.repeat(order, copies[order]), rows, replace=False)
    alike = np.empty_like(order)
    alike[order] = np.cumsum(np.diff(keys[order], prepend=-1) > 1e-12 * keys[order]) - 1
    shared = copies * (np.bincount(alike[chosen], minlength=alike.max() + 1) / np.bincount(alike, copies))[alike]
    # In a table of every combination most points are alike, and scoring them all would be no sample.
    return shared if np.count_nonzero(shared) <= 4 * rows else np.bincount(chosen, minlength=len(copies))


def _shortlists(space: _Space, queries: np.ndarray) -> Iterator[np.ndarray]:
    """Each query with every point that can be among its nearest, or tie with them, as query × points + point."""
    points, numbers = len(space.copies), space.numbers
    # The scan compiles in a second, so what it must repay is mostly loading Numba.
    pays = sys.modules.get("numba") or worth_compiling("neighbours", _SECONDS_A_PAIR * points * len(queries))
    if pays and kernel_is_on() and numbers.shape[1] < _WIDEST_SCAN:
        from fairbench.models.kernel.scanning import shortlists

        yield from shortlists(numbers, space.inputs, queries, NEAREST, _NUMBERS_AT_ONCE)
        return
    # Centring on the bulk of the data keeps a float32 product's error small there, whatever the outliers.
    centred = numbers - np.median(numbers[:: 1 + points // 255], axis=0)
    scale = np.abs(centred).max(initial=space.ones.any()) or 1.0
    centred /= scale
    squares = np.square(centred).sum(axis=1) + space.ones / scale**2
    error = (numbers.shape[1] + 12) * 2.0**-24  # bounds the product's relative error
    # The points are dealt into bundles, and only those whose minimum is low enough are read a second time.
    depth = 1 + int(np.sqrt(points / 200))
    bundles = NEAREST + points // depth
    # [1, −2x] @ table + (1 − error) |x|² is at most the squared distance from x, but for the categories they share.
    table = np.full((1 + numbers.shape[1], depth * bundles), 1e30, np.float32)
    table[0, :points], table[1:, :points], table[1:, points:] = (1 - 2 * error) * squares, centred.T, 0
    probes = np.column_stack([np.ones(points), -2 * centred]).astype(np.float32)
    waiting: list[np.ndarray] = []
    for part in blocks(len(queries), _PAIRS_AT_ONCE // points):
        block = queries[part]
        scores = probes[block] @ table
        scores[:, :points] -= _shared(space, block[:, None], slice(None)) * np.float32(2 / max(scale, 1) ** 2)
        scores = scores.reshape(len(block), depth, bundles)
        minima = scores.min(axis=1)
        # Five bundles hold five different points, so the fifth minimum limits the fifth distance.
        fifth = np.partition(minima, NEAREST - 1)[:, NEAREST - 1]
        reach = np.sqrt(np.maximum(fifth + (1 + 10 * error) * squares[block], 0) / (1 - 8 * error) + 1e-30)
        reach += space.precision * (space.norms[block] / scale + reach)
        limits = reach[:, None] ** 2 - (1 - error) * squares[block, None]
        owners, near = np.divmod(np.flatnonzero(minima <= limits), bundles)
        pairs, places = np.nonzero(scores[owners, :, near] <= limits[owners])
        candidates = places * bundles + near[pairs]
        waiting.append((block[owners[pairs]] * points + candidates)[candidates < points])
        if part.stop >= len(queries) or sum(map(len, waiting)) > _NUMBERS_AT_ONCE:
            yield np.concatenate(waiting)
            waiting = []


def _shared(space: _Space, own: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
    """How many one-hot inputs the points `own` have in common with `others`."""
    shared = np.min_scalar_type(len(space.inputs)).type(0)
    for inputs in space.inputs:
        shared += (np.where(inputs[own], inputs[own], -1) == inputs[others]).view(np.uint8)
    return shared


def _distances(space: _Space, block: np.ndarray, owners: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Float64 distances [pairs] from the points `block[owners]` to `candidates`."""
    numbers, own = space.numbers, block[owners]
    squares = np.empty(len(owners))
    pending = np.arange(len(owners))
    if len(owners) * 64 > len(block) * len(numbers):
        # With this many pairs one product is faster. It cancels badly only for close pairs, which are redone.
        sizes = space.squares[own] + space.squares[candidates]
        squares = sizes - 2 * (numbers[block] @ numbers.T)[owners, candidates]
        pending = np.flatnonzero(squares <= 1e-6 * sizes)
    for batch in blocks(len(pending), _NUMBERS_AT_ONCE // (1 + numbers.shape[1])):
        part = pending[batch]
        differences = numbers.take(candidates[part], axis=0) - numbers.take(own[part], axis=0)
        squares[part] = np.einsum("ij,ij->i", differences, differences)
    return np.sqrt(squares + (space.ones[own] + space.ones[candidates] - 2.0 * _shared(space, own, candidates)))


def _share_places(space: _Space, queries: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of a place that each row of a candidate gets [pairs], and whether it ties for last place [pairs]."""
    is_first = np.diff(queries, prepend=-1) != 0
    block, starts, owners = queries[is_first], np.flatnonzero(is_first), is_first.cumsum() - 1
    distances, copies = _distances(space, block, owners, candidates), space.copies[candidates]
    radius = np.zeros(len(block))
    # Widen each radius to the next distance until it holds five rows: at most four steps, and no sort.
    for _ in range(NEAREST - 1):
        inside = distances <= radius[owners]
        short = np.add.reduceat(copies * inside, starts) < NEAREST
        radius = np.where(short, np.minimum.reduceat(np.where(inside, np.inf, distances), starts), radius)
    tolerance = space.precision * (space.norms[block] + radius)
    nearer = distances < (radius - tolerance)[owners]
    tied = ~nearer & (distances <= (radius + tolerance)[owners])
    # A row that ties with its own duplicates keeps a whole place, and they share the other four.
    own = radius <= tolerance
    places = NEAREST - np.add.reduceat(copies * nearer, starts) - own
    tie_shares = places / (np.add.reduceat(copies * tied, starts) - own)
    return np.where(tied, tie_shares[owners], nearer), tied
