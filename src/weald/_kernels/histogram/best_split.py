"""The best split of one feature: branch and bound over histograms.

Splits between buckets are scored exactly. A bucket is looked into only if a bound says that a split inside it
may reach the best score so far, and is then searched in the same way.
"""

import numpy as np

from weald._kernels.columns import is_constant
from weald._kernels.histogram.criteria import bound_gains, left_sums, score_splits
from weald._kernels.histogram.state import MAX_BUCKETS, MAX_PAIRWISE, STRIDE, HistogramSearch, Rows
from weald._kernels.keys import HIGHEST_KEY, LOWEST_KEY, item_key, item_row, make_item, radix_sort
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import (
    LANES,
    Lanes,
    bits,
    highest,
    lane_numbers,
    last_lane,
    load,
    lowest,
    repeated,
    running_sum,
    store,
    total,
    where,
)
from weald._kernels.toolkit.scalars import bit_count, bit_length, greater, lesser
from weald._kernels.toolkit.spans import Record, Span, window

Best = tuple[float, int]  # a proxy and its split
_ROWS_A_BUCKET = 6
_QUARTER = MAX_BUCKETS // 4


@part
def sum_one_split(rows: Rows, n_channels: int, split: int, left: Span) -> None:
    """One split, sixteen rows at a time."""
    for c in range(n_channels):
        channel, sums = rows.channels[c], repeated(rows.amounts, 0)
        for i in range(channel.begin, channel.end, LANES):
            goes_left = (load(rows.keys, i) <= split) & (lane_numbers() < channel.end - i)
            sums = sums + where(goes_left, load(rows.amounts, channel.offset + i), 0)
        left[c] = total(sums)


@part
def _sum_sixteen_splits(rows: Rows, n_channels: int, splits: Lanes, histogram: Span) -> None:
    """Any sixteen splits, a row at a time, into the histogram's first buckets."""
    for c in range(n_channels):
        channel = rows.channels[c]
        sums, others, offset = repeated(histogram, channel.base), repeated(histogram, 0), channel.offset
        i, last = channel.begin, channel.end - 1
        while i <= last:  # two rows at a time, so that their additions need not wait for each other
            sums = where(splits >= rows.keys[i], sums + rows.amounts[offset + i], sums)
            amount = where(i < last, rows.amounts[offset + i + 1], 0)
            others = where(splits >= rows.keys[i + 1], others + amount, others)
            i += 2
        store(histogram, c * STRIDE + LANES, sums + others)


@part
def _tally(rows: Rows, channel: Record, low: int, shift: int, n_buckets: int, buckets: Span) -> None:
    """A long run of rows takes turns among four histograms: additions to one bucket wait for each other."""
    keys, amounts, offset, i = rows.keys, rows.amounts, channel.offset, channel.begin
    in_turns = n_buckets <= _QUARTER and channel.end - i > 4 * n_buckets
    for bucket in range(0, n_buckets, LANES):
        store(buckets, bucket, 0)
    if in_turns:
        for bucket in range(0, n_buckets, LANES):
            for turn in range(1, 4):
                store(buckets, turn * _QUARTER + bucket, 0)
        for _ in range((channel.end - i) >> 2):
            for turn in range(4):
                buckets[turn * _QUARTER + ((keys[i + turn] - low) >> shift)] += amounts[offset + i + turn]
            i += 4
        for bucket in range(0, n_buckets, LANES):
            sums = load(buckets, bucket)
            for turn in range(1, 4):
                sums = sums + load(buckets, turn * _QUARTER + bucket)
            store(buckets, bucket, sums)
    for j in range(i, channel.end):
        buckets[(keys[j] - low) >> shift] += amounts[offset + j]


@part
def _sum_buckets(rows: Rows, n_channels: int, low: int, shift: int, n_buckets: int, histogram: Span) -> None:
    """A split after each bucket of 2^shift keys, from a histogram."""
    for c in range(n_channels):
        buckets = window(histogram, c * STRIDE + LANES, MAX_BUCKETS)
        _tally(rows, rows.channels[c], low, shift, n_buckets, buckets)
    for c in range(n_channels):
        first, before = c * STRIDE + LANES, repeated(histogram, rows.channels[c].base)
        histogram[first - 1] = rows.channels[c].base
        for at in range(first, first + n_buckets, LANES):
            sums = running_sum(load(histogram, at))
            store(histogram, at, sums + before)
            before = before + last_lane(sums)


