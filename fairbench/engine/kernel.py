"""The CPU kernel: a dense network over every counterpart of a batch, compiled by Numba and cached on disk.

It computes what `losses.CounterpartLoss` and `Network.sweep` compute in torch, which stay the reference. Activations
are [units, rows], so that each inner loop is a vector operation over rows, however narrow the layers are.
"""

from typing import Any

import numba
import numpy as np

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)
_BLAS_FROM = 96  # weights in a layer; below this a BLAS call costs more than the loops


def _compiled(function: Any) -> Any:
    # Sums may be reordered, but NaN must spread, so that a run that diverges is seen to.
    options: Any = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "nogil": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is no folder to cache in
        return numba.njit(**options)(function)


@_compiled
def _layers(flat: Any, widths: Any, rows: int) -> Any:
    """Each layer's weight [in, out] and bias [out] as views of `flat`, and a scratch array [out, rows]."""
    weights = []
    biases = []
    scratch = []
    start = 0
    for layer in range(len(widths) - 1):
        end = start + widths[layer] * widths[layer + 1]
        weights.append(flat[start:end].reshape(widths[layer], widths[layer + 1]))
        start = end + widths[layer + 1]
        biases.append(flat[end:start])
        scratch.append(np.zeros((widths[layer + 1], rows), np.float32))
    return weights, biases, scratch


@_compiled
def _multiply(matrix: Any, inputs: Any, outputs: Any) -> None:
    """outputs [m, rows] = matrix [m, n] @ inputs [n, rows]"""
    if matrix.size >= _BLAS_FROM:
        np.dot(matrix, inputs, outputs)
        return
    count, rows = inputs.shape
    for unit in range(len(matrix)):
        odd = matrix[unit, count - 1] if count % 2 else ZERO
        for row in range(rows):
            outputs[unit, row] = odd * inputs[count - 1, row]
        for source in range(0, count - 1, 2):
            first, second = matrix[unit, source], matrix[unit, source + 1]
            for row in range(rows):
                outputs[unit, row] += first * inputs[source, row] + second * inputs[source + 1, row]


@_compiled
def _activate(inputs: Any, bias: Any, outputs: Any, hidden: bool) -> None:
    floor = ZERO if hidden else np.float32(-np.inf)
    for unit in range(len(bias)):
        shift = bias[unit]
        for row in range(inputs.shape[1]):
            value = inputs[unit, row] + shift
            outputs[unit, row] = floor if value < floor else value


@_compiled
def _forward(weights: Any, biases: Any, shift: Any, slots: Any, term: Any, linear: Any, active: Any) -> None:
    """One counterpart's activations, from the rows' first-layer term in `linear[0]`."""
    first, bias = weights[0], biases[0]
    for unit in range(len(term)):
        term[unit] = bias[unit]
    for index in range(len(slots)):
        for unit in range(len(term)):
            term[unit] += shift[index] * first[slots[index], unit]
    _activate(linear[0], term, active[0], len(weights) > 1)
    for layer in range(1, len(weights)):
        _multiply(weights[layer].T, active[layer - 1], linear[layer])
        _activate(linear[layer], biases[layer], active[layer], layer < len(weights) - 1)


