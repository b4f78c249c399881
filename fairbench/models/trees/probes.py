"""Made-up inputs that hold every leaf of a booster's trees against its library, whatever the table.

A leaf lets in some values of each input, and every combination of those. So does each of the library's own leaves. If
the library takes all of a leaf's *probes* to that leaf, and they hold each category that it lets in and both ends of
each stretch of numbers, then it takes the whole of the leaf there. That tests far more than one counterpart a row does.
"""

import numpy as np

from fairbench.models.trees.boosters import Booster
from fairbench.models.trees.cells import Axis, limits_of
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.ensemble import LEAF, NEARLY_ZERO

_LARGEST = float(np.finfo(np.float32).max)
# The libraries take NaN or zero for missing, and LightGBM rounds whatever is nearly zero.
_SPECIAL = np.array([-_LARGEST, -2 * NEARLY_ZERO, 0, 2 * NEARLY_ZERO, _LARGEST, np.nan])
_SAME = 1e-6  # both add the same leaves in the same order


def is_probed(model: WalkedTrees, booster: Booster) -> bool:
    """Whether `booster` has more rows than its trees have probes, and its library agrees with them on every probe.

    If not, nothing follows: no row may be like the probe on which they differ.
    """
    trees, used, leaves = model.trees, model.ensemble.used, np.flatnonzero(model.trees.input == LEAF)
    choices = {}
    for slot, cells in enumerate(model.inputs(booster.sample).T):
        if slot in trees.categorical:
            listed = range(len((booster.categories or {}).get(used[slot], ())))
            values = special = np.union1d(cells, [*listed, *trees.categories(slot), np.nan])
        else:
            cuts, special = trees.rounded(limits_of(trees, slot).clip(-_LARGEST, _LARGEST)), trees.rounded(_SPECIAL)
            near = np.concatenate([np.nextafter(cuts, -_LARGEST), cuts, np.nextafter(cuts, _LARGEST)])
            values = np.union1d(near[abs(near) > NEARLY_ZERO], special)
        if len(special) * len(leaves) > len(cells):
            return False
        grid = model.grid([Axis([], values, np.array([slot]), values[:, None])])
        regions, region_of = grid.regions()
        let_in = (np.searchsorted(toggles, grid.cell_of[0], "right") % 2 == 1 for (toggles,) in regions)
        is_special = np.isin(values, special)
        tried = [
            values[each & (is_special | np.diff(each, prepend=False) | np.diff(each, append=False))] for each in let_in
        ]
        choices[used[slot]] = tried, region_of[leaves]
    # Each probe of a leaf takes the next value of every input.
    turns = max((len(each) for tried, _ in choices.values() for each in tried), default=1)
    probes = np.zeros((len(leaves) * turns, model.ensemble.inputs), order="F")
    for index, (tried, region_of) in choices.items():
        probes[:, index] = np.array([np.resize(each, turns) for each in tried])[region_of].ravel()
    return np.allclose(booster.margins(probes).ravel(), model.ensemble.margins(probes).ravel(), 0, _SAME)