@part
def around_split(keys: Span, n_rows: int, split: int) -> tuple[int, int, int]:
    """The number of keys up to `split`, the highest of them, and the lowest of the others."""
    below, above, n_left = repeated(keys, LOWEST_KEY), repeated(keys, HIGHEST_KEY), 0
    for i in range(0, n_rows, LANES):
        block, real = load(keys, i), lane_numbers() < n_rows - i
        left = (block <= split) & real
        below = where(left, greater(block, below), below)
        above = where((block > split) & real, lesser(block, above), above)
        n_left += bit_count(bits(left))
    return n_left, highest(below), lowest(above)


@part
def merge_close_keys(search: HistogramSearch, column: Record, n_rows: int, low: int, high: int) -> None:
    """Give each chain of close values the key of its highest, so that no split falls inside it."""
    keys, items = search.rows.keys, window(search.items, 0, n_rows)
    for i in range(n_rows):
        items[i] = make_item(keys[i], i)
    items = radix_sort(items, window(search.items, n_rows, n_rows), search.counts, low, high, 0)
    for i in range(n_rows - 2, -1, -1):
        if is_constant(search.columns, column, item_key(items[i]), item_key(items[i + 1])):
            keys[item_row(items[i])] = keys[item_row(items[i + 1])]


@part
def _keep_best(search: HistogramSearch, at: int, splits: Lanes, best: Best) -> Best:
    """Score the histogram's sixteen splits from `at`. Among equal scores the lowest split wins."""
    state, channels = search.state[0], search.rows.channels
    scores, left_weight = score_splits(search.criterion, state, channels, search.histogram, at)
    contends = scores >= best[0]
    if state.min_leaf_weight > 0.0:
        contends = contends & (lesser(left_weight, state.weight - left_weight) >= state.min_leaf_weight)
    if state.count_channel:
        n_left = left_sums(search.histogram, state.count_channel, at)
        n_right = channels[state.count_channel].total - n_left
        contends = contends & (lesser(n_left, n_right) >= state.min_leaf_rows)
    if not bits(contends):
        return best
    scores = where(contends, scores, -np.inf)
    score = highest(scores)
    split = lowest(where(scores == score, splits, HIGHEST_KEY))
    return score, where(score > best[0], split, lesser(split, best[1]))


