"""Made-up inputs that hold every leaf of a booster's trees against its library, whatever the table.

A leaf lets in some values of each input, and every combination of those. So does each of the library's own leaves. If
the library takes all of a leaf's *probes* to that leaf, and they hold each category that it lets in and both ends of
each stretch of numbers, then it takes the whole of the leaf there. That tests far more than one counterpart a row does.
"""

import numpy as np
from scipy.sparse import csr_array

from fairbench.models.interface import Classifier
from fairbench.models.outside.model import Outside
from fairbench.models.trees.boosters import Booster
from fairbench.models.trees.cells import Axis, limits_of
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.ensemble import LEAF, NEARLY_ZERO

_ROWS_A_NODE = 5  # with fewer, the rows' own counterparts cost less than probes
_MOST_CODES = 1_000
_LARGEST = float(np.finfo(np.float32).max)
# The libraries take NaN or zero for missing, and LightGBM rounds whatever is nearly zero.
_SPECIAL = np.array([-_LARGEST, -2 * NEARLY_ZERO, 0, 2 * NEARLY_ZERO, _LARGEST, np.nan])
_SAME = 1e-6  # both add the same leaves in the same order


def is_probed(model: Classifier, outside: Outside) -> bool:
    """Whether `model` is the trees of a booster with a long table, and its library agrees on every probe.

    If not, nothing follows: no row may be like the probe on which they differ.
    """
    if not (isinstance(model, WalkedTrees) and isinstance(outside, Booster)):
        return False
    rows, used = outside.sample, model.ensemble.used
    if not len(used) or len(rows) < _ROWS_A_NODE * len(model.trees.input):
        return False
    choices = []
    for slot, (index, cells) in enumerate(zip(used, model.inputs(rows).T, strict=True)):
        codes = 0
        if slot in model.trees.categorical:
            listed = len((outside.categories or {}).get(index, ()))
            codes = 2 + np.nanmax(np.append(cells, [listed, *model.trees.categories(slot)]))
        if codes > _MOST_CODES:
            return False
        choices.append(_choices(model, slot, int(codes)))
    # Each probe of a leaf takes the next value of every input, until those that lead to the leaf have shown them all.
    counts = np.array([np.diff(wanted.indptr) for _, wanted, _ in choices])
    turns = np.where([leads for *_, leads in choices], counts, 1).max(axis=0) * counts.all(axis=0)
    if turns.sum() > len(rows):
        return False
    leaves = np.arange(len(turns)).repeat(turns)
    probes = np.zeros((len(leaves), model.ensemble.inputs), order="F")
    for index, count, (values, wanted, _) in zip(used, counts, choices, strict=True):
        probes[:, index] = values[wanted.indices[wanted.indptr[leaves] + np.arange(len(leaves)) % count[leaves]]]
    return np.allclose(outside.margins(probes).ravel(), model.ensemble.margins(probes).ravel(), 0, _SAME)


def _choices(model: WalkedTrees, slot: int, codes: int) -> tuple[np.ndarray, csr_array, np.ndarray]:
    """Values of an input, which of them each leaf must be tried with [leaves, values], and whether any is kept from it.

    The input is a number, unless it has that many category `codes`.
    """
    trees = model.trees
    if codes:
        values = special = np.append(np.arange(codes), np.nan)
    else:
        cuts, special = trees.rounded(limits_of(trees, slot).clip(-_LARGEST, _LARGEST)), trees.rounded(_SPECIAL)
        near = np.concatenate([np.nextafter(cuts, -_LARGEST), cuts, np.nextafter(cuts, _LARGEST)])
        values = np.union1d(near[abs(near) > NEARLY_ZERO], special)
    grid = model.grid([Axis([], values, np.array([slot]), values[:, None])])
    regions, region_of = grid.regions()
    inside = np.array([np.searchsorted(toggles, grid.cell_of[0], "right") % 2 == 1 for (toggles,) in regions])
    around = np.pad(inside, [(0, 0), (1, 1)])
    wanted = inside & (np.isin(values, special) | ~around[:, :-2] | ~around[:, 2:])
    own = region_of[trees.input == LEAF]
    return values, csr_array(wanted)[own], own > 0
