"""Partitioning and sorting items by key, with ties left in the order that scikit-learn leaves them.

In a partition, keys up to `split` go left, and so does `also_left`, for NaN.
"""

from typing import Any, NamedTuple

from weald._kernels.keys import HIGHEST_KEY, LOWEST_KEY, item_key, radix_sort
from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import LANES, bits, lane_numbers, load, repeated, store, where
from weald._kernels.toolkit.scalars import bit_count, bit_length, greater, lesser
from weald._kernels.toolkit.spans import Span, padded, window

WORD = 2 * LANES  # items to a word of `left_bits`
FEW_ITEMS = 8  # so few are done sooner one by one than lanes can be filled and read
_INSERTION_ROWS = 15  # scikit-learn sorts this many stably
MAX_COUNTING_SORT = 64
STACK_SIZE = 3 * 66


@part
def _goes_left(item: Any, split: int, also_left: int) -> Any:
    return (item_key(item) <= split) | (item_key(item) == also_left)


@part
def _step_through(items: Span, split: int, also_left: int) -> int:
    """One item at a time, without branches, as the sides cannot be predicted."""
    item, front, end = items[0], 0, len(items)
    for _ in range(len(items) - 1):
        from_front, from_back, left = items[front + 1], items[end - 1], _goes_left(item, split, also_left)
        items[where(left, front, end - 1)] = item
        item, front, end = where(left, from_front, from_back), front + left, end - 1 + left
    items[front] = item
    return front + _goes_left(item, split, also_left)


@part
def _set_left_bits(items: Span, split: int, also_left: int, left_bits: Span) -> int:
    """Set a bit for each item that goes left, and count them."""
    source, n_left, word = padded(items, WORD), 0, 0
    for first in range(0, len(items), WORD):
        left = 0
        for lane in range(0, WORD, LANES):
            left |= bits(_goes_left(load(source, first + lane), split, also_left)) << lane
        left &= (1 << lesser(len(items) - first, WORD)) - 1
        left_bits[word], word, n_left = left, word + 1, n_left + bit_count(left)
    return n_left


