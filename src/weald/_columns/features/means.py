"""Target means and frequencies of categories, of recurring numbers, and of combinations of those."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald._caching import cached_property
from weald._engine.buffers import Array, flat
from weald._engine.table import float_keys
from weald._kernels.features import CODE_BITS, LONGEST, MOST_VALUES, fill_means
from weald._rules import INTEGERS, array
from weald._saving import Field, Saveable, require

Combination = tuple[int, ...]  # of up to LONGEST columns, in rising order
_SMOOTHING = 10.0  # rows of the mean target that every cell gets
_NONE = -1


def _value_keys(X: Array, columns: Array) -> Array:
    """Rows x columns: whole numbers that order by column, and then by value. NaN is a value too."""
    return float_keys(X[:, columns]).astype(np.int64) + (columns.astype(np.int64) << 32)


@dataclass(frozen=True, eq=False)
class TargetMeans(Saveable, saved_as="target_means"):
    """A cell is the rows that agree in the columns of a combination."""

    values: Array  # sorted: a column's number times 2**32, plus the key of a value that it has
    combinations: Array  # combinations x LONGEST columns, padded with -1
    cells: Array  # sorted: the number of a combination, and then each column's code, 17 bits each
    statistics: Array  # cells x (outputs + 1): the smoothed means of the centred targets, and the frequency

    saved_fields: ClassVar = {
        "values": Field("values", INTEGERS),
        "combinations": Field("combinations", array("i", 2)),
        "cells": Field("cells", INTEGERS),
        "statistics": Field("statistics", array("f", 2)),
    }

    def check_columns(self, n_columns: int) -> None:
        shaped = self.combinations.shape[1] == LONGEST and 0 < len(self.cells) == len(self.statistics)
        fit = _NONE <= self.combinations.min() <= self.combinations.max() < n_columns
        require(
            shaped and fit and len(self.values) and self.statistics.size,
            "target means do not fit their columns",
        )

    def __len__(self) -> int:
        return len(self.combinations) * self.statistics.shape[1]

    @property
    def sources(self) -> Array:
        return self.combinations.repeat(self.statistics.shape[1], axis=0)

    @cached_property
    def _for_kernel(self) -> tuple[Array, Array, Array, Array, Array]:
        firsts = (np.arange(self.combinations.max() + 2, dtype=np.int64) << 32) - 2**31
        numbers = self.values, self.values.searchsorted(firsts), self.combinations, self.cells
        values, value_starts, combinations, cells = (flat(each, np.int64) for each in numbers)
        return values, value_starts, combinations, cells, flat(self.statistics, np.float32)

    def fill(self, table: Array, first: int) -> None:
        """Write each combination's statistics from that column on: 0 for a cell that training lacked."""
        codes = np.zeros_like(self._for_kernel[1])
        fill_means(table.reshape(-1), table.shape[1], first, *self._for_kernel, codes)


class CategoryCombinations:
    """A training table's rows, sorted into the cells of any combination of some columns."""

    def __init__(self, X: Array, columns: Iterable[int], targets: Array, weights: Array) -> None:
        """`targets` are centred, and `weights` have a mean of 1."""
        self._weights, self._weighted = weights, (targets * weights[:, None]).T.copy()
        self._values: dict[int, Array] = {}
        self._cells: dict[Combination, tuple[Array, Array]] = {}
        for column in columns:
            values, codes = np.unique(_value_keys(X, np.array([column]))[:, 0], return_inverse=True)
            if len(values) <= MOST_VALUES:
                self._values[column], self._cells[column,] = values, (np.arange(len(values)), codes)

    @property
    def columns(self) -> Collection[int]:
        return self._values.keys()

    def count_values(self, column: int) -> int:
        return len(self._values[column])

    def codes(self, column: int) -> Array:
        return self._cells[column,][1]

    def of(self, combination: Combination) -> tuple[Array, Array]:
        """The sorted keys of its cells, and each row's place among them."""
        if combination not in self._cells:
            keys = np.zeros(len(self._weights), np.int64)
            for column in combination:
                keys = (keys << CODE_BITS) + self.codes(column)
            self._cells[combination] = np.unique(keys, return_inverse=True)
        return self._cells[combination]

    def _sums(self, places: Array, size: int, mask: Array) -> Array:
        """Of the targets, and last of the weights; each by place."""
        return np.stack([np.bincount(places, each * mask, size) for each in (*self._weighted, self._weights)])

    def cross_fitted(self, combination: Combination, seen: Array, inner: Array) -> Array:
        """Statistics x rows, from the `seen` rows alone, and of those not from a row's own `inner` fold."""
        keys, places = self.of(combination)
        n_folds = inner.max() + 2
        own = np.where(seen, inner, n_folds - 1) * len(keys) + places
        by_fold = self._sums(own, n_folds * len(keys), seen).reshape(-1, n_folds, len(keys))
        others = by_fold.sum(axis=1, keepdims=True) - by_fold
        return _statistics(others).reshape(len(others), -1).take(own, axis=1)

    def fit(self, combinations: Sequence[Combination], seen: Array) -> TargetMeans:
        padded = np.array([(*each, *[_NONE] * (LONGEST - len(each))) for each in combinations])
        cells, statistics = [], []
        for number, combination in enumerate(combinations):
            keys, places = self.of(combination)
            cells.append((number << LONGEST * CODE_BITS) + (keys << (LONGEST - len(combination)) * CODE_BITS))
            statistics.append(_statistics(self._sums(places, len(keys), seen)).T)
        values = [self._values[column] for column in np.unique(padded[padded != _NONE])]
        return TargetMeans(np.concatenate(values), padded, np.concatenate(cells), np.concatenate(statistics))


def _statistics(sums: Array) -> Array:
    """From `_sums`, whose last axis is the cells."""
    frequencies = sums[-1:] / sums[-1:].sum(axis=-1, keepdims=True).clip(1e-300)
    return np.concatenate([sums[:-1] / (sums[-1:] + _SMOOTHING), frequencies], dtype=np.float32)


def residual_z_score(codes: Sequence[Array], sizes: Sequence[int], halves: Array, residuals: Array) -> float:
    """How far two halves of the rows agree on their cells' residuals, in standard errors."""
    keys = np.ravel_multi_index(tuple(codes), tuple(sizes))
    if np.prod(sizes, dtype=float) > 4 * len(keys):
        keys = np.unique(keys, return_inverse=True)[1]
    size, places = 2 * (keys.max() + 1), 2 * keys + halves
    shrinkage = 1 / (np.bincount(keys) + _SMOOTHING)
    agreement = variance = 0.0
    for own in residuals:
        sums, squares = np.bincount(places, own, size), np.bincount(places, own**2, size)
        agreement += np.einsum("c,c,c", sums[::2], sums[1::2], shrinkage)
        variance += np.einsum("c,c,c", squares[::2], squares[1::2], shrinkage**2)
    return agreement / variance**0.5 if variance else 0.0
