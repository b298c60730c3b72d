"""Sums by category."""

from weald._kernels.toolkit.jit import kernel
from weald._kernels.toolkit.spans import Span, spans, window

N_SUMS = 4
UNSEEN = -1  # the place, in a tree's order, of a category that counts as missing


@kernel
def sum_by_category(slots: Span, weights: Span, scores: Span, bag: Span, sums: Span) -> None:
    """For each tree and category, add up w, w², ws and (ws)², where s is a row's score less the tree's mean.

    `slots` is columns x rows, `weights` and `scores` are trees x rows, `sums` is trees x slots x N_SUMS, and
    `bag` is scratch, with an element for each row.
    """
    slots, weights, scores, bag, sums = spans((slots, weights, scores, bag, sums))
    n_rows = len(bag)
    n_trees = len(weights) // n_rows
    each = len(sums) // n_trees
    for tree in range(n_trees):
        own_weights = window(weights, tree * n_rows, n_rows)
        own_scores = window(scores, tree * n_rows, n_rows)
        n_drawn, weight, total = 0, 0.0, 0.0
        for row in range(n_rows):
            bag[n_drawn] = row
            n_drawn += own_weights[row] != 0  # without a branch, which could not be predicted
            weight, total = weight + abs(own_weights[row]), total + abs(own_weights[row]) * own_scores[row]
        mean, unit = total / weight, n_drawn / weight  # weights of about 1, so that their squares are safe
        for i in range(n_drawn):
            row = bag[i]
            scaled = abs(own_weights[row]) * unit
            amount = scaled * (own_scores[row] - mean)
            for column in range(len(slots) // n_rows):
                at = tree * each + N_SUMS * slots[column * n_rows + row]
                sums[at] += scaled
                sums[at + 1] += scaled * scaled
                sums[at + 2] += amount
                sums[at + 3] += amount * amount
