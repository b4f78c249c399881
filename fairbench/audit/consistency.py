"""CON: how far each row's decision agrees with those of its five nearest rows.

A row is always one of its own five. Rows that tie for the last places share them equally, so order never matters.
The search runs over distinct rows, with categories as codes: a float32 product shortlists candidates, and float64
settles them.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairbench.data.encoding import Packed
from fairbench.models.interface import blocks

NEAREST = 5
SAMPLE_ABOVE = 10_000
SAMPLE_ROWS = 5_000
_BLOCK = 1 << 21  # numbers in one working array
_PAIR = np.dtype([("query", np.int32), ("point", np.int32), ("share", np.float64)])
_BUNDLE = 32  # distances summarised by one minimum
_MOST_REMEMBERED = 128


@dataclass(frozen=True)
class Neighbours:
    """Who is near whom. A *point* is a distinct row of features, and a *query* is a point that is scored."""

    points: np.ndarray  # [rows] each row's point
    queries: np.ndarray  # [queries] each query's point
    query_rows: np.ndarray  # [queries] how many scored rows each stands for
    # A record for each near point of a query: the `query`, the `point`, and the `share` of a place that each row at
    # that point gets.
    pairs: np.ndarray
    # A query with very many ties keeps them as one bit a point, which bounds the memory. For each block of queries:
    # those queries [crowds], their bits [crowds, points / 8], and the share [crowds] of each tied row.
    crowds: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
    sampled_rows: int | None  # None when every row was scored


_neighbours: dict[bytes, Neighbours | None] = {}


class _Space:
    """The distinct rows of some features, in a fixed order.

    A category is a code from 1 that stands for its one-hot inputs, which are all zero at 0.
    """

    def __init__(self, features: Packed) -> None:
        widths = np.diff(features.edges)
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        rows = np.add(features.cells, 0.0, order="C") if len(widths) else np.zeros((len(features.cells), 1))
        keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
        # Each row's point [rows], and each point's copies [points].
        _, first, self.points, self.copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        distinct, wide = rows[first], np.flatnonzero(widths > 1)
        numbers = np.ascontiguousarray(np.delete(distinct, wide, axis=1), np.float64)
        self.numbers = numbers  # [points, columns]
        self.codes = np.ascontiguousarray(distinct[:, wide].T, np.int32)  # [categories, points]
        self.widths = widths[wide]  # [categories] how many inputs each stands for
        self.squares = np.einsum("ij,ij->i", numbers, numbers)  # [points] the squared length of the numbers alone
        self.ones = (self.codes > 0).sum(axis=0)  # [points] how many one-hot inputs are set
        self.norms = np.sqrt(self.squares + self.ones)
        # Distances tie when they differ by no more than rounding in the features could explain.
        with np.errstate(over="ignore"):
            single = rows.dtype == np.float32 or np.array_equal(numbers, numbers.astype(np.float32))
        self.precision = 5e-7 if single else 1e-10


def neighbours_of(features: Packed | None) -> Neighbours | None:
    """CON's neighbours, remembered, since every method of a seed is scored on the same rows."""
    if features is None or not features.cells.shape[1]:
        return None
    key = hashlib.sha256(np.ascontiguousarray(features.cells).data).digest() + features.edges.tobytes()
    if key not in _neighbours:
        if len(_neighbours) >= _MOST_REMEMBERED:
            _neighbours.clear()
        _neighbours[key] = find_neighbours(features)
    return _neighbours[key]


