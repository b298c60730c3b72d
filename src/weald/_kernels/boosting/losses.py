"""Each loss's gradient and Hessian, for sixteen rows at once. `raw` is the score before the link.

The kind of loss is a number and not a type, so that one compiled booster serves them all.
"""

import math
from typing import NamedTuple

from weald._kernels.exponential import LARGEST_EXPONENT, exponential
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import LANES, Lanes, load, repeated, store, where, zeros
from weald._kernels.toolkit.scalars import greater, lesser
from weald._kernels.toolkit.spans import Span

SQUARED, HUBER, QUANTILE, TWEEDIE, LOGISTIC, SOFTMAX = range(6)


class LossState(NamedTuple):
    kind: int
    parameter: float  # Huber's threshold, the quantile, or Tweedie's power
    largest_step: float  # of a leaf, before the learning rate
    targets: Span  # outputs x rows; or each row's class number
    normalisers: Span  # by row, for the softmax


@part
def start_round(loss: LossState, raw: Span, first: int, last: int) -> None:
    """Compute what the outputs' gradients have in common, for these rows."""
    if loss.kind == SOFTMAX:
        for row in range(first, last, LANES):
            total = zeros()
            for at in range(row, len(raw), len(loss.normalisers)):
                total += exponential(load(raw, at))
            store(loss.normalisers, row, 1 / total)


@part
def gradient_and_hessian(loss: LossState, raw: Span, output: int, row: int, at: int) -> tuple[Lanes, Lanes]:
    """`at` is the row's place in `raw`."""
    scores = load(raw, at)
    ones = repeated(scores, 1.0)
    if loss.kind == SOFTMAX:
        probability = exponential(scores) * load(loss.normalisers, row)
        truth = where(load(loss.targets, row) == output, ones, 0.0)
        return probability - truth, probability * (1 - probability)
    targets = load(loss.targets, at)
    if loss.kind == LOGISTIC:
        probability = 1 / (1 + exponential(0 - scores))
        return probability - targets, probability * (1 - probability)
    if loss.kind == TWEEDIE:
        up, down = 2 - loss.parameter, 1 - loss.parameter
        expected, observed = exponential(scores * up), targets * exponential(scores * down)
        return expected - observed, expected * up - observed * down
    if loss.kind == HUBER:
        return lesser(greater(scores - targets, -loss.parameter), loss.parameter), ones
    if loss.kind == QUANTILE:
        return where(scores < targets, ones * -loss.parameter, 1 - loss.parameter), ones
    return scores - targets, ones


@part
def _bounded(score: float) -> float:
    return float(lesser(greater(score, -LARGEST_EXPONENT), LARGEST_EXPONENT))


@part
def _half_deviance(target: float, score: float, power: float) -> float:
    mean = math.exp(score)
    if power == 1:
        return mean - target + (target * (math.log(target) - score) if target else 0.0)
    if power == 2:
        return target / mean - 1 + score - math.log(target)
    up, down = 2 - power, 1 - power
    least = math.exp(up * math.log(target)) / (up * down) if target else 0.0
    return least + math.exp(up * score) / up - target * math.exp(down * score) / down


@part
def row_loss(loss: LossState, raw: Span, row: int, n_rows: int) -> float:
    if loss.kind == SOFTMAX:
        of_truth = _bounded(raw[int(loss.targets[row]) * n_rows + row])
        return -math.log(loss.normalisers[row]) - of_truth
    if loss.kind == LOGISTIC:
        return math.log(1 + math.exp(_bounded(raw[row]) * (1 - 2 * loss.targets[row])))
    if loss.kind == TWEEDIE:
        return _half_deviance(loss.targets[row], _bounded(raw[row]), loss.parameter)
    total = 0.0
    for at in range(row, len(raw), n_rows):
        error = raw[at] - loss.targets[at]
        if loss.kind == QUANTILE:
            total += error * (1 - loss.parameter if error > 0 else -loss.parameter)
        else:
            inner = lesser(abs(error), loss.parameter) if loss.kind == HUBER else abs(error)
            total += inner * (abs(error) - inner / 2)
    return total
