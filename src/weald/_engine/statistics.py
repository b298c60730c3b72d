"""What stored trees say of their training rows: the nodes' statistics, and the columns' importances."""

import numpy as np

from weald._engine.buffers import Array, flat
from weald._engine.trees import Trees
from weald._kernels import statistics
from weald._kernels.statistics import Derived, Stored

_DERIVED_BY = {"": statistics.STORED, "gini": statistics.GINI, "entropy": statistics.ENTROPY}


def _stored_and_scratch(trees: Trees) -> tuple[Stored, Derived]:
    most_nodes = int(np.diff(trees.node_starts).max())
    stored = Stored(
        derived_by=_DERIVED_BY[trees.derived_by],
        weight_unit=float(trees.weight_unit),
        weights=flat(trees.weights, np.float64),
        impurities=flat(trees.impurities, np.float64),
        in_preorder=flat(trees.in_preorder),
    )
    counts = np.empty(most_nodes * trees.value_width if trees.derived_by else 0)
    return stored, Derived(counts, *np.empty((2, most_nodes)), *np.empty((2, most_nodes + 1), np.int32))


def derived_statistics(tree: Trees) -> tuple[Array, Array, Array]:
    """Every node's impurity, weight and value, of one tree that stores only its leaves'."""
    stored, derived = _stored_and_scratch(tree)
    statistics.derive_statistics(tree.for_walking, stored, derived)
    values = derived.counts.reshape(len(tree.nodes), -1) / derived.weights[:, None]
    return derived.impurities, derived.weights * tree.weight_unit, values


def tree_importances(trees: Trees, normalize: bool = True) -> Array:
    """Trees x columns: each one's decrease of impurity, or its part in the tree's."""
    (stored, derived), gains = _stored_and_scratch(trees), np.zeros((len(trees), trees.n_features))
    by_split = np.empty(len(derived.weights) // 2, statistics.SPLIT_GAIN)
    statistics.sum_gains(trees.for_walking, stored, derived, by_split, gains.reshape(-1))
    totals = gains.sum(axis=1, keepdims=True)
    return np.divide(gains, totals, out=gains, where=(totals > 0) & normalize)
