"""CON: how far each row's decision agrees with those of its five nearest rows.

A row is always one of its own five. Rows that tie for the last places share them equally, so order never matters.
The search runs over distinct rows, with categories as codes: a float32 product shortlists candidates, and float64
settles them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairbench.data.encoding import Packed

NEAREST = 5
SAMPLE_ABOVE = 10_000
SAMPLE_ROWS = 5_000
_BLOCK = 1 << 21  # numbers in one working array
_PAIR = np.dtype([("query", np.int32), ("point", np.int32), ("share", np.float64)])
_BUNDLE = 32  # distances summarised by one minimum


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


@dataclass(frozen=True)
class _Space:
    """The distinct rows. A category is a code from 1 that stands for its one-hot inputs, which are all zero at 0."""

    numbers: np.ndarray  # [points, columns] in float64
    codes: np.ndarray  # [categories, points]
    widths: np.ndarray  # [categories] how many inputs each stands for

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def squares(self) -> np.ndarray:
        """The squared length [points] of the numbers alone."""
        return np.einsum("ij,ij->i", self.numbers, self.numbers)

    @cached_property
    def ones(self) -> np.ndarray:
        """How many one-hot inputs [points] are set."""
        return (self.codes > 0).sum(axis=0)

    @cached_property
    def norms(self) -> np.ndarray:
        return np.sqrt(self.squares + self.ones)


def find_neighbours(features: Packed) -> Neighbours | None:
    """The neighbours of `features`, which are finite and already scaled; None below five rows."""
    cells, widths = features.cells, np.diff(features.edges)
    if len(cells) < NEAREST:
        return None
    space, points, copies = _distinct(cells, widths)
    sampled = len(cells) > SAMPLE_ABOVE
    scored = _sample(space, copies) if sampled else copies
    # In this order a block of queries holds few of each column's categories. The widest column counts most.
    queries = np.flatnonzero(scored)
    queries = queries[np.lexsort([queries, *space.codes[np.argsort(space.widths)][:, queries]])]
    # Distances tie when they differ by no more than rounding in the features could explain.
    with np.errstate(over="ignore"):
        single = cells.dtype == np.float32 or np.array_equal(space.numbers, space.numbers.astype(np.float32))
    precision, norms = 5e-7 if single else 1e-10, space.norms

    pairs, crowds = [], []
    for start, size, owners, candidates in _shortlists(space, queries, precision):
        block = queries[start : start + size]
        distances = _distances(space, block, owners, candidates)
        weights, tied, tie_weights = _share_places(owners, distances, copies[candidates], norms[block], precision)
        crowded = np.bincount(owners[tied], minlength=size) > max(32, len(space) // 128)
        packed = tied & crowded[owners]
        bits = np.zeros((crowded.sum(), len(space)), dtype=bool)
        bits[(np.cumsum(crowded) - 1)[owners[packed]], candidates[packed]] = True
        if crowded.any():
            crowds.append((start + np.flatnonzero(crowded), np.packbits(bits, axis=1), tie_weights[crowded]))
        kept = (weights > 0) & ~packed
        pairs.append(np.rec.fromarrays([start + owners[kept], candidates[kept], weights[kept]], _PAIR))
    return Neighbours(points, queries, scored[queries], np.hstack(pairs), crowds, SAMPLE_ROWS if sampled else None)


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


def _distinct(cells: np.ndarray, widths: np.ndarray) -> tuple[_Space, np.ndarray, np.ndarray]:
    """The distinct rows in a fixed order, each row's point [rows], and the copies [points]."""
    # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
    rows = np.add(cells, 0.0, order="C") if len(widths) else np.zeros((len(cells), 1))
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    _, first, points, copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    distinct, wide = rows[first], np.flatnonzero(widths > 1)
    numbers = np.ascontiguousarray(np.delete(distinct, wide, axis=1), np.float64)
    return _Space(numbers, np.ascontiguousarray(distinct[:, wide].T, np.int32), widths[wide]), points, copies


def _sample(space: _Space, copies: np.ndarray) -> np.ndarray:
    """How many rows of each point [points] are in the sample.

    The points stand in an order that survives rounding, reordered columns and recoded categories: by a mixture of
    their distances from each input's mean. Points that it cannot tell apart share their draws.
    """
    keys = np.zeros(len(space))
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
    return shared if np.count_nonzero(shared) <= 4 * SAMPLE_ROWS else np.bincount(chosen, minlength=len(space))


def _shortlists(
    space: _Space, queries: np.ndarray, precision: float
) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Blocks of queries as (start, size, owners [pairs], candidates [pairs]), where owners count from the start.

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
        reach += precision * (space.norms[block] / scale + reach)
        limits = reach**2 - (1 - error) * squares[block]
        owners, near = np.nonzero(minima <= limits[:, None])
        pairs, places = np.nonzero(limits[owners, None] >= scores[:, near, owners].T)
        candidates = places * bundles + near[pairs]
        real = candidates < count
        yield start, len(block), owners[pairs[real]], candidates[real]


def _distances(space: _Space, block: np.ndarray, owners: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Float64 distances [pairs] from the points `block[owners]` to `candidates`."""
    numbers, own = space.numbers, block[owners]
    squares = np.empty(len(owners))
    pending = np.arange(len(owners))
    if len(owners) * 64 > len(block) * len(space):
        # With this many pairs one product is faster. It cancels badly only for close pairs, which are redone.
        sizes = space.squares[own] + space.squares[candidates]
        squares = sizes - 2 * (numbers[block] @ numbers.T)[owners, candidates]
        pending = np.flatnonzero(squares <= 1e-6 * sizes)
    step = max(1, _BLOCK // 32 // max(1, numbers.shape[1]))
    for start in range(0, len(pending), step):
        part = pending[start : start + step]
        differences = numbers[candidates[part]] - numbers[own[part]]
        squares[part] = np.einsum("ij,ij->i", differences, differences)
    unshared = space.ones[own] + space.ones[candidates]
    for codes in space.codes:
        unshared -= 2 * ((codes[own] == codes[candidates]) & (codes[own] > 0))
    return np.sqrt(squares + unshared)


def _share_places(
    owners: np.ndarray, distances: np.ndarray, copies: np.ndarray, norms: np.ndarray, precision: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's weight a row [pairs], whether it ties for last place [pairs], and that place's weight [queries].

    `owners` [pairs] is sorted and names every query; `copies` [pairs] counts the candidate's rows.
    """
    starts = np.searchsorted(owners, np.arange(len(norms)))
    radius = np.zeros(len(norms))
    # Widen each radius to the next distance until it holds five rows: at most four steps, and no sort.
    for _ in range(NEAREST - 1):
        inside = distances <= radius[owners]
        short = np.add.reduceat(copies * inside, starts) < NEAREST
        radius = np.where(short, np.minimum.reduceat(np.where(inside, np.inf, distances), starts), radius)
    tolerance = precision * (norms + radius)
    nearer = distances < (radius - tolerance)[owners]
    tied = ~nearer & (distances <= (radius + tolerance)[owners])
    # A row that ties with its own duplicates keeps a whole place, and they share the other four.
    own = radius <= tolerance
    places = NEAREST - np.add.reduceat(copies * nearer, starts) - own
    tie_weights = places / (np.add.reduceat(copies * tied, starts) - own)
    return np.where(tied, tie_weights[owners], nearer), tied, tie_weights
