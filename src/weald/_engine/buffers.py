"""Arrays in the one form that kernels are compiled for: flat, contiguous and writable."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

Array = NDArray[Any]
Matrix = Array | sparse.sparray | sparse.spmatrix  # rows x columns of numbers
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_CACHE_LINE = 64


def flat(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A view where possible. Read-only input is copied, or Numba would compile another kernel for it."""
    array = np.ascontiguousarray(array, dtype).reshape(-1)
    return array if array.flags.writeable else array.copy()


def as_float32(X: Any) -> Array:
    """Dense. What is too large becomes infinite, for the walk to refuse."""
    X = X if isinstance(X, np.ndarray) else X.toarray()
    if X.dtype == np.float32:
        return X
    with np.errstate(over="ignore"):
        return X.astype(np.float32)


def aligned(size: int, dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % _CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    array = aligned(size, dtype)
    array[:] = 0
    return array


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def strided(table: Array) -> tuple[Array, int, int]:
    """A float table as a flat array and the steps between its rows and between its columns."""
    if table.flags.f_contiguous and not table.flags.c_contiguous:
        return flat(table.T), 1, len(table)
    return flat(table), table.shape[1], 1


def starts(sizes: ArrayLike) -> Array:
    """Where each of consecutive segments begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


class GrowableArray:
    """Arrays joined as they arrive. Each can be freed at once, so their memory is used again, not doubled."""

    def __init__(self, first: Array) -> None:
        self._array, self._size = np.empty_like(first[:0]), 0

    def add(self, array: Array, fraction_done: float) -> None:
        """`fraction_done` of the whole has then arrived. Capacity that is never written costs nothing."""
        end, dtype = self._size + len(array), self._array.dtype
        if dtype != array.dtype:
            dtype = np.promote_types(dtype, array.dtype)
        if end > len(self._array) or dtype != self._array.dtype:
            larger = np.empty((int(end + 1.25 * end * (1 / fraction_done - 1)), *array.shape[1:]), dtype)
            larger[: self._size] = self._array[: self._size]
            self._array = larger
        target, self._size = self._array[self._size : end], end
        if dtype.names and dtype == array.dtype:  # NumPy would copy records field by field
            target, array = target.view(f"V{dtype.itemsize}"), array.view(f"V{dtype.itemsize}")
        target[:] = array

    def joined(self) -> Array:
        self._array.resize((self._size, *self._array.shape[1:]), refcheck=False)
        return self._array