@part
def _bucket_shift(n_rows: int, spread: int) -> int:
    """A bucket for each key if the keys are few for the rows; else one for a handful of rows."""
    if spread < lesser(2 * n_rows, MAX_BUCKETS):
        return 0
    most = lesser(greater(n_rows // _ROWS_A_BUCKET, LANES), MAX_BUCKETS)
    return bit_length(spread // most)


@part
def _link_buckets(
    search: HistogramSearch, keys: Span, nested: bool, low: int, shift: int, n_buckets: int
) -> None:
    refinement = search.refinement
    for bucket in range(0, n_buckets, LANES):
        store(refinement.heads, bucket, -1)
    for i in range(len(keys) - 1, -1, -1):
        bucket, place = (keys[i] - low) >> shift, refinement.origins[i] if nested else i
        refinement.following[place] = refinement.heads[bucket]
        refinement.heads[bucket] = place


@part
def _bound_buckets(search: HistogramSearch, n_buckets: int, score: float) -> bool:
    """Bound the proxy in every bucket. Returns whether any may reach `score`."""
    state, reached = search.state[0], 0
    for first in range(0, n_buckets, LANES):
        gains = bound_gains(search.criterion, state, search.rows.channels, search.histogram, LANES + first)
        bounds = gains * (1 + 1e-9) + (state.unsplit_score + state.rounding)
        store(search.refinement.bounds, first, bounds)
        reached |= bits(bounds >= score)
    return reached != 0


@part
def _stack_buckets(search: HistogramSearch, n_buckets: int, score: float, n_stacked: int) -> int:
    refinement, n_channels = search.refinement, search.state[0].n_channels
    for first in range(0, n_buckets, LANES):
        bounds = load(refinement.bounds, first)
        chosen = bits((bounds >= score) & (bounds > -np.inf))
        while chosen:
            lane = bit_length(chosen) - 1
            chosen ^= 1 << lane
            bucket = refinement.stack[n_stacked]
            bucket.first_row, bucket.bound = refinement.heads[first + lane], refinement.bounds[first + lane]
            for c in range(n_channels):
                base = search.histogram[c * STRIDE + LANES + first + lane - 1]
                refinement.bases[n_stacked * n_channels + c] = base
            n_stacked += 1
    return n_stacked


@part
def _take_bucket(search: HistogramSearch, bucket: Record, bases: Span) -> tuple[int, int, int]:
    """Copy a bucket's rows to `refinement.rows`. Returns their number and their lowest and highest key."""
    source, refinement, target = search.rows, search.refinement, search.refinement.rows
    place, n_rows, low, high = bucket.first_row, 0, HIGHEST_KEY, LOWEST_KEY
    while place >= 0:
        key = source.keys[place]
        target.keys[n_rows], refinement.origins[n_rows] = key, place
        low, high = lesser(low, key), greater(high, key)
        place, n_rows = refinement.following[place], n_rows + 1
    i = 0
    for c in range(len(bases)):
        whole, own = source.channels[c], target.channels[c]
        i = where(whole.begin == 0, 0, i)
        end, offset = whole.end, whole.offset
        own.begin, own.offset, own.base = i, offset, bases[c]
        while i < n_rows and refinement.origins[i] < end:
            target.amounts[offset + i] = source.amounts[offset + refinement.origins[i]]
            i += 1
        own.end = i
    return n_rows, low, high


@part
def _scan(
    search: HistogramSearch, rows: Rows, n_rows: int, low: int, high: int, best: Best
) -> tuple[Best, int]:
    """Score every split among `rows`, or else those between buckets. Also returns the buckets' shift."""
    state, spread = search.state[0], high - low
    few_keys = spread <= LANES
    by_pairs = few_keys or n_rows <= MAX_PAIRWISE
    shift, n_splits = 0, where(few_keys, spread, n_rows)
    if not by_pairs:
        shift = _bucket_shift(n_rows, spread)
        n_splits = (spread >> shift) + 1
        _sum_buckets(
            rows, state.n_channels if shift else state.n_scored, low, shift, n_splits, search.histogram
        )
    for first in range(0, n_splits, LANES):
        splits = ((lane_numbers() + (first + 1)) << shift) + (low - 1)
        if by_pairs:
            if not few_keys:
                splits = where(lane_numbers() < n_rows - first, load(rows.keys, first), low)
            _sum_sixteen_splits(rows, state.n_scored, splits, search.histogram)
        best = _keep_best(search, LANES + where(by_pairs, 0, first), splits, best)
    return best, shift


@part
def best_split(search: HistogramSearch, n_rows: int, low: int, high: int, to_beat: float) -> Best:
    """The best split among the gathered keys if it beats `to_beat`; else that score again."""
    refinement, n_channels = search.refinement, search.state[0].n_channels
    best = to_beat, LOWEST_KEY
    rows, nested, n_stacked = search.rows, False, 0
    while True:
        best, shift = _scan(search, rows, n_rows, low, high, best)
        n_buckets = ((high - low) >> shift) + 1
        if shift and _bound_buckets(search, n_buckets, best[0]):
            _link_buckets(search, window(rows.keys, 0, n_rows), nested, low, shift, n_buckets)
            n_stacked = _stack_buckets(search, n_buckets, best[0], n_stacked)
        n_stacked -= 1
        while n_stacked >= 0 and refinement.stack[n_stacked].bound < best[0]:
            n_stacked -= 1
        if n_stacked < 0:
            return best
        bases = window(refinement.bases, n_stacked * n_channels, n_channels)
        n_rows, low, high = _take_bucket(search, refinement.stack[n_stacked], bases)
        rows, nested = refinement.rows, True
