"""Sample weights as our own models use them."""

import numpy as np

from weald._engine.buffers import Array
from weald._engine.targets import Targets

_FEW_ROWS = 20  # or a tenth of the rows
_MOST_CUT = 400  # rows, or a third of them. A score on so many is good to about 0.02.
_STANDARD_ERRORS = 4.0
_ONE_ROW = 0.005  # the part of the whole weight that any row may keep
_STANDS_OUT = 4.0  # times the weight of a lighter row


def refuse_negative(weights: Array | None) -> None:
    if weights is not None and weights.min() < 0:
        raise ValueError("Negative values in sample_weight or class_weight: rows are drawn by weight.")


def truncated(weights: Array | None, targets: Targets) -> Array | None:
    """If a few rows stand out and hold most of the weight, they are cut down to what the next heaviest have.

    Else a model would be fitted, calibrated and scored on just those. A class that is heavy throughout stays.
    """
    refuse_negative(weights)
    if weights is None:
        return None
    weights = weights.astype(np.float64)
    heaviest = np.sort(weights[weights > 0])[::-1]
    few = min(_FEW_ROWS, len(heaviest) // 10)
    if heaviest[0] <= _STANDS_OUT * heaviest[few] or 2 * heaviest[:few].sum() <= heaviest.sum():
        return weights
    # Rows that were meant to count far less than the heavy ones go on doing so, and a lone one stays heavy.
    next_heaviest = heaviest[few : min(_MOST_CUT, len(heaviest) // 3) + 1]
    is_before_gap = np.append(next_heaviest[:-1] > _STANDS_OUT * next_heaviest[1:], True)
    level = next_heaviest[is_before_gap.argmax()]
    cap = max(level, _ONE_ROW * heaviest.clip(max=level).sum())
    if not targets.n_classes:
        return weights.clip(max=cap)
    labels, caps = targets.values[:, 0], np.full(targets.width, cap)
    for label in np.unique(labels[weights > cap]):
        caps[label] = max(cap, np.median(weights[labels == label]))
    return weights.clip(max=caps[labels])


def for_scoring(weights: Array | None, targets: Targets, predictions: Array) -> Array | None:
    """Truncated, so that a score is no matter of luck; unless the heavy rows are clearly predicted worse."""
    if weights is None or not weights.any():
        return weights
    cut = truncated(weights, targets)
    if cut is None or np.array_equal(cut, weights):
        return weights
    truth = targets.values == np.arange(targets.width) if targets.n_classes else targets.values
    errors = ((predictions - truth) ** 2).sum(axis=1)
    excess = np.average(errors, weights=weights) - np.average(errors, weights=cut)
    n_effective = weights.sum() ** 2 / (weights**2).sum()
    return weights if excess > _STANDARD_ERRORS * errors.std() / n_effective**0.5 else cut


def usable_weights(weights: Array | None) -> tuple[Array | None, Array | None]:
    """The rows that weigh anything and their weights, each None if that says nothing."""
    refuse_negative(weights)
    if weights is None:
        return None, None
    return None if weights.all() else np.flatnonzero(weights), uneven(weights[weights > 0].astype(np.float64))


def uneven(weights: Array | None) -> Array | None:
    """With a largest of 1. None if they are all the same."""
    return None if weights is None or weights.min() == weights.max() else weights / weights.max()
