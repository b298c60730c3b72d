"""How well a single split of each of many candidate features explains some residuals."""

from weald._kernels.toolkit.jit import kernel
from weald._kernels.toolkit.lanes import LANES, load, repeated, store, where
from weald._kernels.toolkit.spans import Span, spans, window


@kernel
def score_splits(values: Span, thresholds: Span, residuals: Span, scores: Span) -> None:
    """`values` is features x rows; `thresholds` and `scores`, which is added to, are features x lanes.

    A side's variance is taken from its own residuals, so that a few large ones make no split look good.
    """
    values, thresholds, residuals, scores = spans((values, thresholds, residuals, scores))
    n_rows, total, all_squares = len(residuals), 0.0, 1e-30
    for row in range(n_rows):
        total, all_squares = total + residuals[row], all_squares + residuals[row] * residuals[row]
    for feature in range(len(thresholds) // LANES):
        own, limits = window(values, feature * n_rows, n_rows), load(thresholds, feature * LANES)
        sums, squares = repeated(values, 0.0), repeated(values, 0.0)
        for row in range(n_rows):
            left = where(limits >= own[row], repeated(values, residuals[row]), 0.0)
            sums, squares = sums + left, squares + left * left
        part = squares / all_squares
        excess, variance = sums - part * total, (part * (1 - part) + 1e-3) * all_squares
        store(scores, feature * LANES, load(scores, feature * LANES) + excess * excess / variance)
