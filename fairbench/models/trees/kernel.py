"""The loops over trees, compiled by Numba. They share this file because the cache watches one file at a time.

`trees` are as `Ensemble.compiled` gives them. Where the sensitive attributes vary, each is an *axis* cut into *cells*,
as `cells.Grid` describes, and `rule` is that grid's.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from fairbench.compiling import compiler

UNSURE = -1  # a verdict that rounding, or the rest of a box, could change
PROVED, BIASED, UNDECIDED = 0, 1, 2
BLOCK = 64  # rows that walk together, one bit each
_SOFTMAX, _IDENTITY = 1, 3  # places in ensemble.LINKS
_NEARLY_ZERO = float(np.float32(1e-35))
_DEEPEST = 256  # boxes within boxes
_ONE = np.uint64(1)

trailing_zeros: Any = numbers.trailing_zeros  # its stub takes the typing context for an argument
compiled = compiler("scoring trees")
inlined = compiler("scoring trees", inline="always")


@inlined
def _goes_left(split: Any, codes: Any, cell: float) -> bool:
    if cell != cell or (split.zero_missing and abs(cell) <= _NEARLY_ZERO):
        return split.missing_left
    if split.first < 0:
        return cell <= split.threshold
    code, low, high = np.floor(cell), split.first, split.last
    while low < high:
        middle = (low + high) // 2
        if codes[middle] < code:
            low = middle + 1
        else:
            high = middle
    return low < split.last and codes[low] == code


@inlined
def _block_left(split: Any, codes: Any, block: Any, missing: Any) -> Any:
    """The rows of `block` [inputs, BLOCK] that `split` sends left, as bits. `missing` [inputs] has those that are NaN.

    The two usual kinds of split are tested without a branch, so that the processor takes several rows at once.
    """
    found, column, threshold = np.uint64(0), split.input, split.threshold
    if split.zero_missing or (split.first >= 0 and (split.first == split.last or codes[split.last - 1] >= 63)):
        for row in range(BLOCK):
            found |= np.uint64(_goes_left(split, codes, block[column, row])) << np.uint64(row)
        return found
    if split.first < 0:
        for row in range(BLOCK):
            found |= np.uint64(block[column, row] <= threshold) << np.uint64(row)
    else:
        members = np.uint64(0)
        for place in range(split.first, split.last):
            members |= _ONE << np.uint64(codes[place])
        for row in range(BLOCK):
            cell = block[column, row]
            code = np.int32(cell if (cell >= 0) & (cell < 63) else 63.0)
            found |= (members >> np.uint64(code) & _ONE) << np.uint64(row)
    return found | missing[column] if split.missing_left else found


@compiled
def _reached(trees: Any, inputs: Any, axis_of: Any, scratch: Any) -> Any:
    """Each leaf that some of `inputs` [up to BLOCK, inputs] reach, in order: its node, its output, and those rows.

    The rows go down a tree together as bits, since a branch for each row would be guessed wrong half the time. They
    part at an ordinary split, and take both branches at a sensitive one. The result lies in `scratch` [6, nodes].
    """
    nodes, splits, codes, roots, outputs, _ = trees
    lefts, waiting, waiting_rows, leaves, leaf_outputs, leaf_rows = scratch
    block, missing = np.empty((inputs.shape[1], BLOCK)), np.zeros(inputs.shape[1], dtype=np.uint64)
    for row in range(len(inputs)):
        for column in range(len(block)):
            block[column, row] = inputs[row, column]
            missing[column] |= np.uint64(np.isnan(inputs[row, column])) << np.uint64(row)
    # Trees repeat their splits, so each is tested at most once.
    tested, count = np.zeros(len(splits), dtype=np.bool_), 0
    for tree in range(len(roots)):
        waiting[0], waiting_rows[0], depth = roots[tree], ~np.uint64(0) >> np.uint64(BLOCK - len(inputs)), 1
        while depth:
            depth -= 1
            node, rows = waiting[depth], waiting_rows[depth]
            while nodes[node].split >= 0:
                split = nodes[node].split
                left = right = rows
                if axis_of is None or axis_of[split] < 0:
                    if not tested[split]:
                        lefts[split], tested[split] = _block_left(splits[split], codes, block, missing), True
                    left, right = rows & lefts[split], rows & ~lefts[split]
                waiting[depth], waiting_rows[depth] = nodes[node].right, right
                depth += (left != 0) & (right != 0)
                node = np.uint64(nodes[node].left if left else nodes[node].right)
                rows = left if left else right
            leaves[count], leaf_outputs[count], leaf_rows[count] = node, outputs[tree], rows
            count += 1
    return scratch[3:, :count].T


@compiled
def add_leaves(trees: Any, inputs: Any, single: bool, margins: Any) -> None:
    """Add each row's leaves to `margins` [rows, outputs], tree by tree; in float32 if `single`."""
    values = trees[-1]
    scratch = np.empty((6, len(values)), dtype=np.uint64)
    for start in range(0, len(inputs), BLOCK):
        for node, output, rows in _reached(trees, inputs[start : start + BLOCK], None, scratch):
            while rows:
                row = start + np.int64(trailing_zeros(rows))
                rows &= rows - _ONE
                for part in range(values.shape[1]):
                    total = margins[row, np.int64(output) + part] + values[node, part]
                    margins[row, np.int64(output) + part] = np.float32(total) if single else total


