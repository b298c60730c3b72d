"""Arrays in the one form that kernels are compiled for: flat, contiguous and writable."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
_CACHE_LINE = 64


def flat(array: Any, dtype: DTypeLike | None = None) -> Array:
    """A view where possible. Read-only input is copied, or Numba would compile another kernel for it."""
    array = np.ascontiguousarray(array, dtype).reshape(-1)
    return array if array.flags.writeable else array.copy()


def aligned(size: int, dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % _CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


def strided(table: Array) -> tuple[Array, int, int]:
    """A float table as a flat array and the steps between its rows and between its columns."""
    if table.flags.f_contiguous and not table.flags.c_contiguous:
        return flat(table.T), 1, len(table)
    return flat(table), table.shape[1], 1


def starts(sizes: Any) -> Array:
    """Where each of consecutive stretches begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
