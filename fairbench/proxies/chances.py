"""The chance of each of a column's levels, given a row's group and some of its other columns.

The model is a network with one hidden layer. Boosting would grow a tree a round for each level, and an occupation
code has hundreds. It is written in NumPy so that an audit of a booster never loads torch. scikit-learn's
network can neither average its weights nor give each group its own biases.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from fairbench.data.randomness import stream
from fairbench.proxies.levels import Levels
from fairbench.proxies.telling import losses

_UNITS, _BATCH, _RATE = 32, 256, 0.03
_STEPS_A_LOOK, _MOST_LOOKS, _PATIENCE = 80, 30, 2
_LEAST_GAIN = 2e-4  # in held-out loss, for a look to count as progress
_AVERAGING, _DECAY = 0.01, 0.15
_MOST_HELD_OUT = 3_000
_ROWS_A_CHUNK = 4_096

# What a model reads of some columns: each one's `inputs`.
Inputs = dict[Levels, sparse.csr_array]
# A fitted model: probabilities [rows, levels], from each row's group and its columns.
Chances = Callable[[np.ndarray, Inputs], np.ndarray]


def inputs(levels: Levels, cells: np.ndarray) -> sparse.csr_array:
    """A column as [rows, levels + 1]: its level, and a number's score, so that near values share what is learned."""
    found = levels(cells)
    # Bins of many values say nothing that the score does not, and would only add noise.
    telling = np.append(np.bincount(levels.of_value) == 1, True)[found]
    strengths = np.stack([telling, levels.scores(cells)], axis=1, dtype=np.float32).ravel()
    places = np.stack([found, np.full_like(found, levels.count)], axis=1).ravel()
    matrix = sparse.csr_array((strengths, places, 2 * np.arange(len(cells) + 1)), (len(cells), levels.count + 1))
    matrix.eliminate_zeros()
    return matrix


def fit_chances(targets: np.ndarray, levels: int, groups: np.ndarray, columns: Inputs) -> Chances:
    """The model of `targets` [rows], by Adam with averaged weights until held-out rows stop improving.

    The rows must be in a random order. All the weights are one array [inputs + levels, groups + units], of the first
    layer and then the second. The first inputs say which group a row is in, and the first units only pass that on. So
    those units' weights in the second layer are each group's biases.
    """
    count, reads, generator = int(groups.max()) + 1, list(columns), stream(0, "chances")
    members = np.eye(count, dtype=np.float32)

    def encoded(groups: np.ndarray, columns: Inputs) -> sparse.csr_array:
        return sparse.hstack([sparse.csr_array(members[groups]), *map(columns.get, reads)])

    features, observed = encoded(groups, columns), np.zeros((levels, count))
    np.add.at(observed, (targets, groups), 1)
    width, seen = features.shape[1], observed.sum(axis=1, keepdims=True)
    weights, mean, square = np.zeros((3, width + levels, count + _UNITS), dtype=np.float32)
    passing, learning = np.hsplit(weights, [count])
    passing[:count] = members
    passing[width:] = np.where(seen > 0, np.log(seen.clip(min=1) / seen.max()), -30)
    learning[:width] = generator.normal(0, 0.1, (width, _UNITS))
    learning[:count] = generator.normal(0.1, 0.3, _UNITS)  # the groups start alike, and serve as the units' biases
    learning[width:] = generator.normal(0, 0.05, (_UNITS, levels)).T

    held = min(len(targets) // 6, _MOST_HELD_OUT)
    batches = [
        (part := features[rows], part.T, targets[rows]) for rows in chunks(np.arange(held, len(targets)), _BATCH)
    ]

    def held_out_loss(weights: np.ndarray) -> float:
        return losses(_forward(features[:held], weights)[1] + 1e-9, targets[:held]).mean()

    look = min(_STEPS_A_LOOK, 4 * len(batches))
    average, best, lowest, waited = weights.copy(), weights.copy(), held_out_loss(weights), 0
    for step in range(1, look * _MOST_LOOKS + 1):
        batch, transposed, target = batches[step % len(batches)]
        hidden, errors = _forward(batch, weights)
        errors[np.arange(len(target)), target] -= 1
        gradient = np.vstack([transposed @ ((errors @ weights[width:]) * (hidden > 0)), errors.T @ hidden])
        gradient[:width, :count] = 0
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / step) * (gradient**2 - square)
        # The constant keeps a level that few rows hold from taking steps as long as a common one's.
        weights -= _RATE * mean / (np.sqrt(square) + 0.5)
        learning[count:] *= 1 - _RATE * _DECAY
        average += max(_AVERAGING, 3 / (step + 2)) * (weights - average)
        if step % look == 0:
            loss = held_out_loss(average)
            waited = 0 if loss < lowest - _LEAST_GAIN else waited + 1
            if loss < lowest:
                best, lowest = average.copy(), loss
            if waited == _PATIENCE:
                break
    # Stopping early leaves the groups more alike than they are, which would make every model look fairer. So each
    # group's biases are shifted until it expects as many of each level as it has.
    for _ in range(3):
        parts = chunks(np.arange(len(targets)))
        expected = sum(_forward(features[rows], best)[1].T @ members[groups[rows]] for rows in parts)
        best[width:, :count] += np.log((observed + 1) / (expected + 1))
    return lambda groups, columns: _forward(encoded(groups, columns), best)[1]


def chunks(rows: np.ndarray, most: int = _ROWS_A_CHUNK) -> list[np.ndarray]:
    """`rows` in even parts, of which there is one at least."""
    return np.array_split(rows, math.ceil(len(rows) / most) or 1)


def _forward(features: sparse.csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden units [rows, groups + units], and the chances [rows, levels].

    A column of codes makes every pass over the levels dear. So the scores are one product, and the softmax works in
    place. Clipping stands in for its usual shift, which is slow along short rows; it also bars denormals.
    """
    width = features.shape[1]
    hidden = (features @ weights[:width]).clip(min=0)
    scores = hidden @ weights[width:].T
    np.exp(scores.clip(-30, 30, out=scores), out=scores)
    scores *= 1 / (scores @ np.ones((scores.shape[1], 1), dtype=scores.dtype))
    return hidden, scores
