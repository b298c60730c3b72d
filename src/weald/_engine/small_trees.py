"""Small trees laid out for the kernel that tries every split on many rows at once."""

import numpy as np

from weald._engine.buffers import Array, flat, starts
from weald._kernels.categories import UNSEEN
from weald._kernels.small_trees import FEW_CATEGORIES, MANY_CATEGORIES, ROWS, SPLIT, SmallTrees
from weald._kernels.walk import Forest

_MOST_NODES = 256  # in the mean tree. Larger ones are quicker to walk.
_MASK_BITS = 31


def lay_out(forest: Forest, n_features: int, places: Array, thresholds: Array) -> SmallTrees | None:
    """None unless the trees are small and each leaf holds one number. The last two are as in `Trees`."""
    sizes, nodes = np.diff(forest.node_starts), forest.nodes
    if forest.value_width != 1 or sizes.mean() > _MOST_NODES:
        return None
    links, trees = nodes["link"].astype(np.int64), np.arange(len(sizes)).repeat(sizes)
    is_split = links >> forest.column_bits > 0
    stored = np.where(is_split, 0, nodes["threshold"])
    if stored.min() < 0 or not len(forest.values):  # a leaf of a classifier's only class
        return None
    values = forest.values.take(forest.value_starts[trees] + stored, mode="clip")

    at = np.flatnonzero(is_split)
    links, trees, nan_bit = links[at], trees[at], 1 << (forest.column_bits - 1)
    columns, nan_goes_left = (links & (nan_bit - 1)) - 1, (links & nan_bit) > 0
    n_categories = np.zeros(n_features, np.int64)
    n_categories[forest.category_columns] = np.diff(forest.category_starts) - 1
    counts, splits = n_categories[columns], np.zeros(len(at), SPLIT)
    splits["node"] = at - forest.node_starts[trees]
    splits["left"] = splits["node"] + (links >> forest.column_bits)
    splits["keys"] = ROWS * (2 * columns + (nan_goes_left & (counts == 0)))
    splits["threshold"] = nodes["threshold"][at]

    # Each split of categories gets an entry for each of them, and a last for the missing ones.
    of_categories = np.flatnonzero(counts)
    firsts = starts(counts[of_categories] + 1)
    owners = of_categories.repeat(np.diff(firsts))
    codes = np.arange(firsts[-1]) - firsts[:-1].repeat(np.diff(firsts))
    slots = forest.category_starts[forest.category_columns.searchsorted(columns[of_categories])]
    own = places[(trees[of_categories] * forest.category_starts[-1] + slots).repeat(np.diff(firsts)) + codes]
    goes_right = np.where(own == UNSEEN, ~nan_goes_left[owners], own > thresholds[owners])
    if len(of_categories):
        are_few = counts[of_categories] < _MASK_BITS
        masks = np.add.reduceat(goes_right << codes.clip(max=_MASK_BITS), firsts[:-1])
        splits["kind"][of_categories] = np.where(are_few, FEW_CATEGORIES, MANY_CATEGORIES)
        splits["threshold"][of_categories] = np.where(are_few, masks, firsts[:-1])
    return SmallTrees(
        splits, starts(sizes // 2), forest.node_starts, values, flat(goes_right, np.uint8), n_categories
    )
