"""Ratios, differences and products of two numbers, which a tree can only approach in many steps."""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from weald._engine.buffers import Array, flat
from weald._kernels.features import fill_ratios
from weald._kernels.ratios import score_splits
from weald._kernels.toolkit.lanes import LANES
from weald._rules import array
from weald._saving import Field, Saveable, require

Ratio = tuple[int, int, int]  # the place of an operation, and two columns
_OPERATIONS = (np.divide, np.subtract, np.multiply)  # as the kernel numbers them
_ROWS_FOR_THRESHOLDS = 8 * (LANES + 1)


def _compute(operation: int, first: Array, second: Array) -> Array:
    with np.errstate(all="ignore"):
        return _OPERATIONS[operation](first, second)


@dataclass(frozen=True, eq=False)
class Ratios(Saveable, saved_as="ratios"):
    terms: Array  # features x 3, as a `Ratio`

    saved_fields: ClassVar = {"terms": Field("terms", array("i", 2))}

    def check_columns(self, n_columns: int) -> None:
        fit = self.terms.shape[1] == 3 and self.terms.min() >= 0 and self.terms[:, 1:].max() < n_columns
        require(fit and self.terms[:, 0].max() < len(_OPERATIONS), "ratios do not fit their columns")

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def sources(self) -> Array:
        return self.terms[:, 1:]

    def fill(self, table: Array, first: int) -> None:
        """Write the features from that column on. What is not finite, as after dividing by 0, is missing."""
        fill_ratios(table.reshape(-1), table.shape[1], first, flat(self.terms, np.int64))

    def apply(self, X: Array) -> Array:
        """Rows x features, for a table that has no room for them."""
        columns, places = np.unique(self.sources, return_inverse=True)
        table = np.empty((len(X), len(columns) + len(self)), np.float32)
        table[:, : len(columns)] = X[:, columns]
        Ratios(np.column_stack([self.terms[:, 0], places.reshape(-1, 2)])).fill(table, len(columns))
        return table[:, len(columns) :]


def score_ratios(X: Array, columns: Array, residuals: Array) -> dict[Ratio, float]:
    """How much of the residuals (outputs x rows) one split explains, as a chi-squared. Rows are shuffled."""
    numbers, scores = np.ascontiguousarray(X.T[columns]), {}
    pairs = np.array(list(combinations(range(len(columns)), 2))).reshape(-1, 2)
    for operation in range(len(_OPERATIONS)):
        for some in np.array_split(pairs, len(pairs) // 64 + 1):
            values = _compute(operation, numbers[some[:, 0]], numbers[some[:, 1]])
            ordered = np.sort(values[:, :_ROWS_FOR_THRESHOLDS])
            thresholds = ordered[:, np.arange(1, LANES + 1) * ordered.shape[1] // (LANES + 1)]
            found = np.zeros(thresholds.shape, np.float32)
            for own in residuals:
                score_splits(flat(values), flat(thresholds), flat(own, np.float32), found.reshape(-1))
            for (first, second), score in zip(
                columns[some].tolist(), found.max(axis=1).tolist(), strict=True
            ):
                scores[operation, first, second] = score
    return scores