@compiled
def _verdict(low: Any, high: Any, rule: Any) -> int:
    """The output class that all margins from `low` to `high` [outputs] are sure to decide, or UNSURE."""
    if len(low) == 1:
        return 1 if low[0] - rule.slack > rule.above else 0 if high[0] + rule.slack < rule.below else UNSURE
    chosen, slack = rule.chosen, rule.slack
    if chosen >= 0:
        least, most = low[chosen] - slack, high[chosen] + slack
        if rule.link != _IDENTITY:
            # The odds against the chosen class, at their highest and at their lowest.
            worst, best = (0.0, 0.0) if rule.link == _SOFTMAX else (np.exp(-least), np.exp(-most))
            for other in range(len(low) if rule.link == _SOFTMAX else 0):
                if other != chosen:
                    worst, best = worst + np.exp(high[other] + slack - least), best + np.exp(low[other] - slack - most)
            least, most = 1 / (1 + worst), 1 / (1 + best)
        if most >= rule.below:
            return chosen if least > rule.above else UNSURE
    leader = -1
    for other in range(len(low)):
        if other != chosen and (leader < 0 or low[other] > low[leader]):
            leader = other
    for other in range(len(low)):
        if other != chosen and other != leader and high[other] + slack >= low[leader] - slack:
            return UNSURE
    return leader


@compiled
def walk(trees: Any, base: Any, inputs: Any, axis_of: Any, shape: Any, regions: Any, rule: Any) -> Any:
    """The verdict [cells, rows] for each row of `inputs` in every cell of the grid, from one walk of each tree.

    A leaf adds its value at the corners of its region in a difference array, whose running sum along each axis is
    every cell's margin.
    """
    values, cells, width = trees[-1], np.prod(shape), len(base)
    verdicts = np.empty((cells, len(inputs)), dtype=np.int8)
    sums, point = np.empty((cells, width, BLOCK)), np.empty(width)
    scratch = np.empty((6, len(values)), dtype=np.uint64)
    region_of, starts, corners, signs = regions
    for start in range(0, len(inputs), BLOCK):
        count = min(BLOCK, len(inputs) - start)
        sums[:] = 0
        for output in range(width):
            sums[0, output] = base[output]
        for node, first, rows in _reached(trees, inputs[start : start + count], axis_of, scratch):
            for corner in range(starts[region_of[node]], starts[region_of[node] + 1]):
                for part in range(values.shape[1]):
                    cell, place, rest = corners[corner], np.int64(first) + part, rows
                    value = signs[corner] * values[node, part]
                    while rest:
                        sums[cell, place, trailing_zeros(rest)] += value
                        rest &= rest - _ONE

        stride = cells
        for size in shape:
            stride //= size
            for cell in range(cells):
                if cell // stride % size:
                    for output in range(width):
                        for row in range(BLOCK):
                            sums[cell, output, row] += sums[cell - stride, output, row]
        above, below = rule.above + rule.slack, rule.below - rule.slack
        for cell in range(cells):
            if width == 1:
                for row in range(count):
                    margin = sums[cell, 0, row]
                    verdicts[cell, start + row] = 1 if margin > above else 0 if margin < below else UNSURE
                continue
            for row in range(count):
                for output in range(width):
                    point[output] = sums[cell, output, row]
                verdicts[cell, start + row] = _verdict(point, point, rule)
    return verdicts


@compiled
def _prune(nodes: Any, splits: Any, codes: Any, roots: Any, row: Any, axis_of: Any, kept: Any, lefts: Any) -> None:
    """What is left of the trees once `row` has settled every ordinary split.

    Entry i stands for node `kept[i]`, and its children are entries `lefts[i]` and the next. The roots come first.
    """
    count, entry = len(roots), 0
    for tree in range(count):
        kept[tree] = roots[tree]
    while entry < count:
        node = kept[entry]
        while nodes[node].split >= 0 and axis_of[nodes[node].split] < 0:
            split = splits[nodes[node].split]
            node = nodes[node].left if _goes_left(split, codes, row[split.input]) else nodes[node].right
        kept[entry], lefts[entry] = node, -1
        if nodes[node].split >= 0:
            lefts[entry], kept[count], kept[count + 1] = count, nodes[node].left, nodes[node].right
            count += 2
        entry += 1


@inlined
def _crossing(toggles: Any, first: int, last: int, low: int, high: int) -> tuple[bool, int]:
    """Whether a split sends cell `low` left, and the first cell before `high` where that changes; 0 if none does."""
    place = first
    while place < last and toggles[place] <= low:
        place += 1
    return (place - first) % 2 == 1, toggles[place] if place < last and toggles[place] < high else 0


