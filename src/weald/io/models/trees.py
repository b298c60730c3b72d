"""Fitted trees in a file. Kernels check no index, so every one is checked here.

The file's arrays are not those in memory: they leave out what can be derived, and they stay the same when
the engine's layout changes.
"""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from weald._columns.inputs import MAX_CLASSES
from weald._engine.buffers import Array
from weald._engine.table import MAX_COLUMNS, float_keys
from weald._engine.trees import LONG_NODE, SHORT_NODE, Trees, column_bits
from weald._kernels.categories import UNSEEN
from weald._rules import Rule, integer, number, one_of
from weald._saving import Field, Saveable, require

_NODES_AT_ONCE = 1 << 16  # temporary arrays then stay in the processor's cache
_COUNTS = (np.uint8, np.uint16, np.uint32, np.uint64)
_OVERFLOWING = 1e140  # the squared sums of smaller targets are finite


def _typed(*types: type, ndim: int = 1) -> Rule:
    words = f"a {ndim}-D array of {' or '.join(each.__name__ for each in types)}"
    return Rule(
        words, lambda each: isinstance(each, np.ndarray) and each.dtype in types and each.ndim == ndim
    )


_AS_IN_MEMORY = {  # the attributes are those of `Trees`
    "n_columns": Field("n_features", integer(1, MAX_COLUMNS + 1)),
    "node_starts": Field("node_starts", _typed(np.int64)),
    "in_preorder": Field("in_preorder", _typed(np.bool_)),
    "thresholds": Field("thresholds", _typed(np.float64)),
    "values": Field("values", _typed(np.float64, ndim=2)),
    "value_starts": Field("value_starts", _typed(np.int64)),
    "n_rows": Field("n_rows", _typed(*_COUNTS)),
    "weights": Field("weights", _typed(np.float64, *_COUNTS)),
    "impurities": Field("impurities", _typed(np.float64)),
    "derived_by": Field("derived_by", one_of("", "gini", "entropy")),
    "weight_unit": Field("weight_unit", number("(0.0, inf)", whole_too=False)),
    "category_columns": Field("category_columns", _typed(np.int64)),
    "category_starts": Field("category_starts", _typed(np.int64)),
    "category_places": Field("category_places", _typed(np.int32)),
}


class StoredTrees(Saveable, saved_as="trees"):
    saved_fields: ClassVar = _AS_IN_MEMORY | {
        "ahead": Field("ahead", _typed(*_COUNTS[:3])),
        "tests": Field("tests", _typed(*_COUNTS[:3])),
        "leaf_values": Field("leaf_values", _typed(np.int8, np.int16, np.int32)),
    }

    @classmethod
    def of(cls, trees: Trees) -> "StoredTrees":
        stored = cls()
        stored.__dict__ = {each.attribute: getattr(trees, each.attribute) for each in _AS_IN_MEMORY.values()}
        stored.__dict__.update(_node_arrays(trees))
        return stored

    def unpacked(self) -> Trees:
        return _checked_trees(**vars(self))


def _node_arrays(trees: Trees) -> dict[str, Array]:
    bits, n_nodes = column_bits(trees.n_features), len(trees.nodes)
    ahead = np.empty(n_nodes, np.min_scalar_type(int(trees.nodes["link"].max()) >> bits))
    tests, leaf_values = np.empty(n_nodes, np.min_scalar_type((1 << bits) - 1)), []
    for first in range(0, n_nodes, _NODES_AT_ONCE):
        own = slice(first, first + _NODES_AT_ONCE)
        links = trees.nodes["link"][own].copy()
        ahead[own], tests[own] = links >> bits, links & ((1 << bits) - 1)
        leaf_values.append(_narrowed(trees.nodes["threshold"][own][np.flatnonzero(ahead[own] == 0)]))
    return {"ahead": ahead, "tests": tests, "leaf_values": np.concatenate(leaf_values)}


def _narrowed(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(min(int(numbers.min(initial=0)), ~int(numbers.max(initial=0)))))