@_compiled
def _squared_error(
    scores: Any, targets: Any, multipliers: Any, scale: Any, errors: Any, slopes: Any, spare: Any
) -> None:
    """Fill `errors` [rows] with D, and `slopes` [classes, rows] with the gradient of scale * (L + multiplier * D)."""
    classes, rows = scores.shape
    share = ONE / np.float32(classes)
    for row in range(rows):
        spare[0, row], spare[1, row], spare[2, row], errors[row] = scores[0, row], ZERO, ZERO, ZERO
    for label in range(1, classes):
        for row in range(rows):
            spare[0, row] = max(spare[0, row], scores[label, row])
    for label in range(classes):
        for row in range(rows):
            # exp(x) as exp(x / 16) ** 16 by its series, because the library's exp does not vectorise.
            x = scores[label, row] - spare[0, row]
            x = (np.float32(-24) if x < np.float32(-24) else x) * np.float32(1 / 16)
            power = ONE
            for order in range(11, 0, -1):
                power = ONE + power * (x * np.float32(1 / order))
            for _ in range(4):
                power *= power
            scores[label, row] = power
            spare[1, row] += power
    for label in range(classes):
        for row in range(rows):
            scores[label, row] /= spare[1, row]
        for row in range(rows):
            gap = scores[label, row] - targets[label, row]
            errors[row] += abs(gap) * share
            slopes[label, row] = TWO * gap + multipliers[row] * (ONE - TWO * targets[label, row])
        for row in range(rows):
            spare[2, row] += slopes[label, row] * scores[label, row]
    for label in range(classes):
        for row in range(rows):
            slopes[label, row] = scores[label, row] * (slopes[label, row] - spare[2, row]) * scale[row] * share


@_compiled
def _hinge(scores: Any, targets: Any, multipliers: Any, scale: Any, errors: Any, slopes: Any) -> None:
    """As `_squared_error`, for margins against targets of -1 and 1."""
    share = ONE / np.float32(len(scores))
    for row in range(len(errors)):
        errors[row] = ZERO
    for label in range(len(scores)):
        for row in range(len(errors)):
            sign = TWO * targets[label, row] - ONE
            margin = sign * scores[label, row]
            errors[row] += (ONE - min(max(margin, -ONE), ONE)) * share
            pull = (ONE if margin < ONE else ZERO) + (multipliers[row] if abs(margin) < ONE else ZERO)
            slopes[label, row] = -sign * pull * scale[row] * share


@_compiled
def _backward(weights: Any, active: Any, slopes: Any, weight_sums: Any, bias_sums: Any, product: Any) -> None:
    """Carry the last layer's `slopes` back to the first, adding the later layers' gradients to the sums."""
    for layer in range(len(weights) - 1, 0, -1):
        inputs, slope, earlier, total, bias = (
            active[layer - 1],
            slopes[layer],
            slopes[layer - 1],
            weight_sums[layer],
            bias_sums[layer],
        )
        rows = inputs.shape[1]
        if total.size >= _BLAS_FROM:
            part = np.dot(inputs, slope.T, product[layer])
            for source in range(len(inputs)):
                for unit in range(len(slope)):
                    total[source, unit] += part[source, unit]
        else:
            for source in range(len(inputs)):
                for unit in range(len(slope)):
                    inner = ZERO
                    for row in range(rows):
                        inner += inputs[source, row] * slope[unit, row]
                    total[source, unit] += inner
        for unit in range(len(slope)):
            inner = ZERO
            for row in range(rows):
                inner += slope[unit, row]
            bias[unit] += inner
        _multiply(weights[layer], slope, earlier)
        for source in range(len(inputs)):
            for row in range(rows):
                earlier[source, row] = earlier[source, row] if inputs[source, row] > ZERO else ZERO