def find_neighbours(features: Packed) -> Neighbours | None:
    """The neighbours of `features`, which are finite and already scaled; None below five rows."""
    if len(features.cells) < NEAREST:
        return None
    space = _Space(features)
    count, sampled_rows = len(space.copies), SAMPLE_ROWS if len(space.points) > SAMPLE_ABOVE else None
    scored = _sample(space) if sampled_rows else space.copies
    # In this order a block of queries holds few of each column's categories. The widest column counts most.
    queries = np.flatnonzero(scored)
    queries = queries[np.lexsort([queries, *space.codes[np.argsort(space.widths)][:, queries]])]

    pairs, crowds = [], []
    for start, block, owners, candidates in _shortlists(space, queries):
        weights, tied, tie_weights = _share_places(space, block, owners, candidates)
        crowded = np.bincount(owners[tied], minlength=len(block)) > max(32, count // 128)
        packed = tied & crowded[owners]
        bits = np.zeros((crowded.sum(), count), dtype=bool)
        bits[(np.cumsum(crowded) - 1)[owners[packed]], candidates[packed]] = True
        if crowded.any():
            crowds.append((start + np.flatnonzero(crowded), np.packbits(bits, axis=1), tie_weights[crowded]))
        kept = (weights > 0) & ~packed
        pairs.append(np.rec.fromarrays([start + owners[kept], candidates[kept], weights[kept]], _PAIR))
    return Neighbours(space.points, queries, scored[queries], np.hstack(pairs), crowds, sampled_rows)


def consistency(neighbours: Neighbours, decisions: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """The mean share of a row's five nearest that have its class in `decisions` [rows].

    `weights` [rows] weigh that mean. As a neighbour, each row counts once.
    """
    queries, points, pairs = neighbours.queries, neighbours.points, neighbours.pairs
    copies, members = np.bincount(points), decisions == np.unique(decisions)[:, None]
    others = np.array([np.bincount(points, ~member) for member in members])  # [classes, points] rows of other classes
    disagreeing = np.array(
        [np.bincount(pairs["query"], pairs["share"] * row[pairs["point"]], len(queries)) for row in others], float
    )
    for crowd, bits, shares in neighbours.crowds:
        disagreeing[:, crowd] += others @ np.unpackbits(bits, axis=1, count=len(copies)).T * shares
    # Averaging over all of a point's rows keeps a sample from depending on which duplicate came first.
    weighted = members if weights is None else members * weights
    held = np.array([np.bincount(points, member)[queries] for member in weighted])
    held *= neighbours.query_rows / copies[queries]
    return 1.0 - float((held * disagreeing).sum() / held.sum()) / NEAREST if held.any() else None


def _sample(space: _Space) -> np.ndarray:
    """How many rows of each point [points] are in the sample.

    The points stand in an order that survives rounding, reordered columns and recoded categories: by a mixture of
    their distances from each input's mean. Points that it cannot tell apart share their draws.
    """
    copies = space.copies
    keys = np.zeros(len(copies))
    for column in space.numbers.T:
        keys += np.sqrt(1 + np.abs(column - np.average(column, weights=copies)))
    for codes, width in zip(space.codes, space.widths, strict=True):
        means = np.bincount(codes, copies, width + 1)[1:] / copies.sum()
        at_zero, at_one = np.sqrt(1 + means), np.sqrt(2 - means)
        keys += at_zero.sum() + np.append(0, at_one - at_zero)[codes]
    order = np.argsort(keys, kind="stable")
    chosen = np.random.default_rng(0).choice(np.repeat(order, copies[order]), SAMPLE_ROWS, replace=False)
    alike = np.empty(len(order), dtype=np.intp)
    alike[order] = np.cumsum(np.diff(keys[order], prepend=-1) > 1e-12 * keys[order]) - 1
    shared = copies * (np.bincount(alike[chosen], minlength=alike.max() + 1) / np.bincount(alike, copies))[alike]
    # In a table of every combination most points are alike, and scoring them all would be no sample.
    return shared if np.count_nonzero(shared) <= 4 * SAMPLE_ROWS else np.bincount(chosen, minlength=len(copies))


def _shortlists(space: _Space, queries: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of queries as (start, points [block], owners [pairs], candidates [pairs]). Owners index the block.

    A query's candidates include every point that can be among its nearest or tie with them.
    """
    count, width = space.numbers.shape
    # Centring on the bulk of the data keeps float32's error small there, whatever the outliers.
    centred = space.numbers - np.median(space.numbers[:: max(1, count // 255)], axis=0)
    scale = np.abs(centred).max(initial=1.0 if len(space.codes) else 0.0) or 1.0
    centred /= scale
    squares = np.einsum("ij,ij->i", centred, centred) + space.ones / scale**2
    error = (width + len(space.codes) + 8) * 2.0**-24  # bounds the relative error of a float32 dot product

    # [1, −2x] @ table + (1 − error) |x|² is a lower bound on the squared distance from x to each point.
    bundles = max(NEAREST, -(-count // _BUNDLE))
    step = int(np.clip(_BLOCK // count, 32, 256))
    table = np.zeros((1 + width + np.minimum(space.widths, step).sum(), _BUNDLE * bundles), dtype=np.float32)
    table[0, :count], table[0, count:] = (1 - 2 * error) * squares, 1e30
    table[1 : 1 + width, :count] = centred.T
    del centred

    buffer = np.empty(table.shape[1] * step, dtype=np.float32)
    for start in range(0, len(queries), step):
        block, used = queries[start : start + step], 1 + width
        # A one-hot input that is zero throughout the block adds nothing to a product, so only the others are built.
        for codes in space.codes:
            held = (1 + np.flatnonzero(np.bincount(codes[block])[1:])).astype(codes.dtype)
            np.multiply(codes == held[:, None], np.float32(1 / scale), out=table[used : used + len(held), :count])
            used += len(held)
        probes = -2 * table[:used, block]
        probes[0] = 1
        flat = buffer[: table.shape[1] * len(block)].reshape(table.shape[1], -1)
        scores = np.matmul(table[:used].T, probes, out=flat).reshape(_BUNDLE, bundles, len(block))
        minima = np.ascontiguousarray(scores.min(axis=0).T)
        # Five bundles hold five different points, so the fifth minimum limits the fifth distance.
        fifth = np.partition(minima, NEAREST - 1, axis=1)[:, NEAREST - 1].astype(np.float64)
        reach = np.sqrt(np.maximum(fifth + (1 + 10 * error) * squares[block], 0) / (1 - 8 * error) + 1e-30)
        reach += space.precision * (space.norms[block] / scale + reach)
        limits = reach**2 - (1 - error) * squares[block]
        owners, near = np.nonzero(minima <= limits[:, None])
        pairs, places = np.nonzero(limits[owners, None] >= scores[:, near, owners].T)
        candidates = places * bundles + near[pairs]
        real = candidates < count
        yield start, block, owners[pairs[real]], candidates[real]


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
    for batch in blocks(len(pending), _BLOCK // 32 // max(1, numbers.shape[1])):
        part = pending[batch]
        differences = numbers[candidates[part]] - numbers[own[part]]
        squares[part] = np.einsum("ij,ij->i", differences, differences)
    unshared = space.ones[own] + space.ones[candidates]
    for codes in space.codes:
        unshared -= 2 * ((codes[own] == codes[candidates]) & (codes[own] > 0))
    return np.sqrt(squares + unshared)


def _share_places(
    space: _Space, block: np.ndarray, owners: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's weight a row [pairs], whether it ties for last place [pairs], and that place's weight [queries].

    `owners` [pairs] is sorted and names every query of the `block`.
    """
    distances, copies = _distances(space, block, owners, candidates), space.copies[candidates]
    starts = np.searchsorted(owners, np.arange(len(block)))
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
    tie_weights = places / (np.add.reduceat(copies * tied, starts) - own)
    return np.where(tied, tie_weights[owners], nearer), tied, tie_weights