def _checked_trees(n_features: int, ahead: Array, tests: Array, leaf_values: Array, **rest: Any) -> Trees:
    n_features = int(n_features)
    bits, sizes = column_bits(n_features), _run_sizes("node_starts", rest["node_starts"], len(ahead))
    nodes = np.empty(len(ahead), SHORT_NODE if int(sizes.max()) << bits <= 2**32 else LONG_NODE)
    trees = Trees(n_features, nodes, **rest)
    require((sizes % 2 == 1).all() and len(tests) == len(nodes), "a tree has too many or too few nodes")
    _check_sizes(trees, leaf_values)
    _check_values(trees, leaf_values)
    _check_numbers(trees)
    _check_categories(trees)
    firsts = np.unique(trees.node_starts[:-1] // _NODES_AT_ONCE, return_index=True)[1]
    for first, last in pairwise([*firsts, len(trees)]):
        _fill_nodes(trees, first, last, ahead, tests, leaf_values)
    return trees


def _fill_nodes(trees: Trees, first: int, last: int, ahead: Array, tests: Array, leaf_values: Array) -> None:
    """Check and build the nodes of the trees from `first` up to `last`."""
    starts = trees.node_starts[first : last + 1]
    own, split_starts = slice(starts[0], starts[-1]), _first_splits(starts - first)
    nodes, ahead, tests = trees.nodes[own], ahead[own], tests[own]
    is_split = ahead > 0
    splits = np.flatnonzero(is_split)
    _check_links(starts - starts[0], ahead, splits)
    _check_tests(trees.n_features, tests, is_split)

    links = np.left_shift(ahead, column_bits(trees.n_features), dtype=nodes.dtype["link"])
    np.bitwise_or(links, tests, out=nodes["link"])
    nodes["threshold"][splits] = _threshold_keys(trees.thresholds[split_starts[0] : split_starts[-1]])
    leaves = slice(own.start - split_starts[0], own.stop - split_starts[-1])
    nodes["threshold"][np.flatnonzero(~is_split)] = leaf_values[leaves]


def _threshold_keys(thresholds: Array) -> Array:
    """The key of the largest float32 that does not exceed each threshold."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = thresholds.astype(np.float32)
        return float_keys(nearest) - (nearest > thresholds)


def _run_sizes(name: str, starts: Array, end: int) -> Array:
    """The sizes of the runs that begin at `starts`."""
    in_order = len(starts) and starts[0] == 0 and starts[-1] == end and (starts[:-1] <= starts[1:]).all()
    require(in_order, f"the trees' {name} are out of order")
    return np.diff(starts)


def _first_splits(node_starts: Array) -> Array:
    """How many splits come before each tree, and how many there are."""
    return (node_starts - np.arange(len(node_starts))) // 2


def _check_links(node_starts: Array, ahead: Array, splits: Array) -> None:
    """Links lead forwards and reach every node but the roots. As a tree has only just enough splits for its
    own nodes, none is reached twice and no link leaves its tree."""
    counted = np.array_equal(splits.searchsorted(node_starts), _first_splits(node_starts))
    require(counted, "a tree has too many or too few splits")
    left = splits + ahead[splits]
    require(left.max(initial=-1) + 1 < len(ahead), "a link leads past the last node")
    reached = np.zeros(len(ahead), bool)
    reached[left] = True
    reached[1:] |= reached[:-1].copy()
    reached[node_starts[:-1]] = True
    require(reached.all(), "a node has no parent")


def _check_tests(n_features: int, tests: Array, is_split: Array) -> None:
    bits = column_bits(n_features)
    require(int(tests.max()) >> bits == 0, "a node tests no column")
    columns = tests & ((1 << (bits - 1)) - 1)
    require(int(columns.max()) <= n_features, "a node tests a column that does not exist")
    require(np.array_equal(columns > 0, is_split), "a leaf tests a column, or a split tests none")


def _check_sizes(trees: Trees, leaf_values: Array) -> None:
    n_splits, n_leaves = (len(trees.nodes) - len(trees)) // 2, (len(trees.nodes) + len(trees)) // 2
    require(len(leaf_values) == n_leaves, "the trees have too many or too few leaves")
    n_kept = n_leaves if trees.derived_by else len(trees.nodes)
    sizes = {"thresholds": n_splits, "n_rows": n_kept, "weights": n_kept, "in_preorder": len(trees)}
    for name, size in (sizes | {"impurities": 0 if trees.derived_by else n_kept}).items():
        require(len(getattr(trees, name)) == size, f"the trees have too many or too few {name}")


def _check_values(trees: Trees, leaf_values: Array) -> None:
    """A leaf names one of its tree's rows of values or, if negative, its only class."""
    n_values = _run_sizes("value_starts", trees.value_starts, len(trees.values))
    counted = len(n_values) == len(trees) and trees.value_width > 0
    require(counted, "the trees have too many or too few values")
    # Where all leaves are pure no value is stored, so the file's size does not bound their width.
    require(len(trees.values) or trees.value_width <= MAX_CLASSES, "the trees have too many classes")
    require(trees.derived_by or np.array_equal(trees.value_starts, trees.node_starts), "a node has no value")
    highest = np.maximum.reduceat(leaf_values, (trees.node_starts - _first_splits(trees.node_starts))[:-1])
    lowest = -trees.value_width if trees.derived_by else 0
    require(int(leaf_values.min()) >= lowest and (highest < n_values).all(), "a leaf has no value")


def _check_numbers(trees: Trees) -> None:
    """A threshold may be infinite: it then parts the missing values from all others."""
    require(not np.isnan(trees.thresholds.min(initial=0)), "a threshold is NaN")
    require(_are_finite(trees.weights), "a node's weight is not finite")
    if _are_finite(trees.values) and _are_finite(trees.impurities):
        return
    require(not trees.derived_by, "a leaf's value is not finite")
    # A fit gives such nodes too, where weights cancel or the targets' sums overflow.
    overflows = (np.abs(trees.values) > _OVERFLOWING).any() & ~np.isfinite(trees.impurities)
    sound = np.isfinite(trees.values).all(axis=1) & ~np.isnan(trees.impurities)
    cancels = (trees.weights.min() <= 0) & (~np.isfinite(trees.impurities) | (trees.weights == 0))
    require((sound | overflows | cancels).all(), "a node's value or impurity is not finite")


def _are_finite(numbers: Array) -> bool:
    return numbers.dtype.kind != "f" or bool(np.isfinite(numbers).all())


def _check_categories(trees: Trees) -> None:
    columns, places = trees.category_columns, trees.category_places
    known = ((columns >= 0) & (columns < trees.n_features)).all() and len(set(columns)) == len(columns)
    require(known, "a categorical column does not exist")
    n_slots = _run_sizes("category_starts", trees.category_starts, len(places) // len(trees))
    counted = len(n_slots) == len(columns) and (n_slots > 0).all() and len(places) % len(trees) == 0
    require(counted, "a table of categories has the wrong size")
    placed = (places >= UNSEEN).all() and (places.reshape(len(trees), -1) < n_slots.repeat(n_slots)).all()
    require(placed, "a category has no place")
