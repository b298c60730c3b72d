"""One tree in scikit-learn's arrays and node numbers: to and from the stored form, and pruned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from weald._engine.buffers import Array, flat, starts
from weald._engine.statistics import derived_statistics
from weald._engine.trees import Trees, column_bits
from weald._kernels.categories import UNSEEN
from weald._kernels.nodes import LEAF, NODE
from weald._kernels.trees import Pruning, list_in_preorder, prune, sum_upwards, trace_paths

NO_CHILD, UNDEFINED = -1, -2


def _preorder(left: Array, right: Array) -> tuple[Array, Array]:
    """The nodes under the root, depth first, and every node's depth."""
    order, depths, stack = np.empty((3, len(left) + 1), np.int64)
    n_listed = list_in_preorder(flat(left, np.int64), flat(right, np.int64), order, depths, stack)
    return order[:n_listed], depths[:-1]


def _places(order: Array, n_nodes: int) -> Array:
    """Each node's place in `order`, and NO_CHILD's too."""
    places = np.full(n_nodes + 1, NO_CHILD, np.intp)
    places[order] = np.arange(len(order))
    return places


@dataclass(frozen=True)
class TreeArrays:
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    missing_go_to_left: Array
    value: Array  # nodes x (outputs x most classes)

    def reordered(self, order: Array) -> "TreeArrays":
        """Only the nodes of `order`, numbered by their place in it."""
        places = _places(order, len(self.feature))
        arrays = {name: array[order] for name, array in vars(self).items()}
        for side in ("children_left", "children_right"):
            arrays[side] = places[arrays[side]]
        return TreeArrays(**arrays)

    def in_preorder(self) -> "TreeArrays":
        return self.reordered(_preorder(self.children_left, self.children_right)[0])

    def depths(self) -> Array:
        return _preorder(self.children_left, self.children_right)[1]

    def splits(self) -> Array:
        return np.flatnonzero(self.children_left != NO_CHILD)

    def parents(self) -> Array:
        parents, splits = np.zeros(len(self.feature), np.int64), self.splits()
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        return parents


def stored_children(tree: Trees) -> tuple[Array, Array]:
    ahead = tree.nodes["link"].astype(np.intp) >> column_bits(tree.n_features)
    left = np.where(ahead > 0, np.arange(len(ahead)) + ahead, NO_CHILD)
    return left, np.where(ahead > 0, left + 1, NO_CHILD)


def node_numbers(tree: Trees) -> Array:
    """scikit-learn's number for each stored node of one tree."""
    if not tree.in_preorder[0]:
        return np.arange(len(tree.nodes))
    return _places(_preorder(*stored_children(tree))[0], len(tree.nodes))[:-1]


def expand(tree: Trees) -> TreeArrays:
    left, right = stored_children(tree)
    splits, links = left != NO_CHILD, tree.nodes["link"].astype(np.intp)
    missing_bit = 1 << (column_bits(tree.n_features) - 1)
    threshold = np.full(len(left), float(UNDEFINED))
    threshold[splits] = tree.thresholds
    if tree.derived_by:
        (impurity, weights, values), n_rows = derived_statistics(tree), np.zeros(len(left))
        n_rows[~splits] = tree.n_rows
        sum_upwards(left, n_rows)
    else:
        impurity, n_rows, weights, values = tree.impurities, tree.n_rows, tree.weights, tree.values
    arrays = TreeArrays(
        children_left=left,
        children_right=right,
        feature=np.where(splits, (links & (missing_bit - 1)) - 1, UNDEFINED),
        threshold=threshold,
        impurity=impurity,
        n_node_samples=n_rows.astype(np.intp),
        weighted_n_node_samples=weights,
        missing_go_to_left=(links & missing_bit > 0).astype(np.uint8),
        value=values,
    )
    return arrays.in_preorder() if tree.in_preorder[0] else arrays


def paths(trees: Trees, leaves: Array) -> tuple[Array, Array]:
    """For rows x trees of leaves: the nodes that each row passes, row after row, and where each row starts.

    A tree's nodes are numbered on from the last tree's.
    """
    expanded = [(arrays.parents(), arrays.depths() + 1) for arrays in map(expand, trees)]
    row_starts = starts(sum(lengths[leaves[:, i]] for i, (_, lengths) in enumerate(expanded)))
    nodes, ends = np.empty(row_starts[-1], np.int32), row_starts[:-1].copy()
    for i, (parents, lengths) in enumerate(expanded):
        ends += lengths[leaves[:, i]]
        trace_paths(parents, flat(leaves[:, i], np.int64), ends, int(trees.node_starts[i]), nodes)
    return nodes, row_starts


