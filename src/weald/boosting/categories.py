"""The categories that a booster splits on.

A rare one is absent from many a tree's rows, and would go to whichever side it happened to.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald._caching import cached_property
from weald._engine.binning import MAX_BINS
from weald._engine.buffers import Array, Matrix, as_float32, flat, starts
from weald._engine.categories import read_codes
from weald._kernels.features import recode
from weald._rules import INTEGERS, instance
from weald._saving import Field, Saveable, require

_FEW_CATEGORIES, _ROWS_A_CATEGORY = 8, 5


@dataclass(frozen=True, eq=False)
class FrequentCategories(Saveable, saved_as="frequent_categories"):
    codes: dict[int, Array]  # those that are kept, rising, in each column that has rare ones

    saved_fields: ClassVar = {"codes": Field("codes", instance(dict))}

    @classmethod
    def of_counts(cls, counts: dict[int, Array]) -> "FrequentCategories":
        """From the rows of each category, by column."""
        codes = {}
        for column, sizes in counts.items():
            n_kept = np.clip((sizes >= _ROWS_A_CATEGORY).sum(), _FEW_CATEGORIES, MAX_BINS)
            if n_kept < len(sizes):
                codes[column] = np.sort(np.argsort(-sizes, kind="stable")[:n_kept])
        return cls(codes)

    def check_columns(self, n_columns: int) -> None:
        for column, codes in self.codes.items():
            listed = INTEGERS.allows(codes) and len(codes)
            require(listed and column in range(n_columns), "a bad list of frequent categories")

    @cached_property
    def _for_kernel(self) -> tuple[Array, Array, Array]:
        codes = list(self.codes.values())
        return (
            flat(list(self.codes), np.int64),
            starts(list(map(len, codes))),
            flat(np.concatenate(codes), np.int64),
        )

    def count_levels(self, n_levels: Array) -> Array:
        """Every column's number of categories, once the rare ones are gone."""
        n_levels = n_levels.copy()
        n_levels[list(self.codes)] = list(map(len, self.codes.values()))
        return n_levels

    def apply(self, X: Matrix, overwrite: bool = False) -> Matrix:
        """Frequent categories get their place among the frequent, and the others count as missing."""
        if not self.codes:
            return X
        table = X if overwrite else np.array(as_float32(X), order="C")
        recode(table.reshape(-1), table.shape[1], *self._for_kernel)
        return table


def count_categories(X: Matrix, n_levels: Array) -> dict[int, Array]:
    """The rows of each, in the columns that have more than a few."""
    return {
        column: np.bincount(read_codes(X[:, column], n_levels[column]), minlength=n_levels[column] + 1)[:-1]
        for column in np.flatnonzero(n_levels > _FEW_CATEGORIES).tolist()
    }
