"""The histogram search's answers to the grower.

In a large table a node's rows lie so far apart that every key costs a cache miss. A subtree therefore
copies its rows' keys into a *row subset*, once they are few enough, and its own subtrees do so again.
"""

import numpy as np

from weald._kernels import nodes
from weald._kernels.columns import MISSING_FIRST, gather_keys, is_constant, keys_are_close, read_keys
from weald._kernels.histogram import criteria
from weald._kernels.histogram.best_split import around_split, best_split, merge_close_keys, sum_one_split
from weald._kernels.histogram.state import CACHED_BYTES, MAX_PAIRWISE, SHRINKAGE, HistogramSearch, RowLists
from weald._kernels.keys import HIGHEST_KEY, LOWEST_KEY, key_at_most
from weald._kernels.nodes import Rules, draw_threshold, finish_split, offer_split, threshold_between
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import (
    LANES,
    Lanes,
    bits,
    can_compress,
    lane_numbers,
    load,
    store,
    store_chosen,
    where,
)
from weald._kernels.toolkit.scalars import bit_count, widen
from weald._kernels.toolkit.spans import Record, Span, window

_FEWEST_ROWS = 128  # of a row subset


class BestHistogramSearch(HistogramSearch):
    __slots__ = ()


class RandomHistogramSearch(HistogramSearch):
    __slots__ = ()


@part
def _lists_of(search: HistogramSearch, node: Record, for_children: bool) -> RowLists:
    """The node's segment of the lists: where its own rows are, or where its children's go."""
    lists, size = search.lists, node.n_rows + LANES
    depth = node.depth + 1 if for_children else widen(node.depth)
    start = node.start + where(depth & 1 == 1, len(lists.ids) >> 1, 0)
    ids, weights = window(lists.ids, start, size), window(lists.weights, start, size)
    return RowLists(ids, weights, window(lists.target_ids, start, size))


@nodes.start_tree.register(HistogramSearch)
def _start_tree(search: HistogramSearch, weights: Span, min_leaf_weight: float) -> int:
    lists, n_rows, per_unit = search.lists, 0, 1.0 / search.weight_unit
    for i in range(len(search.order)):
        weight = weights[search.order[i]]
        lists.ids[n_rows], lists.target_ids[n_rows] = search.order[i], search.target_ids[i]
        lists.weights[n_rows] = weight * per_unit
        n_rows += weight > 0.0  # without a branch, which could not be predicted
    search.state[0].subset, search.state[0].min_leaf_weight = 0, min_leaf_weight / search.weight_unit
    return n_rows


@part
def _copy_chosen(own: RowLists, first: int, chosen: Lanes, children: RowLists, at: int) -> int:
    """Some of sixteen rows. Returns the place after them."""
    store_chosen(children.ids, at, load(own.ids, first), chosen)
    store_chosen(children.weights, at, load(own.weights, first), chosen)
    store_chosen(children.target_ids, at, load(own.target_ids, first), chosen)
    return at + bit_count(bits(chosen))


@part
def _partition_rows(
    own: RowLists, keys: Span, n_rows: int, split: int, n_left: int, children: RowLists
) -> None:
    """Left rows first, each side in its old order. Without branches, as the sides cannot be predicted."""
    left, right = 0, n_left
    if can_compress():
        for i in range(0, n_rows, LANES):
            real = lane_numbers() < n_rows - i
            left = _copy_chosen(own, i, (load(keys, i) <= split) & real, children, left)
            right = _copy_chosen(own, i, (load(keys, i) > split) & real, children, right)
        return
    for i in range(n_rows):
        goes_left = keys[i] <= split
        at = where(goes_left, left, right)
        children.ids[at], children.weights[at] = own.ids[i], own.weights[i]
        children.target_ids[at] = own.target_ids[i]
        left, right = left + goes_left, right + 1 - goes_left


@part
def _gather(search: HistogramSearch, node: Record, feature: int, keys: Span) -> tuple[int, int]:
    ids, n_rows = _lists_of(search, node, False).ids, widen(node.n_rows)
    if search.state[0].subset == 0:
        return gather_keys(search.columns, search.columns.info[feature], ids, n_rows, keys)
    subset = search.subsets.stack[search.state[0].subset]
    return read_keys(search.subsets.keys, subset.start + feature * subset.n_rows, ids, n_rows, keys)