@compiled
def bound(
    trees: Any, base: Any, inputs: Any, axis_of: Any, shape: Any, sides: Any, rule: Any, own: Any, budget: int
) -> Any:
    """Branch and bound, for a grid too large to list: does each row keep its `own` output class in every cell?

    In a box of cells, a margin lies between the sums of each tree's lowest and highest reachable leaves. A box that
    this does not decide is cut in two. Returns each row's outcome, a cell [rows, axes] that shows each BIASED one, and
    the (row, *cell) of the near ties, end to end, on which a PROVED row still depends.
    """
    nodes, splits, codes, roots, outputs, values = trees
    axes, width, parts = len(shape), len(base), values.shape[1]
    toggle_starts, toggles = sides
    outcomes, witnesses = np.full(len(inputs), PROVED), np.zeros((len(inputs), axes), dtype=np.int64)
    ties = [np.int64(0) for _ in range(0)]
    kept, lefts = np.empty(len(nodes), dtype=np.int64), np.empty(len(nodes), dtype=np.int64)
    waiting = np.empty(len(nodes) + 1, dtype=np.int64)
    # A stack of boxes. Each has its cells, the sum of the trees that are constant in it, and the other trees' entries.
    boxes, settled = np.empty((_DEEPEST, 2, axes), dtype=np.int64), np.empty((_DEEPEST, width))
    open_trees, open_counts = np.empty((_DEEPEST, 2, len(roots)), dtype=np.int64), np.empty(_DEEPEST, dtype=np.int64)
    low, high, least, most = np.empty(width), np.empty(width), np.empty(parts), np.empty(parts)
    votes, cuts = np.empty(axes), np.empty(axes)

    for row in range(len(inputs)):
        _prune(nodes, splits, codes, roots, inputs[row], axis_of, kept, lefts)
        for axis in range(axes):
            boxes[0, 0, axis], boxes[0, 1, axis] = 0, shape[axis]
        for output in range(width):
            settled[0, output] = base[output]
        for tree in range(len(roots)):
            open_trees[0, 0, tree], open_trees[0, 1, tree] = tree, outputs[tree]
        open_counts[0], top, spent = len(roots), 0, 0
        while top >= 0:
            spent += 1
            low[:], high[:], votes[:], cuts[:], count = 0, 0, 0, 0, 0
            for place in range(open_counts[top]):
                first, output = open_trees[top, 0, place], open_trees[top, 1, place]
                waiting[0], pending, cut, cut_axis = first, 1, 0, 0
                for part in range(parts):
                    least[part], most[part] = np.inf, -np.inf
                while pending:
                    pending -= 1
                    entry = waiting[pending]
                    while lefts[entry] >= 0:
                        index = nodes[kept[entry]].split
                        axis, start, end = axis_of[index], toggle_starts[index], toggle_starts[index + 1]
                        left, change = _crossing(toggles, start, end, boxes[top, 0, axis], boxes[top, 1, axis])
                        if change and not cut:
                            first, cut, cut_axis = entry, change, axis
                        if change:
                            waiting[pending] = lefts[entry] + 1
                            pending += 1
                        entry = lefts[entry] + (0 if left or change else 1)
                    for part in range(parts):
                        value = values[kept[entry], part]
                        least[part], most[part] = min(least[part], value), max(most[part], value)
                spread = 0.0
                for part in range(parts):
                    spread += most[part] - least[part]
                for part in range(parts):
                    if spread:
                        low[output + part] += least[part]
                        high[output + part] += most[part]
                    else:
                        settled[top, output + part] += least[part]
                if spread:
                    open_trees[top, 0, count], open_trees[top, 1, count] = first, output
                    votes[cut_axis] += spread
                    cuts[cut_axis] += spread * cut
                    count += 1
            for output in range(width):
                low[output] += settled[top, output]
                high[output] += settled[top, output]

            verdict = _verdict(low, high, rule)
            if verdict != UNSURE and verdict != own[row]:
                outcomes[row] = BIASED
                for axis in range(axes):
                    witnesses[row, axis] = boxes[top, 0, axis]
                break
            if verdict == UNSURE and count:
                if spent >= budget or top + 1 == _DEEPEST:
                    outcomes[row] = UNDECIDED
                    break
                # Cut where the trees that matter most would, on average.
                axis = int(np.argmax(votes))
                cut = min(max(round(cuts[axis] / votes[axis]), boxes[top, 0, axis] + 1), boxes[top, 1, axis] - 1)
                for side in range(2):
                    for place in range(count):
                        open_trees[top + 1, side, place] = open_trees[top, side, place]
                    for other in range(axes):
                        boxes[top + 1, side, other] = boxes[top, side, other]
                for output in range(width):
                    settled[top + 1, output] = settled[top, output]
                open_counts[top], open_counts[top + 1] = count, count
                boxes[top, 0, axis], boxes[top + 1, 1, axis] = cut, cut
                top += 1
                continue
            if verdict == UNSURE:
                # Every tree is constant here, so any one cell speaks for the box.
                ties.append(np.int64(row))
                for axis in range(axes):
                    ties.append(boxes[top, 0, axis])
            top -= 1
    return outcomes, witnesses, ties