@_compiled
def add_gradient(
    widths: Any, flat: Any, features: Any, base: Any, shifts: Any, slots: Any, labels: Any, scale: Any,
    multipliers: Any, lipschitz: Any, hinge: bool, gradient: Any, violations: Any,
) -> None:  # fmt: skip
    """Add the gradient of sum(scale * (L + multipliers * D)) to `gradient`, and write D - K d to `violations`.

    `flat` and `gradient` are [runs, size]; `features` and `base` [runs, rows, features]; `shifts` [runs, counterparts,
    slots]; `labels` and `scale` [runs, rows]; `violations` [runs, rows, counterparts], and `multipliers` that or
    [runs, rows, 1]. A loss without multipliers gives both with no counterparts.
    """
    runs, rows, width = base.shape
    term, term_slope = np.zeros(widths[1], np.float32), np.zeros((widths[1], rows), np.float32)
    targets, spare = np.zeros((widths[-1], rows), np.float32), np.zeros((3, rows), np.float32)
    errors, pull = np.zeros(rows, np.float32), np.zeros(rows, np.float32)
    own, apart = np.zeros((len(slots), rows), np.float32), np.zeros(rows, np.float32)
    _, _, active = _layers(flat[0], widths, rows)
    product, _, slopes = _layers(np.zeros_like(flat[0]), widths, rows)
    constrained, reach = violations.shape[2] > 0, np.float32(lipschitz / width)
    outside = np.ones(width, np.float32)
    for slot in slots:
        outside[slot] = ZERO
    for run in range(runs):
        weights, biases, linear = _layers(flat[run], widths, rows)
        weight_sums, bias_sums, _ = _layers(gradient[run], widths, 0)
        np.dot(weights[0].T, base[run].T, linear[0])
        targets[:], term_slope[:] = ZERO, ZERO
        for row in range(rows):
            targets[labels[run, row], row] = ONE
        for row in range(rows if constrained else 0):
            inner = ZERO
            for slot in range(width):
                inner += outside[slot] * abs(features[run, row, slot] - base[run, row, slot])
            apart[row] = inner
            for index in range(len(slots)):
                own[index, row] = features[run, row, slots[index]]
        first_slope, first_sum, first_bias, scores = slopes[0], weight_sums[0], bias_sums[0], active[-1]
        for counterpart in range(shifts.shape[1]):
            shift = shifts[run, counterpart]
            _forward(weights, biases, shift, slots, term, linear, active)
            if constrained:
                column = min(counterpart, multipliers.shape[2] - 1)
                for row in range(rows):
                    pull[row] = multipliers[run, row, column]
            if hinge:
                _hinge(scores, targets, pull, scale[run], errors, slopes[-1])
            else:
                _squared_error(scores, targets, pull, scale[run], errors, slopes[-1], spare)
            _backward(weights, active, slopes, weight_sums, bias_sums, product)
            for unit in range(len(term)):
                inner = ZERO
                for row in range(rows):
                    inner += first_slope[unit, row]
                    term_slope[unit, row] += first_slope[unit, row]
                first_bias[unit] += inner
                for index in range(len(slots)):
                    first_sum[slots[index], unit] += shift[index] * inner
            if constrained:
                for index in range(len(slots)):
                    value = shift[index]
                    for row in range(rows):
                        errors[row] -= reach * abs(own[index, row] - value)
                for row in range(rows):
                    violations[run, row, counterpart] = errors[row] - reach * apart[row]
        part = np.dot(base[run].T, term_slope.T, product[0])
        for slot in range(width):
            for unit in range(len(term)):
                first_sum[slot, unit] += part[slot, unit]


@_compiled
def decide(widths: Any, flat: Any, base: Any, shifts: Any, slots: Any) -> Any:
    """One run's decisions [counterparts, rows], as `Predictor.sweep` defines them."""
    lanes = 256
    decisions = np.zeros((len(shifts), len(base)), np.int8)
    weights, biases, linear = _layers(flat, widths, lanes)
    _, _, active = _layers(flat, widths, lanes)
    block, term = np.zeros((lanes, base.shape[1]), np.float32), np.zeros(widths[1], np.float32)
    scores, best, chosen = active[-1], np.zeros(lanes, np.float32), np.zeros(lanes, np.int32)
    for start in range(0, len(base), lanes):
        rows = min(lanes, len(base) - start)
        for row in range(rows):
            for slot in range(base.shape[1]):
                block[row, slot] = base[start + row, slot]
        np.dot(weights[0].T, block.T, linear[0])
        for counterpart in range(len(shifts)):
            _forward(weights, biases, shifts[counterpart], slots, term, linear, active)
            for row in range(rows):
                best[row], chosen[row] = scores[0, row], 0
            for label in range(1, len(scores)):
                for row in range(rows):
                    chosen[row] = label if scores[label, row] > best[row] else chosen[row]
                    best[row] = max(best[row], scores[label, row])
            written = decisions[counterpart, start : start + rows]
            for row in range(rows):
                written[row] = chosen[row]
    return decisions