def compact(arrays: TreeArrays, n_features: int, categories_of: Trees | None = None) -> Trees:
    """The stored form. Nodes must be numbered depth first, or with siblings as neighbours."""
    splits = arrays.splits()
    in_preorder = bool((arrays.children_right[splits] != arrays.children_left[splits] + 1).any())
    if in_preorder:
        children = np.column_stack([arrays.children_left[splits], arrays.children_right[splits]])
        arrays = arrays.reordered(np.r_[0, children.ravel()])
    n_nodes = len(arrays.feature)
    grown = np.zeros(n_nodes, NODE)
    grown["feature"] = np.where(arrays.children_left == NO_CHILD, LEAF, arrays.feature)
    grown["left"], grown["value"] = arrays.children_left, np.arange(n_nodes)
    grown["threshold"], grown["missing_left"] = arrays.threshold, arrays.missing_go_to_left
    grown["n_rows"], grown["weight"] = arrays.n_node_samples, arrays.weighted_n_node_samples
    grown["impurity"] = arrays.impurity
    ends = np.array([0, n_nodes])
    tree = Trees.pack(grown, ends, np.array(arrays.value, np.float64), ends, n_features, in_preorder)
    if categories_of is None:
        return tree
    return replace(
        tree,
        category_columns=categories_of.category_columns,
        category_starts=categories_of.category_starts,
        category_places=categories_of.category_places,
    )


def join(parts: Sequence[Trees]) -> Trees:
    """Trees from different fits as one forest."""
    shapes = {
        (p.n_features, p.value_width, p.category_columns.tobytes(), p.category_starts.tobytes())
        for p in parts
    }
    if len(shapes) != 1:
        raise ValueError(
            "A forest needs trees, and they must agree on their features, categories and classes."
        )
    if len({(part.derived_by, part.weight_unit) for part in parts}) > 1:
        parts = [compact(expand(tree), tree.n_features, tree) for part in parts for tree in part]
    return Trees.concatenate(parts)


def widened(tree: Trees, features: Array, n_features: int, n_levels: Array | None) -> Trees:
    """A tree that saw only `features`, made to read a whole table with these numbers of categories."""
    if np.array_equal(features, np.arange(n_features)):
        return tree
    wide = tree.relinked(features, n_features)
    if n_levels is None:
        return wide
    columns = np.flatnonzero(n_levels > 2)
    first_slots = starts(n_levels[columns] + 1)
    places = np.full(first_slots[-1], UNSEEN, np.int32)
    for own, at in enumerate(columns.searchsorted(features[tree.category_columns])):
        own_slots = slice(*tree.category_starts[own : own + 2])
        places[first_slots[at] : first_slots[at + 1]] = tree.category_places[own_slots]
    return replace(wide, category_columns=columns, category_starts=first_slots, category_places=places)


def _run(tree: TreeArrays, alpha: float) -> tuple[Pruning, int]:
    n_nodes = len(tree.feature)
    n_players = 2 << (n_nodes - 1).bit_length()
    state = Pruning(
        left=tree.children_left.astype(np.int64),
        right=flat(tree.children_right, np.int64),
        parents=tree.parents(),
        risks=tree.weighted_n_node_samples * tree.impurity / tree.weighted_n_node_samples[0],
        branch_risks=np.zeros(n_nodes),
        n_leaves=np.zeros(n_nodes, np.int64),
        strengths=np.full(n_players, np.inf),
        weakest=np.tile(np.arange(n_players), 2),
        stack=np.empty(n_nodes + 1, np.int64),
        alphas=np.empty(n_nodes),
        impurities=np.empty(n_nodes),
    )
    return state, prune(state, float(alpha))


def pruned(tree: TreeArrays, alpha: float) -> TreeArrays:
    leaves = _run(tree, alpha)[0].left < 0
    return replace(
        tree,
        children_left=np.where(leaves, NO_CHILD, tree.children_left),
        children_right=np.where(leaves, NO_CHILD, tree.children_right),
        feature=np.where(leaves, UNDEFINED, tree.feature),
        threshold=np.where(leaves, UNDEFINED, tree.threshold),
        missing_go_to_left=np.where(leaves, 0, tree.missing_go_to_left),
    ).in_preorder()


def pruning_path(tree: TreeArrays) -> tuple[Array, Array]:
    """The alphas at which the tree shrinks, and its leaves' total impurity at each."""
    state, n_steps = _run(tree, np.inf)
    return state.alphas[:n_steps], state.impurities[:n_steps]


def split_gains(trees: Trees) -> Array:
    """By column, the weighted decrease of impurity in all trees. Their inner nodes must be stored."""
    left, right = stored_children(trees)
    splits, risks = np.flatnonzero(left != NO_CHILD), trees.weights * trees.impurities
    columns = trees._block_columns()[splits].astype(np.intp) - 1
    return np.bincount(columns, risks[splits] - risks[left[splits]] - risks[right[splits]], trees.n_features)
