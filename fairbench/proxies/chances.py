"""The chance of each of a column's levels, given a row's group and some of its other columns.

The model is a network with one hidden layer. Boosting would grow a tree a round for each level, and an occupation
code has hundreds. It is written in NumPy so that an audit of a booster never loads torch.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fairbench.data.randomness import stream
from fairbench.proxies.levels import Levels

_UNITS, _BATCH, _RATE = 32, 256, 0.03
_STEPS_A_LOOK, _MOST_LOOKS, _PATIENCE = 80, 30, 2
_LEAST_GAIN = 2e-4  # in held-out loss, for a look to count as progress
_AVERAGING, _DECAY = 0.01, 0.15
_MOST_HELD_OUT = 3_000
ROWS_A_CHUNK = 4_096

# What a model reads of one column: which of its inputs are on [rows, entries], and how strongly.
Entries = tuple[np.ndarray, np.ndarray]
# A fitted model: probabilities [rows, levels], from each row's group and the columns that it reads.
Chances = Callable[[np.ndarray, list[Entries]], np.ndarray]


def entries(levels: Levels, cells: np.ndarray) -> Entries:
    """A column's level; and for a number, its score too, so that neighbouring values share what is learned."""
    found, ones = levels(cells), np.ones(len(cells), dtype=np.float32)
    if not levels.ordered:
        return found[:, None], ones[:, None]
    # Bins of many values say nothing that the score does not, and would only add noise.
    telling = np.append(np.bincount(levels.of_value) == 1, True)[found]
    strengths = np.stack([telling, levels.scores(cells)], axis=1, dtype=np.float32)
    return np.stack([found, np.full_like(found, levels.count)], axis=1), strengths


def fit_chances(
    targets: np.ndarray, levels: int, groups: np.ndarray, columns: list[Entries], widths: tuple[int, ...]
) -> Chances:
    """The model of `targets` [rows], by Adam with averaged weights until held-out rows stop improving.

    The rows must be in a random order. `widths` are the inputs of each of `columns`. The first layer has a row for each
    input, after one for each group; the second is [units, levels], and the biases are [groups, levels].
    """
    count, generator = int(groups.max()) + 1, stream(0, "chances")
    inputs = _inputs(groups, count, columns, widths)
    shapes = [(inputs.shape[1], _UNITS), (_UNITS, levels), (count, levels)]
    flat = np.zeros(sum(rows * width for rows, width in shapes), dtype=np.float32)
    gradient, mean, square = (np.zeros_like(flat) for _ in range(3))
    (first, second, biases), slopes = _views(flat, shapes), _views(gradient, shapes)
    first[:] = generator.normal(0, 0.1, first.shape)
    first[:count] = generator.normal(0.1, 0.3, _UNITS)  # the groups start alike, and serve as the units' biases
    second[:] = generator.normal(0, 0.05, second.shape)
    seen = np.bincount(targets, minlength=levels)
    biases[:] = np.where(seen > 0, np.log(seen.clip(min=1) / seen.max()), -30)

    held = min(len(targets) // 6, _MOST_HELD_OUT)
    parts = np.array_split(np.arange(held, len(targets)), -(-(len(targets) - held) // _BATCH))
    members = np.eye(count, dtype=np.float32)[groups]
    batches = [(part := inputs[rows], part.T, members[rows], targets[rows]) for rows in parts]
    held_inputs = inputs[:held]

    def held_out_loss(weights: np.ndarray) -> float:
        one, two, offsets = _views(weights, shapes)
        chances = _softmax((held_inputs @ one).clip(min=0) @ two + offsets[groups[:held]])
        return float(-np.log(chances[np.arange(held), targets[:held]] + 1e-9).mean())

    look = min(_STEPS_A_LOOK, 4 * len(batches))
    average, best, lowest, waited = flat.copy(), flat.copy(), held_out_loss(flat), 0
    for step in range(1, look * _MOST_LOOKS + 1):
        batch, transposed, member, target = batches[step % len(batches)]
        hidden = (batch @ first).clip(min=0)
        errors = _chances(hidden, member, second, biases)
        errors[np.arange(len(target)), target] -= 1
        slopes[0][:] = transposed @ ((errors @ second.T) * (hidden > 0))
        np.matmul(hidden.T, errors, out=slopes[1])
        np.matmul(member.T, errors, out=slopes[2])
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / step) * (gradient**2 - square)
        # The constant keeps a level that few rows hold from taking steps as long as a common one's.
        flat -= _RATE * mean / (np.sqrt(square) + 0.5)
        for weights in (first[count:], second):
            weights *= 1 - _RATE * _DECAY
        average += max(_AVERAGING, 3 / (step + 2)) * (flat - average)
        if step % look == 0:
            loss = held_out_loss(average)
            waited = 0 if loss < lowest - _LEAST_GAIN else waited + 1
            if loss < lowest:
                best, lowest = average.copy(), loss
            if waited == _PATIENCE:
                break
    first, second, biases = _views(best, shapes)
    _match_groups((inputs @ first).clip(min=0), members, second, biases, targets)

    def predict(groups: np.ndarray, columns: list[Entries]) -> np.ndarray:
        hidden = (_inputs(groups, count, columns, widths) @ first).clip(min=0)
        return _chances(hidden, np.eye(count, dtype=np.float32)[groups], second, biases)

    return predict


def _match_groups(
    hidden: np.ndarray, members: np.ndarray, second: np.ndarray, biases: np.ndarray, targets: np.ndarray
) -> None:
    """Shift each group's biases until it expects as many of each level as it has.

    Stopping early leaves the groups more alike than they are, which would make every model look fairer.
    """
    observed = np.stack([np.bincount(targets, member, second.shape[1]) for member in members.T])
    for _ in range(3):
        expected = np.zeros_like(observed)
        for start in range(0, len(targets), ROWS_A_CHUNK):
            rows = slice(start, start + ROWS_A_CHUNK)
            expected += members[rows].T @ _chances(hidden[rows], members[rows], second, biases)
        biases += np.log((observed + 1) / (expected + 1))


def _inputs(groups: np.ndarray, count: int, columns: list[Entries], widths: tuple[int, ...]) -> sparse.csr_array:
    starts = np.cumsum([count, *widths])
    places = np.hstack([groups[:, None], *(on + start for (on, _), start in zip(columns, starts, strict=False))])
    strengths = np.hstack([np.ones((len(groups), 1), dtype=np.float32), *(strength for _, strength in columns)])
    row_starts = np.arange(len(groups) + 1) * places.shape[1]
    return sparse.csr_array((strengths.ravel(), places.ravel(), row_starts), shape=(len(groups), starts[-1]))


def _views(flat: np.ndarray, shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    ends = np.cumsum([rows * width for rows, width in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]


def _chances(hidden: np.ndarray, members: np.ndarray, second: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """[rows, levels] in one product, since a column of codes makes every pass over them dear."""
    return _softmax(np.hstack([hidden, members]) @ np.vstack([second, biases]))


def _softmax(scores: np.ndarray) -> np.ndarray:
    """In place. Clipping stands in for the usual shift, which is slow along short rows; it also bars denormals."""
    np.exp(scores.clip(-30, 30, out=scores), out=scores)
    scores *= 1 / (scores @ np.ones((scores.shape[1], 1), dtype=scores.dtype))
    return scores
