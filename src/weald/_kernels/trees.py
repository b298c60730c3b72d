"""Passes over fitted trees' arrays: packing grown nodes (see `walk`), reading them back, and pruning.

A leaf's `left` is negative, and children come after their parent.
"""

from typing import NamedTuple

import numpy as np

from weald._kernels.keys import key_at_most
from weald._kernels.nodes import LEAF
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import where
from weald._kernels.toolkit.spans import Span, spans


class Packed(NamedTuple):
    nodes: Span
    thresholds: Span  # of the splits, and one spare
    n_rows: Span  # of the leaves or of all nodes, and one spare; like the next two
    weights: Span
    impurities: Span


@kernel
def pack_nodes(grown: Span, node_starts: Span, column_bits: int, leaves_only: bool, packed: Packed) -> None:
    grown, node_starts, packed = spans((grown, node_starts, packed))
    n_splits = n_kept = 0
    for tree in range(len(node_starts) - 1):
        first = node_starts[tree]
        for i in range(first, node_starts[tree + 1]):
            node, stored = grown[i], packed.nodes[i]
            splits = node.feature != LEAF  # unpredictable, so nothing branches on it
            ahead = where(splits, first + node.left - i, 0)
            stored.link = (
                (ahead << column_bits) | (node.missing_left << (column_bits - 1)) | (node.feature + 1)
            )
            stored.threshold = where(splits, key_at_most(node.threshold), node.value)
            packed.thresholds[n_splits] = node.threshold
            packed.n_rows[n_kept], packed.weights[n_kept] = node.n_rows, node.weight
            packed.impurities[n_kept] = node.impurity
            n_splits, n_kept = n_splits + splits, n_kept + (not (splits & leaves_only))


@kernel
def list_in_preorder(left: Span, right: Span, order: Span, depths: Span, stack: Span) -> int:
    """List the nodes under the root, depth first, with their depths. Returns their number."""
    left, right, order, depths, stack = spans((left, right, order, depths, stack))
    stack[0] = depths[0] = 0
    top, n_listed = 1, 0
    while top:
        top -= 1
        node = order[n_listed] = stack[top]
        n_listed += 1
        if left[node] >= 0:
            stack[top], stack[top + 1] = right[node], left[node]
            depths[left[node]] = depths[right[node]] = depths[node] + 1
            top += 2
    return n_listed


@kernel
def sum_upwards(left: Span, amounts: Span) -> None:
    """Give each stored split the sum of its children's rows of `amounts`."""
    left, amounts = spans((left, amounts))
    width = len(amounts) // len(left)
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            first, second = left[node] * width, (left[node] + 1) * width
            for j in range(width):
                amounts[node * width + j] = amounts[first + j] + amounts[second + j]


@kernel
def trace_paths(parents: Span, leaves: Span, ends: Span, first_node: int, paths: Span) -> None:
    """Write the nodes from the root to each leaf, numbered from `first_node`, to end before `ends`."""
    parents, leaves, ends, paths = spans((parents, leaves, ends, paths))
    for row in range(len(leaves)):
        node, at = leaves[row], ends[row] - 1
        while node:
            paths[at], node, at = first_node + node, parents[node], at - 1
        paths[at] = first_node


class Pruning(NamedTuple):
    left: Span  # set to -1 where a node is collapsed or removed
    right: Span
    parents: Span
    risks: Span
    branch_risks: Span  # zeroed, like the next
    n_leaves: Span
    strengths: Span  # infinite; a power of two in length, at least the number of nodes
    weakest: Span  # a tournament over `strengths`, twice as long, whose second half is 0, 1, 2...
    stack: Span
    alphas: Span  # the path, like the next
    impurities: Span


@part
def _play_match(tree: Pruning, match: int) -> None:
    first, second = tree.weakest[2 * match], tree.weakest[2 * match + 1]
    tree.weakest[match] = where(tree.strengths[second] < tree.strengths[first], second, first)


@part
def _update_strength(tree: Pruning, node: int) -> None:
    strength = (tree.risks[node] - tree.branch_risks[node]) / (tree.n_leaves[node] - 1)
    tree.strengths[node] = where((tree.left[node] >= 0) & (strength < np.inf), strength, np.inf)
    match = (len(tree.strengths) + node) >> 1
    while match:
        _play_match(tree, match)
        match >>= 1


@part
def _credit_ancestors(tree: Pruning, node: int, risk: float, n_leaves: int, update: bool) -> None:
    while node:
        node = tree.parents[node]
        tree.branch_risks[node] += risk
        tree.n_leaves[node] += n_leaves
        if update:
            _update_strength(tree, node)


@part
def _collapse(tree: Pruning, root: int) -> None:
    tree.stack[0], top = root, 1
    while top:
        top -= 1
        node = tree.stack[top]
        if tree.left[node] >= 0:
            tree.stack[top], tree.stack[top + 1], top = tree.left[node], tree.right[node], top + 2
            tree.left[node] = -1
            _update_strength(tree, node)
    _credit_ancestors(tree, root, tree.risks[root] - tree.branch_risks[root], 1 - tree.n_leaves[root], True)
    tree.branch_risks[root] = tree.risks[root]


@kernel
def prune(tree: Pruning, alpha: float) -> int:
    """Cost-complexity pruning: collapse each weakest link up to `alpha`. Returns the path's length."""
    tree = spans(tree)
    for node in range(len(tree.left)):
        if tree.left[node] < 0:
            tree.branch_risks[node] = tree.risks[node]
            _credit_ancestors(tree, node, tree.risks[node], 1, False)
    for match in range(len(tree.strengths) - 1, 0, -1):
        _play_match(tree, match)
    for node in range(len(tree.left)):
        _update_strength(tree, node)
    tree.alphas[0], tree.impurities[0], n_steps = 0.0, tree.branch_risks[0], 1
    while tree.strengths[tree.weakest[1]] <= alpha and tree.strengths[tree.weakest[1]] < np.inf:
        tree.alphas[n_steps] = tree.strengths[tree.weakest[1]]
        _collapse(tree, tree.weakest[1])
        tree.impurities[n_steps], n_steps = tree.branch_risks[0], n_steps + 1
    return n_steps
