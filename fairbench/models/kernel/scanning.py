"""CON's shortlist of near points. It passes over each *run* of points whose categories alone put it too far away."""

from collections.abc import Iterator

import numpy as np

from fairbench.models.kernel.vectors import WIDE, entry, load, lowest, multiply_add, store, where
from fairbench.models.kernel.workspace import Array, aligned, padded


def shortlists(numbers: Array, inputs: Array, queries: Array, nearest: int, room: int) -> Iterator[Array]:
    """Each query with every point that can be among its `nearest`, or tie with them, as query × points + point.

    `numbers` is [points, columns], and `inputs` [categories, points] numbers the one-hot inputs that are set, from 1.
    """
    points, ones = len(numbers), np.count_nonzero(inputs, axis=0)
    table = aligned(1 + len(inputs) + numbers.shape[1], padded(points, WIDE))
    table[:, :points], table[:, points:] = np.vstack([ones, inputs, numbers.T]), np.nan
    present = np.bitwise_or.reduceat(1 << (inputs.astype(int) & 63), np.arange(0, points, WIDE), axis=1)
    # More than a tie's tolerance and the rounding to float32 together.
    margins = 1e-6 * np.sqrt(np.square(numbers).sum(axis=1) + ones) + 1e-15
    while len(queries):
        pairs, found = np.empty(room + points, int), np.empty(room + points, np.float32)
        scratch = aligned(3, max(WIDE, present.shape[1]))
        pairs = pairs[: _scan(table, present, margins, queries, nearest, scratch, pairs, found)]
        yield pairs
        queries = queries[queries > pairs[-1] // points]


@entry
def _scan(
    table: Array,
    present: Array,
    margins: Array,
    queries: Array,
    nearest: int,
    scratch: Array,
    pairs: Array,
    found: Array,
) -> int:
    """Fill `pairs` until another query might not fit, and return their number. `found` holds their squared distances.

    `present` [categories, runs] has a bit for each input that a run has. Inputs that share one only loosen the bound.
    """
    (categories, runs), points, count = present.shape, len(margins), 0
    squares, least, best = scratch[0], scratch[1], scratch[2][:nearest]
    for query in queries:
        least[:], best[:], limit, first = 0, np.inf, np.inf, count
        for category in range(categories):
            own = int(table[1 + category, query])
            for run in range(runs if own else 0):
                held = present[category, run]
                least[run] += np.float32((~held >> (own & 63) & 1) * (2 - (held & 1)))
        # The query's own run comes first, since it sets a low limit.
        for turn in range(query // WIDE - runs, query // WIDE):
            run = turn + runs * (turn < 0)
            if least[run] > limit:
                continue
            total = load(table, 0, run * WIDE) + table[0, query]
            for row in range(1, 1 + categories):
                if table[row, query]:
                    total = where(abs(load(table, row, run * WIDE) - table[row, query]) < 1, total - 2, total)
            for row in range(1 + categories, len(table)):
                gap = load(table, row, run * WIDE) - table[row, query]
                total = multiply_add(gap, gap, total)
            if lowest(total) > limit:
                continue
            store(scratch, 0, 0, total)
            for place in range(WIDE):
                square = squares[place]
                if square <= limit:
                    pairs[count], found[count] = query * points + run * WIDE + place, square
                    count += 1
                    for rank in range(nearest):
                        kept = best[rank]
                        best[rank], square = min(kept, square), max(kept, square)
                    limit = (np.sqrt(best[-1]) * 1.001 + margins[query]) ** 2
        tried, count = range(first, count), first
        for index in tried:
            pairs[count] = pairs[index]
            count += found[index] <= limit
        if count + points > len(pairs):
            break
    return count
