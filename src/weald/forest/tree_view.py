"""`tree_`: one tree under scikit-learn's array names."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from weald._columns.inputs import Inputs, TableLike, check_sparse_structure
from weald._engine.buffers import Array, Matrix
from weald._engine.predict import find_leaves, sum_values
from weald._engine.statistics import tree_importances
from weald._engine.tree_arrays import expand, paths
from weald._engine.trees import Trees


def path_matrix(trees: Trees, leaves: Array) -> Matrix:
    """Rows x nodes, with a 1 for each node on the way to one of the row's leaves."""
    nodes, row_starts = paths(trees, leaves.reshape(len(leaves), -1))
    row_starts = row_starts.astype(np.int32) if len(nodes) < 2**31 else row_starts
    kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return kind((np.ones(len(nodes), np.intp), nodes, row_starts), (len(leaves), len(trees.nodes)))


class TreeView:
    """The arrays are built from the stored tree and are read-only: writing to them could change nothing.

    A categorical feature's threshold counts places in `category_order[feature]`, this tree's order of the
    categories that it saw.
    """

    children_left: Array
    value: Array
    feature: Array
    threshold: Array

    def __init__(self, tree: Trees, inputs: Inputs, n_outputs: int, n_classes: int | Array) -> None:
        arrays = expand(tree)
        if inputs.scaling is not None:
            thresholds = inputs.scaling.in_users_units(arrays.feature, arrays.threshold)
            arrays = replace(arrays, threshold=thresholds)
        self._tree, self._inputs, self._arrays = tree, inputs, arrays
        self.n_features = self.n_features_in_ = tree.n_features
        self.n_outputs, self.max_n_classes = n_outputs, tree.value_width // n_outputs
        self.n_classes = np.broadcast_to(n_classes, n_outputs).astype(np.intp)
        self.node_count = self.capacity = len(arrays.feature)
        self.n_leaves, self.max_depth = (self.node_count + 1) // 2, int(arrays.depths().max())
        for name, array in vars(arrays).items():
            view = array.reshape(self.node_count, n_outputs, -1) if name == "value" else array.view()
            view.flags.writeable = False
            setattr(self, name, view)

    @property
    def category_order(self) -> dict[int, list[Any]]:
        tree, orders = self._tree, {}
        for i, feature in enumerate(tree.category_columns.tolist()):
            assert self._inputs.schema is not None
            places = tree.category_places[tree.category_starts[i] : tree.category_starts[i + 1]]
            levels = self._inputs.schema.columns[feature].levels
            orders[feature] = [levels[code] for code in places.argsort() if places[code] >= 0]
        return orders

    def _rows(self, X: TableLike) -> Matrix:
        check_sparse_structure(X)
        X = X if sparse.issparse(X) else np.asarray(X, np.float64)
        return X if self._inputs.scaling is None else self._inputs.scaling.apply(X)

    def apply(self, X: TableLike) -> Array:
        return find_leaves(self._tree, self._rows(X))[:, 0]

    def predict(self, X: TableLike) -> Array:
        values = sum_values(self._tree, self._rows(X))
        return values if self.n_outputs == 1 else values.reshape(len(values), self.n_outputs, -1)

    def decision_path(self, X: TableLike) -> Matrix:
        return path_matrix(self._tree, self.apply(X))

    def compute_node_depths(self) -> Array:
        return self._arrays.depths() + 1

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        return tree_importances(self._tree, normalize)[0]
