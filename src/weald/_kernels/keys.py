"""Keys: 32-bit integers that sort as a column's values do. An item is a key and a row in one int64."""

import numpy as np

from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import where
from weald._kernels.toolkit.scalars import bit_length, float32_from_bits, float_bits, lesser
from weald._kernels.toolkit.spans import Span

LOWEST_KEY = -(2**31)
HIGHEST_KEY = 2**31 - 1  # also the float key of NaN
INFINITY_KEY = 0x7F800000
CLOSE = np.float32(1e-7)
MAX_DIGIT_BITS = 11  # of the radix sort


@part
def float_key(value: np.float32) -> int:
    """The key that a float32 has on its own, with no ranking. Both zeros have key 0."""
    pattern = float_bits(value)
    size = pattern & 0x7FFFFFFF
    return where(size > INFINITY_KEY, HIGHEST_KEY, where(pattern < 0, -size, size))


@part
def key_float(key: int) -> np.float32:
    return float32_from_bits(where(key < 0, -key | 0x80000000, key))


@part
def key_at_most(threshold: float) -> int:
    """The key of the largest float32 that does not exceed a float64."""
    nearest = np.float32(threshold)
    return float_key(nearest) - int(np.float64(nearest) > threshold)


@part
def are_close(low: np.float32, high: np.float32) -> bool:
    """Whether scikit-learn refuses to split between two values. It rounds this sum to float32."""
    return bool(high <= low + CLOSE)


@part
def make_item(key: int, row: int) -> int:
    return (key << 32) | row


@part
def item_key(item: int) -> int:
    return item >> 32


@part
def item_row(item: int) -> int:
    return item & 0xFFFFFFFF


@part
def _distribute(source: Span, target: Span, counts: Span, low: int, shift: int, mask: int) -> None:
    for digit in range(mask + 1):
        counts[digit] = 0
    for i in range(len(source)):
        counts[((item_key(source[i]) - low) >> shift) & mask] += 1
    position = 0
    for digit in range(mask + 1):
        counts[digit], position = position, position + counts[digit]
    for i in range(len(source)):
        item = source[i]
        digit = ((item_key(item) - low) >> shift) & mask
        position = counts[digit]
        counts[digit] = position + 1
        target[position] = item


@part
def radix_sort(items: Span, spare: Span, counts: Span, low: int, high: int, n_shared: int) -> Span:
    """Stably sort items with keys in [low, high], whose lowest `n_shared` bits are all the same.

    Returns `items` or `spare`, whichever holds the result.
    """
    n_bits = bit_length(high - low) - n_shared
    widest = lesser(bit_length(len(items)) + 1, MAX_DIGIT_BITS)
    n_passes = (n_bits + widest - 1) // widest
    for done in range(n_passes):
        digit_bits = (n_bits + n_passes - 1) // n_passes
        _distribute(items, spare, counts, low, n_shared + done * digit_bits, (1 << digit_bits) - 1)
        items, spare = spare, items
    return items