@part
def exchange_partition(items: Span, split: int, also_left: int, left_bits: Span) -> int:
    """scikit-learn's partition, worked out in lanes. Returns the left count. WORD spare items must follow.

    It examines the first item; one that goes right is exchanged with the last not yet examined. In the end,
    the k-th right item of the left zone has given its place to the k-th left item from the back; the right
    zone has moved down by one; and those right items fill its last place and the left items' holes.
    """
    if len(items) <= FEW_ITEMS:
        return _step_through(items, split, also_left)
    n, n_left = len(items), _set_left_bits(items, split, also_left, left_bits)
    extended = padded(items, WORD)
    displaced = extended[n_left]
    for i in range(n_left, n, LANES):
        store(extended, i, where(lane_numbers() < n - 1 - i, load(extended, i + 1), load(extended, i)))
    hole, back = n - 1, (n - 1) // WORD
    lefts = left_bits[back]
    for front in range((n_left + WORD - 1) // WORD):
        rights = ~left_bits[front] & ((1 << lesser(n_left - front * WORD, WORD)) - 1)
        while rights:
            while not lefts:
                back -= 1
                lefts = left_bits[back]
            first, last = bit_count((rights & -rights) - 1), bit_length(lefts) - 1
            rights, lefts = rights & (rights - 1), lefts ^ (1 << last)
            to_right, from_back = front * WORD + first, back * WORD + last
            incoming = where(from_back == n_left, displaced, items[from_back - 1])
            items[hole], items[to_right] = items[to_right], incoming
            hole = from_back - 1
    extended[where(hole < n_left, n_left, hole)] = where(hole < n_left, extended[n_left], displaced)
    return n_left


@part
def count_left(items: Span, split: int, also_left: int) -> int:
    n_left = 0
    for i in range(len(items)):
        n_left += _goes_left(items[i], split, also_left)
    return n_left


@part
def stable_partition(items: Span, split: int, also_left: int, n_left: int, ids: Span) -> None:
    n_placed_left = 0
    for i in range(len(items)):
        left = _goes_left(items[i], split, also_left)
        ids[where(left, n_placed_left, n_left + i - n_placed_left)] = items[i]
        n_placed_left += left


@part
def move_missing_last(items: Span, missing_key: int) -> int:
    """Returns the number of items that are not missing."""
    i, last = 0, len(items) - 1
    while i <= last:
        if item_key(items[last]) == missing_key:
            last -= 1
            continue
        if item_key(items[i]) == missing_key:
            items[i], items[last] = items[last], items[i]
            last -= 1
        i += 1
    return last + 1


@part
def _copy_items(source: Span, target: Span) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@part
def rotate(items: Span, n_first: int, spare: Span) -> None:
    """Move the first `n_first` items behind the others."""
    _copy_items(items, spare)
    _copy_items(window(spare, n_first, len(items) - n_first), items)
    _copy_items(window(spare, 0, n_first), window(items, len(items) - n_first, n_first))


class SortScratch(NamedTuple):
    spare: Span  # twice the rows
    counts: Span
    keys: Span  # MAX_COUNTING_SORT, like the next
    places: Span
    left_bits: Span
    stack: Span


@part
def _counting_sort(items: Span, scratch: SortScratch) -> Span:
    """Place each of a few items, stably and without a branch, by counting those that precede it."""
    keys, places, n = scratch.keys, scratch.places, len(items)
    for i in range(n):
        keys[i] = item_key(items[i])
    for first in range(0, n, LANES):
        own, numbers, preceding = load(keys, first), lane_numbers() + first, repeated(keys, 0)
        for i in range(n):
            precedes = where(numbers > i, own, own - 1) >= keys[i]
            preceding = where(precedes, preceding + 1, preceding)
        store(places, first, preceding)
    for i in range(n):
        scratch.spare[places[i]] = items[i]
    return window(scratch.spare, 0, n)


@part
def _sorted_copy(items: Span, scratch: SortScratch) -> Span:
    n = len(items)
    if n <= MAX_COUNTING_SORT:
        return _counting_sort(items, scratch)
    copy, low, high = window(scratch.spare, 0, n), HIGHEST_KEY, LOWEST_KEY
    for i in range(n):
        copy[i] = items[i]
        low, high = lesser(low, item_key(items[i])), greater(high, item_key(items[i]))
    return radix_sort(copy, window(scratch.spare, n, n), scratch.counts, low, high, 0)


@part
def _has_ties(items: Span) -> bool:
    ties = 0
    for i in range(1, len(items)):
        ties += item_key(items[i]) == item_key(items[i - 1])
    return ties > 0


@part
def _heapsort(items: Span) -> None:
    size, next_parent = len(items), (len(items) - 2) // 2
    while size > 1:
        if next_parent >= 0:
            parent, next_parent = next_parent, next_parent - 1
        else:
            parent, size = 0, size - 1
            items[0], items[size] = items[size], items[0]
        while True:
            largest = parent
            for child in range(2 * parent + 1, lesser(2 * parent + 3, size)):
                if item_key(items[largest]) < item_key(items[child]):
                    largest = child
            if largest == parent:
                break
            items[parent], items[largest] = items[largest], items[parent]
            parent = largest


@part
def _partition(items: Span, left_bits: Span) -> tuple[int, int]:
    """Partition three ways about a median of three. Returns where the equal ones begin and end."""
    a, b, c = item_key(items[0]), item_key(items[len(items) // 2]), item_key(items[len(items) - 1])
    pivot = greater(lesser(a, b), lesser(greater(a, b), c))
    end, n_below = exchange_partition(items, pivot, pivot, left_bits), 0
    for i in range(end):  # a lower item changes places with the first equal one
        item = items[i]
        at = where(item_key(item) < pivot, n_below, i)
        items[i], items[at] = items[at], item
        n_below += item_key(item) < pivot
    return n_below, end


@part
def sort_items(items: Span, scratch: SortScratch, tie_rate: float, any_order: bool) -> None:
    """Sort by key. Unless `any_order`, ties end as scikit-learn's introsort leaves them.

    A segment without ties has only one sorted order, so a faster sort is tried on segments so short that
    `tie_rate`, the chance that two rows tie, promises none.
    """
    stack, n = scratch.stack, len(items)
    longest_tried = 1.0 / (tie_rate * n)
    stack[0], stack[1], stack[2] = 0, n, 2 * (bit_length(n) - 1)
    top = 3
    while top:
        top -= 3
        start, budget = stack[top], stack[top + 2]
        segment = window(items, start, stack[top + 1])
        size = len(segment)
        if size <= 1:
            continue
        stable_will_do = any_order or size <= _INSERTION_ROWS
        if stable_will_do or size <= longest_tried:
            ordered = _sorted_copy(segment, scratch)
            if stable_will_do or not _has_ties(ordered):
                _copy_items(ordered, segment)
                continue
            longest_tried = size / 4
        if budget == 0:
            _heapsort(segment)
            continue
        begin, end = _partition(segment, scratch.left_bits)
        stack[top], stack[top + 1], stack[top + 2] = start + end, size - end, budget - 1
        stack[top + 3], stack[top + 4], stack[top + 5] = start, begin, budget - 1
        top += 6
