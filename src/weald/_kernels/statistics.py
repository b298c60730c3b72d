"""The training statistics of stored nodes: inner ones from the leaves', and each column's gains."""

from typing import NamedTuple

import numpy as np

from weald._kernels.formulas import entropy_term, gini
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import where
from weald._kernels.toolkit.scalars import widen
from weald._kernels.toolkit.spans import Span, spans, window
from weald._kernels.walk import Forest

STORED, GINI, ENTROPY = 0, 1, 2
SPLIT_GAIN = np.dtype([("column", "i8"), ("gain", "f8")])


class Stored(NamedTuple):
    """What `Trees` keeps beside its `Forest`."""

    derived_by: int
    weight_unit: float
    weights: Span
    impurities: Span
    in_preorder: Span


class Derived(NamedTuple):
    """For each node of one tree."""

    counts: Span  # nodes x classes, in units of weight
    weights: Span  # likewise
    impurities: Span
    leaves: Span  # the tree's leaves, and one spare
    splits: Span  # its other nodes, and one spare


@part
def _nodes_of(forest: Forest, tree: int) -> Span:
    first = forest.node_starts[tree]
    return window(forest.nodes, first, forest.node_starts[tree + 1] - first)


@part
def _list_nodes(nodes: Span, column_bits: int, derived: Derived) -> None:
    """Which nodes are leaves cannot be predicted, so the passes below take them apart."""
    n_splits = 0
    for node in range(len(nodes)):
        derived.splits[n_splits] = derived.leaves[node - n_splits] = node
        n_splits += widen(nodes[node].link) >> column_bits != 0


@part
def _impurity(counts: Span, weight: float, derived_by: int) -> float:
    total = 0.0
    if derived_by == GINI:
        for i in range(len(counts)):
            total += counts[i] * counts[i]
        return gini(total, weight)
    for i in range(len(counts)):
        if counts[i] > 0.0:
            total -= entropy_term(counts[i], weight)
    return total


@part
def _derive(forest: Forest, stored: Stored, tree: int, derived: Derived) -> None:
    nodes, width = _nodes_of(forest, tree), forest.value_width
    n_splits, first_leaf = len(nodes) // 2, (forest.node_starts[tree] + tree) // 2
    for i in range(len(nodes) * width):
        derived.counts[i] = 0.0
    for i in range(n_splits + 1):
        node, weight = derived.leaves[i], stored.weights[first_leaf + i]
        counts, code = window(derived.counts, node * width, width), widen(nodes[node].threshold)
        derived.weights[node], derived.impurities[node] = weight, 0.0
        if code < 0:
            counts[~code] = weight
            continue
        for j in range(width):
            counts[j] = np.rint(forest.values[(forest.value_starts[tree] + code) * width + j] * weight)
        derived.impurities[node] = _impurity(counts, weight, stored.derived_by)
    for i in range(n_splits - 1, -1, -1):
        node = derived.splits[i]
        left = node + (widen(nodes[node].link) >> forest.column_bits)
        counts = window(derived.counts, node * width, width)
        for j in range(width):
            counts[j] = derived.counts[left * width + j] + derived.counts[(left + 1) * width + j]
        derived.weights[node] = weight = derived.weights[left] + derived.weights[left + 1]
        derived.impurities[node] = _impurity(counts, weight, stored.derived_by)


@kernel
def derive_statistics(forest: Forest, stored: Stored, derived: Derived) -> None:
    """Of the first tree."""
    forest, stored, derived = spans((forest, stored, derived))
    _list_nodes(_nodes_of(forest, 0), forest.column_bits, derived)
    _derive(forest, stored, 0, derived)


@kernel
def sum_gains(forest: Forest, stored: Stored, derived: Derived, by_split: Span, gains: Span) -> None:
    """Trees x columns: the decrease of impurity, over the root's weight, summed in scikit-learn's order.

    In a tree that it numbers depth first, that is the order in which the pairs of children are stored.
    """
    forest, stored, derived, by_split, gains = spans((forest, stored, derived, by_split, gains))
    n_trees, column_mask = len(stored.in_preorder), (1 << (forest.column_bits - 1)) - 1
    n_columns, unit = len(gains) // n_trees, stored.weight_unit
    for tree in range(n_trees):
        nodes, own = _nodes_of(forest, tree), window(gains, tree * n_columns, n_columns)
        _list_nodes(nodes, forest.column_bits, derived)
        if stored.derived_by == STORED:
            weights = window(stored.weights, forest.node_starts[tree], len(nodes))
            impurities = window(stored.impurities, forest.node_starts[tree], len(nodes))
        else:
            _derive(forest, stored, tree, derived)
            weights, impurities = derived.weights, derived.impurities
        for i in range(len(nodes) // 2):
            node = derived.splits[i]
            link = widen(nodes[node].link)
            left = node + (link >> forest.column_bits)
            split = by_split[where(stored.in_preorder[tree], left // 2, i)]
            split.column = (link & column_mask) - 1
            split.gain = (
                weights[node] * unit * impurities[node]
                - weights[left] * unit * impurities[left]
                - weights[left + 1] * unit * impurities[left + 1]
            )
        for i in range(len(nodes) // 2):
            own[by_split[i].column] += by_split[i].gain
        for column in range(n_columns):
            own[column] /= weights[0] * unit
