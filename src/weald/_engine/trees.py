"""Fitted trees, one after another in a few flat arrays. `_kernels.walk` describes a stored node."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from weald._caching import cached_property
from weald._engine.buffers import Array, GrowableArray, flat, starts
from weald._engine.small_trees import lay_out
from weald._engine.table import float_keys
from weald._kernels.categories import UNSEEN
from weald._kernels.small_trees import SmallTrees
from weald._kernels.trees import Packed, pack_nodes
from weald._kernels.walk import Forest

SHORT_NODE = np.dtype([("threshold", "<i4"), ("link", "<u4")])
LONG_NODE = np.dtype([("threshold", "<i4"), ("link", "<i8")])
_FEWEST_NARROWED = 256  # columns; a narrower table is made into keys whole
_BY_NODE = ("nodes", "values", "n_rows", "weights", "impurities")
_STACKED = (*_BY_NODE, "thresholds", "in_preorder", "category_places")


def column_bits(n_features: int) -> int:
    return n_features.bit_length() + 1


def _empty_nodes(node_starts: Array, n_features: int) -> Array:
    links_fit = int(np.diff(node_starts).max()) << column_bits(n_features) <= 2**32
    return np.empty(node_starts[-1], SHORT_NODE if links_fit else LONG_NODE)


def place_keys(places: Array) -> Array:
    """Categories' places in a tree's order, as the keys that thresholds are compared with."""
    return float_keys(np.where(places == UNSEEN, np.nan, places))


def _narrow(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(int(numbers.max())))


@dataclass(frozen=True, eq=False)
class Trees:
    """Where sums are exact, a classifier's inner nodes follow from its leaves and are not stored.

    `derived_by` then names the criterion, `n_rows` and `weights` (in `weight_unit`) cover only the leaves,
    `impurities` is empty, and only mixed leaves have values. Otherwise all four cover every node.
    """

    n_features: int
    nodes: Array
    node_starts: Array  # trees + 1, like `value_starts`
    thresholds: Array  # of the splits
    values: Array  # stored values x (outputs x most classes)
    value_starts: Array
    n_rows: Array
    weights: Array
    impurities: Array
    in_preorder: Array  # by tree: does scikit-learn number its nodes depth first, or as they are stored?
    derived_by: str = ""
    weight_unit: float = 1.0
    category_columns: Array = field(default_factory=lambda: np.empty(0, np.int64))
    category_starts: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    category_places: Array = field(default_factory=lambda: np.empty(0, np.int32))  # trees x slots, flat

    @classmethod
    def pack(
        cls,
        grown: Array,
        node_starts: Array,
        values: Array,
        value_starts: Array,
        n_features: int,
        in_preorder: bool,
        derived_by: str = "",
        weight_unit: float = 1.0,
    ) -> "Trees":
        """From NODE records in which siblings are neighbours."""
        n_trees, n_nodes, bits = len(node_starts) - 1, int(node_starts[-1]), column_bits(n_features)
        n_splits = (n_nodes - n_trees) // 2
        n_kept = n_nodes - n_splits if derived_by else n_nodes
        nodes = _empty_nodes(node_starts, n_features)
        weights, impurities = np.empty((2, n_kept + 1))
        packed = Packed(nodes, np.empty(n_splits + 1), np.empty(n_kept + 1, np.int32), weights, impurities)
        pack_nodes(grown, node_starts, bits, bool(derived_by), packed)
        return cls(
            n_features=n_features,
            nodes=nodes,
            node_starts=node_starts,
            thresholds=packed.thresholds[:-1],
            values=values,
            value_starts=value_starts,
            n_rows=_narrow(packed.n_rows[:-1]),
            weights=_narrow(packed.weights[:-1] / weight_unit) if derived_by else packed.weights[:-1],
            impurities=np.empty(0) if derived_by else packed.impurities[:-1],
            in_preorder=np.full(n_trees, in_preorder),
            derived_by=derived_by,
            weight_unit=weight_unit if derived_by else 1.0,
        )

    @classmethod
    def concatenate(cls, parts: Iterable["Trees"], n_trees: int = 0) -> "Trees":
        """A list of parts, or a stream of `n_trees` in all. They must be stored alike; `join` takes any."""
        n_trees, stream = n_trees or sum(map(len, parts)), iter(parts)
        first = next(stream)
        if len(first) == n_trees:
            next(stream, None)  # or the stream would take this for an interruption
            return first
        arrays = {name: GrowableArray(getattr(first, name)) for name in _STACKED}
        n_nodes: list[int] = []
        n_values: list[int] = []
        for part in chain([first], stream):
            n_nodes += np.diff(part.node_starts).tolist()
            n_values += np.diff(part.value_starts).tolist()
            for name, array in arrays.items():
                array.add(getattr(part, name), len(n_nodes) / n_trees)
        joined: dict[str, Any] = {name: array.joined() for name, array in arrays.items()}
        return replace(first, node_starts=starts(n_nodes), value_starts=starts(n_values), **joined)

    def __len__(self) -> int:
        return len(self.node_starts) - 1

    def __getitem__(self, tree: int) -> "Trees":
        """One tree, sharing these arrays."""
        if not 0 <= tree < len(self):
            raise IndexError(tree)
        return self.between(tree, tree + 1)

    def between(self, start: int, stop: int) -> "Trees":
        """The trees from `start` to before `stop`, sharing these arrays."""
        first, last = self.node_starts[[start, stop]]
        first_value, last_value = self.value_starts[[start, stop]]
        splits = slice((first - start) // 2, (last - stop) // 2)
        kept = slice(first - splits.start, last - splits.stop) if self.derived_by else slice(first, last)
        n_slots = self.category_starts[-1]
        return replace(
            self,
            nodes=self.nodes[first:last],
            node_starts=self.node_starts[start : stop + 1] - first,
            thresholds=self.thresholds[splits],
            values=self.values[first_value:last_value],
            value_starts=self.value_starts[start : stop + 1] - first_value,
            n_rows=self.n_rows[kept],
            weights=self.weights[kept],
            impurities=self.impurities[kept],
            in_preorder=self.in_preorder[start:stop],
            category_places=self.category_places[start * n_slots : stop * n_slots],
        )

    def chosen(self, mask: Array) -> "Trees":
        """Copies of some trees, whose inner nodes are stored."""
        sizes = np.diff(self.node_starts)
        by_node = {name: getattr(self, name)[mask.repeat(sizes)] for name in _BY_NODE}
        return replace(
            self,
            node_starts=starts(sizes[mask]),
            value_starts=starts(sizes[mask]),
            thresholds=self.thresholds[mask.repeat(sizes // 2)],
            in_preorder=self.in_preorder[mask],
            category_places=self.category_places[mask.repeat(self.category_starts[-1])],
            **by_node,
        )

    def __iter__(self) -> Iterator["Trees"]:
        return (self[tree] for tree in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may come from a machine of the other byte order."""
        for name, value in state.items():
            swapped = isinstance(value, np.ndarray) and not value.dtype.isnative
            self.__dict__[name] = value.astype(value.dtype.newbyteorder("=")) if swapped else value

    @property
    def value_width(self) -> int:
        return int(self.values.shape[1])

    def _block_columns(self) -> Array:
        """For each node, 1 + its feature; 0 at a leaf."""
        return self.nodes["link"] & ((1 << (column_bits(self.n_features) - 1)) - 1)

    def relinked(self, features: Array, n_features: int) -> "Trees":
        """The same trees, reading their column i from column `features[i]` of another table."""
        nodes = _empty_nodes(self.node_starts, n_features)
        rest = self.nodes["link"].astype(np.int64) >> (column_bits(self.n_features) - 1)
        nodes["link"] = rest << (column_bits(n_features) - 1) | np.r_[0, features + 1][self._block_columns()]
        nodes["threshold"] = self.nodes["threshold"]
        return replace(self, n_features=n_features, nodes=nodes)

    @cached_property
    def narrowed(self) -> tuple[Array, "Trees"] | None:
        """If the trees read few columns of a wide table: those columns, and trees for them alone."""
        if self.n_features < _FEWEST_NARROWED or len(self.category_columns):
            return None
        used = np.flatnonzero(np.bincount(self._block_columns())[1:])
        if not 0 < 4 * len(used) < self.n_features:
            return None
        return used, self.relinked(used.searchsorted(np.arange(self.n_features)), len(used))

    @cached_property
    def as_small(self) -> SmallTrees | None:
        return lay_out(self.for_walking, self.n_features, self.category_places, self.thresholds)

    @cached_property
    def for_walking(self) -> Forest:
        return Forest(
            nodes=flat(self.nodes),
            node_starts=flat(self.node_starts, np.int64),
            values=flat(self.values),
            value_starts=flat(self.value_starts, np.int64),
            value_width=self.value_width,
            column_bits=column_bits(self.n_features),
            category_columns=flat(self.category_columns, np.int64),
            category_starts=flat(self.category_starts, np.int64),
            category_orders=place_keys(self.category_places),
        )
