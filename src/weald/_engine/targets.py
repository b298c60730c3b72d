"""What trees are grown to predict."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from weald._caching import cached_property
from weald._engine.buffers import Array
from weald._engine.units import unit_for

_MIN_SPREAD = 1e-6  # a smaller one, outright or relative to the mean, drowns in the impurity's rounding


@dataclass(frozen=True)
class Targets:
    values: Array  # rows x outputs: class numbers as int32, or float64
    n_classes: tuple[int, ...] = ()  # by output; empty for regression
    shift: Array | float = 0.0  # the user's targets are values / scale + shift
    scale: float = 1.0

    @classmethod
    def classes(cls, labels: Array, *n_classes: int) -> "Targets":
        return cls(np.array(labels, np.int32, order="C").reshape(len(labels), -1), tuple(map(int, n_classes)))

    @classmethod
    def numbers(cls, values: Array) -> "Targets":
        return cls(np.array(values, np.float64, order="C").reshape(len(values), -1))

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def width(self) -> int:
        """Of a node's value: outputs x most classes."""
        return self.n_outputs * max(self.n_classes, default=1)

    @cached_property
    def by_class(self) -> Array:
        """The rows, grouped by their first output's class, and otherwise in order."""
        labels = self.values[:, 0].astype(np.min_scalar_type(self.n_classes[0]))  # NumPy sorts these by radix
        return np.argsort(labels, kind="stable").astype(np.int32)

    def rescaled(self, may_shift: bool) -> "Targets":
        """Shifted and scaled if their variance would be lost; else unchanged."""
        if self.n_classes:
            return self
        ranges = np.ptp(self.values, axis=0)
        if not ranges.any():
            return self
        deviations = ranges * ((self.values - self.values[0]) / np.where(ranges > 0, ranges, 1)).std(axis=0)
        far = (ranges > 0) & (deviations < _MIN_SPREAD * np.abs(self.values.mean(axis=0))) & may_shift
        if not far.any() and deviations.max() >= _MIN_SPREAD:
            return self
        shift = np.where(far | (ranges == 0) & may_shift, self.values.min(axis=0), 0.0)
        scale = 1.0 / unit_for(deviations.max(), 2.0)
        return replace(self, values=(self.values - shift) * scale, shift=shift, scale=scale)

    def project(self, directions: Array) -> Array:
        """Trees x rows: each row's classes or outputs, mixed by each of `directions` (trees x width)."""
        by_output = directions.reshape(len(directions), self.n_outputs, -1).transpose(1, 0, 2)
        parts = (
            direction.take(values, axis=1) if self.n_classes else direction * values
            for direction, values in zip(by_output, self.values.T, strict=True)
        )
        return reduce(np.add, parts)
