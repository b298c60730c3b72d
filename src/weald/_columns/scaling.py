"""Rescaling columns whose values would merge: those near 1e-9, or timestamps seconds apart.

Trees see float32 and never split between values within 1e-7. A column is shifted and scaled by a power of two
only if distinct values really merge and its whole range is under a thousand such steps.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from weald._engine.buffers import LARGEST_FLOAT32, Array, Matrix
from weald._engine.units import unit_for
from weald._kernels.keys import CLOSE
from weald._rules import FLOATS, array
from weald._saving import Field, Saveable, require

_NARROW_STEPS = 1000
_SCALED_SIZE = 2.0**12
_PROBE_ROWS = 64
_CELLS_TOGETHER = 2048
_SMALLEST = float(np.finfo(np.float32).tiny)


@dataclass
class Scaling(Saveable, saved_as="scaling"):
    """Trees see `(x - shift) * scale` in these columns."""

    columns: Array
    shifts: Array
    scales: Array

    saved_fields: ClassVar = {
        "columns": Field("columns", array("i")),
        "shifts": Field("shifts", FLOATS),
        "scales": Field("scales", FLOATS),
    }

    def check_fields(self) -> None:
        require(
            len(self.columns) == len(self.shifts) == len(self.scales) and self.columns.min() >= 0,
            "bad scaling",
        )

    def apply(self, X: Any) -> Matrix:
        """A float32 copy of X."""
        if sparse.issparse(X):
            return self._apply_sparse(X.tocsc())
        scaled = X.astype(np.float32)
        scaled[:, self.columns] = _clipped(X[:, self.columns], self.shifts, self.scales)
        return scaled

    def _apply_sparse(self, X: Any) -> Any:
        shifts, scales = self._by_feature(np.arange(X.shape[1]))
        stored = X.astype(np.float64)
        shifted = np.flatnonzero(shifts)  # these columns had no zeros in training
        if len(shifted):
            rows, columns = np.tile(np.arange(X.shape[0]), len(shifted)), np.repeat(shifted, X.shape[0])
            stored = (stored - sparse.csc_array((shifts[columns], (rows, columns)), X.shape)).tocsc()
        stored.data = _clipped(stored.data, 0.0, np.repeat(scales, np.diff(stored.indptr)))
        return stored.astype(np.float32)

    def _by_feature(self, features: Array) -> tuple[Array, Array]:
        at = self.columns.searchsorted(features).clip(max=len(self.columns) - 1)
        own = self.columns[at] == features
        return np.where(own, self.shifts[at], 0.0), np.where(own, self.scales[at], 1.0)

    def in_users_units(self, features: Array, thresholds: Array) -> Array:
        shifts, scales = self._by_feature(features)
        return np.where(shifts == 0, thresholds / scales, thresholds / scales + shifts)

    def survive_float32(self, features: Array, thresholds: Array) -> Array:
        """Whether each split, in the user's units, parts rows alike if they are rounded to float32 unscaled.

        Scaling by a power of two changes no digit unless float32 underflows; shifting does.
        """
        shifts, scales = self._by_feature(features)
        normal = (np.abs(thresholds) > _SMALLEST) | (thresholds == 0)
        return (scales == 1) & (shifts == 0) | (shifts == 0) & normal & (scales * _SMALLEST < 2.0**-24)

    def seen_through(self, features: Array) -> "Scaling | None":
        """The same for a model that sees only `features`."""
        columns = np.flatnonzero(np.isin(features, self.columns))
        return Scaling(columns, *self._by_feature(features[columns])) if len(columns) else None


def _clipped(values: Array, shifts: Any, scales: Any) -> Array:
    with np.errstate(over="ignore"):
        return ((values.astype(np.float64) - shifts) * scales).clip(-LARGEST_FLOAT32, LARGEST_FLOAT32)


def _steps(low: Array, high: Array) -> Array:
    return np.spacing(np.maximum(np.abs(low), np.abs(high)).astype(np.float32)).astype(np.float64)


def column_extremes(X: Any) -> Array:
    """2 x columns: the least and the greatest, whatever is missing."""
    if sparse.issparse(X):
        return np.array([X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()], np.float64)
    if X.flags.c_contiguous and X.size > _CELLS_TOGETHER > 2 * X.shape[1]:
        n_together = _CELLS_TOGETHER // X.shape[1]  # NumPy is slow along short rows
        whole = len(X) // n_together * n_together
        long_rows, rest = X[:whole].reshape(-1, n_together * X.shape[1]), X[whole:]
        X = np.vstack(
            [*(each.reduce(long_rows).reshape(n_together, -1) for each in (np.fmin, np.fmax)), rest]
        )
    return np.array([np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)], np.float64)


def are_narrow(low: Array, high: Array) -> Array:
    return high - low < _NARROW_STEPS * np.maximum(_steps(low, high), float(CLOSE))


def _shift_and_scale(values: Array) -> tuple[float, float] | None:
    """The shift and scale for one narrow column, or None if none of its values merge."""
    distinct = np.unique(values[~np.isnan(values)].astype(np.float64))
    seen = distinct.astype(np.float32)
    if not (seen[1:] <= seen[:-1] + CLOSE).any():
        return None
    low, high = distinct[0], distinct[-1]
    needs_digits = (seen[1:] == seen[:-1]).any() and high - low < _NARROW_STEPS * _steps(low, high)
    shift = low if needs_digits and low * high > 0 else 0.0
    return shift, 1.0 / unit_for(max(abs(low - shift), abs(high - shift)), _SCALED_SIZE)


def learn_scaling(X: Any) -> Scaling | None:
    """None if every column can stay as it is. X is finite, but for NaN."""
    if sparse.issparse(X):
        X = X.tocsc(copy=True)  # SciPy's min and max tidy a matrix in place
        suspects, (low, high) = np.arange(X.shape[1]), column_extremes(X)
    else:
        low, high = column_extremes(X[:: max(len(X) // _PROBE_ROWS, 1)])  # a few rows clear most columns
        suspects = np.flatnonzero(are_narrow(low, high) | np.isnan(low))
        if 2 * len(suspects) > X.shape[1]:
            low, high = (extreme[suspects] for extreme in column_extremes(X))
        else:
            low, high = column_extremes(X[:, suspects])
    rescaled = {}
    for column in suspects[are_narrow(low, high) & (low < high)]:
        values = X[:, [column]].toarray() if sparse.issparse(X) else X[:, column]
        if found := _shift_and_scale(values):
            rescaled[column] = found
    if not rescaled:
        return None
    shifts, scales = np.array(list(rescaled.values())).T.copy()
    return Scaling(np.array(list(rescaled), np.int64), shifts, scales)
