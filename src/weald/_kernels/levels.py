"""Sums by category."""

from .toolkit.jit import kernel
from .toolkit.spans import Span, spans


@kernel
def sum_by_level(slots: Span, weights: Span, scores: Span, sums: Span) -> None:
    """Add each row's weight and weighted score to the pair of `sums` of each of its categories."""
    slots, weights, scores, sums = spans((slots, weights, scores, sums))
    n_columns = len(slots) // len(weights)
    for row in range(len(weights)):
        weight, amount = weights[row], weights[row] * scores[row]
        for at in range(row * n_columns, (row + 1) * n_columns):
            sums[2 * slots[at]] += weight
            sums[2 * slots[at] + 1] += amount
