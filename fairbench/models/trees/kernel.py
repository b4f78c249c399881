"""The loops over trees, compiled by Numba.

`nodes`, `codes` and `roots` are as `Ensemble.compiled` gives them. Where the sensitive attributes vary, each is an
*axis* cut into *cells*, as `cells.Grid` describes, and `rule` is that grid's.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from fairbench.compiling import compiler
from fairbench.models.trees.rule import UNSURE, verdict

PROVED, BIASED, UNDECIDED = 0, 1, 2
_NEARLY_ZERO = float(np.float32(1e-35))
_CODES = 64  # the category codes below this are tested fastest
_DEEPEST = 256  # boxes within boxes
_ONE = np.uint64(1)

trailing_zeros: Any = numbers.trailing_zeros  # its stub takes the typing context for an argument
_compiler = partial(compiler, "scoring trees", Path(__file__).parent)
compiled, inlined = _compiler(), _compiler(inline="always")
_verdict = compiled(verdict)


@inlined
def _goes_left(split: Any, codes: Any, cell: float) -> Any:
    if cell != cell or (split.zero_missing and abs(cell) <= _NEARLY_ZERO):
        return split.missing_left
    if split.first < 0:
        return cell <= split.threshold
    members = codes[split.first : split.last]
    place = np.searchsorted(members, np.floor(cell))
    return place < len(members) and members[place] == np.floor(cell)


@inlined
def _left_rows(split: Any, codes: Any, block: Any, holding: Any, word: Any) -> Any:
    """Those of one word's rows that a split sends left.

    `holding` [inputs, words, _CODES + 2] has the rows that hold each small code, then any other number, then NaN. The
    two usual kinds of split are tested without a branch, so that the processor takes several rows at once.
    """
    column, threshold = split.input, split.threshold
    found = holding[column, word, -1] * split.missing_left
    if split.zero_missing or (split.first < split.last and codes[split.last - 1] >= _CODES):
        for bit in range(64):
            found |= np.uint64(_goes_left(split, codes, block[column, word, bit])) << np.uint64(bit)
    elif split.first >= 0:
        for place in range(split.first, split.last):
            found |= holding[column, word, codes[place] % _CODES]
    else:
        for bit in range(64):
            found |= np.uint64(block[column, word, bit] <= threshold) << np.uint64(bit)
    return found


@compiled
def walk(
    nodes: Any, codes: Any, roots: Any, block: Any, varied: Any, starts: Any, places: Any, amounts: Any, sums: Any
) -> None:
    """`Ensemble.sums` for one `block` [inputs, words, 64] of at most 64 words, with its `additions` as three arrays.

    The rows go down a tree together, one bit each, since a branch for each row would be guessed wrong half the time.
    """
    inputs, words, _ = block.shape
    lefts, waiting_rows = np.empty((2, len(nodes), words), dtype=np.uint64)
    holding = np.zeros((inputs, words, _CODES + 2), dtype=np.uint64)
    for (column, word, bit), cell in np.ndenumerate(block):
        holding[column, word, int(cell) if 0 <= cell < _CODES else _CODES + (cell != cell)] |= _ONE << np.uint64(bit)
    # Trees repeat their splits, so each is tested at most once for a word.
    waiting, tested = np.zeros((2, len(nodes)), dtype=np.uint64)
    for root in roots:
        waiting[0], waiting_rows[0], top = root, ~np.uint64(0), 0
        while top >= 0:
            node, occupied = waiting[top], np.uint64(0)
            for word in range(words):
                occupied |= np.uint64(waiting_rows[top, word] != 0) << np.uint64(word)
            split = nodes[node].split_of
            if occupied and split >= 0:
                untested, both = occupied & ~tested[split], np.uint64(0) - np.uint64(varied[node])
                tested[split] |= occupied
                while untested:
                    first = trailing_zeros(untested)
                    lefts[split, first] = _left_rows(nodes[node], codes, block, holding, first)
                    untested &= untested - _ONE
                for word in range(words):
                    waiting_rows[top + 1, word] = waiting_rows[top, word] & (lefts[split, word] | both)
                for word in range(words):
                    waiting_rows[top, word] &= ~lefts[split, word] | both
                waiting[top], waiting[top + 1] = nodes[node].right, nodes[node].left
                top += 1
                continue
            for entry in range(starts[node], starts[node + _ONE]):
                place, amount, pending = np.uint64(places[entry]), amounts[entry], occupied
                while pending:
                    first = trailing_zeros(pending)
                    rows = waiting_rows[top, first]
                    for bit in range(64):
                        sums[place, first, bit] += amount * (rows & _ONE << np.uint64(bit) != 0)
                    pending &= pending - _ONE
            top -= 1


@compiled
def _prune(nodes: Any, codes: Any, roots: Any, row: Any, axis_of: Any, kept: Any, lefts: Any) -> None:
    """What is left of the trees once `row` has settled every ordinary split.

    Entry i stands for node `kept[i]`, and its children are entries `lefts[i]` and the next. The roots come first.
    """
    count, entry = len(roots), 0
    kept[:count] = roots
    while entry < count:
        node = kept[entry]
        split = nodes[node]
        while split.input >= 0 and axis_of[split.input] < 0:
            node = split.left if _goes_left(split, codes, row[split.input]) else split.right
            split = nodes[node]
        kept[entry], lefts[entry] = node, -1
        if split.input >= 0:
            lefts[entry], kept[count], kept[count + 1] = count, split.left, split.right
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
def bound(trees: Any, inputs: Any, axis_of: Any, shape: Any, sides: Any, rule: Any, own: Any, budget: int) -> Any:
    """Branch and bound, for a grid too large to list: does each row keep its `own` output class in every cell?

    In a box of cells, a margin lies between the sums of each tree's lowest and highest reachable leaves. A box that
    this does not decide is cut in two. Returns each row's outcome, a cell [rows, axes] that shows each BIASED one, and
    the (row, *cell) of the near ties, end to end, on which a PROVED row still depends.
    """
    nodes, codes, roots, outputs, values, base = trees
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
        _prune(nodes, codes, roots, inputs[row], axis_of, kept, lefts)
        boxes[0, 0], boxes[0, 1], settled[0] = 0, shape, base
        open_trees[0, 0], open_trees[0, 1] = np.arange(len(roots)), outputs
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
                        index, axis = nodes[kept[entry]].split_of, axis_of[nodes[kept[entry]].input]
                        start, end = toggle_starts[index], toggle_starts[index + 1]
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

            verdict = _verdict(low + settled[top], high + settled[top], rule)
            if verdict != UNSURE and verdict != own[row]:
                outcomes[row], witnesses[row] = BIASED, boxes[top, 0]
                break
            if verdict == UNSURE and count:
                if spent >= budget or top + 1 == _DEEPEST:
                    outcomes[row] = UNDECIDED
                    break
                # Cut where the trees that matter most would, on average.
                axis = int(np.argmax(votes))
                cut = min(max(round(cuts[axis] / votes[axis]), boxes[top, 0, axis] + 1), boxes[top, 1, axis] - 1)
                open_trees[top + 1], boxes[top + 1], settled[top + 1] = open_trees[top], boxes[top], settled[top]
                open_counts[top], open_counts[top + 1] = count, count
                boxes[top, 0, axis], boxes[top + 1, 1, axis] = cut, cut
                top += 1
                continue
            if verdict == UNSURE:
                # Every tree is constant here, so any one cell speaks for the box.
                ties.append(np.int64(row))
                ties.extend(boxes[top, 0])
            top -= 1
    return outcomes, witnesses, ties