@part
def _choose_subset(search: HistogramSearch, node: Record) -> None:
    """Leave the subsets of finished subtrees, and make one for this node if that pays."""
    state, stack, n_features = search.state[0], search.subsets.stack, len(search.columns.info)
    while node.start >= stack[state.subset].end:
        state.subset -= 1
    source, n_rows = stack[state.subset], widen(node.n_rows)
    if not (_FEWEST_ROWS <= n_rows <= source.next_rows and node.impurity > 0.0):
        return
    subset = stack[state.subset + 1]
    subset.start, subset.n_rows = source.start + n_features * source.n_rows + LANES, n_rows
    subset.end = node.start + n_rows
    subset.next_rows = where(4 * n_features * n_rows > CACHED_BYTES, n_rows // SHRINKAGE, 0)
    for feature in range(n_features):
        keys = window(search.subsets.keys, subset.start + feature * n_rows, n_rows + LANES)
        _gather(search, node, feature, keys)
    ids = _lists_of(search, node, False).ids
    for i in range(n_rows):
        ids[i] = i
    state.subset += 1


@nodes.open_node.register(HistogramSearch)
def _open_node(search: HistogramSearch, node: Record, rules: Rules) -> None:
    state, rows, n_rows = search.state[0], search.rows, widen(node.n_rows)
    own = _lists_of(search, node, False)
    _choose_subset(search, node)
    n_channels = criteria.lay_out(search.criterion, own, n_rows, rows, state)
    state.min_leaf_rows, state.count_channel = rules.min_samples_leaf, 0
    if rules.min_samples_leaf > 1:
        ones = 2 * len(rows.keys)
        for i in range(0, n_rows, LANES):
            store(rows.amounts, ones + i, 1)
        criteria.set_channel(rows.channels[n_channels], 0, n_rows, ones, float(n_rows))
        state.count_channel, n_channels = n_channels, n_channels + 1
    state.n_scored = state.n_channels = n_channels
    if not search.random_splits and n_rows > MAX_PAIRWISE:
        criteria.lay_out_bounds(search.criterion, own, n_rows, rows, state)
    node.weight = state.weight * search.weight_unit
    if node.depth == 0:
        node.impurity = criteria.node_impurity(search.criterion, state, rows.channels)


@part
def _replace_key(keys: Span, n_rows: int, old: int, new: int) -> None:
    for i in range(0, n_rows, LANES):
        store(keys, i, where(load(keys, i) == old, new, load(keys, i)))


@part
def _score_one_split(search: HistogramSearch, split: int) -> float:
    """The split's proxy, or -inf if it leaves a side too small."""
    state, left = search.state[0], search.histogram
    sum_one_split(search.rows, state.n_scored, split, left)
    score, left_weight = criteria.score_split(search.criterion, state, search.rows.channels, left)
    too_small = (left_weight < state.min_leaf_weight) | (state.weight - left_weight < state.min_leaf_weight)
    if state.count_channel:
        n_left, n_rows = left[state.count_channel], search.rows.channels[state.count_channel].end
        too_small |= (n_left < state.min_leaf_rows) | (n_rows - n_left < state.min_leaf_rows)
    return where(too_small, -np.inf, score)


@nodes.try_feature.register(BestHistogramSearch)
def _try_every_split(search: HistogramSearch, node: Record, feature: int, stream: Span) -> bool:
    columns, keys, n_rows = search.columns, search.rows.keys, widen(node.n_rows)
    column = columns.info[feature]
    low, high = _gather(search, node, feature, keys)
    if is_constant(columns, column, low, high):
        return False
    if node.score >= search.state[0].perfect_score:
        return True
    if high - low == 1:
        offer_split(node, _score_one_split(search, low), feature, low, False, np.nan)
        return True
    # Close values are rare, so they are merged only when the best split turns out to separate two of them.
    missing_left = False
    while True:
        score, split = best_split(search, n_rows, low, high, node.score)
        if column.close_span > 0 and score > node.score:
            _, split, above = around_split(keys, n_rows, split)
            if keys_are_close(columns, column, split, above):
                merge_close_keys(search, column, n_rows, low, high)
                continue
        offer_split(node, score, feature, split, missing_left, np.nan)
        if missing_left or high != column.missing_key:
            return True
        _replace_key(keys, n_rows, high, MISSING_FIRST)
        low, missing_left = MISSING_FIRST, True


@nodes.try_feature.register(RandomHistogramSearch)
def _try_one_split(search: HistogramSearch, node: Record, feature: int, stream: Span) -> bool:
    columns, keys, n_rows = search.columns, search.rows.keys, widen(node.n_rows)
    column = columns.info[feature]
    low, high = _gather(search, node, feature, keys)
    if is_constant(columns, column, low, high):
        return False
    has_missing = high == HIGHEST_KEY
    if has_missing:
        high = around_split(keys, n_rows, HIGHEST_KEY - 1)[1]
    threshold, missing_left = draw_threshold(stream, low, high, has_missing)
    if node.score >= search.state[0].perfect_score:
        return True
    if missing_left:
        _replace_key(keys, n_rows, HIGHEST_KEY, LOWEST_KEY)
    split = key_at_most(threshold)
    offer_split(node, _score_one_split(search, split), feature, split, missing_left, threshold)
    return True


@nodes.apply_split.register(HistogramSearch)
def _apply_split(search: HistogramSearch, node: Record) -> tuple[float, float]:
    state, keys, n_rows, split = search.state[0], search.rows.keys, widen(node.n_rows), widen(node.split_key)
    column = search.columns.info[node.feature]
    high = _gather(search, node, widen(node.feature), keys)[1]
    if node.missing_left:
        _replace_key(keys, n_rows, high, LOWEST_KEY)
    n_left, below, above = around_split(keys, n_rows, split)
    if not search.random_splits:  # a random split has drawn its own
        node.threshold = threshold_between(search.columns, column, below, above)
    finish_split(node, n_left, high == column.missing_key)

    children = _lists_of(search, node, True)
    _partition_rows(_lists_of(search, node, False), keys, n_rows, split, n_left, children)

    left, channels = search.histogram, search.rows.channels
    sum_one_split(search.rows, state.n_scored, split, left)
    impurities = criteria.side_impurities(search.criterion, state, channels, left, children, n_left)
    node.left_impurity, node.right_impurity = impurities
    left_weight = criteria.score_split(search.criterion, state, channels, left)[1] * search.weight_unit
    return left_weight, node.weight - left_weight


@nodes.write_value.register(HistogramSearch)
def _write_value(search: HistogramSearch, node: Record, value: Span) -> None:
    criteria.write_mean(search.criterion, search.state[0], search.rows.channels, value)
