"""The sum of trees' leaves in a graph.

Every runtime can split on numbers, but each tree has its own order of a column's categories. So a tree gets
that order as a column of its own, and a few trees go into each operator, to keep their table narrow.
"""

from itertools import pairwise

import numpy as np

from weald._engine.buffers import Array
from weald._engine.table import key_floats
from weald._engine.tree_arrays import NO_CHILD, stored_children
from weald._engine.trees import Trees, column_bits
from weald._kernels.categories import UNSEEN
from weald.io.onnx.graph import Graph, Value

_MOST_ORDERS = 512  # in one operator's table
_MOST_TREES = 256  # in one operator, which adds in float32


def _table(
    graph: Graph, columns: list[Value], trees: Trees, owners: Array, features: Array
) -> tuple[Value, Array]:
    """For splits with these trees and features: what they read, and each one's place in it."""
    is_number, places = ~np.isin(features, trees.category_columns), np.empty(len(features), np.int64)
    numbers, places[is_number] = np.unique(features[is_number], return_inverse=True)
    parts, width, orders = (
        [columns[at] for at in numbers],
        len(numbers),
        trees.category_places.reshape(len(trees), -1),
    )
    for column, (first, last) in zip(trees.category_columns, pairwise(trees.category_starts), strict=True):
        users, own = np.unique(owners[features == column], return_inverse=True)
        if len(users):
            places[features == column], width = width + own, width + len(users)
            by_code = np.where(orders[users, first:last] == UNSEEN, np.nan, orders[users, first:last]).T
            codes = graph.look_up(
                columns[column], np.arange(last - first - 1, dtype=np.float32), int(last - first - 1)
            )
            parts.append(graph.rows_of(by_code.astype(np.float32), codes))
    return graph.apply("Concat", *parts or columns[:1], axis=1), places


def _sum_of_some(graph: Graph, columns: list[Value], trees: Trees, factors: Array, votes_once: bool) -> Value:
    (left, right), sizes = stored_children(trees), np.diff(trees.node_starts)
    owners, is_split = np.arange(len(trees)).repeat(sizes), left != NO_CHILD
    firsts, links = trees.node_starts[owners], trees.nodes["link"].astype(np.int64)
    numbers, nan_bit = np.arange(len(left)) - firsts, 1 << (column_bits(trees.n_features) - 1)
    features = np.zeros(len(left), np.int64)
    table, features[is_split] = _table(
        graph, columns, trees, owners[is_split], (links[is_split] & (nan_bit - 1)) - 1
    )

    leaves = np.flatnonzero(~is_split)
    codes = trees.nodes["threshold"][leaves]
    pure, mixed = leaves[codes < 0], leaves[codes >= 0]
    values = trees.values[trees.value_starts[owners[mixed]] + codes[codes >= 0]]
    if votes_once:
        values = 1.0 * (values.argmax(axis=1)[:, None] == np.arange(trees.value_width))
    rows, outputs = np.nonzero((values != 0) | (np.arange(trees.value_width) == 0))
    nodes, amounts = np.r_[pure, mixed[rows]], np.r_[np.ones(len(pure)), values[rows, outputs]]
    outputs, order = np.r_[~codes[codes < 0], outputs].astype(np.int64), nodes.argsort(kind="stable")
    nodes, outputs = nodes[order], outputs[order]
    return graph.apply(
        "TreeEnsembleRegressor",
        table,
        n_targets=trees.value_width,
        nodes_treeids=owners,
        nodes_nodeids=numbers,
        nodes_modes=np.where(is_split, b"BRANCH_LEQ", b"LEAF"),
        nodes_featureids=features,
        nodes_values=key_floats(trees.nodes["threshold"] * is_split),
        nodes_missing_value_tracks_true=(is_split & (links & nan_bit > 0)).astype(np.int64),
        nodes_truenodeids=(left - firsts) * is_split,
        nodes_falsenodeids=(right - firsts) * is_split,
        target_treeids=owners[nodes],
        target_nodeids=numbers[nodes],
        target_ids=outputs,
        target_weights=(amounts[order] * factors[owners[nodes], outputs]).astype(np.float32),
    )


def sum_of_leaves(
    graph: Graph, columns: list[Value], trees: Trees, weights: Array | None, votes_once: bool
) -> Value:
    """[N, value width] in double. `weights` are trees x classes. A leaf that `votes_once` names one class."""
    unit = 2.0 ** np.ceil(
        np.log2(np.abs(trees.values).max(initial=0) or 1.0)
    )  # targets may lie beyond float32
    factors = (np.ones((len(trees), trees.value_width)) if weights is None else weights) / unit
    step = int(np.clip(_MOST_ORDERS // max(len(trees.category_columns), 1), 1, _MOST_TREES))
    sums = [
        _sum_of_some(
            graph, columns, trees.between(first, min(first + step, len(trees))), factors[first:], votes_once
        )
        for first in range(0, len(trees), step)
    ]
    return graph.apply("Mul", graph.apply("Sum", *(graph.cast(each, np.float64) for each in sums)), unit)
